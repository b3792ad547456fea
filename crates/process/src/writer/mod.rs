//! Turns what an engine observes into a recording. It does not know how the program is observed.
//!
//! An engine describes the process as it finds it, through [`regions`](Writer::regions),
//! [`write`](Writer::write) and [`thread`](Writer::thread), and then reports each [`step`](Writer::step)
//! and whatever happens between two steps, in order.
//!
//! The writer holds one chunk, one copy of the program's memory and a ledger of its heap, however long the run
//! is. A keyframe has the pages that changed since the last one. It is written, as the ledger is, once it is
//! cheap beside the steps that it saves a reader from replaying.

mod chunk;
mod cut;
mod output;
mod shadow;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memlens_model::{BlockEvent, RunAddress};

use self::chunk::Chunk;
use self::cut::Tail;
pub use self::output::partial_path;
use self::output::{Output, PAGES_PER_RECORD};
pub use self::shadow::Shadow;
pub use crate::format::NewBlock;
use crate::format::framing::kind;
use crate::format::words::{self, Words};
use crate::format::{
    Allocation, Call, Caller, Change, Ending, FileHead, FileRole, HeapChange, Ledger, Library,
    MAX_NOTES_SIZE, Mapping, Note, Origin, PAGE_SIZE, Run, Signal,
};

/// A long write is cut into pieces of this size, so that it can span chunks.
const PIECE_SIZE: usize = 1 << 20;

/// How much replaying, counted in steps, a keyframe must save for each of its pages.
const STEPS_PER_PAGE: u64 = 2048;

/// A keyframe is never worth less replaying than this. Opening a chunk counts as some too.
const MIN_BACKLOG: u64 = 1 << 16;
const STEPS_PER_CHUNK: u64 = 256;

/// How many written bytes take as long to replay as one step.
const BYTES_PER_STEP: u64 = 8;

/// A ledger is stored after as many changes as it has blocks, but no fewer than these.
const MIN_HEAP_CHANGES: usize = 1 << 13;

/// A reader holds all output at once, and this leaves room for the other notes.
const MAX_OUTPUT: u64 = MAX_NOTES_SIZE / 2;

/// Bounds on a recording's file.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size at which the recording [must end](Writer::must_end).
    pub bytes: u64,
    /// How many of the last steps are kept, if not all. Those that are to go do not count towards the size.
    pub last: Option<u64>,
}

struct Thread {
    id: u32,
    pc: u64,
    words: Words,
}

/// A recording in the making. After a failure to write, it drops what it is given: see [`failed`](Self::failed).
pub struct Writer {
    path: PathBuf,
    output: Output,
    max_size: u64,
    tail: Option<Tail>,
    chunk: Chunk,
    memory: Shadow,
    /// As they were started.
    threads: Vec<Thread>,
    /// The place in `threads` of the one that takes the next step.
    current: usize,
    regions: Vec<Mapping>,
    steps: u64,
    /// What a reader must replay since the last keyframe, in steps.
    backlog: u64,
    ledger: Ledger,
    /// How many more changes to the heap it takes before the ledger is stored.
    ledger_due: usize,
    /// How many bytes of output there have been, unless old ones are dropped.
    printed: u64,
}

impl Writer {
    /// Starts the recording `path`, under its [`partial_path`]. Only its owner can read it.
    pub fn create(path: &Path, run: &Run) -> io::Result<Self> {
        let mut output = Output::create(partial_path(path))?;
        output.record(kind::RUN, run, &[]);
        let (chunk, memory, threads, regions, ledger) = Default::default();
        Ok(Self {
            path: path.to_owned(),
            output,
            max_size: u64::MAX,
            tail: None,
            chunk,
            memory,
            threads,
            current: 0,
            regions,
            steps: 0,
            backlog: 0,
            ledger,
            ledger_due: MIN_HEAP_CHANGES,
            printed: 0,
        })
    }

    /// Bounds the file. It is for before the first step.
    pub fn set_limits(&mut self, Limits { bytes, last }: Limits) {
        (self.max_size, self.tail) = (bytes, last.map(Tail::new));
    }

    /// How many steps there have been, which is the number of the next one.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The program's memory, as a reader will see it at this point.
    pub fn memory(&self) -> &Shadow {
        &self.memory
    }

    /// Whether the file could not be written, so that there is no point in going on.
    pub fn failed(&self) -> bool {
        self.output.failed()
    }

