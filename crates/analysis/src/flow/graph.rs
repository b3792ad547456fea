//! A function's blocks, their edges, and the order in which the solver visits them.
//!
//! A run of Arm instructions with one predicate is a block that an edge can skip. A block that no edge
//! reaches from the entry, such as a landing pad, is an orphan, and comes after all that are reached.

use std::collections::BTreeMap;
use std::ops::Range;

use memlens_isa::{Code, Content, Control, Destination, Instruction, Operation, Register};
use memlens_model::Address;
use smallvec::SmallVec;

use super::positions::Positions;
use super::surroundings::may_return;
use super::{Constant, Surroundings};

/// The place in the order of a block that is never visited.
const UNVISITED: u32 = u32::MAX;

/// Instructions that run one after another.
pub(super) struct Block {
    pub instructions: Range<usize>,
    pub successors: SmallVec<[u32; 2]>,
    /// Those that are visited.
    pub predecessors: SmallVec<[u32; 2]>,
    /// Its place in [`Graph::order`].
    pub position: u32,
    /// Whether control also arrives from outside: at the entry, or at the first of some orphans.
    pub is_root: bool,
}

pub(super) struct Graph {
    pub blocks: Vec<Block>,
    /// The blocks in reverse postorder; padding and data are left out.
    pub order: Vec<u32>,
    /// How many of those the entry reaches.
    pub reached: usize,
    pub entry: usize,
    links: Vec<Link>,
    cases: BTreeMap<usize, Vec<usize>>,
}

/// Where one instruction leads.
#[derive(Clone, Copy)]
struct Link {
    block: u32,
    /// The instruction of this function to which it jumps.
    target: Option<u32>,
    falls_through: bool,
}

/// Whether an instruction does nothing, as padding and data do.
pub(super) fn is_idle(code: &Code, instruction: &Instruction) -> bool {
    matches!(instruction.control, Control::Next | Control::Stop) && code.operations(instruction).is_empty()
}

impl Graph {
    pub fn new(code: &Code, positions: &Positions, entry: usize, surroundings: &dyn Surroundings) -> Self {
        let instructions = code.instructions();
        let inside = |address| positions.at(instructions, address).map(|index| index as u32);
        let link = |instruction: &Instruction| {
            let (target, falls_through) = match instruction.control {
                Control::Next => (None, true),
                Control::Branch(_, address) => (inside(address), true),
                Control::Jump(Destination::Direct(address)) => (inside(address), false),
                Control::Call(destination) => match callee(code, instruction, destination, surroundings) {
                    // Thumb-1 has no other jump that reaches far.
                    Some(address)
                        if instruction.content == Content::Thumb
                            && let Some(target) =
                                inside(address).filter(|&target| target as usize != entry) =>
                    {
                        (Some(target), false)
                    }
                    callee => (None, callee.is_none_or(|callee| may_return(surroundings, callee))),
                },
                Control::Jump(_) | Control::Return | Control::Stop => (None, false),
            };
            Link { block: 0, target, falls_through }
        };
        let links = instructions.iter().map(link).collect();
        let mut graph =
            Self { blocks: Vec::new(), order: Vec::new(), reached: 0, entry, links, cases: BTreeMap::new() };
        graph.build(code);
        graph
    }

    pub fn block_of(&self, instruction: usize) -> usize {
        self.links[instruction].block as usize
    }

    /// The instruction of this function to which a direct jump leads.
    pub fn target(&self, instruction: usize) -> Option<usize> {
        self.links[instruction].target.map(|target| target as usize)
    }

    pub fn cases(&self, jump: usize) -> &[usize] {
        self.cases.get(&jump).map_or(&[], Vec::as_slice)
    }

    /// Adds targets to an indirect jump, and tells whether any was new. [`Self::build`] must follow.
    pub fn add_cases(&mut self, jump: usize, targets: &[usize]) -> bool {
        let cases = self.cases.entry(jump).or_default();
        let before = cases.len();
        cases.extend(targets);
        cases.sort_unstable();
        cases.dedup();
        cases.len() > before
    }

    /// Notes that a call does not return. [`Self::build`] must follow.
    pub fn end_at(&mut self, call: usize) {
        self.links[call].falls_through = false;
    }

    /// The call with which a block ends, but for padding.
    pub fn final_call(&self, code: &Code, block: usize) -> Option<usize> {
        let control = |index: usize| code.instructions()[index].control;
        let is_padding = |index: usize| {
            control(index) == Control::Next && code.operations(&code.instructions()[index]).is_empty()
        };
        let last = self.blocks[block].instructions.clone().rfind(|&index| !is_padding(index));
        last.filter(|&index| matches!(control(index), Control::Call(_)))
    }

    /// Whether the edge between two blocks runs against the order.
    pub fn is_back_edge(&self, from: usize, to: usize) -> bool {
        self.blocks[from].position >= self.blocks[to].position
    }

