//! The order of members that makes a record smallest.
//!
//! Members are placed by the ABI's rules. Advice is given only if those rules reproduce the record as
//! it is, so that whatever debug info leaves out, such as an unnamed bitfield, cannot make it wrong.

mod instances;
mod search;

use memlens_model::{Language, Platform, RecordKind};

pub use self::instances::{InstanceCounts, Instances};
pub(crate) use self::search::in_order;
use crate::Types;
use crate::abi::round_up;
use crate::layout::{Field, Layout, Role, Tail};

/// A better order for a record's members.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// Places in [`Layout::fields`], without the vtable pointer, and for each whether it has to be moved.
    pub order: Vec<(usize, bool)>,
    /// The record's size in that order.
    pub size: u64,
}

/// Why no order is advised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No order is smaller.
    Smallest,
    /// Its members overlap whatever their order.
    Union,
    /// rustc chooses the order.
    Rustc,
    /// The places of its empty objects follow rules of their own.
    HasEmpty,
    /// The usual rules do not give today's layout.
    Unexplained,
}

/// Something to place. Sizes are in bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Item {
    pub size: u64,
    pub align: u64,
    /// For a bitfield, how far from a multiple of `align` it may reach.
    pub reach: Option<u64>,
}

impl Item {
    /// A member of a record, unless its type is defined nowhere.
    pub fn of(types: &Types<'_>, layout: &Layout<'_>, field: &Field<'_>) -> Option<Self> {
        let unit =
            || if layout.packed { Some(u64::MAX) } else { Some(types.size(field.ty)?.saturating_mul(8)) };
        let reach = field.is_bitfield.then(unit).flatten();
        Some(Self { size: field.bit_size?, align: field.align.bytes.saturating_mul(8), reach })
    }

    /// Where it starts if the first free bit is `free`.
    pub fn start(&self, free: u64) -> u64 {
        match self.reach {
            Some(reach) if (free % self.align).saturating_add(self.size) <= reach => free,
            _ => round_up(free, self.align),
        }
    }

    fn end(&self, free: u64) -> u64 {
        self.start(free).saturating_add(self.size)
    }
}

/// A record as a packing problem.
struct Problem {
    /// The first bit after the vtable pointer and the bases.
    start: u64,
    members: Vec<Item>,
    /// What must stay at the end: an extensible member, then virtual bases.
    last: Vec<Item>,
    align: u64,
}

impl Problem {
    /// The record's bits if its members end at `free`.
    fn size_from(&self, free: u64) -> u64 {
        round_up(self.last.iter().fold(free, |free, item| item.end(free)), self.align)
    }

    fn size_in(&self, order: impl IntoIterator<Item = usize>) -> u64 {
        self.size_from(order.into_iter().fold(self.start, |free, index| self.members[index].end(free)))
    }
}

/// The smallest order of a record's members that moves the fewest of them.
pub fn advise(types: &Types<'_>, layout: &Layout<'_>) -> Result<Advice, Refusal> {
    if !layout.variants.is_empty() || layout.is_reordered() {
        return Err(Refusal::Rustc);
    }
    if layout.kind == RecordKind::Union {
        return Err(Refusal::Union);
    }
    let declared: Vec<usize> =
        (0..layout.fields.len()).filter(|&index| layout.fields[index].role == Role::Field).collect();
    if declared.len() < 2 {
        return Err(Refusal::Smallest);
    }
    // A Rust struct that a new order would shrink is `repr(C)`: otherwise rustc would have found that order.
    let refusal = |otherwise| if layout.language == Language::Rust { Refusal::Rustc } else { otherwise };
    let problem = problem(types, layout, &declared).ok_or_else(|| {
        let is_empty = |ty| types.layout(ty).is_some_and(|inner| inner.is_empty_class());
        let mut parts =
            layout.bases.iter().map(|base| base.ty).chain(layout.fields.iter().map(|field| field.ty));
        refusal(if parts.any(is_empty) { Refusal::HasEmpty } else { Refusal::Unexplained })
    })?;
    let mut order = search::smallest(&problem, layout.bit_size()).ok_or(Refusal::Smallest)?;
    let size = problem.size_in(order.iter().map(|(index, _)| *index)) / 8;
    order.extend((problem.members.len()..declared.len()).map(|index| (index, false)));
    Ok(Advice { order: order.into_iter().map(|(index, moved)| (declared[index], moved)).collect(), size })
}

