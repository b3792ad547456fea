//! The value of every register before any instruction, replayed from the start of its block.

use memlens_isa::{Control, Register};

use super::step::{RegisterFile, clobber_by_call};
use super::{Flow, Reach, Value};

/// A cursor over a function's instructions. Moving forward within a block is cheapest.
pub struct Registers<'a> {
    flow: &'a Flow,
    /// The instruction before which `file` holds.
    instruction: Option<usize>,
    file: RegisterFile,
}

impl Flow {
    /// A cursor that tells what the registers hold.
    pub fn registers(&self) -> Registers<'_> {
        Registers { flow: self, instruction: None, file: [Value::number(0); Register::LIMIT] }
    }
}

impl Registers<'_> {
    /// What a real register holds before an instruction.
    ///
    /// It is `None` in padding, and may be for a vector register that the function never names.
    pub fn before(&mut self, instruction: usize, register: Register) -> Option<Value> {
        if !self.flow.states.tracked.contains(register) || self.flow.reach(instruction) == Reach::Never {
            return None;
        }
        self.seek(instruction);
        Some(self.file[register.index()])
    }

    fn seek(&mut self, instruction: usize) {
        let flow = self.flow;
        let block = flow.graph.block_of(instruction);
        let start = flow.graph.blocks[block].instructions.start;
        let from = self.instruction.filter(|at| (start..=instruction).contains(at)).unwrap_or_else(|| {
            flow.states.restore_registers(flow.states.of(block).entry, &mut self.file);
            start
        });
        for passed in from..instruction {
            for &(register, value) in flow.results(passed) {
                self.file[register.index()] = value;
            }
            if matches!(flow.instructions()[passed].control, Control::Call(_)) {
                clobber_by_call(&mut self.file, flow.machine.volatile() & flow.states.tracked, passed);
            }
        }
        self.instruction = Some(instruction);
    }
}
