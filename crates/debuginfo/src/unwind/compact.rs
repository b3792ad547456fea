//! Apple's compact unwind information: one word for each function, or a note to look in `__eh_frame`.
//!
//! The word describes only the frame after the prologue, and does not say where that ends. So it gives a rule
//! at each landing pad, where the unwinder relies on it, and the code itself shows the rest.

use std::ops::Range;

use memlens_image::{CompactUnwind, Error, Image};
use memlens_model::{
    Address, Arch, Binary, CfaRule, FileMemory, Memory, RegisterNumber, UnwindTables, Unwinding,
};

use super::Tables;

const X29: RegisterNumber = RegisterNumber(29);
const X30: RegisterNumber = RegisterNumber(30);
const SP: RegisterNumber = RegisterNumber(31);
const RBP: RegisterNumber = RegisterNumber(6);
const RSP: RegisterNumber = RegisterNumber(7);
const RIP: RegisterNumber = RegisterNumber(16);

/// The tables of one Mach-O file.
pub struct Compact<'s> {
    /// These are exact at every instruction, so they come first.
    full: Tables<'s>,
    functions: Vec<CompactUnwind>,
    arch: Arch,
    memory: FileMemory<'s>,
}

impl<'s> Compact<'s> {
    pub fn load(image: &Image<'s>, binary: &Binary<'s>, full: Tables<'s>) -> Result<Self, Error> {
        let memory = FileMemory::new(binary, Vec::new());
        Ok(Self { full, functions: image.compact_unwind()?, arch: binary.target.arch, memory })
    }

    fn rule_in_body(&self, function: &CompactUnwind) -> Option<CfaRule> {
        let bits = |low: u32, count: u32| i64::from(function.encoding >> low & ((1 << count) - 1));
        Some(match (self.arch, bits(24, 4)) {
            (Arch::Aarch64, 2) => CfaRule::Offset(SP, 16 * bits(12, 12)),
            (Arch::Aarch64, 4) => CfaRule::Offset(X29, 16),
            (Arch::X86_64, 1) => CfaRule::Offset(RBP, 16),
            (Arch::X86_64, 2) => CfaRule::Offset(RSP, 8 * bits(16, 8)),
            // The size is too large for the word, which says where the function's own `sub` has it.
            (Arch::X86_64, 3) => {
                let mut size = [0; 4];
                self.memory.read(function.code.start.plus(bits(16, 8) as u64).0, &mut size).then_some(())?;
                CfaRule::Offset(RSP, i64::from(u32::from_le_bytes(size)) + 8 * bits(13, 3))
            }
            _ => return None,
        })
    }
}

impl UnwindTables for Compact<'_> {
    fn ranges(&self) -> Vec<Range<Address>> {
        let mut ranges = self.full.ranges();
        ranges.extend(self.functions.iter().map(|function| function.code.clone()));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by_key(|range| range.start);
        ranges
    }

    fn describe(&self, code: &Range<Address>) -> Option<Unwinding> {
        self.full.describe(code).or_else(|| {
            let before =
                &self.functions[..self.functions.partition_point(|each| each.code.start <= code.start)];
            let function = before.last().filter(|each| each.code.contains(&code.start))?;
            let rule = self.rule_in_body(function)?;
            let pads =
                function.exception_table.and_then(|table| self.full.landing_pads(table, function.code.start));
            let landing_pads = pads.unwrap_or_default();
            let mut cfa: Vec<_> =
                landing_pads.iter().map(|pad| (pad.address..pad.address.plus(1), rule)).collect();
            cfa.sort_by_key(|(during, _)| during.start);
            cfa.dedup();
            let return_address = if self.arch == Arch::Aarch64 { X30 } else { RIP };
            Some(Unwinding { return_address, cfa, is_signal: false, saves: Vec::new(), landing_pads })
        })
    }
}
