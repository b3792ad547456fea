//! Hashes that tell copies of a type from different types.
//!
//! A type cannot contain itself by value, so layouts form a DAG once pointers are cut: a pointer
//! contributes only its target's spelling. Equal hashes mean equal types. The reverse may fail, as
//! between compilers, so whoever lists types also merges those that read the same.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use memlens_model::Language;

use super::entry::{Die, Entry, is_record};
use super::names::lacks_template_arguments;
use super::session::Session;

/// How much of a type a hash covers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Extent {
    Spelling,
    Layout,
    Scope,
}

/// Hashes the types of one unit, and those that they refer to.
pub struct Fingerprints<'u, 'd, 's> {
    session: &'u Session<'d, 's>,
    known: HashMap<u64, u64>,
    /// Whether names count by their letters, and pointers by all but the named records and enums behind them.
    between_builds: bool,
}

impl<'u, 'd, 's> Fingerprints<'u, 'd, 's> {
    /// `expected` is about how many types will be asked for.
    pub fn new(session: &'u Session<'d, 's>, expected: usize) -> Self {
        Self {
            session,
            known: HashMap::with_capacity_and_hasher(expected * 4, Default::default()),
            between_builds: false,
        }
    }

    /// For hashes that are compared with another build's.
    pub fn between_builds(session: &'u Session<'d, 's>) -> Self {
        Self { between_builds: true, ..Self::new(session, 0) }
    }

    /// The hash of an entry's type.
    pub fn of_type(&mut self, entry: &Entry<'u, 's>) -> u64 {
        self.target(entry, Extent::Layout)
    }

    /// The hash of a declaration's qualified name and layout.
    pub fn of(&mut self, entry: &Entry<'u, 's>) -> u64 {
        let layout = self.cached(entry, entry.die(), Extent::Layout);
        let is_variable = matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
        if entry.unit.producer.language == Language::C && !is_variable {
            return layout;
        }
        mix(layout, self.enclosing(entry))
    }

    #[inline(always)]
    fn cached(&mut self, near: &Entry<'u, 's>, die: Die, extent: Extent) -> u64 {
        let key = die.dimension_id(extent as usize).0;
        match self.known.get(&key) {
            Some(hash) => *hash,
            None => self.compute(near, die, extent, key),
        }
    }

    fn compute(&mut self, near: &Entry<'u, 's>, die: Die, extent: Extent, key: u64) -> u64 {
        let session = self.session;
        let hash = session.entry_near(near, die).and_then(|entry| {
            let entry = session.defining(entry);
            session.nested(&entry, || match extent {
                Extent::Scope => mix(self.name(&entry), self.enclosing(&entry)),
                _ => self.contents(&entry, extent),
            })
        });
        *self.known.entry(key).or_insert(hash.unwrap_or(key))
    }

    fn enclosing(&mut self, entry: &Entry<'u, 's>) -> u64 {
        self.session.scope_of(*entry).map_or(0, |scope| self.cached(&scope, scope.die(), Extent::Scope))
    }

    #[inline(always)]
    fn target(&mut self, entry: &Entry<'u, 's>, extent: Extent) -> u64 {
        entry.reference(gimli::DW_AT_type).map_or(0, |die| self.cached(entry, die, extent))
    }

    #[inline(always)]
    fn name(&self, entry: &Entry<'u, 's>) -> u64 {
        let has_origin = entry.has(gimli::DW_AT_specification) || entry.has(gimli::DW_AT_abstract_origin);
        if has_origin || lacks_template_arguments(entry) {
            self.assembled_name(entry)
        } else {
            self.plain_name(entry)
        }
    }

    #[inline(always)]
    fn plain_name(&self, entry: &Entry<'_, '_>) -> u64 {
        match entry.merged_name_offset().filter(|_| !self.between_builds) {
            Some(offset) => offset as u64 + 1,
            None => entry.bytes(gimli::DW_AT_name).map_or(0, |name| FixedState::default().hash_one(name)),
        }
    }

