//! Opening an executable, a DLL or an object.

use memlens_model::{Arch, BinaryKind};
use object::read::coff::{self, CoffHeader, SectionTable, Symbol as _};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader};
use object::{FileKind, LittleEndian as LE, pe};

use super::{Pe, SectionHeader, target_of};
use crate::Cause;
use crate::bytes::{require, text};
use crate::limits::{self, Names};
use crate::placement::{GAP, OBJECT_BASE, aligned};

/// No sum of a base and a few 32-bit numbers may overflow.
const MAX_BASE: u64 = u64::MAX - (1 << 36);

/// The symbol table, whose entries are wider in an object made with `/bigobj`.
pub(super) enum SymbolTable<'s> {
    Usual(coff::SymbolTable<'s>),
    Big(coff::SymbolTable<'s, &'s [u8], pe::AnonObjectHeaderBigobj>),
}

impl<'s> Pe<'s> {
    pub(crate) fn recognises(data: &[u8]) -> bool {
        // Linux's compressed kernel is also a PE file, for UEFI's sake.
        data.starts_with(b"MZ") && data.get(0x202..0x206) != Some(b"HdrS")
            || matches!(FileKind::parse(data), Ok(FileKind::Coff | FileKind::CoffBig))
    }

    pub(crate) fn parse(data: &'s [u8]) -> Result<Self, Cause> {
        match FileKind::parse(data) {
            Ok(FileKind::Coff) => Self::object::<pe::ImageFileHeader>(data, SymbolTable::Usual),
            Ok(FileKind::CoffBig) => Self::object::<pe::AnonObjectHeaderBigobj>(data, SymbolTable::Big),
            Ok(FileKind::Pe32) => Self::linked::<pe::ImageNtHeaders32>(data),
            _ => Self::linked::<pe::ImageNtHeaders64>(data),
        }
    }

    fn linked<Headers: ImageNtHeaders>(data: &'s [u8]) -> Result<Self, Cause> {
        let mut offset = pe::ImageDosHeader::parse(data)?.nt_headers_offset().into();
        let (headers, directories) = Headers::parse(data, &mut offset)?;
        let (file, optional) = (headers.file_header(), headers.optional_header());
        let base = optional.image_base();
        if base > MAX_BASE {
            return Err(Cause::Damaged(format!("its base address is {base:#x}")));
        }
        let table = headers.sections(data, offset)?;
        // The symbols come last, so the sections tell better of a file that is cut off.
        let symbols = read_symbols(file, data);
        let strings = symbols.as_ref().map(coff::SymbolTable::strings).unwrap_or_default();
        let sections = read_sections(data, &table, strings, Some(base))?;
        let kind = if file.characteristics().contains(pe::IMAGE_FILE_DLL) {
            BinaryKind::Library
        } else if optional.dll_characteristics().contains(pe::IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE) {
            BinaryKind::PositionIndependent
        } else {
            BinaryKind::Executable
        };
        let range = |directory: &pe::ImageDataDirectory| match directory.address_range() {
            (0, _) => 0..0,
            (start, size) => base + u64::from(start)..base + u64::from(start) + u64::from(size),
        };
        let entry = Some(optional.address_of_entry_point()).filter(|entry| *entry != 0);
        let mut target = target_of(file.machine());
        target.pointer_size = if headers.is_type_64() { 8 } else { 4 };
        Ok(Self {
            data,
            target,
            kind,
            base,
            entry: entry.map_or(0, |entry| base + u64::from(entry)),
            header_size: optional.size_of_headers().into(),
            directories: directories.iter().map(range).collect(),
            sections,
            symbols: SymbolTable::Usual(symbols?),
            common: 0..0,
        })
    }

