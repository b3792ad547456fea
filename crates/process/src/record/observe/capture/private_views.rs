//! Private mappings of files. A page of one that the process has not written changes when the file does, and the
//! kernel does not report that as a write.

use std::ops::Range;

use super::Capture;
use crate::format::{Source, overlap, span};
use crate::record::observe::maps::Listed;
use crate::record::observe::ranges::union;

pub(super) struct PrivateView {
    inode: u64,
    address: u64,
    /// The part of the file that it shows.
    offsets: Range<u64>,
}

impl PrivateView {
    /// The view that a mapping is, unless it is shared or a module's.
    pub(super) fn of(Listed { mapping, shared, inode, .. }: &Listed, modules: &[Range<u64>]) -> Option<Self> {
        let (Source::File(_, offset), Range { start, end }) = (&mapping.source, &mapping.range) else {
            return None;
        };
        let is_private_data = !shared && !modules.iter().any(|module| module.contains(start));
        is_private_data.then(|| Self { inode: *inode, address: *start, offsets: span(*offset, end - start) })
    }
}

impl Capture {
    /// Notes that some offsets of a file may have changed, and says whether recorded memory shows them. A file
    /// without a known `inode` could be any.
    pub fn file_changed(&mut self, inode: impl FnOnce() -> Option<u64>, offsets: &Range<u64>) -> bool {
        if self.private_views.is_empty() {
            return false;
        }
        let inode = inode();
        let views = self.private_views.iter().filter(|view| inode.is_none_or(|inode| inode == view.inode));
        let mut shown: Vec<_> = views
            .filter_map(|view| {
                let part = overlap(&view.offsets, offsets)?;
                Some(span(view.address + (part.start - view.offsets.start), part.end - part.start))
            })
            .collect();
        let is_shown = !shown.is_empty();
        shown.append(&mut self.rewritten);
        self.rewritten = union(shown);
        is_shown
    }
}
