//! The report of `memlens stack`: each root's worst depth, and what keeps others from having one.

mod text;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use memlens_analysis::demangle;
use memlens_analysis::functions::Reader;
use memlens_analysis::stack::{self, CallGraph, Depths, Gap, Hop, Nesting, NodeId, RootKind};
use memlens_model::Address;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use crate::common::is_zero;
use crate::text::{count, list};
use crate::{Input, Output, Place, Report};

/// Finding a line opens its unit, so only this many causes get one.
const MOST_LINES: usize = 200;

/// How deep the stack gets.
#[derive(Serialize, JsonSchema)]
pub struct Stacks {
    input: Input,
    /// How many roots there are, listed or not.
    root_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    nested: Option<Nested>,
    causes: Vec<Cause>,
    #[serde(skip)]
    #[schemars(!skip)]
    roots: Vec<Root>,
    /// Whether long paths are shown in full.
    #[serde(skip)]
    in_full: bool,
}

/// A function from which depth is counted.
#[derive(Serialize, JsonSchema)]
struct Root {
    function: String,
    /// The member of an archive that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<Arc<str>>,
    kind: &'static str,
    /// In bytes. If it is not bounded, that of the deepest known path.
    depth: u64,
    bounded: bool,
    /// The functions of the deepest path, root first.
    path: Vec<String>,
    /// One for each function in `path`. They add up to `depth`.
    steps: Vec<Step>,
    /// Places in the report's causes.
    causes: Vec<usize>,
    /// Whether `causes` is cut short.
    more_causes: bool,
}

/// What the function at the same place in a path does.
#[derive(Serialize, JsonSchema)]
struct Step {
    bytes: u64,
    /// What further levels of recursion add.
    #[serde(skip_serializing_if = "is_zero")]
    repeated: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<String>,
    /// Whether that table counts only because an unchecked index does not rule it out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    maybe: bool,
}

/// The main stack of a Cortex-M, with every handler on it that can be there at once.
#[derive(Serialize, JsonSchema)]
struct Nested {
    depth: u64,
    bounded: bool,
    exception_frame: u64,
    floating_point: bool,
    /// The root at the bottom, and its depth.
    base: (String, u64),
    /// How many handlers are on top of it, and their own depths together.
    handlers: u64,
    handler_depth: u64,
}

/// Something that keeps depths from being bounded.
#[derive(Serialize, JsonSchema)]
pub struct Cause {
    kind: &'static str,
    function: String,
    /// It in words.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Place>,
    /// The table of `memlens.toml` that can bound it.
    pub table: &'static str,
    /// The line for that table, with a word in capitals for what is to be supplied.
    pub line: String,
}

impl Cause {
    /// Describes a cause, with its source line if `reader` finds that.
    pub fn new(graph: &CallGraph, cause: &stack::Cause, reader: Option<&Reader>) -> Self {
        let function = graph.name(cause.node).into_owned();
        let (kind, table, value, what) = match cause.gap {
            Gap::Recursion => {
                let level =
                    count(cause.cycle.iter().fold(0, |sum, hop| hop.bytes.saturating_add(sum)), "byte");
                let others: Vec<_> = cause.cycle.iter().skip(1).map(|hop| graph.name(hop.node)).collect();
                let through = if others.is_empty() {
                    String::new()
                } else {
                    format!(" through {}", list(&others, "and"))
                };
                ("recursion", "stack.recursion", "LEVELS", format!("calls itself{through}, {level} a level"))
            }
            Gap::Unresolved { .. } => {
                let sites =
                    graph.nodes[cause.node].gaps.iter().filter(|gap| matches!(gap, Gap::Unresolved { .. }));
                let what =
                    format!("makes {} to targets that are not known", count(sites.count() as u64, "call"));
                ("unresolved", "stack.calls", "[\"TARGET\"]", what)
            }
            Gap::Dynamic => {
                ("dynamic", "stack.dynamic", "BYTES", "moves the stack pointer at run time".into())
            }
            Gap::Undecodable(at) => {
                ("undecodable", "stack.depth", "BYTES", format!("has code at {at} that cannot be read"))
            }
            Gap::Funclets => {
                let what = "has exception handlers, which run below the exception runtime";
                ("funclets", "stack.depth", "BYTES", what.into())
            }
            Gap::Import => ("import", "stack.depth", "BYTES", "is in another file".into()),
        };
        Self {
            kind,
            message: format!("{function} {what}"),
            at: reader.and_then(|reader| place(graph, cause, reader)),
            table,
            line: format!("{} = {value}", crate::text::toml_key(&function)),
            function,
        }
    }
}

