//! Brings the writer's copy of memory up to date with the process.
//!
//! Only pages that the kernel reports as written are read and compared with the copy. A mapping that cannot
//! be watched, or that other processes share, is compared each time.

mod noted;
mod private_views;

use std::io;
use std::ops::Range;

pub use self::noted::View;
use self::private_views::PrivateView;
use super::maps::Listed;
use super::memory::{LiveMemory, Peek};
use super::pages::Pages;
use super::patches::{Patches, differing, runs};
use super::ranges::{union, within, without};
use super::secrets::{FILLER, Secrets, WINDOW};
use crate::format::{Call, Mapping, Origin, PAGE_SIZE, Source, by_page, span};
use crate::kernel;
use crate::writer::Writer;

/// How much is read at a time.
const PIECE_SIZE: u64 = 1 << 20;

/// A larger file, or shared area, would have to be read whole although little of it may be used.
const MAX_READ_WHOLE: u64 = 64 << 20;

/// Files that are not the program's data, or that reading would disturb.
const FOREIGN_FILES: [&str; 5] = ["/usr/lib/", "/usr/share/locale/", "/etc/ld.so", "/sys/", "anon_inode:"];

/// Who is answerable for the changes that are found.
pub struct Blame<'b> {
    pub origin: Origin,
    pub by: Option<Call>,
    /// The stack below this address has been libraries' alone.
    pub stack: u64,
    /// Bytes that are known to have been written, whether or not they changed.
    pub exact: Vec<Range<u64>>,
    /// Bytes that the kernel may be writing for other threads.
    pub busy: Vec<Range<u64>>,
    /// Where modules are loaded.
    pub modules: &'b [Range<u64>],
}

pub struct Capture {
    pages: Pages,
    pub secrets: Secrets,
    regions: Vec<Mapping>,
    recorded: Vec<Range<u64>>,
    /// What is compared each time, and whether even its untouched pages are.
    polled: Vec<(Range<u64>, bool)>,
    private_views: Vec<PrivateView>,
    /// Their parts whose files have been written since memory was last compared.
    rewritten: Vec<Range<u64>>,
    pub may_have_moved: bool,
    /// Pages whose contents the kernel has dropped or replaced.
    stale: Vec<Range<u64>>,
    /// The true values of the bytes that were recorded as [`FILLER`].
    pub hidden: Patches,
    /// What a library has written, and the writer has yet to be given.
    noted: Patches,
    /// Whether the process has run on beyond what is being recorded, so that its memory must not be compared.
    pub is_behind: bool,
    /// The engine's own mappings.
    pub foreign: Range<u64>,
    /// The recorded range that was last stored to.
    recent: Range<u64>,
    /// Where the program's arguments lie, which are no secret.
    arguments: Range<u64>,
    /// Room for what is read, and for what is recorded of that.
    buffer: Vec<u8>,
    shown: Vec<u8>,
}

/// One comparison of memory with the writer's copy.
struct Pass<'p> {
    /// None if only what has been noted is compared.
    memory: Option<&'p LiveMemory>,
    writer: &'p mut Writer,
    by: Option<Call>,
    scratch: Vec<Range<u64>>,
}

impl Capture {
    pub fn new(pages: Pages, secrets: Secrets, arguments: Range<u64>) -> Self {
        let (regions, recorded, polled, stale, hidden, noted) = Default::default();
        let buffer = vec![0; PIECE_SIZE as usize];
        Self {
            pages,
            secrets,
            regions,
            recorded,
            polled,
            private_views: Vec::new(),
            rewritten: Vec::new(),
            may_have_moved: true,
            stale,
            hidden,
            noted,
            is_behind: false,
            foreign: 0..0,
            recent: 0..0,
            arguments,
            buffer,
            shown: Vec::new(),
        }
    }

    /// Notes that the mappings may have changed, and that the pages of `lost` no longer hold what they did.
    pub fn remapped(&mut self, lost: Range<u64>) {
        self.may_have_moved = true;
        if within(&self.recorded, &lost).next().is_some() {
            self.stale.push(lost.start..lost.end.next_multiple_of(PAGE_SIZE));
            self.stale = union(std::mem::take(&mut self.stale));
        }
    }

