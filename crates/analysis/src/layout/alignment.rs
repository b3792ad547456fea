//! A record's alignment.
//!
//! Compilers state it only where the source asked for one, and never state packing. So the record is
//! first held against its members' own alignments. If it breaks them, each way of packing is tried,
//! and the one that leaves the fewest gaps unexplained wins.

use memlens_model::{Arch, Language, RecordKind};

use super::Layout;
use crate::Types;
use crate::abi::{largest_power_of_two_in, round_up};

/// An alignment, and how it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alignment {
    /// A power of two.
    pub bytes: u64,
    /// How it is known.
    pub basis: Basis,
}

/// How an alignment is known, from the surest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// The debug info states it.
    Stated,
    /// The ABI implies it.
    Abi,
    /// It best explains the offsets of a packed record, or its target's ABI is not known.
    Inferred,
    /// It may be more: a member's type is defined nowhere, or a gap has no known cause.
    AtLeast,
}

impl Alignment {
    /// What is known of a type that is defined nowhere.
    pub const UNKNOWN: Self = Self { bytes: 1, basis: Basis::AtLeast };
}

/// A base or member, as far as it bears on alignment. Positions are in bits.
struct Item {
    start: u64,
    end: u64,
    align: u64,
    /// The alignment that the source asked for, which packing does not remove.
    requested: u64,
    /// For a bitfield, the bits of its declared type.
    unit: Option<u64>,
}

/// A guess at how a record was declared.
#[derive(Clone, Copy)]
enum Packing {
    /// `packed`, or `#pragma pack` with this limit.
    Whole(u64),
    /// Only the members that break their alignment are packed, or have packed types.
    Members,
}

impl Item {
    fn fits(&self, record_size: u64) -> bool {
        let align_bits = self.align.saturating_mul(8);
        record_size.is_multiple_of(self.align)
            && match self.unit {
                // C++ allows a width beyond the type's.
                Some(unit) if self.end - self.start > unit => self.start.is_multiple_of(align_bits),
                Some(unit) => {
                    (self.start % align_bits).saturating_add(self.end - self.start) <= unit.max(align_bits)
                }
                None => self.start.is_multiple_of(align_bits),
            }
    }

    /// Its alignment under a guess, unless its place rules the guess out.
    fn align_under(&self, packing: Packing, record_size: u64) -> Option<u64> {
        let allows = |align: u64| {
            record_size.is_multiple_of(align)
                && (self.unit.is_some() || (self.start / 8).is_multiple_of(align))
        };
        let floor = if allows(self.requested) { self.requested } else { 1 };
        match packing {
            Packing::Whole(limit) => Some(self.align.min(limit).max(floor)).filter(|align| allows(*align)),
            Packing::Members => Some(if self.fits(record_size) { self.align } else { floor }),
        }
    }
}

impl<'d> Layout<'d> {
    pub(super) fn infer_alignment(&mut self, types: &Types<'d>, stated: Option<u64>) {
        if self.language == Language::Rust {
            self.align = stated
                .map_or_else(|| self.rust_alignment(), |bytes| Alignment { bytes, basis: Basis::Stated });
            let bytes = self.align.bytes;
            self.packed = self.fields.iter().any(|field| field.align.bytes > bytes);
            self.fields.iter_mut().for_each(|field| field.align.bytes = field.align.bytes.min(bytes));
            return;
        }
        let items = self.items(types);
        // Under Microsoft's rules, virtual bases can leave a size that is no multiple of the alignment.
        let size = if self.class.microsoft { 0 } else { self.size };
        self.packed = !items.iter().all(|item| item.fits(size));
        if self.packed {
            let aligns = self.best_packing(&items, stated);
            for (align, bytes) in self.member_alignments().zip(aligns) {
                *align = Alignment {
                    bytes,
                    basis: if bytes == align.bytes { align.basis } else { Basis::Inferred },
                };
            }
        }
        let least_sure = if types.target().arch == Arch::Other { Basis::Inferred } else { Basis::Abi };
        let floor = Alignment { bytes: 1, basis: if self.packed { Basis::Inferred } else { least_sure } };
        let mut align = self.member_alignments().fold(floor, |all, one| Alignment {
            bytes: all.bytes.max(one.bytes),
            basis: all.basis.max(one.basis),
        });
        if !self.packed && self.gap_suggests_more_than(align.bytes, &items) {
            align.basis = Basis::AtLeast;
        }
        if align.basis == Basis::AtLeast && align.bytes == largest_power_of_two_in(self.size) {
            align.basis = Basis::Inferred;
        }
        self.align = stated.map_or(align, |bytes| Alignment { bytes, basis: Basis::Stated });
    }

