//! The registers in which the calling convention puts a function's arguments and the address of its result.

use memlens_isa::{Machine, Register};
use memlens_model::{
    Arch, Convention, Encoding, Language, Name, Parameter, Platform, Prototype, Type, TypeId, TypeKind,
};

use super::Namer;
use crate::Types;

/// The size of the largest record of floats or vectors that any convention returns in registers.
const LARGEST_HOMOGENEOUS: u64 = 64;

/// How many types are looked at to count the scalars of one.
const MAX_VISITS: u32 = 200;

/// An argument that is passed in a register.
#[derive(Clone, Debug)]
pub struct Argument<'a> {
    /// Its place among the parameters, from 0.
    pub position: usize,
    /// The parameter's name, if the callee's declaration has it.
    pub name: Option<Name<'a>>,
    /// The parameter's type.
    pub ty: TypeId,
    /// The register.
    pub register: Register,
}

impl<'a> Namer<'_, 'a> {
    /// The first parameters of a function, up to one that is not a number or a pointer in one register.
    pub(super) fn in_registers(&self, prototype: &Prototype<'a>, machine: &Machine) -> Vec<Argument<'a>> {
        let is_followed = prototype.convention.is_none_or(|stated| Some(stated) == machine.convention);
        let Some(types) = self.types().filter(|_| is_followed) else { return Vec::new() };
        let (arch, is_windows) = (types.target().arch, types.target().platform == Platform::Windows);
        // The address of a result in memory comes first, except under AArch64's own ABI.
        let hidden = match self.is_returned_in_memory(prototype, machine) {
            _ if arch == Arch::Aarch64 && !is_windows => 0,
            Some(is_in_memory) => usize::from(is_in_memory),
            None => return Vec::new(),
        };
        // On Arm and RISC-V a compiler's flag decides where floating-point arguments go. Windows gives those of
        // AArch64's variadic functions to the general registers.
        let has_floats = arch == Arch::X86_64 || arch == Arch::Aarch64 && !(is_windows && prototype.variadic);
        let mut integers = machine.arguments.get(hidden..).unwrap_or_default().iter();
        let mut floats = machine.float_arguments.iter();
        let place = |(position, parameter): (usize, &Parameter<'a>)| {
            let fits =
                |limit: u8| types.size(parameter.ty).is_some_and(|size| (1..=limit.into()).contains(&size));
            if machine.home_space > 0 {
                let place = position + hidden;
                (integers, floats) =
                    (machine.arguments.get(place..)?.iter(), machine.float_arguments[place..].iter());
            }
            let register = match types.unaliased(parameter.ty).1 {
                TypeKind::Scalar(Encoding::Float) => floats.next().filter(|_| fits(8) && has_floats),
                TypeKind::Scalar(Encoding::Complex | Encoding::Decimal | Encoding::Other) => None,
                TypeKind::Scalar(_) | TypeKind::Enum { .. } | TypeKind::Pointer { .. } => {
                    integers.next().filter(|_| fits(machine.word))
                }
                _ => None,
            };
            Some(Argument { position, name: parameter.name.clone(), ty: parameter.ty, register: *register? })
        };
        prototype.parameters.iter().enumerate().map_while(place).collect()
    }

    /// Whether the caller passes the address of room for a function's result, if its type makes that certain.
    pub(super) fn is_returned_in_memory(&self, prototype: &Prototype<'a>, machine: &Machine) -> Option<bool> {
        let (types, word, ty) = (self.types()?, u64::from(machine.word), prototype.result);
        let (target, is_rust) = (types.target(), prototype.producer.language == Language::Rust);
        let is_windows = machine
            .convention
            .map_or(target.platform == Platform::Windows, |own| own == Convention::Microsoft);
        match types.unaliased(ty).1 {
            TypeKind::Void | TypeKind::Pointer { .. } => Some(false),
            _ if is_rust && types.size(ty) == Some(0) => Some(false),
            TypeKind::Scalar(Encoding::Complex | Encoding::Other) => None,
            TypeKind::Scalar(_) | TypeKind::Enum { .. } => {
                (types.size(ty)? <= if is_windows { 8 } else { 2 * word }).then_some(false)
            }
            // RISC-V returns a float and at most one more number in registers, whatever the record's size, if
            // a compiler's flag lets floats go there.
            TypeKind::Record(_) if target.arch == Arch::RiscV && !is_rust => {
                let (count, has_float) = scalars(types, ty, &mut { MAX_VISITS })?;
                (types.size(ty)? > 2 * word && (count > 2 || !has_float)).then_some(true)
            }
            TypeKind::Record(_) if machine.home_space > 0 && prototype.producer.language == Language::C => {
                Some(!matches!(types.size(ty).filter(|size| *size > 0)?, 1 | 2 | 4 | 8))
            }
            // Rust's own convention is not stated, and Microsoft's puts `this` before the address.
            TypeKind::Record(_) if !is_rust && !is_windows => {
                let (size, most) = (types.size(ty)?, if target.arch == Arch::Arm { word } else { 2 * word });
                (size > most && (size > LARGEST_HOMOGENEOUS || has_integer(types, ty))).then_some(true)
            }
            _ => None,
        }
    }
}

/// Whether a record has a member that is an integer or a pointer, or an array of them that is no vector.
fn has_integer(types: &Types<'_>, record: TypeId) -> bool {
    let is_integer = |ty| match types.unaliased(ty).1 {
        TypeKind::Scalar(encoding) => {
            !matches!(encoding, Encoding::Float | Encoding::Complex | Encoding::Decimal | Encoding::Other)
        }
        kind => matches!(kind, TypeKind::Enum { .. } | TypeKind::Pointer { .. }),
    };
    let holds_integer = |ty| match types.unaliased(ty).1 {
        TypeKind::Array { element, count: Some(1..), vector: false } => is_integer(element),
        _ => is_integer(ty),
    };
    types
        .layout(types.peel(record).0)
        .is_some_and(|layout| layout.fields.iter().any(|field| holds_integer(field.ty)))
}

/// How many scalars a type has at least, counted until there are more than two, and whether one is a float.
fn scalars(types: &Types<'_>, ty: TypeId, visits: &mut u32) -> Option<(u64, bool)> {
    *visits = visits.checked_sub(1)?;
    match types.peel(ty) {
        (_, Type { kind: TypeKind::Array { element, count, .. }, .. }) => {
            let (each, has_float) = scalars(types, element, visits)?;
            Some((each.saturating_mul(count.unwrap_or(0)), has_float))
        }
        (record, Type { kind: TypeKind::Record(_), .. }) => {
            let layout = types.layout(record)?;
            let fields = layout.fields.iter().filter(|field| field.bit_size != Some(0)).map(|field| field.ty);
            let mut parts = layout.bases.iter().map(|base| base.ty).chain(fields);
            parts.try_fold((0, false), |sum: (u64, bool), part| {
                let more = if sum.0 > 2 { (0, false) } else { scalars(types, part, visits)? };
                Some((sum.0.saturating_add(more.0), sum.1 || more.1))
            })
        }
        (_, Type { kind: TypeKind::Unknown | TypeKind::Declared(_), .. }) => None,
        (_, Type { kind, .. }) => {
            Some((1, matches!(kind, TypeKind::Scalar(Encoding::Float | Encoding::Complex | Encoding::Other))))
        }
    }
}
