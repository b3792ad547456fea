//! Holds the reader against compilers, linkers and binutils.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use memlens_image::{Error, Image, Store};
use memlens_model::{Address, BinaryKind, Contents, FixupValue, Memory, Role, SymbolKind};
use tempfile::TempDir;

const TARGETS: [&str; 13] = [
    "x86_64-linux-gnu",
    "i386-linux-gnu",
    "armv7-linux-gnueabihf",
    "thumbv7-linux-gnueabihf",
    "aarch64-linux-gnu",
    "aarch64_be-linux-gnu",
    "riscv32-linux-gnu",
    "riscv64-linux-gnu",
    "powerpc-linux-gnu",
    "powerpc64le-linux-gnu",
    "mips-linux-gnu",
    "mips64-linux-gnuabi64",
    "mips64el-linux-gnuabi64",
];

const PROGRAM: &str = "
    extern int imported[];
    int first = 1, table[4] = {2, 3, 4, 5}, zeroed[8];
    static int hidden[4] = {6};
    int *to_table = &table[2], *to_hidden = &hidden[1], *to_import = &imported[3];
    _Thread_local int one = 1, two = 2;
    int sum(int n) { int total = 0; while (n--) total += n; return total; }
";

/// A folder that holds the program as `a.c`.
struct Lab {
    folder: TempDir,
    store: Store,
}

impl Lab {
    fn new() -> Self {
        let lab = Self { folder: TempDir::new().unwrap(), store: Store::default() };
        lab.write("a.c", PROGRAM.as_bytes());
        lab
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.folder.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    fn sh(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.folder).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn try_open(&self, name: &str) -> Result<Image<'_>, Error> {
        Image::open(&self.store, &self.folder.path().join(name))
    }

    fn open(&self, name: &str) -> Image<'_> {
        self.try_open(name).unwrap()
    }
}

fn message<T>(result: Result<T, Error>) -> String {
    result.err().expect("an error").to_string()
}

fn address_of(image: &Image, name: &str) -> Address {
    let symbols = image.symbols(&image.binary().unwrap(), None).unwrap();
    symbols.iter().find(|symbol| symbol.name == name).unwrap().address
}

fn assert_pointers(image: &Image, case: &str) {
    let memory = image.memory(&image.binary().unwrap()).unwrap();
    let target = image.target();
    let mut word = vec![0; target.pointer_size.into()];
    for (pointer, pointee, offset) in [("to_table", "table", 8), ("to_hidden", "hidden", 4)] {
        assert!(memory.read(address_of(image, pointer).0, &mut word), "{case}");
        assert_eq!(target.endian.number(&word) as u64, address_of(image, pointee).0 + offset, "{case}");
    }
    let slot = address_of(image, "to_import");
    assert!(!memory.read(slot.0, &mut word), "{case}");
    assert_eq!(memory.fixups(slot, 1)[0].value, FixupValue::Import("imported".into(), 12), "{case}");
}

/// The linker, told to put each section where the reader does, must produce the same debug info.
fn assert_relocated_as_by_linker(lab: &Lab, case: &str) {
    let object = lab.open("a.o");
    let binary = object.binary().unwrap();
    let mut kept: Vec<_> = binary.sections.iter().filter(|s| s.size > 0 && s.role != Role::Notes).collect();
    kept.sort_by_key(|section| section.address);
    let rules: String = kept.iter().map(|s| format!("{0} {1} : {{ *({0}) }}\n", s.name, s.address)).collect();
    let discard = "/DISCARD/ : { *(.eh_frame .ARM.exidx .MIPS.* .reginfo) }";
    lab.write("a.ld", format!("SECTIONS {{ {discard} {rules} .got 0x90000 : {{ *(.got) }} }}").as_bytes());
    lab.sh("ld.lld-19 -O0 --no-relax -e0 --defsym=imported=0 -T a.ld a.o -o linked");
    let linked = lab.open("linked");
    for name in [".debug_info", ".debug_line", ".debug_addr", ".debug_str_offsets", ".debug_loclists"] {
        assert_eq!(object.debug_section(name).unwrap(), linked.debug_section(name).unwrap(), "{case} {name}");
    }
    assert!(!object.debug_section(".debug_info").unwrap().is_empty());
    lab.sh("rm a.o linked");
}

#[test]
fn objects_are_relocated_as_a_linker_would() {
    let lab = Lab::new();
    for target in TARGETS {
        lab.sh(&format!("clang-19 --target={target} -g -gz -O1 -c a.c"));
        assert_pointers(&lab.open("a.o"), target);
        // For these, a linked thread-local keeps the linker's bias, which the next test covers.
        lab.sh(&format!("rm a.o; clang-19 --target={target} -g -O1 -fno-pic -D_Thread_local= -c a.c"));
        assert_relocated_as_by_linker(&lab, target);
    }
    for compiler in ["gcc", "gcc -m32", "arm-linux-gnueabihf-gcc", "riscv64-linux-gnu-gcc -mno-relax"] {
        lab.sh(&format!("{compiler} -g -O1 -fno-pic -c a.c"));
        assert_relocated_as_by_linker(&lab, compiler);
    }
}

