//! Many types at one line each.

use memlens_analysis::ownership::Owner;

use super::TypeReport;
use super::text::{number_label, origin, range_label, title};
use crate::text::{Column, Style, Table, Text, cut, grouped};

/// A longer name is cut in a ranking; `layout NAME` shows it whole.
const MAX_TITLE: usize = 72;

/// Writes types in their order, with a line wherever they stop being the program's own.
pub fn write_ranking(text: &mut Text, types: &[TypeReport]) {
    let mut table = Table::new(&[Column::Right, Column::Right, Column::Left(MAX_TITLE), Column::Left(0)]);
    table.headings(&["bytes", "padding", "type"]);
    let mut owner = Owner::Own;
    for report in types {
        if std::mem::replace(&mut owner, report.owner) != report.owner {
            let group = if owner == Owner::Dependency {
                "from dependencies"
            } else {
                "from the standard library and the system"
            };
            table.cell(Style::Note, "").cell(Style::Note, "").cell(Style::Note, group).end_row();
        }
        let title = cut(&title(report), MAX_TITLE);
        let wasted = if report.wasted_bits < 8 { String::new() } else { grouped(report.wasted_bits / 8) };
        table.cell(Style::Plain, &number_label(report.size)).cell(Style::Padding, &wasted);
        table.cell(Style::Type, &title).cell(Style::Note, &origin(report)).end_row();
    }
    table.write(text, 2);
}

/// Writes scalars and pointers side by side.
pub fn write_scalars(text: &mut Text, types: &[TypeReport]) {
    let mut table = Table::new(&[Column::Left(40), Column::Right, Column::Right, Column::Left(0)]);
    table.headings(&["type", "size", "align", "range"]);
    for report in types {
        let variable = report.variable.as_ref().map_or_else(String::new, |variable| format!("{variable}: "));
        let name = report.typedef.clone().unwrap_or_else(|| title(report));
        table.cell(Style::Type, &variable).append(name.trim_start_matches("struct "));
        table.cell(Style::Plain, &number_label(report.size)).cell(Style::Plain, &number_label(report.align));
        table.cell(Style::Value, &report.range.as_deref().map(range_label).unwrap_or_default()).end_row();
    }
    table.write(text, 2);
}
