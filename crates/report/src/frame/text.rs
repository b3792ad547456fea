//! A frame as a table, from the highest address down.

use std::fmt::Write;

use super::members::{self, Member};
use super::{Array, FrameReport, Kind, Slot, wording};
use crate::layout::type_label;
use crate::text::{Column, Style, Table, Text, bits, count, cut, grouped};

/// The place, the size, the name, the type, and a remark.
const COLUMNS: [Column; 5] =
    [Column::Left(24), Column::Right, Column::Left(36), Column::Left(36), Column::Left(0)];

/// As wide as `return address`, which ends its row and so would not widen its column.
const NAME_ROOM: &str = "              ";

/// A longer type is cut; the JSON has it whole.
const MAX_TYPE: usize = 64;

/// How many arrays get a sentence.
pub(super) const MAX_ARRAYS: usize = 8;

/// The width at which lists of variables are wrapped.
const LINE_WIDTH: usize = 110;

impl FrameReport {
    /// Writes it. With a `depth`, variables show all the members that the report has.
    pub fn write(&self, text: &mut Text, depth: Option<usize>) {
        text.add(Style::Title, &self.title()).pad(3).plain(&self.extent());
        if let Some(origin) = self.origin() {
            text.pad(3).add(Style::Note, &origin);
        }
        text.end_line();
        self.write_slots(text, depth.is_some());
        self.write_elsewhere(text);
        for array in self.arrays.iter().take(MAX_ARRAYS) {
            write_distances(text, array);
        }
        if let Some(more @ 1..) = self.arrays.len().checked_sub(MAX_ARRAYS) {
            text.line(
                Style::Note,
                &format!("--json has the distances from {}.", count(more as u64, "more array")),
            );
        }
        for note in &self.notes {
            text.line(Style::Plain, note);
        }
    }

    /// Its name, with the suffix of a compiler's clone.
    pub fn title(&self) -> String {
        title(&self.function, self.symbol.as_deref())
    }

    /// Its line, or else its address, and its archive's member.
    pub fn origin(&self) -> Option<String> {
        let address = || self.address.clone().filter(|address| *address != self.function);
        match (self.declared.as_ref().map(crate::Place::short).or_else(address), &self.member) {
            (Some(line), Some(member)) => Some(format!("{line}, in {member}")),
            (place, member) => place.or(member.as_deref().map(str::to_owned)),
        }
    }

    pub(super) fn extent(&self) -> String {
        let mut extent = count(self.size, "byte");
        if self.upper_bound {
            extent.insert_str(0, "at most ");
        }
        if self.red_zone > 0 {
            let _ = write!(extent, ", and {} in the red zone", grouped(self.red_zone));
        }
        if self.dynamic {
            extent.push_str(", and more at run time");
        }
        extent
    }

    fn write_slots(&self, text: &mut Text, fully: bool) {
        let widest = self.slots.iter().map(|slot| slot.place.offset.unsigned_abs()).max().unwrap_or(0);
        let mut rows = Rows {
            frame: self,
            fully,
            table: Table::new(&COLUMNS),
            digits: (widest.max(0x10).ilog2() / 4 + 1) as usize,
        };
        let bottom = -(self.size as i64);
        let marker = match &self.pointers[..] {
            [first, .., last] if first.register == last.register && first.cfa_offset != last.cfa_offset => {
                format!("<- {} at its lowest", last.register)
            }
            [.., last] => format!("<- {}", last.register),
            [] => String::new(),
        };
        let (mut index, mut above) = (0, None);
        while let Some(slot) = self.slots.get(index) {
            let passes = |edge| slot.cfa_offset < edge && above.is_none_or(|above| above >= edge);
            if passes(0) && above.is_some() {
                rows.divider("the caller's frame ends here");
            }
            if passes(bottom) && self.red_zone > 0 {
                rows.divider("red zone: a function that calls no other may use 128 bytes below rsp");
            }
            above = Some(slot.cfa_offset);
            let twins =
                self.slots[index + 1..].iter().take_while(|next| !fully && repeats(next, slot)).count();
            let is_lowest = slot.cfa_offset == bottom
                && slot.size > 0
                && self
                    .slots
                    .get(index + twins + 1)
                    .is_none_or(|next| next.cfa_offset < bottom || next.size == 0);
            rows.slot(index, twins, if is_lowest { &marker } else { "" });
            index += twins + 1;
        }
        rows.table.write(text, 2);
    }

