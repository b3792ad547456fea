//! What a file says of its code, beside the bytes: how to read them, and what the linker has yet to fill in.

use crate::{Address, Name};

/// What the bytes of a section of code are, from some address on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// Instructions of the processor's main set.
    Code,
    /// Thumb instructions.
    Thumb,
    /// Data.
    Data,
}

/// A place in an object's code where the linker will put an address.
#[derive(Clone, Debug)]
pub struct Relocation<'a> {
    /// The field or the instruction that it changes.
    pub address: Address,
    /// The name of its symbol, or of the section that the symbol stands for.
    pub symbol: Name<'a>,
    /// Where that is, if this file defines it.
    pub defined: Option<Address>,
    /// What is added to it, unless the changed bytes hold that.
    pub addend: Option<i64>,
    /// What it wants of the symbol.
    pub wants: Wanted,
    /// How that goes into the code.
    pub form: RelocationForm,
}

/// What a [`Relocation`] wants of its symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wanted {
    /// Its address.
    Address,
    /// The address of a slot in the GOT that holds its address.
    Slot,
    /// The address of the GOT, whatever the symbol.
    Table,
    /// A thread-local's offset.
    ThreadOffset,
    /// The address of a slot in the GOT that leads to a thread-local.
    ThreadSlot,
    /// The address of a slot in the GOT that leads to the file's own block of thread-locals.
    BlockSlot,
    /// A thread-local's offset in that block.
    BlockOffset,
}

/// How a [`Relocation`] changes the code. Numbers have the size given, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationForm {
    /// It stores the address.
    Absolute(u8),
    /// It stores the distance from the field.
    FromPlace(u8),
    /// It stores the distance from the GOT.
    FromTable(u8),
    /// It sets the bits in which the instruction keeps an address, or a part of one.
    Instruction,
    /// Like `Instruction`, with the distance that the instruction at its symbol has the rest of: RISC-V's `%pcrel_lo`.
    LowPart,
    /// It sets the offset of a load from the page where the GOT starts, as AArch64 has with `-fpic`.
    InTablePage,
    /// It stores one byte of the address, counted from the lowest, as Cortex-M0 has with `-mpure-code`.
    Byte(u8),
    /// It is of a kind that is not known here, so nothing is known of the field.
    Unknown,
}
