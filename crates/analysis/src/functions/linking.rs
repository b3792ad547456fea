//! Links an object's code just far enough to be read like a program's.
//!
//! Beyond the last section come the symbols of other files that branches must reach, then a GOT with a
//! slot for each symbol that needs one, then the other files' variables. Thread-locals' distances from the
//! thread pointer stay as the compiler left them.

use foldhash::HashMap;
use memlens_isa::{Content, Machine};
use memlens_model::{
    Address, Arch, Binary, Contents, Fixup, FixupValue, Platform, Relocation, RelocationForm, Wanted,
};

use super::imports::{Imports, Need};

/// What the symbols share that must be near: half the reach of a conditional branch on Arm.
const NEAR_BYTES: u64 = 512 << 10;
/// What the other symbols share.
const FAR_BYTES: u64 = 256 << 20;

/// What linking adds to an object.
#[derive(Default)]
pub(super) struct Linked<'a> {
    /// The sections of code that relocations change, by address.
    pub sections: Vec<(Address, Vec<u8>)>,
    imports: Imports<'a>,
    /// Where the GOT starts.
    pub table: Address,
    /// The GOT, by address.
    pub slots: Vec<Fixup<'a>>,
}

/// A relocation, with what the bytes that it changes add to it.
struct Site<'r, 'a> {
    relocation: &'r Relocation<'a>,
    /// The addend, wherever it is kept, but for the few bits that an Arm instruction holds.
    addend: i64,
    is_near: bool,
    form: RelocationForm,
}

impl<'r, 'a> Site<'r, 'a> {
    /// `before` and `field` are the section's bytes, split at the relocation.
    fn new(
        relocation: &'r Relocation<'a>,
        (before, field): (&[u8], &[u8]),
        binary: &Binary,
        refers_nearby: impl Fn() -> bool,
    ) -> Self {
        use RelocationForm::{Absolute, Byte, FromPlace, FromTable, Instruction};
        let stored = || match relocation.form {
            Absolute(size) | FromPlace(size) | FromTable(size) => {
                let unused = 64 - 8 * u32::from(size);
                Some((binary.target.endian.number(field.get(..size.into())?) as i64) << unused >> unused)
            }
            Byte(_) => field.first().map(|&byte| byte.into()),
            _ => None,
        };
        let is_near = match relocation.form {
            Instruction => refers_nearby(),
            // x86's calls and jumps reach far, but a function needs no room.
            FromPlace(_) if matches!(binary.target.arch, Arch::X86_64 | Arch::I386) => {
                matches!(before, [.., 0xe8 | 0xe9])
            }
            _ => false,
        };
        // On i386 an instruction without a base register gets the slot's whole address.
        let is_whole = (binary.target.arch, relocation.wants) == (Arch::I386, Wanted::Slot)
            && binary.target.platform == Platform::Standard
            && before.last().is_some_and(|operands| operands & 0xc7 == 5);
        let form = if is_whole { Absolute(4) } else { relocation.form };
        Self { relocation, addend: relocation.addend.or_else(stored).unwrap_or(0), is_near, form }
    }

    fn is_table(&self) -> bool {
        self.relocation.wants == Wanted::Table || self.relocation.symbol == "_GLOBAL_OFFSET_TABLE_"
    }
}