/// The problem, if solving it for the present order gives the present layout.
fn problem(types: &Types<'_>, layout: &Layout<'_>, declared: &[usize]) -> Option<Problem> {
    // Microsoft's bitfields follow other rules, which may give the present layout by chance.
    if types.target().platform == Platform::Windows && layout.fields.iter().any(|field| field.is_bitfield) {
        return None;
    }
    let bits = |bytes: u64| bytes.saturating_mul(8);
    let item = |field: &Field<'_>| Some((field.bit_offset, Item::of(types, layout, field)?));
    let mut placed: Vec<(u64, Item)> =
        declared.iter().map(|&index| item(&layout.fields[index])).collect::<Option<_>>()?;
    let first_member = placed.first()?.0;
    let is_extensible = |field: &Field<'_>| field.tail.is_some() || ends_flexibly(types, field);
    let movable = placed.len() - usize::from(is_extensible(&layout.fields[*declared.last()?]));
    let mut start = layout
        .fields
        .iter()
        .filter(|field| field.role == Role::Vptr)
        .filter_map(Field::bit_end)
        .max()
        .unwrap_or(0);
    let mut virtual_bases = Vec::new();
    for base in layout.bases.iter().filter(|base| base.size != Some(0)) {
        let (offset, size) = (bits(base.offset?), bits(base.size?));
        if offset > first_member {
            virtual_bases.push((offset, Item { size, align: bits(base.align.bytes), reach: None }));
        } else {
            start = start.max(offset.saturating_add(size));
        }
    }
    // Two empty objects of one type cannot share an address, which no size or alignment shows.
    if start == 0
        && !layout.bases.is_empty()
        && layout.fields.iter().any(|field| may_start_empty(types, field.ty))
    {
        return None;
    }
    virtual_bases.sort_by_key(|(offset, _)| *offset);
    placed.append(&mut virtual_bases);
    placed
        .iter()
        .try_fold(start, |free, (offset, item)| (item.start(free) == *offset).then(|| item.end(free)))?;
    let mut members: Vec<Item> = placed.into_iter().map(|(_, item)| item).collect();
    let last = members.split_off(movable);
    let problem = Problem { start, members, last, align: bits(layout.align.bytes) };
    (problem.size_in(0..movable) == layout.bit_size()).then_some(problem)
}

/// Whether a type, or the member that it starts with at any depth, is an empty class or has bases.
fn may_start_empty(types: &Types<'_>, ty: memlens_model::TypeId) -> bool {
    let layout = |ty| types.layout(types.innermost_element(ty));
    std::iter::successors(layout(ty), |outer| layout(outer.fields.first()?.ty))
        .take(crate::types::MAX_NESTING)
        .any(|inner| inner.is_empty_class() || !inner.bases.is_empty())
}

/// Whether a member is a record that itself ends in a flexible array, as a header does that is put last.
fn ends_flexibly(types: &Types<'_>, field: &Field<'_>) -> bool {
    let last = |field: &Field<'_>| types.layout(field.ty)?.fields.last().map(|last| (last.ty, last.tail));
    let inner = |(ty, _): &(_, _)| types.layout(*ty)?.fields.last().map(|last| (last.ty, last.tail));
    std::iter::successors(last(field), inner)
        .take(crate::types::MAX_NESTING)
        .any(|(_, tail)| tail == Some(Tail::Flexible))
}
