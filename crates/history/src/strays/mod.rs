//! Writes that land where they should not.
//!
//! The steps that may matter are replayed with a shadow of each thread's calls and of the heap. Three things are certain faults:
//! a write to a live call's canary or return address (`calls`), to a freed block, or just outside a block (`blocks`, `gaps`).
//! Machine code does not say which array a pointer came from, so running past an array is told from the way that
//! it is written: by a loop or an index (`arrays`), or by a library's function that fills a buffer (`library`).
//! Where those leave doubt, nothing is reported. The shadow of the heap also shows a block that is freed twice (`frees`).

mod arrays;
mod blocks;
mod calls;
mod frees;
mod gaps;
mod library;

use std::cell::Cell;
use std::ops::Range;

use foldhash::HashMap;
use memlens_analysis::running::{Holder, Moment, Object, SlotKind};
use memlens_isa::{Control, Register};
use memlens_model::{Block, BlockEvent, RunAddress};
use memlens_process::format::words::{RSP, Words};

use self::blocks::{Blocks, Verdict};
use self::calls::Calls;
pub use self::frees::SecondFree;
use crate::replay::{self, Origin, Step};
use crate::{Error, Run};

/// How many strays are kept, and of each how many writes have what they hit named.
const MAX_STRAYS: usize = 256;
const MAX_NAMED: usize = 256;

/// What the parts of a search cost, in steps that are passed over: one that is checked, a write in it, and a look
/// at what holds an address.
const STEP_COST: u64 = 12;
const WRITE_COST: u64 = 6;
const LOOK_COST: u64 = 1500;

/// What a quick search for stray writes may cost, in plain steps: at least this much, or else a share of the run's
/// steps. Some last steps are checked besides, since a crash is what most often needs explaining.
const MIN_BUDGET: u64 = 2_000_000;
const SHARE: u64 = 8;
const LAST_STEPS: u64 = 50_000;

/// The stray writes of a stretch of a run.
#[derive(Debug, Default)]
pub struct Strays {
    /// In the order of their first writes.
    pub list: Vec<Stray>,
    /// In the order of their calls.
    pub second_frees: Vec<SecondFree>,
    /// The step at which the search was given up, if it was.
    pub unchecked_from: Option<u64>,
    /// How much of its budget it took.
    pub cost: u64,
}

/// A run of writes with one fault.
#[derive(Debug)]
pub struct Stray {
    /// The fault.
    pub offence: Offence,
    /// Each write's step, with its bytes that are at fault.
    pub writes: Vec<(BlockEvent, Range<RunAddress>)>,
    /// What those bytes belonged to, in the order in which it was hit.
    pub victims: Vec<Victim>,
    /// If the writes stop at the end of one of these records, or of one after it, they filled it and are no fault.
    excuses: Vec<Range<RunAddress>>,
}

/// What is wrong with a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offence {
    /// It lies outside the array or the variable that it was meant for.
    Outside {
        /// The path of that.
        path: String,
        /// Its type.
        ty: String,
        /// Its bytes.
        bytes: Range<RunAddress>,
    },
    /// It runs past the end of this block.
    PastBlock(Block),
    /// It lies before the start of this block.
    BeforeBlock(Block),
    /// It lies between these blocks, and nothing tells which it was meant for.
    BetweenBlocks(Block, Block),
    /// It is to a block that has been freed.
    Freed(Block),
    /// It is to a canary or a return address, which the victims name.
    Guarded,
}

/// What a stray write hit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Victim {
    /// A variable or a member, by its path.
    Object(String),
    /// Padding, or unused bytes of a frame.
    Padding,
    /// The canary of a function.
    Canary(String),
    /// A register that a function saved.
    Saved(String, String),
    /// The return address of a function.
    ReturnAddress(String),
}

struct Search<'s, 'r, 'a> {
    run: &'s Run<'r, 'a>,
    state: replay::Moment<'r>,
    threads: HashMap<u32, Calls>,
    blocks: Blocks,
    found: Vec<Stray>,
    second_frees: Vec<SecondFree>,
    /// For each call of a library, its stack pointer and the bytes that it last filled without a fault.
    harmless: HashMap<RunAddress, (u64, Range<RunAddress>)>,
    cost: Cell<u64>,
}

