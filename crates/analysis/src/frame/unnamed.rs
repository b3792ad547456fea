//! The bytes that no variable and no convention accounts for.
//!
//! What an instruction reads or writes is a temporary. What none does is unused only if no pointer can
//! reach it either. A pointer reaches upwards from where it points: to the end of its variable in
//! unoptimised code, and otherwise to the next saved register or canary, since an optimiser lets a
//! nameless object share the room of a smaller variable.

use std::ops::Range;

use memlens_isa::{Content as Bytes, Operator, Register};
use memlens_model::{Arch, Function, Location};

use super::{Content, Frame, Slot, Temporary, Unused};
use crate::flow::{Access, Call, Flow, FrameFacts, Node, Realignment, StackBase, StackSpan, Value};

/// Sorted runs of offsets from the CFA that do not touch.
#[derive(Default)]
struct Runs(Vec<Range<i64>>);

impl Runs {
    fn new(runs: impl Iterator<Item = Range<i64>>) -> Self {
        let mut runs: Vec<_> = runs.filter(|run| !run.is_empty()).collect();
        memlens_model::join_ranges(&mut runs);
        Self(runs)
    }

    fn holding(&self, offset: i64) -> Option<&Range<i64>> {
        self.0.get(self.0.partition_point(|run| run.end <= offset)).filter(|run| run.contains(&offset))
    }

    /// Where the first run above an offset starts; the CFA if none does.
    fn next_start(&self, offset: i64) -> i64 {
        self.0.get(self.0.partition_point(|run| run.start <= offset)).map_or(0, |run| run.start.min(0))
    }

    /// The parts of `wanted` that no run covers.
    fn gaps_in(&self, wanted: Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let runs = self.0[self.0.partition_point(|run| run.end <= wanted.start)..].iter();
        let edges = runs
            .take_while(move |run| run.start < wanted.end)
            .cloned()
            .chain(std::iter::once(wanted.end..wanted.end));
        let gaps = edges.scan(wanted.start, |start, run| Some(std::mem::replace(start, run.end)..run.start));
        gaps.filter(|gap| !gap.is_empty())
    }
}

impl Frame {
    fn covered(&self, counts: impl Fn(&Content) -> bool) -> Runs {
        Runs::new(self.slots.iter().filter(|slot| counts(&slot.content)).map(Slot::bytes))
    }

    /// Adds the slots that the function writes for its callees.
    pub(super) fn add_outgoing(&mut self, flow: &Flow, facts: &FrameFacts) {
        // gcc may say that a variable is in an argument's place while it is.
        let is_fixed = |content: &Content| !matches!(content, Content::Variable(stay) if !stay.throughout);
        let taken = self.covered(is_fixed);
        let outgoing = Runs::new(facts.outgoing.iter().map(|span| bytes(flow, *span)));
        let home = |call: &Call| {
            let size = flow.callee_machine(call.instruction).home_space;
            let start = flow.stack_pointer(call.instruction).filter(|_| size > 0 && !call.is_tail)?;
            // A routine that the prologue calls has none.
            Some(bytes(flow, StackSpan { start, size })).filter(|run| run.end < 0 && !self.dynamic)
        };
        let homes = Runs::new(flow.calls().iter().filter_map(home));
        let free =
            homes.0.into_iter().flat_map(|run| taken.gaps_in(run)).flat_map(|run| outgoing.gaps_in(run));
        self.slots.extend(free.map(|gap| self.gap_slot(gap, Content::HomeSpace)).collect::<Vec<_>>());
        let taken = self.covered(is_fixed);
        let word = i64::from(flow.machine().word);
        for run in Runs::new(
            outgoing.0.iter().map(|run| run.start..run.end + run.end.wrapping_neg().rem_euclid(word)),
        )
        .0
        {
            let gaps: Vec<_> = taken.gaps_in(run.start..run.end.min(0)).collect();
            self.slots.extend(
                gaps.into_iter().map(|gap| self.gap_slot(gap, Content::Outgoing)).collect::<Vec<_>>(),
            );
        }
    }

