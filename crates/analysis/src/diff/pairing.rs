//! Which type of the old build is which of the new.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use memlens_model::Language;
use rayon::prelude::*;

use super::compare::{changes, digest, is_alike};
use super::shape::Shape;
use super::twins::in_any_style;
use crate::ownership::Owner;

/// Namesakes are compared with those up to so many places away, when ordered by their files and sizes.
const NEAR: usize = 32;

#[derive(Default)]
pub(super) struct Paired<'b> {
    pub pairs: Vec<(&'b Shape, &'b Shape)>,
    pub added: Vec<&'b Shape>,
    pub removed: Vec<&'b Shape>,
    /// Whether one side is Rust and the other is not.
    pub are_twins: bool,
}

/// A name after its first bytes, by which most are ordered without a visit to their text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'b>([u64; 2], Cow<'b, str>);

impl<'b> Key<'b> {
    fn new(name: Cow<'b, str>) -> Self {
        let byte = |index: usize| name.as_bytes().get(index).copied().unwrap_or(0);
        Self([0, 8].map(|start| u64::from_be_bytes(std::array::from_fn(|index| byte(start + index)))), name)
    }
}

/// Pairs types by name, and what is left of C's with what is left of Rust's by their last names.
pub(super) fn pair<'b>(old: &'b [Shape], new: &'b [Shape]) -> Paired<'b> {
    let mut by_name = Paired::default();
    by_name.add(old.iter(), new.iter(), |shape| Some(Cow::from(&shape.key)));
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
fn distinct<'b>(mut shapes: Vec<&'b Shape>, taken: &[&'b Shape]) -> Vec<&'b Shape> {
    if shapes.len() + taken.len() > 1 {
        let mut by_digest = HashMap::<_, Vec<_>>::default();
        taken.iter().for_each(|shape| by_digest.entry(digest(shape)).or_default().push(*shape));
        shapes.retain(|shape| {
            let known = by_digest.entry(digest(shape)).or_default();
            let is_new = !known.iter().any(|known| is_alike(known, shape));
            known.extend(is_new.then_some(*shape));
            is_new
        });
    }
    shapes
}

/// The places of the namesakes that may be pairs: those that are near, and those that may be alike.
fn candidates(old: &[&Shape], new: &[&Shape]) -> Vec<(usize, usize)> {
    let near = |a: usize| (a.saturating_sub(NEAR)..new.len().min(a + NEAR + 1)).map(move |b| (a, b));
    let mut all: Vec<_> = (0..old.len()).flat_map(near).collect();
    if old.len().max(new.len()) > NEAR {
        let mut by_digest = HashMap::<_, Vec<_>>::default();
        new.iter().enumerate().for_each(|(b, shape)| by_digest.entry(digest(shape)).or_default().push(b));
        for (a, shape) in old.iter().enumerate() {
            all.extend(by_digest.get(&digest(shape)).into_iter().flatten().map(|&b| (a, b)));
        }
        all.sort_unstable();
    }
    all
}

/// `packet_header_t` and `ffi::PacketHeader` are twins.
fn twin_name(shape: &Shape) -> Option<Cow<'_, str>> {
    let last =
        shape.name.rsplit("::").next().filter(|_| {
            shape.owner != Owner::Standard && shape.holder.is_none() && !shape.name.contains('<')
        })?;
    Some(in_any_style(last.strip_suffix("_t").unwrap_or(last)).into())
}

impl<'b> Paired<'b> {
    fn add(
        &mut self,
        old: impl Iterator<Item = &'b Shape>,
        new: impl Iterator<Item = &'b Shape>,
        key: fn(&Shape) -> Option<Cow<'_, str>>,
    ) {
        let sided = old.map(|shape| (false, shape)).chain(new.map(|shape| (true, shape)));
        let mut all: Vec<_> =
            sided.filter_map(|(is_new, shape)| Some((Key::new(key(shape)?), is_new, shape))).collect();
        all.par_sort_by(|a, b| a.0.cmp(&b.0));
        for group in all.chunk_by(|a, b| a.0 == b.0) {
            if let [(_, false, old), (_, true, new)] = group {
                self.pairs.push((old, new));
                continue;
            }
            let side = |wanted| group.iter().filter(move |each| each.1 == wanted).map(|(.., shape)| *shape);
            let [old, new] = [false, true].map(|is_new| Vec::from_iter(side(is_new)));
            let first = self.pairs.len();
            self.add_by_origin(&old, &new);
            let (before, after): (Vec<_>, Vec<_>) = self.pairs[first..].iter().copied().unzip();
            self.add_namesakes(distinct(old, &before), distinct(new, &after));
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
        let mut by_digests = HashMap::<_, Vec<(&Shape, &Shape)>>::default();
        for sides in origins.into_values() {
            let [old, new] = sides.map(|shapes| distinct(shapes, &[]));
            let (&[old], &[new]) = (&old[..], &new[..]) else { continue };
            let known = by_digests.entry((digest(old), digest(new))).or_default();
            if !known.iter().any(|(a, b)| is_alike(a, old) && is_alike(b, new)) {
                known.push((old, new));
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
        let mut candidates = candidates(&old, &new);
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
        let (mut old, mut new) = (old.into_iter().flatten(), new.into_iter().flatten());
        let left_over = old.clone().count().min(new.clone().count());
        self.pairs.extend(old.by_ref().take(left_over).zip(new.by_ref()));
        self.removed.extend(old);
        self.added.extend(new);
    }
}
