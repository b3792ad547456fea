//! A thread's calls, found by the unwind tables of each module in turn.
//!
//! Each step evaluates the rule for the CFA, reads the registers that were saved, and forgets those that a call
//! need not keep. Where no table covers the code, the walk stops and says why: frame pointers are not guessed at.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use memlens_model::{
    Address, Anchor, Arch, CfaRule, FrameState, Location, Memory, Module, RegisterNumber, Registers, Role,
    RunAddress, Save, ScopeId, SourceLine, StaticPlace,
};

use super::files::innermost_scope;
use super::{File, Moment, Slot, Variable};
use crate::ownership::Owner;

/// More calls than fit on stacks that were not made for the purpose. Past that, each further thread has only a few.
const MAX_ACTIVATIONS: usize = 1 << 20;
const MIN_ACTIVATIONS: usize = 16;

/// A signal frame may lead to any stack, so only their number ends a cycle of them.
const MAX_SIGNAL_FRAMES: usize = 256;

/// One thread's calls, innermost first.
#[derive(Default)]
pub struct Stack {
    /// The calls that have a frame in memory.
    pub activations: Vec<Activation>,
    /// Those, each after the calls that were inlined into it.
    pub frames: Vec<Frame>,
    /// Why the outermost call was not reached, if it was not.
    pub cut: Option<Cut>,
    /// The places in `activations` at which signal frames end. Between two of them the frames rise steadily.
    pub(super) signal_ends: Vec<usize>,
    /// How many of the outermost frames come from an earlier moment.
    pub(super) inherited: usize,
}

/// A call that has not returned.
#[derive(Clone, Debug)]
pub struct Activation {
    /// The instruction that it runs next.
    pub pc: RunAddress,
    /// A byte of the instruction that it is at: for a caller, of the call.
    pub place: RunAddress,
    /// What is known of its registers.
    pub registers: Registers,
    /// Its stack pointer.
    pub stack_pointer: Option<RunAddress>,
    /// Its caller's stack pointer, where its frame ends.
    pub cfa: Option<RunAddress>,
    /// Where its return address is kept.
    pub return_slot: Option<RunAddress>,
    /// Where it keeps its caller's registers.
    pub saves: Vec<(RegisterNumber, RunAddress)>,
    /// Whether the kernel made this frame to run a signal handler.
    pub is_signal: bool,
    /// Its places in [`Stack::frames`].
    pub frames: Range<usize>,
}

/// A call as the source has it, inlined or not.
pub struct Frame {
    /// Its place in [`Stack::activations`].
    pub activation: usize,
    /// The function, if it has a name.
    pub function: Option<String>,
    /// The line that it is at.
    pub line: Option<SourceLine>,
    /// Whether it was inlined into the next frame.
    pub is_inlined: bool,
    /// The innermost scope that it is in, if it has debug info.
    pub scope: Option<ScopeId>,
    pub(super) variables: OnceCell<Vec<Variable>>,
    pub(super) slots: OnceCell<Rc<[Slot]>>,
    /// The bytes that were read to find those, and to find its caller.
    pub(super) read: RefCell<Vec<Range<RunAddress>>>,
    is_own: OnceCell<bool>,
}

/// A frame of some thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameId {
    /// The thread's place in the snapshot.
    pub thread: usize,
    /// The frame's place in [`Stack::frames`].
    pub frame: usize,
}

/// Why a stack is not followed further.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The file of this module cannot be read.
    MissingFile(String),
    /// No unwind table describes the code.
    NoTable,
    /// The return address is this, which is not in any code.
    NotCode(RunAddress),
    /// The bytes or registers that lead on are unknown.
    Unreadable,
    /// The next frame would not lie above this one.
    Tangled,
    /// The threads have more calls than are followed.
    TooDeep,
}

/// What holds before one instruction.
struct Rules {
    cfa: CfaRule,
    return_register: RegisterNumber,
    is_signal: bool,
    saves: Vec<Save>,
}

/// A call, as those rules refer to it.
struct Leaving<'l, 'm, 'a> {
    moment: &'l Moment<'m, 'a>,
    call: &'l Activation,
    cfa: Option<RunAddress>,
    return_register: RegisterNumber,
}

