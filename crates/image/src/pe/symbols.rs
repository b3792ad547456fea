//! Symbols: from the file's own table, from its PDB, and from its exports and its jumps to imports.
//!
//! Only a PDB states sizes, and only those of functions. Any other symbol gets the room up to the next
//! symbol, or to the end of its object's share of the section.

use std::collections::{HashMap, HashSet};

use memlens_model::{Address, Binary, Name, Role, SectionId, Symbol, SymbolKind};
use object::pe;
use object::read::coff::{self, CoffHeader, Symbol as _};
use rayon::prelude::*;

use super::codeview::{Database, Definition, PUBLIC, Place};
use super::headers::SymbolTable;
use super::{Pe, SectionHeader};
use crate::placement::aligned;

/// An entry of the file's own table.
#[derive(Clone, Copy)]
pub(super) struct RawSymbol<'s> {
    pub name: &'s [u8],
    /// 0 if it is in no section.
    pub address: u64,
    /// Not 0 for a common symbol.
    pub common_size: u64,
    section: Option<usize>,
    class: pe::SymbolClass,
    is_function: bool,
    is_weak: bool,
    file: Option<&'s str>,
}

impl RawSymbol<'_> {
    pub fn is_defined(&self) -> bool {
        self.section.is_some() || self.common_size > 0
    }
}

/// The symbols that have been found, and the addresses at which whatever comes before must end.
struct Found<'b, 's> {
    binary: &'b Binary<'b>,
    /// By address.
    sections: Vec<SectionId>,
    symbols: Vec<Symbol<'s>>,
    edges: Vec<u64>,
}

