//! Reads debug info into the memlens model.
