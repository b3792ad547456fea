//! Cuts a library down to what names its functions and unwinds their frames.

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, pod};

const KEPT: [&str; 11] = [
    ".dynamic",
    ".dynstr",
    ".dynsym",
    ".eh_frame",
    ".eh_frame_hdr",
    ".gnu.version",
    ".note.gnu.build-id",
    ".shstrtab",
    ".strtab",
    ".symtab",
    ".symtab_shndx",
];

/// An ELF file with the same segments and sections, most of them without bytes, as in a separate debug file.
pub fn outline(file: &[u8]) -> Option<Vec<u8>> {
    let mut header = *FileHeader64::<LE>::parse(file).ok()?;
    let table = header.sections(LE, file).ok()?;
    let mut outline = vec![0; size_of_val(&header)];
    outline.extend(pod::bytes_of_slice(header.program_headers(LE, file).ok()?));
    let mut sections: Vec<SectionHeader64<LE>> = table.iter().copied().collect();
    for section in sections.iter_mut().skip(1) {
        let name = table.section_name(LE, section).ok()?;
        let bytes = section.data(LE, file).ok().filter(|_| KEPT.iter().any(|kept| kept.as_bytes() == name));
        section.sh_offset.set(LE, outline.len() as u64);
        match bytes {
            Some(bytes) => outline.extend(bytes),
            None => section.sh_type.set(LE, elf::SHT_NOBITS),
        }
        outline.resize(outline.len().next_multiple_of(8), 0);
    }
    header.e_phoff.set(LE, size_of_val(&header) as u64);
    header.e_shoff.set(LE, if sections.is_empty() { 0 } else { outline.len() as u64 });
    outline.extend(pod::bytes_of_slice(&sections));
    outline[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
    Some(outline)
}
