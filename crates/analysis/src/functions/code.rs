//! A program as its instructions see it: bytes, constants, and the names of addresses.

use std::ops::Range;
use std::sync::Arc;

use memlens_isa::{Content, Machine, Program};
use memlens_model::{
    Address, Arch, Binary, BinaryKind, Contents, FileMemory, Fixup, FixupValue, Mark, Platform, Relocation,
    Role, Section, Symbol, SymbolKind,
};
use rayon::prelude::*;

use super::jump_tables;
use super::linking::Linked;
use super::starts::Starts;
use super::stubs::Stubs;
use crate::flow::Constant;

/// A program's code and what it refers to, shared between threads.
pub struct CodeMap<'a> {
    /// The program's sections.
    pub binary: &'a Binary<'a>,
    /// What they hold, before an object's code is linked.
    pub memory: &'a FileMemory<'a>,
    /// The processor.
    pub machine: &'static Machine,
    /// By address, and at one address the best name first.
    pub(super) symbols: Vec<Symbol<'a>>,
    /// Where each starts, which is quicker to search.
    starts: Starts,
    /// For each, the last address that it or any before it holds.
    reaches: Vec<Address>,
    pub(super) global_pointer: Option<Address>,
    pub(super) return_thunk: Option<Address>,
    marks: Vec<(Address, Mark)>,
    relocations: Vec<Relocation<'a>>,
    linked: Linked<'a>,
    stubs: Stubs,
    /// What Linux keeps among its constants, but sets while it boots.
    set_at_boot: Range<Address>,
    /// Whether variables with initial values have a section of their own.
    has_data_section: bool,
}

/// An address, by the name of what is there or of what it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named<'c> {
    /// The symbol, still mangled.
    pub symbol: &'c str,
    /// How far into it the address is.
    pub offset: u64,
    /// Where the symbol is, unless another file defines it.
    pub defined: Option<Address>,
    /// How the address leads there.
    pub route: Route,
}

/// How an address leads to a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// It is the symbol's.
    Direct,
    /// It is a stub in the PLT, which jumps there.
    Stub,
    /// It is a slot in the GOT, which holds the symbol's address.
    Slot,
}

impl<'a> CodeMap<'a> {
    /// The code of a binary, unless its processor's instructions cannot be decoded.
    pub fn new(
        (binary, memory): (&'a Binary<'a>, &'a FileMemory<'a>),
        mut symbols: Vec<Symbol<'a>>,
        marks: Vec<(Address, Mark)>,
        relocations: Vec<Relocation<'a>>,
    ) -> Option<Self> {
        let machine = Machine::of(binary.target)?;
        let find =
            |name: &str| symbols.iter().find(|symbol| symbol.name == name).map(|symbol| symbol.address);
        let set_at_boot = (binary.kind == BinaryKind::Kernel)
            .then(|| Some(find("__start_ro_after_init")?..find("__end_ro_after_init")?));
        let global_pointer = machine.global_pointer.and_then(|_| find("__global_pointer$"));
        let return_thunk = (binary.kind == BinaryKind::Kernel).then(|| find("__x86_return_thunk")).flatten();
        symbols.retain(|symbol| !binary.section(symbol.section).is_thread_local());
        symbols.par_sort_unstable_by(|a, b| a.address.cmp(&b.address).then_with(|| merit(a).cmp(&merit(b))));
        let linked = Linked::new(binary, machine, &relocations, |address| content_at(&marks, address));
        let (stubs, set_at_boot) = (Stubs::new(binary), set_at_boot.flatten().unwrap_or_default());
        let reaches = symbols.iter().scan(Address(0), |reach, symbol| {
            *reach = Address(reach.0.max(symbol.address.0.saturating_add(symbol.size.saturating_sub(1))));
            Some(*reach)
        });
        Some(Self {
            starts: Starts::new(symbols.iter().map(|symbol| symbol.address).collect()),
            reaches: reaches.collect(),
            binary,
            memory,
            machine,
            symbols,
            global_pointer,
            return_thunk,
            marks,
            relocations,
            linked,
            stubs,
            set_at_boot,
            has_data_section: binary.sections.iter().any(|section| section.role == Role::Data),
        })
    }

    /// The symbols that start at an address, the best name first.
    pub fn symbols_at(&self, address: Address) -> &[Symbol<'a>] {
        let end = self.starts.up_to(address);
        &self.symbols
            [end - self.starts[..end].iter().rev().take_while(|start| **start == address).count()..end]
    }

    /// Every symbol, by address.
    pub fn symbols(&self) -> &[Symbol<'a>] {
        &self.symbols
    }

