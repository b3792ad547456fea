//! The report of `memlens history`.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use foldhash::HashMap;
use memlens_analysis::running::{Answer, MASKED, Moment, Object};
use memlens_analysis::value::quote;
use memlens_history::replay::{Origin, Write};
use memlens_history::{Error, History, Lifetime, Offence, Run, Stray};
use memlens_model::{BlockEvent, Endian, RunAddress};
use schemars::JsonSchema;
use serde::Serialize;

use super::strays::{Finding, remark};
use super::{missing_start, origin, raw_bytes};
use crate::show::{hex, value_text, wording};
use crate::text::{Column, Style, Table, Text, count, cut, grouped};
use crate::{Input, Output, Place, Report};

/// How long a value's text may be, and how many bytes of a write are listed.
const MAX_TEXT: usize = 96;
const MAX_BYTES: usize = 64;

/// How many writes from each end the text lists unless all are asked for.
const MAX_LISTED: usize = 25;

/// How many writes from each end have their pointers named as they were then, which takes a replay.
const MAX_REPLAYED: usize = 500;

/// From this distance on it is quicker to seek a moment than to step to it.
const SEEK_DISTANCE: u64 = 500_000;

/// The writes to one object.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Writes {
    input: Input,
    /// The moment at which the query was resolved.
    step: u64,
    steps: u64,
    path: String,
    #[serde(rename = "type")]
    ty: Option<String>,
    address: String,
    size: u64,
    explanation: String,
    /// `run`, `call` or `block`.
    lifetime: &'static str,
    /// Its value when its lifetime or the recording began, if it had one.
    initial: Option<String>,
    /// The call that made its block, and so gave it that value.
    #[serde(skip)]
    filler: Option<String>,
    findings: Vec<Finding>,
    /// Sentences on how the moment was chosen, and on what was not checked.
    pub notes: Vec<String>,
    #[serde(skip)]
    #[schemars(!skip)]
    writes: Vec<WriteReport>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct WriteReport {
    /// How many writes came before it.
    #[serde(skip)]
    index: usize,
    /// Null if a library wrote before the program's first step.
    step: Option<u64>,
    function: Option<String>,
    #[serde(flatten)]
    place: Option<Place>,
    /// The library's function that the step called, if that wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<String>,
    /// Of the whole object, after the write.
    value: String,
    /// The first byte of the object that it wrote, and its first bytes from there on.
    offset: u64,
    bytes: String,
    /// Whether the bytes were different before.
    changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stray: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
}

/// Describes the writes to one object, in order.
struct Teller<'t, 'r, 'm, 'a> {
    run: &'t Run<'r, 'a>,
    moment: &'t Moment<'m, 'a>,
    object: &'t Object,
    start: RunAddress,
    bytes: Vec<Option<u8>>,
    /// What the bytes held at first, with the step from which that may be a value.
    stale: Option<(u64, Vec<Option<u8>>)>,
    /// By the steps of their writes, each with its place among all.
    strays: HashMap<u64, (usize, &'t Stray)>,
    origins: HashMap<RunAddress, (Option<String>, Option<Place>)>,
    state: Option<memlens_history::replay::Moment<'r>>,
}

impl Writes {
    /// The history of what a query names at a moment, which must be in memory at `start`. Unless `all` are asked
    /// for, or they are for JSON, only the writes that the text lists are described.
    pub fn new<'a>(
        run: &Run<'_, 'a>,
        (state, moment): (&memlens_history::replay::Moment, &Moment<'_, 'a>),
        (answer, start): (&Answer, RunAddress),
        input: Input,
        (all, is_for_json): (bool, bool),
    ) -> Result<Self, Error> {
        let object = &answer.object;
        let own = start..RunAddress(start.0.saturating_add(object.size));
        let History { lifetime, initial, meaningful, stale_until, moments, mut suspects } =
            run.history((state, moment), own.clone())?;
        let bytes: Vec<_> =
            (0..).zip(&initial).map(|(offset, byte)| byte.filter(|_| offset < meaningful)).collect();
        let teller = |strays| Teller {
            run,
            moment,
            object,
            start,
            bytes: bytes.clone(),
            stale: Some((stale_until, initial.clone())),
            strays,
            origins: HashMap::default(),
            state: None,
        };
        let is_every = all || is_for_json;
        let mut told = teller(HashMap::default())
            .tell_all(&own, &moments, is_every, |write| suspects.add(run, write))?;
        let (strays, sampled_from) = suspects.strays(run, all)?;
        let hits = |(_, bytes): &&(BlockEvent, Range<RunAddress>)| {
            bytes.start < own.end.plus(1) && own.start < bytes.end
        };
        let by_step = strays.iter().enumerate().flat_map(|(place, stray)| {
            stray.writes.iter().filter(hits).map(move |(by, _)| (by.step, (place, stray)))
        });
        // Strays are rare, so the writes are read a second time only if there are any.
        if let Some(by_step) = Some(by_step.collect::<HashMap<_, _>>()).filter(|all| !all.is_empty()) {
            told = teller(by_step).tell_all(&own, &moments, is_every, |_| {})?;
        }
        let (writes, related) = told;
        let has_value = bytes.iter().all(Option::is_some) && (lifetime != Lifetime::Call || meaningful > 0);
        let initial = has_value.then(|| moment.value_of(object, &bytes, MAX_TEXT));
        let allocated = match &lifetime {
            Lifetime::Block(block) => block.allocated.filter(|call| call.step >= run.recording.first()),
            _ => None,
        };
        let filler = allocated.map(|call| {
            let name = run.library_callee(call.pc).filter(|name| !name.is_empty());
            name.map_or_else(|| "the allocator".into(), |name| name.to_string())
        });
        let is_related = |(place, stray): &(usize, &Stray)| {
            related.contains(place)
                || matches!(&stray.offence, Offence::Outside { bytes, .. } if *bytes == own)
        };
        let findings =
            strays.iter().enumerate().filter(is_related).filter_map(|(_, stray)| Finding::new(run, stray));
        let unchecked = sampled_from.map(|step| {
            format!(
                "From step {} on, only each instruction's first and last write was checked for overruns; --all checks every one.",
                grouped(step)
            )
        });
        Ok(Self {
            input,
            step: state.number(),
            steps: run.recording.steps(),
            path: object.path.clone(),
            ty: moment.type_name(object),
            address: start.to_string(),
            size: object.size,
            explanation: wording::explain_answer(moment, start, answer),
            lifetime: match lifetime {
                Lifetime::Run => "run",
                Lifetime::Call => "call",
                Lifetime::Block(_) => "block",
            },
            initial,
            filler,
            findings: findings.collect(),
            notes: missing_start(run.recording).into_iter().chain(unchecked).collect(),
            writes,
        })
    }
}

