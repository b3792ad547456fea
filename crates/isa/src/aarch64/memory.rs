//! Loads and stores.

use super::registers::{destination, or_sp, source, vector};
use crate::bits::Bits;
use crate::lift::{Lift, OPERAND, POINTER, VALUE};
use crate::{MemoryOperand, Operand, Operator, Register, RegisterSet, Sum};

/// What a load or a store moves.
#[derive(Clone, Copy)]
struct Transfer {
    loads: bool,
    is_vector: bool,
    size: u32,
    /// The size of the register over which a loaded sign spreads.
    signed_to: Option<u8>,
}

impl Transfer {
    fn plain(bits: Bits, loads: bool, size: u32) -> Self {
        Self { loads, is_vector: bits.has(26), size, signed_to: None }
    }

    fn run(self, lift: &mut Lift, register: u32, address: Sum) {
        let memory = address.sized(self.size);
        let to = if self.is_vector { vector(register) } else { destination(register) };
        match (self.loads, self.signed_to) {
            (false, _) => lift.store(memory, if self.is_vector { to.into() } else { source(register) }),
            (true, Some(4)) => {
                lift.load_extended(VALUE, memory, true);
                lift.extend(to, VALUE, 4, false);
            }
            (true, signed) => lift.load_extended(to, memory, signed.is_some()),
        }
    }

    fn run_pair(self, lift: &mut Lift, bits: Bits, mut address: Sum) {
        let first = bits.get(4, 0);
        if self.loads && !self.is_vector && address.base == Some(destination(first)) {
            lift.copy(POINTER, destination(first));
            address.base = Some(POINTER);
        }
        self.run(lift, first, address);
        self.run(lift, bits.get(14, 10), address.plus(self.size.into()));
    }
}

pub(super) fn lift(lift: &mut Lift, bits: Bits) {
    let base = or_sp(bits.get(9, 5));
    match bits.get(29, 28) {
        0 if bits.has(26) => structures(lift, bits, base),
        0 => exclusive(lift, bits, base),
        1 if bits.has(24) => ordered_or_tagged(lift, bits, base),
        1 => literal(lift, bits),
        2 => pair(lift, bits, base),
        _ => single(lift, bits, base),
    }
}

fn literal(lift: &mut Lift, bits: Bits) {
    let transfer = match (bits.get(31, 30), bits.has(26)) {
        (3, _) => return,
        (2, false) => Transfer { signed_to: Some(8), ..Transfer::plain(bits, true, 4) },
        (log, _) => Transfer::plain(bits, true, 4 << log),
    };
    transfer.run(lift, bits.get(4, 0), Sum::link(lift.relative(bits.signed(23, 5) * 4).0));
}

fn pair(lift: &mut Lift, bits: Bits, base: Register) {
    let (kind, loads) = (bits.get(31, 30), bits.has(22));
    let (transfer, unit) = match (bits.has(26), kind) {
        (true, _) => (Transfer::plain(bits, loads, 4 << kind), 4 << kind),
        (false, 1) if loads => (Transfer { signed_to: Some(8), ..Transfer::plain(bits, true, 4) }, 4),
        // `stgp` counts in tag granules.
        (false, 1) => (Transfer::plain(bits, false, 8), 16),
        (false, _) => (Transfer::plain(bits, loads, 4 << (kind / 2)), 4 << (kind / 2)),
    };
    let offset = bits.signed(21, 15) * unit;
    transfer.run_pair(lift, bits, Sum::at(base, if bits.get(24, 23) == 1 { 0 } else { offset }));
    if bits.has(23) {
        lift.advance(base, offset);
    }
}

/// The transfer that the `size` and `opc` fields choose; `None` for a prefetch.
fn single_transfer(bits: Bits) -> Option<Transfer> {
    let (size, kind) = (1 << bits.get(31, 30), bits.get(23, 22));
    Some(match kind {
        0 | 1 => Transfer::plain(bits, kind == 1, size),
        _ if bits.has(26) => Transfer::plain(bits, kind == 3, 16),
        _ if size == 8 => return None,
        _ => Transfer { signed_to: Some(if kind == 2 { 8 } else { 4 }), ..Transfer::plain(bits, true, size) },
    })
}

