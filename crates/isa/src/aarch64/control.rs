//! Branches, exceptions and system instructions.

use super::registers::{destination, source};
use crate::arm::condition;
use crate::bits::Bits;
use crate::lift::{Lift, VALUE};
use crate::{Condition, Control, Destination, Operand, Register, Sum};

pub(super) fn lift(lift: &mut Lift, bits: Bits) {
    let near = lift.relative(bits.signed(23, 5) * 4);
    lift.control = match bits.get(31, 24) {
        top if top & 0x7c == 0x14 => {
            let far = Destination::Direct(lift.relative(bits.signed(25, 0) * 4));
            if bits.has(31) { Control::Call(far) } else { Control::Jump(far) }
        }
        0x54 => match condition(bits.get(3, 0)) {
            Some(condition) => Control::Branch(condition, near),
            None => Control::Jump(Destination::Direct(near)),
        },
        0x34 | 0x35 | 0xb4 | 0xb5 => {
            lift.compare(source(bits.get(4, 0)), 0, 4 << bits.get(31, 31));
            Control::Branch(if bits.has(24) { Condition::NotEqual } else { Condition::Equal }, near)
        }
        0x36 | 0x37 | 0xb6 | 0xb7 => Control::Branch(Condition::Other, lift.relative(bits.signed(18, 5) * 4)),
        // A call to a supervisor leaves its result in x0.
        0xd4 if bits.get(23, 21) == 0 => return lift.clobber(Register::real(0)),
        0xd5 => return system(lift, bits),
        0xd6 | 0xd7 => {
            let to = Destination::Indirect(destination(bits.get(9, 5)));
            match bits.get(23, 21) {
                0 => Control::Jump(to),
                1 => Control::Call(to),
                _ => Control::Return,
            }
        }
        _ => Control::Stop,
    };
}

fn system(lift: &mut Lift, bits: Bits) {
    const TPIDR_EL0: u32 = 0xde82;
    const SP_EL0: u32 = 0xc208;
    const DC_ZVA: u32 = 0x5ba1;
    let register = bits.get(4, 0);
    match (bits.has(21), bits.get(20, 5)) {
        (true, TPIDR_EL0) => lift.copy(destination(register), Register::THREAD),
        (true, SP_EL0) => lift.copy(destination(register), Register::SYSTEM),
        (true, _) => lift.clobber(destination(register)),
        (false, DC_ZVA) => {
            lift.copy(VALUE, source(register));
            lift.store(Sum::at(VALUE, 0).sized(0), Operand::Constant(0));
        }
        // Signing the return address leaves it the return address, so hints change nothing.
        (false, _) => {}
    }
}
