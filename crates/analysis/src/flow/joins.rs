//! What lies behind a [`Node::Join`].

use memlens_isa::Operator;
use smallvec::SmallVec;

use super::arithmetic::gcd;
use super::value::Kind;
use super::{Atom, Flow, Node, Reach, Value};

/// How many joins inside a loop are followed in search of its stride.
const MOST_JOINS: usize = 32;

/// A join that equals `start + stride * n`, for some whole number `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Induction {
    /// Its value when the loop is entered.
    pub start: Value,
    /// What each step is a multiple of. It is 0 if the loop leaves the value as it was.
    pub stride: u64,
}

impl Flow {
    /// The value that each path brings to a join. Any other atom has none.
    ///
    /// An input from a loop's back edge may hold the join itself, or atoms of an earlier iteration.
    pub fn join_inputs(&self, join: Atom) -> impl Iterator<Item = Value> + '_ {
        let from_outside =
            self.block_of_join(join).filter(|&block| self.graph.blocks[block].is_root).map(|_| {
                let register = join.register();
                match join.site() == self.graph.entry {
                    true if register == self.machine.stack_pointer => {
                        Value::from(Atom::CFA).plus(-self.machine.entry_depth())
                    }
                    true => Atom::entry(register).into(),
                    false => Atom::new(Kind::Unknown, join.site(), register).into(),
                }
            });
        from_outside.into_iter().chain(self.edges_into(join).map(|(_, value)| value))
    }

    /// How a join at the head of a loop advances, if each way round adds only multiples of one stride.
    pub fn induction(&self, join: Atom) -> Option<Induction> {
        let head = self.block_of_join(join)?;
        let (back, forward): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) =
            self.edges_into(join).partition(|&(from, _)| self.graph.is_back_edge(from, head));
        let start =
            if self.graph.blocks[head].is_root { self.join_inputs(join).next()? } else { forward.first()?.1 };
        if back.is_empty()
            || forward.iter().any(|&(_, other)| self.values.resolved(other) != self.values.resolved(start))
        {
            return None;
        }
        let mut open: SmallVec<[Value; 8]> = back.iter().map(|&(_, value)| value).collect();
        let mut seen = SmallVec::<[Atom; 8]>::from_elem(join, 1);
        let mut stride = 0;
        while let Some(value) = open.pop() {
            let value = self.values.resolved(self.values.unextended(self.values.resolved(value)));
            let mut carried = self.values.terms(value).filter(|&(_, factor)| factor == 1);
            let (Some((atom, _)), None) = (carried.next(), carried.next()) else { return None };
            let steps =
                self.values.terms(value).filter(|&(other, _)| other != atom).map(|(_, factor)| factor);
            stride =
                steps.chain([value.constant]).fold(stride, |stride, step| gcd(stride, step.unsigned_abs()));
            if seen.contains(&atom) {
                continue;
            }
            seen.push(atom);
            match self.values.node(atom) {
                _ if seen.len() > MOST_JOINS => return None,
                Node::Join { .. } if self.graph.is_back_edge(self.block_of_join(atom)?, head) => {
                    open.extend(self.join_inputs(atom));
                }
                Node::Compute { operator: Operator::Either, left, right } => open.extend([left, right]),
                _ => return None,
            }
        }
        Some(Induction { start, stride })
    }

    /// The two sides of each comparison that a block ends with.
    pub fn comparisons(&self) -> impl Iterator<Item = (Value, Value)> + '_ {
        (0..self.graph.blocks.len()).filter_map(|block| self.states.of(block).compared)
    }

    /// Each block that leads to a join, with the value that it brings.
    pub(super) fn edges_into(&self, join: Atom) -> impl Iterator<Item = (usize, Value)> + '_ {
        self.block_of_join(join).into_iter().flat_map(move |block| {
            let input = move |from| (from, self.states.on_edge(self.machine, from, block, join.register()));
            self.visited_predecessors(block).map(input)
        })
    }

    /// The predecessors that the latest pass ran.
    pub(super) fn visited_predecessors(&self, block: usize) -> impl Iterator<Item = usize> + '_ {
        let predecessors = self.graph.blocks[block].predecessors.iter().map(|&from| from as usize);
        predecessors.filter(|&from| self.states.of(from).reach != Reach::Never)
    }

    fn block_of_join(&self, join: Atom) -> Option<usize> {
        join.is(Kind::Join).then(|| self.graph.block_of(join.site()))
    }
}
