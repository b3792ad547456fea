//! Stray writes in words.

use foldhash::{HashMap, HashSet};
use memlens_history::{Error, Offence, Run, SecondFree, Stray, Victim};
use schemars::JsonSchema;
use serde::Serialize;

use super::{callee, origin};
use crate::Place;
use crate::text::{count, list};

/// How many of the things that a stray hit are named.
const MAX_VICTIMS: usize = 8;

/// How many of the last steps may have made the call that a program dies in. Other threads take steps meanwhile.
const LAST_STEPS: u64 = 1000;

/// A run of writes that landed where they should not, or a call that frees a block again.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Finding {
    /// `overrun`, `heap_overrun`, `heap_underrun`, `between_blocks`, `freed`, `freed_twice` or `guarded`.
    kind: &'static str,
    /// That of the first write.
    pub step: u64,
    #[serde(flatten)]
    place: Option<Place>,
    pub message: String,
    /// The command that tells more, and a query for the first thing that it hit.
    #[serde(skip)]
    pub next: (&'static str, String),
    /// The block, the variable or the guards that it is about.
    #[serde(skip)]
    subject: String,
}

impl Finding {
    /// Keeps one finding of each kind for a line, and of those at most `limit`; gives how many it cut. Each kind has
    /// its turn before any has another, and what only repeats a kind and a subject comes last. They stay in order of time.
    pub fn keep_distinct(findings: &mut Vec<Self>, limit: usize) -> usize {
        findings.sort_by_key(|finding| finding.step);
        let (mut sites, mut subjects, mut turns) =
            (HashSet::default(), HashSet::default(), HashMap::default());
        findings.retain(|finding| sites.insert((finding.kind, finding.place.clone())));
        let rank = |finding: Self| {
            let is_repeat = !subjects.insert((finding.kind, finding.subject.clone()));
            let turn = turns.entry((finding.kind, is_repeat)).and_modify(|turn| *turn += 1).or_insert(0);
            (is_repeat, *turn, finding)
        };
        let mut ranked: Vec<_> = findings.drain(..).map(rank).collect();
        ranked.sort_by_key(|(is_repeat, turn, _)| (*is_repeat, *turn));
        let cut = ranked.drain(ranked.len().min(limit)..).count();
        ranked.sort_by_key(|(.., finding)| finding.step);
        findings.extend(ranked.into_iter().map(|(.., finding)| finding));
        cut
    }

    pub fn new(run: &Run, stray: &Stray) -> Option<Self> {
        let ((by, first), (_, last)) = stray.writes.first().zip(stray.writes.last())?;
        let (function, place) = origin(run, by.pc);
        let who = callee(run, by.pc).or(function).unwrap_or_else(|| "the program".into());
        let at = place.as_ref().map_or_else(String::new, |place| format!("{}: ", place.short()));
        let size = count(last.end.max(first.end).0 - last.start.min(first.start).0, "byte");
        let mut victims: Vec<_> = stray.victims.iter().map(victim).collect();
        if victims.len() > MAX_VICTIMS {
            let guards = stray
                .victims
                .iter()
                .skip(MAX_VICTIMS)
                .filter(|each| matches!(each, Victim::Canary(_) | Victim::ReturnAddress(_)));
            victims.splice(MAX_VICTIMS.., guards.take(2).map(victim).chain(["more".into()]));
        }
        let into =
            if victims.is_empty() { String::new() } else { format!(", into {}", list(&victims, "and")) };
        let (kind, what) = match &stray.offence {
            Offence::Outside { path, ty, bytes } => {
                let side = if first.start < bytes.start { "before the start" } else { "past the end" };
                (
                    "overrun",
                    format!("{size} {side} of {path}, {}{into}", crate::show::wording::with_article(ty)),
                )
            }
            Offence::PastBlock(own) => ("heap_overrun", format!("past the end of {}", block(run, own))),
            Offence::BeforeBlock(own) => {
                ("heap_underrun", format!("before the start of {}", block(run, own)))
            }
            Offence::BetweenBlocks(below, above) => {
                ("between_blocks", format!("between {}, and {}", block(run, below), block(run, above)))
            }
            Offence::Freed(own) => ("freed", format!("to {}", block(run, own))),
            Offence::Guarded => ("guarded", format!("over {}", list(&victims, "and"))),
        };
        let subject = match &stray.offence {
            Offence::Outside { path, ty, .. } => format!("{ty} {path}"),
            Offence::PastBlock(own)
            | Offence::BeforeBlock(own)
            | Offence::BetweenBlocks(own, _)
            | Offence::Freed(own) => own.name(),
            Offence::Guarded => what.clone(),
        };
        let named = stray
            .victims
            .iter()
            .find_map(|each| if let Victim::Object(path) = each { Some(path.clone()) } else { None });
        let query = named.filter(|path| !path.contains(' ')).unwrap_or_else(|| first.start.to_string());
        Some(Self {
            kind,
            step: by.step,
            message: format!("{at}{who} wrote {what}."),
            place,
            next: ("history", query),
            subject,
        })
    }

