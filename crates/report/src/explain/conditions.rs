//! Conditions in words, each tied to the comparison that set the flags.

use memlens_isa::{Arithmetic, Condition, Control, Meaning, Numbers, Term, Test};

use super::actions::plural;
use super::terms::{bare, mask};
use super::{Explainer, Lesson, Site};

/// How far apart a comparison and the instruction that uses it are looked for.
const MAX_DISTANCE: usize = 32;

/// A condition's sign, and the numbers that it orders.
fn relation(condition: Condition) -> Option<(&'static str, Numbers)> {
    Some(match condition {
        Condition::Equal => ("==", Numbers::Integers),
        Condition::NotEqual => ("!=", Numbers::Integers),
        Condition::Below => ("<", Numbers::Unsigned),
        Condition::AboveOrEqual => (">=", Numbers::Unsigned),
        Condition::Above => (">", Numbers::Unsigned),
        Condition::BelowOrEqual => ("<=", Numbers::Unsigned),
        Condition::Less => ("<", Numbers::Signed),
        Condition::GreaterOrEqual => (">=", Numbers::Signed),
        Condition::Greater => (">", Numbers::Signed),
        Condition::LessOrEqual => ("<=", Numbers::Signed),
        _ => return None,
    })
}

/// The condition that says the same of the operands in the other order.
fn mirrored(condition: Condition) -> Condition {
    use Condition::*;
    let pairs =
        [(Below, Above), (BelowOrEqual, AboveOrEqual), (Less, Greater), (LessOrEqual, GreaterOrEqual)];
    let mut both = pairs.into_iter().flat_map(|(one, other)| [(one, other), (other, one)]);
    both.find(|(own, _)| *own == condition).map_or(condition, |(_, other)| other)
}

/// What the flags say, whichever instruction set them.
fn flags(condition: Condition) -> Option<String> {
    let words = match condition {
        Condition::Equal => "equal, or zero",
        Condition::NotEqual => "not equal, or not zero",
        Condition::Below => "below",
        Condition::AboveOrEqual => "above or equal",
        Condition::Above => "above",
        Condition::BelowOrEqual => "below or equal",
        Condition::Less => "less",
        Condition::GreaterOrEqual => "greater or equal",
        Condition::Greater => "greater",
        Condition::LessOrEqual => "less or equal",
        Condition::Negative => "negative",
        Condition::NotNegative => "not negative",
        Condition::Overflow => "overflow",
        Condition::NoOverflow => "no overflow",
        Condition::Other => return None,
    };
    Some(format!("the flags say \"{words}\""))
}

impl Explainer<'_, '_> {
    /// A test, as what follows "if".
    pub(super) fn test(&self, site: &Site, test: &Test) -> Option<String> {
        match test {
            Test::Flags(condition) => self.after_setter(site.index, *condition).or_else(|| flags(*condition)),
            Test::Operands(left, condition, right) => self.integers(site, left, *condition, right),
            Test::Bit(term, bit, is_set) => {
                Some(format!("bit {bit} of {} is {}", self.brief(site, term), u8::from(*is_set)))
            }
            Test::Parity(is_set) => {
                Some(match self.setter(site.index).and_then(|at| self.meanings[at].as_ref()) {
                    Some(Meaning::Compare { numbers: Numbers::Floats(_), .. }) => {
                        format!(
                            "{} of the numbers just compared is a NaN",
                            if *is_set { "either" } else { "neither" }
                        )
                    }
                    _ => format!("the parity flag is {}", if *is_set { "set" } else { "clear" }),
                })
            }
        }
    }

    /// On Arm, the condition without which an instruction is skipped.
    pub(super) fn predicate(&self, index: usize) -> Option<String> {
        let instruction = self.flow.instructions()[index];
        let condition =
            instruction.predicate.filter(|_| !matches!(instruction.control, Control::Branch(..)))?;
        self.after_setter(index, condition).or_else(|| flags(condition))
    }

