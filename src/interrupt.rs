//! Ctrl-C: it leaves no temporary file behind, and no pager without its parent.

use std::ffi::c_int;
use std::io;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};

static PUT_OFF: Mutex<()> = Mutex::new(());

/// From now on, an interrupt deletes what was compiled before it ends the process.
pub fn watch() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let Ok(signals) = arrivals([SIGINT, SIGTERM]) else { return };
        std::thread::spawn(move || {
            for signal in signals {
                let _pager_has_ended = (signal == SIGINT).then(put_off);
                crate::compile::remove_all_output();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    });
}

/// Makes Ctrl-C wait until the guard is dropped: in a pager, that key is the pager's.
pub fn put_off() -> MutexGuard<'static, ()> {
    watch();
    PUT_OFF.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Catches these signals, and waits for each that comes.
#[cfg(unix)]
fn arrivals(signals: [c_int; 2]) -> io::Result<impl Iterator<Item = c_int>> {
    let mut signals = signal_hook::iterator::Signals::new(signals)?;
    Ok(std::iter::from_fn(move || signals.forever().next()))
}

/// On Windows, signal-hook can only set a flag, which has to be polled.
#[cfg(not(unix))]
fn arrivals(signals: [c_int; 2]) -> io::Result<impl Iterator<Item = c_int>> {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    let latest = Arc::new(AtomicUsize::new(0));
    for signal in signals {
        signal_hook::flag::register_usize(signal, latest.clone(), signal as usize)?;
    }
    let poll = move || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        latest.swap(0, Ordering::Relaxed) as c_int
    };
    Ok(std::iter::repeat_with(poll).filter(|&signal| signal != 0))
}
