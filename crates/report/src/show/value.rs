//! One object as a report has it: its place, its bytes, its meaning, its members and what it points at.

use memlens_analysis::running::{Absence, Answer, Area, Holder, Moment, Object, Pointer, Storage};
use memlens_analysis::value::{Aim, HandleKind};
use memlens_model::RunAddress;
use schemars::JsonSchema;
use serde::Serialize;

use super::wording;
use crate::text::{count, grouped};

/// What a variable reads as before its first write.
pub(super) const UNWRITTEN: &str = "(not yet written)";

/// How much is said of an object.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Detail {
    /// The length of its text.
    pub text: usize,
    bytes: u64,
    /// How many members and elements are listed, at all depths together.
    parts: usize,
    pointers: usize,
    /// Whether what each plain pointer points at is named apart from the text, which can take a block's type.
    pub(super) names_targets: bool,
    /// Whether there are notes on spare capacity and on stale pointers, which take a search.
    has_notes: bool,
    /// Whether a struct whose members are listed has a text of its own too.
    spells_structs: bool,
}

impl Detail {
    const BRIEF: Self = Self {
        text: 64,
        bytes: 256,
        parts: 8,
        pointers: 64,
        has_notes: true,
        spells_structs: true,
        names_targets: true,
    };

    /// For a row of the page.
    pub const DRAWN: Self = Self {
        bytes: 32,
        parts: 16,
        pointers: 32,
        has_notes: false,
        names_targets: false,
        spells_structs: false,
        ..Self::BRIEF
    };

    /// For one line among many.
    pub fn brief(all: bool) -> Self {
        if all {
            Self { text: 400, bytes: 1024, parts: 64, pointers: 256, ..Self::BRIEF }
        } else {
            Self::BRIEF
        }
    }

    /// For an object that was asked for.
    pub fn full(all: bool) -> Self {
        match all {
            true => Self { text: 1 << 16, bytes: 1 << 20, parts: 1 << 16, pointers: 1 << 16, ..Self::BRIEF },
            false => Self { text: 200, bytes: 4096, parts: 96, pointers: 256, ..Self::BRIEF },
        }
    }
}

/// A variable, a block, a slot, or a part of one.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Value {
    /// What it is called in its scope or its record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    /// The way to it, for the answer to a query.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) path: Option<String>,
    #[serde(rename = "type")]
    pub(super) ty: Option<String>,
    pub(super) address: Option<String>,
    /// `text`, `rodata`, `data`, `bss`, `tls`, `heap`, `stack` or `mapping`.
    pub(super) region: Option<&'static str>,
    /// For a member, its first byte in the outermost value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) offset: Option<u64>,
    pub(super) size: u64,
    /// For a bitfield, the bits before it in its first byte, and its width.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bits: Option<(u64, u64)>,
    /// As text, with integers in decimal.
    pub(super) value: String,
    /// What qualifies that, such as that it lies past a vector's length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) note: Option<String>,
    /// Its first bytes, in hex; `??` is a byte that is unknown.
    pub(super) bytes: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) state: Option<State>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) registers: Vec<String>,
    /// What holds it, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) explanation: Option<String>,
    /// The pointers and handles in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) pointers: Vec<Arrow>,
    /// Its members and its padding, or its elements, by offset; absent if there are too many.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) members: Vec<Value>,
    /// For a handle that was asked for, what it leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Box<Value>>,
    #[serde(skip)]
    pub(super) start: Option<RunAddress>,
    #[serde(skip)]
    pub(super) form: Form,
}

/// Why a value is no ordinary one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Unwritten,
    Unused,
    OptimisedOut,
    Unknown,
    Padding,
    /// It is beyond the length of the vector or the string that owns its block.
    Spare,
    /// The query names nothing.
    NoMatch,
}

/// How a value is best laid out as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Form {
    /// Its text says it all.
    #[default]
    Whole,

    /// Its members say more than its text does.
    Struct,
    /// It is a row of bytes.
    Bytes,
}

