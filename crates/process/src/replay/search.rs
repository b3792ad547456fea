//! Finds writes and arrivals, reading only the chunks whose index or sites may have them.

use std::ops::{ControlFlow, Range, RangeInclusive};

use memlens_model::{BlockEvent, RunAddress};
use rayon::prelude::*;

use super::bytes::Bytes;
use super::stores::{Store, Stores};
use super::{Error, Recording};
use crate::format::{Origin, overlap};

/// How many chunks are searched side by side.
const WAVE: usize = 16;

/// A change to some bytes.
///
/// An instruction's write is exact, even if it stores the value that was there. So is what `read`, `memset`,
/// `memcpy` and their like were asked to fill. Of other library calls, only the bytes that changed are
/// known, so one call may have several writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The step that made it or, for a library, the call that led to it.
    pub by: Option<BlockEvent>,
    /// The first moment that shows it: the one after that step, unless callbacks or other threads came between.
    pub moment: u64,
    /// What made it.
    pub origin: Origin,
    /// All the bytes that it wrote.
    pub whole: Range<RunAddress>,
    /// The first of them that was asked about.
    pub address: RunAddress,
    /// What those bytes held.
    pub before: Vec<u8>,
    /// What they hold now.
    pub after: Vec<u8>,
}

impl Write {
    /// The `part` of a store, with no bytes before it yet.
    pub(super) fn new(stores: &Stores, store: &Store, part: &Range<u64>) -> Self {
        Self {
            by: store.by.map(BlockEvent::from),
            moment: store.moment,
            origin: store.origin,
            whole: RunAddress(store.range.start)..RunAddress(store.range.end),
            address: RunAddress(part.start),
            before: Vec::new(),
            after: stores
                .bytes(store, part)
                .map_or_else(|| vec![0; (part.end - part.start) as usize], Vec::from),
        }
    }
}

/// A step at an instruction that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// The step, and so the moment before it runs.
    pub step: u64,
    /// Its instruction.
    pub pc: RunAddress,
}

impl Recording {
    /// The writes to any of `bytes` after the first of some moments and up to the last, in order, each cut
    /// to those bytes. Those of [`Origin::Mapping`] are among them. It holds a copy of the bytes.
    pub fn writes(
        &self,
        bytes: Range<RunAddress>,
        moments: RangeInclusive<u64>,
    ) -> Result<Vec<Write>, Error> {
        let (bytes, moments) = (bytes.start.0..bytes.end.0, self.kept(moments));
        let mut memory = Bytes::at(self, *moments.start())?;
        let mut all = Vec::new();
        let places: Vec<_> = self.chunks_between(&moments).collect();
        for wave in places.chunks(WAVE) {
            let search = |place: &usize| {
                let Some(stores) = self.stores_if_touching(*place, &bytes)? else { return Ok(Vec::new()) };
                Ok(among(&stores, &bytes, &moments)
                    .map(|(store, part)| Write::new(&stores, store, &part))
                    .collect())
            };
            for found in wave.par_iter().map(search).collect::<Vec<Result<_, Error>>>() {
                all.append(&mut found?);
            }
        }
        for write in &mut all {
            write.before = memory.replace(write.address.0, &write.after)?;
        }
        Ok(all)
    }

    /// The step that last wrote any of `bytes` by a moment. For a return address, that is the frame's call.
    pub fn last_write(&self, bytes: Range<RunAddress>, moment: u64) -> Result<Option<BlockEvent>, Error> {
        let (bytes, moments) = (bytes.start.0..bytes.end.0, self.first()..=moment);
        for place in self.chunks_between(&moments).rev() {
            if let Some(stores) = self.stores_if_touching(place, &bytes)?
                && let Some((store, _)) = among(&stores, &bytes, &moments).next_back()
            {
                return Ok(store.by.map(BlockEvent::from));
            }
        }
        Ok(None)
    }

