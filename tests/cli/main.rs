//! The `memlens` command, held against what compilers and binutils say.

mod diff;
mod explain;
mod frame;
mod layout;
mod map;
mod overview;
mod support;
mod view;
