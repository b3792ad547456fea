//! x86-64 functions and calls that follow the other convention: Microsoft's on System V's platforms, as with
//! `ms_abi`, and the reverse.
//!
//! Only clang's DWARF states it. Otherwise it shows in where the first parameter arrives, in what the function
//! saves, and in the home space and the registers that a call is given. The signs are read off a flow that assumed
//! the usual convention.

use memlens_isa::{Machine, Operation, Register, RegisterSet};
use memlens_model::{Convention, Encoding, Location, Piece, ScopeId, TypeKind, Variable};

use super::{Analysed, Reader};
use crate::flow::{Access, Flow, Node, StackAddress, Value};

/// How many instructions before a call may set up its arguments.
const MAX_SET_UP: usize = 48;

/// How many different stack pointers of one function are searched for home space.
const MAX_LEVELS: usize = 16;

/// What a function's code says of its convention, and of its callees'.
pub(super) struct Signs<'r, 'f, 'a> {
    reader: &'r Reader<'f, 'a>,
    function: &'r Analysed<'f, 'a>,
    flow: &'r Flow,
    microsoft: &'static Machine,
    system_v: &'static Machine,
    usual: Convention,
    /// The registers whose values at entry it stores.
    stored: RegisterSet,
}

impl<'r, 'f, 'a> Signs<'r, 'f, 'a> {
    /// There are none to read if the processor has one convention.
    pub fn of(reader: &'r Reader<'f, 'a>, function: &'r Analysed<'f, 'a>) -> Option<Self> {
        let (flow, target) = (&function.flow, reader.functions.code.binary.target);
        Some(Self {
            microsoft: Machine::under(target, Convention::Microsoft)?,
            system_v: Machine::under(target, Convention::SystemV)?,
            usual: flow.machine().convention?,
            stored: flow.all_accesses().iter().filter_map(|access| access.stored?.entry_register()).collect(),
            reader,
            function,
            flow,
        })
    }

