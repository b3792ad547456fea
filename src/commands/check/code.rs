//! The rules about frames and stack depths.

use memlens_analysis::functions::Reader;
use memlens_analysis::stack::{Gap, NodeId};
use memlens_model::DebugInfo;
use memlens_report::Place;
use memlens_report::stack::Cause;
use memlens_report::text::{grouped, toml_key};

use super::{Budgets, Held, Judge, Measure};
use crate::commands::stack::{Solved, find, with_all_functions};

/// Finding a declaration opens its unit, so beyond this many functions only those that fail get one.
const MOST_DECLARATIONS: usize = 500;

pub(super) type Measurer = fn(&Solved, NodeId) -> Measure;

impl Judge<'_, '_> {
    pub(super) fn code(&mut self, debug: Option<&dyn DebugInfo>) -> anyhow::Result<()> {
        let (config, program, rules) = (self.config, self.program, &self.config.check);
        if rules.frames.is_empty() && rules.stacks.is_empty() && rules.nested_stack.is_none() {
            return Ok(());
        }
        with_all_functions(program, debug, |functions| {
            let solved = Solved::new(program, functions, config, false)?;
            let own = 0..functions.all().len();
            let roots: Vec<_> = solved.roots.iter().map(|root| root.node).collect();
            // Each table, with what it measures and what `*` stands for in it.
            let tables =
                [(&rules.frames, frame as Measurer, own.clone().collect()), (&rules.stacks, depth, roots)];
            for (table, measure, everything) in tables {
                let mut budgets = Budgets::default();
                for (name, limit) in table {
                    let is_everything = name.get_ref() == "*" && !everything.is_empty();
                    let mut nodes =
                        if is_everything { everything.clone() } else { find(&solved.graph, config, name)? };
                    if nodes.iter().any(|node| own.contains(node)) {
                        nodes.retain(|node| own.contains(node));
                    }
                    nodes.into_iter().for_each(|node| budgets.offer(node, name, limit.0));
                }
                let (are_few, reader) = (budgets.0.len() <= MOST_DECLARATIONS, Reader::new(functions));
                for (node, Held { limit, span, .. }) in budgets.0 {
                    let mut measure = measure(&solved, node);
                    let is_shown = are_few || measure.value > limit || measure.doubt.is_some();
                    measure.declared = is_shown.then(|| declared(&solved, &reader, node)).flatten();
                    if measure.rule == "stack-depth" && measure.value > limit {
                        measure.words = format!(
                            "{}, by {},",
                            measure.words.trim_end_matches(" takes"),
                            path(&solved, node)
                        ) + " takes";
                    }
                    self.at_most(measure, limit, span);
                }
            }
            let Some(limit) = &rules.nested_stack else { return Ok(()) };
            let lacking = || {
                config.error(limit.span(), "nested_stack needs a Cortex-M vector table, and none was found")
            };
            let nesting = solved.nesting.ok_or_else(lacking)?;
            let words = "the main stack, with handlers nested, takes".to_owned();
            let measure = Measure {
                doubt: nesting.unbounded.and_then(|root| doubt(&solved, root)),
                ..Measure::new("nested-stack", &solved.graph.name(nesting.base), words, nesting.depth)
            };
            self.at_most(measure, limit.get_ref().0, limit.span());
            Ok(())
        })?
    }
}

pub(super) fn frame(solved: &Solved, id: NodeId) -> Measure {
    let (node, name) = (&solved.graph.nodes[id], solved.graph.name(id));
    let added = solved.supplied.dynamic.get(&id).filter(|_| node.gaps.contains(&Gap::Dynamic));
    let doubt = node.gaps.iter().find_map(|gap| match gap {
        Gap::Dynamic if added.is_none() => {
            Some(format!("it grows at run time; add {} = BYTES under [stack.dynamic]", toml_key(&name)))
        }
        Gap::Import => Some("it is in another file".to_owned()),
        Gap::Undecodable(at) => Some(format!("its code at {at} cannot be read")),
        _ => None,
    });
    let size = node.frame.saturating_add(added.copied().unwrap_or(0));
    Measure { doubt, ..Measure::new("frame-size", &name, format!("the frame of {name} takes"), size) }
}

pub(super) fn depth(solved: &Solved, node: NodeId) -> Measure {
    let name = solved.graph.name(node);
    let measure =
        Measure::new("stack-depth", &name, format!("the stack from {name} takes"), solved.depths.depth(node));
    Measure { doubt: doubt(solved, node), ..measure }
}

fn doubt(solved: &Solved, root: NodeId) -> Option<String> {
    let (first, others) = solved.depths.causes_of(root).0.split_first()?;
    let cause = Cause::new(&solved.graph, &solved.depths.causes[*first as usize], None);
    let more = if others.is_empty() { "" } else { " (`memlens stack` names more)" };
    Some(format!("{}; add {} under [{}]{more}", cause.message, cause.line, cause.table))
}

fn path(solved: &Solved, root: NodeId) -> String {
    let hops = solved.depths.path(root).into_iter();
    let step = hops.map(|hop| {
        format!("{} {}", solved.graph.name(hop.node), grouped(hop.bytes.saturating_add(hop.repeated)))
    });
    step.collect::<Vec<_>>().join(" > ")
}

fn declared(solved: &Solved, reader: &Reader, node: NodeId) -> Option<Place> {
    reader.heading(solved.graph.nodes[node].function?).prototype?.declared.map(Into::into)
}