impl Teller<'_, '_, '_, '_> {
    /// Describes every write, or else the first, the last and the strays; and gives the places of those strays.
    fn tell_all(
        &mut self,
        own: &Range<RunAddress>,
        moments: &std::ops::RangeInclusive<u64>,
        is_every: bool,
        mut note: impl FnMut(&Write),
    ) -> Result<(Vec<WriteReport>, foldhash::HashSet<usize>), Error> {
        let (run, object) = (self.run, self.object);
        let has_pointers = self.moment.may_hold_pointers(object);
        let edge = if is_every { MAX_REPLAYED } else { MAX_LISTED };
        let (mut reports, mut related, mut count, mut strays) =
            (Vec::new(), foldhash::HashSet::default(), 0, 0);
        let mut pass_on = |parts: &[Write], is_late: bool| {
            let stray = parts[0].by.and_then(|by| self.strays.get(&by.step));
            related.extend(stray.map(|(place, _)| *place));
            strays += usize::from(stray.is_some());
            let is_chosen = is_late || count < edge || stray.is_some() && strays <= MAX_LISTED;
            let changed = self.apply(parts);
            if is_chosen || is_every {
                reports.push(self.tell(parts, (count, changed), has_pointers && is_chosen)?);
            }
            count += 1;
            Ok(())
        };
        // Each write waits until it is known not to be one of the last. What one call of a library wrote is one.
        let (mut waiting, mut put_back) = (VecDeque::<Vec<Write>>::new(), HashMap::default());
        run.each_write(own, moments, |write| {
            note(write);
            // A neighbour's assignment stores a bitfield's bits as they were.
            let pc = write
                .by
                .filter(|_| object.bits.is_some() && write.origin == Origin::Instruction)
                .map(|by| by.pc);
            let kept = pc.and_then(|pc| *put_back.entry(pc).or_insert_with(|| run.bits_put_back(pc)));
            if kept.is_some_and(|kept| {
                own_bits(object, write.whole.start) & !u128::from(kept) == 0 && !changes(object, write)
            }) {
                return Ok(());
            }
            let call = |write: &Write| (write.origin, write.by, write.moment);
            let has_room = waiting.len() < edge;
            match waiting
                .back_mut()
                .filter(|last| write.origin == Origin::Library && call(&last[0]) == call(write))
            {
                Some(last) => last.push(write.clone()),
                None if has_room => waiting.push_back(vec![write.clone()]),
                None => {
                    let mut oldest = waiting.pop_front().unwrap_or_default();
                    pass_on(&oldest, false)?;
                    oldest.truncate(1);
                    oldest[0].copy_from(write);
                    waiting.push_back(oldest);
                }
            }
            Ok(())
        })?;
        waiting.iter().try_for_each(|parts| pass_on(parts, true))?;
        Ok((reports, related))
    }