/// A pointer in a value.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Arrow {
    /// The pointer's own path and address.
    pub from: String,
    pub at: Option<String>,
    /// The address that it holds.
    pub to: String,
    /// What is there, if it has a name.
    pub target: Option<String>,
    pub region: Option<&'static str>,
    /// Whether what it pointed at is gone, or nothing is there.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dangling: bool,
    /// For a string, a vector or a smart pointer, how much it holds and where.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
}

pub(crate) fn area_name(area: Area) -> &'static str {
    match area {
        Area::Text => "text",
        Area::Rodata => "rodata",
        Area::Data => "data",
        Area::Bss => "bss",
        Area::Heap => "heap",
        Area::Mapping => "mapping",
        Area::Tls => "tls",
        Area::Stack => "stack",
    }
}

pub(crate) fn hex(bytes: &[Option<u8>]) -> String {
    let digit = |half: u8| char::from(memlens_model::hex_digit(half.into()));
    bytes.iter().flat_map(|byte| byte.map_or(['?'; 2], |byte| [byte >> 4, byte & 15].map(digit))).collect()
}

/// A pointer's address, then what it points at, and the string or the constant that is there.
fn pointer_text(moment: &Moment, pointer: &Object, text: String) -> String {
    let target = moment
        .follow(pointer)
        .filter(|_| moment.pointed_type(pointer).is_some() && moment.handle(pointer).is_none());
    let Some((to, size)) =
        target.and_then(|target| Some((target.address().filter(|to| to.0 != 0)?, target.size)))
    else {
        return text;
    };
    let (name, text) = (target_name(moment, to, size), text.trim_start_matches('&'));
    match name.or_else(|| moment.site_without_block(to).area.map(|area| area_name(area).into())) {
        Some(name) if name.starts_with("0x") => name,
        Some(name) if name == text || text.starts_with("0x") => format!("{to} → {name}"),
        Some(name) => format!("{to} → {name}: {text}"),
        None => text.into(),
    }
}

fn target_name(moment: &Moment, address: RunAddress, size: u64) -> Option<String> {
    let (Aim::Live(name) | Aim::Closed(name)) =
        moment.aim_at(address, Some(size).filter(|&size| size > 0))?;
    Some(name.trim_start_matches('&').to_owned())
}

/// An object's text, or why it has none.
pub(crate) fn text(moment: &Moment, object: &Object, limit: usize) -> (String, Option<State>) {
    let (text, state) = match object.storage {
        Storage::Absent(Absence::OptimisedOut) => ("(optimised out)", State::OptimisedOut),
        Storage::Absent(Absence::Unused) => ("(never used, so it has no place)", State::Unused),
        Storage::Absent(Absence::NotAllocated) => ("(not yet allocated in this thread)", State::Unknown),
        _ if moment.is_unwritten(object) => (UNWRITTEN, State::Unwritten),
        _ => match moment
            .value(object, limit)
            .filter(|text| !text.chars().all(|each| matches!(each, '?' | ' ' | '…')))
        {
            Some(text) => return (pointer_text(moment, object, text), None),
            None if matches!(object.storage, Storage::Elsewhere { .. }) => {
                ("(optimised out)", State::OptimisedOut)
            }
            None => ("(unknown)", State::Unknown),
        },
    };
    (text.into(), Some(state))
}

/// That a pointer is older than the block that it points at, or how much of an object is within the length of the
/// vector that points at its block. The rest is still shown: a Rust vector that was moved from keeps an old length.
fn note(moment: &Moment, object: &Object) -> Option<(String, Option<State>)> {
    if let Some(former) = moment.former_target(object) {
        return Some((format!("set while {} was still there", former.name()), None));
    }
    let Pointer { holder, target, handle } = moment.owner_of_spare(object)?;
    match handle.and_then(|handle| handle.length) {
        Some(length) if object.count.is_some() && object.address() == target.address() => {
            Some((format!("{} has length {}", holder.path, grouped(length)), None))
        }
        _ => (object.address() >= target.range().map(|used| used.end))
            .then(|| (format!("past the length of {}", holder.path), Some(State::Spare))),
    }
}

