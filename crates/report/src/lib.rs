//! The output of memlens, as text, JSON and a web page.
//!
//! Each command has report types that are built from an analysis, and that are its JSON. The text is
//! drawn from the same types, so the two never disagree.

pub mod asm;
pub mod check;
mod common;
pub mod demo;
pub mod diff;
pub mod explain;
pub mod film;
pub mod frame;
pub mod history;
pub mod layout;
pub mod map;
mod output;
mod overview;
pub mod page;
pub mod reorder;
pub mod schema;
pub mod show;
pub mod stack;
pub mod text;
pub mod uses;

pub use common::{Input, Place};
pub use output::{Output, Report, SCHEMA};
pub use overview::Overview;
