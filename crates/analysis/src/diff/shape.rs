//! A type reduced to what a program that uses it depends on.

use std::sync::Arc;

use foldhash::HashMap;
use memlens_model::{Language, RecordKind, SourceLine, Target, TypeId, TypeKind};

use super::anonymous::{self, Pointee};
use super::arrangement::Arrangement;
use super::meaning::Meaning;
use crate::layout::{Basis, Field, Layout, Role, Slot};
use crate::ownership::{Owner, Owners};
use crate::passing::{self, Route};
use crate::{Allowance, Types, names};

/// One record or enum of one build.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Its qualified name.
    pub name: String,
    /// `struct`, `class`, `union` or `enum`.
    pub keyword: &'static str,
    /// The language that declared it.
    pub language: Language,
    /// The line that declares it.
    pub declared: Option<SourceLine>,
    /// That line's file; for Rust, a file of its crate.
    pub file: Option<Arc<str>>,
    /// Whose it is.
    pub owner: Owner,
    /// Its size in bytes.
    pub size: u64,
    /// For an anonymous type, the name of the type, static or enumerator by which it is found.
    pub holder: Option<String>,
    /// The unit and the file that it comes from, where it has namesakes to be told from.
    pub(super) origin: Option<String>,
    /// Marks of the anonymous declarations that it is made of, itself first.
    pub(super) marks: Vec<u64>,
    /// The anonymous types that its members point at.
    pub(super) pointees: Vec<Pointee>,
    /// Its name as any compiler would spell it.
    pub(super) key: String,
    /// Further keys by which it can be paired, such as those of its typedefs.
    pub(super) aliases: Vec<String>,
    pub(super) align: u64,
    pub(super) align_basis: Basis,
    /// Bases and members, those of anonymous members and of variants too.
    pub(super) members: Vec<Member>,
    /// Each enumerator's value, or each variant's tag.
    pub(super) values: Vec<(String, Option<i128>)>,
    pub(super) slots: Vec<Slot>,
    pub(super) by_reference: bool,
    /// Where it travels by value on its target.
    pub(super) route: Option<(Target, Route)>,
    /// How its parts are placed, if it holds another record.
    pub(super) arrangement: Option<Box<Arrangement>>,
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    /// `at.x`, `Some.0`, `(base Shape)`, `(vptr)` or `(tag)`.
    pub path: String,
    pub bit_offset: Option<u64>,
    pub bit_size: Option<u64>,
    pub spelling: Arc<str>,
    /// How its bits are read, whatever typedefs and qualifiers it is written with.
    pub meaning: String,
    /// The same, as far as C and Rust can agree on it.
    pub rough_meaning: String,
    /// The key of the record or enum that it holds by value.
    pub record: Option<String>,
    pub sort: Sort,
    /// Stands for the variant, or the struct in a union, that it is a part of. Those lie over one another.
    pub layer: u32,
    /// Whether it is a virtual base that only another base names.
    pub is_inherited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    /// One whose size is that of the records or enums that it holds.
    Holder,
    /// A base, with the bytes of its type and those up to the end of its data.
    Base {
        is_virtual: bool,
        whole: Option<u64>,
        data: Option<u64>,
    },
    Other,
}

/// Where in a shape a record lies.
#[derive(Clone, Copy)]
struct Site<'p> {
    prefix: &'p str,
    start: u64,
    layer: u32,
    is_in_union: bool,
}

impl Shape {
    /// Whether it has a member, enumerator, variant or virtual function of some name.
    pub fn has_member(&self, name: &str) -> bool {
        self.members.iter().any(|member| member.path == name)
            || self.values.iter().any(|(value, _)| value == name)
            || self.slots.iter().any(|slot| without_qualifiers(&slot.signature) == name)
    }

    /// Whether its alignment is known to be below another's.
    pub(super) fn is_less_aligned_than(&self, other: &Self) -> bool {
        let may_be_more = match self.align_basis {
            Basis::AtLeast => true,
            // CodeView leaves no trace of a `repr(align)` that adds no padding.
            Basis::Inferred => self.language == Language::Rust && other.align_basis == Basis::Stated,
            Basis::Stated | Basis::Abi => false,
        };
        self.align < other.align && !may_be_more
    }

