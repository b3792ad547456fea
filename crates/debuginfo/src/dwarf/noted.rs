//! What a comparison of builds needs of a unit beside its types, noted on the walk that lists those.

use memlens_model::{FunctionId, Language, StaticPlace, TypeId};

use super::catalog::{STEPS, leads_to_anonymous_type};
use super::entry::Entry;
use super::fingerprint::Fingerprints;
use super::session::Session;
use super::unit::Unit;
use super::{Dwarf, UnitSlot, statics};

/// One unit's statics, and the ways from its statics and functions to anonymous types.
#[derive(Default)]
pub struct Noted {
    /// The offset and the place of each static.
    pub places: Vec<(u32, StaticPlace)>,
    /// The offset of each static that is narrowed or in pieces.
    pub reworked_statics: Vec<u32>,
    /// The types of statics that lead to anonymous ones, each with a fingerprint that holds between builds.
    pub anonymous_statics: Vec<(TypeId, u64)>,
    pub anonymous_signatures: Vec<FunctionId>,
}

impl Noted {
    /// That of each unit, after a walk over those that have had none.
    pub fn all<'d>(dwarf: &'d Dwarf<'_>) -> impl Iterator<Item = &'d Self> {
        dwarf.scan_where(
            |slot| Self::of(slot).is_none(),
            |session, unit| {
                let mut entries = Vec::new();
                unit.declarations(|entry| entries.extend(Some(entry).filter(Self::concerns)));
                Self::keep(session, unit, &entries);
            },
        );
        dwarf.units.iter().filter_map(Self::of)
    }

    pub fn of<'u>(slot: &'u UnitSlot<'_>) -> Option<&'u Self> {
        slot.outline.get()?.noted.get()
    }

    /// Whether an entry may be a static, or defines a function as its source has it.
    #[inline(always)]
    pub fn concerns(entry: &Entry<'_, '_>) -> bool {
        match entry.tag() {
            gimli::DW_TAG_variable => entry.has(gimli::DW_AT_location),
            gimli::DW_TAG_subprogram => {
                entry.unit.producer.language != Language::Rust
                    && !entry.has(gimli::DW_AT_declaration)
                    && !entry.has(gimli::DW_AT_abstract_origin)
            }
            _ => false,
        }
    }

    /// Notes the entries that concern it, in a unit that has been walked.
    pub fn keep<'u, 's>(session: &'u Session<'_, 's>, unit: &Unit<'_, 's>, entries: &[Entry<'u, 's>]) {
        let (mut noted, mut fingerprints) = (Self::default(), Fingerprints::between_builds(session));
        let anonymously_typed = |entry: Entry<'u, 's>| {
            let typed = session.origins(entry).find(|origin| origin.has(gimli::DW_AT_type));
            typed.filter(|typed| leads_to_anonymous_type(session, typed, &STEPS))
        };
        for &entry in entries {
            if entry.tag() == gimli::DW_TAG_subprogram {
                // C++ lets no parameter define a type.
                let children = (unit.producer.language == Language::C).then(|| entry.children());
                let mut parameters = children
                    .into_iter()
                    .flatten()
                    .filter(|child| child.tag() == gimli::DW_TAG_formal_parameter);
                if session.origins(entry).any(|origin| origin.flag(gimli::DW_AT_external))
                    && anonymously_typed(entry).or_else(|| parameters.find_map(anonymously_typed)).is_some()
                {
                    noted.anonymous_signatures.push(entry.die().function_id());
                }
            } else if let Some(place) = statics::place(&entry) {
                noted.places.push((entry.offset, place));
                let typed = anonymously_typed(entry);
                noted
                    .anonymous_statics
                    .extend(typed.map(|typed| (typed.type_id(), fingerprints.of_type(&typed))));
            } else if statics::is_reworked(&entry) {
                noted.reworked_statics.push(entry.offset);
            }
        }
        unit.slot.outline.get().inspect(|outline| _ = outline.noted.set(noted));
    }
}
