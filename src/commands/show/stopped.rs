//! `show` of a core or a live process, whose files are on this machine.

use std::path::{Path, PathBuf};

use anyhow::Context;
use memlens_analysis::running::{Moment, Program};
use memlens_image::Store;
use memlens_model::{Module, Process, SourceFile, SourceLine};
use memlens_process::core::Core;
use memlens_process::{VDSO, vdso};
use memlens_report::Input;
use memlens_report::asm::Sources;
use memlens_report::show::Show;
use memlens_report::text::count;

use super::{Args, Setting};
use crate::commands::Outcome;
use crate::modules::{Modules, Shelf, places_beside_core};
use crate::sources::SourceFiles;

pub(super) fn core(args: &Args, path: &Path, json: bool) -> anyhow::Result<(Show, Outcome)> {
    let core = Core::open(path, args.program.as_deref())?;
    anyhow::ensure!(
        args.at.is_none() && args.steps.is_none(),
        "a core is one moment; --at and --steps need a recording"
    );
    let program = core.snapshot().modules.first();
    let places = |module: &Module| places_beside_core((&core, path), args.program.as_deref(), module);
    let shown = show(args, (&core, path.display().to_string()), &places, json);
    let (mut show, outcome) = shown.map_err(|error| match args.program {
        None if error.is::<NoProgram>() => {
            anyhow::anyhow!("{:#}; give the program with --program", error.root_cause())
        }
        _ if error.is::<NoProgram>() => anyhow::anyhow!("{:#}", error.root_cause()),
        _ => error,
    })?;
    if program.is_some_and(|program| program.build_id.is_none()) {
        show.notes.push("The core has no build ID for the program, so only its size was checked.".into());
    }
    if core.missing > 0 {
        show.notes.push(format!(
            "The core is cut off: it lacks {}, which are unknown.",
            count(core.missing, "byte")
        ));
    }
    Ok((show, if core.missing > 0 { Outcome::Failed } else { outcome }))
}

/// The report is whole before the process is let go, so that no pager keeps it waiting.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(super) fn process(args: &Args, pid: u32, json: bool) -> anyhow::Result<(Show, Outcome)> {
    // A system call that stopping has cut short must be set to go on before memlens ends.
    let live = crate::interrupt::undisturbed(|| memlens_process::live::Live::attach(pid))?;
    let (mut show, outcome) =
        show(args, (&live, format!("process {pid}")), &|module| live.places_of(module), json)?;
    show.notes.extend(
        live.unstopped
            .iter()
            .map(|id| format!("Thread {id} is left out: it waits in the kernel, and would not stop.")),
    );
    Ok((show, if live.unstopped.is_empty() { outcome } else { Outcome::Failed }))
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub(super) fn process(_: &Args, _: u32, _: bool) -> anyhow::Result<(Show, Outcome)> {
    anyhow::bail!("--pid needs x86-64 Linux; a core from `gcore` can be shown anywhere")
}

#[derive(Debug, thiserror::Error)]
#[error("the program cannot be read")]
struct NoProgram;

fn show(
    args: &Args,
    (process, name): (&dyn Process, String),
    paths: &dyn Fn(&Module) -> Vec<PathBuf>,
    json: bool,
) -> anyhow::Result<(Show, Outcome)> {
    let (disk, kernel) = (Store::default(), Store::holding(vdso(process).map(|file| (VDSO.into(), file))));
    let places = |module: &Module| match &*module.path {
        VDSO => vec![(&kernel, VDSO.into())],
        _ => paths(module).into_iter().map(|path| (&disk, path)).collect(),
    };
    let shelf = Shelf::default();
    let modules = Modules::new(&shelf, &places);
    let snapshot = process.snapshot();
    let (image, debug) = modules.program(snapshot.modules.first().context(NoProgram)?).context(NoProgram)?;
    let program = Program::new(snapshot.target, &modules).context("its code cannot be decoded")?;
    let sources = SourceFiles::of_binary(image);
    let source = |line: &SourceLine| {
        Some(sources.get(&SourceFile { path: line.file.clone(), md5: None }).line(line.line)?.to_owned())
    };
    let setting =
        Setting { input: Input::new(name, snapshot.target), step: None, has_ended: false, source: &source };
    let (mut show, outcome) = args.report(&Moment::new(&program, process), setting, json)?;
    show.notes.extend(
        debug.is_none().then(|| {
            "The program has no debug info, so its variables are unknown; compile it with -g.".into()
        }),
    );
    show.notes.extend(modules.problems());
    Ok((
        show,
        debug.map_or(outcome, |debug| {
            crate::input::conclude(&image.path().display().to_string(), debug, outcome)
        }),
    ))
}
