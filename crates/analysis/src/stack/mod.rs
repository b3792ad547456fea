//! How deep the stack can get. A depth that is called bounded is never too small.
//!
//! 1. `body` reads each function's code: how deep it goes itself, and how deep it is at each call, tail
//!    call and place where it runs on into the next function. `levels` follows the stack pointer.
//! 2. `targets` proves where indirect calls go, through constant tables; `vtables` does so for virtual
//!    calls. `rivals` finds every table that an unchecked index may be meant for. Whatever is not proved is a
//!    [`Gap`].
//! 3. [`CallGraph`] joins the bodies. A jump into the middle of a function is a node of its own.
//! 4. `roots` finds where stacks begin, and `depths` the deepest path from each node.

mod arrays;
mod body;
mod components;
mod depths;
mod exits;
mod levels;
mod nesting;
mod rivals;
mod roots;
mod stripped;
mod targets;
mod threads;
mod vectors;
mod vtables;

use foldhash::HashMap;
use memlens_model::{Address, Name};
use rayon::prelude::*;

use self::body::{Body, Key, function_after};
use self::components::{components, membership};
pub use self::depths::{Cause, Depths, Hop, Supplied};
pub use self::nesting::Nesting;
use self::rivals::Rivals;
pub use self::roots::{ExceptionFrame, Root, RootKind};
pub use self::stripped::find_functions;
use self::vectors::VectorTable;
use self::vtables::Vtables;
use crate::demangle;
use crate::functions::{Functions, Listed, Reader, Relation};
use crate::names::Pattern;
use crate::operands::Globals;

/// A place in a [`CallGraph`]'s list of nodes.
pub type NodeId = usize;

/// Who calls whom in a program, and with how much of the stack in use.
pub struct CallGraph<'f, 'a> {
    /// The program's functions. The first nodes are these, in the same order.
    pub functions: &'f Functions<'a>,
    /// Each place where code is entered.
    pub nodes: Vec<Node<'f>>,
    ids: HashMap<Key<'f>, NodeId>,
    vectors: Option<VectorTable>,
}

/// Code that is entered at one place, or a function of another file.
pub struct Node<'f> {
    key: Key<'f>,
    /// The function that holds it, unless it is imported.
    pub function: Option<&'f Listed>,
    /// The most that it uses without its callees, with the red zone.
    pub frame: u64,
    /// What is not known of it.
    pub gaps: Vec<Gap>,
    edges: Vec<Edge>,
    /// The functions that it starts as threads or signal handlers.
    starts: Vec<Address>,
    uses_floats: bool,
}

/// A way from one node to another.
#[derive(Clone, Copy, Debug)]
struct Edge {
    to: NodeId,
    /// The bytes in use above the callee's frame.
    bytes: u64,
    /// The constant table that it goes through.
    table: Option<Address>,
    /// Whether that table counts only because nothing rules it out.
    is_rival: bool,
}

/// Something that keeps a depth from being bounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// The targets of the call or jump here are not proved.
    Unresolved {
        /// The instruction.
        at: Address,
        /// The bytes in use above the callee's frame.
        bytes: u64,
    },
    /// The stack pointer goes where only the running program knows.
    Dynamic,
    /// The bytes here are run, but are no instruction that memlens knows.
    Undecodable(Address),
    /// Windows runs its exception handlers below the frames of the throw and of the exception runtime.
    Funclets,
    /// Another file has the code.
    Import,
    /// It can call itself.
    Recursion,
}

impl<'f, 'a> CallGraph<'f, 'a> {
    /// Reads every function.
    pub fn new(functions: &'f Functions<'a>, globals: &Globals<'a>) -> Self {
        let mut graph = Self { functions, nodes: Vec::new(), ids: HashMap::default(), vectors: None };
        let vectors = VectorTable::find(functions);
        let handlers = vectors.iter().flat_map(|table| &table.handlers).map(|&(_, start)| start);
        for start in functions.all().iter().map(|function| function.code.start).chain(handlers) {
            graph.id(Key::Code(start));
        }
        let rivals = Rivals::new(functions, globals, vectors.as_ref().map(|table| table.bytes.clone()));
        graph.vectors = vectors;
        let mut vtables = Vtables::new(functions);
        let globals = (!vtables.is_empty() && functions.debug.is_some()).then_some(globals);
        let (mut read, mut doubtful) = (0, Vec::new());
        while read < graph.nodes.len() {
            /// A reader keeps the units that it opens, so each gets only this many functions.
            const BATCH: usize = 64;
            let read_batch = |batch: &[Node<'f>]| {
                let reader = Reader::wary(functions);
                let read = |node: &Node<'f>| Body::read(&reader, &rivals, globals, node.key, node.function);
                batch.iter().map(read).collect::<Vec<_>>()
            };
            let bodies: Vec<_> = graph.nodes[read..].par_chunks(BATCH).flat_map_iter(read_batch).collect();
            for mut body in bodies {
                vtables.resolve(functions, &mut body);
                for (gap, calls) in std::mem::take(&mut body.doubtful) {
                    doubtful.push((read, gap, graph.edges(calls)));
                }
                graph.fill(read, body);
                read += 1;
            }
        }
        graph.settle(doubtful);
        graph
    }

