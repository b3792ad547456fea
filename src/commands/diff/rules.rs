//! What `memlens.toml` says of a diff: which types are compared, and which changes are accepted.

use memlens_analysis::diff::Shape;
use memlens_analysis::names::Pattern;
use memlens_analysis::ownership::path_matches;
use memlens_report::diff::ChangedType;
use toml::Spanned;

use crate::config::{self, Config};

/// Every name in the rules must be in one of the builds, so that a misspelt one never passes.
pub fn require_matches(config: &Config, shapes: &[&Shape]) -> anyhow::Result<()> {
    let rules = &config.diff;
    let named = |name: &Spanned<String>| {
        let pattern = [Pattern::new(name.get_ref())];
        let found: Vec<_> = shapes.iter().filter(|shape| is_named(&pattern, shape)).collect();
        let no_match = || config.no_match("type", name, shapes.iter().map(|shape| &*shape.name));
        Some(found).filter(|found| !found.is_empty()).ok_or_else(no_match)
    };
    rules.only.iter().chain(&rules.ignore).try_for_each(|name| named(name).map(drop))?;
    if let Some(file) = rules.files.iter().find(|file| !shapes.iter().any(|shape| is_in(file, shape))) {
        return Err(config.no_match("file that declares a type", file, []));
    }
    for accepted in &rules.accept {
        let found = named(&accepted.name)?;
        let is_known =
            |member: &&Spanned<String>| found.iter().any(|shape| shape.has_member(member.get_ref()));
        if let Some(member) = accepted.members.iter().find(|member| !is_known(member)) {
            return Err(config.no_match(&format!("member of {}", accepted.name), member, []));
        }
    }
    Ok(())
}

pub fn patterns<'n>(names: impl IntoIterator<Item = &'n Spanned<String>>) -> Vec<Pattern> {
    names.into_iter().map(|name| Pattern::new(name.get_ref())).collect()
}

pub fn is_named(patterns: &[Pattern], shape: &Shape) -> bool {
    let matches = |name: &String| patterns.iter().any(|pattern| pattern.rank(name).is_some());
    matches(&shape.name) || shape.holder.as_ref().is_some_and(matches)
}

fn is_in(wanted: &Spanned<String>, shape: &Shape) -> bool {
    shape.file.as_ref().is_some_and(|file| path_matches(wanted.get_ref(), file))
}

pub fn filter(rules: &config::Diff) -> impl Fn(&Shape) -> bool {
    let only = patterns(&rules.only);
    move |shape| {
        (only.is_empty() || is_named(&only, shape))
            && (rules.files.is_empty() || rules.files.iter().any(|file| is_in(file, shape)))
    }
}

pub fn accepts(rules: &config::Diff, change: &ChangedType) -> bool {
    rules.accept.iter().any(|accepted| {
        Pattern::new(accepted.name.get_ref()).rank(&change.name).is_some()
            && accepted.size == change.new_size
            && change
                .members
                .iter()
                .all(|member| accepted.members.iter().any(|each| each.get_ref() == member))
    })
}
