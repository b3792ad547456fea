//! Every number that a value can be, where constants of the file decide that.
//!
//! A value is a sum of atoms, so its numbers are all sums of theirs. An index has those that a comparison
//! or a mask leaves it. An index that nothing limits is taken to stay within its array. Which array that
//! is cannot be told, as `table[n - 2]` counts from whatever lies before `table`. So the address must count
//! from some array's first element, and the value is worked out again for each like table around: see `rivals`.

use std::collections::BTreeMap;
use std::ops::Range;

use memlens_isa::Operator;
use memlens_model::{Address, Arch, FixupValue, Memory, Role, Symbol, SymbolKind};

use crate::flow::{Atom, Constant, Flow, Load, Node, Value, gcd};
use crate::functions::{CodeMap, Route};

/// How many numbers a value may have, and how many atoms one question may look at.
const MOST_ITEMS: usize = 1 << 14;
const FUEL: u32 = 200;

/// Nothing is mapped below this address, so a member there is that of a null pointer.
const NULL_PAGE: u64 = 0x1000;

/// The largest `k` of a `table[n - k]` or a `table[n + k]` that is allowed for.
const MOST_OFFSET: u64 = 4096;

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

    fn number(self) -> Option<u64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

pub(super) struct Evaluator<'s, 'f, 'a> {
    code: &'f CodeMap<'a>,
    flow: &'s Flow,
    /// The joins that are being evaluated.
    open: Vec<Atom>,
    fuel: u32,
    /// An entry of the last table that was read.
    pub table: Option<Address>,
    /// The entry of a table from which each item was read.
    entries: BTreeMap<Item<'f>, Address>,
    /// The arrays whose indexes nothing limits.
    unchecked: Vec<Indexed>,
    /// What is read in place of the array that an origin is in.
    substitute: Option<Indexed>,
}

/// The places in an array that are a multiple of `stride` from `origin`.
#[derive(Clone, PartialEq, Eq)]
struct Indexed {
    origin: Address,
    stride: u64,
    array: Range<Address>,
}

impl Indexed {
    fn places(&self) -> Option<impl Iterator<Item = u64> + use<>> {
        let (start, end) = (self.array.start.0, self.array.end.0);
        let skipped = (i128::from(self.origin.0) - i128::from(start)).rem_euclid(self.stride.into());
        let first = start.checked_add(skipped as u64)?;
        let is_small = end.saturating_sub(first) / self.stride <= MOST_ITEMS as u64;
        is_small.then(|| (first..end).step_by(self.stride as usize))
    }
}

/// What an entry of a table points at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pointee {
    Nothing,
    Function,
    Data,
}

impl<'s, 'f, 'a> Evaluator<'s, 'f, 'a> {
    pub fn new(code: &'f CodeMap<'a>, flow: &'s Flow) -> Self {
        Self {
            code,
            flow,
            open: Vec::new(),
            fuel: FUEL,
            table: None,
            entries: BTreeMap::new(),
            unchecked: Vec::new(),
            substitute: None,
        }
    }

    /// An entry of the table that gave an item.
    pub fn table_of(&self, item: Item<'f>) -> Option<Address> {
        self.entries.get(&item).copied().or(self.table)
    }

