//! The text of an AArch64, Arm or RISC-V instruction, taken apart, and the meanings that they share.

use super::{Arithmetic, Meaning, Numbers, Step, Term, Test, phrases};
use crate::machine::Family;
use crate::{Condition, Control, Destination, Instruction, Machine, Operation};

pub(crate) struct Assembly<'a> {
    pub machine: &'static Machine,
    pub instruction: &'a Instruction,
    pub operations: &'a [Operation],
    pub mnemonic: &'a str,
    pub operands: Vec<&'a str>,
}

impl<'a> Assembly<'a> {
    pub fn new(
        machine: &'static Machine,
        instruction: &'a Instruction,
        operations: &'a [Operation],
        text: &'a str,
    ) -> Self {
        let (mnemonic, rest) = text.split_once(' ').unwrap_or((text, ""));
        let mut is_inside = false;
        let operands = rest.split(|letter| {
            is_inside = (is_inside || "[{".contains(letter)) && !"]}".contains(letter);
            letter == ',' && !is_inside
        });
        let operands = operands.map(str::trim).filter(|operand| !operand.is_empty()).collect();
        Self { machine, instruction, operations, mnemonic, operands }
    }

    /// An operand, with the shift or the widening that follows it.
    pub fn term(&self, position: usize) -> Option<Term> {
        let text = self.operands.get(position)?;
        let term = self.parse(text);
        let Some(change) = self.operands.get(position + 1).filter(|next| is_modifier(next)) else {
            return Some(term);
        };
        Some(match (term, change.strip_prefix("lsl ").and_then(number)) {
            (Term::Number { value, .. }, Some(bits @ 0..64)) => (value << bits).into(),
            _ => Term::Text(format!("({})", modified(text, change)?)),
        })
    }

    pub fn number(&self, position: usize) -> Option<i64> {
        number(self.operands.get(position)?)
    }

    fn parse(&self, text: &str) -> Term {
        let machine = self.machine;
        if let Some(value) = number(text) {
            // A 32-bit instruction's negative number is written without its sign.
            let is_narrow = machine.word == 4 || self.operands[0].starts_with('w');
            return if is_narrow {
                Term::Number { value: (value as i32).into(), size: 4 }
            } else {
                value.into()
            };
        }
        let name = match text {
            "xzr" | "wzr" | "zero" => return 0.into(),
            "fp" if machine.family == Family::Aarch64 => "x29",
            "lr" if machine.family == Family::Aarch64 => "x30",
            _ => text,
        };
        let sizes: &[u32] =
            if machine.family == Family::Arm { &[4, 8] } else { &[machine.word.into(), 4, 16, 2, 1] };
        let mut parts = sizes
            .iter()
            .flat_map(|&size| (machine.general | machine.vector).iter().map(move |each| (each, size)));
        match parts.find(|&(register, size)| machine.part_name(register, size) == name) {
            Some((register, size)) => Term::Register { register, size, name: text.into() },
            None => {
                let text = text.trim_start_matches('#');
                Term::Text(text.parse::<f64>().map_or_else(|_| text.into(), |float| format!("{float:?}")))
            }
        }
    }

    /// The registers of a list such as `{r4, lr}`.
    pub fn list(&self, position: usize) -> Option<Vec<Term>> {
        let inside = self.operands.get(position)?.strip_prefix('{')?.strip_suffix('}')?;
        Some(inside.split(", ").map(|name| self.parse(name)).collect())
    }

    pub fn phrase(&self, phrase: &'static str) -> Option<Meaning> {
        let positions = (0..self.operands.len()).filter(|&position| !is_modifier(self.operands[position]));
        Some(Meaning::Phrase(phrase, positions.map(|position| self.term(position)).collect::<Option<_>>()?))
    }

    pub fn copy(&self) -> Option<Meaning> {
        Some(Meaning::Copy { to: self.term(0)?, from: self.term(1)? })
    }

    /// Widens the low `size` bytes of the second operand.
    pub fn widen(&self, size: u32, signed: bool) -> Option<Meaning> {
        let Term::Register { register, name, .. } = self.term(1)? else { return None };
        Some(Meaning::Widen { to: self.term(0)?, from: Term::Register { register, size, name }, signed })
    }

    /// The two inputs. Thumb leaves out the first where it is also the destination.
    pub fn inputs(&self) -> Option<(Term, Term)> {
        let first = usize::from(self.operands.get(2).is_some_and(|third| !is_modifier(third)));
        self.term(first).zip(self.term(first + 1))
    }

