//! How often a program holds each record, which is what a saving is multiplied by.

use std::sync::Arc;

use foldhash::HashMap;
use memlens_model::{DebugInfo, TypeId, TypeKind, TypeQuery};

use crate::catalog::map_types;
use crate::layout::Layout;
use crate::statics::with_types;
use crate::types::MAX_NESTING;
use crate::{Allowance, Types};

/// Each unit has its own copy of a record, so it goes by its name and size.
type Key = (Arc<str>, u64);

/// How often one record occurs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instances {
    /// In statics, at any depth.
    pub in_statics: u64,
    /// As a direct member, element or base of other records.
    pub in_types: u64,
}

/// How often each record of a program occurs.
#[derive(Debug, Default)]
pub struct InstanceCounts(HashMap<Key, Instances>);

impl InstanceCounts {
    /// Counts them.
    pub fn new(debug: &dyn DebugInfo) -> Self {
        let direct = |types: &Types<'_>, entry: memlens_model::TypeEntry| {
            Some((key(types, entry.id)?, held_by(types, entry.id)))
        };
        let records: HashMap<Key, Vec<(Key, u64)>> =
            map_types(debug, &debug.types(TypeQuery::Definitions), direct).into_iter().collect();
        let mut counts = HashMap::<Key, Instances>::default();
        for (inner, count) in records.values().flatten() {
            let total = &mut counts.entry(inner.clone()).or_default().in_types;
            *total = total.saturating_add(*count);
        }
        let mut statics = debug.statics();
        statics.sort_by(|a, b| (a.place, &a.name).cmp(&(b.place, &b.name)));
        statics.dedup_by(|a, b| (a.place, &a.name) == (b.place, &b.name));
        let held = with_types(
            Some(debug),
            &statics,
            |each| Some(each.ty),
            |types, each| Some(held(types?, each.ty, vec![(each.ty, 1)])),
        );
        // One level of nesting at a time, so that a record reached by many ways is followed once a level.
        let mut level: Vec<(Key, u64)> = held.into_iter().flatten().flatten().collect();
        for _ in 0..MAX_NESTING {
            let mut merged = HashMap::<Key, u64>::default();
            for (key, count) in level.drain(..) {
                let total = merged.entry(key).or_default();
                *total = total.saturating_add(count);
            }
            for (key, count) in merged {
                let inner = records.get(&key).into_iter().flatten();
                level.extend(inner.map(|(inner, each)| (inner.clone(), count.saturating_mul(*each))));
                let total = &mut counts.entry(key).or_default().in_statics;
                *total = total.saturating_add(count);
            }
        }
        Self(counts)
    }

    /// How often a record occurs.
    pub fn of(&self, types: &Types<'_>, id: TypeId) -> Instances {
        key(types, id).and_then(|key| self.0.get(&key).copied()).unwrap_or_default()
    }
}

fn key(types: &Types<'_>, id: TypeId) -> Option<Key> {
    Some((types.record_name(id)?, types.size(id)?))
}

/// The named records among the parts of a record, and among those of its anonymous parts.
fn held_by(types: &Types<'_>, record: TypeId) -> Vec<(Key, u64)> {
    let Some(layout) = types.layout(record) else { return Vec::new() };
    held(types, record, parts(&layout, 1).collect())
}

fn parts(layout: &Layout<'_>, count: u64) -> impl Iterator<Item = (TypeId, u64)> {
    let members = layout.fields.iter().map(|field| field.ty);
    members.chain(layout.bases.iter().map(|base| base.ty)).map(move |ty| (ty, count))
}

/// The named records that so many objects of some types are, or are arrays of, or hold anonymously.
fn held(types: &Types<'_>, whole: TypeId, mut pending: Vec<(TypeId, u64)>) -> Vec<(Key, u64)> {
    let (mut found, allowance) = (Vec::new(), Allowance::new(types, whole));
    while let Some((ty, count)) = pending.pop() {
        let element = types.innermost_element(ty);
        let each = types.size(ty).zip(types.size(element)).and_then(|(all, one)| all.checked_div(one));
        let count = count.saturating_mul(each.unwrap_or(0));
        if !matches!(types.peel(element).1.kind, TypeKind::Record(_)) {
            continue;
        } else if let Some(key) = key(types, element) {
            found.push((key, count));
        } else if let Some(layout) =
            types.layout(element).filter(|layout| allowance.spend(layout.part_count()))
        {
            pending.extend(parts(&layout, count));
        }
    }
    found
}
