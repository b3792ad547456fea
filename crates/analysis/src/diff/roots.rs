//! Which changed types only follow from the change of a record that they hold.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::shape::Shape;
use super::{Change, TypeChange};

/// For each changed type, the one that its change goes back to: itself, unless the records that it holds
/// account for all that is new in it. A type that `matters` is reported in any case.
pub(super) fn roots(changed: &[TypeChange<'_>], matters: impl Fn(&Shape) -> bool + Sync) -> Vec<usize> {
    let holders = changed.par_iter().flat_map_iter(|each| &each.new.members);
    let records: HashSet<&str> = holders.filter_map(|member| member.record.as_deref()).collect();
    let keyed = changed.par_iter().enumerate().map(|(index, each)| (each.new.key.as_str(), index));
    let mut by_key = HashMap::<_, Vec<_>>::default();
    for (key, index) in keyed.filter(|(key, _)| records.contains(key)).collect::<Vec<_>>() {
        by_key.entry(key).or_default().push(index);
    }
    let source = |each: &TypeChange<'_>| {
        let held = each.new.members.iter().filter_map(|member| by_key.get(member.record.as_deref()?));
        // Of several, one that would else go unseen, or the one that pushes hardest the way that the type went.
        let strongest = |can_cause: &dyn Fn(&TypeChange<'_>) -> bool| {
            let able = held.clone().flatten().copied().filter(|&index| can_cause(&changed[index]));
            let push =
                |inner: &TypeChange<'_>| (!matters(inner.new), inner.growth() * each.growth().signum());
            able.max_by_key(|&index| push(&changed[index]))
        };
        match &each.changes[..] {
            [Change::Route(..)] => strongest(&|inner| inner.breaks()),
            [rest @ .., passing @ Change::Passing(_)] => {
                let passer = strongest(&|inner| inner.changes.last() == Some(passing))?;
                if rest.is_empty() {
                    Some(passer)
                } else {
                    follows(each, rest).then(|| strongest(&is_reshaped))?
                }
            }
            all => follows(each, all).then(|| strongest(&is_reshaped))?,
        }
    };
    let sources: Vec<_> = changed.par_iter().map(source).collect();
    let root = |index: usize| {
        let mut seen = HashSet::default();
        let chain = std::iter::successors(sources[index], |&index| sources[index]);
        let last = chain.take_while(|index| seen.insert(*index)).last();
        last.filter(|&root| sources[root].is_none()).unwrap_or(index)
    };
    (0..changed.len()).into_par_iter().map(root).collect()
}

/// Whether new sizes and alignments of the records that a type holds account for some of its `changes`.
fn follows(each: &TypeChange<'_>, changes: &[Change]) -> bool {
    changes.iter().all(Change::may_follow) && each.old.leads_to(each.new)
}

fn is_reshaped(each: &TypeChange<'_>) -> bool {
    (each.old.size, each.old.align) != (each.new.size, each.new.align)
}
