//! Cargo projects as inputs. Sizes come from `const` assertions that rustc checks as it builds them.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Scratch, find, items};

const LIBRARY: &str = r#"#![deny(warnings)]
#![forbid(unsafe_code)]
pub mod shapes;
pub struct Unused { pub flag: bool, pub count: u64 }
pub struct Pair<T>(pub T, pub u8);
pub type Wide = Pair<u128>;
#[cfg(feature = "extra")]
pub struct Extra(pub [u8; 7]);
macro_rules! declare { ($name:ident) => { pub struct $name(pub u16); } }
declare!(Generated);
const _: () = assert!(size_of::<Unused>() == 16 && size_of::<Wide>() == 32 && size_of::<Pair<u32>>() == 8);
const _: () = assert!(size_of::<shapes::Dot>() == 12 && size_of::<Generated>() == 2);
pub fn triple(value: u32) -> u32 { value.wrapping_mul(3) }
pub static mut HITS: [u32; 25] = [0; 25];
#[inline(never)]
pub fn double(value: u32) -> u32 { value.wrapping_mul(2) }
"#;

/// A workspace whose profiles leave no debug info, with a library and two programs.
fn workspace() -> Scratch {
    let scratch = Scratch::new();
    let package = |name: &str, rest: &str| format!("[package]\nname = '{name}'\nedition = '2021'\n{rest}");
    let profiles = "[profile.dev]\ndebug = false\n[profile.release]\nstrip = true\nlto = true";
    for (path, text) in [
        ("Cargo.toml", format!("[workspace]\nresolver = '2'\nmembers = ['my lib', 'app']\n{profiles}")),
        ("my lib/Cargo.toml", package("my-lib", "[features]\nextra = []")),
        ("my lib/src/lib.rs", LIBRARY.into()),
        ("my lib/src/shapes.rs", "pub struct Dot { pub at: [f32; 3] }".into()),
        ("app/Cargo.toml", package("app", "[dependencies]\nmy-lib = { path = '../my lib' }")),
        (
            "app/src/main.rs",
            "struct Private(u32, u8);\nfn main() { let n = my_lib::double(std::hint::black_box(21)); println!(\"{n}\"); }".into(),
        ),
        ("app/src/bin/tool.rs", "fn main() {}".into()),
        ("app/examples/sample.rs", "struct Sample([u8; 33]);\nfn main() {}".into()),
    ] {
        scratch.write(path, text);
    }
    scratch
}

fn size(scratch: &Scratch, arguments: &[&str]) -> serde_json::Value {
    let types = &scratch.json(&[&["layout", "."], arguments].concat())["types"];
    assert_eq!(items(types).len(), 1, "{arguments:?}: {types}");
    types[0]["size"].clone()
}

#[test]
fn a_librarys_types_are_found_though_nothing_uses_them() {
    let scratch = workspace();
    let listing = scratch.json(&["layout", ".", "-p", "my-lib"]);
    let names: Vec<_> = items(&listing["types"]).iter().map(|each| &each["name"]).collect();
    assert_eq!(names, ["my_lib::Pair<u128>", "my_lib::Unused", "my_lib::shapes::Dot"]);
    for (name, bytes) in [("Dot", 12), ("Wide", 32), ("Pair<u32>", 8), ("Generated", 2), ("Unused", 16)] {
        assert_eq!(size(&scratch, &["-p", "my-lib", name]), bytes, "{name}");
    }
    assert_eq!(size(&scratch, &["-p", "my-lib", "--release", "--features", "extra", "Extra"]), 7);
    assert!(scratch.text(&["asm", ".", "-p", "my-lib", "--release", "triple"]).contains("wrapping_mul(3)"));
    let missing = scratch.run(&["layout", ".", "-p", "my-lib", "Unusde"]);
    assert!(missing.status == 1 && missing.stderr.contains("did you mean"), "{missing:?}");
    assert_eq!(scratch.json(&["map", ".", "-p", "my-lib", "HITS"])["variables"][0]["size"], 100);
    let map = scratch.json(&["map", ".", "-p", "my-lib", "--all"]);
    assert!(!map["sections"].to_string().contains("__MEMLENS"), "{map}");
    assert!(
        find(&map["variables"], "name", "my_lib::HITS")["section"].as_str().unwrap().contains("HITS"),
        "{map}"
    );
}

