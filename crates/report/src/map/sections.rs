//! Segments and sections, and their table.

use std::cmp::Reverse;

use memlens_analysis::statics::Statics;
use memlens_model::{BinaryKind, Role, SectionId};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Hex, wording};
use crate::text::{Column, Style, Table, Text, count};

/// How many sections a summary gives a row of their own.
const MAX_MAIN_SECTIONS: usize = 10;

/// What a file asks to have in memory.
#[derive(Serialize, JsonSchema)]
pub(super) struct Memory<'a> {
    /// `executable`, `pie`, `library`, `kernel`, `object` or `kernel_module`.
    kind: &'static str,
    /// What the addresses count from.
    addresses: &'static str,
    /// The same as a sentence, and as what follows one address.
    #[serde(skip)]
    pub of_addresses: &'static str,
    #[serde(skip)]
    pub of_an_address: &'static str,
    segments: Vec<Segment>,
    pub sections: Vec<Section<'a>>,
    #[serde(skip)]
    pub binary_kind: BinaryKind,
}

/// A range that is loaded as one.
#[derive(Serialize, JsonSchema)]
struct Segment {
    address: Hex,
    load_address: Hex,
    permissions: String,
    memory_size: u64,
    file_offset: u64,
    file_size: u64,
}

/// A section of the file.
#[derive(Serialize, JsonSchema)]
pub(super) struct Section<'a> {
    pub name: &'a str,
    /// The member of an archive that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<&'a str>,
    address: Hex,
    /// Where its bytes are put at first, such as in flash, if not where they are used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_address: Option<Hex>,
    pub permissions: String,
    /// Whether the loader forbids writes once it has filled in addresses.
    pub sealed: bool,
    pub memory_size: u64,
    pub file_size: u64,
    /// Its index in `segments`.
    segment: Option<usize>,
    /// The bytes that functions cover.
    pub code_size: u64,
    /// The bytes that no static or function covers.
    pub unclaimed: u64,
    #[serde(skip)]
    pub role: Role,
    #[serde(skip)]
    pub is_main: bool,
}

impl<'a> Memory<'a> {
    pub fn new(statics: &'a Statics) -> Self {
        let binary = statics.binary;
        let segment = |segment: &memlens_model::Segment| Segment {
            address: Hex(segment.address.0),
            load_address: Hex(segment.load_address.0),
            permissions: segment.permissions.to_string(),
            memory_size: segment.memory_size,
            file_offset: segment.file_offset.0,
            file_size: segment.file_size,
        };
        let mut main = statics.main_sections();
        main.sort_by_key(|&id| Reverse(binary.section(id).size));
        main.truncate(MAX_MAIN_SECTIONS);
        let section = |(id, section): (SectionId, &'a memlens_model::Section)| Section {
            name: &section.name,
            member: section.member.as_deref(),
            address: Hex(if binary.kind.is_linked() { section.address.0 } else { 0 }),
            load_address: binary.load_address(id).map(|address| Hex(address.0)),
            permissions: section.permissions.to_string(),
            sealed: section.sealed,
            memory_size: section.size,
            file_size: section.file_size(),
            segment: section.segment,
            code_size: statics.code_size(id),
            unclaimed: statics.unclaimed(id),
            role: section.role,
            is_main: main.contains(&id),
        };
        let (addresses, of_addresses, of_an_address) = wording::addresses(binary);
        Self {
            kind: wording::kind(binary.kind).0,
            addresses,
            of_addresses,
            of_an_address,
            segments: binary.segments.iter().map(segment).collect(),
            sections: binary.each_section().map(section).collect(),
            binary_kind: binary.kind,
        }
    }

