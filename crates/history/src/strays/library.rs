//! The buffers that the C library's functions fill, and whether they were large enough.

use std::ops::Range;

use memlens_analysis::running::{Moment, Object};
use memlens_model::{Memory, RunAddress};
use memlens_process::format::words::{RSP, Words};

use super::arrays::Bounds;
use super::{Offence, Search};
use crate::Run;
use crate::replay::{Origin, Step};

/// The words of the registers that carry the first arguments, and the result.
pub(super) const ARGUMENTS: [usize; 6] = [5, 4, 1, 2, 8, 9];
const RESULT: usize = 0;

/// The longest string that is measured.
const MAX_STRING: u64 = 1 << 20;

/// How far a function writes from the start of its buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// As many bytes as an argument says.
    Counted(usize),
    /// As many as it returns, having been asked for as many as an argument says.
    Returned(usize),
    /// Up to the end of a string.
    String,
}

/// The arguments that are buffers, and how far each is written.
fn buffers(function: &str) -> Option<(Range<usize>, Extent)> {
    Some(match function {
        "memset" | "memcpy" | "memmove" | "mempcpy" | "strncpy" | "stpncpy" => (0..1, Extent::Counted(2)),
        "bzero" | "explicit_bzero" => (0..1, Extent::Counted(1)),
        "read" | "pread" | "pread64" | "recv" | "recvfrom" => (1..2, Extent::Returned(2)),
        "strcpy" | "stpcpy" | "strcat" | "strncat" | "sprintf" | "vsprintf" | "snprintf" | "vsnprintf"
        | "gets" | "fgets" => (0..1, Extent::String),
        "scanf" => (1..6, Extent::String),
        "fscanf" | "sscanf" => (2..6, Extent::String),
        _ => return None,
    })
}

impl Run<'_, '_> {
    /// Whether the writes of the library's function that an instruction calls are known whole, even where they change nothing.
    pub fn writes_exactly(&self, pc: RunAddress) -> bool {
        self.library_callee(pc).is_some_and(|name| buffers(&name).is_some() || &*name == "fread")
    }
}

impl Search<'_, '_, '_> {
    /// The bytes that a step's call filled, each run with its fault if it left its variable or its array.
    pub(super) fn filled_buffers(
        &mut self,
        step: &Step,
        before: &Words,
    ) -> Vec<(Range<RunAddress>, Option<Offence>)> {
        let name = self.run.library_callee(step.pc).unwrap_or_default();
        let Some((arguments, extent)) = buffers(&name) else { return Vec::new() };
        let argument = |place: usize| before[ARGUMENTS[place]];
        let writes =
            || step.writes.iter().filter(|write| write.origin == Origin::Library).map(|write| &write.whole);
        let count = if name.ends_with("scanf") {
            self.state.words(step.thread).map_or(0, |words| words[RESULT] as i32).max(0) as usize
        } else {
            1
        };
        let fill = |place: usize| {
            let start = RunAddress(argument(place));
            let (size, asked) = match extent {
                Extent::Counted(length) => (argument(length), argument(length)),
                Extent::Returned(length) => {
                    (self.state.words(step.thread)?[RESULT].cast_signed().max(0) as u64, argument(length))
                }
                Extent::String => (string_size(&self.state, start)?, 0),
            };
            let bytes = start..RunAddress(start.0.checked_add(size)?);
            // Only the terminator may have been there already. `%c` and `%d` write no string at all.
            let reaches = |write: &Range<RunAddress>| {
                write.start < bytes.end && write.end.plus(1) >= bytes.end && write.end > start
            };
            let is_text = || {
                self.glance(start, |moment| {
                    Bounds::at(moment, start, 1).is_some()
                        || moment.heap().is_some_and(|heap| heap.live_at(start).is_some())
                })
            };
            (size > 0
                && (extent != Extent::String
                    || writes().any(reaches) && (!name.ends_with("scanf") || is_text())))
            .then_some(())?;
            let asked_end = (extent != Extent::String).then_some(start.plus(asked));
            let is_known = |(frame, known): &(u64, Range<RunAddress>)| {
                *frame == before[RSP] && known.start == start && bytes.end <= known.end
            };
            let is_fault = !self.harmless.get(&step.pc).is_some_and(is_known)
                && self.glance(start, |moment| overrun(moment, &bytes, asked_end)).is_some();
            let offence = is_fault.then(|| overrun(&self.run.view(&self.state), &bytes, asked_end)).flatten();
            Some((bytes, offence))
        };
        let filled: Vec<_> = arguments.take(count).filter_map(fill).collect();
        // A block's address may be another type's by the next call.
        let is_fixed = |start| {
            self.blocks
                .before(self.state.allocations(), start)
                .is_none_or(|each| !each.block.range().contains(&start))
        };
        if let [(bytes, None)] = &filled[..]
            && extent == Extent::String
            && is_fixed(bytes.start)
        {
            self.harmless.insert(step.pc, (before[RSP], bytes.clone()));
        }
        filled
    }
}

/// The size of a string, with its terminator.
fn string_size(memory: &dyn Memory, start: RunAddress) -> Option<u64> {
    let mut byte = [0];
    (1..MAX_STRING).find(|size| !memory.read(start.plus(size - 1).0, &mut byte) || byte == [0])
}

/// The variable or the array that some bytes run out of. A function of raw memory, which was asked to go on up
/// to `asked_end`, may well be meant to fill several members of a record.
fn overrun(moment: &Moment, bytes: &Range<RunAddress>, asked_end: Option<RunAddress>) -> Option<Offence> {
    let ends_with_a_member = |outer: &Object| {
        let members = moment.members(outer).into_iter().map(|member| member.object).chain([outer.clone()]);
        members
            .filter_map(|each| each.range())
            .any(|range| [Some(range.start), Some(range.end)].contains(&asked_end))
    };
    let is_meant = |array: &Bounds| {
        asked_end.is_some()
            && !array.around.is_empty()
            && (array.bytes.start != bytes.start || array.around.iter().any(ends_with_a_member))
    };
    let array = Bounds::at(moment, bytes.start, 0).filter(|array| !is_meant(array));
    let variable = || Bounds::new(moment, &moment.site_without_block(bytes.start).root?, &[]);
    array.or_else(variable).filter(|bounds| bytes.end > bounds.bytes.end).map(|bounds| bounds.offence)
}
