//! The instructions that take an address, as opposed to those that work out a part of one.

use memlens_isa::{Control, Operand as Input, Operation, Operator, Register, RegisterSet};
use memlens_model::{Arch, TypeId};

use super::bindings::Tie;
use super::locate::{Origin, Route};
use super::members::{Step, Want, pointee};
use super::{Fit, Namer, Operand, Subject, Usage};
use crate::flow::{Node, Value};
use crate::frame::Content;

/// How far a register is followed to learn what becomes of the address in it.
const MAX_DISTANCE: usize = 16;

/// What becomes of a value in a register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    /// It is stored, passed to a call, or kept beyond the instructions that were looked at.
    Passed(Option<usize>),
    /// It serves to reach memory, or to work out another address.
    Used,
    /// A constant is added to it first: it is only the upper part of an address.
    Completed,
}

impl<'a> Namer<'_, 'a> {
    pub(super) fn address_taken(&self, instruction: usize) -> Option<Operand> {
        let (register, address) = self.computed_address(instruction)?;
        let fate = self.fate(register, address, instruction);
        if fate == Fate::Completed
            || fate == Fate::Used && self.is_only_a_step(address, instruction)
            || self.is_misplaced(address, instruction)
        {
            return None;
        }
        let subject = match self.find(address, Want::Start(None), instruction) {
            Some(route) => {
                let (route, wanted) = self.as_taken(route, (address, fate), instruction)?;
                let place = self.place(&route, instruction)?;
                Subject::Place(match fate {
                    Fate::Passed(user) => self.or_end(place, (address, &route), (wanted, user), instruction),
                    _ => place,
                })
            }
            None => {
                let subject = self.constant_at(address, instruction).or_else(|| self.slot(address))?;
                // No program points at these: the address is the end of what lies below.
                if let Subject::Slot(Content::Saved(_) | Content::ReturnAddress | Content::Canary(_)) =
                    subject
                {
                    return None;
                }
                (matches!(fate, Fate::Passed(_))
                    || fate == Fate::Used && !matches!(subject, Subject::Slot(_)))
                .then_some(subject)?
            }
        };
        let operand = Operand { usage: Usage::Address, size: 0, address, subject, stored: None };
        (!self.is_past_end(address, instruction)).then_some(operand)
    }

    /// Whether a value that is only used further is neither a variable's nor a static's own address.
    fn is_only_a_step(&self, address: Value, instruction: usize) -> bool {
        let values = self.flow.values();
        let varies = |(atom, _)| matches!(values.node(atom), Node::Join { .. } | Node::Cfa | Node::Entry(_));
        values.terms(values.resolved(address)).any(varies)
            && self.bound_type(address, instruction + 1).is_none()
    }

    /// The route to what an instruction takes the address of, and that address.
    pub(super) fn taken_route(&self, instruction: usize) -> Option<(Route<'a>, Value)> {
        let (register, address) = self.computed_address(instruction)?;
        let route = self.find(address, Want::Start(None), instruction)?;
        let (route, _) =
            self.as_taken(route, (address, self.fate(register, address, instruction)), instruction)?;
        (!self.is_past_end(address, instruction)).then_some((route, address))
    }

    /// Of all that starts at an address, what the code goes on to use it as, unless it is a step on the way to
    /// another address. `outermost` is the route to the largest. With it comes the type that is pointed at, if known.
    fn as_taken(
        &self,
        outermost: Route<'a>,
        (address, fate): (Value, Fate),
        instruction: usize,
    ) -> Option<(Route<'a>, Option<TypeId>)> {
        let bound = self.bound_type(address, instruction + 1);
        let is_whole_static = matches!(outermost.origin, Origin::Static(_))
            && outermost.hit.steps.is_empty()
            && outermost.hit.fit == Fit::Exact;
        let has_member = outermost.hit.steps.iter().any(|step| matches!(step, Step::Member { .. }));
        let wanted = match fate {
            _ if !has_member && !outermost.has_path() => return None,
            // A pointer that only advances is no address that is taken, nor is the end of an array that of the next.
            Fate::Passed(None) | Fate::Used
                if outermost.is_shifted && !has_member || self.is_limit(address) =>
            {
                return None;
            }
            Fate::Passed(user) => bound.or_else(|| self.wanted_type(address, user?)),
            Fate::Used if bound.is_some() || is_whole_static => bound,
            Fate::Used | Fate::Completed => return None,
        };
        let is_met = |target: &TypeId| {
            outermost.has_path() && outermost.hit.ty == *target && outermost.hit.fit == Fit::Exact
        };
        let route = wanted
            .filter(|target| !is_met(target))
            .and_then(|target| self.find(address, Want::Start(Some(target)), instruction));
        let user = if let Fate::Passed(user) = fate { user } else { None };
        let route = route.unwrap_or(outermost);
        // An optimiser works the address out early, for whatever has the slot by the time of the call.
        let has_left = match (&route.origin, user) {
            (&Origin::Variable { index, in_scope: true, .. }, Some(user)) if self.call_at(user).is_some() => {
                !self.scopes.holds(self.body()?.variables[index].scope, user)
            }
            _ => false,
        };
        (!has_left && !self.may_be_end((address, &route), wanted, user, instruction))
            .then_some((route, wanted))
    }

    /// The value that an instruction makes in a way that addresses are made, and the register that gets it.
    fn computed_address(&self, instruction: usize) -> Option<(Option<Register>, Value)> {
        let (values, machine, arch) =
            (self.flow.values(), self.flow.machine(), self.code().binary.target.arch);
        let is_x86 = matches!(arch, Arch::X86_64 | Arch::I386);
        if self.flow.instructions()[instruction].control != Control::Next {
            return None;
        }
        let result = |to: Register| {
            self.flow
                .results(instruction)
                .iter()
                .find(|(set, _)| *set == to && machine.general.contains(to) && to != machine.stack_pointer)
                .map(|(_, value)| (Some(to), *value))
        };
        let is_fixed = |(_, value): &(Option<Register>, Value)| values.address(*value).is_some();
        let made = self.flow.operations(instruction).iter().find_map(|operation| match *operation {
            // `adrp` and `auipc` give only the upper part of an address.
            Operation::Address { to, sum } if sum.base == Some(Register::IMAGE) => result(to).filter(|_| {
                is_x86 || arch == Arch::Arm || arch == Arch::Aarch64 && sum.displacement & 0xfff != 0
            }),
            Operation::Address { to, .. } => result(to),
            Operation::Compute { to, operator: Operator::Add | Operator::Subtract, size, .. }
                if size == machine.word && self.flow.accesses(instruction).is_empty() =>
            {
                result(to)
            }
            Operation::Compute { to, operator: Operator::Or | Operator::ReplaceLow(_), .. }
                if arch == Arch::Arm =>
            {
                result(to).filter(is_fixed)
            }
            Operation::Copy { to, from: Input::Register(from) } if from == machine.stack_pointer => {
                result(to)
            }
            Operation::Copy { to, from: Input::Constant(_) } if is_x86 => {
                result(to).filter(|(_, value)| self.is_immediate_address(*value, instruction))
            }
            Operation::Store { from: Input::Constant(number), to } if to.size >= 4 && is_x86 => {
                Some((None, Value::number(number)))
                    .filter(|(_, value)| self.is_immediate_address(*value, instruction))
            }
            // A literal pool holds the address.
            Operation::Load { to, from, .. } if from.address.base == Some(Register::IMAGE) && !is_x86 => {
                result(to).filter(is_fixed)
            }
            _ => None,
        });
        made.filter(|_| !self.is_frame_pointer_set(instruction))
    }

    /// Whether an address is where a loop that starts elsewhere ends.
    fn is_limit(&self, address: Value) -> bool {
        let values = self.flow.values();
        let limits = self.limits.get_or_init(|| {
            let is_limit = |(moving, limit): &(Value, Value)| {
                let induction = values.atom(*moving).and_then(|join| self.flow.induction(join));
                induction.is_some_and(|induction| {
                    induction.stride > 0 && values.resolved(induction.start) != *limit
                })
            };
            let pairs =
                self.flow.comparisons().map(|(left, right)| (values.resolved(left), values.resolved(right)));
            pairs
                .flat_map(|(left, right)| [(left, right), (right, left)])
                .filter(is_limit)
                .map(|(_, limit)| limit)
                .collect()
        });
        limits.contains(&values.resolved(address))
    }

    fn is_immediate_address(&self, value: Value, instruction: usize) -> bool {
        let address = self.flow.values().to_address(value.constant);
        let (code, own) = (self.code(), &self.flow.instructions()[instruction]);
        address.0 >= super::statics::LEAST_ADDRESS
            && match code.binary.kind.is_linked() {
                true => code.memory.section_at(address).is_some(),
                false => !code.relocations(own.address..own.end()).is_empty(),
            }
    }

    fn fate(&self, register: Option<Register>, address: Value, instruction: usize) -> Fate {
        let Some(register) = register else { return Fate::Passed(Some(instruction)) };
        let mut holders = RegisterSet::from(register);
        let (mut is_used, machine) = (false, self.flow.machine());
        let block = self.flow.block_around(instruction);
        for next in instruction + 1..block.end.min(instruction + MAX_DISTANCE) {
            if self.flow.accesses(next).iter().any(|access| access.stored == Some(address)) {
                return Fate::Passed(Some(next));
            }
            for operation in self.flow.operations(next) {
                let reads = !(operation.reads() & holders).is_empty();
                let completes = |to| {
                    self.flow
                        .results(next)
                        .iter()
                        .any(|&(set, value)| set == to && self.flow.values().address(value).is_some())
                };
                match *operation {
                    Operation::Copy { to, .. } if reads => {
                        holders.insert(to);
                        continue;
                    }
                    Operation::Compare { .. } if reads => return Fate::Passed(None),
                    Operation::Compute { to, .. }
                        if reads
                            && !is_used
                            && holders == to.into()
                            && completes(to)
                            && machine.link_register.is_some() =>
                    {
                        return Fate::Completed;
                    }
                    _ => is_used |= reads,
                }
                holders = holders - operation.writes();
            }
            match self.flow.instructions()[next].control {
                Control::Call(_) | Control::Jump(_)
                    if holders.iter().any(|holder| self.flow.callee_machine(next).passes(holder))
                        && !is_used =>
                {
                    return Fate::Passed(Some(next));
                }
                Control::Call(_) => holders = holders & self.flow.callee_machine(next).preserved,
                _ => {}
            }
            if holders.is_empty() {
                return Fate::Used;
            }
        }
        if is_used { Fate::Used } else { Fate::Passed(None) }
    }

    /// What the variable points at that has a value before an instruction.
    fn bound_type(&self, address: Value, instruction: usize) -> Option<TypeId> {
        let (values, types) = (self.flow.values(), self.types()?);
        let address = values.resolved(address);
        let bindings = values.terms(address).take(1).flat_map(|(atom, _)| self.bindings.from(atom));
        let mut own = bindings.filter(|binding| {
            binding.value == address
                && binding.tie == Tie::Value
                && binding.part.during.contains(&instruction)
        });
        own.find_map(|binding| pointee(types, self.part_route(&binding.part)?.hit.ty))
    }

    /// What an address is a pointer to for the instruction that stores it or passes it to a function.
    fn wanted_type(&self, address: Value, user: usize) -> Option<TypeId> {
        let types = self.types()?;
        let ty = match self.flow.accesses(user).iter().find(|access| access.stored == Some(address)) {
            Some(store) => self.find(store.address, Want::bytes(store.size.into()), user)?.hit.ty,
            None => {
                self.arguments(user)
                    .into_iter()
                    .find(|argument| self.register_before(user, argument.register) == Some(address))?
                    .ty
            }
        };
        pointee(types, ty)
    }
}
