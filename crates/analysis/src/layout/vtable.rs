//! The slots of a class's virtual functions.
//!
//! Debug info states them, but under the Itanium C++ ABI not the destructor's. There (section 2.5.2) a class's
//! table starts as its primary base's does. Each function that has no slot in that part takes the next one, in
//! the order of declaration, and a destructor takes two. So they are the two that the others leave free.

use memlens_model::VirtualFunction;

use super::classes::identity;
use super::{BaseLayout, Layout, Role};
use crate::Types;

/// What is known of the table at the start of a class.
#[derive(Debug, Default)]
pub(crate) struct Vtable {
    /// The virtual functions that the class declares, and its destructor if that is virtual or may be.
    pub slots: Vec<Slot>,
    /// How many slots it has at least, with those that it inherits.
    length: u64,
    /// Whether it may have more.
    is_open: bool,
    destructor: Destructor,
}

/// A virtual function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub signature: String,
    /// Its first slot, if that is known.
    pub index: Option<u64>,
    /// Whether that is a base's slot, which stays when the function goes.
    pub is_inherited: bool,
}

/// Whether a destructor is virtual.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Destructor {
    #[default]
    Plain,
    /// It is if that of a base is, which is defined nowhere.
    Unknown,
    Virtual(Option<u64>),
}

impl Slot {
    pub fn is_destructor(&self) -> bool {
        self.signature.starts_with('~')
    }
}

impl Vtable {
    /// That of a class which is defined nowhere.
    pub fn unknown() -> Self {
        Self { is_open: true, destructor: Destructor::Unknown, ..Self::default() }
    }
}

impl<'d> Layout<'d> {
    pub(crate) fn vtable(&self, types: &Types<'d>) -> Vtable {
        let of_bases = self.direct_bases().iter().map(|base| types.vtable(base.ty).destructor);
        let of_bases = of_bases.max().unwrap_or_default();
        if !self.class.dynamic && of_bases == Destructor::Plain {
            return Vtable::default();
        }
        let is_primary = |base: &&BaseLayout| match &self.class.primary_virtual {
            Some(name) => base.is_virtual && identity(types, base.ty) == *name,
            None => !base.is_virtual && base.offset == Some(0) && base.size != Some(0),
        };
        let primary = match self.bases.iter().find(is_primary) {
            Some(base) => types.vtable(base.ty),
            None if self.fields.iter().any(|field| field.role == Role::Vptr) => Default::default(),
            None => Vtable::unknown().into(),
        };
        let declared = types.reader().class(self.id).virtual_functions;
        let slot = |VirtualFunction { signature, slot }| Slot {
            signature,
            index: slot,
            is_inherited: slot.is_some_and(|slot| slot < primary.length),
        };
        let mut slots: Vec<_> = declared.into_iter().map(slot).collect();
        let stated = slots.iter().position(Slot::is_destructor).map(|place| slots.remove(place).index);
        let is_open = primary.is_open || slots.iter().any(|slot| slot.index.is_none());
        let mut taken: Vec<_> =
            slots.iter().filter(|slot| !slot.is_inherited).filter_map(|slot| slot.index).collect();
        taken.sort_unstable();

        let is_microsoft = self.class.follows_microsoft;
        let (destructor, is_inherited) = match (primary.destructor, of_bases, stated) {
            (inherited @ Destructor::Virtual(_), ..) => (inherited, true),
            (_, Destructor::Plain | Destructor::Unknown, None) => (of_bases, false),
            (_, Destructor::Plain, Some(stated)) if is_microsoft => (Destructor::Virtual(stated), false),
            // Microsoft's ABI leaves it in the table of whichever base has one.
            _ if is_microsoft || is_open => (Destructor::Virtual(None), false),
            _ => (Destructor::Virtual(free_pair(primary.length, &taken)), false),
        };
        let index = if let Destructor::Virtual(index) = destructor { index } else { None };
        if destructor != Destructor::Plain {
            let signature = format!("~{}()", last_name(&types.spell(self.id)));
            slots.push(Slot { signature, index, is_inherited });
        }
        let last = index.map(|index| index.saturating_add(u64::from(!is_microsoft))).max(taken.pop());
        let length = last.map_or(0, |last| last.saturating_add(1)).max(primary.length);
        let is_open = is_open || !is_microsoft && destructor != Destructor::Plain && index.is_none();
        Vtable { slots, length, is_open, destructor }
    }
}

/// The first of the two slots that make those which are `taken` an unbroken run from `first` on.
fn free_pair(first: u64, taken: &[u64]) -> Option<u64> {
    let skipped = |(before, slot): (u64, &u64)| (slot - first).wrapping_sub(before);
    let mut skips = (0..).zip(taken).map(skipped);
    let before = skips.clone().take_while(|skip| *skip == 0).count();
    skips.by_ref().skip(before).all(|skip| skip == 2).then(|| first.saturating_add(before as u64))
}

/// `Ring` of `io::Ring<std::byte>`.
fn last_name(class: &str) -> &str {
    let mut depth = 0;
    let is_outside = |letter| {
        depth += i32::from(letter == '>') - i32::from(letter == '<');
        depth == 0 && letter == ':'
    };
    let last = class.rsplit(is_outside).next().unwrap_or(class);
    last.split('<').next().unwrap_or(last)
}