#[test]
fn types_come_from_every_target_and_code_from_one() {
    let scratch = workspace();
    assert_eq!(size(&scratch, &["Private"]), 8);
    assert_eq!(size(&scratch, &["Dot"]), 12);
    assert_eq!(size(&scratch, &["--example", "sample", "Sample"]), 33);
    let several = scratch.run(&["frame", ".", "main"]);
    assert!(several.status == 2 && several.stderr.contains("--bin=app or --bin=tool"), "{several:?}");
    let frames = scratch.json(&["frame", ".", "--bin", "app", "app::main"]);
    find(&frames["frames"][0]["slots"], "name", "n");
    let listing = scratch.text(&["asm", ".", "--bin", "app", "--release", "double"]);
    assert!(listing.contains("value.wrapping_mul(2)"), "{listing}");
}

#[test]
fn an_edit_is_seen_and_the_users_build_stays_fresh() {
    let scratch = workspace();
    let build = || scratch.sh("env -u CARGO_TARGET_DIR cargo build -p my-lib 2>&1");
    assert!(build().contains("Compiling"));
    let manifest = scratch.read("Cargo.toml");
    assert_eq!(size(&scratch, &["-p", "my-lib", "Unused"]), 16);
    assert!(!build().contains("Compiling"));
    assert_eq!(scratch.read("Cargo.toml"), manifest);

    let built =
        || fs::metadata(scratch.path("target/memlens/debug/libmy_lib.rlib")).unwrap().modified().unwrap();
    let first = built();
    assert_eq!(size(&scratch, &["-p", "my-lib", "Dot"]), 12);
    assert_eq!(built(), first, "an unchanged project was built again");

    scratch.write("my lib/src/shapes.rs", "pub struct Dot(pub [u8; 12]);\npub struct Line(pub [Dot; 2]);");
    assert_eq!(size(&scratch, &["-p", "my-lib", "Line"]), 24);
    scratch.write("my lib/src/shapes.rs", "pub struct Dot(Nowhere);");
    let broken = scratch.run(&["layout", ".", "-p", "my-lib", "Dot"]);
    assert!(broken.status == 2 && broken.stderr.contains("my lib/src/shapes.rs:1:16"), "{broken:?}");
    assert!(!broken.stderr.contains("MEMLENS"), "{broken:?}");
}

#[test]
fn the_cargo_subcommand_reads_the_package_around_it() {
    let scratch = workspace();
    let installed = Path::new(env!("CARGO_BIN_EXE_cargo-memlens")).parent().unwrap();
    let path = format!("{}:{}", installed.display(), std::env::var("PATH").unwrap());
    let mut cargo = Command::new("cargo");
    // Cargo would prefer an installed copy, unless its own folder is on the path.
    cargo.env("PATH", path).env("CARGO_HOME", scratch.path("home")).env_remove("CARGO_TARGET_DIR");
    let output =
        cargo.args(["memlens", "layout", "Dot"]).current_dir(scratch.path("my lib/src")).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("my_lib::shapes::Dot   12 bytes"), "{output:?}");
}

/// One package, of these files.
fn package(edition: &str, files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::with("Cargo.toml", format!("[package]\nname = 'one'\nedition = '{edition}'\n"));
    files.iter().for_each(|(path, text)| scratch.write(path, text));
    scratch
}

