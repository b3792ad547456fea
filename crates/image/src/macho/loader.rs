//! What dyld fills in: from chains that run through the pointers themselves, or from the older lists of opcodes.

use std::collections::{BTreeMap, HashMap};

use memlens_model::{Address, Endian, Fixup, FixupValue};
use object::read::macho::Fixup as Chained;
use object::{LittleEndian as LE, macho};

use super::{MachO, source_name};
use crate::Cause;
use crate::bytes::slice;

const WORD: u64 = 8;

/// The pointers found so far.
struct Pointers<'f, 's> {
    file: &'f MachO<'s>,
    /// A later one replaces an earlier: a lazy pointer is first rebased, and then bound.
    values: BTreeMap<Address, FixupValue<'s>>,
    /// How many more there can be. A few bytes of opcodes can claim any number.
    allowance: usize,
}

impl<'s> MachO<'s> {
    pub(super) fn loader_fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        let mut pointers = Pointers { file: self, values: BTreeMap::new(), allowance: self.data.len() };
        if let Some(table) = self.table(macho::LC_DYLD_CHAINED_FIXUPS) {
            pointers.follow_chains(table)?;
        } else if let Some(opcodes) = self.opcodes {
            pointers.run(opcodes)?;
        }
        Ok(pointers.values.into_iter().map(|(address, value)| Fixup { address, size: WORD, value }).collect())
    }

    /// The bytes that the file has of a segment.
    fn segment_bytes(&self, index: usize) -> &'s [u8] {
        let segment = self.segments.get(index);
        segment.and_then(|each| slice(self.data, each.file_offset.0, each.file_size)).unwrap_or_default()
    }
}

impl<'s> Pointers<'_, 's> {
    fn follow_chains(&mut self, table: &macho::LinkeditDataCommand<LE>) -> Result<(), Cause> {
        let file = self.file;
        let chains = table.chained_fixups(LE, file.data)?;
        let imports = chains.imports(LE)?.collect::<Result<Vec<_>, _>>()?;
        // A weak definition, such as an inline function, is bound by name though it is here.
        let external = file.defined().filter(|(raw, ..)| raw.n_type.contains(macho::N_EXT));
        let own: HashMap<_, _> = external.map(|(raw, _, address)| (file.raw_name(raw), address)).collect();
        for segment in chains.segments(LE)? {
            let segment = segment?;
            let index = segment.index() as usize;
            for fixup in segment.fixups(LE, file.base.0, file.segment_bytes(index)) {
                let (offset, fixup) = fixup?;
                let value = match fixup {
                    Chained::Rebase(rebase) => FixupValue::Address(file.base.plus(rebase.target_offset)),
                    Chained::Bind(bind) if let Some(import) = imports.get(bind.ordinal as usize) => {
                        let addend = import.addend.wrapping_add(bind.addend.into());
                        match own.get(import.name) {
                            Some(address) => FixupValue::Address(address.plus(addend.cast_unsigned())),
                            None => FixupValue::Import(source_name(import.name), addend),
                        }
                    }
                    _ => FixupValue::Unknown,
                };
                self.set(index, offset, |_| value)?;
            }
        }
        Ok(())
    }

    /// Weak bindings are left out: they only ever replace this file's definition by an equal one.
    fn run(&mut self, opcodes: &macho::DyldInfoCommand<LE>) -> Result<(), Cause> {
        let (data, word) = (self.file.data, WORD as u8);
        for rebase in opcodes.rebases(LE, data, word)? {
            let rebase = rebase?;
            self.set(rebase.segment_index.into(), rebase.segment_offset, |own| {
                FixupValue::Address(Address(own))
            })?;
        }
        for bind in opcodes.binds(LE, data, word)?.chain(opcodes.lazy_binds(LE, data, word)?) {
            let bind = bind?;
            let import = FixupValue::Import(source_name(bind.symbol), bind.addend);
            self.set(bind.segment_index.into(), bind.segment_offset, |_| import)?;
        }
        Ok(())
    }

    /// Gives a pointer the value that follows from the number stored there.
    fn set(
        &mut self,
        segment: usize,
        offset: u64,
        value: impl FnOnce(u64) -> FixupValue<'s>,
    ) -> Result<(), Cause> {
        let stored = slice(self.file.segment_bytes(segment), offset, WORD).filter(|_| self.allowance > 0);
        let stored =
            stored.ok_or_else(|| Cause::Damaged("the loader's fixups do not fit their segment".into()))?;
        self.allowance -= 1;
        let address = self.file.segments[segment].address.plus(offset);
        self.values.insert(address, value(Endian::Little.number(stored) as u64));
        Ok(())
    }
}
