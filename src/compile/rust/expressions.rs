//! Probes for the type expressions that the user asked about, who may leave out their paths.

use syn::Type;

use super::survey::{Declaration, Place, Survey};
use crate::compile::{is_word_character, words};

/// The modules whose types go without a path, where the crate has no such name of its own.
const CORE_MODULES: &str = "cell::*, cmp::Ordering, convert::Infallible, marker::*, mem::*, num::*, ops::*, \
                            pin::Pin, ptr::NonNull, sync::atomic::*, task::*, time::*";
const STD_MODULES: &str =
    "borrow::Cow, collections::*, ffi::*, fs::File, net::*, path::*, rc::Rc, sync::*, time::*";

pub fn add_probes(survey: &mut Survey, expressions: &[String], crate_name: &str) {
    let Some(root) = survey.files.first() else { return };
    let root_end = Place { file: 0, offset: root.text.len() };
    let imports = if survey.is_no_std {
        format!("use core::{{{CORE_MODULES}}};")
    } else {
        format!("use std::{{{CORE_MODULES}, {STD_MODULES}}};")
    };
    for expression in expressions
        .iter()
        .filter(|expression| !expression.contains(['/', '\n']) && super::is_shallow(expression))
    {
        let reference = match syn::parse_str(expression) {
            Ok(Type::Slice(_) | Type::TraitObject(_)) => "&",
            Ok(_) if expression.trim() == "str" => "&",
            Ok(_) => "",
            Err(_) => continue,
        };
        let declaration = |path| find(&survey.declarations, path, crate_name);
        if declaration(expression.trim()).is_some_and(|declared| !declared.is_alias) {
            continue;
        }
        // In the deepest module that is mentioned, the private types of all those around it are visible too.
        let home = paths(expression).filter_map(declaration).max_by_key(|declared| declared.modules.len());
        let spelled: String = paths(expression)
            .map(|part| match declaration(part) {
                Some(declared) if home.is_some_and(|home| home.modules == declared.modules) => {
                    declared.name.clone()
                }
                Some(declared) => format!(
                    "crate::{}",
                    [&declared.modules[..], std::slice::from_ref(&declared.name)].concat().join("::")
                ),
                // Debug info names `alloc`, which a crate reaches through `std`.
                None => part
                    .strip_prefix("alloc::")
                    .filter(|_| !survey.is_no_std)
                    .map_or(part.to_owned(), |rest| format!("std::{rest}")),
            })
            .collect();
        // The inner block's glob lets the crate's names hide the library's. It would also hide a local type.
        let is_local = home.is_some_and(|home| home.is_in_block);
        let own_names = if is_local { "" } else { "use self::*;" };
        // A name may be declared once for each configuration, and rustc reads only one of those files.
        let is_home = |it: &&Declaration| {
            home.is_some_and(|home| (&home.name, &home.modules) == (&it.name, &it.modules))
        };
        let mut places = vec![home.map_or(root_end, |home| home.place)];
        places.extend(survey.declarations.iter().filter(is_home).map(|declared| declared.place));
        places.dedup_by_key(|place| place.file);
        for place in places {
            survey.add_probe(place, Some(expression.clone()), |name| {
                format!(
                    "#[allow(warnings, unused)] const _: () = {{ {imports} {{ {own_names} \
                     #[used] static mut {name}: *const {reference}({spelled}) = 0 as _; }} }};"
                )
            });
        }
    }
}

/// Splits a type into its paths and the runs of other characters between them.
fn paths(mut text: &str) -> impl Iterator<Item = &str> {
    let is_in_path = |character| is_word_character(character) || character == ':';
    std::iter::from_fn(move || {
        let in_path = is_in_path(text.chars().next()?);
        let (part, rest) = text.split_at(text.find(|next| is_in_path(next) != in_path).unwrap_or(text.len()));
        text = rest;
        Some(part)
    })
}

/// The outermost declaration whose full path ends with this one.
fn find<'a>(declarations: &'a [Declaration], path: &str, crate_name: &str) -> Option<&'a Declaration> {
    if !path.chars().all(|character| is_word_character(character) || character == ':') {
        return None;
    }
    let wanted: Vec<_> = words(path).map(|word| if word == "crate" { crate_name } else { word }).collect();
    let matches = |declared: &&Declaration| {
        let modules = declared.modules.iter().map(String::as_str);
        let full: Vec<_> = [crate_name].into_iter().chain(modules).chain([declared.name.as_str()]).collect();
        full.ends_with(&wanted)
    };
    declarations.iter().filter(matches).min_by_key(|declared| declared.modules.len())
}
