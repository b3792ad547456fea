//! `memlens run`.

mod place;
mod progress;
mod summary;
mod survey;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use memlens_image::Store;
use memlens_model::{Arch, BinaryKind};
use memlens_process::format::{Ending, Run};
use memlens_process::record::{self, Finish, Pace, Plan};
use memlens_process::replay::Recording;
use memlens_process::writer::{Limits, Writer, partial_path};
use memlens_report::show::signal_name;
use memlens_report::text::{count, grouped};

use self::place::Place;
use self::survey::Surveyor;
use super::{output, values};
use crate::compile::{Product, Purpose, Variables};
use crate::input::{InputArgs, Program};
use crate::messages::complain_of;
use crate::{complain, files, interrupt, terminal};

/// The exit status of a failure that is not the program's.
pub const OWN_FAILURE: u8 = 125;

/// Record a real run
///
/// Each instruction of the program's own code is one step. Libraries take no steps, and what they write
/// is recorded against the call. The exit status is the program's, or 125 if memlens itself fails.
#[derive(clap::Args, Debug)]
// `mut_arg` would move INPUT behind ARGS, which clap needs to be the last.
#[command(mut_args(|arg| match arg.get_id().as_str() {
    "path" => arg.help("An x86-64 executable; its C, C++ or Rust source; or its Cargo project"),
    _ => arg,
}))]
#[command(after_help = "Examples:
  memlens run list.c
  memlens run ./app -o crash.mlrec -- --threads 2
  memlens run ./app --from parse --until main.c:18
  memlens run ./app --last 1000000")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// More C or C++ sources of the same program
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Where to put the recording [default: the input's name, with .mlrec]
    #[arg(short, long, value_name = "FILE.mlrec", value_parser = output::path())]
    output: Option<PathBuf>,
    /// Start recording at a function, FILE:LINE, or FILE:LINE#N for its Nth arrival
    #[arg(long, value_name = "PLACE")]
    from: Option<Place>,
    /// Stop recording there, and let the program finish
    #[arg(long, value_name = "PLACE")]
    until: Option<Place>,
    /// Stop recording after this many steps, and let the program finish
    #[arg(long, value_name = "N", value_parser = values::count::<u64>)]
    max_steps: Option<u64>,
    /// Stop recording when the file has this size, and let the program finish
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = values::bytes)]
    max_size: u64,
    /// Keep only the end of the run, with at least its last N steps
    #[arg(long, value_name = "N", value_parser = values::count::<u64>)]
    last: Option<u64>,
    /// Stop the program after each step, which is far slower but leaves its code where it is
    #[arg(long)]
    single_step: bool,
    /// Run the program a second time, and show which addresses the linker fixed and which move
    #[arg(long)]
    twice: bool,
    /// Keeps the flag that all commands share out of the help
    #[arg(long, hide = true)]
    json: bool,
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<OsString>,
}

/// Records the run, and gives the exit status.
pub fn run(mut args: Args, json: bool) -> u8 {
    let store = Store::default();
    let mut run = || {
        ensure!(
            !(json || args.json),
            "`run` prints no JSON, as standard output is the program's; give --json to `show` or `history` afterwards"
        );
        args.input.add_sources(std::mem::take(&mut args.sources))?;
        let engine = record::engine(if args.single_step { Pace::SingleStep } else { Pace::Fast })?;
        let program = args.input.open(&store, Purpose::Program(Variables::Local), &[])?;
        check_runnable(&program)?;
        let path = args.destination(&program)?;
        // From here on the terminal is the program's.
        terminal::stop_progress();
        let (finish, steps) = args.record(engine, &program, &path)?;
        complain(&args.describe(finish.ending, steps, &path));
        let mut status = finish.status;
        let summed = if !args.twice {
            summary::of_one(&path)
        } else if finish.was_interrupted {
            complain("there is no second run, because the first was interrupted");
            summary::of_one(&path)
        } else {
            let folder = interrupt::temporary_folder()?;
            let second = folder.path().join("second.mlrec");
            interrupt::give_way();
            let (finish, _) = args.record(engine, &program, &second)?;
            if finish.was_interrupted {
                complain("the runs are not compared, because the second was interrupted");
                status = finish.status;
                summary::of_one(&path)
            } else {
                summary::of_two(&path, &second)
            }
        };
        // The recording is whole, and the status is still the program's.
        summed.unwrap_or_else(|error| complain_of(&error));
        anyhow::Ok(status)
    };
    run().unwrap_or_else(|error| {
        complain_of(&error);
        match error.downcast_ref() {
            Some(record::Error::Interrupted(signal)) => 128 + signal,
            _ => OWN_FAILURE,
        }
    })
}

impl Args {
    /// Where the recording goes, which is never in place of an input or of any other sort of file.
    fn destination(&self, program: &Program) -> anyhow::Result<PathBuf> {
        let path = self.output.clone().unwrap_or_else(|| own_name(program).with_added_extension("mlrec"));
        let target = files::through_links(&path);
        for path in [&path, &partial_path(&target)] {
            output::check(
                path,
                |path| program.reads(path),
                "a recording",
                |path| Ok(Recording::recognises(path)),
            )?;
        }
        Ok(target)
    }

