//! Reads containers into sections, symbols and bytes.
//!
//! An [`Image`] is one file, or an archive of them. Opening it reads only its headers; sections are inflated and
//! relocated when they are asked for. Every byte is borrowed from a [`Store`].

mod archive;
mod bytes;
mod companion;
mod container;
pub mod debuginfod;
mod elf;
mod error;
mod foreign;
mod image;
mod inflate;
mod limits;
mod macho;
mod moves;
mod pe;
mod placement;
mod sizes;
mod store;
mod threads;
mod wasm;

pub use archive::{Member, Members};
pub use companion::{hex, real_path};
pub use error::{Cause, Error};
pub use image::Image;
pub use macho::CompactUnwind;
pub use moves::Moves;
pub use pe::codeview;
pub use store::Store;
