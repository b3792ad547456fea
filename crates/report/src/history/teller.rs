//! Describes the writes to one object, one after another, as it follows the object's bytes.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use memlens_analysis::running::{MASKED, Moment, Object};
use memlens_analysis::value::quote;
use memlens_history::replay::{Origin, Write};
use memlens_history::{Error, Run, Stray, changes};
use memlens_model::RunAddress;
use schemars::JsonSchema;
use serde::Serialize;

use super::strays::remark;
use super::{origin, raw_bytes};
use crate::Place;
use crate::show::{hex, value_text};
use crate::text::count;

/// How long a value's text may be, and how many bytes of a write are listed.
pub(super) const MAX_TEXT: usize = 96;
const MAX_BYTES: usize = 64;

/// How many writes from each end the text lists unless all are asked for.
const MAX_LISTED: usize = 25;

/// How many writes from each end have their pointers named as they were then, which takes a replay.
const MAX_REPLAYED: usize = 500;

/// From this distance on it is quicker to seek a moment than to step to it.
const SEEK_DISTANCE: u64 = 500_000;

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct WriteReport {
    /// How many writes came before it.
    #[serde(skip)]
    pub index: usize,
    /// Null if a library wrote before the program's first step.
    pub step: Option<u64>,
    pub function: Option<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
    /// The library's function that the step called, if that wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<String>,
    /// Of the whole object, after the write.
    pub value: String,
    /// The first byte of the object that it wrote, and its first bytes from there on.
    offset: u64,
    bytes: String,
    /// Whether the bytes were different before.
    changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stray: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
}

/// Describes the writes to one object, in order.
pub(super) struct Teller<'t, 'r, 'm, 'a> {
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

impl<'t, 'r, 'm, 'a> Teller<'t, 'r, 'm, 'a> {
    /// For an object at `start` that has `bytes` at first. It names the `strays`, which go by the steps of their writes.
    pub fn new(
        (run, moment): (&'t Run<'r, 'a>, &'t Moment<'m, 'a>),
        (object, start): (&'t Object, RunAddress),
        bytes: Vec<Option<u8>>,
        stale: (u64, Vec<Option<u8>>),
        strays: HashMap<u64, (usize, &'t Stray)>,
    ) -> Self {
        let stale = Some(stale);
        Self { run, moment, object, start, bytes, stale, strays, origins: HashMap::default(), state: None }
    }

    /// Describes every write, or else the first, the last and the strays; and gives the places of those strays.
    pub fn tell_all(
        &mut self,
        moments: &RangeInclusive<u64>,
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
        let mut waiting = VecDeque::<Vec<Write>>::new();
        run.each_write(object, moments, |write| {
            note(write);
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

    /// Whether the recorder replaced some of what was written.
    fn is_masked(&self, parts: &[Write]) -> Result<bool, Error> {
        parts.iter().try_fold(false, |is_masked, part| Ok(is_masked || self.run.recording.is_masked(part)?))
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
