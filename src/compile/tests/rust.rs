use super::*;

#[test]
fn every_declared_type_is_described() {
    let root = "\u{feff}#![deny(warnings)]\r\n#![forbid(unsafe_code)]\r\n#![allow(dead_code)]\r\n\
                mod flat;\r\n#[path = \"../far.rs\"] mod far;\r\n\
                mod inline { mod deep; struct Private<'a>(&'a u8); #[cfg(any())] struct Absent; }\r\n\
                const TEXT: &str = include_str!(\"../text.txt\");\r\n\
                async fn never_called() { struct InBlock(u8); let add = |x: u8| x + 1; add(1); }\r\n\
                struct Last(u8); // no line end";
    let files = [
        ("my src/my-app.rs", root),
        ("my src/flat.rs", "mod child; enum Flat { A, B }"),
        ("my src/flat/child/mod.rs", "union Child { a: u8 } struct Tail([u8]);"),
        ("my src/inline/deep.rs", "struct Pair<T>(T, T); type Alias = Pair<i16>;"),
        ("far.rs", "struct Far(u8);"),
        ("text.txt", "text"),
    ];
    let folder = folder_with(&files);
    let path = |name| folder.path().join(name);
    let compiled = compile(&request(Source::File(path(files[0].0)), Purpose::Types)).unwrap();
    assert_eq!((&*compiled.crates[0].name, &*compiled.warnings), ("my_app", ""));
    for name in
        "Private InBlock Last Flat Child Tail Pair<i16> Far {async_fn_env#0} {closure_env#0}".split(' ')
    {
        assert!(has_complete_type(&compiled, name), "{name}");
    }
    assert!(!has_complete_type(&compiled, "Absent"));
    let function = entries(&compiled, "never_called");
    assert!(function.contains(path(files[0].0).to_str().unwrap()), "{function}");
    assert!(function.contains("DW_AT_decl_line\t(8)"), "{function}");

    for (name, _) in files {
        assert!(compiled.is_own_file(path(name).to_str().unwrap()), "{name}");
    }
    drop(compiled);
    for (name, text) in files {
        assert_eq!(fs::read_to_string(path(name)).unwrap(), text);
    }
}

#[test]
fn type_expressions_need_no_paths() {
    let text = "struct Cell(u8); mod m { struct Pair<T>(T, T); type Alias = u16; }";
    let expected = [
        ("Option<NonZero<u32>>", "core::option::Option<core::num::nonzero::NonZero<u32>>"),
        ("(u8, Cell)", "(u8, snippet::Cell)"),
        ("Pair<Cell>", "snippet::m::Pair<snippet::Cell>"),
        ("snippet::m::Alias", "u16"),
        ("String", "alloc::string::String"),
        ("&str", "&str"),
        ("[u8]", "&[u8]"),
    ];
    let mut type_expressions = strings(&["Absent<u8>", "Ce*", "Cell"]);
    type_expressions.extend(strings(&expected.map(|(expression, _)| expression)));
    let compiled = compile(&Request { type_expressions, ..snippet(text, Purpose::Types) }).unwrap();
    assert_eq!(probed(&compiled), expected.map(|(expression, _)| expression));
    for ((_, variable), (_, pointee)) in compiled.probes.iter().zip(expected) {
        assert!(
            entries(&compiled, &format!("*const {pointee}")).contains("DW_TAG_pointer_type"),
            "{pointee}"
        );
        assert!(entries(&compiled, variable).contains("DW_TAG_variable"), "{pointee}");
    }
    assert_eq!(compiled.warnings, "");
}

#[test]
fn a_type_that_a_macro_declares_is_found_by_name() {
    let text = "macro_rules! declare { ($name:ident) => { struct $name(u8); } } declare!(Made);";
    let request = Request { type_expressions: strings(&["Made"]), ..snippet(text, Purpose::Types) };
    assert!(has_complete_type(&compile(&request).unwrap(), "Made"));
}

#[test]
fn scalars_compile() {
    let type_expressions = strings(scalar_names(Language::Rust));
    let compiled = compile(&Request { type_expressions, ..snippet("", Purpose::Types) }).unwrap();
    assert_eq!(probed(&compiled), scalar_names(Language::Rust));
}

