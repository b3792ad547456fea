use super::*;

const COMPILERS: [&str; 2] = ["gcc", "clang-19"];

fn with(compiler: &str, request: Request) -> Request {
    Request { compiler: Some(compiler.to_owned()), ..request }
}

#[test]
fn a_variable_is_global_or_local_as_preferred() {
    let global = compile(&snippet("int a = 5", GLOBAL)).unwrap();
    assert!(has_symbol(&global, "a"));
    assert_eq!(global.product, Product::LinkedWithEmptyMain);
    let local = compile(&snippet("int a = 5", LOCAL)).unwrap();
    assert!(entries(&local, "a").contains("DW_OP_fbreg"));
    assert_eq!(local.product, Product::Linked);
}

#[test]
fn a_mixed_snippet_keeps_its_lines() {
    let text = "struct s { uint8_t c; bool b; };\nint calls;\nint f(int x) { return x + calls++; }\n\
                int a = f(1);\n#include <stdlib.h>\n#ifdef NO\nint b;\n#else\nlong b = labs(a);\n#endif\n\
                if (a) { a++; } else a--;\nprintf(\"%d; }\", a) // done";
    for compiler in COMPILERS {
        let compiled = compile(&with(compiler, snippet(text, GLOBAL))).unwrap();
        assert_eq!((compiled.language, &*compiled.warnings), (Language::C, ""));
        assert!(has_complete_type(&compiled, "s") && has_symbol(&compiled, "calls"));
        let b = entries(&compiled, "b");
        assert!(b.contains("snippet.c\")\n") && b.contains("DW_AT_decl_line\t(9)"), "{b}");
        assert!(!b.contains(compiled.outputs[0].with_file_name("snippet.c").to_str().unwrap()), "{b}");
    }
}

#[test]
fn a_snippet_may_define_what_a_header_does() {
    assert!(compile(&with("gcc", snippet("typedef char bool; bool b;", Purpose::Types))).is_ok());
}

#[test]
fn errors_show_only_what_was_typed() {
    for compiler in COMPILERS {
        let request =
            Request { type_expressions: strings(&["int[2]"]), ..snippet("int a = 5; a += b;", LOCAL) };
        let errors = diagnostics(&with(compiler, request));
        assert!(
            errors.contains("snippet.c:1:17: error") && errors.contains("| int a = 5; a += b;\n"),
            "{errors}"
        );
        assert!(!errors.to_lowercase().contains("memlens"), "{errors}");
    }
}

#[test]
fn an_open_brace_is_reported_as_such() {
    for text in ["int a = 5; if (a) {", "int f(void) { return 1;"] {
        assert!(diagnostics(&with("gcc", snippet(text, LOCAL))).contains("at end of input"), "{text}");
    }
}

#[test]
fn bad_probes_are_dropped_and_good_ones_kept() {
    let good = ["char *", "int (*)(int)", "int[3]", "long double", "struct s", "uint16_t"];
    let bad = ["struct absent", "s*", "*s", "v + 1", "v[0]", "int); int x = (", "s"];
    for compiler in COMPILERS {
        let request = Request {
            type_expressions: strings(&[&bad[..], &good].concat()),
            flags: strings(&["-Wall", "-Wextra", "-pedantic", "-Werror"]),
            ..snippet("struct s { char c; }; int v[2];", Purpose::Types)
        };
        let compiled = compile(&with(compiler, request)).unwrap();
        assert_eq!((probed(&compiled), &*compiled.warnings), (good.to_vec(), ""));
        assert!(entries(&compiled, &compiled.probes[3].1).contains("\"long double *\""));
    }
}

#[test]
fn templates_are_instantiated() {
    let text = "template <class T> struct Box { T t; }; using Alias = Box<long>;\n\
                namespace n { struct Keyed { virtual void f(); }; }";
    for compiler in ["g++", "clang++-19"] {
        let type_expressions =
            strings(&["Box<int>", "Alias", "Keyed", "Box<Absent>", "std::pair<char, int>"]);
        let compiled =
            compile(&with(compiler, Request { type_expressions, ..snippet(text, Purpose::Types) })).unwrap();
        assert_eq!(probed(&compiled), ["Box<int>", "std::pair<char, int>"]);
        for name in ["Box<int>", "Box<long( int)?>", "Keyed", "pair<char, int>"] {
            let found = output_of(
                "llvm-dwarfdump-19",
                &["--regex", &format!("--name=^{name}$")],
                &compiled.outputs[0],
            );
            assert!(found.contains("DW_AT_byte_size"), "{compiler}: {name}");
        }
    }
}

