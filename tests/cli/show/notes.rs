//! Cores as the kernel and QEMU write them, and ones that are past the limits.

use super::column;
use crate::support::{Scratch, items};

const HEADER: usize = 64;
const SEGMENT: usize = 56;

/// A core in its parts, to be put together in the kernel's order: the notes first, and no sections.
struct Core {
    header: Vec<u8>,
    notes: Vec<u8>,
    /// Each with its header.
    segments: Vec<(Vec<u8>, Vec<u8>)>,
}

fn number(bytes: &[u8], at: usize, size: usize) -> usize {
    bytes[at..at + size].iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

fn set(bytes: &mut [u8], at: usize, size: usize, value: usize) {
    bytes[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
}

impl Core {
    /// That of a program where it stops under gdb.
    fn of(source: &str) -> (Scratch, Self) {
        let scratch = Scratch::with("a.c", source);
        scratch.sh("gcc -g a.c -o program && gdb -q -nx -batch -ex run -ex 'gcore core' ./program");
        let file = scratch.read("core");
        let table = file[number(&file, 32, 8)..].chunks(SEGMENT).take(number(&file, 56, 2));
        let mut segments: Vec<_> = table
            .map(|row| (row.to_vec(), file[number(row, 8, 8)..][..number(row, 32, 8)].to_vec()))
            .collect();
        let notes = segments.remove(0).1;
        (scratch, Self { header: file[..HEADER].to_vec(), notes, segments })
    }

    fn bytes(&self) -> Vec<u8> {
        let (mut file, mut notes) = (self.header.clone(), vec![0; SEGMENT]);
        let count = 1 + self.segments.len();
        for (at, size, value) in [(32, 8, HEADER), (40, 8, 0), (56, 2, count.min(0xffff)), (60, 4, 0)] {
            set(&mut file, at, size, value);
        }
        set(&mut notes, 0, 4, 4);
        let (all, mut offset) =
            ([&[(notes, self.notes.clone())], &self.segments[..]].concat(), HEADER + count * SEGMENT);
        for (mut row, bytes) in all.iter().cloned() {
            set(&mut row, 8, 8, offset);
            set(&mut row, 32, 8, bytes.len());
            offset += bytes.len();
            file.append(&mut row);
        }
        all.iter().for_each(|(_, bytes)| file.extend(bytes));
        file
    }
}

const TRAPPING: &str = "#include <stdlib.h>\n#include <sys/mman.h>\n\
    int main(void) { int *own = malloc(4), *shared = mmap(0, 4096, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);\n\
        __asm__(\"int3\"); }";

#[test]
fn a_trap_is_fatal_unless_a_debugger_wrote_the_core() {
    let (scratch, core) = Core::of(TRAPPING);
    assert!(scratch.json(&["show", "core"])["fault"].is_null());
    scratch.write("core", core.bytes());
    let shown = scratch.json(&["show", "core", "*shared"]);
    assert_eq!(shown["fault"], "Ended by SIGTRAP.");
    assert_eq!(shown["values"][0]["explanation"], "in an anonymous mapping");
}

#[test]
fn no_block_is_called_leaked_if_the_stack_is_missing() {
    let (scratch, mut core) = Core::of(TRAPPING);
    assert_eq!(scratch.json(&["show", "core"])["heap_totals"]["leaked"], 0);
    let is_stack = |(_, bytes): &&mut (Vec<u8>, Vec<u8>)| bytes.windows(7).any(|text| text == b"x86_64\0");
    core.segments.iter_mut().rfind(is_stack).unwrap().1.clear();
    scratch.write("core", core.bytes());
    let totals = &scratch.json(&["show", "core"])["heap_totals"];
    assert!(totals["live"] == 1 && totals["leaked"].is_null(), "{totals}");
}

#[test]
fn a_cut_off_core_may_have_more_segments_than_its_header_can_count() {
    let (scratch, mut core) = Core::of(TRAPPING);
    for page in 0..70_000 {
        let mut row = vec![0; SEGMENT];
        for (at, size, value) in [(0, 4, 1), (16, 8, (page + 16) << 12), (40, 8, 1 << 12)] {
            set(&mut row, at, size, value);
        }
        core.segments.push((row, Vec::new()));
    }
    scratch.write("core", core.bytes());
    let shown = scratch.json(&["show", "core", "--only", "stack"]);
    assert_eq!(shown["threads"][0]["frames"][0]["function"], "main");
}

#[test]
fn too_many_threads_are_refused() {
    let (scratch, mut core) = Core::of(TRAPPING);
    let mut thread = vec![0; 20 + 336];
    for (at, value) in [(0, 5), (4, 336), (8, 1)] {
        set(&mut thread, at, 4, value);
    }
    thread[12..16].copy_from_slice(b"CORE");
    core.notes.extend(thread.repeat(1 << 16));
    scratch.write("core", core.bytes());
    let run = scratch.run(&["show", "core"]);
    assert!(run.status == 2 && run.stderr.contains("over 65536 threads"), "{run:?}");
}

#[test]
fn each_of_many_threads_has_its_own_variables() {
    let (scratch, _) = Core::of(
        "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\n\
        pthread_barrier_t all; __thread long own; long *locals[20], *owns[20];\n\
        void *work(void *at) { long mine = own = (long)at; locals[mine] = &mine; owns[mine] = &own;\n\
            pthread_barrier_wait(&all); pause(); }\n\
        int main(void) { pthread_t id; pthread_barrier_init(&all, 0, 21);\n\
            for (long at = 0; at < 20; at++) pthread_create(&id, 0, work, (void *)at);\n\
            pthread_barrier_wait(&all); abort(); }",
    );
    let shown = scratch.json(&["show", "core", "*locals[17]", "*owns[17]"]);
    let (id, explanations) = (&shown["threads"][18]["id"], column(&shown["values"], "explanation"));
    assert!(
        explanations[0].starts_with("a variable of work")
            && explanations[0].contains(&format!("thread {id}"))
    );
    assert!(explanations[1].contains(&format!("thread {id}'s copy of .tbss")), "{explanations:?}");
    let stacks =
        items(&shown["regions"]).iter().filter(|each| each["name"].as_str().unwrap().starts_with("stack"));
    assert_eq!(stacks.count(), 21);
}

#[test]
fn signed_return_addresses_are_followed() {
    let scratch = Scratch::with(
        "a.c",
        "void leaf(int *at) { *at = 1; }\nvoid inner(int depth) { leaf(0); }\nint main(void) { inner(4); }",
    );
    scratch.sh("aarch64-linux-gnu-gcc -g -static -mbranch-protection=pac-ret a.c -o program");
    scratch.sh("ulimit -c 40000; qemu-aarch64 -cpu max -s 65536 ./program; mv qemu_program_*.core guest");
    let shown = scratch.json(&["show", "guest", "--program", "program"]);
    let frames = &shown["threads"][0]["frames"];
    assert_eq!(column(frames, "function")[..3], ["leaf", "inner", "main"]);
    assert!(items(&frames[1]["slots"]).iter().all(|slot| slot["damaged"].is_null()), "{}", frames[1]);
}
