//! An index over a table of abbreviations.
//!
//! Most attributes have a fixed width, so most entries have a fixed size and keep each attribute at
//! a fixed position. Knowing both lets a scan step over an entry, or read one attribute of it,
//! without decoding the rest.

use gimli::{Abbreviation, Abbreviations, DwAt, DwForm, DwTag, UnitHeader};
use smallvec::SmallVec;

use super::Slice;

/// One more than the last attribute code that DWARF 5 defines.
const STANDARD_ATTRIBUTES: usize = 0x8d;

/// The shapes of one table's abbreviations.
pub struct Shapes {
    pub abbreviations: Abbreviations,
    /// Codes from 1 without a gap, as compilers number them.
    dense: Vec<Shape>,
    sparse: elsa::sync::FrozenMap<u64, Box<Shape>>,
}

/// Where the entries of one abbreviation keep their attributes.
pub struct Shape {
    pub code: u64,
    pub tag: DwTag,
    pub has_children: bool,
    /// How many leading attributes have a fixed width.
    pub fixed_count: usize,
    /// The bytes that those take.
    pub fixed_size: usize,
    pub slots: SmallVec<[Slot; 12]>,
    /// For each standard attribute, one more than its index in `slots`.
    lookup: [u8; STANDARD_ATTRIBUTES],
}

/// One attribute of a shape.
#[derive(Clone, Copy)]
pub struct Slot {
    name: DwAt,
    pub form: DwForm,
    /// Its distance from the first attribute, if it is among the fixed ones or follows them directly.
    pub position: u16,
}

impl Shapes {
    pub fn new(abbreviations: Abbreviations, header: &UnitHeader<Slice<'_>>) -> Self {
        let count = (1..).take_while(|&code| abbreviations.get(code).is_some()).count();
        let mut dense = Vec::with_capacity(count);
        dense.extend((1..).map_while(|code| Some(Shape::new(abbreviations.get(code)?, header))));
        Self { abbreviations, dense, sparse: elsa::sync::FrozenMap::new() }
    }

    #[inline(always)]
    pub fn get(&self, code: u64, header: &UnitHeader<Slice<'_>>) -> Option<&Shape> {
        self.dense.get(code.wrapping_sub(1) as usize).or_else(|| self.get_sparse(code, header))
    }

    #[cold]
    fn get_sparse(&self, code: u64, header: &UnitHeader<Slice<'_>>) -> Option<&Shape> {
        let abbreviation = self.abbreviations.get(code)?;
        Some(self.sparse.insert_with(code, || Box::new(Shape::new(abbreviation, header))))
    }
}

impl Shape {
    fn new(abbreviation: &Abbreviation, header: &UnitHeader<Slice<'_>>) -> Self {
        let mut shape = Self {
            code: abbreviation.code(),
            tag: abbreviation.tag(),
            has_children: abbreviation.has_children(),
            fixed_count: 0,
            fixed_size: 0,
            slots: SmallVec::new(),
            lookup: [0; STANDARD_ATTRIBUTES],
        };
        for (index, spec) in abbreviation.attributes().iter().enumerate() {
            shape.slots.push(Slot {
                name: spec.name(),
                form: spec.form(),
                position: shape.fixed_size as u16,
            });
            let Ok(number) = u8::try_from(index + 1) else { continue };
            if let Some(found) = shape.lookup.get_mut(usize::from(spec.name().0)) {
                *found = number;
            }
            if let Some(size) = spec.size(header).filter(|_| shape.fixed_count == index) {
                shape.fixed_count += 1;
                shape.fixed_size += size;
            }
        }
        shape
    }

    /// The index in `slots` of an attribute.
    #[inline(always)]
    pub fn find(&self, name: DwAt) -> Option<usize> {
        match self.lookup.get(usize::from(name.0)) {
            Some(number) => usize::from(*number).checked_sub(1),
            None => self.slots.iter().position(|slot| slot.name == name),
        }
    }
}
