//! A shadow of one thread's calls of the program's own functions, which no overflow can damage.

use std::ops::Range;

use foldhash::HashMap;
use memlens_analysis::functions::Heading;
use memlens_analysis::running::{Activation, FrameId, Moment};
use memlens_model::RunAddress;
use memlens_process::allocators::recognise;

use super::Victim;
use super::arrays::Streaks;
use crate::replay::Family;
use crate::{Instruction, Run};

const WORD: u64 = 8;

/// Outermost first.
#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

pub(super) struct Call {
    function: String,
    code: Range<RunAddress>,
    /// Where its return address is.
    slot: RunAddress,
    /// Where its canary is, and whether that has been set.
    canary: Option<(RunAddress, bool)>,
    is_in_allocator: bool,
    /// How many steps it has taken itself.
    pub steps: u64,
    pub streaks: Streaks,
}

impl Calls {
    pub fn of_each_thread(run: &Run, moment: &Moment) -> HashMap<u32, Self> {
        let of = |thread: usize| {
            let mut calls = Self::default();
            let is_own = |call: &&Activation| {
                call.frames.clone().any(|frame| moment.is_own(FrameId { thread, frame }))
            };
            for call in moment.stack(thread).activations.iter().rev().filter(is_own) {
                if let Some((slot, file)) = call.return_slot.zip(run.file_at(call.place))
                    && let Some(instruction) = file.routine(call.place).and_then(|routine| {
                        run.instruction(file.module.at_run_time(routine.listed.code.start))
                    })
                {
                    calls.push(run, call.place, &instruction, slot, !file.is_in_prologue(call.place));
                }
            }
            calls
        };
        moment.snapshot.threads.iter().enumerate().map(|(index, thread)| (thread.id, of(index))).collect()
    }

    fn push(
        &mut self,
        run: &Run,
        pc: RunAddress,
        instruction: &Instruction,
        slot: RunAddress,
        is_set: bool,
    ) -> Option<()> {
        let file = run.file_at(pc)?;
        let routine = file.routine(pc)?;
        self.0.push(Call {
            function: routine.heading.name.to_string(),
            code: file.module.at_run_time(routine.listed.code.start)
                ..file.module.at_run_time(routine.listed.code.end),
            slot,
            canary: instruction.canary.map(|offset| (slot.plus(WORD).moved(offset), is_set)),
            is_in_allocator: self.is_in_allocator() || is_allocator(&routine.heading),
            steps: 0,
            streaks: Streaks::default(),
        });
        Some(())
    }

    /// Takes note of a step that is about to run.
    pub fn enter(&mut self, run: &Run, pc: RunAddress, instruction: &Instruction, stack_pointer: RunAddress) {
        // A tail call takes over its caller's frame.
        self.pop_below(stack_pointer.plus(instruction.is_entry.into()));
        if instruction.is_entry {
            self.push(run, pc, instruction, stack_pointer, false);
        }
        self.0.last_mut().into_iter().for_each(|call| call.steps += 1);
    }

    fn pop_below(&mut self, address: RunAddress) {
        while self.0.pop_if(|call| call.slot < address).is_some() {}
    }

    pub fn innermost(&mut self) -> Option<&mut Call> {
        self.0.last_mut()
    }

    pub fn is_in_allocator(&self) -> bool {
        self.0.last().is_some_and(|call| call.is_in_allocator)
    }

    /// The canaries and return addresses that the instruction at `pc` hits by writing some bytes.
    pub fn guard_hit(&mut self, bytes: &Range<RunAddress>, pc: RunAddress) -> Vec<Victim> {
        let hits = |slot: RunAddress| slot < bytes.end && bytes.start < slot.plus(WORD);
        let above = self.0.partition_point(|call| call.slot.plus(WORD) > bytes.start);
        let mut victims = Vec::new();
        for call in self.0[..above].iter_mut().rev() {
            match &mut call.canary {
                Some((slot, is_set @ false)) if hits(*slot) && call.code.contains(&pc) => *is_set = true,
                Some((slot, true)) if hits(*slot) => victims.push(Victim::Canary(call.function.clone())),
                _ => {}
            }
            if !hits(call.slot) {
                break;
            }
            victims.push(Victim::ReturnAddress(call.function.clone()));
        }
        victims
    }
}

/// A program may bring its own allocator, whose business it is to write to freed blocks.
fn is_allocator(function: &Heading) -> bool {
    // A compiler's clone has a suffix, as in `free.part.0`.
    let symbol = function.symbol.as_ref().and_then(|symbol| symbol.split('.').next());
    symbol
        .and_then(recognise)
        .or_else(|| recognise(&function.name))
        .is_some_and(|(family, _)| family != Family::Mapping)
}
