//! Where a record that is passed or returned by value travels, on targets where its members' types decide that.
//!
//! Elsewhere its size and alignment do.

use std::ops::RangeInclusive;

use memlens_model::{Arch, Encoding, Endian, Platform, RecordKind, TypeId, TypeKind};
use smallvec::SmallVec;

use crate::Types;
use crate::abi::{FloatFormat, scalar_align};
use crate::layout::{Layout, Tail};

/// The size of the largest record of floats or vectors that Arm or x86 returns in registers.
const LARGEST_HOMOGENEOUS: u64 = 64;

/// How many parts of a record are looked at before its route counts as unknown.
const MAX_VISITS: u32 = 400;

/// Where a record travels while there are registers left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// In so many registers of each kind.
    Registers {
        /// General ones.
        general: u8,
        /// Floating-point or vector ones.
        float: u8,
    },
    /// In memory.
    Memory,
    /// As integers of its size would.
    Integers,
    /// As its only member would.
    Member,
    /// In memory as an argument, and on the x87 stack as a result.
    X87,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Integer,
    Pointer,
    Float,
    X87,
    Vector,
}

/// A part that has no parts. Its offset and size are in bits.
#[derive(Clone, Copy)]
struct Scalar {
    kind: Kind,
    start: u64,
    size: u64,
}

/// What eight bytes of a record hold under System V's ABI for x86-64. A wide scalar's second half is its `Rest`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Class {
    #[default]
    Nothing,
    Integer,
    Float,
    FloatRest,
    X87,
    X87Rest,
    Memory,
}

impl Class {
    /// The class of eight bytes that also hold an `other`.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (one, Self::Nothing) | (Self::Nothing, one) => one,
            _ if self == other => self,
            (Self::Memory, _) | (_, Self::Memory) => Self::Memory,
            (Self::Integer, _) | (_, Self::Integer) => Self::Integer,
            (Self::Float | Self::FloatRest, Self::Float | Self::FloatRest) => Self::Float,
            _ => Self::Memory,
        }
    }
}

/// A record taken apart.
struct Flat<'t, 'd> {
    types: &'t Types<'d>,
    visits: u32,
    scalars: SmallVec<[Scalar; 16]>,
    has_union: bool,
    has_padding: bool,
    /// The classes of its first 16 bytes, as far as the record that is being added has come.
    classes: [Class; 2],
}

/// The route of a record that is trivial to copy, if it is known and some other record of its size has another.
pub(crate) fn route(types: &Types<'_>, layout: &Layout<'_>) -> Option<Route> {
    let target = types.target();
    let (word, float) = (u64::from(target.pointer_size) * 8, u64::from(target.float_argument_size) * 8);
    let flat = |largest| (layout.size <= largest).then(|| Flat::of(types, layout))?;
    match target.arch {
        Arch::X86_64 if target.platform != Platform::Windows => Some(flat(16)?.by_classes()),
        Arch::Aarch64 => Some(flat(64)?.if_homogeneous(4, 16..=128, 64)),
        Arch::Arm if float > 0 => Some(flat(64)?.if_homogeneous(4, 32..=64, 64)),
        Arch::PowerPc if word == 64 && target.endian == Endian::Little => {
            Some(flat(128)?.if_homogeneous(8, 32..=128, 128))
        }
        Arch::RiscV if float > 0 => Some(flat(128)?.if_pair(word, float)),
        Arch::Wasm => flat(16).map(|flat| match flat.scalars[..] {
            [_] if !flat.has_padding => Route::Member,
            [] => Route::Registers { general: 0, float: 0 },
            _ => Route::Memory,
        }),
        _ => None,
    }
}

/// Whether a record that is too large for the general registers stays out of the others too, whatever a
/// compiler's flags say of floats and vectors.
pub(crate) fn avoids_float_registers(types: &Types<'_>, layout: &Layout<'_>) -> bool {
    let (target, flat) = (types.target(), || Flat::of(types, layout));
    let is_whole = |each: &Scalar| matches!(each.kind, Kind::Integer | Kind::Pointer);
    match target.arch {
        // RISC-V goes by the members alone, however far an alignment stretches the record.
        Arch::RiscV => flat().map_or(layout.size > LARGEST_HOMOGENEOUS, |flat| {
            flat.if_pair(u64::from(target.pointer_size) * 8, u64::MAX) == Route::Integers
        }),
        _ => {
            layout.size > LARGEST_HOMOGENEOUS || flat().is_some_and(|flat| flat.scalars.iter().any(is_whole))
        }
    }
}

impl<'t, 'd> Flat<'t, 'd> {
    fn of(types: &'t Types<'d>, layout: &Layout<'_>) -> Option<Self> {
        let mut flat = Self {
            types,
            visits: MAX_VISITS,
            scalars: SmallVec::new(),
            has_union: false,
            has_padding: false,
            classes: Default::default(),
        };
        flat.add_record(layout, 0).and(Some(flat))
    }

