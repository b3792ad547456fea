//! Reads containers into sections, symbols and bytes.
//!
//! An [`Image`] is one file. Opening it reads only its headers; sections are inflated and
//! relocated when they are asked for. Every byte is borrowed from a [`Store`].

mod bytes;
mod companion;
mod container;
mod elf;
mod error;
mod foreign;
mod image;
mod inflate;
mod placement;
mod store;

pub use error::{Cause, Error};
pub use image::Image;
pub use store::Store;