    fn id(&mut self, key: Key<'f>) -> NodeId {
        // newlib's `strcmp` has instructions before its symbol.
        let holder =
            |address| self.functions.holding(address).or_else(|| function_after(self.functions, address));
        *self.ids.entry(key).or_insert_with(|| {
            self.nodes.push(Node {
                key,
                function: key.address().and_then(holder),
                frame: 0,
                gaps: Vec::new(),
                edges: Vec::new(),
                starts: Vec::new(),
                uses_floats: false,
            });
            self.nodes.len() - 1
        })
    }

    fn edges(&mut self, calls: Vec<body::Call<'f>>) -> Vec<Edge> {
        let edge = |call: body::Call<'f>| Edge {
            to: self.id(call.to),
            bytes: call.bytes,
            table: call.table,
            is_rival: false,
        };
        calls.into_iter().map(edge).collect()
    }

    /// Adds the calls through rival tables. Where those lead back to the caller, as the outer table of a nested
    /// dispatch does, the call is unresolved: the recursion that they would show is seldom there.
    fn settle(&mut self, doubtful: Vec<(NodeId, Gap, Vec<Edge>)>) {
        if doubtful.is_empty() {
            return;
        }
        let mut edges: Vec<_> = self.nodes.iter().map(|node| node.edges.clone()).collect();
        doubtful.iter().for_each(|(caller, _, calls)| edges[*caller].extend(calls));
        let cycles = membership(&components(&edges, |_, _| true), edges.len());
        for (caller, gap, calls) in doubtful {
            let node = &mut self.nodes[caller];
            if calls.iter().any(|edge| cycles[edge.to] == cycles[caller]) {
                node.gaps.push(gap);
            } else {
                node.edges.extend(calls.into_iter().map(|edge| Edge { is_rival: true, ..edge }));
                keep_deepest(&mut node.edges);
            }
        }
    }

    fn fill(&mut self, id: NodeId, body: Body<'f>) {
        let Body { frame, gaps, calls, starts, uses_floats, .. } = body;
        let mut edges = self.edges(calls);
        keep_deepest(&mut edges);
        let node = &mut self.nodes[id];
        *node = Node { frame, gaps, edges, starts, uses_floats, ..*node };
    }

    /// The node at a function's start.
    pub fn node_of(&self, function: &Listed) -> NodeId {
        self.ids[&Key::Code(function.code.start)]
    }

    /// The node that stands for all of the function that a node is in.
    pub fn whole(&self, node: NodeId) -> NodeId {
        self.nodes[node].function.map_or(node, |function| self.node_of(function))
    }

    /// The member of an archive that holds a node's function.
    pub fn member(&self, node: NodeId) -> Option<std::sync::Arc<str>> {
        self.functions.code.member_at(self.nodes[node].function?.code.start)
    }

    /// The functions and the imports that a typed name stands for.
    pub fn matching(&self, pattern: &Pattern) -> Vec<NodeId> {
        let found = self.functions.matching(pattern);
        let own = found.iter().filter(|each| !matches!(each.relation, Relation::Inlined(_)));
        let is_named = |node: &NodeId| {
            matches!(self.nodes[*node].key, Key::Import(symbol)
                if symbol == pattern.text() || pattern.rank(&demangle(symbol)).is_some())
        };
        let imports = (self.functions.all().len()..self.nodes.len()).filter(is_named);
        own.map(|each| self.node_of(each.function)).chain(imports).collect()
    }

    /// The name of a node's function, or its address if it has none.
    pub fn name(&self, node: NodeId) -> Name<'f> {
        let Node { key, function, .. } = self.nodes[node];
        let address = match key {
            Key::Import(symbol) => return demangle(symbol),
            Key::Code(address) | Key::Routine(address) => function.map_or(address, |each| each.code.start),
        };
        match (self.functions.code.symbols_at(address), function) {
            // Firmware makes each unused interrupt an alias of one handler.
            (aliases, _) if let Some(own) = aliases.iter().find(|alias| alias.name == "Default_Handler") => {
                own.name.clone()
            }
            ([first, .., last], Some(function)) if first.size == last.size && function.unit.is_some() => {
                Reader::new(self.functions).heading(function).name
            }
            ([symbol, ..], _) => demangle(&symbol.name),
            ([], _) => address.to_string().into(),
        }
    }
}

/// Leaves one edge to each node.
fn keep_deepest(edges: &mut Vec<Edge>) {
    edges.sort_by_key(|edge| (edge.to, std::cmp::Reverse(edge.bytes)));
    edges.dedup_by_key(|edge| edge.to);
}
