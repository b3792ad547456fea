//! What the function has stored in its own frame, for as long as nothing else can have changed it.

use smallvec::SmallVec;

use super::{StackAddress, StackBase, Value};

/// The oldest slots are forgotten beyond this many, which bounds the work for each block.
const MOST_SLOTS: usize = 40;

/// Bytes of the frame that hold the low bytes of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot {
    pub at: StackAddress,
    pub size: u32,
    /// Whether it is part of no variable, as a saved return address or stack pointer is not.
    pub is_private: bool,
    pub value: Value,
}

impl Slot {
    fn end(&self) -> i64 {
        self.at.offset.saturating_add(self.size.into())
    }
}

/// The known slots, oldest first.
#[derive(Default)]
pub(super) struct Slots(pub Vec<Slot>);

impl Slots {
    /// The slot that starts at an address.
    pub fn at(&self, address: StackAddress) -> Option<&Slot> {
        self.0.iter().rfind(|slot| slot.at == address)
    }

    /// Adds a slot that overlaps none.
    pub fn insert(&mut self, slot: Slot) {
        if self.0.len() == MOST_SLOTS {
            self.0.remove(self.0.iter().position(|slot| !slot.is_private).unwrap_or(0));
        }
        self.0.push(slot);
    }

    /// Forgets what overlaps `size` bytes at `start`.
    pub fn overwrite(&mut self, start: StackAddress, size: i64) {
        let end = start.offset.saturating_add(size);
        self.0
            .retain(|slot| slot.at.base != start.base || slot.end() <= start.offset || end <= slot.at.offset);
    }

    /// Forgets what lies below the stack pointer, where a callee's frame goes.
    pub fn forget_below(&mut self, stack_pointer: StackAddress) {
        self.0.retain(|slot| slot.at.base != stack_pointer.base || slot.at.offset >= stack_pointer.offset);
    }

    /// Forgets what can be reached from `lowest` upwards.
    pub fn forget_from(&mut self, lowest: StackAddress) {
        self.0.retain(|slot| slot.is_private || slot.at.base != lowest.base || slot.end() <= lowest.offset);
    }

    /// Forgets what a pointer of unknown origin can reach.
    pub fn forget_escaped(&mut self, escaped: &Escaped) {
        if *escaped != Escaped::NOTHING {
            self.0
                .retain(|slot| slot.is_private || slot.end() <= escaped.lowest[Escaped::side(slot.at.base)]);
        }
    }
}

/// The lowest addresses in the frame that have gone where the pass cannot follow them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Escaped {
    /// From the CFA, and from any aligned base.
    lowest: [i64; 2],
}

impl Escaped {
    pub const NOTHING: Self = Self { lowest: [i64::MAX; 2] };
    pub const EVERYTHING: Self = Self { lowest: [i64::MIN; 2] };

    fn side(base: StackBase) -> usize {
        usize::from(base != StackBase::Cfa)
    }

    pub fn add(&mut self, address: StackAddress) {
        let lowest = &mut self.lowest[Self::side(address.base)];
        *lowest = address.offset.min(*lowest);
    }

    pub fn add_all(&mut self, other: Self) {
        self.lowest = [0, 1].map(|side| self.lowest[side].min(other.lowest[side]));
    }
}

/// The offsets of slots that a loop changes.
pub(super) type Offsets = SmallVec<[i64; 4]>;
