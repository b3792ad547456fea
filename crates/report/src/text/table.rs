//! Rows of cells in aligned columns.

use unicode_width::UnicodeWidthStr;

use super::quoting::is_plain_ascii;
use super::{Style, Text, printable};

const GUTTER: usize = 2;

/// How a column lays out its cells.
#[derive(Clone, Copy, Debug)]
pub enum Column {
    /// To the right, as for numbers.
    Right,
    /// To the left. A cell wider than this pushes its own row over rather than widen every row.
    Left(usize),
}

/// Collects rows, then writes them aligned. A row's last cell never widens a left column, and a
/// column of empty cells takes no room.
#[derive(Debug)]
pub struct Table<'c> {
    columns: &'c [Column],
    text: String,
    cells: Vec<Cell>,
    /// Where each row's cells end, and whether it is a line across the columns.
    rows: Vec<(usize, bool)>,
}

#[derive(Clone, Copy, Debug)]
struct Cell {
    end: usize,
    width: usize,
    style: Style,
}

impl<'c> Table<'c> {
    /// Starts with no rows.
    pub fn new(columns: &'c [Column]) -> Self {
        Self {
            columns,
            text: String::with_capacity(512),
            cells: Vec::with_capacity(64),
            rows: Vec::with_capacity(16),
        }
    }

    /// Adds the next cell of the row.
    pub fn cell(&mut self, style: Style, text: &str) -> &mut Self {
        self.cells.push(Cell { end: self.text.len(), width: 0, style });
        self.append(text)
    }

    /// Adds a cell that holds a number, with its thousands grouped.
    pub fn number(&mut self, style: Style, number: u64) -> &mut Self {
        match number {
            0..1000 => self.cell(style, itoa::Buffer::new().format(number)),
            _ => self.cell(style, &super::grouped(number)),
        }
    }

    /// Lengthens the last cell.
    pub fn append(&mut self, text: &str) -> &mut Self {
        let width = if is_plain_ascii(text) {
            self.text.push_str(text);
            text.len()
        } else {
            let text = printable(text);
            self.text.push_str(&text);
            text.width()
        };
        if let Some(cell) = self.cells.last_mut() {
            (cell.end, cell.width) = (self.text.len(), cell.width + width);
        }
        self
    }

    /// Ends the row.
    pub fn end_row(&mut self) -> &mut Self {
        self.end(false)
    }

    /// Ends a row whose cells follow one another from the left edge, whatever the columns.
    pub fn end_line(&mut self) -> &mut Self {
        self.end(true)
    }

    /// Adds a row of headings.
    pub fn headings(&mut self, headings: &[&str]) -> &mut Self {
        headings.iter().fold(self, |table, heading| table.cell(Style::Note, heading)).end_row()
    }

    fn end(&mut self, across: bool) -> &mut Self {
        let start = self.rows.last().map_or(0, |row| row.0);
        while self.cells.len() > start && self.cells.last().is_some_and(|cell| cell.width == 0) {
            self.cells.pop();
        }
        self.rows.push((self.cells.len(), across));
        self
    }

    fn each_row(&self) -> impl Iterator<Item = (&[Cell], bool)> {
        let starts = std::iter::once(0).chain(self.rows.iter().map(|row| row.0));
        starts.zip(&self.rows).map(|(start, &(end, across))| (&self.cells[start..end], across))
    }

    fn widths(&self) -> Vec<usize> {
        let mut widths = vec![0; self.columns.len()];
        for (cells, _) in self.each_row().filter(|(_, across)| !across) {
            for (index, ((cell, column), width)) in
                cells.iter().zip(self.columns).zip(&mut widths).enumerate()
            {
                match column {
                    Column::Left(limit) if cell.width > *limit || index + 1 == cells.len() => {
                        *width = cell.width.min(1).max(*width)
                    }
                    _ => *width = cell.width.max(*width),
                }
            }
        }
        widths
    }

    /// Writes every row, `indent` spaces in.
    pub fn write(&self, out: &mut Text, indent: usize) {
        self.write_at(out, indent, indent);
    }

    /// Writes the rows `indent` spaces in, under lines that start at the left edge.
    pub fn write_indenting_rows(&self, out: &mut Text, indent: usize) {
        self.write_at(out, indent, 0);
    }

    fn write_at(&self, out: &mut Text, row_indent: usize, line_indent: usize) {
        let widths = self.widths();
        let mut start = 0;
        for (cells, across) in self.each_row() {
            // Where the next column starts, and how much of the line is written.
            let (mut edge, mut written) = (if across { line_indent } else { row_indent }, 0);
            for (index, cell) in cells.iter().enumerate() {
                let width = widths.get(index).copied().filter(|_| !across).unwrap_or(cell.width);
                if cell.width > 0 {
                    let is_right = !across && matches!(self.columns.get(index), Some(Column::Right));
                    let wanted = if is_right { edge + width - cell.width } else { edge };
                    let place = if written == 0 { wanted } else { wanted.max(written + GUTTER) };
                    out.pad(place - written).add_printable(cell.style, &self.text[start..cell.end]);
                    written = place + cell.width;
                }
                edge += if width == 0 { 0 } else { width + GUTTER };
                start = cell.end;
            }
            out.end_line();
        }
    }
}
