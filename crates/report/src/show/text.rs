//! A moment as text: where the program is, then each part of its memory.

use super::dump::{COLUMNS, Row};
use super::heap::{BlockReport, Event, HeapReport};
use super::regions::RegionReport;
use super::threads::{FrameReport, RegisterReport, ThreadReport};
use super::value::{Form, Value};
use super::{Part, Show};
use crate::Place;
use crate::asm::write_source;
use crate::text::{Column, Style, Table, Text, count, cut, grouped, list};

/// How many frames of a thread show their bytes, and how many more are named, from each end.
const MAX_OPEN: usize = 12;
const MAX_NAMED: usize = 32;
const MAX_OUTER: usize = 4;

const MAX_FUNCTION: usize = 100;

impl Show {
    pub(super) fn write(&self, text: &mut Text) {
        if self.parts.is_empty() {
            self.values.iter().for_each(|value| value.write_answer(text, self.all));
            return self.write_notes(text);
        }
        self.write_position(text);
        let threads = self.threads.as_deref().unwrap_or_default();
        let is_alone = threads.len() == 1;
        if self.parts.contains(&Part::Stack) {
            // Threads that wait at the same place are listed once.
            let mut shown = vec![false; threads.len()];
            for (index, thread) in threads.iter().enumerate() {
                let is_like = |other: &ThreadReport| {
                    !self.all
                        && !thread.in_focus
                        && !other.in_focus
                        && thread
                            .frames
                            .iter()
                            .map(|frame| &frame.pc)
                            .eq(other.frames.iter().map(|frame| &frame.pc))
                };
                let alike: Vec<_> = (index..threads.len())
                    .filter(|&other| !shown[other] && (other == index || is_like(&threads[other])))
                    .collect();
                alike.iter().for_each(|&other| shown[other] = true);
                if !alike.is_empty() {
                    write_thread(
                        text,
                        &alike.iter().map(|&other| &threads[other]).collect::<Vec<_>>(),
                        is_alone,
                        self.all,
                    );
                }
            }
            if !is_alone && !self.all {
                text.line(Style::Note, "--thread ID shows a thread's variables.");
            }
        }
        for thread in threads
            .iter()
            .filter(|thread| self.parts.contains(&Part::Registers) && (thread.in_focus || self.all))
        {
            heading(
                text,
                "Registers",
                &if is_alone { String::new() } else { format!("of thread {}", thread.id) },
            );
            write_registers(text, &thread.registers, self.all || self.parts.len() == 1);
        }
        if let Some(statics) = self.statics.as_ref().filter(|statics| !statics.is_empty()) {
            heading(text, "Statics", "");
            write_statics(text, statics, self.statics_omitted);
        }
        self.heap.iter().for_each(|heap| heap.write(text, self.parts.len() == 1));
        if let Some(regions) = &self.regions {
            heading(text, "Address space", "");
            write_regions(text, regions, self.all || self.parts.len() == 1);
        }
        for value in &self.values {
            value.write_answer(text.end_line(), self.all);
        }
        self.write_notes(text);
    }

    fn write_position(&self, text: &mut Text) {
        let position = &self.position;
        text.add(
            Style::Title,
            &cut(position.function.as_deref().unwrap_or("an unknown function"), MAX_FUNCTION),
        );
        if let Some(place) = &position.place {
            text.plain(" at ").add(Style::Title, &place.short());
        }
        let step = self.step.zip(self.steps).map_or_else(String::new, |(step, steps)| {
            format!(", step {} of {}", grouped(step), grouped(steps))
        });
        text.pad(3).line(Style::Note, &format!("{}{step}", self.input.name));
        if let Some((place, source)) = position.place.as_ref().zip(position.source.as_ref()) {
            write_source(text.add(Style::Note, &format!("{} | ", place.line)), source.trim());
            text.end_line();
        }
        self.fault.iter().for_each(|fault| _ = text.line(Style::Warning, fault));
    }

    fn write_notes(&self, text: &mut Text) {
        if !self.notes.is_empty() && !self.parts.is_empty() {
            text.end_line();
        }
        self.notes.iter().for_each(|note| _ = text.line(Style::Note, note));
    }
}

fn heading(text: &mut Text, title: &str, remark: &str) {
    text.end_line()
        .add(Style::Title, title)
        .pad(if remark.is_empty() { 0 } else { 3 })
        .line(Style::Note, remark);
}

