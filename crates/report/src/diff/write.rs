//! A difference as text, as Markdown and as a page.

use std::io;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{ChangedType, Diff, Resized, Verdict};
use crate::page::Page;
use crate::text::{Column, Style, Table, Text, count, cut, grouped, markdown};
use crate::{Output, Report};

const MAX_NAME: usize = 72;
const MAX_PAGE_ROWS: usize = 2000;
const MARGIN: usize = 10;

/// A difference for a review or a comment.
pub struct Markdown<'d>(pub &'d Diff);

/// A difference as the page's script reads it.
#[derive(Serialize)]
struct Drawn {
    causes: Vec<Box<RawValue>>,
    remarks: Vec<String>,
    tables: Vec<(&'static str, Vec<[String; 5]>)>,
    verdict: String,
}

#[derive(Serialize)]
struct DrawnCause {
    lines: Vec<String>,
    origin: String,
    sizes: String,
    title: String,
    verdict: &'static str,
}

impl Diff {
    /// The outcome in one sentence.
    pub fn verdict(&self) -> String {
        let compared = count(self.compared as u64, "type");
        match self.breaks {
            0 => format!("No layout break; {compared} compared."),
            breaks => format!("{}; {compared} compared.", count(breaks as u64, "layout break")),
        }
    }

    /// The difference as a page.
    pub fn page(&self) -> Page {
        let cause = |each: &ChangedType| {
            let (verdict, title, sizes) = each.heading();
            let origin = each.declared.as_ref().map(crate::Place::short).unwrap_or_default();
            to_raw_value(&DrawnCause { lines: each.lines(self.top), origin, sizes, title, verdict })
                .expect("it has only strings")
        };
        let table = |(title, rows): (_, &[Resized])| {
            (title, rows.iter().take(MAX_PAGE_ROWS).map(Resized::cells).collect::<Vec<_>>())
        };
        let cut_short = self.tables().filter(|(_, rows)| rows.len() > MAX_PAGE_ROWS);
        let remarks = [format!("From {} to {}.", self.old.name, self.new.name)]
            .into_iter()
            .chain(self.remarks())
            .chain(cut_short.map(|(title, rows)| {
                format!(
                    "{title}: the {MAX_PAGE_ROWS} largest of {} changes; --json has them all.",
                    rows.len()
                )
            }));
        let mut page = Page::new(self.new.clone(), usize::MAX);
        let (causes, tables): (Vec<_>, Vec<_>) =
            (self.types.par_iter().map(cause).collect(), self.tables().map(table).collect());
        page.add("diff", &Drawn { causes, remarks: remarks.collect(), tables, verdict: self.verdict() });
        page
    }

    fn tables(&self) -> impl Iterator<Item = (&'static str, &[Resized])> {
        [("Sections", &self.sections[..]), ("Statics", &self.statics), ("Frames", &self.frames)]
            .into_iter()
            .filter(|(_, rows)| !rows.is_empty())
    }

    /// The lines that close the report.
    fn remarks(&self) -> impl Iterator<Item = String> {
        let sides = [("New types", &self.added_types), ("Types that are gone", &self.removed_types)];
        let sides = sides.into_iter().filter(|(_, names)| !names.is_empty());
        sides
            .map(|(what, names)| {
                format!("{what}: {}", first_few(names.iter().map(|name| cut(name, MAX_NAME)), self.top))
            })
            .chain(self.notes.clone())
    }
}

impl ChangedType {
    fn heading(&self) -> (&'static str, String, String) {
        let verdict = match self.verdict {
            Verdict::Break => "BREAK",
            Verdict::Accepted => "accepted",
            Verdict::Compatible => "fine",
        };
        let sizes = match self.old_size == self.new_size {
            true => count(self.new_size, "byte"),
            false => format!("{} -> {} bytes", grouped(self.old_size), grouped(self.new_size)),
        };
        (verdict, format!("{} {}", self.kind, self.label), sizes)
    }

    /// What changed, then what follows from it.
    fn lines(&self, top: usize) -> Vec<String> {
        let mut lines: Vec<_> = self.changes.iter().take(top).cloned().collect();
        lines.extend(
            (self.changes.len() > top).then(|| format!("and {} more changes", self.changes.len() - top)),
        );
        let effects =
            self.types.iter().map(|each| ("", each)).chain(self.statics.iter().map(|each| ("", each)));
        let effects: Vec<_> = effects.chain(self.frames.iter().map(|each| ("the frame of ", each))).collect();
        for (verb, sign) in [("grows", 1), ("shrinks", -1), ("affects", 0)] {
            let phrases =
                effects.iter().filter(|(_, each)| each.growth().signum() == sign).map(|(prefix, each)| {
                    let section =
                        each.section.as_ref().map(|section| format!(" ({section})")).unwrap_or_default();
                    let all = grouped(each.growth().unsigned_abs() as u64);
                    let amount = match each.share {
                        _ if sign == 0 => String::new(),
                        Some(share) => format!(" by {} of its {all}", grouped(share.unsigned_abs())),
                        None => format!(" by {all}"),
                    };
                    format!("{prefix}{}{section}{amount}", cut(&each.name, MAX_NAME))
                });
            lines.extend(
                Some(first_few(phrases, top))
                    .filter(|list| !list.is_empty())
                    .map(|list| format!("{verb}: {list}")),
            );
        }
        lines
    }
}

impl Resized {
    fn growth(&self) -> i128 {
        i128::from(self.new_size.unwrap_or(0)) - i128::from(self.old_size.unwrap_or(0))
    }