impl<'r> Run<'r, '_> {
    /// The stray writes of the whole run that can be found in little time, and the steps that were left out.
    pub fn quick_strays(&self) -> Result<(Strays, Vec<Range<u64>>), Error> {
        let (first, end) = (self.recording.first(), self.recording.steps());
        let mut strays = self.strays(first..end, MIN_BUDGET.max((end - first) / SHARE))?;
        let Some(reached) = strays.unchecked_from else { return Ok((strays, Vec::new())) };
        let resumed = end.saturating_sub(LAST_STEPS);
        let last = self.strays(resumed..end, u64::MAX)?;
        strays.list.extend(last.list);
        strays.second_frees.extend(last.second_frees);
        let left_out = [reached..resumed, last.unchecked_from.unwrap_or(end).max(reached)..end];
        Ok((strays, left_out.into_iter().filter(|steps| !steps.is_empty()).collect()))
    }

    /// The stray writes of some steps, as far as they can be checked in the time that `budget` plain ones take.
    pub fn strays(&self, steps: Range<u64>, budget: u64) -> Result<Strays, Error> {
        let steps = steps.start.max(self.recording.first())..steps.end;
        let end = steps.end.min(self.recording.steps());
        let state = self.recording.moment(steps.start)?;
        let threads = Calls::of_each_thread(self, &self.view_of(&state, &state.narrowed(None)));
        let (blocks, found, second_frees, harmless, cost) = Default::default();
        let mut search = Search { run: self, state, threads, blocks, found, second_frees, harmless, cost };
        // A run of writes that is under way at the end may yet turn out to be no fault.
        let is_open = |search: &Search| {
            search.found.last().is_some_and(|last| {
                !last.excuses.is_empty()
                    && last.writes.last().is_some_and(|(by, _)| search.state.number() < by.step + 1000)
            })
        };
        let is_due = |search: &Search| {
            search.state.number() < end && search.cost.get() + (search.state.number() - steps.start) < budget
        };
        let mut may_skip = false;
        while search.found.len() < MAX_STRAYS && (is_due(&search) || is_open(&search)) {
            if may_skip {
                search.skip(end)?;
            }
            search.blocks.catch_up(search.state.allocations(), search.state.number());
            let before = search.state.acting().map(|(_, words)| *words);
            let Some(step) = search.state.advance()? else { break };
            search.cost.update(|cost| cost + STEP_COST + WRITE_COST * step.writes.len() as u64);
            let control = before.and_then(|before| search.check(&step, &before));
            // The step after a return or a library shows which calls are left.
            may_skip = control != Some(Control::Return)
                && step.library_registers.is_empty()
                && search.state.acting().is_some_and(|(thread, _)| thread == step.thread);
        }
        let reached = search.state.number();
        let is_excused = |stray: &Stray| {
            let fills = |record: &Range<RunAddress>, end: RunAddress| {
                end.0.wrapping_sub(record.start.0).is_multiple_of(record.end.0 - record.start.0)
            };
            stray
                .writes
                .last()
                .is_none_or(|(_, bytes)| stray.excuses.iter().any(|record| fills(record, bytes.end)))
        };
        search.found.retain(|stray| !is_excused(stray));
        Ok(Strays {
            list: search.found,
            second_frees: search.second_frees,
            unchecked_from: (reached < end).then_some(reached),
            cost: search.cost.get() + (reached - steps.start),
        })
    }
}

