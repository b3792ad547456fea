//! Follows the stack pointer through a function, with a new unknown after each callee that may pop.

use memlens_isa::{Control, Operand, Operation, Operator, Register, RegisterSet, popped_arguments};

use super::arguments::Arguments;
use super::limits::{FAR, Level, Limit};
use crate::flow::{Flow, Node, Surroundings, Value};

/// How many copies of the stack pointer are searched for the one that it is restored from.
const MAX_COPIES: usize = 64;

pub(super) struct Site {
    pub instruction: usize,
    pub before: Level,
    /// It has another unknown if the call is open: nothing states what the callee pops.
    pub after: Level,
    pub arguments: Arguments,
    /// Whether it runs into a block whose level another path gives. Then it may as well never return.
    pub rejoins: bool,
}

impl Site {
    pub fn is_open(&self) -> bool {
        self.before.unknown != self.after.unknown
    }
}

/// What the code does with the stack pointer.
#[derive(Default)]
pub(super) struct Survey {
    pub unknowns: usize,
    /// Before each instruction, unless it is not fixed.
    pub levels: Vec<Option<Level>>,
    pub calls: Vec<Site>,
    /// What callees pop by their own code, where the decoder could not see which they are.
    pub stated: Vec<(usize, i64)>,
    /// What returning demands.
    pub returns: Vec<Limit>,
    /// That paths meet at one level, unless the function allocates.
    pub joins: Vec<Limit>,
    /// The same for a path that ends in a call, and what a tail call demands.
    pub likely: Vec<Limit>,
    /// The levels at which setting up a call may start, and those that the epilogue discards.
    pub peaks: Vec<Level>,
    /// The level after the first subtraction, if no call comes before that.
    pub reserved: Option<i64>,
    /// Where registers are saved, and where the frame pointer leads.
    pub occupied: Vec<i64>,
    /// Whether it adds to the stack pointer after a call, and then goes on to another.
    pub frees_arguments: bool,
    /// What it rounds the stack pointer down to a multiple of.
    pub realigned_to: Option<i64>,
    /// Whether it stores a word at the stack pointer that it could have pushed.
    pub moves_arguments: bool,
    /// Whether there is a sign of `alloca`.
    pub allocates: bool,
    /// Whether the stack pointer serves only to pass arguments.
    pub counts_from_frame_pointer: bool,
    /// Whether arguments are passed to an open call at a fixed place, but at no known level.
    pub has_strays: bool,
}

#[derive(Clone, Copy, Default)]
struct State {
    level: Option<Level>,
    arguments: Arguments,
    has_risen: bool,
}

struct Walk<'a> {
    flow: &'a Flow,
    surroundings: &'a dyn Surroundings,
    survey: Survey,
    saves: Vec<(Register, Level)>,
    /// The registers that are set from the stack pointer: each with its value in the flow, and its level.
    copies: Vec<(Register, Value, Level)>,
    has_frame_pointer: bool,
    resting: Option<i64>,
}

impl Survey {
    /// Reads a flow that took open calls to pop nothing. Code that no edge reaches starts at the `resting` level, and
    /// is left out without one.
    pub fn of(flow: &Flow, surroundings: &dyn Surroundings, resting: Option<i64>) -> Self {
        let survey = Self { unknowns: 1, levels: vec![None; flow.instructions().len()], ..Self::default() };
        let mut walk = Walk {
            flow,
            surroundings,
            survey,
            saves: Vec::new(),
            copies: Vec::new(),
            has_frame_pointer: false,
            resting,
        };
        let count = if resting.is_some() { flow.graph.order.len() } else { flow.graph.reached };
        let reached = || flow.graph.order[..count].iter().map(|&block| block as usize);
        let mut exits = vec![State::default(); flow.graph.blocks.len()];
        for block in reached() {
            let mut state = walk.enter(block, &exits);
            flow.graph.blocks[block].instructions.clone().for_each(|index| walk.step(index, &mut state));
            walk.leave(block);
            exits[block] = state;
        }
        reached().for_each(|block| walk.connect(block, &exits));
        walk.survey.allocates &= walk.has_frame_pointer;
        let realignment = flow.realignment(flow.lowest_stack_pointer().0.base);
        walk.survey.realigned_to = realignment.map(|realignment| realignment.alignment as i64);
        walk.survey.counts_from_frame_pointer = walk.has_frame_pointer && realignment.is_none();
        walk.survey
    }

