//! Copies the code that can be reached from one address without a call or a computed jump.
//!
//! That is about one function, so few stops are needed. Some of it may never run, or not be code at all.
//! Each instruction's copy starts with no register borrowed, so any of them can be jumped to.

use std::ops::Range;

use memlens_isa::movable::{Movable, Operand, Target, Way};

use super::arena::{Slot, TABLE_LENGTH};
use super::assembler::{self, Assembler, JMP, JRCXZ, NOP, Place, RAX, RCX, RSP};
use super::logging::{all_words, can_log, words_of};
use super::{Cache, Copies, Key, Kind, Mark, Originals, Phase, Reason, Stored, Template};
use crate::format::MAX_STORE;
use crate::record::observe::memory::LiveMemory;
use crate::record::observe::modules::Modules;

/// How many instructions are copied at a time, and what room that takes at the very most.
const MAX_BATCH: u32 = 1024;
pub const MAX_BATCH_SIZE: u32 = MAX_BATCH * 2048;

/// How many records may be pushed without a look at whether the log is full.
const MAX_UNCHECKED: u32 = 64;

/// What watching a function takes: the stack pointer with its arguments, or with its result.
const ARGUMENTS: u128 = 0b11_1011_0110;
const RESULT: u128 = 1 << RSP | 1 << RAX;

/// The registers that hold a key on its way through the doors.
const AT_DOOR: u16 = 1 << RAX | 1 << RCX;

const ARRIVAL: Template = Template {
    kind: Kind::Arrival,
    next: None,
    set: 0,
    stored: Stored::Nothing,
    is_thread_local: false,
    is_watched: false,
    may_leave: false,
    copy: None,
};

pub struct Translator<'t> {
    copies: &'t mut Copies,
    originals: &'t mut Originals,
    memory: &'t LiveMemory,
    modules: &'t Modules,
    asm: Assembler,
    /// What is still to be copied, as far as `budget` goes.
    wanted: Vec<Key>,
    budget: u32,
    /// The ends of jumps that have yet to be linked.
    jumps: Vec<(u32, Key)>,
    doors: Vec<Key>,
    unchecked: u32,
}

impl<'t> Translator<'t> {
    pub fn new(cache: &'t mut Cache, memory: &'t LiveMemory, modules: &'t Modules) -> Self {
        let Cache { arena, copies, originals } = cache;
        let (asm, (wanted, jumps, doors)) = (Assembler::new(*arena, copies.size), Default::default());
        Self {
            copies,
            originals,
            memory,
            modules,
            asm,
            wanted,
            budget: MAX_BATCH,
            jumps,
            doors,
            unchecked: 0,
        }
    }

    /// Makes sure of a copy for `key` and of a door for `door`, and writes them into the process.
    pub fn translate(mut self, key: Key, door: Option<Key>) {
        if self.copies.size == 0 {
            self.add_routines();
        }
        self.wanted.push(key);
        self.doors.extend(door);
        while let Some(key) = self.wanted.pop().filter(|_| self.budget > 0) {
            if !self.copies.labels.contains_key(&key) && self.originals.contains(key.pc()) {
                self.copy_run(key.pc());
            }
        }
        self.add_doors();
        while let Some((end, key)) = self.jumps.pop() {
            let place = self.copies.labels.get(&key).copied().unwrap_or_else(|| self.stand_in(key));
            self.asm.link(end, place);
        }
        self.memory.write(self.asm.arena.code() + u64::from(self.asm.start), &self.asm.code);
        self.copies.size = self.asm.here();
        self.copies.marks.append(&mut self.asm.marks);
    }

    /// The code that all copies share.
    fn add_routines(&mut self) {
        self.copies.table = vec![0; TABLE_LENGTH];
        self.asm.mark(Mark { pc: None, borrowed: AT_DOOR, phase: Phase::Logged });
        self.asm.trap(Reason::NoDoor);
        self.asm.mark(Mark { pc: None, borrowed: 0, phase: Phase::Logged });
        self.copies.entrance = self.asm.here();
        self.log(Template { kind: Kind::Entrance, set: all_words(), ..ARRIVAL }, None, None);
        self.asm.check_room();
        self.asm.instruction(false, &[0xff], 4, self.asm.slot(Slot::Continuation));
    }

