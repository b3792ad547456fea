//! What a moment takes over from the one before it.
//!
//! A step seldom touches a caller. One with the same registers, and with the same bytes wherever it or its own
//! callers were read from, has the same frames, variables and slots, so those are not worked out again. Nor is
//! the survey of the heap, while it starts from the same variables and none of the pointers has been written.

use std::ops::Range;

use memlens_model::{RunAddress, Thread};

use super::heap::Survey;
use super::{Activation, Cut, FrameId, Moment, Stack, overlap};

/// The stacks that a moment has unwound, and its survey of the heap.
#[derive(Default)]
pub struct Heritage {
    stacks: Vec<(Identity, Stack)>,
    survey: Option<Survey>,
}

/// A thread's ID and its thread pointer.
pub(super) type Identity = (u32, Option<RunAddress>);

/// The stack that a thread had, and the first of its calls from which on nothing has been written.
pub(super) struct Legacy {
    stack: Stack,
    intact: usize,
}

impl Moment<'_, '_> {
    /// What a later moment can [inherit](Self::inherit).
    pub fn into_heritage(self) -> Heritage {
        let stacks = self.snapshot.threads.iter().zip(self.stacks);
        Heritage {
            stacks: stacks
                .filter_map(|(thread, stack)| Some((identity(thread), stack.into_inner()?)))
                .collect(),
            survey: self.survey.into_inner().or(self.earlier_survey.into_inner()),
        }
    }

    /// Takes over from a moment that had the same mappings, modules and blocks, and the same bytes but for some.
    pub fn inherit(&mut self, Heritage { stacks, survey }: Heritage, written: &[Range<RunAddress>]) {
        self.earlier_survey = survey.filter(|survey| survey.outlasts(written)).into();
        let is_written = |read: &Range<RunAddress>| written.iter().any(|bytes| overlap(bytes, read));
        let legacies = stacks.into_iter().filter_map(|(thread, stack)| {
            let touched = stack.frames.iter().rfind(|frame| frame.read.borrow().iter().any(is_written));
            let intact = touched.map_or(0, |frame| frame.activation + 1);
            // Where these end depends on what comes before them.
            let is_plain = stack.signal_ends.is_empty() && stack.cut != Some(Cut::TooDeep);
            is_plain.then_some((thread, Legacy { stack, intact }))
        });
        self.legacies = Vec::from_iter(legacies).into();
    }

    /// Whether a frame, with its variables and slots, is just as it was at the moment that this one inherits from.
    pub fn is_inherited(&self, id: FrameId) -> bool {
        self.stack(id.thread).frames.len() - id.frame <= self.stack(id.thread).inherited
    }

    pub(super) fn take_legacy(&self, thread: &Thread) -> Option<Legacy> {
        let mut legacies = self.legacies.borrow_mut();
        let place = legacies.iter().position(|(own, _)| *own == identity(thread))?;
        Some(legacies.swap_remove(place).1)
    }

    /// Does some work that a frame keeps the result of, and notes with the frame what that reads.
    pub(super) fn for_frame<T>(&self, id: FrameId, work: impl FnOnce() -> T) -> T {
        let (result, grounds) = self.with_grounds(work);
        self.frame(id).read.borrow_mut().extend(grounds.read.iter());
        result
    }
}

fn identity(thread: &Thread) -> Identity {
    (thread.id, thread.thread_pointer)
}

impl Legacy {
    /// The place of a call that is still intact, unless it and its callers are more than there is `room` for.
    pub fn find(&self, call: &Activation, room: usize) -> Option<usize> {
        let all = &self.stack.activations;
        let place = all.partition_point(|old| old.stack_pointer < call.stack_pointer);
        let old = all.get(place).filter(|_| place >= self.intact && all.len() - place < room)?;
        ((old.pc, old.place, &old.registers) == (call.pc, call.place, &call.registers)).then_some(place)
    }

    /// The stack with other calls, which are `inner`, before the one at a place.
    pub fn complete(self, place: usize, inner: Stack) -> Stack {
        let mut stack = self.stack;
        let first = stack.activations[place].frames.start;
        stack.inherited = stack.frames.len() - first;
        if (place, first) != (inner.activations.len(), inner.frames.len()) {
            let moved = |frame: usize| frame - first + inner.frames.len();
            for call in &mut stack.activations[place..] {
                call.frames = moved(call.frames.start)..moved(call.frames.end);
            }
            for frame in &mut stack.frames[first..] {
                frame.activation = frame.activation - place + inner.activations.len();
            }
        }
        stack.activations.splice(..place, inner.activations);
        stack.frames.splice(..first, inner.frames);
        stack
    }
}
