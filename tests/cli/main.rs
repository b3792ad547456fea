//! The `memlens` command, held against what compilers and binutils say.

mod asm;
mod check;
mod demo;
mod diff;
mod explain;
mod film;
mod frame;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod history;
mod layout;
mod map;
mod overview;
mod regions;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod run;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod show;
mod stack;
mod support;
mod view;
