//! Recovers anonymous unions and structs, whose members CodeView lists as the record's own.
//!
//! Members are taken in order. One that starts before its predecessor ends opens another arm of a union, which
//! takes in everything from the first member that it overlaps. An arm of several members is a struct. Where
//! the last arm ends cannot be told: a member belongs to it if it starts inside the union.

use memlens_model::RecordKind;

use super::MAX_DEPTH;
use super::fields::Field;
use super::ids::MAX_DETAIL;
use super::leaves::{Leaf, Tag};
use super::reader::Reader;

/// How deep unions may lie in one another.
const MAX_NESTING: usize = 32;

/// A member as CodeView lists it.
#[derive(Clone, Copy)]
pub struct Stated<'s> {
    pub name: &'s [u8],
    pub ty: u32,
    /// For a bitfield, the offset of the unit that holds it.
    pub offset: u64,
    /// A bitfield's position in that unit, and its width.
    pub bits: Option<(u8, u8)>,
}

/// A record and its anonymous members. The record is the first group.
pub struct Tree<'s> {
    pub groups: Vec<Group<'s>>,
}

pub struct Group<'s> {
    pub kind: RecordKind,
    /// From the start of the outermost record.
    pub offset: u64,
    pub size: u64,
    pub parts: Vec<Part<'s>>,
}

pub enum Part<'s> {
    Member(Stated<'s>),
    Group(u32),
}

/// A member or a union, while the members are being sorted.
struct Item<'s> {
    start: u64,
    end: u64,
    align: u64,
    content: Content<'s>,
}

enum Content<'s> {
    Member(Stated<'s>),
    Union(Vec<Vec<Item<'s>>>),
}

impl Stated<'_> {
    /// Whether it is a bitfield that comes after another in the same unit.
    fn continues(&self, before: &Self) -> bool {
        let bits = self.bits.zip(before.bits).filter(|_| self.offset == before.offset);
        bits.is_some_and(|((position, _), (start, width))| {
            u16::from(position) >= u16::from(start) + u16::from(width)
        })
    }
}

impl<'s> Item<'s> {
    fn last_member(&self) -> Option<&Stated<'s>> {
        match &self.content {
            Content::Member(member) => Some(member),
            Content::Union(arms) => arms.last()?.last()?.last_member(),
        }
    }

    /// Its end with a union's padding, unless its place shows that it is packed.
    fn padded_end(&self) -> u64 {
        let is_padded = matches!(self.content, Content::Union(_)) && self.start.is_multiple_of(self.align);
        self.end.checked_next_multiple_of(if is_padded { self.align } else { 1 }).unwrap_or(self.end)
    }

    /// Its padded end, if there is room for that.
    fn end_within(&self, limit: u64) -> u64 {
        if self.padded_end() <= limit { self.padded_end() } else { self.end }
    }

    fn nesting(&self) -> usize {
        let Content::Union(arms) = &self.content else { return 0 };
        1 + arms.iter().flatten().map(Self::nesting).max().unwrap_or(0)
    }

    fn cover(&mut self, other: &Self) {
        (self.end, self.align) = (self.end.max(other.end), self.align.max(other.align));
    }
}

/// Adds a member to a struct's items.
fn insert<'s>(items: &mut Vec<Item<'s>>, new: Item<'s>, depth: usize) {
    let last = items.last().and_then(Item::last_member);
    let continues = new.last_member().zip(last).is_some_and(|(new, last)| new.continues(last));
    let overlapped =
        items.iter().rev().take_while(|item| item.padded_end() > new.start || item.start >= new.start);
    let mut count = overlapped.count();
    if continues {
        count = count.min(usize::from(matches!(items.last(), Some(Item { content: Content::Union(_), .. }))));
    }
    let first = items.len() - count;
    let Some(head) = items.get(first).filter(|head| head.start <= new.start && depth < MAX_NESTING) else {
        return items.push(new);
    };
    let (start, is_union) = (head.start, matches!(head.content, Content::Union(_)));
    if !is_union && items[first..].iter().any(|item| item.nesting() >= MAX_NESTING) {
        return items.push(new);
    }
    let rest = items.split_off(first + usize::from(is_union));
    if !is_union {
        items.push(Item { start, end: start, align: 1, content: Content::Union(vec![Vec::new()]) });
    }
    let union = &mut items[first];
    rest.iter().chain([&new]).for_each(|item| union.cover(item));
    let Content::Union(arms) = &mut union.content else { return };
    let Some(arm) = arms.last_mut() else { return };
    arm.extend(rest);
    if !is_union || new.start == start && !continues {
        arms.push(vec![new]);
    } else {
        insert(arm, new, depth + 1);
    }
}

