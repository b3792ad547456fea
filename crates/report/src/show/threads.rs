//! Threads, with their frames and registers.

use memlens_analysis::running::{FrameId, Moment, Slot, SlotKind};
use memlens_analysis::value::Aim;
use memlens_model::{Arch, RegisterNumber, RunAddress};
use schemars::JsonSchema;
use serde::Serialize;

use super::value::{Detail, Value};
use super::{Part, Request, wording};
use crate::Place;
use crate::common::is_zero;
use crate::frame::Kind;
use crate::text::Style;

/// Of a deep stack, so many frames are listed from each end.
const INNER_FRAMES: usize = 200;
const OUTER_FRAMES: usize = 20;

/// The number of `rflags`, and the bits of it that conditions test.
pub(crate) const FLAGS: RegisterNumber = RegisterNumber(49);
const FLAG_NAMES: [(u32, &str); 5] = [(0, "CF"), (2, "PF"), (6, "ZF"), (7, "SF"), (11, "OF")];

/// A thread.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct ThreadReport {
    pub id: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Innermost first.
    pub frames: Vec<FrameReport>,
    #[serde(skip_serializing_if = "is_zero")]
    pub frames_omitted: u64,
    /// Why the outermost call was not reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut: Option<String>,
    pub registers: Vec<RegisterReport>,
    /// Its copies of the program's own thread-locals.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub thread_locals: Vec<Value>,
    #[serde(skip)]
    pub in_focus: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct FrameReport {
    pub number: usize,
    pub function: Option<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub pc: String,
    /// The file name of its program or library.
    pub module: Option<String>,
    /// Whether its source is the user's.
    pub own: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    /// Whether the kernel made it to run a signal's handler.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub signal: bool,
    /// The canonical frame address.
    pub cfa: Option<String>,
    pub variables: Vec<Value>,
    /// The rest of its bytes, from the highest address down.
    pub slots: Vec<SlotReport>,
    /// The registers that point into it.
    #[serde(skip)]
    pub markers: Vec<(RunAddress, String)>,
    #[serde(skip)]
    pub is_open: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct SlotReport {
    pub kind: &'static str,
    /// Whether it holds what it should not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
    #[serde(flatten)]
    pub value: Value,
    #[serde(skip)]
    pub style: Style,
}

/// A register and its value.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct RegisterReport {
    pub name: String,
    pub value: String,
    /// What it points at, or its value in decimal.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub meaning: String,
    #[serde(skip)]
    pub is_vector: bool,
}

pub(super) fn report(moment: &Moment, request: &Request) -> Vec<ThreadReport> {
    let shown = (0..moment.snapshot.threads.len())
        .filter(|&index| !request.one_thread || index == request.focus.thread);
    let report = |index: usize| {
        let (thread, stack) = (&moment.snapshot.threads[index], moment.stack(index));
        let is_listed = |id: &FrameId| {
            request.all
                || *id == request.focus
                || id.frame < INNER_FRAMES
                || id.frame + OUTER_FRAMES >= stack.frames.len()
        };
        let frames = moment.frames(index).filter(is_listed).filter(|_| request.parts.contains(&Part::Stack));
        let frames: Vec<_> = frames.map(|id| frame(moment, id, request)).collect();
        let thread_locals = moment.thread_locals(index).into_iter().filter(|_| !frames.is_empty());
        ThreadReport {
            id: thread.id,
            name: thread.name.clone(),
            frames_omitted: if frames.is_empty() { 0 } else { (stack.frames.len() - frames.len()) as u64 },
            cut: stack.cut.as_ref().map(wording::cut),
            registers: registers(moment, index),
            thread_locals: thread_locals
                .map(|object| Value::named(moment, &object, request.detail()))
                .collect(),
            in_focus: index == request.focus.thread,
            frames,
        }
    };
    shown.map(report).collect()
}

fn frame(moment: &Moment, id: FrameId, request: &Request) -> FrameReport {
    let (frame, call, own) = (moment.frame(id), moment.activation(id), moment.is_own(id));
    let detail = request.detail();
    let is_chosen = id == request.focus && request.one_frame;
    let has_contents = own || request.all || is_chosen;
    let variables = if has_contents { moment.variables(id) } else { &[] };
    let slots = if has_contents && !frame.is_inlined { moment.slots(id).to_vec() } else { Vec::new() };
    let machine = moment.program.machine;
    let pointers =
        machine.frame_pointers.iter().chain([&machine.stack_pointer]).filter(|_| frame.activation == 0);
    let marker = |register: &memlens_isa::Register| {
        Some((
            call.registers.address(RegisterNumber(machine.dwarf_number(*register)?))?,
            machine.name(*register),
        ))
    };
    FrameReport {
        number: id.frame,
        function: frame.function.clone(),
        place: frame.line.clone().map(Place::from),
        pc: call.pc.to_string(),
        module: moment.module_at(call.place).map(|module| moment.module_name(&module.path).to_owned()),
        own,
        inlined: frame.is_inlined,
        signal: call.is_signal,
        cfa: call.cfa.map(|cfa| cfa.to_string()),
        variables: variables.iter().map(|variable| Value::named(moment, &variable.object, detail)).collect(),
        slots: join_nameless(&Vec::from_iter(&slots), request.all)
            .iter()
            .map(|each| slot(moment, each, detail))
            .collect(),
        markers: pointers.filter_map(marker).collect(),
        is_open: if request.one_frame {
            is_chosen
        } else {
            request.all || own && id.thread == request.focus.thread
        },
    }
}

