//! The bytes of a call's frame that are not variables in scope.

use std::ops::Range;
use std::rc::Rc;

use memlens_model::{RegisterNumber, RunAddress};

use super::{FrameId, Moment, Object, span};
use crate::flow::StackBase;
use crate::frame::Content;

/// Some bytes of a frame.
#[derive(Clone, Debug)]
pub struct Slot {
    /// What they are for.
    pub kind: SlotKind,
    /// The bytes.
    pub object: Object,
}

/// What a [`Slot`] is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SlotKind {
    /// The address that the call returns to.
    ReturnAddress,
    /// What the caller had in this register.
    Saved(String),
    /// The place for that, at a moment when the caller's value is in the register itself.
    Spare(String),
    /// The stack protector's copy of its guard, and whether it equals the guard, if that is known.
    Canary(Option<bool>),
    /// A variable, by its name, that is out of scope or is elsewhere for now.
    Vacant(String),
    /// Something that the compiler uses.
    Temporary,
    /// Arguments for a callee.
    Outgoing,
    /// What the frame has grown by at run time.
    Dynamic,
    /// Nothing.
    Unused,
    /// Nothing that is known.
    Unknown,
}

/// The slots that were last found in a call of some function. Few steps change what they follow from.
pub(super) struct LatestSlots(Setting, Rc<[Slot]>);

/// All that a function's slots follow from, but for the bytes of a canary.
#[derive(PartialEq)]
struct Setting {
    bytes: Range<RunAddress>,
    return_slot: Option<RunAddress>,
    saves: Vec<(RegisterNumber, RunAddress)>,
    /// The bytes of the variables, in order.
    taken: Vec<Range<RunAddress>>,
}

impl SlotKind {
    /// What it is called where a variable has its name.
    pub fn name(&self) -> String {
        match self {
            Self::ReturnAddress => "return address".into(),
            Self::Saved(register) => format!("saved {register}"),
            Self::Spare(register) => format!("(for saved {register})"),
            Self::Canary(_) => "canary".into(),
            Self::Vacant(name) => format!("(for {name})"),
            Self::Temporary => "(temporary)".into(),
            Self::Outgoing => "(arguments)".into(),
            Self::Dynamic => "(alloca)".into(),
            Self::Unused => "(unused)".into(),
            Self::Unknown => "(unknown)".into(),
        }
    }
}

impl Moment<'_, '_> {
    /// What a frame holds beside its variables and those of the calls inlined into it, from the highest address down.
    pub fn slots(&self, id: FrameId) -> &[Slot] {
        self.frame(id).slots.get_or_init(|| self.for_frame(id, || self.find_slots(id)))
    }

    fn find_slots(&self, id: FrameId) -> Rc<[Slot]> {
        let call = self.activation(id);
        let (Some(cfa), Some(stack_pointer), false) = (call.cfa, call.stack_pointer, call.is_signal) else {
            return Rc::default();
        };
        let frames = call.frames.clone().map(|frame| FrameId { frame, ..id });
        let mut taken: Vec<_> =
            frames.flat_map(|id| self.variables(id)).filter_map(|variable| variable.object.range()).collect();
        taken.sort_by_key(|range| range.start);
        let setting = Setting {
            bytes: stack_pointer..cfa,
            return_slot: call.return_slot,
            saves: call.saves.clone(),
            taken,
        };
        let Some(routine) = self.file_at(call.place).and_then(|file| file.routine(call.place)) else {
            return self.lay_out_slots(id, &setting).into();
        };
        let still_holds = |slot: &Slot| match (&slot.kind, slot.object.address()) {
            (SlotKind::Canary(_), Some(start)) => {
                slot.object.size == self.word_size() && slot.kind == self.canary(id.thread, start)
            }
            _ => true,
        };
        let mut latest = routine.latest_slots.borrow_mut();
        latest.take_if(|LatestSlots(old, slots)| *old != setting || !slots.iter().all(still_holds));
        let lay_out = || {
            let slots = self.lay_out_slots(id, &setting).into();
            LatestSlots(setting, slots)
        };
        Rc::clone(&latest.get_or_insert_with(lay_out).1)
    }

    fn lay_out_slots(&self, id: FrameId, setting: &Setting) -> Vec<Slot> {
        let (call, word) = (self.activation(id), self.word_size());
        let Range { start: stack_pointer, end: cfa } = setting.bytes;
        let (mut slots, mut taken) = (Vec::new(), setting.taken.clone());
        // Each claim gets what the variables and the claims before it have left.
        let mut claim = |kind: SlotKind, start: RunAddress, size: u64| {
            let (wanted, mut next) = (span(start, size), start);
            let end = wanted.end..wanted.end;
            for range in
                taken.iter().filter(|range| range.start < wanted.end && !range.is_empty()).chain([&end])
            {
                if let Some(size @ 1..) = range.start.offset_from(next) {
                    slots.push(Slot { object: Object::untyped(kind.name(), next, size), kind: kind.clone() });
                }
                next = next.max(range.end);
            }
            taken.insert(taken.partition_point(|range| range.start <= wanted.start), wanted);
        };
        call.return_slot.into_iter().for_each(|slot| claim(SlotKind::ReturnAddress, slot, word));
        for (name, slot) in
            call.saves.iter().filter_map(|(register, slot)| Some((self.register_name(*register)?, *slot)))
        {
            claim(SlotKind::Saved(name), slot, word);
        }
        let inside = self.file_at(call.place).and_then(|file| file.inside(file.routine(call.place)?));
        if let Some((analysed, layout)) = inside {
            let floor = if layout.red_zone > 0 {
                cfa.moved(-((layout.size + layout.red_zone) as i64))
            } else {
                stack_pointer
            };
            for slot in layout.slots.iter().filter(|slot| slot.base == StackBase::Cfa && slot.offset < 0) {
                let start = cfa.moved(slot.offset);
                let name = |index: usize| analysed.body.as_ref()?.variables.get(index)?.name.as_deref();
                let kind = match slot.content {
                    _ if start < floor => continue,
                    Content::Variable(stay) => {
                        name(stay.variable).map_or(SlotKind::Temporary, |name| SlotKind::Vacant(name.into()))
                    }
                    Content::Canary(_) => self.canary(id.thread, start),
                    // The prologue has yet to save it, or the epilogue has restored it.
                    Content::Saved(register) => SlotKind::Spare(self.program.machine.name(register)),
                    Content::Temporary(_) | Content::ReturnAddress => SlotKind::Temporary,
                    Content::Outgoing | Content::HomeSpace => SlotKind::Outgoing,
                    Content::Unused(_) => SlotKind::Unused,
                    Content::Dynamic(_) | Content::Unknown { .. } => SlotKind::Unknown,
                };
                claim(kind, start, slot.size);
            }
            if let Some(size) =
                cfa.moved(-(layout.size as i64)).offset_from(stack_pointer).filter(|_| layout.dynamic)
            {
                claim(SlotKind::Dynamic, stack_pointer, size);
            }
        }
        claim(SlotKind::Unknown, stack_pointer, cfa.offset_from(stack_pointer).unwrap_or(0));
        slots.sort_by_key(|slot| std::cmp::Reverse(slot.object.address()));
        slots
    }

    fn canary(&self, thread: usize, start: RunAddress) -> SlotKind {
        SlotKind::Canary(self.guard(thread).zip(self.word(start)).map(|(guard, copy)| guard == copy))
    }

    /// What a thread's canaries are copies of.
    fn guard(&self, thread: usize) -> Option<RunAddress> {
        self.word(self.snapshot.threads[thread].thread_pointer?.moved(self.program.machine.guard_offset?))
    }
}
