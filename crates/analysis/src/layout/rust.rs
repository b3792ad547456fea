//! What rustc's records stand for: it describes tuples, fat pointers, closures and futures all as structs.

use foldhash::HashSet;
use memlens_model::{Language, TypeKind};

use super::{Field, Layout, Tail, VariantLayout};
use crate::Types;

/// What a record is in its own language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A struct, class or union.
    Plain,
    /// An enum with data.
    Enum,
    /// A tuple.
    Tuple,
    /// A pointer and a length.
    SlicePointer,
    /// A pointer and a vtable's address.
    DynPointer,
    /// What a closure captured.
    Closure,
    /// The states of an async function or block.
    Future,
}

impl<'d> Layout<'d> {
    /// What the record is, given its qualified name.
    pub fn form(&self, name: &str) -> Form {
        let fields =
            |names: [&str; 2]| self.fields.iter().map(|field| field.name.as_deref()).eq(names.map(Some));
        let is_pointer = name.starts_with(['&', '*']) || name.starts_with("alloc::boxed::Box<");
        match (self.language, owner_of_closure(name).is_some(), !self.is_enum) {
            (Language::Rust, true, true) => Form::Closure,
            (Language::Rust, true, false) => Form::Future,
            (Language::Rust, false, false) => Form::Enum,
            (Language::Rust, ..) if name.starts_with('(') => Form::Tuple,
            (Language::Rust, ..) if is_pointer && fields(["data_ptr", "length"]) => Form::SlicePointer,
            (Language::Rust, ..) if is_pointer && fields(["pointer", "vtable"]) => Form::DynPointer,
            _ => Form::Plain,
        }
    }

    /// The field that the tag hides in, as values that the field never has, if it has no bytes of its own.
    pub fn niche(&self) -> Option<&Field<'d>> {
        let tag = self.tag()?;
        let variant = self.variants.iter().find(|variant| variant.tag_value.is_none())?;
        let holds_tag =
            |field: &&Field<'d>| (field.bit_offset..field.bit_end().unwrap_or(0)).contains(&tag.bit_offset);
        variant.fields.iter().find(holds_tag)
    }

    /// The bytes that the tag holds for a variant, in memory order.
    pub fn tag_bytes(&self, types: &Types<'d>, variant: &VariantLayout<'d>) -> Option<Vec<u8>> {
        Some(types.target().endian.bytes(variant.tag_value?, (self.tag()?.bit_size? / 8) as usize))
    }

    /// Whether rustc put the fields in another order than the source has them.
    pub fn is_reordered(&self) -> bool {
        let sized = self.fields.iter().filter(|field| field.bit_size != Some(0));
        self.language == Language::Rust && !sized.is_sorted_by_key(|field| field.bit_offset)
    }

    /// Every state of a future ends with the future's arguments. But LLVM merges the members of one struct
    /// that share a name, so an argument that was moved into a local reads as a second copy of that local.
    pub(super) fn restore_arguments(&mut self) {
        let Some((start, later)) = self.variants.split_first_mut().filter(|(start, _)| start.line.is_some())
        else {
            return;
        };
        for state in later {
            let Some(locals) = state.fields.len().checked_sub(start.fields.len()) else { continue };
            if state.fields[locals..]
                .iter()
                .map(|field| &field.name)
                .eq(start.fields.iter().map(|field| &field.name))
            {
                state.fields.truncate(locals);
                state.fields.splice(0..0, start.fields.iter().cloned());
            }
            let mut seen = HashSet::default();
            let described = state.fields.len();
            state.fields.retain(|field| seen.insert((field.name.clone(), field.bit_offset)));
            state.undescribed = described - state.fields.len();
        }
    }

    /// rustc describes a slice at the end of a struct as one element.
    pub(super) fn mark_unsized_tail(&mut self, types: &Types<'d>, behind_fat_pointer: bool) {
        let bit_size = self.bit_size();
        let Some(last) = self.fields.last_mut().filter(|_| self.variants.is_empty()) else { return };
        let holds_unsized = types
            .layout(last.ty)
            .is_some_and(|inner| inner.fields.last().is_some_and(|field| field.tail.is_some()));
        if !(behind_fat_pointer || holds_unsized || last.bit_end().is_some_and(|end| end > bit_size)) {
            return;
        }
        let (own, element) = (types.spell(self.id), types.spell(last.ty));
        let is_record = matches!(types.get(last.ty).kind, TypeKind::Record(_));
        let is_argument = own.strip_suffix('>').is_some_and(|own| own.ends_with(&*element));
        if is_record && (holds_unsized || is_argument || element.trim_start_matches('(').starts_with("dyn "))
        {
            last.tail = Some(Tail::Unsized);
        } else {
            (last.tail, last.bit_size) = (Some(Tail::Slice), Some(0));
        }
    }
}

impl VariantLayout<'_> {
    /// Whether this state of a future is one at an `await`.
    pub fn is_waiting(&self) -> bool {
        self.name.starts_with("Suspend")
    }

    /// The bits that its fields take.
    pub fn used_bits(&self) -> u64 {
        self.fields.iter().filter_map(|field| field.bit_size).fold(0, u64::saturating_add)
    }
}

/// For a closure or future, the function that it is written in: `app::serve` for `app::serve::{async_fn_env#0}<T>`.
pub fn owner_of_closure(name: &str) -> Option<&str> {
    let path = &name[..name.find('<').unwrap_or(name.len())];
    let (mut owner, last) = path.rsplit_once("::")?;
    if !(last.starts_with('{') && last.contains("_env#")) || name.starts_with(['&', '*', '(', '[']) {
        return None;
    }
    while let Some((outer, _)) = owner.rsplit_once("::").filter(|(_, last)| last.starts_with('{')) {
        owner = outer;
    }
    Some(owner)
}
