//! Stack depths for people.

use super::{Cause, Nested, Root, Stacks, Step};
use crate::text::{Column, Style, Table, Text, count, cut, grouped};

/// Where a path is folded, and where its names are cut short.
const PATH_WIDTH: usize = 72;
const NAME_WIDTH: usize = 60;

/// How much of each root is shown unless all is asked for.
const MOST_STEPS: usize = 12;
const MOST_NAMED_CAUSES: usize = 3;
const MOST_CAUSES: usize = 40;

pub(super) fn write(text: &mut Text, stacks: &Stacks) {
    stacks.input.write_compilation(text);
    let mut table = Table::new(&[Column::Left(NAME_WIDTH), Column::Left(8), Column::Right, Column::Left(0)]);
    table.headings(&["root", "", "bytes", "deepest path, with the bytes that each function adds"]);
    stacks.roots.iter().for_each(|root| add_root(&mut table, root, stacks));
    table.write(text, 0);
    if let more @ 1.. = stacks.root_count - stacks.roots.len() {
        text.line(Style::Note, &format!("--all lists {}.", count(more as u64, "more root")));
    }
    if let Some(nested) = &stacks.nested {
        write_nested(text, nested);
    }
    let shown = if stacks.in_full { usize::MAX } else { MOST_CAUSES }.min(stacks.causes.len());
    write_causes(text, &stacks.causes[..shown]);
    if shown < stacks.causes.len() {
        text.line(
            Style::Note,
            &format!("--all lists {}.", count((stacks.causes.len() - shown) as u64, "more cause")),
        );
    }
}

fn add_root(table: &mut Table, root: &Root, stacks: &Stacks) {
    let member = root.member.as_ref().map(|member| format!(" in {member}")).unwrap_or_default();
    table.cell(Style::Title, &cut(&[&*root.function, &member].concat(), NAME_WIDTH));
    table.cell(Style::Note, if matches!(root.kind, "named" | "uncalled") { "" } else { root.kind });
    let mut lines = fold(root, if stacks.in_full { usize::MAX } else { MOST_STEPS });
    if root.bounded {
        table.number(Style::Plain, root.depth);
    } else {
        let mut reasons: Vec<_> =
            root.causes.iter().map(|&cause| &stacks.causes[cause].message).cloned().collect();
        if reasons.len() > MOST_NAMED_CAUSES {
            let others = count((reasons.len() + 1 - MOST_NAMED_CAUSES) as u64, "other cause");
            reasons.truncate(MOST_NAMED_CAUSES - 1);
            reasons.push(format!("and {}{others}", if root.more_causes { "over " } else { "" }));
        }
        table.cell(Style::Warning, "unbounded");
        lines[0] = format!("{} known: {}", grouped(root.depth), lines[0]);
        lines.splice(..0, reasons.iter().map(|reason| cut(reason, 2 * PATH_WIDTH)));
    }
    for (index, line) in lines.iter().enumerate() {
        if index > 0 {
            table.cell(Style::Plain, "").cell(Style::Plain, "").cell(Style::Plain, "");
        }
        table.cell(Style::Plain, line).end_row();
    }
}

/// A root's path in lines, with at most `limit` functions.
fn fold(root: &Root, limit: usize) -> Vec<String> {
    let word = |(name, step): (&String, &Step)| {
        let repeated = (step.repeated > 0).then(|| format!(" (+{} recursing)", grouped(step.repeated)));
        let maybe = if step.maybe { "maybe " } else { "" };
        let table = step.table.as_ref().map(|table| format!(" ({maybe}through {})", cut(table, NAME_WIDTH)));
        let (name, bytes) = (cut(name, NAME_WIDTH), grouped(step.bytes));
        format!("{name} {bytes}{}{}", repeated.unwrap_or_default(), table.unwrap_or_default())
    };
    let mut words: Vec<_> = root.path.iter().zip(&root.steps).take(limit).map(word).collect();
    words.extend(
        root.path.len().checked_sub(limit).filter(|&more| more > 0).map(|more| format!("{more} more")),
    );
    let mut lines = Vec::<String>::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < PATH_WIDTH => line.extend([" > ", &word]),
            Some(_) => lines.push(format!("  > {word}")),
            None => lines.push(word),
        }
    }
    lines
}

fn write_nested(text: &mut Text, nested: &Nested) {
    text.end_line().add(Style::Title, "With handlers nested: ");
    match nested.bounded {
        true => text.line(Style::Title, &count(nested.depth, "byte")),
        false => text.line(Style::Warning, &format!("unbounded, {} known", count(nested.depth, "byte"))),
    };
    let (base, depth) = &nested.base;
    let sum = format!(
        "{base} {} + {} {} + {} of {}{}",
        grouped(*depth),
        count(nested.handlers, "handler"),
        grouped(nested.handler_depth),
        count(nested.handlers, "exception frame"),
        nested.exception_frame,
        if nested.floating_point { ", with the FPU's registers" } else { "" },
    );
    text.pad(2).line(Style::Plain, &sum);
    text.pad(2).line(
        Style::Note,
        "Each handler may interrupt all others, unless [stack.priority] gives them one priority.",
    );
}

fn write_causes(text: &mut Text, causes: &[Cause]) {
    if causes.is_empty() {
        return;
    }
    let mut causes: Vec<_> = causes.iter().collect();
    causes.sort_by_key(|cause| (cause.table, &cause.line));
    causes.dedup_by_key(|cause| (cause.table, &cause.line));
    let mut table = Table::new(&[Column::Left(48), Column::Left(0)]);
    for group in causes.chunk_by(|a, b| a.table == b.table) {
        table.cell(Style::Title, &format!("[{}]", group[0].table)).end_line();
        for cause in group {
            let what = cause.message.strip_prefix(&cause.function).unwrap_or_default();
            let at = cause.at.as_ref().map(|place| format!(" ({})", place.short())).unwrap_or_default();
            table
                .cell(Style::Plain, &cause.line)
                .cell(Style::Note, &format!("#{}{at}", cut(what, PATH_WIDTH)))
                .end_row();
        }
    }
    text.end_line().line(Style::Title, "To bound them, complete these lines in memlens.toml:");
    table.write(text, 2);
}
