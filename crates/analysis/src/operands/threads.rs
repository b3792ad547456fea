//! Thread-locals, however the code finds them, and variables of other files, which it finds in the GOT.

use memlens_isa::Register;
use memlens_model::{Address, Arch, Name, Platform, StaticPlace, ThreadTarget, TypeId, Wanted};

use super::linear::Linear;
use super::locate::{Origin, Route, indexed};
use super::members::{Descent, Hit, Want};
use super::{Fit, Namer};
use crate::flow::{Atom, Load, Node, Value};
use crate::functions;
use crate::statics::from_symbol;

impl<'a> Namer<'_, 'a> {
    /// The thread-local at an address that the instruction `accessed` has used.
    pub(super) fn in_thread(&self, sum: &Linear, want: Want, accessed: usize) -> Option<Route<'a>> {
        let values = self.flow.values();
        let pointer = sum.bases().find(|atom| self.is_thread_pointer(*atom));
        let rest = pointer.map_or_else(|| Some(sum.clone()), |pointer| sum.beyond(values, pointer.into()))?;
        let slot = rest.bases().find_map(|atom| Some((atom, self.thread_target(atom, pointer.is_some())?)));
        let (target, rest) = match slot {
            Some((atom, target)) => (target, rest.beyond(values, atom.into())?),
            None if pointer.is_none() => return None,
            None if self.code().binary.kind.is_linked() || self.has_thread_offsets() => {
                (ThreadTarget::Own(self.globals.threads.block?.wrapping_neg() as u64), rest)
            }
            None => {
                let relocated = |instruction| self.relocated(instruction, Wanted::ThreadOffset);
                (relocated(accessed).or_else(|| relocated(self.base_setter(accessed)?))?, rest)
            }
        };
        match target {
            ThreadTarget::Import(symbol) => self.in_symbol(&symbol, None, &rest, want),
            ThreadTarget::Own(start) => {
                let offset = Linear { constant: rest.constant.wrapping_add_unsigned(start), ..rest };
                indexed(&offset, &|| None, |origin, offset| {
                    self.in_thread_block(origin.try_into().ok()?, offset, want)
                })
            }
        }
    }

    /// The instruction that has just set the base register of an x86 object's access. Unoptimised clang adds a
    /// thread-local's offset there.
    fn base_setter(&self, accessed: usize) -> Option<usize> {
        /// How many instructions may come between.
        const MAX_DISTANCE: usize = 16;
        let [access] = self.flow.accesses(accessed) else { return None };
        let base = access.operand.base.filter(|_| self.is_x86_object())?;
        let sets = |at: &usize| self.flow.results(*at).iter().any(|(set, _)| *set == base);
        let earlier = (self.flow.block_around(accessed).start..accessed).rev().take(MAX_DISTANCE);
        let setter = earlier.take_while(|&at| self.call_at(at).is_none()).find(sets)?;
        // With its offset still missing, i386's `lea eax, [eax]` reads as padding.
        let is_blank = self.flow.operations(setter + 1).is_empty();
        if is_blank { Some(setter + 1) } else { self.flow.accesses(setter).is_empty().then_some(setter) }
    }

    /// Whether an object's offsets have been filled in, as on Windows they are unless one is another file's.
    fn has_thread_offsets(&self) -> bool {
        let mut relocations =
            self.function.heading.ranges.iter().flat_map(|range| self.code().relocations(range.clone()));
        self.code().binary.target.platform == Platform::Windows
            && relocations.all(|each| each.wants != Wanted::ThreadOffset || each.defined.is_some())
    }

    /// On Windows the file's own block serves as that: it is an entry of a list in the thread's environment.
    fn is_thread_pointer(&self, atom: Atom) -> bool {
        let (values, target) = (self.flow.values(), self.code().binary.target);
        if target.platform != Platform::Windows {
            return values.node(atom) == Node::ThreadPointer;
        }
        let source = |atom| {
            if let Node::Load(load) = values.node(atom) { Some(values.resolved(load.address)) } else { None }
        };
        let is_environment = |atom| match values.node(atom) {
            Node::Entry(register) => {
                target.arch == Arch::Aarch64 && self.flow.machine().dwarf_number(register) == Some(18)
            }
            node => node == Node::SystemBase,
        };
        let is_list = |place: Value| {
            // On i386 the offset is the value of a symbol.
            let is_named = || {
                self.code()
                    .name(values.to_address(place.constant))
                    .is_some_and(|named| named.symbol == "_tls_array")
            };
            (place.constant == 11 * i64::from(target.pointer_size) || is_named())
                && values.terms(place).any(|(atom, _)| is_environment(atom))
        };
        source(atom)
            .is_some_and(|entry| values.terms(entry).any(|(list, _)| source(list).is_some_and(is_list)))
    }

    /// The thread-local whose distance from the thread pointer, or whose address, an atom is.
    fn thread_target(&self, atom: Atom, has_pointer: bool) -> Option<ThreadTarget<'a>> {
        let (values, machine) = (self.flow.values(), self.flow.machine());
        match values.node(atom) {
            Node::Load(load) if has_pointer => self.loaded_from_slot(&load),
            Node::Returned { call, register } if self.code().binary.target.platform == Platform::Apple => {
                self.apple_descriptor(call).filter(|_| machine.results.first() == Some(&register))
            }
            // Descriptors, and i386's `___tls_get_addr`, take the slot in the register of the result.
            Node::Returned { call, register }
                if self.has_thread_slots() && machine.results.first() == Some(&register) =>
            {
                let is_for_tls = has_pointer || self.called(call)?.symbol.ends_with("tls_get_addr");
                let carrier: Register =
                    if has_pointer { register } else { *machine.arguments.first().unwrap_or(&register) };
                self.thread_slot(self.register_before(call, carrier).filter(|_| is_for_tls)?)
            }
            _ => None,
        }
    }

    /// Whether any slot may lead to a thread-local.
    fn has_thread_slots(&self) -> bool {
        !self.globals.threads.slots.is_empty() || self.is_x86_object()
    }

    fn is_x86_object(&self) -> bool {
        let binary = self.code().binary;
        !binary.kind.is_linked()
            && binary.target.platform == Platform::Standard
            && matches!(binary.target.arch, Arch::X86_64 | Arch::I386)
    }

    /// The thread-local that the slot at an address leads to.
    fn thread_slot(&self, address: Value) -> Option<ThreadTarget<'a>> {
        let (slots, address) = (&self.globals.threads.slots, self.flow.values().address(address)?);
        if self.is_x86_object() {
            return self.relocated_slot(address);
        }
        let found = slots.binary_search_by_key(&address, |(slot, _)| *slot).ok()?;
        Some(slots[found].1.clone())
    }

    /// The same in an x86 object, where one relocated instruction works out the slot's whole address.
    fn relocated_slot(&self, slot: Address) -> Option<ThreadTarget<'a>> {
        let relocations =
            self.function.heading.ranges.iter().flat_map(|range| self.code().relocations(range.clone()));
        relocations.filter(|each| matches!(each.wants, Wanted::ThreadSlot | Wanted::BlockSlot)).find_map(
            |each| {
                let index = self
                    .flow
                    .instructions()
                    .iter()
                    .position(|own| (own.address..own.end()).contains(&each.address))?;
                self.flow
                    .results(index)
                    .iter()
                    .find(|(_, value)| self.flow.values().address(*value) == Some(slot))?;
                match each.wants == Wanted::BlockSlot || each.symbol == "_TLS_MODULE_BASE_" {
                    true => Some(ThreadTarget::Own(0)),
                    false => self.relocated(index, Wanted::ThreadSlot),
                }
            },
        )
    }

    fn loaded_from_slot(&self, load: &Load) -> Option<ThreadTarget<'a>> {
        self.thread_slot(load.address).or_else(|| self.relocated(load.instruction, Wanted::ThreadSlot))
    }

    /// The thread-local whose address a call returns on Apple's systems. The callee is the first word of a
    /// descriptor, which is either in this file or found through a slot.
    fn apple_descriptor(&self, call: usize) -> Option<ThreadTarget<'a>> {
        let values = self.flow.values();
        let Node::Load(callee) = values.sole_node(self.call_at(call)?.target)? else { return None };
        match values.sole_node(callee.address) {
            Some(Node::Load(descriptor)) => self.loaded_from_slot(&descriptor),
            _ => self.thread_slot(callee.address),
        }
    }

    /// Whether a call is through a thread-local's descriptor, and so changes no register but the result's.
    pub(super) fn is_descriptor_call(&self, call: usize) -> bool {
        if self.code().binary.target.platform == Platform::Apple {
            return self.apple_descriptor(call).is_some();
        }
        let slot = || match self.flow.values().sole_node(self.call_at(call)?.target)? {
            Node::Load(load) => self.thread_slot(load.address),
            _ => None,
        };
        self.has_thread_slots() && slot().is_some()
    }

    /// The thread-local that an object's relocation of an instruction is for.
    fn relocated(&self, instruction: usize, wanted: Wanted) -> Option<ThreadTarget<'a>> {
        let (code, instruction) = (self.code(), &self.flow.instructions()[instruction]);
        let relocation = code
            .relocations(instruction.address..instruction.end())
            .iter()
            .find(|each| each.wants == wanted)?;
        let Some(defined) = relocation.defined else {
            return Some(ThreadTarget::Import(relocation.symbol.clone()));
        };
        let addend = relocation.addend.filter(|_| wanted == Wanted::ThreadOffset).unwrap_or(0);
        Some(ThreadTarget::Own(defined.offset_from(code.binary.thread_block()?)?.wrapping_add_signed(addend)))
    }

    fn in_thread_block(&self, origin: u64, offset: &Linear, want: Want) -> Option<Route<'a>> {
        let symbols = &self.globals.threads.symbols;
        let symbol = symbols[..symbols.partition_point(|(bytes, _)| bytes.start <= origin)]
            .last()
            .filter(|(bytes, _)| bytes.contains(&origin));
        let (place, own) = (StaticPlace::ThreadLocal(origin), self.unit_statics());
        let is_declared = symbol.is_some_and(|(_, name)| own.declared.contains_key(name));
        // `strip -x` takes the symbols of all of a Mach-O file's thread-locals, and on Windows they are in the PDB.
        let is_variable = symbol.is_some() || self.code().binary.target.platform != Platform::Standard;
        let elsewhere =
            || (!is_declared && is_variable).then(|| self.typed_at(self.globals.all(), place, None))?;
        let by_name = || {
            symbol.filter(|_| !is_declared).and_then(|_| {
                self.typed_at(self.globals.unplaced(self.code().binary.target.arch), place, None)
            })
        };
        let Some((typed, types)) =
            self.typed_at(&own.defined, place, None).or_else(elsewhere).or_else(by_name).zip(self.types())
        else {
            let (bytes, name) = symbol?;
            let offset = Linear { constant: (origin - bytes.start) as i64, ..offset.clone() };
            return self.in_symbol(name, Some(StaticPlace::ThreadLocal(bytes.start)), &offset, want);
        };
        let StaticPlace::ThreadLocal(start) = typed.place else { return None };
        let offset = Linear { constant: (origin - start) as i64, ..offset.clone() };
        let hit = Descent::new(types).within(typed.ty, &offset, want, true)?;
        Some(Route::new(Origin::of_static(typed.name, Some(typed.place)), typed.ty, hit))
    }

    /// The variable of another file whose address a load gets from the GOT.
    pub(super) fn through_got(&self, load: &Load, rest: &Linear, want: Want) -> Option<Route<'a>> {
        let named = self.code().name(self.flow.values().address(load.address)?)?;
        (named.route == functions::Route::Slot && named.offset == 0)
            .then(|| self.in_symbol(named.symbol, None, rest, want))?
    }

    /// The way into a static that only its symbol leads to.
    fn in_symbol(
        &self,
        symbol: &str,
        place: Option<StaticPlace>,
        offset: &Linear,
        want: Want,
    ) -> Option<Route<'a>> {
        let declared = self.unit_statics().declared.get(symbol).copied().zip(self.types());
        let (ty, hit) = match declared {
            Some((ty, types)) => (ty, Descent::new(types).within(ty, offset, want, true)?),
            None if matches!(want, Want::Start(_)) || !offset.terms.is_empty() => return None,
            None => {
                let start = u64::try_from(offset.constant).ok()?;
                (
                    TypeId::UNKNOWN,
                    Hit::at(TypeId::UNKNOWN, if start == 0 { Fit::Exact } else { Fit::Part(start) }),
                )
            }
        };
        Some(Route::new(Origin::of_static(from_symbol(&Name::Owned(symbol.to_owned())).1, place), ty, hit))
    }
}