#[test]
fn a_thread_local_reads_as_its_offset_in_the_block() {
    let lab = Lab::new();
    lab.write("a.c", b"_Thread_local char before[0x124] = {1}, after = 2;");
    for target in TARGETS.iter().filter(|target| !target.starts_with("aarch64")) {
        lab.sh(&format!("rm -f a.o; clang-19 --target={target} -g -c a.c"));
        let image = lab.open("a.o");
        let size = usize::from(image.target().pointer_size);
        let mut operation = vec![if size == 4 { 0x0c } else { 0x0e }];
        operation.extend(image.target().endian.bytes(0x124, size));
        let info = image.debug_section(".debug_info").unwrap();
        assert!(info.windows(size + 1).any(|window| window == operation), "{target}");
    }
}

#[test]
fn libraries_agree_with_readelf_and_hold_their_pointers() {
    let lab = Lab::new();
    for (target, packing) in TARGETS.iter().zip(["android", "relr", "android", "none", "relr"].iter().cycle())
    {
        let packing = if target.starts_with("mips") { "none" } else { packing };
        lab.sh(&format!(
            "clang-19 --target={target} -fPIC -c a.c; ld.lld-19 -shared --pack-dyn-relocs={packing} a.o -o a.so"
        ));
        let image = lab.open("a.so");
        assert_pointers(&image, target);
        let binary = image.binary().unwrap();
        assert_eq!(binary.kind, BinaryKind::Library);
        let symbols = image.symbols(&binary, None).unwrap();
        let data = symbols
            .iter()
            .filter(|s| s.kind == SymbolKind::Data && !binary.section(s.section).is_thread_local());
        let ours: BTreeSet<_> = data.map(|s| format!("{:x} {} {}", s.address.0, s.size, s.name)).collect();
        let theirs =
            lab.sh("readelf -sW a.so | awk '$4 == \"OBJECT\" { sub(/^0+/, \"\", $2); print $2, $3, $NF }'");
        assert_eq!(ours, theirs.lines().map(str::to_owned).collect(), "{target}");
        assert_eq!(address_of(&image, "sum").0 % 2, 0, "{target}");
        assert_eq!(address_of(&image, "two"), binary.thread_block().unwrap().plus(4), "{target}");
        assert!(symbols.iter().all(|symbol| !symbol.name.starts_with('$')), "{target}");
    }
}

