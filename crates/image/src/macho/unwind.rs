//! Where compact unwind information is: an object's list of entries, or the pages that the linker makes of them.

use std::collections::HashMap;
use std::ops::Range;

use memlens_model::{Address, Endian};

use super::MachO;
use crate::bytes::slice;
use crate::container::Format;
use crate::{Error, Image};

/// The two kinds of page, which list encodings or refer to them.
const REGULAR_PAGE: u64 = 2;
const COMPRESSED_PAGE: u64 = 3;

/// What a Mach-O file's compact unwind information says of one function.
#[derive(Clone, Debug)]
pub struct CompactUnwind {
    /// Its code.
    pub code: Range<Address>,
    /// The shape of its frame, in the bits that its processor defines; 0 if none is stated.
    pub encoding: u32,
    /// Its table of landing pads.
    pub exception_table: Option<Address>,
}

impl Image<'_> {
    /// The functions that a Mach-O file lists for unwinding, by address. Other formats have none.
    pub fn compact_unwind(&self) -> Result<Vec<CompactUnwind>, Error> {
        let Format::MachO(file) = &*self.format else { return Ok(Vec::new()) };
        if !file.is_object() {
            return Ok(file.linked_functions(self.debug_section(".unwind_info")?));
        }
        let entry = |bytes: &[u8]| {
            let field = |range: Range<usize>| Endian::Little.number(&bytes[range]) as u64;
            let start = Address(field(0..8));
            let exception_table = Some(Address(field(24..32))).filter(|table| table.0 != 0);
            CompactUnwind {
                code: start..start.plus(field(8..12)),
                encoding: field(12..16) as u32,
                exception_table,
            }
        };
        let mut functions: Vec<_> =
            self.debug_section(".compact_unwind")?.chunks_exact(32).map(entry).collect();
        functions.sort_by_key(|function| function.code.start);
        Ok(functions)
    }
}

impl MachO<'_> {
    /// The linker merges neighbours with one encoding, so its list of function starts parts them again.
    fn linked_functions(&self, table: &[u8]) -> Vec<CompactUnwind> {
        let mut pages = Pages { table, encodings: Vec::new(), exception_tables: HashMap::new() };
        // What comes before any damage still holds.
        pages.read();
        pages.encodings.sort_unstable();
        let starts = self.function_starts();
        let function = |(index, &start): (usize, &Address)| {
            let home = self
                .sections
                .iter()
                .find(|each| each.is_code() && (each.address..each.end()).contains(&start))?;
            let offset = start.offset_from(self.base)?;
            let before = &pages.encodings[..pages.encodings.partition_point(|(from, _)| *from <= offset)];
            Some(CompactUnwind {
                code: start..starts.get(index + 1).map_or(home.end(), |next| home.end().min(*next)),
                encoding: before.last().map_or(0, |(_, encoding)| *encoding as u32),
                exception_table: pages.exception_tables.get(&offset).map(|table| self.base.plus(*table)),
            })
        };
        starts.iter().enumerate().filter_map(function).collect()
    }
}

/// `__unwind_info`, with functions by their offsets from the file's header.
struct Pages<'s> {
    table: &'s [u8],
    encodings: Vec<(u64, u64)>,
    exception_tables: HashMap<u64, u64>,
}

impl Pages<'_> {
    fn number(&self, offset: u64, size: u64) -> Option<u64> {
        Some(Endian::Little.number(slice(self.table, offset, size)?) as u64)
    }

    fn read(&mut self) -> Option<()> {
        // The last entry of the index only marks the end.
        let (index, count) = (self.number(20, 4)?, self.number(24, 4)?.checked_sub(1)?);
        for entry in (0..count).map(|page| index + 12 * page) {
            self.read_page(self.number(entry, 4)?, self.number(entry + 4, 4)?)?;
        }
        for pair in (self.number(index + 8, 4)?..self.number(index + 12 * count + 8, 4)?).step_by(8) {
            self.exception_tables.insert(self.number(pair, 4)?, self.number(pair + 4, 4)?);
        }
        Some(())
    }

    fn read_page(&mut self, first_function: u64, page: u64) -> Option<()> {
        let (common, common_count) = (self.number(4, 4)?, self.number(8, 4)?);
        let entries = page + self.number(page + 4, 2)?;
        for index in 0..self.number(page + 6, 2)? {
            let entry = match self.number(page, 4).filter(|_| self.encodings.len() < self.table.len())? {
                REGULAR_PAGE => {
                    (self.number(entries + 8 * index, 4)?, self.number(entries + 8 * index + 4, 4)?)
                }
                COMPRESSED_PAGE => {
                    let (offset, choice) =
                        (self.number(entries + 4 * index, 3)?, self.number(entries + 4 * index + 3, 1)?);
                    let place = match choice.checked_sub(common_count) {
                        None => common + 4 * choice,
                        Some(own) => page + self.number(page + 8, 2)? + 4 * own,
                    };
                    (first_function + offset, self.number(place, 4)?)
                }
                _ => return None,
            };
            self.encodings.push(entry);
        }
        Some(())
    }
}
