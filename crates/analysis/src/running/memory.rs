//! A moment's bytes, and the values that they hold.

use std::cell::Cell;
use std::ops::Range;

use memlens_model::{Memory, RunAddress};

use super::{Area, Moment, Object, Storage, span};
use crate::value::{self, Aim, Decoder, Handle, Places};

/// Where a value that is in no memory is put for the decoder. No process has this address.
const SCRATCH: u64 = 0xfefe << 48;

/// What follows a value of which the recorder has replaced bytes, because they were the environment's.
pub const MASKED: &str = " (masked: from the environment)";

/// Everything that is known and may be shown.
impl Memory for Moment<'_, '_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let wanted = span(RunAddress(address), buffer.len() as u64);
        self.note_read(wanted.clone());
        !self.snapshot.environment.as_ref().is_some_and(|hidden| overlap(hidden, &wanted))
            && (self.process.read(address, buffer) || self.read_file(wanted.start, buffer).is_some())
    }
}

/// Whether two ranges have an address in common.
pub fn overlap(a: &Range<RunAddress>, b: &Range<RunAddress>) -> bool {
    a.start < b.end && b.start < a.end
}

/// A moment's memory as values are read from it: what has not been written yet is unknown.
struct Meaningful<'v, 'm, 'a> {
    moment: &'v Moment<'m, 'a>,
    scratch: &'v [Option<u8>],
    /// Set once a byte has been read that only stands for one of the environment.
    has_mask: &'v Cell<bool>,
    /// How many of the first bytes of `scratch` hold all that has been read of it.
    reach: Cell<usize>,
}

impl Memory for Meaningful<'_, '_, '_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let in_scratch = address
            .checked_sub(SCRATCH)
            .and_then(|offset| self.scratch.get(offset as usize..)?.get(..buffer.len()));
        match in_scratch {
            Some(bytes) => {
                self.reach.update(|reach| reach.max((address - SCRATCH) as usize + bytes.len()));
                buffer.iter_mut().zip(bytes).all(|(to, from)| from.map(|byte| *to = byte).is_some())
            }
            None => {
                let is_known =
                    self.moment.unwritten.among(&span(RunAddress(address), buffer.len() as u64)).is_empty()
                        && self.moment.read(address, buffer);
                self.has_mask
                    .update(|has| has || is_known && self.moment.has_mask(RunAddress(address), buffer));
                is_known
            }
        }
    }
}

impl Places for Moment<'_, '_> {
    fn object_at(&self, address: u64) -> Option<value::Object<'_>> {
        let root = self.site(RunAddress(address)).root?;
        Some(value::Object {
            address: root.address()?.0,
            name: root.path.into(),
            ty: None,
            is_function: false,
        })
    }

    fn aim(&self, address: u64, size: Option<u64>) -> Option<Aim> {
        self.aim_at(RunAddress(address), size)
    }
}

/// Leaves every pointer as its address.
struct Nameless;

impl Places for Nameless {
    fn aim(&self, address: u64, _: Option<u64>) -> Option<Aim> {
        Some(Aim::Closed(self.label(address)))
    }
}

impl Moment<'_, '_> {
    /// Cores and recordings leave out what a program cannot change.
    fn read_file(&self, address: RunAddress, buffer: &mut [u8]) -> Option<()> {
        let file = self.file_at(address)?;
        let (memory, linked) = (file.functions.code.memory, file.module.at_link_time(address));
        let (_, section) = memory.section_at(linked)?;
        (!section.permissions.write && memory.read_in(section, linked, buffer)).then_some(())
    }

    /// The pointer that is stored at an address.
    pub fn word(&self, address: RunAddress) -> Option<RunAddress> {
        self.number(address, self.word_size()).map(RunAddress)
    }

    pub(super) fn number(&self, address: RunAddress, size: u64) -> Option<u64> {
        let mut buffer = [0; 8];
        let bytes = buffer.get_mut(..size as usize)?;
        self.read(address.0, bytes).then(|| self.snapshot.target.endian.number(bytes) as u64)
    }

    /// Up to `limit` of an object's bytes, each if it is known.
    pub fn bytes(&self, object: &Object, limit: u64) -> Vec<Option<u8>> {
        let size = object.size.min(limit) as usize;
        match &object.storage {
            Storage::Memory(address) => {
                let mut all = vec![0; size];
                if self.read(address.0, &mut all) {
                    return all.into_iter().map(Some).collect();
                }
                (0..size as u64)
                    .map(|offset| self.number(address.plus(offset), 1).map(|byte| byte as u8))
                    .collect()
            }
            Storage::Elsewhere { bytes, .. } => bytes.iter().take(size).copied().collect(),
            Storage::Flag { address, values } => {
                let flag = self.number(*address, 1).map(|flag| flag as u8);
                widened(values, flag).into_iter().take(size).collect()
            }
            Storage::Absent(_) => Vec::new(),
        }
    }

    /// Says which bytes of variables have not been written in their lifetime.
    pub fn set_unwritten(&mut self, ranges: Vec<Range<RunAddress>>) {
        self.unwritten = ranges.into();
    }