/// Makes one slot of each long run of slots that hold no name's value.
pub(super) fn join_nameless(slots: &[&Slot], all: bool) -> Vec<Slot> {
    const MAX_APART: usize = 3;
    let is_nameless = |slot: &Slot| {
        matches!(
            slot.kind,
            SlotKind::Temporary
                | SlotKind::Unknown
                | SlotKind::Unused
                | SlotKind::Vacant(_)
                | SlotKind::Spare(_)
                | SlotKind::Outgoing
        )
    };
    let joins = |above: &&Slot, below: &&Slot| {
        !all && is_nameless(above)
            && is_nameless(below)
            && below.object.range().map(|range| range.end) == above.object.address()
    };
    let join = |run: &[&Slot]| match run {
        [.., lowest] if run.len() > MAX_APART => {
            let mut joined = Slot { kind: SlotKind::Unknown, ..Slot::clone(lowest) };
            (joined.object.path, joined.object.size) =
                ("(other slots)".into(), run.iter().map(|slot| slot.object.size).sum());
            vec![joined]
        }
        _ => run.iter().copied().cloned().collect(),
    };
    slots.chunk_by(joins).flat_map(join).collect()
}

pub(super) fn slot(moment: &Moment, Slot { kind, object }: &Slot, detail: Detail) -> SlotReport {
    let held = object.address().and_then(|address| moment.word(address));
    let (kind, damaged, value) = match kind {
        SlotKind::ReturnAddress => {
            match held.map(|held| moment.without_signature(held)).map(|held| (held, moment.is_code(held))) {
                Some((held, false)) => (Kind::ReturnAddress, true, format!("{held}, which is not code")),
                held => (
                    Kind::ReturnAddress,
                    false,
                    held.map_or_else(String::new, |(held, _)| return_target(moment, held)),
                ),
            }
        }
        SlotKind::Saved(_) => {
            (Kind::SavedRegister, false, held.map_or_else(String::new, |held| held.to_string()))
        }
        SlotKind::Canary(_) if moment.is_unwritten(object) => {
            (Kind::Canary, false, super::value::UNWRITTEN.into())
        }
        SlotKind::Canary(Some(true)) => (Kind::Canary, false, "intact".into()),
        SlotKind::Canary(Some(false)) => (Kind::Canary, true, "overwritten".into()),
        SlotKind::Canary(None) => (Kind::Canary, false, String::new()),
        SlotKind::Vacant(_) | SlotKind::Spare(_) | SlotKind::Unused => (Kind::Unused, false, String::new()),
        SlotKind::Temporary => (Kind::Temporary, false, String::new()),
        SlotKind::Outgoing => (Kind::Outgoing, false, String::new()),
        SlotKind::Dynamic => (Kind::Dynamic, false, String::new()),
        SlotKind::Unknown => (Kind::Unknown, false, String::new()),
    };
    let mut raw = Value::raw(moment, object, detail);
    (raw.name, raw.region, raw.value) = (Some(object.path.clone()), Some("stack"), value);
    let style = if damaged { Style::Warning } else { kind.style() };
    SlotReport { kind: kind.key(), damaged, value: raw, style }
}

/// The code that a return address leads to, and the line of the call before it.
pub(crate) fn return_target(moment: &Moment, address: RunAddress) -> String {
    let line = moment.file_at(address).and_then(|file| file.own_line(address.moved(-1)));
    let line = line.map_or_else(String::new, |line| format!(", {}", Place::from(line).short()));
    match moment.aim_at(address, None) {
        Some(Aim::Live(name) | Aim::Closed(name)) => name + &line,
        None => address.to_string(),
    }
}

/// What the bits in a register are likeliest to mean.
pub(crate) fn meaning(moment: &Moment, value: u64) -> String {
    let address = RunAddress(value);
    match moment.region_at(address).and_then(|_| moment.aim_at(address, None)) {
        Some(Aim::Live(name) | Aim::Closed(name)) if !name.starts_with("0x") => name,
        _ if moment.region_at(address).is_some() => moment.literal_at(address).unwrap_or_default(),
        _ if (10..1 << 31).contains(&value.cast_signed().unsigned_abs())
            || value.cast_signed() < 0 && value.cast_signed() > -10 =>
        {
            value.cast_signed().to_string()
        }
        _ => String::new(),
    }
}

/// The flags that are set.
pub(crate) fn flags(bits: u128) -> String {
    FLAG_NAMES
        .iter()
        .filter(|(bit, _)| bits >> bit & 1 == 1)
        .map(|(_, name)| *name)
        .collect::<Vec<_>>()
        .join(" ")
}

fn registers(moment: &Moment, index: usize) -> Vec<RegisterReport> {
    let (thread, machine) = (&moment.snapshot.threads[index], moment.program.machine);
    let report = |name: String, value: u128, meaning, is_vector| RegisterReport {
        name,
        value: format!("{value:#x}"),
        meaning,
        is_vector,
    };
    let is_x86 = moment.snapshot.target.arch == Arch::X86_64;
    let mut named: Vec<_> = thread
        .registers
        .iter()
        .filter_map(|(number, value)| Some((machine.register_of_dwarf(number.0)?, value)))
        .collect();
    named.sort_unstable();
    let pc = report(
        if is_x86 { "rip" } else { "pc" }.into(),
        thread.pc.0.into(),
        meaning(moment, thread.pc.0),
        false,
    );
    let others = named.into_iter().map(|(register, value)| match machine.vector.contains(register) {
        true => report(machine.part_name(register, 16), value, String::new(), true),
        false => report(machine.name(register), value, meaning(moment, value as u64), false),
    });
    let flags = thread
        .registers
        .get(FLAGS)
        .filter(|_| is_x86)
        .map(|bits| report("rflags".into(), bits, flags(bits), false));
    let mut all: Vec<_> = others.chain([pc]).chain(flags).collect();
    all.sort_by_key(|register| register.is_vector);
    all
}
