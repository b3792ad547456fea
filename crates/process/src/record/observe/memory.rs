//! A traced process's memory, through procfs, which also reaches pages that the process may not write.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::maps::{self, Listed};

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

/// Its files stay open, since procfs refuses to open them once the process has made itself undumpable.
pub struct LiveMemory {
    contents: File,
    maps: File,
}

impl LiveMemory {
    pub fn open(process: u32) -> io::Result<Self> {
        let contents = File::options().read(true).write(true).open(format!("/proc/{process}/mem"))?;
        Ok(Self { contents, maps: maps::open(process)? })
    }

    pub fn mappings(&self) -> io::Result<Vec<Listed>> {
        maps::read(&self.maps)
    }

    /// Reads bytes that are there unless the process is gone.
    pub fn fill(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.contents.read_exact_at(buffer, address).map_err(|error| match error.kind() {
            // Only the memory of a process that has died has an end.
            io::ErrorKind::UnexpectedEof => io::Error::from_raw_os_error(libc::ESRCH),
            _ => error,
        })
    }

    /// Writes some bytes. That fails only where they have been unmapped, and then they no longer matter.
    pub fn write(&self, address: u64, bytes: &[u8]) {
        let _ = self.contents.write_at(bytes, address);
    }
}

impl Peek for LiveMemory {
    fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> &'b mut [u8] {
        let size = self.contents.read_at(buffer, address).unwrap_or(0);
        &mut buffer[..size]
    }
}
