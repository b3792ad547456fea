//! What has changed since the moment before, and so which answers about that moment still hold.
//!
//! An answer holds unless a byte that it read was written, or an address that it named may have another name. A
//! call, a return or a new scope renames only the innermost frames, and a change to the heap only its block.

use std::ops::Range;

use memlens_analysis::running::{FrameId, Grounds, Moment, overlap, slack_after};
use memlens_history::replay::Step;
use memlens_model::{RunAddress, ScopeId};

#[derive(Default)]
pub(super) struct Since {
    /// False if all is to be worked out anew.
    is_known: bool,
    written: Vec<Range<RunAddress>>,
    renamed: Vec<Range<RunAddress>>,
    shape: Option<Shape>,
}

/// What the names of addresses depend on, but for the heap.
#[derive(PartialEq)]
struct Shape {
    /// The thread, and the number and the total size of the mappings.
    setting: (u32, usize, u64),
    /// The bytes of the innermost frame, with its red zone and its arguments.
    frame: Range<RunAddress>,
    scope: Option<ScopeId>,
    function: Option<String>,
}

impl Shape {
    fn of(moment: &Moment) -> Option<Self> {
        let (thread, regions) = (moment.snapshot.threads.first()?, &moment.snapshot.regions);
        let mapped = regions
            .iter()
            .fold(0u64, |sum, each| sum.wrapping_add(each.range.end.0).wrapping_sub(each.range.start.0));
        let id = FrameId { thread: 0, frame: 0 };
        let (call, frame) = (moment.activation(id), moment.frame(id));
        let fixed =
            moment.variables(id).iter().filter(|each| each.is_fixed).filter_map(|each| each.object.range());
        let start = call.stack_pointer?.moved(-i64::from(moment.program.machine.red_zone));
        Some(Self {
            setting: (thread.id, regions.len(), mapped),
            frame: start..fixed.fold(call.cfa?, |end, bytes| end.max(bytes.end)),
            scope: frame.scope,
            function: frame.function.clone(),
        })
    }
}

impl Since {
    /// Goes on to a moment, by a step unless nothing is to be kept.
    pub fn advance(&mut self, moment: &Moment, step: Option<&Step>) {
        let old = std::mem::replace(&mut self.shape, Shape::of(moment));
        let shapes = old.as_ref().zip(self.shape.as_ref()).filter(|(old, new)| old.setting == new.setting);
        self.is_known = shapes.is_some() && step.is_some();
        let Some(((old, new), step)) = shapes.zip(step) else { return };
        self.written = step.writes.iter().map(|write| write.whole.clone()).collect();
        let blocks = step.blocks.iter().filter_map(|place| moment.heap()?.blocks.get(*place));
        self.renamed =
            blocks.map(|block| block.address..block.range().end.plus(slack_after(block.size))).collect();
        let both = old.frame.start.min(new.frame.start)..old.frame.end.max(new.frame.end);
        self.renamed.extend((old != new).then_some(both));
    }

    /// Whether an answer with these grounds still holds.
    pub fn keeps(&self, Grounds { read, named }: &Grounds) -> bool {
        let are_apart = |changed: &[Range<RunAddress>], used: &[Range<RunAddress>]| {
            changed.iter().all(|changed| used.iter().all(|used| !overlap(changed, used)))
        };
        self.is_known && are_apart(&self.written, read) && are_apart(&self.renamed, named)
    }
}
