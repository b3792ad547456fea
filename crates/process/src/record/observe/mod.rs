//! Finds out what code that is not recorded step by step has done to a stopped Linux process.

pub mod allocators;
pub mod capture;
pub mod maps;
pub mod memory;
pub mod modules;
mod outline;
pub mod pages;
pub mod patches;
mod pieces;
pub mod ranges;
pub mod routines;
pub mod secrets;
pub mod veil;
