//! The files of `lessons/`, which are built in.

use super::tour::Script;

pub struct Lesson {
    pub name: &'static str,
    /// The program's file name, and its text.
    pub file: &'static str,
    pub source: &'static str,
    pub script: Script,
    /// The block elements of a page that was made beforehand.
    pub recorded: &'static str,
}

macro_rules! lesson {
    ($name:literal, $extension:literal) => {
        Lesson {
            name: $name,
            file: concat!($name, $extension),
            source: include_str!(concat!("../../../lessons/", $name, $extension)),
            script: toml::from_str(include_str!(concat!("../../../lessons/tours/", $name, ".toml")))
                .expect("the tests read every tour"),
            recorded: include_str!(concat!("../../../lessons/recorded/", $name, ".blocks")),
        }
    };
}

/// The lessons, in an order in which each builds on those before it.
pub fn all() -> Vec<Lesson> {
    vec![
        lesson!("one_int", ".c"),
        lesson!("sizes", ".cc"),
        lesson!("offsets", ".rs"),
        lesson!("greeting", ".c"),
        lesson!("recursion", ".c"),
        lesson!("storage", ".c"),
        lesson!("list", ".c"),
        lesson!("overflow", ".c"),
    ]
}

impl Lesson {
    /// The words after `memlens` that record the program, once it is in `file`.
    pub fn run_arguments<'l>(&'l self, file: &'l str) -> Vec<&'l str> {
        ["run", file].into_iter().chain(self.script.build.iter().map(String::as_str)).collect()
    }
}
