//! The members' sections, symbols and relocations at the addresses that the archive gives them.
//!
//! A reference to a symbol that another member defines leads to the first such definition.

use std::collections::HashMap;
use std::sync::Arc;

use memlens_model::{
    Address, Binary, BinaryKind, Fixup, FixupValue, Mark, Name, Platform, Relocation, SectionId, Symbol,
    Target, ThreadLinks, ThreadTarget, Wanted,
};

use super::{Archive, Member};
use crate::container::Container;
use crate::placement::OBJECT_BASE;
use crate::{Cause, Error, Image, Store};

/// The global symbols, by whether they are thread-local and by name.
type Definitions<'s> = HashMap<(bool, Name<'s>), Address>;

impl<'s> Archive<'s> {
    /// Calls `visit` with each member that has addresses, and the distance that they move.
    fn each(&self, mut visit: impl FnMut(&Member<'s>, u64) -> Result<(), Cause>) -> Result<(), Cause> {
        self.members.usable.iter().try_for_each(|member| {
            let Some(start) = member.moves.address(Address(OBJECT_BASE)) else { return Ok(()) };
            visit(member, start.0 - OBJECT_BASE)
                .map_err(|cause| Cause::Member(Box::new(Error { path: (*member.name).into(), cause })))
        })
    }

    fn definitions(&self) -> Result<Definitions<'s>, Cause> {
        let binary = self.binary()?;
        let global = self.symbols(&binary, None)?.into_iter().filter(|symbol| symbol.global).rev();
        Ok(global
            .map(|each| ((binary.section(each.section).is_thread_local(), each.name), each.address))
            .collect())
    }
}

impl<'s> Container<'s> for Archive<'s> {
    fn target(&self) -> Target {
        self.target
    }

    fn is_object(&self) -> bool {
        true
    }

    fn has_section(&self, name: &str) -> bool {
        self.members.usable.iter().any(|member| member.image.has_section(name))
    }

    /// Debug info is read member by member.
    fn debug_section(&self, _: &'s Store, _: &str) -> Result<&'s [u8], Cause> {
        Ok(&[])
    }

    fn binary(&self) -> Result<Binary<'s>, Cause> {
        let mut sections = Vec::new();
        self.each(|member, distance| {
            for mut section in member.image.container().binary()?.sections {
                section.address = section.address.plus(distance);
                section.member = Some(Arc::clone(&member.name));
                sections.push(section);
            }
            Ok(())
        })?;
        Ok(Binary::of_sections(BinaryKind::Object, self.target, sections))
    }

    fn symbols(&self, _: &Binary, _: Option<&Image<'s>>) -> Result<Vec<Symbol<'s>>, Cause> {
        let (mut symbols, mut sections_before) = (Vec::new(), 0);
        self.each(|member, distance| {
            let file = member.image.container();
            let binary = file.binary()?;
            symbols.extend(file.symbols(&binary, None)?.into_iter().map(|symbol| Symbol {
                address: symbol.address.plus(distance),
                section: SectionId(symbol.section.0 + sections_before),
                ..symbol
            }));
            sections_before += binary.sections.len() as u32;
            Ok(())
        })?;
        Ok(symbols)
    }

    fn fixups(&self) -> Result<Vec<Fixup<'s>>, Cause> {
        let (mut fixups, definitions) = (Vec::new(), self.definitions()?);
        self.each(|member, distance| {
            for Fixup { address, size, value } in member.image.container().fixups()? {
                let value = match value {
                    FixupValue::Address(own) => FixupValue::Address(member.moves.address(own).unwrap_or(own)),
                    FixupValue::Import(name, addend)
                        if let Some(found) = definitions.get(&(false, name.clone())) =>
                    {
                        FixupValue::Address(found.plus(addend.cast_unsigned()))
                    }
                    other => other,
                };
                fixups.push(Fixup { address: address.plus(distance), size, value });
            }
            Ok(())
        })?;
        Ok(fixups)
    }

    fn marks(&self, marks: &mut Vec<(Address, Mark)>) -> Result<(), Cause> {
        self.each(|member, distance| {
            let first = marks.len();
            member.image.container().marks(marks)?;
            marks[first..].iter_mut().for_each(|(address, _)| *address = address.plus(distance));
            Ok(())
        })
    }

    fn code_relocations(&self) -> Result<Vec<Relocation<'s>>, Cause> {
        let (mut relocations, definitions) = (Vec::new(), self.definitions()?);
        self.each(|member, distance| {
            relocations.extend(member.image.container().code_relocations()?.into_iter().map(|each| {
                let per_thread = matches!(
                    each.wants,
                    Wanted::ThreadOffset | Wanted::ThreadSlot | Wanted::BlockSlot | Wanted::BlockOffset
                );
                let defined = match each.defined {
                    Some(own) => Some(member.moves.address(own).unwrap_or(own)),
                    None => definitions.get(&(per_thread, each.symbol.clone())).copied(),
                };
                Relocation { address: each.address.plus(distance), defined, ..each }
            }));
            Ok(())
        })?;
        Ok(relocations)
    }

    fn thread_links(&self, binary: &Binary) -> Result<ThreadLinks<'s>, Cause> {
        let mut links = ThreadLinks::default();
        let Some(block) = binary.thread_block() else { return Ok(links) };
        self.each(|member, distance| {
            let file = member.image.container();
            let binary = file.binary()?;
            let Some(own_block) = binary.thread_block() else { return Ok(()) };
            let moved = |offset: u64| own_block.plus(distance).plus(offset).0.wrapping_sub(block.0);
            let own = file.thread_links(&binary)?;
            links.block = links.block.or(own.block.filter(|_| self.target.platform == Platform::Windows));
            links.slots.extend(own.slots.into_iter().map(|(slot, target)| match target {
                ThreadTarget::Own(offset) => (slot.plus(distance), ThreadTarget::Own(moved(offset))),
                import => (slot.plus(distance), import),
            }));
            let symbols = own.symbols.into_iter();
            links.symbols.extend(symbols.map(|(bytes, name)| (moved(bytes.start)..moved(bytes.end), name)));
            Ok(())
        })?;
        Ok(links)
    }
}
