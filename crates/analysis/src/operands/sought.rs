//! What `uses` looks for, and whether a route leads to it.

use memlens_model::{StaticPlace, TypeId, TypeKind};

use super::Fit;
use super::locate::{Route, is_aggregate};
use super::members::{Hit, Step, Want};
use crate::Types;
use crate::layout::Field;
use crate::names::tuple_index;

/// How many records are looked through for one that is inside another.
const MAX_VISITS: u32 = 4096;

/// What to find the uses of.
#[derive(Clone, Debug)]
pub struct Sought {
    /// What holds it.
    pub owner: Owner,
    /// The members on the way from there, if it is not all of that. Indices are left out.
    pub members: Vec<String>,
}

/// What holds the members that are sought.
#[derive(Clone, Debug)]
pub enum Owner {
    /// Every object of these records. Each unit has its own copy of a type, so they go by name and size.
    Records(Vec<(String, Option<u64>)>),
    /// These statics.
    Statics(Vec<StaticPlace>),
}

/// A typed name as its owner and its members: `pool[3].at.x` is `pool` with `at` and `x`.
pub fn split_members(name: &str) -> (&str, Vec<String>) {
    let mut depth = 0usize;
    let ends = |&(at, letter): &(usize, char)| {
        let is_end = depth == 0 && (matches!(letter, '.' | '[') || name[at..].starts_with("->"));
        match letter {
            '<' | '(' => depth += 1,
            '>' | ')' if !name[..at].ends_with('-') => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_end
    };
    let (owner, rest) = name.split_at(name.char_indices().find(ends).map_or(name.len(), |(at, _)| at));
    let member = |step: &str| {
        step.split('[').next().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty())
    };
    (owner.trim(), rest.replace("->", ".").split('.').filter_map(member).collect())
}

/// Whether a member has a name as people write it: rustc calls a tuple's fields `__0` and so on.
fn is_called(member: &str, name: &str) -> bool {
    member == name || tuple_index(member) == name
}

/// The members that a record's own name reaches, each with the record that declares it.
fn reachable<'a>(types: &Types<'a>, record: TypeId) -> Vec<(TypeId, Field<'a>)> {
    let (mut found, mut open) = (Vec::new(), vec![(record, record)]);
    for _ in 0..MAX_VISITS {
        let Some((owner, ty)) = open.pop() else { break };
        let Some(layout) = types.layout(ty) else { continue };
        open.extend(layout.bases.iter().map(|base| (base.ty, base.ty)));
        for field in layout.fields.iter().chain(layout.variants.iter().flat_map(|variant| &variant.fields)) {
            match field.name {
                Some(_) => found.push((owner, field.clone())),
                None => open.push((owner, field.ty)),
            }
        }
    }
    found
}

/// The name that every unit knows a record by, and its size.
fn identity(types: &Types, record: TypeId) -> Option<(String, Option<u64>)> {
    let (id, _) = types.synonyms(record).filter(|(_, ty)| ty.named).last()?;
    Some((types.name(id)?.into_owned(), types.size(id)))
}

impl Sought {
    /// Some members of every object of some records. An inherited member is sought in the base that declares it.
    pub fn in_records(types: &Types, records: &[TypeId], members: Vec<String>) -> Self {
        let declarer = |record: &TypeId| match members.first() {
            Some(name) => reachable(types, *record)
                .into_iter()
                .find(|(_, field)| is_called(field.name.as_deref().unwrap_or_default(), name))
                .map(|(owner, _)| owner),
            None => Some(*record),
        };
        let mut owners: Vec<_> =
            records.iter().filter_map(|record| identity(types, declarer(record)?)).collect();
        owners.sort_unstable();
        owners.dedup();
        Self { owner: Owner::Records(owners), members }
    }

    /// The position of the first of some members that none of the `owners` leads to, and the names that are there.
    pub fn missing_member(
        types: &Types,
        owners: &[TypeId],
        members: &[String],
    ) -> Option<(usize, Vec<String>)> {
        let mut holders = owners.to_vec();
        members.iter().enumerate().find_map(|(position, name)| {
            let fields = holders.iter().flat_map(|holder| reachable(types, types.innermost_element(*holder)));
            let named: Vec<_> =
                fields.filter_map(|(_, field)| Some((field.name?.into_owned(), field.ty))).collect();
            holders = named.iter().filter(|(member, _)| is_called(member, name)).map(|(_, ty)| *ty).collect();
            holders.is_empty().then(|| (position, named.into_iter().map(|(member, _)| member).collect()))
        })
    }

    pub(super) fn is_met_by(&self, types: Option<&Types>, route: &Route, want: Want) -> bool {
        let first = std::iter::once(&route.hit).filter(|hit| !matches!(hit.fit, Fit::OneOf(_)));
        first.chain(&route.hit.others).any(|hit| self.is_met(types, route, hit, want))
    }

    fn is_met(&self, types: Option<&Types>, route: &Route, hit: &Hit, want: Want) -> bool {
        let members = hit.steps.iter().filter_map(|step| {
            if let Step::Member { record, name, .. } = step { Some((*record, &**name)) } else { None }
        });
        // What is copied whole is copied with all its members; its address is none of theirs.
        let is_whole = || {
            matches!(want, Want::Bytes { .. })
                && types.is_some_and(|types| hit.ty != TypeId::UNKNOWN && is_aggregate(types, hit.ty))
        };
        let follows = |position: usize| {
            let mut rest = members.clone().skip(position);
            self.members
                .iter()
                .all(|wanted| rest.next().map_or_else(is_whole, |(_, name)| is_called(name, wanted)))
        };
        match (&self.owner, types) {
            (Owner::Statics(places), _) => {
                route.origin.storage().is_some_and(|place| places.contains(&place)) && follows(0)
            }
            (Owner::Records(records), Some(types)) => {
                let is_owner = |ty| {
                    records.iter().any(|(_, size)| types.size(ty) == *size)
                        && identity(types, ty).is_some_and(|own| records.contains(&own))
                };
                members
                    .clone()
                    .enumerate()
                    .any(|(position, (record, _))| follows(position) && is_owner(record))
                    || is_whole() && embeds(types, hit.ty, &is_owner, &mut { MAX_VISITS })
            }
            (Owner::Records(_), None) => false,
        }
    }
}

/// Whether a type is a wanted one, or has one inside it.
fn embeds(types: &Types, ty: TypeId, is_wanted: &dyn Fn(TypeId) -> bool, visits: &mut u32) -> bool {
    let ty = types.innermost_element(ty);
    let (TypeKind::Record(_), Some(left)) = (types.peel(ty).1.kind, visits.checked_sub(1)) else {
        return false;
    };
    *visits = left;
    is_wanted(ty)
        || types.layout(ty).is_some_and(|layout| {
            let mut parts =
                layout.bases.iter().map(|base| base.ty).chain(layout.fields.iter().map(|field| field.ty));
            parts.any(|part| embeds(types, part, is_wanted, visits))
        })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_splits_into_its_owner_and_members() {
        for (name, owner, members) in [
            ("struct node.next", "struct node", &["next"][..]),
            ("pool[3].path[i].x", "pool", &["path", "x"]),
            ("node->at.x", "node", &["at", "x"]),
            ("Ring<[u8; 4], fn() -> u8>.head", "Ring<[u8; 4], fn() -> u8>", &["head"]),
            ("ns::count", "ns::count", &[]),
        ] {
            let (found, steps) = super::split_members(name);
            assert_eq!(
                (found, steps.iter().map(String::as_str).collect::<Vec<_>>()),
                (owner, members.to_vec())
            );
        }
    }
}
