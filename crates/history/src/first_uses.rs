//! The types that the code gives a new block's address, in the steps after its allocation.
//!
//! Only registers are replayed. Wherever one holds the address, debug info may say that a pointer variable is in
//! that register, the instruction may store it in a pointer, or the function may return it as one.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;

use foldhash::HashMap;
use memlens_analysis::operands::{Fit, Subject};
use memlens_analysis::running::Typed;
use memlens_isa::{Control, Operand, Operation, Register};
use memlens_model::{Location, RunAddress, TypeId, TypeKind};

use crate::replay::Allocation;
use crate::{Error, Run};

/// How many steps a block's address is followed for.
pub(crate) const STEPS: u64 = 200;

/// Naming an operand takes a pass over its function, so those of longer ones are left out.
const MAX_NAMED: usize = 2000;

/// How many of a thread's first words are general registers.
const GENERAL: usize = 16;

/// For each instruction, the general registers that are pointers before it, with their targets.
pub(crate) type Known = RefCell<HashMap<RunAddress, Rc<[(usize, Typed)]>>>;

impl Run<'_, '_> {
    /// What the pointers that hold a block's address before moment `end` point at, in order.
    pub(crate) fn first_uses(&self, block: &Allocation, end: u64) -> Result<Vec<Typed>, Error> {
        let (address, mut targets) = (block.block.address.0, Vec::new());
        self.recording.trace(block.born..end, |pc, words| {
            if words[..GENERAL].contains(&address) {
                let mut known = self.pointers.borrow_mut();
                let pointers =
                    known.entry(pc).or_insert_with(|| self.pointers_at(pc).unwrap_or_default().into());
                targets
                    .extend(pointers.iter().filter(|(word, _)| words[*word] == address).map(|(_, ty)| *ty));
            }
            ControlFlow::Continue(())
        })?;
        targets.dedup();
        Ok(targets)
    }

    fn pointers_at(&self, pc: RunAddress) -> Option<Vec<(usize, Typed)>> {
        let file = self.file_at(pc)?;
        let (routine, address, types) =
            (file.routine(pc)?, file.module.at_link_time(pc), file.reader.types()?);
        let (body, flow) = (file.body(routine)?, &file.inside(routine)?.0.flow);
        let (index, machine) = (flow.instruction_at(address)?, self.program.machine);
        let mut typed: Vec<(Option<u16>, TypeId)> = Vec::new();
        for variable in body.variables.iter().filter(|variable| body.scope(variable.scope).contains(address))
        {
            for piece in variable.pieces.iter().filter(|piece| piece.holds_at(address)) {
                if let Location::Register(register) = piece.location {
                    typed.push((Some(register.0), variable.ty));
                }
            }
        }
        let stored = flow.operations(index).iter().find_map(|operation| match operation {
            Operation::Store { from: Operand::Register(from), .. } => {
                Some(*from).filter(|from| *from >= Register::FIRST_REAL)
            }
            _ => None,
        });
        if let Some(register) = stored.filter(|_| flow.instructions().len() <= MAX_NAMED) {
            let mut operands = file.namer(routine)?.operands(index).into_iter();
            if let Some(Subject::Place(place)) =
                operands.find(|each| each.stored.is_some()).map(|each| each.subject)
            {
                typed.extend((place.fit == Fit::Exact).then_some((machine.dwarf_number(register), place.ty)));
            }
        }
        if flow.instructions()[index].control == Control::Return {
            typed.push((
                machine.dwarf_number(*machine.results.first()?),
                routine.heading.prototype.as_ref()?.result,
            ));
        }
        let pointer = |(register, ty): (Option<u16>, TypeId)| {
            let TypeKind::Pointer { target, .. } = types.peel(ty).1.kind else { return None };
            Some((register.map(usize::from).filter(|word| *word < GENERAL)?, file.typed(target)?))
        };
        Some(typed.into_iter().filter_map(pointer).collect())
    }
}
