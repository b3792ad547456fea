//! Walks one module, and places a probe beside each thing that rustc would leave out if it were unused.
//!
//! A probe is in the scope of its item and has its `cfg`, so privacy and configuration need no thought.

use foldhash::HashMap;
use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, GenericParam, Generics, Ident, ImplItem, Item, Signature, Visibility};

use super::hidden::Hidden;
use super::loose::{self, Piece};
use super::paths::Folders;
use super::survey::{Declaration, Keep, Place, Survey};

pub struct Walker<'a> {
    pub survey: &'a mut Survey,
    /// How often each word is in the file, for [`Keep::Unused`].
    pub uses: &'a HashMap<&'a str, usize>,
    pub file: usize,
    /// What to add to syn's offsets.
    pub skipped: usize,
    /// The end of the module being walked, or `None` in a block, which may end in an expression.
    pub scope_end: Option<usize>,
    pub folders: Folders,
    pub modules: Vec<String>,
}

impl Walker<'_> {
    /// Walks a module's items.
    pub fn walk(&mut self, pieces: &[Piece]) {
        for piece in pieces {
            match (piece, self.scope_end) {
                (Piece::Whole(item), _) => self.visit_item(item),
                (Piece::Head(head), _) if let Some(body) = &head.body => {
                    let pieces = loose::module(body.stream()).pieces;
                    self.enter(&head.name, &head.attributes, body.span_close()).walk(&pieces);
                }
                (Piece::Head(head), Some(offset)) => {
                    let place = Place { file: self.file, offset };
                    self.declare(place, &head.name, head.keyword == "type");
                    self.mention(place, &head.attributes, &head.name, &head.generics);
                }
                (Piece::Head(_), None) => {}
            }
        }
    }

    /// The walker of an inline module, which ends at this brace.
    fn enter(&mut self, name: &Ident, attributes: &[Attribute], end: Span) -> Walker<'_> {
        Walker {
            scope_end: Some(end.byte_range().start + self.skipped),
            folders: self.folders.of_inline(&unraw(name), attributes),
            modules: [&self.modules[..], &[unraw(name)]].concat(),
            survey: self.survey,
            uses: self.uses,
            file: self.file,
            skipped: self.skipped,
        }
    }

    fn text_of(&self, syntax: &impl Spanned) -> &str {
        let range = syntax.span().byte_range();
        &self.survey.files[self.file].text[range.start + self.skipped..range.end + self.skipped]
    }

    fn place_after(&self, item: &Item) -> Place {
        let offset = self.scope_end.unwrap_or_else(|| item.span().byte_range().end + self.skipped);
        Place { file: self.file, offset }
    }

    fn declare(&mut self, place: Place, name: &Ident, is_alias: bool) {
        let (name, modules, is_in_block) = (unraw(name), self.modules.clone(), self.scope_end.is_none());
        self.survey.declarations.push(Declaration { name, modules, place, is_alias, is_in_block });
    }

    /// Adds a static with this type and value, under the conditions that these attributes set.
    fn add_static(&mut self, place: Place, attributes: &[&[Attribute]], type_and_value: &str) {
        if attributes.iter().copied().flatten().any(|attribute| attribute.path().is_ident("test")) {
            return;
        }
        let conditions = conditions(attributes);
        self.survey.add_probe(place, None, |name| {
            format!("{conditions}#[allow(deprecated)] #[used] static mut {name}: {type_and_value};")
        });
    }

    fn add_type(&mut self, item: &Item, attributes: &[Attribute], name: &Ident, generics: &Generics) {
        let place = self.place_after(item);
        self.declare(place, name, matches!(item, Item::Type(_)));
        self.mention(place, attributes, name, generics);
    }

    fn mention(&mut self, place: Place, attributes: &[Attribute], name: &Ident, generics: &Generics) {
        if let Some(lifetimes) = lifetime_count(generics) {
            self.add_static(place, &[attributes], &mention_of(&name.to_string(), lifetimes));
        }
    }

    fn keeps(&self, name: &Ident, is_public: bool) -> bool {
        match self.survey.keep {
            Keep::Nothing => false,
            Keep::Unused => is_public || self.uses.get(&*unraw(name)) == Some(&1),
            Keep::Everything => true,
        }
    }

    fn keep_function(
        &mut self,
        item: &Item,
        attributes: &[&[Attribute]],
        owner: &str,
        signature: &Signature,
    ) {
        let mut arguments = ImplTraitFinder(false);
        signature.inputs.iter().for_each(|input| arguments.visit_fn_arg(input));
        if is_concrete(&signature.generics) && !arguments.0 {
            self.add_static(
                self.place_after(item),
                attributes,
                &format!("*const () = {owner}{} as *const ()", signature.ident),
            );
        }
    }

    fn keep_methods(&mut self, item: &Item, block: &syn::ItemImpl) {
        let mut owner = self.text_of(&block.self_ty).replace(['\r', '\n'], " ");
        if let Some((path, _)) = &block.trait_ {
            // `Drop::drop` cannot be named.
            if path.segments.last().is_some_and(|last| last.ident == "Drop") {
                return;
            }
            owner = format!("{owner} as {}", self.text_of(path).replace(['\r', '\n'], " "));
        }
        for lifetime in block.generics.lifetimes() {
            owner = without_lifetime(&owner, &lifetime.lifetime.to_string());
        }
        // A trait's methods have no `pub` of their own.
        let is_exported = block.trait_.is_some() && !self.survey.has_main;
        for member in &block.items {
            if let ImplItem::Fn(method) = member
                && self.keeps(&method.sig.ident, is_exported || is_public(&method.vis))
            {
                self.keep_function(
                    item,
                    &[&block.attrs, &method.attrs],
                    &format!("<{owner}>::"),
                    &method.sig,
                );
            }
        }
    }
}

