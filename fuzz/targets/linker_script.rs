//! A linker script, measured against a linked firmware. What follows a form feed is the file that it includes.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use memlens_analysis::regions::{Script, Sources, Symbols, regions};
use memlens_image::{Image, Store};
use memlens_model::Binary;

static STORE: LazyLock<Store> = LazyLock::new(Store::default);
static FIRMWARE: LazyLock<Binary> =
    LazyLock::new(|| Image::open(&STORE, Path::new("firmware")).unwrap().binary().unwrap());

struct Included<'t>(&'t str);

impl Sources for Included<'_> {
    fn include(&self, name: &str, _: &[String]) -> Result<(String, String), String> {
        Ok((name.into(), self.0.into()))
    }
}

fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let (main, included) = text.split_once('\x0c').unwrap_or((&text, ""));
    let symbols = Symbols {
        given: [("_boot", 4096)].into_iter().collect(),
        linked: [("ring", 1)].into_iter().collect(),
    };
    let mut script = Script::default();
    let read = script.read("main.ld", main, &Included(included));
    if let Err(message) = read.and_then(|()| regions(&script, &symbols, &FIRMWARE)) {
        assert!(message.contains(':'), "`{message}` names no place");
    }
});
