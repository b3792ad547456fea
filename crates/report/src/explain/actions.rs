//! What an instruction does, as a clause.

use memlens_analysis::functions::Route;
use memlens_isa::{Arithmetic, Control, Destination, Meaning, Numbers, Step, Term};
use memlens_model::Arch;

use super::terms::{bare, mask, short};
use super::{Explainer, Lesson, Site};
use crate::text::{count, list};

impl Explainer<'_, '_> {
    pub(super) fn action(&self, site: &Site, meaning: &Meaning) -> Option<String> {
        let (input, output) = (|term| self.input(site, term), |term| self.output(site, term));
        let inputs = |terms: &[Term]| {
            list(&terms.iter().map(|term| self.input(site, term)).collect::<Vec<_>>(), "and")
        };
        let outputs = |terms: &[Term]| {
            list(&terms.iter().map(|term| self.output(site, term)).collect::<Vec<_>>(), "and")
        };
        let pointee = || self.pointee(site);
        let address =
            || pointee().map(|name| format!(", which gives the address of {name}")).unwrap_or_default();
        if self.is_unsettled(site.index) && self.flow.instructions()[site.index].control == Control::Next {
            return self.unlinked(site, meaning);
        }
        Some(match meaning {
            Meaning::Copy { to, from } => self.copy(site, to, from),
            Meaning::Widen { to, from, signed } => {
                format!(
                    "copies {} into {}{}",
                    self.narrow(site, from),
                    bare(to),
                    self.widening(site, from, *signed)
                )
            }
            Meaning::Load { to, from, signed, step } => {
                let widening = signed.map(|signed| self.widening(site, from, signed)).unwrap_or_default();
                stepped(format!("loads {} into {}{widening}{}", input(from), outputs(to), address()), step)
            }
            Meaning::Store { to, from, step } => {
                let value = match &from[..] {
                    [number @ Term::Number { .. }] => self.stored_number(site, number),
                    [one] if !self.is_x86() && one.size() > to.size() && self.is_general(one) => {
                        format!("the low {} of {}", bytes(to.size()?), input(one))
                    }
                    _ => inputs(from),
                };
                stepped(format!("stores {value} in {}", output(to)), step)
            }
            Meaning::Push(terms) => {
                self.teach(Lesson::Stack);
                let named = pointee().map(|name| format!("the address of {name}"));
                format!("pushes {} onto the stack", named.unwrap_or_else(|| inputs(terms)))
            }
            Meaning::Pop(terms) => format!("pops the top of the stack into {}", outputs(terms)),
            Meaning::Sum { to, sum } => {
                self.teach(Lesson::Lea);
                let what = pointee().map(|name| format!(", the address of {name}"));
                format!("sets {} to {sum}{}", bare(to), what.unwrap_or_default())
            }
            Meaning::Compute { to, arithmetic, left, right, numbers } => {
                self.compute(site, to, (left, *arithmetic, right), *numbers) + &address()
            }
            Meaning::Divide { left, right, quotient, remainder, signed } => {
                let numbers = if *signed { Numbers::Signed } else { Numbers::Unsigned };
                self.teach(Lesson::Division);
                format!(
                    "divides {} by {} as {}{}; the quotient goes to {} and the remainder to {}",
                    bare(left),
                    input(right),
                    plural(numbers),
                    self.reason(site, &[right, quotient], numbers),
                    bare(quotient),
                    bare(remainder)
                )
            }
            Meaning::Convert { to, from, old, new } => {
                let cut = if matches!(new, Numbers::Floats(_)) { "" } else { ", dropping its fraction" };
                format!(
                    "converts {} from {} to {} in {}{cut}",
                    input(from),
                    singular(*old),
                    singular(*new),
                    bare(to)
                )
            }
            Meaning::Compare { left, right, numbers } => {
                self.teach(Lesson::Flags);
                let kind = if *numbers == Numbers::Integers {
                    String::new()
                } else {
                    format!(" as {}", plural(*numbers))
                };
                format!("compares {} with {}{kind}{}", input(left), input(right), self.flags_user(site.index))
            }
            Meaning::TestBits { left, right } => {
                self.teach(Lesson::Flags);
                format!(
                    "tests {} against the mask {}{}",
                    input(left),
                    self.pattern(site, right),
                    self.flags_user(site.index)
                )
            }
            Meaning::FloatFlags => {
                "copies the outcome of the floating-point comparison into the flags".into()
            }
            Meaning::Select { to, test, yes, no } => {
                let test = self.test(site, test)?;
                match to == no {
                    true => format!("copies {} into {} only if {test}", input(yes), bare(to)),
                    false => {
                        format!("sets {} to {} if {test}; otherwise to {}", output(to), input(yes), input(no))
                    }
                }
            }
            Meaning::Branch(test) => format!("{} if {}", self.jump(site, None), self.test(site, test)?),
            Meaning::Jump(pointer) => self.jump(site, pointer.as_ref()),
            Meaning::Call(pointer) => {
                self.teach(Lesson::Call);
                let back = self.address(self.flow.instructions()[site.index].end());
                let keeps = match self.machine.link_register {
                    Some(link) => format!("puts the return address, {back}, in {}", self.machine.name(link)),
                    None => format!("pushes the return address, {back},"),
                };
                format!("calls {}: {keeps} and jumps", self.callee(site, pointer.as_ref()))
            }
            Meaning::Return(bytes) => self.return_action(*bytes),
            Meaning::Phrase(phrase, terms) => self.fill(site, phrase, terms) + &address(),
        })
    }

