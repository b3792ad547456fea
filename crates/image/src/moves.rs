//! Where an object's bytes have gone in a larger whole: an archive, or the program that a debug map describes.

use std::ops::Range;

use memlens_model::Address;

/// The stretches of an object that were kept, each with the distance that it moved.
#[derive(Clone, Debug, Default)]
pub struct Moves(Vec<(Range<Address>, u64)>);

impl Moves {
    /// From stretches that do not overlap, each with its new start.
    pub(crate) fn new(stretches: impl IntoIterator<Item = (Range<Address>, Address)>) -> Self {
        let kept = stretches.into_iter().filter(|(from, _)| !from.is_empty());
        let mut moves: Vec<_> =
            kept.map(|(from, to)| (from.clone(), to.0.wrapping_sub(from.start.0))).collect();
        moves.sort_unstable_by_key(|(from, distance)| (from.start, *distance));
        moves.dedup_by(|(next, distance), (last, last_distance)| {
            let goes_on = next.start <= last.end && distance == last_distance;
            if goes_on {
                last.end = last.end.max(next.end);
            }
            goes_on || next.start < last.end
        });
        Self(moves)
    }

    /// Where a byte is now, unless it was dropped.
    pub fn address(&self, address: Address) -> Option<Address> {
        self.parts(address..address.plus(1)).next().map(|(_, distance)| address.plus(distance))
    }

    /// The parts of a range that were kept, each with the distance to add to its addresses.
    pub fn parts(&self, range: Range<Address>) -> impl Iterator<Item = (Range<Address>, u64)> {
        let rest = &self.0[self.0.partition_point(|(from, _)| from.end <= range.start)..];
        let touched = rest.iter().take_while(move |(from, _)| from.start < range.end);
        touched.map(move |(from, distance)| (from.start.max(range.start)..from.end.min(range.end), *distance))
    }

    /// Where those parts are now.
    pub fn ranges(&self, range: Range<Address>) -> impl Iterator<Item = Range<Address>> {
        self.parts(range).map(|(part, distance)| part.start.plus(distance)..part.end.plus(distance))
    }
}
