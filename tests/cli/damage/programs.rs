//! Programs, objects and archives of every format, and the files that hold their debug info.

use super::commands::PROGRAM;
use super::{Victim, built};

/// Links without libraries, so that most of the file is the program's own.
const ALONE: &str = "-nostdlib -static -Wl,-e,0,--unresolved-symbols=ignore-all";

/// Runs `build`, and damages each file while commands read the input that it is paired with.
#[track_caller]
fn survive(build: &str, pairs: &[(&str, &str)]) {
    let scratch = built(&format!("gcc -g -c kinds.c -o sound.o && {build}"));
    for (file, input) in pairs {
        Victim { scratch: &scratch, file, input, lines: &PROGRAM }.survives();
    }
}

/// The same for files that are inputs themselves.
#[track_caller]
fn survive_alone(build: &str, files: &[&str]) {
    survive(build, &files.iter().map(|file| (*file, *file)).collect::<Vec<_>>());
}

#[test]
fn elf_from_c() {
    survive_alone("gcc -g -O2 -w busy.c -o c.elf && clang-19 -g -O1 -c kinds.c -o c.o", &["c.elf", "c.o"]);
}

#[test]
fn elf_from_cpp() {
    survive_alone(
        "clang++-19 -g -shared -fPIC kinds.cc -o cpp.so && g++ -gdwarf-4 -fdebug-types-section -O1 -c kinds.cc -o cpp.o",
        &["cpp.so", "cpp.o"],
    );
}

#[test]
fn elf_from_rust() {
    survive_alone(
        &format!(
            "rustc -g --edition 2021 --emit obj -C panic=abort kinds.rs -o rust.o && gcc {ALONE} rust.o -o rust.elf"
        ),
        &["rust.o", "rust.elf"],
    );
}

#[test]
fn elf_of_other_processors() {
    survive_alone(
        &format!(
            "aarch64-linux-gnu-gcc -g -O2 {ALONE} kinds.c -o aarch64.elf && \
             arm-none-eabi-gcc -g -O1 -mthumb -mcpu=cortex-m4 {ALONE} kinds.c -o thumb.elf && \
             arm-linux-gnueabihf-gcc -g -marm -c kinds.c -o arm.o && \
             riscv64-linux-gnu-gcc -g -O1 -c kinds.c -o riscv.o && \
             clang-19 -g --target=i686-linux-gnu -c kinds.c -o i686.o && \
             clang-19 -g --target=powerpc64-linux-gnu -c kinds.c -o big.o"
        ),
        &["aarch64.elf", "thumb.elf", "arm.o", "riscv.o", "i686.o", "big.o"],
    );
}

#[test]
fn compressed_dwarf() {
    survive_alone(
        &format!(
            "gcc -g -gz=zlib {ALONE} kinds.c -o zlib.elf && objcopy --compress-debug-sections=zstd sound.o zstd.o && \
             objcopy --compress-debug-sections=zlib-gnu sound.o gnu.o"
        ),
        &["zlib.elf", "zstd.o", "gnu.o"],
    );
}

#[test]
fn dwarf_in_other_files() {
    survive(
        &format!(
            "clang-19 -g -O1 -gsplit-dwarf -c kinds.c -o part.o && gcc {ALONE} part.o -o split && \
             cp split packed && llvm-dwp-19 part.dwo -o packed.dwp && \
             gcc {ALONE} sound.o -o one && cp one two && cp one stripped && dwz -m shared.debug one two && \
             objcopy --only-keep-debug stripped own.debug && objcopy -S --add-gnu-debuglink=own.debug stripped"
        ),
        &[
            ("part.dwo", "split"),
            ("split", "split"),
            ("packed.dwp", "packed"),
            ("shared.debug", "one"),
            ("one", "one"),
            ("own.debug", "stripped"),
            ("stripped", "stripped"),
        ],
    );
}

#[test]
fn mach_o() {
    for (arch, fixups) in [("arm64", "-fixup_chains"), ("x86_64", "-no_fixup_chains")] {
        let dsym = "bundled.dSYM/Contents/Resources/DWARF/bundled";
        survive(
            &format!(
                "clang++-19 -g --target={arch}-apple-macos13 -c kinds.cc -o apple.o && touch -d @0 apple.o && \
                 ld64.lld-19 -arch {arch} -platform_version macos 13 13 -dylib -undefined dynamic_lookup {fixups} \
                 apple.o -o mapped && cp mapped bundled && dsymutil-19 bundled && \
                 llvm-lipo-19 -create apple.o -output universal"
            ),
            &[("universal", "universal"), ("apple.o", "mapped"), ("mapped", "mapped"), (dsym, "bundled")],
        );
    }
}

#[test]
fn pe_and_coff() {
    for (arch, source) in [("x86_64", "kinds.cc"), ("aarch64", "-O1 kinds.c")] {
        survive(
            &format!(
                "clang-19 -g -w --target={arch}-pc-windows-msvc -c {source} -o a.obj && \
                 lld-link-19 /debug /dll /noentry /nodefaultlib /force:unresolved a.obj /out:a.dll"
            ),
            &[("a.obj", "a.obj"), ("a.dll", "a.dll"), ("a.pdb", "a.dll")],
        );
    }
    survive_alone("clang-19 -g --target=x86_64-w64-mingw32 -c kinds.c -o mingw.o", &["mingw.o"]);
}

#[test]
fn webassembly() {
    survive_alone(
        "clang++-19 -g --target=wasm32 -matomics -mbulk-memory -c kinds.cc -o web.o && \
         wasm-ld-19 --no-entry --export-all --allow-undefined --shared-memory web.o -o web.wasm",
        &["web.o", "web.wasm"],
    );
}

#[test]
fn archives() {
    survive_alone(
        "gcc -g -c busy.c && ar rc gnu.a sound.o busy.o && ar rcT thin.a sound.o busy.o && \
         llvm-ar-19 --format=bsd rc bsd.a sound.o busy.o",
        &["gnu.a", "thin.a", "bsd.a"],
    );
}
