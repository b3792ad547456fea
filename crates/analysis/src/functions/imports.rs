//! Addresses for the symbols that an object takes from other files.
//!
//! Their sizes are unknown, and code adds offsets to them that no relocation shows. So they share a range
//! evenly, beyond what their addends need, and a gap before each keeps a stray offset from being taken
//! for the neighbour's.

use std::ops::Range;

use foldhash::HashMap;
use memlens_model::{Address, Name};

const PAGE: u64 = 0x1000;
/// The most room that a symbol gets beyond its addends.
const MAX_ROOM: u64 = 16 << 20;
/// The most that the addends of one group may take, so that 32-bit distances reach everything.
const MAX_ADDENDS: u64 = 768 << 20;

/// How the code uses a symbol of another file.
pub(super) struct Need<'a> {
    pub symbol: Name<'a>,
    /// How far its addends go, in either direction.
    pub reach: u64,
    /// Whether it must be within reach of a branch.
    pub is_near: bool,
}

/// The symbols of other files, each with its room.
#[derive(Default)]
pub(super) struct Imports<'a> {
    /// By address.
    rooms: Vec<(Range<Address>, Name<'a>)>,
    by_name: HashMap<Name<'a>, usize>,
}

impl<'a> Imports<'a> {
    /// Shares about `bytes` from `start` on among some symbols. Returns a page's start after them.
    pub fn place(&mut self, needs: &[Need<'a>], start: Address, bytes: u64) -> Address {
        let share = (bytes / needs.len().max(1) as u64).next_multiple_of(PAGE).max(PAGE);
        let (mut next, mut spare) = (Address(start.plus(PAGE).0 & !(PAGE - 1)), MAX_ADDENDS / 2);
        for need in needs {
            let reach = if need.reach <= spare { need.reach & !(PAGE - 1) } else { 0 };
            spare = spare.saturating_sub(reach);
            // A symbol starts a page, which suits an access of any alignment.
            let start = next.plus(reach + ((share / 2) & !(PAGE - 1)));
            let room = reach + (share / 2).next_multiple_of(PAGE).min(MAX_ROOM);
            self.by_name.insert(need.symbol.clone(), self.rooms.len());
            self.rooms.push((start..start.plus(room), need.symbol.clone()));
            next = next.plus(2 * reach + share);
        }
        next
    }

    /// A symbol's address, unless an addend would lead further than its room goes.
    pub fn address(&self, symbol: &str, addend: i64) -> Option<Address> {
        let (room, _) = &self.rooms[*self.by_name.get(symbol)?];
        (addend.unsigned_abs() < room.end.offset_from(room.start)?).then_some(room.start)
    }

    /// The symbol whose room holds an address, and the offset in it.
    pub fn at(&self, address: Address) -> Option<(&str, u64)> {
        let (room, symbol) =
            self.rooms[..self.rooms.partition_point(|(room, _)| room.start <= address)].last()?;
        (address < room.end).then(|| (&**symbol, address.0 - room.start.0))
    }
}