    pub fn section(&self, id: SectionId) -> &Section<'a> {
        &self.sections[id.0 as usize]
    }

    /// Writes each segment with its sections. Unless `all` is set, the minor sections are added up.
    pub fn write(&self, text: &mut Text, all: bool) {
        let mut table = self.table("");
        let mut sections: Vec<_> =
            self.sections.iter().filter(|section| all || section.memory_size > 0).collect();
        sections.sort_by_key(|section| section.segment.unwrap_or(usize::MAX));
        let mut rest = &sections[..];
        for (index, segment) in self.segments.iter().enumerate() {
            table.cell(Style::Title, "segment").cell(Style::Note, &segment.address.to_string());
            table.number(Style::Plain, segment.memory_size).number(Style::Plain, segment.file_size);
            table.cell(Style::Plain, &segment.permissions);
            let (inside, after) =
                rest.split_at(rest.partition_point(|section| section.segment == Some(index)));
            rest = after;
            if !all && !inside.iter().any(|section| section.is_main) {
                table.cell(Style::Note, &contents(inside)).end_row();
            } else {
                table.end_row();
                self.add_sections(&mut table, inside, "  ", all);
            }
        }
        self.add_sections(&mut table, rest, "", all);
        table.write(text, 0);
    }

    fn add_sections(&self, table: &mut Table, sections: &[&Section], indent: &str, all: bool) {
        let (mut shown, mut minor): (Vec<&Section>, Vec<_>) = sections.iter().partition(|s| all || s.is_main);
        if minor.len() == 1 {
            (shown, minor) = (sections.to_vec(), Vec::new());
        }
        for section in shown {
            self.add_section(table, section, indent);
        }
        // An object may have a section for each function and each static.
        let key = |section: &Section| if self.binary_kind.is_linked() { 0 } else { section.role as u8 };
        minor.sort_by_key(|section| key(section));
        for alike in minor.chunk_by(|a, b| key(a) == key(b)) {
            if let [only] = alike {
                self.add_section(table, only, indent);
                continue;
            }
            let sum = |size: fn(&Section) -> u64| alike.iter().map(|s| size(s)).fold(0, u64::saturating_add);
            table.cell(Style::Note, indent).append(&count(alike.len() as u64, "other")).cell(Style::Note, "");
            table.number(Style::Note, sum(|s| s.memory_size)).number(Style::Note, sum(|s| s.file_size));
            table.cell(Style::Note, "").cell(Style::Note, &contents(alike)).end_row();
        }
    }

    fn add_section(&self, table: &mut Table, section: &Section, indent: &str) {
        let address = if self.binary_kind.is_linked() { section.address.to_string() } else { String::new() };
        table.cell(Style::Plain, indent).append(section.name).cell(Style::Note, &address);
        table.number(Style::Plain, section.memory_size).number(Style::Plain, section.file_size);
        table.cell(Style::Plain, &section.permissions);
        let sealed = section.sealed.then(|| "read-only once loaded".to_owned());
        let copied = section.load_address.map(|address| format!("stored at {address}"));
        let holds = Some(wording::contents(section.role).to_owned()).filter(|holds| !holds.is_empty());
        let member = section.member.map(|member| format!("in {member}"));
        let notes: Vec<_> = [holds, sealed, copied, member].into_iter().flatten().collect();
        table.cell(Style::Note, &notes.join("; ")).end_row();
    }

    /// Writes just the `top` largest of the main sections, in file order.
    pub fn write_main(&self, text: &mut Text, top: usize) {
        let mut main: Vec<_> =
            self.sections.iter().enumerate().filter(|(_, section)| section.is_main).collect();
        main.sort_by_key(|(_, section)| Reverse(section.memory_size));
        main.truncate(top);
        main.sort_by_key(|(index, _)| *index);
        let mut table = self.table("Sections");
        main.into_iter().for_each(|(_, section)| self.add_section(&mut table, section, "  "));
        table.write(text, 0);
    }

    fn table(&self, title: &str) -> Table<'static> {
        use Column::{Left, Right};
        let mut table = Table::new(&[Left(48), Right, Right, Right, Left(6), Left(60)]);
        let address = if self.binary_kind.is_linked() { "address" } else { "" };
        table.cell(Style::Title, title).headings(&[address, "in memory", "in file", "access"]);
        table
    }
}

/// What the largest of some sections hold.
fn contents(sections: &[&Section]) -> String {
    let mut sections = sections.to_vec();
    sections.sort_by_key(|section| Reverse(section.memory_size));
    let mut kinds = Vec::new();
    for section in sections {
        let kind = if section.role == Role::Custom { section.name } else { wording::contents(section.role) };
        if kinds.len() == 3 && !kinds.contains(&kind) {
            return kinds.join(", ") + ", …";
        } else if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    kinds.join(", ")
}
