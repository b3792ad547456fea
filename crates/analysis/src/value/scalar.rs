//! Numbers, characters, truth values and enums.

use memlens_model::{Encoding, Endian, Language, TypeId, TypeKind};

use super::{Slot, Span, Writer, quote};
use crate::Types;

impl Writer<'_> {
    pub(super) fn scalar(&mut self, types: &Types, ty: TypeId, span: Span) {
        let (id, peeled) = types.peel(ty);
        match peeled.kind {
            TypeKind::Scalar(Encoding::Float) => self.float(&types.spell(id), span, peeled.swapped),
            TypeKind::Scalar(Encoding::Complex) => {
                let half = span.size / 2;
                self.float(&types.spell(id), span.part(0, half), peeled.swapped);
                self.push(" + ");
                self.float(&types.spell(id), span.part(half, half), peeled.swapped);
                self.push("i");
            }
            TypeKind::Scalar(Encoding::ComplexInteger | Encoding::Decimal | Encoding::Other) => {
                self.hex(span)
            }
            // An integer can be initialised with an address, whose number this file does not decide.
            _ if matches!(self.decoder.places.slot(span.address), Slot::Address | Slot::Import(..))
                && span.size > 0 =>
            {
                self.untyped_word(span);
            }
            _ if span.size > 16 => self.hex(span),
            _ => match self.ordered_number(span, peeled.swapped) {
                Some(bits) => self.integer(types, ty, bits, span.size as u32 * 8),
                None => self.push("?"),
            },
        }
    }

    /// The value bits of a bitfield, and their number: C++ pads one that is wider than its type.
    pub(super) fn bits(
        &self,
        types: &Types,
        ty: TypeId,
        record: Span,
        (bit_offset, width): (u64, u64),
    ) -> Option<(u128, u32)> {
        let declared = types.peel(ty).1;
        let width = declared.size.map_or(width, |size| width.min(size.saturating_mul(8)));
        let before = bit_offset % 8;
        let size = before.checked_add(width)?.div_ceil(8);
        let number = self.ordered_number(record.part(bit_offset / 8, size), declared.swapped)?;
        let shift =
            if self.order(declared.swapped) == Endian::Little { before } else { size * 8 - before - width };
        Some((number >> shift & mask(width as u32), width as u32))
    }

    pub(super) fn integer(&mut self, types: &Types, ty: TypeId, bits: u128, width: u32) {
        let (id, described) = types.peel(ty);
        let signed = bits.unbounded_shl(128 - width).cast_signed().unbounded_shr(128 - width);
        match described.kind {
            TypeKind::Enum { .. } => self.enumerator(types, id, bits, (signed, width)),
            TypeKind::Scalar(Encoding::Bool) if bits < 2 => self.write(format_args!("{}", bits == 1)),
            TypeKind::Scalar(Encoding::NullPointer) => self.push("nullptr"),
            _ if width == 0 && described.producer.language == Language::Rust => self.push("()"),
            TypeKind::Scalar(encoding) => {
                match encoding {
                    Encoding::Signed | Encoding::SignedChar => self.push(itoa::Buffer::new().format(signed)),
                    _ => self.push(itoa::Buffer::new().format(bits)),
                }
                let character = u32::try_from(bits).ok().and_then(char::from_u32);
                let character = character.filter(|c| *c != '\0' && (width > 8 || c.is_ascii()));
                if let Some(character) = character.filter(|_| is_character(types, ty)) {
                    self.push(" '");
                    quote::escape(&mut self.out, character, '\'');
                    self.push("'");
                }
            }
            _ => self.push(itoa::Buffer::new().format(bits)),
        }
    }

    /// The name of an enum's value, or of each of its flags, or else its number.
    fn enumerator(&mut self, types: &Types, id: TypeId, bits: u128, (signed, width): (i128, u32)) {
        let all = types.enumerators(id);
        if let Some(exact) = all.iter().find(|each| each.value == signed || each.value == bits.cast_signed())
        {
            return self.push(&exact.name);
        }
        let flags = || all.iter().map(|each| (each.value.cast_unsigned() & mask(width), &*each.name));
        let set: Vec<_> = flags().filter(|(flag, _)| bits & flag != 0).collect();
        let are_flags = flags().all(|(flag, _)| flag.count_ones() <= 1);
        if are_flags && bits != 0 && set.iter().fold(0, |sum, (flag, _)| sum | flag) == bits {
            self.push(&set.iter().map(|(_, name)| *name).collect::<Vec<_>>().join(" | "));
        } else if types.is_signed(id) {
            self.write(format_args!("{signed}"));
        } else {
            self.write(format_args!("{bits}"));
        }
    }
}

pub(super) fn mask(width: u32) -> u128 {
    !u128::MAX.unbounded_shl(width)
}

/// Whether a type is meant for text, as `char` is and `uint8_t` is not.
pub(crate) fn is_character(types: &Types, ty: TypeId) -> bool {
    let (id, kind) = types.unaliased(ty);
    match kind {
        TypeKind::Scalar(Encoding::Unicode) => true,
        TypeKind::Scalar(Encoding::SignedChar | Encoding::UnsignedChar) => &*types.spell(id) == "char",
        // C's wide characters are typedefs of integers.
        TypeKind::Scalar(Encoding::Signed | Encoding::Unsigned) => {
            ["wchar_t", "char16_t", "char32_t"].iter().any(|name| types.spell(ty).ends_with(name))
        }
        _ => false,
    }
}
