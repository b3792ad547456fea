//! What is said beside an instruction: the memory that it touches, and the variables in its registers.

use memlens_analysis::demangle;
use memlens_analysis::operands::Namer;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Call, Memory};
use crate::explain::Teaching;
use crate::text::{Style, Text};

pub(super) struct Remarks {
    pub memory: Vec<Memory>,
    pub registers: Vec<Holder>,
    /// In an object, the symbols whose addresses the linker will put into it.
    pub relocations: Vec<String>,
}

/// A register that holds a variable.
#[derive(Serialize, JsonSchema)]
pub(super) struct Holder {
    register: String,
    path: String,
    /// Whether that is so after the instruction, and not before it.
    after: bool,
}

/// What a remark on an instruction is about.
pub(super) enum Topic<'i> {
    Memory(&'i Memory),
    /// A register that holds this path.
    Register(&'i str),
    Other,
}

impl Remarks {
    pub fn new(namer: &Namer, index: usize, teaching: Option<&Teaching>) -> Self {
        let flow = &namer.function().flow;
        let instruction = &flow.instructions()[index];
        let mut remarks = Self { memory: Vec::new(), registers: Vec::new(), relocations: Vec::new() };
        let add = |operand| {
            remarks.memory.reserve_exact(1);
            remarks.memory.push(Memory::new(namer, index, operand));
        };
        match teaching {
            Some(teaching) => teaching.operands().iter().cloned().for_each(add),
            None => namer.each_operand(index, add),
        }
        for holder in namer.holders(index) {
            let register = flow.machine().part_name(holder.register, holder.size);
            remarks.registers.push(Holder { register, path: holder.path, after: holder.is_result });
        }
        let relocations = namer.code().relocations(instruction.address..instruction.end());
        let symbols = relocations.iter().map(|each| &each.symbol).filter(|symbol| !symbol.is_empty());
        remarks.relocations.extend(symbols.map(|symbol| demangle(symbol).into_owned()));
        remarks
    }

    /// Writes them on the line, `gap` spaces on.
    pub fn write(&self, call: Option<&Call>, text: &mut Text, gap: usize) {
        let mut gap = Some(gap);
        self.write_each(call, text, |text, _| match gap.take() {
            Some(gap) => _ = text.pad(gap),
            None => _ = text.add_printable(Style::Note, "; "),
        });
    }

    /// Calls `next` before each remark.
    pub fn write_each<'s>(
        &'s self,
        call: Option<&Call>,
        text: &mut Text,
        mut next: impl FnMut(&mut Text, Topic<'s>),
    ) {
        let callee = call.and_then(|call| call.function.as_ref());
        let mut is_told = callee.is_some();
        for memory in
            self.memory.iter().filter(|memory| memory.is_told() && !(memory.is_got() && callee.is_some()))
        {
            next(text, Topic::Memory(memory));
            memory.write(text);
            is_told = true;
        }
        if let Some(call) = call {
            let pointer = call
                .pointer
                .as_ref()
                .filter(|pointer| !self.memory.iter().any(|memory| memory.tells(pointer)));
            let name = call.function.as_ref().filter(|_| !call.is_in_text).or(pointer);
            let route = call.through.map(|through| match through {
                "plt" => "through the PLT",
                "iat" => "through the IAT",
                _ => "through the GOT",
            });
            let words: Vec<_> = name
                .map(String::as_str)
                .into_iter()
                .chain(route)
                .chain((call.tail && callee.is_some()).then_some("tail call"))
                .collect();
            if !words.is_empty() {
                next(text, Topic::Other);
                text.add(if name.is_some() { Style::Plain } else { Style::Note }, &words.join(", "));
            }
        }
        for symbol in self.relocations.iter().take(usize::from(!is_told)) {
            next(text, Topic::Other);
            text.add_printable(Style::Note, "relocated to ").plain(symbol);
        }
        let is_news = |holder: &&Holder| {
            holder.after || !self.memory.iter().any(|memory: &Memory| memory.tells(&holder.path))
        };
        for holder in self.registers.iter().filter(is_news) {
            next(text, Topic::Register(&holder.path));
            text.add_printable(Style::Note, &holder.register)
                .add_printable(Style::Note, if holder.after { " is now " } else { " is " })
                .plain(&holder.path);
        }
    }
}