    /// Notes where the heap now ends. What lay above reads as zero if it grows again.
    pub fn heap_ends_at(&mut self, end: u64) {
        let heap = self.regions.iter().rfind(|region| region.source == Source::Heap);
        self.remapped(end.next_multiple_of(PAGE_SIZE)..heap.map_or(0, |heap| heap.range.end));
    }

    /// Whether other processes may write any of the memory.
    pub fn has_shared(&self) -> bool {
        self.polled.iter().any(|(_, is_shared)| *is_shared)
    }

    /// Makes sure that a store's address is in a known region. If it is not, it has made the stack grow.
    #[inline]
    pub fn cover(&mut self, address: u64, writer: &mut Writer) {
        if !self.recent.contains(&address) {
            self.find_region(address, writer);
        }
    }

    fn find_region(&mut self, address: u64, writer: &mut Writer) {
        if let Some(range) = self.recorded.get(self.recorded.partition_point(|each| each.end <= address))
            && range.contains(&address)
        {
            self.recent = range.clone();
            return;
        }
        let above = self.regions.iter_mut().find(|region| region.range.end > address);
        if let Some(stack) = above.filter(|above| above.recorded && above.range.start > address) {
            stack.range.start = address - address % PAGE_SIZE;
            self.recorded.push(stack.range.clone());
            self.recorded = union(std::mem::take(&mut self.recorded));
            writer.regions(self.regions.clone());
            self.may_have_moved = true;
        }
    }

    /// Records the changes of mappings since the last call, and notes all others. If they are `only` in one
    /// range, nothing else is read.
    pub fn catch_up(
        &mut self,
        memory: &LiveMemory,
        writer: &mut Writer,
        blame: Blame,
        only: Option<Range<u64>>,
    ) -> io::Result<()> {
        let mut pass = Pass { memory: Some(memory), writer, by: blame.by, scratch: Vec::new() };
        let changed = match only {
            Some(range) if self.may_have_moved => {
                [self.follow_regions(memory, &mut pass, &blame)?, vec![range]].concat()
            }
            Some(range) => vec![range],
            None => {
                [without(&self.find_written(memory, &mut pass, &blame)?, &union(blame.busy)), blame.exact]
                    .concat()
            }
        };
        self.recorded_parts(&union(changed)).iter().for_each(|part| self.note_live(part, memory, writer));
        Ok(())
    }

    /// Records every change since the last call. Without `memory`, all of them must have been noted.
    pub fn update(
        &mut self,
        memory: Option<&LiveMemory>,
        writer: &mut Writer,
        blame: Blame,
    ) -> io::Result<()> {
        let mut pass = Pass { memory, writer, by: blame.by, scratch: Vec::new() };
        let mut written =
            memory.map_or(Ok(Vec::new()), |memory| self.find_written(memory, &mut pass, &blame))?;
        // A secret is told by the bytes around it too.
        let widen = |range: Range<u64>| range.start.saturating_sub(WINDOW as u64)..range.end + WINDOW as u64;
        written.extend(self.noted.changes(|page| pass.writer.memory().page(page)).into_iter().map(widen));
        if !written.is_empty() || !blame.exact.is_empty() {
            pass.scratch = self.scratch(pass.writer.steps(), &blame);
        }
        let (exact, changed) = (union(blame.exact), without(&union(written), &union(blame.busy)));
        for (set, is_exact) in [(exact, true), (changed, false)] {
            for part in self.recorded_parts(&set) {
                self.compare(&mut pass, blame.origin, part, is_exact);
            }
        }
        self.noted.clear();
        Ok(())
    }

    fn recorded_parts(&self, set: &[Range<u64>]) -> Vec<Range<u64>> {
        set.iter().flat_map(|range| within(&self.recorded, range)).collect()
    }

    /// Records the changes of mappings, and gives the pages that may have changed otherwise.
    fn find_written(
        &mut self,
        memory: &LiveMemory,
        pass: &mut Pass,
        blame: &Blame,
    ) -> io::Result<Vec<Range<u64>>> {
        let mut written = self.pages.written()?;
        // A stack grows without a system call.
        let has_grown = !without(&written, &self.recorded).is_empty()
            || self.polled.iter().any(|(range, _)| range.contains(&blame.stack));
        if self.may_have_moved || has_grown {
            written.extend(self.follow_regions(memory, pass, blame)?);
        }
        for (range, is_filled) in &self.polled {
            written.extend(if *is_filled { vec![range.clone()] } else { self.pages.resident(range)? });
        }
        written.append(&mut self.rewritten);
        Ok(union(written))
    }