    pub(super) fn write_elsewhere(&self, text: &mut Text) {
        for (location, heading) in wording::HOMES {
            let mut width = 0;
            for variable in self.elsewhere.iter().filter(|variable| variable.location == location) {
                let item = match variable.registers.is_empty() {
                    true => variable.name.clone(),
                    false => format!("{} ({})", variable.name, variable.registers.join(" ")),
                };
                if width == 0 {
                    text.plain(heading).plain(": ");
                    width = heading.len() + 2;
                } else if width + item.len() + 3 > LINE_WIDTH {
                    text.plain(",").end_line().pad(2);
                    width = 2;
                } else {
                    text.plain(", ");
                    width += 2;
                }
                text.plain(&item);
                width += item.len();
            }
            if width > 0 {
                text.line(Style::Plain, ".");
            }
        }
        if self.omitted > 0 {
            let variables = count(self.omitted, "variable");
            text.line(
                Style::Note,
                &format!("Inlined functions add {variables} without a slot, which --json lists."),
            );
        }
    }
}

struct Rows<'r> {
    frame: &'r FrameReport,
    table: Table<'static>,
    /// Whether variables show all their members, and each has a row.
    fully: bool,
    /// How many digits hexadecimal offsets have.
    digits: usize,
}

impl Rows<'_> {
    fn divider(&mut self, words: &str) {
        self.table.cell(Style::Note, "-- ").append(words).end_line();
    }

    /// Adds the rows of a slot, which stand for the next `twins` too. `marker` goes on the lowest.
    fn slot(&mut self, index: usize, twins: usize, marker: &str) {
        let (frame, slot, fully) = (self.frame, &self.frame.slots[index], self.fully);
        let label = slot.label();
        let members =
            slot.members.as_deref().map(|body| members::rows(&label, body, fully)).unwrap_or_default();
        // A lone member as large as its variable adds nothing.
        let members = if members.len() > 1 || fully { &members[..] } else { &[] };
        self.table.cell(
            Style::Note,
            &if members.is_empty() { slot.place.plus(0, self.digits) } else { String::new() },
        );
        match slot.kind {
            Kind::Dynamic => self.table.cell(Style::Plain, "?"),
            _ => self.table.number(Style::Plain, slot.size),
        };
        self.table.cell(slot.kind.style(), &label);
        let remarks = remarks(frame, index, twins);
        let marker_here = if members.is_empty() { marker } else { "" };
        if slot.ty.is_some() || !remarks.is_empty() || !marker_here.is_empty() {
            self.table.append(NAME_ROOM.get(label.len()..).unwrap_or_default());
        }
        if let Some(ty) = &slot.ty {
            self.table.cell(Style::Type, &cut(&type_label(ty, frame.language), MAX_TYPE));
        }
        self.end_row(&remarks, marker_here, slot.ty.is_some());
        for (number, member) in members.iter().enumerate() {
            let is_shared = [number.wrapping_sub(1), number + 1]
                .iter()
                .any(|&near| members.get(near).is_some_and(|other| other.bit_offset == member.bit_offset));
            self.member(slot, member, is_shared, if number + 1 == members.len() { marker } else { "" });
        }
    }

    fn member(&mut self, slot: &Slot, member: &Member, is_shared: bool, marker: &str) {
        let first_bit = member.bit_offset % 8;
        self.table.cell(Style::Note, &slot.place.plus(member.bit_offset / 8, self.digits));
        let remark = match member.bit_size {
            Some(size) if size % 8 == 0 && first_bit == 0 => {
                self.table.number(Style::Plain, size / 8);
                if is_shared { "shares its bytes".into() } else { String::new() }
            }
            size => {
                self.table.cell(Style::Plain, if size.is_some() { "" } else { "?" });
                size.map(|size| {
                    format!(
                        "{} from bit {first_bit}",
                        if size < 64 { count(size, "bit") } else { bits(size) }
                    )
                })
                .unwrap_or_default()
            }
        };
        match member.ty {
            Some(ty) => self
                .table
                .cell(Style::Plain, "  ")
                .append(&member.path)
                .cell(Style::Type, &cut(&type_label(ty, self.frame.language), MAX_TYPE)),
            None => self.table.cell(Style::Padding, "  ").append(&member.path).append(" (hole)"),
        };
        self.end_row(&remark, marker, member.ty.is_some());
    }

    /// A remark takes the place of a type that is not there; a marker alone does not.
    fn end_row(&mut self, remark: &str, marker: &str, has_type: bool) {
        if !has_type && remark.is_empty() {
            self.table.cell(Style::Plain, "");
        }
        let gap = if remark.is_empty() || marker.is_empty() { "" } else { "  " };
        self.table.cell(Style::Note, remark).append(gap).append(marker).end_row();
    }
}

