//! Ctrl-C: it leaves no temporary file behind, and no pager without its parent.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

static PUT_OFF: Mutex<()> = Mutex::new(());

/// From now on, an interrupt deletes what was compiled before it ends the process.
pub fn watch() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else { return };
        std::thread::spawn(move || {
            for signal in signals.forever() {
                let _pager_has_ended = (signal == SIGINT).then(put_off);
                memlens::compile::remove_all_output();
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
