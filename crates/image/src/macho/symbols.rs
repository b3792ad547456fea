//! Symbols in the model's terms. The table states no sizes, so each reaches to whatever starts next.

use std::collections::HashSet;

use memlens_model::{Address, Binary, Mark, Role, Symbol, SymbolKind};
use object::read::macho::Nlist as _;
use object::{LittleEndian as LE, macho};

use super::{MachO, Nlist, SectionHeader, source_name};
use crate::limits::Names;
use crate::{Cause, sizes};

/// What follows a thread-local's name in the symbol of its bytes. The name alone is its descriptor's.
pub(super) const THREAD_SUFFIX: &[u8] = b"$tlv$init";

impl<'s> MachO<'s> {
    /// The symbols of `binary`, which is this file's, from whichever of this file and its dSYM has more.
    pub(super) fn symbols(&self, binary: &Binary, dsym: Option<&Self>) -> Result<Vec<Symbol<'s>>, Cause> {
        let file = dsym.filter(|dsym| dsym.defined().count() > self.defined().count()).unwrap_or(self);
        let mut names = Names::of(file.data);
        file.symbols.iter().try_for_each(|raw| names.add(file.raw_name(raw)).map(drop))?;
        let ids = self.section_ids();
        let is_global = |symbol: &Nlist| symbol.n_type().contains(macho::N_EXT);
        let is_descriptor = |home: &SectionHeader| home.kind() == macho::S_THREAD_LOCAL_VARIABLES;
        let global_descriptors =
            file.defined().filter(|(raw, home, _)| is_descriptor(home) && is_global(raw));
        let global_descriptors: HashSet<_> = global_descriptors.map(|(raw, ..)| file.raw_name(raw)).collect();
        let (mut symbols, mut unnamed) = (Vec::new(), self.function_starts());
        for (raw, _, address) in file.defined() {
            let index = usize::from(raw.n_sect()) - 1;
            let Some(section) = ids.get(index).copied().flatten() else { continue };
            let (home, name) = (binary.section(section), file.raw_name(raw));
            if !home.contains(address) || home.role == Role::ThreadDescriptors {
                continue;
            }
            // The assembler's own labels still mark where something starts.
            let is_private_data = name.starts_with(b"l_") && home.role != Role::Strings;
            if !is_global(raw) && matches!(name, [] | [b'l' | b'L', ..]) && !is_private_data {
                unnamed.push(address);
                continue;
            }
            let thread_local = name.strip_suffix(THREAD_SUFFIX);
            let kind = match home.role {
                Role::Unwinding => SymbolKind::Label,
                _ if home.permissions.execute => SymbolKind::Function,
                _ => SymbolKind::Data,
            };
            symbols.push(Symbol {
                name: source_name(thread_local.unwrap_or(name)),
                address,
                size: 0,
                size_is_bound: false,
                section,
                kind,
                global: thread_local.map_or(is_global(raw), |name| global_descriptors.contains(name)),
                weak: raw.n_desc(LE).0 & macho::N_WEAK_DEF.0 != 0,
                hidden_version: false,
                file: None,
            });
        }
        sizes::bound(&mut symbols, binary, unnamed);
        symbols.extend(self.common_symbols(binary));
        Ok(symbols)
    }

    fn common_symbols(&self, binary: &Binary) -> Vec<Symbol<'s>> {
        let common = binary.each_section().find(|(_, section)| section.role == Role::Common);
        let Some((section, _)) = common else { return Vec::new() };
        let symbol = |(index, raw): (usize, &Nlist)| {
            Some(Symbol {
                address: *self.commons.get(&index)?,
                name: source_name(self.raw_name(raw)),
                size: raw.n_value(LE),
                size_is_bound: false,
                section,
                kind: SymbolKind::Data,
                global: true,
                weak: false,
                hidden_version: false,
                file: None,
            })
        };
        self.symbols.iter().enumerate().filter_map(symbol).collect()
    }

    /// The symbols that lie in a section, each with that section and its address.
    pub(super) fn defined(&self) -> impl Iterator<Item = (&'s Nlist, &SectionHeader<'s>, Address)> {
        self.symbols.iter().filter_map(|raw| {
            let home = self.sections.get(usize::from(raw.n_sect()).checked_sub(1)?)?;
            (!raw.is_stab() && raw.n_type().typ() == macho::N_SECT)
                .then(|| (raw, home, Address(raw.n_value(LE)).plus(self.shift())))
        })
    }

    /// Where the linker says that functions start, which `strip` leaves.
    pub(super) fn function_starts(&self) -> Vec<Address> {
        let table = self.table(macho::LC_FUNCTION_STARTS);
        let starts = table.and_then(|table| table.function_starts(LE, self.data, self.base.0).ok());
        starts.into_iter().flatten().map_while(Result::ok).map(Address).collect()
    }

    /// The jump tables and constants that lie among the instructions.
    pub(super) fn marks(&self, marks: &mut Vec<(Address, Mark)>) -> Result<(), Cause> {
        let Some(table) = self.table(macho::LC_DATA_IN_CODE) else { return Ok(()) };
        let entries: &[macho::DataInCodeEntry<LE>] =
            object::slice_from_all_bytes(table.data(LE, self.data)?).unwrap_or_default();
        for entry in entries.iter().filter(|entry| entry.length.get(LE) > 0) {
            let start = self.base.plus(self.shift()).plus(entry.offset.get(LE).into());
            marks.extend([(start, Mark::Data), (start.plus(entry.length.get(LE).into()), Mark::Code)]);
        }
        Ok(())
    }
}
