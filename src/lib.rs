//! Shows how a C, C++ or Rust program's types and variables become bytes.

pub mod compile;
