//! Finds the smallest order with the fewest moves.
//!
//! Orders are built one member at a time, keeping the best partial ones. With up to eight members
//! none is ever dropped, so the result is exact. With more, sorting by alignment is the bound to beat.

use std::cmp::Reverse;

use super::Problem;

/// Up to this many members every order is considered. With more, one is brought forward only to fill a gap.
const FEW: usize = 8;
/// How many partial orders are kept then.
const KEPT: usize = 48;
/// With more than this, they are only sorted.
const MANY: usize = 600;

/// The start of an order. Its earlier steps are found through their parents.
#[derive(Clone, Copy)]
struct Partial {
    /// A bit for each member that is not placed yet.
    unused: [u64; MANY.div_ceil(64)],
    step: Step,
}

/// What placing one more member leads to.
#[derive(Clone, Copy, Default)]
struct Step {
    parent: usize,
    member: usize,
    moved: bool,
    /// Stands for the set of members placed so far.
    set: u64,
    /// The members before this one that are not placed yet have been passed over, and count as moved.
    cursor: usize,
    free: u64,
    waste: u64,
    moves: usize,
}

/// An order that is smaller than `bit_size`, with the members that it moves.
pub(super) fn smallest(problem: &Problem, bit_size: u64) -> Option<Vec<(usize, bool)>> {
    let members = &problem.members;
    let tight = members.iter().fold(problem.start, |free, item| free.saturating_add(item.size));
    if problem.size_from(tight) >= bit_size {
        return None;
    }
    let mut sorted: Vec<usize> = (0..members.len()).collect();
    sorted.sort_by_key(|&index| (members[index].reach.is_some(), Reverse(members[index].align)));
    let goal = problem.size_in(sorted.iter().copied()).min(bit_size - 1);
    let searched = (members.len() <= MANY)
        .then(|| search(problem, |waste| problem.size_from(tight.saturating_add(waste)) <= goal));
    let cost = |order: &Vec<(usize, bool)>| {
        (
            problem.size_in(order.iter().map(|(index, _)| *index)),
            order.iter().filter(|(_, moved)| *moved).count(),
        )
    };
    let kept = in_order(&sorted);
    let sorted = sorted.into_iter().zip(kept).map(|(index, kept)| (index, !kept)).collect();
    searched.into_iter().flatten().chain([sorted]).min_by_key(cost).filter(|order| cost(order).0 < bit_size)
}

/// The complete orders that survive, given how much waste can still reach the goal.
fn search(problem: &Problem, affordable: impl Fn(u64) -> bool) -> Vec<Vec<(usize, bool)>> {
    let count = problem.members.len();
    let limit = if count <= FEW { usize::MAX } else { KEPT };
    let first = Step { free: problem.start, ..Step::default() };
    let mut unused = [0; _];
    (0..count).for_each(|member| unused[member / 64] |= 1 << (member % 64));
    let (mut partials, mut levels) = (vec![Partial { unused, step: first }], Vec::new());
    let mut steps = Vec::new();
    for _ in 0..count {
        steps.clear();
        for (parent, partial) in partials.iter().enumerate() {
            partial.extend(problem, parent, |step| steps.extend(affordable(step.waste).then_some(step)));
        }
        steps.sort_by_key(|step| (step.set, step.cursor, step.free, step.moves));
        steps.dedup_by_key(|step| (step.set, step.cursor, step.free));
        steps.sort_by_key(|step| (step.moves, step.waste, step.cursor));
        if steps.len() > limit {
            // Half for those that have moved least, and half for those that have wasted least.
            steps[limit / 2..].sort_by_key(|step| (step.waste, step.moves));
            steps.truncate(limit);
        }
        partials = steps.iter().map(|step| partials[step.parent].after(*step)).collect();
        levels.push(steps.clone());
    }
    let order = |mut place: usize| {
        let back = levels.iter().rev().map(|level| {
            let step = level[place];
            place = step.parent;
            (step.member, step.moved)
        });
        let mut order: Vec<_> = back.collect();
        order.reverse();
        order
    };
    (0..partials.len()).map(order).collect()
}

impl Partial {
    fn extend(&self, problem: &Problem, parent: usize, mut offer: impl FnMut(Step)) {
        let (now, members) = (self.step, &problem.members);
        let next = self.unused().find(|&index| index >= now.cursor);
        let brings_forward =
            members.len() <= FEW || next.is_some_and(|next| members[next].start(now.free) > now.free);
        let mut passed = 0;
        for member in self.unused() {
            if passed > FEW && !brings_forward {
                break;
            }
            let (start, free) = (members[member].start(now.free), members[member].end(now.free));
            let set = now.set.wrapping_add(scatter(member));
            let step =
                Step { parent, member, moved: true, set, free, waste: now.waste + (start - now.free), ..now };
            if member < now.cursor {
                offer(step);
                continue;
            }
            if passed <= FEW {
                offer(Step { moved: false, cursor: member + 1, moves: now.moves + passed, ..step });
            }
            if passed > 0 && brings_forward {
                offer(Step { moves: now.moves + 1, ..step });
            }
            passed += 1;
        }
    }

    fn unused(&self) -> impl Iterator<Item = usize> {
        self.unused.iter().enumerate().flat_map(|(place, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|rest| *rest != 0).map(move |rest| place * 64 + rest.trailing_zeros() as usize)
        })
    }

    fn after(mut self, step: Step) -> Self {
        self.unused[step.member / 64] &= !(1 << (step.member % 64));
        Self { step, ..self }
    }
}

/// A number for each member, such that different sets have different sums.
fn scatter(member: usize) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), member)
}

/// For each of some distinct numbers, whether it is in a longest rising run: those need not move.
pub(crate) fn in_order(numbers: &[usize]) -> Vec<bool> {
    let (mut ends, mut previous) = (Vec::<usize>::new(), vec![None; numbers.len()]);
    for (index, number) in numbers.iter().enumerate() {
        let length = ends.partition_point(|&end| numbers[end] < *number);
        previous[index] = length.checked_sub(1).map(|shorter| ends[shorter]);
        ends.splice(length..ends.len().min(length + 1), [index]);
    }
    let mut kept = vec![false; numbers.len()];
    std::iter::successors(ends.last().copied(), |&index| previous[index])
        .for_each(|index| kept[index] = true);
    kept
}
