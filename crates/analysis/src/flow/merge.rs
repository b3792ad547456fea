//! The state at the start of a block, from the edges that lead to it.

use memlens_isa::RegisterSet;

use super::slots::{Offsets, Slot};
use super::solver::Pass;
use super::states::Snapshot;
use super::value::Kind;
use super::{Atom, Reach, Value, Values};

/// What the back edges to a block have been seen to change.
#[derive(Clone, Default)]
pub(super) struct Changed {
    /// Registers that come back with the same number, spelled in another way.
    respelled: RegisterSet,
    joined: RegisterSet,
    slots: Offsets,
    every_slot: bool,
}

impl Changed {
    /// Gives up on these registers and on all but private slots, without waiting for an edge to contradict them.
    pub fn assume(&mut self, registers: RegisterSet) {
        self.joined |= registers;
        self.every_slot = true;
    }
}

/// The slot that holds on two paths, given the one on the first and all on the second.
fn common_slot(values: &Values, slot: &Slot, others: &[Slot]) -> Option<Slot> {
    let other = others.iter().find(|other| (other.at, other.size) == (slot.at, slot.size))?;
    let resolved = values.resolved(slot.value);
    let value = if other.value == slot.value { slot.value } else { resolved };
    (values.resolved(other.value) == resolved).then_some(Slot { value, ..*slot })
}

