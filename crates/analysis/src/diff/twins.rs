//! Which name in C is which in Rust.

use foldhash::{HashMap, HashSet};

/// How many words at either end of a name may be ones that its neighbours share.
const MAX_SHARED_WORDS: usize = 8;

/// What several names start or end with, in any style.
#[derive(Default)]
struct Affix {
    start: String,
    end: String,
}

impl Affix {
    fn strip<'n>(&self, name: &'n str) -> Option<&'n str> {
        name.strip_prefix(&self.start)?.strip_suffix(&self.end).filter(|rest| !rest.is_empty())
    }
}

/// `srcPort` and `src_port` are one name.
pub(super) fn in_any_style(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

/// For the members or enumerators of two twins, keys that are equal where they mean the same, as for `COLOR_RED`
/// and `Red`. Each side loses the shared words that make the most keys equal.
pub(super) fn keys(sides: [Vec<&str>; 2]) -> [Vec<String>; 2] {
    let [old, new] = sides.map(|names| readings(&names));
    let matches = |(old, new): &(&Vec<String>, &Vec<String>)| {
        let known: HashSet<_> = old.iter().collect();
        new.iter().filter(|key| known.contains(key)).count()
    };
    let pairs = old.iter().flat_map(|old| new.iter().map(move |new| (old, new)));
    // Of those that do as well, the first loses the least.
    pairs.rev().max_by_key(matches).map(|(old, new)| [old.clone(), new.clone()]).unwrap_or_default()
}

/// Some names in any style: whole, and then without each affix that most of them have.
fn readings(names: &[&str]) -> Vec<Vec<String>> {
    let whole: Vec<_> = names.iter().map(|name| in_any_style(name)).collect();
    let mut counts = HashMap::<(String, String), usize>::default();
    for name in names {
        let joints = joints(name);
        let starts = joints.iter().take(MAX_SHARED_WORDS).map(|&joint| (&name[..joint], ""));
        let ends = joints.iter().rev().take(MAX_SHARED_WORDS).map(|&joint| ("", &name[joint..]));
        for (start, end) in starts.chain(ends) {
            *counts.entry((in_any_style(start), in_any_style(end))).or_default() += 1;
        }
    }
    let is_shared = |count: usize| count * 2 >= names.len() && count >= names.len().min(2);
    let mut shared: Vec<_> = counts.into_iter().filter(|(_, count)| is_shared(*count)).collect();
    shared.sort_unstable();
    let without = |affix: Affix| {
        let keys: Vec<_> = whole.iter().map(|name| affix.strip(name).unwrap_or(name)).collect();
        let mut uses = HashMap::<&str, usize>::default();
        keys.iter().for_each(|key| *uses.entry(key).or_default() += 1);
        // Names that only their style tells apart keep it.
        keys.iter().zip(names).map(|(key, name)| if uses[key] > 1 { name } else { key }.to_string()).collect()
    };
    let affixes = shared.into_iter().map(|((start, end), _)| Affix { start, end });
    [Affix::default()].into_iter().chain(affixes).map(without).collect()
}

/// Where a name's words start, but for the first.
fn joints(name: &str) -> Vec<usize> {
    let letters = name.chars().zip(name.char_indices().skip(1));
    let starts_word = |before: char, letter: char| {
        letter != '_' && (before == '_' || !before.is_uppercase() && letter.is_uppercase())
    };
    letters.filter(|&(before, (_, letter))| starts_word(before, letter)).map(|(_, (at, _))| at).collect()
}
