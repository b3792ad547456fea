//! A function as the page draws it: its source, its instructions and its frame.

use memlens_analysis::functions::{Listed, Reader};
use memlens_analysis::names::shorten;
use memlens_analysis::operands::{Namer, Operand, Subject};
use memlens_analysis::ownership::Owner;
use memlens_model::{Address, StaticPlace};
use serde::Serialize;

use super::arrows::Arrows;
use super::remarks::Topic;
use super::text::Heading;
use super::{Hex, Instruction, Listing, Listings, Remarks};
use crate::frame::wording::brief;
use crate::page::{Excerpt, Links};
use crate::text::{Text, hex_bytes};
use crate::{Place, frame};

/// Where an operand lies, as far as that is known before the program runs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Site {
    /// So many bytes from the CFA, before any index is added.
    Frame {
        offset: i64,
        is_indexed: bool,
    },
    Fixed(Address),
}

impl Site {
    pub fn of(namer: &Namer, operand: &Operand) -> Option<Self> {
        let flow = &namer.function().flow;
        if let Some(place) = flow.values().stack_origin(operand.address) {
            let offset =
                place.cfa_offset().unwrap_or_else(|| 0i64.saturating_sub_unsigned(flow.depth(place)));
            return Some(Self::Frame {
                offset,
                is_indexed: flow.values().stack_address(operand.address).is_none(),
            });
        }
        match &operand.subject {
            Subject::Place(place) if let Some(StaticPlace::Address(address)) = place.storage => Some(address),
            Subject::Constant(_) => flow.values().address(operand.address),
            _ => None,
        }
        .map(Self::Fixed)
    }
}

/// A function in the list.
#[derive(Serialize)]
pub struct Entry {
    key: String,
    name: String,
    brief: String,
    /// Where calls of it go.
    address: Hex,
    own: bool,
    /// The bytes of its code, and of its frame with the red zone.
    code: u64,
    frame: u64,
}

/// A function in full.
#[derive(Serialize)]
pub struct Sheet {
    origin: String,
    excerpt: Option<Excerpt>,
    frame: Option<frame::page::Sheet>,
    instructions: Vec<Row>,
}

/// One instruction.
#[derive(Serialize)]
struct Row {
    address: Hex,
    bytes: String,
    text: String,
    /// Its line in the function itself, which for inlined code is that of the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    /// What starts here: a part of the function, or inlined code.
    #[serde(skip_serializing_if = "String::is_empty")]
    caption: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inlined: bool,
    /// The lines of jumps that are beside it.
    #[serde(skip_serializing_if = "String::is_empty")]
    arrows: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    jumps: Vec<usize>,
    /// The address of the function that it calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    callee: Option<Hex>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    remarks: Vec<Remark>,
}

/// Words on one thing that an instruction touches.
#[derive(Default, Serialize)]
struct Remark {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    access: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// Its first byte from the CFA, and its size. With an index, the size is 0 and the byte is only near it.
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<(i64, u32)>,
    /// The key of the static that holds it.
    #[serde(rename = "static", skip_serializing_if = "Option::is_none")]
    fixed: Option<String>,
}

impl<'a> Listings<'_, 'a> {
    /// The entries and sheets of some functions, in their order.
    pub fn for_page(&self, batch: &[&Listed], links: &Links) -> Vec<(Entry, Sheet)> {
        let mut prepared = self.functions.collect(batch, |reader: &Reader<'_, 'a>, function| {
            let item = self.with_listing(reader, function, |listing, namer| {
                listing.for_page(namer, reader, function, links)
            })?;
            let place = batch.iter().position(|each| std::ptr::eq(*each, function));
            Some((place, item))
        });
        prepared.sort_by_key(|(place, _)| *place);
        prepared.into_iter().map(|(_, item)| item).collect()
    }
}

