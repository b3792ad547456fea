//! The state where control arrives from outside: at the entry, and at blocks that no edge reaches.

use memlens_isa::{Instruction, Operand, Operation, Operator, Register};

use super::graph::is_idle;
use super::solver::Pass;
use super::step::constant_value;
use super::value::Kind;
use super::{Atom, Constant, Reach, Value};

impl Pass<'_> {
    /// Sets up the step for the entry, or for a block that no edge reaches.
    pub fn enter_root(&mut self, block: usize) -> Reach {
        let (machine, first) = (self.step.machine, self.step.graph.blocks[block].instructions.start);
        let is_entry = first == self.step.graph.entry;
        self.step.slots.0.clear();
        for register in self.states.tracked.iter() {
            let atom =
                if is_entry { Atom::entry(register) } else { Atom::new(Kind::Unknown, first, register) };
            self.step.registers[register.index()] = atom.into();
        }
        if let Some(register) = machine.global_pointer
            && let Some(address) = self.step.surroundings.global_pointer()
        {
            self.step.registers[register.index()] =
                constant_value(self.step.values, Constant::Address(address));
        }
        self.step.registers[machine.stack_pointer.index()] =
            Value::from(Atom::CFA).plus(-machine.entry_depth());
        if is_entry { Reach::Entry } else { self.place_orphan(block) }
    }

    /// Sets the stack pointer and the frame pointer of a block that no edge reaches.
    fn place_orphan(&mut self, block: usize) -> Reach {
        let (machine, stack_pointer) = (self.step.machine, self.step.machine.stack_pointer);
        // Padding before it has the rule of the code above, which is often an epilogue's.
        let code = self.step.code;
        let instructions = &code.instructions()[self.step.graph.blocks[block].instructions.clone()];
        let first = instructions.iter().find(|each| !is_idle(code, each)).unwrap_or(&instructions[0]);
        if self.step.surroundings.is_funclet(first.address) {
            let start = self.step.graph.blocks[block].instructions.start;
            self.step.registers[stack_pointer.index()] =
                Atom::new(Kind::Unknown, start, stack_pointer).into();
            if machine.callee_may_pop {
                self.restore_frame_pointer(instructions);
            }
            return Reach::Guessed;
        }
        let stated = self.step.unwinding_base(first.address);
        if let Some(body) = self.body_stack_pointer() {
            self.step.registers[stack_pointer.index()] = body;
        }
        for &register in machine.frame_pointers.iter().filter(|_| stated.is_none()) {
            if let Some(value) = self.frame_pointer(register) {
                self.step.registers[register.index()] = value;
            }
        }
        let Some((base, value)) = stated.filter(|&(base, _)| machine.general.contains(base)) else {
            return Reach::Guessed;
        };
        self.step.registers[base.index()] = value;
        Reach::Unwinding
    }

    /// On i386, Windows gives a funclet a frame pointer just above the function's handler record. That is MSVC's
    /// own, and clang starts by adding what it takes to get its own.
    fn restore_frame_pointer(&mut self, funclet: &[Instruction]) {
        let (code, register) = (self.step.code, self.step.machine.frame_pointers[0]);
        let operations = funclet.iter().flat_map(|each| code.operations(each));
        let mut uses = operations.filter(|each| each.reads().contains(register));
        let added = match uses
            .find(|each| !matches!(each, Operation::Store { from, .. } if *from == register.into()))
        {
            Some(&Operation::Compute {
                to,
                operator: Operator::Add,
                right: Operand::Constant(added),
                ..
            }) if to == register => added,
            Some(other) if other.writes().contains(register) => return,
            _ => 0,
        };
        if let Some(own) = self.frame_pointer(register) {
            self.step.registers[register.index()] = own.plus(added.wrapping_neg());
        }
    }

    /// Where control may leave by a way that is not known: the calls and the open indirect jumps.
    fn departures(&self) -> impl Iterator<Item = usize> + '_ {
        /// A sample is enough, and keeps a function with many landing pads linear.
        const SAMPLE: usize = 16;
        let record = &self.step.record;
        let calls = record.calls.iter().filter(|call| !call.is_tail).map(|call| call.instruction);
        calls.chain(record.jumps.iter().map(|&(jump, _)| jump)).take(SAMPLE)
    }

    /// The stack pointer between the prologue and the epilogue, with no arguments pushed.
    fn body_stack_pointer(&self) -> Option<Value> {
        if let Some((known, rise)) = self.step.pops.resting {
            return Some(self.step.record.stack_pointer(known).plus(rise));
        }
        let all = self.departures().map(|departure| self.step.record.stack_pointer(departure));
        all.max_by_key(|&value| self.step.values.stack_address(value).map(|address| address.offset))
    }

    /// The place in the stack that a register holds at the end of each block with a call, if that is one.
    fn frame_pointer(&self, register: Register) -> Option<Value> {
        let held = |departure| {
            let state = self.states.of(self.step.graph.block_of(departure));
            let is_place = |&value: &Value| self.step.values.stack_address(value).is_some();
            [state.exit, state.entry].map(|at| self.states.register(at, register)).into_iter().find(is_place)
        };
        let first = held(self.departures().next()?)?;
        self.departures().all(|departure| held(departure) == Some(first)).then_some(first)
    }
}
