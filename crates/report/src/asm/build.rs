//! A function's listing, from what the namer knows of each instruction.

use memlens_analysis::demangle;
use memlens_analysis::functions::{CodeMap, Listed, Reader, Route};
use memlens_analysis::names::shorten_cpp;
use memlens_analysis::operands::{Callee, Namer};
use memlens_isa::{Control, Destination, Printer, Program, Syntax};
use memlens_model::{Address, Contents};

use super::{Call, Hex, Holder, Instruction, Listing, Listings, Memory, Origins};

impl Listing {
    pub fn new<'a>(options: &Listings<'_, 'a>, reader: &Reader<'_, 'a>, listed: &Listed) -> Option<Self> {
        let function = reader.analyse(listed)?;
        let namer = Namer::new(options.globals, reader, listed, &function);
        let mut origins = Origins::new(&namer, options.sources);
        let mut describer = Describer::new(&namer, options.syntax);
        let (heading, code) = (&function.heading, namer.code());
        let declared = heading.prototype.as_ref().and_then(|prototype| prototype.declared.clone());
        declared.as_ref().map(|line| origins.file(&line.file));
        let mut instructions: Vec<_> = (0..function.flow.instructions().len())
            .map(|index| describer.instruction(index, &mut origins))
            .collect();
        if let Some(syllabus) = options.syllabus {
            instructions.iter_mut().zip(syllabus.teach(&namer)).for_each(|(each, said)| each.teaching = said);
        }
        let section = code.memory.section_at(listed.code.start).filter(|_| !code.binary.kind.is_linked());
        Some(Self {
            name: heading.name.to_string(),
            symbol: heading.symbol.as_ref().map(|symbol| symbol.to_string()),
            address: shown(code, listed.code.start),
            section: section.map(|(_, section)| section.name.to_string()),
            size: function.flow.instructions().iter().map(|each| u64::from(each.length)).sum(),
            declared: declared.map(Into::into),
            files: origins.files,
            inlined: origins.inlined,
            instructions,
        })
    }
}

/// An address as people look it up: in an object, from the start of its section.
pub(crate) fn shown(code: &CodeMap, address: Address) -> Hex {
    let section = (!code.binary.kind.is_linked()).then(|| code.memory.section_at(address)).flatten();
    Hex(address.0 - section.map_or(0, |(_, section)| section.address.0))
}

/// Describes the instructions of one function.
pub(crate) struct Describer<'r, 'a> {
    namer: &'r Namer<'r, 'a>,
    printer: Printer,
}

impl<'r, 'a> Describer<'r, 'a> {
    pub fn new(namer: &'r Namer<'r, 'a>, syntax: Syntax) -> Self {
        let code = namer.code();
        Self { namer, printer: Printer::new(code.machine, code.binary.target.endian, syntax) }
    }

    pub fn address(&self, index: usize) -> Hex {
        shown(self.namer.code(), self.namer.function().flow.instructions()[index].address)
    }

    /// An instruction's text, with the address that it states for a destination.
    pub fn text(&mut self, index: usize) -> String {
        let instruction = self.namer.function().flow.instructions()[index];
        let mut placed = instruction;
        placed.address = Address(self.address(index).0);
        let mut text = String::with_capacity(40);
        self.printer.write(&placed, self.bytes(index), &mut text);
        text
    }

