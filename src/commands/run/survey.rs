//! Decides which code is the program's own, and so is recorded step by step.
//!
//! A function is own if its debug info puts it, or something inlined into it, in one of the user's files.
//! That leaves out instances of the standard library's templates and generics, other crates, and whatever a
//! static link brought in. Where that leaves none of an executable's, every function but the C runtime's is own.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use memlens_analysis::functions::{Functions, Listed, Reader};
use memlens_analysis::names::Pattern;
use memlens_analysis::ownership::{Owner, root_of};
use memlens_image::Image;
use memlens_model::{DebugInfo, FunctionId, SourceFile, TypeReader, UnitId};
use memlens_process::record::{Guide, Survey};
use memlens_report::asm::{Source, Sources};

use super::place::Place;
use super::progress::Progress;
use crate::compile;
use crate::complain;
use crate::functions::with_functions;
use crate::input::Program;
use crate::sources::SourceFiles;

/// Libraries here are the system's, even if their debug info is installed.
const SYSTEM_FOLDERS: [&str; 5] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store"];

/// What the C runtime's start files put into every executable.
const RUNTIME_FUNCTIONS: [&str; 7] = [
    "_start",
    "_init",
    "_fini",
    "frame_dummy",
    "register_tm_clones",
    "deregister_tm_clones",
    "__do_global_dtors_aux",
];

pub struct Surveyor<'s> {
    program: &'s Program<'s>,
    from: Option<&'s Place>,
    until: Option<&'s Place>,
    progress: Progress,
}

impl<'s> Surveyor<'s> {
    pub fn new(program: &'s Program, from: Option<&'s Place>, until: Option<&'s Place>) -> Self {
        Self { program, from, until, progress: Progress::new() }
    }

    fn survey_functions(
        &self,
        module: &Program,
        functions: &Functions,
        is_program: bool,
    ) -> anyhow::Result<Survey> {
        let mut own = functions.debug.map(|debug| self.own_functions(functions, debug)).unwrap_or_default();
        if own.is_empty() && is_program {
            let cause = match describes_main(functions) {
                true => {
                    "was built from a registry's or another project's sources, so all its functions count as its own, the standard library's too"
                }
                false => {
                    "has no debug info for its own code, so its variables will be unknown; compile it with -g"
                }
            };
            complain(&format!("{} {cause}", self.program.name));
            let is_runtime = |function: &&Listed| {
                functions
                    .code
                    .symbols_at(function.code.start)
                    .iter()
                    .any(|symbol| RUNTIME_FUNCTIONS.contains(&&*symbol.name))
            };
            own.extend(functions.all().iter().filter(|function| !is_runtime(function)));
        }
        let ranges = functions
            .collect(&own, |reader: &Reader, function| Some(reader.heading(function).ranges))
            .concat();
        let unwind = memlens_debuginfo::unwind_tables(&module.image, functions.code.binary, None)?;
        let tables = ranges.iter().filter_map(|range| unwind.describe(range));
        let find = |place: Option<&Place>| {
            place
                .filter(|_| is_program)
                .map_or(Ok(Vec::new()), |place| place.find(functions, &own))
                .map_err(anyhow::Error::msg)
        };
        Ok(Survey {
            landing_pads: tables.flat_map(|table| table.landing_pads).map(|pad| pad.address).collect(),
            own: ranges,
            from: find(self.from)?,
            until: find(self.until)?,
            sources: self.sources(if is_program { self.program } else { module }, functions, &own),
        })
    }

