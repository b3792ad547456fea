//! The statics of a page.

use std::cmp::Reverse;

use memlens_analysis::names::Pattern;
use memlens_analysis::ownership::Owner;
use memlens_analysis::statics::{Static, Statics};
use memlens_report::map;
use memlens_report::page::{Links, Page};

use super::Args;
use crate::commands::Outcome;
use crate::input::Program;
use crate::statics::{find_statics, own_statics};

/// The statics may take this part of a page, in per cent.
const SHARE: usize = 30;

pub fn embed(
    args: &Args,
    program: &Program,
    statics: &Statics,
    page: &mut Page,
    links: &mut Links,
) -> Outcome {
    let mut outcome = Outcome::Fine;
    let patterns: Vec<_> = args.statics.iter().map(|name| Pattern::new(name)).collect();
    let (chosen, kept) = match &program.compiled {
        _ if !patterns.is_empty() => (find_statics(statics, &patterns, program, &mut outcome), "by address"),
        Some(compiled) if !args.all => {
            let mut own = own_statics(statics, compiled);
            own.sort_by_key(|each| each.is_literal());
            (own, "variables before literals")
        }
        _ => {
            let is_borrowed = |each: &Static| {
                each.declared.as_ref().is_none_or(|line| Owner::of_file(&line.file) != Owner::Own)
            };
            let mut all: Vec<_> = statics.all().iter().collect();
            // A large static belongs in the treemap whoever owns it.
            let is_minor =
                |each: &Static| each.extent.cost < 1024 && (each.is_literal() || is_borrowed(each));
            all.sort_by_cached_key(|each| {
                (is_minor(each), each.is_literal(), is_borrowed(each), Reverse(each.extent.cost))
            });
            (all, "the program's own and the largest first")
        }
    };
    let room = page.room() / 100 * SHARE;
    map::page::embed(page, links, statics, (&chosen, kept), room);
    outcome
}
