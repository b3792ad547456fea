//! One thread's way to read functions: their debug info and their data flow.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use memlens_isa::Program as _;
use memlens_model::{
    Address, Arch, CfaRule, Convention, Function, FunctionEntry, FunctionId, LineTable, Name, Platform,
    Prototype, Symbol, SymbolKind, UnitId,
};

use super::conventions::Signs;
use super::{Around, Functions, Listed};
use crate::flow::{Analyser, Flow};
use crate::{Types, demangle};

type Memo<K, V> = RefCell<foldhash::HashMap<K, Option<V>>>;

/// Reads functions, and keeps the units that it has opened until it is dropped.
pub struct Reader<'f, 'a> {
    /// The functions that it reads.
    pub functions: &'f Functions<'a>,
    types: Option<Types<'a>>,
    analyser: RefCell<Option<Analyser>>,
    latest_lines: RefCell<Option<(UnitId, Rc<LineTable>)>>,
    callees: Memo<FunctionId, Prototype<'a>>,
    conventions: Memo<(Address, bool), Convention>,
}

/// What a function is called, and where it is.
#[derive(Clone, Debug)]
pub struct Heading<'a> {
    /// Its qualified name, or its address if it has none.
    pub name: Name<'a>,
    /// Its symbol, which tells a compiler's clones of one function apart.
    pub symbol: Option<Name<'a>>,
    /// Its code, from the range that it is entered by.
    pub ranges: Vec<Range<Address>>,
    /// Where the debug info describes it.
    pub id: Option<FunctionId>,
    /// What its declaration says.
    pub prototype: Option<Prototype<'a>>,
}

/// A function with all that is known of it.
pub struct Analysed<'f, 'a> {
    /// What it is called, and where it is.
    pub heading: Heading<'a>,
    /// Its scopes and variables, if it has debug info.
    pub body: Option<Function<'a>>,
    /// What its instructions do.
    pub flow: Flow,
    /// The program around it.
    pub around: Around<'f, 'a>,
}

impl<'f, 'a> Reader<'f, 'a> {
    /// Starts with nothing read.
    pub fn new(functions: &'f Functions<'a>) -> Self {
        Self {
            functions,
            types: functions.debug.map(Types::new),
            analyser: RefCell::new(Analyser::new(functions.code.binary.target)),
            latest_lines: RefCell::default(),
            callees: RefCell::default(),
            conventions: RefCell::default(),
        }
    }

    /// One whose data flow is [wary](Analyser::wary).
    pub(crate) fn wary(functions: &'f Functions<'a>) -> Self {
        let analyser = Analyser::new(functions.code.binary.target).map(Analyser::wary);
        Self { analyser: RefCell::new(analyser), ..Self::new(functions) }
    }

