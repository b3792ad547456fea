//! What the engine keeps of each thread.

use std::io;
use std::ops::Range;

use libc::user_regs_struct;

use crate::format::Call;
use crate::format::words::{self, Words};
use crate::record::observe::allocators::Request;
use crate::record::observe::routines::Underway;
use crate::record::observe::secrets::Secrets;
use crate::record::observe::veil::Veil;
use crate::record::translate::Key;
use crate::tracee::{self, Stop, Tid};
use crate::writer::Writer;

/// Where things are in an `xsave` area.
const MXCSR_OFFSET: usize = 24;
const X87_OFFSET: usize = 32;
const XMM_OFFSET: usize = 160;
const YMM_HIGH_OFFSET: usize = 576;

/// The processor sets this flag at a fault, and no instruction can read it.
const RESUME_FLAG: u64 = 1 << 16;

/// Around how many calls of allocators memory is compared, within one call of a library. Rust's backtrace
/// makes some hundred thousand.
const MAX_COMPARED_CALLS: u64 = 256;

pub struct Thread {
    pub id: Tid,
    /// As of its last stop.
    pub registers: user_regs_struct,
    /// As they were last reported or logged.
    pub words: Words,
    pub veil: Veil,
    /// A stop that has yet to be dealt with.
    pub stop: Option<Stop>,
    /// Whether it is being stepped, with the writer up to date.
    pub is_stepping: bool,
    /// Whether it has run freely since memory was last compared.
    pub has_run: bool,
    /// The signal that it goes on with, or 0.
    pub signal: i32,
    /// Whether it stands at a breakpoint that has done its job.
    pub must_pass: bool,
    pub system_call: Option<SystemCall>,
    /// Its own calls of libraries that have not returned, the innermost last.
    pub calls: Vec<LibraryCall>,
    /// The step that what it does is recorded against.
    pub cause: Option<Call>,
    /// Its outermost call of an allocator.
    pub allocating: Option<Allocating>,
    /// How many calls of allocators it has finished since it left own code.
    pub allocator_calls: u64,
    /// Bytes that it is known to have written since memory was last compared.
    pub written: Vec<Range<u64>>,
    /// The bytes that its last system call may have written, until they have been looked at.
    pub touched: Range<u64>,
    /// The instruction that it stands at, if that has to run where it is.
    pub declined: Option<u64>,
    /// The key that it has found no door for.
    pub door: Option<Key>,
    /// How many sprints it has spent in libraries since it was last in own code or an allocator.
    pub long_runs: usize,
}

#[derive(Clone, Copy)]
pub struct SystemCall {
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

pub struct LibraryCall {
    pub call: Call,
    /// The stack pointer that the library was entered with.
    pub stack: u64,
    pub routine: Option<Underway>,
}

#[derive(Clone, Copy)]
pub struct Allocating {
    pub request: Request,
    pub stack: u64,
    pub return_address: u64,
    /// False for the C library's mappings for its own use.
    pub counts: bool,
}

impl Thread {
    /// A thread that is stopped.
    pub fn new(id: Tid, cause: Option<Call>) -> io::Result<Self> {
        let mut thread = Self {
            id,
            registers: id.registers()?,
            words: [0; _],
            stop: None,
            is_stepping: false,
            has_run: true,
            signal: 0,
            must_pass: false,
            system_call: None,
            calls: Vec::new(),
            cause,
            allocating: None,
            allocator_calls: 0,
            written: Vec::new(),
            veil: Veil::default(),
            touched: 0..0,
            declined: None,
            door: None,
            long_runs: 0,
        };
        thread.read_words(true)?;
        Ok(thread)
    }

    pub fn pc(&self) -> u64 {
        self.registers.rip
    }

    /// Whether the allocator's writes are still told from those of the library that calls it.
    pub fn tells_allocator_apart(&self) -> bool {
        self.allocator_calls < MAX_COMPARED_CALLS
    }

    /// The arguments of the function that it has just entered.
    pub fn arguments(&self) -> [u64; 6] {
        let user_regs_struct { rdi, rsi, rdx, rcx, r8, r9, .. } = self.registers;
        [rdi, rsi, rdx, rcx, r8, r9]
    }

    /// Drops the calls that the stack no longer has, whether they returned or were left by a jump.
    #[inline]
    pub fn forget_returned_calls(&mut self) {
        while self.calls.pop_if(|call| call.stack < self.words[words::RSP]).is_some() {}
    }

    /// Makes it the writer's current thread.
    pub fn report(&mut self, secrets: &mut Secrets, writer: &mut Writer) {
        self.veil.update(u128::MAX, &self.words);
        // Own code may hold a name of the environment, or the program's own text.
        for (word, value) in self.words.iter().enumerate().filter(|_| !self.is_stepping) {
            if let mask @ 1.. = secrets.in_register(*value) {
                self.veil.add(word, mask, *value);
            }
        }
        writer.thread(self.id.0, self.pc(), &self.veil.cover(self.words));
    }

    /// Makes its general registers those of its words.
    pub fn recall_registers(&mut self) {
        tracee::general(&mut self.registers)
            .into_iter()
            .zip(&self.words)
            .for_each(|(register, word)| *register = *word);
    }

    /// Brings `words` up to date, leaving out the vector registers unless asked.
    pub fn read_words(&mut self, with_vectors: bool) -> io::Result<()> {
        let user_regs_struct { eflags, fs_base, gs_base, .. } = self.registers;
        self.words[..words::FLAGS]
            .copy_from_slice(&tracee::general(&mut self.registers).map(|register| *register));
        self.words[words::FLAGS..words::MXCSR].copy_from_slice(&[eflags & !RESUME_FLAG, fs_base, gs_base]);
        if with_vectors {
            let state = self.id.vector_state()?;
            let word = |offset: usize| u64::from_le_bytes(state.as_chunks().0[offset / 8]);
            let control = [word(MXCSR_OFFSET) & 0xffff_ffff, word(0) & 0xffff, word(0) >> 16 & 0xffff];
            self.words[words::MXCSR..words::XMM].copy_from_slice(&control);
            for index in 0..32 {
                self.words[words::XMM + index] = word(XMM_OFFSET + 8 * index);
                self.words[words::YMM_HIGH + index] = word(YMM_HIGH_OFFSET + 8 * index);
            }
            for index in (0..16).step_by(2) {
                self.words[words::X87 + index] = word(X87_OFFSET + 8 * index);
                self.words[words::X87 + index + 1] = word(X87_OFFSET + 8 * index + 8) & 0xffff;
            }
        }
        Ok(())
    }
}
