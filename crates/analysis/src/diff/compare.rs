//! What differs between two shapes of one type.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use memlens_model::Language;

use super::shape::{Member, Shape, Sort, without_qualifiers};
use super::twins::{self, in_any_style};
use crate::layout::Slot;
use crate::passing::Route;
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
    /// A base, and whether it is now virtual.
    Virtual(String, bool),
    /// A base that is as it was, and whether its tail padding now holds what follows it.
    Tail(String, bool),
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
    /// Where it travels by value, before and after, where nothing else about it breaks.
    Route(Route, Route),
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

    /// Whether a new size or alignment of a record that the type holds could be all there is to it.
    pub(super) fn may_follow(&self) -> bool {
        matches!(self, Self::Size(..) | Self::Align(..) | Self::Resized(_, _, true) | Self::Shifted(..))
    }

    /// The member, enumerator or function that was changed, unless it only follows from another change.
    pub fn subject(&self) -> Option<&str> {
        match self {
            Self::Added(name, _)
            | Self::Removed(name, _)
            | Self::Renamed(_, name)
            | Self::Retyped(name, ..)
            | Self::Resized(name, ..)
            | Self::Virtual(name, _)
            | Self::Tail(name, _)
            | Self::Moved(name, ..)
            | Self::Value(name, ..)
            | Self::ValueAdded(name)
            | Self::ValueRemoved(name) => Some(name),
            Self::Slot(name, ..) => Some(without_qualifiers(name)),
            Self::Size(..) | Self::Align(..) | Self::Shifted(..) | Self::Passing(_) | Self::Route(..) => None,
        }
    }
}