#[test]
fn relocations_that_a_linked_file_keeps_are_not_applied_again() {
    let lab = Lab::new();
    lab.sh("gcc -m32 -g -fno-pic -c a.c; ld.lld-19 -e0 --defsym=imported=0 --emit-relocs a.o -o out
            llvm-objcopy-19 --dump-section .debug_info=info out copy");
    assert_eq!(lab.open("out").debug_section(".debug_info").unwrap(), lab.read("info"));
}

#[test]
fn every_compression_gives_the_same_bytes() {
    let lab = Lab::new();
    lab.sh("gcc -g -c a.c");
    for kind in ["zlib", "zlib-gnu", "zstd"] {
        lab.sh(&format!("objcopy --compress-debug-sections={kind} a.o {kind}"));
        let image = lab.open(kind);
        assert!(image.has_section(".debug_info"));
        assert_eq!(
            image.debug_section(".debug_info").unwrap(),
            lab.open("a.o").debug_section(".debug_info").unwrap()
        );
    }
    let mut bytes = lab.read("zlib-gnu");
    let header = bytes.windows(4).position(|window| window == b"ZLIB").unwrap();
    bytes[header + 6] = 1;
    lab.write("absurd", &bytes);
    assert!(message(lab.open("absurd").debug_section(".debug_info")).contains("claims that"));
}

#[test]
fn sections_of_one_name_are_joined() {
    let lab = Lab::new();
    lab.write("b.cc", b"struct A { int a; } a; struct B { char b; } b;");
    let sizes = lab
        .sh("g++ -g -fdebug-types-section -c b.cc; size -A b.o | awk '$1 == \".debug_info\" { print $2 }'");
    assert_eq!(sizes.lines().count(), 3);
    let total: usize = sizes.lines().map(|size| size.parse::<usize>().unwrap()).sum();
    assert_eq!(lab.open("b.o").debug_section(".debug_info").unwrap().len(), total);
}

#[test]
fn a_debug_file_is_found_and_verified() {
    for id in ["sha1", "none"] {
        let lab = Lab::new();
        lab.sh(&format!(
            "gcc -g -shared -fPIC -Wl,--build-id={id} a.c -o a.so; objcopy --only-keep-debug a.so a.debug
             strip a.so; objcopy --add-gnu-debuglink=a.debug a.so; mkdir .debug; mv a.debug .debug"
        ));
        let image = lab.open("a.so");
        let debug = image.separate_debug_file().unwrap().unwrap();
        assert!(debug.has_section(".debug_info") && !image.has_section(".debug_info"));
        assert!(debug.separate_debug_file().unwrap().is_none());
        let binary = image.binary().unwrap();
        let knows =
            |debug, name| image.symbols(&binary, debug).unwrap().iter().any(|symbol| symbol.name == name);
        assert!(knows(Some(&debug), "hidden") && !knows(None, "hidden") && knows(None, "table"));

        let sections = debug.binary().unwrap().sections;
        let contents = |name| sections.iter().find(|section| section.name == name).unwrap().contents;
        assert!(matches!((contents(".data"), contents(".bss")), (Contents::Unknown, Contents::Zeros)));

        lab.sh("rm -r .debug");
        assert!(message(lab.open("a.so").separate_debug_file()).contains("a.debug, which is missing"));
        lab.sh(&format!("gcc -g -O2 -shared -fPIC -Wl,--build-id={id} a.c -o a.debug"));
        assert!(message(lab.open("a.so").separate_debug_file()).contains("from another build"));
    }
}

#[test]
fn a_supplementary_file_is_found_and_verified() {
    for flag in ["", "--dwarf-5"] {
        let lab = Lab::new();
        lab.sh(&format!(
            "gcc -g -shared -fPIC -include stdio.h -fno-eliminate-unused-debug-types a.c -o a.so
             cp a.so b.so; cp a.so whole.so; dwz {flag} -m shared.debug a.so b.so"
        ));
        let image = lab.open("a.so");
        let shared = image.supplementary_file().unwrap().unwrap();
        assert!(shared.has_section(".debug_info") && shared.supplementary_file().unwrap().is_none());
        lab.sh("mv whole.so shared.debug");
        assert!(message(image.supplementary_file()).contains("from another build"));
    }
}

#[test]
fn wrong_files_are_refused_with_the_cause() {
    let lab = Lab::new();
    lab.sh("gcc -c a.c; head -c 900 a.o > half; head -c 9 a.o > stub; : > empty; mkdir folder; mkfifo pipe
            ar rc archive a.c; clang-19 -flto -c a.c -o bitcode; gcc -flto -c a.c -o slim");
    for (name, cause) in [
        ("half", "cut off"),
        ("stub", "cut off"),
        ("empty", "is empty"),
        ("folder", "a folder"),
        ("pipe", "not a regular file"),
        ("archive", "holds no object"),
        ("bitcode", "LLVM bitcode"),
        ("slim", "only bytecode"),
        ("a.c", "looks like text"),
    ] {
        let message = message(lab.try_open(name));
        assert!(message.contains(&format!("{name}: ")) && message.contains(cause), "{message}");
    }
    lab.sh("gcc -g -flto -c a.c -o early");
    assert!(lab.open("early").has_section(".debug_info"));
    assert!(message(lab.open("early").binary()).contains("only bytecode"));
}

#[test]
fn no_damaged_byte_causes_a_panic() {
    let lab = Lab::new();
    lab.sh("clang-19 --target=riscv64 -g -gz -fcommon -fPIC -c a.c; ld.lld-19 -shared -N a.o -o a.so");
    let mut readable = 0;
    for name in ["a.o", "a.so"] {
        let sound = lab.read(name);
        for at in 0..sound.len() {
            let mut bytes = sound.clone();
            bytes[at..].iter_mut().take(1 + at % 3 * 4).for_each(|byte| *byte = 0xff);
            lab.write("damaged", &bytes);
            let store = Store::default();
            let Ok(image) = Image::open(&store, &lab.folder.path().join("damaged")) else { continue };
            let _ = (image.debug_section(".debug_info"), image.debug_section(".debug_line"));
            let Ok(binary) = image.binary() else { continue };
            let (Ok(symbols), Ok(memory)) = (image.symbols(&binary, None), image.memory(&binary)) else {
                continue;
            };
            readable += symbols.iter().filter(|symbol| memory.read(symbol.address.0, &mut [0; 8])).count();
        }
    }
    assert!(readable > 0);
}

#[test]
fn sections_past_the_reserved_indexes_keep_their_symbols() {
    let lab = Lab::new();
    let section = |index| {
        format!(".section .data.s{index},\"awG\",@progbits,g{index},comdat\nv{index}: .long {index}\n")
    };
    lab.write("a.s", (0..33_000).map(section).collect::<String>().as_bytes());
    lab.sh("clang-19 -c a.s");
    let (image, mut word) = (lab.open("a.o"), [0; 4]);
    assert!(image.memory(&image.binary().unwrap()).unwrap().read(address_of(&image, "v32999").0, &mut word));
    assert_eq!(u32::from_le_bytes(word), 32_999);
    let whole = lab.read("a.o");
    lab.write("short.o", &whole[..whole.len() - 64]);
    assert!(message(lab.try_open("short.o")).contains("cut off"));
}

#[test]
fn section_headers_and_their_names_are_optional() {
    let lab = Lab::new();
    lab.sh("gcc -shared -fPIC -Wl,--build-id=0x0102030405060708 a.c -o a.so
            llvm-objcopy-19 --strip-sections a.so bare.so");
    assert_eq!(lab.open("bare.so").build_id(), Some(&[1, 2, 3, 4, 5, 6, 7, 8][..]));
    let mut nameless = lab.read("a.so");
    nameless[62..64].fill(0);
    lab.write("nameless.so", &nameless);
    assert_eq!(address_of(&lab.open("nameless.so"), "table"), address_of(&lab.open("a.so"), "table"));
}

#[test]
fn a_compressed_table_is_not_read_as_it_is() {
    let lab = Lab::new();
    lab.sh("gcc -g -c a.c");
    let mut bytes = lab.read("a.o");
    let table = u64::from_le_bytes(bytes[40..48].try_into().unwrap()) as usize;
    // SHF_COMPRESSED on each SHT_RELA.
    bytes[table..].chunks_mut(64).filter(|header| header[4] == 4).for_each(|header| header[9] |= 8);
    lab.write("flagged.o", &bytes);
    assert!(message(lab.open("flagged.o").debug_section(".debug_info")).contains("are compressed"));
}

#[test]
fn relocations_of_every_width_have_that_width() {
    let lab = Lab::new();
    for (target, source, size) in [
        ("x86_64", ".2byte far", 2),
        ("i386", ".2byte far", 2),
        ("armv7", ".2byte far", 2),
        ("aarch64", ".2byte far", 2),
        ("aarch64", ".4byte far@PLT - .", 4),
        ("riscv64", ".4byte far@plt - .", 4),
        ("mips", ".4byte far - .", 4),
    ] {
        lab.write("a.s", format!(".data\nslot: {source}").as_bytes());
        lab.sh(&format!("rm -f a.o; clang-19 --target={target}-linux-gnu -c a.s"));
        let image = lab.open("a.o");
        let memory = image.memory(&image.binary().unwrap()).unwrap();
        assert_eq!(memory.fixups(address_of(&image, "slot"), 1)[0].size, size, "{target}: {source}");
    }
}

#[test]
fn each_way_to_a_thread_local_is_a_relocation_of_code() {
    let lab = Lab::new();
    lab.write("a.c", b"extern _Thread_local int far; int get(void) { return far; }");
    for compiler in [
        "aarch64-linux-gnu-gcc -mtls-dialect=trad",
        "aarch64-linux-gnu-gcc -mtls-dialect=desc",
        "clang-19 --target=riscv64-linux-gnu -mtls-dialect=desc",
    ] {
        lab.sh(&format!("rm -f a.o; {compiler} -O1 -fPIC -c a.c"));
        let relocations = lab.open("a.o").code_relocations().unwrap();
        assert!(relocations.iter().any(|each| each.symbol == "far"), "{compiler}");
    }
}

#[test]
fn a_pointer_to_an_indirect_function_is_not_to_its_resolver() {
    let lab = Lab::new();
    lab.write(
        "a.c",
        b"static void real(void) {} static void *pick(void) { return real; }
          void chosen(void) __attribute__((ifunc(\"pick\"))); void (*slot)(void) = chosen;",
    );
    lab.sh("gcc -shared -fPIC a.c -o a.so");
    let image = lab.open("a.so");
    let memory = image.memory(&image.binary().unwrap()).unwrap();
    assert_eq!(memory.fixups(address_of(&image, "slot"), 1)[0].value, FixupValue::Unknown);
}

#[test]
fn a_weak_external_of_coff_stands_for_its_default() {
    let lab = Lab::new();
    lab.write("a.c", b"__attribute__((weak)) int soft(void) { return 1; } int hard(void) { return soft(); }");
    lab.sh("clang-19 --target=x86_64-pc-windows-msvc -c a.c");
    let image = lab.open("a.o");
    assert_eq!(image.code_relocations().unwrap()[0].defined, Some(address_of(&image, "soft")));
    assert_eq!(image.symbols(&image.binary().unwrap(), None).unwrap().len(), 2);
}
