//! Finds the cases of indirect jumps.
//!
//! A switch jumps to `origin + unit * entry`, where the entry is loaded from `table + stride * index`.
//! The comparison that guards the jump bounds the index. Without one, the table runs until an entry
//! names no instruction of the function, or until the next table.

use memlens_isa::{Content, Operator};
use memlens_model::Address;

use super::arithmetic::extend_number;
use super::bounds::Bound;
use super::step::constant_value;
use super::{Atom, Flow, Load, Node, Surroundings, Value, Values};

const MOST_ENTRIES: u64 = 1 << 16;
/// How many entries of tables one function may have, counting a table once for each jump through it.
const MOST_EDGES: usize = 1 << 20;

/// A sum that is a fixed address plus a multiple of one atom.
#[derive(Clone, Copy)]
struct Scaled {
    origin: i64,
    atom: Atom,
    factor: i64,
}

impl Scaled {
    fn of(values: &Values, value: Value) -> Option<Self> {
        let value = values.resolved(value);
        let mut terms = values.terms(value).filter(|&term| term != (Atom::IMAGE, 1));
        let (atom, factor) = terms.next()?;
        terms.next().is_none().then_some(Self { origin: value.constant, atom, factor })
    }
}

struct Table {
    jump: usize,
    /// The address of the first entry, and the distance to the next.
    start: Address,
    stride: u64,
    count: Option<u64>,
    /// How entries are read. Without this, each is itself a case: a jump, in Arm's older switches.
    entry: Option<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    size: u32,
    signed: bool,
    target: Scaled,
}

/// Adds the cases that the latest pass shows to the graph, and tells whether any was new.
pub(super) fn find_cases(flow: &mut Flow, surroundings: &dyn Surroundings) -> bool {
    let (mut tables, mut found) = (Vec::new(), Vec::new());
    for &(jump, target) in &flow.record.jumps {
        for (block, target) in flow.alternatives(flow.graph.block_of(jump), target) {
            match flow.values.address(target) {
                Some(address) => found.extend(flow.case_at(address).map(|case| (jump, vec![case]))),
                None => tables.extend(flow.table(jump, block, target)),
            }
        }
    }
    tables.sort_by_key(|table| table.start);
    let mut edges = 0_usize;
    // An interpreter jumps through one table from each of its cases.
    for sharing in tables.chunk_by(|a, b| (a.start, a.count) == (b.start, b.count)) {
        let table = &sharing[0];
        let next =
            tables.get(tables.partition_point(|other| other.start <= table.start)).map(|next| next.start);
        let (mut cases, entries) = flow.read(table, next, surroundings);
        edges = edges.saturating_add(entries.saturating_mul(sharing.len()));
        if edges > MOST_EDGES {
            break;
        }
        cases.sort_unstable();
        cases.dedup();
        let lacking = sharing.iter().filter(|table| flow.graph.cases(table.jump) != cases);
        found.extend(lacking.map(|table| (table.jump, cases.clone())));
    }
    found.into_iter().fold(false, |any, (jump, cases)| flow.graph.add_cases(jump, &cases) || any)
}

impl Flow {
    /// Whether each value that a jump's target may have is one of the function's labels, or from a table of them.
    pub fn is_switch(&self, jump: usize, target: Value) -> bool {
        let is_case = |(block, target)| match self.values.address(target) {
            Some(address) => self.case_at(address).is_some(),
            None => self.table(jump, block, target).is_some(),
        };
        !self.cases(jump).is_empty()
            && self.alternatives(self.graph.block_of(jump), target).into_iter().all(is_case)
    }

    /// The first place that an address can be at an instruction, the step to the next, and how many there are,
    /// if comparisons prove the range of its one index.
    pub fn guarded_places(&self, instruction: usize, address: Value) -> Option<(i64, i64, u64)> {
        let Scaled { origin, atom, factor } = self.scaled(address)?;
        let (lowest, count) = self.index_range(instruction, atom)?;
        Some((origin.wrapping_add(factor.wrapping_mul(lowest)), factor, count))
    }

