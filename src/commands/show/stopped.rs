//! `show` of a core or a live process.

use std::path::Path;

use memlens_analysis::running::Moment;
use memlens_image::Image;
use memlens_model::{DebugInfo, SourceFile, SourceLine};
use memlens_process::core::Core;
use memlens_report::Input;
use memlens_report::asm::Sources;
use memlens_report::show::Show;

use super::{Args, Setting};
use crate::commands::Outcome;
use crate::input::conclude;
use crate::sources::SourceFiles;
use crate::stopped::{self, Examined};

pub(super) fn core(args: &Args, path: &Path, json: bool) -> anyhow::Result<Examined<Show>> {
    let core = Core::open(path, args.program.as_deref())?;
    anyhow::ensure!(
        args.at.is_none() && args.steps.is_none(),
        "a core is one moment; --at and --steps need a recording"
    );
    stopped::with_core((&core, path), args.program.as_deref(), |moment, image, debug| {
        show(args, path.display().to_string(), moment, (image, debug), json)
    })
}

/// The report is whole before the process is let go, so that no pager keeps it waiting.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(super) fn process(args: &Args, pid: u32, json: bool) -> anyhow::Result<Examined<Show>> {
    // A system call that stopping has cut short must be set to go on before memlens ends.
    let live = crate::interrupt::undisturbed(|| memlens_process::live::Live::attach(pid))?;
    let mut examined =
        stopped::with_process(&live, &|module| live.places_of(module), |moment, image, debug| {
            show(args, format!("process {pid}"), moment, (image, debug), json)
        })?;
    for id in &live.unstopped {
        examined.notes.push(format!("Thread {id} is left out: it waits in the kernel, and would not stop."));
        examined.outcome = Outcome::Failed;
    }
    Ok(examined)
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub(super) fn process(_: &Args, _: u32, _: bool) -> anyhow::Result<Examined<Show>> {
    anyhow::bail!("--pid needs x86-64 Linux; a core from `gcore` can be shown anywhere")
}

fn show(
    args: &Args,
    name: String,
    moment: &Moment,
    (image, debug): (&Image, Option<&dyn DebugInfo>),
    json: bool,
) -> anyhow::Result<(Show, Outcome)> {
    let sources = SourceFiles::of_binary(image);
    let source = |line: &SourceLine| {
        Some(sources.get(&SourceFile { path: line.file.clone(), md5: None }).line(line.line)?.to_owned())
    };
    let input = Input::new(name, moment.snapshot.target);
    let setting = Setting { input, step: None, has_ended: false, source: &source };
    let (mut show, outcome) = args.report(moment, setting, json)?;
    let Some(debug) = debug else {
        show.notes
            .push("The program has no debug info, so its variables are unknown; compile it with -g.".into());
        return Ok((show, outcome));
    };
    Ok((show, conclude(&image.path().display().to_string(), debug, outcome)))
}
