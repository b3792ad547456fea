//! Colour, a pager and a sign of progress, each only on a terminal.

use std::io::{self, IsTerminal, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget};
use memlens_report::text::printable;
use memlens_report::{Output, Report};

use crate::interrupt;

const QUIET_START: Duration = Duration::from_secs(1);

static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Shows a spinner if the work is not over within a second.
pub fn start_progress(message: String) {
    if !io::stderr().is_terminal() {
        return;
    }
    PROGRESS.set_style(indicatif::ProgressStyle::default_spinner());
    PROGRESS.set_message(printable(&message).into_owned());
    std::thread::spawn(|| {
        std::thread::sleep(QUIET_START);
        if !PROGRESS.is_finished() {
            PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
            PROGRESS.enable_steady_tick(Duration::from_millis(100));
        }
    });
}

pub fn stop_progress() {
    PROGRESS.finish_and_clear();
}

/// Writes a report to standard output.
pub fn show(report: &dyn Report, json: bool) -> io::Result<()> {
    let stdout = io::stdout();
    if stdout.is_terminal() {
        stop_progress();
    }
    let colour = anstream::AutoStream::choice(&stdout) != anstream::ColorChoice::Never;
    let write = |sink: &mut dyn Write| {
        let mut output = Output::new(sink, colour);
        if json { report.write_json(&mut output) } else { report.write_text(&mut output) }?;
        sink.flush()
    };
    let page = |mut pager: Child| {
        let written = pager.stdin.take().map_or(Ok(()), |mut input| write(&mut input));
        match pager.wait()? {
            status if status.success() => written,
            status => Err(io::Error::other(format!("the pager failed with {status}; PAGER chooses another"))),
        }
    };
    let pager = stdout.is_terminal().then(pager).flatten();
    let paged = pager.and_then(|mut pager| interrupt::with_pager(&mut pager, page).ok());
    let written = paged.unwrap_or_else(|| write(&mut stdout.lock()));
    stop_progress();
    settle(written)
}

/// Writes what is not a report to standard output.
pub fn print(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout();
    settle(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// A reader that stops early is no error, and must not change the verdict of `check` or `diff` either.
pub fn settle(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        kind => Err(io::Error::new(kind, format!("cannot write the output: {error}"))),
    })
}

/// `PAGER`, or else `less`, which is told to pass colour and to quit if one screen is enough.
fn pager() -> Option<Command> {
    let words = shlex::split(&std::env::var("PAGER").unwrap_or_else(|_| "less".into()))?;
    let mut command = Command::new(words.first()?);
    if std::env::var_os("LESS").is_none() {
        command.env("LESS", "FRX");
    }
    command.args(&words[1..]).stdin(Stdio::piped());
    Some(command)
}
