//! Where a frame's variables are at this moment.

use std::cell::Cell;

use memlens_model::{
    Address, Anchor, Endian, FrameState, Function, Location, Memory, Piece, RegisterNumber, RunAddress,
    RunTimeLength, ScopeId, SourceLine, StaticPlace, TypeKind,
};

use super::{Absence, Activation, File, FrameId, Moment, Object, Routine, Storage, Typed};
use crate::flow::{Access, Flow, StackAddress, StackBase};
use crate::frame;
use crate::ownership::Owner;

/// The largest variable that is put together from pieces.
pub(super) const MAX_PIECED: u64 = 4096;

/// A parameter or a local variable that is in scope.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name, type and bytes.
    pub object: Object,
    /// Whether it is a parameter.
    pub is_parameter: bool,
    /// The scope that declares it.
    pub scope: ScopeId,
    /// The line that declares it.
    pub declared: Option<SourceLine>,
    /// Whether it has one place in its frame for all of its scope.
    pub is_fixed: bool,
}

/// One call, as locations refer to it.
struct Context<'c, 'm, 'a> {
    moment: &'c Moment<'m, 'a>,
    file: &'c File<'a>,
    body: &'c Function<'a>,
    flow: &'c Flow,
    layout: &'c frame::Frame,
    call: &'c Activation,
    thread: usize,
    /// Set while the frame base is worked out, which damage could make refer to itself.
    in_frame_base: Cell<bool>,
    /// Set once a location has led through a slot that the call has yet to write.
    met_stale_slot: Cell<bool>,
}

/// What one location comes to.
enum Found<'a> {
    At(RunAddress),
    Register(RegisterNumber, u128),
    Number(i128),
    Bytes(&'a [u8]),
}

impl Moment<'_, '_> {
    /// The variables that are in scope in a frame, in the order of their declarations.
    pub fn variables(&self, id: FrameId) -> &[Variable] {
        self.frame(id)
            .variables
            .get_or_init(|| self.for_frame(id, || self.locate_variables(id).unwrap_or_default()))
    }

    fn locate_variables(&self, id: FrameId) -> Option<Vec<Variable>> {
        let (innermost, call) = (self.frame(id).scope?, self.activation(id));
        let file = self.file_at(call.place)?;
        let (analysed, layout) = file.inside(file.routine(call.place)?)?;
        let body = analysed.body.as_ref()?;
        let mut scopes = Vec::new();
        for (id, scope) in body.outwards(innermost) {
            scopes.push(id);
            if scope.inlined.is_some() {
                break;
            }
        }
        if scopes == [ScopeId::OUTERMOST]
            && file.routine(call.place)?.is_at_rust_end(file.module.at_link_time(call.place))
            && frame::is_unoptimised(body)
        {
            scopes = last_scopes(body);
        }
        let context = Context {
            moment: self,
            file,
            body,
            flow: &analysed.flow,
            layout,
            call,
            thread: id.thread,
            in_frame_base: Cell::new(false),
            met_stale_slot: Cell::new(false),
        };
        let visible = (body.variables.iter().enumerate()).filter(|(_, variable)| {
            scopes.contains(&variable.scope) && variable.has_begun(context.address())
        });
        let homes = homes(file.routine(call.place)?, body, layout);
        let located = visible.filter_map(|(index, variable)| {
            let name = name_in_source(variable)?;
            let ty = file.typed(variable.ty)?;
            let mut object = self.object(name.to_string(), ty, None, RunAddress(0));
            // The frame base may be a register that the prologue has yet to set, or the epilogue has restored.
            let fixed = call.cfa.zip(homes[index]).map(|(cfa, offset)| cfa.moved(offset));
            object.storage =
                fixed.map_or_else(|| context.storage(&variable.pieces, object.size), Storage::Memory);
            if variable.pieces.is_empty() && keeps_all_in_frame(body, layout) {
                object.storage = Storage::Absent(Absence::Unused);
            }
            context.measure_array(ty, &mut object);
            let (is_parameter, scope, declared) =
                (variable.parameter, variable.scope, variable.declared.clone());
            Some(Variable { object, is_parameter, scope, declared, is_fixed: fixed.is_some() })
        });
        let mut variables: Vec<_> = located.collect();
        variables.sort_by_key(|variable| {
            (
                !variable.is_parameter,
                variable.declared.as_ref().map(|line| line.line).filter(|_| !variable.is_parameter),
            )
        });
        Some(variables)
    }

