//! `memlens asm --explain`.

use serde_json::Value;

use crate::support::{Scratch, items, repository};

const TYPES: &str = "
int quotient(int a, int b) { return a / b; }
unsigned share(unsigned a, unsigned b) { return a / b; }
float ratio(float a, float b) { return a / b; }
int widened(signed char c) { return c; }
int less(int a, int b) { if (a < b) return 7; return 9; }
int below(unsigned a, unsigned b) { if (a < b) return 7; return 9; }
int nested(int a) { return quotient(a, 3) + 1; }
";

const CROSS: [&str; 3] = ["aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc", "riscv64-linux-gnu-gcc"];

fn instructions(scratch: &Scratch, args: &[&str]) -> Vec<Value> {
    let report = scratch.json(&[&["asm"], args, &["--explain"]].concat());
    items(&report["functions"])
        .iter()
        .flat_map(|function| items(&function["instructions"]))
        .cloned()
        .collect()
}

/// Each instruction with its sentence and lessons, and with no number that the linker chose.
fn transcript(scratch: &Scratch, args: &[&str]) -> String {
    let lines = instructions(scratch, args).into_iter().map(|each| {
        let said =
            [&each["explanation"]].into_iter().chain(items(&each["lessons"])).filter_map(Value::as_str);
        said.fold(each["text"].as_str().unwrap().to_owned(), |text, line| text + "\n    " + line) + "\n"
    });
    let text: String = lines.collect();
    let mut pieces = text.split("0x");
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |text, piece| {
        let rest = piece.trim_start_matches(|digit: char| digit.is_ascii_hexdigit());
        text + "0x"
            + &if (3..8).contains(&(piece.len() - rest.len())) { format!("…{rest}") } else { piece.into() }
    })
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in\n{text}");
}

#[test]
fn the_lessons_read_as_they_should() {
    for (lesson, flags) in [("one_int", ""), ("recursion", ""), ("overflow", "-fstack-protector-strong")] {
        let scratch = Scratch::with_lesson(&format!("{lesson}.c"));
        scratch.sh(&format!("gcc -g -fcf-protection=none -fno-stack-protector {flags} {lesson}.c -o out"));
        let names: &[&str] =
            if lesson == "recursion" { &["out", "factorial", "main"] } else { &["out", "main"] };
        insta::assert_snapshot!(lesson, transcript(&scratch, names));
    }
}

#[test]
fn relative_sums_agree_with_objdump() {
    let scratch = Scratch::with_lesson("storage.c");
    scratch.sh("gcc -g -O2 storage.c -o out -pthread");
    let (listed, mut checked) = (instructions(&scratch, &["out", "main"]), 0);
    for line in scratch.sh("objdump --disassemble=main --no-show-raw-insn out").lines() {
        let Some((start, target)) = line.split_once("# ").filter(|_| line.contains("(%rip)")) else {
            continue;
        };
        let address = format!("0x{}", start.trim().split(':').next().unwrap());
        let place = listed.iter().position(|each| each["address"] == *address).unwrap();
        let (sentence, next) =
            (listed[place]["explanation"].as_str().unwrap(), &listed[place + 1]["address"]);
        assert_says(sentence, &format!("The next instruction is at {};", next.as_str().unwrap()));
        assert_says(sentence, &format!(" = 0x{}, in .", target.split(' ').next().unwrap()));
        checked += 1;
    }
    assert!(checked > 5);
}

#[test]
fn types_choose_instructions() {
    let scratch = Scratch::with("types.c", TYPES);
    for compiler in ["gcc", "gcc -m32", "aarch64-linux-gnu-gcc"] {
        scratch.sh(&format!("{compiler} -g -shared -fpic -nostdlib types.c -o out"));
        let of = |name| transcript(&scratch, &["out", name]);
        assert_says(&of("quotient"), "as signed numbers, since");
        assert_says(&of("share"), "as unsigned numbers, since");
        assert_says(&of("widened"), "widened with its sign, since c is of type signed char");
        assert_says(&of("less"), "a >= b, as signed numbers, since a is of type int");
        assert_says(&of("below"), "a >= b, as unsigned numbers, since a is of type unsigned int");
    }
    assert_says(&transcript(&scratch, &["out", "ratio"]), "as 32-bit floats");
}

