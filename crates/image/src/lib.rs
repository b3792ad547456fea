//! Reads containers into sections, symbols and bytes for memlens.
