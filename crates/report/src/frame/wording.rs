//! What frames and their slots are called and said to be.

use std::fmt;

use memlens_analysis::flow::Guard;
use memlens_analysis::frame::{self, Content, Frame, Home, Temporary, Unused};
use memlens_analysis::functions::Analysed;
use memlens_isa::Program;
use memlens_model::Language;
use serde::{Serialize, Serializer};

use super::{Kind, Operand, Slot};
use crate::Input;
use crate::text::{count, list};

pub const NO_DEBUG_INFO: &str = "There is no debug info, so no variable has a name; compile with -g.";

/// Each place that a variable without a slot may have: its name in JSON, and its heading in text.
pub const HOMES: [(&str, &str); 8] = [
    ("register", "In registers"),
    ("pointer", "Reached through a pointer"),
    ("static", "Static, so not on the stack"),
    ("constant", "Constant, so stored nowhere"),
    ("computed", "Computed from other values"),
    ("empty", "Of no size"),
    ("optimised_out", "Optimised out"),
    ("unknown", "At an unknown place"),
];

/// The types, without their arguments, whose values keep their contents elsewhere, and what is said of them.
const HANDLES: [(&[&str], &str); 2] = [
    (&["alloc::vec::Vec", "std::vector"], "a handle: its elements are on the heap"),
    (&["alloc::string::String"], "a handle: its text is on the heap"),
];

pub fn no_functions(input: &Input) -> String {
    let advice = if input.command.is_some() {
        ": a compiler leaves out inline and static ones that nothing calls"
    } else {
        ""
    };
    format!("{} has no function with code{advice}.", input.name)
}

pub fn home(home: Home) -> &'static str {
    let index = match home {
        Home::Registers(_) => 0,
        Home::Pointed => 1,
        Home::Static => 2,
        Home::Constant => 3,
        Home::Computed => 4,
        Home::Empty => 5,
        Home::OptimisedOut => 6,
        Home::Unknown => 7,
    };
    HOMES[index].0
}

/// The note for a container itself: not for a type declared in it, a pointer to it or an array of it.
pub fn handle(ty: &str) -> Option<&'static str> {
    let bare = without_arguments(ty);
    let bare = bare.trim_start_matches("const ");
    HANDLES.iter().find(|(names, _)| names.contains(&bare)).map(|(_, note)| *note)
}

fn without_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let is_outside = |letter: &char| {
        let was_outside = depth == 0;
        depth = (depth + usize::from(*letter == '<')).saturating_sub(usize::from(*letter == '>'));
        was_outside && depth == 0
    };
    name.replace("->", "").chars().filter(is_outside).collect()
}

/// The last two parts of a function's name, without any template arguments: `Vec::push`.
pub fn brief(function: &str) -> String {
    let (path, operator) = function.split_at(function.rfind("operator").unwrap_or(function.len()));
    let bare = without_arguments(path);
    // rustc only numbers the `impl` of a trait.
    let parts: Vec<_> = bare.split("::").filter(|part| !part.starts_with("{impl#")).collect();
    parts[parts.len().saturating_sub(2)..].join("::") + operator
}

/// What is worth saying of a slot's content. `pointee` names the variable that a temporary points at.
pub fn content(slot: &frame::Slot, function: &Analysed, pointee: Option<&str>) -> String {
    let machine = function.flow.machine();
    let is_variadic = function.heading.prototype.as_ref().is_some_and(|prototype| prototype.variadic);
    let name = |register| match machine.vector.contains(register) {
        true => machine.part_name(register, slot.size as u32),
        false => machine.name(register),
    };
    match slot.content {
        Content::Variable(stay) if !stay.is_sized => {
            "this many bytes at most: its type is only declared".into()
        }
        Content::Variable(stay) if !stay.registers.is_empty() => {
            let names: Vec<_> = stay.registers.iter().map(|register| machine.name(register)).collect();
            format!("also in {}", names.join(", "))
        }
        Content::Canary(Guard::Based(base, offset)) if machine.link_register.is_none() => {
            format!("copied from {}:{offset:#x}", machine.name(base))
        }
        Content::Canary(Guard::Based(base, offset)) => {
            format!("copied from {}{offset:+}", machine.name(base))
        }
        Content::Canary(Guard::Global(guard))
            if function.around.name_at(guard).is_some_and(|name| name.ends_with(b"cookie")) =>
        {
            "made from __security_cookie".into()
        }
        Content::Canary(Guard::Global(_)) => "copied from __stack_chk_guard".into(),
        Content::Temporary(Temporary::Pointer(_)) => {
            format!("the address of {}", pointee.unwrap_or("a variable"))
        }
        Content::Temporary(Temporary::Argument(register)) if is_variadic => {
            format!("the argument in {}, saved as for va_arg", name(register))
        }
        Content::Temporary(Temporary::Argument(register)) => {
            format!("a copy of the argument in {}", name(register))
        }
        Content::Temporary(Temporary::Incoming) => "an argument".into(),
        Content::Temporary(Temporary::Spill) => "written and read back".into(),
        Content::Temporary(Temporary::NeverRead) => "written, never read".into(),
        Content::Temporary(Temporary::Object) => "perhaps a part of something larger".into(),
        Content::HomeSpace => "home space, for a callee's register arguments".into(),
        Content::Outgoing => "arguments for a call".into(),
        Content::Dynamic(Some(_)) => "from here down; its length is chosen at run time".into(),
        Content::Dynamic(None) => "from here down, such as what alloca hands out".into(),
        Content::Unused(Unused::Pushed(register)) => {
            format!("pushing {} only reserves it", machine.name(register))
        }
        Content::Unused(Unused::Realigning) => "at most; realigning skips it".into(),
        Content::Unknown { address_taken: true } => "its address is taken".into(),
        Content::Unknown { address_taken: false } => "a pointer may reach it".into(),
        Content::Variable(_)
        | Content::ReturnAddress
        | Content::Saved(_)
        | Content::Unused(Unused::Untouched) => String::new(),
    }
}

