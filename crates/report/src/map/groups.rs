//! Sections added up by file, namespace or crate.

use std::collections::BTreeMap;

use memlens_analysis::statics::{Group, GroupBy, Statics};
use memlens_model::SectionId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::text::Column::{Left, Right};
use crate::text::{Style, Table, Text, count};

/// One section, or an object's sections of one family, and the parts that add up to it.
#[derive(Serialize, JsonSchema)]
pub(super) struct RollUp {
    section: String,
    size: u64,
    parts: Vec<Part>,
}

/// One group's share of a section.
#[derive(Serialize, JsonSchema)]
struct Part {
    /// `named`, `global`, `unknown_file`, `literals`, `others` or `unclaimed`.
    kind: &'static str,
    name: String,
    size: u64,
    /// How many statics and functions it has.
    count: u64,
}

impl RollUp {
    pub fn all(
        statics: &Statics,
        by: GroupBy,
        sections: Option<Vec<SectionId>>,
        top: Option<usize>,
    ) -> Vec<Self> {
        let binary = statics.binary;
        let sections = match (sections, top) {
            (None, Some(_)) => statics.main_sections(),
            (None, None) => {
                binary.each_section().filter(|(_, section)| section.size > 0).map(|(id, _)| id).collect()
            }
            (Some(sections), _) => sections,
        };
        // An object may have a section for each static, such as `.data.counter`.
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for id in sections {
            let section = binary.section(id);
            let stem =
                section.name.match_indices('.').nth(1).map_or(&*section.name, |(at, _)| &section.name[..at]);
            let key = if binary.kind.is_linked() { (id.0, "") } else { (section.role as u32, stem) };
            families.entry(key).or_default().push(id);
        }
        let roll_up = |((_, stem), ids): ((u32, &str), Vec<SectionId>)| Self {
            section: if ids.len() == 1 {
                binary.section(ids[0]).name.to_string()
            } else {
                format!("{stem}*")
            },
            size: ids.iter().map(|&id| binary.section(id).size).fold(0, u64::saturating_add),
            parts: folded(statics.roll_up(&ids, by).into_iter().map(Part::new).collect(), top),
        };
        families.into_iter().map(roll_up).collect()
    }
}

impl Part {
    fn new(part: memlens_analysis::statics::Part) -> Self {
        let (kind, name) = match &part.group {
            Group::Named(name) => ("named", name.as_str()),
            Group::Global => ("global", "(in no namespace)"),
            Group::UnknownFile => ("unknown_file", "(file not known)"),
            Group::Literals => ("literals", "(string literals)"),
            Group::Unclaimed => ("unclaimed", "(unclaimed)"),
        };
        Self { kind, name: name.to_owned(), size: part.size, count: part.count }
    }
}

/// Keeps the `top` largest parts and the unclaimed bytes, and adds up the rest.
fn folded(mut parts: Vec<Part>, top: Option<usize>) -> Vec<Part> {
    let claimed = parts.iter().filter(|part| part.kind != "unclaimed").count();
    if let Some(top) = top.filter(|&top| claimed > top.saturating_add(1)) {
        let rest = &parts[top..claimed];
        let others = Part {
            kind: "others",
            name: format!("({})", count(rest.len() as u64, "other")),
            size: rest.iter().map(|part| part.size).fold(0, u64::saturating_add),
            count: rest.iter().map(|part| part.count).sum(),
        };
        parts.splice(top..claimed, [others]);
    }
    parts
}

pub(super) fn write(text: &mut Text, roll_ups: &[RollUp], all: bool) {
    let named = roll_ups.iter().flat_map(|each| &each.parts).filter(|part| part.kind == "named");
    let root = shared_folder(named.map(|part| part.name.as_str()));
    if !root.is_empty() {
        text.line(Style::Note, &format!("Paths are from {root}")).end_line();
    }
    let mut table = Table::new(&[Right, Right, Right, Left(80)]);
    table.headings(&["bytes", "share", "items"]);
    // A section that nothing claims has nothing to add up.
    for roll_up in roll_ups
        .iter()
        .filter(|each| all || roll_ups.len() == 1 || each.parts.iter().any(|part| part.count > 0))
    {
        table.number(Style::Title, roll_up.size).cell(Style::Plain, "").cell(Style::Plain, "");
        table.cell(Style::Title, &roll_up.section).end_row();
        for part in &roll_up.parts {
            let share = 100.0 * part.size as f64 / roll_up.size as f64;
            table.number(Style::Plain, part.size).cell(Style::Note, &format!("{share:.1}%"));
            match part.count {
                0 => table.cell(Style::Note, ""),
                count => table.number(Style::Note, count),
            };
            let style = if part.kind == "named" { Style::Plain } else { Style::Note };
            table.cell(style, "  ").append(part.name.strip_prefix(root).unwrap_or(&part.name)).end_row();
        }
    }
    table.write(text, 0);
}

/// The folder that all the paths are in, with its last slash. Names without a folder do not count.
fn shared_folder<'p>(paths: impl Iterator<Item = &'p str>) -> &'p str {
    let folder = |path: &'p str| &path[..path.rfind('/').map_or(0, |at| at + 1)];
    let shared = |mut shared: &'p str, path: &'p str| {
        while !path.starts_with(shared) {
            shared = folder(&shared[..shared.len() - 1]);
        }
        shared
    };
    paths
        .map(folder)
        .filter(|folder| !folder.is_empty())
        .reduce(shared)
        .filter(|root| *root != "/")
        .unwrap_or_default()
}
