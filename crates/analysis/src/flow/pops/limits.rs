//! Limits on unknown levels of the stack pointer and on their distances, and the ranges that those leave.

/// A limit travels far in one sweep, so only limits that contradict each other need this many.
const MAX_SWEEPS: usize = 64;

/// Beyond any level, with room to add to it.
pub(super) const FAR: i64 = 1 << 48;

/// An offset from the CFA: an unknown plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Level {
    pub unknown: usize,
    pub offset: i64,
}

impl Level {
    /// The first unknown is zero.
    pub const fn fixed(offset: i64) -> Self {
        Self { unknown: 0, offset }
    }

    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Limit {
    /// The second level is at least and at most so far above the first.
    Rise(Level, Level, i64, i64),
    /// A level is a multiple of a number.
    Multiple(Level, i64),
}

impl Limit {
    pub fn equal(first: Level, second: Level) -> Self {
        Self::Rise(first, second, 0, 0)
    }

    pub fn at_most(level: Level, offset: i64) -> Self {
        Self::Rise(level, Level::fixed(offset), 0, FAR)
    }
}

/// Limits that can all hold. They do with every unknown at its lowest, and with every one at its highest.
pub(super) struct Limits {
    all: Vec<Limit>,
    ranges: Vec<(i64, i64)>,
}

impl Limits {
    pub fn new(unknowns: usize) -> Self {
        let mut ranges = vec![(-FAR, FAR); unknowns];
        ranges[0] = (0, 0);
        Self { all: Vec::new(), ranges }
    }

    pub fn lowest(&self, level: Level) -> i64 {
        self.ranges[level.unknown].0 + level.offset
    }

    pub fn highest(&self, level: Level) -> i64 {
        self.ranges[level.unknown].1 + level.offset
    }

    /// Adds some limits, or none of them if they cannot all hold. Returns whether it did.
    pub fn adopt(&mut self, more: impl IntoIterator<Item = Limit>) -> bool {
        let (known, ranges) = (self.all.len(), self.ranges.clone());
        self.all.extend(more);
        let holds = self.narrow().is_some();
        if !holds {
            self.all.truncate(known);
            self.ranges = ranges;
        }
        holds
    }

    fn narrow(&mut self) -> Option<()> {
        for _ in 0..MAX_SWEEPS {
            let before = self.ranges.clone();
            for index in (0..self.all.len()).chain((0..self.all.len()).rev()) {
                self.apply(self.all[index])?;
            }
            if before == self.ranges {
                return Some(());
            }
        }
        None
    }

    fn apply(&mut self, limit: Limit) -> Option<()> {
        match limit {
            Limit::Rise(from, to, least, most) => {
                self.confine(to, self.lowest(from) + least, self.highest(from) + most)?;
                self.confine(from, self.lowest(to) - most, self.highest(to) - least)
            }
            Limit::Multiple(level, unit) => {
                let (low, high) = (self.lowest(level), self.highest(level));
                self.confine(level, low + (-low).rem_euclid(unit), high - high.rem_euclid(unit))
            }
        }
    }

    fn confine(&mut self, level: Level, low: i64, high: i64) -> Option<()> {
        let range = &mut self.ranges[level.unknown];
        *range = (range.0.max(low - level.offset), range.1.min(high - level.offset));
        (range.0 <= range.1).then_some(())
    }
}