    /// CodeView states none. It is the most that a field needs, as far as the size and the offsets allow.
    fn rust_alignment(&self) -> Alignment {
        let fields = || self.fields.iter().chain(self.variants.iter().flat_map(|variant| &variant.fields));
        let misplaced = fields()
            .map(|field| (field.bit_offset / 8, field.align.bytes))
            .filter(|(at, align)| at % align != 0);
        let limits = misplaced.fold(self.size, |limits, (at, _)| limits | at);
        let bytes =
            largest_power_of_two_in(limits | fields().map(|field| field.align.bytes).max().unwrap_or(1));
        let end = fields().filter_map(|field| field.bit_end()).max().unwrap_or(0).div_ceil(8);
        Alignment {
            bytes,
            basis: if round_up(end, bytes) < self.size { Basis::AtLeast } else { Basis::Inferred },
        }
    }

    /// Whether a gap looks like the work of a greater alignment that left no trace: that of an unnamed
    /// bitfield on Arm, of `_Atomic` before DWARF 5, or any request under `-gstrict-dwarf`.
    fn gap_suggests_more_than(&self, align: u64, items: &[Item]) -> bool {
        let most = largest_power_of_two_in(self.size).saturating_mul(8);
        let suggests = |end: u64, start: u64| {
            let needed =
                start.saturating_sub(end).saturating_add(1).checked_next_power_of_two().unwrap_or(u64::MAX);
            needed > align.saturating_mul(8) && needed <= most && start.is_multiple_of(needed)
        };
        let ends = items.iter().scan(0, |end, item| {
            *end = item.end.max(*end);
            Some(*end)
        });
        let starts = items.iter().skip(1).map(|item| item.start).chain([self.bit_size()]);
        self.bases.is_empty() && ends.zip(starts).any(|(end, start)| suggests(end, start))
    }

    fn member_alignments(&mut self) -> impl Iterator<Item = &mut Alignment> {
        self.bases
            .iter_mut()
            .map(|base| &mut base.align)
            .chain(self.fields.iter_mut().map(|field| &mut field.align))
    }

    fn items(&self, types: &Types<'d>) -> Vec<Item> {
        let bases = self.bases.iter().map(|base| {
            let start = base.offset.unwrap_or(0).saturating_mul(8);
            let size = base.offset.and(base.size).unwrap_or(0).saturating_mul(8);
            Item { start, end: start.saturating_add(size), align: base.align.bytes, requested: 1, unit: None }
        });
        let fields = self.fields.iter().map(|field| Item {
            start: field.bit_offset,
            end: field.bit_end().unwrap_or(u64::MAX),
            align: field.align.bytes,
            requested: if field.align.basis == Basis::Stated { field.align.bytes } else { 1 },
            unit: field.is_bitfield.then(|| types.size(field.ty).unwrap_or(0).saturating_mul(8)),
        });
        bases.chain(fields).collect()
    }

    /// Each item's alignment under the guess that explains the most.
    fn best_packing(&self, items: &[Item], stated: Option<u64>) -> Vec<u64> {
        let guesses = [1, 2, 4, 8].map(Packing::Whole).into_iter().chain([Packing::Members]);
        let aligns = |packing| {
            items.iter().map(|item| item.align_under(packing, self.size)).collect::<Option<Vec<_>>>()
        };
        guesses
            .filter_map(aligns)
            .min_by_key(|aligns| self.unexplained_gaps(items, aligns, stated))
            .unwrap_or_default()
    }

    fn unexplained_gaps(&self, items: &[Item], aligns: &[u64], stated: Option<u64>) -> usize {
        let (mut end, mut unexplained) = (0, 0);
        for (item, align) in items.iter().zip(aligns) {
            let follows = item.start <= round_up(end, align.saturating_mul(8));
            unexplained += usize::from(!follows && self.kind != RecordKind::Union);
            end = end.max(item.end);
        }
        let align = stated.or(aligns.iter().copied().max()).unwrap_or(1);
        unexplained + usize::from(round_up(end, align.saturating_mul(8)) < self.bit_size())
    }
}
