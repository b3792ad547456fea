//! What a name means at a place in a C or C++ source.
//!
//! Debug info leaves out declarations that a unit does not use, and does not always say from where on the others
//! hold. So a meaning may be doubtful, and the search goes on until one is certain.

use foldhash::HashSet;
use memlens_model::{Around, Declaration, Declared, Enclosure, SourceLine, TypeId, UnitId};

use crate::Types;

/// How many namespaces or classes one step of a search enters.
const MAX_ENCLOSURES: usize = 1024;

/// What a name is used as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Value,
    /// A type or a namespace.
    Scope,
}

/// Searches what one unit declares.
pub struct Lookup<'l, 'a> {
    pub types: &'l Types<'a>,
    pub unit: UnitId,
    /// The line that has the name.
    pub line: Option<&'l SourceLine>,
    /// What another unit has by a qualified name, which this one may declare without a trace.
    pub elsewhere: &'l dyn Fn(String, Usage) -> Option<Declared<'a>>,
}

type Meanings<'a> = Vec<Declaration<'a>>;

impl<'a> Lookup<'_, 'a> {
    /// What a word means in each enclosure in turn.
    pub fn outwards<'o>(
        &'o self,
        enclosures: &'o [Around],
        word: &'o str,
        usage: Usage,
    ) -> impl Iterator<Item = (&'o Around, Meanings<'a>)> {
        // What `using namespace` names counts as declared in the nearest namespace around both.
        let (mut nominated, mut seen) = (Vec::new(), HashSet::default());
        enclosures.iter().map(move |around| {
            let (mut found, mut pending) = self.inside(&around.enclosure, around.is_certain, word, usage);
            while let Some((path, is_certain)) = pending.pop().filter(|_| seen.len() < MAX_ENCLOSURES) {
                if seen.insert((path.clone(), is_certain)) {
                    let (own, further) =
                        self.inside(&Enclosure::Namespace(path.clone()), is_certain, word, usage);
                    pending.extend(further);
                    nominated.push((path, own));
                }
            }
            if let Enclosure::Namespace(outer) = &around.enclosure {
                let is_inside =
                    |path: &str| outer.is_empty() || path == outer || path.starts_with(&format!("{outer}::"));
                found.extend(nominated.extract_if(.., |(path, _)| is_inside(path)).flat_map(|(_, own)| own));
                // Two meanings here would not compile.
                let has_certain = is_settled(&found);
                found.retain(|each| each.is_certain || !has_certain);
            }
            (around, found)
        })
    }

    /// What a name means, with or without `::`. The variables of blocks are left to the caller.
    pub fn meanings(&self, enclosures: &[Around], name: &str, usage: Usage) -> Meanings<'a> {
        let mut words = name.split("::").peekable();
        let first = words.next().unwrap_or_default();
        let mut found = Vec::new();
        if first.is_empty() {
            found.push(Declaration {
                declared: Declared::Namespace(String::new()),
                line: None,
                is_certain: true,
            });
        } else {
            let usage = if words.peek().is_some() { Usage::Scope } else { usage };
            let mut steps = self.outwards(enclosures, first, usage);
            while !is_settled(&found)
                && let Some((_, more)) = steps.next()
            {
                found.extend(more);
            }
        }
        while let Some(word) = words.next() {
            let usage = if words.peek().is_some() { Usage::Scope } else { usage };
            let scopes = found.into_iter().filter_map(|each| match each.declared {
                Declared::Namespace(path) => Some((Enclosure::Namespace(path), each.is_certain)),
                Declared::Type(id) => Some((Enclosure::Class(id), each.is_certain)),
                _ => None,
            });
            found = self.qualified(scopes.collect(), word, usage);
        }
        found
    }

    /// What a word means after some scopes' names. Only one that lacks it passes the question on.
    fn qualified(&self, mut pending: Vec<(Enclosure, bool)>, word: &str, usage: Usage) -> Meanings<'a> {
        let (mut found, mut seen) = (Vec::new(), HashSet::default());
        while let Some((enclosure, is_certain)) = pending.pop().filter(|_| seen.len() < MAX_ENCLOSURES) {
            if seen.insert(enclosure.clone()) {
                let (own, nominated) = self.inside(&enclosure, is_certain, word, usage);
                if !is_settled(&own) {
                    pending.extend(
                        nominated
                            .into_iter()
                            .map(|(path, is_certain)| (Enclosure::Namespace(path), is_certain)),
                    );
                }
                found.extend(own);
            }
        }
        found
    }

    /// What a word means in an enclosure, its inline namespaces and its bases, and the namespaces that they nominate.
    fn inside(
        &self,
        enclosure: &Enclosure,
        is_certain: bool,
        word: &str,
        usage: Usage,
    ) -> (Meanings<'a>, Vec<(String, bool)>) {
        let (mut found, mut nominated) = (Vec::new(), Vec::new());
        let (mut pending, mut seen) = (vec![(enclosure.clone(), is_certain)], HashSet::default());
        while let Some((enclosure, is_certain)) = pending.pop().filter(|_| seen.len() < MAX_ENCLOSURES) {
            if !seen.insert(enclosure.clone()) {
                continue;
            }
            let (mut own, mut bases) = (Vec::new(), Vec::new());
            for mut each in self.types.reader().declarations(self.unit, &enclosure, word) {
                let Some(holds) = self.holds(&enclosure, &each) else { continue };
                each.is_certain &= is_certain && holds;
                match each.declared {
                    Declared::Nominated(path) => nominated.push((path, each.is_certain)),
                    Declared::Inline(path) => pending.push((Enclosure::Namespace(path), is_certain)),
                    Declared::Base(id) => bases.push(id),
                    Declared::Type(_) | Declared::Namespace(_) => {
                        own.extend((usage == Usage::Scope).then_some(each))
                    }
                    _ => own.extend((usage == Usage::Value).then_some(each)),
                }
            }
            match &enclosure {
                Enclosure::Namespace(path) if own.is_empty() => {
                    let path = if path.is_empty() { word.to_owned() } else { format!("{path}::{word}") };
                    if let Some(declared) = (self.elsewhere)(path, usage) {
                        own.push(Declaration { declared, line: None, is_certain: false });
                    }
                }
                Enclosure::Class(id) if own.is_empty() => {
                    // A template does not see into a base that depends on its arguments.
                    let is_instance = class_name(self.types, *id).contains('<');
                    pending.extend(
                        bases.into_iter().map(|base| (Enclosure::Class(base), is_certain && !is_instance)),
                    );
                }
                _ => {}
            }
            if !own.is_empty() {
                found.push((enclosure, own));
            }
        }
        (self.without_hidden(found), nominated)
    }

    /// A class hides its virtual bases' names even where another way leads to them.
    fn without_hidden(&self, mut found: Vec<(Enclosure, Meanings<'a>)>) -> Meanings<'a> {
        let class =
            |enclosure: &Enclosure| if let Enclosure::Class(id) = enclosure { Some(*id) } else { None };
        if found.len() > 1 {
            let classes = found.iter().filter_map(|(enclosure, _)| class(enclosure));
            let hidden: HashSet<_> = classes.flat_map(|id| base_names(self.types, id)).collect();
            found.retain(|(enclosure, _)| {
                class(enclosure).is_none_or(|id| !hidden.contains(&class_name(self.types, id)))
            });
        }
        found.into_iter().flat_map(|(_, own)| own).collect()
    }

    /// Whether it is certain that a declaration comes before the name. `None` if it certainly does not.
    fn holds(&self, enclosure: &Enclosure, declaration: &Declaration) -> Option<bool> {
        let Some((own, used)) = declaration.line.as_ref().zip(self.line) else { return Some(true) };
        let is_in_main_file = |line: &SourceLine| {
            self.types
                .reader()
                .unit_file(self.unit)
                .is_some_and(|main| SourceLine::file_name_of(&main) == line.file_name())
        };
        match (enclosure, &declaration.declared) {
            (Enclosure::Class(_), _) | (_, Declared::Inline(_)) => Some(true),
            _ if own.file != used.file => Some(!is_in_main_file(own)),
            _ if own.line <= used.line => Some(true),
            // That may be the line of a definition, which a declaration can precede.
            (
                Enclosure::Namespace(_),
                Declared::Static { .. } | Declared::Function(_) | Declared::Type(_),
            ) => Some(false),
            _ => None,
        }
    }
}

/// Whether the search ends with these.
pub fn is_settled(meanings: &[Declaration]) -> bool {
    meanings.iter().any(|each| each.is_certain)
}

/// Units have their own copies of a class, so only its name identifies it.
pub fn class_name(types: &Types, class: TypeId) -> String {
    types.name(types.peel(class).0).unwrap_or_default().into_owned()
}

/// The names of a class's bases, direct or not.
pub fn base_names(types: &Types, class: TypeId) -> HashSet<String> {
    let (mut pending, mut names) = (vec![class], HashSet::default());
    while let Some(id) = pending.pop() {
        let layout = types.layout(id);
        let bases = layout.iter().flat_map(|layout| &layout.bases).map(|base| base.ty);
        pending.extend(bases.filter(|base| names.insert(class_name(types, *base))));
    }
    names
}
