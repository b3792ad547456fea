//! Opening what a compiler has just made.

use std::path::Path;

use anyhow::bail;
use memlens_analysis::catalog::{self, Meaning};
use memlens_analysis::names::Pattern;
use memlens_image::{Image, Store};
use memlens_model::Arch;

use super::Program;
use crate::compile::{self, Compiled};

/// Objects that were not linked together go by the names of their `sources`, and a project's files by their own.
pub fn open_compiled<'s>(
    store: &'s Store,
    name: String,
    compiled: Compiled,
    sources: &[String],
) -> anyhow::Result<Program<'s>> {
    let shown = |index: usize, path: &Path| {
        sources
            .get(index)
            .cloned()
            .unwrap_or_else(|| path.file_name().unwrap_or_default().display().to_string())
    };
    let image = match &compiled.outputs[..] {
        [only] => Image::open(store, only)?,
        several => {
            let named = several.iter().enumerate().map(|(index, path)| (shown(index, path), &**path));
            Image::open_all(store, &named.collect::<Vec<_>>())?
        }
    };
    if image.target().arch == Arch::Other {
        bail!(
            "`{}` compiles for a processor that memlens does not know; it knows x86, Arm, AArch64, RISC-V, PowerPC and MIPS",
            compiled.description
        );
    }
    Ok(Program { name, image, compiled: Some(compiled) })
}

/// The names that may be Rust types, and that nothing in a program's debug info answers to.
pub fn undescribed(program: &Program, names: &[String]) -> Vec<String> {
    // A search for a glob reads every type, and no probe could add a match.
    let is_in_path = |letter: char| letter.is_alphanumeric() || "_:*?".contains(letter);
    let is_glob = |name: &str| name.contains(['*', '?']) && name.chars().all(is_in_path);
    let names: Vec<_> = names.iter().filter(|name| !is_glob(name)).collect();
    let debug = (!names.is_empty()).then(|| memlens_debuginfo::open(&program.image).ok()).flatten();
    let patterns: Vec<_> = names.iter().map(|name| Pattern::new(name)).collect();
    let meanings = debug.map(|debug| catalog::find(&*debug, &patterns, compile::is_generated));
    let answers = names.into_iter().zip(meanings.unwrap_or_default());
    answers
        .filter(|(_, meaning)| matches!(meaning, Meaning::Nothing(_)))
        .map(|(name, _)| name.clone())
        .collect()
}