    /// What some bytes of the innermost frame are a part of, where its variable has yet to come into scope.
    /// rustc starts a variable's scope only once it has its value.
    pub fn future_variable(&self, address: RunAddress, size: u64) -> Option<Object> {
        let call = self.snapshot.threads.first().and_then(|_| self.stack(0).activations.first())?;
        let file = self.file_at(call.place)?;
        let (analysed, layout) = file.inside(file.routine(call.place)?)?;
        let body = analysed.body.as_ref()?;
        let variables = body.variables.iter().zip(homes(file.routine(call.place)?, body, layout));
        let mut holders = variables.filter_map(|(variable, home)| {
            let (start, ty) = (
                Some(call.cfa?.moved((*home)?)).filter(|start| *start <= address)?,
                file.typed(variable.ty)?,
            );
            let size = self.size_of(ty)?;
            address.offset_from(start).filter(|offset| *offset < size)?;
            variable.declared.as_ref().filter(|line| Owner::of_file(&line.file) == Owner::Own)?;
            Some(self.object(variable.name.as_deref()?.into(), ty, None, start))
        });
        let only = holders.next().filter(|_| holders.next().is_none())?;
        self.narrow(only, address, Some(size)).pop()
    }

    /// The name of a register.
    pub fn register_name(&self, number: RegisterNumber) -> Option<String> {
        let machine = self.program.machine;
        machine.register_of_dwarf(number.0).map(|register| machine.name(register))
    }
}

/// Whether the source has declared a variable by some line. Compilers do not say where a scope starts.
pub fn is_declared_by(line: Option<&SourceLine>, declared: Option<&SourceLine>, is_parameter: bool) -> bool {
    is_parameter || declared.zip(line).is_none_or(|(own, now)| own.file != now.file || own.line <= now.line)
}

/// Of what compilers make up, such as an array's length, people know only `this`, and what g++'s lambdas capture.
fn name_in_source<'v>(variable: &'v memlens_model::Variable) -> Option<&'v str> {
    let is_capture = |name: &str| {
        !variable.parameter
            && !name.starts_with("__")
            && !name.starts_with("_Coro_")
            && !name.contains(['.', '$'])
    };
    variable.name.as_deref().filter(|name| !variable.artificial || *name == "this" || is_capture(name))
}

/// The function's own scope, the last one in it, the last one in that, and so on.
///
/// rustc opens a scope for each `let`, and ends them all before the closing brace, where the variables are
/// dropped. The last variable of a function would otherwise never be seen.
fn last_scopes(body: &Function) -> Vec<ScopeId> {
    let line = |id: ScopeId| {
        body.variables
            .iter()
            .filter(|each| each.scope == id)
            .filter_map(|each| Some(each.declared.as_ref()?.line))
            .max()
    };
    let last_inside = |outer: &ScopeId| {
        let inside = (0..)
            .map(ScopeId)
            .zip(&body.scopes)
            .filter(|(_, scope)| scope.parent == Some(*outer) && scope.inlined.is_none());
        inside.map(|(id, _)| id).max_by_key(|id| line(*id))
    };
    std::iter::successors(Some(ScopeId::OUTERMOST), last_inside).collect()
}

/// Whether a function has a frame pointer and no variable anywhere but in memory, as only unoptimised code does.
fn keeps_all_in_frame(body: &Function, layout: &frame::Frame) -> bool {
    let mut pieces = body.variables.iter().flat_map(|variable| &variable.pieces);
    frame::is_unoptimised(body)
        && !layout.pointers.is_empty()
        && pieces.all(|piece| piece.during.is_none() && !matches!(piece.location, Location::Register(_)))
}

fn homes<'r>(routine: &'r Routine, body: &Function, layout: &frame::Frame) -> &'r [Option<i64>] {
    routine.homes.get_or_init(|| {
        let mut homes = vec![None; body.variables.len()];
        for slot in layout.slots.iter().filter(|slot| slot.base == StackBase::Cfa) {
            let stay = slot.stay().filter(|stay| stay.throughout && stay.part.is_none());
            if let Some(home) = stay.and_then(|stay| homes.get_mut(stay.variable)) {
                home.get_or_insert(slot.offset);
            }
        }
        homes
    })
}

impl<'a> Context<'_, '_, 'a> {
    fn address(&self) -> Address {
        self.file.module.at_link_time(self.call.place)
    }