    fn object<Header: CoffHeader>(
        data: &'s [u8],
        widen: fn(coff::SymbolTable<'s, &'s [u8], Header>) -> SymbolTable<'s>,
    ) -> Result<Self, Cause> {
        let mut offset = 0;
        let header = Header::parse(data, &mut offset)?;
        limits::SECTIONS.check(header.number_of_sections())?;
        let (table, symbols) = (header.sections(data, offset)?, read_symbols(header, data)?);
        let mut file = Self {
            data,
            target: target_of(header.machine()),
            kind: BinaryKind::Object,
            base: 0,
            entry: 0,
            header_size: 0,
            directories: Vec::new(),
            sections: read_sections(data, &table, symbols.strings(), None)?,
            symbols: widen(symbols),
            common: 0..0,
        };
        if file.target.arch == Arch::Other {
            return Err(Cause::UnknownRelocations);
        }
        file.place(table.iter().map(pe::ImageSectionHeader::coff_alignment).collect())?;
        Ok(file)
    }

    /// Gives an object's sections their addresses: the thread-locals first, so that they form one block.
    fn place(&mut self, alignments: Vec<u64>) -> Result<(), Cause> {
        let mut sections: Vec<_> = self.sections.iter_mut().zip(alignments).collect();
        sections.sort_by_key(|(section, _)| !section.is_thread_local());
        let (mut end, mut joined) = (OBJECT_BASE, std::collections::HashMap::new());
        for (section, alignment) in sections {
            if section.is_loaded() {
                section.address = aligned(end, alignment);
                end = section.address + section.size + GAP;
            } else {
                let end = joined.entry(section.name.clone()).or_insert(0);
                section.address = *end;
                *end += section.joined_size();
            }
        }
        let start = aligned(end, GAP);
        self.common = start..start;
        let commons = self.raw_symbols().into_iter().flatten().filter(|symbol| symbol.common_size > 0);
        self.common.end = commons.map(|symbol| symbol.address + symbol.common_size).max().unwrap_or(start);
        if self.common.end > u32::MAX.into() {
            return Err(Cause::Damaged("its sections take more than 4 GB".into()));
        }
        Ok(())
    }
}

fn read_symbols<'s, Header: CoffHeader>(
    header: &Header,
    data: &'s [u8],
) -> Result<coff::SymbolTable<'s, &'s [u8], Header>, Cause> {
    // Some tools that strip a file leave the count.
    if header.pointer_to_symbol_table() != 0 {
        limits::SYMBOLS.check(header.number_of_symbols())?;
    }
    let (table, mut names) = (header.symbols(data)?, Names::of(data));
    for (_, symbol) in table.iter() {
        names.add(symbol.name(table.strings()).unwrap_or_default())?;
    }
    Ok(table)
}

/// `base` is that of a linked file.
fn read_sections<'s>(
    data: &'s [u8],
    table: &SectionTable<'s>,
    strings: object::StringTable<'s>,
    base: Option<u64>,
) -> Result<Vec<SectionHeader<'s>>, Cause> {
    let mut names = Names::of(data);
    let read = |header: &'s pe::ImageSectionHeader| {
        let (offset, stored) = (header.pointer_to_raw_data.get(LE).into(), header.size_of_raw_data.get(LE));
        let size = Some(header.virtual_size.get(LE)).filter(|size| *size != 0 && base.is_some());
        let size = size.unwrap_or(stored);
        let stored = if offset == 0 { 0 } else { stored.min(size).into() };
        Ok(SectionHeader {
            name: text(names.add(header.name(strings).unwrap_or(header.raw_name()))?),
            address: base.map_or(0, |base| base + u64::from(header.virtual_address.get(LE))),
            size: size.into(),
            bytes: if stored == 0 { &[] } else { require(data, offset, stored)? },
            offset,
            flags: header.characteristics.get(LE),
            relocations: if base.is_some() { &[] } else { header.coff_relocations(data)? },
        })
    };
    let sections = table.iter().map(read).collect::<Result<Vec<_>, Cause>>()?;
    let taken = |section: &SectionHeader| (section.bytes.len() + size_of_val(section.relocations)) as u64;
    let is_ordered = base.is_none() || sections.is_sorted_by(|a, b| a.range().end <= b.address);
    if !is_ordered || sections.iter().map(taken).sum::<u64>() > data.len() as u64 {
        return Err(Cause::Damaged("its sections overlap".into()));
    }
    Ok(sections)
}
