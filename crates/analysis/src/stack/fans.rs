//! Calls through large tables. Any number of functions may call through one, so its targets are listed once.
//!
//! A [`Fan`] stands for an edge to each target of a list. A pass over the graph keeps track of the few targets of
//! each list that can still matter to it, and so gets what it would from all of those edges.

use std::borrow::Cow;

use memlens_model::Address;

use super::{Edge, NodeId};

/// A place among the [`Lists`].
pub(super) type ListId = usize;

/// A node that a table leads to, with its entry there.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub to: NodeId,
    pub table: Option<Address>,
}

/// A call of each target of a list. Its other fields are those of the edges.
#[derive(Clone, Copy)]
pub(super) struct Fan {
    pub list: ListId,
    pub bytes: u64,
    pub is_rival: bool,
    pub order: u32,
}

/// The ways out of a node.
#[derive(Clone, Default)]
pub(super) struct Ways {
    pub edges: Vec<Edge>,
    pub fans: Vec<Fan>,
}

/// The targets of the large tables.
#[derive(Default)]
pub(super) struct Lists {
    /// Each by rising node.
    pub targets: Vec<Vec<Target>>,
    /// For the nodes up to the last that is in any, each list that has it, and its entry there.
    holders: Vec<Vec<(ListId, Target)>>,
}

impl Lists {
    pub fn add(&mut self, mut targets: Vec<Target>) -> ListId {
        targets.sort_by_key(|target| target.to);
        targets.dedup_by_key(|target| target.to);
        let (list, end) = (self.targets.len(), targets.last().map_or(0, |last| last.to + 1));
        self.holders.resize_with(self.holders.len().max(end), Vec::new);
        targets.iter().for_each(|&target| self.holders[target.to].push((list, target)));
        self.targets.push(targets);
        list
    }

    pub fn holding(&self, node: NodeId) -> &[(ListId, Target)] {
        self.holders.get(node).map_or(&[], Vec::as_slice)
    }

    /// The same lists with only some of their targets.
    pub fn only(&self, is_kept: impl Fn(NodeId) -> bool) -> Self {
        let mut lists = Self::default();
        for targets in &self.targets {
            lists.add(targets.iter().copied().filter(|target| is_kept(target.to)).collect());
        }
        lists
    }
}

impl Ways {
    /// Takes in more, and leaves the deepest edge to each node and the deepest fan to each list.
    pub fn add(&mut self, more: Self) {
        self.edges.extend(more.edges);
        self.edges.sort_by_key(Edge::rank);
        self.edges.dedup_by_key(|edge| edge.to);
        self.fans.extend(more.fans);
        self.fans.sort_by_key(|fan| (fan.list, std::cmp::Reverse(fan.bytes), fan.order));
        self.fans.dedup_by_key(|fan| fan.list);
    }

    /// The edges in order, with those to the targets that are `chosen` from each list.
    pub fn with<I: IntoIterator<Item = Target>>(
        &self,
        mut chosen: impl FnMut(ListId) -> I,
    ) -> Cow<'_, [Edge]> {
        if self.fans.is_empty() {
            return Cow::Borrowed(&self.edges);
        }
        let mut edges = self.edges.clone();
        for &Fan { list, bytes, is_rival, order } in &self.fans {
            let edge = |Target { to, table }| Edge { to, bytes, table, is_rival, order };
            edges.extend(chosen(list).into_iter().map(edge));
        }
        edges.sort_by_key(Edge::rank);
        edges.into()
    }
}
