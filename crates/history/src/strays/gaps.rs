//! Which block a write has left, when it lands in the allocator's bytes between two.
//!
//! The address does not tell. The pointer that the code added an offset to does, and so do the writes that led there.

use std::ops::{ControlFlow, Range};

use memlens_analysis::flow::{Atom, Flow, Node, Value};
use memlens_isa::Register;
use memlens_model::{Block, BlockEvent, RunAddress};
use memlens_process::format::words::{FS_BASE, Words};

use super::blocks::Gap;
use super::{LOOK_COST, Offence, Search};
use crate::replay::Family;

/// How many steps before a write are searched for its pointer, and for the write before it.
const LEAD_IN: u64 = 64;

impl Search<'_, '_, '_> {
    /// What is wrong with a write into a gap. A store of the program's own comes with the registers before it.
    pub(super) fn in_gap(
        &self,
        Gap { below, above }: Gap,
        (by, bytes): (BlockEvent, &Range<RunAddress>),
        before: Option<&Words>,
    ) -> Option<Offence> {
        self.cost.update(|cost| cost + LOOK_COST);
        let leaving = |block: &Block| match bytes.start < block.address {
            true => Offence::BeforeBlock(block.clone()),
            false => Offence::PastBlock(block.clone()),
        };
        let source = before.and_then(|before| self.source_of(by, bytes.start, before));
        let (below, above) = match (below, above) {
            // A Rust program's own allocator keeps its headers there.
            (None, Some(above)) if above.family == Family::Rust => return None,
            _ if source.is_some() => return source.map(leaving),
            (Some(below), Some(above)) => (below, above),
            (Some(below), None) => return Some(leaving(&below.block)),
            // Other allocators than glibc may have given out the bytes before a block.
            (None, above) => {
                return above.map(|above| &above.block).filter(|own| bytes.end > own.address).map(leaving);
            }
        };
        let is_meant = |block: &Block| self.goes_on_from(block, &leaving(block), (by, bytes));
        let by_use = (self.run.is_users(below), self.run.is_users(above));
        Some(
            match if by_use.0 == by_use.1 { (is_meant(&below.block), is_meant(&above.block)) } else { by_use }
            {
                (true, false) => leaving(&below.block),
                (false, true) => leaving(&above.block),
                _ => Offence::BetweenBlocks(below.block.clone(), above.block.clone()),
            },
        )
    }

    /// Whether a write adjoins one that its line has just made, at the edge of a block or with an `offence` against it.
    /// Any line may add the last byte, as it does to end a string.
    fn goes_on_from(
        &self,
        block: &Block,
        offence: &Offence,
        (by, bytes): (BlockEvent, &Range<RunAddress>),
    ) -> bool {
        let line = |pc| self.run.file_at(pc).and_then(|file| file.own_line(pc));
        let is_last_byte = bytes.start.plus(1) == bytes.end && bytes.start > block.address;
        let leads_here = |last: BlockEvent| {
            last.pc == by.pc
                || last.step + LEAD_IN >= by.step && (is_last_byte || line(last.pc) == line(by.pc))
        };
        let inner = if bytes.start < block.address { bytes.end } else { bytes.start.moved(-1) };
        if block.range().contains(&inner) {
            // A damaged chunk is reported by whatever replays it.
            return self
                .run
                .recording
                .last_write(inner..inner.plus(1), by.step)
                .ok()
                .flatten()
                .is_some_and(leads_here);
        }
        let earlier = self.found.iter().filter(|stray| stray.offence == *offence);
        earlier
            .filter_map(|stray| stray.writes.last())
            .any(|(last, own)| own.contains(&inner) && leads_here(*last))
    }

    /// The block that holds the pointer from which a store worked out its address, if there is just one.
    fn source_of(&self, by: BlockEvent, address: RunAddress, before: &Words) -> Option<&Block> {
        let file = self.run.file_at(by.pc)?;
        let flow = &file.inside(file.routine(by.pc)?)?.0.flow;
        let place = |pc| flow.instruction_at(file.module.at_link_time(pc));
        let store = flow.accesses(place(by.pc)?).iter().find(|access| access.stored.is_some())?;
        let values = flow.values();
        let holder = |pointer: u64| {
            let (pointer, all) = (RunAddress(pointer), self.state.allocations());
            let block = &self.blocks.before(all, pointer)?.block;
            (block.address == pointer || block.range().contains(&pointer)).then_some(block)
        };
        // A compiler may keep a loop's pointer outside its block, or reach one block by its distance from another.
        let is_pointer = |atom: &Atom| !matches!(values.node(*atom), Node::Join { .. });
        let of_sum = |value: Value| {
            values.atom(value).filter(is_pointer)?;
            holder(address.0.wrapping_sub(value.constant.cast_unsigned()))
        };
        if let Some(block) = of_sum(values.resolved(store.address)).or_else(|| of_sum(store.address)) {
            return Some(block);
        } else if values.terms(store.address).any(|(_, factor)| factor == -1) {
            return None;
        }
        let mut atoms: Vec<_> =
            values.terms(store.address).filter(|term| term.1 == 1).map(|term| term.0).collect();
        atoms.retain(is_pointer);
        let operand = store.operand;
        let is_indexed =
            !atoms.is_empty() && operand.index.is_some() && operand.displacement == store.address.constant;
        let registers = [operand.base, operand.index.filter(|_| operand.scale == 1)];
        let held = registers.into_iter().filter(|_| is_indexed).filter_map(|each| self.word(before, each?));
        let mut blocks = held.chain(self.latest_values(atoms, (flow, place), by.step)).filter_map(holder);
        blocks.next().filter(|first| blocks.all(|other| other.number == first.number))
    }

    /// What some atoms of a function were when the steps just before one last put them in a register.
    fn latest_values(
        &self,
        mut atoms: Vec<Atom>,
        (flow, place): (&Flow, impl Fn(RunAddress) -> Option<usize>),
        step: u64,
    ) -> Vec<u64> {
        let (mut steps, mut found) = (Vec::new(), Vec::new());
        let _ = self.run.recording.trace(step.saturating_sub(LEAD_IN)..step + 1, |pc, words| {
            steps.push((pc, *words));
            ControlFlow::Continue(())
        });
        for pair in steps.windows(2).rev().take_while(|pair| pair[0].1[FS_BASE] == pair[1].1[FS_BASE]) {
            let Some(index) = place(pair[0].0) else { break };
            atoms.retain(|&atom| {
                let is_its = |(_, value): &&(Register, Value)| flow.values().atom(*value) == Some(atom);
                let (register, constant) =
                    match (flow.values().node(atom), flow.results(index).iter().find(is_its)) {
                        (_, Some((register, value))) => (*register, value.constant),
                        (Node::Returned { call, register }, _) if call == index => (register, 0),
                        _ => return true,
                    };
                found.extend(
                    self.word(&pair[1].1, register).map(|word| word.wrapping_sub(constant.cast_unsigned())),
                );
                false
            });
        }
        found
    }
}
