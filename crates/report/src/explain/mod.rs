//! One plain sentence for each instruction, with the program's own names and numbers.
//!
//! The processor's table gives an instruction's [`Meaning`]. If it keeps the frame, `frame` words it;
//! otherwise `actions` does, with operands from `terms` and conditions from `conditions`. Then `purposes`
//! adds what the value is for, where the code makes that certain. What holds for any program is a
//! `Lesson`, which a [`Syllabus`] gives only at the first instruction that needs it.

mod actions;
mod conditions;
mod frame;
mod lessons;
mod purposes;
mod syllabus;
mod terms;

use std::cell::RefCell;

use memlens_analysis::flow::{Flow, Reach};
use memlens_analysis::operands::{Namer, Operand};
use memlens_isa::{Control, Destination, Interpreter, Machine, Meaning, Program, Register, Syntax, Term};
use memlens_model::{Address, Arch};

use self::lessons::Lesson;
pub use self::syllabus::Syllabus;
pub(crate) use self::syllabus::Teaching;
use crate::asm::shown;

/// Explains the instructions of one function, which go by their index in its flow.
pub struct Explainer<'r, 'a> {
    namer: &'r Namer<'r, 'a>,
    flow: &'r Flow,
    machine: &'static Machine,
    arch: Arch,
    syntax: Syntax,
    meanings: Vec<Option<Meaning>>,
    /// Whether a jump leads to each instruction.
    is_target: Vec<bool>,
    /// What the instruction that is being explained calls for.
    lessons: RefCell<Vec<Lesson>>,
}

/// What is said of one instruction.
#[derive(Debug)]
pub struct Explanation {
    /// What it does.
    sentence: String,
    /// How its address follows from the program counter.
    sum: Option<String>,
    lessons: Vec<Lesson>,
    /// The memory that it works on, which is costly to name.
    operands: Vec<Operand>,
}

impl Explanation {
    /// All that is particular to the instruction.
    pub fn text(&self) -> String {
        self.sum.as_ref().map_or_else(|| self.sentence.clone(), |sum| format!("{} {sum}", self.sentence))
    }
}

/// An instruction, with the memory that it works on.
struct Site {
    index: usize,
    operands: Vec<Operand>,
}

impl<'r, 'a> Explainer<'r, 'a> {
    /// Prepares to explain the function of `namer`, as it is written in `syntax`.
    pub fn new(namer: &'r Namer<'r, 'a>, syntax: Syntax) -> Self {
        let (flow, code) = (&namer.function().flow, namer.code());
        let (machine, target) = (flow.machine(), code.binary.target);
        let mut interpreter = Interpreter::new(machine, target.endian);
        let meanings = flow.instructions().iter().enumerate().map(|(index, instruction)| {
            let bytes = code.bytes_at(instruction.address).get(..instruction.length.into())?;
            interpreter.meaning(instruction, bytes, flow.operations(index))
        });
        let (meanings, lessons) = (meanings.collect(), RefCell::default());
        Self { namer, flow, machine, arch: target.arch, syntax, meanings, is_target: targets(flow), lessons }
    }

    /// What an instruction does, unless it is not known.
    pub fn explain(&self, index: usize) -> Option<Explanation> {
        let (meaning, site) = (self.meanings[index].as_ref()?, self.site(index));
        let predicate = self.predicate(index);
        self.lessons.take();
        self.note_notation(meaning);
        let mut sentence = match self.frame_action(&site, meaning) {
            Some(action) => action,
            None => self.action(&site, meaning)? + &self.purpose(&site, meaning).unwrap_or_default(),
        };
        if let Some(predicate) = predicate {
            sentence = format!("only if {predicate}: {sentence}");
        } else if self.is_padding(index) {
            sentence += "; it only fills a gap in the code";
        }
        sentence.get_mut(..1).map(str::make_ascii_uppercase);
        sentence += if sentence.ends_with('…') { "" } else { "." };
        Some(Explanation {
            sentence,
            sum: self.relative_sum(index, meaning),
            lessons: self.lessons.take(),
            operands: site.operands,
        })
    }

