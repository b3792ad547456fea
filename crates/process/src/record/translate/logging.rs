//! The code that pushes a record onto the log.
//!
//! It borrows the stack pointer, which is the only way to read the flags without changing them or the stack.

use memlens_isa::movable::{Operand, Sets};

use super::arena::Slot;
use super::assembler::{Assembler, Place, RAX, RCX, RDI, RSI, RSP};
use super::{Phase, Reason, Stored, Template};
use crate::format::words::{self, FLAGS, FS_BASE, MXCSR, X87, XMM, YMM_HIGH};

const PUSHFQ: u8 = 0x9c;
const REP_MOVSB: [u8; 2] = [0xf3, 0xa4];

/// Where `fxsave` puts `st0`.
const X87_OFFSET: u64 = 32;

const X87_CONTROL: usize = MXCSR + 1;
const X87_STATUS: usize = MXCSR + 2;

/// A bit for each word of some registers.
pub fn words_of(sets: Sets) -> u128 {
    let pairs = |mask: u16| words::each(mask.into()).fold(0u128, |pairs, number| pairs | 3 << (2 * number));
    let x87 = if sets.x87 { 0xffff << X87 | 3 << X87_CONTROL } else { 0 };
    let single = u128::from(sets.flags) << FLAGS | u128::from(sets.mxcsr) << MXCSR;
    u128::from(sets.general) | single | pairs(sets.low) << XMM | pairs(sets.high) << YMM_HIGH | x87
}

/// Every word that copied code can change.
pub fn all_words() -> u128 {
    let high = if is_x86_feature_detected!("avx") { u16::MAX } else { 0 };
    words_of(Sets { general: u16::MAX, low: u16::MAX, high, flags: true, mxcsr: true, x87: true })
}

/// Whether a store of this size can be logged.
pub fn can_log(store: &Operand) -> bool {
    matches!(store.size % 8, 0 | 1 | 2 | 4)
}

impl Assembler {
    /// Pushes a record. Its store is at `store` as the registers are now, or else at [`Slot::Address`].
    pub fn log(&mut self, number: u32, template: &Template, store: Option<Operand>, pc: Option<u64>) {
        if template.stored != Stored::Nothing {
            self.borrow(RAX);
            match store {
                Some(store) => self.address(RAX, store),
                None => self.fetch(RAX, Slot::Address),
            }
        }
        self.borrow(RSP);
        self.fetch(RSP, Slot::Cursor);
        self.push_number(number);
        if template.next.is_none() {
            self.push_from(self.slot(Slot::Target));
        }
        self.push_words(template.set);
        match template.stored {
            Stored::Nothing => {}
            Stored::Bytes(size) => self.push_bytes(size, template.is_thread_local),
            Stored::Repeated => self.push_elements(),
        }
        self.keep(Slot::Cursor, RSP);
        self.reach(pc, Phase::Logged);
    }

    fn push_words(&mut self, mut set: u128) {
        let (top, scratch) = (Place::at(RSP, 0), self.arena.slot(Slot::Scratch));
        if set >> X87 & 1 != 0 {
            // fxsave
            self.instruction(false, &[0x0f, 0xae], 0, Place::Near(scratch));
        }
        while let Some(word) = set.checked_ilog2().map(|word| word as usize) {
            set &= !(1 << word);
            match word {
                0..FLAGS => self.push_programs(word as u8),
                FLAGS => self.bytes(&[PUSHFQ]),
                FS_BASE..XMM => {
                    // stmxcsr, fnstcw or fnstsw
                    let (opcode, field): (&[u8], _) = match word {
                        X87_CONTROL => (&[0xd9], 7),
                        X87_STATUS => (&[0xdd], 7),
                        _ => (&[0x0f, 0xae], 3),
                    };
                    self.push_number(0);
                    self.instruction(false, opcode, field, top);
                }
                X87..YMM_HIGH => {
                    self.borrow(RCX);
                    let saved = Place::Near(scratch + X87_OFFSET + 8 * (word - X87) as u64);
                    self.load(RCX, if word % 2 == 0 { 8 } else { 2 }, saved);
                    self.push(RCX);
                }
                _ if word % 2 == 1 => self.lea(RSP, Place::at(RSP, -16)),
                // movups
                XMM..X87 => self.instruction(false, &[0x0f, 0x11], (word - XMM) as u8 / 2, top),
                _ => {
                    // vextractf128 [rsp], ymm, 1
                    let number = (word - YMM_HIGH) as u8 / 2;
                    self.bytes(&[
                        0xc4,
                        0xe3 ^ (number >> 3 << 7),
                        0x7d,
                        0x19,
                        (number & 7) << 3 | 4,
                        0x24,
                        1,
                    ]);
                }
            }
        }
    }

    /// Pushes `rax`, and the bytes there.
    fn push_bytes(&mut self, size: u16, is_thread_local: bool) {
        let part = |offset: u16| Place::at(RAX, offset.into()).local(is_thread_local);
        self.push(RAX);
        let (whole, rest) = (size - size % 8, size % 8);
        if rest > 0 {
            let register = if whole == 0 { RAX } else { RCX };
            self.borrow(register);
            self.load(register, rest, part(whole));
            self.push(register);
        }
        (0..whole).step_by(8).rev().for_each(|offset| self.push_from(part(offset)));
    }

    /// Pushes `rax`, `rdi`, and the bytes between them.
    fn push_elements(&mut self) {
        self.push(RAX);
        self.push(RDI);
        [RCX, RSI, RDI].into_iter().for_each(|register| self.borrow(register));
        self.lea(RSI, Place::at(RAX, 0));
        // A difference is the sum with a complement and 1.
        self.complement(RAX);
        self.lea(RCX, Place::sum(Some(RDI), (RAX, 1), 1));
        self.lea(RAX, Place::at(RCX, 0));
        self.complement(RAX);
        self.lea(RSP, Place::sum(Some(RSP), (RAX, 1), 1));
        self.lea(RDI, Place::at(RSP, 0));
        self.bytes(&REP_MOVSB);
    }

    /// Declines a repeated store that goes downward, or has too many elements for the log.
    pub fn check_repeat(&mut self) {
        self.borrow(RCX);
        let count = self.arena.slot(Slot::Register(RCX));
        for (offset, size) in [(2, 2), (4, 4)] {
            self.load(RCX, size, Place::Near(count + offset));
            self.trap_unless_rcx_is_zero(Reason::Declined);
        }
        self.borrow(RSP);
        self.fetch(RSP, Slot::Cursor);
        self.bytes(&[PUSHFQ]);
        // Bits 8 to 10 are the trap, interrupt and direction flags, of which only the second may be set.
        self.load(RCX, 1, Place::at(RSP, 1));
        self.lea(RCX, Place::sum(None, (RCX, 8), 0));
        self.lea(RCX, Place::sum(None, (RCX, 4), -0x40));
        // movzx ecx, cl
        self.bytes(&[0x0f, 0xb6, 0xc9]);
        self.trap_unless_rcx_is_zero(Reason::Declined);
        self.restore();
    }

    /// Stops the thread if the log is full.
    pub fn check_room(&mut self) {
        self.borrow(RCX);
        self.load(RCX, 1, Place::Near(self.arena.slot(Slot::Cursor) + 3));
        self.trap_unless_rcx_is_zero(Reason::LogIsFull);
        self.restore();
    }
}