    /// The symbol with a name, still mangled.
    pub fn symbol_named(&self, name: &str) -> Option<&Symbol<'a>> {
        self.symbols.iter().find(|symbol| symbol.name == name)
    }

    /// What an address is in, or what a stub or a GOT slot there leads to.
    pub fn name(&self, address: Address) -> Option<Named<'_>> {
        if let Some((symbol, offset)) = self.linked.import_at(address) {
            return Some(Named { symbol, offset, defined: None, route: Route::Direct });
        }
        match self.memory.section_at(address).map(|(_, section)| section.role) {
            // An incremental link for Windows sends every call through a jump of its own.
            Some(Role::Stubs)
                if self.binary.target.platform == Platform::Windows
                    && let [0xe9, a, b, c, d, ..] = *self.stored(address) =>
            {
                self.within_symbol(
                    address.plus(5).plus(i64::from(i32::from_le_bytes([a, b, c, d])).cast_unsigned()),
                )
            }
            Some(Role::Stubs) => {
                let through = self.stubs.slot(self, address).and_then(|slot| self.through_slot(slot));
                through
                    .map(|named| Named { route: Route::Stub, ..named })
                    .or_else(|| self.within_symbol(address))
            }
            Some(Role::AddressTable | Role::ThreadDescriptors) | None => self.through_slot(address),
            Some(_) => self.within_symbol(address),
        }
    }

    /// The member of an archive that holds an address.
    pub fn member_at(&self, address: Address) -> Option<Arc<str>> {
        self.memory.section_at(address)?.1.member.clone()
    }

    /// An object's relocations within some of its code. They have been applied to the code's bytes.
    pub fn relocations(&self, code: Range<Address>) -> &[Relocation<'a>] {
        let rest = &self.relocations[self.relocations.partition_point(|each| each.address < code.start)..];
        &rest[..rest.partition_point(|each| each.address < code.end)]
    }

    fn within_symbol(&self, address: Address) -> Option<Named<'_>> {
        /// How many labels inside a function or a variable are looked past.
        const LABELS: usize = 32;
        let before = (0..self.starts.up_to(address)).rev().take(LABELS);
        let mut near =
            before.take_while(|index| self.reaches[*index] >= address).map(|index| &self.symbols[index]);
        // Among constants, the room up to the next symbol also holds jump tables and others that have no name.
        let is_shared = |symbol: &Symbol| {
            symbol.size_is_bound
                && self.binary.kind.is_linked()
                && self.binary.section(symbol.section).role == Role::Constants
                && !symbol.name.starts_with("_ZT")
        };
        let holds = |symbol: &&Symbol| {
            address == symbol.address || address.0 - symbol.address.0 < symbol.size && !is_shared(symbol)
        };
        let nearest = near.find(holds)?;
        let start = nearest.address;
        let best = near.take_while(|symbol| symbol.address == start).filter(holds).last().unwrap_or(nearest);
        Some(Named {
            symbol: &best.name,
            offset: address.0 - start.0,
            defined: Some(start),
            route: Route::Direct,
        })
    }

    fn through_slot(&self, slot: Address) -> Option<Named<'_>> {
        let word = self.binary.target.pointer_size.into();
        let target =
            match (self.fixup(slot, word).map(|fixup| &fixup.value), self.constant(slot, word as u32)) {
                (Some(FixupValue::Import(symbol, offset)), _) => {
                    return Some(Named { symbol, offset: *offset as u64, defined: None, route: Route::Slot });
                }
                (_, Some(Constant::Address(address))) => address,
                (_, Some(Constant::Number(number))) => Address(number),
                _ => return None,
            };
        let even = self
            .within_symbol(crate::abi::code_address(self.binary.target, target))
            .filter(|named| named.offset == 0 && content_at(&self.marks, target) == Content::Thumb);
        even.or_else(|| self.within_symbol(target)).map(|named| Named { route: Route::Slot, ..named })
    }

    fn fixup(&self, address: Address, size: u64) -> Option<&Fixup<'a>> {
        let added = self.linked.slots.binary_search_by_key(&address, |slot| slot.address);
        added
            .ok()
            .map(|index| &self.linked.slots[index])
            .or_else(|| self.memory.fixups(address, size).first())
    }

    /// Whether a section holds no variables. Flags alone do not tell: with lld one list of constructors makes a
    /// firmware's whole `.text` writable, and GNU ld never flags it so, even if a script puts `.data` in it.
    pub fn is_read_only(&self, section: &Section) -> bool {
        if self.has_data_section {
            return !section.permissions.write || section.role == Role::Constants || section.name == ".text";
        }
        let segment = section.segment.map(|index| &self.binary.segments[index]);
        !section.permissions.write && !segment.is_some_and(|segment| segment.permissions.write)
    }

    /// Whether an address is among a function's own bytes, as its literal pools are.
    fn is_in_function(&self, address: Address) -> bool {
        let start = self.within_symbol(address).and_then(|named| named.defined);
        start.is_some_and(|start| self.symbols_at(start).iter().any(|each| each.kind == SymbolKind::Function))
    }

    /// Up to 8 bytes, if they never change once the program is loaded.
    pub fn constant(&self, address: Address, size: u32) -> Option<Constant> {
        let section = self.memory.section_at(address).map(|(_, section)| section);
        let is_fixed = section.is_none_or(|section| {
            self.is_read_only(section)
                || section.role == Role::AddressTable
                || section.permissions.execute && self.is_in_function(address)
        });
        if !is_fixed && !section?.sealed && section?.role != Role::RelocatedConstants
            || self.set_at_boot.contains(&address)
        {
            return None;
        }
        match self.fixup(address, size.into()) {
            Some(Fixup { address: own, size: width, value: FixupValue::Address(target) })
                if (*own, *width) == (address, size.into()) =>
            {
                Some(Constant::Address(*target))
            }
            Some(Fixup { address: own, size: 4, value: FixupValue::FromTable(target) })
                if (*own, size) == (address, 4) =>
            {
                Some(Constant::Number(u64::from(target.0.wrapping_sub(self.linked.table.0) as u32)))
            }
            Some(_) => None,
            None => {
                let number =
                    self.binary.target.endian.number(self.stored(address).get(..size as usize)?) as u64;
                // glibc sets some variables, the stack's guard among them, just before they are sealed.
                (is_fixed || number != 0).then_some(Constant::Number(number))
            }
        }
    }

    /// The bytes from an address to the end of its section.
    fn stored(&self, address: Address) -> &[u8] {
        let Some((_, section)) = self.memory.section_at(address) else { return &[] };
        let linked = self.linked.sections.binary_search_by_key(&section.address, |(start, _)| *start);
        let bytes = match (linked, section.contents) {
            (Ok(index), _) => &self.linked.sections[index].1,
            (_, Contents::Stored(bytes)) => bytes,
            _ => return &[],
        };
        bytes.get((address.0 - section.address.0) as usize..).unwrap_or_default()
    }
}

