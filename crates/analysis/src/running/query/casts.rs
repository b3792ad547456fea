//! The type that a cast names. Debug info has only the types that a program uses, so the languages' own are made up.

use memlens_model::{Encoding, PointerKind, Type, TypeId, TypeKind};

use crate::running::{FrameId, Moment, Typed};

/// How many `*` may follow a name.
const MAX_POINTERS: usize = 8;

impl Moment<'_, '_> {
    /// The type of a name, as seen from a frame.
    pub(super) fn cast_type(&self, name: &str, from: FrameId) -> Option<Typed> {
        let files = || self.file_at(self.activation(from).place).into_iter().chain(self.main_file());
        let made_up = |ty: Typed, name: &str, kind, size| {
            let made = Type { named: true, size: Some(size), ..Type::bare(kind) };
            ty.sibling(self.program.types(ty).make_up(name, made))
        };
        let base = name.trim_end_matches(['*', ' ']);
        let stated =
            self.type_in_source(base, from).or_else(|| files().find_map(|file| file.type_named(base)));
        let mut ty = stated.or_else(|| {
            let void = files().find_map(|file| file.typed(TypeId::VOID))?;
            let scalar = || scalar(base, self.word_size());
            (base == "void").then_some(void).or_else(|| {
                scalar().map(|(encoding, size)| made_up(void, base, TypeKind::Scalar(encoding), size))
            })
        })?;
        let pointers =
            Some(name[base.len()..].matches('*').count()).filter(|count| *count <= MAX_POINTERS)?;
        for count in 1..=pointers {
            let kind = TypeKind::Pointer { kind: PointerKind::Pointer, target: ty.id };
            ty = made_up(ty, &format!("{base} {}", "*".repeat(count)), kind, self.word_size());
        }
        Some(ty)
    }
}

/// The encoding and the size of one of C's or Rust's own types on Linux, given the size of a pointer.
fn scalar(name: &str, word: u64) -> Option<(Encoding, u64)> {
    let integer = |is_signed| if is_signed { Encoding::Signed } else { Encoding::Unsigned };
    let sized = |prefix: &str, suffix: &str| {
        let bits: u64 = name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()?;
        [8, 16, 32, 64, 128].contains(&bits).then_some((integer(prefix.starts_with('i')), bits / 8))
    };
    let mut words: Vec<_> = name.split_whitespace().collect();
    let is_signed = !words.contains(&"unsigned");
    let has_sign = words.extract_if(.., |word| matches!(*word, "signed" | "unsigned")).count() > 0;
    Some(match words[..] {
        ["char"] => (if is_signed { Encoding::SignedChar } else { Encoding::UnsignedChar }, 1),
        ["short"] | ["short", "int"] => (integer(is_signed), 2),
        [] if has_sign => (integer(is_signed), 4),
        ["int"] => (integer(is_signed), 4),
        ["long"] | ["long", "int"] => (integer(is_signed), word),
        ["long", "long"] | ["long", "long", "int"] => (integer(is_signed), 8),
        _ if has_sign => return None,
        ["float" | "f32"] => (Encoding::Float, 4),
        ["double" | "f64"] => (Encoding::Float, 8),
        ["bool" | "_Bool"] => (Encoding::Bool, 1),
        ["size_t" | "uintptr_t" | "usize"] => (Encoding::Unsigned, word),
        ["ssize_t" | "ptrdiff_t" | "intptr_t" | "isize"] => (Encoding::Signed, word),
        _ => [("int", "_t"), ("uint", "_t"), ("i", ""), ("u", "")]
            .into_iter()
            .find_map(|(prefix, suffix)| sized(prefix, suffix))?,
    })
}