    /// In an object, the numbers that the linker fills in mean nothing yet, so only their subject is told.
    fn unlinked(&self, site: &Site, meaning: &Meaning) -> Option<String> {
        let address = self.pointee(site).map(|name| format!("the address of {name}"));
        let to = match meaning {
            Meaning::Store { to, .. } => {
                return Some(format!("stores {} in {}", address?, self.output(site, to)));
            }
            Meaning::Push(_) => return Some(format!("pushes {} onto the stack", address?)),
            Meaning::Copy { to, .. } | Meaning::Sum { to, .. } | Meaning::Compute { to, .. } => to,
            Meaning::Phrase(_, terms) if !self.is_x86() => terms.first()?,
            _ => return None,
        };
        let value = address.unwrap_or_else(|| "a value that depends on where the linker puts things".into());
        Some(format!("sets {} to {value}", bare(to)))
    }

    fn is_general(&self, term: &Term) -> bool {
        term.register().is_some_and(|register| self.machine.general.contains(register))
    }

    fn copy(&self, site: &Site, to: &Term, from: &Term) -> String {
        let index = site.index;
        match (from, self.pointee(site)) {
            (Term::Register { .. }, None) if to == from && to.size() == Some(4) && self.machine.word == 8 => {
                format!(
                    "copies {} onto itself, which clears the register's upper half",
                    self.input(site, from)
                )
            }
            (Term::Register { .. }, None) => format!("copies {} into {}", self.input(site, from), bare(to)),
            (Term::Number { value, size }, Some(name)) => {
                format!("sets {} to {}, the address of {name}", bare(to), mask(*value, *size))
            }
            (_, Some(name)) => format!("sets {} to {}, the address of {name}", bare(to), bare(from)),
            (_, None) => {
                if self.is_x86() && self.flow.instructions()[index].sets_flags {
                    self.teach(Lesson::Xor);
                }
                format!("sets {} to {}", bare(to), bare(from))
            }
        }
    }

    /// The part of a register that is widened, which only x86 always has a name for.
    fn narrow(&self, site: &Site, term: &Term) -> String {
        match term {
            Term::Register { size, .. } if !self.is_x86() => {
                format!("the low {} of {}", bytes(*size), self.input(site, term))
            }
            _ => self.input(site, term),
        }
    }

    fn widening(&self, site: &Site, from: &Term, signed: bool) -> String {
        let (filler, numbers) =
            if signed { ("its sign", Numbers::Signed) } else { ("zeros", Numbers::Unsigned) };
        // RISC-V widens each 32-bit number with its sign, whatever its type.
        if self.arch == Arch::RiscV && from.size() == Some(4) {
            return format!(", widened with {filler}");
        }
        self.teach(Lesson::Widening);
        format!(", widened with {filler}{}", self.reason(site, &[from], numbers))
    }

    /// A number as the type of its place reads it: `'a'`, `1.5`, `NULL`.
    fn stored_number(&self, site: &Site, number: &Term) -> String {
        let typed = site.operands.first().and_then(|operand| self.namer.stored(site.index, operand));
        let address = || self.pointee(site).map(|name| format!("the address of {name}"));
        address().or(typed).unwrap_or_else(|| bare(number))
    }

    fn pattern(&self, site: &Site, term: &Term) -> String {
        if let Term::Number { value, size } = *term { mask(value, size) } else { self.input(site, term) }
    }

    fn compute(&self, site: &Site, to: &Term, parts: (&Term, Arithmetic, &Term), numbers: Numbers) -> String {
        use Arithmetic::*;
        let (left, mut arithmetic, right) = parts;
        let mut second = if matches!(arithmetic, And | Or | Xor) {
            self.pattern(site, right)
        } else {
            self.input(site, right)
        };
        if let (Add, &Term::Number { value: value @ -0x10000..0, .. }) = (arithmetic, right) {
            (arithmetic, second) = (Subtract, (-value).to_string());
        }
        let (first, is_in_place) = (self.input(site, left), to == left);
        let into = if is_in_place { String::new() } else { format!(", into {}", bare(to)) };
        let is_half = self.arch == Arch::RiscV && to.size() < Some(self.machine.word.into());
        let width = if is_half { ", in 32 bits" } else { "" };
        let formula = |sign| format!("sets {} to {first} {sign} {second}", bare(to));
        let action = match arithmetic {
            Add if is_in_place => format!("adds {second} to {first}"),
            Subtract if is_in_place => format!("subtracts {second} from {first}"),
            Multiply if is_in_place => format!("multiplies {first} by {second}"),
            Divide if is_in_place => format!("divides {first} by {second}"),
            And if is_in_place => format!("keeps only those bits of {first} that are 1 in the mask {second}"),
            Or if is_in_place => format!("turns on those bits of {first} that are 1 in the mask {second}"),
            Xor if is_in_place => format!("flips those bits of {first} that are 1 in the mask {second}"),
            Add => formula("+"),
            Subtract => formula("-"),
            Multiply => formula("*"),
            Divide => formula("/"),
            Remainder => formula("%"),
            And => formula("&"),
            Or => formula("|"),
            Xor => formula("^"),
            ShiftLeft => match *right {
                Term::Number { value: bits @ 1..=12, .. } => {
                    format!("shifts {first} left by {bits}{into}, which multiplies it by {}", 1 << bits)
                }
                _ => format!("shifts {first} left by {second}{into}"),
            },
            ShiftRight => {
                let filler = if numbers == Numbers::Signed { "its sign" } else { "zeros" };
                let reason = self.reason(site, &[left], numbers);
                return format!(
                    "shifts {first} right by {second}{into}, filling with {filler}{width}{reason}"
                );
            }
        };
        match numbers {
            Numbers::Integers => action + width,
            _ => format!("{action} as {}{}", plural(numbers), self.reason(site, &[left, right], numbers)),
        }
    }

