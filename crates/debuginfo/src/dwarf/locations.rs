//! Location expressions and lists as the model's pieces.
//!
//! Nothing is evaluated here. The few shapes that compilers use for nearly everything are recognised
//! by folding an expression's operations from left to right; any other is kept as it is.

use std::ops::Range;

use gimli::{AttributeValue, DwAt, Expression, Operation, Reader};
use memlens_model::{Address, Anchor, Location, Piece, RegisterNumber, StaticPlace, UnitId};

use super::Slice;
use super::entry::Entry;
use super::unit::Unit;

/// What the operations of one piece have come to so far.
#[derive(Clone, Copy)]
enum Fold<'s> {
    Empty,
    /// The top of the stack, and a constant that has been pushed over it.
    Stack(Term, Option<i64>),
    Done(Location<'s>),
    Other {
        in_memory: bool,
    },
}

/// A value on the stack; the last field is a constant that has been added.
#[derive(Clone, Copy)]
enum Term {
    Number(i64),
    Address(i64),
    ThreadLocal(i64),
    Anchored(Anchor, i64),
    Loaded(Anchor, i64, i64),
    Entry(RegisterNumber, i64),
}

impl<'s> Entry<'_, 's> {
    /// The pieces that a location attribute describes, for a function with this `code`.
    pub fn pieces(&self, name: DwAt, code: &[Range<Address>]) -> Vec<Piece<'s>> {
        let mut pieces = Vec::new();
        let read = |value| match value {
            AttributeValue::Exprloc(expression) => add_pieces(self.unit, expression, None, &mut pieces),
            _ => add_list(self.unit, value, code, &mut pieces),
        };
        if let Some(Err(error)) = self.value(name).map(read) {
            self.unit.damaged(self.offset, format_args!("its location: {error}"));
        }
        pieces
    }

    /// The one piece of a variable that is a constant throughout.
    pub fn constant_piece(&self) -> Option<Piece<'s>> {
        let location = match self.raw_value(gimli::DW_AT_const_value)? {
            AttributeValue::Block(bytes) => Location::Bytes(bytes.slice()),
            AttributeValue::Data16(_) => Location::Bytes(self.wide_data(gimli::DW_AT_const_value)?),
            _ => match self.constant(gimli::DW_AT_const_value) {
                Some(number) => Location::Constant(
                    i64::try_from(number).or(u64::try_from(number).map(u64::cast_signed)).ok()?,
                ),
                None => Location::Bytes(self.bytes(gimli::DW_AT_const_value)?),
            },
        };
        Some(Piece { during: None, bit_offset: 0, bit_size: None, location })
    }
}

impl<'s> Unit<'_, 's> {
    /// One of its expressions, left to be evaluated.
    pub fn expression(&self, code: &'s [u8], in_memory: bool) -> Location<'s> {
        Location::Expression { code, in_memory, unit: Some(UnitId(self.index)) }
    }

    /// A number in its table of addresses.
    pub fn indexed(&self, index: gimli::DebugAddrIndex) -> Option<u64> {
        self.sections.address(&self.raw, index).ok()
    }
}

/// The place of a variable that is a static or a thread-local as a whole.
pub fn static_place<'s>(unit: &Unit<'_, 's>, expression: Expression<Slice<'s>>) -> Option<StaticPlace> {
    let (expression, is_per_thread) = unit.without_base(expression);
    let mut operations = expression.operations(unit.raw.encoding());
    let fold = operations.try_fold(Fold::Empty, |fold, operation| Some(fold.then(unit, operation.ok()?)))?;
    let fold = if is_per_thread { fold.then(unit, Operation::TLS) } else { fold };
    match unit.placed(fold.finish(unit, &[])?)? {
        Location::Static(place) => Some(place),
        _ => None,
    }
}

/// The place of the flag that LLVM has narrowed a static to, and the static's values when that is 0 and 1.
pub fn narrowed<'s>(unit: &Unit<'_, 's>, code: &'s [u8]) -> Option<(StaticPlace, [u64; 2])> {
    let (mut rest, encoding) = (Slice::new(code, unit.endian), unit.raw.encoding());
    let address = loop {
        let before = &code[..code.len() - rest.len()];
        if let Operation::Deref { size: 1, .. } = Operation::parse(&mut rest, encoding).ok()? {
            break Expression(Slice::new(before, unit.endian));
        }
    };
    // LLVM means 64 bits here, however wide an address is.
    let mut operations = Expression(rest).operations(encoding).map_while(Result::ok).peekable();
    let mut operand_of = |operation| {
        let Operation::UnsignedConstant { value } = operations.next()? else { return None };
        let value = operations.next_if_eq(&Operation::Not).map_or(value, |_| !value);
        operations.next_if_eq(&operation).map(|_| value)
    };
    let (step, first) = (operand_of(Operation::Mul)?, operand_of(Operation::Plus)?);
    operations.eq([Operation::StackValue]).then_some(())?;
    Some((static_place(unit, address)?, [first, first.wrapping_add(step)]))
}