    /// Runs the program once, and leaves its recording at `path`. Gives how it ended, and its number of steps.
    fn record(
        &self,
        engine: &dyn record::Engine,
        program: &Program,
        path: &Path,
    ) -> anyhow::Result<(Finish, u64)> {
        let name =
            if program.compiled.is_some() { own_name(program) } else { program.image.path().to_owned() };
        let launch = program.compiled.as_ref().and_then(|compiled| compiled.launch.as_ref());
        let plan = Plan {
            program: fs::canonicalize(program.image.path())?,
            arguments: [name.into()].into_iter().chain(self.arguments.iter().cloned()).collect(),
            variables: launch.map_or(Ok(Vec::new()), |launch| launch.variables())?,
            from: self.from.as_ref().map(|place| place.arrival),
            until: self.until.as_ref().map(|place| place.arrival),
            max_steps: self.max_steps.unwrap_or(u64::MAX),
        };
        let run = Run {
            name: program.name.clone(),
            program: plan.program.to_string_lossy().into_owned(),
            arguments: self.arguments.iter().map(|each| each.to_string_lossy().into_owned()).collect(),
            command: program.compiled.as_ref().map(|compiled| compiled.description.clone()),
        };
        let cannot_write = || format!("cannot write {}", path.display());
        let mut writer = Writer::create(path, &run).with_context(cannot_write)?;
        writer.set_limits(Limits { bytes: self.max_size, last: self.last });
        let mut surveyor = Surveyor::new(program, self.from.as_ref(), self.until.as_ref());
        let finish = engine.record(&plan, &mut surveyor, &mut writer).context(program.name.clone());
        let (steps, partial, is_torn) = (writer.steps(), partial_path(path), writer.failed());
        let outcome = match finish {
            Ok(_) if steps == 0 && !is_torn => Err(match &self.from {
                Some(place) => anyhow!("nothing was recorded: the program never reached {place}"),
                None => anyhow!("nothing was recorded: the program ended before any of its own code ran"),
            }),
            finish => finish.and_then(|finish| writer.keep().with_context(cannot_write).map(|()| finish)),
        };
        if outcome.is_err() {
            match Recording::open(&partial) {
                Ok(kept) => {
                    let which = if kept.first() == 0 { "first" } else { "last" };
                    complain(&format!(
                        "{} has the {which} {}",
                        partial.display(),
                        count(kept.steps() - kept.first(), "step")
                    ))
                }
                Err(_) => {
                    let _ = fs::remove_file(partial);
                    if is_torn {
                        complain("nothing could be kept: the file was cut off before its first step");
                    }
                }
            }
        }
        Ok((outcome?, steps))
    }

    fn describe(&self, ending: Ending, steps: u64, path: &Path) -> String {
        let ran_on =
            |place: String| format!("recording stopped at {place}, and the program ran on to its end");
        let how = match (ending, &self.until) {
            (Ending::Exited(status), None) => format!("the program exited with status {status}"),
            (Ending::Exited(status), Some(place)) => {
                format!("the program exited with status {status} before {place}")
            }
            (Ending::Killed(signal), _) => {
                format!("the program was killed by {}", signal_name(signal.number))
            }
            (Ending::Replaced, _) => ran_on("its call of exec".into()),
            (Ending::ReachedPlace, Some(place)) => ran_on(format!("--until {place}")),
            (Ending::ReachedSize, _) => {
                ran_on("--max-size".into()) + "; raise that, or choose a part with --from, --until or --last"
            }
            _ => ran_on(format!("--max-steps {steps}")),
        };
        let first =
            self.last.and_then(|_| Recording::open(path).ok()).map_or(0, |recording| recording.first());
        let kept =
            if first > 0 { format!(" and kept the last {}", grouped(steps - first)) } else { String::new() };
        format!("recorded {}{kept} in {}; {how}", count(steps, "step"), path.display())
    }
}

/// The program's name without folders, or a source's without its extension too.
fn own_name(program: &Program) -> PathBuf {
    let input = Path::new(&program.name);
    if program.compiled.is_some() { input.file_stem() } else { input.file_name() }.unwrap_or_default().into()
}

fn check_runnable(program: &Program) -> anyhow::Result<()> {
    let (name, target) = (&program.name, program.image.target());
    match program.compiled.as_ref().map(|compiled| &compiled.product) {
        Some(Product::Unlinked { reason }) => bail!("{name} cannot be linked: {reason}"),
        Some(Product::LinkedWithEmptyMain) => {
            bail!("{name} has no main function, so there is nothing to run")
        }
        _ if target.arch != Arch::X86_64 || target.pointer_size != 8 => {
            bail!("{name} is built for {}, and only x86-64 programs can be recorded", target.name())
        }
        _ => match program.image.binary()?.kind {
            BinaryKind::Executable | BinaryKind::PositionIndependent => Ok(()),
            _ => bail!("{name} is not an executable; give a program that it is linked into"),
        },
    }
}
