//! Where debug info puts each variable, in the terms of the flow pass.
//!
//! Debug info says that a variable is in a register over some instructions, and the flow pass says what
//! that register holds at each. Together they tie the variable to values, which outlive the register.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;
use memlens_isa::{Control, Destination, Register, RegisterSet};
use memlens_model::{Anchor, Function, Location, Piece};
use smallvec::SmallVec;

use super::locate::is_aggregate;
use super::scopes::Scopes;
use crate::Types;
use crate::flow::{Atom, Flow, FrameFacts, Node, StackAddress, Value, Values};
use crate::frame::Anchors;
use crate::overlaps::Overlaps;

/// With so many variables in one slot, they are looked up by when they are there.
const CROWD: usize = 16;

/// Some bytes of a variable, over some instructions.
#[derive(Clone, Debug)]
pub(super) struct Part {
    /// Its place in [`Function::variables`].
    pub variable: usize,
    pub offset: u64,
    /// How many bytes, unless they are the whole variable.
    pub size: Option<u64>,
    /// The instructions before which debug info vouches for it.
    pub during: Range<usize>,
}

/// What a value is to a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tie {
    /// Its value.
    Value,
    /// Its value, because that is all that is ever stored in its slot.
    Stored,
    /// Its address.
    Address,
}

#[derive(Clone, Debug)]
pub(super) struct Binding {
    pub part: Part,
    /// With nothing in it that the flow pass can resolve further.
    pub value: Value,
    pub tie: Tie,
}

/// A part of a variable in the frame, or a pointer there to a variable elsewhere.
#[derive(Clone, Debug)]
pub(super) struct Resident {
    pub part: Part,
    pub at: StackAddress,
    pub size: u64,
    /// For a pointer, how far past where it points the variable lies.
    pub indirect: Option<i64>,
    /// Whether the place holds throughout the variable's scope.
    pub throughout: bool,
}

/// Whether to believe that a variable is in a register. Between a load and the sum that gives a variable, LLVM 19
/// may put the variable in the load's base register, for one instruction that has nothing to do with that.
fn is_credible(flow: &Flow, register: Register, during: &Range<usize>) -> bool {
    let is_set = |before: usize| {
        flow.results(before).iter().any(|(set, _)| *set == register)
            || flow.instructions()[before].control != Control::Next
    };
    // The sum may have been merged with another, which a jump leads to.
    let leaves = |control| match control {
        Control::Jump(Destination::Direct(target)) => flow.instruction_at(target).is_none(),
        _ => control != Control::Next,
    };
    during.len() != 1
        || during.start.checked_sub(1).is_none_or(is_set)
        || leaves(flow.instructions()[during.start].control)
        || flow.operations(during.start).iter().any(|operation| operation.reads().contains(register))
}

/// A value without its constants and its widenings.
pub(super) fn core(values: &Values, mut value: Value) -> Value {
    while let Some(Node::Extend { value: inner, .. }) = values.atom(value).map(|atom| values.node(atom)) {
        value = inner;
    }
    value
}

impl Resident {
    pub fn holds(&self, place: StackAddress) -> bool {
        (self.at..self.end()).contains(&place)
    }

    fn end(&self) -> StackAddress {
        self.at.plus(self.size as i64)
    }

    /// Whether none of the places whose address is `taken` is in it.
    pub fn is_private(&self, taken: &[StackAddress]) -> bool {
        taken.get(taken.partition_point(|place| *place < self.at)).is_none_or(|place| !self.holds(*place))
    }
}

#[derive(Default)]
pub(super) struct Bindings {
    /// For each atom, the first link in a chain of the bindings whose values count from it.
    by_atom: HashMap<Atom, u32>,
    /// A place in `all`, and the next link.
    links: Vec<(u32, Option<u32>)>,
    pub all: Vec<Binding>,
    residents: Vec<Resident>,
    /// The bytes of each of `residents`.
    by_place: Overlaps<StackAddress>,
    /// For a place that very many take turns in, the instructions that each is there for.
    crowds: RefCell<HashMap<StackAddress, Overlaps<usize>>>,
    /// For each variable, whether it is known by one value only.
    is_steady: Vec<bool>,
    /// For each variable, where in `all` debug info's own bindings are.
    spans: Vec<Range<usize>>,
    in_registers: Vec<(Register, Part)>,
    occupants: OnceCell<Occupants>,
}