    pub(super) fn file_name(&self) -> Option<&str> {
        self.declared.as_ref().map(|line| line.file_name())
    }

    pub(super) fn new(types: &Types<'_>, id: TypeId, name: String, owners: &Owners) -> Option<Self> {
        let ty = types.peel(id).1;
        let (declared, language) = (types.declared(id), ty.producer.language);
        // Closures are numbered, and their types have no name that two builds share.
        if crate::layout::owner_of_closure(&name).is_some() {
            return None;
        }
        let mut shape = Self {
            key: names::key(&name),
            owner: owners.of(&name, language, declared.as_ref().map(|line| &*line.file)),
            file: declared
                .as_ref()
                .map(|line| Arc::clone(&line.file))
                .or_else(|| owners.crate_file(&name).map(Arc::from)),
            name,
            keyword: "enum",
            language,
            declared,
            size: types.size(id)?,
            align: types.align(id).bytes,
            align_basis: types.align(id).basis,
            holder: None,
            origin: None,
            marks: Vec::from_iter(anonymous::mark(types, id)),
            pointees: Vec::new(),
            aliases: Vec::new(),
            members: Vec::new(),
            values: Vec::new(),
            slots: Vec::new(),
            by_reference: false,
            route: None,
            arrangement: None,
        };
        let Some(layout) = types.layout(id) else {
            shape.add_enumerators(types, id);
            return Some(shape);
        };
        shape.keyword = if layout.variants.is_empty() { layout.kind.keyword() } else { "enum" };
        let site = Site { prefix: "", start: 0, layer: 0, is_in_union: false };
        shape.add_record(types, &layout, site, &Allowance::new(types, id));
        if shape.members.iter().any(|member| member.record.is_some()) {
            shape.arrangement = Arrangement::of(types, &layout, &Allowance::new(types, id)).map(Box::new);
        }
        let tags =
            layout.variants.iter().map(|each| (each.name.to_string(), each.tag_value.map(|tag| tag as i128)));
        shape.values.extend(tags);
        if language == Language::Cpp {
            shape.slots.clone_from(&types.vtable(id).slots);
            shape.by_reference = types.is_passed_by_reference(id);
        }
        if !shape.by_reference {
            shape.route = passing::route(types, &layout).map(|route| (types.target(), route));
        }
        Some(shape)
    }

    /// Whether it would be laid out as `new` is, if only the records that it holds had changed.
    pub(super) fn leads_to(&self, new: &Self) -> bool {
        self.arrangement.as_ref().zip(new.arrangement.as_ref()).is_some_and(|(old, new)| old.leads_to(new))
    }

    /// Puts in the new keys of renamed types, so that a member of such a type does not count as retyped.
    pub(super) fn follow(&mut self, renamed: &HashMap<String, String>) {
        let is_joint = |letter: char| !letter.is_alphanumeric() && !"_:$".contains(letter);
        let follow = |text: &mut String| {
            let words = text.split_inclusive(is_joint).flat_map(|part| {
                let (word, joint) = part.split_at(part.trim_end_matches(is_joint).len());
                [renamed.get(word).map_or(word, String::as_str), joint]
            });
            *text = words.collect();
        };
        self.members.iter_mut().for_each(|member| follow(&mut member.meaning));
        if self.holder.is_some() {
            follow(&mut self.key);
        }
    }

    fn add_enumerators(&mut self, types: &Types<'_>, id: TypeId) {
        self.values
            .extend(types.enumerators(id).into_iter().map(|each| (each.name.into_owned(), Some(each.value))));
    }

