//! What `--target` means to each compiler.

/// An architecture's short names, then its triples.
struct Architecture {
    names: &'static str,
    gnu: &'static str,
    rust: &'static str,
}

const fn architecture(names: &'static str, gnu: &'static str, rust: &'static str) -> Architecture {
    Architecture { names, gnu, rust }
}

const ARCHITECTURES: &[Architecture] = &[
    architecture("x86_64 x86-64 amd64 x64", "x86_64-linux-gnu", "x86_64-unknown-linux-gnu"),
    architecture("i386 i486 i586 i686 x86", I386, "i686-unknown-linux-gnu"),
    architecture("aarch64 arm64", "aarch64-linux-gnu", "aarch64-unknown-linux-gnu"),
    architecture("arm arm32 armv7 armhf", "arm-linux-gnueabihf", "armv7-unknown-linux-gnueabihf"),
    architecture("thumb cortex-m", "thumbv7m-none-eabi", "thumbv7m-none-eabi"),
    architecture("riscv64 riscv rv64", "riscv64-linux-gnu", "riscv64gc-unknown-linux-gnu"),
    architecture("riscv32 rv32", "riscv32-unknown-elf", "riscv32imac-unknown-none-elf"),
    architecture("powerpc ppc", "powerpc-linux-gnu", "powerpc-unknown-linux-gnu"),
    architecture("powerpc64 ppc64", "powerpc64-linux-gnu", "powerpc64-unknown-linux-gnu"),
    architecture("powerpc64le ppc64le", "powerpc64le-linux-gnu", "powerpc64le-unknown-linux-gnu"),
    architecture(
        "windows win64 msvc x86_64-windows-msvc",
        "x86_64-pc-windows-msvc",
        "x86_64-pc-windows-msvc",
    ),
    architecture("win32 i386-pc-windows-msvc", "i686-pc-windows-msvc", "i686-pc-windows-msvc"),
    architecture("windows-arm64", "aarch64-pc-windows-msvc", "aarch64-pc-windows-msvc"),
    // Without a version, clang assumes a macOS that has no thread-locals.
    architecture("macos arm64-apple-macos arm64-apple-darwin", "arm64-apple-macos11", "aarch64-apple-darwin"),
    architecture("macos-x86_64 x86_64-apple-macos", "x86_64-apple-macos11", "x86_64-apple-darwin"),
    architecture("wasm32 wasm", "wasm32-unknown-unknown", "wasm32-unknown-unknown"),
    architecture("wasm64", "wasm64-unknown-unknown", "wasm64-unknown-unknown"),
    architecture("mips", "mips-linux-gnu", "mips-unknown-linux-gnu"),
    architecture("mipsel", "mipsel-linux-gnu", "mipsel-unknown-linux-gnu"),
    architecture("mips64", "mips64-linux-gnuabi64", "mips64-unknown-linux-gnuabi64"),
];

const I386: &str = "i686-linux-gnu";

fn find(target: &str) -> Option<&'static Architecture> {
    ARCHITECTURES
        .iter()
        .find(|known| super::is_among(target, known.names) || target == known.gnu || target == known.rust)
}

/// The triple for clang, which is also the prefix of a cross gcc.
pub(super) fn gnu_triple(target: &str) -> &str {
    find(target).map_or(target, |known| known.gnu)
}

pub(super) fn rust_triple(target: &str) -> &str {
    find(target).map_or(target, |known| known.rust)
}

/// The flag with which the host's own gcc reaches a target, if there is one.
pub(super) fn host_gcc_flag(triple: &str) -> Option<&'static str> {
    match triple {
        _ if !cfg!(all(target_arch = "x86_64", target_os = "linux")) => None,
        I386 | "i386-linux-gnu" => Some("-m32"),
        "x86_64-linux-gnu" => Some("-m64"),
        _ => None,
    }
}
