//! Turns the places that debug info states, as offsets from registers, into places in the stack.

use std::cell::{OnceCell, RefCell};

use memlens_isa::Register;
use memlens_model::{Address, Anchor, BinaryKind, Compiler, Location, Piece};

use crate::flow::{Flow, FrameFacts, Reach, Registers, StackAddress};
use crate::functions::Analysed;

/// Where in the stack the anchors of one function point.
pub struct Anchors<'r, 'a> {
    flow: &'r Flow,
    facts: &'r FrameFacts,
    frame_base: &'r [Piece<'a>],
    /// LLVM states offsets from the stack pointer as the prologue leaves it, whatever is pushed later.
    ignores_pushes: bool,
    /// What the stack pointer is a multiple of at a call.
    call_alignment: i64,
    settled: OnceCell<Option<StackAddress>>,
    first_places: OnceCell<Vec<(Register, StackAddress)>>,
    registers: RefCell<Registers<'r>>,
}

impl<'r, 'a> Anchors<'r, 'a> {
    /// The anchors of a function in a file of some kind.
    pub fn new(function: &'r Analysed<'_, 'a>, facts: &'r FrameFacts, kind: BinaryKind) -> Self {
        let flow = &function.flow;
        let compiler = function.heading.prototype.as_ref().map(|prototype| prototype.producer.compiler);
        let is_linux = matches!(kind, BinaryKind::Kernel | BinaryKind::KernelModule);
        Self {
            flow,
            facts,
            frame_base: function.body.as_ref().map_or(&[], |body| &body.frame_base),
            ignores_pushes: matches!(compiler, Some(Compiler::Clang | Compiler::Rustc)),
            call_alignment: if is_linux {
                flow.machine().word.into()
            } else {
                flow.machine().stack_alignment.into()
            },
            settled: OnceCell::new(),
            first_places: OnceCell::new(),
            registers: RefCell::new(flow.registers()),
        }
    }

    /// Where an anchor points before the instruction at an address, or without one, in the function's body.
    pub fn place(&self, anchor: Anchor, at: Option<Address>) -> Option<StackAddress> {
        let number = match anchor {
            Anchor::Cfa => return Some(StackAddress::from_cfa(0)),
            Anchor::FrameBase => return self.frame_base(at),
            Anchor::Aligned => {
                let realigned = self.settled().filter(|place| place.cfa_offset().is_none());
                return realigned.map(|place| StackAddress { offset: 0, ..place });
            }
            Anchor::Register(number) => number,
        };
        let machine = self.flow.machine();
        let register = machine.register_of_dwarf(number.0)?;
        match at {
            _ if register == machine.stack_pointer && (at.is_none() || self.ignores_pushes) => self.settled(),
            Some(address) => {
                let value =
                    self.registers.borrow_mut().before(self.flow.instruction_at(address)?, register)?;
                self.flow.values().stack_address(self.flow.values().resolved(value))
            }
            None if register == self.facts.base.register => Some(self.facts.base.at),
            None => self.first_place(register),
        }
    }

    /// The first place in the stack that a register is given. For a frame pointer, that is the only one.
    pub fn first_place(&self, register: Register) -> Option<StackAddress> {
        let find = || {
            let mut places: Vec<(Register, StackAddress)> = Vec::new();
            for &(set, value) in
                (0..self.flow.instructions().len()).flat_map(|index| self.flow.results(index))
            {
                if let Some(place) = self.flow.values().stack_address(value)
                    && places.iter().all(|(known, _)| *known != set)
                {
                    places.push((set, place));
                }
            }
            places
        };
        let is_kept = self.flow.machine().preserved.contains(register);
        let places = is_kept.then(|| self.first_places.get_or_init(find))?;
        places.iter().find(|(known, _)| *known == register).map(|(_, place)| *place)
    }

    fn frame_base(&self, at: Option<Address>) -> Option<StackAddress> {
        // DWARF 2 has no word for the CFA, so gcc lists how to find it at each address; any one will do.
        let piece = self.frame_base.iter().find(|piece| at.is_none_or(|address| piece.holds_at(address)))?;
        let (anchor, offset) = match piece.location {
            Location::Register(number) => (Anchor::Register(number), 0),
            Location::Memory(anchor, offset) if anchor != Anchor::FrameBase => (anchor, offset),
            _ => return None,
        };
        Some(self.place(anchor, piece.during.as_ref().map(|during| during.start))?.plus(offset))
    }

    /// The stack pointer between the prologue and the epilogue, while no arguments are pushed.
    fn settled(&self) -> Option<StackAddress> {
        *self.settled.get_or_init(|| {
            let flow = self.flow;
            let calls = flow
                .calls()
                .iter()
                .filter(|call| !call.is_tail && flow.reach(call.instruction) == Reach::Entry);
            calls
                .filter_map(|call| self.above_pushes(call.instruction))
                .max_by_key(|place| place.offset)
                .or_else(|| {
                    let reached =
                        (0..flow.instructions().len()).filter(|&index| flow.reach(index) == Reach::Entry);
                    reached
                        .filter_map(|index| flow.stack_pointer(index))
                        .max_by_key(|place| flow.depth(*place))
                })
        })
    }

    /// The stack pointer before a call's arguments were pushed, and the padding that aligns them, if any were.
    fn above_pushes(&self, call: usize) -> Option<StackAddress> {
        let (flow, facts) = (self.flow, self.facts);
        let bottom = flow.stack_pointer(call).filter(|_| flow.machine().link_register.is_none())?;
        let mut top = bottom;
        for index in (0..call).rev() {
            let before = flow.stack_pointer(index)?;
            let is_save = || facts.saved_registers.iter().any(|saved| saved.instruction == index);
            let is_push = before == top.plus(flow.machine().word.into())
                && flow.accesses(index).iter().any(|access| access.stored.is_some());
            let is_filler = || facts.fillers.iter().any(|filler| filler.instruction == index);
            match is_push && !is_save() {
                // What only fills lies above the arguments, and is no part of them.
                true if !(is_filler() && self.is_below_saves(before)) => top = before,
                _ if before != top
                    || flow.calls().binary_search_by_key(&index, |call| call.instruction).is_ok() =>
                {
                    break;
                }
                _ => {}
            }
        }
        (top != bottom).then(|| top.plus(top.offset.wrapping_neg().rem_euclid(self.call_alignment)))
    }

    fn is_below_saves(&self, place: StackAddress) -> bool {
        let lowest = self.facts.saved_registers.first().map(|saved| saved.span).or(self.facts.return_address);
        lowest.is_some_and(|span| span.start == place)
    }
}
