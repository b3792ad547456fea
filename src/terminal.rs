//! Colour, a pager and a sign of progress, each only on a terminal.

use std::io::{self, IsTerminal, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget};
use memlens_report::{Output, Report};

const QUIET_START: Duration = Duration::from_secs(1);

static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Shows a spinner if the work is not over within a second.
pub fn start_progress(message: String) {
    if !io::stderr().is_terminal() {
        return;
    }
    PROGRESS.set_style(indicatif::ProgressStyle::default_spinner());
    PROGRESS.set_message(message);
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
    let pager = stdout.is_terminal().then(start_pager).flatten();
    let written = match pager {
        Some(mut pager) => {
            let _keys_are_the_pagers = crate::interrupt::put_off();
            let written = pager.stdin.take().map_or(Ok(()), |mut input| write(&mut input));
            pager.wait().and(written)
        }
        None => write(&mut stdout.lock()),
    };
    stop_progress();
    written
}

/// `PAGER`, or else `less`, which is told to pass colour and to quit if one screen is enough.
fn start_pager() -> Option<Child> {
    let words = shlex::split(&std::env::var("PAGER").unwrap_or_else(|_| "less".into()))?;
    let mut command = Command::new(words.first()?);
    if std::env::var_os("LESS").is_none() {
        command.env("LESS", "FRX");
    }
    command.args(&words[1..]).stdin(Stdio::piped()).spawn().ok()
}
