//! The tables of `switch` statements, which compilers for Windows on x86 put at the end of a function's code.
//!
//! Nothing marks them. One is known by an instruction that refers to it and by a first entry that leads back
//! into the function. All that follows the first table is data.

use memlens_model::{Address, Arch};

/// The offset at which the tables start in the bytes of a function at `start`. `base` is the image's.
pub(super) fn first(bytes: &[u8], start: Address, base: Address, arch: Arch) -> Option<usize> {
    let number = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let from =
        |origin: Address, at| usize::try_from(origin.plus(number(at)?.into()).offset_from(start)?).ok();
    let after = |origin: usize, at| origin.checked_add_signed(number(at)?.cast_signed() as isize);
    let table = |at: usize| {
        let (table, case) = match (arch, &bytes[at..]) {
            // `jmp [table + index*4]`.
            (Arch::I386, [0xff, 0x24, index, ..]) if index & 0xc7 == 0x85 => {
                from(Address(0), at + 3).map(|table| (table, from(Address(0), table)))?
            }
            // MSVC's `mov reg, [base + index*4 + table]`.
            (Arch::X86_64, [0x8b, mode, index, ..]) if mode & 0xc7 == 0x84 && index >> 6 == 2 => {
                from(base, at + 3).map(|table| (table, from(base, table)))?
            }
            // LLVM's `lea reg, [rip + table]`, with entries that count from the table.
            (Arch::X86_64, [0x8d, mode, ..]) if mode & 0xc7 == 0x05 => {
                after(at + 6, at + 2).map(|table| (table, after(table, table)))?
            }
            _ => return None,
        };
        (at < table && case? < table).then_some(table)
    };
    let starts = if arch == Arch::I386 { [0xff; 2] } else { [0x8b, 0x8d] };
    memchr::memchr2_iter(starts[0], starts[1], bytes).filter_map(table).min()
}
