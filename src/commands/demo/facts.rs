//! The moments and numbers that a tour asks of a recording.

use std::ops::Range;

use anyhow::{Context, anyhow, bail};
use memlens_analysis::running::{Holder, Moment, Object, SlotKind};
use memlens_history::When;
use memlens_history::replay::{Origin, Step};
use memlens_model::RunAddress;
use memlens_report::history::instruction_text;
use memlens_report::text::{grouped, hex_bytes};

use crate::recorded::Recorded;

/// How long a value's text may be, and how many of its bytes are given.
const MAX_TEXT: usize = 60;
const MAX_BYTES: u64 = 24;

pub struct Facts<'f, 'r, 'a>(pub &'f Recorded<'r, 'a>);

impl Facts<'_, '_, '_> {
    /// The moment that `WHEN / MOVE / MOVE…` stands for. Without a WHEN, the moves start from `now`.
    pub fn moment(&self, anchor: &str, mut now: u64) -> anyhow::Result<u64> {
        let mut parts = anchor.split('/').map(str::trim);
        if let Some(when) = parts.next().filter(|when| !when.is_empty()) {
            now = self.0.moment(&when.parse::<When>().map_err(|why| anyhow!(why))?, &mut Vec::new())?;
        }
        for part in parts {
            let found = if let Ok(steps) = part.parse::<i64>() {
                now.checked_add_signed(steps)
            } else if let Some(query) = part.strip_prefix("write ") {
                let (address, size) = self.bytes_of(query, now)?;
                let touches =
                    |bytes: &Range<RunAddress>| bytes.start.0 < address + size && address < bytes.end.0;
                self.first_step(now, |step| {
                    step.writes.iter().any(|write| write.origin != Origin::Allocator && touches(&write.whole))
                })?
            } else {
                self.first_step(now, |step| instruction_text(&self.0.run, step.pc).starts_with(part))?
            };
            now = found.with_context(|| format!("the run has no `{part}` after step {now}"))?;
        }
        Ok(now)
    }

    fn first_step(&self, from: u64, is_wanted: impl Fn(&Step) -> bool) -> anyhow::Result<Option<u64>> {
        let mut state = self.0.run.recording.moment(from)?;
        while let Some(step) = state.advance()? {
            if is_wanted(&step) {
                return Ok(Some(step.number));
            }
        }
        Ok(None)
    }

    /// A text with each `{FACT SUBJECT}` replaced.
    pub fn fill(&self, text: &str, now: u64) -> anyhow::Result<String> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut pieces = text.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (asked, rest) = piece.split_once('}').context("a brace is open")?;
            let (fact, subject) = asked.split_once(' ').unwrap_or((asked, ""));
            filled += &self.fact(fact, subject, now).with_context(|| format!("{{{asked}}}"))?;
            filled += rest;
        }
        Ok(filled)
    }

    /// The address and size of what a subject names.
    pub fn bytes_of(&self, subject: &str, now: u64) -> anyhow::Result<(u64, u64)> {
        self.ask(subject, now, |moment, query| {
            let object = find(moment, query)?;
            Some((object.address()?.0, object.size))
        })
    }

    fn fact(&self, fact: &str, subject: &str, now: u64) -> anyhow::Result<String> {
        let of_object = |say: &dyn Fn(&Moment, Object) -> Option<String>| {
            self.ask(subject, now, |moment, query| say(moment, find(moment, query)?))
        };
        match fact {
            "address" => of_object(&|_, object| Some(object.address()?.to_string())),
            "size" => of_object(&|_, object| Some(grouped(object.size))),
            "value" => of_object(&|moment, object| moment.value(&object, MAX_TEXT)),
            "word" => of_object(&|moment, object| Some(moment.word(object.address()?)?.to_string())),
            "bytes" => of_object(&|moment, object| {
                Some(hex_bytes(&moment.bytes(&object, MAX_BYTES).into_iter().collect::<Option<Vec<_>>>()?))
            }),
            "section" => of_object(&|moment, object| match moment.site(object.address()?).holder {
                Holder::Section { section, .. } => Some(section),
                _ => None,
            }),
            "linked" => of_object(&|moment, object| {
                Some(moment.main_file()?.module.at_link_time(object.address()?).to_string())
            }),
            "place" => of_object(&|moment, object| {
                let offset =
                    object.address()?.0.wrapping_sub(find(moment, "$rbp")?.address()?.0).cast_signed();
                Some(format!("rbp{}{:#04x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()))
            }),
            "distance" => {
                let (one, other) = subject.split_once(',').context("a distance is between two things")?;
                Ok(grouped(self.bytes_of(one, now)?.0.abs_diff(self.bytes_of(other, now)?.0)))
            }
            "instruction" => self.ask(subject, now, |moment, _| {
                Some(instruction_text(&self.0.run, moment.snapshot.threads.first()?.pc))
            }),
            _ => bail!("there is no such fact"),
        }
    }

    /// Asks about `QUERY`, or `QUERY @MOMENT`.
    fn ask<T>(
        &self,
        subject: &str,
        now: u64,
        answer: impl Fn(&Moment, &str) -> Option<T>,
    ) -> anyhow::Result<T> {
        let (query, anchor) = subject.split_once('@').unwrap_or((subject, ""));
        let state = self.0.run.recording.moment(self.moment(anchor, now)?)?;
        answer(&self.0.run.view(&state), query.trim())
            .with_context(|| format!("`{}` is unknown", subject.trim()))
    }
}

/// What a query or a slot's name means in the innermost frame that has it, or the byte that `$REGISTER` points at.
fn find(moment: &Moment, query: &str) -> Option<Object> {
    let thread = moment.snapshot.threads.first()?;
    if let Some(name) = query.strip_prefix('$') {
        let mut all = thread.registers.iter();
        let held = all.find(|(number, _)| moment.register_name(*number).is_some_and(|own| own == name));
        let address = if name == "rip" { thread.pc } else { RunAddress(held?.1 as u64) };
        return Some(Object::untyped(query.into(), address, 1));
    }
    moment.frames(0).filter(|id| moment.is_own(*id)).find_map(|id| {
        let slot = || {
            let is_named = |kind: &SlotKind| kind.name() == query || *kind == SlotKind::Vacant(query.into());
            let object = moment.slots(id).iter().find(|slot| is_named(&slot.kind))?.object.clone();
            Some(moment.future_variable(object.address()?, object.size).unwrap_or(object))
        };
        moment.query(query, id).ok().map(|answer| answer.object).or_else(slot)
    })
}