/// Sentences about a frame as a whole.
pub fn notes(frame: &Frame, function: &Analysed, has_debug_info: bool) -> Vec<String> {
    let machine = function.flow.machine();
    let stack_pointer = || machine.name(machine.stack_pointer);
    let mut notes = Vec::new();
    if has_debug_info && function.body.is_none() {
        notes.push("No debug info describes this function.".into());
    }
    if frame.slots.iter().any(|slot| (0..machine.home_space.into()).contains(&slot.offset)) {
        let size = machine.home_space;
        notes.push(format!("The {size} bytes above the return address are home space: the caller leaves them to this function."));
    }
    let is_rust =
        function.heading.prototype.as_ref().is_some_and(|own| own.producer.language == Language::Rust);
    let is_unread = |slot: &frame::Slot| {
        slot.content == Content::Temporary(Temporary::NeverRead) && slot.offset < -(frame.size as i64)
    };
    if is_rust && frame.slots.iter().any(is_unread) {
        notes.push("rustc's debug info leaves out a variable that nothing follows in its block.".into());
    }
    if let Some(link) = machine
        .link_register
        .filter(|_| frame.slots.iter().all(|slot| slot.content != Content::ReturnAddress))
    {
        notes.push(format!("The return address is not stored: it comes in {}.", machine.name(link)));
    }
    let reused: Vec<_> = frame.fillers.iter().map(|register| machine.name(*register)).collect();
    if !reused.is_empty() {
        let bytes = count(reused.len() as u64 * u64::from(machine.word), "byte");
        notes.push(format!(
            "Pushing {} only reserves {bytes}; the value that is pushed does not matter.",
            list(&reused, "and")
        ));
    }
    if frame.upper_bound {
        notes.push("The code does not show whether a callee pops its arguments, so the size is the most that it can be.".into());
    }
    if let Some(realignment) = frame.realignment {
        notes.push(format!(
            "{} is rounded down to a multiple of {}, so the size is the most that it can be.",
            stack_pointer(),
            realignment.alignment
        ));
    }
    notes
}

impl Slot {
    /// What a row or a ranking calls it.
    pub fn label(&self) -> std::borrow::Cow<'_, str> {
        match (self.kind, &self.name) {
            (Kind::Variable | Kind::Dynamic, Some(name)) => name.into(),
            (Kind::Variable, None) if self.parameter => "(unnamed parameter)".into(),
            (Kind::Variable, None) => "(unnamed variable)".into(),
            (Kind::ReturnAddress, _) => "return address".into(),
            (Kind::SavedRegister, _) => {
                ["saved ", self.register.as_deref().unwrap_or_default()].concat().into()
            }
            (Kind::Canary, _) => "canary".into(),
            (Kind::Temporary, _) => "(temporary)".into(),
            (Kind::Outgoing, _) => "(outgoing)".into(),
            (Kind::Dynamic, None) => "(dynamic)".into(),
            (Kind::Unused, _) => "(unused)".into(),
            (Kind::Unknown, _) => "(unknown)".into(),
        }
    }
}

impl Operand {
    /// The place some bytes further up, with an offset of at least `digits` digits if it is hexadecimal.
    pub fn plus(&self, bytes: u64, digits: usize) -> String {
        let offset = self.offset.saturating_add_unsigned(bytes);
        let (register, sign, distance) =
            (&self.register, if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
        match self.hexadecimal {
            true => format!("{register}{sign}0x{distance:0digits$x}"),
            false => format!("{register}{sign}{distance}"),
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plus(0, 1))
    }
}

impl Serialize for Operand {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