    /// On a 32-bit machine an index such as `n % 7` is itself a sum, which only its comparison tells from the address.
    fn scaled(&self, address: Value) -> Option<Scaled> {
        let (values, address) = (&self.values, self.values.resolved(address));
        let terms = values.terms(address).filter(|&term| term != (Atom::IMAGE, 1));
        let multiple_of = |(tested, _)| {
            let tested = values.resolved(tested);
            let factor = terms.clone().next()?.1.checked_div(values.terms(tested).next()?.1)?;
            let multiples = values.terms(tested).map(|(atom, own)| (atom, own.wrapping_mul(factor)));
            multiples.eq(terms.clone()).then_some(Scaled {
                origin: address.constant,
                atom: tested.terms,
                factor,
            })
        };
        Scaled::of(values, address).or_else(|| self.comparisons().find_map(multiple_of))
    }

    /// The values that a target may have, each with the block that it comes from. gcc sends all computed
    /// gotos of a function through one jump.
    fn alternatives(&self, block: usize, target: Value) -> Vec<(usize, Value)> {
        let (mut open, mut joins, mut found) = (vec![(block, target)], Vec::new(), Vec::new());
        while let Some((block, value)) = open.pop() {
            let value = self.values.resolved(value);
            match self.values.sole_node(value) {
                Some(Node::Join { .. }) if joins.contains(&value) || joins.len() > 64 => {}
                Some(Node::Join { .. }) => {
                    joins.push(value);
                    open.extend(self.edges_into(value.terms));
                }
                // The low bit says that the case is Thumb code.
                Some(Node::Compute { operator: Operator::Or, left, right }) if right == Value::number(1) => {
                    open.push((block, left))
                }
                _ => found.push((block, value)),
            }
        }
        found
    }

    fn table(&self, jump: usize, block: usize, target: Value) -> Option<Table> {
        let target = self.scaled(target)?;
        let table = |at: Scaled, bound: Option<Bound>, entry| {
            let skipped = at.factor.wrapping_mul(bound.map_or(0, |(lowest, _)| lowest));
            let start = self.values.to_address(at.origin.wrapping_add(skipped));
            Some(Table {
                jump,
                start,
                stride: at.factor.try_into().ok()?,
                count: bound.map(|(_, count)| count),
                entry,
            })
        };
        if let bound @ Some(_) = self.case_range(block, target.atom) {
            return table(target, bound, None);
        }
        let (read, signed) = match self.values.node(target.atom) {
            Node::Extend { value, signed, .. } => (self.values.sole_node(value)?, signed),
            node => (node, false),
        };
        let Node::Load(Load { address, size: size @ 1..=8, .. }) = read else { return None };
        let at = self.scaled(address).filter(|at| at.factor == size.into())?;
        table(at, self.case_range(block, at.atom), Some(Entry { size, signed, target }))
    }

    /// The cases of a table, and how many entries were read.
    fn read(
        &self,
        table: &Table,
        next_table: Option<Address>,
        surroundings: &dyn Surroundings,
    ) -> (Vec<usize>, usize) {
        let (mut cases, mut entries) = (Vec::new(), 0);
        for index in 0..table.count.unwrap_or(u64::MAX).min(MOST_ENTRIES) {
            entries += 1;
            let at = table.start.plus(index.wrapping_mul(table.stride));
            let target = match table.entry {
                Some(entry) => entry.target_at(&self.values, at, surroundings),
                None => Some(at),
            };
            // A table among the instructions ends where they resume.
            let is_code = table.entry.is_some() && self.case_at(at).is_some();
            match target.and_then(|target| self.case_at(target)) {
                _ if is_code || target.is_none() => break,
                Some(case) if table.count.is_some() || Some(at) != next_table => cases.push(case),
                // The case lies in a part of the function that was not given, or cannot happen.
                None if table.count.is_some()
                    || target == self.instructions().last().map(|last| last.end()) => {}
                _ => break,
            }
        }
        (cases, entries)
    }

    fn case_at(&self, address: Address) -> Option<usize> {
        let even = || {
            self.instruction_at(crate::abi::code_address(self.values.target, address))
                .filter(|&case| self.instructions()[case].content == Content::Thumb)
        };
        let case = self.instruction_at(address).or_else(even)?;
        (self.instructions()[case].content != Content::Data && case != self.graph.entry).then_some(case)
    }
}

impl Entry {
    fn target_at(self, values: &Values, at: Address, surroundings: &dyn Surroundings) -> Option<Address> {
        let number = constant_value(values, surroundings.constant_at(at, self.size)?).constant;
        let number = if self.signed { extend_number(number, self.size as u8, true) } else { number };
        Some(values.to_address(self.target.origin.wrapping_add(number.wrapping_mul(self.target.factor))))
    }
}
