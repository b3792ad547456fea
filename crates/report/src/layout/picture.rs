//! A type's bytes as a strip of marks: a letter for each member, and a dot for padding.
//!
//! Members that overlap get strips of their own. A small type with bitfields is drawn bit by bit,
//! and a large type several bytes to a mark.

use super::rows::{Part, Row, drawn};
use super::{Role, Variant};
use crate::text::{Style, Text, count};

const PADDING: char = '·';
const SHARED: char = '*';
const DATA: char = '#';
const PART_PADDING: char = ':';
const MARKS_PER_LINE: usize = 64;
/// A type with more bits or rows than these is drawn to scale, without letters.
const MAX_LETTERED_BITS: u64 = 128 * 8;
const MAX_LETTERED_ROWS: usize = 40;
const MAX_DRAWN_BITS: u64 = 128;
const MAX_STRIPS: usize = 8;

/// The picture of one record or variant.
pub struct Picture {
    /// For each row, its mark in the picture, if it has one.
    pub keys: Vec<Option<char>>,
    strips: Vec<Strip>,
    bits_per_mark: u64,
    is_lettered: bool,
}

struct Strip {
    marks: Vec<char>,
    /// The bit after the last member in it.
    end: u64,
}

impl Picture {
    pub fn new(rows: &[Row<'_>], bit_size: u64) -> Self {
        if bit_size > MAX_LETTERED_BITS || rows.len() > MAX_LETTERED_ROWS {
            return Self::to_scale(rows, bit_size);
        }
        let has_bitfield = rows.iter().any(|row| matches!(row.part, Part::Field(field) if field.bitfield));
        let bits_per_mark = if has_bitfield && bit_size <= MAX_DRAWN_BITS { 1 } else { 8 };
        let blank = || Strip { marks: vec![' '; (bit_size / bits_per_mark) as usize], end: 0 };
        let mut picture = Self {
            keys: Vec::with_capacity(rows.len()),
            strips: vec![blank()],
            bits_per_mark,
            is_lettered: true,
        };
        let mut letters = Letters::default();
        for (row, is_drawn) in rows.iter().zip(drawn(rows)) {
            let ((Some(start), Some(size @ 1..)), true) = (row.part.span(), is_drawn) else {
                picture.keys.push(None);
                continue;
            };
            let (key, end) = (letters.choose(row.part), start.saturating_add(size).min(bit_size));
            let free = picture
                .strips
                .iter()
                .position(|strip| strip.end <= start || key == PADDING && row.level == 0);
            if free.is_none() && picture.strips.len() < MAX_STRIPS {
                picture.strips.push(blank());
            } else if free.is_none() {
                picture.keys.push(None);
                continue;
            }
            let index = free.unwrap_or(picture.strips.len() - 1);
            picture.strips[index].draw(start, end, key, bits_per_mark);
            picture.keys.push(Some(key));
        }
        picture
    }

    fn to_scale(rows: &[Row<'_>], bit_size: u64) -> Self {
        let bits_per_mark = bit_size.div_ceil(MARKS_PER_LINE as u64).next_power_of_two().max(8);
        let mut padding = vec![0u64; bit_size.div_ceil(bits_per_mark) as usize];
        let holes =
            rows.iter().filter_map(|row| if let Part::Hole(hole) = row.part { Some(hole) } else { None });
        for hole in holes {
            let (start, end) = (hole.bit_offset, hole.bit_offset.saturating_add(hole.bit_size));
            for (index, bits) in (0u64..)
                .zip(&mut padding)
                .take(end.div_ceil(bits_per_mark) as usize)
                .skip((start / bits_per_mark) as usize)
            {
                let from = index * bits_per_mark;
                *bits = bits.saturating_add(end.min(from.saturating_add(bits_per_mark)) - start.max(from));
            }
        }
        let mark = |(index, bits): (u64, &u64)| match *bits {
            0 => DATA,
            bits if bits >= bits_per_mark.min(bit_size - index * bits_per_mark) => PADDING,
            _ => PART_PADDING,
        };
        // Without padding it would show nothing.
        let marks = if padding.iter().any(|bits| *bits > 0) {
            (0..).zip(&padding).map(mark).collect()
        } else {
            Vec::new()
        };
        let strip = Strip { marks, end: bit_size };
        Self { keys: vec![None; rows.len()], strips: vec![strip], bits_per_mark, is_lettered: false }
    }

    /// What a reader needs to know about the marks.
    pub fn legend(&self) -> String {
        let has = |mark| self.strips.iter().any(|strip| strip.marks.contains(&mark));
        match self.bits_per_mark {
            1 => "one mark a bit".into(),
            _ if has(SHARED) => format!("{SHARED} is shared by bitfields"),
            _ if self.is_lettered => String::new(),
            bits if has(PART_PADDING) => {
                format!("{} a mark; {PART_PADDING} is part padding", count(bits / 8, "byte"))
            }
            bits => count(bits / 8, "byte") + " a mark",
        }
    }

    /// Writes the marks in groups of eight, after a label that is padded to `indent`, and then the legend.
    pub fn write(&self, text: &mut Text, label: &str, indent: usize, legend: &str) {
        let lines = self.strips.iter().flat_map(|strip| strip.marks.chunks(MARKS_PER_LINE));
        let mut run = String::with_capacity(3 * MARKS_PER_LINE);
        for (index, marks) in lines.enumerate() {
            let Some(last) = marks.iter().rposition(|mark| *mark != ' ') else { continue };
            let (label, legend) = if index == 0 { (label, legend) } else { ("", "") };
            text.pad(2).plain(label).pad(indent.saturating_sub(label.chars().count()));
            let mut column = 0;
            for marks in marks[..=last].chunk_by(|a, b| (*a == PADDING) == (*b == PADDING)) {
                run.clear();
                for mark in marks {
                    run.extend((column > 0 && column % 8 == 0).then_some(' '));
                    run.push(*mark);
                    column += 1;
                }
                text.add(if marks[0] == PADDING { Style::Padding } else { Style::Plain }, &run);
            }
            text.pad(if legend.is_empty() { 0 } else { 3 }).line(Style::Note, legend);
        }
    }
}

impl Strip {
    fn draw(&mut self, start: u64, end: u64, key: char, bits_per_mark: u64) {
        for mark in self
            .marks
            .iter_mut()
            .take(end.div_ceil(bits_per_mark) as usize)
            .skip((start / bits_per_mark) as usize)
        {
            *mark = match *mark {
                ' ' | PADDING => key,
                drawn if key == PADDING => drawn,
                _ => SHARED,
            };
        }
        self.end = self.end.max(end);
    }
}

/// Hands out a letter for each member: from its own name where one is free.
#[derive(Default)]
struct Letters {
    taken: u128,
}

impl Letters {
    fn choose(&mut self, part: Part<'_>) -> char {
        let name: &str = match part {
            Part::Hole(_) => return PADDING,
            Part::Field(field) if field.role == Role::Tag => return 'T',
            Part::Field(field) if field.role == Role::Vptr => return 'V',
            Part::Field(field) => field.name.as_deref().unwrap_or_default(),
            Part::Base(base) => &base.name,
            Part::Variant(Variant { name, .. }) => name,
        };
        let own = name.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
        let mut candidates = own.chain(b'a'..=b'z').chain(b'A'..b'T');
        let letter = candidates.find(|letter| self.taken >> letter & 1 == 0).unwrap_or(DATA as u8);
        self.taken |= 1 << letter;
        char::from(letter)
    }
}
