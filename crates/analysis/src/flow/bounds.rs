//! What limits an index: the comparisons on the way to its use, its width, or the loop that steps it.

use std::ops::{Range, RangeInclusive};

use memlens_isa::{Condition, Control, Operation, Operator};

use super::arithmetic::extend_number;
use super::{Atom, Change, Flow, Node, Value, Values};

/// How many blocks may lie between a comparison and a switch's jump, and between one and any other use.
const SWITCH_DISTANCE: u32 = 3;
const PROOF_DISTANCE: u32 = 8;

/// The lowest value of an index, and how many it can have.
pub(super) type Bound = (i64, u64);

/// What a bound is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rigour {
    /// To find cases. A compiler's own check is taken to cover its index, whatever their widths.
    Switch,
    /// As a fact of every run. Only this many low bytes of the index are used.
    Proof(u8),
}

/// An unsigned comparison that has held: the low `size` bytes of `tested` are below `count`.
struct Test {
    tested: Value,
    size: u8,
    count: u64,
}

/// An access that a loop makes each time round.
pub struct Companion {
    /// How far its address is from the one that was asked about.
    pub distance: i64,
    /// Whether it has already been made in the round of the instruction that was asked about.
    pub comes_first: bool,
}

impl Flow {
    /// The lowest value that an index has at an instruction, and how many it can have, if comparisons prove that.
    pub fn index_range(&self, instruction: usize, index: Atom) -> Option<(i64, u64)> {
        self.bound(self.graph.block_of(instruction), index, Rigour::Proof(self.machine.word), PROOF_DISTANCE)
    }

    /// The same for the index of a switch in a block.
    pub(super) fn case_range(&self, block: usize, index: Atom) -> Option<Bound> {
        self.bound(block, index, Rigour::Switch, SWITCH_DISTANCE)
    }

    /// The bound that the comparisons on all edges to a block give.
    fn bound(&self, block: usize, index: Atom, rigour: Rigour, distance: u32) -> Option<Bound> {
        let join = self.values.unextended(index.into());
        let is_made_here = matches!(self.values.sole_node(join), Some(Node::Join { instruction, .. }) if self.graph.block_of(instruction) == block);
        let rigour = match rigour {
            Rigour::Proof(_) if self.graph.blocks[block].is_root => return None,
            Rigour::Proof(used) if is_made_here => Rigour::Proof(used.min(self.values.width(index.into()))),
            _ => rigour,
        };
        let mut edges = self.visited_predecessors(block).map(|from| {
            let index = if is_made_here {
                self.states.on_edge(self.machine, from, block, join.terms.register())
            } else {
                index.into()
            };
            if let Some(only) = index.as_number() {
                return Some((0, u64::try_from(only).ok()? + 1));
            }
            let guarded = self.test(from, block, rigour).and_then(|test| self.guard(&test, index, rigour));
            guarded.or_else(|| {
                let is_straight = self.graph.blocks[from].predecessors.len() <= 2 && index.constant == 0;
                let index = self.values.atom(index).filter(|_| is_straight)?;
                self.bound(from, index, rigour, distance.checked_sub(1)?)
            })
        });
        let first = edges.next()??;
        let bound = edges.try_fold(first, |(lowest, count), other| {
            other.filter(|other| other.0 == lowest).map(|other| (lowest, count.max(other.1)))
        })?;
        match rigour {
            Rigour::Proof(used) if used < self.machine.word => {
                let end = u64::try_from(bound.0).ok()?.checked_add(bound.1)?;
                (end <= 1 << (8 * used - 1)).then_some(bound)
            }
            _ => Some(bound),
        }
    }

    /// What holds on the edge between two blocks.
    fn test(&self, from: usize, to: usize, rigour: Rigour) -> Option<Test> {
        let comparing = self.comparing_block(from)?;
        let (left, right) = self.states.of(comparing).compared?;
        let (last, first) =
            (self.graph.blocks[from].instructions.end - 1, self.graph.blocks[to].instructions.start);
        let (condition, holds) =
            match (self.instructions()[last].control, self.instructions()[first].predicate) {
                (Control::Branch(..), _) if self.graph.target(last) == Some(last + 1) => return None,
                (Control::Branch(condition, _), _) => (condition, self.graph.target(last) == Some(first)),
                (_, predicate) => (predicate?, true),
            };
        let (is_less, or_equal) = match condition {
            Condition::Below | Condition::Less => (holds, !holds),
            Condition::BelowOrEqual | Condition::LessOrEqual => (holds, holds),
            Condition::Above | Condition::Greater => (!holds, !holds),
            Condition::AboveOrEqual | Condition::GreaterOrEqual => (!holds, holds),
            _ => return None,
        };
        let (tested, limit) = if is_less { (left, right) } else { (right, left) };
        let count = u64::try_from(self.values.resolved(limit).as_number()?).ok()? + u64::from(or_equal);
        let size = self.compared_size(self.graph.blocks[comparing].instructions.clone())?;
        let is_signed = matches!(
            condition,
            Condition::Less | Condition::LessOrEqual | Condition::Greater | Condition::GreaterOrEqual
        );
        let is_natural = || {
            let span = self.values.span(self.values.resolved(tested));
            span.is_some_and(|span| *span.start() >= 0 && *span.end() < 1 << (8 * size.clamp(1, 8) - 1))
        };
        (!is_signed || rigour != Rigour::Switch && is_natural()).then_some(Test { tested, size, count })
    }

