//! What the code alone tells of a function's stack frame.

mod base;
mod canary;
mod outgoing;
mod saves;
mod uses;

pub use base::FrameBase;
pub use canary::{Canary, Guard};
use memlens_isa::Register;

use self::uses::{StackUses, Touch};
use super::{Flow, Node, Reach, StackAddress, StackBase, Surroundings, Value};

/// The facts of a frame that need no debug info. Each list of places is in rising order.
#[derive(Clone, Debug)]
pub struct FrameFacts {
    /// The bytes from the CFA down to the lowest fixed stack pointer, with the most that realigning can skip.
    pub size: u64,
    /// Whether `size` is only the most that it can be, because callees may pop more than is known.
    pub upper_bound: bool,
    /// Whether the stack pointer also goes where only the running program knows, as `alloca` moves it.
    pub dynamic: bool,
    /// How many bytes below `size` the function uses without moving the stack pointer.
    pub red_zone: u64,
    /// How the stack pointer is realigned, if it is.
    pub realignment: Option<Realignment>,
    /// The register from which the code addresses the frame.
    pub base: FrameBase,
    /// Where the return address is. A leaf may leave it in the link register.
    pub return_address: Option<StackSpan>,
    /// The callee-saved registers that it saves.
    pub saved_registers: Vec<SavedRegister>,
    /// The stack protector's copy of its guard.
    pub canary: Option<Canary>,
    /// What is pushed only to move the stack pointer, as by `push rax` or the `r3` of `push {r3, lr}`.
    pub fillers: Vec<SavedRegister>,
    /// What is written for a callee to find at the stack pointer. A variable that lies there, is set just
    /// before a call and is never read looks the same.
    pub outgoing: Vec<StackSpan>,
    /// Each different run of bytes that is read or written at a fixed place; the runs may overlap.
    /// Those from the CFA upwards are arguments. Saving and restoring registers is left out.
    pub accessed: Vec<StackSpan>,
    /// The places whose address is passed on, stored or indexed: the bytes above them may be in use too.
    pub address_taken: Vec<StackAddress>,
}

/// Some bytes of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackSpan {
    /// The lowest.
    pub start: StackAddress,
    /// How many there are.
    pub size: u32,
}

impl StackSpan {
    /// The place just above it.
    pub fn end(self) -> StackAddress {
        self.start.plus(self.size.into())
    }

    /// Whether a place is one of its bytes.
    pub fn contains(self, place: StackAddress) -> bool {
        (self.start..self.end()).contains(&place)
    }
}

/// A register whose value at entry is stored in the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavedRegister {
    /// The register.
    pub register: Register,
    /// Where it is stored.
    pub span: StackSpan,
    /// The first instruction that stores it there.
    pub instruction: usize,
}

/// A stack pointer that is rounded down, so that what lies below has no fixed distance from the CFA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Realignment {
    /// What addresses below count from.
    pub base: StackBase,
    /// What that is a multiple of.
    pub alignment: u64,
    /// The lowest offset from the CFA that the base can have.
    pub lowest_offset: i64,
}

impl Flow {
    /// The facts of this function's frame.
    pub fn frame(&self, surroundings: &dyn Surroundings) -> FrameFacts {
        let StackUses { touches, address_taken, frame_pointer, .. } = StackUses::of(self);
        let (lowest, dynamic) = self.lowest_stack_pointer();
        let size = self.depth(lowest);
        let saves = saves::find(self, &touches);
        let is_data = |touch: &&Touch| !saves.explains(touch);
        let data: Vec<_> = touches.iter().filter(is_data).copied().collect();
        let canary = canary::find(self, &data, surroundings);
        let accessed = sorted(data.iter().map(|touch| touch.span).collect());
        let used = touches.iter().map(|touch| touch.span.start).chain(address_taken.iter().copied());
        let is_leaf = self.calls().iter().all(|call| call.is_tail);
        let below = used.map(|place| self.depth(place).saturating_sub(size)).filter(|_| is_leaf && !dynamic);
        FrameFacts {
            size,
            upper_bound: self.pops.may_be_more,
            dynamic,
            red_zone: below.filter(|&bytes| bytes <= self.machine.red_zone.into()).max().unwrap_or(0),
            realignment: self.realignment(lowest.base),
            base: base::find(self, &data, frame_pointer, lowest),
            outgoing: outgoing::find(self, &data, &address_taken),
            return_address: saves.return_address,
            saved_registers: saves.registers,
            fillers: saves.fillers,
            canary,
            accessed,
            address_taken,
        }
    }

    /// The most bytes that can lie between the CFA and a place below it.
    pub fn depth(&self, place: StackAddress) -> u64 {
        let base = self.realignment(place.base).map_or(0, |realignment| realignment.lowest_offset);
        base.saturating_add(place.offset).min(0).unsigned_abs()
    }

    pub(super) fn realignment(&self, base: StackBase) -> Option<Realignment> {
        let StackBase::Aligned(atom) = base else { return None };
        let Node::Aligned { value, alignment } = self.values.node(atom) else { return None };
        let from = self.values.stack_origin(value)?;
        // The CFA is a multiple of the ABI's alignment, so only a greater one leaves the gap open.
        // Code that rounds to a lesser one does not count on that.
        let is_doubted = self.is_wary || alignment < self.machine.stack_alignment.into();
        let kept = if is_doubted { self.machine.word.into() } else { self.machine.stack_alignment };
        let known = alignment.min(kept.into());
        let rounded = from.offset & (known as i64).wrapping_neg();
        Some(Realignment {
            base,
            alignment,
            lowest_offset: rounded.saturating_sub_unsigned(alignment - known),
        })
    }

    /// The lowest fixed stack pointer, and whether there is also one that is not fixed.
    pub(super) fn lowest_stack_pointer(&self) -> (StackAddress, bool) {
        let mut lowest = StackAddress::from_cfa(-self.machine.entry_depth());
        let (mut dynamic, mut previous) = (false, None);
        for (index, block) in self.graph.blocks.iter().enumerate() {
            let state = self.states.of(index);
            let is_guessed = state.reach == Reach::Guessed;
            if state.reach == Reach::Never || is_guessed && self.pops.resting.is_none() {
                continue;
            }
            let is_probe_loop = state.settles.is_some_and(|(_, limit)| self.fixed(limit).is_some());
            let each = block.instructions.clone().map(|instruction| self.record.stack_pointer(instruction));
            for value in each.chain([self.states.register(state.exit, self.machine.stack_pointer)]) {
                if previous.replace(value) == Some(value) {
                    continue;
                }
                match self.fixed(value) {
                    Some(place) if self.depth(place) > self.depth(lowest) => lowest = place,
                    Some(_) => {}
                    None => dynamic |= !is_probe_loop && !is_guessed,
                }
            }
        }
        (lowest, dynamic)
    }

    /// The place that a value is, unless it counts from a base that was aligned within a dynamic area.
    pub(super) fn fixed(&self, value: Value) -> Option<StackAddress> {
        self.values.stack_address(value).filter(|place| match place.base {
            StackBase::Aligned(atom) if let Node::Aligned { value, .. } = self.values.node(atom) => {
                self.values.stack_address(value).is_some_and(|from| from.base == StackBase::Cfa)
            }
            _ => true,
        })
    }
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
