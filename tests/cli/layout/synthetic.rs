//! A program whose DWARF is written by hand, for what no compiler at hand would write.

use std::fmt::Write;

use crate::support::Scratch;

pub const ARRAY: u16 = 0x01;
pub const PARAMETER: u16 = 0x05;
pub const BLOCK: u16 = 0x0b;
pub const MEMBER: u16 = 0x0d;
pub const POINTER: u16 = 0x0f;
pub const STRING: u16 = 0x12;
pub const STRUCT: u16 = 0x13;
pub const FUNCTION_TYPE: u16 = 0x15;
pub const TYPEDEF: u16 = 0x16;
pub const UNION: u16 = 0x17;
pub const VARIANT: u16 = 0x19;
pub const BASE: u16 = 0x1c;
pub const INLINED: u16 = 0x1d;
pub const SUBRANGE: u16 = 0x21;
pub const CATCH: u16 = 0x25;
pub const CONST: u16 = 0x26;
pub const TYPE_ARGUMENT: u16 = 0x2f;
pub const TRY: u16 = 0x32;
pub const VARIANT_PART: u16 = 0x33;
pub const VARIABLE: u16 = 0x34;
pub const NAMESPACE: u16 = 0x39;
pub const IMPORT: u16 = 0x3d;
pub const ATOMIC: u16 = 0x47;
const UNIT: u16 = 0x11;
const PARTIAL_UNIT: u16 = 0x3c;
const SCALAR: u16 = 0x24;
pub const FUNCTION: u16 = 0x2e;

/// An attribute's code, its form, and its value as assembly.
#[derive(Clone)]
pub struct Attribute(u16, u8, String);

pub fn number(code: u16, value: i64) -> Attribute {
    Attribute(code, 0x0d, format!(".sleb128 {value}"))
}

pub fn reference(code: u16, label: &str) -> Attribute {
    Attribute(code, 0x13, format!(".long .L{label} - .Lunit"))
}

/// A reference to an entry of any unit.
pub fn far_reference(code: u16, label: &str) -> Attribute {
    Attribute(code, 0x10, format!(".long .L{label}"))
}

pub fn expression(code: u16, operations: &str) -> Attribute {
    Attribute(code, 0x0a, format!(".byte 2f - 1f; 1: {operations}; 2:"))
}

/// A location that is a list of DWARF 5, with these entries.
pub fn location_list(entries: &str) -> Attribute {
    let list = format!(".pushsection .debug_loclists; 1: {entries}; .byte 0; .popsection");
    Attribute(0x02, 0x17, format!("{list}; .long 1b"))
}

/// An attribute of any form.
pub fn raw(code: u16, form: u8, value: &str) -> Attribute {
    Attribute(code, form, value.into())
}

fn text(code: u16, text: &str) -> Attribute {
    Attribute(code, 0x08, format!(".asciz \"{text}\""))
}

pub fn name(name: &str) -> Attribute {
    text(0x03, name)
}

pub fn size(bytes: i64) -> Attribute {
    number(0x0b, bytes)
}

pub fn at(offset: i64) -> Attribute {
    number(0x38, offset)
}

pub fn of(label: &str) -> Attribute {
    reference(0x49, label)
}

pub fn all_code() -> [Attribute; 2] {
    [Attribute(0x11, 0x01, ".quad main".into()), Attribute(0x12, 0x01, ".quad .Lend".into())]
}

/// A unit that is being written. It starts with an `int` that has the label `int`.
#[derive(Default)]
pub struct Unit {
    abbreviations: Vec<String>,
    entries: String,
    is_version_5: bool,
    partial_units: Vec<String>,
}

impl Unit {
    /// In the language with a DWARF code.
    pub fn new(language: i64, producer: &str) -> Self {
        let mut unit = Self::default();
        let lines = Attribute(0x10, 0x17, ".long .Llines".into());
        let [low, high] = all_code();
        unit.open(UNIT, &[name("odd.c"), number(0x13, language), text(0x25, producer), low, high, lines]);
        unit.label("int").add(SCALAR, &[name("int"), size(4), number(0x3e, 5)]);
        unit
    }

    pub fn cpp() -> Self {
        Self::new(4, "GNU C++17")
    }

    /// Makes it a unit of DWARF 5, not 4.
    pub fn version_5(&mut self) -> &mut Self {
        self.is_version_5 = true;
        self
    }