    /// Copies instructions up to a jump.
    fn copy_run(&mut self, mut pc: u64) {
        let is_own = self.modules.is_own(pc);
        self.unchecked = 0;
        loop {
            self.begin(pc);
            let instruction = self.originals.instruction(pc, self.memory);
            let Some(instruction) = instruction.filter(|instruction| can_copy(instruction, is_own)) else {
                return self.asm.trap(Reason::Declined);
            };
            let is_watched = self.modules.stops.is_watched(pc);
            if is_watched && !is_own {
                self.log(Template { next: Some(pc), set: ARGUMENTS, is_watched, ..ARRIVAL }, None, Some(pc));
                self.asm.restore();
            }
            let next = pc + u64::from(instruction.length);
            let template = self.template(&instruction, is_own, is_watched);
            if !self.copy(&instruction, template, pc..next) {
                return;
            }
            pc = next;
            let is_new = self.budget > 0 && !self.copies.labels.contains_key(&Key::new(pc, true));
            if !is_new || self.modules.is_own(pc) != is_own {
                self.check_room();
                return self.jump(JMP, Key::new(pc, is_own));
            } else if self.unchecked >= MAX_UNCHECKED {
                self.check_room();
            }
        }
    }

    fn begin(&mut self, pc: u64) {
        let (key, here) = (Key::new(pc, true), self.asm.here());
        self.budget -= 1;
        self.asm.mark(Mark { pc: Some(pc), borrowed: 0, phase: Phase::Logged });
        self.copies.labels.insert(key, here);
        if let Some(stub) = self.copies.stubs.remove(&key) {
            self.memory.write(self.asm.arena.code() + u64::from(stub), &assembler::jump(stub, here));
        }
    }

    fn template(&self, instruction: &Movable, is_own: bool, is_watched: bool) -> Template {
        let stored = match (instruction.store, instruction.way) {
            (None, _) => Stored::Nothing,
            (Some(_), Way::Repeat) => Stored::Repeated,
            (Some(store), _) => Stored::Bytes(store.size),
        };
        let is_thread_local = instruction.store.is_some_and(|store| store.is_thread_local);
        let (kind, set) = match (is_own, instruction.way) {
            (true, Way::Return(_)) => (Kind::Return, words_of(instruction.sets)),
            (true, _) => (Kind::Step, words_of(instruction.sets)),
            (false, Way::Return(_)) => (Kind::Arrival, RESULT),
            (false, _) => (Kind::Store, 0),
        };
        let is_watched = is_watched && is_own;
        Template { kind, set, stored, is_thread_local, is_watched, copy: instruction.copy, ..ARRIVAL }
    }

    /// Copies an instruction, and says whether the copy goes on to that of the next one.
    fn copy(&mut self, instruction: &Movable, template: Template, at: Range<u64>) -> bool {
        let is_own = matches!(template.kind, Kind::Step | Kind::Return);
        if !matches!(instruction.way, Way::Onward | Way::SystemCall) {
            // Every loop has one of these, and any of them may be all that a loop has.
            self.unchecked += u32::from(is_own || !matches!(instruction.way, Way::Branch(..) | Way::Jump(_)));
            self.check_room();
        }
        match instruction.way {
            Way::Onward | Way::Repeat => {
                self.copy_plain(instruction, template, at);
                return true;
            }
            Way::Branch(opcode, target) if is_own => {
                let taken = self.asm.jump_ahead(opcode);
                self.go(template, at.end);
                self.asm.link(taken, self.asm.here());
                self.go(template, target);
                self.wanted.extend([target, at.end].map(|pc| Key::new(pc, true)));
            }
            Way::Branch(opcode, target) => {
                self.jump(opcode, Key::new(target, false));
                self.wanted.push(Key::new(target, true));
                self.asm.reach(Some(at.end), Phase::Logged);
                return true;
            }
            Way::Jump(Target::Direct(target)) => {
                self.go(template, target);
                self.wanted.push(Key::new(target, true));
            }
            Way::Jump(target) => {
                self.find_target(target);
                self.dispatch(template);
            }
            Way::Call(target) => self.copy_call(template, target, at.end),
            Way::Return(popped) => {
                self.find_target(Target::Memory(TOP_OF_STACK));
                self.asm.lea(RSP, Place::at(RSP, popped as i32));
                self.dispatch(template);
            }
            Way::SystemCall => {
                self.asm.bytes(&instruction.code[..instruction.length.into()]);
                self.asm.reach(Some(at.end), Phase::InKernel);
                self.asm.bytes(&[NOP]);
                self.wanted.push(Key::new(at.end, true));
            }
            Way::Fixed => unreachable!("it has been declined"),
        }
        false
    }

