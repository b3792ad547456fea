//! Starts a program under ptrace, and leaves it stopped before its first instruction.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use super::sys::{self, Resume, Stop, Tid, checked};
use crate::record::observe::memory::LiveMemory;
use crate::record::observe::pages::WATCHER_FLAGS;
use crate::record::{Error, Plan};

const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// A child that is killed, unless it is known to have ended.
pub struct Child {
    pub id: Tid,
    pub has_ended: bool,
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.has_ended {
            self.id.kill();
            // Its end is reported after that of its other threads.
            let is_end = |(tid, stop)| tid == self.id && matches!(stop, Stop::Exited(_) | Stop::Killed(_));
            while sys::wait(None).is_ok_and(|report| !report.is_some_and(is_end)) {}
        }
    }
}

pub fn launch(plan: &Plan) -> Result<Child, Error> {
    let text =
        |text: &std::ffi::OsStr| CString::new(text.as_bytes()).map_err(|error| Error::Start(error.into()));
    let program = text(plan.program.as_os_str())?;
    let arguments = plan.arguments.iter().map(|argument| text(argument)).collect::<Result<Vec<_>, _>>()?;
    let pointers: Vec<_> =
        arguments.iter().map(|argument| argument.as_ptr()).chain([std::ptr::null()]).collect();
    let ((traced, mut say_traced), (mut failure, say_failure)) = (io::pipe()?, io::pipe()?);
    // SAFETY: the child makes only system calls, on memory that was prepared before, and never returns.
    let id = unsafe {
        let id = checked(libc::fork()).map_err(Error::Start)?;
        if id == 0 {
            // Rust ignores this signal, and the program would inherit that.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::close(say_traced.as_raw_fd());
            if libc::read(traced.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1) == 1 {
                libc::execv(program.as_ptr(), pointers.as_ptr());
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

/// A userfaultfd for the memory of a child that has just been launched, if the system allows one. Only the
/// child can make it, so it is made to, and to close it again.
pub fn watcher(child: Tid, memory: &LiveMemory) -> io::Result<Option<OwnedFd>> {
    let saved = child.registers()?;
    let code = memory.bytes(saved.rip, SYSCALL.len() as u64);
    memory.write(saved.rip, &SYSCALL);
    let call = |number: libc::c_long, argument: u64| {
        child.set_registers(&libc::user_regs_struct { rax: number as u64, rdi: argument, ..saved })?;
        to_system_call_stop(child)?;
        to_system_call_stop(child)?;
        child.registers().map(|registers| registers.rax as libc::c_int)
    };
    let mut watcher = None;
    if let descriptor @ 0.. = call(libc::SYS_userfaultfd, WATCHER_FLAGS)? {
        watcher = child.copy_descriptor(descriptor).ok();
        call(libc::SYS_close, descriptor as u64)?;
    }
    memory.write(saved.rip, &code);
    child.set_registers(&saved)?;
    Ok(watcher)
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
