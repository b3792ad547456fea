//! Links to companion files that lead back to their start, or to something that is no file.

use super::limits::confined;
use super::{apple_linker, apple_objects};
use crate::support::Scratch;

const SOURCE: &str = "struct entry { int a; } kept; int main(void) { return 0; }";

/// `input` is refused, whatever stands in the place of its `companion`.
#[track_caller]
fn assert_ends(scratch: &Scratch, input: &str, companion: &str) {
    let own = format!("ln -s \"$PWD/{input}\" $f");
    let copy = format!("cp {input} $f");
    for making in ["mkfifo $f", "mkdir $f", "ln -s /dev/zero $f", "ln -s \"$PWD/$f\" $f", &own, &copy] {
        scratch.sh(&format!("f={companion}; rm -rf $f && {making}"));
        let printed = confined(scratch, &format!("layout {input} entry"));
        assert!(printed.starts_with("memlens: ") && printed.ends_with("status 2\n"), "{making}: {printed}");
    }
}

#[test]
fn a_debug_link_a_shared_file_and_a_split_file() {
    let scratch = Scratch::with("a.c", SOURCE);
    scratch.sh("gcc -g -Wl,--build-id a.c -o one && cp one two && objcopy --only-keep-debug one app.debug
         objcopy --strip-debug --add-gnu-debuglink=app.debug one app
         dwz -m shared.debug one two && gcc -g -gsplit-dwarf -c a.c && gcc a.o -o split");
    assert_ends(&scratch, "app", "app.debug");
    assert_ends(&scratch, "one", "shared.debug");
    assert_ends(&scratch, "split", "a.dwo");
    assert_ends(&scratch, "split", "split.dwp");
}

#[test]
fn the_members_of_a_thin_archive() {
    let scratch = Scratch::with("a.c", SOURCE);
    scratch.sh("gcc -g -c a.c && ar qT thin.a a.o ./a.o a.o");
    assert_eq!(crate::support::items(&scratch.json(&["map", "thin.a", "kept"])["variables"]).len(), 1);
    assert_ends(&scratch, "thin.a", "a.o");
}

#[test]
fn a_pdb() {
    let scratch = Scratch::with("a.c", SOURCE);
    scratch.sh("clang-19 -g --target=x86_64-pc-windows-msvc -c a.c
         lld-link-19 /debug /dll /noentry /nodefaultlib a.o /out:a.dll");
    assert_ends(&scratch, "a.dll", "a.pdb");
}

#[test]
fn a_debug_map_and_a_dsym() {
    let scratch = apple_objects("arm64");
    scratch.sh(&format!("ZERO_AR_DATE=1 {} first.o second.o -o app && rm second.o", apple_linker("arm64")));
    assert_ends(&scratch, "app", "first.o");
    scratch.sh("mkdir -p app.dSYM/Contents/Resources/DWARF");
    assert_ends(&scratch, "app", "app.dSYM/Contents/Resources/DWARF/app");
}
