//! The life of a block that is known by its number.

use std::ops::ControlFlow;

use crate::replay::{Allocation, HeapChange};
use crate::{Error, Run};

impl Run<'_, '_> {
    /// A block with its whole life, unless there is none or it was gone before the recording starts.
    pub fn numbered_block(&self, number: u64) -> Result<Option<Allocation>, Error> {
        let recording = self.recording;
        let earlier = recording.allocations_at(recording.first())?;
        let mut newest = earlier.last().map(|last| last.block.clone());
        let mut found = earlier.into_iter().find(|each| each.block.number == number);
        recording.heap_changes(recording.first()..=recording.steps(), |change| {
            match (change, &mut found) {
                (_, Some(own)) if own.died.is_some() => return ControlFlow::Break(()),
                (&HeapChange::Released { address, moment, by }, Some(own))
                    if address == own.block.address =>
                {
                    own.end(moment, by)
                }
                (HeapChange::Allocated(new), None) => {
                    let mut new = new.clone();
                    new.follow(newest.as_ref());
                    newest = Some(new.block.clone());
                    found = (new.block.number == number).then_some(new);
                }
                _ => {}
            }
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }
}
