//! How deep types may nest, and the stack that following them takes.

/// How many members, bases, typedefs, qualifiers and arrays may lie between a type and its innermost part.
/// Compilers refuse templates that nest half as deep.
pub const MAX_NESTING: usize = 2048;

/// What is said of a type that is past that limit.
pub const TOO_DEEP: &str = "a type contains itself, or types nest more than 2,048 deep";

/// The stack of a thread that reads types, in bytes. They are followed by recursion.
pub const STACK_SIZE: usize = 64 << 20;
