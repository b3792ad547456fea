//! The builder with which each architecture writes down what an instruction does.

use memlens_model::Address;

use crate::{
    Code, Condition, Content, Control, Destination, Instruction, Machine, MemoryOperand, Operand, Operation,
    Operator, Register, RegisterSet, Sum,
};

/// The scratch register for a value that is loaded, computed or thrown away.
pub(crate) const VALUE: Register = Register::SCRATCH[0];
/// The scratch register for a shifted or widened operand.
pub(crate) const OPERAND: Register = Register::SCRATCH[1];
/// The scratch register for an address that must outlive a change to its base.
pub(crate) const POINTER: Register = Register::SCRATCH[2];

/// The instruction that is being added to some [`Code`].
pub(crate) struct Lift<'a> {
    pub machine: &'static Machine,
    pub address: u64,
    pub control: Control,
    pub predicate: Option<Condition>,
    pub sets_flags: bool,
    code: &'a mut Code,
    start: usize,
}

impl<'a> Lift<'a> {
    pub fn new(machine: &'static Machine, address: Address, code: &'a mut Code) -> Self {
        let start = code.operations.len();
        Self {
            machine,
            address: address.0,
            control: Control::Next,
            predicate: None,
            sets_flags: false,
            code,
            start,
        }
    }

    /// Adds the instruction to the code.
    pub fn finish(self, length: usize, content: Content) {
        self.code.instructions.push(Instruction {
            address: Address(self.address),
            length: length as u8,
            content,
            control: self.control,
            predicate: self.predicate,
            sets_flags: self.sets_flags,
            operations: (self.start as u32, self.code.operations.len() as u32),
        });
    }

    /// The operations of the instruction that ends where this one starts.
    pub fn previous(&self) -> &[Operation] {
        let adjacent = self.code.instructions.last().filter(|last| last.end().0 == self.address);
        adjacent.map_or(&[], |last| self.code.operations(last))
    }

    /// An address cut to the machine's width.
    pub fn wrap(&self, address: u64) -> Address {
        Address(if self.machine.word == 4 { address & u64::from(u32::MAX) } else { address })
    }

    /// The address at a distance from this instruction.
    pub fn relative(&self, distance: i64) -> Address {
        self.wrap(self.address.wrapping_add_signed(distance))
    }

    fn push(&mut self, operation: Operation) {
        self.code.operations.push(operation);
    }

    pub fn copy(&mut self, to: Register, from: impl Into<Operand>) {
        self.push(Operation::Copy { to, from: from.into() });
    }

    pub fn extend(&mut self, to: Register, from: impl Into<Operand>, size: u8, signed: bool) {
        match from.into() {
            from if size >= self.machine.word => self.copy(to, from),
            Operand::Register(from) => self.push(Operation::Extend { to, from, size, signed }),
            Operand::Constant(number) => {
                let unused = 64 - 8 * u32::from(size);
                let high = number << unused;
                self.copy(to, if signed { high >> unused } else { (high as u64 >> unused) as i64 });
            }
            Operand::Unknown => self.clobber(to),
        }
    }

    pub fn address(&mut self, to: Register, sum: Sum) {
        self.push(Operation::Address { to, sum });
    }

    /// Computes on whole words.
    pub fn compute(
        &mut self,
        to: Register,
        operator: Operator,
        left: impl Into<Operand>,
        right: impl Into<Operand>,
    ) {
        self.compute_sized(to, operator, left, right, self.machine.word);
    }

    pub fn compute_sized(
        &mut self,
        to: Register,
        operator: Operator,
        left: impl Into<Operand>,
        right: impl Into<Operand>,
        size: u8,
    ) {
        self.push(Operation::Compute { to, operator, left: left.into(), right: right.into(), size });
    }

    /// Adds a constant to a register.
    pub fn advance(&mut self, register: Register, bytes: i64) {
        self.compute(register, Operator::Add, register, bytes);
    }

    pub fn load(&mut self, to: Register, from: MemoryOperand) {
        self.load_extended(to, from, false);
    }

    pub fn load_extended(&mut self, to: Register, from: MemoryOperand, signed: bool) {
        self.push(Operation::Load { to, from, signed });
    }

    pub fn store(&mut self, to: MemoryOperand, from: impl Into<Operand>) {
        self.push(Operation::Store { to, from: from.into() });
    }

    /// An atomic change of memory that leaves the old value in `to`.
    pub fn exchange(&mut self, to: Register, memory: MemoryOperand, new: Operand, signed: bool) {
        self.load_extended(OPERAND, memory, signed);
        self.store(memory, new);
        self.copy(to, OPERAND);
    }

    pub fn compare(&mut self, left: impl Into<Operand>, right: impl Into<Operand>, size: u8) {
        self.sets_flags = true;
        self.push(Operation::Compare { left: left.into(), right: right.into(), size });
    }

    pub fn clobber(&mut self, registers: impl Into<RegisterSet>) {
        self.push(Operation::Clobber(registers.into()));
    }

    pub fn jump_to_register(&mut self, register: Register) {
        self.control = Control::Jump(Destination::Indirect(register));
    }
}
