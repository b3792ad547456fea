//! Reads the file header and the section headers.

use std::sync::OnceLock;

use memlens_model::{Arch, Endian, Platform, Target};
use object::read::elf::{FileHeader, SectionHeader as _};
use object::{Endianness, elf};

use super::{Elf, SectionHeader, c_string, floats, placement, text};
use crate::Cause;
use crate::bytes::require;
use crate::inflate::Codec;
use crate::limits::{self, Limit, Names};

const CLASS_OFFSET: usize = 4;
const CLASS_64: u8 = 2;

impl<'s> Elf<'s> {
    pub(crate) fn recognises(data: &[u8]) -> bool {
        data.iter().zip(elf::ELFMAG).all(|(byte, magic)| *byte == magic)
    }

    pub(crate) fn parse(data: &'s [u8]) -> Result<Self, Cause> {
        let mut file = match data.get(CLASS_OFFSET) {
            Some(&CLASS_64) => parse_class::<elf::FileHeader64<Endianness>>(data),
            _ => parse_class::<elf::FileHeader32<Endianness>>(data),
        }?;
        let stored = file.sections.iter().filter(|section| section.has_bytes());
        limits::check_overlap(data, stored.clone().map(|section| section.size))?;
        let parts =
            stored.filter(|section| !section.is_loaded()).filter_map(|section| file.stored(section).ok());
        let sizes = parts.filter(|part| part.codec != Codec::Plain).map(|part| part.size as u64);
        file.inflated_size = sizes.fold(0, u64::saturating_add);
        Limit::inflated(data.len()).check(file.inflated_size)?;
        if file.is_object() {
            placement::lay_out(&mut file.sections);
            file.only_bytecode = holds_only_bytecode(&file.sections);
            if file.only_bytecode && file.named(".debug_info").next().is_none() {
                return Err(Cause::OnlyBytecode);
            }
        }
        Ok(file)
    }
}

fn parse_class<Header: FileHeader<Endian = Endianness>>(data: &[u8]) -> Result<Elf<'_>, Cause> {
    require(data, 0, size_of::<Header>() as u64)?;
    let header = Header::parse(data)?;
    let endian = header.endian()?;
    let table = |count: u32| {
        require(
            data,
            header.e_shoff(endian).into(),
            u64::from(count) * size_of::<Header::SectionHeader>() as u64,
        )
    };
    if header.e_shoff(endian).into() != 0 {
        // A count too large for the file's header is in the first section's.
        table(u32::from(header.e_shnum(endian)).max(1))?;
        let count = header.shnum(endian, data)?;
        limits::SECTIONS.check(count)?;
        table(count)?;
    }

    let headers = header.section_headers(endian, data)?;
    let names = if headers.is_empty() || header.e_shstrndx(endian) == elf::SHN_UNDEF {
        &[]
    } else {
        let table = headers.get(header.shstrndx(endian, data)? as usize);
        let table = table.ok_or_else(|| Cause::Damaged("its sections have no names".to_owned()))?;
        table.data(endian, data)?
    };
    let mut all_names = Names::of(data);
    let sections = headers.iter().map(|section| {
        Ok(SectionHeader {
            name: text(all_names.add(c_string(names, section.sh_name(endian)))?),
            kind: section.sh_type(endian),
            flags: section.sh_flags(endian),
            address: section.sh_addr(endian).into(),
            offset: section.sh_offset(endian).into(),
            size: section.sh_size(endian).into(),
            link: section.sh_link(endian) as usize,
            info: section.sh_info(endian) as usize,
            align: section.sh_addralign(endian).into(),
        })
    });
    Ok(Elf {
        data,
        target: Target {
            arch: arch(header.e_machine(endian)),
            pointer_size: if header.is_type_64() { 8 } else { 4 },
            endian: if header.is_big_endian() { Endian::Big } else { Endian::Little },
            platform: Platform::Standard,
            float_argument_size: floats::argument_size(header, headers, endian, data),
        },
        endian,
        wide: header.is_type_64(),
        file_type: header.e_type(endian),
        sections: sections.collect::<Result<_, Cause>>()?,
        inflated_size: 0,
        only_bytecode: false,
        placement: OnceLock::new(),
    })
}

fn arch(machine: elf::Machine) -> Arch {
    match machine {
        elf::EM_386 => Arch::I386,
        elf::EM_X86_64 => Arch::X86_64,
        elf::EM_ARM => Arch::Arm,
        elf::EM_AARCH64 => Arch::Aarch64,
        elf::EM_RISCV => Arch::RiscV,
        elf::EM_PPC | elf::EM_PPC64 => Arch::PowerPc,
        elf::EM_MIPS => Arch::Mips,
        _ => Arch::Other,
    }
}

fn holds_only_bytecode(sections: &[SectionHeader]) -> bool {
    let is_output = |section: &SectionHeader| {
        section.name == ".debug_info"
            || section.is_loaded()
                && section.size > 0
                && matches!(section.kind, elf::SHT_PROGBITS | elf::SHT_NOBITS)
    };
    sections.iter().any(|section| section.name.starts_with(".gnu.lto_")) && !sections.iter().any(is_output)
}