fn place(graph: &CallGraph, cause: &stack::Cause, reader: &Reader) -> Option<Place> {
    let function = graph.nodes[cause.node].function?;
    let Gap::Unresolved { at, .. } = cause.gap else {
        return reader.heading(function).prototype?.declared.map(Into::into);
    };
    let lines = reader.lines(function)?;
    let row = lines.rows_of(&(at..at.plus(1))).last().filter(|row| row.line > 0)?;
    Some(Place { file: lines.files.get(row.file as usize)?.path.clone(), line: row.line })
}

impl Stacks {
    /// The depths of some roots, of which the `top` deepest are listed if there are more.
    pub fn new(
        input: Input,
        (graph, depths): (&CallGraph, &Depths),
        mut roots: Vec<stack::Root>,
        nesting: Option<Nesting>,
        top: Option<usize>,
    ) -> Self {
        let (root_count, in_full) = (roots.len(), top.is_none());
        roots.sort_by_key(|root| (root.kind != RootKind::Entry, std::cmp::Reverse(depths.depth(root.node))));
        roots.truncate(top.unwrap_or(usize::MAX));
        let (mut places, mut causes) = (BTreeMap::new(), Vec::new());
        for &cause in roots.iter().flat_map(|root| depths.causes_of(root.node).0) {
            places.entry(cause).or_insert_with(|| {
                causes.push(&depths.causes[cause as usize]);
                causes.len() - 1
            });
        }
        let describe = |(index, cause): (usize, &&stack::Cause)| {
            Cause::new(graph, cause, (index < MOST_LINES).then(|| Reader::new(graph.functions)).as_ref())
        };
        let root = |root: &stack::Root| {
            let (path, (causes, more_causes)) = (depths.path(root.node), depths.causes_of(root.node));
            Root {
                function: graph.name(root.node).into_owned(),
                member: graph.member(root.node),
                kind: kind_name(root.kind),
                depth: depths.depth(root.node),
                bounded: causes.is_empty(),
                path: path.iter().map(|hop| graph.name(hop.node).into_owned()).collect(),
                steps: path.iter().map(|hop| step(graph, hop)).collect(),
                causes: causes.iter().map(|cause| places[cause]).collect(),
                more_causes,
            }
        };
        let named = |node: NodeId| (graph.name(node).into_owned(), depths.depth(node));
        Self {
            input,
            root_count,
            nested: nesting.map(|nesting| Nested {
                depth: nesting.depth,
                bounded: nesting.unbounded.is_none(),
                exception_frame: nesting.frame.bytes,
                floating_point: nesting.frame.has_floats,
                base: named(nesting.base),
                handlers: nesting.handlers,
                handler_depth: nesting.handler_depth,
            }),
            causes: causes.par_iter().enumerate().map(describe).collect(),
            roots: roots.par_iter().map(root).collect(),
            in_full,
        }
    }
}

fn kind_name(kind: RootKind) -> &'static str {
    match kind {
        RootKind::Entry => "entry",
        RootKind::Handler { .. } => "handler",
        RootKind::Thread => "thread",
        RootKind::Uncalled => "uncalled",
        RootKind::Named => "named",
    }
}

fn step(graph: &CallGraph, hop: &Hop) -> Step {
    let name = |table: Address| {
        graph
            .functions
            .code
            .name(table)
            .map_or_else(|| table.to_string(), |named| demangle(named.symbol).into_owned())
    };
    Step { bytes: hop.bytes, repeated: hop.repeated, table: hop.table.map(name), maybe: hop.is_rival }
}

impl Report for Stacks {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| text::write(text, self))
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json_with_list(self, "roots", &self.roots)
    }
}
