//! Sweeps a range of a program from its first byte to its last.
//!
//! Data among the instructions is known from the program's marks. Stripped Arm code has none, so the
//! sweep also steps over each literal that an earlier instruction loads, and over the table that
//! follows a table branch.

use std::collections::BTreeMap;
use std::ops::Range;

use memlens_model::Address;

use crate::lift::Lift;
use crate::machine::Family;
use crate::{
    Code, Condition, Control, Destination, Machine, Operand, Operation, Register, RoutineUse, aarch64, arm,
    riscv, routines, x86,
};

/// How to read bytes in a section of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// As instructions of the machine's main set.
    Code,
    /// As Thumb instructions.
    Thumb,
    /// As data.
    Data,
}

/// What a decoder needs to know of the file that holds the code.
pub trait Program {
    /// The bytes from `address` to the end of its section, if the program cannot change them.
    /// An object's must have their relocations applied: see [`Machine::link`].
    fn bytes_at(&self, address: Address) -> &[u8];

    /// The symbol that starts at `address`, or for which a PLT stub or a GOT slot there stands.
    fn name_at(&self, address: Address) -> Option<&[u8]>;

    /// Where the content changes within `range`, by rising address: Arm's `$a`, `$t` and `$d` symbols.
    /// A Thumb function must have a mark at its start; without one, a range starts as [`Content::Code`].
    fn marks(&self, _range: Range<Address>) -> Vec<(Address, Content)> {
        Vec::new()
    }

    /// Where the function that holds `address` ends.
    fn function_end(&self, _address: Address) -> Option<Address> {
        None
    }

    /// The fields within `range` that an object's relocations change in an unknown way, by rising address.
    fn unknown_fields(&self, _range: Range<Address>) -> Vec<Address> {
        Vec::new()
    }
}

/// Decodes the instructions of one machine. Keep one for each thread.
pub struct Decoder {
    machine: &'static Machine,
    x86: Option<x86::Lifter>,
}

impl Decoder {
    /// A decoder for `machine`.
    pub fn new(machine: &'static Machine) -> Self {
        Self { machine, x86: None }
    }

    /// The machine whose instructions it decodes.
    pub fn machine(&self) -> &'static Machine {
        self.machine
    }

    /// Appends the instructions of `range` to `code`. They cover each byte that the program has there.
    ///
    /// A call or a jump to one of the compilers' helper routines, such as a retpoline thunk or
    /// `__riscv_save_4`, gets the operations and the control that the routine amounts to.
    pub fn decode(&mut self, program: &dyn Program, range: Range<Address>, code: &mut Code) {
        let bytes = program.bytes_at(range.start);
        let length = range.end.offset_from(range.start).unwrap_or(0).min(bytes.len() as u64) as usize;
        let first = code.instructions.len();
        code.instructions.reserve(length / 4);
        code.operations.reserve(length / 3);
        let mut sweep = Sweep {
            machine: self.machine,
            program,
            code,
            start: range.start,
            at: 0,
            literals: BTreeMap::new(),
        };
        let marks = program.marks(range.clone());
        let offset =
            |address: Address| address.offset_from(range.start).unwrap_or(0).min(length as u64) as usize;
        let mut content = Content::Code;
        for (end, next) in marks.iter().map(|&(at, next)| (offset(at), next)).chain([(length, content)]) {
            if end > sweep.at {
                self.decode_run(&mut sweep, &bytes[..end], content);
            }
            content = next;
        }
        for field in program.unknown_fields(range.start..range.start.plus(length as u64)) {
            code.forget(first, field);
        }
    }

    fn decode_run(&mut self, sweep: &mut Sweep, bytes: &[u8], content: Content) {
        match (content, self.machine.family) {
            (Content::Data, _) => sweep.data(bytes.len()),
            (_, Family::X86) => self.x86.get_or_insert_with(x86::Lifter::new).run(sweep, bytes),
            (_, Family::Arm) => arm::run(sweep, bytes, content),
            (_, Family::Aarch64) => sweep.run(bytes, Content::Code, 4, aarch64::lift),
            (_, Family::RiscV) => sweep.run(bytes, Content::Code, 2, riscv::lift),
        }
    }
}

