//! What callees take off the stack on i386, where neither their code nor the unwind table says.
//!
//! `survey` gives the stack pointer a new unknown after each such call. A callee never lowers it, paths meet at one
//! level, and a return finds its address on top; unless the analyser is wary, compilers' `habits` count too. Of
//! the answers that fit these `limits`, the pass takes the deepest, so a frame is never too small.

mod arguments;
mod habits;
mod limits;
mod survey;

use memlens_isa::{Control, Operation};

use self::limits::{FAR, Level, Limit, Limits};
use self::survey::{Site, Survey};
use super::{Flow, Reach, Surroundings};

/// An instruction whose level is known, and the level between calls.
type Resting = (usize, i64);

#[derive(Default)]
pub(super) struct Pops {
    /// The calls that pop, in order, each with its bytes.
    calls: Vec<(usize, i64)>,
    /// The instructions that reach into the frame from a stack pointer that may be higher, in order.
    adrift: Vec<usize>,
    /// An instruction, and how far above its stack pointer code starts that no edge reaches.
    pub resting: Option<(usize, i64)>,
    /// Whether `alloca` may be why paths meet at different levels.
    pub allocates: bool,
    /// Whether callees may pop more, and so leave the frame smaller.
    pub may_be_more: bool,
}

/// Whether the unwind table states the stack pointer at an instruction.
fn is_unwound(flow: &Flow, surroundings: &dyn Surroundings, instruction: usize) -> bool {
    let rule = surroundings.cfa_rule(flow.instructions()[instruction].address);
    rule.is_some_and(|rule| flow.machine.register_of_dwarf(rule.register) == Some(flow.machine.stack_pointer))
}

impl Pops {
    /// Whether a function has a call that may need this.
    pub fn are_open(flow: &Flow, surroundings: &dyn Surroundings) -> bool {
        let is_open = |index: usize| {
            matches!(flow.instructions()[index].control, Control::Call(_))
                && !is_unwound(flow, surroundings, index)
        };
        flow.machine.callee_may_pop && (0..flow.instructions().len()).any(is_open)
    }

    /// Works them out from a flow that had none.
    pub fn find(flow: &Flow, surroundings: &dyn Surroundings) -> Self {
        let (pops, resting) = Self::fit(flow, surroundings, None);
        let orphans = || {
            flow.graph.order[flow.graph.reached..].iter().map(|&block| flow.states.of(block as usize).reach)
        };
        match resting {
            Some(_) if orphans().next().is_some() => Self::fit(flow, surroundings, resting).0,
            // They start as deep as a call, with its arguments.
            None if orphans().any(|reach| reach == Reach::Unwinding) => Self { may_be_more: true, ..pops },
            _ => pops,
        }
    }

    /// Code that no edge reaches `starts` at a level, or is left out. Also returns the level between calls.
    fn fit(flow: &Flow, surroundings: &dyn Surroundings, starts: Option<Resting>) -> (Self, Option<Resting>) {
        let survey = Survey::of(flow, surroundings, starts.map(|(_, level)| level));
        let mut limits = Limits::new(survey.unknowns);
        let open = || survey.calls.iter().filter(|call| call.is_open());
        let top = -flow.machine.entry_depth();
        let rises = open()
            .flat_map(|call| [Limit::Rise(call.before, call.after, 0, FAR), Limit::at_most(call.after, top)]);
        if !limits.adopt(rises) {
            return (Self { may_be_more: true, ..Self::default() }, None);
        }
        let joins = survey.joins.iter().filter(|_| !survey.allocates);
        limits.adopt(survey.returns.iter().chain(joins).copied());
        let resting =
            if flow.is_wary { None } else { habits::apply(&mut limits, &survey, flow, surroundings) };
        // The cases of a switch whose table cannot be read start where its jump leaves off.
        let at_jump = |&(jump, _): &(usize, _)| {
            let level = survey.levels[jump].filter(|&level| limits.lowest(level) == limits.highest(level))?;
            (limits.lowest(level) < top && flow.cases(jump).is_empty()).then(|| (jump, limits.lowest(level)))
        };
        let resting = survey.calls.first().zip(resting).map(|(call, level)| (call.instruction, level));
        let resting =
            resting.or_else(|| flow.indirect_jumps().iter().filter(|_| !flow.is_wary).find_map(at_jump));
        let popped = |call: &Site| {
            let next = flow.graph.blocks[flow.graph.block_of(call.instruction)].instructions.end;
            let rejoined = call.rejoins.then(|| survey.levels[next]).flatten();
            let bytes = limits.lowest(rejoined.unwrap_or(call.after)) - limits.lowest(call.before);
            // Otherwise the pass concludes that the call does not return.
            let fits = !call.rejoins || !survey.allocates && (flow.is_wary || bytes <= call.arguments.most());
            (bytes > 0 && fits).then_some((call.instruction, bytes))
        };
        let mut calls: Vec<_> = open().filter_map(popped).chain(survey.stated.iter().copied()).collect();
        calls.sort_unstable();
        let deepest = survey.deepest();
        let bottom =
            |offset: fn(&Limits, Level) -> i64| deepest.iter().map(|&level| offset(&limits, level)).min();
        let pops = Self {
            calls,
            resting: starts.map(|(instruction, level)| {
                (instruction, level - survey.levels[instruction].map_or(level, |own| limits.lowest(own)))
            }),
            allocates: survey.allocates,
            adrift: (0..survey.levels.len())
                .filter(|&index| is_adrift(flow, &survey, &limits, index))
                .collect(),
            may_be_more: survey.has_strays || bottom(Limits::lowest) != bottom(Limits::highest),
        };
        (pops, resting)
    }

    /// Whether the pass would run as it did without them.
    pub fn are_idle(&self) -> bool {
        self.calls.is_empty() && self.adrift.is_empty() && self.resting.is_none()
    }

    pub fn by(&self, call: usize) -> Option<i64> {
        let found = self.calls.binary_search_by_key(&call, |&(instruction, _)| instruction);
        found.ok().map(|index| self.calls[index].1)
    }

    pub fn is_adrift(&self, instruction: usize) -> bool {
        self.adrift.binary_search(&instruction).is_ok()
    }
}

/// Whether an instruction counts from a stack pointer that is in doubt, and may so get above a call's arguments.
fn is_adrift(flow: &Flow, survey: &Survey, limits: &Limits, index: usize) -> bool {
    let stack_pointer = flow.machine.stack_pointer;
    let in_doubt = survey.levels[index].filter(|&level| limits.lowest(level) != limits.highest(level));
    let Some(level) = in_doubt else { return false };
    let operations = flow.operations(index);
    let is_pop = operations.iter().any(|each| each.writes().contains(stack_pointer))
        && !operations.iter().any(|each| matches!(each, Operation::Store { .. }));
    let reach = |operation: &Operation| match *operation {
        Operation::Copy { from, .. } => (from == stack_pointer.into()).then_some(0),
        Operation::Address { sum, .. } => (sum.base == Some(stack_pointer)).then_some(sum.displacement),
        Operation::Load { from: memory, .. } | Operation::Store { to: memory, .. } => {
            (memory.address.base == Some(stack_pointer)).then_some(memory.address.displacement)
        }
        _ => None,
    };
    let is_local = |distance: i64| {
        distance >= 0 && survey.reserved.is_none_or(|reserved| limits.highest(level) + distance >= reserved)
    };
    !is_pop && !survey.counts_from_frame_pointer && operations.iter().filter_map(reach).any(is_local)
}
