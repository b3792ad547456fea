//! Padding: the bits that nothing covers, each stretch with the rule that caused it.
//!
//! Members are flattened into covered spans and rules. Each gap between spans is then cut wherever
//! a rule accounts for it, and what no rule accounts for is called unexplained.

use memlens_model::{Language, Name, Platform, RecordKind, TypeId};

use super::classes::element_layout;
use super::microsoft::DISPLACEMENT;
use super::{Basis, Field, Layout, Role, Tail, VariantLayout};
use crate::abi::{largest_power_of_two_in, round_up};
use crate::{Allowance, Types};

/// A stretch of padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap<'d> {
    /// Its first bit.
    pub bit_offset: u64,
    /// Its length.
    pub bit_size: u64,
    /// Whether it runs to the end of the record.
    pub is_tail: bool,
    /// Why it is there.
    pub reason: Reason<'d>,
}

/// Why bits are left unused. Alignments are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason<'d> {
    /// What follows must start at a multiple of `align`.
    Start {
        /// What follows.
        of: Subject<'d>,
        /// Its alignment.
        align: u64,
        /// Whether the source asked for it.
        requested: bool,
    },
    /// The bitfield that follows may not cross a multiple of `align`.
    Straddle {
        /// The bitfield.
        of: Subject<'d>,
        /// The alignment of its type.
        align: u64,
    },
    /// Under Microsoft's rules, bitfields take whole units of their type's size, here so many bytes.
    Unit(u64),
    /// Microsoft's ABI has put a hidden field before a virtual base, or keeps two empty classes apart.
    Displacement,
    /// The size of the record, or of an anonymous member, must be a multiple of `align`.
    Size {
        /// The anonymous member's keyword.
        of: Option<RecordKind>,
        /// The alignment.
        align: u64,
    },
    /// The last member grows into these bits at run time, so they are not wasted.
    Extended(Subject<'d>),
    /// An object needs an address of its own.
    EmptyClass,
    /// Two empty objects of one type need different addresses.
    DistinctAddress,
    /// Another variant needs the room.
    OtherVariant,
    /// No rule that debug info shows accounts for it; this might.
    Unexplained(Suspect),
}

/// What debug info leaves out that can cause a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspect {
    /// An unnamed bitfield.
    UnnamedBitfield,
    /// The alignment of a type that is only declared.
    UndefinedType,
    /// A Rust variable that a future keeps.
    Variable,
}

/// What a rule applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject<'d> {
    /// A named member.
    Field(Name<'d>),
    /// An anonymous struct or union.
    Anonymous(RecordKind),
    /// A base class.
    Base(TypeId),
    /// An enum's tag.
    Tag,
}

/// Something must lie at `position`, for a reason.
struct Rule<'d> {
    position: u64,
    /// The start of the record that alignment counts from: packing can put an anonymous one anywhere.
    origin: u64,
    align: u64,
    reason: Reason<'d>,
    /// For a bitfield, its width and the bits of its type.
    bitfield: Option<(u64, u64)>,
}

