//! One object's share of the debug info: who compiled it, and where its functions and lines are.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use memlens_image::codeview::{Cursor, Definition, Place, Record, records};
use memlens_model::{Address, Compiler, FunctionEntry, FunctionId, Language, Producer, UnitId};

use super::ids::GLOBALS;
use super::{CodeView, Source};

const COMPILE: u16 = 0x113c;
const SEPARATED_CODE: u16 = 0x1132;

const SYMBOLS: u32 = 0xf1;
const LINES: u32 = 0xf2;
const STRINGS: u32 = 0xf3;
const FILES: u32 = 0xf4;
const INLINEE_LINES: u32 = 0xf6;

pub struct Unit<'s> {
    pub producer: Producer,
    /// The name and version of its compiler.
    version: Option<(&'static str, [u16; 3])>,
    contents: OnceLock<Contents<'s>>,
}

#[derive(Default)]
pub struct Contents<'s> {
    bytes: &'s [u8],
    /// The parts of `bytes` that are symbol records. No function spans two.
    runs: Vec<Range<usize>>,
    pub functions: Vec<FunctionEntry>,
    /// The blocks of lines for each stretch of code, by address.
    pub lines: Vec<(Range<Address>, Cursor<'s>)>,
    /// The names and checksums of its files, which lines refer to by offset.
    pub files: &'s [u8],
    /// The file and line at which each inlined function starts, by its ID.
    pub inlinees: HashMap<u32, (u32, u32)>,
}

impl<'s> Unit<'s> {
    /// Reads the first of a unit's symbols.
    pub fn new(head: impl Iterator<Item = Record<'s>>) -> Self {
        let mut unit = Self { producer: Producer::default(), version: None, contents: OnceLock::new() };
        head.take(4).find(|record| record.kind == COMPILE).and_then(|record| unit.read_producer(record.body));
        unit
    }

    fn read_producer(&mut self, mut body: Cursor) -> Option<()> {
        let (language, _) = (body.u32()? & 0xff, body.u16()?);
        let version = [body.u16()?, body.u16()?, body.u16()?];
        let name = body.skip(10)?.name()?;
        let (name, compiler) = match () {
            () if name.contains("rustc") => (Some("rustc"), Compiler::Rustc),
            () if name.contains("clang") => (Some("clang"), Compiler::Clang),
            () if name.starts_with("GNU C") => (Some("gcc"), Compiler::Gcc),
            () => (name.contains("Optimizing Compiler").then_some("MSVC"), Compiler::Other),
        };
        let language = match language {
            _ if compiler == Compiler::Rustc => Language::Rust,
            0 => Language::C,
            1 => Language::Cpp,
            _ => return None,
        };
        (self.producer, self.version) = (Producer { language, compiler }, name.map(|name| (name, version)));
        Some(())
    }

    pub fn compiler_version(&self) -> Option<String> {
        self.version.map(|(name, [major, minor, build])| format!("{name} {major}.{minor}.{build}"))
    }
}

/// The kind and the bytes of each subsection.
fn subsections(bytes: &[u8]) -> impl Iterator<Item = (u32, Range<usize>)> {
    /// What each of an object's sections starts with.
    const SIGNATURE: u32 = 4;
    let mut rest = Cursor(bytes);
    std::iter::from_fn(move || {
        let kind = std::iter::from_fn(|| rest.u32()).find(|kind| *kind != SIGNATURE)?;
        let size = rest.u32()? as usize;
        let start = bytes.len() - rest.0.len();
        rest.skip(size)?;
        rest.skip(size.wrapping_neg() % 4);
        Some((kind, start..start + size))
    })
}

/// Where an object's symbol records are.
pub fn runs(bytes: &[u8]) -> Vec<Range<usize>> {
    subsections(bytes).filter(|(kind, _)| *kind == SYMBOLS).map(|(_, range)| range).collect()
}

/// A PDB keeps symbol records apart from everything else.
fn one_run(bytes: &[u8]) -> Vec<Range<usize>> {
    std::iter::once(0..bytes.len()).collect()
}

impl<'s> Contents<'s> {
    pub fn symbols(&self) -> impl Iterator<Item = Record<'s>> {
        self.runs.iter().flat_map(|run| records(self.bytes, run.clone()))
    }

    /// The record at an offset, and those that follow it.
    pub fn symbols_from(&self, offset: u32) -> impl Iterator<Item = Record<'s>> + Clone + use<'s> {
        let run = self.runs.get(self.runs.partition_point(|run| run.end <= offset as usize));
        records(self.bytes, offset as usize..run.map_or(0, |run| run.end))
    }

    fn add_inlinees(&mut self, mut body: Cursor) -> Option<()> {
        let has_more_files = body.u32()? == 1;
        loop {
            let [id, file, line] = body.words()?;
            self.inlinees.insert(id, (file, line));
            let more = if has_more_files { body.u32()? } else { 0 };
            body.skip((more as usize).checked_mul(4)?)?;
        }
    }
}

