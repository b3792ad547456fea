//! Variables with a fixed place.

use gimli::{AttributeValue, Operation};
use memlens_model::{Address, Name, StaticPlace, StaticVariable, TypeId};

use super::entry::Entry;
use super::session::Session;
use super::unit::Unit;
use super::{MAX_DEPTH, files};

pub fn of_unit<'s>(session: &Session<'_, 's>, unit: &Unit<'_, 's>) -> Vec<StaticVariable<'s>> {
    let mut placed = Vec::new();
    unit.declarations(|entry| {
        if entry.tag() == gimli::DW_TAG_variable {
            placed.extend(place(&entry).map(|place| (entry, place)));
        }
    });
    placed.into_iter().map(|(entry, place)| describe(session, entry, place)).collect()
}

fn describe<'u, 's>(
    session: &'u Session<'_, 's>,
    entry: Entry<'u, 's>,
    place: StaticPlace,
) -> StaticVariable<'s> {
    let mut name = session.own_name(entry);
    let mut function = None;
    let scopes = std::iter::successors(session.scope_of(entry), |scope| session.scope_of(*scope));
    for scope in scopes.take(MAX_DEPTH) {
        if scope.tag() == gimli::DW_TAG_subprogram {
            function = Some(Name::Owned(session.scope_name(scope).to_string()));
            break;
        }
        name = name.map(|name| format!("{}::{name}", session.scope_label(scope)).into());
    }
    let typed = session.origins(entry).find(|origin| origin.has(gimli::DW_AT_type));
    StaticVariable {
        name,
        function,
        ty: typed.map_or(TypeId::UNKNOWN, |origin| origin.type_id()),
        place,
        declared: files::declared(session.origins(entry)),
        language: session.origins(entry).last().unwrap_or(entry).unit.producer.language,
    }
}

/// The place that a location names, if it is one number and nothing else.
fn place(entry: &Entry<'_, '_>) -> Option<StaticPlace> {
    let AttributeValue::Exprloc(expression) = entry.value(gimli::DW_AT_location)? else { return None };
    let unit = entry.unit;
    let mut operations = expression.operations(unit.raw.encoding());
    let (mut number, is_address) = match operations.next().ok()?? {
        Operation::Address { address } => (address, true),
        Operation::AddressIndex { index } => (unit.sections.address(&unit.raw, index).ok()?, true),
        Operation::ConstantIndex { index } => (unit.sections.address(&unit.raw, index).ok()?, false),
        Operation::UnsignedConstant { value } => (value, false),
        _ => return None,
    };
    loop {
        match operations.next().ok()? {
            None => return is_address.then_some(StaticPlace::Address(Address(number))),
            Some(Operation::TLS) => return Some(StaticPlace::ThreadLocal(number)),
            // clang merges small globals into one block on Arm.
            Some(Operation::PlusConstant { value }) => number = number.wrapping_add(value),
            Some(_) => return None,
        }
    }
}