    /// Gives every byte that is in no slot yet a slot.
    pub(super) fn add_unnamed(
        &mut self,
        flow: &Flow,
        facts: &FrameFacts,
        body: Option<&Function>,
        arch: Arch,
    ) {
        let taken = taken(flow, facts);
        let reachable = self.reachable(flow, &taken, body, arch);
        self.add_temporaries(flow, facts, &reachable);
        let covered = self.covered(|_| true);
        let size = self.size as i64;
        let mut cuts: Vec<_> =
            reachable.0.iter().flat_map(|run| [run.start, run.end]).chain(taken.iter().copied()).collect();
        cuts.extend([-size, super::offset_of(flow, facts.base.at)]);
        let skipped = self.skipped(flow);
        cuts.extend([skipped.start, skipped.end]);
        cuts.extend(
            facts.fillers.iter().map(|filler| bytes(flow, filler.span)).flat_map(|run| [run.start, run.end]),
        );
        cuts.sort_unstable();
        cuts.dedup();
        let mut added: Vec<Slot> = Vec::new();
        for gap in covered.gaps_in(-size - self.red_zone as i64..0) {
            let inside = cuts[cuts.partition_point(|cut| *cut <= gap.start)..]
                .iter()
                .take_while(|cut| **cut < gap.end);
            let mut start = gap.start;
            for &end in inside.chain([&gap.end]) {
                let filler = facts.fillers.iter().find(|filler| bytes(flow, filler.span).contains(&start));
                let content = match (reachable.holding(start), filler) {
                    (Some(_), _) => Content::Unknown {
                        address_taken: taken.contains(&start) && !(self.dynamic && start == -size),
                    },
                    (None, Some(filler)) => Content::Unused(Unused::Pushed(filler.register)),
                    (None, None) if skipped.contains(&start) => Content::Unused(Unused::Realigning),
                    (None, None) => Content::Unused(Unused::Untouched),
                };
                added.push(self.gap_slot(start..end, content));
                start = end;
            }
        }
        self.slots.append(&mut added);
    }

    /// Adds a slot for each run of overlapping accesses, as far as it lies outside the slots so far.
    fn add_temporaries(&mut self, flow: &Flow, facts: &FrameFacts, reachable: &Runs) {
        let covered = self.covered(|_| true);
        let floor = -(self.size as i64) - self.red_zone as i64;
        let mut runs: Vec<_> =
            facts.accessed.iter().map(|span| bytes(flow, *span)).filter(|run| run.start >= floor).collect();
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        let runs: Vec<_> = runs.into_iter().flat_map(|run| covered.gaps_in(run)).collect();
        if runs.is_empty() {
            return;
        }
        for (run, usage) in runs.iter().zip(usages(flow, &runs)) {
            let content = match usage {
                _ if run.start >= flow.machine().home_space.into() => Content::Temporary(Temporary::Incoming),
                Usage { holds: Holds::Argument(register), .. } => {
                    Content::Temporary(Temporary::Argument(register))
                }
                _ if reachable.holding(run.start).is_some() => Content::Temporary(Temporary::Object),
                Usage { is_read: false, .. } => Content::Temporary(Temporary::NeverRead),
                Usage { .. } => Content::Temporary(Temporary::Spill),
            };
            self.slots.push(self.gap_slot(run.clone(), content));
        }
    }

    /// The bytes that may be used in ways that no instruction shows.
    fn reachable(&self, flow: &Flow, taken: &[i64], body: Option<&Function>, arch: Arch) -> Runs {
        let floor = -(self.size as i64) - self.red_zone as i64;
        if arch != Arch::Arm
            && flow.instructions().iter().any(|instruction| instruction.content == Bytes::Data)
        {
            return Runs::new(std::iter::once(floor..0));
        }
        let is_barrier = |content: &Content| {
            matches!(content, Content::ReturnAddress | Content::Saved(_) | Content::Canary(_))
        };
        let fixed = self.slots.iter().filter(|slot| is_barrier(&slot.content)).map(Slot::bytes);
        let barriers = Runs::new(fixed.chain([self.skipped(flow)]));
        let is_plain = body.is_some_and(is_unoptimised);
        let variables = self.covered(|content| is_plain && matches!(content, Content::Variable(_)));
        // Arguments for callees, and what `alloca` hands out, may lie in the lowest bytes of the fixed part.
        let starts = taken.iter().copied().chain(self.dynamic.then_some(-(self.size as i64)));
        let starts =
            starts.filter(|start| variables.holding(*start).is_none() && barriers.holding(*start).is_none());
        Runs::new(starts.map(|start| start..barriers.next_start(start).min(variables.next_start(start))))
    }

