//! How deep the stack can get. A depth that is called bounded is never too small.
//!
//! 1. `body` reads each function's code: how deep it goes itself, and how deep it is at each call, tail
//!    call and place where it runs on into the next function. `levels` follows the stack pointer.
//! 2. `targets` proves where indirect calls go, through constant tables; `vtables` does so for virtual
//!    calls. `rivals` finds every table that an unchecked index may be meant for. Whatever is not proved is a
//!    [`Gap`]. `callees` reads each table once.
//! 3. [`CallGraph`] joins the bodies. A jump into the middle of a function is a node of its own, and
//!    `fans` lists the targets of a large table once for all of its callers.
//! 4. `roots` finds where stacks begin, and `depths` the deepest path from each node.

mod arrays;
mod body;
mod callees;
mod components;
mod depths;
mod exits;
mod fans;
mod levels;
mod nesting;
mod rivals;
mod roots;
mod stripped;
mod targets;
mod threads;
mod vectors;
mod vtables;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memlens_model::{Address, Name};
use rayon::prelude::*;

use self::body::{Body, Call, Key, function_after};
use self::callees::{Callees, Tables};
use self::components::{components, membership};
pub use self::depths::{Cause, Depths, Hop, Supplied};
use self::fans::{Fan, ListId, Lists, Target, Ways};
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

/// A call with more targets than this is a [`Fan`].
const FEW_TARGETS: usize = 8;

/// Who calls whom in a program, and with how much of the stack in use.
pub struct CallGraph<'f, 'a> {
    /// The program's functions. The first nodes are these, in the same order.
    pub functions: &'f Functions<'a>,
    /// Each place where code is entered.
    pub nodes: Vec<Node<'f>>,
    ids: HashMap<Key<'f>, NodeId>,
    lists: Lists,
    /// The list of each set of callees, by its address. The set is kept, so that no other gets that.
    listed: HashMap<usize, (ListId, Arc<Callees<'f>>)>,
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
    ways: Ways,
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
    /// Its call's place among those of its node.
    order: u32,
}

impl Edge {
    /// The order of a call through a rival table, and that of one which the program's authors state.
    const RIVAL: u32 = 1 << 31;
    const SUPPLIED: u32 = u32::MAX;

    /// Where it goes among a node's edges. Of equally deep paths the first is shown.
    fn rank(&self) -> impl Ord + use<> {
        let own = (self.order != Self::SUPPLIED).then_some((self.to, Reverse(self.bytes), self.order));
        (own.is_none(), own)
    }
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
        let (nodes, ids, lists, listed) = Default::default();
        let mut graph = Self { functions, nodes, ids, lists, listed, vectors: None };
        let tables = Tables::default();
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
                let read = |node: &Node<'f>| {
                    Body::read(&reader, (&rivals, &tables), globals, node.key, node.function)
                };
                batch.iter().map(read).collect::<Vec<_>>()
            };
            let bodies: Vec<_> = graph.nodes[read..].par_chunks(BATCH).flat_map_iter(read_batch).collect();
            for mut body in bodies {
                vtables.resolve(functions, &mut body);
                for (order, (gap, call)) in (Edge::RIVAL..).zip(std::mem::take(&mut body.doubtful)) {
                    doubtful.push((read, gap, graph.ways(vec![call], order)));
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
                ways: Ways::default(),
                starts: Vec::new(),
                uses_floats: false,
            });
            self.nodes.len() - 1
        })
    }

    /// The ways that some calls lead, of which the first has some order.
    fn ways(&mut self, calls: Vec<Call<'f>>, first: u32) -> Ways {
        let (mut ways, is_rival) = (Ways::default(), first >= Edge::RIVAL);
        for (order, call) in (first..).zip(calls) {
            let mut edge = |to, bytes, table| Edge { to: self.id(to), bytes, table, is_rival, order };
            match call {
                Call::One { to, bytes, table } => ways.edges.push(edge(to, bytes, table)),
                Call::Each { callees, bytes } if callees.targets.len() <= FEW_TARGETS => {
                    ways.edges.extend(callees.targets.iter().map(|&(to, table)| edge(to, bytes, table)))
                }
                Call::Each { callees, bytes } => {
                    ways.fans.push(Fan { list: self.list(callees), bytes, is_rival, order })
                }
            }
        }
        ways
    }

    fn list(&mut self, callees: Arc<Callees<'f>>) -> ListId {
        let address = Arc::as_ptr(&callees).addr();
        if let Some((list, _)) = self.listed.get(&address) {
            return *list;
        }
        let targets = callees.targets.iter().map(|&(to, table)| Target { to: self.id(to), table }).collect();
        let list = self.lists.add(targets);
        self.listed.insert(address, (list, callees));
        list
    }

    /// Adds the calls through rival tables. Where those lead back to the caller, as the outer table of a nested
    /// dispatch does, the call is unresolved: the recursion that they would show is seldom there.
    fn settle(&mut self, doubtful: Vec<(NodeId, Gap, Ways)>) {
        if doubtful.is_empty() {
            return;
        }
        let mut all: Vec<_> = self.nodes.iter().map(|node| node.ways.clone()).collect();
        for (caller, _, ways) in &doubtful {
            all[*caller].edges.extend(&ways.edges);
            all[*caller].fans.extend(&ways.fans);
        }
        let cycles = membership(&components((&all, &self.lists), |_, _| true), all.len());
        let lists = self.lists.targets.iter().enumerate();
        let entered: HashSet<_> = lists
            .flat_map(|(list, targets)| targets.iter().map(move |each| (list, each.to)))
            .map(|(list, to)| (list, cycles[to]))
            .collect();
        for (caller, gap, ways) in doubtful {
            if ways.edges.iter().any(|edge| cycles[edge.to] == cycles[caller])
                || ways.fans.iter().any(|fan| entered.contains(&(fan.list, cycles[caller])))
            {
                self.nodes[caller].gaps.push(gap);
            } else {
                self.nodes[caller].ways.add(ways);
            }
        }
    }

    fn fill(&mut self, id: NodeId, body: Body<'f>) {
        let Body { frame, gaps, calls, starts, uses_floats, .. } = body;
        let mut ways = Ways::default();
        ways.add(self.ways(calls, 0));
        let node = &mut self.nodes[id];
        *node = Node { frame, gaps, ways, starts, uses_floats, ..*node };
    }

    /// For each node, whether a known call from another node leads into its function.
    fn called(&self) -> Vec<bool> {
        let (mut is_called, mut callers) = (vec![false; self.nodes.len()], vec![0; self.lists.targets.len()]);
        for (from, node) in self.nodes.iter().enumerate() {
            // Two callers of a list call all of it from elsewhere.
            let edges = node.ways.with(|list| {
                callers[list] += 1;
                self.lists.targets[list].iter().copied().take(if callers[list] <= 2 { usize::MAX } else { 0 })
            });
            edges
                .iter()
                .filter(|edge| edge.to != from)
                .for_each(|edge| is_called[self.whole(edge.to)] = true);
        }
        is_called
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
    pub fn member(&self, node: NodeId) -> Option<Arc<str>> {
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
