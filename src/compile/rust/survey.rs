//! Walks a crate's modules, notes what they declare, and places a probe beside each thing that rustc would
//! leave out if it were unused.
//!
//! A probe is in the scope of its item and has its `cfg`, so privacy and configuration need no thought.

use std::fs;
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, GenericParam, Generics, Ident, ImplItem, Item, Lit, Meta, Signature};

use super::Mirror;
use super::edits::{self, Insertion};
use crate::compile::{Error, Job, Probe, Purpose, count_uses, words};

#[derive(Default)]
pub struct Survey {
    /// The files that parsed, the root first.
    pub files: Vec<File>,
    pub probes: Vec<PlacedProbe>,
    pub declarations: Vec<Declaration>,
    pub crate_name: Option<String>,
    pub has_main: bool,
    pub is_no_std: bool,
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
    pub fn of_crate(root: &Path, text: &str, keep: Keep) -> Result<Survey, Error> {
        let mut survey = Survey::default();
        let folder = fs::canonicalize(super::folder_of(root))?;
        let root = folder.join(root.file_name().unwrap_or_default());
        survey.add_file(root, text.to_owned(), folder, Vec::new(), keep);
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
        let name = expression.as_deref().map_or_else(|| Probe::name(self.probes.len()), Probe::name_for);
        self.probes.push(PlacedProbe { probe: Probe { code: code(&name), name, expression }, place });
    }

    fn add_file(
        &mut self,
        path: PathBuf,
        text: String,
        module_folder: PathBuf,
        modules: Vec<String>,
        keep: Keep,
    ) {
        if self.files.iter().any(|file| file.path == path) {
            return;
        }
        let Some(Ok(syntax)) = super::is_shallow(&text).then(|| syn::parse_file(&text)) else { return };
        // syn counts offsets from after these.
        let byte_order_mark = text.len() - text.strip_prefix('\u{feff}').unwrap_or(&text).len();
        let skipped = byte_order_mark + syntax.shebang.as_ref().map_or(0, String::len);
        if self.files.is_empty() {
            let mentions = |word| syntax.attrs.iter().any(|attribute| has_word(attribute, word));
            (self.is_no_std, self.has_main) = (mentions("no_std"), mentions("no_main"));
            self.has_main |=
                syntax.items.iter().any(|item| matches!(item, Item::Fn(f) if f.sig.ident == "main"));
            self.crate_name = string_attribute(&syntax.attrs, "crate_name");
        }
        let (file, path_folder) = (self.files.len(), super::folder_of(&path).to_owned());
        let scope_end = Some(text.len());
        self.files.push(File { path, text: text.clone() });
        let uses = &count_uses(words(if keep == Keep::Unused { &text } else { "" }));
        Walker { survey: self, uses, keep, file, skipped, scope_end, module_folder, path_folder, modules }
            .visit_file(&syntax);
    }
}

/// Which functions and statics get their address taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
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

struct Walker<'a> {
    survey: &'a mut Survey,
    /// How often each word is in the file, for [`Keep::Unused`].
    uses: &'a HashMap<&'a str, usize>,
    keep: Keep,
    file: usize,
    /// What to add to syn's offsets.
    skipped: usize,
    /// The end of the module being walked, or `None` in a block, which may end in an expression.
    scope_end: Option<usize>,
    /// Where `mod name;` looks.
    module_folder: PathBuf,
    /// What `#[path]` is relative to.
    path_folder: PathBuf,
    modules: Vec<String>,
}

