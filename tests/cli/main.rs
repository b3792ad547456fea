//! The `memlens` command, held against what compilers and binutils say.

mod frame;
mod layout;
mod map;
mod support;