#[test]
fn only_the_value_that_reaches_a_call_or_a_return_is_said_to() {
    let scratch = Scratch::with("types.c", TYPES);
    for compiler in ["gcc"].into_iter().chain(CROSS) {
        scratch.sh(&format!("{compiler} -g -shared -fvisibility=hidden -nostdlib types.c -o out"));
        let text = transcript(&scratch, &["out", "nested"]);
        for claim in
            ["the first argument, a, to quotient", "the second argument, b, to", "that is the result of"]
        {
            assert_eq!(text.matches(claim).count(), 1, "{compiler}: {claim} in\n{text}");
        }
    }
}

#[test]
fn the_syntax_changes_the_lesson_and_not_the_sentence() {
    let scratch = Scratch::with_lesson("one_int.c");
    let [intel, att] =
        ["intel", "att"].map(|syntax| instructions(&scratch, &["one_int.c", "--syntax", syntax]));
    assert!(intel.iter().map(|each| &each["explanation"]).eq(att.iter().map(|each| &each["explanation"])));
    assert_says(&Value::from(att).to_string(), "the source comes first");
    assert_says(&Value::from(intel).to_string(), "the destination comes first");
}

#[test]
fn a_lesson_is_given_once_and_a_push_may_only_reserve() {
    let scratch = Scratch::with_lesson("offsets.rs");
    scratch.sh("rustc -g -C no-redzone=yes offsets.rs -o out");
    let text = scratch.text(&["asm", "out", "three_i32", "a_struct", "an_array", "--explain"]);
    assert_eq!(text.matches("dword means 4 bytes").count(), 1, "{text}");
    assert_says(&text, "Only reserves 8 bytes");
}

#[test]
fn snippets_are_explained_in_each_language() {
    for (language, snippet) in [("c", "int a = 5;"), ("c++", "int a = 5;"), ("rust", "let a: i32 = 5;")] {
        let text = Scratch::new().text(&["asm", "-e", snippet, "--lang", language, "--explain"]);
        assert_says(&text, "Stores 5 in the variable a (the 4 bytes at r");
    }
}

#[test]
fn an_unknown_instruction_gets_no_sentence() {
    let scratch = Scratch::with("odd.c", "void odd(void) { __asm__(\"aesenc %xmm1, %xmm0\"); }");
    for each in instructions(&scratch, &["odd.c"]) {
        assert_eq!(
            each["explanation"].is_null(),
            each["text"].as_str().unwrap().starts_with("aesenc"),
            "{each}"
        );
    }
}

#[test]
fn common_instructions_have_sentences_on_each_processor() {
    let (scratch, source) = (Scratch::new(), repository("lessons/list.c"));
    for compiler in ["gcc"].into_iter().chain(CROSS) {
        for level in ["-O0", "-O2"] {
            scratch.sh(&format!("{compiler} -g {level} '{}' -o out", source.display()));
            for each in instructions(&scratch, &["out", "main"]) {
                let is_data = each["text"].as_str().unwrap().starts_with('.');
                assert!(is_data || each["explanation"].is_string(), "{compiler} {level}: {each}");
            }
        }
    }
}

#[test]
fn the_upper_half_of_an_address_is_no_variable() {
    let source =
        "void show(char *, char **); int main(int argc, char **argv) { show(\"x\", (char **)\"y\"); }";
    let scratch = Scratch::with("a.c", source);
    let said = transcript(&scratch, &["a.c", "main", "--cc", "riscv64-linux-gnu-gcc", "--flags=-O2 -fPIE"]);
    assert!(said.contains("auipc") && !said.contains("argc") && !said.contains("argv"), "{said}");
}

#[test]
fn a_dead_move_carries_no_argument() {
    let source = "struct P { int a; double d; }; double take(P p, int q) { return p.d + p.a + q; }
        int one() { return 1; }
        int main() { return one() + take({1, 2}, 3) + one(); }";
    let said = transcript(&Scratch::with("a.cc", source), &["a.cc", "main", "--cc", "g++"]);
    let carriers: Vec<_> = said.lines().filter(|line| line.contains("carries it to take")).collect();
    assert!(said.contains("mov rcx") && carriers.len() == 3, "{said}");
    assert!(["edi", "esi", "xmm0"].iter().all(|name| carriers.iter().any(|line| line.contains(name))));
}
