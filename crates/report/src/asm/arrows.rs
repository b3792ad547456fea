//! Lines in the margin from each jump to where it lands.
//!
//! All jumps to one instruction share a line. Short lines get the lanes nearest the code; a jump that finds
//! no lane free, or that spans more than a screen or two, is marked at its two ends only.

use std::cell::RefCell;

use arrayvec::ArrayString;
use memlens_isa::Recent;

use super::Listing;

const MAX_LANES: usize = 4;
const MAX_SPAN: usize = 80;

const UP: u8 = 1;
const DOWN: u8 = 2;
const LEFT: u8 = 4;
const RIGHT: u8 = 8;

/// By the sides that a cell's lines touch.
const GLYPHS: [char; 16] = [' ', '│', '│', '│', '─', '╯', '╮', '┤', '─', '╰', '╭', '├', '─', '┴', '┬', '┼'];

/// An instruction's cells from the code outwards, and the mark beside the code.
type Row = ([u8; MAX_LANES], char);

/// A row as text, in which a glyph takes up to three bytes.
type Margin = ArrayString<{ 3 * (MAX_LANES + 1) }>;

thread_local! {
    /// Few rows differ, so their texts are kept.
    static DRAWN: RefCell<Recent<Margin, 256>> = const { RefCell::new(Recent::new(Margin::new_const())) };
}

pub(super) struct Arrows {
    rows: Vec<Row>,
    lanes: usize,
}

impl Arrows {
    pub fn new(listing: &Listing) -> Self {
        let mut jumps: Vec<_> = listing.jumps.iter().map(|&(from, to)| (to, from)).collect();
        let mut arrows = Self {
            rows: vec![([0; MAX_LANES], ' '); if jumps.is_empty() { 0 } else { listing.instructions.len() }],
            lanes: 0,
        };
        for &(to, from) in &jumps {
            arrows.rows[from].1 = if to > from { '↓' } else { '↑' };
        }
        jumps.iter().for_each(|&(to, _)| arrows.rows[to].1 = '▸');
        jumps.retain(|(to, from)| to.abs_diff(*from) <= MAX_SPAN);
        jumps.sort_unstable();
        let span = |run: &[(usize, usize)]| run[0].0.min(run[0].1)..=run[0].0.max(run[run.len() - 1].1);
        let mut lines: Vec<_> = jumps.chunk_by(|a, b| a.0 == b.0).collect();
        lines.sort_by_key(|run| span(run).count());
        for run in lines {
            let (first, last) = span(run).into_inner();
            let is_free = |lane: &usize| {
                arrows.rows[first..=last].iter().all(|(cells, _)| cells[*lane] & (UP | DOWN) == 0)
            };
            let Some(lane) = (0..MAX_LANES).find(is_free) else { continue };
            arrows.lanes = arrows.lanes.max(lane + 1);
            for row in first..last {
                arrows.rows[row].0[lane] |= DOWN;
                arrows.rows[row + 1].0[lane] |= UP;
            }
            for end in run.iter().map(|(_, from)| *from).chain([run[0].0]) {
                let (cells, mark) = &mut arrows.rows[end];
                cells[lane] |= RIGHT;
                cells[..lane].iter_mut().for_each(|cell| *cell |= LEFT | RIGHT);
                *mark = if *mark == '▸' { '▸' } else { '─' };
            }
        }
        arrows
    }

    /// What is beside an instruction, or beside a line just above it.
    pub fn margin(&self, instruction: usize, is_above: bool) -> Margin {
        let Some(&(cells, mark)) = self.rows.get(instruction) else { return Margin::new() };
        let (cells, mark) = if is_above { (cells.map(|cell| cell & UP), ' ') } else { (cells, mark) };
        let key = u64::from(u32::from_le_bytes(cells)) << 32 | u64::from(mark) << 8 | self.lanes as u64;
        DRAWN.with_borrow_mut(|drawn| {
            drawn.get(key).copied().unwrap_or_else(|| {
                let mut margin = Margin::new();
                cells[..self.lanes].iter().rev().for_each(|cell| margin.push(GLYPHS[usize::from(*cell)]));
                margin.push(mark);
                drawn.insert(key, margin);
                margin
            })
        })
    }
}
