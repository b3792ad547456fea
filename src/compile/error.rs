//! The ways in which compiling can fail.

use std::io;
use std::path::PathBuf;

/// Why there is no output.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The source could not be read.
    #[error("cannot read {}", path.display())]
    Read {
        /// The source.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The temporary folder could not be made or filled.
    #[error("cannot write to a temporary folder")]
    Temporary(#[from] io::Error),
    /// The compiler could not be started.
    #[error("cannot run the compiler `{compiler}` (install it, or name another with --cc)")]
    Start {
        /// The compiler's name.
        compiler: String,
        /// The cause.
        source: io::Error,
    },
    /// The compiler's command is empty, or has an open quote.
    #[error("`{0}` is not a compiler command")]
    Command(String),
    /// No compiler at hand generates code for the target.
    #[error("no compiler for the target {0}: install clang or a cross gcc, or name one with --cc")]
    Target(String),
    /// The compiler that the user named does not generate code for the target.
    #[error(
        "`{compiler}` cannot be told to compile for {target}: name clang or a cross gcc, or leave out --cc"
    )]
    WrongCompiler {
        /// The compiler's name.
        compiler: String,
        /// The target.
        target: String,
    },
    /// A project's `compile_commands.json` is of no use.
    #[error("cannot use {}: {cause}; --no-compile-commands does without it", path.display())]
    Database {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// Cargo gave nothing to read, or too much, as this sentence says.
    #[error("{0}")]
    Project(String),
    /// The compiler refused the source.
    #[error("`{command}` failed:\n{}", diagnostics.trim_end())]
    Rejected {
        /// The compiler and its flags.
        command: String,
        /// What it printed.
        diagnostics: String,
    },
}
