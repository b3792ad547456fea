//! What system calls mean to a recording: mappings, output, threads and children.

#![allow(non_upper_case_globals)]

use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use libc::*;

use super::schedule::Turn;
use super::stepping::SYSCALL_SIZE;
use super::thread::{SystemCall, Thread};
use super::{Flow, Session};
use crate::format::span;
use crate::record::observe::memory::{LiveMemory, Peek};
use crate::tracee::{Resume, Stop};

/// Results from here up are errors.
const FIRST_ERROR: u64 = -4095i64 as u64;

const ARCH_SHSTK_ENABLE: u64 = 0x5001;
const STATX_SIZE: usize = 256;
const MAX_THREAD_NAME: usize = 15;

/// Reading the results for more descriptors than this is no saving.
const MAX_POLLED: c_int = 4096;

/// How many known writes a library may pile up before they are recorded.
const MAX_KNOWN_WRITES: usize = 1024;

impl SystemCall {
    /// Whether no other thread may run until it is over. None of these waits for one.
    fn is_exclusive(&self) -> bool {
        matches!(
            self.number,
            SYS_mmap | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_brk | SYS_madvise | SYS_rt_sigreturn
        ) || self.starts_or_ends_program()
    }

    fn starts_or_ends_program(&self) -> bool {
        matches!(
            self.number,
            SYS_clone | SYS_clone3 | SYS_fork | SYS_vfork | SYS_execve | SYS_execveat | SYS_exit_group
        )
    }

    /// Whether it could show which cores a thread may use, if only by opening a file of procfs.
    fn reveals_affinity(&self) -> bool {
        matches!(
            self.number,
            SYS_sched_getaffinity | SYS_sched_setaffinity | SYS_open | SYS_openat | SYS_exit
        ) || self.starts_or_ends_program()
    }

    /// The standard descriptor that it uses, or lets a child use.
    fn standard_descriptor(&self) -> Option<usize> {
        match (self.number, self.arguments[0]) {
            (SYS_read | SYS_readv | SYS_write | SYS_writev, descriptor @ 0..=2) => Some(descriptor as usize),
            _ => self.starts_or_ends_program().then_some(2),
        }
    }

    /// All that it may write besides its [`buffer`](Self::buffer), if that is known. For the most common calls,
    /// this saves asking the kernel for the pages that were written, which takes long with a large heap.
    fn touches(&self) -> Option<Range<u64>> {
        let [first, second, third, fourth, fifth, _] = self.arguments;
        let sized = |address, size: usize| span(address, size as u64);
        Some(match (self.number, second as c_int) {
            (
                SYS_read | SYS_pread64 | SYS_getrandom | SYS_write | SYS_pwrite64 | SYS_writev | SYS_sendto,
                _,
            ) => 0..0,
            (SYS_openat | SYS_close | SYS_lseek | SYS_fsync | SYS_fdatasync | SYS_access | SYS_unlink, _) => {
                0..0
            }
            (SYS_getpid | SYS_gettid | SYS_getuid | SYS_geteuid | SYS_sched_yield | SYS_fchown, _) => 0..0,
            (SYS_brk | SYS_mmap | SYS_munmap | SYS_mprotect | SYS_rt_sigreturn, _) => 0..0,
            (SYS_fcntl, F_GETFD | F_SETFD | F_GETFL | F_SETFL | F_SETLK | F_SETLKW) => 0..0,
            (SYS_futex, operation) => match operation & FUTEX_CMD_MASK {
                FUTEX_WAIT | FUTEX_WAKE | FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET => 0..0,
                _ => return None,
            },
            (SYS_fstat | SYS_stat | SYS_lstat, _) => sized(second, size_of::<stat>()),
            (SYS_newfstatat, _) => sized(third, size_of::<stat>()),
            (SYS_statx, _) => sized(fifth, STATX_SIZE),
            (SYS_clock_gettime | SYS_nanosleep, _) => sized(second, size_of::<timespec>()),
            (SYS_clock_nanosleep, _) => sized(fourth, size_of::<timespec>()),
            (SYS_rt_sigprocmask, _) => sized(third, size_of::<u64>()),
            (SYS_poll, count @ 0..=MAX_POLLED) => sized(first, count as usize * size_of::<pollfd>()),
            _ => return None,
        })
    }

    /// The descriptor of the file that it changes, and the offsets that it may change.
    fn rewrites(&self) -> Option<(u64, Range<u64>)> {
        let [first, _, third, fourth, ..] = self.arguments;
        match self.number {
            SYS_pwrite64 => Some((first, span(fourth, third))),
            SYS_write | SYS_writev | SYS_pwritev | SYS_pwritev2 | SYS_sendfile | SYS_ftruncate
            | SYS_fallocate => Some((first, 0..u64::MAX)),
            SYS_copy_file_range | SYS_splice => Some((third, 0..u64::MAX)),
            _ => None,
        }
    }

