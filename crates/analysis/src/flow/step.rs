//! Runs the operations of one instruction on symbolic values, and records what it did.

use memlens_isa::{
    Code, Control, Destination, Instruction, Machine, MemoryOperand, Operand, Operation, Operator, Register,
    RegisterSet, Sum,
};
use memlens_model::{Address, Endian};

use super::graph::Graph;
use super::pops::Pops;
use super::record::Record;
use super::slots::{Escaped, Slot, Slots};
use super::value::Kind;
use super::{Access, Atom, Call, Callees, Constant, Load, Node, StackAddress, Surroundings, Value, Values};

/// The value of each register, by its index.
pub(super) type RegisterFile = [Value; Register::LIMIT];

/// Sets `registers` to what the callee of the instruction `call` leaves in them.
pub(super) fn clobber_by_call(file: &mut RegisterFile, registers: RegisterSet, call: usize) {
    for register in registers.iter() {
        file[register.index()] = Atom::new(Kind::Returned, call, register).into();
    }
}

/// The machine's state while a block runs.
pub(super) struct Step<'a> {
    pub machine: &'static Machine,
    pub code: &'a Code,
    pub graph: &'a Graph,
    pub surroundings: &'a dyn Surroundings,
    pub values: &'a mut Values,
    pub record: &'a mut Record,
    pub callees: &'a Callees,
    pub pops: &'a Pops,
    pub tracked: RegisterSet,
    pub registers: RegisterFile,
    pub slots: Slots,
    pub escaped: Escaped,
    /// The two sides of the comparison that conditions now test.
    pub compared: Option<(Value, Value)>,
    pub instruction: usize,
    /// How many unknowns this instruction has made.
    pub unknowns: u16,
    pub is_wary: bool,
}

