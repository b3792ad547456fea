//! The map's share of the one-screen overview.

use std::cmp::Reverse;

use memlens_analysis::statics::{Static, Statics};
use schemars::JsonSchema;
use serde::Serialize;

use super::sections::Memory;
use super::variable::Variable;
use super::{ROW_VALUE, listing, wording};
use crate::text::{Style, Text};

/// A program's sections and its largest statics, with the JSON keys of the whole map.
#[derive(Serialize, JsonSchema)]
pub struct Brief<'a> {
    #[serde(flatten)]
    memory: Memory<'a>,
    variables: Vec<Variable<'a>>,
}

impl<'a> Brief<'a> {
    /// Keeps the `top` largest of the user's `own` statics, or without those, of the whole program's.
    pub fn new(statics: &'a Statics, own: Option<Vec<&'a Static>>, top: usize) -> Self {
        let mut chosen = own.unwrap_or_else(|| <[_; 2]>::from(statics.largest(top)).concat());
        chosen.retain(|each| !each.is_literal());
        chosen.sort_by_key(|each| Reverse(each.extent.size));
        chosen.truncate(top);
        Self { memory: Memory::new(statics), variables: Variable::all(statics, &chosen, ROW_VALUE) }
    }

    /// What sort of file it is, such as `shared library`.
    pub fn kind(&self) -> &'static str {
        wording::kind(self.memory.binary_kind).1
    }

    /// Writes a table of up to `top` main sections, then the statics under a heading, if there are any.
    pub fn write(&self, text: &mut Text, top: usize) {
        self.memory.write_main(text, top);
        if !self.variables.is_empty() {
            text.end_line().line(Style::Title, "Largest statics");
            listing::write_ranked(text, &self.variables);
        }
    }
}
