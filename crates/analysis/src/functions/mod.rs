//! A program's functions: listed, chosen by name, and read with all that is known of them.
//!
//! [`Functions`] lists them from symbols, unwind tables and the address ranges of debug info, without
//! opening a unit. Choose some with [`all`](Functions::all) or [`matching`](Functions::matching), and give
//! them to [`each`](Functions::each), which works unit by unit, in parallel and in bounded memory:
//!
//! ```
//! # use memlens_analysis::functions::Functions;
//! fn print_sizes(functions: &Functions) -> std::io::Result<()> {
//!     let chosen: Vec<_> = functions.all().iter().collect();
//!     functions.each(
//!         &chosen,
//!         |reader, function| {
//!             let analysed = reader.analyse(function)?;
//!             Some((analysed.flow.instructions().len(), analysed.heading.name.to_string()))
//!         },
//!         |results| Ok(results.iter().for_each(|(count, name)| println!("{name}: {count}"))),
//!     )
//! }
//! ```
//!
//! | For | Ask |
//! |---|---|
//! | A function's name, symbol, ranges and prototype | [`Reader::heading`] |
//! | Those with its scopes, variables and data flow | [`Reader::analyse`] |
//! | Types, and the names of inlined functions | [`Reader::types`] and its reader |
//! | Source lines | [`Reader::lines`] |
//! | Bytes, relocations, and what a call goes to through the PLT or the GOT | [`Functions::code`] |
//! | The function that is called, for its heading | [`Functions::at`] |

mod arrivals;
mod code;
mod conventions;
mod folding;
mod imports;
mod jump_tables;
mod linking;
mod list;
mod pipeline;
mod reader;
mod select;
mod starts;
mod stubs;
mod surroundings;

use std::ops::Range;
use std::sync::atomic::AtomicU8;

use foldhash::HashMap;
use memlens_model::{Address, DebugInfo, UnitId, UnwindTables, Unwinding};

pub use self::code::{CodeMap, Named, Route};
pub use self::reader::{Analysed, Heading, Reader};
pub use self::select::{Match, Relation};
use self::starts::Starts;
pub use self::surroundings::Around;

/// How much code one job reads, unless its unit is so large that opening it again would cost more.
const JOB_BYTES: u64 = 128 << 10;
const LEAST_JOB_BYTES: u64 = 24 << 10;
const MAX_JOBS_PER_UNIT: u64 = 16;

/// How far each thread may read ahead of the results that have been handed over.
const LEAD_BYTES_PER_THREAD: u64 = 512 << 10;

/// The functions of a program, shared between threads.
pub struct Functions<'a> {
    /// The program's code, and what it refers to.
    pub code: CodeMap<'a>,
    /// Its debug info, if it has any.
    pub debug: Option<&'a dyn DebugInfo>,
    unwind: &'a dyn UnwindTables,
    list: Vec<Listed>,
    /// Where each starts, which is quicker to search.
    starts: Starts,
}

/// A function, as far as it is known without reading its debug info.
#[derive(Debug)]
pub struct Listed {
    /// The code that it is entered by.
    pub code: Range<Address>,
    /// The part that the compiler moved away because it seldom runs.
    cold: Option<Range<Address>>,
    /// The unit that may describe it.
    pub unit: Option<UnitId>,
    /// Whether it may return, once that has been asked.
    returns: AtomicU8,
}

impl Listed {
    fn size(&self) -> u64 {
        self.code.end.0 - self.code.start.0
    }
}

impl<'a> Functions<'a> {
    /// Lists the functions.
    pub fn new(code: CodeMap<'a>, unwind: &'a dyn UnwindTables, debug: Option<&'a dyn DebugInfo>) -> Self {
        let list = list::build(&code, unwind.ranges(), debug);
        Self {
            code,
            debug,
            unwind,
            starts: Starts::new(list.iter().map(|each| each.code.start).collect()),
            list,
        }
    }

    /// Every function, by address.
    pub fn all(&self) -> &[Listed] {
        &self.list
    }

    /// The function whose main part holds an address.
    pub fn at(&self, address: Address) -> Option<&Listed> {
        let before = &self.list[..self.starts.up_to(address)];
        before.last().filter(|function| function.code.contains(&address))
    }

    /// What the unwind tables say of the code around an address.
    pub fn unwinding(&self, address: Address) -> Option<Unwinding> {
        self.unwind.describe(&(address..address.plus(1)))
    }

    /// Runs `read` on each chosen function, and hands its results to `take`, some at a time.
    ///
    /// The results keep the order of `chosen`, except that those of a unit follow the first of them.
    pub fn each<'f, T: Send, E>(
        &'f self,
        chosen: &[&'f Listed],
        read: impl Fn(&Reader<'f, 'a>, &'f Listed) -> Option<T> + Sync,
        take: impl FnMut(Vec<T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let groups = by_unit(chosen);
        let mut jobs = Vec::new();
        let (threads, mut left) = (rayon::current_num_threads() as u64, size_of_all(chosen));
        for group in &groups {
            // The last jobs are smaller, so that the threads end together.
            let usual = (left / (2 * threads)).clamp(LEAST_JOB_BYTES, JOB_BYTES);
            let size = size_of_all(group);
            let limit = if group[0].unit.is_some() { usual.max(size / MAX_JOBS_PER_UNIT) } else { usual };
            jobs.extend(pieces(group, limit, |function| function.size()));
            left = left.saturating_sub(size);
        }
        let lead = LEAD_BYTES_PER_THREAD * threads;
        let run = |job: &&[&'f Listed]| {
            let reader = Reader::new(self);
            job.iter().filter_map(|function| read(&reader, function)).collect::<Vec<_>>()
        };
        pipeline::in_order(&jobs, lead, |job| size_of_all(job).clamp(1, JOB_BYTES), run, take)
    }

    /// Like [`each`](Self::each), for results that are small enough to keep.
    pub fn collect<'f, T: Send>(
        &'f self,
        chosen: &[&'f Listed],
        read: impl Fn(&Reader<'f, 'a>, &'f Listed) -> Option<T> + Sync,
    ) -> Vec<T> {
        let mut all = Vec::new();
        let Ok(()) = self.each(chosen, read, |mut results| {
            all.append(&mut results);
            Ok::<_, std::convert::Infallible>(())
        });
        all
    }
}

fn size_of_all(functions: &[&Listed]) -> u64 {
    functions.iter().fold(0, |sum, function| sum.saturating_add(function.size()))
}

/// The functions of each unit, and each run of functions that have none.
fn by_unit<'f>(chosen: &[&'f Listed]) -> Vec<Vec<&'f Listed>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    let mut places = HashMap::default();
    for run in chosen.chunk_by(|a, b| a.unit == b.unit) {
        let place = run[0].unit.map_or(groups.len(), |unit| *places.entry(unit).or_insert(groups.len()));
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].extend(run);
    }
    groups
}

/// Cuts a list wherever the weights have added up to `limit`.
fn pieces<T>(items: &[T], limit: u64, weight: impl Fn(&T) -> u64) -> impl Iterator<Item = &[T]> {
    let mut sum = 0u64;
    items.split_inclusive(move |item| {
        sum = sum.saturating_add(weight(item));
        let is_full = sum >= limit;
        sum = if is_full { 0 } else { sum };
        is_full
    })
}
