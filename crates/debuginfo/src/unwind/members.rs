//! The unwind tables of an archive: each member's own, at the addresses that the archive gives it.

use std::ops::Range;

use memlens_image::{Error, Members, Moves};
use memlens_model::{Address, UnwindTables, Unwinding};

/// Each member's tables.
pub struct Joined<'s> {
    tables: Vec<(Box<dyn UnwindTables + 's>, Moves)>,
    /// The addresses in the archive, in order, each with its tables' index and the distance that they moved.
    stretches: Vec<(Range<Address>, usize, u64)>,
}

impl<'s> Joined<'s> {
    pub fn load(members: &Members<'s>) -> Result<Self, Error> {
        let (mut tables, mut stretches) = (Vec::new(), Vec::new());
        for member in &members.usable {
            let Some((own, distance)) = member.moves.parts(Address(0)..Address(u64::MAX)).next() else {
                continue;
            };
            stretches.push((own.start.plus(distance)..own.end.plus(distance), tables.len(), distance));
            tables.push((
                crate::unwind_tables(&member.image, &member.image.binary()?, None)?,
                member.moves.clone(),
            ));
        }
        Ok(Self { tables, stretches })
    }
}

impl UnwindTables for Joined<'_> {
    fn ranges(&self) -> Vec<Range<Address>> {
        let own = self.tables.iter().map(|(tables, moves)| (tables.ranges(), moves));
        own.flat_map(|(ranges, moves)| ranges.into_iter().flat_map(|range| moves.ranges(range))).collect()
    }

    fn describe(&self, code: &Range<Address>) -> Option<Unwinding> {
        let before =
            &self.stretches[..self.stretches.partition_point(|(range, ..)| range.start <= code.start)];
        let &(_, index, distance) = before.last()?;
        let moved = |range: &Range<Address>, by: u64| range.start.plus(by)..range.end.plus(by);
        let mut unwinding = self.tables[index].0.describe(&moved(code, distance.wrapping_neg()))?;
        unwinding.cfa.iter_mut().for_each(|(during, _)| *during = moved(during, distance));
        unwinding.saves.iter_mut().for_each(|save| save.during = moved(&save.during, distance));
        for pad in &mut unwinding.landing_pads {
            (pad.calls, pad.address) = (moved(&pad.calls, distance), pad.address.plus(distance));
        }
        Some(unwinding)
    }
}