impl Step<'_> {
    pub fn get(&self, register: Register) -> Value {
        self.registers[register.index()]
    }

    pub fn stack_pointer(&self) -> Value {
        self.get(self.machine.stack_pointer)
    }

    /// Notes that a value goes where it cannot be followed.
    pub fn escape(&mut self, value: Value) {
        if let Some(address) = self.values.stack_origin(value) {
            // `container_of` and a pointer to an array's end lead downwards.
            self.escaped.add(if self.is_wary {
                StackAddress { offset: i64::MIN, ..address }
            } else {
                address
            });
        }
    }

    /// The register from which the unwind table finds the CFA at `address`, with the value that implies.
    pub fn unwinding_base(&self, address: Address) -> Option<(Register, Value)> {
        let rule = self.surroundings.cfa_rule(address)?;
        let value = self.values.wrapped(Value::from(Atom::CFA).plus(rule.offset.wrapping_neg()));
        Some((self.machine.register_of_dwarf(rule.register)?, value))
    }

    /// The stack pointer at `address`, if the unwind table states it.
    pub fn unwound_stack_pointer(&self, address: Address) -> Option<Value> {
        self.unwinding_base(address)
            .filter(|&(base, _)| base == self.machine.stack_pointer)
            .map(|(_, value)| value)
    }

    pub fn run(&mut self, index: usize) {
        let instruction = &self.code.instructions()[index];
        (self.instruction, self.unknowns) = (index, 0);
        self.record.begin(self.stack_pointer());
        if instruction.sets_flags {
            self.compared = None;
        }
        for operation in self.code.operations(instruction) {
            self.operate(operation);
        }
        if instruction.control != Control::Next {
            self.transfer(instruction);
        }
        self.record.end(index);
    }

    fn operate(&mut self, operation: &Operation) {
        let (to, value) = match *operation {
            Operation::Copy { to, from: Operand::Register(from) } => (to, self.base(from, 0)),
            Operation::Copy { to, from } => (to, self.operand(from)),
            Operation::Extend { to, from, size, signed } => {
                (to, self.values.extend(self.get(from), size, signed))
            }
            Operation::Address { to, sum } => (to, self.sum(sum)),
            Operation::Compute { to, operator, left, right, size } => {
                let (left, right) = (self.operand(left), self.operand(right));
                let result = self.values.compute(operator, left, right, size);
                let is_plain =
                    matches!(operator, Operator::Add | Operator::Subtract | Operator::ReplaceLow(_));
                if !is_plain && self.values.stack_origin(result).is_none() {
                    self.escape(left);
                    self.escape(right);
                }
                (to, result)
            }
            Operation::Load { to, from, signed } => {
                let loaded = self.load(from);
                (to, if signed { self.values.extend(loaded, from.size.min(8) as u8, true) } else { loaded })
            }
            Operation::Store { to, from } => return self.store(to, from),
            Operation::Compare { left, right, .. } => {
                return self.compared = Some((self.operand(left), self.operand(right)));
            }
            Operation::Clobber(registers) => {
                if self.is_wary {
                    self.escape_vectors();
                }
                for register in registers.iter() {
                    let unknown = self.unknown();
                    // `rep stos` leaves a pointer into the same array.
                    self.escape(self.get(register));
                    self.set(register, unknown);
                }
                return;
            }
        };
        self.set(to, value);
    }

    /// What is not modelled may copy an address out of any vector register, as when two pointers are stored at once.
    fn escape_vectors(&mut self) {
        for register in (self.tracked & self.machine.volatile() & self.machine.vector).iter() {
            self.escape(self.get(register));
        }
    }

    fn set(&mut self, register: Register, value: Value) {
        if register >= Register::FIRST_REAL {
            self.record.add_result(register, value);
        } else if register < Register::SCRATCH[0] {
            return;
        }
        self.registers[register.index()] = value;
    }

    fn unknown(&mut self) -> Value {
        self.unknowns += 1;
        Atom::new(Kind::Unknown, self.instruction, Register::IMAGE).numbered(self.unknowns).into()
    }

    fn operand(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(number) => self.values.wrapped(Value::number(number)),
            Operand::Unknown => self.unknown(),
        }
    }

    /// The register that an address counts from. Where the stack pointer is in doubt, it may lead anywhere in the frame.
    fn base(&mut self, register: Register, displacement: i64) -> Value {
        if register == self.machine.stack_pointer
            && displacement >= 0
            && self.pops.is_adrift(self.instruction)
        {
            self.escaped = Escaped::EVERYTHING;
            return self.unknown();
        }
        self.get(register)
    }

    fn sum(&mut self, sum: Sum) -> Value {
        let base = sum.base.map_or(Value::number(0), |base| self.base(base, sum.displacement));
        let mut total = self.values.wrapped(base.plus(sum.displacement));
        if let Some(index) = sum.index {
            total = self.values.add(total, self.get(index), sum.scale.into());
        }
        sum.segment.map_or(total, |segment| self.values.add(total, self.get(segment), 1))
    }

    fn access(&mut self, memory: MemoryOperand) -> Access {
        let (address, count) = (self.sum(memory.address), memory.count.map(|count| self.get(count)));
        Access { address, size: memory.size, count, loaded: None, stored: None, operand: memory.address }
    }

    fn load(&mut self, memory: MemoryOperand) -> Value {
        let access @ Access { address, size, .. } = self.access(memory);
        let fixed = self.values.address(address).filter(|_| (1..=self.machine.word.into()).contains(&size));
        let loaded = match fixed.and_then(|fixed| self.surroundings.constant_at(fixed, size)) {
            Some(constant) => constant_value(self.values, constant),
            None => {
                let known = self.slot_content(address, size);
                self.values.load(Load { instruction: self.instruction, address, size, known })
            }
        };
        self.record.add_access(Access { loaded: Some(loaded), ..access });
        loaded
    }

    fn slot_content(&mut self, address: Value, size: u32) -> Option<Value> {
        let slot = *self.slots.at(self.values.stack_address(address)?)?;
        let is_low_part = size < slot.size && self.values.target.endian == Endian::Little;
        (size == slot.size || is_low_part && size > 0)
            .then(|| self.values.extend(slot.value, size.min(8) as u8, false))
    }

    fn store(&mut self, memory: MemoryOperand, from: Operand) {
        let (access, value) = (self.access(memory), self.operand(from));
        self.record.add_access(Access { stored: Some(value), ..access });
        self.escape(value);
        let Some(origin) = self.values.stack_origin(access.address) else {
            if self.values.address(access.address).is_none() {
                self.slots.forget_escaped(&self.escaped);
            }
            return;
        };
        match (self.values.stack_address(access.address), access.bytes(self.values)) {
            (Some(at), Some(bytes)) => {
                self.slots.overwrite(at, bytes.into());
                if access.count.is_none() && bytes <= 8 {
                    self.remember(at, bytes, from, value);
                }
            }
            _ => {
                let falls =
                    self.values.terms(self.values.resolved(access.address)).any(|(_, factor)| factor < 0);
                self.slots.forget_from(if falls || self.is_wary {
                    StackAddress { offset: i64::MIN, ..origin }
                } else {
                    origin
                });
            }
        }
    }

    fn remember(&mut self, at: StackAddress, size: u32, from: Operand, value: Value) {
        let saved = value.entry_register();
        // Nothing depends on what a callee-saved register held, and such slots would outnumber the rest.
        if saved.is_some_and(|register| self.machine.preserved.contains(register)) {
            return;
        }
        let is_link = saved.is_some() && saved == self.machine.link_register;
        // gcc pushes the CFA when it realigns the stack.
        let is_private = is_link || from == self.machine.stack_pointer.into() || value == Atom::CFA.into();
        let is_private = is_private || self.is_wary && self.is_compiler_base(value);
        self.slots.insert(Slot { at, size, is_private, value });
    }

    /// Whether a value is the address of the GOT or of one of the function's jump tables, which only a spill holds.
    fn is_compiler_base(&self, value: Value) -> bool {
        let (Some(base), [first, .., last]) = (self.values.address(value), self.code.instructions()) else {
            return false;
        };
        let entry =
            |size| Some(constant_value(self.values, self.surroundings.constant_at(base, size)?).constant);
        let relative = entry(4).map(|distance| i64::from(distance as i32).wrapping_add(base.0 as i64));
        // Past the entry, which Thumb code points at with an odd address.
        let is_case = |case| (first.address.plus(2)..last.end()).contains(&self.values.to_address(case));
        !is_case(base.0 as i64) && entry(self.machine.word.into()).into_iter().chain(relative).any(is_case)
            || matches!(self.surroundings.name_at(base), Some(b"_GLOBAL_OFFSET_TABLE_" | b"_DYNAMIC"))
    }

    fn transfer(&mut self, instruction: &Instruction) {
        let (destination, is_tail) = match instruction.control {
            _ if self.graph.target(self.instruction).is_some() => return,
            Control::Call(destination) => (destination, false),
            Control::Jump(destination) => (destination, true),
            Control::Branch(_, address) => (Destination::Direct(address), true),
            Control::Next | Control::Return | Control::Stop => return,
        };
        let target = match destination {
            Destination::Direct(address) => constant_value(self.values, Constant::Address(address)),
            Destination::Indirect(register) => self.get(register),
        };
        if is_tail && matches!(destination, Destination::Indirect(_)) {
            // Thumb-1 returns by popping the return address into a low register.
            if self
                .machine
                .link_register
                .is_some_and(|link| self.values.resolved(target) == Atom::entry(link).into())
            {
                return;
            }
            self.record.jumps.push((self.instruction, target));
        }
        if !is_tail {
            if self.is_wary && self.returns_twice(target) {
                self.slots.forget_escaped(&Escaped::EVERYTHING);
            }
            self.call(instruction);
        } else if !self.graph.cases(self.instruction).is_empty() {
            return;
        }
        self.record.calls.push(Call { instruction: self.instruction, target, is_tail });
    }

    fn returns_twice(&self, target: Value) -> bool {
        let slot_or_callee = match self.values.sole_node(target) {
            Some(Node::Load(slot)) => slot.address,
            _ => target,
        };
        let name = self.values.address(slot_or_callee).and_then(|address| self.surroundings.name_at(address));
        name.is_some_and(|name| {
            ["setjmp", "setjmp3", "setjmpex", "vfork", "context"]
                .iter()
                .any(|end| name.ends_with(end.as_bytes()))
        })
    }

    fn call(&mut self, instruction: &Instruction) {
        let volatile = self.tracked & self.callees.at(self.instruction).volatile();
        for register in (volatile & self.machine.general).iter() {
            self.escape(self.get(register));
        }
        self.slots.forget_escaped(&self.escaped);
        if let Some(stack_pointer) = self.values.stack_address(self.stack_pointer()) {
            self.slots.forget_below(stack_pointer);
        }
        clobber_by_call(&mut self.registers, volatile, self.instruction);
        self.compared = None;
        if let Some(popped) = self.pops.by(self.instruction) {
            self.set(self.machine.stack_pointer, self.values.wrapped(self.stack_pointer().plus(popped)));
        } else if self.machine.callee_may_pop
            && let Some(stated) = self.unwound_after_call(instruction)
            && stated.distance_from(self.stack_pointer()).is_some_and(|popped| popped > 0)
        {
            self.set(self.machine.stack_pointer, stated);
        }
    }

    /// The stack pointer that a call leaves, by the unwind table. Where clang takes back at once what was popped, its
    /// table shows neither move, so this counts back from after the next one.
    fn unwound_after_call(&self, call: &Instruction) -> Option<Value> {
        /// How many instructions may come between.
        const MAX_DELAY: usize = 16;
        let (stack_pointer, rest) =
            (self.machine.stack_pointer, &self.code.instructions()[self.instruction + 1..]);
        rest.first().filter(|next| next.address == call.end())?;
        let block = &self.graph.blocks[self.graph.block_of(self.instruction)];
        let own = rest[..block.instructions.end - self.instruction - 1].iter().take(MAX_DELAY);
        let next_move = own.take_while(|each| each.control == Control::Next).find_map(|each| {
            let operations = self.code.operations(each);
            Some((
                each.end(),
                operations.iter().find(|operation| operation.writes().contains(stack_pointer))?,
            ))
        });
        let counted_back = next_move.and_then(|(end, operation)| {
            let rise = match *operation {
                Operation::Compute { operator: Operator::Add, right: Operand::Constant(bytes), .. } => bytes,
                Operation::Compute {
                    operator: Operator::Subtract, right: Operand::Constant(bytes), ..
                } => -bytes,
                _ => return None,
            };
            Some(self.values.wrapped(self.unwound_stack_pointer(end)?.plus(-rise)))
        });
        counted_back.or_else(|| self.unwound_stack_pointer(call.end()))
    }
}

/// A constant of the file as a value.
pub(super) fn constant_value(values: &Values, constant: Constant) -> Value {
    values.wrapped(match constant {
        Constant::Number(number) => Value::number(number as i64),
        Constant::Address(address) => Value::from(Atom::IMAGE).plus(address.0 as i64),
    })
}

impl Access {
    /// How many bytes it touches in all, if that is fixed.
    pub fn bytes(&self, values: &Values) -> Option<u32> {
        let count = self.count.map_or(Some(1), |count| values.resolved(count).as_number())?;
        self.size.checked_mul(count.try_into().ok()?).filter(|&bytes| bytes > 0)
    }
}
