//! Links an object's code just far enough to be read like a program's.
//!
//! The symbols of other files get addresses beyond the last section, and after them comes a GOT with a
//! slot for each symbol that needs one. Thread-locals' offsets stay as the compiler left them.

use foldhash::HashMap;
use memlens_isa::{Content, Machine};
use memlens_model::{
    Address, Binary, Contents, Fixup, FixupValue, Name, Platform, Relocation, RelocationForm, Wanted,
};

/// The room that each symbol of another file gets, so that its fields are told from the next symbol.
const IMPORT_SIZE: u64 = 0x1000;

/// What linking adds to an object.
#[derive(Default)]
pub(super) struct Linked<'a> {
    /// The sections of code that relocations change, by address.
    pub sections: Vec<(Address, Vec<u8>)>,
    first_import: Address,
    imports: Vec<Name<'a>>,
    /// The GOT, by address.
    pub slots: Vec<Fixup<'a>>,
}

impl<'a> Linked<'a> {
    /// Applies `relocations`, which are in address order.
    pub fn new(
        binary: &Binary<'a>,
        machine: &Machine,
        relocations: &[Relocation<'a>],
        content_at: impl Fn(Address) -> Content,
    ) -> Self {
        if relocations.is_empty() {
            return Self::default();
        }
        let end = binary.sections.iter().map(|section| section.end()).max().unwrap_or_default();
        let first_import = Address(end.plus(2 * IMPORT_SIZE).0 & !(IMPORT_SIZE - 1));
        let mut linked = Self { first_import, ..Self::default() };
        let (table, targets) = linked.resolve(relocations, binary);
        for section in &binary.sections {
            let Contents::Stored(bytes) = section.contents else { continue };
            let first = relocations.partition_point(|each| each.address < section.address);
            let count = relocations[first..].partition_point(|each| each.address < section.end());
            if count == 0 {
                continue;
            }
            let mut bytes = bytes.to_vec();
            for (relocation, &target) in relocations[first..][..count].iter().zip(&targets[first..]) {
                let Relocation { address, form, .. } = *relocation;
                let Some(field) = bytes.get_mut((address.0 - section.address.0) as usize..) else { continue };
                let Some(target) = target else { continue };
                let mut store = |size: u8, origin: Address| {
                    let field = field.get_mut(..size.into())?;
                    let endian = binary.target.endian;
                    let own = if relocation.addend.is_none() { endian.number(field) as u64 } else { 0 };
                    let number = target.plus(own).0.wrapping_sub(origin.0);
                    field.copy_from_slice(&endian.bytes(number.into(), size.into()));
                    Some(())
                };
                match form {
                    RelocationForm::Absolute(size) => store(size, Address(0)),
                    RelocationForm::FromPlace(size) => store(size, address),
                    RelocationForm::FromTable(size) => store(size, table),
                    // An instruction holds 12 bits of an offset in a page, and `Machine::link` no more.
                    RelocationForm::InTablePage if target.0.wrapping_sub(table.0) >= 0x1000 => None,
                    RelocationForm::Instruction | RelocationForm::InTablePage => {
                        machine.link(field, content_at(address), address, target)
                    }
                    RelocationForm::LowPart => {
                        let high = relocations.binary_search_by_key(&target, |each| each.address).ok();
                        let distance =
                            high.and_then(|high| targets[high]).map(|far| far.0.wrapping_sub(target.0));
                        distance.and_then(|distance| {
                            machine.link(field, Content::Code, address, Address(distance))
                        })
                    }
                };
            }
            linked.sections.push((section.address, bytes));
        }
        linked.sections.sort_by_key(|(address, _)| *address);
        linked
    }

    /// The address of the GOT, and what each relocation refers to, with its addend.
    fn resolve(
        &mut self,
        relocations: &[Relocation<'a>],
        binary: &Binary,
    ) -> (Address, Vec<Option<Address>>) {
        let (word, block) = (u64::from(binary.target.pointer_size), binary.thread_block());
        let is_table =
            |each: &Relocation| each.wants == Wanted::Table || each.symbol == "_GLOBAL_OFFSET_TABLE_";
        let mut imported = HashMap::default();
        for each in relocations.iter().filter(|each| each.defined.is_none() && !is_table(each)) {
            imported.entry(&*each.symbol).or_insert_with(|| {
                self.imports.push(each.symbol.clone());
                self.first_import.plus((self.imports.len() as u64 - 1) * IMPORT_SIZE)
            });
        }
        let table = self.first_import.plus(self.imports.len() as u64 * IMPORT_SIZE);
        let mut slots = HashMap::default();
        let target = |each: &Relocation<'a>| {
            let symbol = if is_table(each) {
                table
            } else {
                each.defined.or_else(|| imported.get(&*each.symbol).copied())?
            };
            let target = match each.wants {
                Wanted::Address | Wanted::Table => symbol,
                // Windows counts from the start of the file's own block, and so can an object.
                Wanted::ThreadOffset if binary.target.platform == Platform::Windows => {
                    Address(each.defined?.offset_from(block?)?)
                }
                Wanted::ThreadOffset => return None,
                Wanted::Slot | Wanted::ThreadSlot => *slots.entry(symbol).or_insert_with(|| {
                    let value = match (each.wants, each.defined) {
                        (Wanted::Slot, Some(address)) => FixupValue::Address(address),
                        (Wanted::Slot, None) => FixupValue::Import(each.symbol.clone(), 0),
                        _ => FixupValue::Unknown,
                    };
                    let address = table.plus(self.slots.len() as u64 * word);
                    self.slots.push(Fixup { address, size: word, value });
                    address
                }),
            };
            Some(target.plus(each.addend.unwrap_or(0).cast_unsigned()))
        };
        (table, relocations.iter().map(target).collect())
    }

    /// The symbol of another file whose room holds an address, and the offset in it.
    pub fn import_at(&self, address: Address) -> Option<(&str, u64)> {
        let offset = address.offset_from(self.first_import)?;
        Some((self.imports.get(usize::try_from(offset / IMPORT_SIZE).ok()?)?, offset % IMPORT_SIZE))
    }
}
