//! Which section holds each static, at what address and cost.
//!
//! Symbols and debug info are joined into one list. A sweep over each section counts every byte
//! once and finds the gaps, in which string literals are looked for. Types and values are read
//! last, and only for the statics that are shown.

mod claims;
mod describe;
mod flags;
mod join;
mod literals;
mod paths;
mod places;
mod rank;
mod reason;
mod rollup;
mod select;
mod thread_locals;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use memlens_model::{
    Address, Binary, Contents, DebugInfo, FileMemory, Language, Name, Role, SectionId, SourceLine,
    StaticVariable, Symbol, SymbolKind, TypeId, UnitId,
};
use rayon::prelude::*;

pub use claims::Extent;
pub use describe::Description;
pub(crate) use describe::with_types;
pub(crate) use flags::flag_name;
pub(crate) use paths::{bare_parts, from_symbol, own as own_name, without_storage};
pub use reason::Reason;
pub use rollup::{Group, GroupBy, Part};
pub(crate) use thread_locals::match_unplaced;

use self::literals::Pool;
use crate::demangle::is_rust_symbol;
use crate::ownership::Owners;
use crate::value::is_text;

/// The statics of one program.
pub struct Statics<'p, 'a> {
    /// Its segments and sections.
    pub binary: &'p Binary<'a>,
    memory: &'p FileMemory<'a>,
    debug: Option<&'p dyn DebugInfo>,
    /// Ordered by their extents, as are the functions.
    list: Vec<Static<'a>>,
    functions: Vec<Function<'a>>,
    /// Symbols without a size, by address.
    labels: Vec<Symbol<'a>>,
    /// Whether any of it is written in Rust, and so has its standard library linked in.
    has_rust: bool,
    /// For each section, the bytes that no static or function covers.
    unclaimed: Vec<u64>,
    /// The source file of the function at each address, once a roll-up has needed them.
    files: OnceLock<HashMap<Address, Arc<str>>>,
    owners: OnceLock<Owners>,
}

/// A variable or a string literal with a fixed place.
#[derive(Clone, Debug)]
pub struct Static<'a> {
    /// Which of them.
    pub kind: StaticKind,
    /// Its name, qualified inside `function`; empty for a literal.
    pub name: Name<'a>,
    /// The function that declares it.
    pub function: Option<Name<'a>>,
    /// The linker's name for it.
    pub symbol: Option<Name<'a>>,
    /// Whether that symbol is visible to other files.
    pub global: bool,
    /// Its bytes.
    pub extent: Extent,
    /// Whether their number is only the room up to the next symbol.
    pub size_is_bound: bool,
    /// Its type, if debug info describes it.
    pub ty: Option<TypeId>,
    /// If it is a part of a static that the compiler has split, that one's type and its offset there.
    pub whole: Option<(TypeId, u64)>,
    /// If it is said to be narrowed to a flag, its values when that is 0 and 1.
    narrowed: Option<[u64; 2]>,
    /// The unit of the only source that can name it, if debug info says so.
    pub private_to: Option<UnitId>,
    /// The line that declares it.
    pub declared: Option<SourceLine>,
    /// The source file that the symbol table files it under.
    pub unit: Option<&'a str>,
    /// The language that it is written in.
    pub language: Language,
}

/// The sorts of static.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StaticKind {
    /// A variable, or data that the compiler named.
    Variable,
    /// A string literal that the file marks as one.
    Literal,
    /// Text among the constants that nothing names, and so is taken for a literal.
    InferredLiteral,
}

struct Function<'a> {
    symbol: Name<'a>,
    extent: Extent,
}

impl<'a> Static<'a> {
    fn bare(kind: StaticKind, extent: Extent) -> Self {
        let (name, language) = (Name::default(), Language::Other);
        let (function, symbol, ty, declared, unit) = (None, None, None, None, None);
        Self {
            kind,
            name,
            function,
            symbol,
            global: false,
            extent,
            size_is_bound: false,
            ty,
            whole: None,
            narrowed: None,
            private_to: None,
            declared,
            unit,
            language,
        }
    }

