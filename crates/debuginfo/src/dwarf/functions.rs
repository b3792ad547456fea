//! The functions of a unit, and what their declarations say.

use memlens_model::{
    Address, CodeReader, Convention, Declaration, Enclosure, Enclosures, ExternalVariable, Function,
    FunctionEntry, FunctionId, LineTable, Name, Parameter, Prototype, ScopeId, StaticVariable, TypeId,
    UnitId,
};

use super::entry::{Die, Entry};
use super::session::Session;
use super::unit::Unit;
use super::{files, lookup, scopes};

impl Die {
    pub fn function_id(self) -> FunctionId {
        FunctionId(self.id().0)
    }
}

impl<'s> Session<'_, 's> {
    pub fn function_entry(&self, id: FunctionId) -> Option<Entry<'_, 's>> {
        self.entry(Die::from_id(TypeId(id.0)).0)
    }

    /// The type of a function's result or of a variable, which may be left to its origin.
    pub fn type_through_origins<'u>(&'u self, entry: Entry<'u, 's>) -> Option<TypeId> {
        self.origins(entry).find(|origin| origin.has(gimli::DW_AT_type)).map(|origin| origin.type_id())
    }

    /// The entry that lists a function's parameters and variables as the source has them.
    pub fn abstract_entry<'u>(&'u self, entry: Entry<'u, 's>) -> Entry<'u, 's> {
        self.origins(entry).find(|origin| !origin.has(gimli::DW_AT_abstract_origin)).unwrap_or(entry)
    }

    /// The unit of the source that defines a function or a static. Link-time optimisation places it in another.
    pub fn source_unit<'u>(&'u self, entry: Entry<'u, 's>) -> UnitId {
        let source = self.abstract_entry(entry).unit;
        let is_shared = || source.root().is_some_and(|root| root.tag() == gimli::DW_TAG_partial_unit);
        UnitId(if source.index == entry.unit.index || is_shared() { entry.unit.index } else { source.index })
    }
}

impl<'a, 's: 'a> CodeReader<'a> for Session<'_, 's> {
    fn functions(&self, UnitId(index): UnitId) -> &[FunctionEntry] {
        let Some(slot) = self.dwarf.units.get(index as usize) else { return &[] };
        slot.functions.get_or_init(|| self.unit(index as usize).map(with_code).unwrap_or_default())
    }

    fn function(&self, id: FunctionId) -> Option<Function<'a>> {
        Some(scopes::read(self, self.function_entry(id)?))
    }

    fn function_name(&self, id: FunctionId) -> Option<Name<'a>> {
        // The unit that link-time optimisation makes need not be in the function's language.
        self.qualified_name(self.abstract_entry(self.function_entry(id)?))
    }

    fn prototype(&self, id: FunctionId) -> Option<Prototype<'a>> {
        let entry = self.function_entry(id)?;
        let origins = self.origins(entry);
        let source = self.abstract_entry(entry);
        let flag = |name| origins.clone().any(|origin| origin.flag(name));
        let symbol = |origin: Entry<'_, 's>| {
            origin.text(gimli::DW_AT_linkage_name).or_else(|| origin.text(gimli::DW_AT_MIPS_linkage_name))
        };
        let mut prototype = Prototype {
            symbol: origins.clone().find_map(symbol),
            declared: files::declared(origins.clone()),
            producer: source.unit.producer,
            result: self.type_through_origins(entry).unwrap_or(TypeId::VOID),
            parameters: Vec::new(),
            variadic: false,
            no_return: flag(gimli::DW_AT_noreturn),
            artificial: flag(gimli::DW_AT_artificial),
            convention: origins
                .clone()
                .find_map(|origin| origin.number(gimli::DW_AT_calling_convention))
                .and_then(convention),
        };
        for child in unpacked_children(source) {
            match child.tag() {
                gimli::DW_TAG_formal_parameter => prototype.parameters.push(Parameter {
                    name: self.own_name(child),
                    ty: self.type_through_origins(child).unwrap_or(TypeId::UNKNOWN),
                }),
                gimli::DW_TAG_unspecified_parameters => prototype.variadic = true,
                _ => {}
            }
        }
        Some(prototype)
    }

    fn inlinings(&self, unit: UnitId) -> Vec<(FunctionId, FunctionId)> {
        let mut pairs = Vec::new();
        for caller in self.functions(unit) {
            if let Some(entry) = self.function_entry(caller.id) {
                scopes::each_inlined(self, entry, |callee| pairs.push((callee.function_id(), caller.id)));
            }
        }
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }

    fn lines(&self, unit: UnitId) -> LineTable {
        self.unit(unit.0 as usize).map(Unit::line_table).unwrap_or_default()
    }

    fn unit_statics(&self, unit: UnitId) -> (Vec<StaticVariable<'a>>, Vec<ExternalVariable<'a>>) {
        self.unit(unit.0 as usize).map(|unit| super::statics::with_externals(self, unit)).unwrap_or_default()
    }

    fn unit_file(&self, unit: UnitId) -> Option<Name<'a>> {
        self.unit(unit.0 as usize)?.name()
    }

    fn declaring_units(&self) -> Vec<UnitId> {
        (0..).zip(&self.dwarf.units).filter(|(_, slot)| slot.listed).map(|(index, _)| UnitId(index)).collect()
    }

    fn enclosures(&self, id: FunctionId, scope: ScopeId) -> Option<Enclosures> {
        lookup::enclosures(self, self.function_entry(id)?, scope)
    }

    fn declarations(&self, unit: UnitId, enclosure: &Enclosure, name: &str) -> Vec<Declaration<'a>> {
        lookup::declarations(self, unit, enclosure, name)
    }
}

