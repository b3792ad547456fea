//! Whether memory still holds what was loaded from it.
//!
//! After `p = p->next`, a register that was loaded from `p` no longer holds `p`.

use memlens_isa::Control;
use smallvec::SmallVec;

use super::{Access, Flow, Load, Node, Value, Values};

/// How many instructions are searched for stores.
const FARTHEST: usize = 256;
/// How many loads deep two addresses are compared.
const DEEPEST: u32 = 4;

/// What can have happened to some bytes between two instructions. Later variants are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// This function has not changed them.
    None,
    /// A store through another pointer lies between, but to another offset or of another size.
    Unlikely,
    /// A call lies between, or a store to what may be the same member of the same object, or the way is too
    /// long to search.
    Possible,
    /// On some path, a store to these very bytes lies between.
    Stored,
}

impl Flow {
    /// What can have happened to the bytes of a load by the time that `instruction` starts.
    pub fn change_since(&self, load: &Load, instruction: usize) -> Change {
        let mut open = SmallVec::<[_; 8]>::from_elem((self.graph.block_of(instruction), instruction), 1);
        let mut seen = SmallVec::<[usize; 8]>::new();
        let (mut worst, mut searched) = (Change::None, 0);
        // An instruction's own loads come before its stores.
        while let Some((block, end)) = open.pop().filter(|_| load.instruction != instruction) {
            let start = self.graph.blocks[block].instructions.start;
            let has_load = (start..end).contains(&load.instruction);
            for between in (if has_load { load.instruction } else { start }..end).rev() {
                searched += 1;
                worst = worst.max(self.change_by(between, load));
                if worst == Change::Stored || searched > FARTHEST {
                    return worst.max(Change::Possible);
                }
            }
            for from in self.visited_predecessors(block).take(if has_load { 0 } else { FARTHEST }) {
                if !seen.contains(&from) {
                    seen.push(from);
                    open.push((from, self.graph.blocks[from].instructions.end));
                }
            }
        }
        worst
    }

    fn change_by(&self, instruction: usize, load: &Load) -> Change {
        let calls = matches!(self.instructions()[instruction].control, Control::Call(_));
        let stores = self.accesses(instruction).iter().filter(|access| access.stored.is_some());
        let changes = stores.map(|store| self.values.change_by(store, load));
        changes.fold(if calls { Change::Possible } else { Change::None }, Change::max)
    }
}

impl Values {
    fn change_by(&self, store: &Access, load: &Load) -> Change {
        let [written, read] = [store.address, load.address].map(|address| self.resolved(address));
        let without_constant = |value| Value { constant: 0, ..value };
        let is_related = self.spelled_alike(without_constant(written), without_constant(read));
        let is_fixed = |address| self.stack_address(address).is_some() || self.address(address).is_some();
        let distance = written.constant.wrapping_sub(read.constant);
        match store.bytes(self) {
            Some(bytes) if is_related && -i64::from(bytes) < distance && distance < load.size.into() => {
                Change::Stored
            }
            Some(_) if is_related || is_fixed(written) && is_fixed(read) => Change::None,
            Some(bytes) if bytes != load.size || distance != 0 => Change::Unlikely,
            _ => Change::Possible,
        }
    }

    /// Whether two values are equal, or are read in the same way from addresses that are.
    pub fn spelled_alike(&self, first: Value, second: Value) -> bool {
        self.alike_within(first, second, DEEPEST)
    }

    fn alike_within(&self, first: Value, second: Value, depth: u32) -> bool {
        let (first, second) = (self.resolved(first), self.resolved(second));
        if first == second || depth == 0 || first.constant != second.constant {
            return first == second;
        }
        let alike = |first, second| self.alike_within(first, second, depth - 1);
        self.terms(first).count() == self.terms(second).count()
            && self.terms(first).zip(self.terms(second)).all(|((a, a_factor), (b, b_factor))| {
                a_factor == b_factor
                    && match (self.node(a), self.node(b)) {
                        (Node::Load(a), Node::Load(b)) => a.size == b.size && alike(a.address, b.address),
                        (Node::Extend { value: a, .. }, Node::Extend { value: b, .. }) => alike(a, b),
                        _ => a == b,
                    }
            })
    }
}
