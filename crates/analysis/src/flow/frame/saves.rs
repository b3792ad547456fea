//! Where the return address and the callee-saved registers are kept.

use memlens_isa::Register;

use super::{SavedRegister, StackSpan, Touch};
use crate::flow::{Flow, Node, StackAddress};

pub(super) struct Saves {
    pub return_address: Option<StackSpan>,
    pub registers: Vec<SavedRegister>,
    pub fillers: Vec<SavedRegister>,
}

impl Saves {
    /// Whether an access only saves a register, restores one or moves the stack pointer.
    pub fn explains(&self, touch: &Touch) -> bool {
        let is_filler = |filler: &SavedRegister| {
            filler.span == touch.span
                && (filler.instruction == touch.instruction
                    || touch.moves_stack && touch.access.stored.is_none())
        };
        self.return_address == Some(touch.span)
            || self.registers.iter().any(|saved| saved.span == touch.span)
            || self.fillers.iter().any(is_filler)
    }
}

/// The register whose whole value at entry an access stores.
pub(super) fn saved_by(flow: &Flow, touch: &Touch) -> Option<Register> {
    match flow.values.sole_node(touch.access.stored?)? {
        Node::Entry(register) if touch.span.size >= flow.machine.word.into() => Some(register),
        _ => None,
    }
}

pub(super) fn find(flow: &Flow, touches: &[Touch]) -> Saves {
    let machine = flow.machine;
    let pushed =
        StackSpan { start: StackAddress::from_cfa(-machine.entry_depth()), size: machine.word.into() };
    let mut saves = Saves {
        return_address: machine.link_register.is_none().then_some(pushed),
        registers: Vec::new(),
        fillers: Vec::new(),
    };
    let (mut pushes, mut saving) = (Vec::new(), Vec::new());
    for touch in touches {
        let Some(register) = saved_by(flow, touch) else { continue };
        let saved = SavedRegister { register, span: touch.span, instruction: touch.instruction };
        if Some(register) == machine.link_register {
            // Later copies serve `__builtin_return_address`.
            saves.return_address.get_or_insert(touch.span);
            saving.push(touch.instruction);
        } else if machine.preserved.contains(register) {
            if saves.registers.iter().all(|known| known.register != register) {
                saves.registers.push(saved);
                saving.push(touch.instruction);
            } else if touch.moves_stack {
                pushes.push(saved);
            }
        } else if touch.moves_stack {
            pushes.push(saved);
        }
    }
    saves.registers.sort_unstable_by_key(|saved| saved.span);
    let kept = saves.registers.iter().map(|saved| saved.span).chain(saves.return_address);
    let lowest = kept.map(|span| span.start).min();
    // A push fills if it is one with a save, holds no argument, or just aligns the stack below the saves.
    pushes.retain(|push| {
        let aligns = Some(push.span.end()) == lowest
            && push.span.start.offset % i64::from(machine.stack_alignment) == 0;
        let is_argument = machine.arguments.contains(&push.register) || machine.arguments.is_empty();
        saving.contains(&push.instruction)
            || aligns
            || !is_argument && machine.general.contains(push.register)
    });
    pushes.sort_unstable_by_key(|push| push.span);
    saves.fillers = pushes;
    saves
}