impl<'s> CodeView<'s> {
    pub fn contents(&self, unit: UnitId) -> Option<&Contents<'s>> {
        let index = self.unit_index(unit)?;
        Some(self.units[index].contents.get_or_init(|| self.read_contents(index)))
    }

    pub fn language(&self, unit: UnitId) -> Language {
        let own = self.unit_index(unit).map(|index| self.units[index].producer.language);
        own.filter(|own| *own != Language::Other).unwrap_or(self.main_language())
    }

    /// The symbols that belong to no module. In an object they are among the others.
    pub fn globals(&self) -> impl Iterator<Item = Record<'s>> {
        let (bytes, runs) = match self.source {
            Source::Database(ref database) => (database.globals(), one_run(database.globals())),
            Source::Object(bytes) => (bytes, runs(bytes)),
        };
        runs.into_iter().flat_map(move |run| records(bytes, run))
    }

    pub fn symbol(&self, unit: UnitId, offset: u32) -> Option<Record<'s>> {
        let bytes = match self.source {
            Source::Database(ref database) if unit == GLOBALS => database.globals(),
            Source::Database(_) => self.contents(unit)?.bytes,
            Source::Object(bytes) => bytes,
        };
        Record::at(bytes, offset as usize)
    }

    /// The table that the names of files are in.
    pub fn strings(&self) -> &'s [u8] {
        self.strings.get_or_init(|| match self.source {
            Source::Database(ref database) => database.strings(),
            Source::Object(bytes) => {
                subsections(bytes).find(|(kind, _)| *kind == STRINGS).map_or(&[], |(_, range)| &bytes[range])
            }
        })
    }

    fn read_contents(&self, index: usize) -> Contents<'s> {
        let (bytes, runs, rest) = match self.source {
            Source::Database(ref database) => {
                let (symbols, lines) = database.module(index);
                (symbols, one_run(symbols), lines)
            }
            Source::Object(bytes) => (bytes, runs(bytes), bytes),
        };
        let mut contents = Contents { bytes, runs, ..Contents::default() };
        for (kind, range) in subsections(rest) {
            let mut body = Cursor(&rest[range]);
            match kind {
                FILES => contents.files = body.0,
                INLINEE_LINES => drop(contents.add_inlinees(body)),
                LINES => {
                    let code = body.place().and_then(|place| self.range(place, body.skip(2)?.u32()?));
                    contents.lines.extend(code.map(|code| (code, body)));
                }
                _ => {}
            }
        }
        contents.lines.sort_by_key(|(code, _)| code.start);
        contents.functions = self.list_functions(index, &contents);
        contents
    }

    fn list_functions(&self, index: usize, contents: &Contents) -> Vec<FunctionEntry> {
        let (mut functions, mut separated, mut read) = (Vec::new(), Vec::new(), 0);
        for mut record in contents.symbols() {
            read += record.end() - record.offset;
            if record.kind == SEPARATED_CODE
                && let Some([_, _, size, _, offset, parent, sections]) = record.body.words()
            {
                let part = self.range(Place { section: sections as u16, offset }, size);
                separated.extend(
                    self.address(Place { section: (sections >> 16) as u16, offset: parent }).zip(part),
                );
            } else if let Some(own) = Definition::read(record).filter(|own| own.size > 0) {
                let id = FunctionId(u64::from(self.unit_id(index).0) << 32 | record.offset as u64);
                functions.extend(
                    self.range(own.place, own.size).map(|code| FunctionEntry { id, ranges: vec![code] }),
                );
            }
        }
        if contents.runs.iter().map(|run| run.len() / 4 * 4).sum::<usize>() > read {
            let name = if let Source::Database(database) = &self.source {
                database.modules[index].name
            } else {
                ".debug$S"
            };
            self.report(name.to_owned(), "one of its symbol records has a wrong length");
        }
        functions.sort_by_key(|function| function.ranges[0].start);
        for (parent, part) in separated {
            if let Ok(index) = functions.binary_search_by_key(&parent, |function| function.ranges[0].start) {
                functions[index].ranges.push(part);
            }
        }
        functions
    }
}