fn write_thread(text: &mut Text, alike: &[&ThreadReport], is_alone: bool, all: bool) {
    let thread = alike[0];
    let mut names: Vec<_> = alike.iter().filter_map(|each| each.name.as_deref()).collect();
    names.dedup();
    let ids: Vec<_> = alike.iter().map(|each| each.id.to_string()).collect();
    match (is_alone, alike.len()) {
        (true, _) => heading(text, "Stack", ""),
        (_, 1) => heading(text, &format!("Thread {}", thread.id), &names.concat()),
        _ => heading(text, &format!("Threads {}", list(&ids, "and")), &cut(&names.join(", "), 60)),
    }
    // What starts every program and thread says nothing of this one.
    let last_own = thread.frames.iter().rposition(|frame| frame.own || frame.is_open).filter(|_| !all);
    let (frames, starters) = thread.frames.split_at(last_own.map_or(thread.frames.len(), |last| last + 1));
    let mut table = Table::new(&COLUMNS);
    let (mut opened, mut next) = (0, 0);
    for (index, frame) in frames.iter().enumerate() {
        let is_outer = index + MAX_OUTER >= frames.len();
        let is_chosen = frame.is_open && frames.iter().filter(|frame| frame.is_open).nth(1).is_none();
        if !(all || index < MAX_NAMED || is_outer || is_chosen) {
            continue;
        } else if frame.number > next {
            table
                .cell(
                    Style::Note,
                    &format!("… {} more; --all shows them", count((frame.number - next) as u64, "frame")),
                )
                .end_line();
        }
        next = frame.number + 1;
        let is_open = frame.is_open && (all || opened < MAX_OPEN || index + 1 == frames.len());
        opened += usize::from(is_open);
        write_frame(&mut table, frame, is_open);
    }
    if let [first, rest @ ..] = starters {
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!(", and {}", count(rest.len() as u64, "caller"))
        };
        table
            .cell(Style::Note, &format!("#{} {}{more}", first.number, cut(&frame_name(first), MAX_FUNCTION)))
            .end_line();
    }
    if let Some(cut) = thread.cut.as_ref() {
        table.cell(Style::Warning, cut).end_line();
    }
    if !is_alone && all {
        let rows = thread
            .thread_locals
            .iter()
            .flat_map(|value| value.rows(value.name.as_deref().unwrap_or_default(), &|_| false));
        rows.for_each(|row| _ = row.write_brief(&mut table).cell(Style::Note, "thread-local").end_row());
    }
    table.write_indenting_rows(text, 2);
}

fn frame_name(frame: &FrameReport) -> String {
    match &frame.function {
        _ if frame.signal => "(a signal arrived)".into(),
        Some(function) => function.clone(),
        None => frame
            .module
            .as_ref()
            .map_or_else(|| frame.pc.clone(), |module| format!("(a function of {module})")),
    }
}

fn write_frame(table: &mut Table, frame: &FrameReport, is_open: bool) {
    let style = if frame.own { Style::Title } else { Style::Plain };
    let place = frame
        .place
        .as_ref()
        .map(Place::short)
        .or(frame.module.clone().filter(|_| frame.function.is_some()))
        .filter(|_| !frame.signal)
        .unwrap_or_default();
    table
        .cell(style, &format!("#{} {}", frame.number, cut(&frame_name(frame), MAX_FUNCTION)))
        .cell(Style::Note, &place);
    table.cell(Style::Note, if frame.inlined { "inlined" } else { "" }).end_line();
    if !is_open {
        return;
    }
    let mut rows: Vec<Row> = Vec::new();
    for variable in &frame.variables {
        let opens = |value: &Value| value.form == Form::Struct && value.address.is_some();
        rows.extend(variable.rows(variable.name.as_deref().unwrap_or_default(), &opens));
    }
    for slot in &frame.slots {
        let own = slot.value.rows(slot.value.name.as_deref().unwrap_or_default(), &|_| false);
        rows.extend(own.into_iter().map(|mut row| {
            row.style = slot.style;
            row
        }));
    }
    rows.sort_by_key(|row| row.value.start);
    for row in rows {
        let here = frame
            .markers
            .iter()
            .filter(|(address, _)| Some(*address) == row.value.start)
            .map(|(_, name)| name.as_str());
        let here: Vec<_> = here.collect();
        row.write_brief(table)
            .cell(
                Style::Note,
                &if here.is_empty() { String::new() } else { format!("<- {}", here.join(", ")) },
            )
            .end_row();
    }
}

fn write_registers(text: &mut Text, registers: &[RegisterReport], with_vectors: bool) {
    const COLUMNS: [Column; 6] =
        [Column::Left(8), Column::Right, Column::Left(32), Column::Left(8), Column::Right, Column::Left(0)];
    let (vectors, general): (Vec<_>, Vec<_>) = registers.iter().partition(|register| register.is_vector);
    let mut table = Table::new(&COLUMNS);
    let (left, right) = general.split_at(general.len().div_ceil(2));
    for (index, first) in left.iter().enumerate() {
        for register in [first].into_iter().chain(right.get(index)) {
            table
                .cell(Style::Plain, &register.name)
                .cell(Style::Value, &register.value)
                .cell(Style::Note, &cut(&register.meaning, 32));
        }
        table.end_row();
    }
    for register in vectors.iter().filter(|register| with_vectors && register.value != "0x0") {
        table
            .cell(Style::Plain, &format!("{:5}", register.name))
            .cell(Style::Value, &register.value)
            .end_line();
    }
    table.write(text, 2);
}