/// A list's default location holds wherever no other entry does, not even an empty one.
fn add_list<'s>(
    unit: &Unit<'_, 's>,
    list: AttributeValue<Slice<'s>>,
    code: &[Range<Address>],
    pieces: &mut Vec<Piece<'s>>,
) -> gimli::Result<()> {
    /// The range that gimli gives `DW_LLE_default_location`.
    const DEFAULT: gimli::Range = gimli::Range { begin: 0, end: u64::MAX };
    let placed = |range: gimli::Range| unit.holder.range(Address(range.begin)..Address(range.end));
    let mut default = None;
    for entry in unit.location_list(list)?.into_iter().flatten() {
        let gimli::LocationListEntry { range, data } = entry?;
        if range == DEFAULT {
            default = Some(data);
        } else if let Some(during) = placed(range) {
            add_pieces(unit, data, Some(during), pieces)?;
        }
    }
    let Some(default) = default else { return Ok(()) };
    let ranges = unit.location_list(list)?.into_iter().flatten().flatten().map(|entry| entry.range);
    let bounded: Vec<_> = ranges.filter(|range| *range != DEFAULT).filter_map(placed).collect();
    if bounded.is_empty() {
        return add_pieces(unit, default, None, pieces);
    }
    uncovered(code, bounded).into_iter().try_for_each(|gap| add_pieces(unit, default, Some(gap), pieces))
}

/// The parts of `code` that are in none of `covered`.
fn uncovered(code: &[Range<Address>], mut covered: Vec<Range<Address>>) -> Vec<Range<Address>> {
    covered.sort_unstable_by_key(|range| range.start);
    let mut gaps = Vec::new();
    for part in code {
        let mut from = part.start;
        for range in covered.iter().take_while(|range| range.start < part.end) {
            gaps.extend((from < range.start).then_some(from..range.start));
            from = from.max(range.end);
        }
        gaps.extend((from < part.end).then_some(from..part.end));
    }
    gaps
}

fn add_pieces<'s>(
    unit: &Unit<'_, 's>,
    Expression(mut rest): Expression<Slice<'s>>,
    during: Option<Range<Address>>,
    pieces: &mut Vec<Piece<'s>>,
) -> gimli::Result<()> {
    let (mut fold, mut code, mut bit_offset) = (Fold::Empty, rest.slice(), 0u64);
    let mut add = |fold: Fold<'s>, code, bit_offset, bit_size| {
        let piece = |location| Piece { during: during.clone(), bit_offset, bit_size, location };
        pieces.extend(fold.finish(unit, code).and_then(|location| unit.placed(location)).map(piece));
    };
    while !rest.is_empty() {
        let before = &code[..code.len() - rest.len()];
        match Operation::parse(&mut rest, unit.raw.encoding()) {
            Ok(Operation::Piece { size_in_bits, bit_offset: within }) => {
                // The model has no way to say that a piece starts inside its place, so that has no value.
                match within {
                    None | Some(0) => add(fold, before, bit_offset, Some(size_in_bits)),
                    Some(_) => add(Fold::Other { in_memory: false }, &[], bit_offset, Some(size_in_bits)),
                }
                (fold, code, bit_offset) =
                    (Fold::Empty, rest.slice(), bit_offset.saturating_add(size_in_bits));
            }
            Ok(operation) => fold = fold.then(unit, operation),
            // A vendor's operation, whose length is unknown too.
            Err(gimli::Error::InvalidExpression(_)) => {
                fold = Fold::Other { in_memory: false };
                break;
            }
            Err(error) => return Err(error),
        }
    }
    if bit_offset == 0 {
        add(fold, code, 0, None);
    }
    Ok(())
}

