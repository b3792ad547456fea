//! Encodes the few instructions that copies need around the program's own, none of which changes a flag.
//!
//! It keeps the [`Mark`] of every address as it goes. Registers go by their words' numbers.

use memlens_isa::movable::Operand;

use super::arena::{Arena, Slot};
use super::{Mark, Phase, Reason};

pub const RAX: u8 = 0;
pub const RCX: u8 = 2;
pub const RSI: u8 = 4;
pub const RDI: u8 = 5;
pub const RSP: u8 = 7;

pub const JMP: u8 = 0xe9;
pub const JRCXZ: u8 = 0xe3;
const INT3: u8 = 0xcc;
pub const NOP: u8 = 0x90;
const FS_PREFIX: u8 = 0x64;

/// How the processor numbers each general register.
const ENCODINGS: [u8; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];

/// An operand in memory.
#[derive(Clone, Copy)]
pub enum Place {
    /// An address in the arena.
    Near(u64),
    /// Its displacement fits 32 signed bits.
    Sum(Operand),
}

impl Place {
    pub fn at(base: u8, displacement: i32) -> Self {
        Self::Sum(Operand { base: Some(base), displacement: displacement as u64, ..Operand::default() })
    }

    /// `base + index * scale + displacement`.
    pub fn sum(base: Option<u8>, index: (u8, u8), displacement: i32) -> Self {
        Self::Sum(Operand {
            base,
            index: Some(index),
            displacement: displacement as u64,
            ..Operand::default()
        })
    }

    /// The same, relative to `fs_base` if `is_thread_local`.
    pub fn local(self, is_thread_local: bool) -> Self {
        match self {
            Self::Sum(operand) => Self::Sum(Operand { is_thread_local, ..operand }),
            near => near,
        }
    }
}

pub struct Assembler {
    pub arena: Arena,
    /// The place of the first byte of `code`.
    pub start: u32,
    pub code: Vec<u8>,
    pub marks: Vec<(u32, Mark)>,
    state: Mark,
}

impl Assembler {
    pub fn new(arena: Arena, start: u32) -> Self {
        let state = Mark { pc: None, borrowed: 0, phase: Phase::Logged };
        Self { arena, start, code: Vec::new(), marks: vec![(start, state)], state }
    }

    pub fn here(&self) -> u32 {
        self.start + self.code.len() as u32
    }

    pub fn slot(&self, slot: Slot) -> Place {
        Place::Near(self.arena.slot(slot))
    }

    /// Says what the program's state is from here on.
    pub fn mark(&mut self, state: Mark) {
        if std::mem::replace(&mut self.state, state) != state {
            let here = self.here();
            self.marks.pop_if(|(place, _)| *place == here);
            self.marks.push((here, state));
        }
    }

