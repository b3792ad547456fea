//! The files that `mod`, `#[path]` and the `include` macros name.

use std::fs;
use std::path::{Component, Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, Lit, Meta, Token};

/// Where a module's own modules are looked for.
#[derive(Clone)]
pub struct Folders {
    /// Where `mod name;` looks.
    modules: PathBuf,
    /// What `#[path]` is relative to.
    paths: PathBuf,
}

impl Folders {
    /// Those of a crate's root, or of a file that was named by its path.
    pub fn beside(file: &Path) -> Folders {
        Folders::both(super::folder_of(file).to_owned())
    }

    fn both(folder: PathBuf) -> Folders {
        Folders { modules: folder.clone(), paths: folder }
    }

    /// Those of `mod name { … }`.
    pub fn of_inline(&self, name: &str, attributes: &[Attribute]) -> Folders {
        let path = string_attribute(attributes, "path");
        Folders::both(path.map_or_else(|| self.modules.join(name), |path| self.paths.join(path)))
    }

    /// Each file that `mod name;` stands for under some configuration.
    pub fn files_of(&self, name: &str, attributes: &[Attribute]) -> Vec<(PathBuf, Folders)> {
        let named = attributes.iter().flat_map(|attribute| named_paths(&attribute.meta));
        let files = named.map(|path| without_dots(&self.paths.join(path)));
        let mut files: Vec<_> = files.map(|file| (file.clone(), Folders::beside(&file))).collect();
        if string_attribute(attributes, "path").is_none() {
            let modules = without_dots(&self.modules.join(name));
            let beside = modules.with_extension("rs");
            let file = if beside.exists() { beside } else { modules.join("mod.rs") };
            files.push((file.clone(), Folders { modules, ..Folders::beside(&file) }));
        }
        files
    }
}

/// The paths that an attribute sets, itself or with `cfg_attr`.
fn named_paths(attribute: &Meta) -> Vec<String> {
    match attribute {
        Meta::NameValue(pair) if pair.path.is_ident("path") => Vec::from_iter(evaluate(&pair.value, &[])),
        Meta::List(list) if list.path.is_ident("cfg_attr") => {
            let inner = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            inner.iter().flatten().flat_map(named_paths).collect()
        }
        _ => Vec::new(),
    }
}

/// The value of `#[name = "value"]`.
pub fn string_attribute(attributes: &[Attribute], name: &str) -> Option<String> {
    attributes.iter().find_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident(name) => evaluate(&pair.value, &[]),
        _ => None,
    })
}

/// The file that an `include` macro with these arguments means, in the file `from`.
pub fn included(arguments: TokenStream, from: &Path, variables: &[(String, String)]) -> Option<PathBuf> {
    Some(without_dots(&super::folder_of(from).join(concatenate(arguments, variables)?)))
}

/// The files that these tokens include as text or as bytes.
pub fn embedded(tokens: TokenStream, from: &Path, variables: &[(String, String)]) -> Vec<PathBuf> {
    let (mut files, mut is_called) = (Vec::new(), false);
    for token in tokens {
        is_called = match token {
            TokenTree::Ident(name) => name == "include_str" || name == "include_bytes",
            TokenTree::Group(group) if is_called => {
                files.extend(included(group.stream(), from, variables));
                false
            }
            TokenTree::Group(group) => {
                files.extend(embedded(group.stream(), from, variables));
                false
            }
            _ => is_called,
        };
    }
    files
}

/// The text of a plain file.
pub fn read(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok())?
}

/// The value of a string literal, `concat!` or `env!`.
fn evaluate(expression: &Expr, variables: &[(String, String)]) -> Option<String> {
    match expression {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        Expr::Macro(call) => {
            let (name, text) =
                (&call.mac.path.segments.last()?.ident, concatenate(call.mac.tokens.clone(), variables)?);
            if name == "env" {
                return variables
                    .iter()
                    .find(|(variable, _)| *variable == text)
                    .map(|(_, value)| value.clone());
            }
            (name == "concat").then_some(text)
        }
        _ => None,
    }
}

fn concatenate(arguments: TokenStream, variables: &[(String, String)]) -> Option<String> {
    let parts = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(arguments).ok()?;
    parts.iter().map(|part| evaluate(part, variables)).collect()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
