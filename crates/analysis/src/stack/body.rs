//! What one function's code says of the stack, and where its calls and jumps go. `exits` adds the other ways out.

use std::ops::Range;
use std::sync::Arc;

use memlens_isa::{Control, Destination, Program};
use memlens_model::{Address, Arch, BinaryKind, Role};

use super::Gap;
use super::arrays::Item;
use super::callees::{Callees, Tables};
use super::levels::Levels;
use super::rivals::{Caller, Rivals};
use crate::flow::{Analyser, Flow, Load, Node, Reach, Value};
use crate::functions::{Analysed, Functions, Listed, Reader, Route};
use crate::names;
use crate::operands::{Globals, Namer};

/// The DWARF number of t0, through which RISC-V's outlined fragments return.
const RISCV_SECOND_LINK: u16 = 5;

/// Where control goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key<'f> {
    Code(Address),
    /// A compiler's helper, such as a retpoline thunk. Where it leads is its caller's business.
    Routine(Address),
    /// The symbol of another file.
    Import(&'f str),
}

impl<'f> Key<'f> {
    /// What a call to an address runs, if that is code of which something is known.
    pub fn of(functions: &'f Functions, item: Item<'f>) -> Option<Self> {
        let code = &functions.code;
        let address = match item {
            Item::Import(symbol) => return Some(Self::Import(symbol)),
            Item::Number(number) => crate::abi::code_address(code.binary.target, Address(number)),
        };
        match code.memory.section_at(address).map(|(_, section)| section) {
            Some(section) if section.role != Role::Stubs => (section.permissions.execute
                || functions.at(address).is_some())
            .then_some(Self::Code(address)),
            section => {
                let named =
                    code.name(address).filter(|named| section.is_none() || named.route == Route::Stub)?;
                Some(named.defined.map_or(Self::Import(named.symbol), Self::Code))
            }
        }
    }

    pub fn address(self) -> Option<Address> {
        match self {
            Self::Code(address) | Self::Routine(address) => Some(address),
            Self::Import(_) => None,
        }
    }
}

/// A call, with the bytes in use above the callee's frame.
pub(super) enum Call<'f> {
    One { to: Key<'f>, bytes: u64, table: Option<Address> },
    Each { callees: Arc<Callees<'f>>, bytes: u64 },
}

/// A call through the slot at `offset` of the vtable of a class, or of one derived from it.
pub(super) struct VirtualCall {
    pub class: String,
    pub offset: u64,
    pub at: Address,
    pub bytes: u64,
}

#[derive(Default)]
pub(super) struct Body<'f> {
    pub frame: u64,
    pub gaps: Vec<Gap>,
    pub calls: Vec<Call<'f>>,
    /// For each call with an unchecked index, it as a gap, and the further calls that it may be.
    pub doubtful: Vec<(Gap, Call<'f>)>,
    pub virtual_calls: Vec<VirtualCall>,
    pub starts: Vec<Address>,
    pub uses_floats: bool,
}

impl<'f> Body<'f> {
    /// Reads the code at `key`, which `function` holds. Virtual calls are looked for if there are `globals`.
    pub fn read<'a>(
        reader: &Reader<'f, 'a>,
        (rivals, tables): (&Rivals<'_, 'a>, &Tables<'f>),
        globals: Option<&Globals<'a>>,
        key: Key<'f>,
        function: Option<&'f Listed>,
    ) -> Self {
        let lacking = |gap| Self { gaps: vec![gap], ..Self::default() };
        let Some(entry) = key.address() else { return lacking(Gap::Import) };
        let analysed = function.and_then(|function| Some((function, entered_at(reader, function, entry)?)));
        let Some((function, analysed)) = analysed else { return lacking(Gap::Undecodable(entry)) };
        let (flow, is_whole) = (&analysed.flow, entry == function.code.start);
        let counts =
            |index| flow.reach(index) == Reach::Entry || is_whole && flow.reach(index) != Reach::Never;
        let binary = reader.functions.code.binary;
        let uses_red_zone = binary.target.arch == Arch::X86_64 && binary.kind != BinaryKind::Kernel;
        let red_zone = if uses_red_zone { flow.machine().red_zone.into() } else { 0 };
        let levels = Levels::new(flow, &analysed.around, red_zone, counts);
        if matches!(key, Key::Routine(_)) {
            let inner = flow.calls().iter().filter(|call| !call.is_tail && counts(call.instruction));
            let pushed = inner.map(|_| flow.machine().entry_depth().unsigned_abs()).max().unwrap_or(0);
            return Self { frame: levels.frame.saturating_add(pushed), ..Self::default() };
        }
        let functions = reader.functions;
        let has_funclets = analysed.around.has_funclets();
        // A funclet's stack pointer is not known, but does not move the function's own.
        let is_dynamic = if has_funclets { flow.frame(&analysed.around).dynamic } else { levels.dynamic };
        let gaps = [has_funclets.then_some(Gap::Funclets), is_dynamic.then_some(Gap::Dynamic)];
        let body =
            Self { frame: levels.frame, gaps: gaps.into_iter().flatten().collect(), ..Self::default() };
        let caller = Caller { rivals, reader, function, flow };
        let mut scan =
            Scan { functions, caller: &caller, tables, flow, levels, body, through_objects: Vec::new() };
        scan.transfers(counts);
        (0..flow.instructions().len()).filter(|&index| counts(index)).for_each(|index| scan.inspect(index));
        if let Some(globals) = globals.filter(|_| is_whole && !scan.through_objects.is_empty()) {
            scan.find_virtual_calls(reader, globals, function);
        }
        scan.body
    }
}

/// The function that starts at an address, or with no more than padding or a few instructions between.
pub(super) fn function_after<'f>(functions: &'f Functions, address: Address) -> Option<&'f Listed> {
    let all = functions.all();
    let next = all.get(all.partition_point(|function| function.code.start < address));
    next.filter(|next| next.code.start.0 - address.0 < 64)
}

