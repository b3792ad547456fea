//! From a function's frame to its report.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use memlens_analysis::Types;
use memlens_analysis::flow::StackBase;
use memlens_analysis::frame::{self, Content, Frame, Home, Temporary};
use memlens_analysis::functions::{Analysed, Listed, Reader};
use memlens_model::{Arch, Function, FunctionId, Variable};

use super::{Array, Elsewhere, FrameReport, Kind, Neighbour, Operand, Pointer, Slot, wording};
use crate::layout::{self, Builder};

/// How many levels of members a variable has in its report, unless more are asked for.
const DEFAULT_DEPTH: usize = 4;

/// How much a report holds.
#[derive(Clone, Copy)]
pub struct Detail {
    pub depth: Option<usize>,
    /// Whether to list the variables of inlined functions that have no slot. They outnumber all others.
    pub inlined_outsiders: bool,
}

struct Describer<'r, 'a> {
    function: &'r Analysed<'r, 'a>,
    frame: &'r Frame,
    described: Option<(&'r Function<'a>, &'r Types<'a>)>,
    detail: Detail,
    /// The names of the frame's pointers.
    registers: Vec<Arc<str>>,
    hexadecimal: bool,
    callees: HashMap<FunctionId, Option<Arc<str>>>,
}

impl FrameReport {
    /// The report of a function's frame. A mere part of a function has none.
    pub fn new(reader: &Reader, listed: &Listed, detail: Detail) -> Option<Self> {
        Self::of(reader, listed, &reader.analyse_whole(listed)?, detail)
    }

    /// Like [`new`](Self::new), for a function that has been read already.
    pub(super) fn of<'a>(
        reader: &Reader<'_, 'a>,
        listed: &Listed,
        function: &Analysed<'_, 'a>,
        detail: Detail,
    ) -> Option<Self> {
        if function.is_fragment() {
            return None;
        }
        let frame = Frame::of(reader, function);
        let (binary, machine) = (reader.functions.code.binary, function.flow.machine());
        let mut describer = Describer {
            function,
            frame: &frame,
            described: function.body.as_ref().zip(reader.types()),
            detail,
            registers: frame.pointers.iter().map(|pointer| machine.name(pointer.register).into()).collect(),
            hexadecimal: matches!(binary.target.arch, Arch::X86_64 | Arch::I386),
            callees: HashMap::default(),
        };
        let mut slots: Vec<_> = frame.slots.iter().map(|slot| describer.slot(slot)).collect();
        slots.sort_by_key(|slot| {
            (Reverse(slot.cfa_offset), slot.size == 0, slot.size, slot.inlined.is_some())
        });
        // A function that is inlined twice may use one slot both times.
        slots.dedup_by(|next, kept| {
            next.inlined.is_some()
                && (&next.inlined, &next.name, next.cfa_offset, next.size)
                    == (&kept.inlined, &kept.name, kept.cfa_offset, kept.size)
        });
        mark_shared(&mut slots);
        let (elsewhere, omitted) = describer.elsewhere();
        let heading = &function.heading;
        let pointer = |(pointer, name): (&frame::Pointer, &Arc<str>)| Pointer {
            register: name.to_string(),
            cfa_offset: pointer.offset,
        };
        Some(Self {
            function: heading.name.to_string(),
            symbol: heading.symbol.as_ref().map(|symbol| symbol.to_string()),
            address: binary.kind.is_linked().then(|| listed.code.start.to_string()),
            declared: heading
                .prototype
                .as_ref()
                .and_then(|prototype| prototype.declared.clone())
                .map(Into::into),
            member: reader.functions.code.member_at(listed.code.start),
            size: frame.size,
            upper_bound: frame.upper_bound,
            dynamic: frame.dynamic,
            red_zone: frame.red_zone,
            realigned_to: frame.realignment.map(|realignment| realignment.alignment),
            pointers: frame.pointers.iter().zip(&describer.registers).map(pointer).collect(),
            slots,
            elsewhere,
            arrays: describer.arrays(),
            notes: wording::notes(&frame, function, reader.types().is_some()),
            omitted,
            language: heading
                .prototype
                .as_ref()
                .map(|prototype| prototype.producer.language)
                .unwrap_or_default(),
        })
    }
}

