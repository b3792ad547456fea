//! Starts a program under ptrace, and leaves it stopped before its first instruction.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use super::limits::is_too_tight;
use crate::format::{Mapping, Source};
use crate::record::observe::memory::{LiveMemory, Peek};
use crate::record::observe::pages::WATCHER_FLAGS;
use crate::record::translate::arena::Arena;
use crate::record::{Error, Plan};
use crate::tracee::{self, Resume, Stop, Tid, checked};

const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// A child that is killed, unless it is known to have ended.
pub struct Child {
    pub id: Tid,
    pub has_ended: bool,
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.has_ended {
            // An errand may have reaped it, and then its ID is no longer its own.
            if !self.id.peek().is_err_and(|error| error.raw_os_error() == Some(libc::ECHILD)) {
                self.id.kill();
            }
            // Its end is reported after that of its other threads.
            let is_end = |(tid, stop): (Tid, Stop)| tid == self.id && stop.is_end();
            while tracee::wait(None).is_ok_and(|report| !report.is_some_and(is_end)) {}
        }
    }
}

pub fn launch(plan: &Plan) -> Result<Child, Error> {
    let text =
        |text: &std::ffi::OsStr| CString::new(text.as_bytes()).map_err(|error| Error::Start(error.into()));
    let program = text(plan.program.as_os_str())?;
    let arguments = plan.arguments.iter().map(|argument| text(argument)).collect::<Result<Vec<_>, _>>()?;
    let inherited = std::env::vars_os().filter(|(name, _)| plan.variables.iter().all(|(own, _)| own != name));
    let entry = |(name, value): (std::ffi::OsString, _)| text(&[name, value].join(std::ffi::OsStr::new("=")));
    let variables =
        inherited.chain(plan.variables.iter().cloned()).map(entry).collect::<Result<Vec<_>, _>>()?;
    let [pointers, environment] = [&arguments, &variables]
        .map(|list| list.iter().map(|each| each.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>());
    let ((traced, mut say_traced), (mut failure, say_failure)) = (io::pipe()?, io::pipe()?);
    // SAFETY: the child makes only system calls, on memory that was prepared before, and never returns.
    let id = unsafe {
        let id = checked(libc::fork()).map_err(Error::Start)?;
        if id == 0 {
            // Rust ignores this signal, and the program would inherit that.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::close(say_traced.as_raw_fd());
            if libc::read(traced.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1) == 1 {
                libc::execve(program.as_ptr(), pointers.as_ptr(), environment.as_ptr());
                libc::write(
                    say_failure.as_raw_fd(),
                    libc::__errno_location().cast(),
                    size_of::<libc::c_int>(),
                );
            }
            libc::_exit(127);
        }
        Tid(id as u32)
    };
    let mut child = Child { id, has_ended: false };
    drop(say_failure);
    id.seize().map_err(|error| Error::Forbidden(crate::forbidden::reason(&error)))?;
    say_traced.write_all(&[0])?;
    loop {
        match id.wait()? {
            Stop::Exec => break,
            Stop::Exited(_) | Stop::Killed(_) => {
                child.has_ended = true;
                let mut number = [0; 4];
                let error = failure.read_exact(&mut number).map(|()| i32::from_ne_bytes(number));
                return Err(Error::Start(
                    error.map_or(io::ErrorKind::Interrupted.into(), io::Error::from_raw_os_error),
                ));
            }
            Stop::Signal(signal) => id.resume(Resume::Freely, signal)?,
            _ => id.resume(Resume::Freely, 0)?,
        }
    }
    to_system_call_stop(id)?;
    Ok(child)
}

/// Has a child that has just been launched make some system calls, and leaves it as it was.
pub struct Errands<'e> {
    child: Tid,
    memory: &'e LiveMemory,
    saved: libc::user_regs_struct,
}

impl<'e> Errands<'e> {
    pub fn new(child: Tid, memory: &'e LiveMemory) -> io::Result<Self> {
        Ok(Self { child, memory, saved: child.registers()? })
    }

    fn call(&self, number: libc::c_long, [rdi, rsi, rdx, r10]: [u64; 4]) -> io::Result<u64> {
        let Self { child, memory, saved } = *self;
        let code = memory.bytes(saved.rip, SYSCALL.len() as u64);
        memory.write(saved.rip, &SYSCALL);
        child.set_registers(&libc::user_regs_struct {
            rax: number as u64,
            rdi,
            rsi,
            rdx,
            r10,
            r9: 0,
            ..saved
        })?;
        to_system_call_stop(child)?;
        to_system_call_stop(child)?;
        let result = child.registers()?.rax;
        memory.write(saved.rip, &code);
        child.set_registers(&saved).map(|()| result)
    }

    /// A userfaultfd for its memory, if the system allows one. Only the child can make it.
    pub fn watcher(&self) -> io::Result<Option<OwnedFd>> {
        let descriptor @ 0.. = self.call(libc::SYS_userfaultfd, [WATCHER_FLAGS, 0, 0, 0])? as libc::c_int
        else {
            return Ok(None);
        };
        let watcher = self.child.copy_descriptor(descriptor).ok();
        self.call(libc::SYS_close, [descriptor as u64, 0, 0, 0]).map(|_| watcher)
    }

    /// An arena with an empty log, if the system allows one.
    pub fn arena(&self) -> io::Result<Option<Arena>> {
        use libc::*;
        let is_vdso = |mapping: &Mapping| matches!(&mapping.source, Source::Kernel(name) if name == "vdso");
        let vdso = self.memory.mappings()?.into_iter().map(|listed| listed.mapping).find(is_vdso);
        // A limit on addresses must be the program's to use up.
        let is_limited = |resource| {
            let mut limit = rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: the call fills `limit`.
            unsafe { getrlimit(resource, &mut limit) };
            is_too_tight(resource as _, limit.rlim_cur)
        };
        let Some(arena) = vdso
            .and_then(|vdso| Arena::below(vdso.range.start))
            .filter(|_| !is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA))
        else {
            return Ok(None);
        };
        let (Range { start, end }, code) = (arena.range(), arena.code());
        let flags = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE) as u64;
        let map = |start, end: u64, access: c_int| {
            self.call(SYS_mmap, [start, end - start, (PROT_READ | access) as u64, flags])
                .map(|at| at == start)
        };
        if !map(code, end, PROT_EXEC)? {
            return Ok(None);
        } else if !map(start, code, PROT_WRITE)? {
            return self.call(SYS_munmap, [code, end - code, 0, 0]).map(|_| None);
        }
        self.call(SYS_madvise, [start, end - start, MADV_DONTFORK as u64, 0])?;
        arena.empty_log(self.memory);
        Ok(Some(arena))
    }
}

fn to_system_call_stop(child: Tid) -> io::Result<()> {
    let mut signal = 0;
    loop {
        child.resume(Resume::ToSystemCall, signal)?;
        signal = match child.wait()? {
            Stop::SystemCall => return Ok(()),
            Stop::Signal(signal) => signal,
            _ => 0,
        };
    }
}
