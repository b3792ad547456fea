//! Loads and stores of general registers, in every encoding.

use super::Arm;
use super::registers::{PC, SP};
use crate::lift::{OPERAND, POINTER};
use crate::{Control, Operand, Operator, Register, Sum};

/// What a load or a store moves.
#[derive(Clone, Copy)]
pub(super) enum Transfer {
    /// A size, and whether the number is signed.
    Load(u32, bool),
    Store(u32),
    /// Two words, with the second register.
    LoadPair(u32),
    StorePair(u32),
}

impl Transfer {
    pub fn plain(loads: bool, size: u32) -> Self {
        if loads { Self::Load(size, false) } else { Self::Store(size) }
    }

    pub fn pair(loads: bool, second: u32) -> Self {
        if loads { Self::LoadPair(second) } else { Self::StorePair(second) }
    }
}

/// What is added to the base.
#[derive(Clone, Copy)]
pub(super) enum Offset {
    Constant(i64),
    /// A register, and how far left it is shifted.
    Index(u32, u32),
    /// Any other value, and whether it is added or subtracted.
    Computed(Operand, bool),
}

impl Offset {
    pub fn constant(bytes: u32, adds: bool) -> Self {
        Self::Constant(if adds { bytes.into() } else { -i64::from(bytes) })
    }
}

/// When the offset is added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Indexing {
    /// For the access alone.
    Offset,
    /// To the base, before the access.
    Before,
    /// To the base, after the access.
    After,
}

impl Indexing {
    /// From the P and W bits.
    pub fn of(before: bool, writes_back: bool) -> Self {
        match (before, writes_back) {
            (true, false) => Self::Offset,
            (true, true) => Self::Before,
            (false, _) => Self::After,
        }
    }
}

impl Arm<'_, '_> {
    pub(super) fn transfer(
        &mut self,
        transfer: Transfer,
        rt: u32,
        rn: u32,
        offset: Offset,
        indexing: Indexing,
    ) {
        let base = if rn == PC { self.literal(0) } else { Sum::at(Register::real(rn), 0) };
        let moved = match offset {
            Offset::Constant(bytes) => base.plus(bytes),
            Offset::Index(rm, shift) => base.indexed(self.source(rm), 1 << shift),
            Offset::Computed(value, adds) => {
                self.lift.compute(OPERAND, Operator::Multiply, value, if adds { 1 } else { -1 });
                base.indexed(OPERAND, 1)
            }
        };
        let mut address = if indexing == Indexing::After { base } else { moved };
        match transfer {
            Transfer::Load(size, signed) => self.load(rt, address, size, signed),
            Transfer::Store(size) => self.store(rt, address, size),
            Transfer::LoadPair(second) => {
                if [address.base, address.index].contains(&Some(Register::real(rt))) {
                    self.lift.address(POINTER, address);
                    address = Sum::at(POINTER, 0);
                }
                self.load(rt, address, 4, false);
                self.load(second, address.plus(4), 4, false);
            }
            Transfer::StorePair(second) => {
                self.store(rt, address, 4);
                self.store(second, address.plus(4), 4);
            }
        }
        match offset {
            _ if indexing == Indexing::Offset || rn == PC => {}
            Offset::Constant(bytes) => self.lift.advance(Register::real(rn), bytes),
            _ => self.lift.address(Register::real(rn), moved),
        }
    }

    /// A transfer at a constant offset that leaves the base alone.
    pub(super) fn transfer_at(&mut self, transfer: Transfer, rt: u32, rn: u32, offset: u32) {
        self.transfer(transfer, rt, rn, Offset::constant(offset, true), Indexing::Offset);
    }

    /// `strex`, which may fail, and says so in `status`.
    pub(super) fn store_exclusive(&mut self, status: u32, rn: u32, offset: u32, size: u32) {
        self.lift.store(Sum::at(Register::real(rn), offset.into()).sized(size), Operand::Unknown);
        self.clobber(status);
    }

    /// `ldm` and `stm`, of which `push` and `pop` are two. `list` has a bit for each register.
    pub(super) fn multiple(
        &mut self,
        loads: bool,
        rn: u32,
        list: u32,
        direction: Direction,
        writes_back: bool,
    ) {
        let (base, bytes) = (self.source(rn), 4 * i64::from(list.count_ones()));
        let (first, step) = direction.span(bytes);
        let loads_base = loads && list >> rn & 1 != 0;
        let mut address = Sum::at(base, first);
        if loads_base && rn != SP {
            self.lift.copy(POINTER, base);
            address.base = Some(POINTER);
        }
        // The stack pointer is loaded last, so that it can be the base of the others.
        for number in
            (0..16).filter(|&number| number != SP).chain([SP]).filter(|number| list >> number & 1 != 0)
        {
            let at = address.plus(4 * i64::from((list & ((1 << number) - 1)).count_ones()));
            if loads { self.load(number, at, 4, false) } else { self.store(number, at, 4) }
        }
        if writes_back && !loads_base {
            self.lift.advance(base, step);
        }
    }

    fn load(&mut self, rt: u32, address: Sum, size: u32, signed: bool) {
        let to = self.destination(rt);
        self.lift.load_extended(to, address.sized(size), signed);
        if rt == PC && address.base == Some(Register::real(SP)) {
            self.lift.control = Control::Return;
        }
    }

    fn store(&mut self, rt: u32, address: Sum, size: u32) {
        self.lift
            .store(address.sized(size), if rt == PC { Operand::Unknown } else { Register::real(rt).into() });
    }
}

/// Which way a transfer of several registers runs from its base.
#[derive(Clone, Copy)]
pub(super) struct Direction {
    pub rises: bool,
    /// Whether it steps before each word, so that the word at the base is left out.
    pub steps_first: bool,
}

impl Direction {
    pub const UP: Self = Self { rises: true, steps_first: false };
    pub const DOWN: Self = Self { rises: false, steps_first: true };

    /// For a transfer of `bytes`, its lowest offset and how far it moves the base.
    pub fn span(self, bytes: i64) -> (i64, i64) {
        let skipped = if self.rises == self.steps_first { 4 } else { 0 };
        if self.rises { (skipped, bytes) } else { (skipped - bytes, -bytes) }
    }
}
