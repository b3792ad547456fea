//! The deepest path from each node, callees first.
//!
//! Functions that reach each other form a group. The calls within it to a function with a stated number of
//! levels are cut. A path through the group is then a first stretch up to a cut, and one stretch for each
//! level, so its depth is at most the sum of the longest of each. A cycle that remains is a loop if it is
//! all tail calls from an empty frame, and otherwise recursion without a bound.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use memlens_model::Address;

use super::components::{components, membership};
use super::fans::{ListId, Lists, Target, Ways};
use super::{CallGraph, Edge, Gap, NodeId};

/// How many causes are kept for each node. The kernel has thousands behind most functions.
const MOST_CAUSES: usize = 40;

/// What a program's authors say of it, by the [whole](CallGraph::whole) function.
#[derive(Debug, Default)]
pub struct Supplied {
    /// All that a function's unresolved calls can go to.
    pub calls: HashMap<NodeId, Vec<NodeId>>,
    /// How many times a function can be on the stack at once.
    pub recursion: HashMap<NodeId, u64>,
    /// The most that `alloca` and arrays of variable length add to a frame.
    pub dynamic: HashMap<NodeId, u64>,
    /// The depth of a function with all that it calls.
    pub depth: HashMap<NodeId, u64>,
    /// The priority of a handler.
    pub priority: HashMap<NodeId, i64>,
}

/// A reason for which depths are unbounded.
#[derive(Clone, Debug)]
pub struct Cause {
    /// Where it is.
    pub node: NodeId,
    /// The first of that node's gaps of this sort.
    pub gap: Gap,
    /// For recursion, the shortest way from the node back to it.
    pub cycle: Vec<Hop>,
}

/// One function on a path.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    /// The function.
    pub node: NodeId,
    /// What it adds to the depth.
    pub bytes: u64,
    /// What the further levels of a bounded recursion add here.
    pub repeated: u64,
    /// An entry of the table through which it calls the next.
    pub table: Option<Address>,
    /// Whether that table counts only because nothing rules it out.
    pub is_rival: bool,
}

/// How deep the stack gets from each node of a graph.
pub struct Depths {
    /// Every cause in the program.
    pub causes: Vec<Cause>,
    ways: Vec<Ways>,
    /// Without the targets that have stated levels, to which there are edges instead.
    lists: Lists,
    leaders: Vec<Leaders>,
    frames: Vec<u64>,
    groups: Vec<usize>,
    /// The stated levels of each node.
    levels: HashMap<NodeId, u64>,
    states: Vec<State>,
    /// By group, the first causes that it reaches.
    reached: Vec<Vec<u32>>,
}

#[derive(Clone, Copy, Default)]
struct State {
    is_done: bool,
    /// The deepest path that takes no cut call, and its first edge.
    straight: u64,
    next: Option<Edge>,
    /// The longest path through a cut call, up to the callee.
    stretch: u64,
    depth: u64,
}

/// The targets of a list that are done and lead furthest. Only one group can both call a list and have targets of it.
#[derive(Clone, Copy, Default)]
struct Leaders {
    /// By their depths, of the groups that are solved.
    depth: Leader,
    /// Of the group that is being solved.
    straight: Leader,
    stretch: Leader,
}

type Leader = Option<(u64, Target)>;

fn challenge(leader: &mut Leader, bytes: u64, target: Target) {
    if leader.is_none_or(|(most, old)| (bytes, Reverse(target.to)) > (most, Reverse(old.to))) {
        *leader = Some((bytes, target));
    }
}

/// The targets that each list has among some nodes.
type Shares = HashMap<ListId, Vec<Target>>;

