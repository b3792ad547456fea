//! The code that memlens adds to a source, and how it is told from the user's.

use foldhash::HashMap;

use super::digest;

/// Whether a name, symbol or path, qualified or not, belongs to generated code.
pub fn is_generated(name: &str) -> bool {
    name.contains("__memlens") || name.contains("__MEMLENS")
}

/// Generated code that makes the compiler describe or keep something.
#[derive(Clone, Debug)]
pub(super) struct Probe {
    /// The variable that the code declares. An error in the code shows this name.
    pub name: String,
    /// The user's type expression, if the variable points to that.
    pub expression: Option<String>,
    pub code: String,
}

impl Probe {
    /// What starts each name.
    pub const PREFIX: &str = "__MEMLENS_";

    /// Upper case keeps rustc's naming lint quiet, and the last `_` keeps one name from starting another.
    pub fn name(number: usize) -> String {
        format!("{}{number}_", Self::PREFIX)
    }

    /// The name of a type expression's probe, which is the same in each unit and each process.
    pub fn name_for(expression: &str) -> String {
        format!("{}TYPE_{}_", Self::PREFIX, digest(expression))
    }

    /// The value of [`super::Compiled::probes`].
    pub fn expressions<'a>(probes: impl IntoIterator<Item = &'a Probe>) -> Vec<(String, String)> {
        probes.into_iter().filter_map(|probe| Some((probe.expression.clone()?, probe.name.clone()))).collect()
    }

    /// What starts the name of a probe for a record's alignment. The record's name and a `_` follow.
    pub const ALIGNMENT: &str = "__MEMLENS_ALIGN_";

    /// The value of [`super::Compiled::alignments`].
    pub fn alignments(probes: &[Probe]) -> HashMap<String, String> {
        let entry = |probe: &Probe| {
            Some((
                probe.name.strip_prefix(Self::ALIGNMENT)?.strip_suffix('_')?.to_owned(),
                probe.name.clone(),
            ))
        };
        probes.iter().filter_map(entry).collect()
    }

    /// Drops the probes that failed a compilation, or all of them if its errors name none.
    pub fn drop_blamed<P: AsRef<Probe>>(probes: &mut Vec<P>, errors: &str) {
        let named = |probe: &P| errors.contains(&probe.as_ref().name);
        // A quoted line can hold several probes, of which the user's expression is the one to doubt.
        let named_expression = |probe: &P| named(probe) && probe.as_ref().expression.is_some();
        if probes.iter().any(named_expression) {
            probes.retain(|probe| !named_expression(probe));
        } else if probes.iter().any(named) {
            probes.retain(|probe| !named(probe));
        } else {
            probes.clear();
        }
    }
}

impl AsRef<Probe> for Probe {
    fn as_ref(&self) -> &Probe {
        self
    }
}