    /// The function's own machine and each call to a callee of the other, unless all is as usual.
    pub fn exceptions(&self) -> Option<(&'static Machine, Vec<(usize, &'static Machine)>)> {
        let own = self.own();
        let mut homes: Vec<(Value, bool)> = Vec::new();
        let mut has_home = |call| {
            let level = self.flow.stack_value(call);
            if homes.len() < MAX_LEVELS && homes.iter().all(|(known, _)| *known != level) {
                homes.push((level, self.is_home(level)));
            }
            homes.contains(&(level, true))
        };
        // A function that must preserve these vector registers saves them all before it calls one that need not.
        let guarded = (self.microsoft.preserved & self.microsoft.vector).last()?;
        let calls_only_its_like = own == Convention::Microsoft && !self.stored.contains(guarded);
        let mut calls = Vec::new();
        for call in self.flow.calls() {
            let at = call.instruction;
            let callee = if call.is_tail || calls_only_its_like && (own == self.usual || has_home(at)) {
                own
            } else if has_home(at) {
                self.of_callee(at, call.target).unwrap_or(self.usual)
            } else {
                self.flow.stack_pointer(at).map_or(self.usual, |_| Convention::SystemV)
            };
            calls.extend((callee != self.usual).then(|| (call.instruction, self.machine(callee))));
        }
        (own != self.usual || !calls.is_empty()).then(|| (self.machine(own), calls))
    }

    fn machine(&self, convention: Convention) -> &'static Machine {
        if convention == Convention::Microsoft { self.microsoft } else { self.system_v }
    }

    /// The function's own convention.
    pub fn own(&self) -> Convention {
        match self.function.heading.prototype.as_ref().and_then(|prototype| prototype.convention) {
            Some(Convention::Other) => self.usual,
            Some(stated) => stated,
            None if self.usual == Convention::Microsoft => {
                let is_other = self.function.body.is_some() && self.uses_first_of_system_v();
                if is_other { Convention::SystemV } else { self.usual }
            }
            None if self.saves_as_microsoft() || self.fills_home() || self.receives_as_microsoft() => {
                Convention::Microsoft
            }
            None => self.usual,
        }
    }

    /// Each access, with its instruction.
    fn accesses(&self) -> impl Iterator<Item = (usize, &'r Access)> + use<'r> {
        let flow = self.flow;
        (0..flow.instructions().len())
            .flat_map(move |at| flow.accesses(at).iter().map(move |each| (at, each)))
    }

    fn sets(&self, instruction: usize, register: Register) -> bool {
        self.flow.results(instruction).iter().any(|(set, _)| *set == register)
    }

    fn moves_stack(&self, instruction: usize) -> bool {
        self.sets(instruction, self.system_v.stack_pointer)
    }

    /// The first store of all that a register held at entry.
    fn copy_of(&self, register: Register) -> Option<(usize, &'r Access)> {
        let is_copy = |access: &Access| access.stored == Some(Value::at_entry(register)) && access.size >= 8;
        self.stored.contains(register).then(|| self.accesses().find(|(_, access)| is_copy(access)))?
    }

    /// The instructions that load what an access has stored.
    fn reloads(&self, store: &Access) -> impl Iterator<Item = usize> {
        let loads =
            self.accesses().filter(|(_, each)| each.loaded.is_some() && each.address == store.address);
        loads.map(|(at, _)| at)
    }

    /// Whether it saves what only Microsoft's convention preserves, and not simply every register.
    fn saves_as_microsoft(&self) -> bool {
        let (microsoft, system_v) = (self.microsoft, self.system_v);
        let saved = self.stored & (microsoft.preserved - system_v.preserved);
        if saved.is_empty() {
            return false;
        }
        let carriers = |machine: &Machine| machine.float_arguments.iter().copied().collect::<RegisterSet>();
        let scratch = carriers(system_v) - carriers(microsoft) - microsoft.preserved;
        if !((saved & microsoft.vector) - carriers(system_v)).is_empty() {
            return (self.stored & scratch).is_empty();
        }
        let push = |register| self.copy_of(register).filter(|(at, _)| self.moves_stack(*at));
        let is_restored = |register| {
            push(register).is_some_and(|(_, push)| {
                self.reloads(push).any(|at| self.moves_stack(at) && self.sets(at, register))
            })
        };
        let mut calls = self.flow.calls().iter().filter(|call| !call.is_tail).take(MAX_LEVELS);
        (saved & microsoft.general).iter().any(is_restored)
            && microsoft.arguments.iter().all(|register| push(*register).is_none())
            && calls.all(|call| self.is_home(self.flow.stack_value(call.instruction)))
    }

    /// Whether it keeps an argument in its place in the home space. A tail call's arguments are put there too.
    fn fills_home(&self) -> bool {
        let values = self.flow.values();
        let is_homed = |access: &Access| {
            let register = values.unextended(access.stored?).entry_register()?;
            let place = |registers: &[Register]| registers.iter().position(|own| *own == register);
            let position =
                place(self.microsoft.arguments).or_else(|| place(self.microsoft.float_arguments))?;
            Some(values.stack_address(access.address)? == StackAddress::from_cfa(8 * position as i64))
        };
        let first = self.flow.block_around(0).take(MAX_SET_UP).flat_map(|at| self.flow.accesses(at));
        first.filter_map(is_homed).any(|is_homed| is_homed)
            && self.flow.calls().iter().all(|call| !call.is_tail)
    }

    /// Whether the first integer parameter arrives in the register of its position, or in the next if the address
    /// of a result comes first. System V has it in neither.
    fn receives_as_microsoft(&self) -> bool {
        let arrives = || {
            let (heading, body) = (&self.function.heading, self.function.body.as_ref()?);
            let at_entry = |variable: &Variable| {
                let piece =
                    variable.pieces.first().filter(|piece| piece.holds_at(heading.ranges[0].start))?;
                let Location::Register(number) = piece.location else { return None };
                self.microsoft.register_of_dwarf(number.0)
            };
            let own =
                body.variables.iter().take_while(|each| each.parameter && each.scope == ScopeId::OUTERMOST);
            let (variable, register) = own
                .filter_map(|each| Some((each, at_entry(each)?)))
                .find(|(_, register)| self.microsoft.general.contains(*register))
                .filter(|(_, register)| self.microsoft.arguments.contains(register))?;
            let (types, parameters) = (self.reader.types()?, &heading.prototype.as_ref()?.parameters);
            let kind = |ty| types.unaliased(ty).1;
            let position =
                parameters.iter().position(|each| kind(each.ty) != TypeKind::Scalar(Encoding::Float))?;
            let is_word = matches!(
                kind(variable.ty),
                TypeKind::Scalar(_) | TypeKind::Enum { .. } | TypeKind::Pointer { .. }
            ) && types.size(variable.ty)? <= 8;
            let is_expected =
                self.microsoft.arguments.iter().skip(position).take(2).any(|own| *own == register);
            Some(is_word && is_expected && parameters[position].name == variable.name)
        };
        // Without a range, debug info may give the register that a parameter is moved to.
        arrives() == Some(true) && !self.system_v.arguments[..2].iter().any(|own| self.computes_with(*own))
    }

    /// Whether the first block does more with what a register held at entry than to save it.
    fn computes_with(&self, register: Register) -> bool {
        let operations = self.flow.block_around(0).flat_map(|at| self.flow.operations(at));
        let is_save = |operation: &&Operation| matches!(operation, Operation::Store { to, from } if *from == register.into() && to.size == 8);
        let mut uses = operations.filter(|operation| !is_save(operation));
        let first = uses.find(|each| (each.reads() | each.writes()).contains(register));
        first.is_some_and(|operation| operation.reads().contains(register))
    }

    /// Whether it takes System V's first register for an argument, where Microsoft's convention would only save it.
    fn uses_first_of_system_v(&self) -> bool {
        let register = self.system_v.arguments[0];
        match self.copy_of(register) {
            Some((at, copy)) => {
                !self.moves_stack(at) && self.reloads(copy).any(|reload| !self.sets(reload, register))
            }
            None => self.computes_with(register),
        }
    }

    /// Whether the function leaves a callee the bytes at a stack pointer: it saves nothing there, reads nothing from
    /// there and points at none of them.
    fn is_home(&self, level: Value) -> bool {
        let (flow, values, size) = (self.flow, self.flow.values(), i64::from(self.microsoft.home_space));
        let is_inside = |address, length: u32| {
            let distance = values.resolved(address).distance_from(values.resolved(level));
            distance.is_some_and(|distance| (1 - i64::from(length.max(1))..size).contains(&distance))
        };
        let is_used = |at: usize| {
            let is_own = |access: &Access| {
                is_inside(access.address, access.size)
                    && (access.loaded.is_some()
                        || !self.moves_stack(at)
                        // The arguments of another call may be pushed there, and end lower.
                        || access.address == level)
            };
            let points = |&(register, value): &(Register, Value)| {
                register != self.system_v.stack_pointer && is_inside(value, 1)
            };
            flow.accesses(at).iter().any(is_own) || flow.results(at).iter().any(points)
        };
        values.stack_origin(level).is_some_and(|place| place.cfa_offset().is_none_or(|offset| offset < -size))
            && !(0..flow.instructions().len()).any(is_used)
    }

    /// The convention of a callee that has home space.
    fn of_callee(&self, call: usize, target: Value) -> Option<Convention> {
        let end = self.flow.instructions()[call].end();
        let described = self.function.body.as_ref().and_then(|body| {
            let found = body.calls.binary_search_by_key(&end, |call| call.return_address).ok()?;
            self.reader.callee_prototype(body.calls[found].callee)?.convention
        });
        let defined = || {
            let start = self.reader.functions.code.name(self.flow.values().address(target)?)?.defined?;
            self.reader.unusual_convention(start, self.function.body.is_some())
        };
        described.filter(|stated| *stated != Convention::Other).or_else(defined).or_else(|| self.set_up(call))
    }

    /// The convention whose first register is set for a call, while the other's is not.
    fn set_up(&self, call: usize) -> Option<Convention> {
        let (flow, calls) = (self.flow, self.flow.calls());
        let previous = calls[..calls.partition_point(|each| each.instruction < call)].last();
        let start = previous.map_or(0, |each| each.instruction + 1).max(call.saturating_sub(MAX_SET_UP));
        let before = start.max(flow.block_around(call).start)..call;
        let last_use = |register| {
            let operations = (before.start..=call).flat_map(|at| flow.operations(at));
            operations.rev().find(|each| (each.reads() | each.writes()).contains(register))
        };
        // Nothing but the callee can use what was written last.
        let is_set = |register| last_use(register).is_some_and(|each| each.writes().contains(register));
        let [first, second] = [0, 1].map(|position| self.system_v.arguments[position]);
        if !is_set(self.microsoft.arguments[0]) {
            return is_set(first).then_some(Convention::SystemV);
        }
        // System V's first arguments may have been in their registers all along, unless a call came between.
        let is_lost = |register| {
            let value = flow.registers().before(call, register);
            matches!(value.and_then(|value| flow.values().sole_node(value)), Some(Node::Returned { .. }))
        };
        // gcc makes the home space anew for each call.
        let makes_home = |at| flow.stack_value(at).distance_from(flow.stack_value(call)) == Some(32);
        let frees_home = call + 1 < flow.instructions().len() && self.moves_stack(call + 1);
        // Unoptimised code sets every argument anew.
        let is_plain = self.function.body.as_ref().is_some_and(|body| {
            let is_in_frame = |variable: &Variable| {
                matches!(variable.pieces[..], [Piece { during: None, location: Location::Memory(..), .. }])
            };
            body.calls.is_empty() && body.variables.first().is_some_and(is_in_frame)
        });
        let is_certain =
            is_plain || is_lost(first) && is_lost(second) || frees_home && before.clone().any(makes_home);
        (is_certain && !is_set(first) && !is_set(second)).then_some(Convention::Microsoft)
    }
}
