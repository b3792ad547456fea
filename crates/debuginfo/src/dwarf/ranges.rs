//! Which code units, functions and scopes cover. The sections for this are loaded at the first question.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, DwarfFileType, LocationLists, RangeLists, SectionId};
use memlens_model::{Address, UnitId};
use rayon::prelude::*;

use super::entry::Entry;
use super::load::Sections;
use super::places::Holder;
use super::unit::Unit;
use super::{Dwarf, Slice};
use crate::live::LiveCode;

const SECTIONS: [SectionId; 5] = [
    SectionId::DebugLocLists,
    SectionId::DebugLoc,
    SectionId::DebugRngLists,
    SectionId::DebugRanges,
    SectionId::DebugAranges,
];

/// What only questions about code need of a holder.
pub struct CodeSections<'s> {
    sections: gimli::Dwarf<Slice<'s>>,
    pub live: LiveCode,
}

impl<'s> Dwarf<'s> {
    pub(super) fn code_sections<'h>(&self, holder: &'h Holder<'s>) -> &'h CodeSections<'s> {
        holder.code_sections.get_or_init(|| {
            // One by one: a thread that waited for others here could be handed a job that asks again.
            let load = |id: SectionId| {
                let bytes = holder.image.debug_section(id.name());
                (id, bytes.map_err(|error| self.report(id.name().into(), error.cause)).unwrap_or_default())
            };
            let sections = Sections::of(&holder.image, SECTIONS.map(load).to_vec()).dwarf();
            Box::new(CodeSections { sections, live: LiveCode::of(&holder.image) })
        })
    }

    /// The code of every unit, in no particular order.
    pub(super) fn unit_ranges(&self) -> Vec<(Range<Address>, UnitId)> {
        let mut indexed: Vec<_> = self.holders.iter().map(|holder| self.indexed_ranges(holder)).collect();
        let listed = self.units.iter().enumerate().filter(|(_, slot)| {
            slot.listed
                && Some(slot.file) != self.supplement
                && !matches!(
                    slot.header.type_(),
                    gimli::UnitType::Type { .. } | gimli::UnitType::SplitType { .. }
                )
        });
        let mut units: Vec<_> = listed
            .map(|(index, slot)| {
                let placed = slot.skeleton.unwrap_or(index);
                (
                    index,
                    placed,
                    indexed[self.files[slot.file].holder].remove(&self.units[placed].header.offset().0),
                )
            })
            .collect();
        // clang writes no index unless it is asked to.
        units.par_iter_mut().filter(|(.., ranges)| ranges.is_none()).for_each(|(_, placed, ranges)| {
            *ranges = Unit::open(self, *placed).and_then(|unit| Some(unit.root()?.ranges()));
        });
        let with_unit = |(index, _, ranges): (usize, usize, Option<Vec<_>>)| {
            ranges.into_iter().flatten().map(move |range| (range, UnitId(index as u32)))
        };
        units.into_iter().flat_map(with_unit).collect()
    }

    /// What `.debug_aranges` says, by the offsets of units. A unit whose part is damaged is left out.
    fn indexed_ranges(&self, holder: &Holder<'s>) -> HashMap<usize, Vec<Range<Address>>> {
        let CodeSections { sections, live } = self.code_sections(holder);
        let read = |header: gimli::ArangeHeader<Slice<'s>>| {
            let entries = header.entries().collect::<gimli::Result<Vec<_>>>().ok()?;
            let ranges = entries.iter().filter_map(|entry| live.keep(entry.range()));
            Some((header.debug_info_offset().0, holder.ranges(ranges.collect())))
        };
        sections.debug_aranges.headers().map_while(Result::ok).filter_map(read).collect()
    }
}

impl<'s> Unit<'_, 's> {
    pub fn code_sections(&self) -> &CodeSections<'s> {
        self.dwarf.code_sections(self.holder)
    }

    fn is_split(&self) -> bool {
        self.sections.file_type == DwarfFileType::Dwo
    }

    /// Before DWARF 5, a split unit keeps its lists of ranges in the program.
    fn range_lists(&self) -> &RangeLists<Slice<'s>> {
        let own = self.is_split() && self.raw.header.version() >= 5;
        if own { &self.sections.ranges } else { &self.code_sections().sections.ranges }
    }

    /// The entries of the location list that an attribute names, if it names one.
    pub fn location_list(
        &self,
        value: AttributeValue<Slice<'s>>,
    ) -> gimli::Result<Option<gimli::LocListIter<Slice<'s>>>> {
        let raw = &self.raw;
        let (lists, read): (_, fn(_, _, _, _, _, _) -> _) = match self.is_split() {
            true => (&self.sections.locations, LocationLists::locations_dwo),
            false => (&self.code_sections().sections.locations, LocationLists::locations),
        };
        let offset = match value {
            AttributeValue::LocationListsRef(offset) => offset,
            AttributeValue::DebugLocListsIndex(index) => {
                lists.get_offset(raw.encoding(), raw.loclists_base, index)?
            }
            _ => return Ok(None),
        };
        read(lists, offset, raw.encoding(), raw.low_pc, &self.sections.debug_addr, raw.addr_base).map(Some)
    }
}

