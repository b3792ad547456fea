//! The ways out of a function that are not written as calls or jumps: running past its end, and returning to
//! an address of its own making.

use memlens_isa::{Content, Control, Destination, Program};
use memlens_model::{Arch, Symbol};

use super::Gap;
use super::body::{Call, Key, Scan, function_after};
use crate::flow::{Reach, StackAddress};

impl Scan<'_, '_, '_> {
    /// Looks for such a way out at an instruction, and notes whether it uses the FPU.
    pub fn inspect(&mut self, index: usize) {
        let (flow, code) = (self.flow, &self.functions.code);
        let instruction = &flow.instructions()[index];
        match code.binary.target.arch {
            Arch::Arm => self.body.uses_floats |= self.uses_fpu(index),
            Arch::RiscV if self.is_compressed_push(index) => {
                self.body.gaps.push(Gap::Undecodable(instruction.address))
            }
            _ => {}
        }
        if instruction.content == Content::Data {
            let marks = code.marks(instruction.address..instruction.end());
            let is_literal = marks.first().is_some_and(|(_, content)| *content == Content::Data);
            if !(is_literal && index > 0 && self.is_after_call(index - 1)) {
                self.body.gaps.push(Gap::Undecodable(instruction.address));
            }
            return;
        }
        if instruction.control == Control::Return {
            self.leave(index);
        }
        let goes_on = instruction.predicate.is_some()
            || matches!(instruction.control, Control::Next | Control::Branch(..) | Control::Call(_));
        if goes_on && flow.instructions().get(index + 1).is_none_or(|next| next.address != instruction.end())
        {
            self.run_on(index);
        }
    }

    /// Whether an Arm instruction uses the FPU. Thumb's `vmsr` and `vmrs` of its status are enough to enlarge the
    /// exception frame.
    fn uses_fpu(&self, index: usize) -> bool {
        let (flow, instruction) = (self.flow, &self.flow.instructions()[index]);
        let bytes = || self.functions.code.bytes_at(instruction.address);
        flow.operations(index)
            .iter()
            .any(|step| !((step.reads() | step.writes()) & flow.machine().vector).is_empty())
            || instruction.content == Content::Thumb
                && matches!(*bytes(), [0xe1 | 0xf1, 0xee, 0x10, register, ..] if register & 0xf == 0xa)
    }

    /// Whether it is Zcmp's `cm.push`. That is decoded as the `c.fsdsp` whose encoding it takes, which would write
    /// to the caller's frame.
    fn is_compressed_push(&self, index: usize) -> bool {
        self.flow.stack_pointer(index) == Some(StackAddress::from_cfa(0))
            && matches!(*self.functions.code.bytes_at(self.flow.instructions()[index].address), [low, 0xb8, ..] if low & 3 == 2)
    }

    /// Whether an instruction is a call, or padding after one.
    fn is_after_call(&self, index: usize) -> bool {
        let instructions = self.flow.instructions();
        let is_padding =
            |at: usize| instructions[at].control == Control::Next && self.flow.operations(at).is_empty();
        let last = (0..=index).rfind(|&at| !is_padding(at));
        last.is_some_and(|at| matches!(instructions[at].control, Control::Call(_)))
    }

    /// Hand-written code, such as libgcc's, runs past its end into the next function.
    fn run_on(&mut self, last: usize) {
        let (flow, functions) = (self.flow, self.functions);
        let instruction = &flow.instructions()[last];
        let after = self.stack_after(last).map(|place| flow.depth(place));
        let entry_depth = flow.machine().entry_depth().unsigned_abs();
        // A compiler just stops after what cannot return, and says so with a size or an unwind table.
        let holder = functions.code.name(instruction.address).and_then(|named| named.defined);
        let mut sizes = holder.into_iter().flat_map(|start| functions.code.symbols_at(start));
        // A second entry point cuts a function short of its symbol's size.
        let is_cut = |symbol: &Symbol| {
            !symbol.size_is_bound && instruction.end().offset_from(symbol.address) < Some(symbol.size)
        };
        let is_sized = holder.is_some() && !sizes.any(is_cut);
        let is_described = || {
            functions
                .unwinding(instruction.address)
                .is_some_and(|table| table.cfa_at(instruction.end()).is_none())
        };
        if self.is_after_call(last) && (is_sized || is_described())
            || after > Some(entry_depth) && is_described()
        {
            return;
        }
        let to = functions.at(instruction.end()).map(|_| instruction.end());
        if let Some(to) = to.or_else(|| Some(function_after(functions, instruction.end())?.code.start)) {
            let bytes = after.unwrap_or(self.levels.frame).saturating_sub(entry_depth);
            self.body.calls.push(Call::One { to: Key::Code(to), bytes, table: None });
        }
    }

    fn stack_after(&self, index: usize) -> Option<StackAddress> {
        let (flow, stack_pointer) = (self.flow, self.flow.machine().stack_pointer);
        let set = flow.results(index).iter().find(|(register, _)| *register == stack_pointer);
        flow.values().stack_address(set.map_or(flow.stack_value(index), |&(_, value)| value))
    }

    /// A return is a jump if the function has put the address there itself, as a veneer or a retpoline does.
    pub fn leave(&mut self, index: usize) {
        let (flow, values) = (self.flow, self.flow.values());
        if flow.reach(index) != Reach::Entry || flow.routines().iter().any(|each| each.instruction == index) {
            return;
        }
        let entry_depth = flow.machine().entry_depth();
        let popped = flow.accesses(index).last().and_then(|access| access.loaded);
        if let Some(target) = popped.filter(|&value| entry_depth == 0 && values.address(value).is_some()) {
            if !self.follow(index, target, true) {
                self.unresolved(index, true);
            }
            return;
        }
        let overwrites = |at| {
            let is_slot =
                |address| values.stack_address(address) == Some(StackAddress::from_cfa(-entry_depth));
            // A locked `or` of 0 there is a memory fence.
            flow.accesses(at)
                .iter()
                .any(|each| each.stored.is_some() && each.loaded.is_none() && is_slot(each.address))
        };
        // libgcc's Thumb code calls labels of its own, which return with the frame still there.
        let has_subroutines = || {
            flow.instructions().iter().any(|each| {
                matches!(each.control, Control::Call(Destination::Direct(to))
                    if each.content == Content::Thumb && flow.instruction_at(to) > Some(0))
            })
        };
        let is_short =
            self.stack_after(index).is_some_and(|place| flow.depth(place) > entry_depth.unsigned_abs());
        if is_short && !has_subroutines()
            || entry_depth > 0 && (flow.block_around(index).start..index).any(overwrites)
        {
            self.unresolved(index, true);
        }
    }
}
