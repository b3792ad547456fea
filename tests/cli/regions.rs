//! `memlens map --linker-script`, held against ld's `--print-memory-usage`.

use crate::stack::firmware;
use crate::support::{Scratch, items};

const MEMORY: &str = "\u{feff}/* Sizes; MEMORY { FAKE : ORIGIN = 0, LENGTH = 1 } */\r
_boot = DEFINED(_boot) ? _boot : 4K;\r
PROVIDE(_ram = 4K);\r
_page = 1 << 11; # a page\r
MEMORY\r
{\r
  BOOT (rx) : org = 0x08000000, len = _boot\r
  FLASH (rx) : ORIGIN = ORIGIN(BOOT) + LENGTH(BOOT), LENGTH = 1M - LENGTH(BOOT) - 2 * _page\r
  WHOLE (r) : o = 0x08000000, l = 100000h\r
  RAM (!rx) : ORIGIN = 0x20000000, LENGTH = MAX(_ram, 010000) - (DEFINED(_spare) ? _spare : 0)\r
  INCLUDE more.ld\r
}\r
REGION_ALIAS(\"CODE\", FLASH);\r
";

const SCRIPT: &str = "INCLUDE \"memory.ld\"
ENTRY(reset)
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > BOOT
  .text : ALIGN(256) { */boot/*.o(.text) *(.text*) *(.rodata*) . = ALIGN(4/*bytes*/); } > CODE = 0xff
  _values = LOADADDR(.data);
  .data : { _start_of_data = .; *(.data*) } >RAM AT> CODE
  .bss (NOLOAD) : { *(.bss*) } > RAM
  .stack (NOLOAD) : { . = ALIGN(8); . += 1K; } > FAST
  ASSERT(SIZEOF(.bss) < 1M, \"too large; {\")
  /DISCARD/ : { *(.comment) }
}";

fn linked(flags: &str) -> (Scratch, Vec<(String, u64, u64)>) {
    let scratch = firmware("");
    scratch.sh("mkdir parts");
    scratch.write("parts/memory.ld", MEMORY);
    scratch.write("parts/more.ld", "FAST : ORIGIN = 0x10000000, LENGTH = 0x10K");
    scratch.write("main.ld", SCRIPT);
    let usage = scratch
        .sh(&format!("arm-none-eabi-ld {flags} -L parts -T main.ld firmware.o -o out --print-memory-usage"));
    let row = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let bytes = |at: usize| {
            let unit = ["B", "KB", "MB", "GB"].iter().position(|unit| *unit == words[at + 1]).unwrap();
            words[at].parse::<u64>().unwrap() << (10 * unit)
        };
        (words[0].trim_end_matches(':').to_owned(), bytes(1), bytes(3))
    };
    (scratch, usage.lines().skip(1).map(row).collect())
}

#[test]
fn regions_are_as_full_as_ld_says() {
    for flags in ["", "--defsym _boot=16K --defsym _ram=20K --defsym _spare=24"] {
        let (scratch, due) = linked(flags);
        let map = scratch.json(&["map", "out", "--linker-script", "main.ld", "-L", "parts"]);
        let row = |region: &serde_json::Value| {
            let [used, size] = ["used", "size"].map(|key| region[key].as_u64().unwrap());
            (region["name"].as_str().unwrap().to_owned(), used, size)
        };
        assert_eq!(items(&map["regions"]).iter().map(row).collect::<Vec<_>>(), due, "{flags}");
    }
}