impl Entry<'_, '_> {
    /// An attribute that holds the address of an instruction, or of the end of one, in the program.
    pub fn address(&self, name: gimli::DwAt) -> Option<u64> {
        let (stated, holder) = (Address(self.stated_address(name)?), self.unit.holder);
        // A call that never returns may be the last instruction of all that moved with it.
        let back = u64::from(name != gimli::DW_AT_entry_pc);
        Some(holder.address(stated.plus(back.wrapping_neg()))?.plus(back).0)
    }

    fn stated_address(&self, name: gimli::DwAt) -> Option<u64> {
        let value = self.value(name)?;
        match value.udata_value() {
            // It counts from the start of the first range.
            Some(offset) if name == gimli::DW_AT_entry_pc => {
                self.stated_ranges().first()?.start.0.checked_add(offset)
            }
            _ => self.unit.sections.attr_address(&self.unit.raw, value).ok()?,
        }
    }

    /// The code in which a variable with `DW_AT_start_scope` is in scope, given that of its block.
    pub fn own_scope(&self, block: &[Range<Address>]) -> Vec<Range<Address>> {
        let name = gimli::DW_AT_start_scope;
        // gimli takes a constant of four or eight bytes here for a list.
        let wide = || Some(self.unit.dwarf.target.endian.number(self.wide_data(name)?) as u64);
        let Some(offset) = self.number(name).or_else(wide) else {
            let listed = self.value(name).map(|list| self.listed_ranges(list));
            return self.unit.holder.ranges(listed.unwrap_or_default());
        };
        let mut own = block.to_vec();
        own.iter_mut().take(1).for_each(|first| first.start = first.start.plus(offset));
        own
    }

    /// The code that the entry covers, in the order stated, less what the linker discarded.
    pub fn ranges(&self) -> Vec<Range<Address>> {
        self.unit.holder.ranges(self.stated_ranges())
    }

    fn stated_ranges(&self) -> Vec<Range<Address>> {
        let live = &self.unit.code_sections().live;
        let Some(list) = self.value(gimli::DW_AT_ranges) else {
            return self.single_range().and_then(|range| live.keep(range)).into_iter().collect();
        };
        self.listed_ranges(list)
    }

    fn listed_ranges(&self, list: AttributeValue<Slice<'_>>) -> Vec<Range<Address>> {
        let (live, mut ranges) = (&self.unit.code_sections().live, Vec::new());
        if let Err(error) = self.each_listed_range(list, |range| ranges.extend(live.keep(range))) {
            self.unit.damaged(self.offset, format_args!("its list of ranges: {error}"));
        }
        ranges
    }

    fn single_range(&self) -> Option<gimli::Range> {
        let begin = self.stated_address(gimli::DW_AT_low_pc)?;
        let end = match self.value(gimli::DW_AT_high_pc)? {
            AttributeValue::Udata(size) => begin.checked_add(size)?,
            _ => self.stated_address(gimli::DW_AT_high_pc)?,
        };
        Some(gimli::Range { begin, end })
    }

    fn each_listed_range(
        &self,
        list: AttributeValue<Slice<'_>>,
        mut visit: impl FnMut(gimli::Range),
    ) -> gimli::Result<()> {
        let Unit { raw, sections, .. } = self.unit;
        let lists = self.unit.range_lists();
        let offset = match list {
            AttributeValue::RangeListsRef(offset) => sections.ranges_offset_from_raw(raw, offset),
            AttributeValue::DebugRngListsIndex(index) => {
                lists.get_offset(raw.encoding(), raw.rnglists_base, index)?
            }
            _ => return Ok(()),
        };
        let mut ranges =
            lists.ranges(offset, raw.encoding(), raw.low_pc, &sections.debug_addr, raw.addr_base)?;
        while let Some(range) = ranges.next()? {
            visit(range);
        }
        Ok(())
    }
}
