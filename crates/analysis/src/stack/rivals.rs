//! Every table that an index which nothing limits may be meant for.
//!
//! Compilers fold the `k` of `table[n - k]` into the address, which may then be the start of another table, at
//! any distance. So each variable of the file is a rival, until something rules it out:
//!
//! | Evidence | Rules out |
//! |---|---|
//! | The index's width | What the address cannot reach |
//! | gcc's list of what a C unit defines and declares | What the function's source cannot name |
//! | A variable's type | What has no array, and what is writable but has no array of the right pointers |
//! | A constant's bytes | The words that are no such pointers |
//!
//! If a writable rival remains, the call's targets are not known.

use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use memlens_isa::{Control, Destination};
use memlens_model::{
    Address, Compiler, Language, Producer, Role, Section, StaticPlace, SymbolKind, TypeId, TypeKind, UnitId,
};

use super::arrays::{Item, Strided, Use, extent};
use super::vectors::is_vectors;
use crate::Types;
use crate::flow::Flow;
use crate::functions::{CodeMap, Functions, Listed, Reader};
use crate::operands::Globals;

/// How many words of constants are read for one call.
const MOST_WORDS: usize = 1 << 16;

/// How many variables of a linker's list are walked in search of its label.
const LONGEST_LIST: usize = 64;

/// The tables that gcc makes for itself, and does not describe.
const COMPILER_MADE: [&str; 3] = ["CSWTCH.", "C.", "__compound_literal."];

/// What the search needs of the whole file.
pub(super) struct Rivals<'f, 'a> {
    functions: &'f Functions<'a>,
    globals: &'f Globals<'a>,
    vectors: Option<Range<Address>>,
    names: OnceLock<Names>,
}

struct Names {
    /// The places of each name's variables and labels among the symbols.
    variables: HashMap<String, Vec<usize>>,
    compiler_made: Vec<Range<Address>>,
}

/// Bytes that may be the table.
struct Rival {
    bytes: Range<Address>,
    ty: Option<TypeId>,
    /// Whether it is one element of an array that the linker has put together.
    is_listed: bool,
}

impl<'f, 'a> Rivals<'f, 'a> {
    pub fn new(
        functions: &'f Functions<'a>,
        globals: &'f Globals<'a>,
        vectors: Option<Range<Address>>,
    ) -> Self {
        Self { functions, globals, vectors, names: OnceLock::new() }
    }

    fn names(&self) -> &Names {
        self.names.get_or_init(|| {
            let mut names = Names { variables: HashMap::default(), compiler_made: Vec::new() };
            let symbols = self.functions.code.symbols().iter().enumerate();
            for (index, symbol) in symbols.filter(|(_, each)| each.kind != SymbolKind::Function) {
                names.variables.entry(symbol.name.to_string()).or_default().push(index);
                if COMPILER_MADE.iter().any(|start| symbol.name.starts_with(start)) {
                    names.compiler_made.extend(extent(symbol));
                }
            }
            names
        })
    }

    /// Every variable that starts before `reach` ends, and the constants between them, which have no symbols.
    fn all(&self, reach: &Range<Address>) -> impl Iterator<Item = Rival> {
        let code = &self.functions.code;
        let symbols = &code.symbols()[..code.symbols().partition_point(|symbol| symbol.address < reach.end)];
        let variables = symbols.iter().filter(|symbol| !symbol.name.starts_with("_ZT")).filter_map(extent);
        let variables = variables.filter(|bytes| bytes.end > reach.start).map(|bytes| Rival {
            // Of aliases with different types, any may be the one that is used.
            ty: Some(self.globals.types_at(bytes.start).collect::<Vec<_>>())
                .filter(|all| all.len() == 1)
                .map(|all| all[0]),
            is_listed: self.is_listed(&bytes),
            bytes,
        });
        let sections = code.binary.sections.iter().filter(|section| is_constant(code, section));
        let between = sections.flat_map(|section| self.unnamed(section));
        variables.chain(between.map(|bytes| Rival { bytes, ty: None, is_listed: false }))
    }

    /// The parts of a section that no symbol's size covers.
    fn unnamed(&self, section: &Section) -> Vec<Range<Address>> {
        let symbols = self.functions.code.symbols();
        let rest = &symbols[symbols.partition_point(|symbol| symbol.address < section.address)..];
        let (mut covered, mut parts) = (section.address, Vec::new());
        for symbol in rest.iter().take_while(|symbol| symbol.address < section.end()) {
            parts.extend((covered < symbol.address).then_some(covered..symbol.address));
            covered = covered.max(Address(symbol.address.0.saturating_add(symbol.size)));
        }
        parts.push(covered..section.end());
        parts
    }