impl Pass<'_> {
    /// Sets up the step for a block. `previous` is the block that it has just run.
    pub fn enter(
        &mut self,
        block: usize,
        previous: Option<usize>,
        changed: Option<&Changed>,
    ) -> (Reach, Snapshot) {
        let graph = self.step.graph;
        let mut forward = graph.forward_predecessors(block);
        self.step.compared = None;
        let first = if graph.blocks[block].is_root { None } else { forward.next() };
        let Some(first) = first else {
            let reach = self.enter_root(block);
            self.give_up(block, changed);
            return (reach, self.states.save(&self.step));
        };
        let before = *self.states.of(first);
        if previous != Some(first) {
            self.states.restore(before.exit, &mut self.step);
        }
        if graph.blocks[block].predecessors.len() == 1 && before.settles.is_none() {
            return (before.reach, before.exit);
        }
        let stack_pointer = self.step.machine.stack_pointer;
        self.step.registers[stack_pointer.index()] =
            self.states.on_edge(self.step.machine, first, block, stack_pointer);
        for from in forward {
            self.meet(first, from, block);
        }
        self.give_up(block, changed);
        (before.reach, self.states.save(&self.step))
    }

    /// Merges the edge `from` into the step, which holds what `first` and the edges after it brought.
    fn meet(&mut self, first: usize, from: usize, block: usize) {
        let (exit, stack_pointer) = (self.states.of(from).exit, self.step.machine.stack_pointer);
        let site = self.step.graph.blocks[block].instructions.start;
        for (register, mut other) in self.states.each_register(exit) {
            let own = self.step.get(register);
            if register == stack_pointer {
                other = self.states.on_edge(self.step.machine, from, block, register);
            }
            if own == other {
                continue;
            }
            let resolved = self.step.values.resolved(own);
            self.step.registers[register.index()] = if resolved == self.step.values.resolved(other) {
                resolved
            } else if register == stack_pointer {
                self.false_returns.extend(self.false_return(block, first, from));
                let stated = self.step.unwound_stack_pointer(self.step.code.instructions()[site].address);
                stated.unwrap_or(Atom::new(Kind::Join, site, register).into())
            } else {
                self.step.escape(own);
                self.step.escape(other);
                Atom::new(Kind::Join, site, register).into()
            };
        }
        let (values, others) = (&*self.step.values, self.states.slots(exit));
        if self.step.slots.0 != others {
            self.step
                .slots
                .0
                .retain_mut(|slot| common_slot(values, slot, others).map(|common| *slot = common).is_some());
        }
    }

    /// Drops what back edges contradicted in earlier passes.
    fn give_up(&mut self, block: usize, changed: Option<&Changed>) {
        let Some(changed) = changed else { return };
        let site = self.step.graph.blocks[block].instructions.start;
        for register in changed.respelled.iter() {
            self.step.registers[register.index()] = self.step.values.resolved(self.step.get(register));
        }
        for register in changed.joined.iter() {
            if register != self.step.machine.stack_pointer {
                self.step.escape(self.step.get(register));
            }
            self.step.registers[register.index()] = Atom::new(Kind::Join, site, register).into();
        }
        self.step.slots.0.retain(|slot| {
            (slot.is_private || !changed.every_slot) && !changed.slots.contains(&slot.at.offset)
        });
    }

    /// Holds a back edge against what its block assumed. Returns whether it contradicts that.
    pub fn contradicts(&mut self, from: usize, block: usize, changed: &mut Changed) -> bool {
        let (entry, exit) = (self.states.of(block).entry, self.states.of(from).exit);
        let (site, stack_pointer) =
            (self.step.graph.blocks[block].instructions.start, self.step.machine.stack_pointer);
        let first = self.step.graph.blocks[block].predecessors[0] as usize;
        let before = (changed.respelled, changed.joined, changed.slots.len());
        for ((register, assumed), (_, mut back)) in
            self.states.each_register(entry).zip(self.states.each_register(exit))
        {
            if register == stack_pointer {
                back = self.states.on_edge(self.step.machine, from, block, register);
            }
            if assumed == back {
                continue;
            }
            if self.step.values.resolved(assumed) == self.step.values.resolved(back) {
                if self.step.values.resolved(assumed) != assumed {
                    changed.respelled.insert(register);
                }
                continue;
            }
            if register != stack_pointer {
                self.step.escape(back);
            } else if let Some(call) = self.false_return(block, first, from) {
                self.false_returns.push(call);
                continue;
            } else if self.is_outvoted(from, block, assumed) {
                continue;
            }
            if assumed != Atom::new(Kind::Join, site, register).into() {
                changed.joined.insert(register);
            }
        }
        for slot in self.states.slots(entry) {
            // An orphan starts out knowing no slots, but it leaves the private ones alone too.
            let is_safe = slot.is_private && self.states.of(from).reach != self.states.of(block).reach;
            if !is_safe && common_slot(self.step.values, slot, self.states.slots(exit)).is_none() {
                changed.slots.push(slot.at.offset);
            }
        }
        before != (changed.respelled, changed.joined, changed.slots.len())
    }

    /// Whether the `assumed` stack pointer stands against a back edge's: that edge comes from an orphan,
    /// or the unwind table sides with the assumption.
    fn is_outvoted(&self, from: usize, block: usize, assumed: Value) -> bool {
        let first = &self.step.code.instructions()[self.step.graph.blocks[block].instructions.start];
        self.states.of(from).reach != self.states.of(block).reach
            || self.step.unwound_stack_pointer(first.address) == Some(assumed)
    }

    /// Where two edges bring different stack pointers, the call that therefore cannot return. Only `alloca`
    /// gives paths another reason to differ, and it needs a frame pointer.
    fn false_return(&self, block: usize, first: usize, second: usize) -> Option<usize> {
        /// How far back the call may lie: it can run into a loop, whose head is where paths meet.
        const FARTHEST: usize = 16;
        let (machine, graph) = (self.step.machine, self.step.graph);
        let reach = self.states.of(first).reach;
        if self.step.pops.allocates || reach == Reach::Never || self.states.of(second).reach != reach {
            return None;
        }
        let places = |register| {
            [first, second].map(|from| {
                self.step.values.stack_address(self.states.on_edge(machine, from, block, register))
            })
        };
        let [Some(first_place), Some(second_place)] = places(machine.stack_pointer) else { return None };
        let deeper = if first_place < second_place { first } else { second };
        let edge_before = |&(to, _): &(usize, usize)| Some((graph.forward_predecessors(to).next()?, to));
        let way_back = std::iter::successors(Some((deeper, block)), edge_before).take(FARTHEST);
        let mut edges = [(first, block), (second, block)].into_iter().chain(way_back);
        let (from, call) = edges.find_map(|(from, to)| {
            let is_open = from + 1 == to && graph.blocks[to].predecessors.len() > 1;
            Some((from, graph.final_call(self.step.code, from).filter(|_| is_open)?))
        })?;
        let has_frame_pointer = machine
            .frame_pointers
            .iter()
            .map(|&register| places(register))
            .any(|[a, b]| a.is_some() && a == b);
        (first_place != second_place && (!has_frame_pointer || self.ends_with_pushes(from))).then_some(call)
    }

    /// Whether the last instruction of a block that moves the stack pointer is a push.
    fn ends_with_pushes(&self, block: usize) -> bool {
        let (record, stack_pointer) = (&self.step.record, self.step.machine.stack_pointer);
        let moves_stack =
            |&index: &usize| record.results(index).iter().any(|&(register, _)| register == stack_pointer);
        let last = self.step.graph.blocks[block].instructions.clone().rfind(moves_stack);
        last.is_some_and(|index| record.accesses(index).iter().any(|access| access.stored.is_some()))
    }
}
