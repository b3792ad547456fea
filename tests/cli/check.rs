//! `memlens check`.

use serde_json::Value;

use crate::stack::{firmware, frames};
use crate::support::Scratch;

/// The source itself asserts the figures that the rules rely on.
const TYPES: &str = "#include <stddef.h>
struct ends { long head; char pad[64]; long tail; };
struct queue { char state; union { int lock; float other; }; struct ends ends; } queue;
_Static_assert(sizeof(struct queue) == 88 && offsetof(struct queue, lock) == 4 && offsetof(struct queue, ends.tail) == 80, \"\");
";

#[track_caller]
fn expect(scratch: &Scratch, input: &str, rules: &str, status: i32, words: &str) {
    scratch.write("memlens.toml", rules);
    let run = scratch.run(&["check", input]);
    assert!(
        run.status == status && (run.stdout.contains(words) || run.stderr.contains(words)),
        "{rules}: {run:?}"
    );
}

#[test]
fn rules_on_types() {
    let scratch = Scratch::with("a.c", TYPES);
    scratch.sh("gcc -g -c a.c && gcc -c a.c -o bare.o");
    for (rule, status, words) in [
        (
            "size = 88\nmax_size = '1K'\nmax_padding = 3\noffsets = { lock = 4, 'ends.tail' = 80 }",
            0,
            "5 checks passed",
        ),
        ("size = 96", 1, "88 bytes, not 96"),
        ("max_size = 87", 1, "1 over its budget"),
        ("max_padding = 2", 1, "padding of queue"),
        ("offsets.lock = 8", 1, "queue.lock"),
        (
            "same_cache_line = [['state', 'ends.head']]\nseparate_cache_lines = [['lock', 'ends.tail']]",
            0,
            "2 checks",
        ),
        ("same_cache_line = [['state', 'ends']]", 1, "ends is on lines 0 to 1"),
        ("separate_cache_lines = [['ends.pad', 'ends.tail']]", 1, "must share no cache line"),
        ("offsets.lokc = 4", 2, "memlens.toml:2: no field of queue matches `lokc`"),
        ("max_sise = 4", 2, "line 2"),
        ("max_size = -4", 2, "line 2"),
        ("", 2, "memlens.toml:1: `queue` has no budget"),
    ] {
        expect(&scratch, "a.o", &format!("[check.types.queue]\n{rule}"), status, words);
    }
    expect(
        &scratch,
        "a.o",
        "\ncheck.types.queeu.size = 1",
        2,
        "memlens.toml:2: no type matches `queeu`; did you mean queue?",
    );
    expect(&scratch, "bare.o", "check.types.queue.size = 88", 2, "no debug info");
    expect(&scratch, "a.o", "", 2, "nothing was checked");
}

#[test]
fn rules_on_code_sections_and_regions() {
    let scratch = firmware("");
    scratch.write("alias.ld", "REGION_ALIAS(\"DATA\", RAM);");
    let own = frames(&scratch, "firmware.su");
    let depth: u64 = ["reset", "dispatch", "dump", "emit"].iter().map(|name| own[*name]).sum();
    for (rules, status, words) in [
        (&*format!("stacks.reset = {depth}"), 0, "1 check passed"),
        (&format!("stacks.reset = {}", depth - 1), 1, "> dump"),
        ("stacks.on_timer = '1M'", 2, "walk = LEVELS under [stack.recursion]"),
        ("stacks.'*' = '1M'", 2, "1 check passed, 2 could not be decided"),
        ("nested_stack = '1M'", 2, "UNKNOWN"),
        ("nested_stack = '2K'\n[stack]\nrecursion.walk = 3\ncalls.on_uart = []", 0, "passed"),
        ("frames.'*' = 100", 1, "frame of dump"),
        (&format!("frames = {{ dump = {}, '*' = 100 }}", own["dump"]), 0, "passed"),
        ("frames = { 'dum*' = 8, '*ump' = 900 }", 1, "over its budget of 8"),
        ("frames = { 'dum*' = 900, '*ump' = 8 }", 1, "over its budget of 8"),
        ("linker_scripts = ['firmware.ld']\nregions = { 'RA*' = 8, '*AM' = '99%' }", 1, "budget of 8 "),
        (
            "linker_scripts = ['firmware.ld', 'alias.ld']\nregions = { DATA = 8, RAM = '99%' }",
            1,
            "budget of 8 ",
        ),
        ("frames.absent = 1", 2, "memlens.toml:2: no function"),
        ("sections.'.data' = 512", 0, "passed"),
        ("sections.'.*ss' = 2048", 1, "section .*ss"),
        ("sections.'.date' = 1", 2, "did you mean .data"),
        ("regions.RAM = '50%'", 2, "--linker-script"),
        ("linker_scripts = ['firmware.ld']\nregions.'*' = '50%'", 0, "2 checks passed"),
        ("linker_scripts = ['firmware.ld']\nregions.RAM = '25%'", 1, "budget of 2,048"),
        ("linker_scripts = ['firmware.ld']\nregions.ROM = 1", 2, "memlens.toml:3: no region"),
    ] {
        expect(&scratch, "firmware", &format!("[check]\n{rules}"), status, words);
    }
}

#[test]
fn init_writes_budgets_that_pass_until_something_grows() {
    let scratch = firmware("");
    let init = ["check", "firmware", "--init", "--linker-script", "firmware.ld"];
    scratch.text(&init);
    let written = scratch.read("memlens.toml");
    insta::assert_snapshot!(String::from_utf8_lossy(&written));
    scratch.text(&["check", "firmware"]);
    assert_eq!((scratch.run(&init).status, scratch.read("memlens.toml")), (2, written));
    scratch.sh("sed -i s/600/700/ firmware.c && arm-none-eabi-gcc -g -Os -mcpu=cortex-m4 -nostdlib -T firmware.ld firmware.c -o firmware");
    assert_eq!(scratch.run(&["check", "firmware"]).status, 1);
}

#[test]
fn annotations_point_at_the_declaration_and_keep_text_as_text() {
    let scratch = Scratch::with("a, 100%.c", TYPES);
    scratch.sh("gcc -g -c 'a, 100%.c' -o a.o && objcopy --rename-section \"$(printf '.bss=.x\\n::stop::[a](b)')\" a.o");
    scratch.write("memlens.toml", "[check]\ntypes.queue.max_size = 8\nsections.\".x\\n::stop::[a](b)\" = 1");
    let run = scratch.run(&["check", "a.o", "--github"]);
    let lines: Vec<_> = run.stdout.lines().collect();
    assert_eq!((run.status, lines.len()), (1, 3), "{run:?}");
    assert!(
        lines[0].starts_with("::error file=a%2C 100%25.c,line=3,title=memlens type-size::queue takes 88"),
        "{run:?}"
    );
    assert!(lines[1].starts_with("::error file=memlens.toml,line=3,"), "{run:?}");

    let sarif: Value = serde_json::from_str(&scratch.run(&["check", "a.o", "--sarif"]).stdout).unwrap();
    let results = &sarif["runs"][0]["results"];
    let place = &results[0]["locations"][0]["physicalLocation"];
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&"a%2C%20100%25.c".into(), &3.into())
    );
    assert!(results[1]["message"]["text"].as_str().unwrap().contains(r"\[a\](b)"), "{sarif}");
}

#[test]
fn init_leaves_out_the_types_of_newlib() {
    let scratch = Scratch::with("a.c", "struct own { int x; } own;");
    scratch.sh("mkdir -p newlib/libc && echo 'struct _reent { int x; } impure;' > newlib/libc/impure.c");
    scratch.sh("gcc -g -shared -fPIC a.c newlib/libc/impure.c -o a.so");
    scratch.text(&["check", "a.so", "--init"]);
    let written = String::from_utf8(scratch.read("memlens.toml")).unwrap();
    assert!(written.contains("own = {") && !written.contains("_reent"), "{written}");
}
