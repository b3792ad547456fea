//! Catching the signals that would end the process at once.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Catches the requests to stop, which then set `has_come`. Gives a function that waits for the first.
#[cfg(unix)]
pub fn catch(has_come: &Arc<AtomicBool>) -> io::Result<impl FnOnce() -> c_int + use<>> {
    use signal_hook::consts::{SIGHUP, SIGQUIT};

    let wanted: Vec<_> = [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(is_default).collect();
    let mut signals = signal_hook::iterator::Signals::new(&wanted)?;
    for signal in wanted {
        flag::register(signal, has_come.clone())?;
    }
    Ok(move || signals.forever().next().unwrap_or(SIGTERM))
}

/// On Windows, signal-hook can only set a flag, which has to be polled.
#[cfg(not(unix))]
pub fn catch(has_come: &Arc<AtomicBool>) -> io::Result<impl FnOnce() -> c_int + use<>> {
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, has_come.clone())?;
    }
    let has_come = has_come.clone();
    Ok(move || {
        while !has_come.load(std::sync::atomic::Ordering::SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        SIGINT
    })
}

/// Makes a write past `ulimit -f` fail as on a full disk, where it would end the process.
pub fn survive_size_limit() {
    // Unlike an ignored signal, a caught one is not passed on to the programs that memlens starts.
    #[cfg(unix)]
    if is_default(&libc::SIGXFSZ) {
        let _ = flag::register(libc::SIGXFSZ, Arc::default());
    }
}

/// A signal that `nohup` or a shell has set to be ignored must stay so.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_default(signal: &c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(*signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL
    }
}
