//! What `memlens run` ends with: where each kind of variable lived, what went wrong, and what to try next.

use std::ops::Range;

use memlens_analysis::running::{Area, Moment};
use memlens_history::replay::Ending;
use memlens_history::{Census, Error, Run, Tally, When};
use memlens_model::{BlockSource, SourceLine};

use super::homes::homes;
use super::strays::Finding;
use super::{missing_start, origin};
use crate::show::{area_name, wording};
use crate::text::{Column, Style, Table, Text, count, grouped, list};

/// How many names, findings and leaking lines are listed.
const MAX_NAMES: usize = 5;
const MAX_FINDINGS: usize = 5;

/// The summary of a recording.
#[derive(Debug)]
pub struct Summary {
    regions: Vec<Row>,
    fault: Option<String>,
    findings: Vec<Finding>,
    leaks: Vec<String>,
    notes: Vec<String>,
    /// The words of the commands to try, after `memlens`.
    next: Vec<Vec<String>>,
}

#[derive(Debug)]
struct Row {
    region: &'static str,
    /// The lowest of the addresses.
    address: String,
    holds: String,
}

impl Summary {
    /// Sums up the recording that is at `path`.
    pub fn new(run: &Run, path: &str) -> Result<Self, Error> {
        let recording = run.recording;
        run.hurry_block_types();
        let state = recording.moment(recording.end())?;
        let end = run.view(&state);
        let census = run.census()?;
        let (strays, unchecked) = run.quick_strays()?;
        let mut findings: Vec<_> = strays.list.iter().filter_map(|stray| Finding::new(run, stray)).collect();
        findings.extend(strays.second_frees.iter().map(|free| Finding::of_free(run, free)));
        let more = Finding::keep_distinct(&mut findings, MAX_FINDINGS);
        let more = (more > 0).then(|| format!("… and {}.", count(more as u64, "more finding")));
        let command = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
        let next = match (findings.first(), fullest_moment(run, census.last_born)?) {
            (Some(Finding { next: (verb, query), step, .. }), _) => {
                vec![command(&[verb, path, query, "--at", &step.to_string()])]
            }
            _ if recording.steps() <= 50 => vec![command(&["show", path, "--steps"])],
            (_, Some(moment)) if end.snapshot.fault.is_none() => {
                vec![command(&["show", path, "--at", &moment])]
            }
            _ => vec![command(&["show", path])],
        };
        Ok(Self {
            regions: rows(run, &end, &census),
            fault: end.snapshot.fault.map(|fault| fault_line(&end, fault)),
            leaks: if matches!(recording.ending(), Ending::Exited(_)) {
                leaks(run, &end, &census)
            } else {
                Vec::new()
            },
            notes: more
                .into_iter()
                .chain(missing_start(recording))
                .chain(unchecked_steps(&unchecked))
                .collect(),
            findings,
            next,
        })
    }
}

/// A sentence on the steps that were not checked for stray writes, if there are any.
fn unchecked_steps(left_out: &[Range<u64>]) -> Option<String> {
    let left_out: Vec<_> = left_out
        .iter()
        .map(|steps| format!("{} to {}", grouped(steps.start), grouped(steps.end - 1)))
        .collect();
    let sentence = format!(
        "Steps {} were not checked for stray writes; `history` checks those to one object anywhere.",
        list(&left_out, "and")
    );
    (!left_out.is_empty()).then_some(sentence)
}

fn fault_line(end: &Moment, fault: memlens_model::Fault) -> String {
    let own = end.frames(0).find(|id| end.is_own(*id)).and_then(|id| end.frame(id).line.clone());
    let sentence = wording::fault(end, fault);
    own.map_or_else(
        || sentence.clone(),
        |line| format!("{}: {}", crate::Place::from(line).short(), sentence.replacen('E', "e", 1)),
    )
}

/// The moment just before the program starts to give its blocks back, if it has any.
fn fullest_moment(run: &Run, born: Option<u64>) -> Result<Option<String>, Error> {
    let Some(first) = born.map(|born| run.first_release_after(born)).transpose()?.flatten() else {
        return Ok(None);
    };
    // A line says more than a number, if its first arrival is late enough.
    let Some(place) = origin(run, first.pc).1 else { return Ok(Some(first.step.to_string())) };
    let arrival = run.resolve(&When::Line(SourceLine::file_name_of(&place.file).into(), place.line, 1))?;
    let is_as_good = arrival.is_ok_and(|found| Some(found.moment) >= born && found.moment <= first.step);
    Ok(Some(if is_as_good { place.short() } else { first.step.to_string() }))
}