    /// An instruction's bytes as the file has them, before any relocation.
    fn bytes(&self, index: usize) -> &'r [u8] {
        let (code, instruction) = (self.namer.code(), &self.namer.function().flow.instructions()[index]);
        let bytes = match code.memory.section_at(instruction.address) {
            Some((_, section)) if let Contents::Stored(bytes) = section.contents => {
                bytes.get((instruction.address.0 - section.address.0) as usize..)
            }
            _ => Some(code.bytes_at(instruction.address)),
        };
        bytes.and_then(|bytes| bytes.get(..instruction.length.into())).unwrap_or_default()
    }

    fn instruction(&mut self, index: usize, origins: &mut Origins) -> Instruction {
        let (namer, code) = (self.namer, self.namer.code());
        let flow = &namer.function().flow;
        let instruction = &flow.instructions()[index];
        let mut text = self.text(index);
        let (mut jumps, mut call) = (Vec::new(), None);
        if instruction.control != Control::Next {
            let callee = namer.callee(index);
            let stated = match instruction.control {
                Control::Branch(_, address)
                | Control::Jump(Destination::Direct(address))
                | Control::Call(Destination::Direct(address)) => Some(address),
                _ => None,
            };
            let name = callee.as_ref().and_then(name_of);
            let destination = stated.and_then(|address| match &name {
                None if code.binary.kind.is_linked() => None,
                None => Some(format!("{:#x}", shown(code, address).0)),
                Some(name) => Some(if name.contains("std::") { shorten_cpp(name) } else { name.clone() }),
            });
            let is_in_text =
                destination.is_some_and(|destination| replace_destination(&mut text, &destination));
            jumps
                .extend(stated.filter(|_| callee.is_none()).and_then(|address| flow.instruction_at(address)));
            jumps.extend(flow.cases(index));
            call = callee.map(|Callee { route, pointer, is_tail, address, .. }| {
                let through = match route {
                    Route::Direct => None,
                    Route::Stub => Some("plt"),
                    Route::Slot => Some("got"),
                };
                Box::new(Call { function: name, through, pointer, tail: is_tail, is_in_text, address })
            });
        }
        if call.as_ref().is_none_or(|call| call.function.is_none()) && jumps.is_empty() {
            name_routine(code, &mut text);
        }
        let (file, line) = origins.line(index).unzip();
        let holder = |holder: memlens_analysis::operands::Holder| Holder {
            register: flow.machine().part_name(holder.register, holder.size),
            path: holder.path,
            after: holder.is_result,
        };
        let relocations = code
            .relocations(instruction.address..instruction.end())
            .iter()
            .filter(|each| !each.symbol.is_empty());
        let is_apart = index > 0 && flow.instructions()[index - 1].end() != instruction.address
            || index == 0 && instruction.address != namer.function().heading.ranges[0].start;
        Instruction {
            address: self.address(index),
            bytes: self.bytes(index).into(),
            text,
            file,
            line,
            inlined: origins.call(index),
            memory: namer
                .operands(index)
                .into_iter()
                .map(|operand| Memory::new(namer, index, operand))
                .collect(),
            registers: namer.holders(index).into_iter().map(holder).collect(),
            call,
            jumps,
            relocations: relocations.map(|each| demangle(&each.symbol).into_owned()).collect(),
            teaching: None,
            part: is_apart.then(|| self.part_name(instruction.address).into()),
        }
    }

    fn part_name(&self, start: Address) -> &'static str {
        if start == self.namer.function().heading.ranges[0].start { "entry" } else { "cold part" }
    }
}

fn name_of(callee: &Callee) -> Option<String> {
    let name = callee.name.as_ref()?;
    Some(if callee.offset == 0 { name.clone() } else { format!("{name}+{:#x}", callee.offset) })
}

/// Puts something else for the address that a jump's or a call's text ends with, if it ends with one.
fn replace_destination(text: &mut String, destination: &str) -> bool {
    let start = text.rfind(' ').map_or(0, |space| space + 1);
    let is_number = text[start..].starts_with(|first: char| first.is_ascii_digit())
        && !text.ends_with(')')
        && !text.starts_with("jalr");
    if is_number {
        text.replace_range(start.., destination);
    }
    is_number
}

/// Names the routine that x86 code calls or jumps to in place of an instruction, such as a return thunk.
fn name_routine(code: &CodeMap, text: &mut String) {
    let stated = text
        .strip_prefix("call 0x")
        .or_else(|| text.strip_prefix("jmp 0x"))
        .filter(|_| code.binary.kind.is_linked());
    let named = stated.and_then(|digits| code.name(Address(u64::from_str_radix(digits, 16).ok()?)));
    if let Some(named) = named.filter(|named| named.offset == 0) {
        replace_destination(text, &demangle(named.symbol));
    }
}