    /// Says where the program is from here on, with the same registers borrowed.
    pub fn reach(&mut self, pc: Option<u64>, phase: Phase) {
        self.mark(Mark { pc, phase, ..self.state });
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// An instruction whose ModRM byte has `field`, which is a register's encoding or a part of the opcode.
    pub fn instruction(&mut self, is_wide: bool, opcode: &[u8], field: u8, place: Place) {
        const NONE: u8 = 4;
        let operand = if let Place::Sum(operand) = place { operand } else { Operand::default() };
        let base = operand.base.map(|base| ENCODINGS[usize::from(base)]);
        let (index, scale) =
            operand.index.map_or((NONE, 1), |(index, scale)| (ENCODINGS[usize::from(index)], scale));
        self.code.extend(operand.is_thread_local.then_some(FS_PREFIX));
        let rex = u8::from(is_wide) << 3 | field >> 3 << 2 | index >> 3 << 1 | base.unwrap_or(0) >> 3;
        self.code.extend((rex != 0).then_some(0x40 | rex));
        self.bytes(opcode);
        let (modrm, sib) = ((field & 7) << 3, (scale.ilog2() as u8) << 6 | (index & 7) << 3);
        let displacement = operand.displacement as i32;
        let long = match (place, base) {
            (Place::Near(address), _) => {
                self.code.push(modrm | 5);
                address.wrapping_sub(self.arena.code() + u64::from(self.here()) + 4) as i32
            }
            (_, Some(base)) if i8::try_from(displacement).is_ok() => {
                return self.bytes(&[modrm | 0x44, sib | base & 7, displacement as u8]);
            }
            (_, base) => {
                self.bytes(&base.map_or([modrm | 4, sib | 5], |base| [modrm | 0x84, sib | base & 7]));
                displacement
            }
        };
        self.bytes(&long.to_le_bytes());
    }

    /// Loads 1, 2, 4 or 8 bytes, and zeroes the rest of the register.
    pub fn load(&mut self, register: u8, size: u16, from: Place) {
        let opcode: &[u8] = match size {
            1 => &[0x0f, 0xb6],
            2 => &[0x0f, 0xb7],
            _ => &[0x8b],
        };
        self.instruction(size == 8, opcode, ENCODINGS[usize::from(register)], from);
    }

    pub fn fetch(&mut self, register: u8, slot: Slot) {
        self.load(register, 8, self.slot(slot));
    }

    pub fn keep(&mut self, slot: Slot, register: u8) {
        self.instruction(true, &[0x89], ENCODINGS[usize::from(register)], self.slot(slot));
    }

    pub fn lea(&mut self, register: u8, place: Place) {
        self.instruction(true, &[0x8d], ENCODINGS[usize::from(register)], place);
    }

    /// Puts an operand's address into a register, without `fs_base`.
    pub fn address(&mut self, register: u8, operand: Operand) {
        match (operand.base, operand.index) {
            (None, None) => self.constant(register, operand.displacement),
            _ => self.lea(register, Place::Sum(operand).local(false)),
        }
    }

    pub fn constant(&mut self, register: u8, value: u64) {
        let encoding = ENCODINGS[usize::from(register)];
        self.bytes(&[0x48 | encoding >> 3, 0xb8 | encoding & 7]);
        self.bytes(&value.to_le_bytes());
    }

    pub fn complement(&mut self, register: u8) {
        let encoding = ENCODINGS[usize::from(register)];
        self.bytes(&[0x48 | encoding >> 3, 0xf7, 0xd0 | encoding & 7]);
    }

    pub fn push(&mut self, register: u8) {
        let encoding = ENCODINGS[usize::from(register)];
        self.code.extend((encoding >= 8).then_some(0x41));
        self.code.push(0x50 | encoding & 7);
    }

    pub fn push_from(&mut self, place: Place) {
        self.instruction(false, &[0xff], 6, place);
    }

    pub fn push_number(&mut self, number: u32) {
        self.code.push(0x68);
        self.bytes(&number.to_le_bytes());
    }

    /// Pushes the value that the program has in a register.
    pub fn push_programs(&mut self, register: u8) {
        match self.state.borrowed >> register & 1 {
            0 => self.push(register),
            _ => self.push_from(self.slot(Slot::Register(register))),
        }
    }

    /// Frees a register for the copy's own use.
    pub fn borrow(&mut self, register: u8) {
        if self.state.borrowed >> register & 1 == 0 {
            self.keep(Slot::Register(register), register);
            self.mark(Mark { borrowed: self.state.borrowed | 1 << register, ..self.state });
        }
    }

    /// Gives every borrowed register back.
    pub fn restore(&mut self) {
        self.restore_all_but(0);
    }

    pub fn restore_all_but(&mut self, kept: u16) {
        while self.state.borrowed & !kept != 0 {
            let register = (self.state.borrowed & !kept).trailing_zeros() as u8;
            self.fetch(register, Slot::Register(register));
            self.mark(Mark { borrowed: self.state.borrowed & !(1 << register), ..self.state });
        }
    }

    /// Jumps to a place that is known.
    pub fn jump(&mut self, place: u32) {
        self.bytes(&jump(self.here(), place));
    }

    /// Jumps, or branches with a short branch's `opcode`. Gives the place after it, for [`link`](Self::link).
    pub fn jump_ahead(&mut self, opcode: u8) -> u32 {
        match opcode {
            JMP => self.code.push(JMP),
            // It has no long form.
            JRCXZ => self.bytes(&[JRCXZ, 2, 0xeb, 5, JMP]),
            _ => self.bytes(&[0x0f, opcode + 0x10]),
        }
        self.bytes(&[0; 4]);
        self.here()
    }

    /// Makes the jump that ends at `end` lead to `place`.
    pub fn link(&mut self, end: u32, place: u32) {
        self.code[(end - self.start) as usize - 4..][..4]
            .copy_from_slice(&place.wrapping_sub(end).to_le_bytes());
    }

    /// Stops the thread. The byte after the trap never runs, so a thread that is there has trapped.
    pub fn trap(&mut self, reason: Reason) {
        let state = self.state;
        self.code.push(INT3);
        self.mark(Mark { phase: Phase::Trapped(reason), ..state });
        self.code.push(NOP);
        self.mark(state);
    }

    pub fn trap_unless_rcx_is_zero(&mut self, reason: Reason) {
        self.bytes(&[JRCXZ, 2]);
        self.trap(reason);
    }
}

/// A jump that lies at `from`.
pub fn jump(from: u32, to: u32) -> [u8; 5] {
    let [a, b, c, d] = to.wrapping_sub(from + 5).to_le_bytes();
    [JMP, a, b, c, d]
}