/// A row for each sort of memory.
fn rows(run: &Run, end: &Moment, census: &Census) -> Vec<Row> {
    let mut rows = Vec::new();
    for homes in homes(run, end, census).chunk_by(|a, b| a.area == b.area) {
        let mut seen = foldhash::HashSet::default();
        let distinct = homes.iter().map(|home| &home.name).filter(|name| seen.insert(*name));
        let mut names: Vec<_> = distinct.cloned().collect();
        if names.len() > MAX_NAMES {
            let more = names.split_off(MAX_NAMES).len();
            names.push(format!("{} more", grouped(more as u64)));
        }
        let blocks = |source| {
            let Tally { blocks: total, bytes, left } = census.of(source);
            let fate = match (left, total) {
                (0, 1) => "given back".into(),
                (0, _) => "all given back".into(),
                _ if !matches!(run.recording.ending(), Ending::Exited(_)) => {
                    format!("{} in use at the end", grouped(left))
                }
                _ if left == total => "not given back".into(),
                _ => format!("{} not given back", grouped(left)),
            };
            format!("{} ({}), {fate}", count(total, "block"), count(bytes, "byte"))
        };
        let holds = match homes[0].area {
            Area::Heap => blocks(BlockSource::Allocator),
            Area::Mapping => blocks(BlockSource::Mapping),
            Area::Text => format!("code, such as {}", list(&names, "and")),
            Area::Stack => format!("each call's variables, such as {}", list(&names, "and"))
                .replace("variables, such as the frame", "frame, such as that"),
            _ => list(&names, "and"),
        };
        rows.push((
            homes[0].address,
            Row { region: area_name(homes[0].area), address: homes[0].address.to_string(), holds },
        ));
    }
    rows.sort_by_key(|(address, _)| *address);
    rows.into_iter().map(|(_, row)| row).collect()
}

/// A sentence for each line whose blocks nothing points to once the program's own code is over.
fn leaks(run: &Run, end: &Moment, census: &Census) -> Vec<String> {
    let Some(heap) = end.heap() else { return Vec::new() };
    let mut lost = census.leaks(end);
    lost.sort_by_key(|&index| heap.blocks[index].allocated.map(|call| call.pc));
    let sentence = |blocks: &[usize]| {
        let place = heap.blocks[blocks[0]].allocated.and_then(|call| origin(run, call.pc).1);
        let bytes = blocks.iter().fold(0u64, |sum, &index| sum.saturating_add(heap.blocks[index].size));
        let ty = end
            .block_object(blocks[0])
            .and_then(|object| end.type_name(&object))
            .map_or_else(String::new, |ty| format!(" of {ty}"));
        let at = place.map_or_else(String::new, |place| format!("{}: ", place.short()));
        format!(
            "{at}{}{ty} leaked ({}): never freed, and nothing points there at the end.",
            count(blocks.len() as u64, "block"),
            count(bytes, "byte")
        )
    };
    let site = |index: usize| heap.blocks[index].allocated.map(|call| call.pc);
    lost.chunk_by(|&a, &b| site(a) == site(b)).take(MAX_FINDINGS).map(sentence).collect()
}

impl Summary {
    /// Writes it for people. It has no JSON, as the standard output of `run` is the program's.
    pub fn write(&self, text: &mut Text) {
        let mut table = Table::new(&[Column::Left(8), Column::Right, Column::Left(0)]);
        for row in &self.regions {
            table
                .cell(Style::Title, row.region)
                .cell(Style::Note, &row.address)
                .cell(Style::Plain, &row.holds)
                .end_row();
        }
        table.write(text, 2);
        let findings = self.findings.iter().map(|finding| &finding.message);
        findings.chain(&self.fault).chain(&self.leaks).for_each(|line| _ = text.line(Style::Warning, line));
        self.notes.iter().for_each(|note| _ = text.line(Style::Note, note));
        for words in &self.next {
            let quoted = crate::text::shell_words(words);
            text.add(Style::Note, "Next: ").line(Style::Plain, &format!("memlens {quoted}"));
        }
    }
}
