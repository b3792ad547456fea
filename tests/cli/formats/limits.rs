//! Files with more of something than any program has. Each is refused by a process with little memory and time.

use std::fs::OpenOptions;

use super::{apple_objects, objects};
use crate::support::Scratch;

/// Runs memlens with 2 GB of memory and 5 seconds of processor time, and gives its status and messages.
pub fn confined(scratch: &Scratch, arguments: &str) -> String {
    let memlens = env!("CARGO_BIN_EXE_memlens");
    scratch.sh(&format!(
        "ulimit -d 2000000; ulimit -t 5; DEBUGINFOD_URLS= timeout 120 '{memlens}' {arguments} 2>&1; echo status $?"
    ))
}

#[track_caller]
fn assert_refused(scratch: &Scratch, name: &str, reason: &str) {
    let printed = confined(scratch, &format!("map {name}"));
    assert!(printed.contains(reason) && printed.ends_with("status 2\n"), "{name}: {printed}");
}

/// Writes a file, and zeros after it that take no room on disk.
fn write_padded(scratch: &Scratch, name: &str, bytes: &[u8], size: u64) {
    scratch.write(name, bytes);
    OpenOptions::new().write(true).open(scratch.path(name)).unwrap().set_len(size).unwrap();
}

fn put(bytes: &mut [u8], offset: usize, size: usize, number: u64) {
    bytes[offset..][..size].copy_from_slice(&number.to_le_bytes()[..size]);
}

/// A section's type, flags, offset, size and link.
type Header = [u64; 5];

/// An x86-64 object with `contents` at offset 64. The first section has the names, and each name is its first string.
fn elf(contents: &[u8], sections: &[Header]) -> Vec<u8> {
    let mut file = [&b"\x7fELF\x02\x01\x01"[..], &[0; 57], contents].concat();
    let table = file.len().next_multiple_of(8);
    file.resize(table + 64 * (sections.len() + 1), 0);
    let count = sections.len() as u64 + 1;
    for (offset, size, number) in
        [(16, 2, 1), (18, 2, 62), (20, 4, 1), (40, 8, table as u64), (58, 2, 64), (60, 2, count), (62, 2, 1)]
    {
        put(&mut file, offset, size, number);
    }
    for (index, header) in sections.iter().enumerate() {
        for ((offset, size), number) in [(4, 4), (8, 8), (24, 8), (32, 8), (40, 4)].into_iter().zip(header) {
            put(&mut file, table + 64 * (index + 1) + offset, size, *number);
        }
    }
    file
}

const PROGBITS: u64 = 1;
const SYMTAB: u64 = 2;
const STRTAB: u64 = 3;
const RELA: u64 = 4;
const NAMES: Header = [STRTAB, 0, 64, 1, 0];

fn archive<'a>(members: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let mut file = b"!<arch>\n".to_vec();
    for (name, bytes) in members {
        file.extend(format!("{name:48}{:<10}`\n", bytes.len()).bytes().chain(bytes.iter().copied()));
        file.resize(file.len().next_multiple_of(2), b'\n');
    }
    file
}

#[test]
fn too_many_sections_segments_or_symbols_in_elf() {
    let scratch = Scratch::new();
    let mut file = elf(&[0; 8], &[NAMES]);
    put(&mut file, 60, 2, 0);
    put(&mut file, 72 + 32, 8, 5 << 20);
    write_padded(&scratch, "sections", &file, 400 << 20);
    assert_refused(&scratch, "sections", "more than 4194304 sections");

    write_padded(
        &scratch,
        "symbols",
        &elf(&[0; 8], &[NAMES, [SYMTAB, 0, 4096, 24 * (17 << 20), 1]]),
        500 << 20,
    );
    assert_refused(&scratch, "symbols", "more than 16777216 symbols");

    let mut file = elf(&[&1_u64.to_le_bytes()[..], &[0; 48]].concat().repeat(5000), &[NAMES]);
    for (offset, size, number) in [(16, 2, 2), (32, 8, 64), (54, 2, 56), (56, 2, 5000)] {
        put(&mut file, offset, size, number);
    }
    scratch.write("segments", file);
    assert_refused(&scratch, "segments", "more than 4096 segments");
}

#[test]
fn entries_that_share_their_bytes() {
    let (scratch, long) = (Scratch::new(), [&vec![0xff; (1 << 20) - 1][..], &[0]].concat());
    let names = [STRTAB, 0, 64, 1 << 20, 0];
    scratch.write("sections", elf(&long, &[&[names][..], &vec![[0; 5]; 60_000]].concat()));
    let symbols = [&long[..], &vec![0; 24 << 16]].concat();
    scratch.write("symbols", elf(&symbols, &[names, [SYMTAB, 0, 64 + (1 << 20), 24 << 16, 1]]));
    let table = [&long[..(1 << 20) - 2], b"/\n"].concat();
    scratch.write("members", archive([("//", &table[..])].into_iter().chain(vec![("/0", &[][..]); 60_000])));
    for name in ["sections", "symbols", "members"] {
        assert_refused(&scratch, name, "bytes of names");
    }
    scratch.write(
        "tables",
        elf(&vec![0; 1 << 20], &[&[NAMES][..], &vec![[RELA, 0, 64, 1 << 20, 0]; 60_000]].concat()),
    );
    assert_refused(&scratch, "tables", "its sections overlap");
}

