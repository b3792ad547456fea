//! Questions that take more than one moment of a recording to answer.
//!
//! A [`Run`] joins a recording with the files that it embeds.
//!
//! | For | Ask |
//! |---|---|
//! | The step that a line, a function or `end` stands for | [`Run::resolve`] |
//! | A moment whose heap blocks have the types that they have at every other | [`Run::view`] |
//! | The same, knowing which variables have not been written yet | [`Run::view_with_lifetimes`] |
//! | The writes to an object during its lifetime | [`Run::history`] |
//! | When a block was allocated and freed | [`Run::numbered_block`] |
//! | How many blocks there were, and which leaked | [`Run::census`] |
//! | Writes past an array, to a canary or a return address, or to a freed block; blocks freed twice | [`Run::strays`] |

mod bitfields;
mod block_types;
mod blocks;
mod census;
mod code;
mod first_uses;
mod lifetime;
mod panics;
mod strays;
mod suspects;
mod unwritten;
mod when;
mod writes;

use std::cell::OnceCell;
use std::ops::Range;

use memlens_analysis::running::{File, Moment, Program};
use memlens_model::{Module, Process, RunAddress};
pub use memlens_process::replay::{self, Error, Recording};

pub use self::bitfields::changes;
pub use self::census::{Census, Tally};
pub use self::code::Instruction;
pub use self::strays::{Offence, SecondFree, Stray, Strays, Victim};
pub use self::suspects::Suspects;
pub use self::when::{Missed, Resolved, When};
pub use self::writes::{History, Lifetime, Span};

/// A recording, with its program.
pub struct Run<'r, 'a> {
    /// The recording.
    pub recording: &'r Recording,
    /// The files of its modules.
    pub program: &'r Program<'a>,
    modules: &'r [(Range<u64>, Module)],
    code: code::Known,
    block_types: block_types::Known,
    pointers: first_uses::Known,
    landings: OnceCell<foldhash::HashSet<u64>>,
}

impl<'r, 'a> Run<'r, 'a> {
    /// Starts with nothing worked out.
    pub fn new(recording: &'r Recording, program: &'r Program<'a>) -> Result<Self, Error> {
        let (code, block_types, pointers, landings) = Default::default();
        Ok(Self { recording, program, modules: recording.modules()?, code, block_types, pointers, landings })
    }

    /// What a state of the process means.
    pub fn view<'m>(&'m self, state: &'m replay::Moment) -> Moment<'m, 'a> {
        self.view_of(state, state)
    }

    fn view_of<'m>(&'m self, state: &'m replay::Moment, process: &'m dyn Process) -> Moment<'m, 'a> {
        let mut moment = Moment::new(self.program, process);
        moment.set_block_types(block_types::Typist { run: self, state });
        moment.set_masks(|bytes| {
            self.recording.masked(bytes, state.number()).is_ok_and(|found| !found.is_empty())
        });
        moment
    }

    /// The file that has one of the program's own instructions.
    pub fn file_at(&self, pc: RunAddress) -> Option<&'r File<'a>> {
        let holds =
            |module: &&Module| module.range.contains(&pc) && self.recording.is_own_module(&module.path);
        self.program.file(self.modules.iter().map(|(_, module)| module).find(holds)?)
    }
}