impl<'r, 'a> Describer<'r, 'a> {
    fn slot(&mut self, slot: &frame::Slot) -> Slot {
        let machine = self.function.flow.machine();
        let kind = Kind::of(slot.content);
        let variable = match slot.content {
            Content::Variable(stay) => Some(stay.variable),
            Content::Dynamic(variable) => variable,
            _ => None,
        };
        let variable =
            variable.zip(self.described).map(|(index, (body, types))| (&body.variables[index], types));
        let part_offset = slot.stay().and_then(|stay| stay.part);
        let members = |(variable, types): (&Variable, &Types)| {
            let depth = self.detail.depth.unwrap_or(DEFAULT_DEPTH).checked_sub(1)?;
            Builder::new(types, variable.ty, layout::Detail { depth, inherited: false }).members()
        };
        let pointee = match (slot.content, self.described) {
            (Content::Temporary(Temporary::Pointer(index)), Some((body, _))) => {
                body.variables[index].name.as_deref()
            }
            _ => None,
        };
        Slot {
            kind,
            name: variable.and_then(|(variable, _)| variable.name.as_deref().map(str::to_owned)),
            cfa_offset: slot.offset,
            size: slot.size,
            place: self.operand(slot),
            ty: variable.map(|(variable, types)| types.spell(variable.ty)),
            register: if let Content::Saved(register) = slot.content {
                Some(machine.name(register))
            } else {
                None
            },
            part_offset,
            members: variable.filter(|_| kind == Kind::Variable && part_offset.is_none()).and_then(members),
            inlined: variable.and_then(|(variable, _)| self.inlined(variable)),
            declared: variable.and_then(|(variable, _)| variable.declared.clone()).map(Into::into),
            parameter: variable.is_some_and(|(variable, _)| variable.parameter),
            shared: false,
            realigned: slot.base != StackBase::Cfa,
            note: wording::content(slot, self.function, pointee),
        }
    }

    fn operand(&self, slot: &frame::Slot) -> Operand {
        let mut pointers = self.frame.pointers.iter().zip(&self.registers);
        let (register, origin) = match pointers.find(|(pointer, _)| pointer.base == slot.base) {
            Some((pointer, name)) => (Arc::clone(name), pointer.offset),
            None => ("cfa".into(), 0),
        };
        Operand { register, offset: slot.offset - origin, hexadecimal: self.hexadecimal }
    }

    fn callee(&self, variable: &Variable) -> Option<FunctionId> {
        self.described?.0.outwards(variable.scope).find_map(|(_, scope)| Some(scope.inlined.as_ref()?.callee))
    }

    /// The name of the inlined function that declares a variable.
    fn inlined(&mut self, variable: &Variable) -> Option<Arc<str>> {
        let (callee, (_, types)) = (self.callee(variable)?, self.described?);
        self.callees
            .entry(callee)
            .or_insert_with(|| types.reader().function_name(callee).map(Into::into))
            .clone()
    }

    /// The variables that have no slot, and how many more were left out.
    fn elsewhere(&mut self) -> (Vec<Elsewhere>, u64) {
        let (mut listed, mut omitted) = (Vec::new(), 0);
        let Some((body, types)) = self.described else { return (listed, omitted) };
        let machine = self.function.flow.machine();
        for outsider in &self.frame.outsiders {
            let variable = &body.variables[outsider.variable];
            // `__func__` and its like.
            let is_made_up = variable.artificial && !variable.parameter;
            let Some(name) = variable.name.as_ref().filter(|_| !is_made_up) else { continue };
            if !self.detail.inlined_outsiders && self.callee(variable).is_some() {
                omitted += 1;
                continue;
            }
            listed.push(Elsewhere {
                name: name.to_string(),
                ty: types.spell(variable.ty),
                location: wording::home(outsider.home),
                registers: match outsider.home {
                    Home::Registers(registers) => {
                        registers.iter().map(|register| machine.name(register)).collect()
                    }
                    _ => Vec::new(),
                },
                inlined: self.inlined(variable),
            });
        }
        (listed, omitted)
    }

    fn arrays(&self) -> Vec<Array> {
        let neighbour = |(path, distance)| Neighbour { path, distance };
        let describe = |array: frame::Array| Array {
            path: array.path,
            cfa_offset: array.offset,
            size: array.size,
            above: array.above.map(neighbour),
            below: array.below.map(neighbour),
            canary: array.canary,
            return_address: array.return_address,
        };
        let arrays = self.described.map(|(body, types)| self.frame.arrays(body, types));
        let mut arrays: Vec<_> = arrays.into_iter().flatten().map(describe).collect();
        arrays.dedup_by(|next, kept| (&next.path, next.cfa_offset) == (&kept.path, kept.cfa_offset));
        arrays
    }
}

/// Marks the variables that overlap another. The slots are in falling order.
fn mark_shared(slots: &mut [Slot]) {
    let end = |slot: &Slot| slot.cfa_offset.saturating_add_unsigned(slot.size);
    // Of the variables so far, the one that reaches highest.
    let mut reaching: Option<&mut Slot> = None;
    for slot in slots.iter_mut().rev().filter(|slot| slot.kind == Kind::Variable) {
        if let Some(lower) = reaching.as_mut().filter(|lower| end(lower) > slot.cfa_offset) {
            (lower.shared, slot.shared) = (true, true);
        }
        if reaching.as_ref().is_none_or(|lower| end(lower) < end(slot)) {
            reaching = Some(slot);
        }
    }
}
