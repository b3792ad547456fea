//! The instructions that keep a function's frame: its prologue, its epilogue and the stack protector.

use memlens_isa::{Control, Register};

use super::{Namer, Subject};
use crate::flow::{Access, Guard, Node, Reach, StackAddress, StackSpan, Surroundings, Value};
use crate::frame::{Content, Unused};

/// How far a check of the canary is from its load.
const MAX_CHECK_LENGTH: usize = 6;

/// What an instruction does for the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It saves registers for the caller, or the return address.
    Save,
    /// It pushes a register only to move the stack pointer.
    Fill,
    /// It makes a register the frame pointer.
    SetFramePointer(Register),
    /// It lowers the stack pointer by so many bytes.
    Reserve(u64),
    /// It rounds the stack pointer down to a multiple of this.
    Realign(u64),
    /// It raises the stack pointer by so many bytes.
    Release(u64),
    /// It gives the caller's registers back, or reloads the return address.
    Restore,
    /// It returns.
    Return,
    /// It reads the guard, to copy it into the frame.
    LoadGuard,
    /// It stores the canary.
    SetCanary,
    /// It reads the canary, to check it.
    LoadCanary,
    /// It reads the guard, to check the canary against it.
    CheckCanary,
}

impl<'a> Namer<'_, 'a> {
    /// What an instruction does for the frame, if anything.
    pub fn role(&self, instruction: usize) -> Option<Role> {
        let values = self.flow.values();
        if self.flow.instructions()[instruction].control == Control::Return {
            return Some(Role::Return);
        }
        let accesses = self.flow.accesses(instruction).iter();
        let roles = accesses.filter(|access| !self.is_adrift(instruction, access)).filter_map(|access| {
            let is_store = access.stored.is_some();
            Some(match self.convention(access)? {
                Subject::Guard => {
                    let before = self.facts.canary?.instruction.checked_sub(instruction);
                    if before.is_some_and(|distance| distance < 4 * MAX_CHECK_LENGTH) {
                        Role::LoadGuard
                    } else {
                        Role::CheckCanary
                    }
                }
                Subject::Slot(Content::Canary(_)) => {
                    if is_store {
                        Role::SetCanary
                    } else {
                        Role::LoadCanary
                    }
                }
                Subject::Slot(Content::Unused(_)) if is_store => Role::Fill,
                Subject::Slot(Content::Unused(_)) => Role::Release(access.size.into()),
                _ => {
                    if is_store {
                        Role::Save
                    } else {
                        Role::Restore
                    }
                }
            })
        });
        roles.min_by_key(|role| matches!(role, Role::Fill | Role::Release(_))).or_else(|| {
            let &(register, value) = self
                .flow
                .results(instruction)
                .first()
                .filter(|_| self.flow.accesses(instruction).is_empty())?;
            if register != self.flow.machine().stack_pointer {
                return self.is_frame_pointer_set(instruction).then_some(Role::SetFramePointer(register));
            } else if let Some(Node::Aligned { alignment, .. }) = values.sole_node(value) {
                return Some(Role::Realign(alignment));
            }
            let (before, after) = (self.flow.stack_pointer(instruction)?, values.stack_address(value)?);
            let bytes = (before.base == after.base).then(|| before.offset.abs_diff(after.offset))?;
            (bytes > 0).then_some(if after < before { Role::Reserve(bytes) } else { Role::Release(bytes) })
        })
    }

    /// Whether an access counts from a stack pointer that nothing vouches for: no known edge leads to it, the
    /// function has no call or open jump to take the stack pointer from, and the unwind table does not state it.
    pub(super) fn is_adrift(&self, instruction: usize, access: &Access) -> bool {
        self.is_misplaced(access.address, instruction)
            || access.operand.base == Some(self.flow.machine().stack_pointer)
                && self.flow.reach(instruction) != Reach::Entry
                && self.flow.instructions()[instruction].control != Control::Return
                && self.flow.calls().iter().all(|call| call.is_tail)
                && self.flow.indirect_jumps().is_empty()
                && self.stated_stack_pointer(instruction).is_none()
    }

    /// Whether an address is in the stack, where no known edge leads and the unwind table has another stack pointer.
    pub(super) fn is_misplaced(&self, address: Value, instruction: usize) -> bool {
        self.flow.reach(instruction) != Reach::Entry
            && self.flow.values().stack_origin(address).is_some()
            && self
                .stated_stack_pointer(instruction)
                .is_some_and(|stated| self.flow.stack_pointer(instruction) != Some(stated))
    }

    fn stated_stack_pointer(&self, instruction: usize) -> Option<StackAddress> {
        let machine = self.flow.machine();
        let rule = self.function.around.cfa_rule(self.flow.instructions()[instruction].address)?;
        (machine.register_of_dwarf(rule.register)? == machine.stack_pointer)
            .then(|| StackAddress::from_cfa(rule.offset.wrapping_neg()))
    }

    pub(super) fn is_frame_pointer_set(&self, instruction: usize) -> bool {
        let (machine, values) = (self.flow.machine(), self.flow.values());
        self.flow.results(instruction).iter().any(|&(register, value)| {
            let Some(place) =
                values.stack_address(value).filter(|_| machine.frame_pointers.contains(&register))
            else {
                return false;
            };
            let is_record = |span: StackSpan| span.start == place;
            (self.facts.base.register, self.facts.base.at) == (register, place)
                || place == StackAddress::from_cfa(0)
                || self.facts.return_address.is_some_and(is_record)
                || self
                    .facts
                    .saved_registers
                    .iter()
                    .any(|saved| saved.register == register && is_record(saved.span))
        })
    }

    /// What an access is, if the calling convention or the stack protector is what makes it.
    pub(super) fn convention(&self, access: &Access) -> Option<Subject> {
        let facts = &self.facts;
        let Some(start) = self.flow.values().stack_address(access.address) else {
            return self.is_guard(access.address).then_some(Subject::Guard);
        };
        let span = StackSpan { start, size: access.size };
        let content = if let Some(saved) = facts.saved_registers.iter().find(|saved| saved.span == span) {
            Content::Saved(saved.register)
        } else if facts.return_address == Some(span) {
            Content::ReturnAddress
        } else if let Some(canary) = facts.canary.filter(|canary| canary.span == span) {
            Content::Canary(canary.guard)
        } else {
            let moves_stack = access.operand.base == Some(self.flow.machine().stack_pointer);
            let filler = facts.fillers.iter().find(|filler| filler.span == span && moves_stack)?;
            let is_own = access.stored.map_or_else(
                || !facts.accessed.contains(&span),
                |stored| stored == Value::at_entry(filler.register),
            );
            is_own.then_some(Content::Unused(Unused::Pushed(filler.register)))?
        };
        Some(Subject::Slot(content))
    }

    fn is_guard(&self, address: Value) -> bool {
        let values = self.flow.values();
        let address = values.resolved(address);
        let has = |wanted: Node| values.terms(address).any(|(atom, _)| values.node(atom) == wanted);
        match self.facts.canary.map(|canary| canary.guard) {
            Some(Guard::Based(base, offset)) => {
                address.constant == offset
                    && has(if base == Register::THREAD { Node::ThreadPointer } else { Node::SystemBase })
            }
            Some(Guard::Global(global)) => {
                let slot = || {
                    if let Node::Load(load) = values.sole_node(address)? {
                        values.address(load.address)
                    } else {
                        None
                    }
                };
                let is_slot = self
                    .code()
                    .name(global)
                    .is_some_and(|named| named.route == crate::functions::Route::Slot);
                if is_slot { slot() == Some(global) } else { values.to_address(address.constant) == global }
            }
            None => false,
        }
    }
}
