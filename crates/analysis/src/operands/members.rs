//! The way from the start of a type down to the member that an access touches.
//!
//! An offset is a constant plus multiples of unknowns. Each array on the way takes the multiples of its
//! element's size as its index, and none may be left over. Where members overlap, the best fit wins; where
//! that leaves several, the way ends above them and lists them.

use memlens_model::{Language, Name, RecordKind, TypeId, TypeKind};
use smallvec::SmallVec;

use super::Fit;
use super::linear::{Linear, Terms};
use crate::Types;
use crate::layout::{Field, Layout, Role, Tail};

/// How many types one question may visit, and how deep. Nested unions multiply them.
const MAX_VISITS: u32 = 400;
const MAX_DEPTH: u32 = 40;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step<'a> {
    /// To a member, of the type `ty`, of the nearest record that has a name.
    Member {
        record: TypeId,
        name: Name<'a>,
        ty: TypeId,
    },
    /// To a base class, which a path names only if it ends there, or a member of the derived class hides the next step.
    Base {
        ty: TypeId,
        is_hidden: bool,
        is_first: bool,
    },
    Variant(Name<'a>),
    Index(Box<Linear>),
}

/// What is looked for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Want {
    /// So many bytes. `bits` are those of them that matter, in memory order.
    Bytes { size: u64, bits: u64 },
    /// What starts here: of this type if there is such, and otherwise the outermost.
    Start(Option<TypeId>),
}

impl Want {
    pub fn bytes(size: u64) -> Self {
        Self::Bytes { size, bits: u64::MAX }
    }

    pub fn size(self) -> u64 {
        if let Self::Bytes { size, .. } = self { size } else { 1 }
    }
}

/// Where a way ends.
#[derive(Clone, Debug)]
pub(super) struct Hit<'a> {
    pub steps: Vec<Step<'a>>,
    pub ty: TypeId,
    pub fit: Fit,
    /// For [`Fit::Several`] the further members, and for [`Fit::OneOf`] all, each from the start of the way.
    pub others: Vec<Hit<'a>>,
}

impl<'a> Hit<'a> {
    pub fn at(ty: TypeId, fit: Fit) -> Self {
        Self { steps: Vec::new(), ty, fit, others: Vec::new() }
    }

    pub fn after(mut self, step: Step<'a>) -> Self {
        self.others.iter_mut().for_each(|other| other.steps.insert(0, step.clone()));
        self.steps.insert(0, step);
        self
    }

    /// Lower is better.
    pub fn misfit(&self) -> u8 {
        match self.fit {
            Fit::Exact | Fit::Bits => 0,
            Fit::OneOf(_) => self.others.iter().map(Self::misfit).min().unwrap_or(0),
            Fit::Several | Fit::Elements(_) => 1,
            Fit::Part(_) | Fit::Wider => 2,
        }
    }

    pub fn last_name(&self) -> Option<&str> {
        if let Some(Step::Member { name, .. }) = self.steps.last() { Some(name) } else { None }
    }
}

/// One search through a type.
pub(super) struct Descent<'t, 'a> {
    types: &'t Types<'a>,
    visits: u32,
    depth: u32,
}

impl<'t, 'a> Descent<'t, 'a> {
    pub fn new(types: &'t Types<'a>) -> Self {
        Self { types, visits: 0, depth: 0 }
    }

