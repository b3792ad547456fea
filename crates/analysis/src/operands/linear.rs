//! Sums of multiples that can be taken apart, which the flow pass's own values cannot.

use smallvec::SmallVec;

use crate::flow::{Atom, Value, Values};

/// Atoms with their factors. A term without an atom is a whole number of which nothing is known, such as
/// how often a loop has run.
pub(super) type Terms = SmallVec<[(Option<Atom>, i64); 2]>;

/// A constant plus multiples of atoms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Linear {
    pub terms: Terms,
    pub constant: i64,
}

impl Linear {
    pub fn number(constant: i64) -> Self {
        Self { terms: Terms::new(), constant }
    }

    pub fn of(values: &Values, value: Value) -> Self {
        let terms = match values.atom(value) {
            Some(atom) => Terms::from_buf_and_len([(Some(atom), 1); 2], 1),
            None => values.terms(value).map(|(atom, factor)| (Some(atom), factor)).collect(),
        };
        Self { terms, constant: value.constant }
    }

    /// The atoms that may be what an address counts from.
    pub fn bases(&self) -> impl Iterator<Item = Atom> + '_ {
        self.terms.iter().filter(|(_, factor)| *factor == 1).filter_map(|(atom, _)| *atom)
    }

    pub fn add(&mut self, values: &Values, value: Value, factor: i64) {
        self.constant = self.constant.wrapping_add(value.constant.wrapping_mul(factor));
        for (atom, own) in values.terms(value) {
            let own = own.wrapping_mul(factor);
            match self.terms.iter_mut().find(|(known, _)| *known == Some(atom)) {
                Some((_, sum)) => *sum = sum.wrapping_add(own),
                None => self.terms.push((Some(atom), own)),
            }
        }
        self.terms.retain(|(_, factor)| *factor != 0);
    }

    /// What is left when `value` is taken away, if this has all of its terms.
    pub fn beyond(&self, values: &Values, value: Value) -> Option<Self> {
        if self.terms.len() == 1 && self.terms[0] == (values.atom(value), 1) && self.terms[0].0.is_some() {
            return Some(Self::number(self.constant.wrapping_sub(value.constant)));
        }
        let has = |(atom, factor): (Atom, i64)| {
            self.terms
                .iter()
                .any(|&(own, times)| own == Some(atom) && (times == factor || factor > 1 && times > factor))
        };
        values.terms(value).all(has).then(|| {
            let mut rest = self.clone();
            rest.add(values, value, -1);
            rest
        })
    }

    /// This with some atoms replaced, if `replacement` replaces any. It gives a value and a stride, of which
    /// an unknown multiple is added.
    pub fn rewritten(
        &self,
        values: &Values,
        replacement: impl Fn(Atom) -> Option<(Value, u64)>,
    ) -> Option<Self> {
        let mut result: Option<Self> = None;
        for &(atom, factor) in &self.terms {
            let Some((atom, (value, stride))) = atom.and_then(|atom| Some((atom, replacement(atom)?))) else {
                continue;
            };
            let result = result.get_or_insert_with(|| self.clone());
            result.add(values, atom.into(), factor.wrapping_neg());
            result.add(values, value, factor);
            result
                .terms
                .extend((stride > 0).then_some((None, (stride as i64).wrapping_mul(factor).wrapping_abs())));
        }
        result
    }
}
