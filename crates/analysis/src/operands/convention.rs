//! The registers in which the calling convention puts a function's arguments and the address of its result.

use memlens_isa::{Machine, Register};
use memlens_model::{
    Arch, Convention, Encoding, Language, Name, Parameter, Platform, Prototype, TypeId, TypeKind,
};

use super::Namer;
use crate::passing::{self, Route};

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

    /// How many general registers at most carry a function's arguments, under System V's convention for x86-64.
    pub fn most_general_arguments(&self, prototype: &Prototype<'a>, machine: &Machine) -> Option<usize> {
        let types =
            self.types().filter(|types| types.target().arch == Arch::X86_64 && machine.home_space == 0)?;
        let need = |parameter: &Parameter<'a>| match types.unaliased(parameter.ty).1 {
            TypeKind::Scalar(Encoding::Float) => Some(0),
            TypeKind::Record(_) if types.is_passed_by_reference(parameter.ty) => Some(1),
            TypeKind::Record(_) => match passing::route(types, &*types.layout(parameter.ty)?) {
                Some(Route::Registers { general, .. }) => Some(general.into()),
                _ => (types.size(parameter.ty)? > 16).then_some(0),
            },
            _ => Some(types.size(parameter.ty)?.div_ceil(8).min(2) as usize),
        };
        let hidden = usize::from(self.is_returned_in_memory(prototype, machine) != Some(false));
        let is_stated = !prototype.variadic && prototype.producer.language != Language::Rust;
        Some(hidden + prototype.parameters.iter().map(need).sum::<Option<usize>>().filter(|_| is_stated)?)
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
            TypeKind::Record(_) if machine.home_space > 0 && prototype.producer.language == Language::C => {
                Some(!matches!(types.size(ty).filter(|size| *size > 0)?, 1 | 2 | 4 | 8))
            }
            // Rust's own convention is not stated, and Microsoft's puts `this` before the address.
            TypeKind::Record(_) if !is_rust && !is_windows => {
                let (size, most) = (types.size(ty)?, if target.arch == Arch::Arm { word } else { 2 * word });
                (size > most && passing::avoids_float_registers(types, &*types.layout(ty)?)).then_some(true)
            }
            _ => None,
        }
    }
}
