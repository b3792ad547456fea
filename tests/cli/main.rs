//! The `memlens` command, held against what compilers and binutils say.

mod layout;
mod map;
mod support;
