//! What differs between two shapes of one type.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use memlens_model::Language;

use super::shape::{Member, Shape, without_qualifiers};
use crate::reorder::in_order;

/// A member's first bit, unless it is a virtual base that cannot be placed.
pub type Position = Option<u64>;

/// One difference. Sizes and offsets of members are in bits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The size in bytes, before and after.
    Size(u64, u64),
    /// The alignment in bytes.
    Align(u64, u64),
    /// A new member. Whether that breaks anything shows in the other changes.
    Added(String, Position),
    /// A member is gone.
    Removed(String, Position),
    /// Only a member's name differs.
    Renamed(String, String),
    /// A member's type, before and after.
    Retyped(String, Arc<str>, Arc<str>),
    /// A member's size, with the same type name; and whether that is because it holds a record.
    Resized(String, (u64, u64), bool),
    /// A member has changed places with others.
    Moved(String, Position, Position),
    /// These members keep their order, but not their offsets.
    Shifted(Vec<String>, Shift),
    /// The value of an enumerator, or the tag of a variant; none for the variant that has no tag.
    Value(String, Option<i128>, Option<i128>),
    /// A new enumerator or variant.
    ValueAdded(String),
    /// One is gone.
    ValueRemoved(String),
    /// A virtual function's slot in the vtable; none if the class does not declare it.
    Slot(String, Option<u64>, Option<u64>),
    /// Whether the class is now passed by its address.
    Passing(bool),
}

/// How some members have shifted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shift {
    /// How far, if that is the same for all.
    pub distance: Option<i128>,
    /// The member before them all whose change did it, if no other change can have had a part.
    pub cause: Option<String>,
}

impl Change {
    /// Whether code built for the old type would go wrong with the new one.
    pub fn breaks(&self) -> bool {
        !matches!(self, Self::Added(..) | Self::Renamed(..) | Self::ValueAdded(_) | Self::Slot(_, None, _))
    }

    /// Whether a change in a record that the type holds could be all there is to it.
    pub(super) fn may_follow(&self) -> bool {
        matches!(
            self,
            Self::Size(..)
                | Self::Align(..)
                | Self::Resized(_, _, true)
                | Self::Shifted(..)
                | Self::Passing(_)
        )
    }

    /// The member, enumerator or function that was changed, unless it only follows from another change.
    pub fn subject(&self) -> Option<&str> {
        match self {
            Self::Added(name, _)
            | Self::Removed(name, _)
            | Self::Renamed(_, name)
            | Self::Retyped(name, ..)
            | Self::Resized(name, ..)
            | Self::Moved(name, ..)
            | Self::Value(name, ..)
            | Self::ValueAdded(name)
            | Self::ValueRemoved(name) => Some(name),
            Self::Slot(name, ..) => Some(without_qualifiers(name)),
            Self::Size(..) | Self::Align(..) | Self::Shifted(..) | Self::Passing(_) => None,
        }
    }
}

pub(super) fn changes(old: &Shape, new: &Shape) -> Vec<Change> {
    let twins = (old.language == Language::Rust) != (new.language == Language::Rust);
    let mut changes = Vec::new();
    changes.extend((old.size != new.size).then_some(Change::Size(old.size, new.size)));
    let is_realigned = old.is_less_aligned_than(new) || new.is_less_aligned_than(old);
    changes.extend(is_realigned.then_some(Change::Align(old.align, new.align)));
    compare_members(&old.members, &new.members, twins, &mut changes);
    compare_values(&old.values, &new.values, twins, &mut changes);
    compare_slots(&old.slots, &new.slots, &mut changes);
    changes.extend((old.by_reference != new.by_reference).then_some(Change::Passing(new.by_reference)));
    changes
}

pub(super) fn is_alike(one: &Shape, other: &Shape) -> bool {
    one.size == other.size && changes(one, other).is_empty()
}