    /// Why nothing more should be recorded, if that is so. There is always room for a first step.
    pub fn must_end(&self) -> Option<Ending> {
        let size = self.output.size() - self.tail.as_ref().map_or(0, Tail::spare);
        match self.failed() {
            true => Some(Ending::CutShort),
            false => ((size >= self.max_size || self.printed >= MAX_OUTPUT) && self.steps > 0)
                .then_some(Ending::ReachedSize),
        }
    }

    /// Embeds a file.
    pub fn embed(&mut self, role: FileRole, path: &str, bytes: &[u8]) {
        let body = self.output.compress(bytes);
        self.output.record(
            kind::FILE,
            &FileHead { role, path: path.into(), size: bytes.len() as u64 },
            &body,
        );
    }

    /// Says which thread takes the next steps, and what its registers now hold.
    pub fn thread(&mut self, id: u32, pc: u64, new: &Words) {
        let known = self.threads.iter().position(|thread| thread.id == id);
        let place = known.unwrap_or(self.threads.len());
        self.threads.extend(known.is_none().then_some(Thread { id, pc, words: [0; words::COUNT] }));
        let thread = &mut self.threads[place];
        if known != Some(self.current) || thread.pc != pc || thread.words != *new {
            self.chunk.thread(id, pc, (words::differing(&thread.words, new), new));
        }
        (thread.pc, thread.words, self.current) = (pc, *new, place);
    }

    /// Says that a thread is gone. Another must be named before the next step.
    pub fn end_thread(&mut self, id: u32) {
        self.threads.retain(|thread| thread.id != id);
        self.current = usize::MAX;
        self.chunk.change(&Change::ThreadEnd(id));
    }

    /// Records the current thread's next instruction: where it leads, the register words that it sets, and
    /// its store of up to [`MAX_STORE`](crate::format::MAX_STORE) bytes. Other stores follow as
    /// [`write`](Self::write)s.
    #[inline]
    pub fn step(&mut self, next: u64, set: (u128, &Words), store: Option<(u64, &[u8])>) {
        self.make_room();
        let Thread { pc, words, .. } = &mut self.threads[self.current];
        self.chunk.step((std::mem::replace(pc, next), next), set, store, words);
        if let Some((address, bytes)) = store {
            self.memory.write(address, bytes);
        }
        self.steps += 1;
    }

    /// Records bytes that changed since the last step. Before the first, they are what the program starts with.
    pub fn write(&mut self, origin: Origin, by: Option<Call>, address: u64, bytes: &[u8]) {
        for (done, piece) in bytes.chunks(PIECE_SIZE).enumerate() {
            let address = address.wrapping_add((done * PIECE_SIZE) as u64);
            if self.steps > 0 {
                self.make_room();
                self.chunk.write((origin, by), self.steps, address, piece);
                self.backlog += 1 + piece.len() as u64 / BYTES_PER_STEP;
            }
            self.memory.write(address, piece);
        }
    }

    /// Records that whole pages lost their contents.
    pub fn clear(&mut self, by: Option<Call>, range: Range<u64>) {
        let pages = range.start / PAGE_SIZE..range.end.div_ceil(PAGE_SIZE);
        if self.memory.clear(pages.clone()) && self.steps > 0 {
            self.chunk.clear(by, self.steps, pages);
        }
    }

    /// Says what is now mapped, by rising address.
    pub fn regions(&mut self, new: Vec<Mapping>) {
        let is_among = |list: &[Mapping], mapping: &Mapping| {
            let place = list.binary_search_by_key(&mapping.range.start, |each| each.range.start);
            place.is_ok_and(|place| list[place] == *mapping)
        };
        for gone in self.regions.iter().filter(|old| !is_among(&new, old)) {
            self.chunk.change(&Change::Unmap(gone.range.start));
        }
        for added in new.iter().filter(|new| !is_among(&self.regions, new)) {
            self.chunk.change(&Change::Map(added.clone()));
        }
        self.regions = new;
    }

    /// Records a new block.
    pub fn allocate(&mut self, block: NewBlock, by: Option<Call>) {
        self.make_room();
        self.chunk.allocate(block, self.caller(by));
        self.change_heap(HeapChange::Allocated(Allocation::new(block, self.steps, by)));
    }

    /// Records the end of the block at `address`.
    pub fn release(&mut self, address: u64, by: Option<Call>) {
        self.make_room();
        self.chunk.release(address, self.caller(by));
        let (address, by) = (RunAddress(address), by.map(BlockEvent::from));
        self.change_heap(HeapChange::Released { address, moment: self.steps, by });
    }