    /// For each of `bytes`, whether an instruction or a library wrote it after the first of some moments and
    /// up to the last. The allocator's writes do not count. Steps that were not kept may have written any.
    pub fn written(
        &self,
        bytes: Range<RunAddress>,
        moments: RangeInclusive<u64>,
    ) -> Result<Vec<bool>, Error> {
        let bytes = bytes.start.0..bytes.end.0;
        let mut written =
            vec![*moments.start() < self.first(); bytes.end.saturating_sub(bytes.start) as usize];
        let offset = |address: u64| (address - bytes.start) as usize;
        for place in self.chunks_between(&moments) {
            let first = written.iter().position(|written| !written);
            let Some((first, last)) = first.zip(written.iter().rposition(|written| !written)) else { break };
            let open = bytes.start + first as u64..bytes.start + last as u64 + 1;
            let Some(stores) = self.stores_if_touching(place, &open)? else { continue };
            for (store, part) in among(&stores, &open, &moments) {
                if matches!(store.origin, Origin::Instruction | Origin::Library) {
                    written[offset(part.start)..offset(part.end)].fill(true);
                }
            }
        }
        Ok(written)
    }

    /// Hands `visit` each step from `first` on whose instruction is `wanted`, until it breaks off.
    pub fn arrivals<T>(
        &self,
        first: u64,
        wanted: impl Fn(RunAddress) -> bool,
        mut visit: impl FnMut(Arrival) -> ControlFlow<T>,
    ) -> Result<Option<T>, Error> {
        let first = first.max(self.first());
        for place in self.contents.chunk_of(first)..self.contents.chunks.len() {
            let found = self.decode(place, |columns| {
                let chosen: Vec<_> =
                    columns.sites()?.iter().map(|(site, _)| wanted(RunAddress(site.pc))).collect();
                if !chosen.contains(&true) {
                    return Some(None);
                }
                let flow = columns.flow()?;
                let steps = (columns.chunk.first..).zip(flow.steps.iter().map(|site| *site as usize));
                let arrival =
                    |(step, site): (u64, usize)| Arrival { step, pc: RunAddress(flow.sites[site].pc) };
                let mut arrivals = steps.filter(|(step, site)| chosen[*site] && *step >= first).map(arrival);
                Some(arrivals.try_for_each(&mut visit).break_value())
            })?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// The step that is number `count`, from 1, of those whose instruction is `wanted`; or else how many there are.
    pub fn arrival(
        &self,
        count: u64,
        wanted: impl Fn(RunAddress) -> bool,
    ) -> Result<Result<u64, u64>, Error> {
        let mut passed = 0u64;
        for (place, chunk) in self.contents.chunks.iter().enumerate() {
            let sites = self.decode(place, |columns| columns.sites())?;
            let chosen = sites.iter().filter(|(site, _)| wanted(RunAddress(site.pc)));
            let here: u64 = chosen.map(|(_, count)| u64::from(*count)).sum();
            if here == 0 || passed.saturating_add(here) < count && chunk.first >= self.first() {
                passed += here;
                continue;
            }
            let visit = |Arrival { step, .. }| {
                if step + 1 >= chunk.moments().end {
                    return ControlFlow::Break(None);
                }
                passed += 1;
                if passed >= count { ControlFlow::Break(Some(step)) } else { ControlFlow::Continue(()) }
            };
            if let Some(step) = self.arrivals(chunk.first, &wanted, visit)?.flatten() {
                return Ok(Ok(step));
            }
        }
        Ok(Err(passed))
    }

    fn kept(&self, moments: RangeInclusive<u64>) -> RangeInclusive<u64> {
        self.first().max(*moments.start())..=self.first().max(*moments.end())
    }

    fn chunks_between(&self, moments: &RangeInclusive<u64>) -> RangeInclusive<usize> {
        self.contents.chunk_of(*moments.start())..=self.contents.chunk_of(*moments.end())
    }

    fn stores_if_touching(
        &self,
        place: usize,
        bytes: &Range<u64>,
    ) -> Result<Option<std::sync::Arc<Stores>>, Error> {
        self.decode(place, |columns| columns.touches(bytes))?.then(|| self.stores(place)).transpose()
    }
}

/// The stores to some bytes after the first of some moments and up to the last, each with its part of them.
fn among<'s>(
    stores: &'s Stores,
    bytes: &Range<u64>,
    moments: &RangeInclusive<u64>,
) -> impl DoubleEndedIterator<Item = (&'s Store, Range<u64>)> {
    let through = |list: &[Store], moment: u64| list.partition_point(|store| store.moment <= moment);
    let list = &stores.list[..through(&stores.list, *moments.end())];
    list[through(list, *moments.start())..]
        .iter()
        .filter_map(|store| Some((store, overlap(&store.range, bytes)?)))
}
