//! A hash that tells namesakes in one table from copies.
//!
//! Indexes cannot do that: one copy may refer to a forward reference where another has the definition. So the
//! types of members are followed down to primitives and names.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;

use super::fields::Field;
use super::leaves::{ARGUMENTS, FIRST_INDEX, Leaf, Table, Tag};
use super::names::{is_placeholder, last_part};

/// How many records one hash may take in. Damage can make them endless.
const MAX_STEPS: usize = 1 << 14;
const MAX_DEPTH: usize = 32;

const UNSIGNED_SHORT: u32 = 0x21;
const WIDE_CHAR: u32 = 0x71;

struct Shape<'t, 's, H> {
    types: &'t Table<'s>,
    hasher: H,
    steps: usize,
}

/// The hash of a definition's size, and of the names, places and types of its members.
pub fn shape(types: &Table, index: u32) -> u64 {
    let mut shape = Shape { types, hasher: FixedState::default().build_hasher(), steps: 0 };
    if let Some(tag) = types.tag(index) {
        shape.contents(&tag, 0);
    }
    shape.hasher.finish()
}

impl<H: Hasher> Shape<'_, '_, H> {
    fn add(&mut self, fact: impl Hash) {
        fact.hash(&mut self.hasher);
    }

    fn contents(&mut self, tag: &Tag, depth: usize) {
        self.add((tag.size, tag.underlying));
        for field in self.types.fields(tag.fields) {
            self.steps += usize::from(depth > 0);
            match field {
                Field::Member { name, offset, ty, .. } => {
                    self.add((name, offset));
                    self.mention(ty, true, depth + 1);
                }
                Field::Base { ty, offset } | Field::VirtualBase { ty, pointer: offset, .. } => {
                    self.add(offset);
                    self.mention(ty, true, depth + 1);
                }
                Field::Enumerator { name, value } => self.add((name, value)),
                _ => {}
            }
        }
    }

    /// A type that is `held` in the record, or else pointed at.
    fn mention(&mut self, index: u32, held: bool, depth: usize) {
        if index < FIRST_INDEX {
            // C has `wchar_t` as a typedef, and MSVC gives a header's struct one key in both languages.
            return self.add(if index & 0xff == WIDE_CHAR { index & !0xff | UNSIGNED_SHORT } else { index });
        }
        self.steps += 1;
        match self.types.leaf(index).filter(|_| self.steps < MAX_STEPS && depth < MAX_DEPTH) {
            Some(Leaf::Modifier { target, .. }) => self.mention(target, held, depth + 1),
            Some(Leaf::Pointer { target, mode, size, .. }) => {
                self.add((b'*', mode, size));
                self.mention(target, false, depth + 1);
            }
            Some(Leaf::Array { element, size }) => {
                self.add((b'[', size));
                self.mention(element, held, depth + 1);
            }
            Some(Leaf::Bitfield { ty, width, position }) => {
                self.add((b':', width, position));
                self.mention(ty, held, depth + 1);
            }
            Some(Leaf::Function { result, arguments, .. }) => {
                self.add(b'(');
                self.mention(result, false, depth + 1);
                let mut list = self.types.body(arguments, ARGUMENTS).unwrap_or_default();
                for _ in 0..list.u32().unwrap_or(0).min(MAX_DEPTH as u32) {
                    self.mention(list.u32().unwrap_or(0), false, depth + 1);
                }
            }
            Some(Leaf::Tag(tag)) => {
                // MSVC scopes a nested type, and names an anonymous one, differently in C and in C++.
                let is_anonymous = is_placeholder(tag.name);
                self.add((!is_anonymous).then(|| last_part(tag.name)));
                // Only these are never reached through a forward reference.
                if held && tag.unique.is_none() && (is_anonymous || tag.kind.is_none()) {
                    self.contents(&tag, depth + 1);
                }
            }
            Some(Leaf::TableShape) | None => {}
        }
    }
}
