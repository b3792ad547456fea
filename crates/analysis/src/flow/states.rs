//! The registers and slots at the start and the end of each block.

use memlens_isa::{Code, Machine, Register, RegisterSet};

use super::slots::Slot;
use super::step::{RegisterFile, Step};
use super::{Reach, Value};

const FIRST: usize = Register::FIRST_REAL.index();

/// Where a state is kept.
#[derive(Clone, Copy, Default)]
pub(super) struct Snapshot {
    registers: usize,
    slots: (usize, usize),
}

#[derive(Clone, Copy)]
pub(super) struct BlockState {
    pub reach: Reach,
    pub entry: Snapshot,
    pub exit: Snapshot,
    /// The two sides of the comparison that its branch tests.
    pub compared: Option<(Value, Value)>,
    /// A successor, with the stack pointer that taking the edge to it implies.
    pub settles: Option<(usize, Value)>,
}

#[derive(Default)]
pub(super) struct BlockStates {
    /// The real registers that are followed: the general ones, and others up to the last that the code names.
    pub tracked: RegisterSet,
    /// How many registers a snapshot holds.
    width: usize,
    blocks: Vec<BlockState>,
    registers: Vec<Value>,
    slots: Vec<Slot>,
}

impl BlockStates {
    pub fn new(machine: &Machine, code: &Code) -> Self {
        let operations = code.instructions().iter().flat_map(|instruction| code.operations(instruction));
        let named = operations
            .fold(machine.general, |named, operation| named | operation.reads() | operation.writes());
        let end = named.last().map_or(FIRST, |last| last.index() + 1);
        let tracked = (FIRST..end).map(Register::from_index).collect::<RegisterSet>();
        Self { tracked, width: end - FIRST, ..Self::default() }
    }

    /// Forgets the pass before.
    pub fn restart(&mut self, blocks: usize) {
        let (entry, exit) = Default::default();
        self.blocks.clear();
        self.blocks
            .resize(blocks, BlockState { reach: Reach::Never, entry, exit, compared: None, settles: None });
        self.registers.clear();
        self.registers.reserve(blocks * self.width * 3 / 2);
        self.slots.clear();
    }

    pub fn of(&self, block: usize) -> &BlockState {
        &self.blocks[block]
    }

    pub fn set(&mut self, block: usize, state: BlockState) {
        self.blocks[block] = state;
    }

    pub fn save(&mut self, step: &Step) -> Snapshot {
        let registers = self.registers.len();
        self.registers.extend_from_slice(&step.registers[FIRST..][..self.width]);
        // Most blocks leave the slots as the one before them did.
        if !self.slots.ends_with(&step.slots.0) {
            self.slots.extend_from_slice(&step.slots.0);
        }
        Snapshot { registers, slots: (self.slots.len() - step.slots.0.len(), self.slots.len()) }
    }

    pub fn restore(&self, snapshot: Snapshot, step: &mut Step) {
        self.restore_registers(snapshot, &mut step.registers);
        step.slots.0.clear();
        step.slots.0.extend_from_slice(self.slots(snapshot));
    }

    pub fn restore_registers(&self, snapshot: Snapshot, file: &mut RegisterFile) {
        file[FIRST..][..self.width].copy_from_slice(self.registers(snapshot));
    }

    /// Each tracked register, with its value.
    pub fn each_register(&self, snapshot: Snapshot) -> impl Iterator<Item = (Register, Value)> + '_ {
        (FIRST..).map(Register::from_index).zip(self.registers(snapshot).iter().copied())
    }

    /// The value of a tracked register.
    pub fn register(&self, snapshot: Snapshot, register: Register) -> Value {
        self.registers(snapshot)[register.index() - FIRST]
    }

    /// The value that a tracked register has on the edge between two blocks.
    pub fn on_edge(&self, machine: &Machine, from: usize, to: usize, register: Register) -> Value {
        match self.blocks[from].settles {
            Some((successor, settled)) if successor == to && register == machine.stack_pointer => settled,
            _ => self.register(self.blocks[from].exit, register),
        }
    }

    pub fn slots(&self, snapshot: Snapshot) -> &[Slot] {
        &self.slots[snapshot.slots.0..snapshot.slots.1]
    }

    fn registers(&self, snapshot: Snapshot) -> &[Value] {
        &self.registers[snapshot.registers..][..self.width]
    }
}
