//! WHEN, QUERY and NAME, resolved against real programs.
//!
//! An input's first byte says what the rest is. A QUERY goes to recordings that stay open, which is fast. The
//! others go through the command line, so that their answers are worded too.

#![no_main]

use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};

use libfuzzer_sys::fuzz_target;
use memlens::fuzzing::{command, with_run};
use memlens_analysis::running::FrameId;
use memlens_fuzz::use_one_thread;
use memlens_history::Run;

thread_local! {
    static OPEN: [Asker; 3] = ["busy.mlrec", "handles_cc.mlrec", "handles_rs.mlrec"].map(Asker::open);
}

fuzz_target!(init: use_one_thread(), |input: &[u8]| {
    let Some((kind, text)) = input.split_first() else { return };
    let text = &*String::from_utf8_lossy(text);
    let line: &[&str] = match kind {
        b'0'..=b'2' => return OPEN.with(|open| open[usize::from(kind - b'0')].ask(text)),
        b'w' => &["show", "busy.mlrec", "own", "--at", text],
        b'r' => &["show", "busy.mlrec", "--steps", text],
        b'q' => &["show", "busy.mlrec", "--at", "finish", "--", text],
        b'h' => &["history", "busy.mlrec", "--at", "finish", "--", text],
        b'l' => &["layout", "names.o", "--", text],
        b'm' => &["map", "names.o", "--", text],
        b'f' => &["frame", "names.o", "--", text],
        b'u' => &["uses", "names.o", "--", text],
        _ => return,
    };
    drop(command(line));
});

/// A thread that holds a recording open, since one is only ever lent.
struct Asker(Sender<String>, Receiver<()>);

impl Asker {
    fn open(path: &'static str) -> Self {
        let ((ask, asked), (answer, answered)) = (mpsc::channel(), mpsc::channel());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(64 << 20).build().unwrap();
        pool.spawn(move || with_run(Path::new(path), |run| Ok(serve(run, asked, answer)?)).unwrap());
        Self(ask, answered)
    }

    fn ask(&self, text: &str) {
        self.0.send(text.into()).unwrap();
        self.1.recv().unwrap();
    }
}

/// Takes each text as a WHEN, and as a QUERY at the end of the run.
fn serve(run: &Run, asked: Receiver<String>, answer: Sender<()>) -> Result<(), memlens_history::Error> {
    let state = run.recording.moment(run.recording.end())?;
    let moment = run.view(&state);
    let from = moment.frames(0).find(|id| moment.is_own(*id)).unwrap_or(FrameId { thread: 0, frame: 0 });
    for text in asked {
        if let Ok(when) = text.parse() {
            drop(run.resolve(&when)?);
        }
        drop(moment.query(&text, from));
        answer.send(()).unwrap();
    }
    Ok(())
}