/// Whether a slot is that of an inlined function's variable, in the same bytes as the one before.
pub(super) fn repeats(slot: &Slot, before: &Slot) -> bool {
    slot.inlined.is_some()
        && (slot.kind, slot.cfa_offset, slot.size) == (before.kind, before.cfa_offset, before.size)
}

/// What a slot's row says after its type.
pub(super) fn remarks(frame: &FrameReport, index: usize, twins: usize) -> String {
    let slot = &frame.slots[index];
    let mut remarks = Vec::new();
    if let Some(first) = slot.part_offset {
        remarks.push(format!("its bytes {first} to {}", first.saturating_add(slot.size - 1)));
    }
    match &slot.inlined {
        Some(function) => remarks.push(format!("of inlined {}", wording::brief(function))),
        None if slot.parameter => remarks.push("parameter".into()),
        None => {}
    }
    if twins > 0 {
        remarks.push(format!("also {} of inlined functions", count(twins as u64, "more variable")));
    } else if slot.shared {
        let line = slot
            .declared
            .as_ref()
            .filter(|_| slot.inlined.is_none())
            .map(|place| format!("line {}, ", place.line));
        remarks.push(format!("{}shares its bytes with {}", line.unwrap_or_default(), sharers(frame, index)));
    }
    remarks.extend(
        slot.ty
            .as_deref()
            .and_then(wording::handle)
            .filter(|_| slot.part_offset.is_none())
            .map(str::to_owned),
    );
    remarks.extend((!slot.note.is_empty()).then(|| slot.note.clone()));
    remarks.join("; ")
}

/// The variable that overlaps a slot, or how many do.
fn sharers(frame: &FrameReport, index: usize) -> String {
    let own = &frame.slots[index];
    let overlaps = |(number, other): &(usize, &Slot)| {
        *number != index
            && other.shared
            && other.cfa_offset < own.cfa_offset.saturating_add_unsigned(own.size)
            && own.cfa_offset < other.cfa_offset.saturating_add_unsigned(other.size)
    };
    let mut others = frame.slots.iter().enumerate().filter(overlaps);
    match (others.next(), others.next()) {
        (Some((_, only)), None) => only.label().into_owned(),
        _ => "several others".into(),
    }
}

pub(super) fn write_distances(text: &mut Text, array: &Array) {
    let own_variable = array.path.split('.').next().unwrap_or_default();
    let neighbours = [&array.below, &array.above].into_iter().flatten().map(|neighbour| {
        let sibling = neighbour.path.strip_prefix(own_variable).and_then(|rest| rest.strip_prefix('.'));
        (sibling.unwrap_or(&neighbour.path), neighbour.distance)
    });
    let fixed = [("the canary", array.canary), ("the return address", array.return_address)];
    let mut places: Vec<_> =
        neighbours.chain(fixed.into_iter().filter_map(|(name, distance)| Some((name, distance?)))).collect();
    places.sort_by_key(|(_, distance)| *distance);
    let place = |(name, distance): &(&str, i64)| {
        format!("{name} at {}{}", if *distance < 0 { '-' } else { '+' }, grouped(distance.unsigned_abs()))
    };
    if !places.is_empty() {
        let places: Vec<_> = places.iter().map(place).collect();
        text.line(Style::Plain, &format!("From {}: {}.", array.path, places.join(", ")));
    }
}

/// A function's name, with the suffix that its symbol has if it is a compiler's clone.
pub fn title(function: &str, symbol: Option<&str>) -> String {
    let words = [".constprop", ".isra", ".part", ".specialized", ".cold"];
    let suffix = symbol
        .and_then(|symbol| words.iter().filter_map(|word| symbol.find(word)).min().map(|at| &symbol[at..]));
    [function, suffix.unwrap_or_default()].concat()
}
