//! Finds writes and arrivals, reading only the chunks whose index or sites may have them.

use std::mem::take;
use std::ops::{ControlFlow, Range, RangeInclusive};

use memlens_model::{BlockEvent, RunAddress};
use rayon::prelude::*;

use super::bytes::Bytes;
use super::stores::{Store, Stores};
use super::{Error, Recording};
use crate::format::{Origin, copy_small, overlap};

/// How many chunks are searched side by side.
const WAVE: usize = 8;

/// How many chunks are decoded to tell that some bytes have not been written.
const MAX_DECODED: usize = 32;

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
    /// Becomes a copy of another, in the room that it has.
    #[inline]
    pub fn copy_from(&mut self, other: &Self) {
        copy_over(&mut self.before, &other.before);
        copy_over(&mut self.after, &other.after);
        (self.by, self.moment, self.origin) = (other.by, other.moment, other.origin);
        (self.whole, self.address) = (other.whole.clone(), other.address);
    }

    /// The `part` of a store, with no bytes before it yet.
    pub(super) fn new(stores: &Stores, store: &Store, part: &Range<u64>) -> Self {
        let zeros = || vec![0; (part.end - part.start) as usize];
        Self { after: stores.bytes(store, part).map_or_else(zeros, Vec::from), ..Self::bare(store, part) }
    }

    #[inline]
    pub(super) fn bare(store: &Store, part: &Range<u64>) -> Self {
        Self {
            by: store.by.map(BlockEvent::from),
            moment: store.moment,
            origin: store.origin,
            whole: RunAddress(store.range.start)..RunAddress(store.range.end),
            address: RunAddress(part.start),
            before: Vec::new(),
            after: Vec::new(),
        }
    }
}

