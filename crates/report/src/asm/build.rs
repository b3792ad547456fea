//! A function's listing, from what the namer knows of each instruction.

use std::borrow::Cow;
use std::cell::RefCell;

use memlens_analysis::demangle;
use memlens_analysis::functions::{CodeMap, Listed, Reader, Route};
use memlens_analysis::names::shorten_cpp;
use memlens_analysis::operands::{Callee, Namer};
use memlens_isa::{Control, Destination, Printer, Program, Syntax};
use memlens_model::{Address, Contents, Platform};

use super::{Call, Hex, Instruction, Listing, Listings, Origins};

/// About how long an instruction's text is.
const USUAL_TEXT_LENGTH: usize = 24;

thread_local! {
    /// A printer is slow to make, and quicker for what it has printed before.
    static PRINTER: RefCell<Option<Printer>> = const { RefCell::new(None) };
}

impl<'r, 'a> Listings<'r, 'a> {
    /// Makes a function's listing, and gives it to `then` with what names its operands.
    pub(super) fn with_listing<T>(
        &self,
        reader: &Reader<'_, 'a>,
        listed: &Listed,
        then: impl FnOnce(Listing<'r>, &Namer<'_, 'a>) -> T,
    ) -> Option<T> {
        let function = reader.analyse(listed)?;
        let namer = Namer::new(self.globals, reader, listed, &function).with_sources(&self.sources);
        let mut origins = Origins::new(&namer, self.sources);
        let (heading, code, all) = (&function.heading, &self.functions.code, function.flow.instructions());
        let declared = heading.prototype.as_ref().and_then(|prototype| prototype.declared.clone());
        declared.as_ref().map(|line| origins.file(&line.file));
        let section = code.memory.section_at(listed.code.start).filter(|_| !code.binary.kind.is_linked());
        let mut listing = Listing {
            name: heading.name.to_string(),
            symbol: heading.symbol.as_ref().map(|symbol| symbol.to_string()),
            address: shown(code, listed.code.start),
            section: section.map(|(_, section)| section.name.to_string()),
            member: code.member_at(listed.code.start),
            size: all.iter().map(|each| u64::from(each.length)).sum(),
            declared: declared.map(Into::into),
            files: Vec::new(),
            inlined: Vec::new(),
            instructions: Vec::with_capacity(all.len()),
            texts: String::with_capacity(all.len() * USUAL_TEXT_LENGTH),
            jumps: Vec::new(),
            teachings: self.syllabus.map(|syllabus| syllabus.teach(&namer)).unwrap_or_default(),
        };
        let describer = Describer::new(&namer, self.syntax);
        for run in all.chunk_by(|a, b| a.end() == b.address) {
            let mut rest: &[u8] = &[];
            for instruction in run {
                if rest.len() < instruction.length.into() {
                    rest = stored_bytes(code, instruction.address);
                }
                let bytes = rest.split_off(..instruction.length.into()).unwrap_or_default();
                describer.add(bytes, &mut origins, &mut listing);
            }
        }
        (listing.files, listing.inlined) = (origins.files, origins.inlined);
        Some(then(listing, &namer))
    }
}

/// The bytes from an address on as the file has them, before any relocation.
fn stored_bytes<'c>(code: &'c CodeMap, address: Address) -> &'c [u8] {
    match code.memory.section_at(address) {
        Some((_, section)) if let Contents::Stored(bytes) = section.contents => {
            bytes.get((address.0 - section.address.0) as usize..).unwrap_or_default()
        }
        _ => code.bytes_at(address),
    }
}

/// An address as people look it up: in an object, from the start of its section.
pub(crate) fn shown(code: &CodeMap, address: Address) -> Hex {
    let section = (!code.binary.kind.is_linked()).then(|| code.memory.section_at(address)).flatten();
    Hex(address.0 - section.map_or(0, |(_, section)| section.address.0))
}

/// An instruction's text, with the address that it states for a destination.
pub(crate) fn instruction_text(
    code: &CodeMap,
    instruction: memlens_isa::Instruction,
    syntax: Syntax,
) -> String {
    let bytes = stored_bytes(code, instruction.address).get(..instruction.length.into());
    let mut text = String::new();
    print(code, (instruction, bytes.unwrap_or_default()), syntax, &mut text);
    text
}

fn print(
    code: &CodeMap,
    (mut placed, bytes): (memlens_isa::Instruction, &[u8]),
    syntax: Syntax,
    out: &mut String,
) {
    placed.address = Address(shown(code, placed.address).0);
    let (machine, endian) = (code.machine, code.binary.target.endian);
    PRINTER.with_borrow_mut(|printer| {
        printer.take_if(|printer| !printer.is_for(machine, endian, syntax));
        printer.get_or_insert_with(|| Printer::new(machine, endian, syntax)).write(&placed, bytes, out);
    });
}

