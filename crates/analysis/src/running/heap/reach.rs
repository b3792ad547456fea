//! Which blocks nothing points to any more.
//!
//! Any aligned word may be a pointer, whatever its type, so a block is called lost only if no word leads to it
//! from the registers, the frames, or any other writable memory that is not itself a block.

use std::ops::Range;

use memlens_model::{Backing, BlockSource, RunAddress};

use super::Heap;
use crate::running::{FrameId, Moment};

/// How many bytes are searched before the answer is given up.
const MAX_SEARCHED: u64 = 256 << 20;
const PAGE: u64 = 4096;

/// How a block in use can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// From the program's frames, registers or statics.
    Program,
    /// Only from the memory of libraries, as a stream's buffer is.
    Library,
    /// Not at all: it has leaked.
    Lost,
}

struct Search<'s, 'm, 'a> {
    moment: &'s Moment<'m, 'a>,
    heap: &'s Heap,
    reach: Vec<Reach>,
    pending: Vec<usize>,
    budget: u64,
    /// Room for a page.
    buffer: Vec<u8>,
}

impl Moment<'_, '_> {
    /// How each block can be reached, by its place in the heap's list, unless there is too much to search
    /// or some of it is unknown.
    ///
    /// With `has_ended`, what the frames and registers hold counts for nothing: the program is about to lose them.
    pub fn reach(&self, has_ended: bool) -> Option<Vec<Reach>> {
        let heap = self.heap().filter(|heap| heap.damage.is_empty())?;
        let mut search = Search {
            moment: self,
            heap,
            reach: vec![Reach::Lost; heap.blocks.len()],
            pending: Vec::new(),
            budget: MAX_SEARCHED,
            buffer: vec![0; PAGE as usize],
        };
        if heap.live().is_empty() {
            return Some(search.reach);
        }
        let (mut dead, mut in_vectors) = (foldhash::HashSet::default(), Vec::new());
        let machine = self.program.machine;
        for (index, thread) in self.snapshot.threads.iter().enumerate() {
            let stack_pointer = thread.registers.address(self.stack_register())?;
            let stack = self.region_at(stack_pointer)?.range.clone();
            let is_leaving = has_ended && index == 0;
            let slots = self.slots(FrameId {
                thread: index,
                frame: self.stack(index).activations.first()?.frames.end - 1,
            });
            let variables =
                self.variables(FrameId { thread: index, frame: 0 }).iter().map(|variable| &variable.object);
            // A leaf keeps its variables below the stack pointer.
            let lowest =
                slots.iter().map(|slot| &slot.object).chain(variables).filter_map(|object| object.address());
            let floor = lowest
                .filter(|address| stack.contains(address) && !is_leaving)
                .fold(stack_pointer, RunAddress::min);
            search.scan(floor..stack.end, Reach::Program)?;
            dead.insert(stack);
            for (number, value) in thread.registers.iter().filter(|_| !is_leaving) {
                match machine.register_of_dwarf(number.0).is_some_and(|each| machine.vector.contains(each)) {
                    true => in_vectors.extend([value as u64, (value >> 64) as u64]),
                    false => search.mark(value as u64, Reach::Program),
                }
            }
        }
        let program = self.snapshot.modules.first()?;
        let regions = &self.snapshot.regions;
        let is_writable = |index: usize| {
            regions.get(index).and_then(|region| region.permissions).is_some_and(|allowed| allowed.write)
        };
        // The loader seals the part of a module before its variables, once it has put pointers there.
        let is_sealed =
            |index: usize| is_writable(index + 1) && self.module_at(regions[index].range.start).is_some();
        let writable = (0..regions.len())
            .filter(|&index| is_writable(index) || is_sealed(index))
            .map(|index| &regions[index]);
        let writable =
            writable.filter(|region| region.backing != Backing::Heap && !dead.contains(&region.range));
        let (own, others): (Vec<_>, Vec<_>) =
            writable.partition(|region| program.range.contains(&region.range.start));
        for (regions, reach) in [(own, Reach::Program), (others, Reach::Library)] {
            for region in regions {
                search.scan_between_blocks(&region.range, reach)?;
            }
            search.follow(reach)?;
        }
        // Libraries leave their own pointers in vector registers, so those count last.
        in_vectors.into_iter().for_each(|word| search.mark(word, Reach::Program));
        search.follow(Reach::Program)?;
        Some(search.reach)
    }
}

