//! What the commands about statics share: opening a program's statics, and choosing among them.

use memlens_analysis::names::Pattern;
use memlens_analysis::ownership::root_of;
use memlens_analysis::statics::{Static, Statics};
use memlens_model::{Binary, DebugInfo, Section, SectionId, Symbol};
use memlens_report::text::count;

use crate::commands::{Outcome, no_match};
use crate::compile::{self, Compiled, Language};
use crate::complain;
use crate::input::Program;

/// More statics without a line than this are not one source's: a library was linked in with it.
const MAX_OWN_WITHOUT_LINE: usize = 300;

/// Reads a program's statics, and lends them to `then`.
pub fn with_statics<T>(
    program: &Program,
    debug: Option<&dyn DebugInfo>,
    then: impl FnOnce(&Statics) -> T,
) -> anyhow::Result<T> {
    let image = &program.image;
    let mut binary = image.binary()?;
    let read = || {
        let debug_file = image.debug_file();
        anyhow::Ok((image.symbols(&binary, debug_file.as_ref())?, image.memory(&binary)?))
    };
    let (contents, mut variables) = rayon::join(read, || debug.map(DebugInfo::statics).unwrap_or_default());
    let (mut symbols, mut memory) = contents?;
    if program.compiled.is_some() {
        symbols.retain(|symbol| !compile::is_generated(&symbol.name));
        variables.retain(|variable| !variable.name.as_deref().is_some_and(compile::is_generated));
        if binary.sections.iter().any(|section| compile::is_generated(&section.name)) {
            drop_generated_sections(&mut binary, &mut symbols);
            memory = image.memory(&binary)?;
        }
    }
    let statics = Statics::new((&binary, &memory), symbols, debug, variables);
    Ok(then(&statics))
}

/// In an object, rustc gives each probe a section of its own.
fn drop_generated_sections(binary: &mut Binary, symbols: &mut Vec<Symbol>) {
    let is_kept = |section: &Section| !compile::is_generated(&section.name);
    let mut ids = (0..).map(SectionId);
    let new_ids: Vec<_> =
        binary.sections.iter().map(|each| if is_kept(each) { ids.next() } else { None }).collect();
    binary.sections.retain(is_kept);
    symbols.retain_mut(|symbol| new_ids[symbol.section.0 as usize].map(|id| symbol.section = id).is_some());
}

/// The statics and literals that a source and its own headers define.
pub fn own_statics<'s, 'a>(statics: &'s Statics<'_, 'a>, compiled: &Compiled) -> Vec<&'s Static<'a>> {
    // Literals, vtables, guards and copies of libraries' variables have no line.
    let is_alone = compiled.language != Language::Rust
        && statics.all().iter().filter(|each| each.declared.is_none()).count() <= MAX_OWN_WITHOUT_LINE;
    let is_own = |each: &&Static| match &each.declared {
        Some(line) => compiled.is_own_file(&line.file),
        // CodeView gives no variable a line.
        None if each.language == memlens_model::Language::Rust => {
            compiled.crates.iter().any(|own| root_of(&each.path()) == Some(&own.name))
        }
        None => is_alone && !statics.is_from_start_up(each),
    };
    statics.all().iter().filter(is_own).filter(|each| !compile::is_generated(&each.path())).collect()
}

/// What the patterns match, each once, by section and address.
pub fn find_statics<'s, 'a>(
    statics: &'s Statics<'_, 'a>,
    patterns: &[Pattern],
    program: &Program,
    outcome: &mut Outcome,
) -> Vec<&'s Static<'a>> {
    let mut chosen = Vec::new();
    for pattern in patterns {
        let sections = statics.sections_named(pattern);
        let mut found: Vec<_> = sections.iter().copied().flat_map(|id| statics.in_section(id)).collect();
        if found.is_empty() {
            found = statics.matching(pattern);
        }
        if !found.is_empty() {
            chosen.append(&mut found);
        } else if !sections.is_empty() {
            complain(&format!("{} has no named static in `{}`", program.name, pattern.text()));
        } else if let Some(other) = statics.other_symbol(pattern.text()) {
            let section = &statics.binary.section(other.section).name;
            let what = match other.size {
                0 => "a symbol without a size".to_owned(),
                size => format!("a function of {}", count(size, "byte")),
            };
            let place = if statics.binary.kind.is_linked() {
                format!(" at {}", other.address)
            } else {
                String::new()
            };
            complain(&format!("`{}` is not a static: it is {what},{place} in {section}", pattern.text()));
            *outcome = Outcome::Finding;
        } else {
            let names: Vec<_> =
                statics.all().iter().filter(|each| !each.is_literal()).map(Static::path).collect();
            *outcome = no_match("static", pattern, &program.name, names.iter().map(|name| &**name));
        }
    }
    // They all lie in one list, which is in that order.
    chosen.sort_by_key(|each| std::ptr::from_ref(*each));
    chosen.dedup_by_key(|each| std::ptr::from_ref(*each));
    chosen
}
