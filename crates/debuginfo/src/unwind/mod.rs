//! Call frame information: `.eh_frame`, and `.debug_frame` for the code that the former leaves out.
//!
//! Opening lists where each description's code lies. A description's instructions are run when it is
//! asked for. These tables only ever add to what the code itself shows, so damage is passed over.

mod compact;
mod landing_pads;
mod members;

use std::cell::RefCell;
use std::ops::Range;

use foldhash::HashMap;
use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, Operation, RegisterRule, UnwindContext, UnwindExpression,
    UnwindOffset, UnwindSection, Vendor,
};
use memlens_image::{Error, Image};
use memlens_model::{
    Address, Anchor, Arch, Binary, CfaRule, Contents, FrameState, Location, RegisterNumber, Save, Section,
    UnwindTables, Unwinding,
};

pub use self::compact::Compact;
pub use self::members::Joined;
use crate::dwarf::{Slice, in_unwind_table, slice_of};
use crate::live::LiveCode;

thread_local! {
    /// Too large to make for each function.
    static CONTEXT: RefCell<UnwindContext<usize>> = RefCell::default();
}

/// The tables of one program.
pub struct Tables<'s> {
    loaded: EhFrame<Slice<'s>>,
    debug: DebugFrame<Slice<'s>>,
    bases: BaseAddresses,
    /// By their first addresses.
    descriptions: Vec<Description>,
    /// The sections that may list landing pads, by address.
    exception_tables: Vec<(Address, Slice<'s>)>,
}

struct Description {
    code: Range<Address>,
    in_debug_frame: bool,
    offset: usize,
}

impl<'s> Tables<'s> {
    pub fn load(
        image: &Image<'s>,
        binary: &Binary<'s>,
        debug_file: Option<&Image<'s>>,
    ) -> Result<Self, Error> {
        let holder = debug_file.filter(|file| file.has_section(".debug_frame")).unwrap_or(image);
        let mut loaded = EhFrame::from(slice_of(image, image.debug_section(".eh_frame")?));
        let mut debug = DebugFrame::from(slice_of(image, holder.debug_section(".debug_frame")?));
        let vendor = if binary.target.arch == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default };
        loaded.set_address_size(binary.target.pointer_size);
        loaded.set_vendor(vendor);
        debug.set_address_size(binary.target.pointer_size);
        debug.set_vendor(vendor);
        let start = |name| {
            binary.sections.iter().find(|each| bare_name(each) == name).map_or(0, |each| each.address.0)
        };
        let bases = BaseAddresses::default()
            .set_eh_frame(start("eh_frame"))
            .set_text(start("text"))
            .set_got(start("got"));

        let live = LiveCode::of(image);
        let mut descriptions = list(&loaded, &bases, &live, false);
        descriptions.append(&mut list(&debug, &bases, &live, true));
        descriptions.sort_by_key(|each| (each.code.start, each.code.end));
        descriptions.dedup_by_key(|each| each.code.clone());