    /// The change, both sizes, the name, and the section.
    fn cells(&self) -> [String; 5] {
        let size = |size: Option<u64>| size.map_or_else(|| "-".into(), grouped);
        let sign = if self.growth() < 0 { "-" } else { "+" };
        let sections: Vec<&str> =
            [&self.old_section, &self.section].into_iter().flatten().map(String::as_str).collect();
        let growth = sign.to_owned() + &grouped(self.growth().unsigned_abs() as u64);
        [growth, size(self.old_size), size(self.new_size), cut(&self.name, MAX_NAME), sections.join(" -> ")]
    }
}

fn first_few(items: impl Iterator<Item = String>, top: usize) -> String {
    let mut items: Vec<_> = items.collect();
    if let Some(more @ 1..) = items.len().checked_sub(top) {
        items.truncate(top);
        items.push(format!("and {} more", grouped(more as u64)));
    }
    items.join(", ")
}

fn more_rows(rows: &[Resized], top: usize) -> Option<String> {
    rows.len()
        .checked_sub(top)
        .filter(|more| *more > 0)
        .map(|more| format!("{} more; --all lists them", grouped(more as u64)))
}

impl Report for Diff {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| {
            self.old.write_compilation(text);
            self.new.write_compilation(text);
        })?;
        out.text_of_each(&self.types, |text, each| write_cause(text, each, self.top))?;
        out.text(|text| {
            for (title, rows) in self.tables() {
                let mut table = Table::new(&[
                    Column::Right,
                    Column::Right,
                    Column::Right,
                    Column::Left(48),
                    Column::Left(0),
                ]);
                table.headings(&["change", "old", "new"]);
                for row in rows.iter().take(self.top) {
                    let styles = [Style::Value, Style::Plain, Style::Plain, Style::Plain, Style::Note];
                    row.cells()
                        .iter()
                        .zip(styles)
                        .fold(&mut table, |table, (cell, style)| table.cell(style, cell))
                        .end_row();
                }
                table.write(text.line(Style::Title, title), 2);
                more_rows(rows, self.top).inspect(|more| _ = text.pad(2).line(Style::Note, more));
                text.end_line();
            }
            self.remarks().for_each(|remark| _ = text.line(Style::Note, &remark));
            text.line(if self.breaks > 0 { Style::Warning } else { Style::Title }, &self.verdict());
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}

fn write_cause(text: &mut Text, each: &ChangedType, top: usize) {
    let (verdict, title, sizes) = each.heading();
    text.add(if each.verdict == Verdict::Break { Style::Warning } else { Style::Note }, verdict)
        .pad(MARGIN - verdict.len());
    text.add(Style::Title, &title).pad(3).plain(&sizes);
    each.declared.as_ref().inspect(|place| _ = text.pad(3).add(Style::Note, &place.short()));
    text.end_line();
    for line in each.lines(top) {
        text.pad(MARGIN).line(Style::Plain, &line);
    }
    text.end_line();
}

impl Report for Markdown<'_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        let diff = self.0;
        let mut lines = vec![format!("### {}", diff.verdict()), String::new()];
        lines.extend([
            format!("From {} to {}.", markdown(&diff.old.name), markdown(&diff.new.name)),
            String::new(),
        ]);
        for each in &diff.types {
            let (verdict, title, sizes) = each.heading();
            lines.push(format!("- **{verdict}** {}, {}", markdown(&title), markdown(&sizes)));
            lines.extend(each.lines(diff.top).iter().map(|line| format!("  - {}", markdown(line))));
        }
        for (title, rows) in diff.tables() {
            lines.extend([
                String::new(),
                format!("| Change | Old | New | {title} | |"),
                "|--:|--:|--:|---|---|".into(),
            ]);
            lines.extend(
                rows.iter()
                    .take(diff.top)
                    .map(|row| format!("| {} |", row.cells().map(|cell| markdown(&cell)).join(" | "))),
            );
            lines.extend(more_rows(rows, diff.top).map(|more| format!("| | | | {more} | |")));
        }
        lines.extend(diff.remarks().flat_map(|remark| [String::new(), markdown(&remark)]));
        out.text(|text| lines.iter().for_each(|line| _ = text.line(Style::Plain, line)))
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        self.0.write_json(out)
    }
}
