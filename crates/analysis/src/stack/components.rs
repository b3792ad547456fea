//! Strongly connected components, by Tarjan's algorithm without recursion.

use super::{Edge, NodeId};

const UNSEEN: usize = usize::MAX;

/// The nodes that reach each other by the edges that `counts`. Callees' components come before their
/// callers', and within one the node that was entered first comes last.
pub(super) fn components(edges: &[Vec<Edge>], counts: impl Fn(NodeId, &Edge) -> bool) -> Vec<Vec<NodeId>> {
    let (mut order, mut low) = (vec![UNSEEN; edges.len()], vec![0; edges.len()]);
    let mut is_placed = vec![false; edges.len()];
    let (mut found, mut waiting, mut path, mut seen) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for root in 0..edges.len() {
        path.extend((order[root] == UNSEEN).then_some((root, 0)));
        while let Some((node, taken)) = path.pop() {
            if taken == 0 {
                (order[node], low[node], seen) = (seen, seen, seen + 1);
                waiting.push(node);
            }
            if let Some(edge) = edges[node].get(taken) {
                path.push((node, taken + 1));
                match order[edge.to] {
                    _ if !counts(node, edge) || is_placed[edge.to] => {}
                    UNSEEN => path.push((edge.to, 0)),
                    earlier => low[node] = low[node].min(earlier),
                }
                continue;
            }
            if let Some(&(caller, _)) = path.last() {
                low[caller] = low[caller].min(low[node]);
            }
            if low[node] == order[node] {
                let first = waiting.partition_point(|&other| order[other] < order[node]);
                let members: Vec<_> = waiting.drain(first..).rev().collect();
                members.iter().for_each(|&member| is_placed[member] = true);
                found.push(members);
            }
        }
    }
    found
}

/// For each node, the place of its component.
pub(super) fn membership(components: &[Vec<NodeId>], nodes: usize) -> Vec<usize> {
    let mut places = vec![0; nodes];
    for (place, members) in components.iter().enumerate() {
        members.iter().for_each(|&member| places[member] = place);
    }
    places
}