/// What a code says, unless the integer arguments are where the platform usually has them.
fn convention(code: u64) -> Option<Convention> {
    const LLVM_WIN64: u64 = 0xc1;
    const LLVM_X86_64_SYSV: u64 = 0xc2;
    const LLVM_AAPCS: u64 = 0xc3;
    const LLVM_AAPCS_VFP: u64 = 0xc4;
    match code {
        LLVM_WIN64 => Some(Convention::Microsoft),
        LLVM_X86_64_SYSV => Some(Convention::SystemV),
        LLVM_AAPCS | LLVM_AAPCS_VFP => None,
        _ => (code > gimli::DW_CC_program.0.into()).then_some(Convention::Other),
    }
}

/// An entry's children, with the parameters of g++'s packs in the packs' places.
pub fn unpacked_children<'u, 's>(entry: Entry<'u, 's>) -> impl Iterator<Item = Entry<'u, 's>> {
    entry.children().flat_map(|child| {
        let is_pack = child.tag() == gimli::DW_TAG_GNU_formal_parameter_pack;
        std::iter::once(child).chain(is_pack.then(|| child.children()).into_iter().flatten())
    })
}

/// The `wanted` names of the functions that a unit defines.
pub fn defined<'u, 's>(
    session: &'u Session<'_, 's>,
    unit: &'u Unit<'u, 's>,
    wanted: &dyn Fn(&str) -> bool,
) -> Vec<Name<'s>> {
    let mut names = Vec::new();
    unit.declarations(|entry| {
        if entry.tag() == gimli::DW_TAG_subprogram && !entry.flag(gimli::DW_AT_declaration) {
            let name = session.origins(entry).find_map(|origin| origin.text(gimli::DW_AT_name));
            names.extend(name.filter(|name| wanted(name)));
        }
    });
    names
}

fn with_code(unit: &Unit<'_, '_>) -> Vec<FunctionEntry> {
    let mut functions = Vec::new();
    unit.declarations(|entry| {
        if entry.tag() != gimli::DW_TAG_subprogram
            || !entry.has(gimli::DW_AT_low_pc) && !entry.has(gimli::DW_AT_ranges)
        {
            return;
        }
        let mut ranges = entry.ranges();
        // Where none is named, compilers list the range with the entry first.
        let named = entry.address(gimli::DW_AT_entry_pc).map(Address);
        if let Some(index) = ranges.iter().position(|range| Some(range.start) == named) {
            ranges.swap(0, index);
        }
        if !ranges.is_empty() {
            functions.push(FunctionEntry { id: entry.die().function_id(), ranges });
        }
    });
    functions.sort_by_key(|function| function.ranges[0].start);
    functions.shrink_to_fit();
    functions
}