    pub fn compute(&self, arithmetic: Arithmetic, numbers: Numbers) -> Option<Meaning> {
        let (left, right) = self.inputs()?;
        Some(Meaning::Compute { to: self.term(0)?, arithmetic, left, right, numbers })
    }

    pub fn compare(&self, numbers: Numbers) -> Option<Meaning> {
        Some(Meaning::Compare { left: self.term(0)?, right: self.term(1)?, numbers })
    }

    pub fn convert(&self, old: Numbers, new: Numbers) -> Option<Meaning> {
        let (to, from) = (self.term(0)?, self.term(1)?);
        // A number after them makes it fixed-point.
        self.number(2).is_none().then_some(Meaning::Convert { to, from, old, new })
    }

    /// How many bytes its operations move, and whether it loads them, with their sign or without.
    pub fn moved(&self) -> Option<(u32, Option<bool>)> {
        let each = self.operations.iter().filter_map(|operation| match *operation {
            Operation::Load { from, signed, .. } => Some((from.size, Some(signed))),
            Operation::Store { to, .. } => Some((to.size, None)),
            _ => None,
        });
        each.reduce(|(size, signed), (more, _)| (size + more, signed))
    }

    /// A plain load or store of these registers, at an address.
    pub fn transfer_at(&self, registers: Vec<Term>, address: String, step: Option<Step>) -> Option<Meaning> {
        let (size, signed) = self.moved()?;
        let memory = Term::Memory { size, address };
        let Some(signed) = signed else { return Some(Meaning::Store { to: memory, from: registers, step }) };
        let is_widened = matches!(registers[..], [Term::Register { register, size: own, .. }]
            if own > size && self.machine.general.contains(register));
        Some(Meaning::Load { to: registers, from: memory, signed: is_widened.then_some(signed), step })
    }

    /// A plain load or store whose address is in brackets: `[sp, #16]`, `[x0, x1, lsl #3]`, `[x0], #1`.
    pub fn transfer(&self) -> Option<Meaning> {
        let position = self.operands.iter().position(|operand| operand.starts_with('['))?;
        let (inside, mark) = self.operands[position][1..].split_once(']')?;
        let parts: Vec<_> = inside.split(", ").collect();
        let step =
            |bytes: &str, is_first| Some(Step { base: parts[0].into(), bytes: number(bytes)?, is_first });
        let (address, step) = match (&parts[..], self.operands.get(position + 1)) {
            ([base, bytes], None) if mark == "!" => (base.to_string(), Some(step(bytes, true)?)),
            _ if !mark.is_empty() => return None,
            ([base], Some(bytes)) => (base.to_string(), Some(step(bytes, false)?)),
            ([base], None) => (base.to_string(), None),
            ([base, offset], None) => (displaced(base, offset), None),
            ([base, index, change], None) => (format!("{base}+({})", modified(index, change)?), None),
            _ => return None,
        };
        self.transfer_at((0..position).map(|each| self.term(each)).collect::<Option<_>>()?, address, step)
    }

    /// A jump, a call or a return that does nothing else. `pointer` is the operand with its address.
    pub fn control(&self, pointer: usize) -> Option<Meaning> {
        let through = |destination| match destination {
            Destination::Direct(_) => None,
            Destination::Indirect(_) => self.term(pointer),
        };
        Some(match self.instruction.control {
            Control::Branch(Condition::Other, _) | Control::Next | Control::Stop => return None,
            Control::Branch(condition, _) => Meaning::Branch(Test::Flags(condition)),
            Control::Jump(destination) => Meaning::Jump(through(destination)),
            Control::Call(destination) => Meaning::Call(through(destination)),
            Control::Return => Meaning::Return(0),
        })
    }

