//! Reads the types and values of statics.

use std::sync::Arc;

use memlens_model::{Contents, DebugInfo, FixupValue, Memory, PointerKind, Qualifier, TypeId, TypeKind};
use rayon::prelude::*;

use super::flags::Widened;
use super::places::View;
use super::reason::{Facts, Reason, reason};
use super::{Static, Statics};
use crate::Types;
use crate::value::{Decoder, quote};

/// How many items share one cache of types. It keeps their units open, so it must not live long.
const BATCH: usize = 512;

/// What a static's type and bytes say.
#[derive(Clone, Debug)]
pub struct Description {
    /// Its type, as its language writes it.
    pub ty: Option<Arc<str>>,
    /// Its value when the program starts, if this file has it.
    pub value: Option<String>,
    /// Why it is in its section.
    pub reason: Reason,
}

impl Statics<'_, '_> {
    /// Describes some statics, in their order, with values cut short at about `limit` characters.
    pub fn describe(&self, statics: &[&Static], limit: usize) -> Vec<Description> {
        with_types(self.debug, statics, |each| each.ty, |types, each| self.describe_one(types, each, limit))
    }

    /// The first bytes of a static, as far as they are known and do not depend on where it is linked.
    pub fn bytes(&self, each: &Static, limit: u64) -> Vec<Option<u8>> {
        let view = self.view(each);
        let byte = |offset| {
            let (address, mut byte) = (each.extent.address.plus(offset), [0]);
            let is_final = self.binary.kind.is_linked() || self.memory.fixups(address, 1).is_empty();
            (is_final && view.read(address.0, &mut byte)).then_some(byte[0])
        };
        (0..each.extent.size.min(limit)).map(byte).collect()
    }

    fn view(&self, each: &Static) -> View<'_, '_> {
        View { statics: self, home: self.binary.section(each.extent.section) }
    }

    fn describe_one(&self, types: Option<&Types>, each: &Static, limit: usize) -> Description {
        let view = self.view(each);
        let (address, size) = (each.extent.address, each.extent.size);
        let decoder = Decoder { target: self.binary.target, memory: &view, places: &view, limit };
        let typed = types.zip(each.ty);
        let is_copied = !view.home.is_thread_local()
            && self.memory.fixups(address, 1).iter().any(|fixup| fixup.value == FixupValue::Copy);
        let wide_size = types.and_then(|types| each.size_before_narrowing(types));
        let value = match typed {
            _ if is_copied || matches!(view.home.contents, Contents::Unknown) => None,
            None if each.is_literal() => {
                let mut text = String::new();
                quote(&mut text, self.text(each), limit);
                Some(text)
            }
            Some((types, ty)) if let Some(size) = wide_size => {
                let bytes =
                    self.bytes(each, 1)[0].and_then(|flag| each.widened(flag, size, decoder.target.endian));
                let wide = Widened(bytes.unwrap_or_default());
                Some(Decoder { memory: &wide, places: &wide, ..decoder }.value(types, ty, 0, size))
            }
            Some((types, ty)) => Some(decoder.value(types, ty, address.0, size)),
            None => Some(decoder.bytes(address.0, size)),
        };
        let is_record = |(types, ty): (&Types, _)| {
            matches!(types.peel(types.innermost_element(ty)).1.kind, TypeKind::Record(_))
        };
        let facts = Facts {
            language: each.language,
            is_literal: each.is_literal(),
            is_const: typed.map(|(types, ty)| is_const(types, ty)),
            is_record: typed.is_some_and(is_record),
            is_zero: size > 0 && decoder.is_zero(address.0, size),
            is_stored: each.extent.end() <= view.home.address.plus(view.home.file_size()),
            is_copied,
            is_narrowed: wide_size.is_some(),
        };
        Description { ty: typed.map(|(types, ty)| types.spell(ty)), value, reason: reason(view.home, &facts) }
    }
}

/// Whether a variable cannot be assigned: it is `const`, an array of such, or a reference.
fn is_const(types: &Types, ty: TypeId) -> bool {
    let says_so = |kind| match kind {
        TypeKind::Qualified(qualifier, _) => qualifier == Qualifier::Const,
        TypeKind::Pointer { kind, .. } => kind != PointerKind::Pointer,
        _ => false,
    };
    [ty, types.innermost_element(ty)]
        .into_iter()
        .flat_map(|ty| types.synonyms(ty))
        .any(|(_, ty)| says_so(ty.kind))
}

/// Maps items in parallel, visiting them in the order of their types so that each unit is read about once.
pub(crate) fn with_types<Item: Sync, Output: Send>(
    debug: Option<&dyn DebugInfo>,
    items: &[Item],
    type_of: impl Fn(&Item) -> Option<TypeId>,
    map: impl Fn(Option<&Types>, &Item) -> Output + Sync,
) -> Vec<Output> {
    let mut order: Vec<_> = items.iter().map(type_of).zip(0_usize..).collect();
    order.par_sort_unstable();
    let batches = order.par_chunks(BATCH).with_max_len(1).map(|batch| {
        let types = debug.map(Types::new);
        batch.iter().map(|&(_, index)| (index, map(types.as_ref(), &items[index]))).collect::<Vec<_>>()
    });
    let mut outputs: Vec<_> = items.iter().map(|_| None).collect();
    for (index, output) in batches.collect::<Vec<_>>().into_iter().flatten() {
        outputs[index] = Some(output);
    }
    outputs.into_iter().flatten().collect()
}
