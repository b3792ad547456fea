//! Ending a compiler and all that it has started.
//!
//! A terminal sends Ctrl-C to all of them, but `kill` reaches memlens alone, and neither gcc nor Cargo passes
//! a signal on. So this process adopts the orphans, and ends its children until it has none.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};
use std::{fs, ptr, thread};

use foldhash::HashSet;

/// How long they get to delete their own files before they are killed, and then again to go.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn end() {
    // SAFETY: the call takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
    let (start, mut sent) = (Instant::now(), HashSet::default());
    while let children = children()
        && !children.is_empty()
        && start.elapsed() < 2 * PATIENCE
    {
        let signal = if start.elapsed() < PATIENCE { libc::SIGTERM } else { libc::SIGKILL };
        for child in children {
            // SAFETY: the calls take only numbers, and a null pointer where that is allowed.
            unsafe {
                if libc::waitpid(child, ptr::null_mut(), libc::WNOHANG) == 0 && sent.insert((child, signal)) {
                    libc::kill(child, signal);
                }
            }
        }
        thread::sleep(Duration::from_millis(2));
    }
}

fn children() -> Vec<libc::pid_t> {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let lists: String = threads.flat_map(|each| fs::read_to_string(each.path().join("children"))).collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}
