//! The one data-flow pass: what each instruction of a function does, in symbols.
//!
//! [`Analyser::analyse`] gives a [`Flow`], which knows for each instruction its memory accesses, the
//! registers that it sets and the stack pointer. Instructions go by their index in
//! [`Flow::instructions`], which is in address order. The pass reads no debug info.
//!
//! # Values
//!
//! A [`Value`] is a constant plus multiples of [`Atom`]s, and [`Values::node`] tells what an atom is: a
//! place such as the CFA, a load, a call's result, a join of paths. Equal values are the same number at
//! run time, so a name that debug info gives to a register holds for its value wherever that goes.
//!
//! Values keep to the code's own spelling. Each load is an atom of its own, even where the pass knows
//! what it fetches, so at -O0 `p->next->path[i].x` stays
//! `load(load(cfa-0x18) + 0x10) + 12*load(cfa-0x20) + 0x1c`. Only constants in the file (literal pools,
//! the GOT) are replaced outright. To name an address, take each of its atoms and try in turn:
//!
//! | Question | Answer |
//! |---|---|
//! | Is it a variable in a register? | [`Flow::registers`], here or where the atom was made |
//! | Was it loaded from something with a name? | [`Load::address`], at [`Load::instruction`] |
//! | Does that name still lead to it? | [`Flow::change_since`] |
//! | Was it reloaded from a spill? | [`Load::known`], or [`Values::resolved`] for all at once |
//! | Does it step through an array? | [`Flow::induction`] |
//! | Did gcc keep it in a volatile register across a call? | [`Flow::registers`] before that [`Node::Returned`], unless it can be a result |
//! | Do all paths bring the same type? | [`Flow::join_inputs`] |
//!
//! Multiples of one atom are added up: `pool[i].path[i]` has the single term `(96 + 12) * i`. On 32-bit
//! machines the constant of `a[i + 1]` is part of the sum's, as nothing widens the index.
//!
//! # Algorithm
//!
//! `graph` splits the code into blocks. `solver` runs `step` over them in reverse postorder. It first
//! assumes that a loop changes nothing, gives up that assumption for each register and stack slot that
//! a back edge contradicts, and starts over until none does. `tables` finds the cases of indirect
//! jumps on the way, which adds edges. On i386, `pops` then works out what callees take off the stack, for a second
//! round. [`FrameFacts`] are read off the result.
//!
//! # Assumptions
//!
//! Callees keep to the calling convention. A 32-bit product that is widened did not overflow. Unless the
//! analyser is [wary](Analyser::wary), a pointer into the frame reaches only the bytes at and above it, a call
//! returns once, and the CFA is aligned as the ABI says.

mod arithmetic;
mod bounds;
mod changes;
mod frame;
mod graph;
mod joins;
mod merge;
mod pops;
mod positions;
mod record;
mod registers;
mod roots;
mod slots;
mod solver;
mod states;
mod step;
mod surroundings;
mod tables;
mod value;
mod values;

use std::ops::Range;

pub(crate) use arithmetic::{extend_number, gcd};
pub use bounds::Companion;
pub use changes::Change;
pub use frame::{Canary, FrameBase, FrameFacts, Guard, Realignment, SavedRegister, StackSpan};
pub use joins::Induction;
use memlens_isa::{Code, Decoder, Instruction, Machine, Operation, Register, Sum};
use memlens_model::{Address, Target};
pub use registers::Registers;
pub use surroundings::{CfaRule, Constant, Surroundings};
pub use value::{Atom, Load, Node, StackAddress, StackBase, Value};
pub use values::Values;

use self::graph::Graph;
use self::pops::Pops;
use self::positions::Positions;
use self::record::Record;
use self::states::BlockStates;

/// Analyses the functions of one target. Keep one for each thread.
pub struct Analyser {
    target: Target,
    decoder: Decoder,
    is_wary: bool,
}

impl Analyser {
    /// An analyser for `target`, if its instructions can be decoded.
    pub fn new(target: Target) -> Option<Self> {
        Some(Self { target, decoder: Decoder::new(Machine::of(target)?), is_wary: false })
    }

    /// One that does without the assumptions which a correct program can break, and so knows less.
    #[must_use]
    pub fn wary(self) -> Self {
        Self { is_wary: true, ..self }
    }

    /// Analyses the function whose code lies in `ranges`. It is entered at the start of the first.
    pub fn analyse(&mut self, ranges: &[Range<Address>], surroundings: &dyn Surroundings) -> Flow {
        let mut sorted = ranges.to_vec();
        sorted.sort_by_key(|range| range.start);
        let (mut code, mut decoded) = (Code::default(), Address(0));
        for range in sorted {
            self.decoder.decode(surroundings, range.start.max(decoded)..range.end, &mut code);
            decoded = decoded.max(range.end);
        }
        let start = |first: &Range<Address>| {
            code.instructions().binary_search_by_key(&first.start, |each| each.address).ok()
        };
        let entry = ranges.first().and_then(start).unwrap_or(0);
        let positions = Positions::new(code.instructions(), entry);
        let machine = self.decoder.machine();
        let mut flow = Flow {
            machine,
            callees: Callees { usual: machine, others: Vec::new() },
            graph: Graph::new(&code, &positions, entry, surroundings),
            positions,
            pops: Pops::default(),
            values: Values::new(machine, self.target),
            record: Record::new(code.instructions().len()),
            states: BlockStates::default(),
            is_wary: self.is_wary,
            code,
        };
        solver::solve(&mut flow, surroundings);
        flow
    }
}

