//! The arrays of a file that symbols and labels mark out, and the constants in them.

use std::ops::Range;

use memlens_model::{Address, FixupValue, Memory, Role, Symbol, SymbolKind};

use super::body::Key;
use crate::flow::Constant;
use crate::functions::{CodeMap, Functions, Route};

/// How many numbers a value may have.
pub(super) const MOST_ITEMS: usize = 1 << 14;

/// How many symbols before an address are looked at.
const MOST_SYMBOLS: usize = 200;

/// What a value is used as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// It is called.
    Function,
    /// Something is read through it.
    Pointer,
    /// It is computed with.
    Number,
}

/// A number, or an address that only the loader knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Item<'f> {
    Number(u64),
    Import(&'f str),
}

impl<'f> Item<'f> {
    /// The `size` bytes at an address, if they never change once the program is loaded.
    pub fn at(code: &'f CodeMap, address: Address, size: u32) -> Option<Self> {
        match code.constant(address, size) {
            Some(Constant::Number(number) | Constant::Address(Address(number))) => {
                return Some(Self::Number(number));
            }
            None if size != code.binary.target.pointer_size.into() => return None,
            None => {}
        }
        let section = code.memory.section_at(address).map(|(_, section)| section);
        let Some(section) =
            section.filter(|section| !matches!(section.role, Role::AddressTable | Role::ThreadDescriptors))
        else {
            let named = code.name(address).filter(|named| named.route == Route::Slot && named.offset == 0)?;
            return named.defined.is_none().then_some(Self::Import(named.symbol));
        };
        // Lists of constructors are writable only for the loader's sake.
        if !section.sealed && !matches!(section.role, Role::Constructors | Role::RelocatedConstants) {
            return None;
        }
        if let [fixup] = code.memory.fixups(address, size.into())
            && let FixupValue::Import(symbol, 0) = &fixup.value
        {
            return Some(Self::Import(symbol));
        }
        let word = &mut [0; 8][..size as usize];
        let is_table = section.role != Role::Data && code.memory.read(address.0, word);
        is_table.then(|| Self::Number(code.binary.target.endian.number(word) as u64))
    }

    /// Whether a correct program can use it so.
    pub fn suits(self, functions: &'f Functions, usage: Use) -> bool {
        let code = &functions.code;
        match (usage, self) {
            (Use::Number, _) | (_, Self::Import(_)) => true,
            (_, Self::Number(0)) => false,
            (Use::Pointer, Self::Number(number)) => code.memory.section_at(Address(number)).is_some(),
            (Use::Function, _) => Key::of(functions, self).is_some_and(|key| {
                key.address().is_none_or(|start| {
                    functions.at(start).is_some_and(|function| function.code.start == start)
                        || code.symbols_at(start).iter().any(|symbol| symbol.kind != SymbolKind::Data)
                })
            }),
        }
    }

    pub fn number(self) -> Option<u64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

/// The addresses that are a multiple of `stride` from `origin`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Strided {
    pub origin: Address,
    pub stride: u64,
}

impl Strided {
    /// Those among some bytes.
    pub fn within(self, bytes: &Range<Address>) -> impl Iterator<Item = Address> + use<> {
        let skipped = (i128::from(self.origin.0) - i128::from(bytes.start.0)).rem_euclid(self.stride.into());
        (bytes.start.0.saturating_add(skipped as u64)..bytes.end.0).step_by(self.stride as usize).map(Address)
    }

    /// The same, unless they are too many.
    pub fn few_within(self, bytes: &Range<Address>) -> Option<Vec<Address>> {
        let places: Vec<_> = self.within(bytes).take(MOST_ITEMS + 1).collect();
        (places.len() <= MOST_ITEMS).then_some(places)
    }
}

/// The array that holds `place` and has room for two elements: a variable, or what the linker lists between two
/// labels, if `place` is in its first two elements.
pub(super) fn array_at(code: &CodeMap, place: Address, element: u64) -> Option<Range<Address>> {
    let symbols = code.symbols();
    let before = &symbols[..symbols.partition_point(|symbol| symbol.address <= place)];
    let arrays = before.iter().rev().take(MOST_SYMBOLS).filter_map(|symbol| match symbol.kind {
        SymbolKind::Data if symbol.size / 2 >= element => extent(symbol),
        SymbolKind::Label if (place.0 - symbol.address.0) / 2 < element => list_from(code, symbol),
        _ => None,
    });
    arrays.filter(|array| array.contains(&place)).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// What lies between a label and the one that is named as its end.
pub(super) fn list_from(code: &CodeMap, label: &Symbol) -> Option<Range<Address>> {
    let name = match label.name.strip_prefix("__start_") {
        Some(section) => format!("__stop_{section}"),
        None => format!("{}_end", label.name.strip_suffix("_start")?),
    };
    Some(label.address..code.symbol_named(&name)?.address)
}

/// The bytes of a variable.
pub(super) fn extent(symbol: &Symbol) -> Option<Range<Address>> {
    let end = Address(symbol.address.0.checked_add(symbol.size)?);
    (symbol.kind == SymbolKind::Data && symbol.size > 0).then_some(symbol.address..end)
}