/// Describes the instructions of one function.
pub(crate) struct Describer<'r, 'a> {
    namer: &'r Namer<'r, 'a>,
    syntax: Syntax,
}

impl<'r, 'a> Describer<'r, 'a> {
    pub fn new(namer: &'r Namer<'r, 'a>, syntax: Syntax) -> Self {
        Self { namer, syntax }
    }

    pub fn address(&self, index: usize) -> Hex {
        shown(self.namer.code(), self.namer.function().flow.instructions()[index].address)
    }

    /// An instruction's text, with the address that it states for a destination.
    pub fn text(&self, index: usize) -> String {
        instruction_text(self.namer.code(), self.namer.function().flow.instructions()[index], self.syntax)
    }

    /// Adds the next instruction to a listing.
    fn add<'l>(&self, bytes: &'l [u8], origins: &mut Origins, listing: &mut Listing<'l>) {
        let (namer, code, index) = (self.namer, self.namer.code(), listing.instructions.len());
        let flow = &namer.function().flow;
        let instruction = &flow.instructions()[index];
        let Listing { texts, jumps, .. } = listing;
        let (start, known_jumps, mut call) = (texts.len(), jumps.len(), None);
        print(code, (*instruction, bytes), self.syntax, texts);
        if instruction.control != Control::Next {
            let mut callee = namer.callee(index);
            let stated = match instruction.control {
                Control::Branch(_, address)
                | Control::Jump(Destination::Direct(address))
                | Control::Call(Destination::Direct(address)) => Some(address),
                _ => None,
            };
            let name = callee.as_mut().and_then(take_name);
            let destination = stated.and_then(|address| match &name {
                None if code.binary.kind.is_linked() => None,
                None => Some(format!("{:#x}", shown(code, address).0).into()),
                Some(name) => {
                    Some(if name.contains("std::") { shorten_cpp(name).into() } else { Cow::from(name) })
                }
            });
            let is_in_text =
                destination.is_some_and(|destination| replace_destination(texts, start, &destination));
            let target = stated.filter(|_| callee.is_none()).and_then(|address| flow.instruction_at(address));
            jumps.extend(target.iter().chain(flow.cases(index)).map(|to| (index, *to)));
            call = callee.map(|Callee { route, pointer, is_tail, address, .. }| {
                let through = match route {
                    Route::Direct => None,
                    Route::Stub => Some("plt"),
                    Route::Slot if namer.code().binary.target.platform == Platform::Windows => Some("iat"),
                    Route::Slot => Some("got"),
                };
                Box::new(Call { function: name, through, pointer, tail: is_tail, is_in_text, address })
            });
        }
        let is_unnamed =
            call.as_ref().is_none_or(|call| call.function.is_none()) && jumps.len() == known_jumps;
        let has_name = is_unnamed && name_routine(code, texts, start) || call.is_some();
        let (file, line) = origins.line(index).unzip();
        let is_apart = index > 0 && flow.instructions()[index - 1].end() != instruction.address
            || index == 0 && instruction.address != namer.function().heading.ranges[0].start;
        listing.instructions.push(Instruction {
            address: self.address(index),
            bytes,
            text: start..listing.texts.len(),
            has_name,
            file,
            line,
            inlined: origins.call(index),
            call,
            part: is_apart.then(|| self.part_name(instruction.address)),
        });
    }

    fn part_name(&self, start: Address) -> &'static str {
        if start == self.namer.function().heading.ranges[0].start { "entry" } else { "cold part" }
    }
}

fn take_name(callee: &mut Callee) -> Option<String> {
    let name = callee.name.take()?;
    Some(if callee.offset == 0 { name } else { format!("{name}+{:#x}", callee.offset) })
}

/// Puts something else for the address that a jump's or a call's text ends with, if it ends with one. The text
/// is the last of `texts`, and starts at `first`.
fn replace_destination(texts: &mut String, first: usize, destination: &str) -> bool {
    let text = &texts[first..];
    let start = text.rfind(' ').map_or(0, |space| space + 1);
    let is_number = text[start..].starts_with(|first: char| first.is_ascii_digit())
        && !text.ends_with(')')
        && !text.starts_with("jalr");
    if is_number {
        texts.truncate(first + start);
        texts.push_str(destination);
    }
    is_number
}

/// Names the routine that x86 code calls or jumps to in place of an instruction, such as a return thunk.
/// Says whether there is one.
fn name_routine(code: &CodeMap, texts: &mut String, first: usize) -> bool {
    let text = &texts[first..];
    let stated = text
        .strip_prefix("call 0x")
        .or_else(|| text.strip_prefix("jmp 0x"))
        .filter(|_| code.binary.kind.is_linked());
    let named = stated.and_then(|digits| code.name(Address(u64::from_str_radix(digits, 16).ok()?)));
    named.is_some_and(|named| named.offset == 0 && replace_destination(texts, first, &demangle(named.symbol)))
}
