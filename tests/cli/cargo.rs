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
