//! Where stacks begin: the entry point, vector tables, and the functions that `threads` has seen started.

use std::ops::Range;

use foldhash::HashMap;
use memlens_isa::Program;
use memlens_model::{Address, Arch, BinaryKind, Role};

use super::body::Key;
use super::vectors::{MOST_VECTORS, is_vectors, word_at};
use super::{CallGraph, NodeId};

/// The vectors of NMI and HardFault, whose priorities are fixed above all others.
const FIXED_VECTORS: [u64; 2] = [2, 3];

/// RISC-V's `mret`.
const TRAP_RETURN: [u8; 4] = 0x3020_0073_u32.to_le_bytes();

/// A function with which a stack begins.
#[derive(Clone, Copy, Debug)]
pub struct Root {
    /// The function.
    pub node: NodeId,
    /// Why it is one.
    pub kind: RootKind,
}

/// Why a function is a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootKind {
    /// The program starts with it.
    Entry,
    /// It handles interrupts or traps.
    Handler {
        /// How many times it can be on the stack: once for each of its vectors.
        vectors: u64,
    },
    /// A thread starts with it, or a signal runs it.
    Thread,
    /// No call to it is known.
    Uncalled,
    /// It was asked for.
    Named,
}

/// What a Cortex-M pushes when it takes an exception.
#[derive(Clone, Copy, Debug)]
pub struct ExceptionFrame {
    /// Its size, with the word that may align it.
    pub bytes: u64,
    /// Whether it has the floating-point registers.
    pub has_floats: bool,
}

impl CallGraph<'_, '_> {
    /// The roots that the file shows. `uncalled` adds each function that no known call reaches; a file
    /// that is no program has those that others can call anyway.
    pub fn roots(&self, uncalled: bool) -> Vec<Root> {
        let code = &self.functions.code;
        let is_program = matches!(code.binary.kind, BinaryKind::Executable | BinaryKind::PositionIndependent);
        let is_called = self.called();
        let vectors: Vec<_> = self.cortex_m_vectors().map(|(_, node)| node).collect();
        let has_entry = is_program && vectors.is_empty() || code.binary.entry.0 != 0;
        let entry = self.node_at(code.binary.entry.0).filter(|_| has_entry);
        // The C library calls `main` through a pointer.
        let main = code.symbol_named("main").and_then(|main| self.node_at(main.address.0));
        let entries = [vectors.first().copied(), entry, main.filter(|&main| !is_called[main])];
        let mut roots: Vec<_> =
            entries.into_iter().flatten().map(|node| Root { node, kind: RootKind::Entry }).collect();

        let handlers = if vectors.is_empty() && is_program { self.trap_handlers() } else { vectors };
        let mut counts = HashMap::<NodeId, u64>::default();
        handlers.iter().for_each(|&node| *counts.entry(node).or_default() += 1);
        roots.extend(
            handlers.iter().map(|&node| Root { node, kind: RootKind::Handler { vectors: counts[&node] } }),
        );
        let started =
            self.nodes.iter().flat_map(|node| &node.starts).filter_map(|start| self.node_at(start.0));
        roots.extend(started.map(|node| Root { node, kind: RootKind::Thread }));
        for (node, function) in self.functions.all().iter().enumerate() {
            let is_offered =
                || !is_program && code.symbols_at(function.code.start).iter().any(|symbol| symbol.global);
            if !is_called[node] && (uncalled || is_offered())
                || code.binary.kind == BinaryKind::Library && is_offered()
            {
                roots.push(Root { node, kind: RootKind::Uncalled });
            }
        }
        let mut is_root = vec![false; self.nodes.len()];
        roots.retain(|root| !std::mem::replace(&mut is_root[root.node], true));
        roots
    }

    /// The frame of each exception, if this is a Cortex-M's program.
    pub fn exception_frame(&self) -> Option<ExceptionFrame> {
        let has_floats = self.nodes.iter().any(|node| node.uses_floats);
        // r0-r3, r12, lr, pc and xPSR; then s0-s15, FPSCR and a spare word.
        let words = 8 + if has_floats { 18 } else { 0 } + 1;
        self.vectors.as_ref().map(|_| ExceptionFrame { bytes: 4 * words, has_floats })
    }

    /// The handlers of a Cortex-M's NMI and HardFault.
    pub(super) fn fixed_handlers(&self) -> Vec<NodeId> {
        self.cortex_m_vectors()
            .filter(|(index, _)| FIXED_VECTORS.contains(index))
            .map(|(_, node)| node)
            .collect()
    }

    /// The function that starts at an address, which is odd for Thumb code.
    fn node_at(&self, address: u64) -> Option<NodeId> {
        let start = crate::abi::code_address(self.functions.code.binary.target, Address(address));
        self.ids.get(&Key::Code(start)).copied()
    }

    /// The number and the handler of each of a Cortex-M's vectors that has one, from reset on.
    fn cortex_m_vectors(&self) -> impl Iterator<Item = (u64, NodeId)> {
        let handlers = self.vectors.iter().flat_map(|table| &table.handlers);
        handlers.map(|&(index, start)| (index, self.ids[&Key::Code(start)]))
    }

    /// The handlers of other processors: those in or named by a section of vectors, and RISC-V's that return from a trap.
    fn trap_handlers(&self) -> Vec<NodeId> {
        let code = &self.functions.code;
        let mut handlers = Vec::new();
        let sections = code
            .binary
            .sections
            .iter()
            .filter(|section| is_vectors(&section.name) && section.role != Role::Zeroed);
        for section in sections.clone() {
            let words = 0..MOST_VECTORS.min(section.size / u64::from(code.binary.target.pointer_size));
            let words =
                words.filter_map(|index| word_at(code, section.address, index)).filter(|&word| word != 0);
            handlers.extend(words.filter_map(|word| self.node_at(word)));
        }
        for (node, function) in self.functions.all().iter().enumerate() {
            let Range { start, end } = function.code;
            let bytes = || code.bytes_at(start).get(..(end.0 - start.0) as usize).unwrap_or_default();
            if sections.clone().any(|section| section.contains(start))
                || code.binary.target.arch == Arch::RiscV
                    && memchr::memmem::find_iter(bytes(), &TRAP_RETURN).any(|at| at % 2 == 0)
            {
                handlers.push(node);
            }
        }
        handlers
    }
}
