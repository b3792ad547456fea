//! Where a local variable is: the records of ranges that follow its own.

use std::ops::Range;

use memlens_image::codeview::{Cursor, Record};
use memlens_model::{Address, Anchor, Arch, Location, Piece};

use super::fields::Field;
use super::leaves::Leaf;
use super::reader::Reader;
use super::registers::{VIRTUAL_FRAME, frame_register, register};

const IN_REGISTER: u16 = 0x1141;
const IN_FRAME: u16 = 0x1142;
const PART_IN_REGISTER: u16 = 0x1143;
const ALWAYS_IN_FRAME: u16 = 0x1144;
const FROM_REGISTER: u16 = 0x1145;

/// What the offsets of one function count from.
pub struct Frame {
    pub arch: Arch,
    /// The registers for its locals and for its parameters, which differ if it realigns the stack.
    pub locals: u16,
    pub parameters: u16,
    pub is_optimised: bool,
    /// Where its prologue ends.
    pub body: Address,
}

pub fn is_range(kind: u16) -> bool {
    (0x113f..=FROM_REGISTER).contains(&kind)
}

pub fn whole(location: Location<'_>) -> Piece<'_> {
    Piece { during: None, bit_offset: 0, bit_size: None, location }
}

impl Frame {
    /// `description` is the body of the function's record for its frame.
    pub fn new(arch: Arch, description: Option<Cursor>, body: Address) -> Self {
        let flags = description.and_then(|mut description| description.skip(22)?.u32()).unwrap_or(0);
        let [locals, parameters] = [14, 16].map(|shift| frame_register(arch, flags >> shift));
        Self { arch, locals, parameters, is_optimised: flags & 1 << 20 != 0, body }
    }

    pub fn base(&self) -> Option<Piece<'static>> {
        register(self.arch, self.locals).map(|(number, _)| whole(Location::Register(number)))
    }

    /// The memory at an offset from a register as the prologue leaves it.
    pub fn settled(&self, base: u16, offset: i32) -> Option<Location<'static>> {
        let offset = i64::from(offset);
        Some(match base {
            VIRTUAL_FRAME if self.locals == base && self.parameters != base => {
                Location::Memory(Anchor::Aligned, offset)
            }
            // It is where the return address is.
            VIRTUAL_FRAME => Location::Memory(Anchor::Cfa, offset - 4),
            _ if base == self.locals && base != 0 => Location::Memory(Anchor::FrameBase, offset),
            _ => Location::Memory(Anchor::Register(register(self.arch, base)?.0), offset),
        })
    }
}

impl Reader<'_, '_> {
    /// Adds what one record says of a variable with the type `ty`.
    pub fn add_pieces(
        &self,
        Record { kind, mut body, .. }: Record,
        frame: &Frame,
        (ty, is_parameter): (u32, bool),
        pieces: &mut Vec<Piece>,
    ) -> Option<()> {
        let own_base = if is_parameter { frame.parameters } else { frame.locals };
        let (mut part, mut earliest) = (None, Address(0));
        let location = match kind {
            IN_REGISTER | PART_IN_REGISTER => {
                let (number, size) = register(frame.arch, body.u32()? as u16)?;
                if kind == PART_IN_REGISTER {
                    let offset = u64::from(body.u32()? & 0xfff);
                    part = Some((offset, size.min(self.size_of(ty)?.checked_sub(offset)?)));
                }
                Location::Register(number)
            }
            IN_FRAME | ALWAYS_IN_FRAME => frame.settled(own_base, body.i32()?)?,
            FROM_REGISTER => {
                let (base, flags, offset) = (body.u16()?, body.u16()?, body.i32()?);
                if flags & 1 != 0 {
                    part =
                        Some(u64::from(flags >> 4)).and_then(|at| Some((at, self.scalar_size_at(ty, at)?)));
                    part?;
                }
                let is_stack_pointer = base == frame_register(frame.arch, 1) && base != VIRTUAL_FRAME;
                if base == VIRTUAL_FRAME
                    || [frame.locals, frame.parameters].contains(&base) && !is_stack_pointer
                {
                    // MSVC lets such a range start before the frame pointer is set.
                    earliest = frame.body;
                    frame.settled(base, offset)?
                } else {
                    Location::Memory(Anchor::Register(register(frame.arch, base)?.0), offset.into())
                }
            }
            _ => return None,
        };
        let (offset, size) = part.unzip();
        let piece = Piece {
            bit_offset: 8 * offset.unwrap_or(0),
            bit_size: size.map(|size| 8 * size),
            ..whole(location)
        };
        if kind == ALWAYS_IN_FRAME {
            pieces.push(piece);
            return Some(());
        }
        let code = self.info.range(body.place()?, body.u16()?.into())?;
        let mut add = |during: Range<Address>| {
            let during = during.start.max(earliest)..during.end.min(code.end);
            pieces.extend((!during.is_empty()).then(|| Piece { during: Some(during), ..piece.clone() }));
        };
        let mut start = code.start;
        while let Some((offset, size)) = body.u16().zip(body.u16()) {
            let gap = code.start.plus(offset.into());
            add(start..gap);
            start = start.max(gap.plus(size.into()));
        }
        add(start..code.end);
        Some(())
    }

    /// A part that is in memory has no size of its own, and is one scalar.
    fn scalar_size_at(&self, mut ty: u32, mut offset: u64) -> Option<u64> {
        for _ in 0..super::MAX_DEPTH {
            let holds = |field| match field {
                Field::Member { ty, offset: start, .. } | Field::Base { ty, offset: start } => {
                    Some((ty, offset.checked_sub(start).filter(|inside| Some(*inside) < self.size_of(ty))?))
                }
                _ => None,
            };
            (ty, offset) = match self.info.types.leaf(self.info.resolve(ty).0) {
                Some(Leaf::Modifier { target, .. }) => (target, offset),
                Some(Leaf::Array { element, .. }) => (element, offset.checked_rem(self.size_of(element)?)?),
                Some(Leaf::Tag(tag)) if tag.kind.is_some() => {
                    self.info.types.fields(tag.fields).find_map(holds)?
                }
                _ => return self.size_of(ty).filter(|size| offset == 0 && *size <= 16),
            };
        }
        None
    }
}
