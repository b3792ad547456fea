//! What moved or grew between two builds, and why.
//!
//! Each build is first reduced to a [`Build`], which holds nothing that depends on the compiler's version,
//! the build's paths or the order of units. Types are then paired and compared. A type that differs only
//! because one of its members' types does is not a change of its own, but an effect of that cause, as are
//! the statics and frames that hold it.

mod anonymous;
mod arrangement;
mod blame;
mod build;
mod compare;
mod frames;
mod meaning;
mod pairing;
mod roots;
mod shape;
mod twins;

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use self::blame::{Blamed, STACK_ROUNDING};
pub use self::build::{Build, Sized, only_declared};
pub use self::compare::{Change, Position, Shift};
pub use self::frames::{changed_frames, lost_function};
pub use self::shape::Shape;
use crate::names;
use crate::ownership::Owner;
pub use crate::passing::Route;

/// All that differs.
#[derive(Debug, Default)]
pub struct Difference<'b> {
    /// The types that changed by themselves, by name.
    pub causes: Vec<Cause<'b>>,
    /// The types that only the new build has.
    pub added: Vec<&'b Shape>,
    /// The types that only the old build has.
    pub removed: Vec<&'b Shape>,
    /// How many types both have.
    pub compared: usize,
    /// The sections whose sizes differ.
    pub sections: Vec<Resize<'b>>,
    /// The statics whose change the causes above do not account for.
    pub statics: Vec<Resize<'b>>,
    /// Likewise the frames.
    pub frames: Vec<Resize<'b>>,
}

/// One type in both builds.
#[derive(Debug)]
pub struct TypeChange<'b> {
    /// As it was.
    pub old: &'b Shape,
    /// As it is.
    pub new: &'b Shape,
    /// What differs.
    pub changes: Vec<Change>,
}

/// A type that changed by itself, and what follows from that.
#[derive(Debug)]
pub struct Cause<'b> {
    /// The type.
    pub change: TypeChange<'b>,
    /// The types that changed because they hold it, at any depth.
    pub types: Vec<TypeChange<'b>>,
    /// The statics that did.
    pub statics: Vec<Resize<'b>>,
    /// The frames that did.
    pub frames: Vec<Resize<'b>>,
}

/// A section, static or frame that differs, or that only one build has.
#[derive(Clone, Copy, Debug)]
pub struct Resize<'b> {
    /// Its name.
    pub name: &'b str,
    /// As it was.
    pub old: Option<&'b Sized>,
    /// As it is.
    pub new: Option<&'b Sized>,
    /// The bytes of its growth that a cause accounts for, unless that is all of them.
    pub share: Option<i128>,
}

impl TypeChange<'_> {
    /// Whether code built for the old layout would misread the new one.
    pub fn breaks(&self) -> bool {
        self.changes.iter().any(Change::breaks)
    }

    fn growth(&self) -> i128 {
        i128::from(self.new.size) - i128::from(self.old.size)
    }
}

impl Resize<'_> {
    /// By how many bytes it grew.
    pub fn growth(&self) -> i128 {
        let size = |side: Option<&Sized>| side.map_or(0, |each| i128::from(each.size));
        size(self.new) - size(self.old)
    }
}