#[test]
fn unused_statics_and_inline_functions_are_kept() {
    let text = "static int v; static int s(void) { return 1; }\n\
                static inline int si(void) { return 2; } inline int i(void) { return 3; }";
    for compiler in COMPILERS {
        for level in ["-O0", "-O2"] {
            let request = Request { flags: strings(&[level]), ..snippet(text, GLOBAL) };
            let compiled = compile(&with(compiler, request)).unwrap();
            for name in ["v", "s", "si", "i"] {
                assert!(has_symbol(&compiled, name), "{compiler} {level}: {name}");
            }
        }
    }
}

#[test]
fn member_functions_are_kept_but_not_a_headers_functions() {
    for compiler in ["g++", "clang++-19"] {
        let alone = snippet("struct A { uint8_t x; int get() { return x; } };", LOCAL);
        assert!(has_symbol(&compile(&with(compiler, alone)).unwrap(), "A::get()"), "{compiler}");
        let with_header = compile(&with(compiler, snippet("free(NULL);", LOCAL))).unwrap();
        assert!(!has_symbol(&with_header, "std::abs(long)"), "{compiler}");
    }
}

#[test]
fn scalars_need_no_sysroot() {
    let mut scalars = scalar_names(Language::C).to_vec();
    scalars.sort_unstable();
    for target in ["i386", "aarch64", "powerpc", "mips64", "thumbv6m-none-eabi"] {
        let request = Request {
            target: Some(target.to_owned()),
            type_expressions: strings(scalar_names(Language::C)),
            ..snippet("uint64_t wide;", Purpose::Types)
        };
        assert_eq!(probed(&compile(&with("clang-19", request)).unwrap()), scalars, "{target}");
    }
}

#[test]
fn a_short_target_name_finds_a_compiler() {
    for (target, format) in
        [("i386", "elf32-i386"), ("riscv64", "elf64-littleriscv"), ("ppc", "elf32-powerpc")]
    {
        let compiled =
            compile(&Request { target: Some(target.into()), ..snippet("int32_t a;", GLOBAL) }).unwrap();
        assert!(entries(&compiled, "a").contains(format), "{target}");
    }
}

#[test]
fn an_undefined_symbol_leaves_the_object() {
    let compiled = compile(&snippet("int absent(void); int main(void) { return absent(); }", LOCAL)).unwrap();
    assert!(matches!(&compiled.product, Product::Unlinked { reason } if reason.contains("absent")));
    assert!(has_symbol(&compiled, "main"));
}

#[test]
fn debug_info_survives_the_users_flags() {
    for flags in [&["-g0", "-s"][..], &["-g1"], &["-O2", "-flto"]] {
        for purpose in [Purpose::Types, GLOBAL] {
            let text = "struct s { int i; } volatile v; int main(void) { return v.i; }";
            let compiled = compile(&Request { flags: strings(flags), ..snippet(text, purpose) }).unwrap();
            assert!(entries(&compiled, "i").contains("DW_TAG_member"), "{flags:?} {purpose:?}");
        }
    }
}

#[test]
fn files_work_as_people_save_them() {
    let source = b"\xef\xbb\xbf#include <stdio.h>\r\n#include \"own $ #.h\"\r\n/* caf\xe9 */ struct unused { int i; };\r\n";
    let folder = folder_with(&[("ü b/-a.c", &source[..]), ("ü b/own $ #.h", b"struct own { char c; };")]);
    let path = |name| folder.path().join("ü b").join(name);
    for compiler in COMPILERS {
        for expressions in [&[][..], &["int[2]"]] {
            let request = request(Source::File(path("-a.c")), Purpose::Types);
            let compiled =
                compile(&with(compiler, Request { type_expressions: strings(expressions), ..request }))
                    .unwrap();
            assert_eq!(probed(&compiled), expressions);
            assert!(has_complete_type(&compiled, "unused") && has_complete_type(&compiled, "own"));
            for own in ["-a.c", "own $ #.h", "../ü b/-a.c"] {
                assert!(compiled.is_own_file(path(own).to_str().unwrap()), "{compiler}: {own}");
            }
            assert!(!compiled.is_own_file("/usr/include/stdio.h"));
        }
    }
    assert_eq!(fs::read_dir(path("")).unwrap().count(), 2);
}

#[test]
fn a_header_is_c_or_cpp() {
    let headers = [
        ("c.h", "#pragma once\nstruct s { int class; };", Language::C),
        ("plain.h", "#pragma once\nstruct s { int i; };", Language::C),
        ("cpp.h", "struct s { int get() { return 1; } };", Language::Cpp),
    ];
    for (name, text, language) in headers {
        let folder = folder_with(&[(name, text)]);
        let compiled = compile(&request(Source::File(folder.path().join(name)), Purpose::Types)).unwrap();
        assert_eq!((compiled.language, &*compiled.warnings), (language, ""), "{name}");
        assert!(has_complete_type(&compiled, "s"));
    }
}
