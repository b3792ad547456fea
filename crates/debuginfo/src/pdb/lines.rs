//! A unit's lines.
//!
//! CodeView's own table gives inlined code the line of the outermost call. The model wants the innermost line,
//! so the lines of each inlined call are painted over those of its caller.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use memlens_image::codeview::Cursor;
use memlens_model::{Address, LineRow, LineSequence, LineTable, SourceFile, UnitId};

use super::inlines::{Site, Stretch};
use super::reader::Reader;
use super::unit::Contents;
use super::{CodeView, scopes};

/// The lines that tell a debugger to step into or over some code.
const HIDDEN: [u32; 2] = [0xfe_efee, 0xf0_0f00];

impl Contents<'_> {
    /// The lines of a function's own code, by address.
    pub fn stretches(&self, parts: &[Range<Address>]) -> Vec<Stretch> {
        let mut all = Vec::new();
        for part in parts {
            let rest = &self.lines[self.lines.partition_point(|(code, _)| code.start < part.start)..];
            let mut end = part.start;
            for (code, blocks) in rest.iter().take_while(|(code, _)| code.start < part.end) {
                // Functions that the linker has folded into one all claim its code.
                if code.start >= end {
                    add_blocks(code, *blocks, &mut all);
                    end = code.end;
                }
            }
        }
        all.sort_by_key(|each| each.code.start);
        all
    }
}

/// Adds each line, with the code from its start to the end of `code`.
fn add_blocks(code: &Range<Address>, mut blocks: Cursor, all: &mut Vec<Stretch>) -> Option<()> {
    loop {
        let [file, count, size] = blocks.words()?;
        let mut rows = blocks.take((size as usize).checked_sub(12)?)?;
        for [offset, bits] in (0..count).map_while(|_| rows.words()) {
            let line = Some(bits & 0xff_ffff).filter(|line| !HIDDEN.contains(line)).unwrap_or(0);
            all.push(Stretch { code: code.start.plus(offset.into())..code.end, file, line });
        }
    }
}

impl<'s> CodeView<'s> {
    /// A file's path, and its MD5 digest if that is the sort of checksum that it has.
    pub fn file(&self, contents: &Contents<'s>, offset: u32) -> Option<(&'s [u8], Option<[u8; 16]>)> {
        let mut entry = Cursor(contents.files.get(offset as usize..)?);
        let (name, sort) = (entry.u32()?, entry.array()?);
        Some((self.file_name(name)?, entry.array().filter(|_| sort == [16, 1])))
    }
}

impl Reader<'_, '_> {
    pub fn line_table(&self, unit: UnitId) -> LineTable {
        let (mut table, mut places) = (LineTable::default(), HashMap::default());
        let Some(contents) = self.info.contents(unit) else { return table };
        for function in
            contents.functions.chunk_by(|a, b| a.ranges[0] == b.ranges[0]).map(|folded| &folded[0])
        {
            let own = contents.stretches(&function.ranges).into_iter();
            let mut painted: BTreeMap<_, _> =
                own.map(|each| (each.code.start, (each.file, each.line))).collect();
            let sites =
                scopes::body(contents, function.id.0 as u32).filter_map(|(record, _)| Site::read(record));
            for Stretch { code, file, line } in
                sites.flat_map(|site| site.stretches(contents, &function.ranges))
            {
                let after = painted.range(..=code.end).next_back().map(|(_, line)| *line);
                painted.extract_if(code.clone(), |_, _| true).for_each(drop);
                painted.insert(code.start, (file, line));
                painted.extend(after.map(|after| (code.end, after)));
            }
            for part in &function.ranges {
                let first = table.rows.len();
                for (&address, &(file, line)) in painted.range(part.clone()) {
                    let file = *places.entry(file).or_insert_with(|| {
                        let (path, md5) = self.info.file(contents, file).unwrap_or_default();
                        table.files.push(SourceFile { path: self.path_in(unit, path), md5 });
                        table.files.len() as u32 - 1
                    });
                    table.rows.push(LineRow { address, file, line, column: 0, is_statement: true });
                }
                table.sequences.push(LineSequence { code: part.clone(), rows: first..table.rows.len() });
            }
        }
        table.sequences.sort_by_key(|sequence| sequence.code.start);
        table
    }
}
