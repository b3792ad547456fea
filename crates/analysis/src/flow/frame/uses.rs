//! Which bytes of the stack the instructions touch, and whose address they take.
//!
//! An address in a register is not always taken. Where an offset is too large for a load or a store, the
//! compiler builds the address in steps, uses it as the base of the access, and drops it.

use memlens_isa::{Control, Register};
use smallvec::SmallVec;

use super::base::is_frame_record;
use super::{FrameBase, StackSpan, sorted};
use crate::flow::{Access, Flow, StackAddress};

/// An access at a fixed place in the stack.
#[derive(Clone, Copy)]
pub(super) struct Touch<'a> {
    pub instruction: usize,
    pub span: StackSpan,
    pub access: &'a Access,
    /// Whether the instruction also moves the stack pointer, as a push or a pop does.
    pub moves_stack: bool,
}

#[derive(Default)]
pub(super) struct StackUses<'a> {
    /// By instruction.
    pub touches: Vec<Touch<'a>>,
    pub address_taken: Vec<StackAddress>,
    pub frame_pointer: Option<FrameBase>,
    held: SmallVec<[Held; 8]>,
}

/// An address that a register has been given in this block.
#[derive(Clone, Copy)]
struct Held {
    register: Register,
    place: StackAddress,
    /// Whether it has been the base of an access, or a step to another address.
    has_served: bool,
}

impl<'a> StackUses<'a> {
    pub fn of(flow: &'a Flow) -> Self {
        let mut uses = Self::default();
        for block in &flow.graph.blocks {
            for instruction in block.instructions.clone() {
                uses.note_accesses(flow, instruction);
                uses.note_results(flow, instruction);
            }
            uses.address_taken.extend(uses.held.drain(..).map(|held| held.place));
        }
        Self { address_taken: sorted(std::mem::take(&mut uses.address_taken)), ..uses }
    }

    fn note_accesses(&mut self, flow: &'a Flow, instruction: usize) {
        for access in flow.accesses(instruction) {
            self.address_taken.extend(access.stored.and_then(|stored| flow.values.stack_origin(stored)));
            let Some(origin) = flow.values.stack_origin(access.address) else { continue };
            let (Some(start), Some(size)) =
                (flow.values.stack_address(access.address), access.bytes(&flow.values))
            else {
                self.address_taken.push(origin);
                continue;
            };
            let moves_stack =
                flow.results(instruction).iter().any(|&(set, _)| set == flow.machine.stack_pointer);
            self.touches.push(Touch { instruction, span: StackSpan { start, size }, access, moves_stack });
            self.serve(|register| access.operand.base == Some(register));
        }
    }

    fn note_results(&mut self, flow: &Flow, instruction: usize) {
        let machine = flow.machine;
        for &(register, value) in flow.results(instruction) {
            let place = flow.values.stack_origin(value);
            if place.is_some() {
                self.serve(|source| {
                    flow.operations(instruction).iter().any(|step| step.reads().contains(source))
                });
            }
            self.release(|held| (held.register == register).then_some(!held.has_served));
            let Some(place) = place.filter(|_| register != machine.stack_pointer) else { continue };
            if self.frame_pointer.is_none() && is_frame_record(flow, register, place, &self.touches) {
                self.frame_pointer = Some(FrameBase { register, at: place });
            } else {
                self.held.push(Held { register, place, has_served: false });
            }
        }
        if matches!(flow.instructions()[instruction].control, Control::Call(_)) {
            let machine = flow.callee_machine(instruction);
            let is_taken = |held: &Held| !held.has_served || machine.passes(held.register);
            self.release(|held| (!machine.preserved.contains(held.register)).then(|| is_taken(held)));
        }
    }

    fn serve(&mut self, is_used: impl Fn(Register) -> bool) {
        self.held.iter_mut().for_each(|held| held.has_served |= is_used(held.register));
    }

    /// Drops each held address for which `is_taken` has an answer.
    fn release(&mut self, is_taken: impl Fn(&Held) -> Option<bool>) {
        self.held.retain(|held| {
            let answer = is_taken(held);
            self.address_taken.extend((answer == Some(true)).then_some(held.place));
            answer.is_none()
        });
    }
}