/// For each instruction and each register that ever holds a variable, one more than a place in `in_registers`.
struct Occupants {
    columns: [Option<u8>; Register::LIMIT],
    width: usize,
    cells: Vec<u32>,
}

impl Bindings {
    pub fn new(flow: &Flow, body: &Function, types: &Types, anchors: &Anchors, facts: &FrameFacts) -> Self {
        let (machine, values) = (flow.machine(), flow.values());
        let register_of = |piece: &Piece| match piece.location {
            Location::Register(number)
            | Location::Value(Anchor::Register(number), _)
            | Location::Memory(Anchor::Register(number), _) => machine.register_of_dwarf(number.0),
            _ => None,
        };
        let pieces = || body.variables.iter().flat_map(|variable| &variable.pieces);
        let used: RegisterSet = pieces().filter_map(register_of).collect();
        let timelines = if used.is_empty() { Vec::new() } else { flow.timelines(used) };
        let mut bindings = Self::default();
        let count = pieces().count();
        bindings.all.reserve(count);
        bindings.in_registers.reserve(count);
        bindings.is_steady.reserve(body.variables.len());
        bindings.spans.reserve(body.variables.len());
        for (index, variable) in body.variables.iter().enumerate() {
            let (first, mut is_followed) = (bindings.all.len(), true);
            // gcc says that a copy "lives" in the memory that it was read from, which is not its own.
            let has_home = |piece: &Piece| {
                piece.during.is_none() || piece.bit_size.is_none() && is_aggregate(types, variable.ty)
            };
            for piece in
                variable.pieces.iter().filter(|piece| piece.bit_offset % 8 == 0 && variable.name.is_some())
            {
                let size = piece.bit_size.map(|bits| bits / 8);
                let part = |during| Part { variable: index, offset: piece.bit_offset / 8, size, during };
                let stated = piece.during.as_ref().map(|range| flow.instructions_in(range));
                if stated.as_ref().is_some_and(Range::is_empty) {
                    continue;
                }
                let start = stated.as_ref().map(|during| flow.instructions()[during.start].address);
                let resident = |at, size, indirect| {
                    let part = part(stated.clone().unwrap_or(0..flow.instructions().len()));
                    Resident { part, at, size, indirect, throughout: stated.is_none() }
                };
                let scope = body.scope(variable.scope).ranges.iter().filter(|_| stated.is_none());
                let parts = stated
                    .clone()
                    .into_iter()
                    .chain(scope.map(|range| flow.instructions_in(range)))
                    .map(part);
                let timeline = register_of(piece)
                    .and_then(|register| timelines.get(register.index()))
                    .map_or(&[][..], |timeline| timeline);
                match piece.location {
                    Location::Memory(anchor, offset) if let Some(base) = anchors.place(anchor, start) => {
                        let size = size.or_else(|| types.size(variable.ty)).unwrap_or(0);
                        bindings.residents.push(resident(base.plus(offset), size, None));
                    }
                    Location::Indirect(anchor, offset, then)
                        if has_home(piece)
                            && let Some(base) = anchors.place(anchor, start) =>
                    {
                        bindings.residents.push(resident(base.plus(offset), machine.word.into(), Some(then)));
                    }
                    Location::Register(_) if let Some(register) = register_of(piece) => {
                        for part in parts.filter(|part| is_credible(flow, register, &part.during)) {
                            bindings.follow(flow, timeline, &part, 0, Tie::Value);
                            bindings.in_registers.push((register, part));
                        }
                    }
                    Location::Value(_, offset) if !timeline.is_empty() => {
                        parts.for_each(|part| bindings.follow(flow, timeline, &part, offset, Tie::Value))
                    }
                    Location::Memory(_, offset) if has_home(piece) => {
                        parts.for_each(|part| bindings.follow(flow, timeline, &part, offset, Tie::Address))
                    }
                    Location::EntryValue(number, offset)
                        if let Some(register) = machine.register_of_dwarf(number.0) =>
                    {
                        let value = Value::at_entry(register).plus(offset);
                        bindings.all.extend(parts.map(|part| Binding { part, value, tie: Tie::Value }));
                    }
                    _ => is_followed = false,
                }
            }
            let own = &bindings.all[first..];
            let agrees = |binding: &Binding| {
                own.iter()
                    .find(|other| other.part.offset == binding.part.offset)
                    .is_some_and(|other| other.value == binding.value)
            };
            bindings.is_steady.push(is_followed && own.iter().all(agrees));
            bindings.spans.push(first..bindings.all.len());
        }
        bindings.add_stored(flow, facts);
        bindings.index(values);
        bindings
    }