/// A field of each type of a listing, beside its name.
fn listed(scratch: &Scratch, arguments: &[&str], field: &str) -> Vec<String> {
    let listing = scratch.json(&[&["layout", "."], arguments].concat());
    let line = |each: &serde_json::Value| format!("{} {}", each["name"], each[field]).replace('"', "");
    let mut lines: Vec<_> = items(&listing["types"]).iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn more_probes_keep_the_features_and_environment_of_the_workspaces_build() {
    let scratch = Scratch::with("Cargo.toml", "[workspace]\nresolver = '2'\nmembers = ['base', 'user']");
    let head = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    scratch.write("base/Cargo.toml", head("base") + "[features]\nbig = []");
    scratch.write(
        "user/Cargo.toml",
        head("user") + "[dependencies]\nbase = { path = '../base', features = ['big'] }",
    );
    let base = "pub struct Core { pub a: u8, #[cfg(feature = \"big\")] pub b: [u64; 4] }\n\
                pub const NAME: &str = env!(\"CARGO_PKG_NAME\");\npub struct Wrap<T>(pub T, pub u8);";
    scratch.write("base/src/lib.rs", base);
    scratch.write(
        "user/src/lib.rs",
        "pub struct Own<T>(pub [T; 3]);\nconst _: () = assert!(size_of::<base::Core>() == 40);",
    );
    let sizes = || listed(&scratch, &["Core", "Wrap<u8>", "Own<u16>", "-j", "1", "-q"], "size");
    assert_eq!(sizes(), ["base::Core 40", "base::Wrap<u8> 2", "user::Own<u16> 6"]);

    let files = || scratch.sh("find target -name '*.rlib' -printf '%p %T@\\n' | sort");
    let before = files();
    sizes();
    assert_eq!(files(), before, "an unchanged project was compiled again");
    scratch.write("base/src/lib.rs", base.replace("pub u8)", "pub [u8; 4])"));
    assert_eq!(sizes()[1], "base::Wrap<u8> 5");

    let mut secret = scratch.command(&["layout", ".", "--release", "Wrap<u8>"]);
    assert!(secret.env("TOKEN", "not-for-the-disk").output().unwrap().status.success());
    assert_eq!(scratch.sh("grep -rl not-for-the-disk target || true"), "");
}

#[test]
fn types_are_found_behind_macros_paths_and_includes() {
    let root = r#"macro_rules! keep { ($($item:item)*) => { $($item)* } }
macro_rules! choose { (if { $($yes:item)* } else { $($no:item)* }) => { $($yes)* } }
keep! { pub mod kept; struct Direct<'a>(&'a u8); pub mod inline { pub struct Inner(u16); } }
choose! { if { keep! { mod chosen; } } else { struct Dropped(u8); mod gone { pub struct Too(u8); } } }
#[cfg_attr(any(), path = "never.rs")] #[cfg_attr(all(), path = "sys/always.rs")] mod sys;
include!("listed.rs");
include!(concat!(env!("OUT_DIR"), "/made.rs"));
pub struct Defaulted<T = u32>(T);
"#;
    let script = r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", "pub mod made { pub struct Made([u8; 7]); }").unwrap() }"#;
    let scratch = package(
        "2021",
        &[
            ("src/lib.rs", root),
            ("build.rs", script),
            ("src/kept.rs", "struct Kept([u8; 3]);"),
            ("src/chosen.rs", "struct Chosen([u8; 5]);"),
            ("src/never.rs", "struct Fd(u8); struct Of<T>(T);"),
            ("src/sys/always.rs", "struct Fd([u8; 6]); struct Of<T>(T, T);"),
            ("src/listed.rs", "struct Listed([u8; 9]);"),
        ],
    );
    let expected = [
        "one::Defaulted<u32> 4",
        "one::Direct 8",
        "one::Listed 9",
        "one::chosen::Chosen 5",
        "one::inline::Inner 2",
        "one::kept::Kept 3",
        "one::made::Made 7",
        "one::sys::Fd 6",
    ];
    assert_eq!(listed(&scratch, &[], "size"), expected);
    assert_eq!(
        listed(&scratch, &["Defaulted", "Of<u16>"], "size"),
        ["one::Defaulted<u32> 4", "one::sys::Of<u16> 4"]
    );
    let dropped = scratch.run(&["layout", ".", "Dropped"]);
    assert!(dropped.status == 1 && dropped.stderr.contains("module::Name"), "{dropped:?}");
}

#[test]
fn the_2015_editions_syntax_hides_no_type() {
    let root = "#![allow(warnings)]\npub struct Call(Box<Fn(u8)>);\npub trait Old { fn take(u8); }\n\
                pub mod inline { pub fn async() { let dyn = 1; } pub struct Inner(u16); pub mod file; }\npub struct Last(u8);";
    let scratch = package("2015", &[("src/lib.rs", root), ("src/inline/file.rs", "pub struct Far(u32);")]);
    assert_eq!(
        listed(&scratch, &[], "size"),
        ["one::Call 16", "one::Last 1", "one::inline::Inner 2", "one::inline::file::Far 4"]
    );
}

