//! The arguments that are passed on the stack.
//!
//! They are what is written between one call and the next, in an unbroken run from the stack pointer
//! upwards, and that the function itself has no use for.

use super::{StackSpan, Touch, sorted};
use crate::flow::{Flow, StackAddress};

pub(super) fn find(flow: &Flow, data: &[Touch], address_taken: &[StackAddress]) -> Vec<StackSpan> {
    let is_read = |touch: &&Touch| touch.access.loaded.is_some() && !touch.moves_stack;
    let read = sorted(data.iter().filter(is_read).map(|touch| touch.span.start).collect());
    let is_own = |place| read.binary_search(&place).is_ok() || address_taken.binary_search(&place).is_ok();
    let word = i64::from(flow.machine.word);
    let (mut outgoing, mut rest) = (Vec::new(), data);
    for call in flow.calls().iter().filter(|call| !call.is_tail) {
        let before;
        (before, rest) = rest.split_at(rest.partition_point(|touch| touch.instruction < call.instruction));
        let Some(bottom) = flow.stack_pointer(call.instruction) else { continue };
        let bottom = bottom.plus(flow.callee_machine(call.instruction).home_space.into());
        let mut next = bottom;
        let is_argument = |touch: &&Touch| {
            touch.access.stored.is_some() && (touch.moves_stack || !is_own(touch.span.start))
        };
        if !before.iter().any(|touch| touch.span.start == next) {
            continue;
        }
        for span in sorted(before.iter().filter(is_argument).map(|touch| touch.span).collect()) {
            // An argument starts on a word, and one of two words may skip a word to be aligned.
            let gap = if span.size > word as u32 && next != bottom { 2 * word } else { word };
            if span.start.base == next.base && (0..gap).contains(&span.start.offset.wrapping_sub(next.offset))
            {
                outgoing.push(span);
                next = span.end();
            }
        }
    }
    sorted(outgoing)
}
