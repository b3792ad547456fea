//! Windows' unwind data: `.pdata` lists the code that has a frame, and `.xdata` the steps of each prologue.
//!
//! Only the rules for the CFA are worked out. Saved registers matter to a running program alone.

mod arm64;
mod x64;

use std::ops::Range;

use memlens_image::codeview::Cursor;
use memlens_image::{Error, Image};
use memlens_model::{
    Address, Arch, Binary, CfaRule, Contents, FileMemory, FixupValue, Memory, RegisterNumber, Role,
    UnwindTables, Unwinding,
};

/// The tables of one program.
pub struct Tables<'s> {
    arch: Arch,
    base: Address,
    memory: FileMemory<'s>,
    /// By their first addresses.
    entries: Vec<Entry>,
}

/// A function, or a part of one.
struct Entry {
    code: Range<Address>,
    /// The relative address of its steps, or on Arm64 perhaps the steps themselves.
    steps: u32,
}

type Rules = Vec<(Range<Address>, CfaRule)>;

impl<'s> Tables<'s> {
    /// The tables, if the file has them. On i386 there are none.
    pub fn load(image: &Image<'s>, binary: &Binary<'s>) -> Result<Option<Self>, Error> {
        let arch = binary.target.arch;
        let lists = || {
            binary
                .sections
                .iter()
                .filter(|each| each.role == Role::Unwinding && each.name.starts_with(".pdata"))
        };
        if !matches!(arch, Arch::X86_64 | Arch::Aarch64) || lists().next().is_none() {
            return Ok(None);
        }
        let memory =
            if image.is_object() { image.memory(binary)? } else { FileMemory::new(binary, Vec::new()) };
        let mut tables = Self { arch, base: Address(image.image_base()), memory, entries: Vec::new() };
        for list in lists() {
            let starts = (0..list.file_size()).step_by(if arch == Arch::X86_64 { 12 } else { 8 });
            let entries: Vec<_> = starts.filter_map(|start| tables.entry(list.address.plus(start))).collect();
            tables.entries.extend(entries.into_iter().filter(|entry| !entry.code.is_empty()));
        }
        tables.entries.sort_by_key(|entry| entry.code.start);
        Ok(Some(tables))
    }

    fn entry(&self, address: Address) -> Option<Entry> {
        let at = |relative: u32| self.base.plus(relative.into());
        if self.arch == Arch::X86_64 {
            return self.words(address).map(|[start, end, steps]| Entry { code: at(start)..at(end), steps });
        }
        let [start, steps] = self.words(address)?;
        Some(Entry { code: at(start)..at(start).plus(self.arm64_size(steps)?), steps })
    }

    /// Some numbers, with an object's relocations applied.
    fn words<const N: usize>(&self, address: Address) -> Option<[u32; N]> {
        let mut bytes = [[0; 4]; N];
        self.memory.read(address.0, bytes.as_flattened_mut()).then(|| bytes.map(u32::from_le_bytes))
    }

    /// The stored bytes from an address on.
    fn bytes(&self, address: Address) -> Option<Cursor<'s>> {
        let (_, section) = self.memory.section_at(address)?;
        let Contents::Stored(bytes) = section.contents else { return None };
        bytes.get(address.offset_from(section.address)? as usize..).map(Cursor)
    }
}

impl UnwindTables for Tables<'_> {
    /// A part that goes on with the frame of the code just before it is joined to that.
    fn ranges(&self) -> Vec<Range<Address>> {
        let mut ranges: Vec<Range<Address>> = Vec::new();
        for entry in &self.entries {
            let is_part = || self.arch == Arch::X86_64 && self.x64_is_chained(entry);
            match ranges.last_mut() {
                Some(last) if last.end == entry.code.start && is_part() => last.end = entry.code.end,
                _ => ranges.push(entry.code.clone()),
            }
        }
        ranges
    }

    fn describe(&self, code: &Range<Address>) -> Option<Unwinding> {
        let first = self.entries.partition_point(|entry| entry.code.start <= code.start).checked_sub(1)?;
        let entries = Some(&self.entries[first..]).filter(|rest| rest[0].code.contains(&code.start))?;
        let is_x64 = self.arch == Arch::X86_64;
        let rules = |entry: &Entry| {
            let rules = if is_x64 { self.x64_rules(entry) } else { self.arm64_rules(entry) };
            rules.unwrap_or_else(|| vec![(entry.code.clone(), CfaRule::Unknown)])
        };
        Some(Unwinding {
            return_address: RegisterNumber(if is_x64 { 16 } else { 30 }),
            cfa: entries.iter().take_while(|entry| entry.code.start < code.end).flat_map(rules).collect(),
            is_signal: false,
            saves: Vec::new(),
            landing_pads: Vec::new(),
        })
    }

    fn handler(&self, start: Address) -> Option<FixupValue<'_>> {
        let entry =
            &self.entries[self.entries.binary_search_by_key(&start, |entry| entry.code.start).ok()?];
        let place =
            if self.arch == Arch::X86_64 { self.x64_handler(entry) } else { self.arm64_handler(entry) }?;
        Some(match (self.memory.fixups(place, 4), self.words(place)) {
            ([fixup, ..], _) => fixup.value.clone(),
            ([], Some([relative])) => FixupValue::Address(self.base.plus(relative.into())),
            ([], None) => FixupValue::Unknown,
        })
    }
}

/// The rules of some code, from those that start to hold at rising addresses.
fn until_next(starts: &[(Address, CfaRule)], code: &Range<Address>) -> Rules {
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([code.end]);
    let rules = starts.iter().zip(ends).map(|((start, rule), end)| (*start..end.min(code.end), *rule));
    rules.filter(|(during, _)| !during.is_empty()).collect()
}
