//! The steps of an Arm64 prologue: a code for each instruction, or for the usual forms a few packed numbers.
//!
//! A rule is given for the function's body. It is unknown within the prologue and the epilogues.

use memlens_image::codeview::Cursor;
use memlens_model::{Address, CfaRule, RegisterNumber};

use super::{Entry, Rules, Tables, until_next};

const FRAME_POINTER: RegisterNumber = RegisterNumber(29);
const STACK_POINTER: RegisterNumber = RegisterNumber(31);

impl Tables<'_> {
    /// How many bytes of code an entry describes.
    pub(super) fn arm64_size(&self, steps: u32) -> Option<u64> {
        let count = match steps & 3 {
            0 => self.bytes(self.base.plus(steps.into()))?.u32()? & 0x3ffff,
            _ => steps >> 2 & 0x7ff,
        };
        Some(4 * u64::from(count))
    }

    /// Where the address of an entry's handler is, if it has one.
    pub(super) fn arm64_handler(&self, entry: &Entry) -> Option<Address> {
        let address = self.base.plus(entry.steps.into());
        let mut bytes = self.bytes(address).filter(|_| entry.steps & 3 == 0)?;
        let all = bytes.0.len();
        let (header, ..) = parts(&mut bytes)?;
        (header >> 20 & 1 != 0).then(|| address.plus((all - bytes.0.len()) as u64))
    }

    pub(super) fn arm64_rules(&self, entry: &Entry) -> Option<Rules> {
        let count = entry.code.end.offset_from(entry.code.start)? / 4;
        let (rule, prologue, epilogues) = match entry.steps & 3 {
            0 => coded(self.bytes(self.base.plus(entry.steps.into()))?, count)?,
            _ => packed(entry.steps, count),
        };
        let at = |index: u64| entry.code.start.plus(4 * index);
        let mut starts = vec![
            (at(0), CfaRule::Offset(STACK_POINTER, 0)),
            (at(prologue.min(1)), CfaRule::Unknown),
            (at(prologue), rule),
        ];
        for (start, length) in epilogues {
            // The body's rule still holds before an epilogue's first instruction.
            starts.extend([
                (at((start + 1).max(prologue)), CfaRule::Unknown),
                (at((start + length).max(prologue)), rule),
            ]);
        }
        starts.is_sorted_by_key(|(start, _)| *start).then(|| until_next(&starts, &entry.code))
    }
}

/// The body's rule, the length of the prologue, and the start and length of each epilogue, in instructions.
type Shape = (CfaRule, u64, Vec<(u64, u64)>);

/// The prologue's length is taken at its greatest, since only the frame's form is stated.
fn packed(bits: u32, count: u64) -> Shape {
    let field = |shift: u32, width: u32| u64::from(bits >> shift & ((1 << width) - 1));
    let (floats, integers, homes, form) = (field(13, 3), field(16, 4), field(20, 1), field(21, 2));
    // With a chain of frames, the frame pointer ends up at the bottom.
    let rule =
        CfaRule::Offset(if form >= 2 { FRAME_POINTER } else { STACK_POINTER }, 16 * field(23, 9) as i64);
    if bits & 3 == 2 {
        return (rule, 0, Vec::new());
    }
    let length = (integers / 2 + 1 + floats / 2 + 1 + 4 * homes + 5).min(count);
    (rule, length, vec![(count.saturating_sub(length + 1), length + 1)])
}

/// Reads the header, the first code of a sole epilogue or else the list of epilogues, and the codes.
fn parts<'s>(bytes: &mut Cursor<'s>) -> Option<(u32, Option<u32>, Cursor<'s>, &'s [u8])> {
    let header = bytes.u32()?;
    let (scopes, words) = match header >> 22 {
        0 => bytes.u32().map(|more| (more & 0xffff, more >> 16 & 0xff))?,
        _ => (header >> 22 & 0x1f, header >> 27),
    };
    let has_one = header >> 21 & 1 != 0;
    let list = bytes.take(if has_one { 0 } else { 4 * scopes as usize })?;
    Some((header, has_one.then_some(scopes), list, bytes.take(4 * words as usize)?.0))
}

fn coded(mut bytes: Cursor, count: u64) -> Option<Shape> {
    let (_, sole, mut list, codes) = parts(&mut bytes)?;
    let length = |index: u32| Some(follow(Cursor(codes.get(index as usize..)?))?.1 + 1);
    let mut epilogues = Vec::new();
    if let Some(first) = sole {
        epilogues.push(length(first).map(|length| (count.saturating_sub(length), length))?);
    }
    while let Some(scope) = list.u32() {
        epilogues.push(((scope & 0x3ffff).into(), length(scope >> 22)?));
    }
    let (rule, prologue) = follow(Cursor(codes))?;
    Some((rule, prologue, epilogues))
}

/// Undoes some codes' steps, the last step first. Returns the rule before that, and how many instructions they are.
fn follow(mut codes: Cursor) -> Option<(CfaRule, u64)> {
    let (mut register, mut offset, mut count) = (STACK_POINTER, 0, 0);
    loop {
        let first = codes.u8()?;
        let mut next = || codes.u8().map(i64::from);
        let low = |width: u32| i64::from(first) & ((1 << width) - 1);
        offset += match first {
            0x00..=0x1f => 16 * low(5),
            0x20..=0x3f => 8 * low(5),
            0x80..=0xbf => 8 * low(6) + 8,
            0xc0..=0xc7 => 16 * (low(3) << 8 | next()?),
            // Saves that first move the stack pointer, and those that do not.
            0xcc..=0xcf | 0xda | 0xdb => 8 * (next()? & 0x3f) + 8,
            0xd4 | 0xd5 | 0xde => 8 * (next()? & 0x1f) + 8,
            0xc8..=0xdd => next().and(Some(0))?,
            0xe0 => 16 * (next()? << 16 | next()? << 8 | next()?),
            0xe1 | 0xe2 => {
                (register, offset) = (FRAME_POINTER, 0);
                if first == 0xe2 { -8 * next()? } else { 0 }
            }
            0x40..=0x7f | 0xe3 | 0xe6 | 0xfc => 0,
            0xe4 => return Some((CfaRule::Offset(register, offset), count)),
            _ => return None,
        };
        count += 1;
    }
}