impl Depths {
    /// Works out every depth.
    pub fn new(graph: &CallGraph, supplied: &Supplied) -> Self {
        let count = graph.nodes.len();
        let mut depths = Self {
            causes: Vec::new(),
            ways: Vec::with_capacity(count),
            lists: graph.lists.only(|node| !supplied.recursion.contains_key(&node)),
            leaders: vec![Leaders::default(); graph.lists.targets.len()],
            frames: Vec::with_capacity(count),
            groups: Vec::new(),
            levels: supplied.recursion.clone(),
            states: vec![State::default(); count],
            reached: Vec::new(),
        };
        let levelled = graph.lists.only(|node| supplied.recursion.contains_key(&node));
        (0..count).for_each(|node| depths.add((graph, &levelled), supplied, node));
        let groups = components((&depths.ways, &depths.lists), |_, _| true);
        depths.groups = membership(&groups, count);
        let mut parts = components((&depths.ways, &depths.lists), |from, edge| !depths.is_cut(from, edge));
        let part_of = membership(&parts, count);
        parts.sort_by_key(|members| depths.groups[members[0]]);
        let mut parts = parts.iter().peekable();
        for (group, members) in groups.iter().enumerate() {
            while let Some(part) = parts.next_if(|part| depths.groups[part[0]] == group) {
                depths.solve_part(part, &part_of, graph.functions.all().len());
            }
            depths.solve_group(members);
        }
        depths.spread_causes(&groups);
        depths
    }

    /// Takes over a node, with what was supplied in place of its gaps.
    fn add(&mut self, (graph, levelled): (&CallGraph, &Lists), supplied: &Supplied, id: NodeId) {
        let (node, whole) = (&graph.nodes[id], graph.whole(id));
        if let Some(&depth) = supplied.depth.get(&whole) {
            self.ways.push(Ways::default());
            return self.frames.push(depth.max(node.frame));
        }
        let (mut ways, mut extra, first) = (Ways::default(), 0, self.causes.len());
        let edges = node.ways.with(|list| levelled.targets[list].iter().copied()).into_owned();
        ways.add(Ways { edges, fans: node.ways.fans.clone() });
        for &gap in &node.gaps {
            let is_alike = |cause: &Cause| std::mem::discriminant(&cause.gap) == std::mem::discriminant(&gap);
            match gap {
                Gap::Unresolved { bytes, .. } if let Some(targets) = supplied.calls.get(&whole) => {
                    let edge = |&to| Edge { to, bytes, table: None, is_rival: false, order: Edge::SUPPLIED };
                    ways.edges.extend(targets.iter().map(edge));
                }
                Gap::Dynamic if let Some(&bytes) = supplied.dynamic.get(&whole) => extra = bytes,
                _ if self.causes[first..].iter().any(is_alike) => {}
                _ => self.causes.push(Cause { node: id, gap, cycle: Vec::new() }),
            }
        }
        let all = ways
            .edges
            .iter_mut()
            .map(|edge| &mut edge.bytes)
            .chain(ways.fans.iter_mut().map(|fan| &mut fan.bytes));
        all.for_each(|bytes| *bytes = bytes.saturating_add(extra));
        self.ways.push(ways);
        self.frames.push(node.frame.saturating_add(extra));
    }

    fn is_cut(&self, from: NodeId, edge: &Edge) -> bool {
        self.groups[from] == self.groups[edge.to] && self.levels.contains_key(&edge.to)
    }

    /// Solves nodes that reach each other without a cut call. The first `wholes` nodes are whole functions.
    fn solve_part(&mut self, members: &[NodeId], part_of: &[usize], wholes: usize) {
        let is_inner =
            |from: NodeId, edge: &Edge| part_of[from] == part_of[edge.to] && !self.is_cut(from, edge);
        let mut shares = Shares::default();
        for &(list, target) in members.iter().flat_map(|&node| self.lists.holding(node)) {
            shares.entry(list).or_default().push(target);
        }
        let (callers, is_recursive) = self.callers_within(members, is_inner, &shares);
        let head = members.iter().max_by_key(|&&node| (node < wholes, callers.get(&node)));
        let cause = head.filter(|_| is_recursive).map(|&node| Cause {
            node,
            gap: Gap::Recursion,
            cycle: self.cycle(node, is_inner, shares),
        });
        self.causes.extend(cause);
        // Recursion gets one pass, which goes round it no more than once.
        while members.iter().fold(false, |changed, &node| self.relax(node) | changed)
            && !is_recursive
            && members.len() > 1
        {}
    }