impl<'s> Fold<'s> {
    fn then(self, unit: &Unit<'_, 's>, operation: Operation<Slice<'s>>) -> Self {
        let top = |term| Self::Stack(term, None);
        match (self, operation) {
            (_, Operation::Nop | Operation::Uninitialized) => self,
            (Self::Empty, Operation::Register { register }) => {
                Self::Done(Location::Register(RegisterNumber(register.0)))
            }
            (Self::Empty, Operation::ImplicitValue { data }) => Self::Done(Location::Bytes(data.slice())),
            (Self::Empty, _) if let Some(term) = Term::pushed_by(unit, operation) => top(term),
            (Self::Stack(term, None), _)
                if let Some(Term::Number(number)) = Term::pushed_by(unit, operation) =>
            {
                Self::Stack(term, Some(number))
            }
            (Self::Stack(term, Some(number)), Operation::Plus) => top(term.plus(number)),
            (Self::Stack(term, Some(number)), Operation::Minus) => top(term.plus(number.wrapping_neg())),
            (Self::Stack(term, None), Operation::PlusConstant { value }) => top(term.plus(value as i64)),
            (
                Self::Stack(Term::Anchored(anchor, offset), None),
                Operation::Deref { size, base_type, space: false },
            ) if size == unit.raw.header.address_size() && base_type.0 == 0 => {
                top(Term::Loaded(anchor, offset, 0))
            }
            (Self::Stack(Term::Number(offset) | Term::Address(offset), None), Operation::TLS) => {
                top(Term::ThreadLocal(offset))
            }
            (Self::Stack(term, None), Operation::StackValue) if let Some(value) = term.as_value() => {
                Self::Done(value)
            }
            (_, Operation::StackValue | Operation::ImplicitPointer { .. }) => {
                Self::Other { in_memory: false }
            }
            _ => Self::Other { in_memory: true },
        }
    }

    fn finish(self, unit: &Unit<'_, 's>, code: &'s [u8]) -> Option<Location<'s>> {
        Some(match self {
            Self::Empty => return None,
            Self::Done(location) => location,
            Self::Stack(Term::Anchored(anchor, offset), None) => Location::Memory(anchor, offset),
            Self::Stack(Term::Loaded(anchor, offset, then), None) => Location::Indirect(anchor, offset, then),
            Self::Stack(Term::Address(address), None) => {
                Location::Static(StaticPlace::Address(Address(address as u64)))
            }
            Self::Stack(Term::ThreadLocal(offset), None) => {
                Location::Static(StaticPlace::ThreadLocal(offset as u64))
            }
            Self::Stack(..) => unit.expression(code, true),
            Self::Other { in_memory } => unit.expression(code, in_memory),
        })
    }
}

impl Term {
    fn pushed_by(unit: &Unit<'_, '_>, operation: Operation<Slice<'_>>) -> Option<Self> {
        let indexed = |index| unit.indexed(index).map(u64::cast_signed);
        Some(match operation {
            Operation::UnsignedConstant { value } => Self::Number(value as i64),
            Operation::SignedConstant { value } => Self::Number(value),
            Operation::ConstantIndex { index } => Self::Number(indexed(index)?),
            Operation::Address { address } => Self::Address(address as i64),
            Operation::AddressIndex { index } => Self::Address(indexed(index)?),
            Operation::FrameOffset { offset } => Self::Anchored(Anchor::FrameBase, offset),
            Operation::CallFrameCFA => Self::Anchored(Anchor::Cfa, 0),
            Operation::RegisterOffset { register, offset, base_type } if base_type.0 == 0 => {
                Self::Anchored(Anchor::Register(RegisterNumber(register.0)), offset)
            }
            Operation::EntryValue { mut expression } => {
                match Operation::parse(&mut expression, unit.raw.encoding()) {
                    Ok(Operation::Register { register }) if expression.is_empty() => {
                        Self::Entry(RegisterNumber(register.0), 0)
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn plus(mut self, number: i64) -> Self {
        let (Self::Number(sum)
        | Self::Address(sum)
        | Self::ThreadLocal(sum)
        | Self::Anchored(_, sum)
        | Self::Loaded(_, _, sum)
        | Self::Entry(_, sum)) = &mut self;
        *sum = sum.wrapping_add(number);
        self
    }

    /// The location of a variable whose value this is.
    fn as_value<'s>(self) -> Option<Location<'s>> {
        Some(match self {
            Self::Number(number) => Location::Constant(number),
            Self::Address(address) => Location::AddressOf(Address(address as u64)),
            Self::Anchored(anchor, offset) => Location::Value(anchor, offset),
            Self::Entry(register, offset) => Location::EntryValue(register, offset),
            Self::Loaded(..) | Self::ThreadLocal(_) => return None,
        })
    }
}
