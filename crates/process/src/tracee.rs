//! The ptrace requests and waits that the recorder and the reader of live processes make.

#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{c_int, c_long, user_regs_struct};

/// The set of registers that `xsave` stores.
const NT_X86_XSTATE: c_int = 0x202;

/// How far into that set the upper halves of the ymm registers end.
pub const VECTOR_STATE_SIZE: usize = 832;

/// The code segment of a 64-bit program. Another's system calls have other numbers.
const CODE_SEGMENT_64: u64 = 0x33;

/// The kernel's own result for a call that is to be restarted unless a handler runs.
const ERESTARTNOHAND: i64 = -514;

/// The calls that fail with `EINTR` after a stop though no handler has run: those that signal(7) lists, and their kin.
const NOT_RESTARTED: [c_long; 21] = {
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
    let stop = match status {
        _ if libc::WIFEXITED(status) => Stop::Exited(libc::WEXITSTATUS(status) as u8),
        _ if libc::WIFSIGNALED(status) => Stop::Killed(libc::WTERMSIG(status)),
        _ => Stop::of_trap(status >> 8),
    };
    Ok(Some((tid, stop)))
}

impl Stop {
    /// The stop that has an event in the second byte of `code`, and a signal in the first.
    fn of_trap(code: c_int) -> Self {
        match (code >> 8, code & 0xff) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::SystemCall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Paused,
            (libc::PTRACE_EVENT_STOP, _) => Self::Suspended,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            _ => Self::Spawned,
        }
    }

    pub fn is_end(self) -> bool {
        matches!(self, Self::Exited(_) | Self::Killed(_))
    }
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

    /// Starts to trace it alone. It runs on when this thread ends.
    pub fn seize_in_passing(self) -> io::Result<()> {
        self.request(libc::PTRACE_SEIZE as _, 0)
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

    /// Its stop, if it has come to one, or an error if it has ended. A wait would take the signal that it has stopped
    /// for, which would be lost if this process died before handing it back.
    pub fn peek(self) -> io::Result<Option<Stop>> {
        let options = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: zeros are a valid `siginfo_t`, which the call fills as for `SIGCHLD`.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            checked(libc::waitid(libc::P_PID, self.0, &mut info, options))?;
            match info.si_code {
                0 => Ok(None),
                libc::CLD_TRAPPED => Ok(Some(Stop::of_trap(info.si_status()))),
                _ => Err(io::Error::from_raw_os_error(libc::ESRCH)),
            }
        }
    }

    /// Its registers at a stop, once a system call that only tracing has cut short is set to go on.
    ///
    /// An interrupt does that, and so does a signal that is ignored, which an untraced thread never wakes for.
    pub fn registers_at(self, stop: Stop) -> io::Result<user_regs_struct> {
        let mut registers = self.registers()?;
        if matches!(stop, Stop::Paused | Stop::Signal(_))
            && registers.rax as i64 == -i64::from(libc::EINTR)
            && registers.cs == CODE_SEGMENT_64
            && NOT_RESTARTED.contains(&(registers.orig_rax as c_long))
        {
            registers.rax = ERESTARTNOHAND as u64;
            self.set_registers(&registers)?;
        }
        Ok(registers)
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
        let mut fetch = |set| self.register_set(set, &mut state).map(drop);
        fetch(NT_X86_XSTATE).or_else(|_| fetch(libc::NT_PRFPREG)).map(|()| state)
    }

    /// Some of its registers as a core's note has them, as far as there is room.
    pub fn register_set(self, note: c_int, room: &mut [u8]) -> io::Result<&[u8]> {
        let mut filled = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
        // SAFETY: the kernel writes no more than `filled` describes.
        checked(unsafe { libc::ptrace(libc::PTRACE_GETREGSET, self.0, note as usize, &mut filled) })?;
        Ok(&room[..filled.iov_len])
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