/// What the pass found in one function.
pub struct Flow {
    machine: &'static Machine,
    callees: Callees,
    code: Code,
    positions: Positions,
    pops: Pops,
    graph: Graph,
    values: Values,
    record: Record,
    states: BlockStates,
    is_wary: bool,
}

/// The calling convention of each callee.
struct Callees {
    usual: &'static Machine,
    /// The calls that follow another, in order.
    others: Vec<(usize, &'static Machine)>,
}

impl Callees {
    fn at(&self, call: usize) -> &'static Machine {
        let found = self.others.binary_search_by_key(&call, |(instruction, _)| *instruction);
        found.map_or(self.usual, |index| self.others[index].1)
    }
}

/// One instruction's access to memory. It reads, writes or does both.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The first byte.
    pub address: Value,
    /// How many bytes; 0 if the instruction does not fix that.
    pub size: u32,
    /// How many such elements follow one another, if the instruction repeats.
    pub count: Option<Value>,
    /// If it reads, what it gets: a [`Node::Load`], or a constant of the file.
    pub loaded: Option<Value>,
    /// If it writes, the value whose low `size` bytes it writes.
    pub stored: Option<Value>,
    /// The address as the instruction writes it.
    pub operand: Sum,
}

/// A call, or a jump that leaves the function.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The instruction.
    pub instruction: usize,
    /// Where it goes. [`Values::address`] gives the address if that is fixed.
    pub target: Value,
    /// Whether it is a jump. An indirect jump whose cases were not found counts as one.
    pub is_tail: bool,
}

/// How control gets to an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// By known edges from the entry.
    Entry,
    /// By no known edge, as to a landing pad. The unwind table gave the stack pointer.
    Unwinding,
    /// By no known edge. The stack pointer is taken to be as at the function's calls.
    Guessed,
    /// Not at all: padding or data, of which nothing is recorded.
    Never,
}

impl Flow {
    /// The processor, with the function's own calling convention.
    pub fn machine(&self) -> &'static Machine {
        self.machine
    }

    /// The processor, with the convention of what an instruction calls.
    pub fn callee_machine(&self, call: usize) -> &'static Machine {
        self.callees.at(call)
    }

    /// Runs the pass again for a function that follows `own`, with the calls that are unusual.
    pub(crate) fn follow_conventions(
        &mut self,
        own: &'static Machine,
        calls: Vec<(usize, &'static Machine)>,
        surroundings: &dyn Surroundings,
    ) {
        (self.machine, self.callees.others) = (own, calls);
        solver::solve(self, surroundings);
    }

    /// The accesses of all instructions, in no particular order.
    pub(crate) fn all_accesses(&self) -> &[Access] {
        &self.record.accesses
    }

    /// The function's instructions, by rising address.
    pub fn instructions(&self) -> &[Instruction] {
        self.code.instructions()
    }

    /// The instruction that starts at `address`.
    pub fn instruction_at(&self, address: Address) -> Option<usize> {
        self.positions.at(self.instructions(), address)
    }

    /// The instructions that start in a range of addresses.
    pub fn instructions_in(&self, range: &Range<Address>) -> Range<usize> {
        let [start, end] =
            [range.start, range.end].map(|address| self.positions.first_from(self.instructions(), address));
        start..end.max(start)
    }

    /// The neutral operations of an instruction.
    pub fn operations(&self, instruction: usize) -> &[Operation] {
        self.code.operations(&self.instructions()[instruction])
    }

    /// The table that explains this function's values.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// How control gets to an instruction.
    pub fn reach(&self, instruction: usize) -> Reach {
        self.states.of(self.graph.block_of(instruction)).reach
    }

    /// An instruction's accesses to memory, in order.
    pub fn accesses(&self, instruction: usize) -> &[Access] {
        self.record.accesses(instruction)
    }

    /// The registers that an instruction sets, with their new values; what a callee sets is left out.
    ///
    /// An address that is taken, by `lea` or by an addition, shows here.
    pub fn results(&self, instruction: usize) -> &[(Register, Value)] {
        self.record.results(instruction)
    }

    /// Where the stack pointer is before an instruction, if that is a fixed place.
    pub fn stack_pointer(&self, instruction: usize) -> Option<StackAddress> {
        self.values.stack_address(self.record.stack_pointer(instruction))
    }

    /// The calls and the tail calls, by rising address.
    pub fn calls(&self) -> &[Call] {
        &self.record.calls
    }

    /// The stack pointer before an instruction, wherever it points.
    pub fn stack_value(&self, instruction: usize) -> Value {
        self.record.stack_pointer(instruction)
    }

    /// The indirect jumps with their targets, whether or not their cases were found.
    pub fn indirect_jumps(&self) -> &[(usize, Value)] {
        &self.record.jumps
    }

    /// The instructions that stand for a compiler's helper routines.
    pub fn routines(&self) -> &[memlens_isa::RoutineUse] {
        self.code.routines()
    }

    /// The instructions to which an indirect jump leads, by rising address.
    pub fn cases(&self, jump: usize) -> &[usize] {
        self.graph.cases(jump)
    }
}