struct Flattened<'t, 'd> {
    /// An unknown end means that the span runs up to whatever comes next.
    spans: Vec<(u64, Option<u64>)>,
    rules: Vec<Rule<'d>>,
    /// Where an extensible last member starts.
    extended: Option<(u64, Subject<'d>)>,
    allowance: Allowance<'t, 'd>,
}

impl<'d> Layout<'d> {
    /// The padding of the record as a whole: for an enum, the bits that no variant uses.
    pub fn gaps(&self, types: &Types<'d>) -> Vec<Gap<'d>> {
        self.gaps_up_to(types, self.bit_size(), true)
    }

    /// The padding in its first `size` bytes when it is a base, which leaves its virtual bases to the whole.
    pub fn gaps_as_base(&self, types: &Types<'d>, size: u64) -> Vec<Gap<'d>> {
        self.gaps_up_to(types, size.saturating_mul(8), false)
    }

    fn gaps_up_to(&self, types: &Types<'d>, bit_size: u64, complete: bool) -> Vec<Gap<'d>> {
        let mut flat = Flattened::new(types, self.id);
        flat.add_bases(types, self, 0, complete);
        flat.add_fields(
            types,
            self,
            self.fields.iter().chain(self.variants.iter().flat_map(|variant| &variant.fields)),
            0,
        );
        let otherwise = match self.language {
            Language::Cpp if self.is_empty_class() => Reason::EmptyClass,
            Language::Rust => Reason::Unexplained(Suspect::Variable),
            _ if self.has_undefined_parts() => Reason::Unexplained(Suspect::UndefinedType),
            _ => Reason::Unexplained(Suspect::UnnamedBitfield),
        };
        // More room at the end than any alignment asks for holds the virtual bases of an undefined base.
        let end = flat.spans.iter().filter_map(|span| span.1).max().unwrap_or(0);
        if bit_size.saturating_sub(end) >= 8 * largest_power_of_two_in(self.size).min(16)
            && self.bases.iter().any(|base| base.size.is_none())
        {
            flat.spans.push((end, None));
        }
        flat.gaps(bit_size, self.align.bytes, &otherwise)
    }

    /// The bits that one variant leaves unused.
    pub fn variant_gaps(&self, types: &Types<'d>, variant: &VariantLayout<'d>) -> Vec<Gap<'d>> {
        let mut flat = Flattened::new(types, self.id);
        let tag = self.tag().filter(|_| variant.tag_value.is_some());
        flat.add_fields(types, self, tag.into_iter().chain(&variant.fields), 0);
        flat.gaps(self.bit_size(), self.align.bytes, &Reason::OtherVariant)
    }
}

impl<'t, 'd> Flattened<'t, 'd> {
    fn new(types: &'t Types<'d>, record: TypeId) -> Self {
        Self {
            spans: Vec::new(),
            rules: Vec::new(),
            extended: None,
            allowance: Allowance::new(types, record),
        }
    }

    fn add_bases(&mut self, types: &Types<'d>, layout: &Layout<'d>, start: u64, complete: bool) {
        self.add_collision(types, layout, start);
        if layout.class.microsoft {
            // What comes before the virtual bases is padded as if it were the whole.
            let (end, align) = (layout.size_as_base(false).saturating_mul(8), layout.class.own_align);
            self.rules.push(Rule::new(
                start.saturating_add(end),
                start,
                align,
                Reason::Size { of: None, align },
            ));
        }
        for base in layout.bases.iter().filter(|base| complete || !base.is_virtual) {
            let Some(offset) = base.offset else {
                // It lies somewhere after everything else.
                let last = layout
                    .fields
                    .iter()
                    .filter_map(Field::bit_end)
                    .chain(self.spans.iter().filter_map(|span| span.1));
                self.spans.push((last.max().unwrap_or(start), None));
                continue;
            };
            let position = start.saturating_add(offset.saturating_mul(8));
            let (align, of) = (base.align.bytes, Subject::Base(base.ty));
            if base.size == Some(0) && offset > 0 {
                self.rules.push(Rule::new(position.saturating_add(8), start, 0, Reason::DistinctAddress));
            }
            self.spans
                .push((position, base.size.map(|size| position.saturating_add(size.saturating_mul(8)))));
            self.rules.push(Rule::new(position, start, align, Reason::Start { of, align, requested: false }));
            if layout.class.microsoft && base.is_virtual {
                self.rules.push(Rule::new(position, start, align.max(DISPLACEMENT), Reason::Displacement));
            }
        }
    }

    /// A first part that holds one of the class's empty bases cannot start where that base does.
    fn add_collision(&mut self, types: &Types<'d>, layout: &Layout<'d>, start: u64) {
        if !layout.bases.iter().any(|base| (base.offset, base.size) == (Some(0), Some(0))) {
            return;
        }
        let bases = layout.bases.iter().filter(|base| base.size != Some(0));
        let bases = bases.filter_map(|base| Some((base.offset?, base.ty)));
        let first = bases.chain(layout.fields.iter().map(|field| (field.bit_offset / 8, field.ty))).min();
        if first.is_some_and(|(offset, ty)| offset > 0 && element_layout(types, ty).is_some()) {
            self.rules.push(Rule::new(start.saturating_add(8), start, 0, Reason::DistinctAddress));
        }
    }

    fn add_fields<'f>(
        &mut self,
        types: &Types<'d>,
        owner: &Layout<'d>,
        fields: impl Iterator<Item = &'f Field<'d>>,
        start: u64,
    ) where
        'd: 'f,
    {
        let mut unit = 0..0;
        for field in fields {
            let position = start.saturating_add(field.bit_offset);
            let has_units = field.is_bitfield && types.target().platform == Platform::Windows;
            if let Some(size @ 1..=16) = types.size(field.ty).filter(|_| has_units)
                && !(unit.contains(&position) && unit.end - unit.start == 8 * size)
            {
                let first = position - field.bit_offset % field.align.bytes.saturating_mul(8);
                unit = first..first.saturating_add(8 * size);
                self.rules.push(Rule::new(unit.end, first, size, Reason::Unit(size)));
            }
            let is_anonymous = field.name.is_none() && field.role == Role::Field;
            let inner = is_anonymous.then(|| types.layout(field.ty)).flatten();
            let inner = inner.filter(|inner| self.allowance.spend(inner.part_count()));
            let of = match (&field.name, &inner) {
                (Some(name), _) => Subject::Field(name.clone()),
                (None, Some(inner)) => Subject::Anonymous(inner.kind),
                (None, None) => Subject::Tag,
            };
            if let Some(tail) = field.tail {
                let first_free =
                    if tail == Tail::OneElement { field.bit_end().unwrap_or(0) } else { field.bit_offset };
                self.extended = Some((start.saturating_add(first_free), of.clone()));
            }
            self.rules.push(rule(types, owner, field, start, of));
            let Some(inner) = inner else {
                self.spans.push((position, field.bit_size.map(|size| position.saturating_add(size))));
                continue;
            };
            self.add_bases(types, &inner, position, true);
            self.add_fields(types, &inner, inner.fields.iter(), position);
            let (end, align) = (position.saturating_add(inner.bit_size()), inner.align.bytes);
            self.rules.push(Rule::new(end, position, align, Reason::Size { of: Some(inner.kind), align }));
        }
    }

    fn gaps(mut self, bit_size: u64, align: u64, otherwise: &Reason<'d>) -> Vec<Gap<'d>> {
        self.spans.retain(|(start, end)| *end != Some(*start));
        self.spans.sort_by_key(|span| span.0);
        self.rules.push(Rule::new(bit_size, 0, align, Reason::Size { of: None, align }));
        self.rules.sort_by_key(|rule| rule.position);
        let mut gaps = Vec::new();
        let mut covered = Some(0);
        for &(start, end) in self.spans.iter().chain(&[(bit_size, Some(bit_size))]) {
            let start = start.min(bit_size);
            if let Some(covered) = covered.filter(|covered| *covered < start) {
                self.explain(covered..start, bit_size, otherwise, &mut gaps);
            }
            covered = end.map(|end| end.max(covered.unwrap_or(0)));
        }
        gaps
    }

    fn explain(
        &self,
        gap: std::ops::Range<u64>,
        bit_size: u64,
        otherwise: &Reason<'d>,
        gaps: &mut Vec<Gap<'d>>,
    ) {
        let mut push = |start: u64, end: u64, reason| {
            gaps.push(Gap { bit_offset: start, bit_size: end - start, is_tail: end == bit_size, reason });
        };
        let extended = self.extended.as_ref().filter(|(from, _)| gap.end == bit_size && gap.contains(from));
        let (mut start, end) = (gap.start, extended.map_or(gap.end, |(from, _)| *from));
        let first = self.rules.partition_point(|rule| rule.position <= start);
        for rule in self.rules[first..].iter().take_while(|rule| rule.position <= end) {
            if start < rule.position && rule.explains(start) {
                push(start, rule.position, rule.reason.clone());
                start = rule.position;
            }
        }
        if start < end {
            push(start, end, otherwise.clone());
        }
        if let Some((from, subject)) = extended {
            push(*from, gap.end, Reason::Extended(subject.clone()));
        }
    }
}

fn rule<'d>(
    types: &Types<'d>,
    owner: &Layout<'d>,
    field: &Field<'d>,
    origin: u64,
    of: Subject<'d>,
) -> Rule<'d> {
    let (position, align) = (origin.saturating_add(field.bit_offset), field.align.bytes);
    let requested = field.align.basis == Basis::Stated && owner.language != Language::Rust;
    // On Windows a bitfield that does not go on in a unit starts a new one, as any member would.
    let may_share = field.is_bitfield && types.target().platform != Platform::Windows;
    let unit = types.size(field.ty).filter(|size| may_share && !(requested && align > *size));
    match field.bit_size.zip(unit.map(|size| size.saturating_mul(8))) {
        None => Rule::new(position, origin, align, Reason::Start { of, align, requested }),
        bitfield => Rule { bitfield, ..Rule::new(position, origin, align, Reason::Straddle { of, align }) },
    }
}

impl<'d> Rule<'d> {
    fn new(position: u64, origin: u64, align: u64, reason: Reason<'d>) -> Self {
        Self { position, origin, align, reason, bitfield: None }
    }

    /// Whether this rule alone moves the next free bit from `start` to its position.
    fn explains(&self, start: u64) -> bool {
        if self.reason == Reason::DistinctAddress {
            return self.position - start <= 8;
        }
        let Some(start) = start.checked_sub(self.origin) else { return false };
        let align = self.align.saturating_mul(8);
        let start =
            if self.reason == Reason::Displacement { start.saturating_add(8 * DISPLACEMENT) } else { start };
        round_up(start, align) == self.position - self.origin
            && self.bitfield.is_none_or(|(width, unit)| (start % align).saturating_add(width) > unit)
    }
}