#[test]
fn statements_go_into_main() {
    let text = "use std::hint::black_box;\nstruct P(u8);\nlet first = P(twice(1));\nblack_box(&first);\n\
                fn twice(x: u8) -> u8 { x * 2 }\nstatic UNUSED: u8 = 1 // no semicolon";
    let compiled = compile(&snippet(text, LOCAL)).unwrap();
    assert_eq!((&compiled.product, &*compiled.warnings), (&Product::Linked, ""));
    assert!(has_symbol(&compiled, "snippet::twice") && has_symbol(&compiled, "snippet::UNUSED"));
    assert!(entries(&compiled, "first").contains("/snippet.rs\")\n"));
    assert!(entries(&compiled, "twice").contains("DW_AT_decl_line\t(5)"));
}

#[test]
fn unused_functions_are_kept_without_main() {
    let text = "pub fn square(x: i32) -> i32 { x * x } struct S<'a>(&'a u8);\n\
                impl<'a> S<'a> { fn get(&self) -> u8 { *self.0 } } fn generic(_: impl Copy) {}";
    for flags in [&[][..], &["-O"]] {
        let compiled = compile(&Request { flags: strings(flags), ..snippet(text, LOCAL) }).unwrap();
        assert_eq!(compiled.product, Product::LinkedWithEmptyMain);
        assert!(has_symbol(&compiled, "snippet::square") && has_symbol(&compiled, "snippet::S::get"));
    }
}

#[test]
fn what_cannot_be_linked_stays_an_object() {
    let undefined = "extern \"C\" { fn absent(); } fn main() { unsafe { absent() } }";
    for (text, function) in [(undefined, "snippet::main"), ("#![no_std] pub fn f() {}", "snippet::f")] {
        let compiled = compile(&snippet(text, LOCAL)).unwrap();
        assert!(matches!(compiled.product, Product::Unlinked { .. }), "{text}");
        assert!(has_symbol(&compiled, function), "{text}");
    }
}

#[test]
fn errors_show_only_what_was_typed() {
    let errors = diagnostics(&snippet("struct S(u8); let a: i32 = \"x\";", LOCAL));
    let expected = " --> snippet.rs:1:28\n  |\n\
                    1 | struct S(u8); let a: i32 = \"x\";\n  \
                      |                      ---   ^^^ expected `i32`, found `&str`\n";
    assert!(errors.contains(expected), "{errors}");
    assert!(diagnostics(&snippet("let a = ;", LOCAL)).contains("^ expected expression"));
    assert!(diagnostics(&snippet("if true { let a = ; }", LOCAL)).starts_with("error: expected expression"));
}

#[test]
fn the_edition_follows_the_code_unless_given() {
    let chain = snippet("fn f(a: Option<u8>) { if let Some(a) = a && a > 0 {} }", Purpose::Types);
    assert!(compile(&chain).unwrap().description.ends_with("--edition=2024"));
    assert!(diagnostics(&Request { flags: strings(&["--edition", "2018"]), ..chain }).contains("2024"));
    let old =
        Request { flags: strings(&["--edition=2015"]), ..snippet("struct S { async: u8 }", Purpose::Types) };
    assert!(compile(&old).unwrap().description.ends_with("-g --edition=2015"));
}

#[test]
fn probes_leave_the_users_code_as_it_was() {
    let text = "struct Unused(u8);\nfn sum(values: &[u8]) -> u8 { values.iter().sum() }\n\
                fn main() { struct Local(u8); std::process::exit(sum(&[Local(1).0]).into()) }";
    let folder = folder_with(&[("app.rs", text)]);
    let (source, plain) = (folder.path().join("app.rs"), folder.path().join("plain"));
    output_of("rustc", &["-g", "--edition=2021", "-o", plain.to_str().unwrap()], &source);
    let compiled = compile(&request(Source::File(source), LOCAL)).unwrap();
    let sizes = |file: &Path| -> Vec<String> {
        let symbols = output_of("llvm-nm-19", &["--demangle", "--print-size"], file);
        let own = symbols.lines().filter(|line| line.contains(" app::") && !is_generated(line));
        own.map(|line| line.split(' ').nth(1).unwrap().to_owned()).collect()
    };
    assert_eq!(sizes(&plain).len(), 2);
    assert_eq!(sizes(&compiled.outputs[0]), sizes(&plain));
}
