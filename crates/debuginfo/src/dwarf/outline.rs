//! One walk over a unit that finds its declarations, and remembers which scope holds which entry.
//!
//! DWARF has no parent links. The outline keeps just the scopes that hold something with a name.

use std::sync::OnceLock;

use memlens_model::{Language, MAX_NESTING};

use super::entry::{Entry, Step, is_record};
use super::noted::Noted;
use super::unit::Unit;

const NO_SCOPE: u32 = u32::MAX;

/// How many namespaces, records and functions may be around a declaration. Each is a part of its name.
const MAX_SCOPES: u16 = 1024;

/// The namespaces, records and functions of a unit that hold declarations, in offset order.
#[derive(Default)]
pub struct Outline {
    scopes: Vec<Scope>,
    /// The Rust structs that a fat pointer points at, sorted.
    unsized_records: Vec<u32>,
    /// What a walk for something else has noted.
    pub noted: OnceLock<Noted>,
}

struct Scope {
    start: u32,
    end: u32,
    parent: u32,
}

/// An entry whose children are being walked.
struct Open {
    /// The innermost scope so far, which is the entry itself if it is one.
    scope: u32,
    /// How many scopes are open.
    depth: u16,
    is_scope: bool,
    holds_declarations: bool,
}

impl<'u, 's> Unit<'u, 's> {
    /// Calls `visit` with each named type, typedef, function, variable and parameter, at any depth.
    #[inline]
    pub fn declarations(&'u self, visit: impl FnMut(Entry<'u, 's>)) {
        let outline = Outline::walk(self, visit);
        self.slot.outline.get_or_init(|| outline);
    }

    /// Each scope that no other holds, with the scopes inside it.
    pub fn outermost_scopes(
        &'u self,
    ) -> impl Iterator<Item = (Entry<'u, 's>, impl Iterator<Item = Entry<'u, 's>>)> {
        let trees = self.outline().scopes.chunk_by(|_, next| next.parent != NO_SCOPE);
        trees.filter_map(|tree| {
            Some((self.entry(tree[0].start)?, tree[1..].iter().filter_map(|scope| self.entry(scope.start))))
        })
    }

    fn outline(&self) -> &Outline {
        self.slot.outline.get_or_init(|| Outline::walk(self, |_| {}))
    }
}

impl<'u, 's> Entry<'u, 's> {
    /// The namespace, record or function that holds a declaration.
    pub fn parent(&self) -> Option<Self> {
        let scopes = &self.unit.outline().scopes;
        let mut scope =
            scopes.get(scopes.partition_point(|scope| scope.start < self.offset).checked_sub(1)?)?;
        while scope.end <= self.offset {
            scope = scopes.get(scope.parent as usize)?;
        }
        self.unit.entry(scope.start)
    }

    /// Whether this is a Rust struct whose size is known only through a pointer to it.
    pub fn is_unsized(&self) -> bool {
        self.unit.producer.language == Language::Rust
            && self.unit.outline().unsized_records.binary_search(&self.offset).is_ok()
    }
}

impl Outline {
    #[inline]
    fn walk<'u, 's>(unit: &'u Unit<'u, 's>, mut visit: impl FnMut(Entry<'u, 's>)) -> Self {
        let mut outline = Self::default();
        let Some(root) = unit.root().filter(Entry::has_children) else { return outline };
        let language = unit.producer.language;
        let mut current = Open { scope: NO_SCOPE, depth: 0, is_scope: false, holds_declarations: false };
        let mut outer: Vec<Open> = Vec::new();
        let mut offset = root.end;
        loop {
            let entry = match Step::at(unit, offset) {
                Step::Entry(entry) => entry,
                Step::Close(next) => {
                    let Some(mut parent) = outer.pop() else { break };
                    outline.close(&current, next);
                    parent.holds_declarations |= current.holds_declarations;
                    (current, offset) = (parent, next);
                    continue;
                }
                Step::Stop => break,
            };
            offset = entry.end;
            let role = Role::of(&entry, language);
            if role.declares {
                current.holds_declarations = true;
                visit(entry);
            }
            if !entry.has_children() {
                continue;
            }
            if !role.may_hold_declarations
                && let Some(sibling) = entry.stated_sibling()
            {
                offset = sibling;
                continue;
            }
            if language == Language::Rust && outer.is_empty() {
                let nested = std::iter::successors(unsized_pointee(&entry), unsized_argument);
                outline.unsized_records.extend(nested.take(MAX_NESTING).map(|record| record.offset));
            }
            let (mut scope, depth) = (current.scope, current.depth + u16::from(role.is_scope));
            if depth > MAX_SCOPES {
                unit.refuse(entry.offset, "namespaces, classes and functions nest more than 1,024 deep");
                offset = entry.subtree_end();
                continue;
            }
            if role.is_scope {
                outline.scopes.push(Scope { start: entry.offset, end: u32::MAX, parent: scope });
                scope = outline.scopes.len() as u32 - 1;
            }
            let opened = Open { scope, depth, is_scope: role.is_scope, holds_declarations: false };
            outer.push(std::mem::replace(&mut current, opened));
        }
        outline.scopes.shrink_to_fit();
        outline.unsized_records.sort_unstable();
        outline
    }