    fn own_functions<'f>(&self, functions: &'f Functions, debug: &dyn DebugInfo) -> Vec<&'f Listed> {
        let reader = debug.reader();
        let mut units = HashMap::default();
        let mut is_own_unit = |unit: UnitId| {
            *units
                .entry(unit)
                .or_insert_with(|| reader.unit_file(unit).is_none_or(|file| self.is_own_file(&file)))
        };
        let candidates: Vec<_> =
            functions.all().iter().filter(|each| each.unit.is_some_and(&mut is_own_unit)).collect();
        let judged = functions.collect(&candidates, |reader: &Reader, function| {
            // Assembly describes its lines, but perhaps no function.
            let id = reader.heading(function).id;
            Some((
                function,
                id,
                id.is_none_or(|id| reader.types().is_some_and(|types| self.is_own(types.reader(), id))),
            ))
        });
        let mixed: HashSet<_> =
            judged.iter().filter(|(.., is_own)| !is_own).filter_map(|(function, ..)| function.unit).collect();
        let inlinings = mixed.into_iter().flat_map(|unit| reader.inlinings(unit));
        let hosts: HashSet<_> =
            inlinings.filter(|(inlined, _)| self.is_own(&*reader, *inlined)).map(|(_, host)| host).collect();
        let own =
            judged.into_iter().filter(|(_, id, is_own)| *is_own || id.is_some_and(|id| hosts.contains(&id)));
        own.map(|(function, ..)| function).collect()
    }

    /// Whether a function that one of the user's units describes is the user's.
    fn is_own(&self, reader: &dyn TypeReader, id: FunctionId) -> bool {
        let name = reader.function_name(id).unwrap_or_default();
        let declared = reader.prototype(id).and_then(|prototype| prototype.declared);
        // The compiler gives no line to what it makes up, such as a destructor or the code that sets up statics.
        let is_standard = || root_of(&name).is_some_and(|root| root == "std" || root.starts_with("__"));
        !compile::is_generated(&name)
            && declared.map_or_else(|| !is_standard(), |line| self.is_own_file(&line.file))
    }

    fn is_own_file(&self, path: &str) -> bool {
        // A project may itself lie in a folder with a name such as `vendor`.
        let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
        let within = here.and_then(|here| Path::new(path).strip_prefix(here).ok()?.to_str());
        Owner::of_file(path) == Owner::Own
            || Owner::of_file(path) == Owner::Dependency
                && within.is_some_and(|path| Owner::of_file(&format!("/{path}")) == Owner::Own)
            || self.program.compiled.as_ref().is_some_and(|compiled| compiled.is_own_file(path))
    }

    /// The user's files among those of the own functions' units, as far as they are still what was compiled.
    fn sources(&self, module: &Program, functions: &Functions, own: &[&Listed]) -> Vec<(String, Vec<u8>)> {
        let mut units = HashSet::default();
        let firsts: Vec<_> = own.iter().copied().filter(|function| units.insert(function.unit)).collect();
        let mut files: Vec<SourceFile> = functions
            .collect(&firsts, |reader: &Reader, function| Some(reader.lines(function)?.files.clone()))
            .concat();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        let on_disk = SourceFiles::new(module);
        let text = |file: &SourceFile| match on_disk.get(file) {
            Source::Current(source) => Some((file.path.to_string(), source.text().into())),
            Source::Changed => {
                complain(&format!(
                    "{} has changed since it was compiled, so the recording leaves it out",
                    file.path
                ));
                None
            }
            Source::Missing => None,
        };
        files.iter().filter(|file| self.is_own_file(&file.path)).filter_map(text).collect()
    }
}

/// Whether the debug info is the program's, and not just that of a library which was linked in.
fn describes_main(functions: &Functions) -> bool {
    let reader = Reader::new(functions);
    // Rust's `main` is in its crate, and the symbol of that name is not described.
    let mut mains = ["main", "*::main"].into_iter().flat_map(|name| functions.matching(&Pattern::new(name)));
    mains.any(|main| reader.heading(main.function).id.is_some())
}

impl Guide for Surveyor<'_> {
    fn survey(&mut self, image: &Image, is_program: bool) -> Result<Survey, String> {
        self.progress.hide();
        let is_system = SYSTEM_FOLDERS.iter().any(|folder| image.path().starts_with(folder));
        let debug = (is_program || !is_system).then(|| memlens_debuginfo::open(image).ok()).flatten();
        if debug.is_none() && !is_program {
            return Ok(Survey::default());
        }
        let module =
            Program { name: image.path().display().to_string(), image: image.clone(), compiled: None };
        let survey = with_functions(&module, debug.as_deref(), |functions| {
            self.survey_functions(&module, functions, is_program)
        });
        match survey.flatten() {
            Err(error) if !is_program => {
                complain(&format!("{error:#}; its code is recorded as a library's"));
                Ok(Survey::default())
            }
            survey => survey.map_err(|error| format!("{error:#}")),
        }
    }

    fn at_moment(&mut self, moment: u64, _: u32) {
        self.progress.show(moment);
    }

    fn before_use_of(&mut self, descriptor: usize) {
        self.progress.make_way_for(descriptor);
    }
}
