//! The further tables that a call with an unchecked index may go through.
//!
//! Compilers fold the `k` of `table[n - k]` into the address, which may then be the start of another table.
//! The code does not tell which was written, so the functions of each like table count as callees too.
//! One that leads back to the caller is most often just the outer table of a nested dispatch. That is what it
//! is taken for if other code indexes it plainly, or if the table that the address counts from is private and
//! has no other reader, and so is there for this call. Otherwise the call is unresolved.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashSet;
use memlens_model::{Address, DebugInfo, StaticPlace, StaticVariable, TypeKind};

use super::components::{components, membership};
use super::{CallGraph, Edge, Gap, NodeId, keep_deepest};
use crate::Types;
use crate::statics::with_types;

/// One table that a call may go through, other than the one that its address counts from.
pub(super) struct Rival<Call> {
    pub table: Range<Address>,
    /// The one that the address counts from.
    pub apparent: Range<Address>,
    pub calls: Vec<Call>,
    /// The call, as one whose targets are not known.
    pub doubt: Gap,
}

#[derive(Default)]
pub(super) struct Rivals {
    /// Each with its caller.
    pub all: Vec<(NodeId, Rival<Edge>)>,
    /// The entries of the tables that calls count from, each with the caller.
    pub read_entries: BTreeSet<(Address, NodeId)>,
}

impl Rivals {
    /// Adds them to a graph that has all other calls.
    pub fn settle(mut self, graph: &mut CallGraph) {
        if self.all.is_empty() {
            return;
        }
        if let Some(debug) = graph.functions.debug {
            let others =
                without_arrays(debug, &self.all.iter().map(|(_, rival)| rival.table.start).collect());
            self.all.retain(|(_, rival)| !others.contains(&rival.table.start));
        }
        let mut edges: Vec<_> = graph.nodes.iter().map(|node| node.edges.clone()).collect();
        self.all.iter().for_each(|(caller, rival)| edges[*caller].extend(&rival.calls));
        let cycles = membership(&components(&edges, |_, _| true), edges.len());
        let readers = |table: &Range<Address>| self.read_entries.range((table.start, 0)..(table.end, 0));
        for (caller, rival) in self.all {
            let is_explained = || {
                let is_private =
                    graph.functions.code.symbols_at(rival.apparent.start).iter().all(|each| !each.global);
                readers(&rival.table).next().is_some()
                    || is_private && readers(&rival.apparent).all(|(_, reader)| *reader == caller)
            };
            let node = &mut graph.nodes[caller];
            let is_new = |edge: &&Edge| node.edges.binary_search_by_key(&edge.to, |known| known.to).is_err();
            if !rival.calls.iter().filter(is_new).any(|edge| cycles[edge.to] == cycles[caller]) {
                node.edges.extend(rival.calls);
                keep_deepest(&mut node.edges);
            } else if !is_explained() && !node.gaps.contains(&rival.doubt) {
                node.gaps.push(rival.doubt);
            }
        }
    }
}

/// Those of some variables that cannot be indexed, such as a struct of function pointers.
fn without_arrays(debug: &dyn DebugInfo, starts: &HashSet<Address>) -> HashSet<Address> {
    let start = |variable: &StaticVariable| match variable.place {
        StaticPlace::Address(address) => Some(address).filter(|address| starts.contains(address)),
        StaticPlace::ThreadLocal(_) => None,
    };
    let variables: Vec<_> =
        debug.statics().into_iter().filter_map(|each| Some((start(&each)?, each.ty))).collect();
    let is_pointer = |types: &Types<'_>, ty| matches!(types.peel(ty).1.kind, TypeKind::Pointer { .. });
    let is_flat = |types: &Types<'_>, ty| {
        let is_scalar = |ty| {
            is_pointer(types, ty)
                || matches!(types.peel(ty).1.kind, TypeKind::Scalar(_) | TypeKind::Enum { .. })
        };
        is_pointer(types, ty)
            || types.layout(ty).is_some_and(|layout| {
                !layout.fields.is_empty()
                    && layout.bases.is_empty()
                    && layout.fields.iter().all(|field| is_scalar(field.ty))
            })
    };
    let flat = with_types(
        Some(debug),
        &variables,
        |&(_, ty)| Some(ty),
        |types, &(start, ty)| is_flat(types?, ty).then_some(start),
    );
    flat.into_iter().flatten().collect()
}
