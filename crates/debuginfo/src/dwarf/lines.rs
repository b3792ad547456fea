//! A unit's line program, run into a table.

use memlens_model::{Address, LineRow, LineSequence, LineTable, SourceFile};

use super::unit::Unit;

impl Unit<'_, '_> {
    /// The lines of the unit's code, as far as they can be read.
    pub fn line_table(&self) -> LineTable {
        let mut table = LineTable::default();
        if let Err(error) = self.run_line_program(&mut table) {
            self.damaged(0, format_args!("its line table: {error}"));
        }
        table.sequences.sort_by_key(|sequence| sequence.code.start);
        self.holder.lines(table)
    }

    fn run_line_program(&self, table: &mut LineTable) -> gimli::Result<()> {
        let Some(program) = self.line_program() else { return Ok(()) };
        let live = &self.code_sections().live;
        // Most of a unit's files hold only declarations, so a path is made when a row first needs it.
        let mut places = Vec::new();
        let mut rows = program.clone().rows();
        let mut first = 0;
        while let Some((header, row)) = rows.next_row()? {
            if row.end_sequence() {
                let begin = table.rows.get(first).map(|row| row.address.0);
                match begin.and_then(|begin| live.keep(gimli::Range { begin, end: row.address() })) {
                    Some(code) => table.sequences.push(LineSequence { code, rows: first..table.rows.len() }),
                    None => table.rows.truncate(first),
                }
                first = table.rows.len();
                continue;
            }
            // The program may define more files as it goes.
            places.resize(header.file_names().len() + 1, None);
            let Some(place) = places.get_mut(row.file_index() as usize) else { continue };
            let file = *place.get_or_insert_with(|| {
                let md5 = row.file(header).map(|file| *file.md5()).filter(|md5| *md5 != [0; 16]);
                table
                    .files
                    .push(SourceFile { path: self.file_path(row.file_index()).unwrap_or_default(), md5 });
                table.files.len() as u32 - 1
            });
            let line = row.line().map_or(0, |line| line.get() as u32);
            table.rows.push(LineRow {
                address: Address(row.address()),
                file,
                line,
                column: match row.column() {
                    gimli::ColumnType::Column(column) => column.get().try_into().unwrap_or(0),
                    gimli::ColumnType::LeftEdge => 0,
                },
                is_statement: row.is_stmt(),
            });
        }
        Ok(())
    }
}
