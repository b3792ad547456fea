//! What a crate's files declare, and the probes that make rustc describe it.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::TokenStream;
use syn::{Attribute, Item};

use super::Mirror;
use super::edits::{self, Insertion};
use super::loose::{self, Piece};
use super::paths::{self, Folders};
use super::walker::Walker;
use crate::compile::{Error, Job, Probe, Purpose, count_uses, words};

#[derive(Default)]
pub struct Survey {
    /// The files that could be read, the root first.
    pub files: Vec<File>,
    pub probes: Vec<PlacedProbe>,
    pub declarations: Vec<Declaration>,
    pub crate_name: Option<String>,
    pub has_main: bool,
    pub is_no_std: bool,
    pub(super) keep: Keep,
    /// What `env!` gives.
    pub(super) variables: Vec<(String, String)>,
    /// How often `include!` was met.
    pub(super) includes: usize,
    /// The files whose text is data of the program, which a probe would change.
    embedded: Vec<PathBuf>,
    probes_made: usize,
}

pub struct File {
    pub path: PathBuf,
    pub text: String,
}

/// Where an item can be inserted.
#[derive(Clone, Copy)]
pub struct Place {
    pub file: usize,
    pub offset: usize,
}

pub struct PlacedProbe {
    pub probe: Probe,
    pub place: Place,
}

impl AsRef<Probe> for PlacedProbe {
    fn as_ref(&self) -> &Probe {
        &self.probe
    }
}

/// A type, alias, function or static that the crate declares.
pub struct Declaration {
    pub name: String,
    /// The modules around it.
    pub modules: Vec<String>,
    /// Where its name is in scope.
    pub place: Place,
    pub is_alias: bool,
    pub is_in_block: bool,
}

impl Survey {
    /// Surveys the crate whose root has this path and text. What does not parse is left to rustc.
    pub fn of_crate(
        root: &Path,
        text: &str,
        keep: Keep,
        variables: &[(String, String)],
    ) -> Result<Survey, Error> {
        let mut survey = Survey { keep, variables: variables.to_vec(), ..Survey::default() };
        let root = fs::canonicalize(super::folder_of(root))?.join(root.file_name().unwrap_or_default());
        survey.add_file(&root, text, Folders::beside(&root), &[]);
        survey.probes.retain(|placed| !survey.embedded.contains(&survey.files[placed.place.file].path));
        Ok(survey)
    }

    /// Adds a probe for each of the user's type expressions.
    pub fn add_expressions(&mut self, expressions: &[String], crate_name: &str) {
        super::expressions::add_probes(self, expressions, crate_name);
    }

    /// A copy of the crate in `folder`, with the probes and a last item. There is none without either.
    pub fn mirror(&self, folder: &Path, last_item: Option<&str>) -> Result<Option<Mirror>, Error> {
        let mut insertions = vec![Vec::new(); self.files.len()];
        for placed in &self.probes {
            insertions[placed.place.file]
                .push(Insertion { offset: placed.place.offset, code: &placed.probe.code });
        }
        if let Some((root, code)) = self.files.first().zip(last_item) {
            insertions[0].push(Insertion { offset: root.text.len(), code });
        }
        if insertions.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        let files = self.files.iter().zip(insertions);
        let copies: Vec<_> =
            files.map(|(file, code)| (&*file.path, edits::insert(&file.text, code))).collect();
        Ok(Some(Mirror::create(folder, &copies)?))
    }

    /// Adds a probe, given its code as a function of its name.
    pub fn add_probe(&mut self, place: Place, expression: Option<String>, code: impl FnOnce(&str) -> String) {
        if self.embedded.contains(&self.files[place.file].path) {
            return;
        }
        let name = expression.as_deref().map_or_else(|| Probe::name(self.probes_made), Probe::name_for);
        self.probes_made += 1;
        self.probes.push(PlacedProbe { probe: Probe { code: code(&name), name, expression }, place });
    }

    /// Walks those of a module's possible files that exist.
    pub(super) fn add_module(&mut self, files: Vec<(PathBuf, Folders)>, modules: &[String]) {
        for (path, folders) in files {
            if self.files.iter().all(|file| file.path != path)
                && let Some(text) = paths::read(&path)
            {
                self.add_file(&path, &text, folders, modules);
            }
        }
    }

    /// A file's tokens. It notes the files that they embed.
    pub(super) fn lex(&mut self, path: &Path, text: &str) -> Option<TokenStream> {
        let tokens: TokenStream = super::is_shallow(text).then(|| text.parse().ok())??;
        if text.contains("include_") {
            self.embedded.extend(paths::embedded(tokens.clone(), path, &self.variables));
        }
        Some(tokens)
    }

    fn add_file(&mut self, path: &Path, text: &str, folders: Folders, modules: &[String]) {
        let code = without_preamble(text);
        let Some(contents) = self.lex(path, code).map(loose::module) else { return };
        if self.files.is_empty() {
            let mentions = |word| contents.attributes.iter().any(|attribute| has_word(attribute, word));
            let is_main = |piece: &Piece| matches!(piece, Piece::Whole(item) if matches!(&**item, Item::Fn(it) if it.sig.ident == "main"));
            self.is_no_std = mentions("no_std");
            self.has_main = mentions("no_main") || contents.pieces.iter().any(is_main);
            self.crate_name = paths::string_attribute(&contents.attributes, "crate_name");
        }
        let (file, skipped, scope_end) = (self.files.len(), text.len() - code.len(), Some(text.len()));
        self.files.push(File { path: path.to_owned(), text: text.to_owned() });
        let uses = &count_uses(words(if self.keep == Keep::Unused { text } else { "" }));
        Walker { survey: self, uses, file, skipped, scope_end, folders, modules: modules.to_vec() }
            .walk(&contents.pieces);
    }
}

/// A file's text after its byte order mark and its `#!` line.
pub(super) fn without_preamble(text: &str) -> &str {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    match text.strip_prefix("#!") {
        Some(rest) if !rest.trim_start().starts_with('[') => rest.trim_start_matches(|letter| letter != '\n'),
        _ => text,
    }
}

/// Which functions and statics get their address taken.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Keep {
    #[default]
    Nothing,
    /// With optimisation, an address changes how a function's callers are compiled. So it is taken only of
    /// what is public, or is named nowhere else in its file.
    Unused,
    Everything,
}

impl Keep {
    pub(super) fn for_job(job: &Job) -> Keep {
        match job.request.purpose {
            Purpose::Types => Keep::Nothing,
            _ if super::is_optimised(job) => Keep::Unused,
            _ => Keep::Everything,
        }
    }
}

/// Whether an attribute is this word, or sets it with `cfg_attr`.
fn has_word(attribute: &Attribute, word: &str) -> bool {
    let is_set =
        |list: &syn::MetaList| list.path.is_ident("cfg_attr") && list.tokens.to_string().contains(word);
    attribute.path().is_ident(word) || attribute.meta.require_list().is_ok_and(is_set)
}
