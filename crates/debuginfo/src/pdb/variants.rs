//! Rust's enums and futures, as rustc encodes them for Microsoft's debuggers.
//!
//! An enum is a union of its tag and of one wrapper for each variant. A wrapper holds the variant's struct as
//! `value`, and has a constant for the tag that selects it, or two for the range of a variant that has no tag.

use memlens_image::codeview::text;
use memlens_model::{Language, Member, Variant, Variants};

use super::fields::Field;
use super::leaves::Tag;
use super::names::{RUST_ENUM, last_part};
use super::reader::Reader;
use super::scopes::CONSTANT;
use super::{CodeView, primitives};

impl<'s> Reader<'_, 's> {
    pub fn variants(&self, union: &Tag<'s>) -> Variants<'s> {
        let mut found = Variants::default();
        for field in self.info.types.fields(union.fields) {
            let Field::Member { name, ty, offset, .. } = field else { continue };
            let tag = |ty| {
                Some(Member { name: None, ..self.member(&self.stated(name, ty, offset), 0, Language::Rust) })
            };
            match name {
                b"tag" => found.tag = tag(ty),
                b"tag128_lo" => found.tag = tag(primitives::U128),
                _ => found.variants.extend(self.variant(ty)),
            }
        }
        if found.tag.is_none() {
            found.variants.iter_mut().for_each(|variant| variant.tag_value = None);
        }
        found
    }

    fn variant(&self, wrapper: u32) -> Option<Variant<'s>> {
        let wrapper = self.info.resolve(wrapper).1?;
        let Field::Member { ty, .. } = self.info.types.fields(wrapper.fields).next()? else { return None };
        let constant = |name: &str| self.info.constant(&[wrapper.name, b"::", name.as_bytes()].concat());
        let wide = || Some(constant("DISCR128_EXACT_HI")? << 64 | constant("DISCR128_EXACT_LO")?);
        Some(Variant {
            name: text(last_part(self.info.types.tag(ty)?.name)),
            tag_value: constant("DISCR_EXACT").or_else(wide),
            ty: self.type_id(ty, Language::Rust),
            line: None,
        })
    }
}

impl CodeView<'_> {
    fn constant(&self, name: &[u8]) -> Option<u128> {
        let read = || {
            let constants =
                self.globals().filter(|record| record.kind == CONSTANT).filter_map(|mut record| {
                    let value = record.body.skip(4)?.number()? as u64;
                    Some((record.body.text().filter(|name| name.starts_with(RUST_ENUM))?, value))
                });
            constants.collect()
        };
        self.constants.get_or_init(read).get(name).map(|value| u128::from(*value))
    }
}
