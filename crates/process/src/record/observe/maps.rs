//! A process's mappings, from procfs.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::format::{Mapping, Source};
use crate::kernel;

/// A mapping that is not yet known to be recorded.
pub struct Listed {
    pub mapping: Mapping,
    /// Whether other processes may write it.
    pub shared: bool,
    /// That of its file, or 0.
    pub inode: u64,
    /// The path of its file, which need not be text.
    pub file: PathBuf,
}

pub fn open(thread: u32) -> io::Result<File> {
    File::open(format!("/proc/{thread}/maps"))
}

/// The mappings as they are now, however long ago the file was [opened](open).
pub fn read(mut file: &File) -> io::Result<Vec<Listed>> {
    let mut text = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut text)?;
    let mut listed: Vec<_> = text.split(|byte| *byte == b'\n').filter_map(parse).collect();
    // Watching for writes can keep the kernel from joining neighbours as it otherwise would.
    listed.dedup_by(|next, kept| {
        let joined = kept.mapping.range.start..next.mapping.range.end;
        let continues = kept.mapping.range.end == next.mapping.range.start
            && matches!(next.mapping.source, Source::Anonymous | Source::Heap)
            && next.shared == kept.shared
            && kept.mapping == Mapping { range: kept.mapping.range.clone(), ..next.mapping.clone() };
        if continues {
            kept.mapping.range = joined;
        }
        continues
    });
    // Only a process that has died has none.
    if listed.is_empty() { Err(io::Error::from_raw_os_error(libc::ESRCH)) } else { Ok(listed) }
}

fn parse(line: &[u8]) -> Option<Listed> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let [range, flags, offset, _, inode] =
        [(); 5].map(|()| str::from_utf8(fields.next().unwrap_or_default()).unwrap_or_default());
    let file = unescape(fields.next()?.trim_ascii_start());
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = range.split_once('-')?;
    let source = match &*file.to_string_lossy() {
        "[heap]" => Source::Heap,
        "[stack]" => Source::Stack,
        name if name.is_empty() || name.starts_with("[anon") || kernel::is_anonymous(name) => {
            Source::Anonymous
        }
        name if name.starts_with('[') => Source::Kernel(name.trim_matches(['[', ']']).into()),
        path => Source::File(path.into(), hex(offset)?),
    };
    let [read, write, execute, shared] = ['r', 'w', 'x', 's'].map(|flag| flags.contains(flag));
    let mapping = Mapping { range: hex(start)?..hex(end)?, read, write, execute, recorded: false, source };
    Some(Listed { mapping, shared, inode: inode.parse().ok()?, file })
}

/// The kernel escapes a path's line breaks, and nothing else.
fn unescape(mut name: &[u8]) -> PathBuf {
    const BREAK: &[u8] = b"\\012";
    let mut path = Vec::new();
    while let Some(at) = memchr::memmem::find(name, BREAK) {
        path.extend(name[..at].iter().chain(b"\n"));
        name = &name[at + BREAK.len()..];
    }
    OsStr::from_bytes(&[&path, name].concat()).into()
}