    /// Whether variables of one size lead from a label to this one, and from a writable one on to another label.
    fn is_listed(&self, bytes: &Range<Address>) -> bool {
        let (code, size) = (&self.functions.code, bytes.end.0 - bytes.start.0);
        let has_element = |start: &Address| code.symbols_at(*start).iter().any(|symbol| symbol.size == size);
        let is_label =
            |at: Address| code.symbols_at(at).iter().any(|symbol| symbol.kind == SymbolKind::Label);
        let meets_label =
            |mut places: Vec<Address>| places.len() == LONGEST_LIST || places.drain(..).any(is_label);
        let before = |start: &Address| start.0.checked_sub(size).map(Address).filter(has_element);
        let after = |end: &Address| has_element(end).then(|| end.plus(size));
        let is_fixed =
            code.memory.section_at(bytes.start).is_some_and(|(_, section)| is_constant(code, section));
        meets_label(std::iter::successors(Some(bytes.start), before).take(LONGEST_LIST).collect())
            && (is_fixed
                || meets_label(std::iter::successors(Some(bytes.end), after).take(LONGEST_LIST).collect()))
    }

    /// Whether a place is in a table that is there for the processor or the loader.
    fn is_system(&self, place: Address) -> bool {
        self.vectors.as_ref().is_some_and(|vectors| vectors.contains(&place))
            || self.functions.code.memory.section_at(place).is_none_or(|(_, section)| {
                use Role::*;
                matches!(section.role, Constructors | AddressTable | Stubs | Unwinding | Linking | Notes)
                    || is_vectors(&section.name) && !section.name.trim_start_matches('.').contains('.')
            })
    }
}

fn is_constant(code: &CodeMap, section: &Section) -> bool {
    code.is_read_only(section) || section.sealed || section.role == Role::RelocatedConstants
}

/// A function that reads a table.
pub(super) struct Caller<'s, 'f, 'a> {
    pub rivals: &'s Rivals<'s, 'a>,
    pub reader: &'s Reader<'f, 'a>,
    pub function: &'f Listed,
    pub flow: &'s Flow,
}

/// All that the rivals of a table depend on in its caller: whether it uses foreign data, and the unit that lists
/// what it can name.
pub(super) type Outlook = (bool, Option<UnitId>);

impl Caller<'_, '_, '_> {
    pub fn outlook(&self) -> Outlook {
        (self.uses_foreign_data(), self.unit_of_gcc())
    }

    /// The function's unit, if gcc compiled it from C.
    fn unit_of_gcc(&self) -> Option<UnitId> {
        let unit = self.function.unit?;
        let producer = self.reader.heading(self.function).prototype?.producer;
        (producer == Producer { language: Language::C, compiler: Compiler::Gcc }).then_some(unit)
    }

    /// The entries outside the `apparent` array that a read may get a pointer from, if they are all constant.
    /// `indexes` is what may be added to the origin.
    pub fn places(
        &self,
        strided: Strided,
        indexes: Option<RangeInclusive<i128>>,
        apparent: &Range<Address>,
        usage: Use,
    ) -> Option<Vec<Address>> {
        let functions = self.reader.functions;
        let (code, word) = (&functions.code, functions.code.binary.target.pointer_size);
        if self.uses_foreign_data() {
            return None;
        }
        let reach = reach(strided.origin, indexes, word);
        let (mut named, mut all);
        let rivals: &mut dyn Iterator<Item = Rival> = match self.named_by_unit(apparent, usage) {
            Some(list) => {
                named = list.into_iter();
                &mut named
            }
            None => {
                all = self.rivals.all(&reach);
                &mut all
            }
        };
        let (mut places, mut words) = (Vec::new(), 0..MOST_WORDS);
        for rival in rivals {
            let bytes = rival.bytes.start.max(reach.start)..rival.bytes.end.min(reach.end);
            let mut own = strided.within(&bytes).filter(|place| !apparent.contains(place)).peekable();
            let Some(&first) = own.peek() else { continue };
            let is_fixed =
                code.memory.section_at(first).is_some_and(|(_, section)| is_constant(code, section));
            let may_hold = |is_fixed| match rival.ty.zip(self.reader.types()) {
                Some((ty, types)) => may_hold(types, ty, rival.is_listed, usage, is_fixed),
                None => rival.bytes.end.0 - rival.bytes.start.0 >= 2 * u64::from(word),
            };
            if self.rivals.is_system(first) && self.rivals.is_system(Address(bytes.end.0 - 1))
                || !may_hold(is_fixed)
            {
                continue;
            }
            if !is_fixed {
                return None;
            }
            for place in own
                .filter(|&place| !self.rivals.is_system(place) && place.plus(word.into()) <= rival.bytes.end)
            {
                words.next()?;
                match Item::at(code, place, word.into()) {
                    Some(item) => places.extend(item.suits(functions, usage).then_some(place)),
                    None if may_hold(false) => return None,
                    None => {}
                }
            }
        }
        Some(places)
    }

    /// Whether an object's function refers to another file's data, which has no place yet.
    fn uses_foreign_data(&self) -> bool {
        let (code, flow) = (&self.reader.functions.code, self.flow);
        !code.binary.kind.is_linked()
            && flow.instructions().iter().any(|each| {
                let is_direct = matches!(
                    each.control,
                    Control::Branch(..)
                        | Control::Call(Destination::Direct(_))
                        | Control::Jump(Destination::Direct(_))
                );
                !is_direct
                    && code.relocations(each.address..each.end()).iter().any(|each| each.defined.is_none())
            })
    }

    /// All that the function's source can name, if the debug info lists that. gcc's does for C, unless it is
    /// too brief to give the `apparent` array a type, or several sources were optimised as one.
    fn named_by_unit(&self, apparent: &Range<Address>, usage: Use) -> Option<Vec<Rival>> {
        let (code, types, unit) = (&self.reader.functions.code, self.reader.types()?, self.unit_of_gcc()?);
        if types.reader().unit_file(unit)?.ends_with("<artificial>") {
            return None;
        }
        let (names, (defined, declared)) = (self.rivals.names(), types.reader().unit_statics(unit));
        let mut rivals = Vec::new();
        for variable in defined {
            let StaticPlace::Address(start) = variable.place else { continue };
            // A flexible array makes a variable larger than its type.
            let sizes = code.symbols_at(start).iter().filter_map(extent).map(|bytes| bytes.end);
            let end = sizes
                .chain(types.size(variable.ty).map(|size| Address(start.0.saturating_add(size))))
                .max()?;
            rivals.push(Rival { bytes: start..end, ty: Some(variable.ty), is_listed: false });
        }
        // The source cannot index what has an incomplete type.
        let is_complete = |ty| !matches!(types.unaliased(ty).1, TypeKind::Declared(_));
        for variable in
            declared.iter().filter(|each| is_complete(each.ty) && may_hold(types, each.ty, true, usage, true))
        {
            for &index in names.variables.get(&*variable.symbol).into_iter().flatten() {
                let symbol = &code.symbols()[index];
                let section = code.binary.section(symbol.section);
                let bytes = extent(symbol);
                let is_listed = bytes.is_none();
                let bytes = bytes.unwrap_or(section.address..section.end());
                rivals.push(Rival { bytes, ty: Some(variable.ty), is_listed });
            }
        }
        let is_apparent = |rival: &Rival| {
            rival.bytes.contains(&apparent.start)
                && rival
                    .ty
                    .is_some_and(|ty| !matches!(types.peel(ty).1.kind, TypeKind::Void | TypeKind::Unknown))
        };
        rivals.iter().any(is_apparent).then_some(())?;
        rivals.extend(names.compiler_made.iter().map(|bytes| Rival {
            bytes: bytes.clone(),
            ty: None,
            is_listed: false,
        }));
        Some(rivals)
    }
}

