//! Every number that a value can be, where constants of the file decide that.
//!
//! A value is a sum of atoms, so its numbers are all sums of theirs. An index has those that a comparison or a
//! mask leaves it, or that keep its loop's other accesses within their arrays. Any other index stays within its
//! own array, but which that is cannot be told: `table[n - 2]` counts from whatever lies before `table`. The one
//! that the address counts from is then a guess, and only an evaluator [with rivals](Evaluator::with_rivals)
//! gives all numbers.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use memlens_isa::Operator;
use memlens_model::{Address, SymbolKind};

use super::arrays::{Item, MOST_ITEMS, Strided, Use, array_at, extent, list_from};
use super::rivals::Caller;
use crate::flow::{Atom, Flow, Load, Node, Value, extend_number, gcd};
use crate::functions::Functions;

/// How many atoms one question may look at.
const FUEL: u32 = 200;

/// A smaller constant in an address is taken for a member's offset.
const LARGEST_OFFSET: u64 = 0x1000;

/// The places that a load reads, said so that two loads can be compared without listing those.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Plan {
    places: Places,
    size: u32,
    /// The size of an element, if the places are known and their index is loaded from memory.
    widening: Option<u64>,
}

#[derive(PartialEq, Eq, Hash)]
enum Places {
    /// The first, the distance to the next, and how many.
    Run(i64, i64, u64),
    Listed(Vec<Address>),
    /// Those in the array that an index which nothing limits counts from, with what may be added to the origin.
    Unchecked(Strided, Range<Address>, Option<RangeInclusive<i128>>),
}

pub(super) struct Evaluator<'s, 'f, 'a> {
    functions: &'f Functions<'a>,
    flow: &'s Flow,
    caller: Option<&'s Caller<'s, 'f, 'a>>,
    /// The joins that are being evaluated.
    open: Vec<Atom>,
    fuel: u32,
    /// An entry of the last table that was read.
    pub table: Option<Address>,
    /// The entry of a table from which each item was read.
    entries: BTreeMap<Item<'f>, Address>,
    /// Whether an array was chosen for an index that nothing limits.
    pub has_guessed: bool,
}

impl<'s, 'f, 'a> Evaluator<'s, 'f, 'a> {
    pub fn new(functions: &'f Functions<'a>, flow: &'s Flow) -> Self {
        Self {
            functions,
            flow,
            caller: None,
            open: Vec::new(),
            fuel: FUEL,
            table: None,
            entries: BTreeMap::new(),
            has_guessed: false,
        }
    }

    /// One that reads every table which an unchecked index may be meant for. Its items include some that the
    /// program cannot use.
    pub fn with_rivals(self, caller: &'s Caller<'s, 'f, 'a>) -> Self {
        Self { caller: Some(caller), ..self }
    }

    /// An entry of the table that gave an item.
    pub fn table_of(&self, item: Item<'f>) -> Option<Address> {
        self.entries.get(&item).copied().or(self.table)
    }

