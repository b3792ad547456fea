//! The types of a page: those that were chosen, and then those that anything on the page names.

use foldhash::HashSet;
use memlens_model::DebugInfo;
use memlens_report::layout::{Detail, Order, TypeReport, arrange};
use memlens_report::page::{Links, List, Page};
use rayon::prelude::*;

use super::Args;
use crate::commands::Outcome;
use crate::input::Program;
use crate::types::Search;

/// How many types are prepared before the room is looked at again.
const BATCH: usize = 4096;

#[derive(Default)]
pub struct Catalog {
    chosen: Vec<TypeReport>,
    others: Vec<TypeReport>,
    /// Which of the chosen come first.
    order: &'static str,
    pub links: Links,
}

impl Catalog {
    pub fn new(args: &Args, program: &Program, debug: &dyn DebugInfo, outcome: &mut Outcome) -> Self {
        let mut search = Search::new(program, debug);
        let mut reports = |names: &[String], all, order| {
            let detail = Detail { depth: 0, inherited: true };
            arrange(search.select(names, all).reports(debug, detail, |_, _, build| Some(build())), order)
        };
        let mut others = reports(&[], true, Order::Size);
        let links = Links::new(debug, &others);
        let (chosen, order) = match &args.types[..] {
            [] if args.all || program.compiled.is_none() => {
                (std::mem::take(&mut others), "the program's own and the largest first")
            }
            [] => (reports(&[], false, Order::Source), "in the order of the source"),
            names => (reports(names, false, Order::Given), "in the order of their names"),
        };
        let names: HashSet<_> =
            chosen.iter().filter(|report| report.variable.is_none()).map(|report| &report.name).collect();
        others.retain(|report| !names.contains(&report.name));
        *outcome = search.outcome.max(*outcome);
        Self { chosen, others, order, links }
    }

    /// Gives the types all the room that is left.
    pub fn embed(self, page: &mut Page) {
        let Self { chosen: mut next, mut others, order, links } = self;
        let (mut list, mut total) = (List::new("type", page.room()), 0);
        loop {
            total += next.len();
            list.fill(&next, BATCH, |batch| batch.par_iter().map(|report| report.for_page(&links)).collect());
            next = others.extract_if(.., |report| links.was_followed(&report.name)).collect();
            if next.is_empty() {
                return page.add_list(list, total, order);
            }
        }
    }
}