impl Leaving<'_, '_, '_> {
    fn evaluate(&self, register: Option<RegisterNumber>) -> Option<RunAddress> {
        let file = self.moment.file_at(self.call.place)?;
        file.functions.unwind_rule(file.module.at_link_time(self.call.place), register, self).map(RunAddress)
    }

    /// Where in memory a register of the caller's is, if anywhere, and its value.
    fn recover(&self, save: &Save) -> (Option<RunAddress>, Option<u128>) {
        let anchored = |anchor, offset| Some(RunAddress(self.anchor(anchor)?).moved(offset));
        let (found, in_memory) = match save.location {
            Some(Location::Register(other)) => return (None, self.call.registers.get(other)),
            Some(Location::Memory(anchor, offset)) => (anchored(anchor, offset), true),
            Some(Location::Value(anchor, offset)) => (anchored(anchor, offset), false),
            Some(Location::Expression { in_memory, .. }) => (self.evaluate(Some(save.register)), in_memory),
            _ => (None, false),
        };
        let slot = found.filter(|_| in_memory);
        (slot, slot.map_or(found, |slot| self.moment.word(slot)).map(|value| value.0.into()))
    }
}

impl Memory for Leaving<'_, '_, '_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.moment.read(address, buffer)
    }
}

impl FrameState for Leaving<'_, '_, '_> {
    fn anchor(&self, anchor: Anchor) -> Option<u64> {
        match anchor {
            Anchor::Register(register) => self.register(register).map(|value| value as u64),
            Anchor::Cfa => self.cfa.map(|cfa| cfa.0),
            Anchor::FrameBase | Anchor::Aligned => None,
        }
    }

    fn register(&self, register: RegisterNumber) -> Option<u128> {
        // On x86 the return address has the number of the instruction pointer.
        let is_pc = register == self.return_register && self.moment.program.machine.link_register.is_none();
        if is_pc { Some(self.call.pc.0.into()) } else { self.call.registers.get(register) }
    }

    fn place(&self, _: StaticPlace) -> Option<u64> {
        None
    }
}

impl Moment<'_, '_> {
    /// The calls of the thread at a place in the snapshot.
    pub fn stack(&self, thread: usize) -> &Stack {
        self.stacks[thread].get_or_init(|| self.unwind(thread))
    }

