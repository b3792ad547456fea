//! The text, as people read it. Other tests hold the numbers against the compilers.

use insta::assert_snapshot;

use crate::support::{Scratch, repository};

/// The text after the line that names the compiler.
fn layout(scratch: &Scratch, args: &[&str]) -> String {
    let text = scratch.text(&[&["layout"], args].concat());
    text.split_once("\n\n").unwrap().1.to_owned()
}

fn case(folder: &str, file: &str, args: &[&str]) -> String {
    let source = std::fs::read(repository("tests/cases").join(folder).join(file)).unwrap();
    layout(&Scratch::with(file, source), &[&[file], args].concat())
}

#[test]
fn the_sizes_lesson() {
    let scratch = Scratch::with_lesson("sizes.cc");
    assert_snapshot!(
        layout(&scratch, &["sizes.cc"]) + "\n" + &layout(&scratch, &["sizes.cc", "row", "float"])
    );
}

#[test]
fn primitives_on_i386() {
    assert_snapshot!(layout(&Scratch::new(), &["--primitives", "--target", "i386"]));
}

#[test]
fn anonymous_members_and_bitfields() {
    assert_snapshot!(
        case("anonymous-members", "a.c", &["endpoint_t"]) + "\n" + &case("bitfield-big-endian", "a.c", &[])
    );
}

#[test]
fn classes() {
    assert_snapshot!(
        case("virtual-inheritance", "a.cpp", &["Duplex"])
            + "\n"
            + &case("tail-padding-reuse", "a.cpp", &["*Record"])
    );
}

#[test]
fn a_large_type_expanded() {
    let snippet = "struct key { char kind; int id; }; struct slot { struct key key; char name[70]; _Alignas(128) long hits; char tail[]; }";
    assert_snapshot!(layout(&Scratch::new(), &["-e", snippet, "slot", "--expand"]));
}

#[test]
fn rust_enums_and_fat_pointers() {
    assert_snapshot!(case(
        "rust-niche-variants",
        "a.rs",
        &["Key", "Event", "Option<std::num::NonZero<u32>>", "&str"]
    ));
}

#[test]
fn rust_futures_and_closures() {
    let source = "async fn read_body() -> u8 {
            let buffer = [0u8; 8192];
            std::future::ready(()).await;
            buffer[0]
        }
        async fn serve(id: u32) -> u8 {
            let header = [1u8; 1024];
            read_body().await;
            std::future::ready(id).await;
            header[0]
        }
        fn adder(step: u8, total: &u32) -> impl Fn() -> u32 + '_ { move || *total + step as u32 }";
    assert_snapshot!(layout(&Scratch::with("app.rs", source), &["app.rs", "serve", "adder"]));
}