    fn assembled_name(&self, entry: &Entry<'u, 's>) -> u64 {
        self.session.own_name(*entry).map_or(0, |name| FixedState::default().hash_one(name))
    }

    fn contents(&mut self, entry: &Entry<'u, 's>, extent: Extent) -> u64 {
        let (tag, name) = (entry.tag(), self.name(entry));
        let hash = mix(u64::from(tag.0), name);
        if name != 0 && extent == Extent::Spelling && !(self.between_builds && tag == gimli::DW_TAG_typedef) {
            return hash;
        }
        let hash =
            mix(mix(hash, number(entry, gimli::DW_AT_byte_size)), number(entry, gimli::DW_AT_alignment));
        match tag {
            _ if is_record(tag) && extent == Extent::Spelling && !self.between_builds => hash,
            _ if is_record(tag) => self.members(entry, hash),
            gimli::DW_TAG_enumeration_type => entry
                .children()
                .filter(|child| child.tag() == gimli::DW_TAG_enumerator)
                .fold(hash, |hash, child| {
                    mix(mix(hash, self.plain_name(&child)), value(&child, gimli::DW_AT_const_value))
                }),
            gimli::DW_TAG_array_type => {
                let bound = |range: Entry<'_, '_>| {
                    mix(number(&range, gimli::DW_AT_upper_bound), number(&range, gimli::DW_AT_count))
                };
                entry.children().map(bound).fold(mix(hash, self.target(entry, extent)), mix)
            }
            gimli::DW_TAG_base_type => mix(hash, number(entry, gimli::DW_AT_endianity)),
            gimli::DW_TAG_subroutine_type => {
                let result = mix(hash, self.target(entry, Extent::Spelling));
                entry
                    .children()
                    .fold(result, |hash, parameter| mix(hash, self.target(&parameter, Extent::Spelling)))
            }
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
            | gimli::DW_TAG_ptr_to_member_type => mix(hash, self.target(entry, Extent::Spelling)),
            _ => mix(hash, self.target(entry, extent)),
        }
    }

    fn members(&mut self, record: &Entry<'u, 's>, mut hash: u64) -> u64 {
        for child in record.children() {
            match child.tag() {
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance if !child.has(gimli::DW_AT_declaration) => {
                    let mut position = child.member_offset().unwrap_or(u64::MAX);
                    if child.has(gimli::DW_AT_bit_size) {
                        let bits =
                            [gimli::DW_AT_bit_size, gimli::DW_AT_data_bit_offset, gimli::DW_AT_bit_offset];
                        position =
                            bits.into_iter().fold(position, |hash, name| mix(hash, value(&child, name)));
                    }
                    let member = mix(
                        self.plain_name(&child) ^ position.rotate_left(32),
                        self.target(&child, Extent::Layout),
                    );
                    hash = mix(hash, member ^ number(&child, gimli::DW_AT_alignment));
                }
                gimli::DW_TAG_variant_part | gimli::DW_TAG_variant => {
                    let tagged = mix(hash, value(&child, gimli::DW_AT_discr_value));
                    hash = self.session.nested(&child, || self.members(&child, tagged)).unwrap_or(hash);
                }
                _ => {}
            }
        }
        hash
    }
}

#[inline(always)]
fn number(entry: &Entry<'_, '_>, name: gimli::DwAt) -> u64 {
    entry.number(name).map_or(0, |number| number.wrapping_add(1))
}

#[inline(always)]
fn value(entry: &Entry<'_, '_>, name: gimli::DwAt) -> u64 {
    entry.number(name).unwrap_or_else(|| {
        entry.constant(name).map_or(u64::MAX - 1, |wide| mix(wide as u64, (wide >> 64) as u64))
    })
}

/// A folded multiplication, as in wyhash.
#[inline(always)]
fn mix(left: u64, right: u64) -> u64 {
    let product = u128::from(left ^ 0x243f_6a88_85a3_08d3) * u128::from(right ^ 0x1319_8a2e_0370_7345);
    product as u64 ^ (product >> 64) as u64
}
