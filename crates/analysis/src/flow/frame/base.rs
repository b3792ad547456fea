//! The register from which the code addresses its frame.

use memlens_isa::Register;
use smallvec::SmallVec;

use super::Touch;
use super::saves::saved_by;
use crate::flow::{Flow, StackAddress};

/// A frame record is among this many of a function's first accesses to the stack.
const MOST_SAVES: usize = 64;

/// The stack pointer or a frame pointer, and where it points between the prologue and the epilogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameBase {
    /// The register.
    pub register: Register,
    /// Where it points.
    pub at: StackAddress,
}

/// Whether setting `register` to `place` makes it a frame pointer: it is the ABI's register for that, and
/// points at the CFA, at its own saved value or at the saved return address. `earlier` are the accesses
/// before that.
pub(super) fn is_frame_record(
    flow: &Flow,
    register: Register,
    place: StackAddress,
    earlier: &[Touch],
) -> bool {
    let is_record = |touch: &Touch| {
        let saved = saved_by(flow, touch);
        touch.span.start == place
            && saved.is_some()
            && [Some(register), flow.machine.link_register].contains(&saved)
    };
    flow.machine.frame_pointers.contains(&register)
        && (place.cfa_offset() == Some(0) || earlier.iter().take(MOST_SAVES).any(is_record))
}

/// The base that most accesses use. With none to go by, it is the frame pointer if there is one.
pub(super) fn find(
    flow: &Flow,
    data: &[Touch],
    frame_pointer: Option<FrameBase>,
    lowest: StackAddress,
) -> FrameBase {
    let machine = flow.machine;
    let stack_pointer = FrameBase { register: machine.stack_pointer, at: lowest };
    let mut votes = SmallVec::<[(FrameBase, usize); 4]>::from_elem((stack_pointer, 0), 1);
    votes.extend(frame_pointer.map(|base| (base, 0)));
    for touch in data.iter().filter(|touch| !touch.moves_stack && touch.access.operand.index.is_none()) {
        let operand = touch.access.operand;
        let is_base =
            |base: &Register| *base == machine.stack_pointer || machine.frame_pointers.contains(base);
        let Some(register) = operand.base.filter(is_base) else { continue };
        let base = FrameBase { register, at: touch.span.start.plus(operand.displacement.wrapping_neg()) };
        match votes.iter().position(|(known, _)| *known == base) {
            Some(known) => votes[known].1 += 1,
            None if votes.len() < 16 => votes.push((base, 1)),
            None => {}
        }
    }
    votes.into_iter().max_by_key(|&(_, count)| count).map_or(stack_pointer, |(base, _)| base)
}