    fn close(&mut self, open: &Open, end: u32) {
        if !open.is_scope {
        } else if open.holds_declarations {
            self.scopes[open.scope as usize].end = end;
        } else {
            self.scopes.truncate(open.scope as usize);
        }
    }
}

/// What an entry means to the walk.
struct Role {
    declares: bool,
    is_scope: bool,
    may_hold_declarations: bool,
}

impl Role {
    #[inline(always)]
    fn of(entry: &Entry<'_, '_>, language: Language) -> Self {
        let role =
            |declares, is_scope, may_hold_declarations| Self { declares, is_scope, may_hold_declarations };
        // A C record is no scope: what it declares belongs to the file or function around it.
        let nests = language != Language::C;
        match entry.tag() {
            // Before DWARF 5 a static member is a member that is only declared.
            gimli::DW_TAG_member => role(nests && entry.has(gimli::DW_AT_declaration), false, false),
            tag if is_record(tag) => role(true, nests, nests),
            gimli::DW_TAG_enumeration_type => {
                role(true, language == Language::Rust, language == Language::Rust)
            }
            gimli::DW_TAG_subprogram => role(true, true, !entry.has(gimli::DW_AT_declaration)),
            gimli::DW_TAG_namespace => role(true, true, true),
            gimli::DW_TAG_lexical_block
            | gimli::DW_TAG_try_block
            | gimli::DW_TAG_catch_block
            | gimli::DW_TAG_module => role(false, false, true),
            gimli::DW_TAG_typedef | gimli::DW_TAG_base_type | gimli::DW_TAG_variable => {
                role(true, false, false)
            }
            gimli::DW_TAG_formal_parameter => role(entry.has(gimli::DW_AT_name), false, false),
            _ => role(false, false, false),
        }
    }
}

/// The struct that a Rust fat pointer points at. rustc shows that a struct is unsized in no other way.
fn unsized_pointee<'u, 's>(fat_pointer: &Entry<'u, 's>) -> Option<Entry<'u, 's>> {
    let address =
        fat_pointer.children().next().filter(|_| fat_pointer.tag() == gimli::DW_TAG_structure_type)?;
    if !matches!(address.bytes(gimli::DW_AT_name)?, b"data_ptr" | b"pointer") {
        return None;
    }
    let name = fat_pointer.text(gimli::DW_AT_name)?;
    let prefixes = ["&mut ", "&", "*const ", "*mut ", "alloc::boxed::Box<"];
    let pointee = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))?;
    if ["[", "dyn ", "(dyn "].iter().any(|start| pointee.starts_with(start)) {
        return None;
    }
    local_type(&local_type(&address)?)
}

/// The `T` that ends an unsized `Wrapper<T>`, such as what an `Rc` points at, and so is unsized too.
fn unsized_argument<'u, 's>(wrapper: &Entry<'u, 's>) -> Option<Entry<'u, 's>> {
    let last = local_type(&wrapper.children().filter(|child| child.tag() == gimli::DW_TAG_member).last()?)?;
    let arguments = wrapper.bytes(gimli::DW_AT_name)?.strip_suffix(b">")?;
    (is_record(last.tag()) && arguments.ends_with(last.bytes(gimli::DW_AT_name)?)).then_some(last)
}

fn local_type<'u, 's>(entry: &Entry<'u, 's>) -> Option<Entry<'u, 's>> {
    entry.unit.entry(entry.reference(gimli::DW_AT_type).filter(|die| die.unit == entry.unit.index)?.offset)
}
