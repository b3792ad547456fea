//! Shows how a C, C++ or Rust program's types and variables become bytes.
//!
//! This is the library behind the `memlens` command. [Open](Program::open) a file that has debug info, and ask
//! for a [layout](Program::layout), its [statics](Program::statics) or a [frame](Program::frame). The answers
//! are those of `memlens … --json`.
//!
//! # A crate that asserts its own layouts
//!
//! A test can open the program that it runs in. rustc describes only the types that code uses, and Cargo's
//! `test` profile has debug info by default.
//!
//! ```no_run
#![doc = include_str!("../examples/own_layouts.rs")]
//! ```

#[doc(hidden)]
pub mod cli;
mod commands;
mod compile;
mod config;
mod files;
mod functions;
#[doc(hidden)]
pub mod fuzzing;
mod input;
mod interrupt;
mod library;
mod linker_script;
mod messages;
mod modules;
mod recorded;
mod sources;
mod statics;
mod stopped;
mod terminal;
mod types;

pub use library::{Base, Error, Field, Frame, Hole, Layout, Program, Slot, Static, Variant};
use messages::complain;
