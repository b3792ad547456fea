//! A first `memlens.toml`, whose budgets are one build's figures.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use memlens_analysis::ownership::{Owner, Owners};
use memlens_model::{Binary, DebugInfo, Role, TypeQuery};
use memlens_report::layout::Kind;
use memlens_report::text::{printable, toml_key, toml_string};

use super::{Args, code, types};
use crate::commands::stack::{Solved, with_all_functions};
use crate::config::Config;
use crate::input::Program;
use crate::{compile, complain, files};

/// How many types and roots get a budget.
const TOP: usize = 20;

/// The sections that compilers split by function or variable.
const SPLIT_SECTIONS: &str =
    ".text .rodata .data .bss .tdata .tbss .srodata .sdata .sbss .gcc_except_table .ARM.extab .ARM.exidx";

pub(super) fn write(args: &Args, program: &Program, debug: Option<&dyn DebugInfo>) -> anyhow::Result<()> {
    let path = args.config.new_path();
    ensure!(!path.exists(), "{} is already there, and --init never overwrites it", path.display());
    let mut text =
        String::from("# Budgets in bytes, which `memlens check` holds each build to.\n\n[check]\n");
    let home = std::path::absolute(path)?;
    for (key, paths) in [("linker_scripts", &args.script.scripts), ("library_paths", &args.script.folders)] {
        let paths: Vec<_> = paths.iter().map(|path| quoted_path(path, &home)).collect::<Result<_, _>>()?;
        if !paths.is_empty() {
            writeln!(text, "{key} = [{}]", paths.join(", "))?;
        }
    }
    let code = with_all_functions(program, debug, |functions| {
        add_code(&mut text, &Solved::new(program, functions, &Config::default(), false)?)
    });
    if let Err(error) = code.flatten() {
        complain(&format!("frames and stacks get no budget: {error:#}"));
    }
    add_table(&mut text, "sections", section_lines(&program.image.binary()?));
    let regions = args.script.regions(program)?;
    let used = regions.iter().filter(|region| region.used > 0);
    add_table(
        &mut text,
        "regions",
        used.map(|region| format!("{}  # of {}", line(&region.name, region.used), region.size)),
    );
    add_table(&mut text, "types", debug.map(|debug| type_lines(program, debug)).unwrap_or_default());
    files::create(path, &text).with_context(|| format!("cannot write {}", path.display()))?;
    complain(&format!("wrote {}", path.display()));
    Ok(())
}

/// An object may have a section for each function and variable. Those of one sort share a glob.
fn section_lines(binary: &Binary) -> Vec<String> {
    let is_split = |stem: &&str| {
        let is_part = |name: &str| name.strip_prefix(*stem).is_some_and(|rest| rest.starts_with('.'));
        !binary.kind.is_linked() && binary.sections.iter().any(|section| is_part(&section.name))
    };
    let split: Vec<_> = SPLIT_SECTIONS.split(' ').filter(is_split).collect();
    let mut sizes = BTreeMap::<String, u64>::new();
    for section in binary.sections.iter().filter(|section| section.size > 0) {
        let key = match (split.iter().find(|stem| section.name.starts_with(**stem)), section.role) {
            (Some(stem), _) => format!("{stem}*"),
            (_, Role::Code | Role::Constants | Role::Data | Role::Zeroed | Role::Custom) => {
                section.name.to_string()
            }
            // Mach-O gives both sorts of constants one name, and so one budget.
            (_, Role::RelocatedConstants) if section.name == "__const" => section.name.to_string(),
            _ => continue,
        };
        let size = sizes.entry(key).or_default();
        *size = size.saturating_add(section.size);
    }
    sizes.iter().map(|(name, size)| line(name, *size)).collect()
}

/// A path as the configuration at `home` must have it.
fn quoted_path(path: &Path, home: &Path) -> std::io::Result<String> {
    let (path, folder) = (std::path::absolute(path)?, home.parent().unwrap_or(home));
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| std::path::Component::ParentDir);
    Ok(toml_string(&up.chain(path.components().skip(shared)).collect::<PathBuf>().to_string_lossy()))
}

