//! The report of `memlens map`: segments, sections and statics.

mod brief;
mod details;
mod groups;
mod listing;
pub mod page;
mod regions;
mod sections;
mod variable;
mod wording;

use std::io;

use memlens_analysis::statics::{GroupBy, Static, Statics};
use memlens_model::{Contents, Role, SectionId};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

pub use self::brief::Brief;
use self::groups::RollUp;
use self::sections::Memory;
use self::variable::Variable;
use crate::text::{Style, Text, count};
use crate::{Input, Output, Report};

/// The lengths at which values are cut short in a row, and when they have lines of their own.
const ROW_VALUE: usize = 40;
const WIDE_ROW_VALUE: usize = 72;
const WHOLE_VALUE: usize = 2000;

/// Up to this many matches are each shown in detail.
const MAX_DETAILED: usize = 4;

/// Where a program's statics are.
#[derive(Serialize, JsonSchema)]
pub struct Map<'a> {
    input: Input,
    #[serde(flatten)]
    memory: Memory<'a>,
    /// Whether the statics have types, or come from symbols alone.
    debug_info: bool,
    /// Whether the file holds only debug info, and so no initial values.
    lacks_contents: bool,
    #[serde(flatten)]
    totals: Totals,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<RollUp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    regions: Vec<regions::Region>,
    #[serde(skip)]
    #[schemars(!skip)]
    variables: Vec<Variable<'a>>,
    #[serde(skip)]
    view: View,
}

/// How many statics the program has, listed or not.
#[derive(Serialize, JsonSchema)]
struct Totals {
    /// How many statics the program has, listed or not.
    variable_count: u64,
    /// How many literals it has, listed or not.
    literal_count: u64,
}

enum View {
    /// The first `own` variables are the program's own, if they are ranked apart from the rest.
    Largest {
        own: usize,
    },
    Own,
    All,
    Matches,
    /// The largest of so many matches.
    LargestMatches(usize),
    Details,
    Groups {
        all: bool,
    },
}