impl Value {
    /// Its text and its note.
    pub(super) fn noted(&self) -> String {
        self.note.as_ref().map_or_else(|| self.value.clone(), |note| format!("{} ({note})", self.value))
    }

    /// Only the place and the bytes.
    pub(super) fn raw(moment: &Moment, object: &Object, detail: Detail) -> Self {
        let (ty, object) = (moment.type_name(object), &*object.stored());
        Self {
            ty,
            address: object.address().map(|address| address.to_string()),
            size: object.size,
            bits: object.bits,
            bytes: hex(&moment.bytes(object, detail.bytes)),
            registers: if let Storage::Elsewhere { registers, .. } = &object.storage {
                registers.clone()
            } else {
                Vec::new()
            },
            start: object.address(),
            ..Self::default()
        }
    }

    /// An object under its own name.
    pub(super) fn named(moment: &Moment, object: &Object, detail: Detail) -> Self {
        let area = object.stored().address().and_then(|address| moment.site_without_block(address).area);
        Self { region: area.map(area_name), ..Self::unplaced(moment, object, detail) }
    }

    /// The same without its region.
    pub(super) fn unplaced(moment: &Moment, object: &Object, detail: Detail) -> Self {
        let mut budget = detail.pointers;
        let pointers = moment.pointers(object, &mut budget);
        Self {
            name: Some(object.path.clone()),
            pointers: pointers.iter().filter_map(|pointer| Arrow::new(moment, pointer, detail)).collect(),
            ..Self::with_members(moment, object, (0, detail), &mut { detail.parts })
        }
    }

    /// What a query names, and what holds that.
    pub(crate) fn answer(moment: &Moment, answer: &Answer, detail: Detail) -> Self {
        let Answer { object, address, .. } = answer;
        let mut value = Self::named(moment, object, detail);
        value.explanation = match address.or(object.stored().address()) {
            Some(address) => Some(wording::explain_answer(moment, address, answer)),
            None => answer.namesake.as_ref().map(wording::namesake),
        };
        let handle = moment.handle(object).filter(|handle| handle.length != Some(0));
        let is_open = |data: &Object| {
            data.address().is_some_and(|at| !matches!(moment.aim_at(at, None), Some(Aim::Closed(_))))
        };
        let data = handle.and_then(|_| moment.follow(object)).filter(is_open);
        value.data = data.map(|data| Box::new(Self::named(moment, &data, detail)));
        Self { path: value.name.take(), ..value }
    }

    fn with_members(
        moment: &Moment,
        object: &Object,
        (offset, detail): (u64, Detail),
        budget: &mut usize,
    ) -> Self {
        let (elements, members) = (moment.elements(object), moment.members(object));
        let is_struct = !members.is_empty()
            && !moment.is_standard(object)
            && !moment.has_variants(object)
            && members.iter().all(|member| !member.is_alternative);
        let is_split = || {
            let listed = members.iter().filter(|member| member.object.size > 0).count();
            is_struct
                && elements.is_none()
                && (1..=*budget).contains(&listed)
                && !matches!(object.storage, Storage::Absent(_))
        };
        let (value, state) = match detail.spells_structs || !is_split() {
            true => text(moment, object, detail.text),
            false => Default::default(),
        };
        let noted = (detail.has_notes && state.is_none()).then(|| note(moment, object)).flatten();
        let (note, state) = noted.map_or((None, state), |(note, state)| (Some(note), state));
        let mut whole = Self { value, note, state, ..Self::raw(moment, object, detail) };
        if state == Some(State::Spare) {
            return whole;
        }
        whole.form = match elements {
            _ if object.ty.is_none() => Form::Bytes,
            Some((_, count)) if count == object.size => Form::Bytes,
            _ if is_struct => Form::Struct,
            _ => Form::Whole,
        };
        let parts: Vec<_> = match elements.filter(|_| whole.form != Form::Bytes) {
            Some((_, count)) if count <= *budget as u64 => {
                let stride = object.size.checked_div(count).unwrap_or(0);
                (0..count)
                    .filter_map(|index| {
                        Some((format!("[{index}]"), index * stride, moment.element(object, index as i64)?))
                    })
                    .collect()
            }
            _ => members
                .into_iter()
                .filter(|member| member.object.size > 0)
                .map(|member| (member.name, member.offset, member.object))
                .collect(),
        };
        let Some(left) = budget
            .checked_sub(parts.len())
            .filter(|_| !parts.is_empty() && !matches!(object.storage, Storage::Absent(_)))
        else {
            return whole;
        };
        *budget = left;
        let inner = Detail { text: detail.text.min(64), bytes: detail.bytes.min(256), ..detail };
        let mut covered = 0;
        for (name, start, part) in parts {
            whole.members.extend(Self::padding(moment, object, (offset, covered..start), inner));
            covered = covered.max(start.saturating_add(part.size));
            let start = offset.saturating_add(start);
            whole.members.push(Self {
                name: Some(name),
                offset: Some(start),
                ..Self::with_members(moment, &part, (start, inner), budget)
            });
        }
        whole.members.extend(Self::padding(moment, object, (offset, covered..object.size), inner));
        whole
    }