    /// The bytes that realigning may skip, where it comes before the variables get their room.
    pub(super) fn skipped(&self, flow: &Flow) -> Range<i64> {
        let early = self.realignment.filter(|realignment| realignment.lowest_offset > -(self.size as i64));
        early.map_or(0..0, |Realignment { alignment, lowest_offset, .. }| {
            let most = alignment.saturating_sub(flow.machine().stack_alignment.into());
            lowest_offset..lowest_offset.saturating_add_unsigned(most).min(0)
        })
    }

    fn gap_slot(&self, bytes: Range<i64>, content: Content) -> Slot {
        let floats =
            |realignment: &Realignment| bytes.start < self.fixed_floor && realignment.base != StackBase::Cfa;
        let base = self.realignment.filter(floats).map_or(StackBase::Cfa, |realignment| realignment.base);
        Slot { offset: bytes.start, size: bytes.end.abs_diff(bytes.start), base, content }
    }
}

/// The places that pointers start from.
fn taken(flow: &Flow, facts: &FrameFacts) -> Vec<i64> {
    let (machine, values) = (flow.machine(), flow.values());
    let results = || (0..flow.instructions().len()).flat_map(|index| flow.results(index));
    let mut places = facts.address_taken.clone();
    // On Arm, gcc's frame pointer points at the lowest local, whose address is not thereby taken.
    if facts.base.register != machine.stack_pointer && places.contains(&facts.base.at) {
        let is_base = |value| values.stack_origin(value) == Some(facts.base.at);
        let is_copied = |&(register, value): &(Register, Value)| {
            ![facts.base.register, machine.stack_pointer].contains(&register) && is_base(value)
        };
        let is_passed = |access: &Access| {
            access.stored.is_some_and(is_base)
                || is_base(access.address) && values.stack_address(access.address).is_none()
        };
        let mut accesses = (0..flow.instructions().len()).flat_map(|index| flow.accesses(index));
        if !results().any(is_copied) && !accesses.any(is_passed) {
            places.retain(|place| *place != facts.base.at);
        }
    }
    // gcc aligns a local by adding one less than the alignment to its address and shifting the low bits out.
    if places.iter().any(|place| place.offset % 2 != 0) {
        places.extend(results().filter_map(|(_, value)| match values.sole_node(*value)? {
            Node::Compute { operator: Operator::ShiftRight, left, right } => {
                let bits = right.as_number().filter(|bits| (1..32).contains(bits))?;
                Some(values.stack_address(left)?.plus(1 - (1 << bits)))
            }
            _ => None,
        }));
    }
    places.into_iter().map(|place| super::offset_of(flow, place)).collect()
}

/// Whether each variable has room of its own. Compilers describe calls and registers only when they optimise.
pub fn is_unoptimised(body: &Function) -> bool {
    let mut pieces = body.variables.iter().flat_map(|variable| &variable.pieces);
    body.calls.is_empty()
        && !pieces.any(|piece| piece.during.is_some() && matches!(piece.location, Location::Register(_)))
}

fn bytes(flow: &Flow, span: StackSpan) -> Range<i64> {
    let start = super::offset_of(flow, span.start);
    start..start.saturating_add(span.size.into())
}

/// What the instructions do with some bytes.
#[derive(Clone, Copy, Default)]
struct Usage {
    is_read: bool,
    holds: Holds,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Holds {
    #[default]
    Nothing,
    /// Only ever what this register brought to the function.
    Argument(Register),
    Other,
}

/// The usage of each run. They are in order and do not overlap.
fn usages(flow: &Flow, runs: &[Range<i64>]) -> Vec<Usage> {
    let (values, machine) = (flow.values(), flow.machine());
    let mut usages = vec![Usage::default(); runs.len()];
    for access in (0..flow.instructions().len()).flat_map(|index| flow.accesses(index)) {
        let Some(start) = values.stack_address(access.address) else { continue };
        let touched = bytes(flow, StackSpan { start, size: access.size });
        let holds = access.stored.map(|stored| match values.sole_node(values.unextended(stored)) {
            Some(Node::Entry(register))
                if machine.passes(register) || machine.float_arguments.contains(&register) =>
            {
                Holds::Argument(register)
            }
            _ => Holds::Other,
        });
        let first = runs.partition_point(|run| run.end <= touched.start);
        let count = runs[first..].iter().take_while(|run| run.start < touched.end).count();
        for usage in &mut usages[first..][..count] {
            usage.is_read |= access.loaded.is_some();
            if let Some(holds) = holds {
                usage.holds =
                    if [Holds::Nothing, holds].contains(&usage.holds) { holds } else { Holds::Other };
            }
        }
    }
    usages
}