/// A number that JSON holds as a hex string.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(with = "String")]
struct Hex(u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl std::fmt::Display for Hex {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl<'a> Map<'a> {
    /// One screen: the main sections and the `top` largest statics.
    pub fn largest(input: Input, statics: &'a Statics, top: usize) -> Self {
        let (own, others) = statics.largest(top);
        let chosen = [&own[..], &others].concat();
        Self::new(
            input,
            statics,
            View::Largest { own: own.len() },
            Variable::all(statics, &chosen, ROW_VALUE),
        )
    }

    /// The main sections, and the statics that the user's source declares.
    pub fn own(input: Input, statics: &'a Statics, own: &[&'a Static]) -> Self {
        Self::new(input, statics, View::Own, Variable::all(statics, own, ROW_VALUE))
    }

    /// Every section and every static.
    pub fn all(input: Input, statics: &'a Statics) -> Self {
        let chosen: Vec<_> = statics.all().iter().collect();
        Self::new(input, statics, View::All, Variable::all(statics, &chosen, WIDE_ROW_VALUE))
    }

    /// Some statics that were asked for: a few in detail, or many by section.
    pub fn matches(input: Input, statics: &'a Statics, chosen: &[&'a Static]) -> Self {
        if chosen.len() > MAX_DETAILED {
            return Self::new(input, statics, View::Matches, Variable::all(statics, chosen, WIDE_ROW_VALUE));
        }
        let mut variables = Variable::all(statics, chosen, WHOLE_VALUE);
        variables.iter_mut().zip(chosen).for_each(|(variable, each)| variable.add_bytes(statics, each));
        Self::new(input, statics, View::Details, variables)
    }

    /// The `top` largest of some statics that were asked for.
    pub fn largest_matches(input: Input, statics: &'a Statics, chosen: &[&'a Static], top: usize) -> Self {
        let mut ranked = chosen.to_vec();
        ranked.sort_by_key(|each| std::cmp::Reverse(each.extent.size));
        ranked.truncate(top);
        Self::new(
            input,
            statics,
            View::LargestMatches(chosen.len()),
            Variable::all(statics, &ranked, ROW_VALUE),
        )
    }

    /// The bytes of each section, added up by file, namespace or crate.
    ///
    /// Without `sections` it covers the main ones. `top` bounds the rows of each, and lifting it shows every section.
    pub fn groups(
        input: Input,
        statics: &'a Statics,
        by: GroupBy,
        sections: Option<Vec<SectionId>>,
        top: Option<usize>,
    ) -> Self {
        let mut map = Self::new(input, statics, View::Groups { all: top.is_none() }, Vec::new());
        map.groups = RollUp::all(statics, by, sections, top);
        map
    }

    /// Whether it has no statics or groups to show.
    pub fn is_empty(&self) -> bool {
        self.variables.is_empty() && self.groups.is_empty()
    }

    fn new(input: Input, statics: &'a Statics, view: View, variables: Vec<Variable<'a>>) -> Self {
        let literal_count = statics.all().iter().filter(|each| each.is_literal()).count() as u64;
        Self {
            input,
            memory: Memory::new(statics),
            debug_info: statics.has_debug_info(),
            lacks_contents: statics.binary.sections.iter().any(|section| {
                matches!((section.role, section.contents), (Role::Code | Role::Data, Contents::Unknown))
            }),
            totals: Totals { variable_count: statics.all().len() as u64 - literal_count, literal_count },
            groups: Vec::new(),
            regions: Vec::new(),
            variables,
            view,
        }
    }

    fn write_head(&self, text: &mut Text) {
        let kind = self.memory.binary_kind;
        let what = wording::kind(kind).1;
        if self.input.command.is_some() {
            text.plain(if what.starts_with(['e', 'o']) { "Built as an " } else { "Built as a " });
            text.line(Style::Title, what);
        } else {
            text.add(Style::Title, &self.input.name)
                .pad(3)
                .plain(&format!("{what} for {}", self.input.target));
            text.end_line();
        }
        text.line(Style::Note, self.memory.of_addresses).end_line();
        self.memory.write(text, matches!(self.view, View::All));
    }

    fn write_largest(&self, text: &mut Text, own: usize) {
        let Totals { variable_count, literal_count } = self.totals;
        let (own, others) = self.variables.split_at(own);
        let of_all = format!("Largest of {}", count(variable_count, "static"));
        let lists = [
            ("Largest of the program's own statics", own),
            (if own.is_empty() { &of_all } else { "Largest of the others" }, others),
        ];
        for (title, variables) in lists.into_iter().filter(|(_, variables)| !variables.is_empty()) {
            text.end_line().line(Style::Title, title);
            listing::write_ranked(text, variables);
        }
        text.end_line();
        match variable_count + literal_count {
            0 => text.line(Style::Note, "No symbol names a static."),
            _ => text.line(
                Style::Note,
                &format!(
                    "--all lists {} and {}; --by file, namespace or crate adds them up.",
                    count(variable_count, "static"),
                    count(literal_count, "string literal")
                ),
            ),
        };
    }

    fn write_foot(&self, text: &mut Text) {
        regions::write(text, &self.regions);
        if matches!(self.view, View::Own) {
            if self.variables.is_empty() {
                text.end_line().plain("The source defines no static that the compiler kept.");
                text.end_line();
            }
            text.end_line().line(Style::Note, wording::NOT_IN_THE_FILE);
        }
        if self.lacks_contents && !self.variables.is_empty() {
            text.end_line().line(Style::Warning, wording::ONLY_DEBUG_INFO);
        }
        if !self.debug_info {
            text.end_line().line(Style::Warning, wording::NO_DEBUG_INFO);
        }
    }
}

impl Report for Map<'_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            self.input.write_compilation(text);
            match self.view {
                View::Largest { own } => {
                    self.write_head(text);
                    self.write_largest(text, own);
                }
                View::Own | View::All => self.write_head(text),
                View::Matches => _ = text.line(Style::Note, self.memory.of_addresses),
                View::LargestMatches(total) => {
                    text.line(Style::Note, self.memory.of_addresses).end_line();
                    text.line(
                        Style::Title,
                        &format!("Largest of {}", count(total as u64, "matching static")),
                    );
                    listing::write_ranked(text, &self.variables);
                }
                View::Details => details::write(text, &self.memory, &self.variables),
                View::Groups { all } => groups::write(text, &self.groups, all),
            }
        })?;
        let purpose = match self.view {
            View::Own => Some(listing::Purpose::Teach),
            View::All => Some(listing::Purpose::Account),
            View::Matches => Some(listing::Purpose::Find),
            _ => None,
        };
        if let Some(purpose) = purpose {
            listing::write_by_section(out, &self.memory, &self.variables, purpose)?;
        }
        out.text(|text| self.write_foot(text))
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json_with_list(self, "variables", &self.variables)
    }
}