impl Program for CodeMap<'_> {
    fn bytes_at(&self, address: Address) -> &[u8] {
        let section = self.memory.section_at(address);
        let is_fixed =
            section.is_some_and(|(_, section)| section.permissions.execute || !section.permissions.write);
        if is_fixed { self.stored(address) } else { &[] }
    }

    fn name_at(&self, address: Address) -> Option<&[u8]> {
        match self.name(address) {
            Some(named) => (named.offset == 0).then_some(named.symbol.as_bytes()),
            // Linux's variables for each processor are offsets, outside every section's addresses.
            None => self.symbols_at(address).first().map(|symbol| symbol.name.as_bytes()),
        }
    }

    fn marks(&self, range: Range<Address>) -> Vec<(Address, Content)> {
        let target = self.binary.target;
        if target.platform == Platform::Windows && matches!(target.arch, Arch::X86_64 | Arch::I386) {
            let (bytes, size) = (self.bytes_at(range.start), range.end.offset_from(range.start).unwrap_or(0));
            let base = self.binary.segments.first().map_or(Address(0), |headers| headers.address);
            let tables = jump_tables::first(
                bytes.get(..size as usize).unwrap_or(bytes),
                range.start,
                base,
                target.arch,
            );
            return tables
                .map(|offset| (range.start.plus(offset as u64), Content::Data))
                .into_iter()
                .collect();
        }
        if self.marks.is_empty() {
            return Vec::new();
        }
        let later = &self.marks[self.marks.partition_point(|(address, _)| *address <= range.start)..];
        let inside = later.iter().take_while(|(address, _)| *address < range.end);
        let first = (range.start, content_at(&self.marks, range.start));
        std::iter::once(first).chain(inside.map(|&(address, mark)| (address, content(mark)))).collect()
    }
}

/// Orders the symbols at one address: a function before a label, and `malloc` before `__libc_malloc`.
/// Aliases are most often weak, as `gsignal` is beside `raise`, or of a hidden version, as `cfree` is beside `free`.
fn merit<'s>(symbol: &'s Symbol) -> impl Ord + 's {
    let underscores = symbol.name.bytes().take_while(|byte| *byte == b'_').count();
    (
        symbol.kind == SymbolKind::Label,
        symbol.size == 0,
        !symbol.global,
        underscores,
        symbol.hidden_version,
        symbol.weak,
        &symbol.name,
    )
}

fn content_at(marks: &[(Address, Mark)], address: Address) -> Content {
    let before = &marks[..marks.partition_point(|(start, _)| *start <= address)];
    before.last().map_or(Content::Code, |&(_, mark)| content(mark))
}

fn content(mark: Mark) -> Content {
    match mark {
        Mark::Code => Content::Code,
        Mark::Thumb => Content::Thumb,
        Mark::Data => Content::Data,
    }
}
