//! The ptrace requests and waits that the engine makes.

#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{c_int, c_long, user_regs_struct};

/// The set of registers that `xsave` stores.
const NT_X86_XSTATE: usize = 0x202;

/// How far into that set the upper halves of the ymm registers end.
pub const VECTOR_STATE_SIZE: usize = 832;

/// What a wait reports of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is entering or leaving a system call.
    SystemCall,
    /// A signal is about to be delivered to it, or it has trapped.
    Signal(c_int),
    /// It has started a thread or a process.
    Spawned,
    /// It has replaced the program.
    Exec,
    /// It is new, has been interrupted, or has been continued.
    Paused,
    /// Job control has stopped the process.
    Suspended,
    Exited(u8),
    Killed(c_int),
}

/// A traced thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tid(pub u32);

pub fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    Some(result.into()).filter(|result| *result >= 0).ok_or_else(io::Error::last_os_error)
}

/// Whether a request failed because its thread has been killed, which a wait will report.
pub fn is_gone(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}

/// The general registers, in the order of their words.
pub fn general(registers: &mut user_regs_struct) -> [&mut u64; 16] {
    let user_regs_struct {
        rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, ..
    } = registers;
    [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15]
}

/// Waits for one of this thread's children and tracees, or for any. A signal ends the wait with nothing.
pub fn wait(only: Option<Tid>) -> io::Result<Option<(Tid, Stop)>> {
    let (which, mut status) = (only.map_or(-1, |tid| tid.0 as c_int), 0);
    // SAFETY: `status` is valid for the call.
    let tid = match checked(unsafe { libc::waitpid(which, &mut status, libc::__WALL | libc::__WNOTHREAD) }) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(None),
        result => Tid(result? as u32),
    };
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if libc::WIFEXITED(status) => Stop::Exited(libc::WEXITSTATUS(status) as u8),
        _ if libc::WIFSIGNALED(status) => Stop::Killed(libc::WTERMSIG(status)),
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::SystemCall,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Paused,
        (libc::PTRACE_EVENT_STOP, _) => Stop::Suspended,
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
        _ => Stop::Spawned,
    };
    Ok(Some((tid, stop)))
}

/// How a stopped thread goes on.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Resume {
    Instruction = libc::PTRACE_SINGLESTEP as _,
    ToSystemCall = libc::PTRACE_SYSCALL as _,
    Freely = libc::PTRACE_CONT as _,
    /// Not before the process is continued.
    Suspended = libc::PTRACE_LISTEN as _,
    Untraced = libc::PTRACE_DETACH as _,
}

impl Tid {
    /// Makes a request that takes numbers only.
    fn request(self, request: u32, data: usize) -> io::Result<()> {
        // SAFETY: none of the requests made here reads or writes this process's memory.
        checked(unsafe { libc::ptrace(request as _, self.0, 0usize, data) }).map(drop)
    }

    /// Makes a request that fills a `T`.
    fn fetch<T>(self, request: u32) -> io::Result<T> {
        let mut value = MaybeUninit::<T>::zeroed();
        // SAFETY: each caller names the plain C type that its request fills.
        unsafe {
            checked(libc::ptrace(request as _, self.0, 0usize, value.as_mut_ptr()))
                .map(|_| value.assume_init())
        }
    }

    /// Starts to trace it, and all that it starts. They are killed when this thread ends.
    pub fn seize(self) -> io::Result<()> {
        let spawns = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
        let options =
            spawns | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_EXITKILL;
        self.request(libc::PTRACE_SEIZE as _, options as usize)
    }

    /// Lets it go on, with a signal unless that is 0.
    pub fn resume(self, how: Resume, signal: c_int) -> io::Result<()> {
        self.request(how as u32, signal as usize)
    }

    pub fn interrupt(self) -> io::Result<()> {
        self.request(libc::PTRACE_INTERRUPT as _, 0)
    }

    /// Waits for its next stop.
    pub fn wait(self) -> io::Result<Stop> {
        loop {
            if let Some((_, stop)) = wait(Some(self))? {
                return Ok(stop);
            }
        }
    }

    pub fn registers(self) -> io::Result<user_regs_struct> {
        self.fetch(libc::PTRACE_GETREGS as _)
    }

    pub fn set_registers(self, registers: &user_regs_struct) -> io::Result<()> {
        // SAFETY: the request reads one `user_regs_struct`.
        checked(unsafe { libc::ptrace(libc::PTRACE_SETREGS, self.0, 0usize, registers) }).map(drop)
    }

    /// The start of its `xsave` area, or on a processor without one its `fxsave` area and then zeros.
    pub fn vector_state(self) -> io::Result<[u8; VECTOR_STATE_SIZE]> {
        let mut state = [0; VECTOR_STATE_SIZE];
        let mut fetch = |set: usize| {
            let mut room = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: VECTOR_STATE_SIZE };
            // SAFETY: the kernel writes no more than `room` describes.
            checked(unsafe { libc::ptrace(libc::PTRACE_GETREGSET, self.0, set, &mut room) })
        };
        fetch(NT_X86_XSTATE).or_else(|_| fetch(libc::NT_PRFPREG as usize)).map(|_| state)
    }

    /// The `si_code` of the signal that it has stopped for, and the `si_addr` of a fault.
    pub fn signal_cause(self) -> io::Result<(c_int, Option<u64>)> {
        let info: libc::siginfo_t = self.fetch(libc::PTRACE_GETSIGINFO as _)?;
        let is_fault = matches!(info.si_signo, libc::SIGSEGV | libc::SIGBUS)
            && (1..libc::SI_KERNEL).contains(&info.si_code);
        // SAFETY: the kernel fills this member for faults.
        Ok((info.si_code, is_fault.then(|| unsafe { info.si_addr() } as u64)))
    }

    /// The thread or process that it has just started.
    pub fn spawned(self) -> io::Result<Self> {
        self.fetch::<libc::c_ulong>(libc::PTRACE_GETEVENTMSG as _).map(|id| Self(id as u32))
    }

    /// Kills its process.
    pub fn kill(self) {
        // SAFETY: this takes numbers only. A child's ID stays its own until it has been waited for.
        unsafe { libc::kill(self.0 as c_int, libc::SIGKILL) };
    }

    /// A copy of one of its process's descriptors.
    pub fn copy_descriptor(self, descriptor: c_int) -> io::Result<OwnedFd> {
        // SAFETY: both calls take numbers only, and return a descriptor that nothing else owns.
        unsafe {
            let own = |result| checked(result).map(|descriptor| OwnedFd::from_raw_fd(descriptor as c_int));
            let process = own(libc::syscall(libc::SYS_pidfd_open, self.0, 0))?;
            own(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0))
        }
    }
}