/// Compares two builds. The types that count are the `wanted` ones and those that they hold, less the
/// `ignored` and the standard library's. Any other is a cause only if it changed one that counts.
pub fn compare<'b>(
    old: &'b Build,
    new: &'b Build,
    wanted: impl Fn(&Shape) -> bool + Sync,
    ignored: impl Fn(&Shape) -> bool + Sync,
) -> Difference<'b> {
    let allowed = |shape: &Shape| shape.owner != Owner::Standard && !ignored(shape);
    let find_held = || {
        let by_key =
            LazyCell::new(|| HashMap::from_iter(new.types.iter().map(|shape| (shape.key.as_str(), shape))));
        let mut held = HashSet::default();
        let mut pending: Vec<&Shape> =
            new.types.iter().filter(|shape| allowed(shape) && wanted(shape)).collect();
        while let Some(shape) = pending.pop() {
            let keys = shape
                .members
                .iter()
                .filter_map(|member| member.record.as_deref())
                .filter(|key| held.insert(*key));
            pending.extend(keys.filter_map(|key| by_key.get(key).copied()).filter(|inner| allowed(inner)));
        }
        held
    };
    let (mut paired, mut held) = rayon::join(|| pairing::pair(&old.types, &new.types), find_held);
    for (repeated, cover) in anonymous::take_repeated(&mut paired.pairs) {
        held.extend(wanted(repeated).then_some(cover.key.as_str()));
    }
    let matters = |shape: &Shape| {
        let has_held_holder = || shape.holder.as_ref().is_some_and(|name| held.contains(&*names::key(name)));
        allowed(shape) && (wanted(shape) || held.contains(shape.key.as_str()) || has_held_holder())
    };
    // An anonymous type comes and goes with what leads to it.
    let is_listed = |shape: &&Shape| shape.holder.is_none() && matters(shape);
    let mut difference = Difference {
        compared: paired.pairs.par_iter().filter(|(_, new)| matters(new)).count(),
        added: paired.added.into_iter().filter(is_listed).collect(),
        removed: paired.removed.into_iter().filter(is_listed).collect(),
        ..Difference::default()
    };
    let changed = paired.pairs.into_par_iter().map(|(old, new)| TypeChange {
        old,
        new,
        changes: compare::changes(old, new),
    });
    let changed: Vec<_> = changed.filter(|each| !each.changes.is_empty()).collect();
    let roots = roots::roots(&changed, matters);
    let resized = (resizes(&old.statics, &new.statics), resizes(&old.frames, &new.frames));
    let holders = resized.0.iter().chain(&resized.1).filter_map(|resize| resize.old.and(resize.new));
    let in_holders: HashSet<&str> = holders.flat_map(|each| each.contents.keys()).collect();
    let mut places = vec![0; roots.len()];
    let own = (0..roots.len()).filter(|index| roots[*index] == *index);
    own.enumerate().for_each(|(place, index)| places[index] = place);
    let with_places = changed.par_iter().zip(&roots).map(|(change, &root)| (change, places[root]));
    let in_holders = with_places.filter(|(change, _)| in_holders.contains(change.new.key.as_str()));
    let blamed = Blamed::new(in_holders.collect::<Vec<_>>());
    let mut effects = Vec::new();
    difference.causes.reserve(changed.len());
    for (index, change) in changed.into_iter().enumerate() {
        if roots[index] == index {
            difference.causes.push(Cause {
                change,
                types: Vec::new(),
                statics: Vec::new(),
                frames: Vec::new(),
            });
        } else if matters(change.new) {
            effects.push((places[roots[index]], change));
        }
    }
    effects.into_iter().for_each(|(place, change)| difference.causes[place].types.push(change));
    for resize in resized.0 {
        blamed.share_out(resize, 0, |place, resize| {
            place.map_or(&mut difference.statics, |place| &mut difference.causes[place].statics).push(resize);
        });
    }
    for resize in resized.1.into_iter().filter(|resize| resize.old.and(resize.new).is_some()) {
        blamed.share_out(resize, STACK_ROUNDING, |place, resize| {
            place.map_or(&mut difference.frames, |place| &mut difference.causes[place].frames).push(resize);
        });
    }
    difference.causes.retain(|cause| matters(cause.change.new) || !cause.types.is_empty());
    if paired.are_twins {
        // They are different programs, which share only types.
        return Difference { statics: Vec::new(), frames: Vec::new(), ..difference };
    }
    difference.sections = resizes(&old.sections, &new.sections);
    difference
}

/// What differs between two lists by name, the largest change first.
fn resizes<'b>(old: &'b HashMap<String, Sized>, new: &'b HashMap<String, Sized>) -> Vec<Resize<'b>> {
    let known =
        old.par_iter().map(|(name, each)| Resize { name, old: Some(each), new: new.get(name), share: None });
    let added = new.par_iter().filter(|(name, _)| !old.contains_key(*name));
    let all = known.chain(added.map(|(name, each)| Resize { name, old: None, new: Some(each), share: None }));
    let place = |side: Option<&'b Sized>| side.map(|each| (each.size, &each.section));
    let mut differing: Vec<_> = all.filter(|resize| place(resize.old) != place(resize.new)).collect();
    differing.sort_by_key(|resize| (std::cmp::Reverse(resize.growth().abs()), resize.name));
    differing
}
