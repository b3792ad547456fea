//! What `run` says at its end, on standard error.

use std::io;
use std::path::Path;

use memlens_report::history::{Summary, Twice};
use memlens_report::{Output, Report};

use crate::recorded::with_recording;

/// Sums up a recording.
pub fn of_one(path: &Path) -> anyhow::Result<()> {
    with_recording(path, |recorded| write(&Summary::new(&recorded.run, &path.to_string_lossy())?))
}

/// Compares the addresses in two recordings of one program.
pub fn of_two(first: &Path, second: &Path) -> anyhow::Result<()> {
    with_recording(first, |first| {
        with_recording(second, |second| write(&Twice::new(&first.run, &second.run)?))
    })
}

fn write(report: &dyn Report) -> anyhow::Result<()> {
    let stderr = io::stderr();
    let colour = anstream::AutoStream::choice(&stderr) != anstream::ColorChoice::Never;
    Ok(report.write_text(&mut Output::new(&mut stderr.lock(), colour))?)
}
