//! An index over a table of abbreviations.
//!
//! Most attributes have a fixed width, so most entries have a fixed size, and nearly every attribute
//! lies at a fixed distance from one end of its entry. Knowing both lets a scan step over an entry, or
//! read one attribute of it, without decoding the rest.

use std::ops::Range;

use gimli::{Abbreviation, Abbreviations, DwAt, DwForm, DwTag, UnitHeader};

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
#[repr(C)]
pub struct Shape {
    pub tag: DwTag,
    pub has_children: bool,
    /// The bytes before the first attribute whose width varies; if none does, all of them.
    pub leading: u32,
    /// The attributes from the first to the last whose width varies.
    pub varying: Range<u32>,
    /// If that is one attribute, its form.
    pub only_varying_form: DwForm,
    /// The bytes after those.
    pub trailing: u32,
    pub code: u64,
    slots: [Slot; STANDARD_ATTRIBUTES],
}

/// The form and place of one attribute.
#[derive(Clone, Copy)]
pub struct Slot {
    form: u8,
    /// From the first attribute; if negative, from the end of the entry. An implicit constant has its value here.
    place: i8,
}

impl Slot {
    const ABSENT: Self = Self { form: 0, place: Self::UNKNOWN };
    const UNKNOWN: i8 = i8::MIN;

    #[inline(always)]
    pub fn is_present(self) -> bool {
        self.form != 0
    }

    /// Its form and its place, where both fit in a slot.
    #[inline(always)]
    pub fn known(self) -> Option<(DwForm, i8)> {
        (self.place != Self::UNKNOWN).then_some((DwForm(self.form.into()), self.place))
    }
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
            tag: abbreviation.tag(),
            has_children: abbreviation.has_children(),
            leading: 0,
            varying: 0..0,
            only_varying_form: gimli::DW_FORM_null,
            trailing: 0,
            code: abbreviation.code(),
            slots: [Slot::ABSENT; STANDARD_ATTRIBUTES],
        };
        let specs = abbreviation.attributes();
        let mut rest = specs.iter();
        while let Some(spec) = rest.next() {
            shape.add(spec, Some(shape.leading.into()));
            let Some(size) = spec.size(header) else {
                let first = (specs.len() - rest.len() - 1) as u32;
                (shape.varying, shape.only_varying_form) = (first..first + 1, spec.form());
                break;
            };
            shape.leading = shape.leading.saturating_add(size as u32);
        }
        while let Some(spec) = rest.next_back() {
            let Some(size) = spec.size(header) else {
                shape.varying.end += rest.len() as u32 + 1;
                shape.only_varying_form = gimli::DW_FORM_null;
                rest.chain([spec]).for_each(|spec| shape.add(spec, None));
                break;
            };
            shape.trailing = shape.trailing.saturating_add(size as u32);
            shape.add(spec, Some(-i64::from(shape.trailing)));
        }
        shape
    }

    #[inline(always)]
    fn add(&mut self, spec: &gimli::AttributeSpecification, place: Option<i64>) {
        let Some(slot) = self.slots.get_mut(usize::from(spec.name().0)) else { return };
        let form = u8::try_from(spec.form().0).ok();
        let place =
            form.and(spec.implicit_const_value().or(place)).and_then(|place| i8::try_from(place).ok());
        *slot = Slot { form: form.unwrap_or(u8::MAX), place: place.unwrap_or(Slot::UNKNOWN) };
    }

    /// The slot of a standard attribute; a vendor's has none.
    #[inline(always)]
    pub fn slot(&self, name: DwAt) -> Option<Slot> {
        self.slots.get(usize::from(name.0)).copied()
    }
}
