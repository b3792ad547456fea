//! The `memlens` command, held against what compilers and binutils say.

mod asm;
mod cargo;
mod check;
mod damage;
mod debuginfod;
mod demo;
mod diff;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod everywhere;
mod explain;
mod film;
mod formats;
mod frame;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod history;
mod layout;
mod library;
mod manual;
mod map;
mod overview;
mod pops;
mod projects;
mod regions;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod run;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod samples;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod schema;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod show;
mod stack;
mod support;
mod view;
mod windows;
