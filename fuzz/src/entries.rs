//! Damage to DWARF's entries that leaves their encoding sound.
//!
//! Changing bytes seldom makes a huge size or a cycle, since a compiler stores a small number in one byte.

use fastrand::Rng;
use gimli::write::{Address, AttributeValue, Dwarf, EndianVec, Expression, Sections, Unit, UnitEntryId};
use gimli::{DwAt, LittleEndian};
use object::read::elf::{ElfFile64, FileHeader};
use object::{Endianness, Object, ObjectKind, ObjectSection, elf};

use crate::bytes::extreme;

/// Attributes that an entry may gain.
const FOREIGN: [DwAt; 16] = [
    gimli::DW_AT_abstract_origin,
    gimli::DW_AT_alignment,
    gimli::DW_AT_bit_offset,
    gimli::DW_AT_bit_size,
    gimli::DW_AT_byte_size,
    gimli::DW_AT_byte_stride,
    gimli::DW_AT_const_value,
    gimli::DW_AT_count,
    gimli::DW_AT_data_bit_offset,
    gimli::DW_AT_data_member_location,
    gimli::DW_AT_declaration,
    gimli::DW_AT_location,
    gimli::DW_AT_lower_bound,
    gimli::DW_AT_specification,
    gimli::DW_AT_type,
    gimli::DW_AT_virtuality,
];

/// A linked little-endian ELF64 file with a few attributes changed. Any other file gives none.
pub fn changed(file: &[u8], dice: &mut Rng) -> Option<Vec<u8>> {
    let elf = ElfFile64::<Endianness>::parse(file).ok()?;
    (elf.kind() != ObjectKind::Relocatable && elf.is_little_endian()).then_some(())?;
    let load = |id: gimli::SectionId| {
        let bytes = elf.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
        bytes.map(|bytes| gimli::EndianSlice::new(bytes, LittleEndian))
    };
    let mut dwarf = Dwarf::from(&gimli::Dwarf::load(load).ok()?, &|at| Some(Address::Constant(at))).ok()?;
    let id = dwarf.units.id(dice.choice(0..dwarf.units.count())?);
    for _ in 0..dice.u8(1..12) {
        change_attribute(dwarf.units.get_mut(id), dice);
    }
    let mut sections = Sections::new(EndianVec::new(LittleEndian));
    dwarf.write(&mut sections).ok()?;

    // A linker puts the section headers last, and the new contents go after them.
    let (table, entry_size) = (elf.elf_header().e_shoff(elf.endian()) as usize, size_of::<Header>());
    let mut changed = file.get(..table + entry_size * elf.elf_section_table().len())?.to_vec();
    let append = |id: gimli::SectionId, bytes: &EndianVec<LittleEndian>| {
        let Some(section) = elf.section_by_name(id.name()).filter(|_| id.name().starts_with(".debug_"))
        else {
            return Ok::<(), ()>(());
        };
        let at = table + entry_size * section.index().0 + std::mem::offset_of!(Header, sh_offset);
        if id != gimli::SectionId::DebugFrame {
            let range = [changed.len(), bytes.slice().len()].map(|number| (number as u64).to_le_bytes());
            changed[at..][..16].copy_from_slice(range.as_flattened());
            changed.extend(bytes.slice());
        }
        Ok(())
    };
    sections.for_each(append).ok().map(|()| changed)
}

type Header = elf::SectionHeader64<Endianness>;

fn change_attribute(unit: &mut Unit, dice: &mut Rng) -> Option<()> {
    let mut entries = vec![unit.root()];
    for next in 0.. {
        let Some(id) = entries.get(next) else { break };
        entries.extend(unit.get(*id).children());
    }
    let entry = unit.get_mut(*dice.choice(&entries)?);
    let own = entry.attrs().map(|attribute| attribute.name());
    let own = own.filter(|name| ![gimli::DW_AT_decl_file, gimli::DW_AT_decl_column].contains(name));
    let name = if dice.u8(..4) == 0 { dice.choice(FOREIGN) } else { dice.choice(own.collect::<Vec<_>>()) }?;
    match dice.u8(..8) {
        0 => entry.delete(name),
        _ => entry.set(name, value(name, entry.get(name), &entries, dice)?),
    }
    Some(())
}

/// A value of the class that the attribute has.
fn value(
    name: DwAt,
    old: Option<&AttributeValue>,
    entries: &[UnitEntryId],
    dice: &mut Rng,
) -> Option<AttributeValue> {
    use AttributeValue as Value;
    let is_reference =
        [gimli::DW_AT_type, gimli::DW_AT_specification, gimli::DW_AT_abstract_origin].contains(&name);
    Some(match old {
        _ if is_reference || matches!(old, Some(Value::UnitRef(_))) => Value::UnitRef(*dice.choice(entries)?),
        _ if name == gimli::DW_AT_location || matches!(old, Some(Value::Exprloc(_))) => {
            Value::Exprloc(expression(dice))
        }
        Some(Value::Address(Address::Constant(at))) => {
            Value::Address(Address::Constant(if dice.bool() { number(dice) } else { at ^ dice.u64(..64) }))
        }
        Some(Value::String(_) | Value::StringRef(_)) => {
            let names =
                ["", "guest", "<", "a::b<&[u8; 3]", "é)", "_vptr.", "{async_fn_env#0}", "Vec<u8>", "__0"];
            Value::String(dice.choice(names)?.into())
        }
        _ if dice.u8(..4) == 0 => Value::Sdata(number(dice) as i64),
        _ => Value::Udata(number(dice)),
    })
}

fn number(dice: &mut Rng) -> u64 {
    if dice.u8(..4) == 0 { dice.u64(..18) } else { extreme(dice) }
}

fn expression(dice: &mut Rng) -> Expression {
    let mut expression = Expression::new();
    for _ in 0..dice.u8(1..5) {
        let register = gimli::Register(dice.u16(..20));
        match dice.u8(..12) {
            0..3 => expression.op_fbreg(number(dice) as i64),
            3 => expression.op_breg(register, number(dice) as i64),
            4 => expression.op_reg(register),
            5 => expression.op_addr(Address::Constant(number(dice))),
            6 => expression.op_constu(number(dice)),
            7 => expression.op_plus_uconst(number(dice)),
            8 => expression.op_piece(number(dice)),
            9 => expression.op_bit_piece(number(dice), number(dice)),
            10 => expression.op_deref(),
            _ => expression.op(if dice.bool() {
                gimli::DW_OP_stack_value
            } else {
                gimli::DW_OP_form_tls_address
            }),
        }
    }
    expression
}