    /// One frame.
    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.stack(id.thread).frames[id.frame]
    }

    /// The call whose memory and registers a frame has.
    pub fn activation(&self, id: FrameId) -> &Activation {
        &self.stack(id.thread).activations[self.frame(id).activation]
    }

    /// Each frame of a thread.
    pub fn frames(&self, thread: usize) -> impl Iterator<Item = FrameId> + use<> {
        (0..self.stack(thread).frames.len()).map(move |frame| FrameId { thread, frame })
    }

    /// Whether a frame's source is the user's, rather than a system library's or the language's.
    pub fn is_own(&self, id: FrameId) -> bool {
        let is_system = |module: &Module| {
            ["/lib/", "/lib64/", "/usr/lib"].iter().any(|root| module.path.starts_with(root))
        };
        *self.frame(id).is_own.get_or_init(|| {
            let module = self.module_at(self.activation(id).place);
            (module == self.snapshot.modules.first() || !module.is_some_and(is_system))
                && self
                    .frame(id)
                    .line
                    .as_ref()
                    .is_some_and(|line| Owner::of_file(&line.file) != Owner::Standard)
        })
    }

    pub(crate) fn stack_register(&self) -> RegisterNumber {
        let machine = self.program.machine;
        RegisterNumber(machine.dwarf_number(machine.stack_pointer).unwrap_or_default())
    }

    fn unwind(&self, thread: usize) -> Stack {
        let thread = &self.snapshot.threads[thread];
        let (mut stack, mut legacy) = (Stack::default(), self.take_legacy(thread));
        let mut next = Some(self.enter(thread.pc, thread.registers.clone(), false));
        let room = MAX_ACTIVATIONS.saturating_sub(self.unwound.get()).max(MIN_ACTIVATIONS);
        while let Some(mut call) = next.take() {
            let known = legacy.as_ref().filter(|_| stack.signal_ends.is_empty());
            if let Some(place) = known.and_then(|legacy| legacy.find(&call, room - stack.activations.len()))
                && let Some(legacy) = legacy.take()
            {
                stack = legacy.complete(place, stack);
                break;
            }
            let (caller, grounds) = self.with_grounds(|| self.leave(&mut call));
            match caller {
                Ok(Some(_)) if stack.activations.len() + 1 >= room => stack.cut = Some(Cut::TooDeep),
                Ok(_) if stack.signal_ends.len() >= MAX_SIGNAL_FRAMES => stack.cut = Some(Cut::Tangled),
                Ok(caller) => next = caller,
                Err(cut) => stack.cut = Some(cut),
            }
            stack.signal_ends.extend(call.is_signal.then_some(stack.activations.len() + 1));
            let first = stack.frames.len();
            self.add_frames(&call, stack.activations.len(), &mut stack.frames);
            stack.frames[first].read = Vec::from_iter(grounds.read.iter()).into();
            stack.activations.push(Activation { frames: first..stack.frames.len(), ..call });
        }
        self.unwound.update(|count| count + stack.activations.len());
        stack
    }

    fn enter(&self, pc: RunAddress, registers: Registers, is_caller: bool) -> Activation {
        Activation {
            pc,
            // A call may be the last instruction of its function.
            place: pc.moved(-i64::from(is_caller)),
            stack_pointer: registers.address(self.stack_register()),
            registers,
            cfa: None,
            return_slot: None,
            saves: Vec::new(),
            is_signal: false,
            frames: 0..0,
        }
    }

    /// Finds a call's frame, and its caller unless it is the outermost.
    fn leave(&self, call: &mut Activation) -> Result<Option<Activation>, Cut> {
        let machine = self.program.machine;
        let Rules { cfa: rule, return_register, is_signal, saves } = self.rules(call)?;
        let mut state = Leaving { moment: self, call, cfa: None, return_register };
        let register = |number| call.registers.address(number).ok_or(Cut::Unreadable);
        let cfa = match rule {
            CfaRule::Offset(base, offset) => register(base)?.moved(offset),
            CfaRule::Stored(base, offset) => {
                self.word(register(base)?.moved(offset)).ok_or(Cut::Unreadable)?
            }
            CfaRule::Unknown => state.evaluate(None).ok_or(Cut::NoTable)?,
        };
        state.cfa = Some(cfa);
        let is_kept = |(number, _): &(RegisterNumber, u128)| {
            machine.register_of_dwarf(number.0).is_some_and(|each| machine.preserved.contains(each))
        };
        let mut registers: Registers = call.registers.iter().filter(is_kept).collect();
        registers.set(self.stack_register(), cfa.0.into());
        let (mut saved, mut returns) = (Vec::new(), None);
        for save in saves {
            let (slot, value) = state.recover(&save);
            if save.register == return_register {
                returns = Some((save.location, slot, value.map(|value| RunAddress(value as u64))));
                continue;
            }
            saved.extend(slot.map(|slot| (save.register, slot)));
            match value {
                Some(value) => registers.set(save.register, value),
                None => registers.forget(save.register),
            }
        }
        let linked = machine.link_register.and_then(|_| call.registers.address(return_register));
        let (kept, return_slot, returns_to) = returns.unwrap_or((None, None, linked));
        // AArch64's vDSO calls a frame a signal's, but describes it as a call's.
        call.is_signal = is_signal && !matches!(kept, Some(Location::Memory(Anchor::Cfa, _)));
        // The CFA of `longjmp` is its buffer, and the stack pointer has a rule of its own.
        let end = if call.is_signal {
            cfa
        } else {
            registers.address(self.stack_register()).ok_or(Cut::Unreadable)?
        };
        (call.cfa, call.saves, call.return_slot) = (Some(end), saved, return_slot);
        let pc = match returns_to {
            None if kept.is_some() => return Err(Cut::Unreadable),
            None | Some(RunAddress(0)) if !call.is_signal => return Ok(None),
            pc => self.without_signature(pc.unwrap_or_default()),
        };
        // What keeps its return address in a register may have no frame at all.
        let is_frameless = call.pc == call.place && machine.link_register.is_some()
            || matches!(kept, Some(Location::Register(_))) && pc != call.pc;
        if !call.is_signal && call.stack_pointer.is_none_or(|own| end < own || end == own && !is_frameless) {
            call.cfa = None;
            return Err(Cut::Tangled);
        } else if !call.is_signal && !self.is_code(pc) {
            return Err(Cut::NotCode(pc));
        }
        Ok(Some(self.enter(pc, registers, !call.is_signal)))
    }

    /// A return address without the signature that AArch64 may put in the bits that no address uses.
    pub fn without_signature(&self, address: RunAddress) -> RunAddress {
        let highest = self.snapshot.regions.last().filter(|_| self.snapshot.target.arch == Arch::Aarch64);
        let unused = highest.map_or(0, |region| region.range.end.0.saturating_sub(1).leading_zeros());
        let plain = RunAddress(address.0 & u64::MAX.unbounded_shr(unused));
        if plain != address && self.is_code(plain) { plain } else { address }
    }

    /// Whether the bytes at an address may be run.
    pub fn is_code(&self, address: RunAddress) -> bool {
        match self.region_at(address).and_then(|region| region.permissions) {
            Some(permissions) => permissions.execute,
            None => self.module_at(address).is_some(),
        }
    }

    fn rules(&self, call: &Activation) -> Result<Rules, Cut> {
        let Some(module) = self.module_at(call.place) else {
            // A call through a wild pointer faults before anything else has happened.
            return if call.pc == call.place && !self.is_code(call.pc) {
                Ok(self.rules_at_entry(0))
            } else {
                Err(Cut::NoTable)
            };
        };
        let file = self.program.file(module).ok_or_else(|| Cut::MissingFile(module.path.clone()))?;
        let address = module.at_link_time(call.place);
        let table = file.unwinding(address);
        match table.as_deref().and_then(|table| Some((table.cfa_at(address)?, table))) {
            None | Some((CfaRule::Unknown, _)) if let Some(pushed) = self.pushed_by_stub(file, address) => {
                Ok(self.rules_at_entry(pushed))
            }
            Some((cfa, table)) => Ok(Rules {
                cfa,
                return_register: table.return_address,
                is_signal: table.is_signal,
                saves: table.saves.iter().filter(|save| save.during.contains(&address)).cloned().collect(),
            }),
            None => Err(Cut::NoTable),
        }
    }

    /// How many bytes a stub in the PLT has pushed. On x86 it pushes its number 11 bytes in, on its first call.
    fn pushed_by_stub(&self, file: &File, address: Address) -> Option<u64> {
        let (_, section) = file
            .functions
            .code
            .memory
            .section_at(address)
            .filter(|(_, section)| section.role == Role::Stubs)?;
        let is_lazy = section.name == ".plt" && self.program.machine.link_register.is_none();
        Some(if is_lazy && address.0 % 16 >= 11 { self.word_size() } else { 0 })
    }

    fn rules_at_entry(&self, pushed: u64) -> Rules {
        let machine = self.program.machine;
        let rule = CfaRule::Offset(self.stack_register(), machine.entry_depth() + pushed as i64);
        let on_stack = if self.snapshot.target.arch == Arch::I386 { 8 } else { 16 };
        let register = RegisterNumber(
            machine.link_register.and_then(|link| machine.dwarf_number(link)).unwrap_or(on_stack),
        );
        let save = Save {
            register,
            during: Address(0)..Address(0),
            location: Some(Location::Memory(Anchor::Cfa, -machine.entry_depth())),
        };
        let saves = machine.link_register.is_none().then_some(save).into_iter().collect();
        Rules { cfa: rule, return_register: register, is_signal: false, saves }
    }

    fn add_frames(&self, call: &Activation, activation: usize, frames: &mut Vec<Frame>) {
        let mut add = |function, line, scope, is_inlined| {
            let (variables, slots, read, is_own) = Default::default();
            frames.push(Frame {
                activation,
                function,
                line,
                is_inlined,
                scope,
                variables,
                slots,
                read,
                is_own,
            });
        };
        let Some(file) = self.file_at(call.place).filter(|_| !call.is_signal) else {
            return add(None, None, None, false);
        };
        let (routine, address) = (file.routine(call.place), file.module.at_link_time(call.place));
        let mut line = routine.and_then(|routine| routine.line(address));
        let mut scope = None;
        if let Some(body) =
            routine.and_then(|routine| file.body(routine)).filter(|body| !body.scopes.is_empty())
        {
            let innermost = innermost_scope(body, address);
            scope = Some(innermost);
            for (_, around) in body.outwards(innermost) {
                if let Some(inlined) = &around.inlined {
                    add(file.inlined_name(inlined.callee), line, scope, true);
                    (line, scope) = (inlined.line.clone(), around.parent);
                }
            }
        }
        add(file.code_name(call.place).map(|(name, _)| name), line, scope, false);
    }
}