    /// The flags of `clone` that it amounts to, if it starts a thread or a process.
    fn clone_flags(&self, memory: &LiveMemory) -> Option<c_int> {
        match self.number {
            SYS_clone => Some(self.arguments[0] as c_int),
            SYS_clone3 => Some(memory.word(self.arguments[0]) as c_int),
            SYS_vfork => Some(CLONE_VM | CLONE_VFORK),
            SYS_fork => Some(0),
            _ => None,
        }
    }

    /// The bytes that it may fill.
    fn buffer(&self) -> Option<Range<u64>> {
        let [first, second, third, ..] = self.arguments;
        match self.number {
            SYS_read | SYS_pread64 | SYS_recvfrom => Some(span(second, third)),
            SYS_getrandom => Some(span(first, second)),
            _ => None,
        }
    }
}

/// Whether a `clone` with these flags starts something that runs beside its parent, in the same memory.
fn makes_thread(flags: c_int) -> bool {
    flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM
}

impl Thread {
    /// The bytes that the kernel may be writing for it, or has written since its last turn.
    pub fn kernel_buffers(&self) -> impl Iterator<Item = Range<u64>> {
        self.system_call.and_then(|call| call.buffer()).into_iter().chain(self.written.iter().cloned())
    }
}

impl Session<'_> {
    /// Notes that a thread is entering or leaving a system call, whether or not it is its turn.
    pub(super) fn note_system_call(&mut self, thread: &mut Thread) -> Flow {
        let user_regs_struct { orig_rax, rax: result, rdi, rsi, rdx, r10, r8, r9, .. } = thread.registers;
        let Some(call) = thread.system_call.take() else {
            thread.system_call =
                Some(SystemCall { number: orig_rax as c_long, arguments: [rdi, rsi, rdx, r10, r8, r9] });
            return Ok(());
        };
        // A write to a file changes the pages that share it.
        let touched = call.touches().filter(|_| self.cache.is_some() && !self.capture.has_shared());
        thread.has_run |= touched.is_none();
        thread.touched = touched.unwrap_or_default();
        if result >= FIRST_ERROR {
            return Ok(());
        }
        if let Some((descriptor, offsets)) = call.rewrites() {
            let path = || format!("/proc/{}/fd/{}", thread.id.0, descriptor as c_int);
            let inode = || Some(std::fs::metadata(path()).ok()?.ino());
            thread.has_run |= self.capture.file_changed(inode, &offsets);
        }
        let [first, second, third, fourth, ..] = call.arguments;
        let filled = call.buffer().filter(|_| self.is_recording);
        if let Some(buffer) = filled {
            thread.touched = span(buffer.start, result.min(buffer.end - buffer.start));
            thread.written.push(thread.touched.clone());
        }
        let is_executable = third & PROT_EXEC as u64 != 0;
        match call.number {
            SYS_mmap => self.uncopy(result, second, is_executable),
            SYS_mprotect | SYS_pkey_mprotect => self.uncopy(first, second, is_executable),
            SYS_munmap | SYS_madvise => self.uncopy(first, second, false),
            SYS_mremap => {
                self.uncopy(first, second, false);
                if fourth & MREMAP_FIXED as u64 != 0 {
                    self.uncopy(result, third, true);
                }
            }
            // A segment itself is shared, so it has no copies to lose when it is detached.
            SYS_shmat if third & SHM_REMAP as u64 != 0 => {
                let mut ranges = self.memory.mappings()?.into_iter().map(|listed| listed.mapping.range);
                if let Some(segment) = ranges.find(|range| range.contains(&result)) {
                    self.uncopy(result, segment.end - result, true);
                    self.capture.remapped(segment);
                }
            }
            // Copies do not keep a shadow stack.
            SYS_arch_prctl if first == ARCH_SHSTK_ENABLE => self.cache = None,
            _ => {}
        }
        match call.number {
            SYS_write => self.note_output(thread, first, [(second, result)]),
            SYS_writev if matches!(first, 1 | 2) => {
                let mut left = result;
                let piece = |entry: u64| {
                    let size = self.memory.word(entry + 8).min(left);
                    left -= size;
                    (self.memory.word(entry), size)
                };
                let pieces: Vec<_> =
                    (second..).step_by(size_of::<iovec>()).take(third as usize).map(piece).collect();
                self.note_output(thread, first, pieces);
            }
            SYS_mmap => {
                self.capture.remapped(span(result, second));
                if is_executable {
                    self.discover_modules(thread.id)?;
                }
            }
            SYS_munmap => self.note_unmapping(span(first, second.next_multiple_of(crate::format::PAGE_SIZE))),
            SYS_mremap if result != first => [span(first, second), span(result, third)]
                .into_iter()
                .for_each(|range| self.capture.remapped(range)),
            SYS_madvise if matches!(third as c_int, MADV_DONTNEED | MADV_REMOVE) => {
                self.capture.remapped(span(first, second))
            }
            SYS_brk => self.capture.heap_ends_at(result),
            SYS_mremap | SYS_mprotect | SYS_pkey_mprotect | SYS_shmat | SYS_shmdt => {
                self.capture.remapped(0..0)
            }
            SYS_rt_sigaction => self.note_action(first, second),
            SYS_prctl if first == PR_SET_NAME as u64 => {
                let mut name = self.memory.string(second);
                self.capture.secrets.hide_copies(&mut name);
                name.truncate(MAX_THREAD_NAME);
                self.writer.name_thread(thread.id.0, String::from_utf8_lossy(&name).into_owned());
            }
            _ => {}
        }
        Ok(())
    }

    fn note_output(
        &mut self,
        thread: &Thread,
        descriptor: u64,
        pieces: impl IntoIterator<Item = (u64, u64)>,
    ) {
        if self.is_recording && matches!(descriptor as c_int, 1 | 2) {
            let mut bytes: Vec<_> =
                pieces.into_iter().flat_map(|(address, size)| self.memory.bytes(address, size)).collect();
            self.capture.secrets.hide_output(descriptor as u8, &mut bytes);
            self.writer.output(descriptor as u8, &bytes, thread.cause);
        }
    }

    fn note_unmapping(&mut self, gone: Range<u64>) {
        if self.modules.unload(&gone, self.writer) {
            self.breakpoints.forget(&gone);
            self.known.clear();
        }
        self.capture.remapped(gone);
    }

    /// Decides how a thread goes through the system call that it is entering.
    pub(super) fn at_system_call(&mut self, thread: &mut Thread) -> Flow<Turn> {
        let Some(call) = thread.system_call else {
            if !thread.has_run {
                self.catch_up(thread)?;
            }
            if thread.written.len() > MAX_KNOWN_WRITES {
                self.compare_memory(thread)?;
            }
            return Ok(Turn::Continues);
        };
        if self.restore_action(thread, call)? || self.make_room(thread, call)? {
            return Ok(Turn::Continues);
        } else if call.reveals_affinity() {
            self.affinity.release();
        }
        if let Some(descriptor) = call.standard_descriptor() {
            self.guide.before_use_of(descriptor);
        }
        if call.clone_flags(&self.memory).is_some_and(|flags| !makes_thread(flags)) {
            // A child must have its code as it should be, and an undumpable one cannot be mended afterwards.
            self.breakpoints.lift(&self.memory, 0..u64::MAX);
        }
        let is_alone = self.others.is_empty();
        if !is_alone && !call.is_exclusive()
            || matches!(call.number, SYS_exit | SYS_exit_group | SYS_execve | SYS_execveat)
        {
            self.park(thread)?;
        }
        if is_alone || call.is_exclusive() {
            thread.stop = Some(self.resume(thread, Resume::ToSystemCall)?);
            return Ok(Turn::Continues);
        }
        thread.id.resume(Resume::ToSystemCall, 0)?;
        if call.number != SYS_exit {
            return Ok(Turn::Away);
        }
        self.writer.end_thread(thread.id.0);
        // The kernel clears a word for whoever joins it. The first thread's end is reported last of all.
        if thread.id != self.child.id {
            thread.id.wait()?;
            if let Some(survivor) = self.others.first() {
                (thread.id, thread.has_run) = (survivor.id, true);
                self.compare_memory(thread)?;
            }
        }
        Ok(Turn::Ended)
    }

    /// Has a thread make another system call in place of the one that it is entering, and then enter that again.
    pub(super) fn call_first(
        &mut self,
        thread: &mut Thread,
        number: c_long,
        [rdi, rsi, rdx, r10]: [u64; 4],
    ) -> Flow {
        let own = thread.registers;
        thread.id.set_registers(&user_regs_struct { orig_rax: number as u64, rdi, rsi, rdx, r10, ..own })?;
        let stop = self.resume(thread, Resume::ToSystemCall)?;
        thread.stop = Some(stop).filter(|stop| *stop != Stop::SystemCall);
        thread.registers = user_regs_struct { rax: own.orig_rax, rip: own.rip - SYSCALL_SIZE, ..own };
        thread.id.set_registers(&thread.registers)?;
        thread.must_pass = self.modules.is_own(thread.pc());
        Ok(())
    }

    /// Follows a new thread, or lets a child process go.
    pub(super) fn at_spawn(&mut self, parent: &mut Thread) -> Flow {
        let child = parent.id.spawned()?;
        if self.newborn.extract_if(.., |newborn| *newborn == child).count() == 0 {
            child.wait()?;
        }
        if parent.system_call.and_then(|call| call.clone_flags(&self.memory)).is_some_and(makes_thread) {
            let mut thread = Thread::new(child, parent.cause)?;
            self.report_registers(&mut thread);
            self.others.push(thread);
            self.ready.push_back(child);
        } else {
            child.resume(Resume::Untraced, 0)?;
        }
        parent.stop = Some(self.resume(parent, Resume::ToSystemCall)?);
        Ok(())
    }
}