pub(super) fn changes(old: &Shape, new: &Shape) -> Vec<Change> {
    let twins = (old.language == Language::Rust) != (new.language == Language::Rust);
    let mut changes = Vec::new();
    changes.extend((old.size != new.size).then_some(Change::Size(old.size, new.size)));
    let is_realigned = old.is_less_aligned_than(new) || new.is_less_aligned_than(old);
    changes.extend(is_realigned.then_some(Change::Align(old.align, new.align)));
    compare_members(old, new, twins, &mut changes);
    compare_values(&old.values, &new.values, twins, &mut changes);
    compare_slots(&old.slots, &new.slots, &mut changes);
    changes.extend((old.by_reference != new.by_reference).then_some(Change::Passing(new.by_reference)));
    if let Some(((target, before), (new_target, after))) = old.route.zip(new.route)
        && before != after
        && target == new_target
        && !changes.iter().any(Change::breaks)
    {
        changes.push(Change::Route(before, after));
    }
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

fn compare_members(old_shape: &Shape, new_shape: &Shape, twins: bool, changes: &mut Vec<Change>) {
    let (old, new) = (&old_shape.members, &new_shape.members);
    let means_the_same = |a: &Member, b: &Member| match twins {
        true => a.rough_meaning == b.rough_meaning || is_enum_or_integer(a, b) || is_enum_or_integer(b, a),
        false => a.meaning == b.meaning,
    };
    let is_in_place = |a: &Member, b: &Member| {
        (a.bit_offset, a.bit_size) == (b.bit_offset, b.bit_size) && means_the_same(a, b)
    };
    let is_same = |(a, b): (&Member, &Member)| a.path == b.path && is_in_place(a, b) && a.sort == b.sort;
    if old.len() == new.len() && old.iter().zip(new).all(is_same) {
        return;
    }
    let [old_keys, new_keys] =
        keys([old, new].map(|members| members.iter().map(|member| &*member.path).collect()), twins);
    let mut gone: HashMap<_, &Member> = old_keys.iter().zip(old).collect();
    let (mut kept, mut fresh) = (Vec::new(), Vec::new());
    for (key, member) in new_keys.iter().zip(new) {
        match gone.remove(key) {
            Some(before) => kept.push((before, member)),
            None => fresh.push(member),
        }
    }
    // A build that only declares a base tells neither its virtual bases nor where any lie.
    let is_unstated = |member: &Member| member.is_inherited && old_shape.size == new_shape.size;
    gone.retain(|_, member| !is_unstated(member));
    fresh.retain(|member| !is_unstated(member));
    let is_placed = |(a, b): &(&Member, &Member)| a.bit_offset.and(b.bit_offset).is_some();
    let (mut fresh, mut causes) = (Unmatched::new(fresh, |member| member.bit_offset), Vec::new());
    for (_, before) in old_keys.iter().zip(old).filter(|(key, _)| gone.contains_key(key)) {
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
    let has_moved = old_shape.size != new_shape.size
        || kept.iter().any(|pair @ (a, b)| is_placed(pair) && a.bit_offset != b.bit_offset);
    for (before, after) in &kept {
        let change = match (before.sort, after.sort) {
            (Sort::Base { .. }, Sort::Base { .. }) => compare_bases(before, after, has_moved),
            _ if !means_the_same(before, after) => Some(Change::Retyped(
                after.path.clone(),
                Arc::clone(&before.spelling),
                Arc::clone(&after.spelling),
            )),
            _ => resized(after, before.bit_size.zip(after.bit_size)),
        };
        let is_cause = before.bit_size != after.bit_size || matches!(change, Some(Change::Virtual(..)));
        causes.extend(is_cause.then_some(after));
        changes.extend(change);
    }
    let is_only_held = changes.iter().all(Change::may_follow);
    kept.retain(is_placed);
    compare_places(kept, causes, changes);
    // Packing, for one, is a cause that no member shows.
    if let Some(Change::Shifted(_, shift)) = changes.last_mut()
        && is_only_held
        && !old_shape.leads_to(new_shape)
    {
        shift.cause = None;
    }
}

/// What pairs the members or the enumerators of two types.
fn keys(names: [Vec<&str>; 2], twins: bool) -> [Vec<Cow<'_, str>>; 2] {
    match twins {
        true => twins::keys(names).map(|keys| keys.into_iter().map(Cow::from).collect()),
        false => names.map(|names| names.into_iter().map(Cow::from).collect()),
    }
}

fn resized(member: &Member, bits: Option<(u64, u64)>) -> Option<Change> {
    let bits = bits.filter(|(old, new)| old != new)?;
    Some(Change::Resized(member.path.clone(), bits, member.sort != Sort::Other))
}

/// How much of its type's size a base keeps to itself matters only if something `has_moved`.
fn compare_bases(before: &Member, after: &Member, has_moved: bool) -> Option<Change> {
    let (
        Sort::Base { is_virtual: was_virtual, whole: old_whole, data: old_data },
        Sort::Base { is_virtual, whole, data },
    ) = (before.sort, after.sort)
    else {
        return None;
    };
    if was_virtual != is_virtual {
        return Some(Change::Virtual(after.path.clone(), is_virtual));
    }
    let (old, new) = before.bit_size.zip(after.bit_size).filter(|(old, new)| old != new)?;
    if old_whole != whole && old.min(new) > 0 {
        return resized(after, old_whole.zip(whole).map(|(a, b)| (a.saturating_mul(8), b.saturating_mul(8))));
    }
    match old_data == data && old.min(new) > 0 {
        _ if !has_moved => None,
        true => Some(Change::Tail(after.path.clone(), new < old)),
        // A base that ends elsewhere within its old size is no effect of a resized record.
        false => Some(Change::Resized(after.path.clone(), (old, new), old_whole != whole)),
    }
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
    let layers = |(before, after): &(&Member, &Member)| (before.layer, after.layer);
    kept.sort_by_key(|pair @ (before, after)| (layers(pair), before.bit_offset, after.bit_offset));
    let mut ordered: Vec<_> = kept.chunk_by(|a, b| layers(a) == layers(b)).flat_map(with_order).collect();
    ordered.sort_by_key(|(_, after, _)| after.bit_offset);
    let (mut shifted, mut distances, mut first) = (Vec::new(), Vec::new(), u64::MAX);
    for (before, after, keeps_order) in ordered {
        match before.bit_offset.zip(after.bit_offset) {
            _ if before.bit_offset == after.bit_offset => {}
            Some((old, new)) if keeps_order => {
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

/// Members, given by their old offsets, and whether each keeps its order. One that passes a member which stays
/// where it was does not.
fn with_order<'s>(kept: &[(&'s Member, &'s Member)]) -> Vec<(&'s Member, &'s Member, bool)> {
    let stays =
        kept.iter().filter(|(a, b)| a.bit_offset == b.bit_offset && a.bit_size.min(b.bit_size) > Some(0));
    let stays: Vec<_> = stays.map(|(before, _)| before.bit_offset).collect();
    let passes = |(before, after): &(&Member, &Member)| {
        let (low, high) = (before.bit_offset.min(after.bit_offset), before.bit_offset.max(after.bit_offset));
        stays.get(stays.partition_point(|at| *at <= low)).is_some_and(|at| *at < high)
    };
    let mut ranks: Vec<usize> = (0..kept.len()).filter(|&index| !passes(&kept[index])).collect();
    ranks.sort_by_key(|&index| kept[index].1.bit_offset);
    let mut all: Vec<_> = kept.iter().map(|&(before, after)| (before, after, false)).collect();
    ranks.iter().zip(in_order(&ranks)).for_each(|(&index, keeps_order)| all[index].2 = keeps_order);
    all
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
    let [old_keys, new_keys] =
        keys([old, new].map(|values| values.iter().map(|(name, _)| name.as_str()).collect()), twins);
    let mut fresh: HashMap<_, _> = new_keys.iter().zip(new).map(|(key, (_, value))| (key, *value)).collect();
    let gone: Vec<_> = old_keys.iter().zip(old).filter(|(key, _)| !fresh.contains_key(key)).collect();
    for (key, (name, before)) in old_keys.iter().zip(old) {
        let after = fresh.remove(key).filter(|after| after != before);
        changes.extend(after.map(|after| Change::Value(name.clone(), *before, after)));
    }
    let fresh = new_keys.iter().zip(new).filter(|(key, _)| fresh.contains_key(key));
    let mut fresh = Unmatched::new(fresh.map(|(_, value)| value).collect(), |(_, value)| *value);
    for (_, (name, value)) in gone {
        match fresh.take(value, |_| true) {
            Some(_) if twins => {}
            Some((renamed, _)) => changes.push(Change::Renamed(name.clone(), renamed.clone())),
            None => changes.push(Change::ValueRemoved(name.clone())),
        }
    }
    changes.extend(fresh.rest().map(|(name, _)| Change::ValueAdded(name.clone())));
}

fn compare_slots(old: &[Slot], new: &[Slot], changes: &mut Vec<Change>) {
    /// A class may be paired with one of another name.
    fn key(slot: &Slot) -> &str {
        if slot.is_destructor() { "~" } else { &slot.signature }
    }
    if old == new {
        return;
    }
    let [before, after] =
        [old, new].map(|slots| HashMap::<_, _>::from_iter(slots.iter().rev().map(|slot| (key(slot), slot))));
    for slot in old.iter().chain(new.iter().filter(|slot| !before.contains_key(key(slot)))) {
        let sides = [&before, &after].map(|side| side.get(key(slot)));
        let [from, to] = sides.map(|side| side.and_then(|slot| slot.index));
        // What happens to a base's slot is the base's change.
        let is_own = sides.iter().flatten().any(|slot| !slot.is_inherited);
        let is_known = sides.iter().flatten().all(|slot| slot.index.is_some());
        changes.extend(
            (from != to && is_own && is_known).then(|| Change::Slot(slot.signature.clone(), from, to)),
        );
    }
}