    /// All that a pointer to a function can be, in order, or `None` if that is not known.
    pub fn functions(&mut self, value: Value) -> Option<Vec<Item<'f>>> {
        self.items(value, Use::Function)
    }

    /// How a pointer to a function is read from a table, if that alone decides what it can be.
    pub fn plan_of(&mut self, value: Value) -> Option<Plan> {
        let values = self.flow.values();
        let Node::Load(load) = values.sole_node(values.resolved(value))? else { return None };
        // As `of_atom` does on its way there.
        self.fuel -= 1;
        self.plan(load, Use::Function)
            .filter(|plan| matches!(plan.places, Places::Run(_, _, 2..) | Places::Unchecked(..)))
    }

    fn items(&mut self, value: Value, usage: Use) -> Option<Vec<Item<'f>>> {
        let values = self.flow.values();
        let value = values.resolved(value);
        let mut items = match values.atom(value).filter(|_| value.constant == 0) {
            Some(atom) => self.of_atom(atom, usage)?,
            None => self.sums(value, None, usage)?.into_iter().map(|sum| Item::Number(sum.0)).collect(),
        };
        items.sort_unstable();
        items.dedup();
        (items.len() <= MOST_ITEMS).then_some(items)
    }

    fn numbers(&mut self, value: Value, usage: Use) -> Option<Vec<u64>> {
        self.items(value, usage)?.into_iter().map(Item::number).collect()
    }

    /// The numbers of a sum, with the help of the comparisons that guard the instruction `at`.
    fn sums(&mut self, value: Value, at: Option<usize>, usage: Use) -> Option<Vec<Address>> {
        let values = self.flow.values();
        let mut sums = vec![value.constant];
        for (atom, factor) in self.unknowns(value) {
            let is_base = usage == Use::Pointer && is_base(value, factor);
            let guarded = at.and_then(|at| self.flow.index_range(at, atom));
            let mut numbers = match guarded.filter(|&(_, count)| count <= MOST_ITEMS as u64) {
                Some((lowest, count)) => (0..count).map(|step| step.wrapping_add_signed(lowest)).collect(),
                None => {
                    let items = self.of_atom(atom, if is_base { usage } else { Use::Number })?;
                    items.into_iter().map(Item::number).collect::<Option<Vec<_>>>()?
                }
            };
            let through_null = self.functions.code.memory.section_at(values.to_address(value.constant));
            if is_base && through_null.is_none() && numbers.iter().any(|&base| base != 0) {
                numbers.retain(|&base| base != 0);
            }
            if sums.len().saturating_mul(numbers.len()) > MOST_ITEMS {
                return None;
            }
            let add = |sum: i64| {
                numbers.iter().map(move |&each| sum.wrapping_add(factor.wrapping_mul(each as i64)))
            };
            sums = sums.into_iter().flat_map(add).collect();
        }
        Some(sums.into_iter().map(|sum| values.to_address(sum)).collect())
    }

    /// The terms of a value, but for the base of the file.
    fn unknowns(&self, value: Value) -> impl Iterator<Item = (Atom, i64)> + use<'s> {
        let values = self.flow.values();
        values.terms(value).filter(|&(atom, _)| values.node(atom) != Node::Image)
    }

    fn of_atom(&mut self, atom: Atom, usage: Use) -> Option<Vec<Item<'f>>> {
        self.fuel = self.fuel.checked_sub(1)?;
        let numbers = match self.flow.values().node(atom) {
            Node::Image => vec![0],
            Node::Load(load) => return self.load(load, usage),
            Node::Join { .. } => return self.join(atom, usage),
            Node::Compute { operator: Operator::Either, left, right } => {
                return Some([self.items(left, usage)?, self.items(right, usage)?].concat());
            }
            Node::Compute { operator: Operator::And, right, .. } => {
                let mask = u64::try_from(right.as_number()?).ok().filter(|&mask| mask < 256)?;
                (0..=mask).filter(|number| number & !mask == 0).collect()
            }
            Node::Compute { operator: Operator::Or, left, right } => {
                let bits = u64::try_from(right.as_number()?).ok()?;
                self.numbers(left, usage)?.into_iter().map(|number| number | bits).collect()
            }
            Node::Extend { value, size, signed } => {
                let widen = |number| extend_number(number as i64, size, signed) as u64;
                self.numbers(value, Use::Number)?.into_iter().map(widen).collect()
            }
            _ => return None,
        };
        Some(numbers.into_iter().map(Item::Number).collect())
    }

    fn join(&mut self, join: Atom, usage: Use) -> Option<Vec<Item<'f>>> {
        if self.open.contains(&join) {
            return None;
        }
        self.open.push(join);
        let flow = self.flow;
        let inputs = flow.join_inputs(join).filter(|&input| flow.values().resolved(input) != join.into());
        let items: Option<Vec<_>> = inputs.map(|input| self.items(input, usage)).collect();
        self.open.pop();
        items.map(|items| items.concat()).filter(|items| !items.is_empty())
    }

    fn load(&mut self, load: Load, usage: Use) -> Option<Vec<Item<'f>>> {
        let (code, values) = (&self.functions.code, self.flow.values());
        let Plan { places, widening, .. } = self.plan(load, usage)?;
        let mut places = match places {
            Places::Run(first, step, count) => (0..count as i64)
                .map(|index| values.to_address(first.wrapping_add(step.wrapping_mul(index))))
                .collect(),
            Places::Listed(places) => places,
            Places::Unchecked(strided, array, indexes) => {
                let mut places = strided.few_within(&array)?;
                self.has_guessed = true;
                if let Some(caller) = self.caller {
                    places.extend(caller.places(strided, indexes, &array, usage)?);
                }
                places
            }
        };
        widening.inspect(|&stride| self.widen(&mut places, stride));
        let is_table = places.len() > 1;
        if is_table {
            self.table = Some(places[0]);
        }
        // A fixed address that the file lacks may be in a ROM. A pointer from a rival may lead anywhere.
        let is_mapped = |place: &Address| code.memory.section_at(*place).is_some();
        if self.caller.is_some() && places.iter().any(is_mapped) {
            places.retain(is_mapped);
        }
        let read = |place| Some((Item::at(code, place, load.size).filter(|_| load.size <= 8)?, place));
        let entries: Vec<_> = places.into_iter().map(read).collect::<Option<_>>()?;
        if is_table {
            // The first place of an item is the one that stays.
            self.entries.extend(entries.iter().rev().copied());
        }
        Some(entries.into_iter().map(|(item, _)| item).collect())
    }

    fn plan(&mut self, load: Load, usage: Use) -> Option<Plan> {
        let (address, size) = (self.flow.values().resolved(load.address), load.size);
        let listed =
            |own: &mut Self| own.sums(address, Some(load.instruction), Use::Pointer).map(Places::Listed);
        if let Some(places) = self.guarded(load, address).or_else(|| listed(self)) {
            return Some(Plan { places, size, widening: self.loaded_stride(address) });
        } else if usage == Use::Number || size != self.functions.code.binary.target.pointer_size.into() {
            return None;
        }
        let places =
            self.in_loop(load, address, usage).map(Places::Listed).or_else(|| self.unchecked(address))?;
        Some(Plan { places, size, widening: None })
    }

    /// The places of an address that a comparison limits, or whose only index it limits.
    fn guarded(&self, load: Load, address: Value) -> Option<Places> {
        let is_few = |&(.., count): &(i64, i64, u64)| count <= MOST_ITEMS as u64;
        let by_index = || {
            let mut terms = self.unknowns(address);
            let (Some((atom, factor)), None) = (terms.next(), terms.next()) else { return None };
            let (lowest, count) = self.flow.index_range(load.instruction, atom)?;
            (!is_base(address, factor)).then_some((
                address.constant.wrapping_add(factor.wrapping_mul(lowest)),
                factor,
                count,
            ))
        };
        let whole = self.flow.guarded_places(load.instruction, load.address).filter(is_few);
        whole.or_else(by_index).filter(is_few).map(|(first, step, count)| Places::Run(first, step, count))
    }

    /// The factor of an index that is loaded from memory.
    fn loaded_stride(&self, address: Value) -> Option<u64> {
        let values = self.flow.values();
        let is_loaded = |atom: Atom| {
            let index = values.atom(values.unextended(atom.into()));
            index.is_some_and(|index| matches!(values.node(index), Node::Load(_)))
        };
        let (_, stride) = values.terms(address).find(|&(atom, factor)| factor > 1 && is_loaded(atom))?;
        Some(stride.unsigned_abs())
    }

    /// A handler or another thread may have changed an index in memory since it was compared, so it can reach
    /// all of its array.
    fn widen(&self, places: &mut Vec<Address>, stride: u64) {
        let code = &self.functions.code;
        for origin in [places.iter().min().copied(), places.iter().max().copied()].into_iter().flatten() {
            let symbols =
                code.name(origin).and_then(|named| named.defined).map(|start| code.symbols_at(start));
            let strided = Strided { origin, stride };
            let arrays = symbols.into_iter().flatten().filter_map(extent);
            places.extend(arrays.flat_map(|array| strided.within(&array).take(MOST_ITEMS + 1)));
        }
    }

    /// The places of an address that a loop steps. An access that it makes each time round starts in an array,
    /// and so stays there, which limits the rounds.
    fn in_loop(&self, load: Load, address: Value, usage: Use) -> Option<Vec<Address>> {
        let (code, flow, values) = (&self.functions.code, self.flow, self.flow.values());
        let mut terms = self.unknowns(address);
        let (Some((atom, factor)), None) = (terms.next(), terms.next()) else { return None };
        let join = values.unextended(atom.into());
        let join = values.atom(join).filter(|_| join.constant == 0)?;
        let induction = flow.induction(join)?;
        let start = values.address(induction.start)?.0 as i64;
        let origin = values.to_address(address.constant.wrapping_add(factor.wrapping_mul(start)));
        let stride = factor.unsigned_abs().checked_mul(induction.stride).filter(|&stride| stride > 1)?;
        let limits = flow.companions(load.instruction, address, join).into_iter().filter_map(|companion| {
            let first = Address(origin.0.checked_add_signed(companion.distance)?);
            let array = array_at(code, first, stride)?;
            // What follows a label may be a list of arrays, whose end is not known.
            let labels =
                code.symbols_at(array.start).iter().filter(|symbol| symbol.kind == SymbolKind::Label);
            if labels.clone().next().is_some() && labels.clone().all(|label| list_from(code, label).is_none())
            {
                return None;
            }
            let ahead = if companion.comes_first { 0 } else { flow.step_of(join)?.checked_mul(factor)? };
            let shifted = |end: Address| end.0.checked_add_signed(ahead.checked_sub(companion.distance)?);
            Some(Address(shifted(array.start)?)..Address(shifted(array.end)?))
        });
        let limit = limits.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))?;
        let mut places = Strided { origin, stride }.few_within(&limit)?;
        // The round that ends the loop may look past the array, and uses nothing.
        let is_past = |place: &mut Address| {
            Item::at(code, *place, load.size).is_some_and(|item| !item.suits(self.functions, usage))
                && array_at(code, origin, stride).is_some_and(|own| own.end <= *place)
        };
        places.pop_if(is_past);
        places.extend((!limit.contains(&origin)).then_some(origin));
        Some(places)
    }

    /// The places of an address whose indexes nothing limits, if it counts from within an array.
    fn unchecked(&self, address: Value) -> Option<Places> {
        let values = self.flow.values();
        let (mut origin, mut stride, mut steps) = (address.constant, 0, Vec::new());
        for (atom, factor) in self.unknowns(address) {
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
        let strided = Strided { origin: values.to_address(origin), stride };
        let array = steps.iter().find_map(|&step| array_at(&self.functions.code, strided.origin, step))?;
        Some(Places::Unchecked(strided, array, values.span(address.plus(address.constant.wrapping_neg()))))
    }
}

/// Beside a member's offset, a term of an address is a pointer. Beside an array's address, it is an index.
fn is_base(address: Value, factor: i64) -> bool {
    factor == 1 && address.constant.unsigned_abs() < LARGEST_OFFSET
}