    /// All that a value can be, or `None` if that is not proved.
    pub fn items(&mut self, value: Value) -> Option<Vec<Item<'f>>> {
        let values = self.flow.values();
        let value = values.resolved(value);
        let mut items = match values.atom(value).filter(|_| value.constant == 0) {
            Some(atom) => self.of_atom(atom)?,
            None => self.sums(value, None)?.into_iter().map(Item::Number).collect(),
        };
        items.sort_unstable();
        items.dedup();
        (items.len() <= MOST_ITEMS).then_some(items)
    }

    /// For each array with an unchecked index so far and each other table that the index may be meant for,
    /// the two, and an evaluator that reads the latter.
    pub fn rivals(&self) -> Vec<([Range<Address>; 2], Self)> {
        let mut rivals = Vec::new();
        for own in &self.unchecked {
            rivals.extend(self.like_tables(own).into_iter().map(|other| {
                let arrays = [own.array.clone(), other.array.clone()];
                (arrays, Self { substitute: Some(other), ..Self::new(self.code, self.flow) })
            }));
        }
        rivals
    }

    fn numbers(&mut self, value: Value) -> Option<Vec<u64>> {
        self.items(value)?.into_iter().map(Item::number).collect()
    }

    /// The numbers of a sum, with the help of the comparisons that guard the instruction `at`.
    fn sums(&mut self, value: Value, at: Option<usize>) -> Option<Vec<u64>> {
        let values = self.flow.values();
        let mut sums = vec![value.constant];
        for (atom, factor) in values.terms(value).filter(|&(atom, _)| values.node(atom) != Node::Image) {
            let guarded = at.and_then(|at| self.flow.index_range(at, atom));
            let numbers = match guarded.filter(|&(_, count)| count <= MOST_ITEMS as u64) {
                Some((lowest, count)) => (0..count).map(|step| step.wrapping_add_signed(lowest)).collect(),
                None => self.of_atom(atom)?.into_iter().map(Item::number).collect::<Option<Vec<_>>>()?,
            };
            if sums.len().saturating_mul(numbers.len()) > MOST_ITEMS {
                return None;
            }
            let add = |sum: i64| {
                numbers.iter().map(move |&each| sum.wrapping_add(factor.wrapping_mul(each as i64)))
            };
            sums = sums.into_iter().flat_map(add).collect();
        }
        Some(sums.into_iter().map(|sum| values.to_address(sum).0).collect())
    }

    fn of_atom(&mut self, atom: Atom) -> Option<Vec<Item<'f>>> {
        self.fuel = self.fuel.checked_sub(1)?;
        let numbers = match self.flow.values().node(atom) {
            Node::Image => vec![0],
            Node::Load(load) => return self.load(load),
            Node::Join { .. } => return self.join(atom),
            Node::Compute { operator: Operator::Either, left, right } => {
                return Some([self.items(left)?, self.items(right)?].concat());
            }
            Node::Compute { operator: Operator::And, right, .. } => {
                let mask = u64::try_from(right.as_number()?).ok().filter(|&mask| mask < 256)?;
                (0..=mask).filter(|number| number & !mask == 0).collect()
            }
            Node::Compute { operator: Operator::Or, left, right } => {
                let bits = u64::try_from(right.as_number()?).ok()?;
                self.numbers(left)?.into_iter().map(|number| number | bits).collect()
            }
            Node::Extend { value, size, signed } => {
                let widen = |number| crate::flow::extend_number(number as i64, size, signed) as u64;
                self.numbers(value)?.into_iter().map(widen).collect()
            }
            _ => return None,
        };
        Some(numbers.into_iter().map(Item::Number).collect())
    }

    fn join(&mut self, join: Atom) -> Option<Vec<Item<'f>>> {
        if self.open.contains(&join) {
            return None;
        }
        self.open.push(join);
        let flow = self.flow;
        let inputs = flow.join_inputs(join).filter(|&input| flow.values().resolved(input) != join.into());
        let items: Option<Vec<_>> = inputs.map(|input| self.items(input)).collect();
        self.open.pop();
        items.map(|items| items.concat()).filter(|items| !items.is_empty())
    }

    fn load(&mut self, load: Load) -> Option<Vec<Item<'f>>> {
        let address = self.flow.values().resolved(load.address);
        let places = self.guarded(load).or_else(|| self.sums(address, Some(load.instruction)));
        let places =
            places.map(|places| self.widened(address, places)).or_else(|| self.whole_array(address))?;
        if let [first, _, ..] = places[..] {
            self.table = Some(Address(first));
        }
        let code = self.code;
        let is_null = |place: u64| place < NULL_PAGE && code.memory.section_at(Address(place)).is_none();
        // A fixed address that the file lacks may be in a ROM.
        let is_fixed = places.len() == 1;
        let places = places.into_iter().filter(|&place| is_fixed || !is_null(place));
        let read = |place| Some((Item::at(code, place, load.size).filter(|_| load.size <= 8)?, place));
        let entries: Vec<_> = places.map(Address).map(read).collect::<Option<_>>()?;
        if !is_fixed {
            // The first place of an item is the one that stays.
            self.entries.extend(entries.iter().rev().copied());
        }
        Some(entries.into_iter().map(|(item, _)| item).collect())
    }

    fn guarded(&self, load: Load) -> Option<Vec<u64>> {
        let (first, step, count) = self.flow.guarded_places(load.instruction, load.address)?;
        let place =
            |index| self.flow.values().to_address(first.wrapping_add(step.wrapping_mul(index as i64))).0;
        (count <= MOST_ITEMS as u64).then(|| (0..count).map(place).collect())
    }

    /// An index in memory may have changed since it was compared, so it can reach all of its array.
    fn widened(&self, address: Value, mut places: Vec<u64>) -> Vec<u64> {
        let values = self.flow.values();
        let is_loaded = |atom: Atom| {
            let index = values.atom(values.unextended(atom.into()));
            index.is_some_and(|index| matches!(values.node(index), Node::Load(_)))
        };
        let stride = values.terms(address).find(|&(atom, factor)| factor > 1 && is_loaded(atom));
        if let Some((_, stride)) = stride {
            let ends = [places.iter().min(), places.iter().max()].map(|end| end.copied().map(Address));
            for origin in ends.into_iter().flatten() {
                let symbols = self
                    .code
                    .name(origin)
                    .and_then(|named| named.defined)
                    .map(|start| self.code.symbols_at(start));
                let arrays = symbols.into_iter().flatten().filter_map(extent);
                let stride = stride.unsigned_abs();
                places
                    .extend(arrays.filter_map(|array| Indexed { origin, stride, array }.places()).flatten());
            }
        }
        places
    }

    /// The places that an address with unknown indexes can be, if it is in an array.
    fn whole_array(&mut self, address: Value) -> Option<Vec<u64>> {
        let values = self.flow.values();
        let (mut origin, mut stride, mut steps) = (address.constant, 0, Vec::new());
        for (atom, factor) in values.terms(address).filter(|&(atom, _)| values.node(atom) != Node::Image) {
            let induction =
                self.flow.induction(atom).and_then(|each| Some((values.address(each.start)?, each.stride)));
            let (start, step) = induction.unwrap_or((Address(0), 1));
            origin = origin.wrapping_add(factor.wrapping_mul(start.0 as i64));
            // A term that is not scaled may be the pointer, and the constant a member's offset.
            let step = factor.unsigned_abs().checked_mul(step).filter(|&step| step > 1)?;
            stride = gcd(stride, step);
            // What is subtracted, as in a remainder, says nothing of an element's size.
            steps.extend((factor > 0).then_some(step));
        }
        let origin = values.to_address(origin);
        let array = steps.iter().find_map(|&element| self.array_from(origin, element))?;
        let indexed = Indexed { origin, stride, array };
        if !self.unchecked.contains(&indexed) {
            self.unchecked.push(indexed.clone());
        }
        Some(
            self.substitute
                .as_ref()
                .filter(|other| other.origin == origin)
                .unwrap_or(&indexed)
                .places()?
                .collect(),
        )
    }

    /// The other tables of an array's section that hold the same sort of pointers at the same stride.
    fn like_tables(&self, own: &Indexed) -> Vec<Indexed> {
        let mut places = own.places().into_iter().flatten();
        let leads_to_data = places.any(|place| self.pointee(place) == Some(Pointee::Data));
        let is_alike =
            |place| self.pointee(place).is_some_and(|pointee| leads_to_data || pointee != Pointee::Data);
        let (symbols, reach) = (self.code.symbols(), own.stride.saturating_mul(MOST_OFFSET));
        let first = symbols.partition_point(|symbol| symbol.address.0 < own.origin.0.saturating_sub(reach));
        let near = symbols[first..]
            .iter()
            .take_while(|symbol| symbol.address.0 <= own.origin.0.saturating_add(reach));
        let section = self.code.memory.section_at(own.origin).map(|(id, _)| id);
        // C++'s vtables are never indexed by the program.
        let near = near.filter(|symbol| Some(symbol.section) == section && !symbol.name.starts_with("_ZT"));
        let mut tables: Vec<_> = near
            .filter(|symbol| symbol.size % own.stride == 0)
            .filter_map(extent)
            .filter(|array| array.start < own.array.start || array.end > own.array.end)
            .map(|array| Indexed { array, ..*own })
            .filter(|table| table.places().is_some_and(|mut places| places.all(is_alike)))
            .collect();
        tables.dedup();
        tables
    }

    /// What the word at a place points at, if it is a constant pointer.
    fn pointee(&self, place: u64) -> Option<Pointee> {
        let (code, target) = (self.code, self.code.binary.target);
        let address = match Item::at(code, Address(place), target.pointer_size.into())? {
            Item::Import(_) => return Some(Pointee::Function),
            Item::Number(0) => return Some(Pointee::Nothing),
            Item::Number(number) => Address(number & !u64::from(target.arch == Arch::Arm)),
        };
        let Some((_, section)) = code.memory.section_at(address) else {
            return code.name(address).map(|_| Pointee::Function);
        };
        // Firmware often keeps its constants among its code.
        let is_code = section.role == Role::Stubs
            || section.permissions.execute
                && code.symbols_at(address).iter().any(|symbol| symbol.kind != SymbolKind::Data);
        Some(if is_code { Pointee::Function } else { Pointee::Data })
    }

    /// The array whose first `element` bytes hold `origin`: a variable, or what the linker lists between labels.
    fn array_from(&self, origin: Address, element: u64) -> Option<Range<Address>> {
        let symbols = self.code.symbols();
        let before = &symbols[..symbols.partition_point(|symbol| symbol.address <= origin)];
        let near = before.iter().rev().take_while(|symbol| origin.0 - symbol.address.0 < element);
        let arrays = near.take(FUEL as usize).filter_map(|symbol| {
            let end = match symbol.kind {
                SymbolKind::Data if symbol.size / 2 >= element => {
                    Address(symbol.address.0.checked_add(symbol.size)?)
                }
                SymbolKind::Label => {
                    let name = match symbol.name.strip_prefix("__start_") {
                        Some(section) => format!("__stop_{section}"),
                        None => format!("{}_end", symbol.name.strip_suffix("_start")?),
                    };
                    self.code.symbol_named(&name)?.address
                }
                _ => return None,
            };
            Some(symbol.address..end)
        });
        arrays.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }
}

/// The bytes of a variable.
fn extent(symbol: &Symbol) -> Option<Range<Address>> {
    let end = Address(symbol.address.0.checked_add(symbol.size)?);
    (symbol.kind == SymbolKind::Data && symbol.size > 0).then_some(symbol.address..end)
}