    /// The block that has set the flags by the end of `block`. Arm's predicated instructions may lie between.
    fn comparing_block(&self, block: usize) -> Option<usize> {
        const FARTHEST: usize = 4;
        let instructions = |block: usize| &self.instructions()[self.graph.blocks[block].instructions.clone()];
        let changes_flags = |&block: &usize| {
            instructions(block).iter().any(|each| each.sets_flags || matches!(each.control, Control::Call(_)))
        };
        if self.states.of(block).compared.is_some() {
            return Some(block);
        }
        let setter = (block.saturating_sub(FARTHEST)..=block).rfind(changes_flags)?;
        let is_enclosed = |later: usize| {
            !self.graph.blocks[later].is_root
                && self.visited_predecessors(later).all(|from| (setter..later).contains(&from))
        };
        // `cbz` compares for itself, and leaves the flags as they were.
        let is_own =
            instructions(setter).last().is_some_and(|last| last.sets_flags && last.control != Control::Next);
        (!is_own && instructions(setter)[0].predicate.is_none() && (setter + 1..=block).all(is_enclosed))
            .then_some(setter)
    }

    /// The size of the last comparison among some instructions.
    fn compared_size(&self, instructions: Range<usize>) -> Option<u8> {
        instructions.rev().flat_map(|index| self.operations(index)).find_map(|operation| match operation {
            Operation::Compare { size, .. } => Some(*size),
            _ => None,
        })
    }

    /// The bound that one test gives an index.
    fn guard(&self, test: &Test, index: Value, rigour: Rigour) -> Option<Bound> {
        let values = &self.values;
        let [(tested, tested_offset), (core, offset)] = [test.tested, index].map(|value| values.core(value));
        if !values.spelled_alike(tested, core) {
            return None;
        }
        let Rigour::Proof(used) = rigour else {
            return Some((offset.wrapping_sub(tested_offset), test.count));
        };
        let loaded = match values.sole_node(core) {
            Some(Node::Load(load)) if (1..8).contains(&load.size) => load.size as u8,
            _ => 8,
        };
        // The index must depend on no byte that the test leaves open.
        let is_covered =
            values.width(index).min(used).min(loaded) <= values.width(test.tested).min(test.size);
        let steps = i64::try_from(test.count.checked_sub(1)?).ok()?;
        let [first, last] = [0, steps].map(|step| {
            values.with_core(index, extend_number(step.wrapping_sub(tested_offset), loaded, false))
        });
        (is_covered && last.checked_sub(first) == Some(steps) && self.is_unchanged(tested, core))
            .then_some((first, test.count))
    }

    /// Whether two values that are spelled alike read memory that this function has left as it was.
    fn is_unchanged(&self, earlier: Value, later: Value) -> bool {
        let values = &self.values;
        let mut pairs = values.terms(values.resolved(earlier)).zip(values.terms(values.resolved(later)));
        pairs.all(|((a, _), (b, _))| match (values.node(a), values.node(b)) {
            _ if a == b => true,
            (Node::Load(a), Node::Load(b)) => {
                self.change_since(&a, b.instruction) == Change::None
                    && self.is_unchanged(a.address, b.address)
            }
            (Node::Extend { value: a, .. }, Node::Extend { value: b, .. }) => self.is_unchanged(a, b),
            _ => false,
        })
    }

