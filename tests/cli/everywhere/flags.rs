//! A flag or a colour means the same in each command that has it.

use crate::support::{Scratch, items};

#[test]
fn sizes_and_rankings_are_asked_for_in_one_way() {
    let scratch = Scratch::with(
        "a.c",
        "struct s { char a[1024]; int b; } g; int main(void) { struct s l = g; return l.b; }",
    );
    scratch.sh("gcc -g a.c -o app");
    for offset in ["1024", "1,024", "0x400", "1K"] {
        assert!(scratch.text(&["layout", "app", "s", "--at-offset", offset]).contains(" b "), "{offset}");
    }
    for (command, list) in [
        ("layout", "types"),
        ("frame", "frames"),
        ("asm", "functions"),
        ("stack", "roots"),
        ("map", "variables"),
    ] {
        assert_eq!(items(&scratch.json(&[command, "app", "--top", "1"])[list]).len(), 1, "{command}");
        let none = scratch.run(&[command, "app", "--top", "0"]);
        assert!(none.status == 2 && none.stderr.contains("1 or more"), "{command}: {none:?}");
    }
    let has_members = |depth| scratch.text(&["frame", "app", "main", depth]).contains("l.b");
    assert_eq!(["--expand", "--expand=0"].map(has_members), [true, false]);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_slot_has_one_colour_and_a_tab_is_a_space() {
    let scratch =
        Scratch::with("a.c", "void f(void) {}\nint main(void) {\n char c = 1;\n f();\treturn c - 1;\n}\n");
    scratch.text(&["run", "a.c"]);
    let print = |line: &[&str]| {
        String::from_utf8(scratch.command(line).env("CLICOLOR_FORCE", "1").output().unwrap().stdout).unwrap()
    };
    let moment = ["show", "a.mlrec", "--at", "a.c:4"];
    for text in [print(&["frame", "a.c", "main"]), print(&moment)] {
        assert!(text.contains("\x1b[33m(unused)") && text.contains("\x1b[35mreturn address"), "{text}");
    }
    assert!(scratch.text(&moment).contains("4 | f(); return c - 1;"));
}