    fn add_record(&mut self, layout: &Layout<'_>, start: u64) -> Option<()> {
        // No ABI covers Rust's enums, and compilers disagree about flexible arrays.
        if !layout.variants.is_empty() || layout.fields.iter().any(|each| each.tail == Some(Tail::Flexible)) {
            return None;
        }
        let is_union = layout.kind == RecordKind::Union;
        let (mut used, around) = (0u64, std::mem::take(&mut self.classes));
        for base in layout.bases.iter().filter(|base| base.size != Some(0)) {
            self.add(base.ty, start.checked_add(base.offset?.checked_mul(8)?)?)?;
            used = used.checked_add(base.size?.checked_mul(8)?)?;
        }
        for field in layout.fields.iter().filter(|field| field.bit_size != Some(0) && !field.is_overlaid) {
            let (start, size) = (start.checked_add(field.bit_offset)?, field.bit_size?);
            self.visits = self.visits.checked_sub(1)?;
            match field.is_bitfield {
                true => self.push(Scalar { kind: Kind::Integer, start, size }),
                false => self.add(field.ty, start)?,
            }
            used = if is_union { used.max(size) } else { used.checked_add(size)? };
        }
        if self.classes[1] == Class::X87Rest && self.classes[0] != Class::X87 {
            self.classes[0] = Class::Memory;
        }
        self.classes = [0, 1].map(|half| around[half].with(self.classes[half]));
        self.has_union |= is_union && used > 0;
        self.has_padding |= used != layout.bit_size();
        Some(())
    }

    fn add(&mut self, id: TypeId, start: u64) -> Option<()> {
        self.visits = self.visits.checked_sub(1)?;
        let (types, target) = (self.types, self.types.target());
        let (id, ty) = types.peel(id);
        let bytes = types.size(id)?;
        let (kind, count) = match ty.kind {
            TypeKind::Record(_) => return self.add_record(&*types.layout(id)?, start),
            TypeKind::Array { element, count, vector: false } => {
                let step = types.size(element)?.checked_mul(8)?;
                let add = |index| self.add(element, start.checked_add(step.checked_mul(index)?)?);
                return (0..count?).try_for_each(add);
            }
            TypeKind::Array { .. } if matches!(bytes, 8 | 16) => (Kind::Vector, 1),
            TypeKind::Scalar(Encoding::Float)
                if bytes > 8
                    && FloatFormat::of(target.arch, &types.spell(id), bytes)? == FloatFormat::X87 =>
            {
                (Kind::X87, 1)
            }
            TypeKind::Scalar(Encoding::Float | Encoding::Decimal) => (Kind::Float, 1),
            TypeKind::Scalar(Encoding::Complex) => (Kind::Float, 2),
            TypeKind::Scalar(Encoding::Other) => return None,
            TypeKind::Scalar(Encoding::ComplexInteger) => (Kind::Integer, 2),
            TypeKind::Scalar(Encoding::NullPointer) | TypeKind::Pointer { .. } => (Kind::Pointer, 1),
            TypeKind::MemberPointer { .. } => {
                (Kind::Pointer, 1 + u64::from(bytes > target.pointer_size.into()))
            }
            TypeKind::Scalar(_) | TypeKind::Enum { .. } => (Kind::Integer, 1),
            _ => return None,
        };
        let size = (bytes / count).checked_mul(8)?;
        // clang aligns a `_BitInt(128)` to 8, so no integer needs more.
        let align = scalar_align(target, Encoding::Unsigned, bytes / count, kind == Kind::Integer);
        if !start.is_multiple_of(align * 8) {
            self.classes[0] = Class::Memory;
        }
        (0..count)
            .for_each(|index| self.push(Scalar { kind, start: start.saturating_add(index * size), size }));
        Some(())
    }

    fn push(&mut self, scalar: Scalar) {
        let classes = match scalar.kind {
            Kind::Integer | Kind::Pointer => [Class::Integer; 2],
            Kind::Float | Kind::Vector => [Class::Float, Class::FloatRest],
            Kind::X87 => [Class::X87, Class::X87Rest],
        };
        let halves = scalar.start / 64..scalar.start.saturating_add(scalar.size).div_ceil(64).min(2);
        for (half, class) in halves.zip(classes) {
            self.classes[half as usize] = self.classes[half as usize].with(class);
        }
        self.scalars.push(scalar);
    }

    /// System V's for x86-64: each eight bytes go to a register of their class.
    fn by_classes(&self) -> Route {
        let count = |class| self.classes.iter().map(|each| u8::from(*each == class)).sum();
        match self.classes {
            [Class::Memory, _] | [_, Class::Memory] => Route::Memory,
            [Class::X87, _] => Route::X87,
            [Class::Integer, Class::FloatRest] => Route::Registers { general: 1, float: 1 },
            _ => Route::Registers { general: count(Class::Integer), float: count(Class::Float) },
        }
    }

    /// Arm's and PowerPC's: a few floats or vectors of one size, without padding, each get a register.
    fn if_homogeneous(&self, most: u64, float_sizes: RangeInclusive<u64>, least_vector: u64) -> Route {
        let Some(&Scalar { kind, size, .. }) = self.scalars.first() else { return Route::Integers };
        let fits = kind == Kind::Vector && size >= least_vector
            || kind == Kind::Float && float_sizes.contains(&size);
        let is_uniform = self.scalars.iter().all(|each| (each.kind, each.size) == (kind, size));
        let count = self.scalars.iter().map(|each| each.start / size.max(1) + 1).max().unwrap_or(0);
        match fits && is_uniform && !self.has_padding && count <= most {
            true => Route::Registers { general: 0, float: count as u8 },
            false => Route::Integers,
        }
    }

    /// RISC-V's: a float gets a register, as does one more float or integer beside it, unless a union holds them.
    fn if_pair(&self, word: u64, widest_float: u64) -> Route {
        let count = |kind, widest| {
            self.scalars.iter().filter(|each| each.kind == kind && each.size <= widest).count()
        };
        match (count(Kind::Integer, word), count(Kind::Float, widest_float), self.scalars.len()) {
            (general, float @ 1.., all @ ..=2) if general + float == all && !self.has_union => {
                Route::Registers { general: general as u8, float: float as u8 }
            }
            _ => Route::Integers,
        }
    }
}