impl<'s> Pe<'s> {
    /// The table's entries by their numbers, some of which go to auxiliary records.
    pub(super) fn raw_symbols(&self) -> Vec<Option<RawSymbol<'s>>> {
        match &self.symbols {
            SymbolTable::Usual(table) => self.widen(table),
            SymbolTable::Big(table) => self.widen(table),
        }
    }

    fn widen<Header: CoffHeader>(
        &self,
        table: &coff::SymbolTable<'s, &'s [u8], Header>,
    ) -> Vec<Option<RawSymbol<'s>>> {
        let mut symbols = vec![None; table.len()];
        let (mut file, mut common_end) = (None, self.common.start);
        for (index, raw) in table.iter() {
            if raw.has_aux_file_name() {
                let name = table.aux_file_name(index, raw.number_of_aux_symbols()).unwrap_or_default();
                file = str::from_utf8(name).ok().filter(|name| !name.is_empty());
            }
            let section = raw.section().map(|number| number.0 - 1).filter(|at| *at < self.sections.len());
            let (value, class) = (u64::from(raw.value()), raw.storage_class());
            let is_common =
                self.is_object() && class == pe::IMAGE_SYM_CLASS_EXTERNAL && raw.section_number().0 == 0;
            let common_size = if is_common { value } else { 0 };
            let mut address = section.map_or(0, |section| self.sections[section].address + value);
            if common_size > 0 {
                address = aligned(common_end, common_size.next_power_of_two().min(32));
                common_end = address + common_size;
            }
            symbols[index.0] = Some(RawSymbol {
                name: raw.name(table.strings()).unwrap_or_default(),
                address,
                common_size,
                section,
                class,
                is_function: raw.derived_type() == pe::IMAGE_SYM_DTYPE_FUNCTION,
                is_weak: false,
                file,
            });
        }
        // A weak external stands for another symbol, unless another file defines it.
        for (index, _) in table.iter().filter(|(_, raw)| raw.has_aux_weak_external()) {
            let default =
                table.aux_weak_external(index).ok().and_then(|aux| symbols.get(aux.default_symbol().0));
            if let Some(&Some(default @ RawSymbol { section: Some(_), .. })) = default
                && let Some(weak) = &mut symbols[index.0]
            {
                *weak = RawSymbol {
                    name: weak.name,
                    class: pe::IMAGE_SYM_CLASS_EXTERNAL,
                    is_weak: true,
                    ..default
                };
            }
        }
        symbols
    }

    pub(super) fn home(&self, symbol: &RawSymbol) -> Option<&SectionHeader<'s>> {
        self.sections.get(symbol.section?)
    }

    /// `holder` has the table of symbols: it is this file, or the one that its DWARF was moved to.
    pub(super) fn symbols(
        &self,
        binary: &Binary,
        holder: &Self,
        database: Option<&Database<'s>>,
    ) -> Vec<Symbol<'s>> {
        let mut sections: Vec<_> = binary.each_section().filter(|(_, section)| section.size > 0).collect();
        sections.sort_by_key(|(_, section)| section.address);
        let sections = sections.into_iter().map(|(id, _)| id).collect();
        let mut found = Found { binary, sections, symbols: Vec::new(), edges: Vec::new() };
        match database {
            Some(database) => self.add_from_database(database, &mut found),
            None => holder.add_from_table(&mut found),
        }
        let has_all = !found.symbols.is_empty();
        let mut known: HashSet<_> = found.symbols.iter().map(|symbol| symbol.address.0).collect();
        for (address, name) in self.exports().into_iter().filter(|(address, _)| known.insert(*address)) {
            found.add(name, address, 0, true, None);
        }
        for (code, name) in if has_all { Vec::new() } else { self.import_thunks() } {
            if known.insert(code.start) {
                found.add(name, code.start, code.end - code.start, true, None);
            }
        }
        // Much may lie between two exports.
        if has_all {
            crate::sizes::bound(&mut found.symbols, binary, found.edges.into_iter().map(Address));
        }
        found.symbols
    }

    fn add_from_table(&self, found: &mut Found<'_, 's>) {
        for raw in self.raw_symbols().into_iter().flatten().filter(RawSymbol::is_defined) {
            let home = self.home(&raw);
            let global = raw.class == pe::IMAGE_SYM_CLASS_EXTERNAL;
            if !home.is_none_or(SectionHeader::is_loaded)
                || !global && raw.class != pe::IMAGE_SYM_CLASS_STATIC
            {
                continue;
            }
            // Each object's share of a section starts with a symbol of that section's name.
            if matches!(raw.name, [b'.', rest @ ..] if !rest.starts_with(b"refptr.") && (self.is_object() || !rest.starts_with(b"weak.")))
            {
                found.edges.push(raw.address);
            } else if global || raw.is_function || !home.is_some_and(SectionHeader::is_code) {
                let file = raw.file.filter(|_| !global);
                let first = found.symbols.len();
                found.add(self.name_of(raw.name), raw.address, raw.common_size, global, file);
                found.symbols[first..].iter_mut().for_each(|added| added.weak = raw.is_weak);
            }
        }
    }

    /// A public symbol has the mangled name; a module's record has the size, and covers what is static.
    fn add_from_database(&self, database: &Database<'s>, found: &mut Found<'_, 's>) {
        let thread_block = found.binary.thread_block().unwrap_or_default().0;
        let address = |place: Place| Some(self.base + database.address(place)?);
        let defined = |bytes| {
            let each = super::codeview::records(bytes, 0..bytes.len()).filter_map(|record| {
                let each = Definition::read(record)?;
                let start = match each.is_thread_local {
                    true => thread_block + u64::from(each.place.offset),
                    false => address(each.place)?,
                };
                Some((start, each))
            });
            each.collect::<Vec<_>>()
        };
        let modules = (0..database.modules.len()).into_par_iter();
        let mut definitions: Vec<_> =
            modules.flat_map_iter(|index| defined(database.module(index).0)).collect();
        definitions.append(&mut defined(database.globals()));
        let sizes: HashMap<_, _> = definitions.iter().map(|(start, each)| (*start, each.size)).collect();

        let mut shares: Vec<_> = database
            .contributions()
            .filter_map(|(place, size, module)| Some((address(place)?, size, module)))
            .collect();
        shares.sort_unstable();
        found.edges.extend(shares.iter().map(|(start, size, _)| start + u64::from(*size)));
        let file = |address| {
            let (_, _, module) = shares[..shares.partition_point(|share| share.0 <= address)].last()?;
            database.modules.get(*module).map(|module| module.name).filter(|name| !name.starts_with('*'))
        };
        let mut known = HashSet::new();
        let globals = database.globals();
        for record in super::codeview::records(globals, 0..globals.len()).filter(|each| each.kind == PUBLIC) {
            let mut body = record.body;
            let start = body.skip(4).and_then(|rest| address(rest.place()?));
            if let Some((start, name)) = start.zip(body.text()) {
                known.insert(start);
                let size = sizes.get(&start).copied().unwrap_or(0);
                found.add(self.name_of(name), start, size.into(), true, file(start));
            }
        }
        for (start, each) in definitions.into_iter().filter(|(start, _)| known.insert(*start)) {
            found.add(crate::bytes::text(each.name), start, each.size.into(), each.is_global, file(start));
        }
    }
}

impl<'s> Found<'_, 's> {
    fn add(&mut self, name: Name<'s>, address: u64, size: u64, global: bool, file: Option<&'s str>) {
        let before = self.sections.partition_point(|id| self.binary.section(*id).address.0 <= address);
        let Some(&section) = self.sections[..before].last() else { return };
        let home = self.binary.section(section);
        // GNU ld's script marks places with names such as `__data_start__`.
        let is_marker = name.starts_with("__") && (name.ends_with("__") || name.starts_with("___crt_x"))
            || matches!(&*name, "etext" | "_etext" | "___tls_start" | "___tls_end");
        // Literals, and the compiler's tables for unwinding.
        let is_nameless = ["??_C@", "$", "\x7f"].iter().any(|start| name.starts_with(start));
        if is_marker && size == 0 || !home.contains(Address(address)) {
            return;
        }
        self.edges.push(address);
        if !is_nameless
            && !name.is_empty()
            && !matches!(home.role, Role::AddressTable | Role::Linking | Role::Stubs)
        {
            let kind = if home.permissions.execute { SymbolKind::Function } else { SymbolKind::Data };
            let address = Address(address);
            self.symbols.push(Symbol {
                name,
                address,
                size,
                size_is_bound: false,
                section,
                kind,
                global,
                weak: false,
                hidden_version: false,
                file,
            });
        }
    }
}
