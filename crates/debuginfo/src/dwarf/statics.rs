//! Variables with a fixed place.

use gimli::AttributeValue;
use memlens_model::{ExternalVariable, Name, StaticPlace, StaticVariable, TypeId};

use super::catalog::{STEPS, leads_to_anonymous_type};
use super::entry::Entry;
use super::fingerprint::Fingerprints;
use super::session::Session;
use super::unit::Unit;
use super::{Dwarf, MAX_DEPTH, UnitSlot, files, locations};

pub fn of_unit<'s>(session: &Session<'_, 's>, unit: &Unit<'_, 's>) -> Vec<StaticVariable<'s>> {
    let Some(noted) = Noted::of(unit.slot) else { return defined(session, unit, |_| {}) };
    let describe = |&(offset, place)| Some(describe(session, unit.entry(offset)?, place));
    noted.places.iter().filter_map(describe).collect()
}

/// The types of statics that lead to anonymous ones, each with a fingerprint that holds between builds.
pub fn anonymous(dwarf: &Dwarf<'_>) -> Vec<(TypeId, u64)> {
    dwarf.scan_where(
        |slot| Noted::of(slot).is_none(),
        |session, unit| {
            let mut placed = Vec::new();
            unit.declarations(|entry| placed.extend(as_static(entry)));
            Noted::keep(session, unit, &placed);
        },
    );
    dwarf.units.iter().filter_map(Noted::of).flat_map(|noted| &noted.anonymous).copied().collect()
}

/// What is kept of a unit's statics, so that one walk serves several questions.
pub struct Noted {
    places: Vec<(u32, StaticPlace)>,
    anonymous: Vec<(TypeId, u64)>,
}

impl Noted {
    fn of<'u>(slot: &'u UnitSlot<'_>) -> Option<&'u Self> {
        slot.outline.get()?.statics.get()
    }

    /// Keeps the statics of a unit that has been walked.
    pub fn keep<'u, 's>(
        session: &'u Session<'_, 's>,
        unit: &Unit<'_, 's>,
        placed: &[(Entry<'u, 's>, StaticPlace)],
    ) {
        let mut fingerprints = Fingerprints::between_builds(session);
        let anonymous = placed.iter().filter_map(|(entry, _)| {
            let typed = session.origins(*entry).find(|origin| origin.has(gimli::DW_AT_type))?;
            leads_to_anonymous_type(session, &typed, &STEPS)
                .then(|| (typed.type_id(), fingerprints.of_type(&typed)))
        });
        let places = placed.iter().map(|(entry, place)| (entry.offset, *place)).collect();
        let noted = Self { places, anonymous: anonymous.collect() };
        if let Some(outline) = unit.slot.outline.get() {
            outline.statics.get_or_init(|| noted);
        }
    }
}

/// An entry with its place, if it is a variable that has a fixed one.
#[inline(always)]
pub fn as_static<'u, 's>(entry: Entry<'u, 's>) -> Option<(Entry<'u, 's>, StaticPlace)> {
    (entry.tag() == gimli::DW_TAG_variable).then(|| Some((entry, place(&entry)?)))?
}

/// The statics of a unit. Each other variable goes to `unplaced`.
fn defined<'u, 's>(
    session: &'u Session<'_, 's>,
    unit: &'u Unit<'u, 's>,
    mut unplaced: impl FnMut(Entry<'u, 's>),
) -> Vec<StaticVariable<'s>> {
    let mut placed = Vec::new();
    unit.declarations(|entry| {
        if entry.tag() == gimli::DW_TAG_variable {
            match place(&entry) {
                Some(place) => placed.push((entry, place)),
                None => unplaced(entry),
            }
        }
    });
    placed.into_iter().map(|(entry, place)| describe(session, entry, place)).collect()
}

/// The statics that a unit defines, and the external ones that it gives no place.
pub fn with_externals<'u, 's>(
    session: &'u Session<'_, 's>,
    unit: &'u Unit<'u, 's>,
) -> (Vec<StaticVariable<'s>>, Vec<ExternalVariable<'s>>) {
    let mut externals = Vec::new();
    let defined = defined(session, unit, |entry| {
        if entry.flag(gimli::DW_AT_external) {
            let symbol = entry.text(gimli::DW_AT_linkage_name).or_else(|| entry.text(gimli::DW_AT_name));
            externals.extend(symbol.map(|symbol| ExternalVariable { symbol, ty: entry.type_id() }));
        }
    });
    (defined, externals)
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
    for scope in scopes.take(MAX_DEPTH) {
        if scope.tag() == gimli::DW_TAG_subprogram {
            function = Some(Name::Owned(session.scope_name(scope).to_string()));
            // What a compiler declares for itself, such as `__func__`, has no line of its own.
            declared = declared.or_else(|| files::declared(session.origins(scope)));
            break;
        }
        name = name.map(|name| format!("{}::{name}", session.scope_label(scope)).into());
    }
    StaticVariable {
        name,
        function,
        ty: session.type_through_origins(entry).unwrap_or(TypeId::UNKNOWN),
        place,
        declared,
        language: session.origins(entry).last().unwrap_or(entry).unit.producer.language,
    }
}

/// The place that a location names, if it is one number and nothing else.
fn place(entry: &Entry<'_, '_>) -> Option<StaticPlace> {
    // A variable with a list of locations is not a static, and its list need not be loaded.
    let AttributeValue::Exprloc(expression) = entry.value(gimli::DW_AT_location)? else { return None };
    locations::static_place(entry.unit, expression)
}
