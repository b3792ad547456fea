//! Variables with a fixed place.

use gimli::{AttributeValue, Operation};
use memlens_model::{
    Address, Compiler, ExternalVariable, Location, MAX_NESTING, Name, Piece, StaticPlace, StaticVariable,
};

use super::entry::Entry;
use super::noted::Noted;
use super::session::Session;
use super::unit::Unit;
use super::{files, locations};

pub fn of_unit<'s>(session: &Session<'_, 's>, unit: &Unit<'_, 's>) -> Vec<StaticVariable<'s>> {
    let Some(noted) = Noted::of(unit.slot) else { return defined(session, unit, |_| {}) };
    let describe = |&(offset, place)| Some(describe(session, unit.entry(offset)?, place));
    let split = noted.reworked_statics.iter().filter_map(|&offset| unit.entry(offset));
    noted.places.iter().filter_map(describe).chain(split.flat_map(|entry| parts(session, entry))).collect()
}

/// The statics of a unit. Each other variable goes to `unplaced`.
fn defined<'u, 's>(
    session: &'u Session<'_, 's>,
    unit: &'u Unit<'u, 's>,
    mut unplaced: impl FnMut(Entry<'u, 's>),
) -> Vec<StaticVariable<'s>> {
    let (mut placed, mut split) = (Vec::new(), Vec::new());
    unit.declarations(|entry| {
        if entry.tag() == gimli::DW_TAG_variable {
            match place(&entry) {
                Some(place) => placed.push((entry, place)),
                None if is_reworked(&entry) => split.push(entry),
                None => unplaced(entry),
            }
        }
    });
    let whole = placed.into_iter().map(|(entry, place)| describe(session, entry, place));
    whole.chain(split.into_iter().flat_map(|entry| parts(session, entry))).collect()
}

fn parts<'u, 's>(session: &'u Session<'_, 's>, entry: Entry<'u, 's>) -> Vec<StaticVariable<'s>> {
    // Each part has a place of its own.
    let whole = describe(session, entry, StaticPlace::Address(Address(0)));
    let part = |piece: Piece<'s>| {
        let (place, narrowed) = match piece.location {
            Location::Static(place) => (place, None),
            Location::Expression { code, .. } => {
                locations::narrowed(entry.unit, code).map(|(place, values)| (place, Some(values)))?
            }
            _ => return None,
        };
        let placed = StaticVariable { place, narrowed, ..whole.clone() };
        match piece.bit_size {
            Some(bits) => session.part(placed, piece.bit_offset / 8, bits / 8),
            None => Some(placed),
        }
    };
    entry.pieces(gimli::DW_AT_location, &[]).into_iter().filter_map(part).collect()
}

/// Whether a variable is narrowed, or in pieces and in no frame. gcc says that of a local that is a copy of some statics.
pub fn is_reworked(entry: &Entry<'_, '_>) -> bool {
    let code = (entry.unit.producer.compiler != Compiler::Gcc).then(|| entry.value(gimli::DW_AT_location));
    let Some(Some(AttributeValue::Exprloc(code))) = code else { return false };
    let mut operations = code.operations(entry.unit.raw.encoding()).map_while(Result::ok);
    let telling = operations.find(|each| {
        matches!(each, Operation::Piece { .. } | Operation::FrameOffset { .. } | Operation::Register { .. })
    });
    match telling {
        Some(operation) => matches!(operation, Operation::Piece { .. }),
        None => locations::narrowed(entry.unit, code.0.slice()).is_some(),
    }
}

/// The statics that a unit and its partial units define, and the external ones that it gives no place.
pub fn with_externals<'u, 's>(
    session: &'u Session<'_, 's>,
    unit: &'u Unit<'u, 's>,
) -> (Vec<StaticVariable<'s>>, Vec<ExternalVariable<'s>>) {
    let mut externals = Vec::new();
    let mut note = |entry: Entry<'u, 's>| {
        if entry.flag(gimli::DW_AT_external) {
            let symbol = entry.text(gimli::DW_AT_linkage_name).or_else(|| entry.text(gimli::DW_AT_name));
            externals.extend(symbol.map(|symbol| ExternalVariable { symbol, ty: entry.type_id() }));
        }
    };
    let mut statics = defined(session, unit, &mut note);
    for partial in session.partial_units(unit) {
        statics.extend(defined(session, partial, &mut note));
    }
    (statics, externals)
}

fn describe<'u, 's>(
    session: &'u Session<'_, 's>,
    entry: Entry<'u, 's>,
    place: StaticPlace,
) -> StaticVariable<'s> {
    let mut name = session.own_name(entry);
    let mut function = None;
    let mut declared = files::declared(session.origins(entry));
    let scopes = std::iter::successors(session.scope_of(entry), |scope| session.scope_of(*scope));
    for scope in scopes.take(MAX_NESTING) {
        if scope.tag() == gimli::DW_TAG_subprogram {
            function = Some(Name::Owned(session.scope_name(scope).to_string()));
            // What a compiler declares for itself, such as `__func__`, has no line of its own.
            declared = declared.or_else(|| files::declared(session.origins(scope)));
            break;
        }
        name = name.map(|name| format!("{}::{name}", session.scope_label(scope)).into());
    }
    let is_external = session.origins(entry).any(|origin| origin.flag(gimli::DW_AT_external));
    StaticVariable {
        name,
        function,
        ty: session.variable_type(session.origins(entry)),
        place,
        whole: None,
        narrowed: None,
        private_to: (!is_external).then(|| session.source_unit(entry)),
        declared,
        language: session.origins(entry).last().unwrap_or(entry).unit.producer.language,
    }
}

/// The place that a location names, if it is one number and nothing else.
pub fn place(entry: &Entry<'_, '_>) -> Option<StaticPlace> {
    // A variable with a list of locations is not a static, and its list need not be loaded.
    let AttributeValue::Exprloc(expression) = entry.value(gimli::DW_AT_location)? else { return None };
    locations::static_place(entry.unit, expression)
}

/// Whether a variable has a fixed place, as a whole or not.
pub fn is_static(entry: &Entry<'_, '_>) -> bool {
    place(entry).is_some() || is_reworked(entry)
}