    fn add_record(
        &mut self,
        types: &Types<'_>,
        layout: &Layout<'_>,
        site: Site,
        allowance: &Allowance<'_, '_>,
    ) {
        let Site { prefix, start, layer, .. } = site;
        for (index, base) in layout.bases.iter().enumerate() {
            let (spelling, record) = (types.spell(base.ty), record_key(types, base.ty));
            let data = types.layout(base.ty).map(|base| base.size_as_base(true));
            self.members.push(Member {
                path: format!("{prefix}(base {})", record.as_deref().unwrap_or(&spelling)),
                bit_offset: base.offset.map(|offset| start.saturating_add(offset.saturating_mul(8))),
                bit_size: base.size.map(|size| size.saturating_mul(8)),
                spelling,
                meaning: String::new(),
                rough_meaning: String::new(),
                record,
                sort: Sort::Base { is_virtual: base.is_virtual, whole: types.size(base.ty), data },
                layer,
                is_inherited: index >= layout.direct_bases().len(),
            });
        }
        let site = Site { is_in_union: layout.kind == RecordKind::Union, ..site };
        layout.fields.iter().for_each(|field| self.add_field(types, field, site, allowance));
        for variant in &layout.variants {
            let prefix = &format!("{prefix}{}.", variant.name);
            let site = Site { prefix, layer: self.new_layer(), ..site };
            variant.fields.iter().for_each(|field| self.add_field(types, field, site, allowance));
        }
    }

    fn new_layer(&self) -> u32 {
        self.members.len() as u32 + 1
    }

    fn add_field(&mut self, types: &Types<'_>, field: &Field<'_>, site: Site, allowance: &Allowance<'_, '_>) {
        let Site { prefix, start, layer, .. } = site;
        let name = match field.role {
            Role::Vptr => "(vptr)",
            Role::Tag => "(tag)",
            Role::Field if self.language == Language::Rust => {
                names::tuple_index(field.name.as_deref().unwrap_or_default())
            }
            Role::Field => field.name.as_deref().unwrap_or_default(),
        };
        let (start, element) = (start.saturating_add(field.bit_offset), types.innermost_element(field.ty));
        let record = record_key(types, element);
        match types.peel(element).1.kind {
            _ if record.is_some() => {}
            TypeKind::Pointer { .. } => {
                self.pointees.extend(Pointee::of(types, field.ty, [prefix, name], start))
            }
            TypeKind::Record(_) => self.marks.extend(anonymous::mark(types, element)),
            TypeKind::Enum { .. } => {
                self.marks.extend(anonymous::mark(types, element));
                self.add_enumerators(types, element);
            }
            _ => {}
        }
        let nameless =
            types.layout(element).filter(|inner| record.is_none() && allowance.spend(inner.part_count()));
        if nameless.is_none() || element != field.ty {
            let meaning = |rough| {
                if field.role == Role::Field { Meaning::of(types, field.ty, rough) } else { String::new() }
            };
            self.members.push(Member {
                path: [prefix, name].concat(),
                bit_offset: Some(start),
                bit_size: field.bit_size,
                spelling: types.spell(field.ty),
                meaning: meaning(false),
                rough_meaning: meaning(true),
                sort: if record.is_some() && !field.is_bitfield || nameless.is_some() {
                    Sort::Holder
                } else {
                    Sort::Other
                },
                record,
                layer,
                is_inherited: false,
            });
        }
        if let Some(inner) = nameless {
            let joint = if name.is_empty() {
                ""
            } else if element == field.ty {
                "."
            } else {
                "[0]."
            };
            let layer = if site.is_in_union { self.new_layer() } else { layer };
            let prefix = &[prefix, name, joint].concat();
            self.add_record(types, &inner, Site { prefix, start, layer, ..site }, allowance);
        }
    }
}

/// The key of a record or enum that has a name, or a typedef for one.
pub(super) fn record_key(types: &Types<'_>, id: TypeId) -> Option<String> {
    types.record_name(id).map(|name| names::key(&name))
}

/// A virtual function as the configuration names it: without what follows its parameters.
pub(super) fn without_qualifiers(function: &str) -> &str {
    function.rfind(')').map_or(function, |end| &function[..=end])
}
