//! Matching names as people type them.
//!
//! A typed name may leave out keywords, leading or inner parts of any path, and trailing or all
//! template arguments, and may be spaced in any way. The less it leaves out, the better it ranks.

pub(crate) mod lookup;
mod short;
mod syntax;

use memlens_model::Address;
use wildmatch::WildMatch;

pub use self::short::{shorten, shorten_cpp};
use self::syntax::{Segment, Term};

/// A name that a user typed.
#[derive(Debug)]
pub struct Pattern {
    text: String,
    terms: Vec<Term>,
    glob: Option<WildMatch>,
}

/// How well a name matches, from the best on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Nothing is left out.
    Exact,
    /// Parts of paths are left out.
    Unqualified,
    /// Trailing template arguments are left out.
    DefaultArguments,
    /// All template arguments are left out.
    AnyArguments,
    /// Only wildcards make it match.
    Glob,
}

impl Pattern {
    /// Reads what was typed.
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let terms = syntax::parse(text);
        let glob =
            text.contains(['*', '?']).then(|| WildMatch::new(&unspaced(syntax::without_keyword(text))));
        Self { text: text.to_owned(), terms, glob }
    }

    /// What was typed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The keyword that it starts with, such as `struct`.
    pub fn keyword(&self) -> Option<&str> {
        Some(self.text[..self.text.len() - syntax::without_keyword(&self.text).len()].trim())
            .filter(|word| !word.is_empty())
    }

    /// The address that it is, if it is a number in hex.
    pub fn address(&self) -> Option<Address> {
        u64::from_str_radix(self.text.strip_prefix("0x")?, 16).ok().map(Address)
    }

    /// Whether it has wildcards.
    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// The word that every match but a wildcard's has as its last name before any `<`.
    pub fn stem(&self) -> Option<&str> {
        match self.terms.as_slice() {
            [Term::Path(path)] => {
                path.last().map(|segment| segment.word.as_str()).filter(|word| !syntax::is_builtin(word))
            }
            _ => None,
        }
    }

    /// How well a qualified name matches, if at all.
    pub fn rank(&self, name: &str) -> Option<Rank> {
        let literal = || {
            let possible = self.stem().is_none_or(|stem| name.contains(stem)) && !self.terms.is_empty();
            possible.then(|| match_terms(&self.terms, &syntax::parse(name)))?
        };
        if name == self.text {
            return Some(Rank::Exact);
        }
        literal().or_else(|| self.glob_matches(name).then_some(Rank::Glob))
    }

    fn glob_matches(&self, name: &str) -> bool {
        let Some(glob) = &self.glob else { return false };
        let name = unspaced(name);
        let scopes = name[..name.find('<').unwrap_or(name.len())].match_indices("::").map(|(at, _)| at + 2);
        std::iter::once(0).chain(scopes).any(|start| glob.matches(&name[start..]))
            || name.contains('<') && glob.matches(&shorten(&name))
    }

    /// Up to five names that are nearly what was typed, the nearest first.
    pub fn suggestions<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Vec<String> {
        let typed = last_word(syntax::without_keyword(&self.text)).to_lowercase();
        let allowed = (typed.chars().count() / 3).clamp(1, 4);
        let distance = |name: &str| {
            let word = last_word(name).to_lowercase();
            let edits =
                (word.len().abs_diff(typed.len()) <= allowed).then(|| strsim::osa_distance(&typed, &word));
            let part =
                (typed.len() >= 3 && word.contains(&typed)).then(|| allowed + word.len() - typed.len());
            edits.filter(|edits| *edits <= allowed && *edits < typed.len()).or(part)
        };
        let mut near: Vec<_> =
            names.into_iter().filter_map(|name| Some((distance(name)?, name.len(), name))).collect();
        near.sort_unstable();
        near.dedup();
        near.into_iter().take(5).map(|(.., name)| name.to_owned()).collect()
    }
}

/// A name with the differences between compilers' spellings removed, for telling whether two are the same.
pub fn key(name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return name.to_owned();
    }
    let mut key = String::with_capacity(name.len());
    syntax::write(&syntax::parse(name), &mut key);
    key
}

/// A Rust member's name as the source has it: rustc writes `__0` for a tuple's `0`.
pub fn tuple_index(name: &str) -> &str {
    name.strip_prefix("__").filter(|index| index.parse::<u32>().is_ok()).unwrap_or(name)
}

/// Keeps the candidates of the best rank, in their order.
pub fn best<R: Ord + Copy, T>(ranked: impl IntoIterator<Item = (R, T)>) -> Vec<T> {
    let ranked: Vec<_> = ranked.into_iter().collect();
    let best = ranked.iter().map(|(rank, _)| *rank).min();
    ranked.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, candidate)| candidate).collect()
}

