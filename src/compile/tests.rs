//! Compiles real sources, and reads the results with LLVM's tools.