    /// Whether it is a string literal.
    pub fn is_literal(&self) -> bool {
        self.kind != StaticKind::Variable
    }

    /// Its name after its function's: `parse::depth`.
    pub fn path(&self) -> Name<'_> {
        match &self.function {
            Some(function) => [function, "::", &self.name].concat().into(),
            None => Name::Borrowed(&self.name),
        }
    }

    /// If it is a part of a static that the compiler has split, that one's name and path.
    pub fn whole_names(&self) -> Option<(&str, String)> {
        self.whole?;
        let own = self.name.rfind("::").unwrap_or(0);
        let name = &self.name[..own + self.name[own..].find(['.', '['])?];
        Some((
            name,
            self.function.as_ref().map_or_else(|| name.into(), |function| format!("{function}::{name}")),
        ))
    }

    /// The source file that it belongs to.
    pub fn file(&self) -> Option<&str> {
        self.declared.as_ref().map(|line| &*line.file).or(self.unit)
    }
}

impl<'p, 'a> Statics<'p, 'a> {
    /// Joins a binary's symbols with the `variables` of its debug info.
    pub fn new(
        (binary, memory): (&'p Binary<'a>, &'p FileMemory<'a>),
        symbols: Vec<Symbol<'a>>,
        debug: Option<&'p dyn DebugInfo>,
        variables: Vec<StaticVariable<'a>>,
    ) -> Self {
        let (mut data, mut functions, mut labels) = (Vec::new(), Vec::new(), Vec::new());
        for symbol in symbols {
            if symbol.size == 0 {
                labels.push(symbol.clone());
            }
            match symbol.kind {
                SymbolKind::Data => data.push(symbol),
                SymbolKind::Function if symbol.size > 0 => {
                    let extent = Extent::new(symbol.section, symbol.address, symbol.size);
                    functions.push(Function { symbol: symbol.name, extent });
                }
                _ => {}
            }
        }
        labels.retain(|label| !binary.section(label.section).is_thread_local());
        labels.sort_by_key(|label| label.address);
        functions.par_sort_by_key(|function| function.extent.order());

        let sizes = |variables: &[StaticVariable]| {
            describe::with_types(
                debug,
                variables,
                |variable| Some(variable.ty),
                |types, variable| {
                    if variable.narrowed.is_some() { Some(1) } else { types?.size(variable.ty) }
                },
            )
        };
        let mut list = join::join(binary, memory, data, variables, sizes);
        list.retain(|each| each.extent.size > 0 || each.ty.is_some());
        let has_rust = list.iter().any(|each| each.language == Language::Rust)
            || functions.iter().any(|each| is_rust_symbol(&each.symbol));
        let mut statics = Self {
            has_rust,
            binary,
            memory,
            debug,
            list,
            functions,
            labels,
            unclaimed: Vec::new(),
            files: OnceLock::new(),
            owners: OnceLock::new(),
        };
        statics.type_thread_locals();
        statics.mark_literals();
        statics.settle();
        statics
    }

    /// Whether debug info had a part in it.
    pub fn has_debug_info(&self) -> bool {
        self.debug.is_some()
    }

    /// Every static, by section and address.
    pub fn all(&self) -> &[Static<'a>] {
        &self.list
    }

    /// The statics of one section, by address.
    pub fn in_section(&self, id: SectionId) -> &[Static<'a>] {
        of_section(&self.list, id, |each| &each.extent)
    }

    /// How many bytes of a section no static or function covers.
    pub fn unclaimed(&self, id: SectionId) -> u64 {
        self.unclaimed[id.0 as usize]
    }

    /// How many bytes of a section its functions cover.
    pub fn code_size(&self, id: SectionId) -> u64 {
        of_section(&self.functions, id, |each| &each.extent).iter().map(|each| each.extent.cost).sum()
    }

