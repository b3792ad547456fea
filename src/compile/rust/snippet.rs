//! Makes a crate of a Rust snippet, by putting `main` around its statements.

use proc_macro2::{TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Attribute, Block, Item, Stmt};

use super::edits::{self, Insertion};
use crate::compile::{is_among, words};

/// The crates that a snippet may mean, likeliest first.
pub fn readings(typed: &str) -> Vec<String> {
    if !super::is_shallow(typed) {
        return vec![typed.to_owned()];
    }
    // The final line break keeps `main`'s closing brace on the last line that was typed.
    let text = format!("{}\n", typed.trim_end());
    let tokens = Vec::from_iter(text.parse::<TokenStream>().unwrap_or_default());
    let end = tokens.last().map_or(text.len() - 1, |last| last.span().byte_range().end);
    let at = |offset, code| Insertion { offset, code };
    let with_main = |first, last| edits::insert(&text, vec![at(first, "fn main() {"), at(last, ";}")]);

    let completed = format!("{};", &text[..end]);
    let lacks_semicolon = parse(&text).is_none();
    let Some(statements) = parse(if lacks_semicolon { &completed } else { &text }) else {
        // rustc will say what is wrong, and does so best for the right kind of place.
        let has = |words| {
            tokens
                .iter()
                .any(|token| matches!(token, TokenTree::Ident(word) if is_among(&word.to_string(), words)))
        };
        let has_statements = has("let if match while loop in println") && !has("main");
        return vec![if has_statements { with_main(0, end) } else { text }];
    };
    let semicolon = |needed: bool| Vec::from_iter(needed.then(|| at(end, ";")));
    let as_items = edits::insert(&text, semicolon(lacks_semicolon));
    let is_main = |statement: &Stmt| matches!(statement, Stmt::Item(Item::Fn(function)) if function.sig.ident == "main");
    let mut body = statements
        .iter()
        .filter(|statement| !is_item(statement, &statements))
        .map(|statement| statement.span().byte_range());
    let Some(first) = body.next().filter(|_| !statements.iter().any(is_main)) else { return vec![as_items] };
    let last = body.next_back().map_or(first.end, |last| last.end).min(end);

    let mut around_statements = vec![at(first.start, "fn main() {"), at(last, ";}")];
    around_statements.extend(semicolon(lacks_semicolon && last < end));
    // An item before the statements may use one among them, and a macro may expand to items.
    let around_all = with_main(statements[0].span().byte_range().start, end);
    let mut readings = vec![edits::insert(&text, around_statements), around_all];
    readings.extend(
        statements
            .iter()
            .all(|statement| matches!(statement, Stmt::Item(_) | Stmt::Macro(_)))
            .then_some(as_items),
    );
    readings.dedup();
    readings
}

fn parse(text: &str) -> Option<Vec<Stmt>> {
    let statements = |input: ParseStream| {
        input.call(Attribute::parse_inner)?;
        Block::parse_within(input)
    };
    statements.parse_str(text).ok()
}

/// Whether a statement can stand outside a function. A macro with braces usually declares something.
fn is_item(statement: &Stmt, all: &[Stmt]) -> bool {
    let Stmt::Macro(syn::StmtMacro { mac: call, .. }) = statement else {
        return matches!(statement, Stmt::Item(_));
    };
    let defines_it_to_declare = |other: &Stmt| {
        let Stmt::Item(Item::Macro(syn::ItemMacro { ident: Some(name), mac: rules, .. })) = other else {
            return false;
        };
        let rules = rules.tokens.to_string();
        call.path.is_ident(name) && words(&rules).any(|word| is_among(word, "struct enum union impl fn"))
    };
    matches!(call.delimiter, syn::MacroDelimiter::Brace(_))
        || call.path.is_ident("thread_local")
        || all.iter().any(defines_it_to_declare)
}