fn single(lift: &mut Lift, bits: Bits, base: Register) {
    let (register, form) = (bits.get(4, 0), bits.get(11, 10));
    match (bits.has(24), bits.has(21), form) {
        (false, true, 0) => return atomic(lift, bits, Sum::at(base, 0).sized(1 << bits.get(31, 30))),
        // `ldraa` and `ldrab`.
        (false, true, 1 | 3) => {
            let offset = bits.gather_signed(&[(22, 22), (20, 12)], 3);
            lift.load(destination(register), Sum::at(base, offset).sized(8));
            return lift.advance(base, if form == 3 { offset } else { 0 });
        }
        _ => {}
    }
    let Some(transfer) = single_transfer(bits) else { return };
    if bits.has(24) {
        transfer.run(lift, register, Sum::at(base, bits.gather(&[(21, 10)], transfer.size.ilog2())));
    } else if bits.has(21) {
        let mut index = destination(bits.get(20, 16));
        if !bits.has(13) || index == VALUE {
            lift.extend(OPERAND, source(bits.get(20, 16)), 4, bits.has(15));
            index = OPERAND;
        }
        let scale = if bits.has(12) { transfer.size as u8 } else { 1 };
        transfer.run(lift, register, Sum::at(base, 0).indexed(index, scale));
    } else {
        let offset = bits.signed(20, 12);
        transfer.run(lift, register, Sum::at(base, if form == 1 { 0 } else { offset }));
        if bits.has(10) {
            lift.advance(base, offset);
        }
    }
}

fn atomic(lift: &mut Lift, bits: Bits, memory: MemoryOperand) {
    let to = destination(bits.get(4, 0));
    match bits.get(15, 12) {
        8 => lift.exchange(to, memory, source(bits.get(20, 16)), false),
        12 => lift.load(to, memory),
        _ => lift.exchange(to, memory, Operand::Unknown, false),
    }
}

fn exclusive(lift: &mut Lift, bits: Bits, base: Register) {
    let (address, status) = (Sum::at(base, 0), bits.get(20, 16));
    let transfer = Transfer::plain(bits, bits.has(22), 1 << bits.get(31, 30));
    match (bits.has(23), bits.has(21)) {
        // `cas`, then `casp`.
        (true, true) => {
            lift.exchange(destination(status), address.sized(transfer.size), Operand::Unknown, false)
        }
        (false, true) if !bits.has(31) => {
            lift.exchange(destination(status), address.sized(transfer.size * 8), Operand::Unknown, false);
            lift.clobber(destination(status | 1));
        }
        // An exclusive store may fail.
        (false, is_pair) if !transfer.loads => {
            lift.store(address.sized(transfer.size << u32::from(is_pair)), Operand::Unknown);
            lift.clobber(destination(status));
        }
        (false, true) => transfer.run_pair(lift, bits, address),
        (_, false) => transfer.run(lift, bits.get(4, 0), address),
    }
}

/// `ldapur` and `stlur`; the instructions that copy and set memory; and those for its tags.
fn ordered_or_tagged(lift: &mut Lift, bits: Bits, base: Register) {
    let register = bits.get(4, 0);
    match (bits.has(21), bits.get(11, 10)) {
        (false, 0) => {
            if let Some(transfer) = single_transfer(bits) {
                transfer.run(lift, register, Sum::at(base, bits.signed(20, 12)));
            }
        }
        (false, 1) => {
            let changed = [register, bits.get(9, 5), bits.get(20, 16)].map(destination);
            if bits.get(23, 22) != 3 {
                lift.load(VALUE, Sum::at(changed[2], 0).sized(0));
            }
            lift.store(Sum::at(changed[0], 0).sized(0), Operand::Unknown);
            lift.clobber(RegisterSet::from_iter(changed));
            lift.sets_flags = true;
        }
        (true, form @ 1..) if bits.get(31, 30) == 3 => {
            let offset = bits.signed(20, 12) * 16;
            if bits.has(22) {
                lift.store(
                    Sum::at(base, if form == 1 { 0 } else { offset }).sized(16 << bits.get(23, 23)),
                    0,
                );
            }
            lift.advance(base, if form == 2 { 0 } else { offset });
        }
        _ => {
            lift.exchange(destination(register), Sum::at(base, 0).sized(0), Operand::Unknown, false);
            lift.clobber(RegisterSet::from_iter([base, destination(bits.get(20, 16)), vector(register)]));
        }
    }
}

/// `ld1` to `ld4` and `st1` to `st4`.
fn structures(lift: &mut Lift, bits: Bits, base: Register) {
    let (count, each) = if bits.has(24) {
        let element = match bits.get(15, 14) {
            2 => 4 << bits.get(10, 10),
            3 => 1 << bits.get(11, 10),
            log => 1 << log,
        };
        (bits.gather(&[(13, 13), (21, 21)], 0) as u32 + 1, element)
    } else {
        let count = match bits.get(15, 12) {
            0 | 2 => 4,
            4 | 6 => 3,
            7 => 1,
            _ => 2,
        };
        (count, 8 << bits.get(30, 30))
    };
    let memory = Sum::at(base, 0).sized(count * each);
    if bits.has(22) {
        lift.load(VALUE, memory);
        lift.clobber((0..count).map(|index| vector(bits.get(4, 0) + index)).collect::<RegisterSet>());
    } else {
        lift.store(memory, Operand::Unknown);
    }
    match bits.get(20, 16) {
        _ if !bits.has(23) => {}
        31 => lift.advance(base, memory.size.into()),
        step => lift.compute(base, Operator::Add, base, source(step)),
    }
}