    /// The program's types, if it has debug info.
    pub fn types(&self) -> Option<&Types<'a>> {
        self.types.as_ref()
    }

    /// What a function is called, and where it is.
    pub fn heading(&self, function: &Listed) -> Heading<'a> {
        self.heading_from(function, self.describe(function))
    }

    fn heading_from(&self, function: &Listed, described: Option<Described<'_, 'a>>) -> Heading<'a> {
        let symbols = self.functions.code.symbols_at(function.code.start);
        let symbol = described.as_ref().and_then(|each| each.symbol).or(symbols.first());
        let from_symbol = || {
            symbol.map(|symbol| match &symbol.name {
                Name::Borrowed(name) => demangle(name),
                Name::Owned(name) => demangle(name).into_owned().into(),
            })
        };
        let stated = described.as_ref().and_then(|each| each.name.clone());
        let name = match stated {
            // rustc only numbers the `impl` of a trait, but the symbol says what it is for.
            Some(name) if name.contains("{impl#") => from_symbol().or(Some(name)),
            name => name.or_else(from_symbol),
        };
        let mut ranges: Vec<_> =
            std::iter::once(function.code.clone()).chain(function.cold.clone()).collect();
        if let Some(Described { entry, .. }) = &described {
            let is_new =
                |part: &&Range<Address>| function.cold.as_ref().is_none_or(|cold| cold.start != part.start);
            ranges.extend(
                entry
                    .ranges
                    .iter()
                    .filter(|part| !function.code.contains(&part.start))
                    .filter(is_new)
                    .cloned(),
            );
        }
        Heading {
            name: name.unwrap_or_else(|| function.code.start.to_string().into()),
            symbol: symbol.map(|symbol| symbol.name.clone()),
            ranges,
            id: described.as_ref().map(|each| each.entry.id),
            prototype: described.map(|each| each.prototype),
        }
    }

    /// Reads a function and follows its data. There is nothing to follow if the file lacks its bytes.
    pub fn analyse(&self, function: &Listed) -> Option<Analysed<'f, 'a>> {
        let heading = self.heading(function);
        let body = self.body(&heading);
        self.follow(heading, body)
    }

    /// Like [`analyse`](Self::analyse), with the variables that inlined calls have lost altogether.
    pub fn analyse_whole(&self, function: &Listed) -> Option<Analysed<'f, 'a>> {
        let heading = self.heading(function);
        let body = heading.id.and_then(|id| self.types()?.reader().whole_function(id));
        self.follow(heading, body)
    }

    /// Like [`analyse`](Self::analyse) without any debug info, so that no unit is opened.
    pub fn analyse_code(&self, function: &Listed) -> Option<Analysed<'f, 'a>> {
        self.follow(self.heading_from(function, None), None)
    }

    fn body(&self, heading: &Heading) -> Option<Function<'a>> {
        self.types()?.reader().function(heading.id?)
    }

    fn follow(&self, heading: Heading<'a>, body: Option<Function<'a>>) -> Option<Analysed<'f, 'a>> {
        let mut function = self.follow_as_usual(heading, body)?;
        if let Some((own, calls)) = Signs::of(self, &function).and_then(|signs| signs.exceptions()) {
            function.flow.follow_conventions(own, calls, &function.around);
        }
        Some(function)
    }

    /// The convention of the function that starts at an address, if it shows one that is not the platform's.
    pub(super) fn unusual_convention(&self, start: Address, with_debug_info: bool) -> Option<Convention> {
        let read = || {
            let callee = self.functions.at(start).filter(|callee| callee.code.start == start)?;
            let described = with_debug_info.then(|| self.describe(callee)).flatten();
            let heading = self.heading_from(callee, described);
            let body = self.body(&heading);
            let function = self.follow_as_usual(heading, body)?;
            Some(Signs::of(self, &function)?.own())
                .filter(|own| Some(*own) != self.functions.code.machine.convention)
        };
        *self.conventions.borrow_mut().entry((start, with_debug_info)).or_insert_with(read)
    }

    fn follow_as_usual(
        &self,
        mut heading: Heading<'a>,
        body: Option<Function<'a>>,
    ) -> Option<Analysed<'f, 'a>> {
        let around = Around::new(self.functions, &heading.ranges);
        let flow = self.analyser.borrow_mut().as_mut()?.analyse(&heading.ranges, &around);
        if let Some(end) = self.zero_padding(&heading.ranges[0], &flow) {
            heading.ranges[0].end = end;
            return self.follow_as_usual(heading, body);
        }
        (!flow.instructions().is_empty()).then_some(Analysed { heading, body, flow, around })
    }

    /// Where the zeros start with which a Mach-O linker fills the room up to the next function.
    /// Symbols there state no sizes, and on x86-64 zeros read as `add [rax], al`.
    fn zero_padding(&self, range: &Range<Address>, flow: &Flow) -> Option<Address> {
        let code = &self.functions.code;
        if (code.binary.target.platform, code.binary.target.arch) != (Platform::Apple, Arch::X86_64) {
            return None;
        }
        let bytes = code.bytes_at(range.start).get(..range.end.offset_from(range.start)? as usize)?;
        let zeros = range.start.plus(bytes.iter().rposition(|&byte| byte != 0)? as u64 + 1);
        // The last instruction may end in zeros itself.
        let own = &flow.instructions()[flow.instructions_in(range)];
        own.iter().map(|each| each.address).find(|start| (zeros..range.end).contains(start))
    }

    /// What the declaration of a function says, which is remembered for its next call.
    pub(crate) fn callee_prototype(&self, callee: FunctionId) -> Option<Prototype<'a>> {
        let read = || self.types()?.reader().prototype(callee);
        self.callees.borrow_mut().entry(callee).or_insert_with(read).clone()
    }

    /// The source lines of a function's unit.
    pub fn lines(&self, function: &Listed) -> Option<Rc<LineTable>> {
        let (unit, types) = (function.unit?, self.types()?);
        let mut latest = self.latest_lines.borrow_mut();
        latest.take_if(|(known, _)| *known != unit);
        Some(Rc::clone(&latest.get_or_insert_with(|| (unit, Rc::new(types.reader().lines(unit)))).1))
    }

    /// The debug info of the function at an address. Where a linker has folded several into one, it is
    /// that of the one whose symbol is the best.
    fn describe(&self, function: &Listed) -> Option<Described<'_, 'a>> {
        let symbols = self.functions.code.symbols_at(function.code.start);
        let reader = self.types()?.reader();
        let entries = reader.functions(function.unit?);
        let rest = &entries[entries.partition_point(|entry| entry.ranges[0].start < function.code.start)..];
        let here = rest.iter().take_while(|entry| entry.ranges[0].start == function.code.start);
        let described = here.filter_map(|entry| {
            let (prototype, name) = (reader.prototype(entry.id)?, reader.function_name(entry.id));
            let is_own = |symbol: &Symbol| {
                symbol.kind == SymbolKind::Function
                    && (prototype.symbol.as_ref() == Some(&symbol.name)
                        || name == Some(demangle(&symbol.name)))
            };
            let place = if symbols.len() == 1 && function.code.start.0 != 0 {
                Some(0)
            } else {
                symbols.iter().position(is_own)
            };
            Some((place, Described { entry, symbol: place.map(|place| &symbols[place]), prototype, name }))
        });
        // Discarded functions all claim address 0.
        let real = described.filter(|(place, each)| {
            function.code.start.0 != 0 || place.is_some() && each.entry.ranges[0] == function.code
        });
        real.min_by_key(|(place, _)| place.unwrap_or(usize::MAX)).map(|(_, described)| described)
    }
}

struct Described<'r, 'a> {
    entry: &'r FunctionEntry,
    symbol: Option<&'r Symbol<'a>>,
    prototype: Prototype<'a>,
    name: Option<Name<'a>>,
}

impl Analysed<'_, '_> {
    /// Whether it is only a part of some function, as a `.cold` part is once its symbol has been stripped:
    /// the unwind table says that a frame is already there at its start.
    pub fn is_fragment(&self) -> bool {
        let (machine, start) = (self.flow.machine(), self.heading.ranges[0].start);
        let is_entry = |rule| {
            matches!(rule, CfaRule::Offset(register, offset)
                if machine.register_of_dwarf(register.0) == Some(machine.stack_pointer) && offset <= machine.entry_depth())
        };
        self.body.is_none()
            && self.heading.symbol.as_ref().is_none_or(|symbol| symbol.contains(".cold"))
            && self
                .around
                .unwinding(start)
                .and_then(|table| table.cfa_at(start))
                .is_some_and(|rule| !is_entry(rule))
    }
}