    /// How many of some nodes call each of them, and whether any such call takes room.
    fn callers_within(
        &self,
        members: &[NodeId],
        is_inner: impl Fn(NodeId, &Edge) -> bool,
        shares: &Shares,
    ) -> (HashMap<NodeId, usize>, bool) {
        let (mut callers, mut takes_room) = (HashMap::<NodeId, usize>::default(), false);
        let mut by_lists = HashMap::<Vec<ListId>, usize>::default();
        for &from in members {
            let Ways { edges, fans } = &self.ways[from];
            let fans = fans.iter().filter(|fan| shares.contains_key(&fan.list));
            takes_room |= fans.clone().any(|fan| fan.bytes > 0);
            let lists: Vec<_> = fans.map(|fan| fan.list).collect();
            for edge in edges.iter().filter(|edge| is_inner(from, edge)) {
                let is_in_fan =
                    || self.lists.holding(edge.to).iter().any(|(list, _)| lists.binary_search(list).is_ok());
                *callers.entry(edge.to).or_default() +=
                    usize::from(edge.order == Edge::SUPPLIED || !is_in_fan());
                takes_room |= edge.bytes > 0;
            }
            if !lists.is_empty() {
                *by_lists.entry(lists).or_default() += 1;
            }
        }
        for (lists, count) in by_lists {
            let targets: HashSet<_> =
                lists.iter().flat_map(|list| &shares[list]).map(|target| target.to).collect();
            targets.into_iter().for_each(|to| *callers.entry(to).or_default() += count);
        }
        (callers, takes_room)
    }

    /// Deepens a node by its callees that are done, and tells whether that changed anything.
    fn relax(&mut self, node: NodeId) -> bool {
        let old = self.states[node];
        let mut state = State { is_done: true, straight: old.straight.max(self.frames[node]), ..old };
        let leaders = |list: ListId| {
            let Leaders { depth, straight, stretch } = self.leaders[list];
            [depth, straight, stretch].into_iter().flatten().map(|(_, target)| target)
        };
        for edge in self.ways[node].with(leaders).iter() {
            let (callee, is_within) = (self.states[edge.to], self.groups[edge.to] == self.groups[node]);
            if self.is_cut(node, edge) {
                state.stretch = state.stretch.max(edge.bytes);
            } else if callee.is_done {
                let depth = edge.bytes.saturating_add(if is_within { callee.straight } else { callee.depth });
                if depth > state.straight {
                    (state.straight, state.next) = (depth, Some(*edge));
                }
                if is_within {
                    state.stretch = state.stretch.max(edge.bytes.saturating_add(callee.stretch));
                }
            }
        }
        self.states[node] = state;
        for &(list, target) in self.lists.holding(node) {
            challenge(&mut self.leaders[list].straight, state.straight, target);
            challenge(&mut self.leaders[list].stretch, state.stretch, target);
        }
        !old.is_done || (old.straight, old.stretch) != (state.straight, state.stretch)
    }

    fn solve_group(&mut self, members: &[NodeId]) {
        let (mut all_levels, mut last) = (0_u64, None);
        for node in members {
            let (Some(&levels), state) = (self.levels.get(node), self.states[*node]) else { continue };
            all_levels = all_levels.saturating_add(levels.saturating_mul(state.stretch));
            // The last stretch ends at the deepest leaf instead.
            last = last.max(Some(state.straight.saturating_sub(state.stretch)));
        }
        for node in members {
            let state = &mut self.states[*node];
            let first = if self.levels.contains_key(node) { 0 } else { state.stretch };
            let repeated = last.map_or(0, |last| first.saturating_add(all_levels).saturating_add(last));
            state.depth = state.straight.max(repeated);
            for &(list, target) in self.lists.holding(*node) {
                let leaders = &mut self.leaders[list];
                *leaders = Leaders { depth: leaders.depth, ..Leaders::default() };
                challenge(&mut leaders.depth, state.depth, target);
            }
        }
    }