    /// Takes in the parts of one write, and says whether they changed anything.
    fn apply(&mut self, parts: &[Write]) -> bool {
        let mut changed = false;
        if let Some((_, stale)) =
            self.stale.take_if(|(until, _)| parts[0].by.is_none_or(|by| by.step >= *until))
        {
            self.bytes.iter_mut().zip(stale).for_each(|(byte, stale)| *byte = byte.or(stale));
        }
        for part in parts {
            let own = &mut self.bytes[(part.address.0 - self.start.0) as usize..][..part.after.len()];
            changed |= changes(self.object, part) || own.contains(&None);
            own.iter_mut().zip(&part.after).for_each(|(to, byte)| *to = Some(*byte));
        }
        changed
    }

    /// Describes the write that was last applied.
    fn tell(
        &mut self,
        parts: &[Write],
        (index, changed): (usize, bool),
        is_replayed: bool,
    ) -> Result<WriteReport, Error> {
        let (first, last) = (&parts[0], &parts[parts.len() - 1]);
        let offset = |address: RunAddress| (address.0 - self.start.0) as usize;
        let (from, to) = (
            parts.iter().map(|part| offset(part.address)).min().unwrap_or(0),
            offset(last.address) + last.after.len(),
        );
        let written = &self.bytes[from..to.max(from)];
        let stray = first.by.and_then(|by| self.strays.get(&by.step));
        let library = first
            .by
            .filter(|_| first.origin == Origin::Library)
            .map(|by| self.run.library_callee(by.pc).unwrap_or_default());
        let library = library.map(|name| if name.is_empty() { "a library".into() } else { name.to_string() });
        let is_whole = written.len() as u64 == self.object.size;
        let at = self.start.plus(from as u64);
        let what = match stray {
            Some((_, stray)) => Some(format!("{}{}", spell(written), remark(self.run, stray, at))),
            None if is_whole => library.as_ref().map(|_| "it".into()),
            None => Some(self.part(at, written)),
        };
        let note = what.map(|what| {
            format!("{}wrote {what}", library.as_ref().map_or_else(String::new, |name| format!("{name} ")))
        });
        let note: Vec<_> = note.into_iter().chain((!changed).then(|| "value unchanged".into())).collect();
        let (function, place) = first
            .by
            .map(|by| self.origins.entry(by.pc).or_insert_with(|| origin(self.run, by.pc)).clone())
            .unwrap_or_default();
        let (bytes, stray) = (hex(&written[..written.len().min(MAX_BYTES)]), stray.is_some());
        let value = if is_replayed { self.replayed_value(first.moment)? } else { self.stored_value() };
        let value = if self.is_masked(parts)? && !value.ends_with(MASKED) { value + MASKED } else { value };
        Ok(WriteReport {
            index,
            step: first.by.map(|by| by.step),
            function,
            place,
            library,
            value,
            offset: from as u64,
            bytes,
            changed,
            stray,
            note: note.join(", "),
        })
    }

    /// Whether the recorder replaced some of what a call wrote.
    fn is_masked(&self, parts: &[Write]) -> Result<bool, Error> {
        let masked = self.run.recording.masked()?;
        Ok(parts
            .iter()
            .filter(|part| part.origin == Origin::Library && part.after.contains(&b'*'))
            .any(|part| masked.iter().any(|(since, range)| *since <= part.moment && *range == part.whole)))
    }

    /// The part of the object that some bytes are, or else the bytes.
    fn part(&self, address: RunAddress, written: &[Option<u8>]) -> String {
        let size = written.len() as u64;
        let inner = self
            .moment
            .narrow(self.object.clone(), address, Some(size))
            .pop()
            .unwrap_or_else(|| self.object.clone());
        match inner.address().and_then(|own| address.offset_from(own)).unwrap_or(0) {
            0 if inner.size == size => {
                format!("{} = {}", inner.path, self.moment.value_of(&inner, written, 32))
            }
            0 => format!("{} to {}", spell(written), inner.path),
            offset => format!("{} at {}+{offset}", spell(written), inner.path),
        }
    }

    fn stored_value(&self) -> String {
        self.moment.value_of(self.object, &self.bytes, MAX_TEXT)
    }

