//! What has changed since the moment before, and so which answers about that moment still hold.
//!
//! An answer holds unless a byte that it read was written, or an address that it named may have another name. A
//! call, a return or a new scope renames only the innermost frames, and a change to the heap only its block.

use std::ops::Range;

use memlens_analysis::running::{FrameId, Grounds, Heritage, Moment, slack_after};
use memlens_history::replay::Step;
use memlens_model::{RunAddress, ScopeId};

#[derive(Default)]
pub(super) struct Since {
    /// False if all is to be worked out anew.
    is_known: bool,
    has_heap_changed: bool,
    written: Vec<Range<RunAddress>>,
    renamed: Vec<Range<RunAddress>>,
    setting: Option<Setting>,
    shape: Option<Shape>,
}

/// The thread, and the number and the total size of the mappings.
type Setting = (u32, usize, u64);

fn setting(Moment { snapshot, .. }: &Moment) -> Option<Setting> {
    let sizes = snapshot.regions.iter().map(|each| each.range.end.0.wrapping_sub(each.range.start.0));
    Some((snapshot.threads.first()?.id, snapshot.regions.len(), sizes.fold(0, u64::wrapping_add)))
}

/// What the names of addresses in the stack depend on.
#[derive(PartialEq)]
struct Shape {
    /// The bytes of the innermost frame, with its red zone and its arguments.
    frame: Range<RunAddress>,
    scope: Option<ScopeId>,
    function: Option<String>,
}

impl Shape {
    fn of(moment: &Moment) -> Option<Self> {
        let id = FrameId { thread: 0, frame: 0 };
        let (call, frame) = (moment.activation(id), moment.frame(id));
        let fixed =
            moment.variables(id).iter().filter(|each| each.is_fixed).filter_map(|each| each.object.range());
        let start = call.stack_pointer?.moved(-i64::from(moment.program.machine.red_zone));
        Some(Self {
            frame: start..fixed.fold(call.cfa?, |end, bytes| end.max(bytes.end)),
            scope: frame.scope,
            function: frame.function.clone(),
        })
    }
}

impl Since {
    /// Goes on to a moment, by a step unless nothing is to be kept. It inherits what it can from the `earlier` one.
    pub fn advance(&mut self, moment: &mut Moment, step: Option<&Step>, earlier: Heritage) {
        let old_setting = std::mem::replace(&mut self.setting, setting(moment));
        let step = step.filter(|_| old_setting == self.setting);
        self.written.clear();
        self.written.extend(step.iter().flat_map(|step| &step.writes).map(|write| write.whole.clone()));
        // A library may change what is mapped in ways that the setting does not show.
        if step.is_some_and(|step| step.library_registers.is_empty() && step.blocks.is_empty()) {
            moment.inherit(earlier, &self.written);
        }
        let old = std::mem::replace(&mut self.shape, self.setting.and_then(|_| Shape::of(moment)));
        let shapes = old.as_ref().zip(self.shape.as_ref());
        self.is_known = shapes.is_some() && step.is_some();
        let Some(((old, new), step)) = shapes.zip(step) else { return };
        self.has_heap_changed = !step.blocks.is_empty();
        let blocks = step.blocks.iter().filter_map(|place| moment.heap()?.blocks.get(*place));
        self.renamed =
            blocks.map(|block| block.address..block.range().end.plus(slack_after(block.size))).collect();
        let both = old.frame.start.min(new.frame.start)..old.frame.end.max(new.frame.end);
        self.renamed.extend((old != new).then_some(both));
    }

    /// Whether every answer still holds.
    pub fn keeps_all(&self) -> bool {
        self.is_known && self.written.is_empty() && self.renamed.is_empty()
    }

    /// Whether the heap has the same blocks.
    pub fn keeps_heap(&self) -> bool {
        self.is_known && !self.has_heap_changed
    }

    /// Whether an answer with these grounds still holds.
    pub fn keeps(&self, Grounds { read, named }: &Grounds) -> bool {
        self.is_known
            && !self.written.iter().any(|bytes| read.meet(bytes))
            && !self.renamed.iter().any(|bytes| named.meet(bytes))
    }
}
