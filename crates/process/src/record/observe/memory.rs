//! A traced process's memory, through procfs, which also reaches pages that the process may not write.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Some way to read a process's memory.
pub trait Peek {
    /// Fills as much of `buffer` as can be read, and gives that part.
    fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> &'b mut [u8];

    /// Up to `size` bytes.
    fn bytes(&self, address: u64, size: u64) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        let size = self.read(address, &mut bytes).len();
        bytes.truncate(size);
        bytes
    }

    /// Eight bytes as a number, or 0 if they cannot be read.
    fn word(&self, address: u64) -> u64 {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes);
        u64::from_le_bytes(bytes)
    }

    /// The bytes up to the next zero.
    fn string(&self, address: u64) -> Vec<u8> {
        let mut string = Vec::new();
        loop {
            let piece = self.bytes(address.wrapping_add(string.len() as u64), string.len().max(64) as u64);
            let end = memchr::memchr(0, &piece);
            string.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() || piece.is_empty() {
                return string;
            }
        }
    }
}

pub struct LiveMemory(File);

impl LiveMemory {
    pub fn open(process: u32) -> io::Result<Self> {
        File::options().read(true).write(true).open(format!("/proc/{process}/mem")).map(Self)
    }

    /// Reads bytes that are there unless the process is gone.
    pub fn fill(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, address).map_err(|_| io::Error::from_raw_os_error(libc::ESRCH))
    }

    /// Writes some bytes. That fails only where they have been unmapped, and then they no longer matter.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        let _ = self.0.write_at(bytes, address);
    }
}

impl Peek for LiveMemory {
    fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> &'b mut [u8] {
        let size = self.0.read_at(buffer, address).unwrap_or(0);
        &mut buffer[..size]
    }
}