impl Walker<'_> {
    fn text_of(&self, syntax: &impl Spanned) -> &str {
        let range = syntax.span().byte_range();
        &self.survey.files[self.file].text[range.start + self.skipped..range.end + self.skipped]
    }

    fn place_after(&self, item: &Item) -> Place {
        let offset = self.scope_end.unwrap_or_else(|| item.span().byte_range().end + self.skipped);
        Place { file: self.file, offset }
    }

    fn declare(&mut self, item: &Item, name: &Ident) {
        let (name, modules) = (name.unraw().to_string(), self.modules.clone());
        let (place, is_alias) = (self.place_after(item), matches!(item, Item::Type(_)));
        self.survey.declarations.push(Declaration {
            name,
            modules,
            place,
            is_alias,
            is_in_block: self.scope_end.is_none(),
        });
    }

    /// Adds a static with this type and value, under the conditions that these attributes set.
    fn add_static(&mut self, item: &Item, attributes: &[&[Attribute]], type_and_value: &str) {
        let attributes = || attributes.iter().copied().flatten();
        if attributes().any(|attribute| attribute.path().is_ident("test")) {
            return;
        }
        let lists = attributes().filter_map(|attribute| attribute.meta.require_list().ok());
        let conditions: String = lists
            .filter(|list| list.path.is_ident("cfg"))
            .map(|list| format!("#[cfg({})] ", list.tokens))
            .collect();
        self.survey.add_probe(self.place_after(item), None, |name| {
            format!("{conditions}#[allow(deprecated)] #[used] static mut {name}: {type_and_value};")
        });
    }

    /// An empty array mentions a type, sized or not, and takes no room in the program.
    fn mention(&mut self, item: &Item, attributes: &[Attribute], name: &Ident, generics: &Generics) {
        self.declare(item, name);
        if is_concrete(generics) {
            let lifetimes = "'static,".repeat(generics.params.len());
            self.add_static(item, &[attributes], &format!("[*const {name}<{lifetimes}>; 0] = []"));
        }
    }

    fn keeps(&self, name: &Ident, visibility: &syn::Visibility) -> bool {
        match self.keep {
            Keep::Nothing => false,
            Keep::Unused => {
                matches!(visibility, syn::Visibility::Public(_))
                    || self.uses.get(&*name.unraw().to_string()) == Some(&1)
            }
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
                item,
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
        for member in &block.items {
            if let ImplItem::Fn(method) = member
                && self.keeps(&method.sig.ident, &method.vis)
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

    /// The file of `mod name;`, and the folder of its own modules.
    fn module_file(&self, name: &str, path: Option<String>) -> (PathBuf, PathBuf) {
        if let Some(path) = path {
            let file = without_dots(&self.path_folder.join(path));
            return (file.clone(), super::folder_of(&file).to_owned());
        }
        let folder = without_dots(&self.module_folder.join(name));
        let beside = folder.with_extension("rs");
        (if beside.exists() { beside } else { folder.join("mod.rs") }, folder)
    }
}

impl Visit<'_> for Walker<'_> {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Struct(it) => self.mention(item, &it.attrs, &it.ident, &it.generics),
            Item::Enum(it) => self.mention(item, &it.attrs, &it.ident, &it.generics),
            Item::Union(it) => self.mention(item, &it.attrs, &it.ident, &it.generics),
            Item::Type(it) => self.mention(item, &it.attrs, &it.ident, &it.generics),
            Item::Static(it) => {
                self.declare(item, &it.ident);
                if self.keeps(&it.ident, &it.vis) {
                    let value = format!("*const () = &raw const {} as *const ()", it.ident);
                    self.add_static(item, &[&it.attrs], &value);
                }
            }
            Item::Fn(it) => {
                self.declare(item, &it.sig.ident);
                if it.sig.ident != "main" && self.keeps(&it.sig.ident, &it.vis) {
                    self.keep_function(item, &[&it.attrs], "", &it.sig);
                }
            }
            Item::Impl(it) if is_concrete(&it.generics) => self.keep_methods(item, it),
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
        let name = module.ident.unraw().to_string();
        let path = string_attribute(&module.attrs, "path");
        let modules = [&self.modules[..], std::slice::from_ref(&name)].concat();
        let Some((braces, items)) = &module.content else {
            let (file, folder) = self.module_file(&name, path);
            if let Some(text) = file.is_file().then(|| fs::read_to_string(&file).ok()).flatten() {
                self.survey.add_file(file, text, folder, modules, self.keep);
            }
            return;
        };
        let folder = path.map_or_else(|| self.module_folder.join(&name), |path| self.path_folder.join(path));
        let scope_end = Some(braces.span.close().byte_range().start + self.skipped);
        let (module_folder, path_folder) = (folder.clone(), folder);
        let Walker { uses, keep, file, skipped, .. } = *self;
        let mut inner = Walker {
            survey: self.survey,
            uses,
            keep,
            file,
            skipped,
            scope_end,
            module_folder,
            path_folder,
            modules,
        };
        items.iter().for_each(|item| inner.visit_item(item));
    }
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

/// Whether an attribute is this word, or sets it with `cfg_attr`.
fn has_word(attribute: &Attribute, word: &str) -> bool {
    let is_set =
        |list: &syn::MetaList| list.path.is_ident("cfg_attr") && list.tokens.to_string().contains(word);
    attribute.path().is_ident(word) || attribute.meta.require_list().is_ok_and(is_set)
}

/// The value of `#[name = "value"]`.
fn string_attribute(attributes: &[Attribute], name: &str) -> Option<String> {
    attributes.iter().find_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident(name) => match &pair.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
            _ => None,
        },
        _ => None,
    })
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
