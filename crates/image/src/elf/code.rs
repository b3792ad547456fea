//! The marks and the relocations of sections of code.

use memlens_model::{Address, Arch, Mark, Relocation, RelocationForm, Wanted};
use object::elf::{self, RelocationType};

use super::tables::Home;
use super::{Elf, text};
use crate::Cause;

impl<'s> Elf<'s> {
    /// What mapping symbols say, and on Arm the low bit of each function's symbol.
    pub(crate) fn marks(&self, marks: &mut Vec<(Address, Mark)>) -> Result<(), Cause> {
        let arch = self.target.arch;
        if !matches!(arch, Arch::Arm | Arch::Aarch64 | Arch::RiscV) {
            return Ok(());
        }
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let table = self.symbol_table(kind)?;
            for symbol in table.iter() {
                let Home::Section(home) = symbol.home else { continue };
                let Some(section) =
                    self.sections.get(home).filter(|each| each.flags.contains(elf::SHF_EXECINSTR))
                else {
                    continue;
                };
                let mark = match (symbol.kind, table.name(&symbol)) {
                    (elf::STT_FUNC | elf::STT_GNU_IFUNC, _) if symbol.value & 1 == 1 && arch == Arch::Arm => {
                        Mark::Thumb
                    }
                    (elf::STT_FUNC | elf::STT_GNU_IFUNC, _) | (elf::STT_NOTYPE, [b'$', b'a' | b'x', ..]) => {
                        Mark::Code
                    }
                    (elf::STT_NOTYPE, [b'$', b't', ..]) => Mark::Thumb,
                    (elf::STT_NOTYPE, [b'$', b'd', ..]) => Mark::Data,
                    _ => continue,
                };
                let start = Address(if self.is_object() { section.address } else { 0 });
                marks.push((start.plus(symbol.value & !u64::from(mark == Mark::Thumb)), mark));
            }
        }
        Ok(())
    }

    pub(crate) fn code_relocations(&self) -> Result<Vec<Relocation<'s>>, Cause> {
        let symbols = self.symbol_table(elf::SHT_SYMTAB)?;
        let mut relocations = Vec::new();
        for (index, section) in self.sections.iter().enumerate() {
            if !section.is_loaded() || !section.flags.contains(elf::SHF_EXECINSTR) {
                continue;
            }
            for &table in self.tables_for(index) {
                self.each_relocation(&self.sections[table], |entry| {
                    let Some((wants, form)) = meaning(self.target.arch, entry.kind) else { return };
                    let Some(symbol) = symbols.get(entry.symbol).filter(|_| entry.offset < section.size)
                    else {
                        return;
                    };
                    let home =
                        if let Home::Section(home) = symbol.home { self.sections.get(home) } else { None };
                    relocations.push(Relocation {
                        address: Address(section.address).plus(entry.offset),
                        symbol: match home {
                            Some(home) if symbol.kind == elf::STT_SECTION => home.name.clone(),
                            _ => text(symbols.name(&symbol)),
                        },
                        defined: match home {
                            Some(home) => Some(Address(home.address).plus(symbol.value)),
                            None => self.placed_value(entry.symbol, &symbol).map(Address),
                        },
                        addend: entry.addend,
                        wants,
                        form,
                    });
                })?;
            }
        }
        relocations.sort_by_key(|relocation| relocation.address);
        Ok(relocations)
    }
}

/// The first and the last of the four that each put a byte of an address into a Thumb instruction.
const R_ARM_THM_ALU_ABS_G0_NC: u32 = 132;
const R_ARM_THM_ALU_ABS_G3: u32 = 135;
/// Says whose the next relocation is.
const R_RISCV_VENDOR: RelocationType = RelocationType(191);