        let mut exception_tables = Vec::new();
        for section in binary.sections.iter().filter(|each| bare_name(each).starts_with("gcc_except_tab")) {
            if let Contents::Stored(bytes) = section.contents {
                exception_tables.push((section.address, slice_of(image, bytes)));
            }
        }
        exception_tables.sort_by_key(|(address, _)| *address);
        Ok(Self { loaded, debug, bases, descriptions, exception_tables })
    }

    fn run<S: UnwindSection<Slice<'s>>>(&self, section: &S, offset: usize) -> Option<Unwinding> {
        let fde = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let mut unwinding = Unwinding {
            return_address: RegisterNumber(fde.cie().return_address_register().0),
            cfa: Vec::new(),
            is_signal: fde.is_signal_trampoline(),
            saves: Vec::new(),
            landing_pads: fde
                .lsda()
                .and_then(|table| {
                    self.landing_pads(Address(table.direct().ok()?), Address(fde.initial_address()))
                })
                .unwrap_or_default(),
        };
        let based = |expression: &UnwindExpression<usize>| {
            let mut operations = expression.get(section).ok()?.operations(fde.cie().encoding());
            let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else {
                return None;
            };
            let is_stored = match operations.next().ok()? {
                None => false,
                Some(Operation::Deref { .. }) if operations.next().ok()?.is_none() => true,
                Some(_) => return None,
            };
            Some((RegisterNumber(register.0), offset, is_stored))
        };
        CONTEXT.with_borrow_mut(|context| {
            let mut rows = fde.rows(section, &self.bases, context).ok()?;
            while let Some(row) = rows.next_row().ok()? {
                let during = Address(row.start_address())..Address(row.end_address());
                let rule = match row.cfa() {
                    gimli::CfaRule::RegisterAndOffset { register, offset } => {
                        CfaRule::Offset(RegisterNumber(register.0), *offset)
                    }
                    gimli::CfaRule::Expression(expression) => match based(expression) {
                        Some((register, offset, false)) => CfaRule::Offset(register, offset),
                        Some((register, offset, true)) => CfaRule::Stored(register, offset),
                        None => CfaRule::Unknown,
                    },
                };
                for (register, rule) in row.registers() {
                    let computed = |in_memory| Location::Expression { code: &[], in_memory, unit: None };
                    let location = match rule {
                        RegisterRule::Offset(offset) => Some(Location::Memory(Anchor::Cfa, *offset)),
                        RegisterRule::ValOffset(offset) => Some(Location::Value(Anchor::Cfa, *offset)),
                        RegisterRule::SameValue => Some(Location::Register(RegisterNumber(register.0))),
                        RegisterRule::Register(other) => Some(Location::Register(RegisterNumber(other.0))),
                        RegisterRule::Expression(expression) => Some(match based(expression) {
                            Some((base, offset, false)) => Location::Memory(Anchor::Register(base), offset),
                            _ => computed(true),
                        }),
                        RegisterRule::ValExpression(_) => Some(computed(false)),
                        RegisterRule::Undefined | RegisterRule::Architectural => None,
                        // Whether AArch64 has signed the return address, which is in no register.
                        RegisterRule::Constant(_) => continue,
                    };
                    let save =
                        Save { register: RegisterNumber(register.0), during: during.clone(), location };
                    extend_saves(&mut unwinding.saves, save);
                }
                unwinding.cfa.push((during, rule));
            }
            Some(())
        })?;
        Some(unwinding)
    }

    /// The expression for a register, or else for the CFA, before an instruction.
    fn expression<S: UnwindSection<Slice<'s>>>(
        &self,
        (section, offset): (&S, usize),
        at: Address,
        register: Option<RegisterNumber>,
    ) -> Option<(Slice<'s>, gimli::Encoding)> {
        let fde = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let expression = CONTEXT.with_borrow_mut(|context| {
            let row = fde.unwind_info_for_address(section, &self.bases, context, at.0).ok()?;
            match (register.and_then(|register| row.register(gimli::Register(register.0))), row.cfa()) {
                (Some(RegisterRule::Expression(own) | RegisterRule::ValExpression(own)), _) => Some(own),
                (None, gimli::CfaRule::Expression(own)) if register.is_none() => Some(*own),
                _ => None,
            }
        })?;
        Some((expression.get(section).ok()?.0, fde.cie().encoding()))
    }

    fn description(&self, code: &Range<Address>) -> Option<&Description> {
        let before =
            &self.descriptions[..self.descriptions.partition_point(|each| each.code.start <= code.start)];
        let start = before.last()?.code.start;
        // Discarded functions all claim address 0, so there only the size tells.
        let rivals = before.iter().rev().take_while(|each| each.code.start == start);
        rivals
            .filter(|each| each.code.contains(&code.start) && (start.0 != 0 || each.code == *code))
            .min_by_key(|each| each.code.end.0.abs_diff(code.end.0))
    }
}

impl UnwindTables for Tables<'_> {
    fn ranges(&self) -> Vec<Range<Address>> {
        self.descriptions.iter().map(|each| each.code.clone()).collect()
    }

    fn evaluate(&self, at: Address, register: Option<RegisterNumber>, frame: &dyn FrameState) -> Option<u64> {
        let found = self.description(&(at..at.plus(1)))?;
        let expression = match found.in_debug_frame {
            true => self.expression((&self.debug, found.offset), at, register),
            false => self.expression((&self.loaded, found.offset), at, register),
        };
        in_unwind_table(expression?, frame)
    }

    fn describe(&self, code: &Range<Address>) -> Option<Unwinding> {
        let found = self.description(code)?;
        if found.in_debug_frame {
            self.run(&self.debug, found.offset)
        } else {
            self.run(&self.loaded, found.offset)
        }
    }
}

/// A section's name without the dot of ELF or the underscores of Mach-O.
fn bare_name<'n>(section: &'n Section) -> &'n str {
    section.name.trim_start_matches(['.', '_'])
}

fn list<'s, S: UnwindSection<Slice<'s>>>(
    section: &S,
    bases: &BaseAddresses,
    live: &LiveCode,
    in_debug_frame: bool,
) -> Vec<Description> {
    let mut common = HashMap::default();
    let describe = |entry| match entry {
        CieOrFde::Cie(cie) => {
            common.insert(cie.offset(), cie);
            None
        }
        CieOrFde::Fde(partial) => {
            let cie = |section: &S, bases: &BaseAddresses, offset: S::Offset| match common
                .get(&UnwindOffset::into(offset))
            {
                Some(cie) => Ok(cie.clone()),
                None => section.cie_from_offset(bases, offset),
            };
            let fde = partial.parse(cie).ok()?;
            let code = live.keep(gimli::Range { begin: fde.initial_address(), end: fde.end_address() })?;
            Some(Description { code, in_debug_frame, offset: fde.offset() })
        }
    };
    section.entries(bases).map_while(Result::ok).filter_map(describe).collect()
}

/// Adds a save, as more of the latest one of its register if it only continues that.
fn extend_saves(saves: &mut Vec<Save>, save: Save) {
    /// More registers than any function saves.
    const RECENT: usize = 64;
    match saves.iter_mut().rev().take(RECENT).find(|each| each.register == save.register) {
        Some(last) if (last.location, last.during.end) == (save.location, save.during.start) => {
            last.during.end = save.during.end;
        }
        _ => saves.push(save),
    }
}
