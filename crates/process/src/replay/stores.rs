//! A chunk's changes to memory, in order: the stores of its steps, merged with its write events.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::chunk::{Columns, Flow};
use super::{Error, Recording};
use crate::format::numbers::take_change;
use crate::format::{Call, Column, Origin, PAGE_SIZE, WriteEvent, span};

/// For how many stores room is made beforehand.
const MAX_RESERVED: usize = 1 << 16;

pub(super) struct Store {
    /// The first moment that shows it.
    pub moment: u64,
    pub range: Range<u64>,
    pub origin: Origin,
    pub by: Option<Call>,
    /// Where its bytes start in `Stores::bytes`, unless it clears pages.
    bytes: Option<u32>,
}

pub(super) struct Stores {
    pub list: Vec<Store>,
    bytes: Vec<u8>,
}

impl Stores {
    /// What a store puts at some of its addresses, unless it clears them.
    #[inline]
    pub fn bytes(&self, store: &Store, part: &Range<u64>) -> Option<&[u8]> {
        let start = store.bytes? as usize + (part.start - store.range.start) as usize;
        Some(&self.bytes[start..][..(part.end - part.start) as usize])
    }

    /// Decodes those that are `wanted`, by their addresses, with `room` for so many at first.
    fn decode(
        columns: &Columns,
        flow: &Flow,
        wanted: impl Fn(&Range<u64>) -> bool,
        room: usize,
    ) -> Option<Self> {
        let mut bytes = columns.bytes(Column::Bytes)?;
        let mut events = events(columns, bytes.len(), &wanted, room)?.into_iter();
        let (addresses, values) = (columns.bytes(Column::Addresses)?, columns.bytes(Column::Values)?);
        let own = addresses.len().min(flow.steps.len()).min(room);
        let mut list = Vec::with_capacity(own + events.len());
        bytes.reserve(8 * own);
        let (mut addresses, mut values, mut latest) = (&addresses[..], &values[..], vec![0; flow.slots]);
        for (step, site) in (columns.chunk.first..).zip(&flow.steps) {
            let site = &flow.sites[*site as usize];
            if site.stored == 0 {
                continue;
            }
            let slots = &mut latest[site.slots + usize::from(site.registers)..];
            let range = span(take_change(&mut addresses, &mut slots[0])?, site.stored.into());
            let words = &mut slots[1..=usize::from(site.stored).div_ceil(8)];
            words.iter_mut().try_for_each(|word| take_change(&mut values, word).map(drop))?;
            if !wanted(&range) {
                continue;
            }
            while events.as_slice().first().is_some_and(|event| event.moment <= step) {
                list.extend(events.next());
            }
            let (by, start) = (Some(Call { step, pc: site.pc }), Some(bytes.len() as u32));
            words.iter().for_each(|word| bytes.extend_from_slice(&word.to_le_bytes()));
            list.push(Store { moment: step + 1, range, origin: Origin::Instruction, by, bytes: start });
        }
        list.extend(events);
        Some(Self { list, bytes })
    }
}

/// The `wanted` stores that are events, given the size of the column with their bytes.
fn events(
    columns: &Columns,
    available: usize,
    wanted: impl Fn(&Range<u64>) -> bool,
    room: usize,
) -> Option<Vec<Store>> {
    /// About what one takes in its column.
    const EVENT_SIZE: usize = 5;
    let (mut origin, mut by, mut end, mut used) = (Origin::Library, None, 0u64, 0u32);
    let mut stores = Vec::with_capacity(room.min(columns.chunk.size(Column::Writes) as usize / EVENT_SIZE));
    let mut add = |moment, event| {
        let store = match event {
            WriteEvent::By(new, caller) => {
                (origin, by) = (new, caller.and_then(|caller| caller.at(moment)));
                return Some(());
            }
            WriteEvent::Bytes { distance, size } => {
                let (range, start) = (span(end.wrapping_add_signed(distance), size.into()), used);
                (end, used) = (range.end, used.checked_add(size).filter(|used| *used as usize <= available)?);
                Store { moment, range, origin, by, bytes: Some(start) }
            }
            WriteEvent::Clear { first_page, pages } => {
                let range = span(first_page.checked_mul(PAGE_SIZE)?, pages.checked_mul(PAGE_SIZE)?);
                Store { moment, range, origin: Origin::Mapping, by, bytes: None }
            }
        };
        if wanted(&store.range) {
            stores.push(store);
        }
        Some(())
    };
    let visit = |moment, event| add(moment, event).map_or(ControlFlow::Break(()), ControlFlow::Continue);
    columns.each_event(Column::Writes, visit)?.is_continue().then_some(stores)
}

impl Recording {
    /// The stores of the chunk at `place`.
    pub(super) fn stores(&self, place: usize) -> Result<Arc<Stores>, Error> {
        self.recent_stores.get(place, || {
            let flow = self.flow(place)?;
            self.decode(place, |columns| Stores::decode(columns, &flow, |_| true, MAX_RESERVED))
        })
    }

    /// At least those to some bytes, for a search that passes through many chunks and comes back to none.
    pub(super) fn stores_in_passing(&self, place: usize, bytes: &Range<u64>) -> Result<Arc<Stores>, Error> {
        let wanted = |range: &Range<u64>| range.start < bytes.end && bytes.start < range.end;
        let decode = |columns: &Columns| Stores::decode(columns, &columns.flow()?, wanted, 0).map(Arc::new);
        self.recent_stores.known(place).map_or_else(|| self.decode(place, decode), Ok)
    }
}
