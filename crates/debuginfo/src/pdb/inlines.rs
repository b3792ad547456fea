//! Inlined calls. The record of one holds a little program that steps through its code and its lines.

use std::ops::Range;

use memlens_image::codeview::{Cursor, Record};
use memlens_model::Address;

use super::unit::Contents;

/// The code of one line.
#[derive(Clone)]
pub struct Stretch {
    pub code: Range<Address>,
    /// An offset in the unit's list of files.
    pub file: u32,
    pub line: u32,
}

/// An inlined call.
pub struct Site<'s> {
    /// The ID of the function that is called.
    pub callee: u32,
    program: Cursor<'s>,
}

const SITE: u16 = 0x114d;
/// With a count of calls from a profile.
const COUNTED_SITE: u16 = 0x115d;

pub fn is_site(kind: u16) -> bool {
    matches!(kind, SITE | COUNTED_SITE)
}

impl<'s> Site<'s> {
    pub fn read(Record { kind, mut body, .. }: Record<'s>) -> Option<Self> {
        let [_, _, callee] = body.words().filter(|_| is_site(kind))?;
        body.skip(if kind == COUNTED_SITE { 4 } else { 0 })?;
        Some(Self { callee, program: body })
    }

    /// Its lines, by address. `parts` is the code of the function that it has ended up in.
    pub fn stretches(&self, contents: &Contents, parts: &[Range<Address>]) -> Vec<Stretch> {
        let start = contents.inlinees.get(&self.callee).copied();
        let mut stretches = Vec::new();
        self.run(start.unwrap_or_default(), parts, &mut stretches);
        stretches.retain(|each| !each.code.is_empty());
        stretches.iter_mut().filter(|_| start.is_none()).for_each(|each| each.line = 0);
        stretches.sort_by_key(|each| each.code.start);
        stretches
    }

    /// A stretch without a stated length ends where the next starts.
    fn run(
        &self,
        (mut file, mut line): (u32, u32),
        parts: &[Range<Address>],
        all: &mut Vec<Stretch>,
    ) -> Option<()> {
        let (mut program, mut base, mut offset) = (self.program, parts.first()?.start, 0_u32);
        let mut next = move || compressed(&mut program);
        let signed = |number: u32| if number & 1 == 0 { number >> 1 } else { (number >> 1).wrapping_neg() };
        let mut is_open = false;
        loop {
            let (operation, operand) = (next().filter(|operation| *operation != 0)?, next()?);
            let (mut advance, mut length) = (None, None);
            match operation {
                1 => offset = operand,
                2 => base = parts.get(operand as usize)?.start,
                3 => advance = Some(operand),
                4 => length = Some(operand),
                5 => file = operand,
                6 => line = line.wrapping_add(signed(operand)),
                11 => (advance, line) = (Some(operand & 0xf), line.wrapping_add(signed(operand >> 4))),
                12 => (length, advance) = (Some(operand), Some(next()?)),
                _ => {}
            }
            if let Some(advance) = advance {
                offset = offset.wrapping_add(advance);
                let start = base.plus(offset.into());
                all.last_mut().filter(|_| is_open).into_iter().for_each(|last| last.code.end = start);
                all.push(Stretch { code: start..start, file, line });
                is_open = true;
            }
            if let Some((length, last)) = length.zip(all.last_mut()) {
                last.code.end = last.code.start.plus(length.into());
                offset = if operation == 4 { offset.wrapping_add(length) } else { offset };
                is_open = false;
            }
        }
    }
}

/// A big-endian number of one, two or four bytes, as its first bits say.
fn compressed(bytes: &mut Cursor) -> Option<u32> {
    Some(match bytes.u8()? {
        first @ ..0x80 => first.into(),
        first @ ..0xc0 => u32::from(first & 0x3f) << 8 | u32::from(bytes.u8()?),
        first => bytes.array().map(|[a, b, c]| u32::from_be_bytes([first & 0x1f, a, b, c]))?,
    })
}
