//! The arguments that an i386 function gets in registers, as with `regparm` and `fastcall`.
//!
//! No declaration says so reliably, but the function's own debug info and first instructions show it.

use memlens_isa::Register;
use memlens_model::{Location, ScopeId, TypeKind, Variable};

use super::Argument;
use crate::frame::Frame;
use crate::functions::{Analysed, Reader};

pub(super) fn arguments<'a>(reader: &Reader<'_, 'a>, function: &Analysed<'_, 'a>) -> Vec<Argument<'a>> {
    let (Some(prototype), Some(body), Some(types)) =
        (&function.heading.prototype, &function.body, reader.types())
    else {
        return Vec::new();
    };
    let (frame, machine) = (Frame::of(reader, function), function.flow.machine());
    let mut arguments = Vec::new();
    for (position, parameter) in prototype.parameters.iter().enumerate() {
        let is_word = matches!(
            types.unaliased(parameter.ty).1,
            TypeKind::Scalar(_) | TypeKind::Enum { .. } | TypeKind::Pointer { .. }
        ) && types.size(parameter.ty).is_some_and(|size| size <= machine.word.into());
        let is_it =
            |own: &Variable| own.parameter && own.scope == ScopeId::OUTERMOST && own.name == parameter.name;
        let Some(index) =
            body.variables.iter().position(is_it).filter(|_| is_word && parameter.name.is_some())
        else {
            continue;
        };
        let register =
            at_entry(function, &body.variables[index]).or_else(|| copied_from(function, &frame, index));
        let register = register.filter(|register| machine.volatile().contains(*register));
        arguments.extend(register.map(|register| Argument {
            position,
            name: parameter.name.clone(),
            ty: parameter.ty,
            register,
        }));
    }
    arguments
}

/// The register that debug info gives at the entry. Without a range, that may be one that the parameter is loaded into.
fn at_entry(function: &Analysed, parameter: &Variable) -> Option<Register> {
    let (flow, entry) = (&function.flow, function.heading.ranges[0].start);
    let piece = parameter.pieces.iter().find(|piece| piece.holds_at(entry))?;
    let Location::Register(number) = piece.location else { return None };
    let register = flow.machine().register_of_dwarf(number.0)?;
    let mut operations = flow.block_around(flow.instruction_at(entry)?).flat_map(|at| flow.operations(at));
    let first_use = operations.find(|each| (each.reads() | each.writes()).contains(register));
    (piece.during.is_some() || first_use?.reads().contains(register)).then_some(register)
}

/// The register whose value unoptimised code first stores in a parameter's slot.
fn copied_from(function: &Analysed, frame: &Frame, parameter: usize) -> Option<Register> {
    let (flow, values) = (&function.flow, function.flow.values());
    let slot = frame
        .slots
        .iter()
        .find(|slot| slot.stay().is_some_and(|stay| stay.variable == parameter && stay.throughout))?;
    let block = flow.block_around(flow.instruction_at(function.heading.ranges[0].start)?);
    // clang makes room for a slot by pushing eax, and then fills it.
    let is_push = |at: usize| flow.results(at).iter().any(|(set, _)| *set == flow.machine().stack_pointer);
    let mut accesses = block.filter(|&at| !is_push(at)).flat_map(|at| flow.accesses(at));
    let is_slot =
        |address| values.stack_address(address).and_then(|place| place.cfa_offset()) == Some(slot.offset);
    let first = accesses.find(|access| is_slot(access.address))?;
    values.unextended(values.resolved(first.stored?)).entry_register().filter(|_| slot.offset < 0)
}
