//! Finds a program's largest frames.
//!
//! Sizes need only the code, so debug info is read just for the functions at the top.

use std::cmp::Reverse;

use crate::functions::{Functions, Listed};
use crate::ownership::Owner;

/// How many functions are asked for their owners at once.
const BATCH: usize = 256;

/// The functions with the largest frames, from the largest down.
pub struct Ranking<'f> {
    /// The program's own; without debug info, any.
    pub own: Vec<&'f Listed>,
    /// Those of its libraries, or without a source, that would have been among them.
    pub others: Vec<&'f Listed>,
    /// How many frames were measured.
    pub count: usize,
    /// How many of them also grow at run time.
    pub dynamic: usize,
}

impl<'f> Ranking<'f> {
    /// The `top` largest frames among some functions, with what they use of the red zone.
    pub fn new(functions: &'f Functions, among: &[&'f Listed], top: usize) -> Self {
        let mut sized = functions.collect(among, |reader, function| {
            let analysed = reader.analyse_code(function).filter(|analysed| !analysed.is_fragment())?;
            let facts = analysed.flow.frame(&analysed.around);
            Some((facts.size.saturating_add(facts.red_zone), facts.dynamic, function))
        });
        sized.sort_by_key(|&(size, dynamic, function)| (Reverse((size, dynamic)), function.code.start));
        let dynamic = sized.iter().filter(|(_, dynamic, _)| *dynamic).count();
        let mut ranking = Self { own: Vec::new(), others: Vec::new(), count: sized.len(), dynamic };
        let mut rest: Vec<_> = sized.into_iter().map(|(.., function)| function).collect();
        while ranking.own.len() < top && !rest.is_empty() {
            let count = if ranking.others.is_empty() { top } else { top.max(BATCH) };
            let batch: Vec<_> = rest.drain(..count.min(rest.len())).collect();
            let borrowed = functions.collect(&batch, |reader, function| {
                let declared = reader.heading(function).prototype.and_then(|prototype| prototype.declared);
                let is_own = declared
                    .map_or(functions.debug.is_none(), |line| Owner::of_file(&line.file) == Owner::Own);
                (!is_own).then_some(function.code.start)
            });
            let borrowed: foldhash::HashSet<_> = borrowed.into_iter().collect();
            for function in batch {
                match borrowed.contains(&function.code.start) {
                    _ if ranking.own.len() == top => break,
                    true => ranking.others.push(function),
                    false => ranking.own.push(function),
                }
            }
        }
        ranking.others.truncate(top);
        ranking
    }
}