    fn index(&mut self, values: &Values) {
        self.links.reserve(self.all.len());
        self.by_atom.reserve(self.all.len() / 2);
        for (index, binding) in self.all.iter().enumerate().rev() {
            for (atom, _) in values.terms(core(values, binding.value)).filter(|(_, factor)| *factor == 1) {
                let next = self.by_atom.insert(atom, self.links.len() as u32);
                self.links.push((index as u32, next));
            }
        }
        self.by_place =
            self.residents.iter().map(|resident| resident.at..resident.end()).enumerate().collect();
    }

    /// What is at a place in the frame, in the order of the variables. It has all that are there at some time
    /// `during` these instructions, and others too.
    pub fn residents_at(
        &self,
        place: StackAddress,
        during: RangeInclusive<usize>,
        lifetime: impl Fn(&Resident) -> Range<usize>,
    ) -> SmallVec<[&Resident; 8]> {
        let all = || self.by_place.touching(place..=place);
        let mut found: SmallVec<[_; 8]> = all().take(CROWD).collect();
        if found.len() == CROWD {
            let lifetimes = || all().map(|index| (index, lifetime(&self.residents[index]))).collect();
            found.extend(self.crowds.borrow_mut().entry(place).or_insert_with(lifetimes).touching(during));
        }
        found.sort_unstable();
        found.dedup();
        found.iter().map(|index| &self.residents[*index]).collect()
    }

    /// Ties a part to each value that its register has meanwhile.
    fn follow(&mut self, flow: &Flow, timeline: &[(u32, Option<Value>)], part: &Part, offset: i64, tie: Tie) {
        let first =
            timeline.partition_point(|(from, _)| *from as usize <= part.during.start).saturating_sub(1);
        for (index, &(from, value)) in timeline.iter().enumerate().skip(first) {
            let until = timeline.get(index + 1).map_or(usize::MAX, |(next, _)| *next as usize);
            let during = part.during.start.max(from as usize)..part.during.end.min(until);
            if during.is_empty() {
                break;
            }
            let Some(value) = value.map(|value| flow.values().resolved(value).plus(offset)) else { continue };
            self.all.push(Binding { part: Part { during, ..part.clone() }, value, tie });
        }
    }

