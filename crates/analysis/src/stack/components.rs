//! Strongly connected components, by Tarjan's algorithm without recursion.

use super::fans::{Lists, Ways};
use super::{Edge, NodeId};

const UNSEEN: usize = usize::MAX;

/// The nodes that reach each other by fans, and by the edges that `counts`. Callees' components come before their
/// callers', and within one the node that was entered first comes last.
pub(super) fn components(
    (ways, lists): (&[Ways], &Lists),
    counts: impl Fn(NodeId, &Edge) -> bool,
) -> Vec<Vec<NodeId>> {
    let (mut order, mut low) = (vec![UNSEEN; ways.len()], vec![0; ways.len()]);
    let mut is_placed = vec![false; ways.len()];
    let (mut found, mut waiting, mut path, mut seen) = (Vec::new(), Vec::new(), Vec::new(), 0);
    // Of each list, the targets from the first that is unseen, and the one that has been waiting longest.
    let mut rests: Vec<_> = lists.targets.iter().map(|targets| targets.iter().peekable()).collect();
    let mut oldest = vec![None::<NodeId>; rests.len()];
    for root in 0..ways.len() {
        path.extend((order[root] == UNSEEN).then_some((root, 0)));
        while let Some((node, taken)) = path.pop() {
            if order[node] == UNSEEN {
                (order[node], low[node], seen) = (seen, seen, seen + 1);
                waiting.push(node);
                for &(list, _) in lists.holding(node) {
                    oldest[list] = oldest[list].filter(|&old| !is_placed[old]).or(Some(node));
                }
            }
            let (edge, fans) = (ways[node].edges.get(taken), &ways[node].fans);
            let unseen = fans.iter().filter_map(|fan| {
                while rests[fan.list].next_if(|target| order[target.to] != UNSEEN).is_some() {}
                Some(rests[fan.list].peek()?.to)
            });
            if let Some(to) = unseen
                .min()
                .filter(|&to| edge.is_none_or(|edge| to < edge.to || edge.order == Edge::SUPPLIED))
            {
                path.extend([(node, taken), (to, 0)]);
                continue;
            } else if let Some(edge) = edge {
                path.push((node, taken + 1));
                match order[edge.to] {
                    _ if !counts(node, edge) || is_placed[edge.to] => {}
                    UNSEEN => path.push((edge.to, 0)),
                    earlier => low[node] = low[node].min(earlier),
                }
                continue;
            }
            let reached = fans.iter().filter_map(|fan| oldest[fan.list]).filter(|&old| !is_placed[old]);
            low[node] = reached.map(|old| order[old]).fold(low[node], usize::min);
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
