//! The depth of a Cortex-M's main stack when exceptions interrupt each other.

use foldhash::HashMap;

use super::{CallGraph, Depths, ExceptionFrame, NodeId, Root, RootKind, Supplied};

/// The deepest entry point, with each handler on top that can interrupt those below.
#[derive(Clone, Copy, Debug)]
pub struct Nesting {
    /// The bytes in all.
    pub depth: u64,
    /// One of these roots that is unbounded, if any is.
    pub unbounded: Option<NodeId>,
    /// The entry point.
    pub base: NodeId,
    /// How many handlers there are at once.
    pub handlers: u64,
    /// Their own depths together.
    pub handler_depth: u64,
    /// What the processor pushes for each.
    pub frame: ExceptionFrame,
}

impl Nesting {
    /// Nests the handlers among `roots`, if this is a Cortex-M's program. Only one of each priority runs at a time.
    pub fn new(graph: &CallGraph, depths: &Depths, roots: &[Root], supplied: &Supplied) -> Option<Self> {
        let frame = graph.exception_frame()?;
        let entries = roots.iter().filter(|root| root.kind == RootKind::Entry).map(|root| root.node);
        let base = entries.max_by_key(|&node| depths.depth(node))?;
        let (mut by_priority, mut nested) = (HashMap::<i64, u64>::default(), Vec::new());
        // No stated priority keeps NMI and HardFault from interrupting.
        let fixed = graph.fixed_handlers();
        nested.extend(fixed.iter().map(|&node| depths.depth(node)));
        for &Root { node, kind } in roots {
            let RootKind::Handler { vectors } = kind else { continue };
            let vectors = vectors.saturating_sub(fixed.iter().filter(|&&each| each == node).count() as u64);
            if vectors == 0 {
                continue;
            }
            match supplied.priority.get(&node).map(|&priority| by_priority.entry(priority).or_default()) {
                Some(deepest) => *deepest = depths.depth(node).max(*deepest),
                None => nested.extend((0..vectors).map(|_| depths.depth(node))),
            }
        }
        nested.extend(by_priority.into_values());
        let (handlers, handler_depth) =
            (nested.len() as u64, nested.into_iter().fold(0, u64::saturating_add));
        let counted =
            roots.iter().filter(|root| matches!(root.kind, RootKind::Entry | RootKind::Handler { .. }));
        Some(Self {
            depth: depths.depth(base).saturating_add(handler_depth).saturating_add(handlers * frame.bytes),
            unbounded: counted.map(|root| root.node).find(|&node| !depths.causes_of(node).0.is_empty()),
            base,
            handlers,
            handler_depth,
            frame,
        })
    }
}