#[test]
fn a_type_is_from_the_crate_that_declares_it() {
    let scratch = package(
        "2021",
        &[
            ("src/lib.rs", "pub struct Shared(pub u8);"),
            ("src/main.rs", "struct Local(u16);\nfn main() { std::hint::black_box(one::Shared(1)); }"),
        ],
    );
    let origins = listed(&scratch, &["--bins", "--lib"], "origin");
    assert!(origins[0].starts_with("one::Local") && origins[0].ends_with("src/main.rs"), "{origins:?}");
    assert!(origins[1].starts_with("one::Shared") && origins[1].ends_with("src/lib.rs"), "{origins:?}");
    let ranking = scratch.text(&["layout", ".", "--lib"]);
    assert!(!ranking.contains("dependenc") && !ranking.contains(".rcgu.o"), "{ranking}");
}

#[test]
fn a_library_has_its_trait_methods_and_budgets_for_whole_sections() {
    let root = "pub struct Count(pub u8);\npub trait Step { fn step(&self) -> u8; }\n\
                impl Step for Count { fn step(&self) -> u8 { self.0 + 1 } }\npub static mut HITS: u8 = 1;";
    let scratch = package("2021", &[("src/lib.rs", root)]);
    assert!(scratch.text(&["frame", ".", "--release", "step"]).contains("step"));
    assert_eq!(scratch.run(&["check", ".", "--init"]).status, 0);
    let budgets = String::from_utf8(scratch.read("memlens.toml")).unwrap();
    assert!(budgets.contains("\".text*\"") && !budgets.contains("._"), "{budgets}");
    assert_eq!(scratch.run(&["check", "."]).status, 0);
}

#[test]
fn a_build_folder_of_the_users_is_left_alone() {
    let scratch = package(
        "2021",
        &[("src/lib.rs", "pub struct Unused(u8);"), (".cargo/config.toml", "[build]\nbuild-dir = 'work'")],
    );
    scratch.sh("printf '[lib]\\ncrate-type = [\"cdylib\"]' >> Cargo.toml");
    let build = || scratch.sh("env -u CARGO_TARGET_DIR cargo build 2>&1");
    assert!(build().contains("Compiling"));
    assert_eq!(listed(&scratch, &["Unused", "[Unused; 3]"], "size").len(), 2);
    assert!(!build().contains("Compiling"));
}

#[test]
fn a_file_that_is_included_as_text_stays_as_it_is() {
    let main = "struct Unused(u8);\n#[used] static OWN: [u8; include_bytes!(\"main.rs\").len()] = [0; _];\nfn main() {}";
    let scratch = package("2021", &[("src/main.rs", main)]);
    assert_eq!(scratch.json(&["map", ".", "OWN"])["variables"][0]["size"], main.len());
}

#[test]
fn a_bare_word_is_a_name_though_a_member_has_it_too() {
    let scratch = workspace();
    scratch.write("my lib/src/lib.rs", "#[allow(non_camel_case_types)] pub struct app(u32);");
    assert_eq!(
        scratch.json(&["--cargo", "layout", "-p", "my-lib", "app"])["types"][0]["name"],
        "my_lib::app"
    );
}

#[test]
fn a_program_runs_in_the_environment_of_cargo_run() {
    let scratch = Scratch::with("Cargo.toml", "[package]\nname = 'app'\nversion = '1.2.3'\nedition = '2021'");
    scratch.write("build.rs", r#"fn main() { println!("cargo:rustc-env=FROM_SCRIPT=a b"); }"#);
    // Linked so, it starts only with Cargo's path for libraries.
    scratch
        .write(".cargo/config.toml", "[env]\nFROM_CONFIG = 'c'\n[build]\nrustflags = ['-Cprefer-dynamic']");
    let source = r#"fn main() { for (name, value) in std::env::vars() { println!("{name}={value:?}"); } }"#;
    scratch.write("src/main.rs", source);
    let variables = |mut command: Command| {
        let output = command.env_remove("LD_LIBRARY_PATH").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap().replace("target/memlens/", "target/");
        let mut lines: Vec<_> = printed.lines().map(str::to_owned).collect();
        // The folder of a build script has a hash of the settings.
        lines.retain(|line| !line.starts_with("OUT_DIR="));
        lines.sort();
        lines
    };
    let ours = scratch.command(&["run", ".", "--max-steps", "10"]);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "-q"]).current_dir(scratch.path("."));
    ours.get_envs().for_each(|(name, _)| _ = cargo.env_remove(name));
    let ours = variables(ours);
    assert!(ours.iter().any(|line| line == "CARGO_PKG_VERSION=\"1.2.3\""), "{ours:?}");
    assert_eq!(ours, variables(cargo));
}
