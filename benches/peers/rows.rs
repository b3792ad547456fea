//! What is timed, beside what, and the goal.

pub struct Row {
    pub name: &'static str,
    pub command: &'static str,
    pub goal: Goal,
}

pub enum Goal {
    /// So many times faster than a peer, in so many times less memory.
    Faster { peer: &'static str, times: f64, smaller: f64 },
    /// No more than this much slower than another command.
    Within { peer: &'static str, milliseconds: f64 },
    /// Per byte of this input's debug info, at most twice the time of the kernel's text listing.
    Rate { input: &'static str },
}

pub const KERNEL_LISTING: &str = "memlens layout vmlinux --all";

const DRGN: &str = "venv/bin/python -c \"import drgn; program = drgn.Program(drgn.host_platform); \
    program.extra_module('kernel', create=True).try_file('vmlinux', force=True); print(program.type('struct tcp6_sock'))\"";

const GDB_RECORD: &str = "gdb -batch -nx ./steps -ex 'set backtrace past-main' -ex start -ex 'record full' \
    -ex 'set record full insn-number-max unlimited' -ex finish";

const fn faster(
    name: &'static str,
    command: &'static str,
    peer: &'static str,
    times: f64,
    smaller: f64,
) -> Row {
    Row { name, command, goal: Goal::Faster { peer, times, smaller } }
}

const fn within(name: &'static str, command: &'static str, peer: &'static str, milliseconds: f64) -> Row {
    Row { name, command, goal: Goal::Within { peer, milliseconds } }
}

const fn rate(name: &'static str, command: &'static str, input: &'static str) -> Row {
    Row { name, command, goal: Goal::Rate { input } }
}

pub const ROWS: &[Row] = &[
    faster("layout-kernel", KERNEL_LISTING, "pahole -j2 -F dwarf vmlinux", 8.0, 6.0),
    faster("layout-cpp", "memlens layout ceph.debug --all", "pahole -j2 -F dwarf ceph.debug", 6.0, 4.0),
    faster(
        "layout-pdb",
        "memlens layout classes.pdb --all",
        "llvm-pdbutil-19 dump -types classes.pdb",
        2.0,
        0.0,
    ),
    faster("layout-one", "memlens layout vmlinux tcp6_sock", DRGN, 2.0, 1.0),
    faster("layout-dsym", "memlens layout records.dSYM --all", "memlens layout records.elf --all", 0.9, 0.0),
    faster("map-kernel", "memlens map vmlinux --all", "pglobal -v vmlinux", 10.0, 6.0),
    faster(
        "frame-all",
        "memlens frame /usr/bin/python3.11d --all",
        "objdump -d /usr/bin/python3.11d",
        2.0,
        0.0,
    ),
    faster("asm-all", "memlens asm /usr/bin/python3.11d --all", "objdump -dl /usr/bin/python3.11d", 2.0, 1.0),
    faster(
        "asm-one",
        "memlens asm vmlinux tcp_sendmsg",
        "llvm-objdump-19 -l --disassemble-symbols=tcp_sendmsg vmlinux",
        2.0,
        1.0,
    ),
    faster("asm-kernel", "memlens asm vmlinux --all", "llvm-objdump-19 -dl vmlinux", 4.0, 2.0),
    faster("uses-kernel", "memlens uses vmlinux task_struct.flags", "memlens asm vmlinux --all", 1.0, 0.0),
    faster("stack-kernel", "memlens stack vmlinux", "pahole -j2 -F dwarf vmlinux", 1.0, 0.0),
    faster("diff-kernel", "memlens diff vmlinux vmlinux", "pahole -j2 -F dwarf vmlinux", 1.0, 0.0),
    faster(
        "diff-python",
        "memlens diff /usr/bin/python3.11d libpython3.11d.so",
        "abidiff /usr/bin/python3.11d libpython3.11d.so",
        10.0,
        1.0,
    ),
    rate("layout-json", "memlens layout vmlinux --all --json", "vmlinux"),
    rate("layout-rust", "memlens layout rust.debug --all", "rust.debug"),
    rate("layout-rust-json", "memlens layout rust.debug --all --json", "rust.debug"),
    rate("map-json", "memlens map vmlinux --all --json", "vmlinux"),
    rate("map-rust", "memlens map rust.debug --all", "rust.debug"),
    within("source-c", "memlens map storage.c", "cc -g storage.c -o storage", 20.0),
    within("source-cpp", "memlens layout sizes.cc", "c++ -g -c sizes.cc", 20.0),
    within("source-rust", "memlens layout offsets.rs", "rustc -g --emit obj offsets.rs", 20.0),
    within(
        "project-unchanged",
        "memlens layout project Wrap<u8>",
        "cargo build -q --manifest-path project/Cargo.toml",
        100.0,
    ),
    faster("record-steps", "memlens run ./steps", GDB_RECORD, 3.0, 0.0),
    faster(
        "record-sort",
        "memlens run ./sort",
        "valgrind -q --tool=lackey --trace-mem=yes --log-file=/dev/null ./sort",
        2.0,
        0.0,
    ),
    faster(
        "record-lua",
        "memlens run ./script",
        "valgrind -q --tool=lackey --trace-mem=yes --log-file=/dev/null ./script",
        2.0,
        0.0,
    ),
    faster(
        "record-calls",
        "memlens run ./calls",
        "valgrind -q --tool=lackey --trace-mem=yes --log-file=/dev/null ./calls",
        2.0,
        0.0,
    ),
    within("record-c", "memlens run storage.c", "cc -g storage.c -o storage", 300.0),
    within("record-cpp", "memlens run sizes.cc", "c++ -g sizes.cc -o sizes", 300.0),
    within("record-rust", "memlens run offsets.rs", "rustc -g offsets.rs", 300.0),
    within("record-show", "memlens show million.mlrec --at 917000", "true", 50.0),
    within("record-show-lua", "memlens show lua.mlrec --at 917000", "true", 50.0),
    within("long-show", "memlens show long.mlrec --at 57000000", "true", 100.0),
    within("long-history", "memlens history long.mlrec values[500]", "true", 1000.0),
    within("long-show-heap", "memlens show blocks.mlrec", "true", 100.0),
    // Ten times the steps, or the blocks, may cost twelve times as much.
    faster(
        "long-steps",
        "memlens history long.mlrec values[500]",
        "memlens history tenth.mlrec values[500]",
        0.084,
        0.084,
    ),
    faster("long-blocks", "memlens show blocks.mlrec", "memlens show few-blocks.mlrec", 0.084, 0.084),
];