impl Search<'_, '_, '_> {
    /// Passes over the steps that can be no fault and neither start nor end a call, up to the one before `end`.
    fn skip(&mut self, end: u64) -> Result<(), Error> {
        let (run, from) = (self.run, self.state.number());
        self.state.skip(end.saturating_sub(1), |pc| {
            run.instruction(pc).is_some_and(|each| {
                each.is_entry
                    || each.control == Control::Return
                    || each.may_hit_guard
                    || each.roaming_store.is_some()
            })
        })?;
        if let Some(call) =
            self.state.acting().and_then(|(thread, _)| self.threads.get_mut(&thread)?.innermost())
        {
            call.steps += self.state.number() - from;
        }
        Ok(())
    }

    /// Asks something about an address, of a moment that has no other block than its own, which is quick.
    fn glance<T>(&self, address: RunAddress, ask: impl FnOnce(&Moment) -> T) -> T {
        self.cost.update(|cost| cost + LOOK_COST);
        let block = self.blocks.before(self.state.allocations(), address).map(|each| &each.block);
        let narrowed = self.state.narrowed(block);
        let mut moment = self.run.view_of(&self.state, &narrowed);
        moment.limit_paths(0);
        ask(&moment)
    }

    /// Checks a step, and gives what its instruction does next.
    fn check(&mut self, step: &Step, before: &Words) -> Option<Control> {
        let instruction = self.run.instruction(step.pc)?;
        let mut calls = self.threads.remove(&step.thread).unwrap_or_default();
        calls.enter(self.run, step.pc, &instruction, RunAddress(before[RSP]));
        let (by, is_checked) = (BlockEvent { step: step.number, pc: step.pc }, !calls.is_in_allocator());
        for write in step.writes.iter().filter(|write| write.origin == Origin::Instruction && is_checked) {
            let guard = calls.guard_hit(&write.whole, step.pc);
            let outside =
                calls.innermost().and_then(|call| self.past_array(call, &instruction, (write, before)));
            let on_heap =
                instruction.roaming_store.and_then(|_| self.on_heap((by, &write.whole), before, true));
            self.report(by, &write.whole, outside, on_heap, guard);
        }
        // A library that does not come back to its caller may have unwound any frames, and used their bytes.
        let has_returned = matches!(instruction.control, Control::Call(_))
            && self.state.words(step.thread).is_some_and(|after| after[RSP] == before[RSP]);
        if has_returned && is_checked && step.writes.iter().any(|write| write.origin == Origin::Library) {
            let filled = self.filled_buffers(step, before);
            for (bytes, outside) in &filled {
                let (on_heap, guard) =
                    (self.on_heap((by, bytes), before, false), calls.guard_hit(bytes, RunAddress(0)));
                let index = outside.clone().and_then(|offence| self.start(offence, Vec::new()));
                self.report(by, bytes, index, on_heap, guard);
            }
            let is_new = |bytes: &Range<RunAddress>| {
                filled.iter().all(|(known, _)| bytes.end <= known.start || known.end <= bytes.start)
            };
            for write in
                step.writes.iter().filter(|write| write.origin == Origin::Library && is_new(&write.whole))
            {
                let guard = calls.guard_hit(&write.whole, RunAddress(0));
                self.report(write.by.unwrap_or(by), &write.whole, None, None, guard);
            }
        }
        let enters_library = instruction.control != Control::Next && !step.library_registers.is_empty();
        if is_checked && enters_library && self.second_frees.len() < MAX_STRAYS {
            self.second_frees.extend(self.second_free(by, before));
        }
        self.threads.insert(step.thread, calls);
        Some(instruction.control)
    }

    /// What is wrong with a write, as far as the heap tells.
    fn on_heap(
        &self,
        write: (BlockEvent, &Range<RunAddress>),
        before: &Words,
        is_own: bool,
    ) -> Option<Offence> {
        match self.blocks.check(self.state.allocations(), write.1, RunAddress(before[RSP]))? {
            Verdict::Fault(offence) => Some(offence),
            Verdict::Between(gap) => self.in_gap(gap, write, is_own.then_some(before)),
        }
    }

    /// What a register holds.
    fn word(&self, words: &Words, register: Register) -> Option<u64> {
        words.get(usize::from(self.run.program.machine.dwarf_number(register)?)).copied()
    }

    /// Starts a stray, and gives its place in the list.
    fn start(&mut self, offence: Offence, excuses: Vec<Range<RunAddress>>) -> Option<usize> {
        self.found.push(Stray { offence, writes: Vec::new(), victims: Vec::new(), excuses });
        Some(self.found.len() - 1)
    }

    /// Adds a write to the stray that `outside` names, or to one for its other fault, if it has any.
    fn report(
        &mut self,
        by: BlockEvent,
        bytes: &Range<RunAddress>,
        outside: Option<usize>,
        on_heap: Option<Offence>,
        guards: Vec<Victim>,
    ) {
        let other = on_heap.or((!guards.is_empty()).then_some(Offence::Guarded));
        let index = outside.or_else(|| {
            let offence = other?;
            let is_same = |stray: &Stray| stray.offence == offence && stray.writes[0].0.pc == by.pc;
            self.found.iter().rposition(is_same).or_else(|| self.start(offence, Vec::new()))
        });
        let Some(index) = index else { return };
        let mut victims = Vec::new();
        let at_fault = match &self.found[index].offence {
            Offence::Outside { bytes: own, .. } => {
                let at_fault =
                    if bytes.end > own.end { bytes.start.max(own.end)..bytes.end } else { bytes.clone() };
                if self.found[index].writes.len() < MAX_NAMED {
                    victims = name_victims(&self.run.view(&self.state), &at_fault);
                }
                at_fault
            }
            _ => bytes.clone(),
        };
        let stray = &mut self.found[index];
        stray.writes.push((by, at_fault));
        for victim in victims.into_iter().chain(guards) {
            if !stray.victims.contains(&victim) {
                stray.victims.push(victim);
            }
        }
    }
}

/// What some bytes belong to, by rising address.
fn name_victims(moment: &Moment, bytes: &Range<RunAddress>) -> Vec<Victim> {
    let (mut victims, mut address) = (Vec::new(), bytes.start);
    while address < bytes.end && victims.len() < MAX_NAMED {
        // An array is named as a whole.
        let holders = moment.holders(address, None);
        let is_record =
            |object: &&Object| moment.elements(object).is_none() && !moment.members(object).is_empty();
        let inner = holders.iter().find(|object| !is_record(object));
        let function = |id| moment.frame(id).function.clone().unwrap_or_default();
        let victim = match (moment.site_without_block(address).holder, inner) {
            (Holder::Slot(id, SlotKind::Canary(_)), _) => Victim::Canary(function(id)),
            (Holder::Slot(id, SlotKind::ReturnAddress), _) => Victim::ReturnAddress(function(id)),
            (Holder::Slot(id, SlotKind::Saved(register)), _) => Victim::Saved(register, function(id)),
            (Holder::Slot(_, SlotKind::Unused | SlotKind::Vacant(_) | SlotKind::Spare(_)), _) => {
                Victim::Padding
            }
            (Holder::Slot(..), _) => Victim::Object("a temporary".into()),
            (_, Some(inner)) => Victim::Object(inner.path.clone()),
            (Holder::Section { .. }, _) => Victim::Padding,
            _ if !holders.is_empty() => Victim::Padding,
            _ => break,
        };
        victims.push(victim);
        address =
            inner.and_then(Object::range).map_or(address.plus(1), |range| range.end.max(address.plus(1)));
    }
    victims
}