    /// The integer instructions that Arm and AArch64 write alike, by their mnemonic without suffixes.
    pub fn common_to_arms(&self, mnemonic: &str) -> Option<Meaning> {
        use Arithmetic::*;
        use Numbers::*;
        let against_zero =
            |condition| Some(Meaning::Branch(Test::Operands(self.term(0)?, condition, 0.into())));
        match mnemonic {
            "nop" => self.phrase(phrases::NOTHING),
            "mov" | "movw" => self.copy(),
            "mvn" => match self.term(1)? {
                Term::Number { value, size } => {
                    Some(Meaning::Copy { to: self.term(0)?, from: Term::Number { value: !value, size } })
                }
                _ => self.phrase(phrases::NOT),
            },
            "add" | "addw" => self.compute(Add, Integers),
            "sub" | "subw" => self.compute(Subtract, Integers),
            "mul" => self.compute(Multiply, Integers),
            "sdiv" => self.compute(Divide, Signed),
            "udiv" => self.compute(Divide, Unsigned),
            "and" => self.compute(And, Integers),
            "orr" => self.compute(Or, Integers),
            "eor" => self.compute(Xor, Integers),
            "lsl" => self.compute(ShiftLeft, Integers),
            "lsr" => self.compute(ShiftRight, Unsigned),
            "asr" => self.compute(ShiftRight, Signed),
            "cmp" => self.compare(Integers),
            "cmn" => match self.term(1)? {
                Term::Number { value, size } if value > 0 => {
                    let right = Term::Number { value: -value, size };
                    Some(Meaning::Compare { left: self.term(0)?, right, numbers: Integers })
                }
                _ => self.phrase("sets the flags from {0} + {1}"),
            },
            "tst" => Some(Meaning::TestBits { left: self.term(0)?, right: self.term(1)? }),
            "cbz" => against_zero(Condition::Equal),
            "cbnz" => against_zero(Condition::NotEqual),
            "uxtb" => self.widen(1, false),
            "uxth" => self.widen(2, false),
            "sxtb" => self.widen(1, true),
            "sxth" => self.widen(2, true),
            "sxtw" => self.widen(4, true),
            "neg" => self.phrase(phrases::NEGATE),
            "clz" => self.phrase(phrases::LEADING_ZEROS),
            "rev" => self.phrase(phrases::REVERSE),
            "ubfx" => self.phrase("sets {0} to the {3} bits of {1} from bit {2} up, widened with zeros"),
            "sbfx" => self.phrase("sets {0} to the {3} bits of {1} from bit {2} up, widened with their sign"),
            "bfi" => self.phrase("copies the low {3} bits of {1} into {0}, from bit {2} up"),
            "madd" | "mla" => self.phrase(phrases::MULTIPLY_ADD),
            "msub" | "mls" => self.phrase(phrases::MULTIPLY_SUBTRACT),
            "dmb" => Some(Meaning::Phrase("orders the memory accesses before it and after it", Vec::new())),
            "brk" | "udf" | "bkpt" | "trap" => self.phrase(phrases::TRAP),
            _ => self.binary_phrase(match mnemonic {
                "bic" => "sets {0} to {1} without the bits that are set in {2}",
                "orn" => "sets {0} to {1} | ~{2}",
                "ror" => phrases::ROTATE,
                "rsb" => "sets {0} to {2} - {1}",
                "adc" => "sets {0} to {1} + {2} + the carry flag",
                "sbc" => "sets {0} to {1} - {2}, less 1 if the subtraction before it borrowed",
                _ => return None,
            }),
        }
    }

    fn binary_phrase(&self, phrase: &'static str) -> Option<Meaning> {
        let (left, right) = self.inputs()?;
        Some(Meaning::Phrase(phrase, vec![self.term(0)?, left, right]))
    }
}

fn number(text: &str) -> Option<i64> {
    let text = text.strip_prefix('#').unwrap_or(text);
    let digits = text.strip_prefix('-').unwrap_or(text);
    let value = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    Some(if text.starts_with('-') { (value.ok()? as i64).wrapping_neg() } else { value.ok()? as i64 })
}

/// `sp+0x10` for `sp` and `#0x10`.
pub(crate) fn displaced(base: &str, offset: &str) -> String {
    match offset.trim_start_matches('#') {
        "" | "0" => base.into(),
        offset if offset.starts_with('-') => format!("{base}{offset}"),
        offset => format!("{base}+{offset}"),
    }
}

fn is_modifier(operand: &str) -> bool {
    ["lsl", "lsr", "asr", "ror", "rrx", "msl", "sxt", "uxt"].iter().any(|start| operand.starts_with(start))
}

/// A register with its shift or widening, as C would write it.
fn modified(register: &str, change: &str) -> Option<String> {
    let (kind, amount) = change.split_once(' ').unwrap_or((change, "0"));
    let (cast, operator) = match kind {
        "lsl" | "uxtx" | "sxtx" => ("", "<<"),
        "lsr" => ("(unsigned) ", ">>"),
        "asr" => ("(signed) ", ">>"),
        "sxtw" => ("(int32_t) ", "<<"),
        "uxtw" => ("(uint32_t) ", "<<"),
        "sxth" => ("(int16_t) ", "<<"),
        "uxth" => ("(uint16_t) ", "<<"),
        "sxtb" => ("(int8_t) ", "<<"),
        "uxtb" => ("(uint8_t) ", "<<"),
        _ => return None,
    };
    Some(match number(amount) {
        Some(0) => format!("{cast}{register}"),
        Some(bits) => format!("{cast}{register} {operator} {bits}"),
        None => format!("{cast}{register} {operator} {amount}"),
    })
}
