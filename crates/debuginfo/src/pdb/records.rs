//! The members, bases and virtual functions of records.

use std::rc::Rc;

use memlens_image::codeview::text;
use memlens_model::{
    Base, Class, Language, Member, Name, Record, RecordKind, TypeId, TypeReader, VirtualFunction, spell,
};

use super::anonymous::{Group, Part, Stated, Tree};
use super::fields::{Field, Method};
use super::ids::{Id, Sort};
use super::leaves::{Leaf, Tag};
use super::names::RUST_ENUM;
use super::reader::Reader;

impl<'s> Reader<'_, 's> {
    pub fn read_record(&self, id: Id, tag: &Tag<'s>) -> Record<'s> {
        if tag.name.starts_with(RUST_ENUM) && tag.kind == Some(RecordKind::Union) {
            return Record { variants: Some(self.variants(tag)), ..Record::default() };
        }
        // MinGW's clang can write CodeView too, for classes that follow the Itanium ABI.
        let is_itanium = tag.unique.is_some_and(|unique| unique.starts_with(b"_Z"));
        let mut record = Record { encapsulated: tag.has_special_functions, ..Record::default() };
        let (mut members, mut base_pointer) = (Vec::new(), None);
        let hidden = |name: &'static str, ty, offset: u64| Member {
            name: Some(name.into()),
            ty: self.type_id(ty, Language::Cpp),
            bit_offset: offset.saturating_mul(8),
            bit_width: None,
            align: None,
            vptr: true,
        };
        // A struct that came from C is a class once it is a base.
        let base = |ty, offset| Base {
            ty: self.info.pack(Id { language: Language::Cpp, ..self.info.bare_id(ty, id.language).0 }),
            offset,
        };
        for field in self.info.types.fields(tag.fields) {
            match field {
                Field::Member { name, ty, offset, is_public } => {
                    record.encapsulated |= !is_public;
                    members.push(self.stated(name, ty, offset));
                }
                Field::Base { ty, offset } => record.bases.push(base(ty, Some(offset))),
                Field::VirtualBase { ty, is_direct, pointer_type, pointer } => {
                    record.bases.extend(is_direct.then(|| base(ty, None)));
                    base_pointer = Some((pointer_type, pointer)).filter(|_| !is_itanium);
                }
                Field::Vfptr(ty) => record.members.push(hidden("vfptr", ty, 0)),
                Field::Method { method, .. } => record.polymorphic |= method.is_virtual,
                Field::Unreadable => {
                    self.info.report(format!("type {}", text(tag.name)), "its list of members is damaged")
                }
                Field::Enumerator { .. } | Field::Overloads { .. } | Field::Other => {}
            }
        }
        record.microsoft = !is_itanium && id.language == Language::Cpp;
        record.members.extend(base_pointer.map(|(ty, offset)| hidden("vbptr", ty, offset)));
        match self.tree(id, tag, &members) {
            Some(tree) => record.members.extend(self.members(id, &tree, &tree.groups[0])),
            None => record.members.extend(members.iter().map(|member| self.member(member, 0, id.language))),
        }
        record
    }

    pub fn stated(&self, name: &'s [u8], ty: u32, offset: u64) -> Stated<'s> {
        match self.info.types.leaf(ty) {
            Some(Leaf::Bitfield { ty, width, position }) => {
                Stated { name, ty, offset, bits: Some((position, width)) }
            }
            _ => Stated { name, ty, offset, bits: None },
        }
    }

    /// A member of something that starts at `origin`.
    pub fn member(&self, stated: &Stated<'s>, origin: u64, language: Language) -> Member<'s> {
        let (position, width) = stated.bits.unzip();
        Member {
            name: Some(text(stated.name)).filter(|name| !name.is_empty()),
            ty: self.type_id(stated.ty, language),
            bit_offset: stated
                .offset
                .saturating_sub(origin)
                .saturating_mul(8)
                .saturating_add(position.unwrap_or(0).into()),
            bit_width: width.map(u64::from),
            align: None,
            vptr: false,
        }
    }

    /// A record's members in groups, if it has anonymous ones.
    fn tree(&self, id: Id, tag: &Tag<'s>, members: &[Stated<'s>]) -> Option<Rc<Tree<'s>>> {
        let tree = Rc::new(Tree::recover(self, tag, members).filter(|_| id.language != Language::Rust)?);
        self.trees.borrow_mut().insert(id.number, Rc::clone(&tree));
        Some(tree)
    }

    fn members(&self, id: Id, tree: &Tree<'s>, group: &Group<'s>) -> Vec<Member<'s>> {
        let member = |part: &Part<'s>| match part {
            Part::Member(stated) => self.member(stated, group.offset, id.language),
            Part::Group(number) => Member {
                name: None,
                ty: self.info.pack(Id { sort: Sort::Anonymous, detail: *number, ..id }),
                bit_offset: tree.groups[*number as usize]
                    .offset
                    .saturating_sub(group.offset)
                    .saturating_mul(8),
                bit_width: None,
                align: None,
                vptr: false,
            },
        };
        group.parts.iter().map(member).collect()
    }

    fn tree_around(&self, id: Id) -> Option<Rc<Tree<'s>>> {
        let known = || self.trees.borrow().get(&id.number).cloned();
        known().or_else(|| {
            self.read_record(id, &self.info.types.tag(id.number)?);
            known()
        })
    }

    /// Something about an anonymous member.
    pub fn anonymous<T>(&self, id: Id, read: impl FnOnce(&Group<'s>) -> T) -> Option<T> {
        self.tree_around(id)?.groups.get(id.detail as usize).map(read)
    }

    pub fn anonymous_record(&self, id: Id) -> Option<Record<'s>> {
        let tree = self.tree_around(Some(id).filter(|id| id.sort == Sort::Anonymous)?)?;
        Some(Record {
            members: self.members(id, &tree, tree.groups.get(id.detail as usize)?),
            ..Record::default()
        })
    }

    /// Only the class that first declares a virtual function states its slot.
    pub fn read_class(&self, tag: &Tag<'s>) -> Class {
        let mut class = Class::default();
        let mut add = |name: Name, method: Method| {
            // MSVC lists the destructor's slot again for a function of its own.
            let Some(offset) = method.table_offset.filter(|_| !name.starts_with("__vec")) else { return };
            let declared = self.signature(self.type_id(method.ty, Language::Cpp));
            let parameters: Vec<_> = declared.parameters.iter().map(|ty| spell(self, *ty)).collect();
            let result =
                Some(declared.result).filter(|ty| *ty != TypeId::VOID).map(|ty| spell(self, ty) + " ");
            class.virtual_functions.push(VirtualFunction {
                signature: format!("{}{name}({})", result.unwrap_or_default(), parameters.join(", ")),
                slot: Some((offset / u32::from(self.info.target.pointer_size)).into()),
            });
        };
        for field in self.info.types.fields(tag.fields) {
            match field {
                Field::Method { name, method } => add(text(name), method),
                Field::Overloads { name, list } => {
                    self.info.types.overloads(list).for_each(|method| add(text(name), method));
                }
                _ => {}
            }
        }
        class
    }
}