    /// The bytes that the file stores for a range, before any fixup.
    fn stored(&self, section: SectionId, range: Range<Address>) -> &'a [u8] {
        let section = self.binary.section(section);
        let Contents::Stored(bytes) = section.contents else { return &[] };
        let offset =
            |address: Address| address.offset_from(section.address).unwrap_or(0).min(section.size) as usize;
        bytes.get(offset(range.start)..offset(range.end)).unwrap_or_default()
    }

    /// A literal's bytes, without its terminator.
    pub fn text(&self, literal: &Static) -> &'a [u8] {
        let bytes = self.stored(literal.extent.section, literal.extent.address..literal.extent.end());
        bytes.strip_suffix(b"\0").unwrap_or(bytes)
    }

    /// In an object, clang and rustc give each literal a private symbol.
    fn mark_literals(&mut self) {
        for index in 0..self.list.len() {
            let each = &self.list[index];
            if each.ty.is_none() && (paths::is_private(&each.name) || each.name.starts_with("l_anon")) {
                let text = self.text(each);
                if each.name.starts_with(".L.str") || text.len() > 1 && is_text(text) {
                    (self.list[index].kind, self.list[index].name) = (StaticKind::Literal, Name::default());
                }
            }
        }
    }

    /// Counts each byte once, and adds the literals that lie in the gaps.
    fn settle(&mut self) {
        // Of several names for the same bytes, the one that a programmer would know pays for them.
        let order = |each: &Static| {
            (each.extent.order(), each.ty.is_none(), !each.global, each.name.starts_with('_'))
        };
        self.list.par_sort_by_key(order);
        // clang packs small statics into a block, which must not pay for them.
        let payers = self.list.iter_mut().filter(|each| !each.name.contains("_MergedGlobals"));
        let extents =
            payers.map(|each| &mut each.extent).chain(self.functions.iter_mut().map(|each| &mut each.extent));
        let gaps = claims::settle(self.binary, extents.collect());

        // The linker scripts of firmware often put the constants after the code.
        let has_constants =
            self.binary.sections.iter().any(|s| matches!(s.role, Role::Constants | Role::Strings));
        let constants_in_code = !has_constants && !self.functions.is_empty() && self.binary.kind.is_linked();
        let mixed = if self.has_rust { Pool::MixedWithRust } else { Pool::Mixed };
        self.unclaimed = vec![0; self.binary.sections.len()];
        for (section, gap) in gaps {
            let role = self.binary.section(section).role;
            let mut left = gap.end.0 - gap.start.0;
            if matches!(role, Role::Constants | Role::Strings) || role == Role::Code && constants_in_code {
                let (kind, pool) = match role {
                    Role::Strings => (StaticKind::Literal, Pool::OnlyStrings),
                    _ => (StaticKind::InferredLiteral, mixed),
                };
                for found in literals::find(self.stored(section, gap.clone()), pool) {
                    let size = found.len() as u64;
                    let extent =
                        Extent { section, address: gap.start.plus(found.start as u64), size, cost: size };
                    let tables = &self.binary.tables;
                    let next = tables.get(tables.partition_point(|table| table.end <= extent.address));
                    if next.is_some_and(|table| table.start < extent.end()) {
                        continue;
                    }
                    self.list.push(Static::bare(kind, extent));
                    left -= size;
                }
            }
            self.unclaimed[section.0 as usize] += left;
        }
        self.list.par_sort_by_key(|each| each.extent.order());
    }
}

/// The items of one section, from a list that is ordered by extent.
fn of_section<T>(items: &[T], id: SectionId, extent: impl Fn(&T) -> &Extent) -> &[T] {
    let rest = &items[items.partition_point(|item| extent(item).section < id)..];
    &rest[..rest.partition_point(|item| extent(item).section == id)]
}
