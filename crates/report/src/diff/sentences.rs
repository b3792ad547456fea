//! A type's changes, in words.

use memlens_analysis::diff::{Change, Position, Route, TypeChange};

use crate::layout::type_label;
use crate::text::{bits, count, grouped, list};

/// How many shifted members are named before they are only counted.
const MAX_NAMED: usize = 2;

pub fn of(change: &TypeChange<'_>) -> Vec<String> {
    let fits = change.changes.iter().all(|each| !each.breaks() || matches!(each, Change::Route(..)));
    let mut phrases: Vec<(Option<&str>, String)> = Vec::new();
    for each in &change.changes {
        let Some(phrase) = phrase(change, each, fits) else { continue };
        let cause = match each {
            Change::Shifted(_, shift) => shift.cause.as_deref(),
            _ => None,
        };
        match cause.and_then(|cause| phrases.iter_mut().rfind(|(subject, _)| *subject == Some(cause))) {
            Some((_, cause)) => *cause += &format!(", so {phrase}"),
            None => phrases.push((each.subject(), phrase)),
        }
    }
    let mut phrases: Vec<_> = phrases.into_iter().map(|(_, phrase)| phrase).collect();
    if let Some(Change::Align(old, new)) =
        change.changes.iter().find(|each| matches!(each, Change::Align(..)))
    {
        phrases.push(format!("its alignment goes from {old} to {new}"));
    }
    phrases
}

fn phrase(change: &TypeChange<'_>, each: &Change, fits: bool) -> Option<String> {
    let value = |value: &Option<i128>| value.map_or_else(|| "no tag".into(), |value| value.to_string());
    Some(match each {
        Change::Size(..) | Change::Align(..) => return None,
        Change::Added(name, at) if fits => format!("{name} added at {}, in room that was there", place(*at)),
        Change::Added(name, at) => format!("{name} inserted at {}", place(*at)),
        Change::Removed(name, at) => format!("{name} removed from {}", place(*at)),
        Change::Renamed(old, new) => format!("{old} renamed to {new}"),
        Change::Retyped(name, old, new) if old == new => {
            format!("{name} is still {new}, but that now means another type")
        }
        Change::Retyped(name, old, new) => {
            format!(
                "{name} retyped from {} to {}",
                type_label(old, change.old.language),
                type_label(new, change.new.language)
            )
        }
        Change::Resized(name, (old, new), _) => {
            format!("{name} resized from {} to {}", bits(*old), bits(*new))
        }
        Change::Virtual(name, is_virtual) => format!("{name} is {} virtual", now(*is_virtual)),
        Change::Tail(name, is_reused) => format!("the tail padding of {name} is {} reused", now(*is_reused)),
        Change::Moved(name, old, new) => format!("{name} moved from {} to {}", place(*old), place(*new)),
        Change::Shifted(names, shift) => {
            let who = if names.len() <= MAX_NAMED {
                list(names, "and")
            } else {
                count(names.len() as u64, if shift.cause.is_some() { "later field" } else { "field" })
            };
            let verb = if names.len() == 1 { "moves" } else { "move" };
            format!("{who} {verb}{}", shift.distance.map(by).unwrap_or_default())
        }
        Change::Value(name, old, new) => format!("{name} goes from {} to {}", value(old), value(new)),
        Change::ValueAdded(name) => format!("{name} added"),
        Change::ValueRemoved(name) => format!("{name} removed"),
        Change::Slot(name, Some(old), Some(new)) => format!("virtual {name} moves from slot {old} to {new}"),
        Change::Slot(name, None, new) => format!("virtual {name} added in slot {}", (*new)?),
        Change::Slot(name, old, None) => format!("virtual {name} removed from slot {}", (*old)?),
        Change::Passing(true) => {
            "it is now passed and returned by address, since it is not trivial to copy or destroy".into()
        }
        Change::Passing(false) => {
            "it is now passed and returned by value, since it is trivial to copy and destroy".into()
        }
        Change::Route(old, new) => {
            format!(
                "the types of its members now have it passed by value {}, not {}",
                route(*new),
                route(*old)
            )
        }
    })
}

fn now(holds: bool) -> &'static str {
    if holds { "now" } else { "no longer" }
}

fn route(route: Route) -> String {
    match route {
        Route::Registers { general: 0, float: 0 } => "in no register".into(),
        Route::Registers { general, float } => {
            let kinds = [(general, "general register"), (float, "floating-point register")];
            let used = kinds.into_iter().filter(|(number, _)| *number > 0);
            format!(
                "in {}",
                list(&Vec::from_iter(used.map(|(number, kind)| count(number.into(), kind))), "and")
            )
        }
        Route::Memory => "in memory".into(),
        Route::Integers => "as integers are".into(),
        Route::Member => "as its only member is".into(),
        Route::X87 => "as a long double is".into(),
    }
}

fn place(position: Position) -> String {
    match position.map(|bit| (bit / 8, bit % 8)) {
        None => "an unknown offset".into(),
        Some((byte, 0)) => grouped(byte),
        Some((byte, bit)) => format!("{}:{bit}", grouped(byte)),
    }
}

fn by(distance: i128) -> String {
    let (way, length) = (if distance < 0 { " back by " } else { " by " }, distance.unsigned_abs() as u64);
    way.to_owned() + &if length % 8 == 0 { grouped(length / 8) } else { count(length, "bit") }
}
