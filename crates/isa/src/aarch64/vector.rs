//! Floating-point and vector instructions: moves are followed, and the rest clobber their result.

use super::registers::{destination, or_sp, source, vector};
use crate::bits::Bits;
use crate::lift::{Lift, VALUE};
use crate::{Operand, RegisterSet, Sum};

pub(super) fn arithmetic(lift: &mut Lift, bits: Bits) {
    let (rd, rn) = (bits.get(4, 0), bits.get(9, 5));
    let is = |mask: u32, pattern: u32| bits.0 & mask == pattern;
    let size = 4 << bits.get(31, 31);
    if is(0x7fbf_fc00, 0x1e26_0000) {
        lift.extend(destination(rd), vector(rn), size, false);
    } else if is(0x7fbf_fc00, 0x1e27_0000) {
        lift.extend(vector(rd), source(rn), size, false);
    } else if is(0xffbf_fc00, 0x1e20_4000) {
        // `fmov`, then `mov`, between vector registers.
        lift.extend(vector(rd), vector(rn), 4 << bits.get(22, 22), false);
    } else if is(0xbfe0_fc00, 0x0ea0_1c00) && rn == bits.get(20, 16) {
        lift.copy(vector(rd), vector(rn));
    } else if is(0x5f20_3c00, 0x1e20_2000) || is(0x5f20_0c00, 0x1e20_0400) {
        // `fcmp` and `fccmp`.
        lift.sets_flags = true;
    } else {
        let converts = is(0x5f20_0000, 0x1e00_0000) || is(0x5f20_fc00, 0x1e20_0000);
        let converts_to_integer = converts && !matches!(bits.get(18, 16), 2 | 3 | 7);
        // `smov` and `umov`.
        let extracts = is(0xbfe0_ec00, 0x0e00_2c00);
        lift.clobber(if converts_to_integer || extracts { destination(rd) } else { vector(rd) });
    }
}

/// SVE and SME, where sizes depend on the processor.
pub(super) fn scalable(lift: &mut Lift, bits: Bits) {
    let rd = bits.get(4, 0);
    lift.sets_flags = true;
    if !bits.has(31) {
        // Only `addvl` and `addpl` write to the stack pointer.
        let general = if bits.0 & 0xffa0_f000 == 0x0420_5000 { or_sp(rd) } else { destination(rd) };
        return lift.clobber(RegisterSet::from_iter([general, vector(rd)]));
    }
    lift.clobber(VALUE);
    let memory = Sum::at(or_sp(bits.get(9, 5)), 0).indexed(VALUE, 1).sized(0);
    // A gather's or a scatter's base may be a vector, so only contiguous forms state theirs.
    let is_contiguous = bits.get(30, 29) == 1 || matches!(bits.get(15, 13), 0 | 2 | 7) && bits.has(29);
    let memory = if is_contiguous { memory } else { Sum::at(VALUE, 0).sized(0) };
    if bits.get(30, 29) == 3 {
        lift.store(memory, Operand::Unknown);
    } else {
        lift.load(VALUE, memory);
        lift.clobber((0..4).map(|index| vector(rd + index)).collect::<RegisterSet>());
    }
}