    /// `, for the jump at 0x1148`, if the instruction that uses a comparison is at hand.
    pub(super) fn flags_user(&self, index: usize) -> String {
        let later = (index + 1..self.flow.block_around(index).end).take(MAX_DISTANCE);
        let mut later = later.take_while(|&each| self.setter(each) == Some(index));
        let user = later.find_map(|each| match self.meanings[each] {
            Some(Meaning::Branch(Test::Flags(_) | Test::Parity(_))) => Some(("jump", each)),
            Some(Meaning::Select { test: Test::Flags(_) | Test::Parity(_), .. }) => Some(("choice", each)),
            _ => None,
        });
        let at = |each: usize| self.address(self.flow.instructions()[each].address);
        user.map(|(noun, each)| format!(", for the {noun} at {}", at(each))).unwrap_or_default()
    }

    /// The instruction whose flags another finds, if there is just one.
    fn setter(&self, index: usize) -> Option<usize> {
        let instructions = self.flow.instructions();
        let falls_into_next = |each: &usize| {
            !self.is_target[each + 1]
                && matches!(instructions[*each].control, Control::Next | Control::Branch(..))
        };
        let mut earlier = (0..index).rev().take(MAX_DISTANCE).take_while(falls_into_next);
        let is_float = |each: &usize| {
            matches!(self.meanings[*each], Some(Meaning::Compare { numbers: Numbers::Floats(_), .. }))
        };
        let setter = earlier.find(|&each| {
            instructions[each].sets_flags || self.meanings[each] == Some(Meaning::FloatFlags)
        })?;
        let setter =
            if self.meanings[setter] == Some(Meaning::FloatFlags) { earlier.find(is_float)? } else { setter };
        instructions[setter].predicate.is_none().then_some(setter)
    }

    fn after_setter(&self, index: usize, condition: Condition) -> Option<String> {
        let setter = self.setter(index)?;
        let (site, at) = (&self.site(setter), self.address(self.flow.instructions()[setter].address));
        if self.is_unsettled(setter) {
            return None;
        }
        let zero = match condition {
            Condition::Equal => Some("is zero"),
            Condition::NotEqual => Some("is not zero"),
            Condition::Negative => Some("has its sign bit set"),
            Condition::NotNegative => Some("has its sign bit clear"),
            _ => None,
        };
        let test = match self.meanings[setter].as_ref()? {
            Meaning::Compare { left, right, numbers: numbers @ Numbers::Floats(_) } => {
                let (sign, with_nan) = self.machine.float_relation(condition)?;
                let (left, right) = (self.brief(site, left), self.brief(site, right));
                let nan = if with_nan { ", or if either is a NaN" } else { "" };
                format!("{left} {sign} {right} as {}{nan}", plural(*numbers))
            }
            Meaning::Compare { left, right: Term::Number { value: 0, .. }, .. }
                if relation(condition).is_none() =>
            {
                format!("{} {}", self.brief(site, left), zero?)
            }
            Meaning::Compare { left, right, .. } => self.integers(site, left, condition, right)?,
            Meaning::TestBits { left, right } => {
                let right = if let Term::Number { value, size } = *right {
                    mask(value, size)
                } else {
                    self.brief(site, right)
                };
                format!("{} & {right} {}", self.brief(site, left), zero?)
            }
            Meaning::Compute { arithmetic, .. } => {
                let is_sum =
                    matches!(arithmetic, Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply);
                let overflow =
                    (condition == Condition::Overflow && is_sum).then_some("overflowed as a signed number");
                return Some(format!("the result of the instruction at {at} {}", zero.or(overflow)?));
            }
            _ => return None,
        };
        // Registers and variables may have changed since.
        let changes = (setter + 1..index).any(|each| !self.flow.operations(each).is_empty());
        Some(if changes { format!("the comparison at {at} found that {test}") } else { test })
    }

    fn integers(&self, site: &Site, left: &Term, condition: Condition, right: &Term) -> Option<String> {
        if let (Term::Number { .. }, Term::Register { .. }) = (left, right) {
            return self.integers(site, right, mirrored(condition), left);
        }
        let (sign, numbers) = relation(condition)?;
        let second = match *right {
            Term::Number { value: value @ ..0, size } if numbers == Numbers::Unsigned => mask(value, size),
            Term::Number { value, .. } if numbers == Numbers::Signed => value.to_string(),
            Term::Number { .. } => bare(right),
            _ => self.brief(site, right),
        };
        let test = format!("{} {sign} {second}", self.brief(site, left));
        if numbers == Numbers::Integers {
            return Some(test);
        }
        self.teach(Lesson::Signedness);
        Some(format!("{test}, as {}{}", plural(numbers), self.reason(site, &[left, right], numbers)))
    }
}
