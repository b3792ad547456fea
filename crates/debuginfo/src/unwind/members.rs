//! The unwind tables of an archive: each member's own, at the addresses that the archive gives it.

use std::ops::Range;

use memlens_image::{Error, Members, Moves};
use memlens_model::{Address, FixupValue, UnwindTables, Unwinding};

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

    /// The index of the tables for an address, and the distance that their addresses moved.
    fn member_at(&self, address: Address) -> Option<(usize, u64)> {
        let before = &self.stretches[..self.stretches.partition_point(|(range, ..)| range.start <= address)];
        before.last().map(|&(_, index, distance)| (index, distance))
    }
}

impl UnwindTables for Joined<'_> {
    fn ranges(&self) -> Vec<Range<Address>> {
        let own = self.tables.iter().map(|(tables, moves)| (tables.ranges(), moves));
        own.flat_map(|(ranges, moves)| ranges.into_iter().flat_map(|range| moves.ranges(range))).collect()
    }

    fn describe(&self, code: &Range<Address>) -> Option<Unwinding> {
        let (index, distance) = self.member_at(code.start)?;
        let moved = |range: &Range<Address>, by: u64| range.start.plus(by)..range.end.plus(by);
        let mut unwinding = self.tables[index].0.describe(&moved(code, distance.wrapping_neg()))?;
        unwinding.cfa.iter_mut().for_each(|(during, _)| *during = moved(during, distance));
        unwinding.saves.iter_mut().for_each(|save| save.during = moved(&save.during, distance));
        for pad in &mut unwinding.landing_pads {
            (pad.calls, pad.address) = (moved(&pad.calls, distance), pad.address.plus(distance));
        }
        Some(unwinding)
    }

    fn handler(&self, start: Address) -> Option<FixupValue<'_>> {
        let (index, distance) = self.member_at(start)?;
        Some(match self.tables[index].0.handler(start.plus(distance.wrapping_neg()))? {
            FixupValue::Address(own) => FixupValue::Address(own.plus(distance)),
            other => other,
        })
    }
}