    /// The deepest level of each unknown.
    pub fn deepest(&self) -> Vec<Level> {
        let mut deepest: Vec<_> = (0..self.unknowns).map(|unknown| Level { unknown, offset: FAR }).collect();
        for level in self.levels.iter().flatten() {
            deepest[level.unknown].offset = deepest[level.unknown].offset.min(level.offset);
        }
        deepest.retain(|level| level.offset < FAR);
        deepest
    }
}

impl Walk<'_> {
    fn fixed(&self, value: Value) -> Option<Level> {
        Some(Level::fixed(-i64::try_from(self.flow.depth(self.flow.fixed(value)?)).ok()?))
    }

    fn on_edge(&self, from: usize, to: usize, exits: &[State]) -> Option<Level> {
        match self.flow.states.of(from).settles {
            Some((successor, limit)) if successor == to => self.fixed(limit),
            _ => exits[from].level,
        }
    }

    /// The call with which a block ends, but for padding.
    fn final_call(&self, block: usize) -> Option<usize> {
        self.flow.graph.final_call(&self.flow.code, block)
    }

    fn enter(&self, block: usize, exits: &[State]) -> State {
        let (graph, mut state) = (&self.flow.graph, State::default());
        if graph.blocks[block].is_root {
            let is_entry = graph.blocks[block].position == 0;
            state.level = if is_entry { Some(-self.flow.machine.entry_depth()) } else { self.resting }
                .map(Level::fixed);
        } else if let Some(from) =
            graph.forward_predecessors(block).min_by_key(|&from| self.final_call(from).is_some())
        {
            state.level = self.on_edge(from, block, exits);
            state.has_risen = exits[from].has_risen;
            let each = graph.forward_predecessors(block).map(|from| exits[from].arguments);
            state.arguments = each.fold(state.arguments, Arguments::or);
        }
        state
    }

    /// Notes what the edges out of a block demand.
    fn connect(&mut self, from: usize, exits: &[State]) {
        let graph = &self.flow.graph;
        for to in graph.blocks[from].successors.iter().map(|&to| to as usize) {
            let levels =
                self.on_edge(from, to, exits).zip(self.survey.levels[graph.blocks[to].instructions.start]);
            let Some((brought, level)) = levels.filter(|(brought, level)| brought != level) else { continue };
            if let Some(call) = self.final_call(from) {
                // The calls are in the graph's order.
                let position =
                    |site: &Site| (graph.blocks[graph.block_of(site.instruction)].position, site.instruction);
                let sought = (graph.blocks[from].position, call);
                if let Ok(site) = self.survey.calls.binary_search_by_key(&sought, position) {
                    self.survey.calls[site].rejoins = true;
                }
                self.survey.likely.push(Limit::equal(brought, level));
            } else if graph.blocks[from].position as usize >= graph.reached {
                self.survey.likely.push(Limit::equal(brought, level));
            } else if self.flow.states.of(from).settles.is_none() && self.flow.states.of(to).settles.is_none()
            {
                self.survey.joins.push(Limit::equal(brought, level));
            }
        }
    }

    /// Notes what leaving the function demands: the return address is on top, and each register is popped from
    /// where it was pushed.
    fn leave(&mut self, block: usize) {
        let (flow, block) = (self.flow, &self.flow.graph.blocks[block]);
        let last = block.instructions.end - 1;
        let mut demands = Vec::new();
        let mut restored = RegisterSet::EMPTY;
        for index in block.instructions.clone().rev().filter(|_| block.successors.is_empty()) {
            for &(register, _) in flow.results(index) {
                let is_pop = self.rise(index) == Some(4) && flow.accesses(index).len() == 1;
                let saved = self.saves.iter().find(|(saved, _)| *saved == register);
                if let (Some(&(_, place)), Some(level)) = (saved, self.survey.levels[index])
                    && is_pop
                    && level.unknown != 0
                    && !restored.contains(register)
                {
                    demands.push(Limit::equal(level, place));
                }
                restored.insert(register);
            }
        }
        match flow.instructions()[last].control {
            Control::Return => {
                let top = Level::fixed(-flow.machine.entry_depth());
                let level = self.survey.levels[last].filter(|level| level.unknown != 0);
                self.survey.returns.extend(level.map(|level| Limit::equal(level, top)));
                self.survey.returns.extend(demands);
            }
            Control::Jump(_) => self.survey.likely.extend(demands),
            _ => {}
        }
    }

    /// The operation by which an instruction first sets the stack pointer.
    fn mover(&self, index: usize) -> Option<&Operation> {
        self.flow
            .operations(index)
            .iter()
            .find(|each| each.writes().contains(self.flow.machine.stack_pointer))
    }

    fn stack_after(&self, index: usize) -> Value {
        let mut results = self.flow.results(index).iter();
        let set = results.find(|(register, _)| *register == self.flow.machine.stack_pointer);
        set.map_or(self.flow.stack_value(index), |&(_, value)| value)
    }

    /// The constant that an instruction adds to the stack pointer.
    fn rise(&self, index: usize) -> Option<i64> {
        let values = self.flow.values();
        let is_relative =
            self.mover(index).is_none_or(|each| each.reads().contains(self.flow.machine.stack_pointer));
        let [before, after] =
            [self.flow.stack_value(index), self.stack_after(index)].map(|each| values.resolved(each));
        after.distance_from(before).filter(|_| is_relative)
    }

    fn step(&mut self, index: usize, state: &mut State) {
        self.survey.levels[index] = state.level;
        let (before, rise) = (state.level, self.rise(index));
        if matches!(self.flow.instructions()[index].control, Control::Call(_)) {
            return self.call(index, rise.unwrap_or(0), state);
        }
        if rise.is_none_or(|rise| rise < 0) {
            self.survey.peaks.extend(before.filter(|level| level.unknown != 0));
        }
        state.level = match rise {
            Some(rise) => before.map(|level| level.plus(rise)),
            None => self.reset(index, before),
        };
        state.has_risen |= rise > Some(0) && before.is_some_and(|level| level.unknown != 0);
        state.arguments.shift(rise.unwrap_or(i64::MAX));
        if rise.is_some_and(|rise| rise < 0)
            && self.flow.accesses(index).is_empty()
            && self.survey.calls.is_empty()
        {
            self.survey.reserved = self.survey.reserved.or(state.level.map(|level| level.offset));
        }
        self.look_for_allocation(index);
        self.note_copy(index, before);
        self.note_accesses(index, rise.is_some_and(|rise| rise < 0), state);
    }

    fn note_copy(&mut self, index: usize, level: Option<Level>) {
        let (flow, stack_pointer) = (self.flow, self.flow.machine.stack_pointer);
        if let ([operation @ (Operation::Copy { .. } | Operation::Address { .. })], &[(register, value)]) =
            (flow.operations(index), flow.results(index))
            && operation.reads() == stack_pointer.into()
            && let Some((level, distance)) = level.zip(value.distance_from(flow.stack_value(index)))
        {
            self.copies.push((register, value, level.plus(distance)));
        }
    }

    /// The level after an instruction that realigns the stack pointer, or sets it from another register.
    fn reset(&self, index: usize, before: Option<Level>) -> Option<Level> {
        let (machine, source) = (self.flow.machine, self.mover(index)?.reads());
        let is_firm = source == machine.frame_pointers[0].into() && self.has_frame_pointer
            || self.survey.unknowns == 1
            || source == machine.stack_pointer.into() && before.is_some_and(|level| level.unknown == 0);
        let after = self.stack_after(index);
        let copied = || {
            let latest = self.copies.iter().rev().take(MAX_COPIES);
            let mut levels =
                latest.filter(|copy| (source, after) == (copy.0.into(), copy.1)).map(|copy| copy.2);
            levels.next().filter(|&first| levels.all(|level| level == first))
        };
        self.fixed(after).filter(|_| is_firm).or_else(copied)
    }

    /// Even a constant `alloca` shows: gcc rounds the address that it hands out, clang works the stack pointer out
    /// in another register, and Windows' probe subtracts one.
    fn look_for_allocation(&mut self, index: usize) {
        let (flow, stack_pointer) = (self.flow, self.flow.machine.stack_pointer);
        let (frame_pointer, block) =
            (flow.machine.frame_pointers[0], &flow.graph.blocks[flow.graph.block_of(index)]);
        let is_repeatable =
            !block.is_root && !block.successors.is_empty() || !block.predecessors.is_empty() && block.is_root;
        for operation in flow.operations(index) {
            let others = operation.reads() - stack_pointer.into() - frame_pointer.into();
            match *operation {
                Operation::Copy { to, from } if (to, from) == (frame_pointer, stack_pointer.into()) => {
                    self.has_frame_pointer = true;
                }
                _ if operation.writes().contains(stack_pointer) => {
                    let frees = self.stack_after(index).distance_from(flow.stack_value(index)) >= Some(0);
                    self.survey.allocates |= is_repeatable && !others.is_empty() && !frees;
                }
                Operation::Compute {
                    operator: Operator::And, right: Operand::Constant(mask), to, ..
                } if mask as i32 >> 12 == -1 && mask & 3 == 0 => {
                    let is_rounded = flow
                        .results(index)
                        .iter()
                        .any(|&(set, value)| set == to && self.is_in_stack(index, value));
                    self.survey.allocates |= is_repeatable && is_rounded;
                }
                _ => {}
            }
        }
    }

    /// Whether a rounded value is an address in the stack, also in a loop, where the stack pointer has no place yet.
    fn is_in_stack(&self, index: usize, rounded: Value) -> bool {
        let values = self.flow.values();
        values.stack_origin(rounded).is_some()
            || matches!(values.sole_node(rounded), Some(Node::Compute { left, .. })
                if left.distance_from(self.flow.stack_value(index)).is_some())
    }

    fn note_accesses(&mut self, index: usize, is_push: bool, state: &mut State) {
        let (flow, values) = (self.flow, self.flow.values());
        let frame_pointer = Some(flow.machine.frame_pointers[0]).filter(|_| self.has_frame_pointer);
        if let [Operation::Address { to, sum }] = *flow.operations(index)
            && to != flow.machine.stack_pointer
            && sum.base.is_some_and(|base| Some(base) == frame_pointer)
        {
            let place = flow.results(index).first().and_then(|&(_, value)| self.fixed(value));
            self.survey.occupied.extend(place.map(|place| place.offset));
        }
        for access in flow.accesses(index) {
            if access.operand.base.is_some_and(|base| Some(base) == frame_pointer) {
                self.survey.occupied.extend(self.fixed(access.address).map(|place| place.offset));
                continue;
            }
            let Some(stored) = access.stored else { continue };
            let [address, bottom] =
                [access.address, self.stack_after(index)].map(|each| values.resolved(each));
            let is_unknown = matches!(values.sole_node(stored), Some(Node::Unknown { .. }));
            let is_unsaved = |&register: &Register| {
                flow.machine.preserved.contains(register)
                    && self.saves.iter().all(|(saved, _)| *saved != register)
            };
            if let Some((register, level)) = stored.entry_register().filter(is_unsaved).zip(state.level)
                && is_push
            {
                self.saves.push((register, level));
                self.survey.occupied.extend((level.unknown == 0).then_some(level.offset));
            } else if values.terms(address).any(|term| Some(term) == values.terms(bottom).next()) {
                // A loop may copy an argument of any size.
                let size = address.distance_from(bottom).and(access.bytes(values)).unwrap_or(u32::MAX);
                let is_filler = stored.entry_register().is_some();
                // gcc takes back a popped word by pushing whatever the callee left in a register.
                let is_junk = matches!(values.sole_node(stored), Some(Node::Returned { register, .. }) if register != flow.machine.results[0]);
                let offset = address.constant - bottom.constant;
                state.arguments.write(offset, size.into(), is_push && !is_junk, !is_filler);
                self.survey.moves_arguments |= !is_push && !is_unknown && (offset, size) == (0, 4);
            }
        }
    }

    /// `rise` is what the decoder or the unwind table has found it to pop.
    fn call(&mut self, index: usize, rise: i64, state: &mut State) {
        let (flow, arguments) = (self.flow, std::mem::take(&mut state.arguments));
        let by_callee = || {
            let call = flow.calls().binary_search_by_key(&index, |call| call.instruction).ok()?;
            let callee = self.surroundings.definition(flow.values().address(flow.calls()[call].target)?);
            popped_arguments(callee, self.surroundings).map(i64::from)
        };
        let is_known = rise != 0 || super::is_unwound(flow, self.surroundings, index);
        let popped = if is_known { Some(rise) } else { by_callee() };
        self.survey.stated.extend(popped.filter(|&popped| popped != rise).map(|popped| (index, popped)));
        let Some(before) = state.level else {
            self.survey.has_strays |=
                popped.is_none() && arguments.most() > 0 && flow.stack_pointer(index).is_some();
            return;
        };
        let after = match popped {
            Some(popped) => before.plus(popped),
            None => Level { unknown: self.survey.unknowns, ..before },
        };
        self.survey.frees_arguments |= state.has_risen;
        self.survey.unknowns += usize::from(popped.is_none());
        self.survey.peaks.extend((before.unknown != 0).then_some(before));
        self.survey.calls.push(Site { instruction: index, before, after, arguments, rejoins: false });
        state.level = Some(after);
    }
}
