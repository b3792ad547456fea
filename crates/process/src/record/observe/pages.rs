//! Which pages of a process were written, and which are there at all.
//!
//! Since Linux 6.7 a userfaultfd can write-protect pages so that the kernel itself lifts the protection at the
//! first write, and `PAGEMAP_SCAN` lists those pages and protects them again. That needs no privilege, sees
//! the kernel's own writes, and works where soft-dirty bits are not configured.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use crate::format::PAGE_SIZE;

/// What the process must pass to `userfaultfd`: `O_CLOEXEC` and `UFFD_USER_MODE_ONLY`.
pub const WATCHER_FLAGS: u64 = libc::O_CLOEXEC as u64 | 1;

const UFFDIO: u32 = 0xaa;
const UFFD_FEATURE_WP_UNPOPULATED: u64 = 1 << 13;
const UFFD_FEATURE_WP_ASYNC: u64 = 1 << 15;
const UFFDIO_REGISTER_MODE_WP: u64 = 1 << 1;

const PM_SCAN_WP_MATCHING: u64 = 1;
const PAGE_IS_WRITTEN: u64 = 1 << 1;
const PAGE_IS_PRESENT_OR_SWAPPED: u64 = 1 << 3 | 1 << 4;

/// The same two facts in an entry of the page map.
const ENTRY_IS_PRESENT_OR_SWAPPED: u64 = 3 << 62;

const USER_ADDRESSES: Range<u64> = 0..(1 << 47) - PAGE_SIZE;

pub struct Pages {
    map: File,
    /// A userfaultfd that the process made.
    watcher: Option<OwnedFd>,
}

impl Pages {
    pub fn open(process: u32, watcher: Option<OwnedFd>) -> io::Result<Self> {
        let mut handshake = [UFFDIO.into(), UFFD_FEATURE_WP_ASYNC | UFFD_FEATURE_WP_UNPOPULATED, 0];
        let watcher = watcher.filter(|watcher| control(watcher, (UFFDIO, 0x3f), &mut handshake).is_ok());
        Ok(Self { map: File::open(format!("/proc/{process}/pagemap"))?, watcher })
    }

    /// Starts to watch a mapping for writes, and says whether that is possible.
    pub fn watch(&self, range: &Range<u64>) -> bool {
        let mut request = [range.start, range.end - range.start, UFFDIO_REGISTER_MODE_WP, 0];
        self.watcher.as_ref().is_some_and(|watcher| control(watcher, (UFFDIO, 0), &mut request).is_ok())
    }

    /// The watched pages that were written, or first touched, since the last call.
    pub fn written(&self) -> io::Result<Vec<Range<u64>>> {
        match self.watcher {
            Some(_) => self.scan(&USER_ADDRESSES, PM_SCAN_WP_MATCHING, PAGE_IS_WRITTEN),
            None => Ok(Vec::new()),
        }
    }

    /// The pages of a range that have been touched.
    pub fn resident(&self, range: &Range<u64>) -> io::Result<Vec<Range<u64>>> {
        const ENTRIES: u64 = 4096;
        if self.watcher.is_some() {
            return self.scan(range, 0, 0);
        }
        let mut found = Vec::new();
        let pages = range.start / PAGE_SIZE..range.end / PAGE_SIZE;
        for first in pages.clone().step_by(ENTRIES as usize) {
            let mut entries = vec![[0; 8]; ENTRIES.min(pages.end - first) as usize];
            self.map.read_at(entries.as_flattened_mut(), first * 8)?;
            let is_there =
                |(_, entry): &(_, _)| u64::from_ne_bytes(*entry) & ENTRY_IS_PRESENT_OR_SWAPPED != 0;
            found.extend(
                (first..)
                    .zip(entries)
                    .filter(is_there)
                    .map(|(page, _)| page * PAGE_SIZE..(page + 1) * PAGE_SIZE),
            );
        }
        Ok(super::ranges::union(found))
    }

    fn scan(&self, range: &Range<u64>, flags: u64, required: u64) -> io::Result<Vec<Range<u64>>> {
        let (mut start, mut found) = (range.start, Vec::new());
        let mut room = [[0u64; 3]; 128];
        while start < range.end {
            // The fields of `struct pm_scan_arg`. The fifth is where the kernel stopped.
            let (list, length) = (room.as_mut_ptr() as u64, room.len() as u64);
            let mut request = [
                96,
                flags,
                start,
                range.end,
                0,
                list,
                length,
                0,
                0,
                required,
                PAGE_IS_PRESENT_OR_SWAPPED,
                required,
            ];
            let count = control(&self.map, (b'f'.into(), 16), &mut request)?;
            found.extend(room[..count].iter().map(|[start, end, _]| *start..*end));
            start = if count < room.len() { range.end } else { request[4] };
        }
        Ok(found)
    }
}

/// An ioctl whose argument is `N` words that the kernel reads and writes.
fn control<const N: usize>(
    file: &impl AsRawFd,
    (kind, number): (u32, u32),
    words: &mut [u64; N],
) -> io::Result<usize> {
    // SAFETY: the request's number states the size of `words`, and the one list that they point to outlives the call.
    let result =
        unsafe { libc::ioctl(file.as_raw_fd(), libc::_IOWR::<[u64; N]>(kind, number), words.as_mut_ptr()) };
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
