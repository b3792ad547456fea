//! What the commands about cores and live processes share: opening their files, which are on this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use foldhash::HashMap;
use memlens_analysis::running::{Moment, Program};
use memlens_image::{Image, Store};
use memlens_model::{DebugInfo, Module, Process, SourceLine};
use memlens_process::core::Core;
use memlens_process::{VDSO, vdso};
use memlens_report::text::count;

use crate::commands::Outcome;
use crate::modules::{Modules, Shelf};

/// What a command made of a process.
pub struct Examined<T> {
    pub result: T,
    pub outcome: Outcome,
    /// Sentences on what was missing.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the program cannot be read")]
struct NoProgram;

/// Like [`with_process`], for the core at `path`, whose program may be `given`.
pub fn with_core<T>(
    (core, path): (&Core, &Path),
    given: Option<&Path>,
    then: impl FnOnce(&Moment, &Image, Option<&dyn DebugInfo>) -> anyhow::Result<(T, Outcome)>,
) -> anyhow::Result<Examined<T>> {
    let program = core.snapshot().modules.first();
    let paths = |module: &Module| {
        if let Some(given) = given.filter(|_| program == Some(module)) {
            return vec![given.into()];
        }
        // A core from another machine often comes with its program and libraries in one folder.
        let name = SourceLine::file_name_of(&module.path);
        let beside = given.into_iter().chain([path]).map(|near| near.with_file_name(name));
        beside.filter(|place| place.is_file()).chain([module.path.clone().into()]).collect()
    };
    let advice = if given.is_none() { "; give the program with --program" } else { "" };
    let mut examined = with_process(core, &paths, then).map_err(|error| {
        if error.is::<NoProgram>() { anyhow!("{:#}{advice}", error.root_cause()) } else { error }
    })?;
    if program.is_some_and(|program| program.build_id.is_none()) {
        examined.notes.push("The core has no build ID for the program, so only its size was checked.".into());
    }
    if core.missing > 0 {
        let missing = count(core.missing, "byte");
        examined.notes.push(format!("The core is cut off: it lacks {missing}, which are unknown."));
        examined.outcome = Outcome::Failed;
    }
    Ok(examined)
}

/// Lends a process's moment, its program and that program's debug info to `then`.
///
/// `paths` gives the places where a module's file may be, best first.
pub fn with_process<T>(
    process: &dyn Process,
    paths: &dyn Fn(&Module) -> Vec<PathBuf>,
    then: impl FnOnce(&Moment, &Image, Option<&dyn DebugInfo>) -> anyhow::Result<(T, Outcome)>,
) -> anyhow::Result<Examined<T>> {
    let (disk, kernel) = (Store::default(), Store::holding(vdso(process).map(|file| (VDSO.into(), file))));
    let snapshot = process.snapshot();
    let paths: HashMap<_, _> =
        snapshot.modules.iter().map(|module| (module.range.start, paths(module))).collect();
    let places = |module: &Module| match &*module.path {
        VDSO => vec![(&kernel, VDSO.into())],
        _ => paths.get(&module.range.start).into_iter().flatten().map(|path| (&disk, path.clone())).collect(),
    };
    let shelf = Shelf::default();
    let modules = Modules::new(&shelf, &places);
    let (image, debug) = modules.program(snapshot.modules.first().context(NoProgram)?).context(NoProgram)?;
    let program = Program::new(snapshot.target, &modules).context("its code cannot be decoded")?;
    let (result, outcome) = then(&Moment::new(&program, process), image, debug)?;
    Ok(Examined { result, outcome, notes: modules.problems() })
}