#[test]
fn what_cannot_be_resolved_is_an_error() {
    let scratch = firmware("");
    let region = |length: &str| format!("MEMORY {{ FLASH : ORIGIN = 0x08000000, LENGTH = {length} }}");
    for (script, status, message) in [
        (region("_size"), 2, "--defsym _size=VALUE"),
        (region("LENGTH(FLASH)"), 2, "depends on itself"),
        (region("1 / 0"), 2, "divides by zero"),
        (region("(4K"), 2, "expected `)`"),
        (region(&"(".repeat(5000)), 2, "nested too deeply"),
        ("INCLUDE bad.ld".into(), 2, "nested too deeply"),
        (format!("MEMORY {{ {} }}", "R : o = 0, l = 1\n".repeat(2000)), 2, "more than 1000 regions"),
        ("SEARCH_DIR(a)".repeat(2000), 2, "more than 1000 folders"),
        ("INCLUDE firmware.ld\n".repeat(2000), 2, "more than 1000 includes"),
        ("INCLUDE bad.ld".to_owned() + &" ".repeat(9 << 20), 2, "limit of 16M"),
        (
            (0..60).map(|n| format!("a{n} = a{0} + a{0};", n + 1)).collect::<String>()
                + "a60 = 1;"
                + &region("a0"),
            2,
            "4M of expressions",
        ),
        ("INCLUDE absent.ld".into(), 2, "absent.ld, which was not found"),
        ("SECTIONS { }".into(), 2, "no MEMORY"),
        ("MEMORY { ROM : ORIGIN = 0, LENGTH = 1K }".into(), 2, "linked with this script"),
        (region("100"), 1, ""),
    ] {
        scratch.write("bad.ld", &script);
        let run = scratch.run(&["map", "firmware", "-T", "bad.ld"]);
        assert!(run.status == status && run.stderr.contains(message), "{script:.200}: {run:?}");
    }
    scratch.write("bad.ld", region("_size"));
    assert_eq!(
        scratch.json(&["map", "firmware", "-T", "bad.ld", "--defsym", "_size=2K"])["regions"][0]["size"],
        2048
    );
}

#[test]
fn an_error_names_its_file_and_line() {
    let scratch = firmware("");
    scratch.write("main.ld", "/* One,\ntwo. */\nINCLUDE part.ld\n\nSECTIONS {\n  x = (1;\n}");
    for (part, place) in [
        ("\n\n\n\n\n\n\n\n", "main.ld:6: expected `)`"),
        ("MEMORY {\r\n/*\r\n*/ ROM : ORIGIN = 0,\r\n SIZE = 1 }", "part.ld:4: expected LENGTH"),
        ("\nINCLUDE absent.ld", "part.ld:2: it includes absent.ld"),
        ("\n\n/* open", "part.ld:3: a comment is never closed"),
    ] {
        scratch.write("part.ld", part);
        let run = scratch.run(&["map", "firmware", "-T", "main.ld"]);
        assert!(run.status == 2 && run.stderr.contains(place), "{place}: {run:?}");
    }
    scratch.write("main.ld", "MEMORY {\n\n  ROM : ORIGIN = 0, LENGTH = _size\n}");
    assert!(
        scratch.run(&["map", "firmware", "-T", "main.ld"]).stderr.contains("main.ld:3: the LENGTH of ROM")
    );
}

#[test]
fn files_work_as_people_save_them() {
    let scratch = firmware("");
    let script = String::from_utf8(scratch.read("firmware.ld")).unwrap().replace('\n', "\r\n");
    scratch.sh("mkdir -p 'my prøject/ld scripts'");
    scratch.write(
        "my prøject/ld scripts/größe 1.ld",
        [b"/* \xa9 M\xfcller, 5 \xb5s */\r\n", script.as_bytes()].concat(),
    );
    scratch.write("my prøject/main é.ld", "\u{feff}INCLUDE \"größe 1.ld\"\r\n");
    let rules =
        "\u{feff}[check] # größe\r\nlinker_scripts = ['main é.ld']\r\nlibrary_paths = ['ld scripts']\r\n";
    for (rule, status, words) in [
        ("RAM = '50%'", 0, "1 check passed"),
        ("RAM = 8", 1, "budget of 8"),
        ("ROM = 8", 2, "memlens.toml:4: no region"),
    ] {
        scratch.write("my prøject/memlens.toml", format!("{rules}regions.{rule}\r\n"));
        let run = scratch.run(&["check", "firmware", "--config", "my prøject/memlens.toml"]);
        assert!(
            run.status == status && (run.stdout.clone() + &run.stderr).contains(words),
            "{rule}: {run:?}"
        );
    }
    scratch.text(&[
        "check",
        "firmware",
        "--init",
        "-T",
        "my prøject/main é.ld",
        "-L",
        "my prøject/ld scripts",
    ]);
    scratch.text(&["check", "firmware"]);
}
