//! The source line of each instruction.

use std::rc::Rc;
use std::sync::Arc;

use memlens_model::{LineRow, LineTable, SourceFile, SourceLine};

use super::Namer;

/// A unit's lines, and the rows of one function in it by address.
pub(super) struct Lines {
    table: Rc<LineTable>,
    rows: Vec<LineRow>,
}

impl Namer<'_, '_> {
    /// The line that an instruction comes from.
    pub fn line(&self, instruction: usize) -> Option<SourceLine> {
        let (file, line) = self.file_and_line(instruction)?;
        Some(SourceLine { file: Arc::clone(&file.path), line })
    }

    /// Like [`line`](Self::line), with the file as it was compiled.
    pub fn file_and_line(&self, instruction: usize) -> Option<(&SourceFile, u32)> {
        let (Lines { table, rows }, address) = (self.lines()?, self.flow.instructions()[instruction].address);
        let row =
            rows[..rows.partition_point(|row| row.address <= address)].last().filter(|row| row.line > 0)?;
        Some((table.files.get(row.file as usize)?, row.line))
    }

    /// The files that the function's unit was compiled from.
    pub fn files(&self) -> &[SourceFile] {
        self.lines().map_or(&[], |lines| &lines.table.files)
    }

    fn lines(&self) -> Option<&Lines> {
        let read = || {
            let (table, mut rows) = (self.reader.lines(self.listed)?, Vec::new());
            let mut ranges: Vec<_> = self.function.heading.ranges.iter().collect();
            ranges.sort_by_key(|range| range.start);
            for range in ranges {
                rows.push(LineRow { address: range.start, file: 0, line: 0, is_statement: false });
                rows.extend(
                    table
                        .rows_of(range)
                        .iter()
                        .map(|row| LineRow { address: row.address.max(range.start), ..*row }),
                );
            }
            Some(Lines { table, rows })
        };
        self.lines.get_or_init(read).as_ref()
    }
}