impl<'a> Linked<'a> {
    /// Applies `relocations`, which are in address order.
    pub fn new(
        binary: &Binary<'a>,
        machine: &Machine,
        relocations: &[Relocation<'a>],
        content_at: impl Fn(Address) -> Content,
    ) -> Self {
        let mut linked = Self::default();
        let (mut sites, mut groups) = (Vec::new(), Vec::new());
        for section in &binary.sections {
            let Contents::Stored(bytes) = section.contents else { continue };
            let rest = &relocations[relocations.partition_point(|each| each.address < section.address)..];
            let first = sites.len();
            sites.extend(rest.iter().take_while(|each| each.address < section.end()).filter_map(|each| {
                let parts = bytes.split_at_checked((each.address.0 - section.address.0) as usize)?;
                Some(Site::new(each, parts, binary, || {
                    machine.refers_nearby(parts.1, content_at(each.address))
                }))
            }));
            if sites.len() > first {
                groups.push((section.address, bytes, first..sites.len()));
            }
        }
        let table = linked.place_imports(&sites, binary);
        linked.table = table;
        let targets = linked.resolve(&sites, table, binary);
        for (start, bytes, group) in groups {
            let (mut bytes, sites, targets) = (bytes.to_vec(), &sites[group.clone()], &targets[group]);
            for (site, target) in sites.iter().zip(targets) {
                let (address, form) = (site.relocation.address, site.form);
                let field = &mut bytes[(address.0 - start.0) as usize..];
                let store = |field: &mut [u8], size: u8, number: u64| {
                    let bytes = binary.target.endian.bytes(number.into(), size.into());
                    field.get_mut(..size.into()).map(|field| field.copy_from_slice(&bytes))
                };
                // A field that cannot be filled in stays as it is.
                target.and_then(|target| match form {
                    RelocationForm::Absolute(size) => store(field, size, target.0),
                    RelocationForm::FromPlace(size) => store(field, size, target.0.wrapping_sub(address.0)),
                    RelocationForm::FromTable(size) => store(field, size, target.0.wrapping_sub(table.0)),
                    RelocationForm::Byte(index) => store(field, 1, target.0 >> (8 * index) & 0xff),
                    RelocationForm::Unknown => None,
                    // An instruction holds 12 bits of an offset in a page, and `Machine::link` no more.
                    RelocationForm::InTablePage if target.0.wrapping_sub(table.0) >= 0x1000 => None,
                    RelocationForm::Instruction | RelocationForm::InTablePage => {
                        machine.link(field, content_at(address), address, target)
                    }
                    RelocationForm::LowPart => {
                        let high =
                            sites.binary_search_by_key(&target, |each| each.relocation.address).ok()?;
                        let distance = Address(targets[high]?.0.wrapping_sub(target.0));
                        machine.link(field, Content::Code, address, distance)
                    }
                });
            }
            linked.sections.push((start, bytes));
        }
        linked.sections.sort_by_key(|(address, _)| *address);
        linked
    }

    /// Gives the symbols of other files their addresses, and returns that of the GOT.
    fn place_imports(&mut self, sites: &[Site<'_, 'a>], binary: &Binary) -> Address {
        let (mut needs, mut positions) = (Vec::new(), HashMap::default());
        let is_import = |site: &&Site| {
            site.relocation.defined.is_none() && site.relocation.wants == Wanted::Address && !site.is_table()
        };
        for site in sites.iter().filter(is_import) {
            let symbol = &site.relocation.symbol;
            let position = *positions.entry(&**symbol).or_insert_with(|| {
                needs.push(Need { symbol: symbol.clone(), reach: 0, is_near: false });
                needs.len() - 1
            });
            let need = &mut needs[position];
            need.reach = need.reach.max(site.addend.unsigned_abs());
            need.is_near |= site.is_near;
        }
        let (near, far): (Vec<_>, Vec<_>) = needs.into_iter().partition(|need| need.is_near);
        let end = binary.sections.iter().map(|section| section.end()).max().unwrap_or_default();
        let table = self.imports.place(&near, end.plus(0x1000), NEAR_BYTES);
        let most_slots = sites.len() as u64 * u64::from(binary.target.pointer_size);
        self.imports.place(&far, table.plus(most_slots), FAR_BYTES);
        table
    }

    /// What each relocation refers to, with its addend.
    fn resolve(&mut self, sites: &[Site<'_, 'a>], table: Address, binary: &Binary) -> Vec<Option<Address>> {
        let (word, block) = (u64::from(binary.target.pointer_size), binary.thread_block());
        let mut slots = HashMap::default();
        let target = |site: &Site<'_, 'a>| {
            let (each, mut addend) = (site.relocation, site.addend);
            let in_block = || each.defined?.offset_from(block?);
            let target = match each.wants {
                _ if site.is_table() => table,
                Wanted::Address | Wanted::Table => {
                    each.defined.or_else(|| self.imports.address(&each.symbol, addend))?
                }
                // Windows counts from the start of the file's own block, and so can an object.
                Wanted::ThreadOffset if binary.target.platform != Platform::Windows => return None,
                Wanted::ThreadOffset | Wanted::BlockOffset => Address(in_block()?),
                Wanted::Slot | Wanted::ThreadSlot | Wanted::BlockSlot => {
                    // On AArch64 the addend is part of what the slot holds.
                    let inner = if each.form == RelocationForm::Instruction {
                        std::mem::take(&mut addend)
                    } else {
                        0
                    };
                    let import = each.defined.is_none().then(|| each.symbol.clone());
                    *slots.entry((each.wants, each.defined, import, inner)).or_insert_with(|| {
                        let address = table.plus(self.slots.len() as u64 * word);
                        let value = match (each.wants, each.defined) {
                            (Wanted::Slot, Some(own)) => FixupValue::Address(own.plus(inner.cast_unsigned())),
                            (Wanted::Slot, None) => FixupValue::Import(each.symbol.clone(), inner),
                            _ => FixupValue::Unknown,
                        };
                        self.slots.push(Fixup { address, size: word, value });
                        address
                    })
                }
            };
            Some(target.plus(addend.cast_unsigned()))
        };
        sites.iter().map(target).collect()
    }

    /// The symbol of another file whose room holds an address, and the offset in it.
    pub fn import_at(&self, address: Address) -> Option<(&str, u64)> {
        self.imports.at(address)
    }
}
