//! The program's own writes that run out of an array.
//!
//! A loop shows as one instruction, in one call, that writes at a steady stride and pace. If such a streak was
//! in an array and goes on beyond it, it has overrun, unless it turns out to fill a whole record from its start,
//! as a copy by bytes does. In unoptimised code a single indexed store tells its array by its base address.

use std::ops::Range;

use memlens_analysis::running::{Holder, Moment, Object};
use memlens_isa::Sum;
use memlens_model::RunAddress;
use memlens_process::format::words::Words;

use super::calls::Call;
use super::{Offence, Search};
use crate::Instruction;
use crate::replay::Write;

/// How many instructions of one call are followed.
const MAX_STREAKS: usize = 64;

#[derive(Default)]
pub(super) struct Streaks(Vec<Streak>);

struct Streak {
    pc: RunAddress,
    displacement: i64,
    first: RunAddress,
    last: Range<RunAddress>,
    stride: i64,
    /// The call's count of steps at the last write, and the most that there have been between two.
    step: u64,
    pace: u64,
    /// Bytes in which a write needs no second look.
    safe: Range<RunAddress>,
    /// The base of its last indexed store, and the address that stores from there must stay below.
    based: Range<RunAddress>,
    /// The stray that it has become.
    stray: Option<usize>,
}

/// An array that a streak is in.
pub(super) struct Bounds {
    pub offence: Offence,
    pub bytes: Range<RunAddress>,
    element_size: Option<u64>,
    /// The objects around it, outermost first.
    pub around: Vec<Object>,
}

impl Bounds {
    pub fn new(moment: &Moment, object: &Object, around: &[Object]) -> Option<Self> {
        let bytes = object.range()?;
        let offence = Offence::Outside {
            path: object.path.clone(),
            ty: moment.type_name(object)?,
            bytes: bytes.clone(),
        };
        let element_size = moment.element(object, 0).map(|element| element.size);
        Some(Self { offence, bytes, element_size, around: around.to_vec() })
    }

    /// The innermost array at an address that has room for two writes `stride` apart.
    pub fn at(moment: &Moment, address: RunAddress, stride: u64) -> Option<Self> {
        let holders = moment.holders(address, None);
        let is_array = |object: &Object| moment.elements(object).is_some();
        let mut place = holders.iter().rposition(|object| is_array(object) && stride < object.size)?;
        // The rows of a matrix are one array.
        while place > 0 && (is_array(&holders[place - 1]) || holders[place - 1].size == holders[place].size) {
            place -= 1;
        }
        let (array, around) = (&holders[place], &holders[..place]);
        let is_in_union =
            around.iter().any(|outer| moment.members(outer).iter().any(|member| member.is_alternative));
        // A block's own end is checked exactly, and the last member of what it holds may be meant to reach that.
        let is_on_heap = matches!(moment.site_without_block(address).holder, Holder::Block(_));
        let is_last = around.last().is_none_or(|outer| {
            moment.members(outer).last().is_none_or(|last| last.object.address() <= array.address())
        });
        (!(is_in_union || is_on_heap && is_last)).then(|| Self::new(moment, array, around))?
    }
}