    fn storage(&self, pieces: &[Piece<'a>], size: u64) -> Storage {
        let present: Vec<_> = pieces.iter().filter(|piece| piece.holds_at(self.address())).collect();
        self.met_stale_slot.set(false);
        let found: Vec<_> =
            present.iter().filter_map(|piece| Some((*piece, self.find(piece.location)?))).collect();
        match &found[..] {
            // A place that is stated once for a whole scope holds only once the code has prepared it.
            _ if self.met_stale_slot.get() && present.iter().any(|piece| piece.during.is_none()) => {
                Storage::Absent(Absence::Unknown)
            }
            [] if present.iter().any(|piece| matches!(piece.location, Location::Static(_))) => {
                Storage::Absent(Absence::Unknown)
            }
            [] => Storage::Absent(Absence::OptimisedOut),
            [(piece, Found::At(address)), ..]
                if piece.bit_offset == 0 && piece.bit_size.is_none_or(|bits| bits / 8 >= size) =>
            {
                Storage::Memory(*address)
            }
            _ if size > MAX_PIECED => Storage::Absent(Absence::Unknown),
            _ => self.assemble(&found, size as usize),
        }
    }

    fn assemble(&self, found: &[(&Piece, Found)], size: usize) -> Storage {
        let (mut bytes, mut registers) = (vec![None; size], Vec::new());
        let endian: Endian = self.moment.snapshot.target.endian;
        for (piece, found) in found.iter().filter(|(piece, _)| piece.bit_offset % 8 == 0) {
            let length = piece.bit_size.map_or(size, |bits| (bits / 8).min(size as u64) as usize);
            let own = match found {
                Found::At(address) => {
                    let mut own = vec![0; length];
                    if self.moment.read(address.0, &mut own) { own } else { Vec::new() }
                }
                Found::Register(number, value) => {
                    registers
                        .extend(self.moment.register_name(*number).filter(|name| !registers.contains(name)));
                    endian.bytes(*value, length)
                }
                Found::Number(number) => endian.bytes(number.cast_unsigned(), length),
                Found::Bytes(own) => own[..length.min(own.len())].to_vec(),
            };
            bytes
                .iter_mut()
                .skip((piece.bit_offset / 8) as usize)
                .zip(own)
                .for_each(|(to, byte)| *to = Some(byte));
        }
        Storage::Elsewhere { bytes: bytes.into(), registers }
    }

    fn find(&self, location: Location<'a>) -> Option<Found<'a>> {
        let anchored = |anchor, offset| Some(RunAddress(self.anchor(anchor)?).moved(offset));
        let number = |address: RunAddress| Found::Number(address.0.into());
        Some(match location {
            Location::Register(register) => Found::Register(register, self.call.registers.get(register)?),
            Location::Memory(anchor, offset) => {
                self.met_stale_slot
                    .update(|is_stale| is_stale || anchor != Anchor::Cfa && !self.is_frame_ready());
                Found::At(anchored(anchor, offset)?)
            }
            Location::Indirect(anchor, offset, then) => {
                let slot = anchored(anchor, offset)?;
                self.note_read(slot);
                Found::At(self.moment.word(slot)?.moved(then))
            }
            Location::Static(place) => Found::At(RunAddress(self.place(place)?)),
            Location::Constant(constant) => Found::Number(constant.into()),
            Location::Bytes(bytes) => Found::Bytes(bytes),
            Location::AddressOf(address) => number(self.file.module.at_run_time(address)),
            Location::Value(anchor, offset) => number(anchored(anchor, offset)?),
            Location::EntryValue(..) => return None,
            Location::Expression { code, in_memory, unit } => {
                let bits = self.file.reader.types()?.reader().evaluate(unit?, code, self)?;
                if in_memory { Found::At(RunAddress(bits as u64)) } else { Found::Number(bits.cast_signed()) }
            }
        })
    }

    fn note_read(&self, address: RunAddress) {
        if !self.is_frame_ready() || self.is_yet_to_be_stored(address) {
            self.met_stale_slot.set(true);
        }
    }

    /// Whether slots are where the debug info says, which in a prologue or an epilogue they may not be.
    fn is_frame_ready(&self) -> bool {
        if self.layout.realignment.is_some() && self.file.is_in_prologue(self.call.place) {
            return false;
        }
        let [Piece { location: Location::Register(number), .. }] = self.body.frame_base[..] else {
            return true;
        };
        let machine = self.flow.machine();
        // Optimised code pushes arguments, so its stack pointer is seldom at its lowest.
        let base = (machine.register_of_dwarf(number.0))
            .filter(|base| *base != machine.stack_pointer || frame::is_unoptimised(self.body));
        let mut pointers = self.layout.pointers.iter();
        let pointer = pointers.find(|each| Some(each.register) == base && each.base == StackBase::Cfa);
        let wanted = pointer.zip(self.call.cfa).map(|(pointer, cfa)| cfa.moved(pointer.offset));
        wanted.is_none_or(|wanted| self.call.registers.address(number) == Some(wanted))
    }

    /// Whether an address is in the call's frame, and the first instruction that stores there is still to come.
    fn is_yet_to_be_stored(&self, address: RunAddress) -> bool {
        let Some(depth) = self.call.cfa.and_then(|cfa| cfa.offset_from(address)) else { return false };
        if depth == 0 || depth > self.layout.size.saturating_add(self.layout.red_zone) {
            return false;
        }
        let covers = |access: &Access| {
            let start = self.flow.values().stack_address(access.address).and_then(StackAddress::cfa_offset);
            let within = start.map(|start| depth.wrapping_neg().wrapping_sub(start.cast_unsigned()));
            access.stored.is_some() && within.is_some_and(|within| within < access.size.into())
        };
        let mut instructions = self.flow.instructions().iter().enumerate();
        let first = instructions.find(|(index, _)| self.flow.accesses(*index).iter().any(covers));
        first.is_some_and(|(_, store)| self.address() < store.end())
    }

    /// Gives an array whose length was chosen at run time that length.
    fn measure_array(&self, ty: Typed, object: &mut Object) -> Option<()> {
        let types = self.moment.program.types(ty);
        let (array, peeled) = types.peel(ty.id);
        let TypeKind::Array { element, count, .. } = peeled.kind else { return None };
        let stride = types.size(element)?;
        if count.is_some() && stride > 0 {
            return None;
        }
        let (pieces, extra) = match types.reader().run_time_length(array)? {
            RunTimeLength::Count(pieces) => (pieces, 0),
            RunTimeLength::LastIndex(pieces) => (pieces, 1),
        };
        let word = self.moment.word_size();
        let length = Object {
            storage: self.storage(&pieces, word),
            ..Object::untyped(String::new(), RunAddress(0), word)
        };
        let count = self.moment.bits_of(&length).map(|stated| stated.wrapping_add(extra));
        // Before its declaration has run, its place and its length are whatever the stack held.
        let fits = |count: &u64| {
            let end = object.address().and_then(|start| start.0.checked_add(count.checked_mul(stride)?));
            stride > 0
                && object.address() >= self.call.stack_pointer
                && end.is_some_and(|end| Some(RunAddress(end)) <= self.call.cfa)
        };
        match count.filter(fits) {
            Some(count) => {
                (object.ty, object.count, object.size) =
                    (Some(ty.sibling(element)), Some(count), count * stride)
            }
            None => object.storage = Storage::Absent(Absence::Unknown),
        }
        Some(())
    }
}

impl Memory for Context<'_, '_, '_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.note_read(RunAddress(address));
        self.moment.read(address, buffer)
    }
}