    /// Records what the program wrote to descriptor 1 or 2.
    pub fn output(&mut self, descriptor: u8, bytes: &[u8], by: Option<Call>) {
        let bytes = &bytes[..bytes.len().min((MAX_OUTPUT - self.printed) as usize)];
        self.printed += if self.tail.is_some() { 0 } else { bytes.len() as u64 };
        for piece in bytes.chunks(PIECE_SIZE) {
            self.make_room();
            self.chunk.note(&Note::Output { descriptor, bytes: piece.to_vec(), by: self.caller(by) });
        }
    }

    /// Records that a module was loaded. The first is the program.
    pub fn load(&mut self, library: Library) {
        self.chunk.note(&Note::Load(library));
    }

    /// Records that the module that starts at `start` was unloaded.
    pub fn unload(&mut self, start: u64) {
        self.chunk.note(&Note::Unload(start));
    }

    /// Says where the environment's strings lie. The engine keeps their values from the writer.
    pub fn environment(&mut self, range: Range<u64>) {
        self.chunk.note(&Note::Environment(range));
    }

    /// Says that some bytes are a copy of the environment and have been replaced by `*`, at the first moment that has them.
    pub fn mask(&mut self, range: Range<u64>) {
        self.chunk.note(&Note::Masked(range));
    }

    /// Records a signal's arrival.
    pub fn signal(&mut self, signal: Signal) {
        self.chunk.note(&Note::Signal(signal));
    }

    /// Records a thread's name.
    pub fn name_thread(&mut self, id: u32, name: String) {
        self.chunk.note(&Note::ThreadName(id, name));
    }

    /// Puts everything so far into the file, where it survives the recorder's death.
    pub fn flush(&mut self) {
        if !self.chunk.has_news() {
            return;
        }
        self.tail.iter_mut().for_each(|tail| tail.add(self.steps, self.output.size()));
        self.backlog += self.chunk.steps() + STEPS_PER_CHUNK;
        let (head, body) = self.chunk.finish(self.memory.take_written(), &mut self.output);
        self.output.record(kind::CHUNK, &head, &body);
        if self.backlog >= MIN_BACKLOG.max(self.memory.changed_pages() as u64 * STEPS_PER_PAGE) {
            self.keyframe();
        }
        if self.ledger_due == 0 {
            self.ledger.prune();
            self.output.ledger(&self.ledger);
            self.ledger_due = self.ledger.list.len().max(MIN_HEAP_CHANGES);
        }
        self.tail.iter_mut().for_each(|tail| tail.trim(&mut self.output, self.steps, false));
        let none = [0; words::COUNT];
        for Thread { id, pc, words } in &self.threads {
            self.chunk.thread(*id, *pc, (words::differing(&none, words), words));
        }
        if let Some(Thread { id, pc, .. }) = self.threads.get(self.current) {
            self.chunk.thread(*id, *pc, (0, &none));
        }
        self.regions.iter().for_each(|region| self.chunk.change(&Change::Map(region.clone())));
        self.chunk.forget_news();
    }

    /// Writes the rest, and how the recording ends. Nothing may be recorded afterwards.
    pub fn end(&mut self, ending: Ending) {
        self.flush();
        self.output.record(kind::END, &ending, &[]);
        self.tail.iter_mut().for_each(|tail| tail.trim(&mut self.output, self.steps, true));
    }

    /// Gives the file its name, in place of any older one, unless it could not all be written.
    pub fn keep(mut self) -> io::Result<()> {
        self.output.rename(&self.path)
    }

    fn change_heap(&mut self, change: HeapChange) {
        self.ledger.apply(change);
        self.ledger_due = self.ledger_due.saturating_sub(1);
    }

    fn caller(&self, by: Option<Call>) -> Option<Caller> {
        by.map(|call| Caller::new(call, self.steps))
    }

    #[inline(always)]
    fn make_room(&mut self) {
        if self.steps == 0 && self.memory.changed_pages() > 0 {
            self.memory.take_written();
            self.keyframe();
        } else if self.chunk.is_full() {
            self.flush();
        }
    }

    fn keyframe(&mut self) {
        let (changed, cleared) = self.memory.take_changed();
        for numbers in changed.chunks(PAGES_PER_RECORD) {
            let pages: Vec<_> = numbers.iter().map(|number| self.memory.page(*number)).collect();
            self.output.pages(numbers, &pages.concat());
        }
        self.output.record(kind::KEYFRAME, &cleared, &[]);
        self.backlog = 0;
    }
}
