//! Which floats travel in floating-point registers, where a compiler's flag decides that.

use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, elf};

/// The build attribute that is 1 if Arm code follows the VFP variant of the calling convention.
const VFP_ARGUMENTS: u64 = 28;

/// A file's [`float_argument_size`](memlens_model::Target::float_argument_size).
pub(super) fn argument_size<Header: FileHeader<Endian = Endianness>>(
    header: &Header,
    sections: &[Header::SectionHeader],
    endian: Endianness,
    data: &[u8],
) -> u8 {
    let flags = header.e_flags(endian);
    // Only a linker sets Arm's flag.
    let has_attribute = || {
        let section = sections.iter().find(|section| section.sh_type(endian) == elf::SHT_ARM_ATTRIBUTES);
        section.and_then(|section| vfp_arguments(section, endian, data)) == Some(1)
    };
    match header.e_machine(endian) {
        elf::EM_ARM if flags.0 & elf::EF_ARM_ABI_FLOAT_HARD != 0 || has_attribute() => 8,
        elf::EM_RISCV => match flags.riscv_float_abi() {
            elf::EF_RISCV_FLOAT_ABI_SINGLE => 4,
            elf::EF_RISCV_FLOAT_ABI_DOUBLE => 8,
            elf::EF_RISCV_FLOAT_ABI_QUAD => 16,
            _ => 0,
        },
        _ => 0,
    }
}

fn vfp_arguments<Section: SectionHeader<Endian = Endianness>>(
    section: &Section,
    endian: Endianness,
    data: &[u8],
) -> Option<u64> {
    let vendors = section.attributes(endian, data).ok()?.subsections().ok()?;
    let public = vendors.map_while(Result::ok).find(|each| each.vendor() == b"aeabi")?;
    let of_file = public.subsubsections().map_while(Result::ok).find(|each| each.tag() == elf::Tag_File)?;
    let mut attributes = of_file.attributes();
    loop {
        // A tag tells whether a number follows, a text, or both.
        let tag = attributes.read_tag().ok()??;
        let is_text = matches!(tag, 4 | 5) || tag > 32 && tag % 2 == 1;
        let number = if is_text { 0 } else { attributes.read_integer().ok()? };
        if tag == VFP_ARGUMENTS {
            return Some(number);
        }
        if is_text || tag == 32 {
            attributes.read_string().ok()?;
        }
    }
}
