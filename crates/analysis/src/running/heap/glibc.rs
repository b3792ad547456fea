//! The blocks of glibc's allocator on a 64-bit machine, read from its own tables. No debug info is needed.
//!
//! The main arena is found among the C library's variables by the shape of its last bin, which is always
//! empty. Each arena's memory is a row of chunks, each with its size and a bit that says whether the one
//! before is in use. Chunks in a fast bin or in a thread's cache are free though that bit says otherwise,
//! so those lists are followed too. Large blocks have a mapping each, and are found by their headers.

use foldhash::HashSet;
use memlens_model::{Backing, Block, BlockSource, Memory, Module, RunAddress};

use crate::running::Moment;

/// Offsets in `struct malloc_state`, and its size, since glibc 2.27.
const FAST_BINS: u64 = 16;
const TOP: u64 = 96;
const LAST_BIN: u64 = 112 + 126 * 16;
const NEXT_ARENA: u64 = 2160;
const SYSTEM_MEMORY: u64 = 2184;
const ARENA_SIZE: u64 = 2200;

/// A chunk's data follows two words: the size of a free chunk before it, and its own size with three flags.
const HEADER: u64 = 16;
const PREVIOUS_IN_USE: u64 = 1;
const MAPPED: u64 = 2;
const MIN_CHUNK: u64 = 32;

/// The arenas of threads are made of heaps of this size and alignment.
const HEAP_SIZE: u64 = 64 << 20;
const PAGE: u64 = 4096;

/// The chunk sizes of a thread's cache, each with its number of lists: in glibc 2.26, 2.30 and 2.42.
const CACHES: [(u64, u64); 3] = [(0x250, 64), (0x290, 64), (0x300, 76)];

/// How far from the thread pointer the pointer to a thread's cache is looked for.
const THREAD_LOCALS: u64 = 256 << 10;

/// Bounds on the work, which damage and huge mappings could make endless.
const MAX_HEAPS: usize = 4096;
const MAX_THREADS_SEARCHED: usize = 8;
const MAX_PAGES_SEARCHED: u64 = 1 << 18;
const MAX_DATA_SEARCHED: u64 = 16 << 20;

struct Walk<'w, 'm, 'a> {
    moment: &'w Moment<'m, 'a>,
    blocks: Vec<Block>,
    damage: Vec<RunAddress>,
    /// The starts of the memory that arenas have.
    heaps: Vec<u64>,
}

/// The blocks by address, and the places where the tables are damaged.
pub(super) fn walk(moment: &Moment) -> Option<(Vec<Block>, Vec<RunAddress>)> {
    (moment.word_size() == 8).then_some(())?;
    let mut walk = Walk { moment, blocks: Vec::new(), damage: Vec::new(), heaps: Vec::new() };
    let modules = &moment.snapshot.modules;
    let is_libc = |module: &&Module| module.path.contains("/libc.so") || module.path.contains("/libc-2");
    let main = walk.find_main_arena(modules.iter().find(is_libc).or(modules.first())?)?;
    let mut arenas = vec![main];
    while let Some(next) = walk.word(arenas[arenas.len() - 1].wrapping_add(NEXT_ARENA))
        && !arenas.contains(&next)
        && arenas.len() < MAX_HEAPS
    {
        arenas.push(next);
    }
    for &arena in &arenas {
        let read = if arena == main { walk.main_heap(arena) } else { walk.thread_heaps(arena) };
        walk.damage.extend(read.is_none().then_some(RunAddress(arena)));
    }
    walk.mapped_blocks();
    walk.blocks.sort_by_key(|block| block.address);
    for arena in arenas {
        for bin in 0..10 {
            let first = walk.word(arena.wrapping_add(FAST_BINS + 8 * bin)).unwrap_or(0);
            walk.free_list(first.wrapping_add(HEADER), HEADER);
        }
    }
    walk.thread_caches();
    (1..).zip(&mut walk.blocks).for_each(|(number, block)| block.number = number);
    Some((walk.blocks, walk.damage))
}