    fn padding(
        moment: &Moment,
        record: &Object,
        (offset, gap): (u64, std::ops::Range<u64>),
        detail: Detail,
    ) -> Option<Self> {
        let object = Object::untyped(
            String::new(),
            record.address()?.plus(gap.start),
            gap.end.saturating_sub(gap.start),
        );
        (object.size > 0).then(|| Self {
            offset: Some(offset.saturating_add(gap.start)),
            state: Some(State::Padding),
            ..Self::raw(moment, &object, detail)
        })
    }
}

impl Arrow {
    fn new(moment: &Moment, Pointer { holder, target, handle }: &Pointer, detail: Detail) -> Option<Self> {
        let to = target.address()?;
        let site = moment.site_without_block(to);
        // An empty `Vec` holds an address that only has the right alignment.
        let is_placeholder = site.holder == Holder::Unmapped && handle.is_some() && target.size == 0;
        let size = if target.count.is_some() { 0 } else { target.size };
        let name =
            (detail.names_targets || handle.is_some()).then(|| target_name(moment, to, size)).flatten();
        let is_gone = |holder: &Holder| match *holder {
            Holder::Block(index) => moment.heap().is_some_and(|heap| heap.blocks[index].is_freed),
            _ => matches!(holder, Holder::Unmapped | Holder::BelowStack(_)),
        };
        let describe = |handle: &memlens_analysis::value::Handle| {
            let unit = if handle.is_text { "byte" } else { "element" };
            let amount = handle.length.map(|length| match handle.capacity {
                Some(capacity) => {
                    format!("{} with room for {}", count(length, unit), grouped(capacity))
                }
                None => count(length, unit),
            });
            let counts = handle
                .counts
                .filter(|counts| !is_gone(&moment.site_without_block(RunAddress(counts.address)).holder));
            let owners = counts.map(|counts| match counts.weak {
                0 => count(counts.strong, "owner"),
                weak => format!("{} and {} weak", count(counts.strong, "owner"), grouped(weak)),
            });
            let is_inside =
                handle.kind == HandleKind::Buffer && holder.range().is_some_and(|own| own.contains(&to));
            let words: Vec<_> = amount
                .into_iter()
                .chain(owners)
                .chain(is_inside.then(|| "in the string itself".into()))
                .collect();
            words.join(", ")
        };
        (!is_placeholder).then(|| Self {
            from: holder.path.clone(),
            at: holder.address().map(|address| address.to_string()),
            to: to.to_string(),
            target: name,
            region: site.area.map(area_name),
            dangling: is_gone(&site.holder),
            handle: handle.as_ref().map(describe),
        })
    }
}