    /// The accesses that keep a fixed distance from the `address` of an instruction, and that the loop which
    /// steps `join` makes each time round.
    pub fn companions(&self, instruction: usize, address: Value, join: Atom) -> Vec<Companion> {
        /// Each costs a search of the function.
        const MOST: usize = 16;
        let latches: Vec<_> = self
            .back_edges_into(join)
            .map(|(from, _)| self.graph.blocks[from].instructions.end - 1)
            .collect();
        let beside = |index| {
            let distance = move |other| Some((index, self.values.resolved(other).distance_from(address)?));
            self.accesses(index).iter().filter_map(move |access| distance(access.address))
        };
        let near = (0..self.instructions().len()).flat_map(beside).take(MOST);
        near.filter(|&(index, _)| latches.iter().all(|&latch| self.dominates(index, latch)))
            .map(|(index, distance)| Companion { distance, comes_first: self.dominates(index, instruction) })
            .collect()
    }

    /// What each way round a loop adds to a join, if that is one constant.
    pub fn step_of(&self, join: Atom) -> Option<i64> {
        let mut steps = self.back_edges_into(join).map(|(_, value)| self.values.core(value));
        let first = steps.next().filter(|&(core, _)| core == join.into())?;
        steps.all(|other| other == first).then_some(first.1)
    }

    fn back_edges_into(&self, join: Atom) -> impl Iterator<Item = (usize, Value)> + '_ {
        self.edges_into(join)
            .filter(move |&(from, _)| self.graph.is_back_edge(from, self.graph.block_of(join.site())))
    }

    /// Whether every way to the instruction `later` runs `earlier`.
    fn dominates(&self, earlier: usize, later: usize) -> bool {
        let (gate, start) = (self.graph.block_of(earlier), self.graph.block_of(later));
        let (mut open, mut seen) = (vec![start], vec![false; self.graph.blocks.len()]);
        while let Some(block) = open.pop() {
            if block != gate && !std::mem::replace(&mut seen[block], true) {
                if self.graph.blocks[block].is_root {
                    return false;
                }
                open.extend(self.visited_predecessors(block));
            }
        }
        gate != start || earlier <= later
    }
}

impl Values {
    /// The least and the most that a value can be, by the widths and masks of its atoms alone.
    pub fn span(&self, value: Value) -> Option<RangeInclusive<i128>> {
        let (word, constant) = (u32::from(self.machine.word), i128::from(value.constant));
        self.terms(value).try_fold(constant..=constant, |sum, (atom, factor)| {
            let ends: [i128; 2] = match self.node(atom) {
                Node::Image => [0, 0],
                Node::Load(load) if (1..word).contains(&load.size) => [0, (1 << (8 * load.size)) - 1],
                Node::Extend { size, signed: false, .. } => [0, (1 << (8 * size)) - 1],
                Node::Extend { size, .. } => [-(1 << (8 * size)) / 2, (1 << (8 * size)) / 2 - 1],
                Node::Compute { operator: Operator::And, right, .. } => {
                    [0, right.as_number().filter(|&mask| mask >= 0)?.into()]
                }
                Node::Compute { operator: Operator::ShiftRight, left, right } => {
                    let left =
                        self.sole_node(left).and_then(|_| self.span(left).filter(|span| *span.start() >= 0));
                    let most = left.map_or((1 << (8 * word)) - 1, |span| *span.end());
                    [0, most.checked_shr(right.as_number()?.try_into().ok()?)?]
                }
                _ => return None,
            };
            let [a, b] = ends.map(|end| end.checked_mul(factor.into()));
            Some(sum.start().checked_add(a?.min(b?))?..=sum.end().checked_add(a?.max(b?))?)
        })
    }

    /// A value without its widenings and constants, and the sum of those constants.
    fn core(&self, value: Value) -> (Value, i64) {
        let (mut core, mut offset) = (self.resolved(value), 0_i64);
        loop {
            offset = offset.wrapping_add(std::mem::take(&mut core.constant));
            let Some(Node::Extend { value, .. }) = self.sole_node(core) else { return (core, offset) };
            core = value;
        }
    }

    /// What a value is when its [core](Self::core) is `number`.
    fn with_core(&self, value: Value, number: i64) -> i64 {
        let value = self.resolved(value);
        let rest = match self.sole_node(Value { constant: 0, ..value }) {
            Some(Node::Extend { value, size, signed }) => {
                extend_number(self.with_core(value, number), size, signed)
            }
            _ => number,
        };
        extend_number(rest.wrapping_add(value.constant), self.machine.word, true)
    }

    /// How many low bytes of its core a value depends on.
    fn width(&self, value: Value) -> u8 {
        match self.sole_node(Value { constant: 0, ..self.resolved(value) }) {
            Some(Node::Extend { value, size, .. }) => size.min(self.width(value)),
            _ => self.machine.word,
        }
    }
}
