//! How much of a static's or a frame's growth each changed type accounts for.

use foldhash::HashMap;
use memlens_model::{MAX_NESTING, TypeId, TypeKind};

use super::shape::record_key;
use super::{Resize, TypeChange};
use crate::Types;

/// The most that aligning one more variable, or the stack pointer, usually adds to a frame.
pub(super) const STACK_ROUNDING: u64 = 16;

/// A record's key and size.
type Version<'b> = (&'b str, u64);

/// The variables that a static or a frame is made of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Contents {
    /// The sum of their sizes.
    bytes: u64,
    records: Vec<Instances>,
}

/// The instances of a record or enum in one variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Instances {
    key: String,
    size: u64,
    count: u64,
}

impl Contents {
    /// Adds a variable. `anonymous` is the key of its record, if that has no name.
    pub fn add(&mut self, types: &Types<'_>, ty: TypeId, anonymous: Option<&str>) {
        self.bytes = self.bytes.saturating_add(types.size(ty).unwrap_or(0));
        let element = |&(ty, count): &(TypeId, u64)| match types.peel(ty).1.kind {
            TypeKind::Array { element, count: length, .. } => {
                Some((element, count.saturating_mul(length.unwrap_or(0))))
            }
            _ => None,
        };
        let (ty, count) =
            std::iter::successors(Some((ty, 1)), element).take(MAX_NESTING).last().unwrap_or((ty, 1));
        let is_held = matches!(types.peel(ty).1.kind, TypeKind::Record(_) | TypeKind::Enum { .. });
        let key = record_key(types, ty).or_else(|| anonymous.filter(|_| is_held).map(str::to_owned));
        self.records.extend(key.zip(types.size(ty)).map(|(key, size)| Instances { key, size, count }));
    }

    pub fn extend(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.records.extend(other.records);
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.records.iter().map(|each| each.key.as_str())
    }

    /// How many instances there are of each record.
    fn counts(&self) -> HashMap<Version<'_>, u64> {
        let mut counts = HashMap::<_, u64>::default();
        for Instances { key, size, count } in &self.records {
            let sum = counts.entry((key.as_str(), *size)).or_default();
            *sum = sum.saturating_add(*count);
        }
        counts
    }
}

/// For each type whose size changed: what it was, and the place of the cause.
pub(super) struct Blamed<'b>(HashMap<Version<'b>, (Version<'b>, usize)>);

impl<'b> Blamed<'b> {
    pub fn new<'c>(changes: impl IntoIterator<Item = (&'c TypeChange<'b>, usize)>) -> Self
    where
        'b: 'c,
    {
        let entry = |(&TypeChange { old, new, .. }, place): (&TypeChange<'b>, _)| {
            ((new.key.as_str(), new.size), ((old.key.as_str(), old.size), place))
        };
        Self(changes.into_iter().filter(|(change, _)| change.growth() != 0).map(entry).collect())
    }

    /// Hands a static or a frame to each cause that has a part in its growth, and to `None` unless they account
    /// for all of it. `rounding` is how much each variable's place may add to its size.
    pub fn share_out<'r>(
        &self,
        resize: Resize<'r>,
        rounding: u64,
        mut give: impl FnMut(Option<usize>, Resize<'r>),
    ) {
        let Some((old, new)) = resize.old.zip(resize.new).map(|(old, new)| (&old.contents, &new.contents))
        else {
            return give(None, resize);
        };
        let (before, mut shares) = (old.counts(), std::collections::BTreeMap::<usize, i128>::new());
        for (record, count) in new.counts() {
            let Some(&(was, place)) = self.0.get(&record) else { continue };
            // Instances that came or went are not the type's doing.
            let kept = count.min(before.get(&was).copied().unwrap_or(0));
            let share = shares.entry(place).or_default();
            *share =
                share.saturating_add((i128::from(record.1) - i128::from(was.1)).saturating_mul(kept.into()));
        }
        shares.retain(|_, share| *share != 0);
        let (growth, sum) =
            (resize.growth(), shares.values().fold(0i128, |sum, each| sum.saturating_add(*each)));
        let resized = new.records.iter().filter(|each| self.0.contains_key(&(each.key.as_str(), each.size)));
        let slack = i128::from(rounding) * (resized.count() as i128 + 1);
        let is_explained = sum == i128::from(new.bytes) - i128::from(old.bytes)
            && sum.signum() == growth.signum()
            && sum != 0
            && (growth.abs() <= sum.abs() || growth.abs() - sum.abs() < slack);
        if let Some((&place, _)) = shares.first_key_value().filter(|_| is_explained && shares.len() == 1) {
            return give(Some(place), resize);
        }
        let count = shares.len();
        shares.retain(|_, share| {
            share.signum() == growth.signum() && share.unsigned_abs() < growth.unsigned_abs()
        });
        shares.iter().for_each(|(&place, &share)| give(Some(place), Resize { share: Some(share), ..resize }));
        if !is_explained || shares.len() < count {
            give(None, resize);
        }
    }
}
