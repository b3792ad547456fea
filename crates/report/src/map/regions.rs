//! The regions of a linker script, and how full they are.

use memlens_analysis::regions;
use memlens_model::Binary;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Hex, Map};
use crate::text::{Column, Style, Table, Text, grouped};

/// How many of a region's sections its row names.
const NAMED_SECTIONS: usize = 4;

/// A region of the linker script's `MEMORY`.
#[derive(Serialize, JsonSchema)]
pub(super) struct Region {
    name: String,
    origin: Hex,
    used: u64,
    size: u64,
    sections: Vec<Share>,
}

/// What a section takes of a region.
#[derive(Serialize, JsonSchema)]
struct Share {
    name: String,
    size: u64,
    /// Whether only its initial values are here.
    initial_values: bool,
}

impl Map<'_> {
    /// Adds the regions that hold a binary's sections.
    pub fn add_regions(&mut self, binary: &Binary, regions: &[regions::Region]) {
        let share = |&(id, initial_values): &(_, bool)| {
            let section = binary.section(id);
            Share { name: section.name.to_string(), size: section.size, initial_values }
        };
        self.regions.extend(regions.iter().map(|region| Region {
            name: region.name.clone(),
            origin: Hex(region.origin.0),
            used: region.used,
            size: region.size,
            sections: region.sections.iter().map(share).collect(),
        }));
    }
}

pub(super) fn write(text: &mut Text, regions: &[Region]) {
    use Column::{Left, Right};
    if regions.is_empty() {
        return;
    }
    let mut table = Table::new(&[Left(24), Right, Right, Right, Right, Right, Left(0)]);
    table.headings(&["region", "origin", "used", "size", "full", "free", "largest sections"]);
    for region in regions {
        let style = if region.used > region.size { Style::Warning } else { Style::Plain };
        let full =
            (region.size > 0).then(|| format!("{:.1}%", 100.0 * region.used as f64 / region.size as f64));
        let free = region.size.checked_sub(region.used);
        let mut shares: Vec<_> = region.sections.iter().collect();
        shares.sort_by_key(|share| std::cmp::Reverse(share.size));
        let name = |share: &&Share| {
            let what = if share.initial_values { "values of " } else { "" };
            format!("{what}{} {}", share.name, grouped(share.size))
        };
        let names: Vec<_> = shares.iter().take(NAMED_SECTIONS).map(name).collect();
        table.cell(Style::Plain, &region.name).cell(Style::Note, &region.origin.to_string());
        table
            .number(style, region.used)
            .number(Style::Plain, region.size)
            .cell(style, &full.unwrap_or_default());
        table.cell(
            style,
            &free.map_or_else(|| format!("{} over", grouped(region.used - region.size)), grouped),
        );
        table.cell(Style::Note, &names.join(", ")).end_row();
    }
    text.end_line().line(Style::Title, "Memory regions");
    table.write(text, 2);
}
