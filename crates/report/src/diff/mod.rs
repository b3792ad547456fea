//! The report of `memlens diff`.

mod sentences;
mod write;

use memlens_analysis::diff::{Cause, Difference, Resize, Shape, TypeChange};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::write::Markdown;
use crate::{Input, Place};

/// What differs between two builds.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Diff {
    /// The old build.
    pub old: Input,
    /// The new build.
    pub new: Input,
    /// How many types both have.
    pub compared: usize,
    /// How many changes break a layout, and are not accepted.
    pub breaks: usize,
    /// The types that changed by themselves, the breaks first.
    pub types: Vec<ChangedType>,
    /// The types that only the new build has.
    pub added_types: Vec<String>,
    /// The types that only the old build has.
    pub removed_types: Vec<String>,
    /// The sections whose sizes differ.
    pub sections: Vec<Resized>,
    /// The statics whose change the causes above do not account for.
    pub statics: Vec<Resized>,
    /// Likewise the frames.
    pub frames: Vec<Resized>,
    /// What could not be compared.
    pub notes: Vec<String>,
    /// How many rows of each list the text shows.
    #[serde(skip)]
    pub top: usize,
}

/// What a change means for code that was built for the old type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It would go wrong.
    Break,
    /// It would, and the configuration says that this is intended.
    Accepted,
    /// It still works.
    Compatible,
}

/// A cause and its effects.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ChangedType {
    /// The type's qualified name.
    pub name: String,
    /// `struct`, `class`, `union` or `enum`.
    pub kind: &'static str,
    /// What the change means.
    pub verdict: Verdict,
    /// Its size in the old build.
    pub old_size: u64,
    /// Its size in the new one.
    pub new_size: u64,
    /// The line that declares it now.
    pub declared: Option<Place>,
    /// What changed, as phrases.
    pub changes: Vec<String>,
    /// The members, enumerators and functions that were changed.
    pub members: Vec<String>,
    /// The types that changed because they hold it.
    pub types: Vec<Resized>,
    /// The statics that did.
    pub statics: Vec<Resized>,
    /// The frames that did.
    pub frames: Vec<Resized>,
    #[serde(skip)]
    label: String,
}

/// Something with a size in each build that has it.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Resized {
    /// Its name.
    pub name: String,
    /// Its size in the old build.
    pub old_size: Option<u64>,
    /// Its size in the new one.
    pub new_size: Option<u64>,
    /// A static's section.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
    /// Its section in the old build, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_section: Option<String>,
    /// Beneath a cause, the bytes of its growth that the cause accounts for, unless that is all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<i64>,
}

impl From<&Resize<'_>> for Resized {
    fn from(resize: &Resize<'_>) -> Self {
        let section = resize.new.or(resize.old).and_then(|each| each.section.as_deref().map(String::from));
        Self {
            name: resize.name.to_owned(),
            old_size: resize.old.map(|each| each.size),
            new_size: resize.new.map(|each| each.size),
            old_section: resize
                .old
                .and_then(|each| each.section.as_deref().map(String::from))
                .filter(|old| Some(old) != section.as_ref()),
            section,
            share: resize.share.and_then(|share| share.try_into().ok()),
        }
    }
}

impl From<&TypeChange<'_>> for Resized {
    fn from(TypeChange { old, new, .. }: &TypeChange<'_>) -> Self {
        Self {
            name: new.name.clone(),
            old_size: Some(old.size),
            new_size: Some(new.size),
            section: None,
            old_section: None,
            share: None,
        }
    }
}

impl Diff {
    /// Describes a difference. `accepts` says whether a break is intended.
    pub fn new(
        (old, new): (Input, Input),
        difference: &Difference<'_>,
        accepts: impl Fn(&ChangedType) -> bool,
    ) -> Self {
        let mut types: Vec<_> = difference.causes.par_iter().map(ChangedType::new).collect();
        for each in types.iter_mut().filter(|each| each.verdict == Verdict::Break && accepts(each)) {
            each.verdict = Verdict::Accepted;
        }
        types.sort_by_key(|each| (each.verdict, std::cmp::Reverse(each.types.len())));
        let names = |shapes: &[&Shape]| shapes.iter().map(|shape| shape.name.clone()).collect();
        Self {
            old,
            new,
            compared: difference.compared,
            breaks: types.iter().filter(|each| each.verdict == Verdict::Break).count(),
            types,
            added_types: names(&difference.added),
            removed_types: names(&difference.removed),
            sections: all(&difference.sections),
            statics: all(&difference.statics),
            frames: all(&difference.frames),
            notes: Vec::new(),
            top: usize::MAX,
        }
    }
}

impl ChangedType {
    fn new(cause: &Cause<'_>) -> Self {
        let TypeChange { old, new, changes } = &cause.change;
        let breaks = cause.change.breaks() || cause.types.iter().any(TypeChange::breaks);
        let mut members: Vec<_> =
            changes.iter().filter_map(|change| change.subject()).map(str::to_owned).collect();
        members.sort();
        members.dedup();
        Self {
            label: crate::layout::type_label(&new.name, new.language).into_owned(),
            name: new.name.clone(),
            kind: new.keyword,
            verdict: if breaks { Verdict::Break } else { Verdict::Compatible },
            old_size: old.size,
            new_size: new.size,
            declared: new.declared.clone().or(old.declared.clone()).map(Into::into),
            changes: sentences::of(&cause.change),
            members,
            types: all(&cause.types),
            statics: all(&cause.statics),
            frames: all(&cause.frames),
        }
    }
}

fn all<'a, T>(items: &'a [T]) -> Vec<Resized>
where
    Resized: From<&'a T>,
{
    items.iter().map(Resized::from).collect()
}