    /// Records the changes of mappings, and gives the new pages that may have been written.
    fn follow_regions(
        &mut self,
        memory: &LiveMemory,
        pass: &mut Pass,
        blame: &Blame,
    ) -> io::Result<Vec<Range<u64>>> {
        let (fresh, mut touched) = (self.list_regions(memory, pass, blame)?, Vec::new());
        pass.scratch = self.scratch(pass.writer.steps(), blame);
        for (range, is_filled) in fresh {
            match is_filled {
                true => self.compare(pass, Origin::Mapping, range, false),
                false => touched.extend(self.pages.resident(&range)?),
            }
        }
        Ok(touched)
    }

    /// Where libraries may have left parts of the environment.
    fn scratch(&self, steps: u64, blame: &Blame) -> Vec<Range<u64>> {
        let stack = self.regions.iter().find(|region| region.range.contains(&blame.stack));
        let mut scratch: Vec<_> = stack.map(|stack| stack.range.start..blame.stack).into_iter().collect();
        if steps == 0 {
            // The loader has taken some variables apart, on the stack and in its own memory.
            let is_loaders = |region: &&Mapping| matches!(region.source, Source::Stack | Source::Anonymous);
            let all =
                union(self.regions.iter().filter(is_loaders).map(|region| region.range.clone()).collect());
            let public = blame.modules.iter().take(1).cloned().chain(Some(self.arguments.start..u64::MAX));
            scratch.extend(without(&all, &union(public.collect())));
        }
        union(scratch)
    }

    /// Rereads the mappings. Gives the parts that are newly recorded, and whether each may hold bytes that
    /// this process has not touched.
    fn list_regions(
        &mut self,
        memory: &LiveMemory,
        pass: &mut Pass,
        blame: &Blame,
    ) -> io::Result<Vec<(Range<u64>, bool)>> {
        let mut listed = memory.mappings()?;
        listed.retain(|each| !self.foreign.contains(&each.mapping.range.start));
        let kept = without(&self.recorded, &std::mem::take(&mut self.stale));
        let mut fresh = Vec::new();
        let shared_files: Vec<_> = listed.iter().filter(|each| each.shared).map(|each| each.inode).collect();
        self.polled.clear();
        self.private_views.clear();
        for place in 0..listed.len() {
            let Listed { mapping, shared, inode, .. } = &listed[place];
            let range = mapping.range.clone();
            if within(&kept, &range).next().is_none()
                && !is_worth_recording(mapping, listed.get(place + 1), blame.modules)
            {
                continue;
            }
            let view = PrivateView::of(&listed[place], blame.modules);
            // A store through a shared view of a file shows in a private one too.
            let is_aliased = view.is_some() && shared_files.contains(inode);
            self.private_views.extend(view);
            let is_shared = (*shared || is_aliased) && range.end - range.start <= MAX_READ_WHOLE;
            if !self.pages.watch(&range) && mapping.write || is_shared {
                self.polled.push((range.clone(), is_shared));
            }
            let is_filled = is_shared || matches!(mapping.source, Source::File(..));
            fresh.extend(without(&[range], &kept).into_iter().map(|part| (part, is_filled)));
            listed[place].mapping.recorded = true;
        }
        self.regions = listed.into_iter().map(|listed| listed.mapping).collect();
        let recorded =
            self.regions.iter().filter(|region| region.recorded).map(|region| region.range.clone());
        let old = std::mem::replace(&mut self.recorded, union(recorded.collect()));
        for lost in union([without(&old, &kept), without(&old, &self.recorded)].concat()) {
            self.hidden.remove(lost.clone());
            self.noted.remove(lost.clone());
            pass.writer.clear(pass.by, lost);
        }
        pass.writer.regions(self.regions.clone());
        (self.may_have_moved, self.recent) = (false, 0..0);
        Ok(fresh)
    }