/// The addresses that an origin plus some indexes can be.
fn reach(origin: Address, indexes: Option<RangeInclusive<i128>>, word: u8) -> Range<Address> {
    let last = u64::MAX >> (64 - 8 * u32::from(word.clamp(1, 8)));
    let end =
        |index: &i128| u64::try_from(index.checked_add(origin.0.into())?).ok().filter(|&end| end < last);
    let within =
        indexes.and_then(|indexes| Some(Address(end(indexes.start())?)..Address(end(indexes.end())? + 1)));
    within.unwrap_or(Address(0)..Address(last))
}

/// Whether a type has an array that may hold pointers for a use. A constant one may hold them as any pointers or
/// as numbers, since its bytes can be looked at.
fn may_hold(types: &Types<'_>, ty: TypeId, is_element: bool, usage: Use, is_constant: bool) -> bool {
    let (mut open, mut seen) = (vec![(ty, is_element)], HashSet::default());
    while let Some((ty, is_element)) = open.pop() {
        let (id, ty) = types.peel(ty);
        let holds = match ty.kind {
            _ if !seen.insert((id, is_element)) => false,
            TypeKind::Array { element, .. } => {
                open.push((element, true));
                false
            }
            TypeKind::Record(_) | TypeKind::Declared(Some(_)) => {
                let Some(layout) = types.layout(id) else { return true };
                let fields = layout.fields.iter().chain(layout.variants.iter().flat_map(|each| &each.fields));
                let parts = fields.map(|field| field.ty).chain(layout.bases.iter().map(|base| base.ty));
                open.extend(parts.map(|part| (part, is_element)));
                false
            }
            TypeKind::Pointer { target, .. } => {
                let suits = match types.unaliased(target).1 {
                    TypeKind::Function => usage == Use::Function,
                    TypeKind::Scalar(_) | TypeKind::Enum { .. } | TypeKind::Void => false,
                    _ => usage == Use::Pointer,
                };
                is_element && (is_constant || suits)
            }
            TypeKind::MemberPointer { .. } => is_element && usage == Use::Function,
            TypeKind::Scalar(_) => {
                is_element && is_constant && types.size(id) == Some(types.target().pointer_size.into())
            }
            TypeKind::Enum { .. } | TypeKind::Declared(None) | TypeKind::Function => false,
            TypeKind::Void | TypeKind::Unknown | TypeKind::Alias(_) | TypeKind::Qualified(..) => true,
        };
        if holds {
            return true;
        }
    }
    false
}
