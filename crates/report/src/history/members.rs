//! The members that a library's call changed.
//!
//! Only the bytes that changed are known, and which those are depends on addresses and on what was left there.
//! The members that they belong to are the same in every run.

use std::ops::Range;

use memlens_analysis::running::{Moment, Object, overlap};
use memlens_history::changes;
use memlens_history::replay::Write;
use memlens_model::RunAddress;

/// How deep members are followed.
const MAX_DEPTH: usize = 64;

/// Whether an object is a row of bytes, as a string is.
pub(super) fn is_bytes(moment: &Moment, object: &Object) -> bool {
    object.ty.is_none() || moment.elements(object).is_some_and(|(_, count)| count == object.size)
}

/// The first `limit` of the innermost members and elements that some writes changed, by rising address.
pub(super) fn changed(moment: &Moment, object: &Object, writes: &[Write], limit: usize) -> Vec<Object> {
    let mut search = Search { moment, writes, limit, found: Vec::new() };
    search.enter(object.clone(), 0);
    search.found
}

struct Search<'s, 'm, 'a> {
    moment: &'s Moment<'m, 'a>,
    writes: &'s [Write],
    limit: usize,
    found: Vec<Object>,
}

impl Search<'_, '_, '_> {
    fn enter(&mut self, object: Object, depth: usize) {
        let (moment, own) = (self.moment, object.range().unwrap_or_default());
        let hits = |write: &Write| {
            overlap(&bytes_of(write), &own) && (object.bits.is_none() || changes(&object, write))
        };
        if self.found.len() == self.limit || !self.writes.iter().any(hits) {
            return;
        }
        // An enum may have held another variant at the time.
        if depth == MAX_DEPTH || is_bytes(moment, &object) || moment.has_variants(&object) {
            return self.found.push(object);
        }
        if moment.elements(&object).is_some() {
            let mut next = own.start;
            while self.found.len() < self.limit
                && let Some(element) = self.first_from(next..own.end).and_then(|first| {
                    let stride = moment.element(&object, 0)?.size;
                    moment.element(&object, (first.0 - own.start.0).checked_div(stride)? as i64)
                })
            {
                next = element.range().map_or(own.end, |range| range.end);
                self.enter(element, depth + 1);
            }
            return;
        }
        let mut members = moment.members(&object);
        if members.is_empty() {
            return self.found.push(object);
        }
        // Nothing tells which member of a union was meant, so the largest stands for all.
        members.sort_by_key(|member| (member.offset, std::cmp::Reverse(member.object.size)));
        let mut covered = 0;
        for member in members {
            let end = member.offset.saturating_add(member.object.size);
            if !member.is_alternative || end > covered {
                covered = covered.max(end);
                self.enter(member.object, depth + 1);
            }
        }
    }

    /// The first of some bytes that was written.
    fn first_from(&self, bytes: Range<RunAddress>) -> Option<RunAddress> {
        let inside = self.writes.iter().map(bytes_of).filter(|own| !bytes.is_empty() && overlap(own, &bytes));
        inside.map(|own| own.start.max(bytes.start)).min()
    }
}

fn bytes_of(write: &Write) -> Range<RunAddress> {
    write.address..write.address.plus(write.after.len() as u64)
}
