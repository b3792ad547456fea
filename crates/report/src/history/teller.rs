//! Describes the writes to one object, one after another, as it follows the object's bytes.

use std::collections::VecDeque;

use foldhash::HashMap;
use memlens_analysis::running::{MASKED, Moment, Object};
use memlens_analysis::value::quote;
use memlens_history::replay::{Origin, Write};
use memlens_history::{Error, Run, Span, Stray, changes};
use memlens_model::RunAddress;
use schemars::JsonSchema;
use serde::Serialize;

use super::strays::remark;
use super::{callee, members, origin, raw_bytes};
use crate::Place;
use crate::show::{hex, value_text};
use crate::text::{count, list};

/// How long a value's text may be, and how many bytes of a write are listed.
pub(super) const MAX_TEXT: usize = 96;
const MAX_BYTES: usize = 64;

/// How many of the members that a library changed are named.
const MAX_MEMBERS: usize = 4;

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

/// What became of an object.
pub(super) struct Told {
    pub writes: Vec<WriteReport>,
    /// The places of the strays among them.
    pub related: foldhash::HashSet<usize>,
    /// What replaced its bytes after the last of them, without being a write to it.
    pub replaced: Option<Write>,
}

/// Describes the writes to one object, in order.
pub(super) struct Teller<'t, 'r, 'm, 'a> {
    run: &'t Run<'r, 'a>,
    moment: &'t Moment<'m, 'a>,
    /// What was asked for, and what memory holds of it.
    asked: &'t Object,
    object: &'t Object,
    start: RunAddress,
    bytes: Vec<Option<u8>>,
    /// The first bytes that its text was last made from, and that text. Most writes to an array lie beyond them.
    spelt: Option<(Vec<Option<u8>>, String)>,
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
        (asked, object, start): (&'t Object, &'t Object, RunAddress),
        bytes: Vec<Option<u8>>,
        stale: (u64, Vec<Option<u8>>),
        strays: HashMap<u64, (usize, &'t Stray)>,
    ) -> Self {
        let stale = Some(stale);
        Self {
            run,
            moment,
            asked,
            object,
            start,
            bytes,
            stale,
            strays,
            origins: HashMap::default(),
            state: None,
            spelt: None,
        }
    }

    /// Describes every write, or else the first, the last and the strays.
    pub fn tell_all(
        &mut self,
        span: &Span,
        is_every: bool,
        mut note: impl FnMut(&Write),
    ) -> Result<Told, Error> {
        let (run, object) = (self.run, self.object);
        let has_pointers = self.moment.may_hold_pointers(object);
        let edge = if is_every { MAX_REPLAYED } else { MAX_LISTED };
        let (mut reports, mut related, mut count, mut strays) =
            (Vec::new(), foldhash::HashSet::default(), 0, 0);
        let mut replaced = None;
        let mut pass_on = |parts: &[Write], is_late: bool| {
            if !span.is_write(&parts[0]) {
                if self.replace(parts) && replaced.is_none() {
                    replaced = Some(parts[0].clone());
                }
                return Ok(());
            }
            replaced = None;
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
        run.each_write(object, span, |write| {
            if span.is_write(write) {
                note(write);
            }
            let call = |write: &Write| {
                (write.origin != Origin::Instruction).then(|| (span.is_write(write), write.by, write.moment))
            };
            let has_room = waiting.len() < edge;
            match waiting.back_mut().filter(|last| call(write).is_some() && call(&last[0]) == call(write)) {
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
        Ok(Told { writes: reports, related, replaced })
    }

    /// Takes in bytes that were replaced, and says whether any of them had another value.
    fn replace(&mut self, parts: &[Write]) -> bool {
        let mut changed = false;
        for part in parts {
            let own = &mut self.bytes[(part.address.0 - self.start.0) as usize..];
            for (to, byte) in own.iter_mut().zip(&part.after) {
                changed |= to.replace(*byte).is_some_and(|old| old != *byte);
            }
        }
        changed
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
        let first = &parts[0];
        let offset = |address: RunAddress| (address.0 - self.start.0) as usize;
        let (from, to) = (
            parts.iter().map(|part| offset(part.address)).min().unwrap_or(0),
            parts.iter().map(|part| offset(part.address) + part.after.len()).max().unwrap_or(0),
        );
        let written = &self.bytes[from..to.max(from)];
        let stray = first.by.and_then(|by| self.strays.get(&by.step));
        let call = first.by.filter(|_| first.origin != Origin::Instruction);
        let name = |name: Option<String>| name.filter(|name| !name.is_empty()).unwrap_or("a library".into());
        let library = call.map(|by| name(self.run.library_callee(by.pc).map(|name| name.to_string())));
        let is_whole = written.len() as u64 == self.object.size;
        let at = self.start.plus(from as u64);
        let what = match stray {
            Some((_, stray)) => Some(format!("{}{}", spell(written), remark(self.run, stray, at))),
            None if first.origin != Origin::Instruction => Some(self.by_library(parts, (at, written))),
            None => (!is_whole).then(|| self.part(at, written)),
        };
        let who = match first.origin {
            Origin::Instruction => String::new(),
            _ => name(call.and_then(|by| callee(self.run, by.pc))) + " ",
        };
        let note = what.map(|what| format!("{who}wrote {what}"));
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

    /// What a library wrote, which lies within some bytes.
    fn by_library(&self, parts: &[Write], (address, written): (RunAddress, &[Option<u8>])) -> String {
        let changed = members::changed(self.moment, self.object, parts, MAX_MEMBERS + 1);
        let is_exact = parts.len() == 1 && parts[0].by.is_some_and(|by| self.run.writes_exactly(by.pc));
        match &changed[..] {
            _ if is_exact && written.len() as u64 == self.object.size => "it".into(),
            [] => "to its padding".into(),
            [one] if members::is_bytes(self.moment, one) && is_exact => self.part(address, written),
            [one] if members::is_bytes(self.moment, one) => {
                format!("to {}", if one == self.object { "it" } else { &one.path })
            }
            [one] if one == self.object => "it".into(),
            [one] => {
                let offset = one.address().and_then(|own| own.offset_from(self.start)).unwrap_or(0) as usize;
                format!("{} = {}", one.path, self.moment.value_of(one, &self.bytes[offset..], 32))
            }
            _ if is_exact => self.part(address, written),
            _ => {
                let mut paths: Vec<_> = changed.iter().map(|each| each.path.as_str()).collect();
                paths.iter_mut().skip(MAX_MEMBERS).for_each(|path| *path = "more");
                format!("to {}", list(&paths, "and"))
            }
        }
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

    fn stored_value(&mut self) -> String {
        self.spelt.take_if(|(bytes, _)| !self.bytes.starts_with(bytes));
        let spell = || {
            let (text, reach) = self.moment.value_with_reach(self.asked, &self.bytes, MAX_TEXT);
            (self.bytes[..reach].to_vec(), text)
        };
        self.spelt.get_or_insert_with(spell).1.clone()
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
        Ok(value_text(&then, self.asked, MAX_TEXT).0)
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
