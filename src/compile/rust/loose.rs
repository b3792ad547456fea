//! Reads items from tokens that need not all parse: a file of an older edition, or a macro's arguments.
//!
//! An item that syn refuses, as it does the 2015 edition's `Box<Fn(u8)>`, still has a head that names it.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Generics, Ident, Item, Token, Visibility};

use crate::compile::is_among;

/// What was read.
#[derive(Default)]
pub struct Contents {
    /// The inner attributes.
    pub attributes: Vec<Attribute>,
    pub pieces: Vec<Piece>,
}

pub enum Piece {
    Whole(Box<Item>),
    Head(Box<Head>),
}

/// The start of a type or a module.
pub struct Head {
    pub attributes: Vec<Attribute>,
    pub is_public: bool,
    pub keyword: Ident,
    pub name: Ident,
    pub generics: Generics,
    /// The braces of an inline module.
    pub body: Option<Group>,
}

impl Parse for Head {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let is_public = !matches!(input.parse()?, Visibility::Inherited);
        let keyword: Ident = input.call(syn::ext::IdentExt::parse_any)?;
        if !is_among(&keyword.to_string(), "struct enum union type mod") {
            return Err(input.error("not a type or a module"));
        }
        let (name, generics) = (input.parse()?, input.parse()?);
        let body = (keyword == "mod" && !input.peek(Token![;])).then(|| input.parse()).transpose()?;
        Ok(Head { attributes, is_public, keyword, name, generics, body })
    }
}

/// The items of a file or a module.
pub fn module(tokens: TokenStream) -> Contents {
    let mut contents = Contents::default();
    read_all(tokens, |input| {
        contents.attributes.extend(input.call(Attribute::parse_inner)?);
        if let Some(item) = attempt(input) {
            contents.pieces.push(Piece::Whole(item));
            return Ok(());
        }
        let head: Option<Box<Head>> = attempt(input);
        let mut has_ended = head.as_ref().is_some_and(|head| head.body.is_some());
        contents.pieces.extend(head.map(Piece::Head));
        while !has_ended {
            has_ended = match input.parse()? {
                TokenTree::Punct(mark) => mark.as_char() == ';',
                token => braces(token).is_some(),
            };
        }
        Ok(())
    });
    contents
}

/// The heads of types and modules in a macro's arguments, and the macros that are called there.
pub fn arguments(tokens: TokenStream) -> Vec<Piece> {
    let mut pieces = Vec::new();
    read_all(tokens, |input| {
        if let Some(head) = attempt(input) {
            pieces.push(Piece::Head(head));
        } else if let Some(item) = attempt::<Box<Item>>(input) {
            pieces.extend(matches!(*item, Item::Macro(_)).then_some(Piece::Whole(item)));
        } else {
            // `cfg_if!` has its items in the braces of each branch.
            pieces.extend(braces(input.parse()?).into_iter().flat_map(|group| arguments(group.stream())));
        }
        Ok(())
    });
    pieces
}

/// Takes steps until the tokens are used up, or one fails.
fn read_all(tokens: TokenStream, mut step: impl FnMut(ParseStream) -> syn::Result<()>) {
    let steps = |input: ParseStream| {
        while !input.is_empty() {
            step(input)?;
        }
        Ok(())
    };
    // rustc reports what is really wrong.
    let _ = steps.parse2(tokens);
}

/// Parses something, or leaves the input as it is.
fn attempt<T: Parse>(input: ParseStream) -> Option<T> {
    let ahead = input.fork();
    ahead.parse().ok().inspect(|_| input.advance_to(&ahead))
}

fn braces(token: TokenTree) -> Option<Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group),
        _ => None,
    }
}
