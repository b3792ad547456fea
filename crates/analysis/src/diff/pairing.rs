//! Which type of the old build is which of the new.

use std::collections::BTreeMap;

use foldhash::HashMap;
use memlens_model::Language;

use super::compare::{changes, in_any_style, is_alike};
use super::shape::Shape;
use crate::ownership::Owner;

#[derive(Default)]
pub(super) struct Paired<'b> {
    pub pairs: Vec<(&'b Shape, &'b Shape)>,
    pub added: Vec<&'b Shape>,
    pub removed: Vec<&'b Shape>,
    /// Whether one side is Rust and the other is not.
    pub are_twins: bool,
}

/// Pairs types by name, and what is left of C's with what is left of Rust's by their last names.
pub(super) fn pair<'b>(old: &'b [Shape], new: &'b [Shape]) -> Paired<'b> {
    let mut by_name = Paired::default();
    by_name.add(old.iter(), new.iter(), |shape| Some(shape.key.clone()));
    let is_rust = |shape: &&Shape| shape.language == Language::Rust;
    let own = |shapes: &'b [Shape]| shapes.iter().filter(|shape| shape.owner != Owner::Standard);
    if own(old).any(|shape| is_rust(&shape)) == own(new).any(|shape| is_rust(&shape)) {
        by_name.pair_by_typedefs();
        return by_name;
    }
    let mut paired = Paired { pairs: by_name.pairs, are_twins: true, ..Paired::default() };
    paired.add(by_name.removed.into_iter(), by_name.added.into_iter(), twin_name);
    paired
}

/// The new key of each type that is paired by a typedef, by its old one.
pub(super) fn renamed(old: &[Shape], new: &[Shape]) -> HashMap<String, String> {
    let Paired { pairs, are_twins, .. } = pair(old, new);
    let renamed =
        pairs.into_iter().filter(|(old, new)| !are_twins && old.holder.is_none() && old.key != new.key);
    renamed.map(|(old, new)| (old.key.clone(), new.key.clone())).collect()
}

/// One of each layout among some shapes, but for those that are `taken`.
fn distinct<'b>(shapes: Vec<&'b Shape>, mut taken: Vec<&'b Shape>) -> Vec<&'b Shape> {
    let first = taken.len();
    for shape in shapes {
        if !taken.iter().any(|known| is_alike(known, shape)) {
            taken.push(shape);
        }
    }
    taken.split_off(first)
}

/// `packet_header_t` and `ffi::PacketHeader` are twins.
fn twin_name(shape: &Shape) -> Option<String> {
    let last =
        shape.name.rsplit("::").next().filter(|_| {
            shape.owner != Owner::Standard && shape.holder.is_none() && !shape.name.contains('<')
        })?;
    Some(in_any_style(last.strip_suffix("_t").unwrap_or(last)))
}

impl<'b> Paired<'b> {
    fn add(
        &mut self,
        old: impl Iterator<Item = &'b Shape>,
        new: impl Iterator<Item = &'b Shape>,
        key: fn(&Shape) -> Option<String>,
    ) {
        let mut groups: BTreeMap<String, [Vec<&Shape>; 2]> = BTreeMap::new();
        for (side, shape) in old.map(|shape| (0, shape)).chain(new.map(|shape| (1, shape))) {
            let Some(key) = key(shape) else { continue };
            groups.entry(key).or_default()[side].push(shape);
        }
        for [old, new] in groups.into_values() {
            let first = self.pairs.len();
            self.add_by_origin(&old, &new);
            let (before, after) = self.pairs[first..].iter().copied().unzip();
            self.add_namesakes(distinct(old, before), distinct(new, after));
        }
    }

    /// What the same unit takes from the same file is the same type, whichever namesake it is now most like.
    fn add_by_origin(&mut self, old: &[&'b Shape], new: &[&'b Shape]) {
        let mut origins: BTreeMap<&str, [Vec<&Shape>; 2]> = BTreeMap::new();
        for (side, shapes) in [old, new].into_iter().enumerate() {
            for (origin, shape) in shapes.iter().filter_map(|shape| Some((shape.origin.as_ref()?, *shape))) {
                origins.entry(origin).or_default()[side].push(shape);
            }
        }
        let first = self.pairs.len();
        for sides in origins.into_values() {
            let [old, new] = sides.map(|shapes| distinct(shapes, Vec::new()));
            if let (&[old], &[new]) = (&old[..], &new[..])
                && !self.pairs[first..].iter().any(|(a, b)| is_alike(a, old) && is_alike(b, new))
            {
                self.pairs.push((old, new));
            }
        }
    }

    /// A struct that gained or changed its tag is still the one that its typedef names.
    fn pair_by_typedefs(&mut self) {
        let names = |shape: &'b Shape| shape.aliases.iter().chain([&shape.key]);
        let mut added: Vec<_> = self.added.drain(..).map(Some).collect();
        let places: BTreeMap<_, _> = added
            .iter()
            .flatten()
            .enumerate()
            .flat_map(|(place, shape)| names(shape).map(move |name| (name, place)))
            .collect();
        self.removed.retain(|old| {
            let new = names(old).find_map(|name| added[*places.get(name)?].take());
            self.pairs.extend(new.map(|new| (*old, new)));
            new.is_none()
        });
        self.added.extend(added.into_iter().flatten());
    }

    /// Of different types with one name, the most alike are paired first.
    fn add_namesakes(&mut self, mut old: Vec<&'b Shape>, mut new: Vec<&'b Shape>) {
        let file = Shape::file_name;
        let by_content = |shape: &&'b Shape| (file(shape), shape.size, shape.members.len());
        old.sort_by_key(by_content);
        new.sort_by_key(by_content);
        let distance = |a: &'b Shape, b: &'b Shape| {
            let differences = changes(a, b).len();
            (differences > 0, file(a) != file(b), differences)
        };
        let indexes = (0..old.len()).flat_map(|a| (0..new.len()).map(move |b| (a, b)));
        let mut candidates: Vec<_> = indexes.collect();
        if candidates.len() > 1 {
            candidates.sort_by_cached_key(|&(a, b)| distance(old[a], new[b]));
        }
        let (mut old, mut new): (Vec<_>, Vec<_>) =
            (old.into_iter().map(Some).collect(), new.into_iter().map(Some).collect());
        for (a, b) in candidates {
            if let (Some(before), Some(after)) = (old[a], new[b]) {
                self.pairs.push((before, after));
                (old[a], new[b]) = (None, None);
            }
        }
        self.removed.extend(old.into_iter().flatten());
        self.added.extend(new.into_iter().flatten());
    }
}