fn unspaced(text: &str) -> String {
    text.replace(' ', "")
}

fn last_word(name: &str) -> &str {
    let path = &name[..name.find('<').unwrap_or(name.len())];
    path.rsplit("::").find(|word| !word.starts_with('{')).unwrap_or(path)
}

fn match_terms(typed: &[Term], name: &[Term]) -> Option<Rank> {
    if typed.len() != name.len() {
        return None;
    }
    typed.iter().zip(name).try_fold(Rank::Exact, |rank, pair| match pair {
        (Term::Path(typed), Term::Path(name)) => Some(rank.max(match_path(typed, name)?)),
        (Term::Sign(typed), Term::Sign(name)) if typed == name => Some(rank),
        _ => None,
    })
}

/// The last segments must match, and the other typed ones in order.
fn match_path(typed: &[Segment], name: &[Segment]) -> Option<Rank> {
    let mut rank = if typed.len() == name.len() { Rank::Exact } else { Rank::Unqualified };
    let (mut typed, mut name) = (typed.iter().rev(), name.iter().rev());
    rank = rank.max(match_segment(typed.next()?, name.next()?)?);
    typed.try_fold(rank, |rank, typed| Some(rank.max(name.find_map(|name| match_segment(typed, name))?)))
}

fn match_segment(typed: &Segment, name: &Segment) -> Option<Rank> {
    let reexported = typed.word == "std" && matches!(name.word.as_str(), "core" | "alloc");
    // rustc numbers `impl` blocks, and does not say whose they are.
    if name.word.starts_with("{impl#") && typed.word.starts_with(char::is_uppercase) {
        return Some(Rank::Glob);
    }
    if typed.word != name.word {
        return reexported.then_some(Rank::Unqualified);
    }
    match (&typed.arguments, &name.arguments) {
        (None, None) => Some(Rank::Exact),
        (None, Some(_)) => Some(Rank::AnyArguments),
        (Some(typed), Some(name)) if typed.len() <= name.len() => {
            let rank = if typed.len() == name.len() { Rank::Exact } else { Rank::DefaultArguments };
            typed
                .iter()
                .zip(name)
                .try_fold(rank, |rank, (typed, name)| Some(rank.max(match_terms(typed, name)?)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Rank::*;
    use super::*;

    #[test]
    fn names_match_as_people_type_them() {
        for (typed, name, rank) in [
            ("struct  node", "node", Some(Exact)),
            ("node", "list::node", Some(Unqualified)),
            ("node", "inode", None),
            ("list", "list::node", None),
            ("::ns :: Box< int >", "ns::Box<int>", Some(Exact)),
            ("Box", "ns::Box<int>", Some(AnyArguments)),
            ("Box<long>", "ns::Box<int>", None),
            ("Box<unsigned long>", "Box<long unsigned int>", Some(Exact)),
            ("Box<unsigned>", "Box<unsigned int>", Some(Exact)),
            ("Box<char>", "Box<signed char>", None),
            ("Box<const char*>", "Box<char const *>", Some(Exact)),
            ("Box<const char*>", "Box<char *const>", None),
            ("array<int,3>", "std::array<int, 3UL>", Some(Unqualified)),
            ("std::list<int>", "std::__cxx11::list<int, std::allocator<int> >", Some(DefaultArguments)),
            ("Hidden", "(anonymous namespace)::Hidden", Some(Unqualified)),
            (
                "Option<NonZero<u32>>",
                "core::option::Option<core::num::nonzero::NonZero<u32>>",
                Some(Unqualified),
            ),
            (
                "std::vec::Vec<&'static str>",
                "alloc::vec::Vec<&str, alloc::alloc::Global>",
                Some(DefaultArguments),
            ),
            ("Option<fn(u8)->u8>", "core::option::Option<fn(u8) -> u8>", Some(Unqualified)),
            ("(u8,Key)", "(u8, demo::Key)", Some(Unqualified)),
            ("Store::flush", "app::{impl#0}::flush", Some(Glob)),
            ("tcp*_sock", "tcp6_sock", Some(Glob)),
            ("struct Ro?te", "net::Route", Some(Glob)),
            ("Option<Box<*", "core::option::Option<alloc::boxed::Box<u8, alloc::alloc::Global>>", Some(Glob)),
        ] {
            assert_eq!(Pattern::new(typed).rank(name), rank, "{typed} against {name}");
        }
    }

    #[test]
    fn the_nearest_names_are_suggested_first() {
        let names = ["task_group", "task_struct", "task_struct_cache", "mm_struct"];
        assert_eq!(Pattern::new("struct task_strcut").suggestions(names), ["task_struct"]);
        assert_eq!(
            Pattern::new("TASK").suggestions(names),
            ["task_group", "task_struct", "task_struct_cache"]
        );
    }
}
