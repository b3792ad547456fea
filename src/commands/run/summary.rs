//! What `run` says at its end, on standard error.

use std::io;
use std::path::Path;

use memlens_report::Output;
use memlens_report::history::{Summary, Twice};
use memlens_report::text::Text;

use crate::recorded::with_recording;

/// Sums up a recording.
pub fn of_one(path: &Path) -> anyhow::Result<()> {
    with_recording(path, |recorded| {
        let summary = Summary::new(&recorded.run, &path.to_string_lossy())?;
        write(|text| summary.write(text))
    })
}

/// Compares the addresses in two recordings of one program.
pub fn of_two(first: &Path, second: &Path) -> anyhow::Result<()> {
    with_recording(first, |first| {
        with_recording(second, |second| {
            let twice = Twice::new(&first.run, &second.run)?;
            write(|text| twice.write(text))
        })
    })
}

fn write(report: impl FnOnce(&mut Text)) -> anyhow::Result<()> {
    let stderr = io::stderr();
    let colour = anstream::AutoStream::choice(&stderr) != anstream::ColorChoice::Never;
    Ok(Output::new(&mut stderr.lock(), colour).text(report)?)
}