fn line(name: &str, bytes: u64) -> String {
    format!("{} = {bytes}", toml_key(name))
}

fn add_table(text: &mut String, name: &str, lines: impl IntoIterator<Item = String>) {
    let lines: Vec<_> = lines.into_iter().collect();
    if !lines.is_empty() {
        text.extend(["\n[check.", name, "]\n", &lines.join("\n"), "\n"]);
    }
}

/// What has no bound yet is written as a comment, so that the new file passes.
fn add_code(text: &mut String, solved: &Solved) -> anyhow::Result<()> {
    let graph = &solved.graph;
    if let Some(nesting) = solved.nesting {
        let (start, end) =
            if nesting.unbounded.is_some() { ("# ", "  # unbounded: see `memlens stack`") } else { ("", "") };
        writeln!(text, "{start}nested_stack = {}{end}", nesting.depth)?;
    }
    // A name covers all of its namesakes and clones.
    let lines = |mut nodes: Vec<usize>, measure: code::Measurer| {
        nodes.sort_by_cached_key(|&node| std::cmp::Reverse(measure(solved, node).value));
        let names: std::collections::BTreeSet<_> =
            nodes.iter().take(TOP).map(|&node| graph.name(node)).collect();
        let budget = |name: &str| {
            let nodes = graph.matching(&memlens_analysis::names::Pattern::new(name));
            let all: Vec<_> = nodes.into_iter().map(|node| measure(solved, node)).collect();
            let line = line(name, all.iter().map(|each| each.value).max()?);
            let doubt = all.iter().find_map(|each| each.doubt.as_deref());
            Some(doubt.map_or_else(|| line.clone(), |doubt| format!("# {line}  # {}", printable(doubt))))
        };
        names.iter().filter_map(|name| budget(name)).collect::<Vec<_>>()
    };
    add_table(text, "stacks", lines(solved.roots.iter().map(|root| root.node).collect(), code::depth));
    let functions = 0..graph.functions.all().len();
    let frames: Vec<_> = functions.clone().map(|node| code::frame(solved, node)).collect();
    match frames
        .iter()
        .map(|frame| frame.value)
        .max()
        .filter(|_| frames.iter().all(|frame| frame.doubt.is_none()))
    {
        Some(largest) => add_table(text, "frames", [line("*", largest)]),
        None => add_table(text, "frames", lines(functions.collect(), code::frame)),
    }
    Ok(())
}

/// The largest of the program's own types.
fn type_lines(program: &Program, debug: &dyn DebugInfo) -> Vec<String> {
    let entries = debug.types(TypeQuery::Definitions);
    let owners =
        Owners::new(debug, entries.iter().map(|entry| entry.language)).with_own(program.own_crates());
    let reports = types::reports(debug, &entries, 0, &owners);
    let mut budgets = BTreeMap::<&str, (u64, u64, bool)>::new();
    for report in &reports {
        let (size, padding, is_own) = budgets.entry(&report.name).or_default();
        (*size, *padding) = (report.size.unwrap_or(0).max(*size), types::padding(report).max(*padding));
        *is_own |=
            report.owner == Owner::Own && matches!(report.kind, Kind::Struct | Kind::Class | Kind::Union);
    }
    let mut budgets: Vec<_> = budgets
        .into_iter()
        .filter(|&(name, (size, _, is_own))| is_own && size > 0 && !compile::is_generated(name))
        .collect();
    budgets.sort_by_key(|(_, (size, ..))| std::cmp::Reverse(*size));
    let line = |(name, (size, padding, _)): &(&str, _)| {
        format!("{} = {{ max_size = {size}, max_padding = {padding} }}", toml_key(name))
    };
    budgets.iter().take(TOP).map(line).collect()
}
