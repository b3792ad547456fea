//! The output of memlens, as text and JSON.
