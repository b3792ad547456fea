//! A type's bytes as a strip of marks: a letter for each member, and a dot for padding.
//!
//! Members that overlap get strips of their own. A small type with bitfields is drawn bit by bit,
//! and a large type several bytes to a mark.

use super::rows::{Part, Row};
use super::{Role, Variant};
use crate::text::{Style, Text, count};

const PADDING: char = '·';
const SHARED: char = '*';
const DATA: char = '#';
const PART_PADDING: char = ':';
const MARKS_PER_LINE: usize = 64;
/// Larger types are drawn to scale, without letters.
const MAX_LETTERED_BITS: u64 = 256 * 8;
const MAX_STRIPS: usize = 8;

/// The picture of one record or variant.
pub struct Picture {
    /// For each row, its mark in the picture, if it has one.
    pub keys: Vec<Option<char>>,
    strips: Vec<Strip>,
    bits_per_mark: u64,
}

struct Strip {
    marks: Vec<char>,
    /// The bit after the last member in it.
    end: u64,
}

impl Picture {
    pub fn new(rows: &[Row<'_>], bit_size: u64) -> Self {
        if bit_size > MAX_LETTERED_BITS {
            return Self::to_scale(rows, bit_size);
        }
        let has_bitfield = rows.iter().any(|row| matches!(row.part, Part::Field(field) if field.bitfield));
        let bits_per_mark = if has_bitfield && bit_size <= 64 { 1 } else { 8 };
        let blank = || Strip { marks: vec![' '; (bit_size / bits_per_mark) as usize], end: 0 };
        let mut picture = Self { keys: Vec::with_capacity(rows.len()), strips: vec![blank()], bits_per_mark };
        let mut letters = Letters::default();
        // The level of the last row that was drawn whole: what is nested in it is not drawn again.
        let mut closed = usize::MAX;
        for row in rows {
            let nested = row.level > closed;
            if !nested {
                closed = if row.is_opened { usize::MAX } else { row.level };
            }
            let (Some(start), Some(size @ 1..), false) =
                (row.part.span().0, row.part.span().1, nested || row.is_opened)
            else {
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
        let bits_per_mark = bit_size.div_ceil(MARKS_PER_LINE as u64).next_power_of_two();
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
        let strip = Strip { marks: (0..).zip(&padding).map(mark).collect(), end: bit_size };
        Self { keys: vec![None; rows.len()], strips: vec![strip], bits_per_mark }
    }

    /// Whether it tells members apart.
    pub fn is_lettered(&self) -> bool {
        self.bits_per_mark <= 8
    }

    /// Each line of marks, in groups of eight, with what a reader needs to know about it.
    pub fn lines(&self) -> impl Iterator<Item = (String, String)> {
        let lines = self.strips.iter().flat_map(|strip| strip.marks.chunks(MARKS_PER_LINE));
        lines.enumerate().map(|(index, marks)| {
            let mut line = String::with_capacity(2 * marks.len());
            for group in marks.chunks(8) {
                line.extend(group.iter().chain(&[' ']));
            }
            line.truncate(line.trim_end().len());
            (line, if index == 0 { self.legend() } else { String::new() })
        })
    }

    fn legend(&self) -> String {
        match self.bits_per_mark {
            1 => "one mark a bit".into(),
            8 if self.strips.iter().any(|strip| strip.marks.contains(&SHARED)) => {
                format!("{SHARED} is shared by bitfields")
            }
            8 => String::new(),
            bits => format!("{} a mark; {PART_PADDING} has some padding", count(bits / 8, "byte")),
        }
    }

    pub fn write(&self, text: &mut Text, indent: usize) {
        for (line, legend) in self.lines().filter(|(line, _)| !line.is_empty()) {
            text.pad(indent);
            let mut rest = line.as_str();
            while let Some(first) = rest.chars().next() {
                let length = rest.find(|mark| (mark == PADDING) != (first == PADDING)).unwrap_or(rest.len());
                text.add(if first == PADDING { Style::Padding } else { Style::Plain }, &rest[..length]);
                rest = &rest[length..];
            }
            text.pad(if legend.is_empty() { 0 } else { 3 }).line(Style::Note, &legend);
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
            Part::Field(field) if field.role == Role::Tag => "T",
            Part::Field(field) if field.role == Role::Vptr => "V",
            Part::Field(field) => field.name.as_deref().unwrap_or_default(),
            Part::Base(base) => &base.name,
            Part::Variant(Variant { name, .. }) => name,
        };
        let spare = || (b'a'..=b'z').chain(b'A'..=b'Z');
        if spare().all(|letter| self.taken >> letter & 1 == 1) {
            self.taken = 0;
        }
        let mut candidates = name.bytes().filter(u8::is_ascii_alphanumeric).chain(spare());
        let letter = candidates.find(|letter| self.taken >> letter & 1 == 0).unwrap_or(b'#');
        self.taken |= 1 << letter;
        char::from(letter)
    }
}