/// Follows a function from any of its instructions, or from those just before it.
fn entered_at<'f, 'a>(
    reader: &Reader<'f, 'a>,
    function: &Listed,
    entry: Address,
) -> Option<Analysed<'f, 'a>> {
    let mut analysed = reader.analyse_code(function)?;
    if entry != function.code.start {
        let (holder, others): (Vec<Range<_>>, _) =
            analysed.heading.ranges.iter().cloned().partition(|range| range.contains(&entry));
        let pieces = match holder.first() {
            Some(holder) => vec![entry..holder.end, holder.start..entry],
            None => Vec::from_iter(std::iter::once(entry..function.code.start)),
        };
        let ranges = [pieces, others].concat();
        analysed.flow =
            Analyser::new(reader.functions.code.binary.target)?.wary().analyse(&ranges, &analysed.around);
    }
    analysed.flow.instruction_at(entry).map(|_| analysed)
}

pub(super) struct Scan<'s, 'f, 'a> {
    pub functions: &'f Functions<'a>,
    caller: &'s Caller<'s, 'f, 'a>,
    tables: &'s Tables<'f>,
    pub flow: &'s Flow,
    pub levels: Levels,
    pub body: Body<'f>,
    /// The unresolved calls that have the shape of virtual ones, each with its first load and its slot.
    through_objects: Vec<(Gap, Load, u64)>,
}