    /// Adds a partial unit with a label, which comes after this one.
    pub fn partial(&mut self, label: &str, body: impl FnOnce(&mut Self)) -> &mut Self {
        let own = std::mem::take(&mut self.entries);
        body(self.label(label).open(PARTIAL_UNIT, &[Attribute(0x10, 0x17, ".long .Llines".into())]));
        self.close();
        self.partial_units.push(std::mem::replace(&mut self.entries, own));
        self
    }

    /// Labels the next entry.
    pub fn label(&mut self, label: &str) -> &mut Self {
        writeln!(self.entries, ".L{label}:").unwrap();
        self
    }

    pub fn add(&mut self, tag: u16, attributes: &[Attribute]) -> &mut Self {
        self.entry(tag, false, attributes)
    }

    /// Adds an entry whose children follow.
    pub fn open(&mut self, tag: u16, attributes: &[Attribute]) -> &mut Self {
        self.entry(tag, true, attributes)
    }

    pub fn close(&mut self) -> &mut Self {
        self.entries += ".byte 0\n";
        self
    }

    fn entry(&mut self, tag: u16, has_children: bool, attributes: &[Attribute]) -> &mut Self {
        // What has no file counts as the compiler's own.
        let declared =
            matches!(tag, STRUCT | UNION | FUNCTION | VARIABLE).then(|| [number(0x3a, 1), number(0x3b, 1)]);
        let attributes = Vec::from_iter(attributes.iter().chain(declared.iter().flatten()));
        let forms = attributes.iter().map(|Attribute(code, form, _)| format!("{code}, {form}, "));
        let shape = format!("{tag}, {}, {}0, 0", u8::from(has_children), String::from_iter(forms));
        let index = self.abbreviations.iter().position(|known| *known == shape).unwrap_or_else(|| {
            self.abbreviations.push(shape);
            self.abbreviations.len() - 1
        });
        writeln!(self.entries, ".uleb128 {}", index + 1).unwrap();
        attributes.iter().for_each(|Attribute(.., value)| writeln!(self.entries, "{value}").unwrap());
        self
    }

    /// Links `out`. Its struct `top`, static `v` and local `l` hold the type labelled `t`, and `body` adds to `main`.
    pub fn link(&mut self, body: impl FnOnce(&mut Self)) -> Scratch {
        self.open(STRUCT, &[name("top"), size(4)]).add(MEMBER, &[name("m"), of("t"), at(0)]).close();
        self.add(VARIABLE, &[name("v"), of("t"), expression(0x02, ".byte 0x03; .quad v")]);
        let [low, high] = all_code();
        self.label("main").open(FUNCTION, &[name("main"), low, high, expression(0x40, ".byte 0x9c")]);
        self.add(VARIABLE, &[name("l"), of("t"), expression(0x02, ".byte 0x91, 0x70")]);
        body(self);
        self.close().close();
        let abbreviations =
            (1..).zip(&self.abbreviations).map(|(code, shape)| format!(".uleb128 {code}, {shape}\n"));
        let header = match self.is_version_5 {
            true => ".short 5; .byte 1, 8; .long .Labbreviations",
            false => ".short 4; .long .Labbreviations; .byte 8",
        };
        let partial =
            |entries| format!(".long 9f - 8f; 8: .short 4; .long .Labbreviations; .byte 8; {entries} 9:\n");
        let source = format!(
            ".file 1 \"odd.c\"; .text; .globl main; .type main, @function
            main: .cfi_startproc; .loc 1 1
            movl v(%rip), %eax; movl %eax, -8(%rsp); xorl %eax, %eax; ret; .cfi_endproc
            .Lend: .size main, . - main
            .data; .type v, @object; v: .long 7; .size v, 4
            .section .note.GNU-stack
            .section .debug_line; .Llines:
            .section .debug_abbrev
            .Labbreviations: {} .byte 0
            .section .debug_info
            .Lunit: .long .Llast - .Lunit - 4; {header}
            {} .Llast:\n{}",
            String::from_iter(abbreviations),
            self.entries,
            String::from_iter(self.partial_units.iter().map(partial))
        );
        let scratch = Scratch::with("odd.s", source);
        scratch.sh("gcc odd.s -o out");
        scratch
    }
}