    /// What lies at an offset in an object. Only one that is `complete` has its virtual bases at known places.
    pub fn within(&mut self, ty: TypeId, offset: &Linear, want: Want, complete: bool) -> Option<Hit<'a>> {
        self.enter(ty, None, offset, want, complete)
    }

    fn enter(
        &mut self,
        ty: TypeId,
        owner: Option<TypeId>,
        offset: &Linear,
        want: Want,
        complete: bool,
    ) -> Option<Hit<'a>> {
        self.visits += 1;
        let start = u64::try_from(offset.constant)
            .ok()
            .filter(|_| self.visits < MAX_VISITS && self.depth < MAX_DEPTH)?;
        let is_here = start == 0 && offset.terms.is_empty();
        if let Want::Start(wanted) = want
            && is_here
            && wanted.is_none_or(|wanted| {
                is_alike(self.types, ty, wanted)
                    || is_alike(self.types, self.types.innermost_element(ty), wanted)
            })
        {
            return Some(Hit::at(ty, Fit::Exact));
        }
        self.depth += 1;
        let hit = match self.types.peel(ty).1.kind {
            TypeKind::Record(_) => self
                .types
                .outline(ty)
                .and_then(|layout| self.record(&layout, (ty, owner.unwrap_or(ty)), offset, want, complete)),
            TypeKind::Array { element, count, .. } => self.array(ty, element, count, offset, want),
            _ => self.scalar(ty, start, want).filter(|_| offset.terms.is_empty()),
        };
        self.depth -= 1;
        hit
    }

    fn scalar(&self, ty: TypeId, start: u64, want: Want) -> Option<Hit<'a>> {
        let Want::Bytes { size: wanted, .. } = want else { return None };
        let size = self.types.size(ty).filter(|size| start < *size)?;
        let fit = match wanted {
            // x87 moves the ten bytes of a `long double` that are not padding.
            _ if start == 0 && (wanted == size || wanted == 10 && size > 10) => Fit::Exact,
            _ if wanted <= size - start => Fit::Part(start),
            _ if start == 0 => Fit::Wider,
            _ => return None,
        };
        Some(Hit::at(ty, fit))
    }

    fn array(
        &mut self,
        ty: TypeId,
        element: TypeId,
        count: Option<u64>,
        offset: &Linear,
        want: Want,
    ) -> Option<Hit<'a>> {
        let count = count.filter(|count| *count > 0);
        let stride = self.types.size(element)?;
        let whole = count.and_then(|count| count.checked_mul(stride));
        let Want::Bytes { size, .. } = want else { return self.element(element, count, offset, want) };
        if *offset == Linear::number(0) && whole == Some(size) && count > Some(1) {
            return Some(Hit::at(ty, Fit::Exact));
        }
        self.element(element, count, offset, want)
    }

    /// The element at an offset from the first, and the way on from there.
    pub fn element(
        &mut self,
        element: TypeId,
        count: Option<u64>,
        offset: &Linear,
        want: Want,
    ) -> Option<Hit<'a>> {
        let stride =
            self.types.size(element).and_then(|size| i64::try_from(size).ok()).filter(|size| *size > 0)?;
        let mut index = Linear::number(offset.constant.div_euclid(stride));
        let mut inside = Linear::number(offset.constant.rem_euclid(stride));
        for &(atom, factor) in &offset.terms {
            let keep = |terms: &mut Terms, factor| terms.extend((factor != 0).then_some((atom, factor)));
            keep(&mut index.terms, factor / stride);
            keep(&mut inside.terms, factor % stride);
        }
        let is_within = |count| {
            (index.constant as u64) < count
                && index.terms.iter().all(|(_, step)| step.unsigned_abs() < count.max(2))
        };
        if !count.is_none_or(is_within) {
            return None;
        }
        let hit = match want {
            Want::Bytes { size, .. }
                if size > stride as u64 && size % stride as u64 == 0 && inside == Linear::number(0) =>
            {
                let run = size / stride as u64;
                Hit::at(
                    element,
                    Fit::Elements(count.map_or(run, |count| run.min(count - index.constant as u64))),
                )
            }
            _ => self.enter(element, None, &inside, want, true)?,
        };
        Some(hit.after(Step::Index(Box::new(index))))
    }

    fn record(
        &mut self,
        layout: &Layout<'a>,
        (ty, owner): (TypeId, TypeId),
        offset: &Linear,
        want: Want,
        complete: bool,
    ) -> Option<Hit<'a>> {
        let start = offset.constant as u64;
        let end = start.saturating_add(want.size());
        // Each hit, with the bits that its member takes.
        let mut found = SmallVec::<[(Hit<'a>, u64, u64); 2]>::new();
        for base in layout.bases.iter().filter(|base| complete || !base.is_virtual) {
            let Some((at, size)) = base.offset.zip(base.size) else { continue };
            let Some((inside, want)) = clipped(offset, want, at, Some(size)) else { continue };
            let Some(hit) = self.enter(base.ty, None, &inside, want, false) else { continue };
            let first = hit
                .steps
                .iter()
                .find_map(|step| if let Step::Member { name, .. } = step { Some(name) } else { None });
            let is_hidden = first.is_some() && layout.fields.iter().any(|field| field.name.as_ref() == first);
            let bits = at.max(start).saturating_mul(8);
            let until = bits.saturating_add(self.types.size(hit.ty).unwrap_or(0).min(size).saturating_mul(8));
            found.push((hit.after(Step::Base { ty: base.ty, is_hidden, is_first: at == 0 }), bits, until));
        }
        let bits = start.saturating_mul(8)..end.saturating_mul(8);
        let touches = |field: &&Field| {
            field.bit_offset < bits.end
                && (field.tail.is_some() || field.bit_end().is_some_and(|end| end > bits.start))
        };
        let placed = |hit, field: &Field| {
            (
                hit,
                field.bit_offset,
                field.bit_end().unwrap_or(u64::MAX).max(field.bit_offset.saturating_add(1)),
            )
        };
        let near = layout.fields_near(bits.start..=bits.end.saturating_sub(1));
        let mut near: SmallVec<[_; 4]> = near.take(MAX_VISITS as usize).collect();
        near.sort_unstable();
        for field in near.iter().map(|&index| &layout.fields[index]).filter(touches) {
            found.extend(self.field(field, owner, offset, want).map(|hit| placed(hit, field)));
        }
        for variant in layout.variants.iter().take(MAX_VISITS as usize) {
            for field in variant.fields.iter().filter(touches) {
                let hit = self.field(field, owner, offset, want);
                found.extend(hit.map(|hit| placed(hit.after(Step::Variant(variant.name.clone())), field)));
            }
        }
        let is_whole = matches!(want, Want::Bytes { size, .. } if start == 0 && size == layout.size && offset.terms.is_empty());
        if found.len() <= 1 {
            let (mut hit, first, until) = found.pop()?;
            if hit.fit == Fit::Exact
                && until < bits.end
                && layout.bases.is_empty()
                && layout.fields.last().is_none_or(|last| last.tail.is_none())
            {
                hit.fit = Fit::Wider;
            }
            // The access starts in padding, or in something that did not fit.
            if first / 8 > start && hit.fit != Fit::Bits {
                return is_whole.then(|| Hit::at(ty, Fit::Exact));
            }
            return Some(if is_whole && hit.misfit() > 0 && layout.kind != RecordKind::Union {
                Hit::at(ty, Fit::Exact)
            } else {
                hit
            });
        }
        found.sort_by_key(|(_, first, _)| *first);
        let overlap = layout.kind == RecordKind::Union
            || found.windows(2).any(|pair| pair[1].1 < pair[0].2)
            || layout.variants.len() > 1;
        let are_bits = found.iter().all(|(hit, ..)| hit.fit == Fit::Bits);
        if overlap || are_bits {
            for (hit, _, until) in &mut found {
                hit.fit = if hit.fit == Fit::Exact
                    && *until < bits.end
                    && !hit.steps.iter().any(|step| matches!(step, Step::Base { .. }))
                {
                    Fit::Wider
                } else {
                    hit.fit
                };
            }
            found.retain(|(hit, first, _)| *first / 8 <= start || hit.fit == Fit::Bits);
            return choose(
                self.types,
                found.into_iter().map(|(hit, ..)| hit).collect(),
                ty,
                start,
                is_whole && !are_bits,
            );
        } else if is_whole {
            return Some(Hit::at(ty, Fit::Exact));
        }
        let mut hits = found.into_iter();
        let (mut first, ..) = hits.next().filter(|(hit, first, _)| {
            first / 8 <= start && !matches!(hit.fit, Fit::Part(1..) | Fit::OneOf(1..))
        })?;
        if first.fit != Fit::Several {
            first.others.clear();
        }
        for (mut hit, ..) in hits {
            let more = if hit.fit == Fit::Several { std::mem::take(&mut hit.others) } else { Vec::new() };
            first.others.push(hit);
            first.others.extend(more);
        }
        Some(Hit { fit: Fit::Several, ..first })
    }

    fn field(&mut self, field: &Field<'a>, owner: TypeId, offset: &Linear, want: Want) -> Option<Hit<'a>> {
        let at = field.bit_offset / 8;
        let hit = if field.is_bitfield {
            let Want::Bytes { bits, .. } = want else { return None };
            let first = i128::from(field.bit_offset) - i128::from(offset.constant) * 8;
            let matters = (first..first + i128::from(field.bit_size?.min(128)))
                .any(|bit| (0..128).contains(&bit) && bits >> bit.min(63) & 1 == 1);
            (matters && offset.terms.is_empty()).then(|| Hit::at(field.ty, Fit::Bits))?
        } else {
            let size = field.bit_size.filter(|_| field.tail.is_none()).map(|bits| bits / 8);
            let (inside, want) = clipped(offset, want, at, size)?;
            match (field.tail, self.types.peel(field.ty).1.kind) {
                (Some(Tail::Slice), _) => self.element(field.ty, None, &inside, want)?,
                (Some(Tail::OneElement), TypeKind::Array { element, .. }) => {
                    self.element(element, None, &inside, want)?
                }
                _ => self.enter(field.ty, field.name.is_none().then_some(owner), &inside, want, true)?,
            }
        };
        let name = match field.role {
            Role::Tag => Some("(tag)".into()),
            Role::Vptr => Some("(vptr)".into()),
            Role::Field => field.name.clone(),
        };
        Some(match name {
            Some(name) => hit.after(Step::Member { record: owner, name, ty: field.ty }),
            // An anonymous member has no path of its own.
            None if hit.steps.is_empty() && !matches!(hit.fit, Fit::OneOf(_)) => {
                let first = self.types.outline(field.ty)?.fields.first()?.clone();
                let inner = self.field(&first, owner, &Linear::number(0), Want::Start(None))?;
                Hit {
                    fit: if matches!(want, Want::Start(_)) || first.bit_size == field.bit_size {
                        Fit::Exact
                    } else {
                        Fit::Wider
                    },
                    ..inner
                }
            }
            None if hit.steps.is_empty() => {
                Hit { ty: owner, fit: Fit::OneOf(offset.constant.max(0) as u64), ..hit }
            }
            None => hit,
        })
    }
}

/// The part of an access that falls on the member at `at`, as seen from that member.
fn clipped(offset: &Linear, want: Want, at: u64, size: Option<u64>) -> Option<(Linear, Want)> {
    let (start, member_end) = (offset.constant as u64, size.map_or(u64::MAX, |size| at.saturating_add(size)));
    let (from, until) = (start.max(at), start.saturating_add(want.size()).min(member_end));
    let want = match want {
        _ if from >= until => return None,
        Want::Bytes { bits, size } if until - from < size => {
            Want::Bytes { size: until - from, bits: if from == start { bits } else { u64::MAX } }
        }
        _ => want,
    };
    Some((Linear { terms: offset.terms.clone(), constant: (from - at) as i64 }, want))
}

/// The best of members that overlap, or else their record with all that are as good.
fn choose<'a>(
    types: &Types,
    mut hits: Vec<Hit<'a>>,
    ty: TypeId,
    start: u64,
    is_whole: bool,
) -> Option<Hit<'a>> {
    let best = hits.iter().map(Hit::misfit).min()?;
    if is_whole && best > 0 {
        return Some(Hit::at(ty, Fit::Exact));
    }
    hits.retain(|hit| hit.misfit() == best);
    let mut all = Vec::new();
    for hit in hits {
        if matches!(hit.fit, Fit::OneOf(_)) { all.extend(hit.others) } else { all.push(hit) }
    }
    // Linux's `struct_group` repeats a record's own members in a struct without a tag. Each pair is one member.
    let is_grouped = |hit: &Hit| matches!(hit.steps.last(), Some(Step::Member { record, .. }) if !types.get(*record).named);
    let is_one = all.iter().any(|hit| hit.steps.len() == 1)
        && all.iter().all(|hit| {
            hit.last_name().is_some()
                && hit.last_name() == all[0].last_name()
                && (hit.steps.len() == 1 || is_grouped(hit))
                && !hit.steps.iter().any(|step| matches!(step, Step::Variant(_)))
        });
    if is_one || all.len() == 1 {
        return all.into_iter().min_by_key(|hit| hit.steps.len());
    }
    Some(Hit { others: all, ..Hit::at(ty, Fit::OneOf(start)) })
}

/// Whether two types are one, though they may come from two units.
pub(super) fn is_alike(types: &Types, first: TypeId, second: TypeId) -> bool {
    let ((first, kind), (second, other)) = (types.unaliased(first), types.unaliased(second));
    let is_record = |kind| matches!(kind, TypeKind::Record(_) | TypeKind::Declared(_));
    first == second
        || (is_record(kind) && is_record(other)
            || std::mem::discriminant(&kind) == std::mem::discriminant(&other))
            && types.spell(first) == types.spell(second)
}

/// What a pointer or a reference points at.
pub(super) fn pointee(types: &Types, ty: TypeId) -> Option<TypeId> {
    if let TypeKind::Pointer { target, .. } = types.unaliased(ty).1 { Some(target) } else { None }
}

/// Whether the members of a type can be known. Code that has only C's declaration cannot use them, but clang
/// describes a class in the unit of its constructor alone.
pub(super) fn is_open(types: &Types, ty: TypeId) -> bool {
    match types.unaliased(ty) {
        (id, TypeKind::Declared(_)) => types.get(id).producer.language == Language::Cpp,
        (_, kind) => !matches!(kind, TypeKind::Void | TypeKind::Function | TypeKind::Unknown),
    }
}
