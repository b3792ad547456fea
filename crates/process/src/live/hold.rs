//! Stops every thread of a process, and lets each go on as it was.
//!
//! `PTRACE_SEIZE` and `PTRACE_INTERRUPT` send no signal, so a process that was running runs on and one that was
//! stopped stays so. A signal that a thread was about to take is handed back. The kernel restarts most system
//! calls that the stop interrupts; the few that it would fail with `EINTR` are marked for restarting here.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{fs, io, ptr};

use memlens_model::{Arch, Thread};

use super::Error;
use crate::kernel;

/// How long threads are given to stop. One that waits for a disk or for `vfork` cannot.
const PATIENCE: Duration = Duration::from_secs(2);

/// The calls that fail with `EINTR` after a stop though no handler has run, as signal(7) lists them.
const NOT_RESTARTED: [libc::c_long; 21] = {
    use libc::*;
    [
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_rt_sigtimedwait,
        SYS_semop,
        SYS_semtimedop,
        SYS_io_getevents,
        SYS_io_uring_enter,
        SYS_accept,
        SYS_accept4,
        SYS_connect,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_recvmmsg,
        SYS_sendto,
        SYS_sendmsg,
        SYS_sendmmsg,
        SYS_read,
        SYS_readv,
        SYS_write,
        SYS_writev,
    ]
};

/// The kernel's own result for a call that is to be restarted unless a handler runs.
const ERESTARTNOHAND: i64 = 514;

/// The places of `rax` and `orig_rax` among the words of `user_regs_struct`.
const RESULT: usize = libc::RAX as usize;
const CALL: usize = libc::ORIG_RAX as usize;

pub(super) struct Hold {
    pid: u32,
    /// Each thread that is stopped, with the signal that it is owed, or 0.
    stopped: Vec<(u32, i32)>,
    pub unstopped: Vec<u32>,
}

impl Hold {
    pub fn take(pid: u32) -> Result<Self, Error> {
        let mut hold = Self { pid, stopped: Vec::new(), unstopped: Vec::new() };
        let (mut seen, deadline) = (foldhash::HashSet::default(), Instant::now() + PATIENCE);
        // A thread may start another before it stops.
        loop {
            let entries = fs::read_dir(format!("/proc/{pid}/task")).map_err(|_| Error::Absent(pid))?;
            let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
            let new: Vec<_> = ids.filter(|id| seen.insert(*id)).collect();
            if new.is_empty() {
                break;
            }
            let seized: Vec<_> = new.into_iter().map(|id| (id, hold.seize(id))).collect();
            let mut refusal = None;
            for (id, seized) in seized {
                match seized {
                    Ok(true) => hold.await_stop(id, deadline),
                    Ok(false) => {}
                    Err(error) => refusal = Some(error),
                }
            }
            refusal.map_or(Ok(()), Err)?;
        }
        hold.stopped.sort_by_key(|(id, _)| (*id != pid, *id));
        if hold.stopped.is_empty() && hold.unstopped.is_empty() { Err(Error::Absent(pid)) } else { Ok(hold) }
    }

    /// Asks a thread to stop, unless it has ended.
    fn seize(&self, id: u32) -> Result<bool, Error> {
        match ptrace(libc::PTRACE_SEIZE, id, 0, 0).and_then(|()| ptrace(libc::PTRACE_INTERRUPT, id, 0, 0)) {
            Ok(()) => Ok(true),
            Err(_) if self.status(id, "State").is_none_or(|state| state.starts_with(['Z', 'X'])) => Ok(false),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(Error::Forbidden(self.pid, self.why_forbidden(id, &error)))
            }
            Err(error) => Err(Error::Io(self.pid, error)),
        }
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

    fn await_stop(&mut self, id: u32, deadline: Instant) {
        let mut status = 0;
        loop {
            // SAFETY: `status` outlives the call.
            #[allow(unsafe_code)]
            match unsafe { libc::waitpid(id as i32, &raw mut status, libc::__WALL | libc::WNOHANG) } {
                0 if Instant::now() > deadline => return self.unstopped.push(id),
                0 => std::thread::sleep(Duration::from_micros(100)),
                1.. if libc::WIFSTOPPED(status) => break,
                _ => return,
            }
        }
        let (is_event, signal) = (status >> 16 == libc::PTRACE_EVENT_STOP, libc::WSTOPSIG(status));
        self.stopped.push((id, if is_event { 0 } else { signal }));
        // Any other stop would have come without memlens.
        if is_event && signal == libc::SIGTRAP {
            restart_interrupted_call(id);
        }
    }

    /// The threads that are stopped, with their registers.
    pub fn threads(&self) -> Vec<Thread> {
        let thread = |&(id, _): &(u32, i32)| {
            let mut thread = Thread { id, name: self.status(id, "Name"), ..Thread::default() };
            kernel::set_general(&mut thread, Arch::X86_64, &register_set(id, libc::NT_PRSTATUS)?);
            kernel::set_vectors(
                &mut thread,
                Arch::X86_64,
                &register_set(id, libc::NT_PRFPREG).unwrap_or_default(),
            );
            Some(thread)
        };
        self.stopped.iter().filter_map(thread).collect()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for &(id, signal) in &self.stopped {
            // It fails only if the thread has been killed meanwhile.
            let _ = ptrace(libc::PTRACE_DETACH, id, 0, signal as usize);
        }
    }
}

fn restart_interrupted_call(id: u32) -> Option<()> {
    let registers =
        register_set(id, libc::NT_PRSTATUS).filter(|set| set.len() == size_of::<libc::user_regs_struct>())?;
    let word = |place| kernel::words(&registers).nth(place).map(u64::cast_signed);
    (word(RESULT)? == -i64::from(libc::EINTR) && NOT_RESTARTED.contains(&word(CALL)?)).then_some(())?;
    ptrace(libc::PTRACE_POKEUSER, id, 8 * RESULT, -ERESTARTNOHAND as usize).ok()
}

fn register_set(id: u32, kind: i32) -> Option<Vec<u8>> {
    let mut bytes = vec![0u8; size_of::<libc::user_fpregs_struct>()];
    let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    ptrace(libc::PTRACE_GETREGSET, id, kind as usize, ptr::from_mut(&mut vector).expose_provenance()).ok()?;
    bytes.truncate(vector.iov_len);
    Some(bytes)
}

fn ptrace(request: impl Into<i64>, id: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the only request here that touches this process's memory is given a buffer with its length.
    #[allow(unsafe_code)]
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request.into(), i64::from(id), address, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