impl Listing<'_> {
    fn for_page<'a>(
        &self,
        namer: &Namer<'_, 'a>,
        reader: &Reader<'_, 'a>,
        listed: &Listed,
        links: &Links,
    ) -> (Entry, Sheet) {
        let (frame, has_debug_info) =
            (frame::page::Sheet::new(reader, listed, namer.function(), links), reader.types().is_some());
        let name = frame::title(&self.name, self.symbol.as_deref());
        let entry = Entry {
            key: name.clone(),
            brief: match name.rsplit_once(">::").filter(|_| name.starts_with('<')) {
                Some((implementation, method)) => format!("{}>::{method}", shorten(implementation)),
                None => brief(&name.replace("::<", "<")),
            },
            address: Hex(listed.code.start.0),
            name,
            own: self
                .declared
                .as_ref()
                .map_or(!has_debug_info, |place| Owner::of_file(&place.file) == Owner::Own),
            code: self.size,
            frame: frame.as_ref().map_or(0, |frame| frame.size.saturating_add(frame.red_zone)),
        };
        let instructions = self.rows(namer, links);
        let excerpt = self.declared.as_ref().zip(self.files.first()).map(|(place, file)| {
            let used = instructions.iter().filter_map(|row| row.line);
            Excerpt::of_function(file.path.clone(), &file.source, place.line, used)
        });
        let origin = self.declared.as_ref().map(Place::short).unwrap_or_default();
        (entry, Sheet { origin, excerpt, frame, instructions })
    }

    fn rows(&self, namer: &Namer, links: &Links) -> Vec<Row> {
        let (is_library, lines) = (self.libraries(), Arrows::new(self));
        let mut shown = Heading::default();
        let row = |(index, instruction): (usize, &Instruction)| {
            let heading = self.heading(instruction, &is_library).unwrap_or(shown);
            let is_new = std::mem::replace(&mut shown, heading) != heading;
            let caption = [instruction.part.map(str::to_owned), is_new.then(|| self.caption(heading))];
            let arrows = lines.margin(index, false).to_string();
            Row {
                address: instruction.address,
                bytes: hex_bytes(instruction.bytes),
                text: self.text_of(instruction).to_owned(),
                line: heading.own.filter(|(file, _)| *file == 0).map(|(_, line)| line),
                caption: caption
                    .into_iter()
                    .flatten()
                    .filter(|words| !words.is_empty())
                    .collect::<Vec<_>>()
                    .join(": "),
                inlined: heading.inner.is_some() || heading.library.is_some(),
                arrows,
                jumps: self.jumps_from(index),
                callee: instruction.call.as_ref().and_then(|call| call.address).map(|address| Hex(address.0)),
                remarks: remarks(instruction, &Remarks::new(namer, index, None), links),
            }
        };
        self.instructions.iter().enumerate().map(row).collect()
    }

    /// Where code comes from, if not from the function's own lines.
    fn caption(&self, heading: Heading) -> String {
        let mut text = Text::new(false);
        let call = heading.library.or(heading.inner.map(|(call, _)| call));
        if let Some(call) = call {
            text.plain("inlined ").plain(&brief(&self.inlined[call as usize].function));
        }
        let foreign = heading.own.filter(|(file, _)| *file != 0);
        if let Some(line) = heading.inner.and_then(|(_, line)| line).or(foreign) {
            self.write_line(text.plain(if call.is_some() { ", " } else { "" }), line, 0);
        }
        text.finish()
    }
}

fn remarks(instruction: &Instruction, all: &Remarks, links: &Links) -> Vec<Remark> {
    let (mut text, mut remarks) = (Text::new(false), Vec::new());
    all.write_each(instruction.call.as_deref(), &mut text, |text, topic| {
        text.end_line();
        remarks.push(match topic {
            Topic::Memory(memory) => Remark {
                text: String::new(),
                access: Some(memory.access),
                path: memory.path.clone(),
                frame: match memory.site {
                    Some(Site::Frame { offset, is_indexed }) => {
                        Some((offset, if is_indexed { 0 } else { memory.size.max(1) }))
                    }
                    _ => None,
                },
                fixed: match memory.site {
                    Some(Site::Fixed(address)) => links.static_at(address).map(str::to_owned),
                    _ => None,
                },
            },
            Topic::Register(path) => Remark { path: Some(path.to_owned()), ..Remark::default() },
            Topic::Other => Remark::default(),
        });
    });
    remarks
        .iter_mut()
        .zip(text.finish().lines().skip(1))
        .for_each(|(remark, line)| remark.text = line.into());
    remarks
}