    pub fn of_free(run: &Run, SecondFree { by, block: own }: &SecondFree) -> Self {
        let (function, place) = origin(run, by.pc);
        let at = place.as_ref().map_or_else(String::new, |place| format!("{}: ", place.short()));
        let who = function.unwrap_or_else(|| "the program".into());
        let message = format!("{at}{who} freed a block twice: {}.", block(run, own));
        Self {
            kind: "freed_twice",
            step: by.step,
            message,
            place,
            next: ("show", own.name()),
            subject: own.name(),
        }
    }
}

/// A sentence on the block that a program freed twice just before a signal ended it, if it did.
pub fn fatal_free(run: &Run) -> Result<Option<String>, Error> {
    let end = run.recording.steps();
    let last = run.strays(end.saturating_sub(LAST_STEPS)..end, u64::MAX)?.second_frees.pop();
    Ok(last.map(|free| second_free(run, &free)))
}

/// A sentence on a call that frees a block again.
pub(crate) fn second_free(run: &Run, free: &SecondFree) -> String {
    Finding::of_free(run, free).message
}

/// What is wrong with one write of a stray, briefly.
pub(crate) fn remark(run: &Run, stray: &Stray, start: memlens_model::RunAddress) -> String {
    match &stray.offence {
        Offence::Outside { path, ty, bytes } if bytes.start == start => {
            format!(" to {path}, which runs past the end of {ty}")
        }
        Offence::Outside { path, ty, bytes } => {
            let offset = start.0.wrapping_sub(bytes.start.0).cast_signed();
            format!(
                " at {path}{offset:+}, {} of {ty}",
                if offset < 0 { "before the start" } else { "past the end" }
            )
        }
        Offence::PastBlock(block) => format!(", past the end of {}", block.name()),
        Offence::BeforeBlock(block) => format!(", before the start of {}", block.name()),
        Offence::BetweenBlocks(below, above) => format!(", between {} and {}", below.name(), above.name()),
        Offence::Freed(block) => {
            let freed = block.freed.and_then(|call| origin(run, call.pc).1);
            format!(
                ", after the block was freed{}",
                freed.map_or_else(String::new, |place| format!(" at {}", place.short()))
            )
        }
        Offence::Guarded => {
            format!(", over {}", list(&stray.victims.iter().map(victim).collect::<Vec<_>>(), "and"))
        }
    }
}

fn victim(victim: &Victim) -> String {
    match victim {
        Victim::Object(path) => path.clone(),
        Victim::Padding => "padding".into(),
        Victim::Canary(function) => format!("the canary of {function}"),
        Victim::Saved(register, function) => format!("the saved {register} of {function}"),
        Victim::ReturnAddress(function) => format!("the return address of {function}"),
    }
}

fn block(run: &Run, block: &memlens_model::Block) -> String {
    let at = |verb: &str, event: Option<memlens_model::BlockEvent>| {
        Some(format!(" {verb} at {}", origin(run, event?.pc).1?.short()))
    };
    let events: Vec<_> =
        at("allocated", block.allocated).into_iter().chain(at("freed", block.freed)).collect();
    format!("{}, a block of {}{}", block.name(), count(block.size, "byte"), events.join(" and"))
}
