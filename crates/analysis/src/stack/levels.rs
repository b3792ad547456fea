//! How many bytes of the stack are in use before each instruction of a function.

use memlens_isa::{Control, Operation};

use crate::flow::{Flow, Reach, Surroundings};

pub(super) struct Levels {
    /// By instruction. Where the stack pointer is not fixed, it is the frame's size.
    before: Vec<u64>,
    /// The most in use, with the red zone.
    pub frame: u64,
    /// Whether the stack pointer also goes where only the running program knows.
    pub dynamic: bool,
}

impl Levels {
    /// Follows the instructions that `counts`, in code whose compiler puts arrays in so large a red zone.
    pub fn new(
        flow: &Flow,
        around: &dyn Surroundings,
        usable_red_zone: u64,
        counts: impl Fn(usize) -> bool,
    ) -> Self {
        let facts = flow.frame(around);
        let mut levels =
            Self { before: vec![0; flow.instructions().len()], frame: facts.size, dynamic: false };
        let counted = || (0..flow.instructions().len()).filter(|&index| counts(index));
        // The stack pointer of code that no edge reaches is a guess, so it may be anywhere in the frame.
        let at_calls = flow.calls().iter().filter(|call| flow.reach(call.instruction) == Reach::Entry);
        let at_calls = at_calls.filter(|call| !call.is_tail).map(|call| call.instruction);
        let shallowest = at_calls.filter_map(|call| Some(flow.depth(flow.stack_pointer(call)?))).min();
        let slack = facts.size.saturating_sub(shallowest.unwrap_or(0));
        let (mut top, mut is_lost) = (None, false);
        for index in counted() {
            let level = match flow.stack_pointer(index) {
                Some(place) if flow.reach(index) != Reach::Guessed => flow.depth(place),
                Some(place) if shallowest.is_some() => flow.depth(place).saturating_add(slack),
                Some(place) => flow.depth(place).max(facts.size),
                None => on_new_stack(flow, index, &mut top).map_or_else(
                    || {
                        is_lost = true;
                        levels.dynamic |= flow.reach(index) == Reach::Guessed;
                        facts.size
                    },
                    |bytes| bytes.saturating_add(facts.size),
                ),
            };
            levels.before[index] = level;
            levels.frame = levels.frame.max(level);
        }
        levels.dynamic |= facts.dynamic && (is_lost || top.is_none());
        // A function with calls can still use the red zone on a path without any.
        let touched = facts.accessed.iter().map(|span| flow.depth(span.start)).max().unwrap_or(0);
        let touched = touched.min(facts.size.saturating_add(flow.machine().red_zone.into()));
        // An index or an offset hides where an array starts, so one in a leaf may fill the red zone.
        let is_leaf = flow.calls().iter().all(|call| call.is_tail);
        let hidden = if is_leaf && !facts.address_taken.is_empty() { usable_red_zone } else { 0 };
        let touched = touched.max(facts.size.saturating_add(hidden));
        levels.frame = levels.frame.max(touched).max(facts.size.saturating_add(facts.red_zone));
        levels
    }

    /// The bytes above the frame of what an instruction calls or jumps to.
    pub fn above_callee(&self, flow: &Flow, instruction: usize, is_tail: bool) -> u64 {
        // After a jump, the return address that is already there counts as the callee's.
        let shared = if is_tail { flow.machine().entry_depth().unsigned_abs() } else { 0 };
        self.before[instruction].saturating_sub(shared)
    }
}

/// Start-up code sets the stack pointer to a fixed address. This is how far below that `top` it is.
fn on_new_stack(flow: &Flow, index: usize, top: &mut Option<u64>) -> Option<u64> {
    let stack_pointer = flow.machine().stack_pointer;
    let address = flow.values().address(flow.stack_value(index))?.0;
    let operations = |back| {
        let earlier = index.checked_sub(back).filter(|&at| flow.instructions()[at].control == Control::Next);
        earlier.map_or(&[][..], |at| flow.operations(at))
    };
    let is_set = |steps: &[Operation]| {
        steps.iter().any(|step| step.writes().contains(stack_pointer))
            && !steps.iter().any(|step| step.reads().contains(stack_pointer))
    };
    // RISC-V's `la` is `auipc` and `addi`.
    let is_second_half = flow.machine().global_pointer.is_some()
        && matches!(operations(2), steps @ [Operation::Address { .. }] if is_set(steps));
    if is_set(operations(1)) || is_second_half || top.is_none_or(|top| top < address) {
        *top = Some(address);
    }
    Some((*top)? - address)
}