/// A position in the range that is being decoded.
pub(crate) struct Sweep<'a> {
    pub machine: &'static Machine,
    program: &'a dyn Program,
    code: &'a mut Code,
    start: Address,
    at: usize,
    /// The start and the end of each literal that lies ahead.
    literals: BTreeMap<usize, usize>,
}

impl Sweep<'_> {
    /// Decodes up to the end of `bytes`, which begin at the start of the range.
    ///
    /// `lift_one` gets the bytes from an instruction on, and returns its length. Where it cannot, `unit`
    /// bytes are taken as data.
    pub fn run<'b>(
        &mut self,
        bytes: &'b [u8],
        content: Content,
        unit: usize,
        mut lift_one: impl FnMut(&mut Lift, &'b [u8]) -> Option<usize>,
    ) {
        while self.at < bytes.len() {
            let mut limit = bytes.len();
            if let Some((&start, &end)) = self.literals.first_key_value() {
                if start <= self.at {
                    self.literals.pop_first();
                    self.data(end.min(limit));
                    continue;
                }
                limit = limit.min(start);
            }
            let mut lift = Lift::new(self.machine, self.start.plus(self.at as u64), self.code);
            let Some(length) = lift_one(&mut lift, &bytes[self.at..limit]) else {
                self.data(limit.min(self.at + unit));
                continue;
            };
            let is_inside =
                |to: Address| to.offset_from(self.start).is_some_and(|offset| offset < bytes.len() as u64);
            let mut routine = None;
            match lift.control {
                Control::Jump(Destination::Direct(to)) if is_inside(to) => {}
                Control::Call(Destination::Direct(callee)) | Control::Jump(Destination::Direct(callee)) => {
                    let written = lift.control;
                    routines::substitute(&mut lift, length, callee, self.program);
                    routine = (lift.control != written).then_some((written, callee));
                }
                _ => {}
            }
            lift.finish(length, content);
            self.code.routines.extend(routine.map(|(written, address)| RoutineUse {
                instruction: self.code.instructions.len() - 1,
                address,
                is_tail: matches!(written, Control::Jump(_)),
            }));
            self.at += length;
            if self.machine.family == Family::Arm {
                self.note_inline_data(bytes);
            }
        }
    }

    /// Takes the bytes up to `end` as data, in aligned pieces of up to four.
    fn data(&mut self, end: usize) {
        while self.at < end {
            let address = self.start.plus(self.at as u64);
            let length = (4 - address.0 as usize % 4).min(end - self.at);
            let mut lift = Lift::new(self.machine, address, self.code);
            lift.control = Control::Stop;
            lift.finish(length, Content::Data);
            self.at += length;
        }
    }

    /// How many cases a table branch has, if `cmp` and `bhi` come just before it.
    fn guarded_cases(&self) -> Option<usize> {
        let [.., compare, branch, _] = &self.code.instructions[..] else { return None };
        match (self.code.operations(compare), branch.control) {
            (
                [Operation::Compare { right: Operand::Constant(last), .. }],
                Control::Branch(Condition::Above, _),
            ) => usize::try_from(last + 1).ok(),
            _ => None,
        }
    }

    /// Remembers the literal or the table that the latest instruction reads.
    fn note_inline_data(&mut self, bytes: &[u8]) {
        let Some(latest) = self.code.instructions.last() else { return };
        for operation in self.code.operations(latest) {
            let Operation::Load { from, .. } = operation else { continue };
            let start = (from.address.displacement as u64).wrapping_sub(self.start.0) as usize;
            if from.address.base != Some(Register::IMAGE) || !(self.at..bytes.len()).contains(&start) {
                continue;
            }
            let size = from.size as usize;
            if from.address.index.is_none() {
                self.literals.insert(start, start + size);
            } else if start == self.at && size <= 2 {
                let most = self.guarded_cases().map_or(usize::MAX, |cases| cases.saturating_mul(size));
                let length = arm::branch_table_length(&bytes[start..], size).min(most);
                self.literals.insert(start, start + length.next_multiple_of(2));
            }
        }
    }
}
