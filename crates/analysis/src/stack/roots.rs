//! Where stacks begin: the entry point, vector tables, and the functions that threads start with.

use std::ops::Range;

use foldhash::HashMap;
use memlens_isa::Program;
use memlens_model::{Address, Arch, BinaryKind, Memory, Role, SymbolKind};

use super::body::Key;
use super::{CallGraph, NodeId};
use crate::functions::CodeMap;

/// The functions that start a thread or set a signal's handler, each with the argument that says which.
const STARTERS: [(&str, usize); 17] = [
    ("pthread_create", 2),
    ("thrd_create", 1),
    ("clone", 0),
    ("signal", 1),
    (SIGACTION, 1),
    ("xTaskCreate", 0),
    ("xTaskCreateStatic", 0),
    ("xTaskCreatePinnedToCore", 0),
    ("osThreadNew", 0),
    ("z_impl_k_thread_create", 3),
    ("_tx_thread_create", 2),
    ("_txe_thread_create", 2),
    ("chThdCreateStatic", 3),
    ("rt_thread_create", 1),
    ("rt_thread_init", 2),
    ("kthread_create_on_node", 0),
    ("kernel_thread", 0),
];

/// Its argument points at a struct that starts with the handler.
pub(super) const SIGACTION: &str = "sigaction";

/// The vectors of NMI and HardFault, whose priorities are fixed above all others.
const FIXED_VECTORS: [u64; 2] = [2, 3];

/// A Cortex-M has 16 vectors of its own, and up to 496 interrupts.
pub(super) const SYSTEM_VECTORS: u64 = 16;
pub(super) const MOST_VECTORS: u64 = 512;

/// RISC-V's `mret`.
const TRAP_RETURN: [u8; 4] = 0x3020_0073_u32.to_le_bytes();

/// Which argument of a function is the one that it starts, if it starts any.
pub(super) fn started_argument(symbol: &str) -> Option<usize> {
    STARTERS.iter().find(|(name, _)| *name == symbol).map(|&(_, argument)| argument)
}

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
        let mut is_called = vec![false; self.nodes.len()];
        for (from, node) in self.nodes.iter().enumerate() {
            node.edges
                .iter()
                .filter(|edge| edge.to != from)
                .for_each(|edge| is_called[self.whole(edge.to)] = true);
        }
        let vectors: Vec<_> = self.cortex_m_vectors().into_iter().flatten().map(|(_, node)| node).collect();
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
        self.cortex_m_vectors().map(|_| ExceptionFrame { bytes: 4 * words, has_floats })
    }

    /// The handlers of a Cortex-M's NMI and HardFault.
    pub(super) fn fixed_handlers(&self) -> Vec<NodeId> {
        let vectors = self.cortex_m_vectors().into_iter().flatten();
        vectors.filter(|(index, _)| FIXED_VECTORS.contains(index)).map(|(_, node)| node).collect()
    }

    /// The function that starts at an address, which is odd for Thumb code.
    fn node_at(&self, address: u64) -> Option<NodeId> {
        let is_arm = self.functions.code.binary.target.arch == Arch::Arm;
        self.ids.get(&Key::Code(Address(address & !u64::from(is_arm)))).copied()
    }

    fn word_at(&self, table: Address, index: u64) -> Option<u64> {
        word_at(&self.functions.code, table, index)
    }

    /// The number and the handler of each vector that has one, from reset on.
    fn cortex_m_vectors(&self) -> Option<Vec<(u64, NodeId)>> {
        let code = &self.functions.code;
        if code.binary.target.arch != Arch::Arm || code.binary.kind != BinaryKind::Executable {
            return None;
        }
        let handler = |table, index| self.node_at(self.word_at(table, index).filter(|word| word & 1 == 1)?);
        let sections = code.binary.sections.iter().filter(|section| section.file_size() > 0);
        let lowest = sections.clone().map(|section| section.address).min();
        let by_section = sections.map(|section| (section.address, is_vectors(&section.name), section.size));
        let by_symbol = code.symbols().iter().filter(|symbol| symbol.kind != SymbolKind::Function);
        let by_symbol = by_symbol.map(|symbol| (symbol.address, is_vectors(&symbol.name), symbol.size));
        // A table starts with the first stack pointer and the reset handler.
        let is_table = |&(table, is_named, _): &(Address, bool, u64)| {
            self.word_at(table, 0).is_some_and(|top| top != 0 && top % 4 == 0)
                && handler(table, 1).is_some()
                && (is_named
                    || Some(table) == lowest
                    || table.0 % 128 == 0 && self.word_at(table, 1) == Some(code.binary.entry.0))
        };
        let tables: Vec<_> = by_section.chain(by_symbol).filter(is_table).collect();
        let table = tables.iter().min_by_key(|(_, is_named, _)| !is_named)?.0;
        let sizes = tables
            .iter()
            .filter(|&&(start, is_named, _)| start == table && is_named)
            .map(|&(.., size)| size / 4);
        // Some vendors keep a checksum among the first vectors, or give the table in pieces without sizes.
        let stated = sizes.max().unwrap_or(0).max(SYSTEM_VECTORS);
        let is_code =
            |index: u64| self.functions.at(table.plus(4 * index)).is_some_and(|each| each.code.start > table);
        let is_vector = |&index: &u64| {
            !is_code(index)
                && (index < stated
                    || self.word_at(table, index) == Some(0)
                    || handler(table, index).is_some())
        };
        let end = code.memory.section_at(table)?.1.end().0;
        let indexes = (1..MOST_VECTORS.min((end - table.0) / 4)).take_while(is_vector);
        Some(indexes.filter_map(|index| Some((index, handler(table, index)?))).collect())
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
                words.filter_map(|index| self.word_at(section.address, index)).filter(|&word| word != 0);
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

/// An entry of a table of pointers, as the file has it.
pub(super) fn word_at(code: &CodeMap, table: Address, index: u64) -> Option<u64> {
    let word = &mut [0; 8][..code.binary.target.pointer_size.into()];
    let is_there = code.memory.read(table.plus(index * word.len() as u64).0, word);
    is_there.then(|| code.binary.target.endian.number(word) as u64)
}

pub(super) fn is_vectors(name: &str) -> bool {
    let name = name.as_bytes();
    !name.starts_with(b"_Z") && name.windows(4).any(|part| part.eq_ignore_ascii_case(b"vect"))
}
