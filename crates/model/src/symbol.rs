//! Names that a linker knows.

use crate::{Address, Name, SectionId};

/// A defined name, in a section that is loaded.
#[derive(Clone, Debug)]
pub struct Symbol<'a> {
    /// Its name, still mangled, without a version.
    pub name: Name<'a>,
    /// Its first byte: even for a Thumb function, and in the section for a thread-local.
    pub address: Address,
    /// Its size; 0 if none is stated.
    pub size: u64,
    /// Whether `size` is only the room up to the next symbol, because its format states no sizes.
    pub size_is_bound: bool,
    /// The section that holds it, which its address alone does not always tell.
    pub section: SectionId,
    /// What it names.
    pub kind: SymbolKind,
    /// Whether other files can refer to it.
    pub global: bool,
    /// Whether it yields to another file's definition.
    pub weak: bool,
    /// Whether its version is not the default one, so that only programs that were linked earlier use it.
    pub hidden_version: bool,
    /// The source file of a local symbol, as far as the table tells.
    pub file: Option<&'a str>,
}

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// Code.
    Function,
    /// A variable or a constant.
    Data,
    /// A position, such as the end of a section.
    Label,
}
