//! Which source line each instruction came from.

use std::ops::Range;
use std::sync::Arc;

use crate::Address;

/// The lines of one unit's code.
#[derive(Clone, Debug, Default)]
pub struct LineTable {
    /// The files that rows name.
    pub files: Vec<SourceFile>,
    /// The rows of every sequence.
    pub rows: Vec<LineRow>,
    /// By their first addresses.
    pub sequences: Vec<LineSequence>,
}

/// A source file as it was when it was compiled.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// Its path.
    pub path: Arc<str>,
    /// The MD5 digest of its bytes, if the compiler recorded it.
    pub md5: Option<[u8; 16]>,
}

/// The line of the code from an address up to the next row's. Several rows may share an address.
#[derive(Clone, Copy, Debug)]
pub struct LineRow {
    /// Its first instruction.
    pub address: Address,
    /// Its file's place in [`LineTable::files`].
    pub file: u32,
    /// Its line, or 0 for code that belongs to none.
    pub line: u32,
    /// Its column in bytes from 1, or 0 if that is not known.
    pub column: u16,
    /// Whether a statement starts here.
    pub is_statement: bool,
}

/// The rows of one unbroken stretch of code.
#[derive(Clone, Debug)]
pub struct LineSequence {
    /// The code.
    pub code: Range<Address>,
    /// Its places in [`LineTable::rows`], by rising address.
    pub rows: Range<usize>,
}

impl LineTable {
    /// The rows of one range of a function. The first may start before it.
    pub fn rows_of(&self, code: &Range<Address>) -> &[LineRow] {
        let before = &self.sequences[..self.sequences.partition_point(|each| each.code.start <= code.start)];
        let Some(last) = before.last() else { return &[] };
        // Discarded functions all claim address 0; the real one there ends where its sequence does.
        let rivals = before.iter().rev().take_while(|each| each.code.start == last.code.start);
        let holders = rivals.filter(|each| each.code.contains(&code.start));
        let Some(sequence) = holders.min_by_key(|each| (each.code.end < code.end, each.code.end)) else {
            return &[];
        };
        let rows = &self.rows[sequence.rows.clone()];
        let mut first = rows.partition_point(|row| row.address < code.start);
        if rows.get(first).is_none_or(|row| row.address > code.start) {
            first = first.saturating_sub(1);
        }
        &rows[first..rows.partition_point(|row| row.address < code.end).max(first)]
    }
}
