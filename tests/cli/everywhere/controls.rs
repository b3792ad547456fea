//! Control characters from a program or the command line never reach the terminal.

use crate::support::Scratch;

const CONTROLS: &str = "\x1b[7m\u{9b}\x7f\u{202e}\u{200f}\x07";

const SOURCE: &str = r#"#include <stdlib.h>
struct sK { char cK; long iK; char dK; enum eK { AK, BK } e; } gK = {1, 2};
const char *textK = "a K b";
__attribute__((section(".xK"))) int inK = 4;
int rK(int nK) { return nK ? rK(nK - 1) : 0; }
int fK(struct sK *pK) { struct sK lK = *pK; pK->iK = 3; /* @ */ lK.e = BK; return lK.cK + rK(1); }
int main(void) { struct sK *hK = malloc(sizeof *hK); *hK = gK; fK(hK); fK(&gK); return *textK - 'a'; }
"#;

/// Two builds in which each `K` of a name has become the controls.
fn builds() -> Scratch {
    let (scratch, mark) = (Scratch::new(), "Q".repeat(CONTROLS.len()));
    let source = SOURCE.replace('K', &mark).replace('@', CONTROLS);
    for (output, source) in [("new", source.replace("char d", "long z; char d")), ("app", source)] {
        scratch.write(&format!("f{CONTROLS}.c"), &source);
        scratch.write(&format!("f{mark}.c"), &source);
        scratch.sh(&format!("gcc -w -g -frandom-seed={mark} f{mark}.c -o {output}"));
        let mut bytes = scratch.read(output);
        while let Some(at) = bytes.windows(mark.len()).position(|window| window == mark.as_bytes()) {
            bytes[at..at + mark.len()].copy_from_slice(CONTROLS.as_bytes());
        }
        scratch.write(output, bytes);
    }
    scratch
}

#[test]
fn no_command_prints_one() {
    let scratch = builds();
    scratch.write("memlens.toml", "[check]\ntypes.'*'.max_size = 1\nstacks.main = 1\n");
    scratch.write("broken.c", format!("#error {CONTROLS}\n"));
    for line in [
        "run app -o K.mlrec",
        "show K.mlrec --at 40 --all",
        "show K.mlrec --at 0 --steps",
        "history K.mlrec gK",
        "app",
        "fK.c",
        "layout app --all --reorder",
        "layout app sK --expand",
        "layout app tK",
        "layout broken.c",
        "layout app --sort K",
        "map app --all",
        "frame app --all",
        "asm app --all",
        "asm app --all --explain",
        "uses app gK",
        "stack app --all",
        "diff app new",
        "diff app new --markdown",
        "check app",
        "check app --sarif",
        "check app --github",
        "view app -o K.html",
    ] {
        let line = line.replace('K', CONTROLS);
        let has_json = !["run ", "--markdown", "--sarif", "--github"].iter().any(|form| line.contains(form));
        for form in if has_json { &["", " --json"][..] } else { &[""] } {
            let run = scratch.run(&(line.clone() + form).split(' ').collect::<Vec<_>>());
            let all = run.stdout + &run.stderr;
            let is_raw =
                |letter: char| letter != '\n' && letter.is_control() || "\u{202e}\u{200f}".contains(letter);
            assert!(!all.contains(is_raw) && all.to_lowercase().contains("202e"), "{line:?}{form}: {all:?}");
        }
    }
    let name = format!("s{CONTROLS}");
    assert_eq!(scratch.json(&["layout", "app", &name])["types"][0]["name"], name);
}

#[test]
fn a_line_break_in_a_name_starts_no_line() {
    let scratch = Scratch::with("a\nb.c", "int g;");
    scratch.write("a\nb.txt", "neither a source nor a program");
    scratch.write("a\nb.toml", "[stack\n");
    scratch.write("a\nb broken.c", "int g = ;");
    scratch.write("a\nb warned.c", "#warning old\nint g;");
    // The compiler, the TOML parser and clap keep their own lines.
    for (line, has_lines) in [
        (&["layout", "a\nb.gone"][..], false),
        (&["layout", "a\nb.gone.c"], false),
        (&["map", "a\nb.txt"], false),
        (&["show", "a\nb.txt"], false),
        (&["run", "a\nb.txt"], false),
        (&["layout", "a\nb.c", "absent"], false),
        (&["view", "a\nb.c", "-o", "a\nb/page.html"], false),
        (&["layout", "a\nb broken.c"], true),
        (&["layout", "a\nb warned.c"], true),
        (&["stack", "a\nb.c", "--config", "a\nb.toml"], true),
        (&["layout", "a\nb.c", "--sort", "a\nb"], true),
    ] {
        let errors = scratch.run(line).stderr;
        assert!(errors.contains(r"a\nb") && !errors.contains("a\nb"), "{line:?}: {errors}");
        assert_eq!(errors.lines().count() > 1, has_lines, "{line:?}: {errors}");
    }
}

#[test]
fn what_is_printed_to_be_pasted_can_be() {
    let scratch = builds();
    scratch.text(&["check", "app", "--init"]);
    assert!(scratch.text(&["check", "app", "--all"]).contains("202e"));
    for name in ["-a", "it's $HOME", CONTROLS] {
        scratch.write(name, scratch.read("app"));
        let overview = scratch.text(&["--", name]);
        let pasted = overview.split_once("as in: memlens").unwrap().1;
        scratch.write("pasted", format!("'{}' {pasted}", env!("CARGO_BIN_EXE_memlens")));
        assert!(scratch.sh("bash pasted").contains("2 types"), "{pasted}");
    }
}
