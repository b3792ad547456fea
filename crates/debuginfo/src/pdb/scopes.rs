//! The inside of a function: one walk over its records for scopes and variables.
//!
//! A variable has either one record with a fixed place, or a record followed by ranges. When it optimises,
//! MSVC writes both, and the fixed place of a parameter is then a home slot that may never be used.

use foldhash::{HashMap, HashSet};
use memlens_image::codeview::{Definition, Record, text};
use memlens_model::{
    Anchor, Function, FunctionEntry, InlinedCall, Location, Piece, Scope, ScopeId, TypeKind, TypeReader,
    UnitId, Variable,
};

use super::functions::inlinee_id;
use super::inlines::{Site, Stretch, is_site};
use super::locations::{Frame, is_range, whole};
use super::reader::Reader;
use super::registers::{frame_register, register};
use super::unit::Contents;

pub const CONSTANT: u16 = 0x1107;
const FRAME: u16 = 0x1012;
const BLOCK: u16 = 0x1103;

/// How a record changes the depth of scopes.
pub fn nesting(kind: u16) -> isize {
    match kind {
        // Functions, thunks, blocks and separated code.
        0x110f | 0x1110 | 0x1146 | 0x1147 | 0x1102..=0x1104 | 0x1132 => 1,
        _ if is_site(kind) => 1,
        0x0006 | 0x114e | 0x114f => -1,
        _ => 0,
    }
}

/// The records inside the function at an offset, each with the number of scopes between it and the function.
pub fn body<'s>(
    contents: &Contents<'s>,
    offset: u32,
) -> impl Iterator<Item = (Record<'s>, usize)> + Clone + use<'s> {
    // A function that lacks its end stops at the next one.
    let own = contents
        .symbols_from(offset)
        .skip(1)
        .take_while(|record| !matches!(record.kind, 0x110f | 0x1110 | 0x1146 | 0x1147));
    own.scan(0_usize, |depth, record| {
        let before = *depth;
        *depth = depth.checked_add_signed(nesting(record.kind))?;
        Some((record, before))
    })
}

/// The record of a variable.
pub struct Local<'s> {
    pub name: &'s [u8],
    pub ty: u32,
    pub home: Home<'s>,
}

pub enum Home<'s> {
    /// Ranges follow.
    Ranges {
        is_parameter: bool,
        is_artificial: bool,
    },
    /// At an offset from a register, or without one from the frame pointer.
    Memory(Option<u16>, i32),
    Register(u16),
    Static(Definition<'s>),
}

impl<'s> Local<'s> {
    pub fn read(record: Record<'s>) -> Option<Self> {
        let mut body = record.body;
        let (ty, home) = match record.kind {
            0x113e => {
                let (ty, flags) = (body.u32()?, body.u16()?);
                (ty, Home::Ranges { is_parameter: flags & 1 != 0, is_artificial: flags & 4 != 0 })
            }
            0x1106 => (body.u32()?, Home::Register(body.u16()?)),
            0x110b | 0x1111 => {
                let (offset, ty) = (body.i32()?, body.u32()?);
                (ty, Home::Memory(if record.kind == 0x1111 { Some(body.u16()?) } else { None }, offset))
            }
            _ => {
                let own = Definition::read(record).filter(|own| !own.is_function)?;
                return Some(Self { name: own.name, ty: own.ty, home: Home::Static(own) });
            }
        };
        Some(Self { name: body.text()?, ty, home })
    }

    /// Whether it may be one of the parameters, which come first among the records with a fixed place.
    pub fn is_fixed(&self) -> bool {
        matches!(self.home, Home::Memory(..) | Home::Register(_)) && !self.name.starts_with(b"__$")
    }
}

