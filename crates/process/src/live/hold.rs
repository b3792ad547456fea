//! Stops every thread of a process, and lets each go on as it was.
//!
//! `PTRACE_SEIZE` and `PTRACE_INTERRUPT` send no signal, so a process that was running runs on and one that was
//! stopped stays so. A signal that a thread was about to take is handed back, and system calls go on waiting.
//!
//! The tracer is a thread of its own, because only a tracer's end lets go of a thread that has not stopped.

use std::os::unix::fs::MetadataExt;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fs, io};

use memlens_model::{Arch, Thread};

use super::Error;
use crate::kernel;
use crate::tracee::{Resume, Stop, Tid};

/// How long threads are given to stop. One that waits for a disk or for `vfork` cannot.
const PATIENCE: Duration = Duration::from_secs(2);

/// Keeps a process still until it is dropped.
pub(super) struct Hold(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Hold {
    /// Also gives the threads that have stopped, and the IDs of those that would not.
    pub fn take(pid: u32) -> Result<(Self, Vec<Thread>, Vec<u32>), Error> {
        let ((tell, told), (keep, kept)) = (mpsc::channel(), mpsc::channel());
        let trace = move || {
            let mut tracer = Tracer { pid, stopped: Vec::new(), unstopped: Vec::new() };
            let _ = tell.send(tracer.stop_all().map(|()| (tracer.threads(), tracer.unstopped.clone())));
            let _until_the_hold_is_dropped = kept.recv();
        };
        let tracer = std::thread::Builder::new().spawn(trace).map_err(|error| Error::Io(pid, error))?;
        let hold = Self(Some((keep, tracer)));
        let (threads, unstopped) = told.recv().expect("the tracer always answers")?;
        Ok((hold, threads, unstopped))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some((keep, tracer)) = self.0.take() {
            drop(keep);
            let _ = tracer.join();
        }
    }
}

struct Tracer {
    pid: u32,
    stopped: Vec<(Tid, Stop)>,
    unstopped: Vec<u32>,
}

impl Tracer {
    fn stop_all(&mut self) -> Result<(), Error> {
        let (pid, mut seen, deadline) = (self.pid, foldhash::HashSet::default(), Instant::now() + PATIENCE);
        // A thread may start another before it stops.
        loop {
            let entries = fs::read_dir(format!("/proc/{pid}/task")).map_err(|_| Error::Absent(pid))?;
            let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
            let new: Vec<_> = ids.filter(|id| seen.insert(*id)).collect();
            if new.is_empty() {
                break;
            }
            let seized = new.into_iter().try_for_each(|id| self.seize(id));
            self.await_stops(deadline);
            seized?;
        }
        self.stopped.sort_by_key(|(Tid(id), _)| (*id != pid, *id));
        if self.stopped.is_empty() && self.unstopped.is_empty() { Err(Error::Absent(pid)) } else { Ok(()) }
    }

    /// Asks a thread to stop, unless it has ended.
    fn seize(&mut self, id: u32) -> Result<(), Error> {
        match Tid(id).seize_in_passing().and_then(|()| Tid(id).interrupt()) {
            Ok(()) => self.unstopped.push(id),
            Err(_) if self.status(id, "State").is_none_or(|state| state.starts_with(['Z', 'X'])) => {}
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(Error::Forbidden(self.pid, self.why_forbidden(id, &error)));
            }
            Err(error) => return Err(Error::Io(self.pid, error)),
        }
        Ok(())
    }

    fn status(&self, id: u32, key: &str) -> Option<String> {
        let status = fs::read(format!("/proc/{}/task/{id}/status", self.pid)).ok()?;
        String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(":\t")?.to_owned()))
    }

    fn why_forbidden(&self, id: u32, error: &io::Error) -> String {
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let owner = |path: String| fs::metadata(path).map(|metadata| metadata.uid()).ok();
        match self.status(id, "TracerPid").filter(|tracer| tracer != "0") {
            _ if self.pid == std::process::id() => "it is memlens itself".into(),
            Some(tracer) => format!("process {tracer} is tracing it already"),
            _ if self.status(id, "VmSize").is_none() => "it is a part of the kernel".into(),
            _ if owner(format!("/proc/{}/mem", self.pid)) != owner("/proc/self/mem".into()) => {
                "it is another user's, or has made itself undumpable; run memlens as root".into()
            }
            _ if scope.trim() == "1" => {
                "kernel.yama.ptrace_scope is 1, which allows it only to its parents; run memlens as root"
                    .into()
            }
            _ => crate::forbidden::reason(error),
        }
    }

    fn await_stops(&mut self, deadline: Instant) {
        loop {
            self.unstopped.retain(|&id| match Tid(id).peek() {
                Ok(None) => true,
                Ok(Some(stop)) => {
                    // It fails only if the thread has been killed meanwhile.
                    self.stopped.extend(Tid(id).registers_at(stop).map(|_| (Tid(id), stop)));
                    false
                }
                Err(_) => false,
            });
            if self.unstopped.is_empty() || Instant::now() > deadline {
                return;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// The threads that are stopped, with their registers.
    fn threads(&self) -> Vec<Thread> {
        let thread = |&(id, _): &(Tid, Stop)| {
            let mut thread = Thread { id: id.0, name: self.status(id.0, "Name"), ..Thread::default() };
            let room = &mut [0; size_of::<libc::user_fpregs_struct>()];
            kernel::set_general(&mut thread, Arch::X86_64, id.register_set(libc::NT_PRSTATUS, room).ok()?);
            kernel::set_vectors(
                &mut thread,
                Arch::X86_64,
                id.register_set(libc::NT_PRFPREG, room).unwrap_or_default(),
            );
            Some(thread)
        };
        self.stopped.iter().filter_map(thread).collect()
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        for &(id, stop) in &self.stopped {
            let _ = id.resume(Resume::Untraced, if let Stop::Signal(signal) = stop { signal } else { 0 });
        }
    }
}
