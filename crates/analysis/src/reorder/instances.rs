//! How often a program holds each record, which is what a saving is multiplied by.

use std::sync::Arc;

use foldhash::HashMap;
use memlens_model::{DebugInfo, TypeId, TypeKind, TypeQuery};

use crate::Types;
use crate::catalog::map_types;
use crate::statics::with_types;
use crate::types::MAX_NESTING;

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
            |types, each| Some(held(types?, each.ty, 1, 0)),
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

fn held_by(types: &Types<'_>, record: TypeId) -> Vec<(Key, u64)> {
    parts(types, record, 1, 0)
}

fn parts(types: &Types<'_>, record: TypeId, count: u64, depth: usize) -> Vec<(Key, u64)> {
    let Some(layout) = types.layout(record).filter(|_| depth < 8) else { return Vec::new() };
    let members = layout.fields.iter().map(|field| field.ty).chain(layout.bases.iter().map(|base| base.ty));
    members.flat_map(|ty| held(types, ty, count, depth + 1)).collect()
}

/// The named records that `count` objects of a type are, or are arrays of, or hold anonymously.
fn held(types: &Types<'_>, ty: TypeId, count: u64, depth: usize) -> Vec<(Key, u64)> {
    let element = types.innermost_element(ty);
    let each =
        types.size(ty).zip(types.size(element)).and_then(|(whole, one)| whole.checked_div(one)).unwrap_or(0);
    match key(types, element) {
        _ if !matches!(types.peel(element).1.kind, TypeKind::Record(_)) => Vec::new(),
        Some(key) => vec![(key, count.saturating_mul(each))],
        None => parts(types, element, count.saturating_mul(each), depth),
    }
}
