//! What holds in every command.

mod controls;
mod endings;
mod flags;
mod saved_files;
mod words;
