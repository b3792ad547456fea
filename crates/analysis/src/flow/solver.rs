//! Repeats passes over a function until its assumptions hold and its graph is complete.

use foldhash::HashMap;
use memlens_isa::{Condition, Control, Destination, Register, RegisterSet};

use super::merge::Changed;
use super::pops::Pops;
use super::slots::{Escaped, Slots};
use super::states::{BlockState, BlockStates};
use super::step::Step;
use super::{Atom, Flow, Surroundings, Value, tables};

/// After this many passes over one graph, loops are taken to change all but the frame's own registers,
/// and after twice as many, those too.
const PATIENCE: usize = 10;
/// Each level of nested switches changes the graph once. No compiler's code needs this many changes.
const MOST_GRAPHS: usize = 24;

/// One run over the blocks.
pub(super) struct Pass<'a> {
    pub step: Step<'a>,
    pub states: &'a mut BlockStates,
    /// Calls that turn out not to return.
    pub false_returns: Vec<usize>,
}

/// What the passes over one graph have learnt.
struct Assumptions {
    /// For each block that a back edge leads to.
    changed: HashMap<usize, Changed>,
    /// What escapes anywhere: a loop can bring that back to any instruction from its head on.
    escaped: Escaped,
    passes: usize,
}

impl Assumptions {
    fn new() -> Self {
        Self { changed: HashMap::default(), escaped: Escaped::NOTHING, passes: 0 }
    }
}

pub(super) fn solve(flow: &mut Flow, surroundings: &dyn Surroundings) {
    if Pops::are_open(flow, surroundings) {
        // Until it is known what a call pops, a wrong stack pointer after it does not show that it never returns.
        let has_false_returns = settle(flow, surroundings, false);
        flow.pops = Pops::find(flow, surroundings);
        if flow.pops.are_idle() && !has_false_returns {
            return;
        }
    }
    settle(flow, surroundings, true);
}

/// Returns whether any call seemed not to return.
fn settle(flow: &mut Flow, surroundings: &dyn Surroundings, ends_false_returns: bool) -> bool {
    flow.states = BlockStates::new(flow.machine, &flow.code);
    let is_indirect = |control| matches!(control, Control::Jump(Destination::Indirect(_)));
    // The cases of a switch look like orphans until they are found, and would spoil the search for them.
    let mut defers_orphans = flow.instructions().iter().any(|instruction| is_indirect(instruction.control));
    let (mut assumptions, mut graphs) = (Assumptions::new(), 1);
    let mut has_false_returns = false;
    loop {
        let blocks = if defers_orphans { flow.graph.reached } else { flow.graph.order.len() };
        let mut pass = Pass::new(flow, surroundings);
        let holds = pass.run(blocks, &mut assumptions);
        has_false_returns |= !pass.false_returns.is_empty();
        let false_returns = if ends_false_returns { pass.false_returns } else { Vec::new() };
        if graphs < MOST_GRAPHS && (tables::find_cases(flow, surroundings) || !false_returns.is_empty()) {
            false_returns.into_iter().for_each(|call| flow.graph.end_at(call));
            flow.graph.build(&flow.code);
            (assumptions, graphs) = (Assumptions::new(), graphs + 1);
        } else if holds && blocks == flow.graph.order.len() {
            break;
        } else if holds {
            defers_orphans = false;
        }
    }
    flow.record.calls.sort_unstable_by_key(|call| call.instruction);
    has_false_returns
}

impl<'a> Pass<'a> {
    fn new(flow: &'a mut Flow, surroundings: &'a dyn Surroundings) -> Self {
        let Flow { machine, callees, pops, code, graph, values, record, states, is_wary, .. } = flow;
        values.clear(code.instructions().len());
        record.restart();
        states.restart(graph.blocks.len());
        let step = Step {
            machine,
            code,
            graph,
            surroundings,
            values,
            record,
            callees,
            pops,
            tracked: states.tracked,
            registers: std::array::from_fn(|index| Atom::entry(Register::from_index(index)).into()),
            slots: Slots::default(),
            escaped: Escaped::NOTHING,
            compared: None,
            instruction: 0,
            unknowns: 0,
            is_wary: *is_wary,
        };
        Self { step, states, false_returns: Vec::new() }
    }

    /// Runs the first `count` blocks of the order. Returns whether the assumptions held.
    fn run(&mut self, count: usize, assumptions: &mut Assumptions) -> bool {
        let graph = self.step.graph;
        let (mut back_edges, mut previous, mut escaped_at_loop) = (Vec::new(), None, None);
        for block in graph.order[..count].iter().map(|&block| block as usize) {
            let is_back = |&from: &usize| {
                graph.is_back_edge(from, block) && (graph.blocks[from].position as usize) < count
            };
            let known = back_edges.len();
            let predecessors = graph.blocks[block].predecessors.iter().map(|&from| from as usize);
            back_edges.extend(predecessors.filter(is_back).map(|from| (from, block)));
            let is_head = back_edges.len() > known;
            let changed = is_head.then(|| self.lose_patience(assumptions, block));
            let (reach, entry) = self.enter(block, previous, changed);
            if is_head {
                self.step.escaped.add_all(assumptions.escaped);
                escaped_at_loop.get_or_insert(self.step.escaped);
            }
            graph.blocks[block].instructions.clone().for_each(|instruction| self.step.run(instruction));
            let (exit, compared, settles) =
                (self.states.save(&self.step), self.step.compared, self.settled(block));
            self.states.set(block, BlockState { reach, entry, exit, compared, settles });
            previous = Some(block);
        }
        let mut holds = true;
        for (from, block) in back_edges {
            holds &= !self.contradicts(from, block, assumptions.changed.entry(block).or_default());
        }
        assumptions.escaped.add_all(self.step.escaped);
        assumptions.passes += 1;
        holds && escaped_at_loop.is_none_or(|escaped| escaped == self.step.escaped)
            || assumptions.passes > 2 * PATIENCE
    }

    /// What loops change at a block, widened if the passes have gone on for long.
    fn lose_patience<'b>(&self, assumptions: &'b mut Assumptions, block: usize) -> &'b Changed {
        let (machine, changed) = (self.step.machine, assumptions.changed.entry(block).or_default());
        if assumptions.passes >= PATIENCE {
            let own = machine
                .frame_pointers
                .iter()
                .copied()
                .chain([machine.stack_pointer])
                .chain(machine.global_pointer);
            let spared = if assumptions.passes < 2 * PATIENCE { own.collect() } else { RegisterSet::EMPTY };
            changed.assume(self.states.tracked - spared);
            assumptions.escaped = Escaped::EVERYTHING;
        }
        changed
    }

    /// A loop that probes the stack ends when the stack pointer equals a limit. If the block ends with
    /// such a test, this is the successor for equality, and the limit.
    fn settled(&self, block: usize) -> Option<(usize, Value)> {
        let (graph, stack_pointer) = (self.step.graph, self.step.stack_pointer());
        let limit = match self.step.compared? {
            (left, limit) | (limit, left) if left == stack_pointer => limit,
            _ => return None,
        };
        self.step.values.stack_origin(limit)?;
        let last = graph.blocks[block].instructions.end - 1;
        match self.step.code.instructions()[last].control {
            Control::Branch(Condition::Equal, _) => Some((graph.block_of(graph.target(last)?), limit)),
            Control::Branch(Condition::NotEqual, _) => Some((block + 1, limit)),
            _ => None,
        }
    }
}
