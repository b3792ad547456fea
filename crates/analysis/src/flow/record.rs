//! What each instruction did in the latest pass.

use std::ops::Range;

use memlens_isa::Register;

use super::{Access, Call, Value};

pub(super) struct Record {
    each: Vec<Done>,
    /// The instruction that is running.
    current: Done,
    pub accesses: Vec<Access>,
    results: Vec<(Register, Value)>,
    pub calls: Vec<Call>,
    /// The indirect jumps, with their targets.
    pub jumps: Vec<(usize, Value)>,
}

#[derive(Clone)]
struct Done {
    stack_pointer: Value,
    accesses: Range<u32>,
    results: Range<u32>,
}

const NOTHING: Done = Done { stack_pointer: Value::number(0), accesses: 0..0, results: 0..0 };

impl Record {
    pub fn new(instructions: usize) -> Self {
        Self {
            each: vec![NOTHING; instructions],
            current: NOTHING,
            accesses: Vec::with_capacity(instructions / 2),
            results: Vec::with_capacity(instructions),
            calls: Vec::new(),
            jumps: Vec::new(),
        }
    }

    /// Forgets the pass before.
    pub fn restart(&mut self) {
        if !self.accesses.is_empty() || !self.results.is_empty() {
            self.each.fill(NOTHING);
        }
        self.accesses.clear();
        self.results.clear();
        self.calls.clear();
        self.jumps.clear();
    }

    pub fn begin(&mut self, stack_pointer: Value) {
        let (accesses, results) = (self.accesses.len() as u32, self.results.len() as u32);
        self.current = Done { stack_pointer, accesses: accesses..accesses, results: results..results };
    }

    pub fn end(&mut self, instruction: usize) {
        self.each[instruction] = Done {
            stack_pointer: self.current.stack_pointer,
            accesses: self.current.accesses.start..self.accesses.len() as u32,
            results: self.current.results.start..self.results.len() as u32,
        };
    }

    /// Adds an access. A write of the bytes that the instruction has just read joins that read.
    pub fn add_access(&mut self, access: Access) {
        match &mut self.accesses[self.current.accesses.start as usize..] {
            [.., read]
                if access.stored.is_some() && (read.operand, read.stored) == (access.operand, None) =>
            {
                read.stored = access.stored;
            }
            _ => self.accesses.push(access),
        }
    }

    pub fn add_result(&mut self, register: Register, value: Value) {
        match self.results[self.current.results.start as usize..]
            .iter_mut()
            .find(|(known, _)| *known == register)
        {
            Some(result) => result.1 = value,
            None => self.results.push((register, value)),
        }
    }

    pub fn accesses(&self, instruction: usize) -> &[Access] {
        let range = &self.each[instruction].accesses;
        &self.accesses[range.start as usize..range.end as usize]
    }

    pub fn results(&self, instruction: usize) -> &[(Register, Value)] {
        let range = &self.each[instruction].results;
        &self.results[range.start as usize..range.end as usize]
    }

    pub fn stack_pointer(&self, instruction: usize) -> Value {
        self.each[instruction].stack_pointer
    }
}