    fn replayed_value(&mut self, number: u64) -> Result<String, Error> {
        let near = self
            .state
            .take()
            .filter(|state| (state.number()..state.number() + SEEK_DISTANCE).contains(&number));
        let state = self.state.insert(near.map_or_else(|| self.run.recording.moment(number), Ok)?);
        while state.number() < number {
            state.skip(number - 1, |_| false)?;
            state.advance()?;
        }
        let mut then = self.run.view(state);
        let unknown = self.bytes.iter().enumerate().filter(|(_, byte)| byte.is_none());
        then.set_unwritten(
            unknown
                .map(|(offset, _)| self.start.plus(offset as u64)..self.start.plus(offset as u64 + 1))
                .collect(),
        );
        Ok(value_text(&then, self.object, MAX_TEXT).0)
    }
}

/// Whether a write changes any bit of an object.
fn changes(object: &Object, write: &Write) -> bool {
    let number = |bytes: &[u8]| Endian::Little.number(&bytes[..bytes.len().min(16)]);
    match object.bits {
        Some(_) => (number(&write.before) ^ number(&write.after)) & own_bits(object, write.address) != 0,
        None => write.before != write.after,
    }
}

/// Which bits of the number at an address are those of a bitfield.
fn own_bits(bitfield: &Object, address: RunAddress) -> u128 {
    let ((before, width), start) = bitfield.bits.zip(bitfield.address()).unwrap_or_default();
    let first = 8 * (i128::from(start.0) - i128::from(address.0)) + i128::from(before);
    let below = |bit: i128| !u128::MAX.unbounded_shl(bit.clamp(0, 128) as u32);
    below(first + i128::from(width)) & !below(first)
}

/// A few bytes as a character, a string or hex, and many by their number.
fn spell(bytes: &[Option<u8>]) -> String {
    let known: Option<Vec<u8>> = bytes.iter().copied().take(MAX_BYTES + 1).collect();
    let is_text =
        |bytes: &[u8]| bytes.strip_suffix(b"\0").unwrap_or(bytes).iter().all(|byte| (32..127).contains(byte));
    match known.as_deref() {
        Some(&[byte @ 32..127]) => format!("{:?}", char::from(byte)),
        Some(text) if (3..=MAX_BYTES).contains(&text.len()) && is_text(text) => {
            let mut quoted = String::new();
            quote(&mut quoted, text, 32);
            quoted
        }
        Some(few) if few.len() <= 8 => raw_bytes(few, 8),
        _ => count(bytes.len() as u64, "byte"),
    }
}

impl Writes {
    fn write(&self, text: &mut Text) {
        const COLUMNS: [Column; 5] =
            [Column::Right, Column::Left(28), Column::Left(28), Column::Left(40), Column::Left(0)];
        let ty = self.ty.clone().unwrap_or_else(|| count(self.size, "byte"));
        text.add(Style::Title, &self.path)
            .pad(3)
            .add(Style::Type, &ty)
            .line(Style::Note, &format!(" at {}: {}", self.address, self.explanation));
        let mut table = Table::new(&COLUMNS);
        table.headings(&["step", "line", "function", "value"]);
        if let Some(initial) = &self.initial {
            table
                .cell(Style::Note, "")
                .cell(Style::Note, "at the start")
                .cell(Style::Note, "")
                .cell(Style::Value, initial)
                .end_row();
        }
        let mut next = 0;
        for write in &self.writes {
            if let skipped @ 1.. = write.index - std::mem::replace(&mut next, write.index + 1) {
                table
                    .cell(
                        Style::Note,
                        &format!("… {} more; --all shows them", count(skipped as u64, "write")),
                    )
                    .end_line();
            }
            table.cell(Style::Note, &write.step.map(grouped).unwrap_or_default());
            table.cell(Style::Plain, &write.place.as_ref().map(Place::short).unwrap_or_default());
            table
                .cell(Style::Plain, &cut(write.function.as_deref().unwrap_or("a library"), 48))
                .cell(Style::Value, &write.value);
            table.cell(if write.stray { Style::Warning } else { Style::Note }, &write.note).end_row();
        }
        match (&self.writes[..], &self.initial) {
            ([], Some(initial)) if self.filler.is_some() => {
                let filler = self.filler.as_deref().unwrap_or_default();
                text.line(Style::Plain, &format!("It has held {initial} since {filler} made its block."));
            }
            ([], Some(initial)) => {
                _ = text.line(
                    Style::Plain,
                    &format!("Nothing writes to it in this recording: it stays {initial}."),
                )
            }
            ([], None) => _ = text.line(Style::Plain, "Nothing writes to it in its lifetime."),
            _ => table.write(text, 2),
        }
        self.findings.iter().for_each(|finding| _ = text.line(Style::Warning, &finding.message));
        self.notes.iter().for_each(|note| _ = text.line(Style::Note, note));
    }
}

impl Report for Writes {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| self.write(text))
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json_with_list(self, "writes", &self.writes)
    }
}