    fn jump(&self, site: &Site, pointer: Option<&Term>) -> String {
        let (instruction, cases) = (self.flow.instructions()[site.index], self.flow.cases(site.index).len());
        let is_tail_call = self.namer.called(site.index).is_some_and(|named| named.offset == 0);
        match (instruction.control, pointer) {
            _ if is_tail_call => {
                self.teach(Lesson::TailCall);
                format!("jumps to {}", self.callee(site, pointer))
            }
            _ if cases > 1 => format!("jumps to one of {cases} places, which a table lists"),
            (Control::Branch(_, to) | Control::Jump(Destination::Direct(to)), _) => {
                let is_back = to <= instruction.address;
                format!("jumps {}to {}", if is_back { "back " } else { "" }, self.address(to))
            }
            (_, Some(pointer)) => format!("jumps to the address in {}", self.input(site, pointer)),
            _ => "jumps to an address that it works out".into(),
        }
    }

    pub(super) fn callee_name(&self, index: usize) -> Option<String> {
        let callee = self.namer.callee(index)?;
        callee.name.filter(|_| callee.offset == 0).or(callee.pointer).map(|name| short(&name))
    }

    fn callee(&self, site: &Site, pointer: Option<&Term>) -> String {
        let callee = self.namer.callee(site.index);
        let named =
            callee.as_ref().filter(|callee| callee.offset == 0).and_then(|callee| callee.name.as_ref());
        match (named.map(|name| short(name)), callee.as_ref().map(|callee| callee.route), pointer) {
            (Some(name), Some(Route::Stub), _) => {
                self.teach(Lesson::Plt);
                format!("{name} through the PLT")
            }
            (Some(name), Some(Route::Slot), _) => {
                self.teach(Lesson::Got);
                format!("{name} through its {} slot", crate::asm::address_table(self.namer))
            }
            (Some(name), ..) => name,
            (None, _, Some(pointer)) => {
                format!("the function whose address is in {}", self.input(site, pointer))
            }
            (None, _, None) => match callee.and_then(|callee| callee.address) {
                Some(address) => format!("the code at {}", self.address(address)),
                None => "a function".into(),
            },
        }
    }

    /// A phrase with its terms. The first is what is written, so its content goes untold.
    fn fill(&self, site: &Site, phrase: &str, terms: &[Term]) -> String {
        let mut pieces = phrase.split('{');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for (digit, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
            let position = digit.parse().unwrap_or(usize::MAX);
            let is_written = position == 0 || phrase.contains("(high)");
            let word = |term| if is_written { self.output(site, term) } else { self.input(site, term) };
            text += &(terms.get(position).map(word).unwrap_or_default() + rest);
        }
        text
    }
}

/// A load or a store, with what it does to its base register.
pub(super) fn stepped(action: String, step: &Option<Step>) -> String {
    let Some(Step { base, bytes, is_first }) = step else { return action };
    let change =
        format!("{} {base} by {}", if *bytes < 0 { "lowers" } else { "raises" }, bytes.unsigned_abs());
    if *is_first { format!("{change}, then {action}") } else { format!("{action}, then {change}") }
}

pub(super) fn bytes(size: u32) -> String {
    if size == 1 { "byte".into() } else { count(size.into(), "byte") }
}

pub(super) fn plural(numbers: Numbers) -> String {
    match numbers {
        Numbers::Integers => "integers".into(),
        Numbers::Signed => "signed numbers".into(),
        Numbers::Unsigned => "unsigned numbers".into(),
        Numbers::Floats(size) => format!("{}-bit floats", size * 8),
    }
}

fn singular(numbers: Numbers) -> String {
    match numbers {
        Numbers::Integers => "an integer".into(),
        Numbers::Signed => "a signed integer".into(),
        Numbers::Unsigned => "an unsigned integer".into(),
        Numbers::Floats(size) => format!("a {}-bit float", size * 8),
    }
}
