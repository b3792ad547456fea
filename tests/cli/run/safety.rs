//! What is left behind when things go wrong, and what is kept out of a recording.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use memlens_model::{Memory, Process};
use memlens_process::replay::{Ending, Recording};

use super::{MEMLENS, printed, with_program};
use crate::support::Scratch;

#[test]
fn the_environments_values_stay_out() {
    const SECRET: &str = "correct-horse-battery-staple";
    let scratch = Scratch::new();
    let snippet = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\
        char *copy = strdup(getenv(\"TOKEN\")); printf(\"%s %zu\\n\", copy, strlen(copy));";
    let output = scratch
        .command(&["run", "-e", snippet])
        .env("TOKEN", SECRET)
        .env("LD_LIBRARY_PATH", format!("/a:/{SECRET}"))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{SECRET} 28\n"));
    assert_eq!(scratch.path("snippet.mlrec").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let recording = Recording::open(&scratch.path("snippet.mlrec")).unwrap();
    assert_eq!(printed(&recording), format!("{} 28\n", "*".repeat(28)));
    let mut moment = recording.moment(0).unwrap();
    while moment.advance().unwrap().is_some() {
        let thread = moment.snapshot().threads[0].id;
        let mut all: Vec<_> =
            moment.words(thread).unwrap().iter().flat_map(|word| word.to_le_bytes()).collect();
        for range in moment.snapshot().regions.iter().map(|region| &region.range) {
            let mut bytes = vec![0; (range.end.0 - range.start.0) as usize];
            if moment.read(range.start.0, &mut bytes) {
                all.append(&mut bytes);
            }
        }
        let all = String::from_utf8_lossy(&all);
        assert!(all.contains("TOKEN=***"));
        for start in (0..=SECRET.len() - 10).step_by(6) {
            assert!(!all.contains(&SECRET[start..start + 10]), "moment {}", moment.number());
        }
    }
}

#[test]
fn the_program_dies_with_memlens_and_an_older_recording_stays() {
    const OLDER: &[u8] = b"\x89MLREC\r\nolder";
    for signal in ["KILL", "TERM"] {
        let scratch = Scratch::with(
            "wait.c",
            "#include <unistd.h>\nint main(void) { write(1, \"up\\n\", 3); pause(); }",
        );
        scratch.write("wait.mlrec", OLDER);
        let mut memlens = scratch
            .command(&["run", "wait.c"])
            .env("TMPDIR", scratch.path(""))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(memlens.stdout.take().unwrap());
        assert_eq!(output.read_line(&mut String::new()).unwrap(), 3);
        let partial = scratch.path("wait.mlrec.partial");
        while !Recording::open(&partial).is_ok_and(|recording| printed(&recording) == "up\n") {
            assert!(memlens.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        scratch.sh(&format!("kill -{signal} {}", memlens.id()));
        assert!(!memlens.wait().unwrap().success());
        // The pipe ends only once the program is gone too.
        assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
        assert_eq!(Recording::open(&partial).unwrap().ending(), Ending::CutShort);
        assert_eq!(scratch.read("wait.mlrec"), OLDER);
    }
}

#[test]
fn a_full_disk_leaves_the_start_and_lets_the_program_finish() {
    let source = "#include <stdio.h>\n#include <sys/random.h>\nchar noise[1 << 20];\n\
        int main(void) { for (int i = 0; i < 12; i++) getrandom(noise, sizeof noise, 0); puts(\"done\"); }";
    let scratch = Scratch::with("noise.c", source);
    let said = scratch
        .sh(&format!("gcc -g noise.c -o noise; ulimit -f 12000; {MEMLENS} run ./noise 2>&1; echo status $?"));
    assert!(
        said.starts_with("done\n")
            && said.contains("cannot write noise.mlrec")
            && said.ends_with("status 125\n"),
        "{said}"
    );
    let recording = Recording::open(&scratch.path("noise.mlrec.partial")).unwrap();
    assert_eq!(recording.moment(recording.end()).unwrap().snapshot().threads.len(), 1);
    assert!(!scratch.path("noise.mlrec").exists());
}

#[test]
fn its_own_failures_have_a_cause_and_status_125() {
    let scratch = Scratch::with_lesson("recursion.c");
    scratch
        .sh("gcc -g recursion.c -o program && gcc -g -c recursion.c && cp program plain && chmod -x plain");
    scratch.sh("aarch64-linux-gnu-gcc -g -static recursion.c -o foreign && touch empty.c empty.h");
    scratch.write("uses.c", "#include \"empty.h\"\nint main(void) {}");
    for (args, cause) in [
        (&["missing"][..], "No such file"),
        (&["plain"], "Permission denied"),
        (&["recursion.o"], "not an executable"),
        (&["foreign"], "AArch64"),
        (&["-e", "int f(void) { return 1; }"], "no main"),
        (&["program", "-o", "./program"], "is an input"),
        (&["program", "-o", "/dev/null"], "is not a regular file"),
        (&["program", "-o", "-"], "standard output"),
        (&["uses.c", "empty.c", "-o", "empty.c"], "is an input"),
        (&["uses.c", "-o", "empty.h"], "is an input"),
        (&["program", "-o", "recursion.c"], "not a recording"),
        (&["program", "-o", "nowhere/run.mlrec"], "cannot write"),
        (&["program", "--from", "factorail"], "did you mean factorial?"),
        (&["program", "--until", "recursion.c:900"], "no code"),
        (&["program", "--from", "factorial#9"], "never reached"),
        (&["program", "--max-steps", "0"], "1 or more"),
    ] {
        let run = scratch.run(&[&["run"], args].concat());
        assert!(run.status == 125 && run.stderr.contains(cause), "{args:?}: {run:?}");
    }
    assert!(!scratch.sh("ls").contains("mlrec"));
}

#[test]
fn a_forbidden_ptrace_names_the_setting() {
    let scratch = with_program("no_ptrace.c");
    let said = scratch.sh(&format!(
        "gcc -g no_ptrace.c -o program; ./program {MEMLENS} run ./program 2>&1; echo status $?"
    ));
    assert!(
        said.contains("ptrace is forbidden: a seccomp filter") && said.ends_with("status 125\n"),
        "{said}"
    );
}

#[test]
fn parts_of_values_stay_out_and_the_programs_own_text_stays_in() {
    let source = r#"#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        char part[40], *rest;
        int main(void) {
            strncpy(part, getenv("TOK"), 20);
            rest = strdup(strchr(getenv("URL"), ':') + 1);
            printf("%.24s ordinary words\n", getenv("TOK"));
        }"#;
    let scratch = Scratch::with("parts.c", source);
    scratch.sh(&format!(
        "TOK=q7Zk-19xw-Ppl3-88ab-Qm4e-zz01 URL=db:hunter2-hunter3 SAID='such ordinary words' {MEMLENS} run parts.c"
    ));
    let recording = Recording::open(&scratch.path("parts.mlrec")).unwrap();
    assert_eq!(printed(&recording), format!("{} ordinary words\n", "*".repeat(24)));
    let shown = scratch.text(&["show", "parts.mlrec", "part", "*rest@15"]);
    assert!(shown.contains("2a 2a 2a") && !shown.contains("q7Zk") && !shown.contains("hunter"), "{shown}");
}

#[test]
fn a_small_disk_keeps_what_fits_or_says_that_nothing_did() {
    let source = "#include <sys/random.h>\nchar noise[50000];\n\
        int main(void) { for (int i = 0; i < 40; i++) getrandom(noise, sizeof noise, 0); }";
    let scratch = Scratch::with("noise.c", source);
    let limited = |blocks| {
        scratch.sh(&format!("gcc -g noise.c -o noise; ulimit -f {blocks}; {MEMLENS} run ./noise 2>&1; true"))
    };
    assert!(limited(1800).contains("noise.mlrec.partial has the first"));
    assert!(Recording::open(&scratch.path("noise.mlrec.partial")).unwrap().steps() > 50);
    assert!(limited(2).contains("nothing could be kept"));
}

#[test]
fn values_stay_out_when_they_are_short_or_own_code_copies_them() {
    for (level, engine) in [("-O0", ""), ("-O2", ""), ("-O2", "--single-step")] {
        let scratch = with_program("copies.c");
        let said = scratch.sh(&format!(
            "gcc -g {level} copies.c -o program; \
             TOK=q7Zk-19xw-Ppl3-88ab-Qm4e-zz01 PIN=7Q31 KEY=Zq UNUSED=31415 {MEMLENS} run ./program {engine} 2>/dev/null"
        ));
        assert_eq!(said, "7Q31 31415 Z\n");
        let recording = Recording::open(&scratch.path("program.mlrec")).unwrap();
        assert_eq!(printed(&recording), "**** 31415 Z\n");
        let end = recording.moment(recording.end()).unwrap();
        for (name, due) in [
            ("inlined", "*".repeat(21)),
            ("repeated", "*".repeat(20)),
            ("again", "*".repeat(21)),
            ("by_byte", "**".into()),
            ("by_library", "****".into()),
            ("innocent", "Z".into()),
        ] {
            let mut bytes = [0; 32];
            assert!(end.read(super::symbol(&recording, name).start.0, &mut bytes));
            assert_eq!(
                String::from_utf8_lossy(&bytes).trim_end_matches('\0'),
                due,
                "{level} {engine}: {name}"
            );
        }
        let mut moment = recording.moment(0).unwrap();
        while let Some(step) = moment.advance().unwrap() {
            let words = moment.words(step.thread).unwrap();
            let text: String = words.iter().flat_map(|word| word.to_le_bytes().map(char::from)).collect();
            assert!(["q7Zk", "Ppl3", "88ab"].iter().all(|part| !text.contains(part)), "step {}", step.number);
        }
    }
}

#[test]
fn short_pieces_that_a_library_makes_stay_out() {
    let source = r#"#include <cstdlib>
#include <filesystem>
#include <iostream>
int main() {
    std::filesystem::path home = getenv("HOME");
    std::cout << home << '\n';
    for (auto &part : home) std::cout << part.string() << ' ';
    std::cout << "ordinary words\n";
}"#;
    let scratch = Scratch::with("home.cc", source);
    scratch.sh("g++ -g -std=c++17 home.cc -o home");
    for engine in ["", "--single-step"] {
        scratch.sh(&format!("HOME=/qzxv/jwkqz/zqj/vxkwqjz {MEMLENS} run ./home {engine}"));
        let recording = Recording::open(&scratch.path("home.mlrec")).unwrap();
        assert_eq!(
            printed(&recording),
            format!("\"{}\"\n/ **** ***** *** ******* ordinary words\n", "*".repeat(23))
        );
        let mut moment = recording.moment(0).unwrap();
        while let Some(step) = moment.advance().unwrap() {
            let mut all: Vec<_> =
                moment.words(step.thread).unwrap().iter().flat_map(|word| word.to_le_bytes()).collect();
            for write in &step.writes {
                let mut around = vec![0; write.after.len() + 16];
                moment.read(write.address.0 - 8, &mut around);
                all.append(&mut around);
            }
            let all = String::from_utf8_lossy(&all);
            for piece in ["qzxv", "jwkq", "wkqz", "zqj", "vxkw", "wqjz"] {
                assert!(!all.contains(piece), "{engine}: {piece} at step {}", step.number);
            }
        }
    }
}

#[test]
fn a_programs_path_need_not_be_text() {
    let scratch = Scratch::with_lesson("list.c");
    let folder = r#""$(printf 'caf\351\nx')""#;
    scratch.sh(&format!("mkdir {folder} && gcc -g list.c -o {folder}/list && {MEMLENS} run {folder}/list"));
    assert!(
        scratch.text(&["show", "list.mlrec", "--at", "sum", "head->value"]).starts_with("head->value = 30")
    );
}

#[test]
fn no_input_is_replaced_under_any_name() {
    let scratch = Scratch::with("a.c", "#include \"header.mlrec\"\nint main(void) { return part(); }");
    scratch.write("header.mlrec", "int part(void);");
    scratch.sh("echo 'int part(void) { return 0; }' | gcc -shared -xc - -o part.mlrec && gcc -g a.c ./part.mlrec -o program");
    scratch.sh("ln -s a.c soft.mlrec && ln program hard.mlrec && ln -s a.c other.mlrec.partial");
    let before = scratch.sh("ls -l; cksum *");
    for output in ["header.mlrec", "part.mlrec", "soft.mlrec", "hard.mlrec", "other.mlrec", "a.c", "program"]
    {
        let run = scratch.run(&["run", "./program", "-o", output]);
        assert!(run.status == 125 && run.stderr.contains("with -o"), "{output}: {run:?}");
    }
    assert_eq!(scratch.sh("ls -l; cksum *"), before);
}
