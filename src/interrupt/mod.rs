//! Ctrl-C and other requests to stop: they leave no temporary file and no process behind.
//!
//! A thread waits for the signal. It takes the list of what is in progress and never gives it back, so that
//! nothing more can start. Then it ends the helpers, deletes the files, and lets the signal end the process.

#[cfg(target_os = "linux")]
mod descendants;
mod signals;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::{fs, io, thread};

use tempfile::TempDir;

pub use self::signals::survive_size_limit;

/// What an interrupt has to undo.
struct InProgress {
    paths: Vec<PathBuf>,
    /// How many compilers and other helpers run.
    helpers: usize,
}

static IN_PROGRESS: Mutex<InProgress> = Mutex::new(InProgress { paths: Vec::new(), helpers: 0 });

/// Held while a pager runs.
static PAGER: Mutex<()> = Mutex::new(());

/// Set by the signal's handler, and so before the waiting thread wakes.
static HAS_COME: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Until this is first called there is nothing to undo, and signals are left alone.
fn in_progress() -> MutexGuard<'static, InProgress> {
    static WATCHED: Once = Once::new();
    WATCHED.call_once(|| {
        if let Ok(wait) = signals::catch(&HAS_COME) {
            thread::spawn(move || stop(wait()));
        }
    });
    lock(&IN_PROGRESS)
}

fn stop(signal: i32) {
    let _pager_has_ended = (signal == signal_hook::consts::SIGINT).then(|| lock(&PAGER));
    let in_progress = lock(&IN_PROGRESS);
    if in_progress.helpers > 0 {
        #[cfg(target_os = "linux")]
        descendants::end();
    }
    for path in &in_progress.paths {
        // Another thread may add a file while a folder is being emptied.
        let _ = (0..3).any(|_| fs::remove_dir_all(path).or_else(|_| fs::remove_file(path)).is_ok());
    }
    crate::terminal::stop_progress();
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// After an interrupt this never returns, so that what the interrupt broke is not reported or tried again.
pub fn give_way() {
    while HAS_COME.load(Ordering::SeqCst) {
        thread::park();
    }
}

/// Does some short work that an interrupt waits for.
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    let _held = in_progress();
    work()
}

/// Makes a temporary file or folder, which an interrupt deletes.
pub fn temporary<T: AsRef<Path>>(make: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut in_progress = in_progress();
    make().inspect(|made| in_progress.paths.push(made.as_ref().to_owned()))
}

/// A new folder that is deleted when it is dropped, or at an interrupt.
pub fn temporary_folder() -> io::Result<TempDir> {
    temporary(|| tempfile::Builder::new().prefix("memlens-").tempdir())
}

/// Like [`Command::output`], for a program that an interrupt ends. Its standard input must have been set.
pub fn output_of(command: &mut Command) -> io::Result<Output> {
    let output = with_helper(command.stdout(Stdio::piped()).stderr(Stdio::piped()), Child::wait_with_output);
    give_way();
    output?
}

/// Starts a pager, and hands it to `then`. Ctrl-C waits until that returns, because the key is the pager's.
pub fn with_pager<T>(command: &mut Command, then: impl FnOnce(Child) -> T) -> io::Result<T> {
    let _keys_are_the_pagers = lock(&PAGER);
    with_helper(command, then)
}

fn with_helper<T>(command: &mut Command, then: impl FnOnce(Child) -> T) -> io::Result<T> {
    let mut list = in_progress();
    let child = command.spawn()?;
    list.helpers += 1;
    drop(list);
    let result = then(child);
    lock(&IN_PROGRESS).helpers -= 1;
    Ok(result)
}
