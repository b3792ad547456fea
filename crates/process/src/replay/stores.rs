//! A chunk's changes to memory, in order: the stores of its steps, merged with its write events.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Columns, Flow};
use super::{Error, Recording};
use crate::format::numbers::take_change;
use crate::format::{Call, Column, Origin, PAGE_SIZE, WriteEvent, span};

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

    fn decode(columns: &Columns, flow: &Flow) -> Option<Self> {
        let mut bytes = columns.bytes(Column::Bytes)?;
        let mut events = events(columns, bytes.len())?.into_iter();
        let (addresses, values) = (columns.bytes(Column::Addresses)?, columns.bytes(Column::Values)?);
        let mut list = Vec::with_capacity(addresses.len().min(flow.steps.len()) + events.len());
        let (mut addresses, mut values, mut latest) = (&addresses[..], &values[..], vec![0; flow.slots]);
        for (step, site) in (columns.chunk.first..).zip(&flow.steps) {
            let site = &flow.sites[*site as usize];
            if site.stored == 0 {
                continue;
            }
            while events.as_slice().first().is_some_and(|event| event.moment <= step) {
                list.extend(events.next());
            }
            let slots = &mut latest[site.slots + usize::from(site.registers)..];
            let (address, start) = (take_change(&mut addresses, &mut slots[0])?, bytes.len());
            for slot in &mut slots[1..=usize::from(site.stored).div_ceil(8)] {
                bytes.extend_from_slice(&take_change(&mut values, slot)?.to_le_bytes());
            }
            let (range, by) = (span(address, site.stored.into()), Some(Call { step, pc: site.pc }));
            list.push(Store {
                moment: step + 1,
                range,
                origin: Origin::Instruction,
                by,
                bytes: Some(start as u32),
            });
        }
        list.extend(events);
        Some(Self { list, bytes })
    }
}

/// The stores that are events, given the size of the column with their bytes.
fn events(columns: &Columns, available: usize) -> Option<Vec<Store>> {
    let (mut origin, mut by) = (Origin::Library, None);
    let (mut stores, mut end, mut used) = (Vec::new(), 0u64, 0u32);
    for (moment, event) in columns.events(Column::Writes)? {
        match event {
            WriteEvent::By(new, caller) => (origin, by) = (new, caller.and_then(|caller| caller.at(moment))),
            WriteEvent::Bytes { distance, size } => {
                let range = span(end.wrapping_add_signed(distance), size.into());
                end = range.end;
                stores.push(Store { moment, range, origin, by, bytes: Some(used) });
                used = used.checked_add(size).filter(|used| *used as usize <= available)?;
            }
            WriteEvent::Clear { first_page, pages } => {
                let range = span(first_page.checked_mul(PAGE_SIZE)?, pages.checked_mul(PAGE_SIZE)?);
                stores.push(Store { moment, range, origin: Origin::Mapping, by, bytes: None });
            }
        }
    }
    Some(stores)
}

impl Recording {
    /// The stores of the chunk at `place`.
    pub(super) fn stores(&self, place: usize) -> Result<Arc<Stores>, Error> {
        self.recent_stores.get(place, || {
            let flow = self.flow(place)?;
            self.decode(place, |columns| Stores::decode(columns, &flow))
        })
    }
}