fn holds(outer: &Range<RunAddress>, inner: &Range<RunAddress>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl Search<'_, '_, '_> {
    /// The stray that a write belongs to, if it is outside its array.
    pub(super) fn past_array(
        &mut self,
        call: &mut Call,
        instruction: &Instruction,
        (write, before): (&Write, &Words),
    ) -> Option<usize> {
        let (sum, pc, bytes) = (instruction.roaming_store?, write.by?.pc, &write.whole);
        let streaks = &mut call.streaks.0;
        let fresh = |safe, based| Streak {
            based,
            pc,
            displacement: sum.displacement,
            first: bytes.start,
            last: bytes.clone(),
            stride: 0,
            step: call.steps,
            pace: 0,
            safe,
            stray: None,
        };
        let Some(place) = streaks.iter().position(|streak| streak.pc == pc) else {
            let stray = self.terminator(streaks, sum, write);
            let mut streak = fresh(bytes.clone(), RunAddress(0)..RunAddress(0));
            let stray = stray.or_else(|| self.indexed(&mut streak, instruction, (bytes, before)));
            streaks.extend((streaks.len() < MAX_STREAKS).then_some(streak));
            return stray;
        };
        let (streak, pace) = (&streaks[place], call.steps - streaks[place].step);
        let stride = bytes.start.0.wrapping_sub(streak.last.start.0).cast_signed();
        let stray = if stride != 0
            && stride == streak.stride
            && (pace <= streak.pace || streak.stray.is_some() || holds(&streak.safe, bytes))
        {
            self.continued(&mut streaks[place], bytes)
        } else {
            let stray = self.terminator(streaks, sum, write);
            let streak = &mut streaks[place];
            // The last two writes may be the start of another streak, unless a pause parts them.
            let (first, stride) =
                if stride == streak.stride { (bytes.start, 0) } else { (streak.last.start, stride) };
            *streak = Streak { first, stride, pace, ..fresh(streak.safe.clone(), streak.based.clone()) };
            stray
        };
        let streak = &mut streaks[place];
        (streak.last, streak.step, streak.pace) =
            (bytes.clone(), call.steps, if streak.stride == 0 { 0 } else { streak.pace.max(pace) });
        stray.or_else(|| self.indexed(streak, instruction, (bytes, before)))
    }

    /// Judges the third or a later write of a streak.
    fn continued(&mut self, streak: &mut Streak, bytes: &Range<RunAddress>) -> Option<usize> {
        if streak.stray.is_some() || holds(&streak.safe, bytes) {
            return streak.stray;
        }
        let find = |moment: &Moment| Bounds::at(moment, streak.last.start, streak.stride.unsigned_abs());
        let Some(bounds) = self.glance(streak.last.start, find) else {
            let root = self.glance(bytes.start, |moment| moment.site(bytes.start).root?.range());
            streak.safe = root.unwrap_or(bytes.start.moved(-4096)..bytes.start.plus(4096));
            return None;
        };
        streak.safe = bounds.bytes.clone();
        // A streak that came from outside the array is about something larger.
        if holds(&bounds.bytes, bytes)
            || !holds(&bounds.bytes, &streak.last)
            || !bounds.bytes.contains(&streak.first)
        {
            return None;
        }
        let filled = bounds
            .around
            .iter()
            .filter(|outer| outer.address() == Some(streak.first) && streak.last.end == bytes.start);
        // Unoptimised code fills a record by bytes, and not in units of its first member's elements.
        let size = bytes.end.0 - bytes.start.0;
        let is_elementwise =
            size > 1 && bounds.element_size == Some(size) && self.run.instruction(streak.pc)?.is_unoptimised;
        let excuses = filled.filter(|_| !is_elementwise).filter_map(Object::range).collect();
        if streak.stride < 0 && !bounds.around.is_empty() {
            return None;
        }
        let named = Bounds::at(&self.run.view(&self.state), streak.last.start, streak.stride.unsigned_abs());
        streak.stray = self.start(named.unwrap_or(bounds).offence, excuses);
        streak.stray
    }

    /// Judges a zero byte that another instruction puts just after a streak of bytes: the end of a string.
    fn terminator(&mut self, streaks: &mut [Streak], sum: Sum, write: &Write) -> Option<usize> {
        let bytes = &write.whole;
        let ends_here = |streak: &&mut Streak| {
            streak.stride == 1 && streak.last.end == bytes.start && streak.displacement == sum.displacement
        };
        let streak = streaks.iter_mut().find(ends_here).filter(|_| write.after == [0])?;
        // The next array may have a loop of its own.
        let is_elsewhere = || {
            self.glance(bytes.start, |moment| {
                let starts_array = |object: &Object| {
                    object.address() == Some(bytes.start) && moment.elements(object).is_some()
                };
                moment.holders(bytes.start, None).iter().any(starts_array)
            })
        };
        if streak.stray.is_none() && (holds(&streak.safe, bytes) || is_elsewhere()) {
            return None;
        }
        let stray = self.continued(streak, bytes)?;
        self.found[stray].excuses.clear();
        Some(stray)
    }

    /// Judges a store whose base is the very start of a variable that is an array.
    fn indexed(
        &mut self,
        streak: &mut Streak,
        instruction: &Instruction,
        (bytes, before): (&Range<RunAddress>, &Words),
    ) -> Option<usize> {
        let sum =
            instruction.roaming_store.filter(|sum| instruction.is_unoptimised && sum.segment.is_none())?;
        let index = self.word(before, sum.index?)?;
        let base = RunAddress(bytes.start.0.wrapping_sub(index.wrapping_mul(sum.scale.into())));
        // Either register of a plain sum may be the base.
        let base = if sum.scale == 1 && sum.displacement == 0 { base.max(RunAddress(index)) } else { base };
        if base > bytes.start || streak.based.start == base && holds(&streak.based, bytes) {
            return None;
        }
        let size = bytes.end.0 - bytes.start.0;
        let find = |moment: &Moment| {
            let is_its_array = |root: &Object| {
                root.address() == Some(base)
                    && moment.elements(root).is_some_and(|(_, count)| count > 1 && count * size == root.size)
            };
            Bounds::new(moment, &moment.site_without_block(base).root.filter(is_its_array)?, &[])
        };
        let bounds = self.glance(base, find);
        streak.based = bounds.as_ref().map_or(base..RunAddress(u64::MAX), |bounds| bounds.bytes.clone());
        let bounds = bounds.filter(|bounds| !holds(&bounds.bytes, bytes))?;
        let is_same =
            |stray: &super::Stray| stray.offence == bounds.offence && stray.writes[0].0.pc == streak.pc;
        self.found.iter().rposition(is_same).or_else(|| self.start(bounds.offence, Vec::new()))
    }
}