impl Search<'_, '_, '_> {
    fn mark(&mut self, word: u64, reach: Reach) {
        // The allocator points at the header of the next chunk, whose first word is the last of this block.
        let is_header = |index: usize| {
            let block = &self.heap.blocks[index];
            reach == Reach::Library
                && word.is_multiple_of(16)
                && word > block.address.0
                && block.range().end.0 - word <= 8
        };
        if let Some(index) = self
            .heap
            .live_at(RunAddress(word))
            .filter(|&index| self.reach[index] == Reach::Lost && !is_header(index))
        {
            self.reach[index] = reach;
            self.pending.push(index);
        }
    }

    /// Searches the blocks that have been reached, and those that they lead to.
    fn follow(&mut self, reach: Reach) -> Option<()> {
        while let Some(index) = self.pending.pop() {
            self.scan(self.heap.blocks[index].range(), reach)?;
        }
        Some(())
    }

    /// Whether unreadable bytes may hold pointers, as those do that a core was cut off before or told to leave out.
    fn is_lost_from_view(&self, address: RunAddress) -> bool {
        self.moment.region_at(address).is_some_and(|region| {
            let is_own = match region.backing {
                Backing::File { .. } => {
                    self.moment.snapshot.modules.first().is_some_and(|own| own.range.contains(&address))
                }
                Backing::Kernel(_) => false,
                _ => true,
            };
            is_own && region.permissions.is_some_and(|allowed| allowed.write)
        })
    }

    /// Searches a mapping, unless it is an arena: between an arena's blocks lie only freed ones.
    fn scan_between_blocks(&mut self, range: &Range<RunAddress>, reach: Reach) -> Option<()> {
        let (heap, mut next) = (self.heap, range.start);
        let first = heap.live().partition_point(|&index| heap.blocks[index].address < range.start);
        for block in heap.live()[first..]
            .iter()
            .map(|&index| &heap.blocks[index])
            .take_while(|block| block.address < range.end)
        {
            let has_own_pages = block.source == BlockSource::Mapping || block.size >= 16 * PAGE;
            if !has_own_pages && self.moment.module_at(range.start).is_none() {
                return Some(());
            }
            self.scan(next..block.address, reach)?;
            next = block.range().end;
        }
        self.scan(next..range.end, reach)
    }

    fn scan(&mut self, range: Range<RunAddress>, reach: Reach) -> Option<()> {
        let (word, endian) = (self.moment.word_size(), self.moment.snapshot.target.endian);
        let lowest = self.heap.blocks[*self.heap.live().first()?].address.0;
        let highest = self.heap.blocks[*self.heap.live().last()?].range().end.0;
        self.budget = self.budget.checked_sub(range.end.offset_from(range.start).unwrap_or(0))?;
        let (mut at, mut buffer) =
            (range.start.0.checked_next_multiple_of(word)?, std::mem::take(&mut self.buffer));
        while at < range.end.0 {
            let piece = &mut buffer[..(PAGE - at % PAGE).min(range.end.0 - at) as usize];
            // The environment holds no pointers, but the rest of its page may.
            if self.moment.process.read(at, piece) {
                for value in piece
                    .chunks_exact(word as usize)
                    .map(|bytes| endian.number(bytes) as u64)
                    .filter(|&value| (lowest..=highest).contains(&value))
                {
                    self.mark(value, reach);
                }
            } else if self.is_lost_from_view(RunAddress(at)) {
                return None;
            }
            at += piece.len() as u64;
        }
        self.buffer = buffer;
        Some(())
    }
}