impl FrameState for Context<'_, '_, '_> {
    fn anchor(&self, anchor: Anchor) -> Option<u64> {
        match anchor {
            Anchor::Register(register) => self.call.registers.address(register).map(|address| address.0),
            Anchor::Cfa => self.call.cfa.map(|cfa| cfa.0),
            Anchor::Aligned => None,
            Anchor::FrameBase if self.in_frame_base.replace(true) => None,
            Anchor::FrameBase => {
                let piece = self.body.frame_base.iter().find(|piece| piece.holds_at(self.address()));
                let found = piece.and_then(|piece| self.find(piece.location));
                self.in_frame_base.set(false);
                match found? {
                    Found::At(address) => Some(address.0),
                    Found::Register(_, value) => Some(value as u64),
                    Found::Number(number) => Some(number as u64),
                    Found::Bytes(_) => None,
                }
            }
        }
    }

    fn register(&self, register: RegisterNumber) -> Option<u128> {
        self.call.registers.get(register)
    }

    fn place(&self, place: StaticPlace) -> Option<u64> {
        match place {
            StaticPlace::Address(address) => Some(self.file.module.at_run_time(address).0),
            StaticPlace::ThreadLocal(offset) => {
                Some(self.moment.thread_block(self.file, self.thread).ok()?.plus(offset).0)
            }
        }
    }
}