impl<'f, 'a> Scan<'_, 'f, 'a> {
    /// The calls, and the jumps that may leave.
    fn transfers(&mut self, counts: impl Fn(usize) -> bool) {
        let (flow, code) = (self.flow, &self.functions.code);
        for routine in flow.routines().iter().filter(|routine| counts(routine.instruction)) {
            // The profiler's hooks keep every register, but are functions like any other.
            if matches!(code.name_at(routine.address), Some(b"__fentry__" | b"__gnu_mcount_nc")) {
                self.follow(routine.instruction, Value::number(routine.address.0 as i64), routine.is_tail);
            // An object leaves the others to the linker, and they are known to use next to nothing.
            } else if self.functions.at(routine.address).is_some() {
                let bytes = self.levels.above_callee(flow, routine.instruction, routine.is_tail);
                self.body.calls.push(Call::One { to: Key::Routine(routine.address), bytes, table: None });
            }
        }
        let calls = || flow.calls().iter().filter(|call| counts(call.instruction));
        let is_direct = |instruction: usize| {
            !matches!(
                flow.instructions()[instruction].control,
                Control::Call(Destination::Indirect(_)) | Control::Jump(Destination::Indirect(_))
            )
        };
        // clang's outlined fragments may set any register, so nothing is known of what those hold.
        let is_outlined = |target| {
            let name = flow.values().address(target).and_then(|callee| code.name_at(callee));
            name.is_some_and(|name| name.starts_with(b"OUTLINED_FUNCTION_"))
        };
        let is_blind = calls().any(|call| !is_direct(call.instruction))
            && calls().any(|call| !call.is_tail && is_outlined(call.target));
        let second_link = flow.machine().register_of_dwarf(RISCV_SECOND_LINK);
        let second_link = second_link.filter(|_| code.binary.target.arch == Arch::RiscV).map(Value::at_entry);
        for call in calls() {
            if is_blind && !is_direct(call.instruction) {
                self.unresolved(call.instruction, call.is_tail);
            } else if call.is_tail && Some(call.target) == second_link {
                self.leave(call.instruction);
            } else if !self.follow(call.instruction, call.target, call.is_tail) {
                let gap = self.unresolved(call.instruction, call.is_tail);
                self.through_objects.extend(self.slot_of(call.target).map(|(load, slot)| (gap, load, slot)));
            }
        }
        for &(jump, target) in flow.indirect_jumps() {
            let has_cases = counts(jump) && !flow.cases(jump).is_empty();
            if has_cases && !self.follow(jump, target, true) && !flow.is_switch(jump, target) {
                self.unresolved(jump, true);
            }
        }
    }

    /// Adds a call to each place that `target` can be. Returns whether those are all known.
    pub fn follow(&mut self, instruction: usize, target: Value, is_tail: bool) -> bool {
        let flow = self.flow;
        let Some(callees) = self.tables.callees(self.caller, target) else { return false };
        let bytes = self.levels.above_callee(flow, instruction, is_tail);
        let is_switch = !flow.cases(instruction).is_empty();
        if is_switch {
            for &(to, table) in &callees.targets {
                if !matches!(to, Key::Code(case) if self.is_case(instruction, case)) {
                    self.note_thread(instruction, to);
                    self.body.calls.push(Call::One { to, bytes, table });
                }
            }
        } else {
            callees.starters.iter().for_each(|&to| self.note_thread(instruction, to));
            self.body.calls.push(Call::Each { callees: Arc::clone(&callees), bytes });
        }
        let is_settled = || callees.is_partial || is_switch && flow.is_switch(instruction, target);
        let Some(guessed) = callees.guessed.as_ref().filter(|_| !is_settled()) else {
            return !callees.is_partial;
        };
        let Some(callees) = self.tables.rivals(self.caller, target, guessed) else { return false };
        let gap = Gap::Unresolved { at: flow.instructions()[instruction].address, bytes };
        self.body.doubtful.push((gap, Call::Each { callees, bytes }));
        true
    }

    /// clang points the cases that cannot happen at the function's end.
    fn is_case(&self, jump: usize, address: Address) -> bool {
        let flow = self.flow;
        flow.instruction_at(address).is_some_and(|case| flow.cases(jump).binary_search(&case).is_ok())
            || flow.instructions().last().is_some_and(|last| last.end() == address)
                && self.functions.at(address).is_none()
    }

    pub fn unresolved(&mut self, instruction: usize, is_tail: bool) -> Gap {
        let bytes = self.levels.above_callee(self.flow, instruction, is_tail);
        let gap = Gap::Unresolved { at: self.flow.instructions()[instruction].address, bytes };
        self.body.gaps.push(gap);
        gap
    }

    /// For a target that is `(*object)[slot]`, the load from the object and the slot's offset.
    fn slot_of(&self, target: Value) -> Option<(Load, u64)> {
        let values = self.flow.values();
        let Node::Load(slot) = values.sole_node(values.resolved(target))? else { return None };
        let address = values.resolved(slot.address);
        let Node::Load(table) = values.node(values.atom(address)?) else { return None };
        Some((table, address.constant.try_into().ok()?))
    }

    /// Only debug info tells a virtual call from one through a struct of function pointers.
    fn find_virtual_calls(&mut self, reader: &Reader<'f, 'a>, globals: &Globals<'a>, function: &'f Listed) {
        // Functions that the linker has folded into this one make their calls on other classes.
        if self.functions.is_shared(function) {
            return;
        }
        let Some((analysed, types)) = reader.analyse(function).zip(reader.types()) else { return };
        if analysed.flow.instructions().len() != self.flow.instructions().len() {
            return;
        }
        let namer = Namer::new(globals, reader, function, &analysed);
        for &(gap, load, offset) in &self.through_objects {
            let class = namer.vptr_owner(load).and_then(|class| types.name(types.peel(class).0));
            if let (Some(class), Gap::Unresolved { at, bytes }) = (class, gap) {
                self.body.gaps.retain(|other| *other != gap);
                self.body.virtual_calls.push(VirtualCall { class: names::key(&class), offset, at, bytes });
            }
        }
    }
}