    /// Records the bytes of a range that differ from the writer's, or all of them if `is_exact`.
    fn compare(&mut self, pass: &mut Pass, origin: Origin, range: Range<u64>, is_exact: bool) {
        let (mut buffer, mut shown) = (std::mem::take(&mut self.buffer), std::mem::take(&mut self.shown));
        for start in range.clone().step_by(PIECE_SIZE as usize) {
            let room = &mut buffer[..PIECE_SIZE.min(range.end - start) as usize];
            let live = match pass.memory {
                Some(memory) => memory.read(start, room),
                None => self.recall(pass.writer.memory(), start, room),
            };
            let mut replaced = Vec::new();
            self.hidden.each(start, live.len(), |offset, run| {
                for (offset, byte) in (offset..).zip(run) {
                    match is_exact || live[offset] != *byte {
                        true => replaced.push(start + offset as u64),
                        false => live[offset] = FILLER,
                    }
                }
            });
            replaced.into_iter().for_each(|address| self.hidden.remove(span(address, 1)));
            // Nobody asks which bytes of a new mapping, or of the first moment, were zero already.
            let is_coarse = origin == Origin::Mapping || pass.writer.steps() == 0;
            let runs = match is_exact {
                true => std::iter::once(0..live.len()).collect(),
                false => differences(pass.writer, start, live, is_coarse),
            };
            for group in runs.chunk_by(|run, next| next.start - run.end < 8 * WINDOW) {
                let around = group[0].start.saturating_sub(WINDOW)
                    ..live.len().min(group[group.len() - 1].end + WINDOW);
                // A copy that grows by a byte at a time is told by the true values of its start.
                shown.clear();
                shown.extend_from_slice(&live[around.clone()]);
                self.hidden.apply(start + around.start as u64, &mut shown);
                self.secrets.hide(start + around.start as u64, &mut shown, &pass.scratch);
                for run in group {
                    let (address, shown) =
                        (start + run.start as u64, &shown[run.start - around.start..][..run.len()]);
                    self.hide(address, &live[run.clone()], shown, pass.writer);
                    pass.writer.write(origin, pass.by, address, shown);
                }
            }
        }
        (self.buffer, self.shown) = (buffer, shown);
    }

    /// Keeps the true values of the bytes at `address` that are recorded as something else.
    pub fn hide(&mut self, address: u64, live: &[u8], shown: &[u8], writer: &mut Writer) {
        if live == shown {
            return;
        }
        let replaced: Vec<_> = (0..live.len()).filter(|offset| live[*offset] != shown[*offset]).collect();
        for run in replaced.chunk_by(|offset, next| offset + 1 == *next) {
            let start = address + run[0] as u64;
            writer.mask(span(start, run.len() as u64));
            self.hidden.write(start, &live[run[0]..][..run.len()]);
        }
    }
}

fn is_worth_recording(mapping: &Mapping, next: Option<&Listed>, modules: &[Range<u64>]) -> bool {
    match &mapping.source {
        Source::Kernel(_) => false,
        _ if !mapping.read && !mapping.write => false,
        // The loader fills in the part before a module's variables, and then makes it read-only.
        Source::File(..) if modules.iter().any(|module| module.contains(&mapping.range.start)) => {
            mapping.write || !mapping.execute && next.is_some_and(|next| next.mapping.write)
        }
        Source::File(path, _) => {
            let is_foreign =
                kernel::is_device(path) || FOREIGN_FILES.iter().any(|start| path.starts_with(start));
            !is_foreign && mapping.range.end - mapping.range.start <= MAX_READ_WHOLE
        }
        _ => true,
    }
}

/// The runs of `live`, which lies at `address`, that differ from the writer's copy; or the pages that do.
fn differences(writer: &Writer, address: u64, live: &[u8], whole_pages: bool) -> Vec<Range<usize>> {
    const STRIDE: usize = 64;
    let mut found: Vec<Range<usize>> = Vec::new();
    let mut add = |new: Range<usize>| match found.last_mut() {
        Some(last) if last.end == new.start => last.end = new.end,
        _ => found.push(new),
    };
    for (number, within, part) in by_page(address, live.len()) {
        let (old, new) = (&writer.memory().page(number)[within], &live[part.clone()]);
        if old == new {
            continue;
        } else if whole_pages {
            add(part);
            continue;
        }
        for (first, (old, new)) in
            (part.start..).step_by(STRIDE).zip(old.chunks(STRIDE).zip(new.chunks(STRIDE)))
        {
            runs(differing(old, new)).for_each(|run| add(first + run.start..first + run.end));
        }
    }
    found
}