/// What a relocation of code does. Hints, which only allow the linker to rewrite code, do nothing.
fn meaning(arch: Arch, kind: RelocationType) -> Option<(Wanted, RelocationForm)> {
    use RelocationForm::{Absolute, Byte, FromPlace, FromTable, InTablePage, Instruction, LowPart, Unknown};
    use Wanted::{Address, BlockOffset, BlockSlot, Slot, Table, ThreadOffset, ThreadSlot};
    use elf::*;
    Some(match arch {
        Arch::X86_64 => match kind {
            R_X86_64_64 => (Address, Absolute(8)),
            R_X86_64_32 | R_X86_64_32S => (Address, Absolute(4)),
            R_X86_64_PC32 | R_X86_64_PLT32 => (Address, FromPlace(4)),
            R_X86_64_PC64 => (Address, FromPlace(8)),
            R_X86_64_GOTOFF64 | R_X86_64_PLTOFF64 => (Address, FromTable(8)),
            R_X86_64_GOTPCREL | R_X86_64_GOTPCRELX | R_X86_64_REX_GOTPCRELX | R_X86_64_CODE_4_GOTPCRELX => {
                (Slot, FromPlace(4))
            }
            R_X86_64_GOT64 => (Slot, FromTable(8)),
            R_X86_64_GOTPC32 => (Table, FromPlace(4)),
            R_X86_64_GOTPC64 => (Table, FromPlace(8)),
            R_X86_64_TPOFF32 => (ThreadOffset, Absolute(4)),
            R_X86_64_DTPOFF32 => (BlockOffset, Absolute(4)),
            R_X86_64_DTPOFF64 => (BlockOffset, Absolute(8)),
            R_X86_64_TLSLD => (BlockSlot, FromPlace(4)),
            R_X86_64_GOTTPOFF
            | R_X86_64_TLSGD
            | R_X86_64_GOTPC32_TLSDESC
            | R_X86_64_CODE_4_GOTTPOFF
            | R_X86_64_CODE_4_GOTPC32_TLSDESC => (ThreadSlot, FromPlace(4)),
            R_X86_64_NONE | R_X86_64_TLSDESC_CALL => return None,
            _ => (Address, Unknown),
        },
        Arch::I386 => match kind {
            R_386_32 => (Address, Absolute(4)),
            R_386_PC32 | R_386_PLT32 => (Address, FromPlace(4)),
            R_386_GOTOFF => (Address, FromTable(4)),
            R_386_GOT32 | R_386_GOT32X => (Slot, FromTable(4)),
            R_386_GOTPC => (Table, FromPlace(4)),
            R_386_TLS_LE => (ThreadOffset, Absolute(4)),
            R_386_TLS_LDO_32 => (BlockOffset, Absolute(4)),
            R_386_TLS_LDM => (BlockSlot, FromTable(4)),
            R_386_TLS_IE => (ThreadSlot, Absolute(4)),
            R_386_TLS_GOTIE | R_386_TLS_GD | R_386_TLS_GOTDESC => (ThreadSlot, FromTable(4)),
            R_386_NONE | R_386_TLS_DESC_CALL => return None,
            _ => (Address, Unknown),
        },
        Arch::Aarch64 => match kind {
            R_AARCH64_ABS64 => (Address, Absolute(8)),
            R_AARCH64_ABS32 => (Address, Absolute(4)),
            R_AARCH64_PREL32 => (Address, FromPlace(4)),
            R_AARCH64_LD64_GOTPAGE_LO15 => (Slot, InTablePage),
            R_AARCH64_GOT_LD_PREL19 | R_AARCH64_ADR_GOT_PAGE | R_AARCH64_LD64_GOT_LO12_NC => {
                (Slot, Instruction)
            }
            _ if (R_AARCH64_MOVW_PREL_G0.0..=R_AARCH64_MOVW_PREL_G3.0).contains(&kind.0) => {
                (Address, Unknown)
            }
            _ if (R_AARCH64_MOVW_UABS_G0.0..=R_AARCH64_LDST128_ABS_LO12_NC.0).contains(&kind.0) => {
                (Address, Instruction)
            }
            _ if (R_AARCH64_TLSLE_MOVW_TPREL_G2.0..=R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC.0)
                .contains(&kind.0) =>
            {
                (ThreadOffset, Instruction)
            }
            R_AARCH64_TLSLE_LDST128_TPREL_LO12 | R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => {
                (ThreadOffset, Instruction)
            }
            R_AARCH64_TLSGD_ADR_PAGE21
            | R_AARCH64_TLSGD_ADD_LO12_NC
            | R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21
            | R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC
            | R_AARCH64_TLSDESC_ADR_PAGE21
            | R_AARCH64_TLSDESC_LD64_LO12
            | R_AARCH64_TLSDESC_ADD_LO12 => (ThreadSlot, Instruction),
            R_AARCH64_NONE | R_AARCH64_TLSDESC_LDR | R_AARCH64_TLSDESC_ADD | R_AARCH64_TLSDESC_CALL => {
                return None;
            }
            _ => (Address, Unknown),
        },
        Arch::Arm => match kind {
            R_ARM_ABS32 | R_ARM_TARGET1 => (Address, Absolute(4)),
            R_ARM_REL32 => (Address, FromPlace(4)),
            R_ARM_GOTOFF => (Address, FromTable(4)),
            R_ARM_PC24
            | R_ARM_PLT32
            | R_ARM_CALL
            | R_ARM_JUMP24
            | R_ARM_THM_PC22
            | R_ARM_THM_JUMP24
            | R_ARM_THM_JUMP19
            | R_ARM_MOVW_ABS_NC
            | R_ARM_MOVT_ABS
            | R_ARM_THM_MOVW_ABS_NC
            | R_ARM_THM_MOVT_ABS => (Address, Instruction),
            RelocationType(number @ R_ARM_THM_ALU_ABS_G0_NC..=R_ARM_THM_ALU_ABS_G3) => {
                (Address, Byte((number - R_ARM_THM_ALU_ABS_G0_NC) as u8))
            }
            R_ARM_GOT32 => (Slot, FromTable(4)),
            R_ARM_GOT_PREL => (Slot, FromPlace(4)),
            R_ARM_GOTPC => (Table, FromPlace(4)),
            R_ARM_TLS_LE32 => (ThreadOffset, Absolute(4)),
            R_ARM_TLS_LDO32 => (BlockOffset, Absolute(4)),
            R_ARM_TLS_LDM32 => (BlockSlot, FromPlace(4)),
            R_ARM_TLS_IE32 | R_ARM_TLS_GD32 => (ThreadSlot, FromPlace(4)),
            R_ARM_NONE
            | R_ARM_V4BX
            | R_ARM_TLS_DESCSEQ
            | R_ARM_THM_TLS_DESCSEQ16
            | R_ARM_THM_TLS_DESCSEQ32 => return None,
            _ => (Address, Unknown),
        },
        Arch::RiscV => match kind {
            R_RISCV_BRANCH | R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP | R_RISCV_JAL | R_RISCV_CALL
            | R_RISCV_CALL_PLT | R_RISCV_PCREL_HI20 | R_RISCV_HI20 | R_RISCV_LO12_I | R_RISCV_LO12_S => {
                (Address, Instruction)
            }
            R_RISCV_PCREL_LO12_I
            | R_RISCV_PCREL_LO12_S
            | R_RISCV_TLSDESC_LOAD_LO12
            | R_RISCV_TLSDESC_ADD_LO12 => (Address, LowPart),
            R_RISCV_GOT_HI20 => (Slot, Instruction),
            R_RISCV_TPREL_HI20 | R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S => (ThreadOffset, Instruction),
            R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 | R_RISCV_TLSDESC_HI20 => (ThreadSlot, Instruction),
            R_RISCV_NONE | R_RISCV_RELAX | R_RISCV_ALIGN | R_RISCV_TPREL_ADD | R_RISCV_TLSDESC_CALL
            | R_RISCV_VENDOR => return None,
            _ => (Address, Unknown),
        },
        Arch::PowerPc | Arch::Mips | Arch::Wasm | Arch::Other => return None,
    })
}