    /// The shortest way from a node back to it.
    fn cycle(
        &self,
        start: NodeId,
        counts: impl Fn(NodeId, &Edge) -> bool,
        mut unvisited: Shares,
    ) -> Vec<Hop> {
        let (mut came_by, mut open) = (HashMap::default(), VecDeque::from([start]));
        while let Some(node) = open.pop_front().filter(|_| !came_by.contains_key(&start)) {
            let edges = self.ways[node].with(|list| unvisited.remove(&list).unwrap_or_default());
            for edge in edges.iter().filter(|edge| counts(node, edge)) {
                came_by.entry(edge.to).or_insert_with(|| {
                    open.push_back(edge.to);
                    Hop { node, bytes: edge.bytes, repeated: 0, table: edge.table, is_rival: edge.is_rival }
                });
            }
        }
        let before = |hop: &Hop| came_by.get(&hop.node).copied().filter(|_| hop.node != start);
        let mut cycle: Vec<_> = std::iter::successors(came_by.get(&start).copied(), before).collect();
        cycle.reverse();
        cycle
    }

    fn spread_causes(&mut self, groups: &[Vec<NodeId>]) {
        self.reached = vec![Vec::new(); groups.len()];
        for (index, cause) in (0..).zip(&self.causes) {
            self.reached[self.groups[cause.node]].push(index);
        }
        // For each list, the targets that are the first to bring each of its first causes.
        let mut bringers = Shares::default();
        for (group, members) in groups.iter().enumerate() {
            let mut all = std::mem::take(&mut self.reached[group]);
            all.truncate(MOST_CAUSES + 1);
            for &node in members {
                let find = |list: ListId| {
                    let (targets, mut causes) = (self.lists.targets[list].iter().copied(), Vec::new());
                    targets.filter(|target| self.gather_causes(target.to, &mut causes)).collect()
                };
                let edges =
                    self.ways[node].with(|list| bringers.entry(list).or_insert_with(|| find(list)).clone());
                edges.iter().for_each(|edge| _ = self.gather_causes(edge.to, &mut all));
            }
            self.reached[group] = all;
            members
                .iter()
                .flat_map(|&node| self.lists.holding(node))
                .for_each(|(list, _)| _ = bringers.remove(list));
        }
    }

    /// Adds the causes that a node reaches to some others, up to one more than are kept. Tells whether any was new.
    fn gather_causes(&self, node: NodeId, all: &mut Vec<u32>) -> bool {
        let known = all.len();
        for &cause in &self.reached[self.groups[node]] {
            if all.len() > MOST_CAUSES {
                break;
            } else if !all.contains(&cause) {
                all.push(cause);
            }
        }
        all.len() > known
    }

    /// The most bytes in use from a node on. If it is not bounded, that of the deepest path that is known.
    pub fn depth(&self, node: NodeId) -> u64 {
        self.states[node].depth
    }

    /// The places in [`causes`](Self::causes) of those that a node reaches, and whether there are more.
    /// It is bounded if there are none.
    pub fn causes_of(&self, node: NodeId) -> (&[u32], bool) {
        let all = &self.reached[self.groups[node]];
        (&all[..all.len().min(MOST_CAUSES)], all.len() > MOST_CAUSES)
    }

    /// The deepest path from a node. Its bytes add up to the depth.
    pub fn path(&self, root: NodeId) -> Vec<Hop> {
        let mut path: Vec<Hop> = Vec::new();
        for node in std::iter::successors(Some(root), |&node| self.states[node].next.map(|edge| edge.to)) {
            let State { straight, next, depth, .. } = self.states[node];
            let enters_group = path.last().is_none_or(|last| self.groups[last.node] != self.groups[node]);
            path.push(Hop {
                node,
                bytes: next.map_or(straight, |edge| edge.bytes),
                repeated: if enters_group { depth - straight } else { 0 },
                table: next.and_then(|edge| edge.table),
                is_rival: next.is_some_and(|edge| edge.is_rival),
            });
        }
        path
    }
}