impl Walk<'_, '_, '_> {
    fn word(&self, address: u64) -> Option<u64> {
        self.moment.word(RunAddress(address)).map(|word| word.0)
    }

    fn find_main_arena(&self, module: &Module) -> Option<u64> {
        let regions = self.moment.snapshot.regions.iter().filter(|region| {
            module.range.contains(&region.range.start)
                && region.permissions.is_some_and(|allowed| allowed.write)
        });
        let mut words = regions
            .flat_map(|region| (region.range.start.0..region.range.end.0).step_by(8))
            .take((MAX_DATA_SEARCHED / 8) as usize);
        words.find_map(|address| {
            // An empty bin points at itself, as if it were a chunk.
            let is_empty_bin = |at: u64| self.word(at) == Some(address.wrapping_sub(HEADER));
            (is_empty_bin(address) && is_empty_bin(address.wrapping_add(8))).then_some(())?;
            let arena = address.checked_sub(LAST_BIN)?;
            let (next, size, most) = (
                self.word(arena + NEXT_ARENA)?,
                self.word(arena + SYSTEM_MEMORY)?,
                self.word(arena + SYSTEM_MEMORY + 8)?,
            );
            // Other empty bins pass that test too, but only the last has no more bins after it.
            let ends_the_bins = (next == arena || next % HEAP_SIZE < PAGE && next > HEAP_SIZE)
                && size <= most
                && most < arena / 2;
            ends_the_bins.then_some(arena)
        })
    }

    fn main_heap(&mut self, arena: u64) -> Option<()> {
        let (top, size) = (self.word(arena + TOP)?, self.word(arena + SYSTEM_MEMORY)?);
        if size == 0 {
            return Some(());
        }
        // An overflow often reaches the size of the top chunk, so the mapping tells where the heap ends then.
        let region = &self.moment.region_at(RunAddress(top))?.range;
        let end = top
            .checked_add(self.word(top.checked_add(8)?)? & !7)
            .filter(|end| end % PAGE == 0 && *end <= region.end.0);
        self.damage.extend(end.is_none().then_some(RunAddress(top)));
        let start = end.unwrap_or(region.end.0).checked_sub(size)?.checked_next_multiple_of(HEADER)?;
        self.chunks(start, top);
        Some(())
    }

    fn thread_heaps(&mut self, arena: u64) -> Option<()> {
        let top = self.word(arena.checked_add(TOP)?)?;
        // Each heap starts with its arena, the heap before it and its size. The first also holds the arena.
        let (mut heap, mut end) = (top & !(HEAP_SIZE - 1), top);
        let header_size = arena % HEAP_SIZE;
        for _ in 0..MAX_HEAPS {
            (self.word(heap)? == arena && self.heaps.len() < MAX_HEAPS && !self.heaps.contains(&heap))
                .then_some(())?;
            self.heaps.push(heap);
            let is_first = heap == arena - header_size;
            self.chunks(
                (heap + header_size + if is_first { ARENA_SIZE } else { 0 }).next_multiple_of(HEADER),
                end,
            );
            if is_first {
                return Some(());
            }
            heap = self.word(heap + 8)? & !(HEAP_SIZE - 1);
            end = heap.checked_add(self.word(heap + 16)?.min(HEAP_SIZE))?.checked_sub(HEADER)?;
        }
        None
    }

    /// Lists a row of chunks.
    fn chunks(&mut self, mut chunk: u64, end: u64) {
        while chunk < end {
            let size = self.word(chunk.wrapping_add(8)).unwrap_or(0) & !7;
            let next = chunk.saturating_add(size);
            let is_sound = size >= MIN_CHUNK && size.is_multiple_of(HEADER) && next <= end;
            match self.word(next.saturating_add(8)).filter(|_| is_sound) {
                Some(after) => self.add(chunk + HEADER, size - 8, after & PREVIOUS_IN_USE == 0),
                // A heap that is full ends in a chunk that is only a header.
                None if size == HEADER && end - chunk <= MIN_CHUNK => return,
                None => return self.damage.push(RunAddress(chunk)),
            }
            chunk = next;
        }
    }

    fn add(&mut self, address: u64, size: u64, is_freed: bool) {
        let (address, source) = (RunAddress(address), BlockSource::Allocator);
        self.blocks.push(Block { number: 0, address, size, source, allocated: None, is_freed, freed: None });
    }

    fn mapped_blocks(&mut self) {
        let mut budget = MAX_PAGES_SEARCHED;
        for region in &self.moment.snapshot.regions {
            let (mut page, end) = (region.range.start.0, region.range.end.0);
            let is_plain = region.backing == Backing::Anonymous
                && region.permissions.is_some_and(|allowed| allowed.write);
            let is_heap = self.heaps.contains(&page)
                || self.blocks.first().is_some_and(|first| region.range.contains(&first.address));
            // The kernel joins neighbouring mappings, so a block may start at any page.
            while is_plain && !is_heap && page < end && budget > 0 {
                budget -= 1;
                let size = self
                    .mapped_size(page, 0)
                    .filter(|&size| size > 0 && size % PAGE == 0 && size <= end - page);
                if let Some(size) = size {
                    // An aligned block has a second header, which states the distance from the first.
                    let mut skips =
                        (5..24).map(|power| (page + HEADER).next_multiple_of(1 << power) - HEADER - page);
                    let skip = skips
                        .find(|&skip| {
                            skip + HEADER < size && self.mapped_size(page + skip, skip) == Some(size - skip)
                        })
                        .unwrap_or(0);
                    self.add(page + skip + HEADER, size - skip - HEADER, false);
                }
                page = page.saturating_add(size.unwrap_or(PAGE));
            }
        }
    }

    fn mapped_size(&self, chunk: u64, skipped: u64) -> Option<u64> {
        let mut header = [0; HEADER as usize];
        self.moment.read(chunk, &mut header).then_some(())?;
        let [before, size] =
            [0, 8].map(|at| self.moment.snapshot.target.endian.number(&header[at..at + 8]) as u64);
        (before == skipped && size & 7 == MAPPED).then_some(size & !7)
    }

    fn block_at(&self, address: u64) -> Option<usize> {
        self.blocks.binary_search_by_key(&address, |block| block.address.0).ok()
    }

    /// Marks a list's blocks as free. Each link points `before` bytes before the next block.
    fn free_list(&mut self, mut address: u64, before: u64) {
        // A block that is met again is free already, so a cycle ends.
        while let Some(index) = self.block_at(address).filter(|&index| !self.blocks[index].is_freed) {
            self.blocks[index].is_freed = true;
            // Since glibc 2.32 a link is scrambled with the page that it is in.
            let link = self.word(address).unwrap_or(0);
            let unscrambled = (link ^ address >> 12).wrapping_add(before);
            address =
                if self.block_at(unscrambled).is_some() { unscrambled } else { link.wrapping_add(before) };
        }
    }

    /// Frees what the threads' caches hold. The caches themselves are the allocator's, and are left out.
    fn thread_caches(&mut self) {
        let pointers = self.moment.snapshot.threads.iter().filter_map(|thread| thread.thread_pointer);
        let direction = if self.moment.program.machine.link_register.is_none() { -8 } else { 8 };
        // Every thread has its pointer at the same distance, and searching one that has no cache takes long.
        let distance_in = |pointer: RunAddress| {
            let distances = (1..=THREAD_LOCALS as i64 / 8).map(|index| direction * index);
            let mut words =
                distances.map_while(|distance| Some((distance, self.word(pointer.moved(distance).0)?)));
            words.find(|(_, word)| self.cache_lists(*word).is_some()).map(|(distance, _)| distance)
        };
        let distances: Vec<_> = pointers.clone().take(MAX_THREADS_SEARCHED).filter_map(distance_in).collect();
        let mut caches = HashSet::default();
        for pointer in pointers {
            let mut words = distances.iter().filter_map(|distance| self.word(pointer.moved(*distance).0));
            if let Some((cache, lists)) = words.find_map(|word| Some((word, self.cache_lists(word)?))) {
                caches.insert(cache);
                lists.into_iter().for_each(|first| self.free_list(first, 0));
            }
        }
        self.blocks.retain(|block| !caches.contains(&block.address.0));
    }

    /// The heads of a cache's lists, if a block is one: each is empty, or starts with a block of its size.
    fn cache_lists(&self, address: u64) -> Option<Vec<u64>> {
        let block = &self.blocks[self.block_at(address)?];
        let (size, count) = CACHES.into_iter().find(|(size, _)| block.size == size - 8 && !block.is_freed)?;
        let head = |list: u64| {
            let first = self.word(address + size - HEADER - 8 * (count - list))?;
            let fits = |index: usize| list >= 64 || self.blocks[index].size == MIN_CHUNK + HEADER * list - 8;
            // The blocks past damage are not listed.
            (first == 0 || self.block_at(first).map_or(!self.damage.is_empty(), fits)).then_some(first)
        };
        (0..count).map(head).collect()
    }
}