impl Visit<'_> for Walker<'_> {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Struct(it) => self.add_type(item, &it.attrs, &it.ident, &it.generics),
            Item::Enum(it) => self.add_type(item, &it.attrs, &it.ident, &it.generics),
            Item::Union(it) => self.add_type(item, &it.attrs, &it.ident, &it.generics),
            Item::Type(it) => self.add_type(item, &it.attrs, &it.ident, &it.generics),
            Item::Static(it) => {
                self.declare(self.place_after(item), &it.ident, false);
                if self.keeps(&it.ident, is_public(&it.vis)) {
                    let value = format!("*const () = &raw const {} as *const ()", it.ident);
                    self.add_static(self.place_after(item), &[&it.attrs], &value);
                }
            }
            Item::Fn(it) => {
                self.declare(self.place_after(item), &it.sig.ident, false);
                if it.sig.ident != "main" && self.keeps(&it.sig.ident, is_public(&it.vis)) {
                    self.keep_function(item, &[&it.attrs], "", &it.sig);
                }
            }
            Item::Impl(it) if is_concrete(&it.generics) => self.keep_methods(item, it),
            Item::Macro(call) if self.scope_end.is_some() => {
                let hidden = Hidden {
                    place: self.place_after(item),
                    file: &self.survey.files[self.file].path.clone(),
                    folders: self.folders.clone(),
                    modules: &self.modules,
                    inner: Vec::new(),
                    conditions: Some(String::new()),
                };
                hidden.add_macro(self.survey, call);
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_block(&mut self, block: &syn::Block) {
        let outer = self.scope_end.take();
        visit::visit_block(self, block);
        self.scope_end = outer;
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if let Some((braces, items)) = &module.content {
            let mut inner = self.enter(&module.ident, &module.attrs, braces.span.close());
            items.iter().for_each(|item| inner.visit_item(item));
        } else {
            let name = unraw(&module.ident);
            let files = self.folders.files_of(&name, &module.attrs);
            self.survey.add_module(files, &[&self.modules[..], &[name]].concat());
        }
    }
}

pub fn unraw(name: &Ident) -> String {
    name.unraw().to_string()
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// The `cfg` attributes among these, as text.
pub fn conditions(attributes: &[&[Attribute]]) -> String {
    let lists =
        attributes.iter().copied().flatten().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("cfg")).map(|list| format!("#[cfg({})] ", list.tokens)).collect()
}

/// How many lifetimes a type takes, if it can be named without any other argument.
pub fn lifetime_count(generics: &Generics) -> Option<usize> {
    let has_defaults = generics.type_params().all(|parameter| parameter.default.is_some())
        && generics.const_params().all(|parameter| parameter.default.is_some());
    has_defaults.then(|| generics.lifetimes().count())
}

/// A static's type and value. An empty array mentions a type, sized or not, and takes no room in the program.
pub fn mention_of(path: &str, lifetimes: usize) -> String {
    format!("[*const {path}<{}>; 0] = []", "'static,".repeat(lifetimes))
}

/// Finds `impl Trait`, which makes a function generic when it is in an argument.
struct ImplTraitFinder(bool);

impl Visit<'_> for ImplTraitFinder {
    fn visit_type_impl_trait(&mut self, _: &syn::TypeImplTrait) {
        self.0 = true;
    }
}

/// Whether there is one layout and one copy of the code: lifetimes change neither.
fn is_concrete(generics: &Generics) -> bool {
    generics.params.iter().all(|parameter| matches!(parameter, GenericParam::Lifetime(_)))
}

/// A type with one lifetime, such as `'a`, left for rustc to infer.
fn without_lifetime(text: &str, lifetime: &str) -> String {
    let mut parts = text.split(lifetime);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, rest| {
        done + if rest.starts_with(crate::compile::is_word_character) { lifetime } else { "'_" } + rest
    })
}