    fn copy_plain(&mut self, instruction: &Movable, template: Template, at: Range<u64>) {
        let is_repeated = instruction.way == Way::Repeat;
        if template.stored == Stored::Repeated {
            self.asm.check_repeat();
        }
        let is_set =
            |register: Option<u8>| register.is_some_and(|each| instruction.sets.general >> each & 1 != 0);
        let moves = |store: &Operand| is_set(store.base) || is_set(store.index.map(|(index, _)| index));
        if let Some(store) = instruction.store.filter(moves) {
            self.asm.borrow(RAX);
            self.asm.address(RAX, store);
            self.asm.keep(Slot::Address, RAX);
            self.asm.restore();
        }
        if let Some(anchor) = instruction.anchor {
            self.asm.borrow(anchor);
            self.asm.constant(anchor, at.end);
        }
        self.asm.reach(Some(at.start), if is_repeated { Phase::Repeating } else { Phase::Logged });
        self.asm.bytes(&instruction.code[..instruction.length.into()]);
        self.finish(template, instruction.store.filter(|store| !moves(store)), Some(at.end));
        self.asm.restore();
        if template.stored == Stored::Repeated {
            self.check_room();
        }
    }

    fn copy_call(&mut self, template: Template, target: Target, back: u64) {
        let is_own = template.kind == Kind::Step;
        let direct = if let Target::Direct(target) = target { Some(target) } else { None };
        if direct.is_none() {
            self.find_target(target);
        }
        self.asm.borrow(RCX);
        self.asm.constant(RCX, back);
        self.asm.push(RCX);
        match direct {
            Some(target) => self.go(template, target),
            None => self.dispatch(template),
        }
        self.wanted.push(Key::new(back, true));
        self.doors.push(Key::new(back, direct.map_or(is_own, |target| self.modules.is_own(target))));
    }

    /// Logs an instruction that has just run, if there is anything to log.
    fn finish(&mut self, template: Template, store: Option<Operand>, next: Option<u64>) {
        if template.kind == Kind::Store && template.stored == Stored::Nothing {
            return self.asm.reach(next, Phase::Logged);
        }
        self.asm.reach(next, Phase::Owing);
        let may_leave = next.is_none_or(|next| template.kind == Kind::Step && !self.modules.is_own(next));
        // Nobody asks where a library's store leads.
        let logged = if template.kind == Kind::Store { Some(0) } else { next };
        self.log(Template { next: logged, may_leave, ..template }, store, next);
    }

    fn log(&mut self, template: Template, store: Option<Operand>, pc: Option<u64>) {
        self.asm.log(self.copies.templates.len() as u32, &template, store, pc);
        self.copies.templates.push(template);
        self.unchecked += 1;
    }

    fn check_room(&mut self) {
        if std::mem::take(&mut self.unchecked) > 0 {
            self.asm.check_room();
        }
    }

    /// Ends a direct jump, branch or call.
    fn go(&mut self, template: Template, target: u64) {
        self.finish(template, Some(TOP_OF_STACK), Some(target));
        self.asm.restore();
        self.jump(JMP, Key::new(target, template.kind == Kind::Step));
    }

    fn jump(&mut self, opcode: u8, key: Key) {
        // Only own code needs to know that a library comes to it.
        let key = if self.modules.is_own(key.pc()) { key } else { Key::new(key.pc(), true) };
        self.jumps.push((self.asm.jump_ahead(opcode), key));
    }

    /// Puts where a computed jump leads into its slot.
    fn find_target(&mut self, target: Target) {
        self.asm.borrow(RAX);
        match target {
            Target::Direct(address) => self.asm.constant(RAX, address),
            Target::Register(register) => self.asm.lea(RAX, Place::at(register, 0)),
            Target::Memory(operand) => {
                self.asm.address(RAX, operand);
                self.asm.load(RAX, 8, Place::at(RAX, 0).local(operand.is_thread_local));
            }
        }
        self.asm.keep(Slot::Target, RAX);
        // A jump beyond the 47 bits of addresses faults before it is taken.
        self.asm.borrow(RCX);
        self.asm.lea(RCX, Place::sum(Some(RAX), (RAX, 1), 0));
        // bswap rcx; movzx ecx, cx; bswap rax; movzx eax, ax
        self.asm.bytes(&[0x48, 0x0f, 0xc9, 0x0f, 0xb7, 0xc9, 0x48, 0x0f, 0xc8, 0x0f, 0xb7, 0xc0]);
        self.asm.lea(RCX, Place::sum(Some(RCX), (RAX, 1), 0));
        self.asm.trap_unless_rcx_is_zero(Reason::Declined);
    }

