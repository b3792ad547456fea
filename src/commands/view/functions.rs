//! The functions of a page, each with its frame, its instructions and its source.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use memlens_analysis::frame::Ranking;
use memlens_analysis::functions::Functions;
use memlens_model::SourceFile;
use memlens_report::asm::{Listings, Source, Sources};
use memlens_report::page::{Links, List, Page};

use super::Args;
use super::running::Footage;
use crate::commands::Outcome;
use crate::compile;
use crate::functions::{choose, globals};
use crate::input::Program;
use crate::sources::SourceFiles;

/// The functions may take this part of what the statics leave, in per cent.
const SHARE: usize = 75;

/// How many functions are prepared before the room is looked at again.
const BATCH: usize = 256;

pub fn embed(
    args: &Args,
    program: &Program,
    functions: &Functions,
    page: &mut Page,
    links: &Links,
    footage: Option<&Footage>,
) -> anyhow::Result<Outcome> {
    let (chosen, kept, outcome) = match choose(functions, program, &args.functions, false) {
        None if let Some(footage) = footage.filter(|_| !args.all) => {
            let ran = footage.film.functions().filter_map(|start| functions.holding(start));
            (ran.collect(), "of those that ran", Outcome::Fine)
        }
        Some(choice) if !args.all || !args.functions.is_empty() => {
            choice.notes.into_iter().for_each(|note| page.note(note));
            (choice.functions, "the first that match", choice.outcome)
        }
        _ => {
            let all: Vec<_> = functions.all().iter().collect();
            let Ranking { own, others, .. } = Ranking::new(functions, &all, all.len());
            ([own, others].concat(), "the program's own with the largest frames first", Outcome::Fine)
        }
    };
    let on_disk = SourceFiles::new(program);
    let sources = &Shareable::new(args, program, footage.map_or(&on_disk, |footage| footage.files));
    let (input, syntax) = (page.contents().input.clone(), args.syntax.into());
    let globals = &globals(program, functions)?;
    let listings =
        Listings { input, functions, globals, chosen: &chosen, notes: &[], syntax, sources, syllabus: None };
    page.add_sentences(&listings);
    let mut list = List::new("function", page.room() / 100 * SHARE);
    list.fill(&chosen, BATCH, |batch| listings.for_page(batch, links));
    page.add_list(list, chosen.len(), kept);
    if sources.were_read.load(Ordering::Relaxed) {
        page.note("It holds the functions' source lines; --no-source leaves them out.".into());
    }
    Ok(outcome)
}

/// The sources that may go into a page. Debug info can name any file, and a page is made to be passed on.
pub struct Shareable<'p> {
    args: &'p Args,
    program: &'p Program<'p>,
    files: &'p dyn Sources,
    were_read: AtomicBool,
}

impl<'p> Shareable<'p> {
    pub fn new(args: &'p Args, program: &'p Program, files: &'p dyn Sources) -> Self {
        Self { args, program, files, were_read: false.into() }
    }
}

impl Sources for Shareable<'_> {
    fn get(&self, file: &SourceFile) -> Source {
        let path = Path::new(&*file.path);
        let is_code = compile::language_of(path).is_some()
            || path
                .extension()
                .is_some_and(|end| ["S", "s", "inc", "inl", "tcc"].iter().any(|known| end == *known))
            || self.program.compiled.as_ref().is_some_and(|compiled| compiled.is_own_file(&file.path));
        let source = if is_code && !self.args.no_source { self.files.get(file) } else { Source::Missing };
        self.were_read.fetch_or(matches!(source, Source::Current(_)), Ordering::Relaxed);
        source
    }
}
