//! The recorder's own signals: a tick that ends its waits, and requests to stop.

#![allow(unsafe_code)]

use std::io;
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Duration;

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGURG, SIGXFSZ, c_int};

use crate::tracee::checked;

pub const TICK: Duration = Duration::from_millis(10);

static STOP_REQUEST: AtomicU8 = AtomicU8::new(0);
static PAUSE_REQUEST: AtomicBool = AtomicBool::new(false);
static INTERRUPT_KEY: AtomicBool = AtomicBool::new(false);

/// While this lives, the calling thread's waits end at each tick.
pub struct Alarms {
    timer: libc::timer_t,
    replaced: Vec<(c_int, libc::sigaction)>,
}

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let is_from_terminal = unsafe { (*info).si_code } == libc::SI_KERNEL;
    // The terminal's keys reach the program too, and it decides what they mean.
    match (signal, is_from_terminal) {
        (SIGHUP | SIGTERM, _) | (SIGINT | SIGQUIT, false) => {
            STOP_REQUEST.store(signal as u8, Ordering::Relaxed)
        }
        (SIGINT | SIGQUIT, true) => INTERRUPT_KEY.store(true, Ordering::Relaxed),
        (SIGTSTP, true) => PAUSE_REQUEST.store(true, Ordering::Relaxed),
        (SIGTSTP, false) => pause(),
        _ => {}
    }
}

/// Stops this process until it is continued.
pub fn pause() {
    PAUSE_REQUEST.store(false, Ordering::Relaxed);
    // SAFETY: this takes a number only, and may be called in a handler.
    unsafe { libc::raise(libc::SIGSTOP) };
}

/// The kernel gives a signal to any thread. On a busy machine that one may not run until the program has answered
/// the same key and ended, by when the signal would have its old action again.
fn note_pending() {
    // SAFETY: zeros are valid for these C types, and every pointer is to one of them.
    unsafe {
        let (mut keys, mut info, no_time) = std::mem::zeroed();
        libc::sigaddset(&mut keys, SIGINT);
        libc::sigaddset(&mut keys, SIGQUIT);
        while let signal @ 1.. = libc::sigtimedwait(&keys, &mut info, &no_time) {
            note(signal, &mut info, null_mut());
        }
    }
}

/// Whether Ctrl-C, Ctrl-\ or a request to stop has come during a recording.
pub fn was_interrupted() -> bool {
    note_pending();
    INTERRUPT_KEY.load(Ordering::Relaxed) || STOP_REQUEST.load(Ordering::Relaxed) != 0
}

impl Alarms {
    /// Call this after starting the program, which must inherit the dispositions that memlens was given.
    pub fn start() -> io::Result<Self> {
        // SAFETY: zeros are valid for these C types, every pointer is to one of them, and `note` is fit for a handler.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (note as *const () as usize, libc::SA_SIGINFO);
            let mut replaced = Vec::new();
            for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGXFSZ, SIGURG] {
                let mut old: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut old);
                if old.sa_sigaction != libc::SIG_IGN || signal == SIGURG {
                    libc::sigaction(signal, &action, null_mut());
                    // The tick is harmless, and another recorder in this process may need it.
                    replaced.extend((signal != SIGURG).then_some((signal, old)));
                }
            }
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGURG);
            event.sigev_notify_thread_id = libc::gettid();
            let mut timer = null_mut();
            checked(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))?;
            let alarms = Self { timer, replaced };
            let tick = libc::timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() };
            checked(libc::timer_settime(
                timer,
                0,
                &libc::itimerspec { it_interval: tick, it_value: tick },
                null_mut(),
            ))?;
            Ok(alarms)
        }
    }

    /// Whether Ctrl-Z has been pressed since memlens last paused.
    pub fn is_asked_to_pause(&self) -> bool {
        PAUSE_REQUEST.load(Ordering::Relaxed)
    }

    /// The signal that has asked memlens to stop, if one has.
    pub fn stop_request(&self) -> Option<u8> {
        Some(STOP_REQUEST.load(Ordering::Relaxed)).filter(|signal| *signal != 0)
    }
}

impl Drop for Alarms {
    fn drop(&mut self) {
        // SAFETY: the timer is this value's own, and the actions are as the kernel gave them.
        unsafe {
            libc::timer_delete(self.timer);
            for (signal, old) in &self.replaced {
                libc::sigaction(*signal, old, null_mut());
            }
        }
    }
}