    /// Ends a computed jump, at the first door of its chain.
    fn dispatch(&mut self, template: Template) {
        self.finish(template, Some(TOP_OF_STACK), None);
        self.asm.restore_all_but(AT_DOOR);
        self.asm.load(RCX, 2, self.asm.slot(Slot::Target));
        self.asm.lea(RAX, Place::Near(self.asm.arena.table()));
        self.asm.load(RCX, 4, Place::sum(Some(RAX), (RCX, 4), 0));
        self.asm.lea(RAX, Place::Near(self.asm.arena.code()));
        self.asm.lea(RCX, Place::sum(Some(RAX), (RCX, 1), 0));
        self.asm.fetch(RAX, Slot::Target);
        if !matches!(template.kind, Kind::Step | Kind::Return) {
            self.asm.complement(RAX);
        }
        // jmp rcx
        self.asm.bytes(&[0xff, 0xe1]);
    }

    fn add_doors(&mut self) {
        /// One write serves entries that are this near.
        const NEAR: usize = 1024;
        let mut changed = Vec::new();
        for key in std::mem::take(&mut self.doors) {
            let chain = key.pc() as usize % TABLE_LENGTH;
            let other = std::mem::replace(&mut self.copies.table[chain], self.asm.here());
            changed.push(chain);
            self.asm.mark(Mark { pc: None, borrowed: AT_DOOR, phase: Phase::Logged });
            self.asm.constant(RCX, key.0.wrapping_neg());
            self.asm.lea(RCX, Place::sum(Some(RCX), (RAX, 1), 0));
            self.asm.bytes(&[JRCXZ, 5]);
            self.asm.jump(other);
            self.asm.restore();
            self.jump(JMP, key);
        }
        changed.sort_unstable();
        for group in changed.chunk_by(|a, b| b - a < NEAR) {
            let entries = &self.copies.table[group[0]..=group[group.len() - 1]];
            let bytes: Vec<_> = entries.iter().flat_map(|entry| entry.to_le_bytes()).collect();
            self.memory.write(self.asm.arena.table() + (group[0] * size_of::<u32>()) as u64, &bytes);
        }
    }

    /// The place to jump to for a key that has no label: a way through the entrance, or a trap.
    fn stand_in(&mut self, key: Key) -> u32 {
        if let Some(stub) = self.copies.stubs.get(&key) {
            return *stub;
        }
        let place = self.asm.here();
        self.asm.mark(Mark { pc: Some(key.pc()), borrowed: 0, phase: Phase::Logged });
        if key.is_from_own() {
            // A jump will take its place.
            self.asm.trap(Reason::Untranslated);
            self.asm.bytes(&[NOP; 3]);
            self.copies.stubs.insert(key, place);
            return place;
        }
        self.asm.borrow(RCX);
        self.asm.constant(RCX, key.pc());
        self.asm.keep(Slot::Target, RCX);
        self.asm.lea(RCX, Place::Near(self.asm.arena.code()));
        // The distance ends this instruction, as it does a jump.
        self.jumps.push((self.asm.here(), Key::new(key.pc(), true)));
        self.asm.keep(Slot::Continuation, RCX);
        self.asm.restore();
        self.asm.jump(self.copies.entrance);
        self.copies.labels.insert(key, place);
        place
    }
}

const TOP_OF_STACK: Operand =
    Operand { base: Some(RSP), index: None, displacement: 0, is_thread_local: false, size: 8 };

/// A step must say exactly what it did, while of a library's stores only the changes count.
fn can_copy(instruction: &Movable, is_own: bool) -> bool {
    let is_exact = !instruction.is_vague
        && instruction.way != Way::SystemCall
        && instruction.store.is_none_or(|store| usize::from(store.size) <= MAX_STORE);
    instruction.way != Way::Fixed && instruction.store.as_ref().is_none_or(can_log) && (is_exact || !is_own)
}