#[test]
fn sections_that_inflate_to_too_much() {
    let scratch = Scratch::new();
    let object = |megabytes: u64| {
        scratch.sh(&format!("head -c {megabytes}M /dev/zero | gzip > zeros.gz"));
        let gzip = scratch.read("zeros.gz");
        // Zeros leave Adler's first sum at 1, and add 1 each to the second.
        let checksum = (((megabytes << 20) % 65521) << 16 | 1) as u32;
        let header = [1, megabytes << 20, 1].map(u64::to_le_bytes).concat();
        let section =
            [&header, &b"\x78\x9c"[..], &gzip[10..gzip.len() - 8], &checksum.to_be_bytes()].concat();
        let names = [STRTAB, 0, 64, 16, 0];
        elf(
            &[&b".debug_str\0\0\0\0\0\0"[..], &section].concat(),
            &[names, [PROGBITS, 0x800, 80, section.len() as u64, 0]],
        )
    };
    scratch.write("one.o", object(300));
    assert_refused(&scratch, "one.o", "once they are inflated");
    let member = object(20);
    scratch.write("few.a", archive([("a.o/", &member[..]); 2]));
    assert!(confined(&scratch, "map few.a").ends_with("status 0\n"));
    scratch.write("many.a", archive([("a.o/", &member[..]); 200]));
    assert_refused(&scratch, "many.a", "once they are inflated");
}

#[test]
fn too_many_members() {
    let scratch = Scratch::with("many.a", archive(std::iter::repeat_n(("a.o/", &[][..]), 270_000)));
    assert_refused(&scratch, "many.a", "more than 262144 members");
}

#[test]
fn too_many_sections_or_symbols_in_other_formats() {
    let scratch = objects("--target=x86_64-pc-windows-msvc");
    let mut coff = scratch.read("first.o");
    put(&mut coff, 12, 4, 17 << 20);
    write_padded(&scratch, "symbols.obj", &coff, 400 << 20);
    assert_refused(&scratch, "symbols.obj", "more than 16777216 symbols");

    let class = b"\xc7\xa1\xba\xd1\xee\xba\xa9\x4b\xaf\x20\xfa\xf6\x6a\xa4\xdc\xb8";
    let mut big = [&b"\0\0\xff\xff\x02\0\x64\x86\0\0\0\0"[..], class, &[0; 28]].concat();
    put(&mut big, 44, 4, 5 << 20);
    write_padded(&scratch, "sections.obj", &big, 400 << 20);
    assert_refused(&scratch, "sections.obj", "more than 4194304 sections");

    // A header, and one command of some kind and size with a count at some offset.
    let macho = |kind: u64, size: usize, (offset, count): (usize, u64)| {
        let mut file = vec![0; 32 + size];
        let fields = [(0, 0xfeed_facf), (4, 0x100_000c), (12, 1), (16, 1), (20, size as u64), (32, kind)];
        for (offset, number) in fields.into_iter().chain([(36, size as u64), (32 + offset, count)]) {
            put(&mut file, offset, 4, number);
        }
        file
    };
    write_padded(&scratch, "symbols.macho", &macho(2, 24, (12, 17 << 20)), 400 << 20);
    assert_refused(&scratch, "symbols.macho", "more than 16777216 symbols");
    scratch.write("sections.macho", macho(0x19, 72 + 80 * 2000, (64, 2000)));
    assert_refused(&scratch, "sections.macho", "more than 1024 sections");

    // A data section of 16 MB, with 6 million segments.
    write_padded(
        &scratch,
        "segments.wasm",
        b"\0asm\x01\0\0\0\x0b\x80\x80\x80\x08\x80\x80\x80\x03",
        13 + (16 << 20),
    );
    assert_refused(&scratch, "segments.wasm", "more than 4194304 sections");
}

#[test]
fn archives_and_universal_files_nest_only_as_apples_tools_do() {
    let scratch = apple_objects("arm64");
    scratch.sh("llvm-ar-19 rc inner.a first.o && llvm-lipo-19 -create inner.a -output fat.a
         llvm-lipo-19 -create second.o -output fat.o
         gcc -c second.c -o elf.o && ar rc elf.a elf.o && ar rcT thin.a elf.a");
    assert!(confined(&scratch, "map fat.a").ends_with("status 0\n"));
    let [first, inner, fat] = ["first.o", "inner.a", "fat.o"].map(|name| scratch.read(name));
    scratch.write("outer.a", archive([("first.o/", &first[..]), ("inner.a/", &inner)]));
    assert_refused(&scratch, "outer.a", "an archive inside an archive");
    assert_refused(&scratch, "thin.a", "holds another archive");
    scratch.write("holder.a", archive([("first.o/", &first[..]), ("fat.o/", &fat)]));
    assert_refused(&scratch, "holder.a", "a universal file inside another file");
    // Its only part starts at 0, and so is the file itself.
    let mut own = fat;
    own[16..20].fill(0);
    scratch.write("own", own);
    assert_refused(&scratch, "own", "a universal file inside another file");
}
