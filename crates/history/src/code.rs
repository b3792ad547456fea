//! What the instructions of the program's own code are, worked out once for each.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use memlens_analysis::flow::{Access, StackBase};
use memlens_analysis::frame::{Content, is_unoptimised};
use memlens_analysis::ownership::Owner;
use memlens_isa::{Control, Destination, Sum};
use memlens_model::{Address, RunAddress};
use memlens_process::allocators::{Service, recognise};

use crate::Run;
use crate::replay::Family;

/// A library's function that own code calls.
#[derive(Clone)]
struct Callee {
    name: Rc<str>,
    allocator: Option<(Family, Service)>,
}

#[derive(Default)]
pub(crate) struct Known {
    instructions: RefCell<HashMap<RunAddress, Option<Rc<Instruction>>>>,
    callees: RefCell<HashMap<RunAddress, Option<Callee>>>,
}

/// One instruction.
#[derive(Debug)]
pub struct Instruction {
    /// What runs after it.
    pub control: Control,
    /// Whether its function starts with it.
    pub(crate) is_entry: bool,
    /// Whether its function keeps each variable in a place of its own.
    pub(crate) is_unoptimised: bool,
    /// Where its function keeps a canary, from the CFA.
    pub(crate) canary: Option<i64>,
    /// How it writes the address that it stores to, if that can be anywhere.
    pub(crate) roaming_store: Option<Sum>,
    /// Whether it may store to a canary or a return address, other than as a call does.
    pub(crate) may_hit_guard: bool,
    /// The places, from the CFA, whose addresses it works out.
    pub(crate) takes: Vec<i64>,
}

impl Instruction {
    pub(crate) fn takes_address_in(&self, offsets: &Range<i64>) -> bool {
        self.takes.iter().any(|offset| offsets.contains(offset))
    }
}

impl Run<'_, '_> {
    /// The instruction at an address.
    pub fn instruction(&self, pc: RunAddress) -> Option<Rc<Instruction>> {
        self.code
            .instructions
            .borrow_mut()
            .entry(pc)
            .or_insert_with(|| self.describe(pc).map(Rc::new))
            .clone()
    }

    fn describe(&self, pc: RunAddress) -> Option<Instruction> {
        let file = self.file_at(pc)?;
        let (routine, address) = (file.routine(pc)?, file.module.at_link_time(pc));
        let (function, frame) = file.inside(routine)?;
        let (flow, values) = (&function.flow, function.flow.values());
        let index = flow.instruction_at(address)?;
        let store = flow.accesses(index).iter().find(|access| access.stored.is_some());
        let is_fixed = |address| values.stack_address(address).is_some() || values.address(address).is_some();
        let is_frame_register = |register| {
            register == flow.machine().stack_pointer
                || frame.pointers.iter().any(|each| each.register == register)
        };
        let results = flow
            .results(index)
            .iter()
            .filter(|(register, _)| !is_frame_register(*register))
            .map(|(_, value)| *value);
        let canary = frame
            .slots
            .iter()
            .find(|slot| matches!(slot.content, Content::Canary(_)) && slot.base == StackBase::Cfa);
        let lowest_guard = canary.map_or(-8, |slot| slot.offset);
        let reaches_guard = |store: &Access| {
            let offset = values.stack_address(store.address).and_then(|place| place.cfa_offset());
            values.address(store.address).is_none()
                && offset.is_none_or(|offset| offset.saturating_add(store.size.max(1).into()) > lowest_guard)
        };
        Some(Instruction {
            may_hit_guard: store.is_some_and(reaches_guard),
            control: flow.instructions()[index].control,
            is_entry: address == routine.listed.code.start,
            is_unoptimised: function.body.as_ref().is_some_and(is_unoptimised),
            canary: canary.map(|slot| slot.offset),
            roaming_store: store.filter(|store| !is_fixed(store.address)).map(|store| store.operand),
            takes: results
                .chain(store.and_then(|store| store.stored))
                .filter_map(|value| values.stack_origin(value)?.cfa_offset())
                .collect(),
        })
    }

    /// The name of the library's function that an instruction calls or jumps to. That of a call through a
    /// pointer is empty.
    pub fn library_callee(&self, pc: RunAddress) -> Option<Rc<str>> {
        Some(self.callee(pc)?.name)
    }

    /// What that function does, if it is an allocator's.
    pub(crate) fn allocator_callee(&self, pc: RunAddress) -> Option<(Family, Service)> {
        self.callee(pc)?.allocator
    }

    fn callee(&self, pc: RunAddress) -> Option<Callee> {
        if let Some(known) = self.code.callees.borrow().get(&pc) {
            return known.clone();
        }
        let mut callees = self.code.callees.borrow_mut();
        callees.extend(self.find_callees(pc).into_iter().flatten());
        callees.entry(pc).or_default().clone()
    }

    /// That of an instruction, and of the indirect calls and jumps around it: naming one takes a pass over them all.
    fn find_callees(&self, pc: RunAddress) -> Option<Vec<(RunAddress, Option<Callee>)>> {
        let file = self.file_at(pc)?;
        let is_own = |address: Address| {
            let routine = file.routine(file.module.at_run_time(address));
            let declared = routine.and_then(|routine| routine.heading.prototype.as_ref()?.declared.as_ref());
            declared.is_some_and(|line| Owner::of_file(&line.file) == Owner::Own)
        };
        let direct = |control| match control {
            Control::Call(Destination::Direct(to))
            | Control::Jump(Destination::Direct(to))
            | Control::Branch(_, to) => Some(to),
            _ => None,
        };
        let control = self.instruction(pc)?.control;
        if control == Control::Next || direct(control).is_some_and(is_own) {
            return None;
        }
        let namer = file.namer(file.routine(pc)?)?;
        let name = |index: usize| {
            let callee = namer.callee(index).filter(|callee| !callee.address.is_some_and(is_own))?;
            Some(Callee {
                name: plain_name(&callee.name.unwrap_or_default()).into(),
                allocator: namer.called(index).and_then(|named| recognise(named.symbol)),
            })
        };
        let instructions = namer.function().flow.instructions().iter().enumerate();
        let chosen = instructions.filter(|(_, each)| {
            file.module.at_run_time(each.address) == pc
                || each.control != Control::Next && direct(each.control).is_none()
        });
        Some(chosen.map(|(index, each)| (file.module.at_run_time(each.address), name(index))).collect())
    }
}

/// glibc's headers rename some functions.
fn plain_name(name: &str) -> &str {
    name.strip_prefix("__isoc99_").or(name.strip_prefix("__isoc23_")).unwrap_or(name)
}
