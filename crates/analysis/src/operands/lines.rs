//! The source line of each instruction.

use std::rc::Rc;
use std::sync::Arc;

use memlens_model::{LineTable, SourceFile, SourceLine};

use super::Namer;

/// A unit's lines, and the file, the line and the column of each instruction of one function in it. Line 0 is none.
pub(super) struct Lines {
    table: Rc<LineTable>,
    each: Vec<(u32, u32, u16)>,
}

impl Namer<'_, '_> {
    /// The line that an instruction comes from.
    pub fn line(&self, instruction: usize) -> Option<SourceLine> {
        let (file, line) = self.file_and_line(instruction)?;
        Some(SourceLine { file: Arc::clone(&file.path), line })
    }

    /// Like [`line`](Self::line), with the file as it was compiled.
    pub fn file_and_line(&self, instruction: usize) -> Option<(&SourceFile, u32)> {
        let Lines { table, each } = self.lines()?;
        let (file, line, _) = each[instruction];
        Some((table.files.get(file as usize).filter(|_| line > 0)?, line))
    }

    /// The column that an instruction comes from, in bytes from 0.
    pub(super) fn column(&self, instruction: usize) -> Option<usize> {
        usize::from(self.lines()?.each[instruction].2).checked_sub(1)
    }

    /// The files that the function's unit was compiled from.
    pub fn files(&self) -> &[SourceFile] {
        self.lines().map_or(&[], |lines| &lines.table.files)
    }

    fn lines(&self) -> Option<&Lines> {
        let read = || {
            let (table, instructions) = (self.reader.lines(self.listed)?, self.flow.instructions());
            let mut each = vec![(0, 0, 0); instructions.len()];
            let mut ranges: Vec<_> = self.function.heading.ranges.iter().collect();
            ranges.sort_by_key(|range| range.start);
            for range in ranges {
                let (mut rows, mut latest) = (table.rows_of(range).iter().peekable(), (0, 0, 0));
                for index in self.flow.instructions_in(range) {
                    while let Some(row) = rows.next_if(|row| row.address <= instructions[index].address) {
                        latest = (row.file, row.line, row.column);
                    }
                    each[index] = latest;
                }
            }
            Some(Lines { table, each })
        };
        self.lines.get_or_init(read).as_ref()
    }
}
