//! Probes for what is declared in a macro's arguments, or in a file that `include!` reads.
//!
//! Neither is edited: the macro may not take a probe, and a build script's output is not copied. So the probe
//! stands in the module around them. A macro may also drop an item, so the probe brings along an alias of the
//! same path, which leaves no trace, and which a glob import hides wherever the real type exists.

use std::path::Path;

use syn::Item;

use super::loose::{self, Head, Piece};
use super::paths::{self, Folders};
use super::survey::{Declaration, Place, Survey};
use super::walker::{conditions, lifetime_count, mention_of, unraw};

/// More than this many are taken for a cycle.
const MAX_INCLUDES: usize = 1000;

/// Where hidden items are, as seen from the place of their probes.
#[derive(Clone)]
pub struct Hidden<'a> {
    pub place: Place,
    /// The file that holds the tokens.
    pub file: &'a Path,
    pub folders: Folders,
    /// The modules around the place.
    pub modules: &'a [String],
    /// The inline modules from there to the items.
    pub inner: Vec<String>,
    /// Those modules' `cfg` attributes, or `None` if one of them is private to another.
    pub conditions: Option<String>,
}

impl Hidden<'_> {
    pub fn add_macro(&self, survey: &mut Survey, call: &syn::ItemMacro) {
        let tokens = call.mac.tokens.clone();
        let conditions = self.conditions.clone().map(|outer| outer + &conditions(&[&call.attrs]));
        let inside = Hidden { conditions, ..self.clone() };
        if call.mac.path.segments.last().is_some_and(|last| last.ident == "include") {
            survey.includes += 1;
            let file = paths::included(tokens, self.file, &survey.variables);
            if let Some(file) = file.filter(|_| survey.includes <= MAX_INCLUDES)
                && let Some(tokens) = paths::read(&file).and_then(|text| survey.lex(&file, &text))
            {
                Hidden { file: &file, folders: Folders::beside(&file), ..inside }.add_all(survey, tokens);
            }
        } else if call.ident.is_none() {
            inside.add_all(survey, tokens);
        }
    }

    fn add_all(&self, survey: &mut Survey, tokens: proc_macro2::TokenStream) {
        for piece in loose::arguments(tokens) {
            match piece {
                Piece::Head(head) if head.keyword == "mod" => self.add_module(survey, &head),
                Piece::Head(head) => self.add_type(survey, &head),
                Piece::Whole(item) => {
                    if let Item::Macro(call) = &*item {
                        self.add_macro(survey, call);
                    }
                }
            }
        }
    }

    /// The conditions under which an item exists, if the probe can name it.
    fn conditions_of(&self, head: &Head) -> Option<String> {
        let outer = self.conditions.clone().filter(|_| head.is_public || self.inner.is_empty())?;
        Some(outer + &conditions(&[&head.attributes]))
    }

    fn add_module(&self, survey: &mut Survey, head: &Head) {
        let name = unraw(&head.name);
        let Some(body) = &head.body else {
            let modules = self.inner.iter().map(|name| name.trim_start_matches("r#").to_owned());
            let modules: Vec<_> = self.modules.iter().cloned().chain(modules).chain([name.clone()]).collect();
            return survey.add_module(self.folders.files_of(&name, &head.attributes), &modules);
        };
        let inside = Hidden {
            folders: self.folders.of_inline(&name, &head.attributes),
            inner: [&self.inner[..], &[head.name.to_string()]].concat(),
            conditions: self.conditions_of(head),
            ..self.clone()
        };
        inside.add_all(survey, body.stream());
    }

    fn add_type(&self, survey: &mut Survey, head: &Head) {
        if self.inner.is_empty() {
            survey.declarations.push(Declaration {
                name: unraw(&head.name),
                modules: self.modules.to_vec(),
                place: self.place,
                is_alias: head.keyword == "type",
                is_in_block: false,
            });
        }
        let Some((conditions, lifetimes)) = self.conditions_of(head).zip(lifetime_count(&head.generics))
        else {
            return;
        };
        let parameters: String = (0..lifetimes).map(|number| format!("'l{number},")).collect();
        let alias = format!("pub type {}<{parameters}> = ();", head.name);
        let stand_in =
            self.inner.iter().rfold(alias, |inside, name| format!("pub mod {name} {{ {inside} }}"));
        let path = [&self.inner[..], &[head.name.to_string()]].concat().join("::");
        let mention = mention_of(&path, lifetimes);
        survey.add_probe(self.place, None, |name| {
            format!(
                "{conditions}#[allow(warnings, unused)] const _: () = {{ {stand_in} {{ use self::*; \
                 #[used] static mut {name}: {mention}; }} }};"
            )
        });
    }
}
