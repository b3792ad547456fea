//! A program at one moment of its run: frames, variables, statics and heap blocks, and what any address is.
//!
//! A [`Program`] holds what the modules' files say, and lasts from one moment to the next. A [`Moment`] joins it
//! with a stopped [`Process`], and works each answer out when it is first asked for:
//!
//! | For | Ask |
//! |---|---|
//! | A thread's calls, by its unwind tables | [`Moment::stack`] |
//! | A frame's variables, and its other bytes | [`Moment::variables`], [`Moment::slots`] |
//! | Statics and thread-locals | [`Moment::statics`] |
//! | Heap blocks, their types, and which are lost | [`Moment::heap`], [`Moment::block_object`], [`Moment::reach`] |
//! | What holds an address | [`Moment::site`], [`Moment::narrow`] |
//! | What a path such as `head->next` names | [`Moment::query`] |
//! | An [`Object`]'s text, members and pointers | [`Moment::value`], [`Moment::members`], [`Moment::pointers`] |

mod environment;
mod files;
mod grounds;
mod heap;
mod inherit;
mod memory;
mod object;
mod pointers;
mod query;
mod site;
mod slots;
mod statics;
mod unwind;
mod variables;

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;

use memlens_model::{Module, Process, Region, RunAddress, Snapshot, SourceLine};

pub use self::files::{File, ModuleFile, ModuleFiles, Program, Routine, Typed};
pub use self::grounds::{Grounds, Ranges};
pub use self::heap::{BlockType, BlockTypes, Heap, Reach, slack_after};
pub use self::inherit::Heritage;
pub use self::memory::{MASKED, overlap};
pub use self::object::{Absence, Member, Object, Storage};
pub use self::pointers::Pointer;
pub use self::query::{Answer, Namesake, Outlook, QueryError};
pub use self::site::{Area, Holder, Site};
pub use self::slots::{Slot, SlotKind};
pub use self::unwind::{Activation, Cut, Frame, FrameId, Stack};
pub use self::variables::{Variable, is_declared_by};

/// A stopped process, with the files of its modules.
pub struct Moment<'m, 'a> {
    /// The files.
    pub program: &'m Program<'a>,
    /// Its threads and its address space.
    pub snapshot: &'m Snapshot,
    process: &'m dyn Process,
    stacks: Vec<OnceCell<Stack>>,
    legacies: RefCell<Vec<(inherit::Identity, inherit::Legacy)>>,
    /// How many calls the stacks have.
    unwound: Cell<usize>,
    /// The start of each mapping that has a thread's frames or its thread pointer, with that thread, in order.
    homes: OnceCell<Vec<(RunAddress, usize)>>,
    heap: OnceCell<Option<Heap>>,
    /// To how many blocks paths are looked for, if the types are known.
    max_paths: usize,
    grounds: RefCell<Option<grounds::Trail>>,
    survey: OnceCell<heap::Survey>,
    earlier_survey: Cell<Option<heap::Survey>>,
    block_types: Option<Box<dyn BlockTypes + 'm>>,
    unwritten: Ranges,
    is_masked: Option<Box<dyn Fn(Range<RunAddress>) -> bool + 'm>>,
}

impl<'m, 'a> Moment<'m, 'a> {
    /// Starts with nothing worked out.
    pub fn new(program: &'m Program<'a>, process: &'m dyn Process) -> Self {
        let snapshot = process.snapshot();
        Self {
            program,
            snapshot,
            process,
            stacks: snapshot.threads.iter().map(|_| OnceCell::new()).collect(),
            legacies: RefCell::default(),
            unwound: Cell::new(0),
            homes: OnceCell::new(),
            heap: OnceCell::new(),
            max_paths: usize::MAX,
            grounds: RefCell::new(None),
            survey: OnceCell::new(),
            earlier_survey: Cell::new(None),
            block_types: None,
            unwritten: Ranges::default(),
            is_masked: None,
        }
    }

    /// The module that holds an address.
    pub fn module_at(&self, address: RunAddress) -> Option<&'m Module> {
        self.snapshot.modules.iter().find(|module| module.range.contains(&address))
    }

    /// What people call the module at a path.
    pub fn module_name<'n>(&'n self, path: &'n str) -> &'n str {
        let is_program = self.snapshot.modules.first().is_some_and(|program| program.path == path);
        SourceLine::file_name_of(self.program.name.as_deref().filter(|_| is_program).unwrap_or(path))
    }

    /// The module that holds an address, if its file can be read.
    pub fn file_at(&self, address: RunAddress) -> Option<&'m File<'a>> {
        self.program.file(self.module_at(address)?)
    }

    /// The file of the program itself, if it can be read.
    pub fn main_file(&self) -> Option<&'m File<'a>> {
        self.program.file(self.snapshot.modules.first()?)
    }

    /// The mapping that holds an address.
    pub fn region_at(&self, address: RunAddress) -> Option<&'m Region> {
        let regions = &self.snapshot.regions;
        let region = regions.get(regions.partition_point(|region| region.range.end <= address))?;
        region.range.contains(&address).then_some(region)
    }

    fn word_size(&self) -> u64 {
        self.snapshot.target.pointer_size.into()
    }
}

/// The addresses of some bytes.
pub(crate) fn span(start: RunAddress, size: u64) -> Range<RunAddress> {
    start..RunAddress(start.0.saturating_add(size))
}
