//! Names the formats that people give by mistake.

const BITCODE: &str = "LLVM bitcode; give the linked program, or compile with -fno-lto";
const MSVC_BYTECODE: &str = "an object made with /GL; give the linked program";

const MAGICS: &[(&[u8], &str)] = &[
    (b"\xce\xfa\xed\xfe", "a 32-bit or big-endian Mach-O file; memlens reads those for arm64 and x86-64"),
    (b"\xfe\xed\xfa", "a 32-bit or big-endian Mach-O file; memlens reads those for arm64 and x86-64"),
    (b"\xca\xfe\xba\xbe", "a Java class"),
    (b"Microsoft C/C++ program database 2", "a PDB in the format of the 1990s"),
    (b"BSJB", "a portable PDB, which describes .NET code"),
    (b"\0\0\xff\xff\0\0", "an import stub; give the DLL"),
    (b"\0\0\xff\xff", MSVC_BYTECODE),
    (b"BC\xc0\xde", BITCODE),
    (b"\xde\xc0\x17\x0b", BITCODE),
    (b"#!", "a script"),
    (b"/* GNU ld script", "a linker script, which names the real library"),
    (b"\x1f\x8b", "a file compressed by gzip; unpack it first"),
    (b"\xfd7zXZ\0", "a file compressed by xz; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "a file compressed by zstd; unpack it first"),
    (b"PK\x03\x04", "a zip archive"),
];

/// What a file in another format looks like.
pub(crate) fn describe(data: &[u8]) -> Option<&'static str> {
    if data.get(0x202..0x206) == Some(b"HdrS") {
        return Some("a compressed Linux kernel; give its vmlinux");
    }
    let is_text = || data.iter().take(256).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    let known = MAGICS.iter().find(|(magic, _)| data.starts_with(magic));
    known.map(|&(_, kind)| kind).or_else(|| is_text().then_some("text"))
}

/// Whether a description is of something that a linker would make code of.
pub(crate) fn is_code(kind: &str) -> bool {
    [BITCODE, MSVC_BYTECODE].contains(&kind)
}
