//! The value of every register before any instruction, replayed from the start of its block.

use std::ops::Range;

use foldhash::HashMap;
use memlens_isa::{Control, Register, RegisterSet};

use super::step::{RegisterFile, clobber_by_call};
use super::value::Kind;
use super::{Atom, Flow, Reach, Value};

/// In a long block, the registers are kept at each multiple of so many instructions.
const STRIDE: usize = 64;

/// A cursor over a function's instructions. Moving forward within a block is cheapest.
pub struct Registers<'a> {
    flow: &'a Flow,
    /// The instruction before which `file` holds.
    instruction: Option<usize>,
    file: RegisterFile,
    /// Where a replay can start, so that going back in a long block is cheap too.
    kept: HashMap<usize, RegisterFile>,
}

impl Flow {
    /// A cursor that tells what the registers hold.
    pub fn registers(&self) -> Registers<'_> {
        Registers {
            flow: self,
            instruction: None,
            file: [Value::number(0); Register::LIMIT],
            kept: HashMap::default(),
        }
    }
}

impl Flow {
    /// What each register holds, in address order: the instructions before which it differs from what it
    /// held before the instruction above, each with the new value. The list is by [`Register::index`].
    pub fn timelines(&self, registers: RegisterSet) -> Vec<Vec<(u32, Option<Value>)>> {
        let registers = registers & self.states.tracked;
        let mut lines = vec![Vec::new(); registers.last().map_or(0, |last| last.index() + 1)];
        registers.iter().for_each(|register| lines[register.index()].reserve(self.instructions().len() / 4));
        let mut note = |register: Register, from: usize, value| {
            let line: &mut Vec<(u32, Option<Value>)> = &mut lines[register.index()];
            line.pop_if(|(last, _)| *last as usize == from);
            if line.last().is_none_or(|(_, last)| *last != value) {
                line.push((from as u32, value));
            }
        };
        for (index, block) in self.graph.blocks.iter().enumerate() {
            let state = self.states.of(index);
            for register in registers.iter() {
                let value =
                    (state.reach != Reach::Never).then(|| self.states.register(state.entry, register));
                note(register, block.instructions.start, value);
            }
            for passed in block.instructions.start..block.instructions.end - 1 {
                for &(register, value) in
                    self.results(passed).iter().filter(|(set, _)| registers.contains(*set))
                {
                    note(register, passed + 1, Some(value));
                }
                if matches!(self.instructions()[passed].control, Control::Call(_)) {
                    for register in (registers & self.callee_machine(passed).volatile()).iter() {
                        note(register, passed + 1, Some(Atom::new(Kind::Returned, passed, register).into()));
                    }
                }
            }
        }
        lines
    }

    /// The instructions that always run together with one.
    pub fn block_around(&self, instruction: usize) -> Range<usize> {
        self.graph.blocks[self.graph.block_of(instruction)].instructions.clone()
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
        let current = self.instruction.filter(|at| (start..=instruction).contains(at));
        let mut marks =
            (current.unwrap_or(start) / STRIDE + 1..=instruction / STRIDE).rev().map(|mark| mark * STRIDE);
        let from = if let Some((mark, file)) = marks.find_map(|mark| Some((mark, self.kept.get(&mark)?))) {
            self.file = *file;
            mark
        } else {
            current.unwrap_or_else(|| {
                flow.states.restore_registers(flow.states.of(block).entry, &mut self.file);
                start
            })
        };
        for passed in from..instruction {
            if passed % STRIDE == 0 && passed - start >= STRIDE {
                self.kept.entry(passed).or_insert(self.file);
            }
            for &(register, value) in flow.results(passed) {
                self.file[register.index()] = value;
            }
            if matches!(flow.instructions()[passed].control, Control::Call(_)) {
                clobber_by_call(
                    &mut self.file,
                    flow.callee_machine(passed).volatile() & flow.states.tracked,
                    passed,
                );
            }
        }
        self.instruction = Some(instruction);
    }
}