/// A number that shapes share if they are [alike](is_alike).
pub(super) fn digest(shape: &Shape) -> u64 {
    let hasher = foldhash::quality::FixedState::default();
    let members =
        shape.members.iter().map(|member| hasher.hash_one((in_any_style(&member.path), member.bit_offset)));
    let values = shape.values.iter().map(|(_, value)| hasher.hash_one(value));
    members.chain(values).fold(shape.size, u64::wrapping_add)
}

fn compare_members(old: &[Member], new: &[Member], twins: bool, changes: &mut Vec<Change>) {
    let means_the_same = |a: &Member, b: &Member| match twins {
        true => a.rough_meaning == b.rough_meaning || is_enum_or_integer(a, b) || is_enum_or_integer(b, a),
        false => a.meaning == b.meaning,
    };
    let is_in_place = |a: &Member, b: &Member| {
        (a.bit_offset, a.bit_size) == (b.bit_offset, b.bit_size) && means_the_same(a, b)
    };
    if old.len() == new.len() && old.iter().zip(new).all(|(a, b)| a.path == b.path && is_in_place(a, b)) {
        return;
    }
    let key = |member: &Member| if twins { in_any_style(&member.path) } else { member.path.clone() };
    let mut gone: HashMap<String, &Member> = old.iter().map(|member| (key(member), member)).collect();
    let (mut kept, mut fresh) = (Vec::new(), Vec::new());
    for member in new {
        match gone.remove(&key(member)) {
            Some(before) => kept.push((before, member)),
            None => fresh.push(member),
        }
    }
    let (mut fresh, mut causes) = (Unmatched::new(fresh, |member| member.bit_offset), Vec::new());
    for before in old.iter().filter(|member| gone.contains_key(&key(member))) {
        let is_renamed = |after: &Member| is_in_place(before, after) && !before.path.starts_with('(');
        changes.push(match fresh.take(&before.bit_offset, is_renamed) {
            Some(after) => Change::Renamed(before.path.clone(), after.path.clone()),
            None => {
                causes.push(before);
                Change::Removed(before.path.clone(), before.bit_offset)
            }
        });
    }
    for member in fresh.rest() {
        causes.push(member);
        changes.push(Change::Added(member.path.clone(), member.bit_offset));
    }
    for (before, after) in &kept {
        causes.extend((before.bit_size != after.bit_size).then_some(after));
        if !means_the_same(before, after) {
            changes.push(Change::Retyped(
                after.path.clone(),
                Arc::clone(&before.spelling),
                Arc::clone(&after.spelling),
            ));
        } else if let Some(sizes) = before.bit_size.zip(after.bit_size).filter(|(old, new)| old != new) {
            changes.push(Change::Resized(after.path.clone(), sizes, after.record.is_some()));
        }
    }
    compare_places(kept, causes, changes);
}

/// What only the new type has by name, to be found by its offset or its value.
struct Unmatched<'s, T, K> {
    items: Vec<Option<&'s T>>,
    by_key: HashMap<K, VecDeque<usize>>,
}

impl<'s, T, K: Hash + Eq> Unmatched<'s, T, K> {
    fn new(items: Vec<&'s T>, key: impl Fn(&T) -> K) -> Self {
        let mut by_key = HashMap::<K, VecDeque<usize>>::default();
        items
            .iter()
            .enumerate()
            .for_each(|(index, item)| by_key.entry(key(item)).or_default().push_back(index));
        Self { items: items.into_iter().map(Some).collect(), by_key }
    }

    /// Takes out the first with a key that fits.
    fn take(&mut self, key: &K, fits: impl Fn(&T) -> bool) -> Option<&'s T> {
        let indexes = self.by_key.get_mut(key)?;
        let found = indexes.iter().position(|&index| self.items[index].is_some_and(&fits))?;
        self.items[indexes.remove(found)?].take()
    }

    fn rest(self) -> impl Iterator<Item = &'s T> {
        self.items.into_iter().flatten()
    }
}

