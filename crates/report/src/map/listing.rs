//! Statics as rows: by section, or ranked.

use std::borrow::Cow;
use std::io;

use memlens_analysis::statics::Reason;

use super::sections::{Memory, Section};
use super::variable::Variable;
use super::wording;
use crate::text::Column::{Left, Right};
use crate::text::{Column, Style, Table, Text, count};
use crate::{Output, Place};

const COLUMNS: [Column; 7] = [Right, Right, Left(40), Left(32), Left(48), Left(32), Left(40)];

/// The longest name or type in a ranked list, which must fit a screen.
const MAX_RANKED_NAME: usize = 44;

/// What a listing is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// To explain the statics of one source.
    Teach,
    /// To account for every byte.
    Account,
    /// To show what matched.
    Find,
}

pub(super) fn write_by_section(
    out: &mut Output<'_>,
    memory: &Memory,
    variables: &[Variable],
    purpose: Purpose,
) -> io::Result<()> {
    let folders = has_several_folders(variables);
    for variables in variables.chunk_by(|a, b| a.section_id == b.section_id) {
        let section = memory.section(variables[0].section_id);
        let mut table = Table::new(&COLUMNS);
        for variable in variables {
            add_row(&mut table, variable, folders, purpose);
        }
        if purpose != Purpose::Find {
            add_remainder(&mut table, section, variables);
        }
        out.text(|text| {
            text.end_line().add(Style::Title, section.name).in_member(section.member);
            text.pad(3).plain(&count(section.memory_size, "byte"));
            let reason = match Reason::usual(section.role) {
                Reason::Initialised if section.file_size < section.memory_size => wording::PARTLY_STORED,
                usual => wording::reason(usual),
            };
            text.pad(3).line(Style::Note, reason);
            table.write(text, 2);
        })?;
    }
    Ok(())
}

fn add_row(table: &mut Table, variable: &Variable, folders: bool, purpose: Purpose) {
    table.cell(Style::Note, &variable.place()).number(Style::Plain, variable.size);
    if variable.is_literal() {
        table
            .cell(Style::Value, &variable.name)
            .cell(Style::Note, &variable.short_type())
            .cell(Style::Plain, "");
    } else {
        table.cell(Style::Plain, &variable.path()).cell(Style::Type, &variable.short_type());
        table.cell(Style::Value, variable.value.as_deref().unwrap_or_default());
    }
    table
        .cell(Style::Note, &variable.declared.as_ref().map(|place| line(place, folders)).unwrap_or_default());
    match (&variable.shares, wording::exception(variable.reason)) {
        (Some(other), _) => table.cell(Style::Note, "shares the bytes of ").append(other),
        (None, "") if variable.size_is_bound => table.cell(Style::Note, "up to the next symbol"),
        (None, "") if purpose == Purpose::Teach && variable.function.is_some() && !variable.is_literal() => {
            table.cell(Style::Note, "outlives each call")
        }
        (None, exception) => table.cell(Style::Note, exception),
    };
    table.end_row();
}

/// Adds the rows that make the listing add up to the section.
fn add_remainder(table: &mut Table, section: &Section, variables: &[Variable]) {
    let listed = variables.iter().map(|variable| variable.cost).fold(0, u64::saturating_add);
    let unlisted = [listed, section.code_size, section.unclaimed]
        .into_iter()
        .fold(section.memory_size, u64::saturating_sub);
    for (size, what) in [
        (section.code_size, "(functions)"),
        (unlisted, "(statics of libraries and start-up code)"),
        (section.unclaimed, "(unclaimed: alignment, or data without a name)"),
    ] {
        if size > 0 {
            table.cell(Style::Note, "").number(Style::Note, size).cell(Style::Note, what).end_row();
        }
    }
}

pub(super) fn write_ranked(text: &mut Text, variables: &[Variable]) {
    let folders = has_several_folders(variables);
    let mut table = Table::new(&[
        Right,
        Left(MAX_RANKED_NAME),
        Left(MAX_RANKED_NAME),
        Left(24),
        Right,
        Left(40),
        Left(40),
    ]);
    for variable in variables {
        table.number(Style::Plain, variable.size).cell(Style::Plain, &elided(&variable.path()));
        table
            .cell(Style::Type, &elided(&variable.short_type()))
            .cell(Style::Plain, &elided(variable.section));
        table.cell(Style::Note, &variable.place());
        table.cell(
            Style::Note,
            &variable.declared.as_ref().map(|place| line(place, folders)).unwrap_or_default(),
        );
        if let Some(member) = variable.member {
            table.cell(Style::Note, "in ").append(member);
        }
        table.end_row();
    }
    table.write(text, 2);
}

/// A long name without its middle, since both ends tell.
fn elided(name: &str) -> Cow<'_, str> {
    let length = name.chars().count();
    if length <= MAX_RANKED_NAME {
        return name.into();
    }
    let half = MAX_RANKED_NAME / 2;
    name.chars()
        .take(half - 1)
        .chain(['…'])
        .chain(name.chars().skip(length - half))
        .collect::<String>()
        .into()
}

fn has_several_folders(variables: &[Variable]) -> bool {
    let mut folders =
        variables.iter().filter_map(|variable| Some(variable.declared.as_ref()?.file.rsplit_once('/')?.0));
    folders.next().is_some_and(|first| folders.any(|folder| folder != first))
}

/// A file and line, with the file's folder if that helps: large programs have many files of one name.
fn line(place: &Place, with_folder: bool) -> String {
    match place.file.rsplit('/').nth(1).filter(|folder| with_folder && !folder.starts_with('.')) {
        Some(folder) => [folder, "/", &place.short()].concat(),
        None => place.short(),
    }
}