impl<'s> Reader<'_, 's> {
    /// `parameters` is how many the function's type has.
    pub fn read_function(
        &self,
        unit: UnitId,
        entry: &FunctionEntry,
        mut parameters: usize,
    ) -> Option<Function<'s>> {
        let (contents, offset) = (self.info.contents(unit)?, entry.id.0 as u32);
        let (own, records) = (Definition::read(self.info.symbol(unit, offset)?)?, body(contents, offset));
        let described =
            records.clone().find(|(record, _)| record.kind == FRAME).map(|(record, _)| record.body);
        let frame =
            Frame::new(self.info.target.arch, described, entry.ranges[0].start.plus(own.prologue.into()));
        let mut function = Function {
            frame_base: frame.base().into_iter().collect(),
            scopes: vec![Scope { parent: None, ranges: entry.ranges.clone(), inlined: None }],
            variables: Vec::new(),
            calls: Vec::new(),
        };
        let language = self.info.language(unit);
        // The open scopes, each with its lines if it is a function's body.
        let mut open = vec![(ScopeId::OUTERMOST, Some(contents.stretches(&entry.ranges)))];
        let (mut ranged, mut latest) = (HashSet::default(), None);
        for (mut record, depth) in records.take_while(|(_, depth)| *depth < 4 * super::MAX_DEPTH) {
            open.truncate(depth + 1);
            let scope = open.last()?.0;
            if is_range(record.kind) {
                if let Some((ty, variable)) = latest.zip(function.variables.last_mut()) {
                    self.add_pieces(record, &frame, (ty, variable.parameter), &mut variable.pieces);
                }
                continue;
            }
            latest = None;
            let variable = |name: &'s [u8], ty, location: Option<Location<'s>>| Variable {
                name: Some(text(name)).filter(|name| !name.is_empty()),
                ty: self.type_id(ty, language),
                scope,
                own_scope: None,
                declared: None,
                column: 0,
                parameter: false,
                artificial: name == b"this" || name.starts_with(b"__$") || name.starts_with(b"$"),
                pieces: location.map(whole).into_iter().collect(),
            };
            if nesting(record.kind) > 0 {
                let around = open.iter().rev().find_map(|(_, lines)| lines.as_deref()).unwrap_or_default();
                let (inner, lines) = self.scope(unit, entry, record, around);
                open.push((ScopeId(function.scopes.len() as u32), lines));
                function.scopes.push(Scope { parent: Some(scope), ..inner });
            } else if record.kind == CONSTANT {
                let mut read =
                    || Some((record.body.u32()?, record.body.number()? as i64, record.body.text()?));
                function.variables.extend(
                    read().map(|(ty, value, name)| variable(name, ty, Some(Location::Constant(value)))),
                );
            } else if let Some(local) = Local::read(record) {
                let mut new = variable(local.name, local.ty, self.fixed_location(&local, &frame));
                if let Home::Ranges { is_parameter, is_artificial } = local.home {
                    (new.parameter, new.artificial) = (is_parameter, new.artificial || is_artificial);
                    ranged.insert(local.name);
                    latest = Some(local.ty);
                } else if depth == 0 && local.is_fixed() && parameters > 0 {
                    (new.parameter, parameters) = (true, parameters - 1);
                }
                if !local.is_fixed() || !ranged.contains(local.name) {
                    function.variables.push(new);
                }
            }
        }
        self.widen_fixed_ranges(&mut function.variables, &frame);
        Some(function)
    }

    /// A block, or an inlined call with its lines. `around` has those of the function that it is in.
    fn scope(
        &self,
        unit: UnitId,
        entry: &FunctionEntry,
        mut record: Record,
        around: &[Stretch],
    ) -> (Scope, Option<Vec<Stretch>>) {
        let Some((site, contents)) = Site::read(record).zip(self.info.contents(unit)) else {
            let size = record.body.words().filter(|_| record.kind == BLOCK).map(|[_, _, size]| size);
            let code = size.and_then(|size| self.info.range(record.body.place()?, size));
            return (Scope { parent: None, ranges: code.into_iter().collect(), inlined: None }, None);
        };
        let lines = site.stretches(contents, &entry.ranges);
        let mut ranges: Vec<_> = lines.iter().map(|each| each.code.clone()).collect();
        ranges.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            kept.end = if joins { kept.end.max(next.end) } else { kept.end };
            joins
        });
        // The caller's lines file the callee's code under the call.
        let call = ranges.first().and_then(|first| {
            let before = around[..around.partition_point(|each| each.code.start <= first.start)].last()?;
            self.line_in(unit, before.file, before.line)
        });
        let inlined = Some(InlinedCall { callee: inlinee_id(unit, site.callee), line: call });
        (Scope { parent: None, ranges, inlined }, Some(lines))
    }

    fn fixed_location(&self, local: &Local, frame: &Frame) -> Option<Location<'s>> {
        match local.home {
            Home::Ranges { .. } => None,
            Home::Memory(base, offset) => {
                frame.settled(base.unwrap_or(frame_register(frame.arch, 2)), offset)
            }
            Home::Register(number) => Some(Location::Register(register(frame.arch, number)?.0)),
            Home::Static(own) => self.info.place(&own).map(Location::Static),
        }
    }

    /// LLVM gives even a variable with a slot of its own only the ranges of its scope. Such a slot is told from
    /// a spill by being the variable's only place and no other's, and with optimisation by holding an aggregate.
    fn widen_fixed_ranges(&self, variables: &mut [Variable<'s>], frame: &Frame) {
        let mut users = HashMap::default();
        for (index, variable) in variables.iter().enumerate() {
            for piece in &variable.pieces {
                users
                    .entry(piece.location)
                    .and_modify(|user: &mut Option<usize>| *user = user.filter(|user| *user == index))
                    .or_insert(Some(index));
            }
        }
        let parameter_base =
            register(frame.arch, frame.parameters).map(|(number, _)| Anchor::Register(number));
        for variable in variables {
            let Some(&Piece { location: location @ Location::Memory(anchor, _), .. }) =
                variable.pieces.first()
            else {
                continue;
            };
            let is_in_frame = !matches!(anchor, Anchor::Register(_)) || Some(anchor) == parameter_base;
            let is_only =
                variable.pieces.iter().all(|piece| piece.location == location && piece.bit_size.is_none());
            let is_aggregate = || {
                matches!(
                    self.ty(variable.ty).kind,
                    TypeKind::Array { .. }
                        | TypeKind::Record(_)
                        | TypeKind::Alias(_)
                        | TypeKind::Qualified(..)
                )
            };
            if is_in_frame && is_only && (!frame.is_optimised || users[&location].is_some() && is_aggregate())
            {
                variable.pieces = vec![whole(location)];
            }
        }
    }
}
