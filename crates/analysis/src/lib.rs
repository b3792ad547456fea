//! Answers questions about the memlens model: layouts, statics and values.
