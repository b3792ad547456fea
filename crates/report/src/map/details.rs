//! Everything about one static.

use memlens_model::Role;

use super::sections::Memory;
use super::variable::Variable;
use super::wording;
use crate::text::{Style, Text, count};

const LABEL_WIDTH: usize = 9;
const LINE_WIDTH: usize = 96;
const BYTES_PER_LINE: usize = 16;

pub(super) fn write(text: &mut Text, memory: &Memory, variables: &[Variable]) {
    for (index, variable) in variables.iter().enumerate() {
        if index > 0 {
            text.end_line();
        }
        text.add(Style::Title, &variable.path()).pad(3);
        if variable.ty.is_some() || variable.is_literal() {
            text.add(Style::Type, &variable.short_type()).pad(3);
        }
        text.plain(if variable.size_is_bound { "at most " } else { "" }).plain(&count(variable.size, "byte"));
        if let Some(place) = &variable.declared {
            text.pad(3).add(Style::Note, &place.short());
        }
        text.end_line();
        write_place(text, memory, variable);
        write_contents(text, variable);
    }
}

fn label<'t>(text: &'t mut Text, label: &str) -> &'t mut Text {
    text.pad(2).add(Style::Note, label).pad(LABEL_WIDTH - label.len())
}

fn write_place(text: &mut Text, memory: &Memory, variable: &Variable) {
    let section = memory.section(variable.section_id);
    label(text, "section").plain(&format!("{} ({}): ", section.name, section.permissions));
    text.plain(wording::reason(variable.reason)).end_line();
    if let Some(member) = variable.member {
        label(text, "member").plain(member).end_line();
    }
    if let Some(address) = variable.address {
        let meaning = match section.role {
            Role::PerCpu => "from a base that each CPU has for itself",
            _ => memory.of_an_address,
        };
        label(text, "address").add(Style::Note, &address.to_string()).plain(", ").plain(meaning).end_line();
    } else if let Some(offset) = variable.thread_offset {
        label(text, "address").plain("differs for each thread: ").add(Style::Note, &format!("{offset:#x}"));
        text.plain(" from the start of its block of thread-locals").end_line();
    }
    if let Some(other) = &variable.shares {
        label(text, "shares")
            .plain(&format!("the bytes of {other}, under which they are counted"))
            .end_line();
    }
    if let Some(function) = variable.function {
        label(text, "scope")
            .plain(&format!("only {function} can name it, but it outlives each call"))
            .end_line();
    }
    if let Some(symbol) = variable.symbol {
        let reach = if variable.global { "global" } else { "local" };
        label(text, "symbol").plain(&format!("{symbol} ({reach})")).end_line();
    }
    if let Some(place) = &variable.declared {
        label(text, "file").plain(&place.file).end_line();
    }
}

fn write_contents(text: &mut Text, variable: &Variable) {
    let Some(value) = &variable.value else {
        label(text, "value").line(Style::Note, "not in this file");
        return;
    };
    for (index, line) in wrapped(value).into_iter().enumerate() {
        label(text, if index == 0 { "value" } else { "" }).line(Style::Value, line);
    }
    // Without a type, the value is the bytes already.
    let Some(bytes) =
        variable.bytes.as_ref().filter(|bytes| variable.ty.is_some() && bytes.contains(|digit| digit != '0'))
    else {
        return;
    };
    let pairs: Vec<_> = (0..bytes.len()).step_by(2).map(|at| &bytes[at..at + 2]).collect();
    let lines = pairs.chunks(BYTES_PER_LINE);
    let last = lines.len() - 1;
    for (index, line) in lines.enumerate() {
        let more = if index == last && (pairs.len() as u64) < variable.size { " …" } else { "" };
        label(text, if index == 0 { "bytes" } else { "" }).plain(&line.join(" ")).plain(more).end_line();
    }
}

/// Breaks a value into lines after commas.
fn wrapped(mut value: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    while value.len() > LINE_WIDTH {
        let mut breaks = value.match_indices(", ").map(|(at, _)| at + 1).peekable();
        let first = breaks.peek().copied();
        let Some(end) = breaks.take_while(|&at| at <= LINE_WIDTH).last().or(first) else { break };
        lines.push(&value[..end]);
        value = &value[end + 1..];
    }
    lines.push(value);
    lines
}