    fn site(&self, index: usize) -> Site {
        Site { index, operands: self.namer.operands(index) }
    }

    fn is_padding(&self, index: usize) -> bool {
        self.flow.reach(index) == Reach::Never
            && self.flow.operations(index).is_empty()
            && self.flow.instructions()[index].control == Control::Next
    }

    fn teach(&self, lesson: Lesson) {
        self.lessons.borrow_mut().push(lesson);
    }

    fn is_x86(&self) -> bool {
        matches!(self.arch, Arch::X86_64 | Arch::I386)
    }

    fn address(&self, address: Address) -> String {
        format!("{:#x}", shown(self.namer.code(), address).0)
    }

    /// Calls for the lessons on how an instruction is written.
    fn note_notation(&self, meaning: &Meaning) {
        let (to, from) = match meaning {
            Meaning::Copy { to, from } | Meaning::Widen { to, from, .. } => (to, from),
            Meaning::Compute { to, right, .. } => (to, right),
            Meaning::Load { to, from, .. } if let [to] = &to[..] => (to, from),
            Meaning::Store { to, from, .. } if let [from] = &from[..] => (to, from),
            _ => return,
        };
        self.teach(Lesson::Order);
        for term in [to, from] {
            match *term {
                Term::Memory { size, .. } if self.is_x86() => {
                    self.teach(Lesson::Brackets);
                    self.teach(Lesson::Width(size));
                }
                Term::Memory { ref address, .. } if address.starts_with("pc") => self.teach(Lesson::Pc),
                Term::Memory { .. } => self.teach(Lesson::Brackets),
                Term::Register { register, size, .. } if self.machine.general.contains(register) => {
                    let is_named = self.machine.part_name(register, size) != self.machine.name(register);
                    match size {
                        4 if is_named => self.teach(Lesson::Half(register)),
                        1 | 2 if self.is_x86() => self.teach(Lesson::Part(register, size)),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
    }

    /// How x86-64 finds an address from the next instruction's.
    fn relative_sum(&self, index: usize, meaning: &Meaning) -> Option<String> {
        use memlens_isa::Operation::{Address as Take, Load, Store};
        let code = self.namer.code();
        let sum = self.flow.operations(index).iter().find_map(|operation| match operation {
            Take { sum, .. } => Some(*sum),
            Load { from: memory, .. } | Store { to: memory, .. } => Some(memory.address),
            _ => None,
        });
        let sum = sum.filter(|sum| {
            self.arch == Arch::X86_64 && sum.base == Some(Register::IMAGE) && sum.segment.is_none()
        })?;
        let (instruction, target) = (self.flow.instructions()[index], Address(sum.displacement as u64));
        if !matches!(meaning, Meaning::Call(_) | Meaning::Jump(_)) {
            self.teach(Lesson::Relative);
        }
        if !code.binary.kind.is_linked() {
            let is_open = self.is_relocated(index);
            return is_open.then(|| "The linker will fill in the distance from the next instruction.".into());
        }
        let next = instruction.end();
        let (sign, distance) = (if target < next { '-' } else { '+' }, target.0.abs_diff(next.0));
        let section = code.memory.section_at(target).map(|(_, section)| format!(", in {}", section.name));
        let section = section.unwrap_or_default();
        Some(format!("The next instruction is at {next}; {next} {sign} {distance:#x} = {target}{section}."))
    }
}

fn targets(flow: &Flow) -> Vec<bool> {
    let mut is_target = vec![false; flow.instructions().len()];
    for (index, instruction) in flow.instructions().iter().enumerate() {
        let stated = match instruction.control {
            Control::Branch(_, to) | Control::Jump(Destination::Direct(to)) => flow.instruction_at(to),
            _ => None,
        };
        stated.iter().chain(flow.cases(index)).for_each(|target| is_target[*target] = true);
    }
    is_target
}
