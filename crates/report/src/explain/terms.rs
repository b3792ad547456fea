//! Operands in words: what a register holds, and what lies at an address.

use memlens_analysis::flow::{Access, Node, Value};
use memlens_analysis::frame::{Content, Temporary};
use memlens_analysis::names::shorten_cpp;
use memlens_analysis::operands::{Fit, Operand, Place, Subject, Usage};
use memlens_isa::{Numbers, Register, Term};
use memlens_model::{Encoding, TypeId, TypeKind};

use super::{Explainer, Lesson, Site};
use crate::text::{count, cut, list};

/// A longer name of a function or a type is cut short.
const MAX_NAME: usize = 100;

/// Numbers that are further from zero are mostly addresses or patterns of bits, and are shown in hex.
const MAX_DECIMAL: u64 = 10_000_000;

pub(super) fn short(name: &str) -> String {
    cut(&shorten_cpp(name), MAX_NAME)
}

/// A number as a pattern of `size` bytes.
pub(super) fn mask(value: i64, size: u32) -> String {
    let bits = value as u64 & u64::MAX >> (64 - 8 * size.clamp(1, 8));
    if bits < 10 { bits.to_string() } else { format!("{bits:#x}") }
}

/// An operand with no word on what it holds.
pub(super) fn bare(term: &Term) -> String {
    match *term {
        Term::Register { ref name, .. } | Term::Text(ref name) => name.clone(),
        Term::Number { value, size } if value < -1 && size < 4 || value.unsigned_abs() > MAX_DECIMAL => {
            mask(value, size)
        }
        Term::Number { value, .. } => value.to_string(),
        Term::Memory { size: 1, ref address } => format!("the byte at {address}"),
        Term::Memory { size, ref address } => format!("the {} at {address}", count(size.into(), "byte")),
    }
}

fn place_name(place: &Place) -> Option<String> {
    let name = place.path.clone().or_else(|| Some(format!("the field {}", place.field.as_ref()?.text)))?;
    Some(match place.fit {
        Fit::Exact | Fit::Elements(1) => name,
        Fit::Bits => format!("the bits around {name}"),
        Fit::Part(_) | Fit::OneOf(_) => format!("part of {name}"),
        Fit::Several if let [other] = &place.others[..] => format!("{name} and {other}"),
        Fit::Wider | Fit::Several => format!("{name} and what follows it"),
        Fit::Elements(number) => format!("{number} elements from {name} on"),
    })
}

impl Explainer<'_, '_> {
    /// An operand that is read: `eax (k)`, `k (the 4 bytes at rbp-4)`.
    pub(super) fn input(&self, site: &Site, term: &Term) -> String {
        match self.content(site.index, term) {
            Some(content) => format!("{} ({content})", bare(term)),
            None => self.output(site, term),
        }
    }

    /// An operand that is written, whose old content does not matter.
    pub(super) fn output(&self, site: &Site, term: &Term) -> String {
        let Term::Memory { .. } = term else { return bare(term) };
        let name = self.memory_name(site).map(|name| {
            // Alone in a sentence, `a` or `into` would read as a word of it.
            let is_word = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
            if is_word { format!("the variable {name}") } else { name }
        });
        if self.is_relocated(site.index) {
            return name.unwrap_or_else(|| "a place that the linker will fix".into());
        }
        let mut place = bare(term);
        if self.is_in_red_zone(site) {
            self.teach(Lesson::RedZone);
            place += ", in the red zone";
        }
        name.map_or_else(|| place.clone(), |name| format!("{name} ({place})"))
    }

    /// An operand by the shortest name that it has.
    pub(super) fn brief(&self, site: &Site, term: &Term) -> String {
        let name = match term {
            Term::Memory { .. } if self.is_relocated(site.index) => return self.output(site, term),
            Term::Memory { .. } => {
                site.operands.first().and_then(exact_type).and_then(|_| self.memory_name(site))
            }
            _ => self.content(site.index, term),
        };
        name.unwrap_or_else(|| bare(term))
    }

    pub(super) fn value(&self, index: usize, term: &Term) -> Option<Value> {
        self.namer.register_before(index, term.register()?)
    }

    /// What the source calls the value in a register.
    fn content(&self, index: usize, term: &Term) -> Option<String> {
        let &Term::Register { register, size, .. } = term else { return None };
        if let Some(holder) = self.namer.holder(register, index) {
            // RISC-V has one name for a register, however much of it is meant.
            let fits = holder.size <= size || self.machine.vector.contains(register);
            return fits.then_some(holder.path);
        }
        let value = self.value(index, term).filter(|_| self.machine.general.contains(register))?;
        let is_frame =
            register == self.machine.stack_pointer || register == self.namer.frame_facts().base.register;
        if is_frame || value.as_number().is_some() {
            return None;
        }
        if let Some(call) = self.returned_by(value) {
            return Some(format!("the result of {}", self.callee_name(call)?));
        }
        let maker = (self.flow.block_around(index).start..index)
            .next_back()
            .filter(|&each| self.flow.results(each).contains(&(register, value)));
        // Of the objects that start at one address, name the one that the instruction above named.
        if let Some(name) = maker.and_then(|each| self.pointee(&self.site(each))) {
            return Some(format!("the address of {name}"));
        }
        let load = self.loaded_place(value).filter(|(_, loaded)| *loaded <= size);
        self.namer.spell(value, None, load.map_or(size, |(_, loaded)| loaded), index)
    }