fn write_statics(text: &mut Text, statics: &[Value], omitted: u64) {
    let columns: Vec<_> = [Column::Left(8)].into_iter().chain(COLUMNS).collect();
    let mut table = Table::new(&columns);
    for value in statics {
        for row in value.rows(value.name.as_deref().unwrap_or_default(), &|value| {
            value.form == Form::Struct && statics.len() <= 8
        }) {
            row.write_brief(table.cell(Style::Note, value.region.unwrap_or_default())).end_row();
        }
    }
    if omitted > 0 {
        table.cell(Style::Note, &format!("… {} more; name them, or use --all", grouped(omitted))).end_line();
    }
    table.write(text, 2);
}

impl HeapReport {
    fn write(&self, text: &mut Text, is_alone: bool) {
        let Some((blocks, totals)) = self.heap.as_ref().zip(self.heap_totals.as_ref()) else {
            return heading(
                text,
                "Heap",
                "unknown: glibc's allocator is not in use, and memlens reads no other",
            );
        };
        if totals.live + totals.freed == 0 && self.heap_damage.is_empty() {
            return if is_alone {
                heading(text, "Heap", "nothing has been allocated")
            };
        }
        let leaked = totals.leaked.filter(|&leaked| leaked > 0);
        let leaked = leaked.map_or_else(String::new, |leaked| {
            format!(", of which {} leaked ({})", grouped(leaked), count(totals.leaked_bytes, "byte"))
        });
        let rounding = if totals.exact_sizes { "" } else { "; sizes are as glibc rounded them" };
        let remark = format!(
            "{} live ({}){leaked}, {} freed{rounding}",
            count(totals.live, "block"),
            count(totals.live_bytes, "byte"),
            grouped(totals.freed)
        );
        heading(text, "Heap", &remark);
        const COLUMNS: [Column; 6] = [
            Column::Left(12),
            Column::Left(18),
            Column::Right,
            Column::Left(36),
            Column::Left(44),
            Column::Left(0),
        ];
        let mut table = Table::new(&COLUMNS);
        blocks.iter().for_each(|block| block.write(&mut table, totals.exact_sizes));
        if let omitted @ 1.. = totals.live
            - blocks.iter().filter(|block| block.contents.is_some() && !block.freed).count() as u64
        {
            table
                .cell(Style::Note, &format!("… {} more; name one as heap#N, or use --all", grouped(omitted)))
                .end_line();
        }
        if self.skips_leaks {
            table
                .cell(Style::Note, "Leaks were not looked for among so many blocks; --only heap does that.")
                .end_line();
        }
        for address in &self.heap_damage {
            let sentence = format!(
                "The allocator's header at {address} is overwritten or unknown, so blocks after it are missing."
            );
            table.cell(Style::Warning, &sentence).end_line();
        }
        table.write(text, 2);
    }
}

impl BlockReport {
    fn write(&self, table: &mut Table, is_watched: bool) {
        let Some(contents) = &self.contents else { return };
        let at =
            |event: &Option<Event>| event.as_ref().and_then(|event| event.place.as_ref()).map(Place::short);
        let (made, unmade) = if self.mapping { ("mapped at", "unmapped") } else { ("from", "freed") };
        let origin = at(&self.allocated_at).map(|place| format!("{made} {place}"));
        let origin = origin
            .or_else(|| (is_watched && self.allocated_at.is_none()).then(|| "from before step 0".into()));
        let fate = match at(&self.freed_at) {
            Some(place) => Some(format!("{unmade} at {place}")),
            None if self.freed => Some(unmade.into()),
            None if self.leaked => Some("leaked".into()),
            None => self.library.then(|| "held by a library".into()),
        };
        let quiet = |style| if self.freed { Style::Note } else { style };
        table
            .cell(quiet(Style::Plain), &self.name)
            .cell(Style::Note, &self.address)
            .number(quiet(Style::Plain), self.size);
        table.cell(quiet(Style::Type), &cut(contents.ty.as_deref().unwrap_or_default(), 36));
        let story: Vec<_> = origin.into_iter().chain(fate).collect();
        table
            .cell(if self.leaked { Style::Warning } else { Style::Note }, &story.join(", "))
            .cell(Style::Value, &contents.noted())
            .end_row();
    }
}

fn write_regions(text: &mut Text, regions: &[RegionReport], each: bool) {
    const COLUMNS: [Column; 5] =
        [Column::Right, Column::Right, Column::Left(4), Column::Left(30), Column::Left(0)];
    let mut table = Table::new(&COLUMNS);
    let is_guard =
        |region: &&RegionReport| region.permissions.as_deref() == Some("---") && !region.is_library;
    let shown: Vec<_> =
        regions.iter().filter(|region| each || !is_guard(region) && !region.name.starts_with('[')).collect();
    for run in shown.chunk_by(|a, b| !each && a.is_library && a.name == b.name) {
        let size = run.iter().fold(0u64, |sum, region| sum.saturating_add(region.size));
        let permissions = run[0].permissions.as_deref().filter(|_| run.len() == 1).unwrap_or_default();
        table
            .cell(Style::Note, &run[0].address)
            .cell(Style::Plain, &format!("{} KiB", grouped(size / 1024)))
            .cell(Style::Note, permissions);
        table.cell(Style::Plain, &run[0].name).cell(Style::Type, &run[0].sections.join(" ")).end_row();
    }
    table.write(text, 2);
}
