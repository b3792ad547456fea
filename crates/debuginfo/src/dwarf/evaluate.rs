//! Runs the expressions that `locations` and the unwind tables leave as they are.
//!
//! What needs more than one frame's state, such as a value at entry, has no result.

use gimli::{Encoding, Endianity, Operation, Reader, UnitOffset};
use memlens_model::{Address, Anchor, Endian, FrameState, Location, RegisterNumber, StaticPlace};

use super::Slice;
use super::arithmetic::{Base, Kind, Value};
use super::unit::Unit;

/// Expressions can loop.
const MAX_OPERATIONS: u32 = 10_000;

struct Run<'r, 's> {
    unit: Option<&'r Unit<'r, 's>>,
    frame: &'r dyn FrameState,
    endian: Endian,
    generic: Base,
    stack: Vec<Value>,
}

/// What an expression of a unit comes to.
pub fn in_unit(unit: &Unit<'_, '_>, code: &[u8], frame: &dyn FrameState) -> Option<u128> {
    evaluate(Some(unit), (Slice::new(code, unit.endian), unit.raw.encoding()), None, frame)
}

/// The same for an unwind table, whose rules for registers start from the CFA.
pub fn in_unwind_table(code: (Slice<'_>, Encoding), frame: &dyn FrameState) -> Option<u64> {
    evaluate(None, code, frame.anchor(Anchor::Cfa), frame).map(|bits| bits as u64)
}

fn evaluate(
    unit: Option<&Unit<'_, '_>>,
    (code, encoding): (Slice<'_>, Encoding),
    first: Option<u64>,
    frame: &dyn FrameState,
) -> Option<u128> {
    let endian = if code.endian().is_big_endian() { Endian::Big } else { Endian::Little };
    let generic = Base { kind: Kind::Generic, width: 8 * u32::from(encoding.address_size).clamp(1, 8) };
    let stack = Vec::from_iter(first.map(|first| generic.of(first.into())));
    let (mut run, mut rest) = (Run { unit, frame, endian, generic, stack }, code);
    for _ in 0..MAX_OPERATIONS {
        if rest.is_empty() {
            return run.stack.pop().map(Value::result);
        }
        match Operation::parse(&mut rest, encoding).ok()? {
            Operation::Bra { .. } if run.stack.pop()?.bits == 0 => {}
            Operation::Bra { target } | Operation::Skip { target } => {
                let to = (code.len() - rest.len()).checked_add_signed(target.into())?;
                rest = Slice::new(code.slice().get(to..)?, code.endian());
            }
            operation => run.step(operation)?,
        }
    }
    None
}

impl Run<'_, '_> {
    fn step(&mut self, operation: Operation<Slice<'_>>) -> Option<()> {
        let (frame, generic) = (self.frame, self.generic);
        let word = |number: u64| generic.of(number.into());
        let value = match operation {
            Operation::Nop | Operation::Uninitialized | Operation::StackValue => return Some(()),
            Operation::Drop => return self.stack.pop().map(drop),
            Operation::Swap => return self.stack.last_chunk_mut::<2>().map(|top| top.reverse()),
            Operation::Rot => return self.stack.last_chunk_mut::<3>().map(|top| top.rotate_right(1)),
            Operation::Pick { index } => *self.stack.iter().nth_back(index.into())?,
            Operation::UnsignedConstant { value } => word(value),
            Operation::SignedConstant { value } => word(value.cast_unsigned()),
            Operation::ConstantIndex { index } => word(self.unit?.indexed(index)?),
            Operation::Address { address } => word(self.place(StaticPlace::Address(Address(address)))?),
            Operation::AddressIndex { index } => {
                word(self.place(StaticPlace::Address(Address(self.unit?.indexed(index)?)))?)
            }
            Operation::TLS => {
                let offset = self.stack.pop()?.bits as u64;
                word(self.place(StaticPlace::ThreadLocal(offset))?)
            }
            Operation::CallFrameCFA => word(frame.anchor(Anchor::Cfa)?),
            Operation::FrameOffset { offset } => {
                word(frame.anchor(Anchor::FrameBase)?.wrapping_add_signed(offset))
            }
            Operation::RegisterOffset { register, offset, base_type } => {
                let held = frame.register(RegisterNumber(register.0))?;
                self.base(base_type)?.of(held.wrapping_add_signed(offset.into()))
            }
            Operation::TypedLiteral { base_type, value } => {
                self.base(base_type)?.of(self.endian.number(&value))
            }
            Operation::Deref { base_type, size, space: false } => {
                let mut buffer = [0; 16];
                let bytes = buffer.get_mut(..size.into())?;
                frame.read(self.stack.pop()?.bits as u64, bytes).then_some(())?;
                self.base(base_type)?.of(self.endian.number(bytes))
            }
            Operation::Convert { base_type } => self.stack.pop()?.convert(self.base(base_type)?)?,
            Operation::Reinterpret { base_type } => self.base(base_type)?.of(self.stack.pop()?.bits),
            Operation::Abs | Operation::Neg | Operation::Not | Operation::PlusConstant { .. } => {
                self.stack.pop()?.unary(operation)?
            }
            _ => {
                let (right, left) = (self.stack.pop()?, self.stack.pop()?);
                let truth = || left.compare(operation, right).map(|holds| word(holds.into()));
                left.binary(operation, right).or_else(truth)?
            }
        };
        self.stack.push(value);
        Some(())
    }

    fn place(&self, stated: StaticPlace) -> Option<u64> {
        let Location::Static(place) = self.unit?.placed(Location::Static(stated))? else { return None };
        self.frame.place(place)
    }

    fn base(&self, UnitOffset(offset): UnitOffset) -> Option<Base> {
        if offset == 0 {
            return Some(self.generic);
        }
        let entry = self.unit?.entry(offset.try_into().ok()?)?;
        let kind = match gimli::DwAte(entry.number(gimli::DW_AT_encoding)? as u8) {
            gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => Kind::Signed,
            gimli::DW_ATE_unsigned
            | gimli::DW_ATE_unsigned_char
            | gimli::DW_ATE_boolean
            | gimli::DW_ATE_UTF => Kind::Unsigned,
            gimli::DW_ATE_float => Kind::Float,
            _ => return None,
        };
        // clang 19 states whole bytes, and the bits only in a name such as `DW_ATE_signed_1`.
        let named = || entry.name()?.strip_prefix("DW_ATE_")?.rsplit('_').next()?.parse().ok();
        let width = (entry.number(gimli::DW_AT_bit_size).or_else(named))
            .or_else(|| entry.number(gimli::DW_AT_byte_size)?.checked_mul(8))?;
        (1..=128).contains(&width).then_some(Base { kind, width: width as u32 })
    }
}