    /// Whether it is known that no byte of an object has been written in its lifetime.
    pub fn is_unwritten(&self, object: &Object) -> bool {
        object.range().is_some_and(|own| {
            !own.is_empty()
                && self
                    .unwritten
                    .among(&own)
                    .iter()
                    .any(|each| each.start <= own.start && own.end <= each.end)
        })
    }

    /// Lends a decoder, and the address at which it finds an object.
    pub(super) fn decode<T>(
        &self,
        object: &Object,
        limit: usize,
        then: impl FnOnce(Decoder, u64) -> T,
    ) -> Option<T> {
        self.decode_noting_masks(object, limit, &Cell::new(false), then)
    }

    fn decode_noting_masks<T>(
        &self,
        object: &Object,
        limit: usize,
        has_mask: &Cell<bool>,
        then: impl FnOnce(Decoder, u64) -> T,
    ) -> Option<T> {
        let whole;
        let (address, scratch) = match &object.storage {
            Storage::Memory(address) => (address.0, &[][..]),
            Storage::Elsewhere { bytes, .. } => (SCRATCH, &bytes[..]),
            Storage::Flag { .. } => {
                whole = Some(self.bytes(object, object.size)).filter(|bytes| !bytes.is_empty())?;
                (SCRATCH, &whole[..])
            }
            Storage::Absent(_) => return None,
        };
        let memory = Meaningful { moment: self, scratch, has_mask, reach: Cell::new(0) };
        Some(then(Decoder { target: self.snapshot.target, memory: &memory, places: self, limit }, address))
    }

    /// An object's value as source code would write it, cut short at about `limit` bytes.
    pub fn value(&self, object: &Object, limit: usize) -> Option<String> {
        let has_mask = Cell::new(false);
        let write = |decoder: Decoder, address| self.write_value(decoder, object, address);
        let text = self.decode_noting_masks(object, limit, &has_mask, write)?;
        Some(if has_mask.get() { text + MASKED } else { text })
    }

    /// The value that an object would have with other bytes in memory. Nothing that it points at is looked at.
    pub fn value_of(&self, object: &Object, bytes: &[Option<u8>], limit: usize) -> String {
        self.value_with_reach(object, bytes, limit).0
    }

    /// The same, and how many of the first bytes it depends on: a long value is cut short.
    pub fn value_with_reach(&self, object: &Object, bytes: &[Option<u8>], limit: usize) -> (String, usize) {
        if let Storage::Flag { values, .. } = &object.storage {
            let whole = Object { storage: Storage::Memory(RunAddress(SCRATCH)), ..object.clone() };
            let value = self.value_of(&whole, &widened(values, bytes.first().copied().flatten()), limit);
            return (value, bytes.len());
        }
        let memory =
            Meaningful { moment: self, scratch: bytes, has_mask: &Cell::new(false), reach: Cell::new(0) };
        let decoder = Decoder { target: self.snapshot.target, memory: &memory, places: &Nameless, limit };
        (self.write_value(decoder, object, SCRATCH), memory.reach.get())
    }

    fn write_value(&self, decoder: Decoder, object: &Object, address: u64) -> String {
        let Some(ty) = object.ty else { return decoder.bytes(address, object.size) };
        let types = self.program.types(ty);
        match (object.count, object.bits) {
            (Some(count), _)
                if object.is_text
                    && let Some(text) = decoder.text(address, count) =>
            {
                text
            }
            (Some(count), _) => decoder.elements(types, ty.id, address, count),
            (_, Some(bits)) => decoder.bitfield(types, ty.id, address, bits),
            _ => decoder.value(types, ty.id, address, object.size),
        }
    }

    /// What an object leads to, if it is a string, a vector, a slice or a smart pointer.
    pub fn handle(&self, object: &Object) -> Option<Handle> {
        let ty = object.ty.filter(|_| object.count.is_none())?;
        self.decode(object, 0, |decoder, address| decoder.handle(self.program.types(ty), ty.id, address))?
    }

    /// The start of the string literal at an address, in quotes, if one is there.
    pub fn literal_at(&self, address: RunAddress) -> Option<String> {
        const SHOWN: u64 = 24;
        (self.site_without_block(address).area == Some(Area::Rodata)).then_some(())?;
        let bytes =
            (0..2 * SHOWN).map_while(|offset| self.number(address.plus(offset), 1).filter(|&byte| byte != 0));
        let (bytes, mut quoted): (Vec<_>, _) = (bytes.map(|byte| byte as u8).collect(), String::new());
        value::quote(&mut quoted, &bytes, SHOWN as usize);
        (bytes.len() > 1 && value::is_text(&bytes)).then_some(quoted)
    }

    /// The number that a pointer or an integer holds, without a sign.
    pub(super) fn bits_of(&self, object: &Object) -> Option<u64> {
        let read = |decoder: Decoder, address| {
            let mut buffer = [0; 8];
            let bytes = buffer.get_mut(..object.size as usize)?;
            decoder.memory.read(address, bytes).then(|| decoder.target.endian.number(bytes) as u64)
        };
        self.decode(object, 0, read)?
    }
}

/// The bytes of the value that a flag chooses, or none if that is unknown.
fn widened(values: &[Vec<u8>], flag: Option<u8>) -> Vec<Option<u8>> {
    flag.and_then(|flag| values.get(usize::from(flag))).into_iter().flatten().copied().map(Some).collect()
}
