//! Compiles real sources, and reads the results with LLVM's tools.

mod c;
mod rust;

use std::fs;
use std::path::Path;
use std::process::Command;

use super::*;

const GLOBAL: Purpose = Purpose::Program(Variables::Global);
const LOCAL: Purpose = Purpose::Program(Variables::Local);

fn request(source: Source, purpose: Purpose) -> Request {
    let (flags, type_expressions) = (Vec::new(), Vec::new());
    Request {
        source,
        companions: Vec::new(),
        database: Database::Ignored,
        language: None,
        compiler: None,
        flags,
        target: None,
        purpose,
        type_expressions,
    }
}

fn snippet(text: &str, purpose: Purpose) -> Request {
    request(Source::Snippet(text.to_owned()), purpose)
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

/// A folder with these files in it.
fn folder_with<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn output_of(tool: &str, arguments: &[&str], file: &Path) -> String {
    let output = Command::new(tool).args(arguments).arg(file).output().unwrap();
    assert!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The debug entries with a name.
fn entries(compiled: &Compiled, name: &str) -> String {
    output_of("llvm-dwarfdump-19", &[&format!("--name={name}")], &compiled.outputs[0])
}

fn has_complete_type(compiled: &Compiled, name: &str) -> bool {
    entries(compiled, name).contains("DW_AT_byte_size")
}

fn has_symbol(compiled: &Compiled, name: &str) -> bool {
    let symbols = output_of(
        "llvm-nm-19",
        &["--demangle", "--defined-only", "--just-symbol-name"],
        &compiled.outputs[0],
    );
    // Rust's names may end in a hash.
    symbols.lines().any(|symbol| symbol == name || symbol.starts_with(&format!("{name}::h")))
}

fn probed(compiled: &Compiled) -> Vec<&str> {
    compiled.probes.iter().map(|(expression, _)| expression.as_str()).collect()
}

fn diagnostics(request: &Request) -> String {
    match compile(request) {
        Err(Error::Rejected { diagnostics, .. }) => diagnostics,
        other => panic!("expected the compiler's errors, not {other:?}"),
    }
}

#[test]
fn a_snippets_language_is_guessed() {
    let cases = [
        ("int a = 5;", Language::C),
        ("typedef unsigned char u8; struct s { u8 c; };", Language::C),
        ("enum e { A, B }", Language::C),
        ("struct A { virtual void f(); };", Language::Cpp),
        ("struct A { int x; }; A a;", Language::Cpp),
        ("let a = 5;", Language::Rust),
        ("struct S { a: u8 }", Language::Rust),
        ("struct A; struct B { a: A }", Language::Rust),
    ];
    for (text, language) in cases {
        assert_eq!(compile(&snippet(text, Purpose::Types)).unwrap().language, language, "{text}");
    }
}

#[test]
fn a_missing_compiler_is_named() {
    let request = Request { compiler: Some("no-such-cc -v".into()), ..snippet("int a;", Purpose::Types) };
    assert!(compile(&request).unwrap_err().to_string().starts_with("cannot run the compiler `no-such-cc`"));
}

#[test]
fn the_folder_goes_with_the_result() {
    let compiled = compile(&snippet("int a;", Purpose::Types)).unwrap();
    let folder = compiled.outputs[0].parent().unwrap().to_owned();
    assert!(folder.is_dir());
    drop(compiled);
    assert!(!folder.exists());
}

#[test]
fn a_path_is_never_an_option() {
    assert_eq!(tool::path_argument(Path::new("-o.c")), Path::new("./-o.c"));
    assert_eq!(tool::path_argument(Path::new("@list.c")), Path::new("./@list.c"));
}
