//! A frame as the page draws it.

use std::sync::Arc;

use memlens_analysis::functions::{Analysed, Listed, Reader};
use serde::Serialize;

use super::build::Detail;
use super::members::{self, Member};
use super::text::{MAX_ARRAYS, remarks, repeats, write_distances};
use super::{FrameReport, Kind, Pointer, Slot};
use crate::page::{Links, Row, RowKind};
use crate::text::Text;

/// One frame.
#[derive(Serialize)]
pub struct Sheet {
    pub size: u64,
    pub red_zone: u64,
    /// Its size in words.
    extent: String,
    pointers: Vec<Pointer>,
    /// Whether offsets from registers are written in hex.
    hexadecimal: bool,
    /// From the highest address down.
    rows: Vec<SlotRow>,
    /// The variables that have no slot, the distances from arrays, and other sentences.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct SlotRow {
    #[serde(flatten)]
    row: Row,
    /// The register that the code reaches it from, and where that points, in bytes from the CFA.
    register: Arc<str>,
    origin: i64,
    /// The line that declares it, if it is a variable of the function itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

impl Sheet {
    /// The frame of a function. A mere part of a function has none.
    pub fn new<'a>(
        reader: &Reader<'_, 'a>,
        listed: &Listed,
        function: &Analysed<'_, 'a>,
        links: &Links,
    ) -> Option<Self> {
        let frame =
            FrameReport::of(reader, listed, function, Detail { depth: None, inlined_outsiders: false })?;
        let (mut rows, mut index) = (Vec::new(), 0);
        while let Some(slot) = frame.slots.get(index) {
            let twins = frame.slots[index + 1..].iter().take_while(|next| repeats(next, slot)).count();
            rows.extend(slot_rows(&frame, slot, remarks(&frame, index, twins), links));
            index += twins + 1;
        }
        let mut text = Text::new(false);
        frame.write_elsewhere(&mut text);
        frame.arrays.iter().take(MAX_ARRAYS).for_each(|array| write_distances(&mut text, array));
        let text = text.finish().replace("\n  ", " ").replace("--json", "memlens frame --json");
        Some(Self {
            size: frame.size,
            red_zone: frame.red_zone,
            extent: frame.extent(),
            hexadecimal: frame.slots.iter().any(|slot| slot.place.hexadecimal),
            rows,
            notes: text.lines().map(str::to_owned).chain(frame.notes).collect(),
            pointers: frame.pointers,
        })
    }
}

fn slot_rows(frame: &FrameReport, slot: &Slot, note: String, links: &Links) -> Vec<SlotRow> {
    let (label, start) = (slot.label(), slot.cfa_offset.saturating_mul(8));
    let members = slot.members.as_deref().map(|body| members::rows(&label, body, false));
    // A lone member as large as its variable adds nothing.
    let members = members.filter(|members| members.len() > 1).unwrap_or_default();
    let whole = Row {
        kind: match slot.kind {
            Kind::Variable | Kind::Dynamic => RowKind::Data,
            Kind::Unused | Kind::Unknown => RowKind::Spare,
            _ => RowKind::Hidden,
        },
        name: label.to_string(),
        ty: slot.ty.as_ref().map(|ty| links.name(ty, frame.language)),
        start: Some(start),
        bits: (slot.kind != Kind::Dynamic).then(|| slot.size.saturating_mul(8)),
        level: 0,
        drawn: members.is_empty(),
        note,
    };
    let member = |member: Member<'_>| Row {
        kind: if member.ty.is_some() { RowKind::Data } else { RowKind::Padding },
        name: if member.ty.is_some() { member.path } else { "hole".into() },
        ty: member.ty.map(|ty| links.name(ty, frame.language)),
        start: Some(start.saturating_add_unsigned(member.bit_offset)),
        bits: member.bit_size,
        level: 1,
        drawn: true,
        note: member.reason.into(),
    };
    let place = |row| SlotRow {
        row,
        register: Arc::clone(&slot.place.register),
        origin: slot.cfa_offset.saturating_sub(slot.place.offset),
        line: slot.declared.as_ref().filter(|_| slot.inlined.is_none()).map(|place| place.line),
    };
    std::iter::once(whole).chain(members.into_iter().map(member)).map(place).collect()
}
