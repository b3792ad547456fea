//! Records a run.
//!
//! An [`Engine`] runs the program and reports to a [`Writer`]. It asks a [`Guide`] which code is the
//! program's own, because that takes debug info, which this crate does not read.
//!
//! `observe` has what any engine on Linux needs to find out what libraries did, `translate` makes copies of
//! code that log what they do, and `ptrace` runs the program, in those copies or step by step.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) mod observe;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod ptrace;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod translate;

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use memlens_image::Image;
use memlens_model::Address;

use crate::format::Ending;
use crate::writer::Writer;

/// A way to observe a program.
pub trait Engine {
    /// Runs the program to its end, with this process's environment and open files, and records it as far as
    /// the plan allows. It [ends](Writer::end) the recording.
    fn record(&self, plan: &Plan, guide: &mut dyn Guide, writer: &mut Writer) -> Result<Finish, Error>;
}

/// The ways to take steps, which give the same recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// In copies of the code that keep a log, wherever that is possible.
    Fast,
    /// With a stop after each, and with nothing of the recorder's mapped into the process.
    SingleStep,
}

/// An engine for this system.
pub fn engine(pace: Pace) -> Result<&'static dyn Engine, Error> {
    cfg_select! {
        all(target_os = "linux", target_arch = "x86_64") => Ok(match pace {
            Pace::Fast => &ptrace::Tracer { is_fast: true },
            Pace::SingleStep => &ptrace::Tracer { is_fast: false },
        }),
        _ => {
            let _ = pace;
            Err(Error::Unsupported)
        }
    }
}

/// What to run, and how much of it to record.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The executable.
    pub program: PathBuf,
    /// Its arguments, from its own name on.
    pub arguments: Vec<OsString>,
    /// The variables that it gets beside, or in place of, those of this process.
    pub variables: Vec<(OsString, OsString)>,
    /// Recording starts at this arrival, from 1, at any of [`Survey::from`]; or else with the first own code.
    pub from: Option<u64>,
    /// It stops at this arrival since then at any of [`Survey::until`].
    pub until: Option<u64>,
    /// It stops after this many steps.
    pub max_steps: u64,
}

/// Tells an engine about the program's modules.
pub trait Guide {
    /// Looks at a module that is being loaded. Files that it opens through the image's store are embedded.
    /// A refusal, with its reason, ends the run.
    fn survey(&mut self, image: &Image, is_program: bool) -> Result<Survey, String>;

    /// Called when the process stands still at a moment, with the thread that takes the next step. An engine
    /// calls it as often as it cheaply can.
    fn at_moment(&mut self, _moment: u64, _thread: u32) {}

    /// Called before the program may use descriptor 0, 1 or 2. Starting a child, or running on unrecorded,
    /// counts as a use of 2.
    fn before_use_of(&mut self, _descriptor: usize) {}
}

/// The program's own code in one module.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Each own function, or part of one.
    pub own: Vec<Range<Address>>,
    /// Where exceptions and panics enter them.
    pub landing_pads: Vec<Address>,
    /// The own instructions that recording may start at.
    pub from: Vec<Address>,
    /// Those that it may stop at.
    pub until: Vec<Address>,
    /// Their sources, each with its path in the debug info.
    pub sources: Vec<(String, Vec<u8>)>,
}

/// How a run ended.
#[derive(Clone, Copy, Debug)]
pub struct Finish {
    /// How its recording did.
    pub ending: Ending,
    /// The program's exit status, or 128 plus the signal that killed it.
    pub status: u8,
    /// Whether the user asked for an end, as with Ctrl-C, whatever the program made of that.
    pub was_interrupted: bool,
}

/// Why a run could not be recorded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This is not Linux on x86-64.
    #[error("recording needs Linux on x86-64; a recording that was made there opens here")]
    Unsupported,
    /// The system would not start the program.
    #[error("cannot start the program")]
    Start(#[source] io::Error),
    /// The system does not let it be traced, for this reason.
    #[error("ptrace is forbidden: {0}")]
    Forbidden(String),
    /// The guide refused a module, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The recorder got this signal, and killed the program.
    #[error("stopped by signal {0}")]
    Interrupted(u8),
    /// The system refused something else.
    #[error("cannot follow the program")]
    Trace(#[from] io::Error),
}