    /// The predecessors of a block that come before it in the order.
    pub fn forward_predecessors(&self, block: usize) -> impl Iterator<Item = usize> + '_ {
        let predecessors = self.blocks[block].predecessors.iter().map(|&from| from as usize);
        predecessors.filter(move |&from| !self.is_back_edge(from, block))
    }

    pub fn build(&mut self, code: &Code) {
        self.split(code.instructions());
        for block in 0..self.blocks.len() {
            self.blocks[block].successors = self.successors(code.instructions(), block);
        }
        self.arrange(code);
        for &from in &self.order {
            for index in 0..self.blocks[from as usize].successors.len() {
                let to = self.blocks[from as usize].successors[index];
                self.blocks[to as usize].predecessors.push(from);
            }
        }
    }

    fn split(&mut self, instructions: &[Instruction]) {
        let mut is_target = vec![false; instructions.len()];
        let targets = (0..instructions.len()).filter_map(|index| self.target(index));
        for target in targets.chain(self.cases.values().flatten().copied()) {
            is_target[target] = true;
        }
        self.blocks.clear();
        self.blocks.reserve(instructions.len() / 4);
        for (index, instruction) in instructions.iter().enumerate() {
            let continues = index.checked_sub(1).is_some_and(|before| {
                let previous = &instructions[before];
                self.links[before].falls_through
                    && matches!(previous.control, Control::Next | Control::Call(_))
                    && previous.end() == instruction.address
                    && previous.predicate == instruction.predicate
                    && (previous.predicate.is_none()
                        || !previous.sets_flags && previous.control == Control::Next)
            });
            match self.blocks.last_mut() {
                Some(block) if continues && !is_target[index] && index != self.entry => {
                    block.instructions.end += 1
                }
                _ => self.blocks.push(Block {
                    instructions: index..index + 1,
                    successors: SmallVec::new(),
                    predecessors: SmallVec::new(),
                    position: UNVISITED,
                    is_root: false,
                }),
            }
            self.links[index].block = self.blocks.len() as u32 - 1;
        }
    }

    fn successors(&self, instructions: &[Instruction], block: usize) -> SmallVec<[u32; 2]> {
        /// More predicated blocks in a row than any compiler writes.
        const LONGEST_SKIP: usize = 64;
        let after = |block: usize| {
            let end = self.blocks[block].instructions.end;
            instructions.get(end).filter(|next| next.address == instructions[end - 1].end()).map(|_| end)
        };
        let last = self.blocks[block].instructions.end - 1;
        let next = after(block).filter(|_| self.links[last].falls_through);
        let mut successors = SmallVec::new();
        for first in self.target(last).into_iter().chain(self.cases(last).iter().copied()).chain(next) {
            let skip =
                |&start: &usize| instructions[start].predicate.and_then(|_| after(self.block_of(start)));
            let starts = std::iter::successors(Some(first), skip).take(LONGEST_SKIP);
            successors.extend(starts.map(|start| self.links[start].block));
        }
        successors
    }

    fn arrange(&mut self, code: &Code) {
        self.order.clear();
        if self.blocks.is_empty() {
            return;
        }
        self.visit(self.block_of(self.entry));
        self.reached = self.order.len();
        if self.reached == self.blocks.len() {
            return;
        }
        let mut orphans: Vec<usize> = (0..self.blocks.len()).collect();
        orphans.retain(|&orphan| {
            let block = &self.blocks[orphan];
            block.position == UNVISITED
                && !code.instructions()[block.instructions.clone()].iter().all(|each| is_idle(code, each))
        });
        let mut follows_orphan = vec![false; self.blocks.len()];
        for &successor in orphans.iter().flat_map(|&orphan| &self.blocks[orphan].successors) {
            follows_orphan[successor as usize] = true;
        }
        orphans.sort_by_key(|&orphan| follows_orphan[orphan]);
        for orphan in orphans {
            if self.blocks[orphan].position == UNVISITED {
                self.visit(orphan);
            }
        }
    }

    /// Appends the unvisited blocks that `root` reaches, in reverse postorder.
    fn visit(&mut self, root: usize) {
        let start = self.order.len();
        self.blocks[root].is_root = true;
        self.blocks[root].position = 0;
        let mut path = SmallVec::<[(u32, u32); 64]>::from_elem((root as u32, 0), 1);
        while let Some((block, taken)) = path.last_mut() {
            let Some(&next) = self.blocks[*block as usize].successors.get(*taken as usize) else {
                self.order.push(*block);
                path.pop();
                continue;
            };
            *taken += 1;
            if self.blocks[next as usize].position == UNVISITED {
                self.blocks[next as usize].position = 0;
                path.push((next, 0));
            }
        }
        self.order[start..].reverse();
        for (position, &block) in self.order.iter().enumerate().skip(start) {
            self.blocks[block as usize].position = position as u32;
        }
    }
}

/// The function that a call states, or else the GOT slot that it goes through.
fn callee(
    code: &Code,
    call: &Instruction,
    destination: Destination,
    surroundings: &dyn Surroundings,
) -> Option<Address> {
    match (destination, code.operations(call)) {
        (Destination::Direct(address), _) => Some(address),
        (_, [Operation::Load { from, .. }]) if from.address.base == Some(Register::IMAGE) => {
            let slot = Address(from.address.displacement as u64);
            match surroundings.constant_at(slot, from.size.min(8)) {
                Some(Constant::Address(function)) => Some(function),
                _ => Some(slot),
            }
        }
        _ => None,
    }
}