impl<'s> Tree<'s> {
    /// The groups of a record's members, unless all of them are its own.
    pub fn recover(reader: &Reader<'_, 's>, tag: &Tag<'s>, members: &[Stated<'s>]) -> Option<Self> {
        let kind = tag.kind?;
        let is_flat = members.is_sorted_by(|before, next| match kind {
            RecordKind::Union => next.offset == 0 && !next.continues(before),
            _ => {
                next.offset > before.offset || next.continues(before) || reader.size_of(before.ty) == Some(0)
            }
        });
        if is_flat || members.len() > MAX_DETAIL as usize / 2 {
            return None;
        }
        let mut items = Vec::new();
        for member in members {
            let end = member.offset.saturating_add(reader.size_of(member.ty)?);
            let (start, align) = (member.offset, reader.alignment(member.ty, 0));
            let new = Item { start, end, align, content: Content::Member(*member) };
            match (kind, items.as_mut_slice()) {
                (RecordKind::Union, []) => {
                    items.push(Item {
                        start: 0,
                        end: u64::MAX,
                        align: 1,
                        content: Content::Union(vec![vec![new]]),
                    });
                }
                _ => insert(&mut items, new, 0),
            }
        }
        let mut tree = Self { groups: Vec::new() };
        match items.pop_if(|_| kind == RecordKind::Union) {
            Some(Item { content: Content::Union(arms), .. }) => tree.add_union(arms, 0, tag.size),
            _ => tree.add_struct(items, 0, tag.size),
        };
        Some(tree)
    }

    fn add(
        &mut self,
        kind: RecordKind,
        offset: u64,
        end: u64,
        fill: impl FnOnce(&mut Self) -> Vec<Part<'s>>,
    ) -> Part<'s> {
        let number = self.groups.len();
        self.groups.push(Group { kind, offset, size: end.saturating_sub(offset), parts: Vec::new() });
        self.groups[number].parts = fill(self);
        Part::Group(number as u32)
    }

    fn add_struct(&mut self, items: Vec<Item<'s>>, start: u64, end: u64) -> Part<'s> {
        let limits: Vec<_> = items.iter().skip(1).map(|next| next.start).chain([end]).collect();
        let fill = |tree: &mut Self| {
            items.into_iter().zip(limits).map(|(item, limit)| tree.add_item(item, limit)).collect()
        };
        self.add(RecordKind::Struct, start, end, fill)
    }

    fn add_union(&mut self, arms: Vec<Vec<Item<'s>>>, start: u64, end: u64) -> Part<'s> {
        let add_arm = |tree: &mut Self, mut arm: Vec<Item<'s>>| {
            let is_alone = arm.len() == 1;
            if let Some(only) = arm.pop_if(|only| is_alone && only.start == start) {
                return tree.add_item(only, end);
            }
            let mut whole = Item { start, end: start, align: 1, content: Content::Union(Vec::new()) };
            arm.iter().for_each(|item| whole.cover(item));
            tree.add_struct(arm, start, whole.end_within(end))
        };
        self.add(RecordKind::Union, start, end, |tree| {
            arms.into_iter().map(|arm| add_arm(tree, arm)).collect()
        })
    }

    fn add_item(&mut self, item: Item<'s>, limit: u64) -> Part<'s> {
        let end = item.end_within(limit);
        match item.content {
            Content::Member(member) => Part::Member(member),
            Content::Union(arms) => self.add_union(arms, item.start, end),
        }
    }
}

impl Reader<'_, '_> {
    /// The alignment that a type has if nothing asks for another: that of its widest scalar, as far as its size allows.
    fn alignment(&self, index: u32, depth: usize) -> u64 {
        let (index, types) = (self.info.resolve(index).0, &self.info.types);
        if let Some(known) =
            self.alignments.borrow().get(&index).copied().or((depth > MAX_DEPTH).then_some(1))
        {
            return known;
        }
        let word = u64::from(self.info.target.pointer_size);
        let of_field = |field| match field {
            Field::Member { ty, .. } | Field::Base { ty, .. } => self.alignment(ty, depth + 1),
            Field::VirtualBase { ty, .. } => self.alignment(ty, depth + 1).max(word),
            Field::Vfptr(_) => word,
            _ => 1,
        };
        let widest = match types.leaf(index) {
            Some(Leaf::Tag(tag)) if tag.kind.is_some() => {
                types.fields(tag.fields).map(of_field).max().unwrap_or(1)
            }
            Some(Leaf::Array { element: inner, .. } | Leaf::Modifier { target: inner, .. }) => {
                self.alignment(inner, depth + 1)
            }
            Some(Leaf::Pointer { .. }) => word,
            _ => 16,
        };
        let align = 1 << (self.size_of(index).unwrap_or(1) | widest).trailing_zeros();
        self.alignments.borrow_mut().insert(index, align);
        align
    }
}
