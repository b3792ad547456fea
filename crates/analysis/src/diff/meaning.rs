//! How a member's bits are read, as text that is the same whatever typedefs and qualifiers it is written with.

use std::fmt::Write;

use memlens_model::{Encoding, MAX_NESTING, TOO_DEEP, Type, TypeId, TypeKind};

use super::shape::record_key;
use crate::abi::FloatFormat;
use crate::layout::Role;
use crate::{Allowance, Types, names};

/// Writes the meaning of one type.
pub(super) struct Meaning<'t, 'd> {
    types: &'t Types<'d>,
    /// Whether to say only what C and Rust can agree on.
    rough: bool,
    allowance: Allowance<'t, 'd>,
    text: String,
}

impl<'t, 'd> Meaning<'t, 'd> {
    pub fn of(types: &'t Types<'d>, id: TypeId, rough: bool) -> String {
        let mut meaning = Self { types, rough, allowance: Allowance::new(types, id), text: String::new() };
        meaning.add(id, 0);
        meaning.text
    }

    fn add(&mut self, id: TypeId, depth: usize) {
        let (types, rough, depth) = (self.types, self.rough, depth + 1);
        if depth > MAX_NESTING {
            return types.refuse(id, TOO_DEEP);
        }
        let (peeled, ty) = types.peel(id);
        match ty.kind {
            // Rust's unit is a number in DWARF, and an empty tuple in CodeView.
            _ if ty.size == Some(0) && &*types.spell(peeled) == "()" => self.text += "()",
            TypeKind::Scalar(encoding) => self.add_scalar(peeled, ty, encoding),
            TypeKind::Pointer { .. } | TypeKind::MemberPointer { .. } if rough => self.text += "*",
            TypeKind::Pointer { target, .. } | TypeKind::MemberPointer { target, .. } => {
                self.text += "*";
                // A declaration is enough to point at, so its definition is not looked for.
                match types.unaliased(target) {
                    (declared, TypeKind::Declared(_)) if let Some(name) = types.name(declared) => {
                        self.text += &names::key(&name);
                    }
                    _ => self.add(target, depth),
                }
            }
            TypeKind::Array { element, count, .. } => {
                _ = write!(self.text, "[{}]", count.unwrap_or(0));
                self.add(element, depth);
            }
            TypeKind::Function => self.add_function(peeled, depth),
            TypeKind::Enum { .. } if rough => self.text += "int",
            TypeKind::Record(_) if rough => match sole_content(types, id) {
                Some(content) => self.add(content, depth),
                None => self.text += "record",
            },
            _ => self.text.extend(record_key(types, id)),
        }
    }

    fn add_scalar(&mut self, id: TypeId, ty: Type, encoding: Encoding) {
        use Encoding::{Float, Signed, SignedChar, Unicode, Unsigned, UnsignedChar};
        let (types, text) = (self.types, &mut self.text);
        let size = types.size(id).unwrap_or(0);
        _ = match encoding {
            // Whether plain `char` has a sign is the target's choice, and C's enums are any integer.
            SignedChar | UnsignedChar | Signed | Unsigned if self.rough && size == 1 => write!(text, "int"),
            Signed | SignedChar => write!(text, "i{size}"),
            Unsigned | UnsignedChar | Unicode => write!(text, "u{size}"),
            Float if let Some(format) = FloatFormat::of(types.target().arch, &types.spell(id), size) => {
                write!(text, "f{size}.{}", format.significand)
            }
            _ => write!(text, "{encoding:?}{size}"),
        };
        text.push_str(if ty.swapped && size > 1 { " swapped" } else { "" });
    }

    fn add_function(&mut self, id: TypeId, depth: usize) {
        let signature = self.allowance.spend(0).then(|| self.types.reader().signature(id));
        let Some(signature) = signature.filter(|read| self.allowance.spend(read.parameters.len())) else {
            return;
        };
        self.text += "(";
        for &parameter in &signature.parameters {
            self.add(parameter, depth);
            self.text += ",";
        }
        // C's `f()` counts as variadic too, yet is called as `f(void)` is.
        self.text += if signature.variadic && !signature.parameters.is_empty() { "...)" } else { ")" };
        self.add(signature.result, depth);
    }
}

/// The one member that a wrapper such as `Option<NonNull<T>>` is, bit for bit.
fn sole_content(types: &Types<'_>, id: TypeId) -> Option<TypeId> {
    let layout = types.layout(id)?;
    let fields = layout.fields.iter().chain(layout.variants.iter().flat_map(|variant| &variant.fields));
    let mut sized = fields.filter(|field| field.role == Role::Field && field.bit_size != Some(0));
    let only = sized.next().filter(|field| field.bit_size == Some(layout.bit_size()))?;
    sized.next().is_none().then_some(only.ty)
}