    /// The call whose first result a value is.
    fn returned_by(&self, value: Value) -> Option<usize> {
        let Node::Returned { call, register } = self.flow.values().sole_node(value)? else { return None };
        let is_kept =
            self.namer.result_type(call).is_some_and(|ty| self.result_register(ty) != Some(register));
        (self.machine.results.first() == Some(&register) && !is_kept).then_some(call)
    }

    fn memory_name(&self, site: &Site) -> Option<String> {
        let accessed = site.operands.iter().filter(|operand| operand.usage != Usage::Address);
        let mut names: Vec<_> =
            accessed.map(|operand| self.subject(&operand.subject)).collect::<Option<_>>()?;

        names.dedup();
        // x86 pushes and calls through memory, with a second access of its own.
        names.truncate(if self.is_x86() { 1 } else { names.len() });
        (!names.is_empty()).then(|| list(&names, "and"))
    }

    fn subject(&self, subject: &Subject) -> Option<String> {
        Some(match subject {
            Subject::Place(place) => place_name(place)?,
            Subject::Slot(Content::Temporary(Temporary::Incoming)) => "an incoming argument".into(),
            Subject::Slot(Content::Temporary(_)) => "a temporary".into(),
            Subject::Slot(Content::Canary(_)) => "the canary".into(),
            Subject::Guard => "the stack protector's secret".into(),
            Subject::Constant(text) => match text.as_str() {
                "jump table" | "table of constants" => format!("a part of the {text}"),
                "literal" => "the literal".into(),
                _ if text.starts_with("the address ") => text.clone(),
                _ => format!("the constant {text}"),
            },
            Subject::Got(Some(symbol)) => {
                self.teach(Lesson::Got);
                format!("the {} slot of {}", crate::asm::address_table(self.namer), short(symbol))
            }
            _ => return None,
        })
    }

    /// What the address that an instruction works out points at.
    pub(super) fn pointee(&self, site: &Site) -> Option<String> {
        match &site.operands.iter().find(|operand| operand.usage == Usage::Address)?.subject {
            Subject::Place(place) if place.fit == Fit::Exact => place_name(place),
            Subject::Place(Place { fit: Fit::Part(offset), path: Some(path), .. }) => {
                Some(format!("byte {offset} of {path}"))
            }
            Subject::Constant(text) => Some(text.clone()),
            Subject::Code(name) => Some(format!("the function {}", short(name))),
            _ => None,
        }
    }

    fn is_in_red_zone(&self, site: &Site) -> bool {
        let is_below = |operand: &Operand| {
            let (place, top) =
                (self.flow.values().stack_address(operand.address)?, self.flow.stack_pointer(site.index)?);
            Some(place.base == top.base && place < top)
        };
        self.namer.frame_facts().red_zone > 0 && site.operands.first().and_then(is_below) == Some(true)
    }

    /// The type and the size of the variable that a value was loaded from.
    fn loaded_place(&self, value: Value) -> Option<(TypeId, u32)> {
        let values = self.flow.values();
        let Node::Load(load) = values.sole_node(values.unextended(value))? else { return None };
        let operands = self.namer.operands(load.instruction);
        Some((exact_type(operands.iter().find(|operand| operand.address == load.address)?)?, load.size))
    }

    /// `, since k is of type int`, for the first operand with a type that is read as such numbers.
    pub(super) fn reason(&self, site: &Site, terms: &[&Term], numbers: Numbers) -> String {
        let of_term = |term: &&Term| {
            let (types, name) =
                (self.namer.types()?, Some(self.brief(site, term)).filter(|name| *name != bare(term))?);
            let ty = match **term {
                Term::Register { register, .. } => {
                    (self.namer.holder(register, site.index).map(|holder| holder.ty))
                        .or_else(|| Some(self.loaded_place(self.value(site.index, term)?)?.0))?
                }
                _ => exact_type(site.operands.first()?)?,
            };
            let size = u32::try_from(types.size(ty)?).ok()?;
            let own = match types.peel(ty).1.kind {
                TypeKind::Scalar(Encoding::Signed | Encoding::SignedChar) => Numbers::Signed,
                TypeKind::Scalar(Encoding::Unsigned | Encoding::UnsignedChar) => Numbers::Unsigned,
                TypeKind::Scalar(Encoding::Float) => Numbers::Floats(size),
                _ => return None,
            };
            (own == numbers).then(|| format!(", since {name} is of type {}", short(&types.spell(ty))))
        };
        terms.iter().find_map(of_term).unwrap_or_default()
    }

    /// Whether the linker will fill in a number of an instruction, other than the address of its memory.
    pub(super) fn is_unsettled(&self, index: usize) -> bool {
        let values = self.flow.values();
        let is_fixed = |access: &Access| {
            values.stack_origin(access.address).is_none()
                && (!self.is_x86()
                    || access.operand.base.is_none_or(|base| base == Register::IMAGE)
                    || access.stored.is_none())
        };
        self.is_relocated(index) && !self.flow.accesses(index).iter().any(is_fixed)
    }

    /// In an object, the fields that the linker fills in hold nothing yet.
    pub(super) fn is_relocated(&self, index: usize) -> bool {
        let (code, instruction) = (self.namer.code(), self.flow.instructions()[index]);
        !code.binary.kind.is_linked() && !code.relocations(instruction.address..instruction.end()).is_empty()
    }
}

fn exact_type(operand: &Operand) -> Option<TypeId> {
    if let Subject::Place(Place { fit: Fit::Exact, ty, .. }) = operand.subject { Some(ty) } else { None }
}