/// `srcPort` and `src_port` are one name.
pub(super) fn in_any_style(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

fn is_enum_or_integer(enumeration: &Member, other: &Member) -> bool {
    enumeration.rough_meaning == "int" && other.rough_meaning.starts_with(['i', 'u'])
}

/// The fewest members that explain the new order count as moved; the rest only shift.
/// The `causes` are the members that have come, gone or changed their size.
fn compare_places<'s>(
    mut kept: Vec<(&'s Member, &'s Member)>,
    mut causes: Vec<&'s Member>,
    changes: &mut Vec<Change>,
) {
    kept.sort_by_key(|(before, after)| (before.bit_offset, after.bit_offset));
    let mut ranks: Vec<usize> = (0..kept.len()).collect();
    ranks.sort_by_key(|&index| kept[index].1.bit_offset);
    let (mut shifted, mut distances, mut first) = (Vec::new(), Vec::new(), u64::MAX);
    for (index, keeps_order) in ranks.iter().zip(in_order(&ranks)) {
        let (before, after) = kept[*index];
        match before.bit_offset.zip(after.bit_offset) {
            _ if before.bit_offset == after.bit_offset => {}
            // Variants lie over one another, so their fields have no order among them.
            Some((old, new)) if keeps_order || after.path.contains('.') => {
                shifted.push(after.path.clone());
                distances.push(i128::from(new) - i128::from(old));
                first = first.min(old.max(new));
            }
            _ => {
                causes.push(if before.bit_offset < after.bit_offset { before } else { after });
                changes.push(Change::Moved(after.path.clone(), before.bit_offset, after.bit_offset));
            }
        }
    }
    distances.dedup();
    let cause = match causes[..] {
        [only] if only.bit_offset <= Some(first) => Some(only.path.clone()),
        _ => None,
    };
    let distance = (distances.len() == 1).then(|| distances[0]);
    changes.extend((!shifted.is_empty()).then_some(Change::Shifted(shifted, Shift { distance, cause })));
}

fn compare_values(
    old: &[(String, Option<i128>)],
    new: &[(String, Option<i128>)],
    twins: bool,
    changes: &mut Vec<Change>,
) {
    if old == new {
        return;
    }
    let mut fresh: HashMap<&str, Option<i128>> =
        new.iter().map(|(name, value)| (name.as_str(), *value)).collect();
    let gone: Vec<_> = old.iter().filter(|(name, _)| !fresh.contains_key(name.as_str())).collect();
    for (name, before) in old {
        let after = fresh.remove(name.as_str()).filter(|after| after != before);
        changes.extend(after.map(|after| Change::Value(name.clone(), *before, after)));
    }
    let fresh = new.iter().filter(|(name, _)| fresh.contains_key(name.as_str())).collect();
    let mut fresh = Unmatched::new(fresh, |(_, value)| *value);
    for (name, value) in gone {
        match fresh.take(value, |_| true) {
            Some(_) if twins => {}
            Some((renamed, _)) => changes.push(Change::Renamed(name.clone(), renamed.clone())),
            None => changes.push(Change::ValueRemoved(name.clone())),
        }
    }
    changes.extend(fresh.rest().map(|(name, _)| Change::ValueAdded(name.clone())));
}

fn compare_slots(old: &[(String, u64)], new: &[(String, u64)], changes: &mut Vec<Change>) {
    if old == new {
        return;
    }
    let [before, after] = [old, new]
        .map(|slots| HashMap::<_, _>::from_iter(slots.iter().rev().map(|(name, slot)| (name, *slot))));
    let names = old.iter().chain(new.iter().filter(|(name, _)| !before.contains_key(name)));
    let slots = names.map(|(name, _)| (name, before.get(name).copied(), after.get(name).copied()));
    changes.extend(
        slots
            .filter(|(_, before, after)| before != after)
            .map(|(name, before, after)| Change::Slot(name.clone(), before, after)),
    );
}