/// Replaces what a vector holds, most often by as many bytes.
#[inline(always)]
fn copy_over(to: &mut Vec<u8>, bytes: &[u8]) {
    if to.len() == bytes.len() { copy_small(to, bytes) } else { bytes.clone_into(to) }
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
        let mut all = Vec::new();
        self.each_write(bytes, moments, |write| {
            all.push(write.clone());
            Ok(())
        })?;
        Ok(all)
    }

    /// Hands those writes to `visit` one by one, and holds no more of them than a few chunks have.
    pub fn each_write(
        &self,
        bytes: Range<RunAddress>,
        moments: RangeInclusive<u64>,
        mut visit: impl FnMut(&Write) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (bytes, moments) = (bytes.start.0..bytes.end.0, self.kept(moments));
        let mut memory = vec![0; bytes.end.saturating_sub(bytes.start) as usize];
        Bytes::at(self, *moments.start())?.read(bytes.start, &mut memory)?;
        let (mut before, mut after) = Default::default();
        self.each_store(&bytes, &moments, |stores, store, part| {
            let own = &mut memory[(part.start - bytes.start) as usize..(part.end - bytes.start) as usize];
            copy_over(&mut before, own);
            match stores.bytes(store, &part) {
                Some(new) => copy_small(own, new),
                None => own.fill(0),
            }
            copy_over(&mut after, own);
            let write =
                Write { before: take(&mut before), after: take(&mut after), ..Write::bare(store, &part) };
            visit(&write)?;
            (before, after) = (write.before, write.after);
            Ok(())
        })
    }

    /// Hands `visit` only the moment and the origin of each, which takes no replay of memory.
    pub fn each_write_moment(
        &self,
        bytes: Range<RunAddress>,
        moments: RangeInclusive<u64>,
        mut visit: impl FnMut(u64, Origin),
    ) -> Result<(), Error> {
        self.each_store(&(bytes.start.0..bytes.end.0), &self.kept(moments), |_, store, _| {
            visit(store.moment, store.origin);
            Ok(())
        })
    }

    fn each_store(
        &self,
        bytes: &Range<u64>,
        moments: &RangeInclusive<u64>,
        mut visit: impl FnMut(&Stores, &Store, Range<u64>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let places: Vec<_> = self.chunks_between(moments).collect();
        let decode = |place: &usize| self.stores_if_touching(*place, bytes, places.len() > WAVE);
        for wave in places.chunks(WAVE) {
            for stores in wave.par_iter().map(decode).collect::<Vec<_>>() {
                let Some(stores) = stores? else { continue };
                among(&stores, bytes, moments).try_for_each(|(store, part)| visit(&stores, store, part))?;
            }
        }
        Ok(())
    }

    /// The step that last wrote any of `bytes` by a moment. For a return address, that is the frame's call.
    pub fn last_write(&self, bytes: Range<RunAddress>, moment: u64) -> Result<Option<BlockEvent>, Error> {
        let (bytes, moments) = (bytes.start.0..bytes.end.0, self.first()..=moment);
        for place in self.chunks_between(&moments).rev() {
            if let Some(stores) = self.stores_if_touching(place, &bytes, false)?
                && let Some((store, _)) = among(&stores, &bytes, &moments).next_back()
            {
                return Ok(store.by.map(BlockEvent::from));
            }
        }
        Ok(None)
    }

    /// For each of `bytes`, whether an instruction or a library may have written it after the first of some moments and
    /// up to the last. The allocator's writes do not count. Steps that were not kept may have written any,
    /// and so may those that are not searched because the bytes' neighbours are written in too many chunks.
    pub fn written(
        &self,
        bytes: Range<RunAddress>,
        moments: RangeInclusive<u64>,
    ) -> Result<Vec<bool>, Error> {
        let bytes = bytes.start.0..bytes.end.0;
        let mut written =
            vec![*moments.start() < self.first(); bytes.end.saturating_sub(bytes.start) as usize];
        let (offset, mut decoded) = (|address: u64| (address - bytes.start) as usize, 0);
        for place in self.chunks_between(&moments) {
            let first = written.iter().position(|written| !written);
            let Some((first, last)) = first.zip(written.iter().rposition(|written| !written)) else { break };
            let open = bytes.start + first as u64..bytes.start + last as u64 + 1;
            let Some(stores) = self.stores_if_touching(place, &open, decoded >= WAVE)? else { continue };
            decoded += 1;
            if decoded > MAX_DECODED {
                written.fill(true);
            }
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
        visit: impl FnMut(Arrival) -> ControlFlow<T>,
    ) -> Result<Option<T>, Error> {
        self.arrivals_in(first..self.steps(), wanted, visit)
    }

    /// The same among some steps.
    pub fn arrivals_in<T>(
        &self,
        steps: Range<u64>,
        wanted: impl Fn(RunAddress) -> bool,
        mut visit: impl FnMut(Arrival) -> ControlFlow<T>,
    ) -> Result<Option<T>, Error> {
        let steps = steps.start.max(self.first())..steps.end;
        let places = self.chunks_between(&(steps.start..=steps.end.saturating_sub(1)));
        for place in places.filter(|_| !steps.is_empty()) {
            // A short search has its chunks decoded already, and a long one passes most by their sites.
            if self.recent_flows.known(place).is_none()
                && !self
                    .decode(place, |columns| columns.sites())?
                    .iter()
                    .any(|(site, _)| wanted(RunAddress(site.pc)))
            {
                continue;
            }
            let (flow, first) = (self.flow(place)?, self.contents.chunks[place].first);
            let mut chosen = vec![None; flow.sites.len()];
            for step in steps.start.max(first)..steps.end.min(first + flow.steps.len() as u64) {
                let site = flow.steps[(step - first) as usize] as usize;
                let pc = || RunAddress(flow.sites[site].pc);
                if *chosen[site].get_or_insert_with(|| wanted(pc()))
                    && let ControlFlow::Break(found) = visit(Arrival { step, pc: pc() })
                {
                    return Ok(Some(found));
                }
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
                passed += 1;
                if passed >= count { ControlFlow::Break(step) } else { ControlFlow::Continue(()) }
            };
            if let Some(step) = self.arrivals_in(chunk.first..chunk.moments().end - 1, &wanted, visit)? {
                return Ok(Ok(step));
            }
        }
        Ok(Err(passed))
    }

    fn kept(&self, moments: RangeInclusive<u64>) -> RangeInclusive<u64> {
        self.first().max(*moments.start())..=self.first().max(*moments.end())
    }

    pub(super) fn chunks_between(&self, moments: &RangeInclusive<u64>) -> RangeInclusive<usize> {
        self.contents.chunk_of(*moments.start())..=self.contents.chunk_of(*moments.end())
    }

    pub(super) fn stores_if_touching(
        &self,
        place: usize,
        bytes: &Range<u64>,
        is_passing: bool,
    ) -> Result<Option<std::sync::Arc<Stores>>, Error> {
        let touches = self.contents.chunks[place].may_touch(bytes)
            && self.decode(place, |columns| columns.touches(bytes))?;
        touches
            .then(|| if is_passing { self.stores_in_passing(place, bytes) } else { self.stores(place) })
            .transpose()
    }
}

/// The stores to some bytes after the first of some moments and up to the last, each with its part of them.
pub(super) fn among<'s>(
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