    /// Unoptimised Rust stores each variable for the debugger's sake, and goes on with the register.
    fn add_stored(&mut self, flow: &Flow, facts: &FrameFacts) {
        let values = flow.values();
        let mut private = self
            .residents
            .iter()
            .filter(|resident| resident.throughout && resident.is_private(&facts.address_taken))
            .peekable();
        if private.peek().is_none() {
            return;
        }
        let mut stores = Vec::new();
        // A push that only makes room for a variable gives it no value.
        let is_filler = |index: &usize| facts.fillers.iter().any(|filler| filler.instruction == *index);
        for index in (0..flow.instructions().len()).filter(|index| !is_filler(index)) {
            for access in flow.accesses(index) {
                stores.extend(access.stored.and_then(|value| {
                    Some((values.stack_origin(access.address)?, index, access.size, value))
                }));
            }
        }
        stores.sort_unstable_by_key(|store| (store.0, store.1));
        for resident in private {
            let rest = &stores[stores.partition_point(|store| store.0 < resident.at)..];
            let inside = &rest[..rest.partition_point(|store| store.0 < resident.end())];
            for run in inside.chunk_by(|a, b| b.0 < a.0.plus(a.2.into())) {
                let &[(at, index, size, value)] = run else { continue };
                let (value, during) = (values.resolved(value), index + 1..flow.instructions().len());
                let part = Part { during, ..resident.part.clone() };
                self.all.push(match resident.indirect {
                    Some(then) => Binding { part, value: value.plus(then), tie: Tie::Address },
                    None => {
                        let offset = part.offset.saturating_add(at.offset.abs_diff(resident.at.offset));
                        Binding {
                            part: Part { offset, size: Some(size.into()), ..part },
                            value,
                            tie: Tie::Stored,
                        }
                    }
                });
            }
        }
    }

    /// The bindings whose values count from an atom.
    pub fn from(&self, atom: Atom) -> impl Iterator<Item = &Binding> {
        let link = |link: Option<u32>| Some(self.links[link? as usize]);
        let links =
            std::iter::successors(link(self.by_atom.get(&atom).copied()), move |(_, next)| link(*next));
        links.map(|(index, _)| &self.all[index as usize])
    }

    /// Whether a binding holds before an instruction: debug info says so, or knows of no other value.
    pub fn holds(&self, binding: &Binding, instruction: usize) -> bool {
        binding.part.during.contains(&instruction)
            || binding.tie == Tie::Value
                && self.is_steady[binding.part.variable]
                && binding.part.during.start <= instruction
    }

    /// Whether a variable that hides another has the same value before an instruction, or none that is known.
    pub fn are_equal(&self, hidden: usize, hider: usize, instruction: usize) -> bool {
        let values = |variable: usize| self.all[self.spans[variable].clone()].iter();
        let hiding = values(hider).find(|binding| binding.part.during.contains(&instruction));
        let hiding = hiding.or_else(|| values(hider).next());
        hiding.is_none_or(|hiding| {
            values(hidden).any(|own| own.value == hiding.value && self.holds(own, instruction))
        })
    }

    /// The part of a variable in scope that is in a register before an instruction; of several, that of the
    /// outermost function.
    pub fn occupant(
        &self,
        body: &Function,
        scopes: &Scopes,
        register: Register,
        instruction: usize,
    ) -> Option<&Part> {
        let Occupants { columns, width, cells } =
            self.occupants.get_or_init(|| self.find_occupants(body, scopes));
        let number = *cells.get(instruction * width + usize::from(columns[register.index()]?))?;
        Some(&self.in_registers[(number as usize).checked_sub(1)?].1)
    }

    fn find_occupants(&self, body: &Function, scopes: &Scopes) -> Occupants {
        let (mut columns, mut width, mut end) = ([None; Register::LIMIT], 0, 0);
        for (register, part) in &self.in_registers {
            columns[register.index()].get_or_insert_with(|| {
                width += 1;
                width as u8 - 1
            });
            end = part.during.end.max(end);
        }
        let mut cells = vec![0; end * width];
        let mut order: Vec<_> = (1..).zip(&self.in_registers).collect();
        order.sort_by_cached_key(|(_, (_, part))| {
            Reverse(scopes.inlinings(body.variables[part.variable].scope))
        });
        for (number, (register, part)) in order {
            let (column, scope) =
                (columns[register.index()].map_or(0, usize::from), body.variables[part.variable].scope);
            for index in part.during.clone().filter(|&index| scopes.holds(scope, index)) {
                cells[index * width + column] = number;
            }
        }
        Occupants { columns, width, cells }
    }
}
