//! WebAssembly modules and objects, as far as their linear memory goes.
//!
//! Code is not in that memory, and has no address there, so it is not a section here.

mod container;
mod memory;
mod object;
mod start;

use std::collections::HashMap;

use memlens_model::{Arch, Section, Target};
use wasmparser::{
    BinaryReader, ConstExpr, Data, Encoding, ExternalKind, FunctionBody, KnownCustom, Name, Operator, Parser,
    Payload, TypeRef,
};

use crate::{Cause, Store, limits};

/// A module's or an object's sections.
pub(crate) struct Wasm<'s> {
    target: Target,
    /// Its custom sections, each with its index among all.
    customs: Vec<(u32, &'s str, &'s [u8])>,
    sections: Vec<Section<'s>>,
    /// Present in an object.
    linking: Option<object::Linking<'s>>,
    is_library: bool,
    /// The global that holds the address of the thread-local block, if there is such a block.
    pub(crate) thread_base: Option<u32>,
}

/// What one pass over the file collects.
#[derive(Default)]
struct Parts<'s> {
    is_wide: bool,
    memory_size: u64,
    /// The first value of each global, if it is a constant.
    globals: Vec<Option<u64>>,
    global_names: HashMap<&'s str, u32>,
    segments: Vec<Data<'s>>,
    segment_names: HashMap<u32, &'s str>,
    /// The index of the data section, and where its contents start in the file.
    data_section: (u32, u64),
    start_function: Option<u32>,
    start_body: Option<FunctionBody<'s>>,
    function_count: u32,
    /// How much memory a library asks for.
    library_size: Option<u64>,
    linking: Option<wasmparser::LinkingSectionReader<'s>>,
    relocations: Vec<wasmparser::RelocSectionReader<'s>>,
    customs: Vec<(u32, &'s str, &'s [u8])>,
}

impl<'s> Wasm<'s> {
    pub(crate) fn recognises(data: &[u8]) -> bool {
        data.starts_with(b"\0asm")
    }

    pub(crate) fn parse(store: &'s Store, data: &'s [u8]) -> Result<Self, Cause> {
        let (mut parts, mut index) = (Parts::default(), 0);
        for payload in Parser::new(0).parse_all(data) {
            let payload = payload?;
            let is_section = payload.as_section().is_some();
            limits::SECTIONS.check(index)?;
            parts.add(payload, index)?;
            index += u32::from(is_section);
        }
        let (sections, linking) = match &parts.linking {
            Some(reader) => {
                object::lay_out(&parts, reader).map(|(sections, linking)| (sections, Some(linking)))?
            }
            None => (memory::sections(store, &parts)?, None),
        };
        let has_threads = sections.iter().any(Section::is_thread_local);
        Ok(Self {
            target: Target::new(Arch::Wasm, if parts.is_wide { 8 } else { 4 }),
            thread_base: parts.global_names.get("__tls_base").copied().filter(|_| has_threads),
            is_library: parts.library_size.is_some(),
            customs: parts.customs,
            sections,
            linking,
        })
    }

    fn custom(&self, name: &str) -> Option<(u32, &'s [u8])> {
        self.customs.iter().find(|(_, own, _)| *own == name).map(|&(index, _, bytes)| (index, bytes))
    }

    /// A custom section that holds a length, and that many bytes.
    fn counted(&self, name: &str) -> Option<&'s [u8]> {
        let mut reader = BinaryReader::new(self.custom(name)?.1, 0);
        let length = reader.read_var_u32().ok()?;
        reader.read_bytes(length as usize).ok()
    }
}

impl<'s> Parts<'s> {
    fn add(&mut self, payload: Payload<'s>, index: u32) -> Result<(), Cause> {
        match payload {
            Payload::Version { encoding: Encoding::Component, .. } => {
                return Err(Cause::Unsupported(
                    "this is a WebAssembly component; give a core module that it was made from",
                ));
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import?;
                    match import.ty {
                        TypeRef::Func(_) | TypeRef::FuncExact(_) => self.function_count += 1,
                        TypeRef::Memory(memory) => self.set_memory(memory),
                        TypeRef::Global(_) => {
                            self.global_names.insert(import.name, self.globals.len() as u32);
                            self.globals.push(None);
                        }
                        _ => {}
                    }
                }
            }
            Payload::MemorySection(memories) if let Some(first) = memories.clone().into_iter().next() => {
                self.set_memory(first?);
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    self.globals.push(constant(&global?.init_expr));
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    self.global_names
                        .extend((export.kind == ExternalKind::Global).then_some((export.name, export.index)));
                }
            }
            Payload::StartSection { func, .. } => self.start_function = Some(func),
            Payload::CodeSectionEntry(body) => {
                if self.start_function == Some(self.function_count) {
                    self.start_body = Some(body);
                }
                self.function_count += 1;
            }
            Payload::DataSection(segments) => {
                limits::SECTIONS.check(segments.count())?;
                self.data_section = (index, segments.range().start);
                self.segments = segments.into_iter().collect::<Result<_, _>>()?;
            }
            Payload::CustomSection(section) => {
                self.customs.push((index, section.name(), section.data()));
                self.add_custom(section.as_known());
            }
            _ => {}
        }
        Ok(())
    }

    /// Damage in a custom section leaves the module valid, so it only leaves things unnamed here.
    fn add_custom(&mut self, section: KnownCustom<'s>) {
        match section {
            KnownCustom::Linking(reader) => self.linking = Some(reader),
            KnownCustom::Reloc(reader) => self.relocations.push(reader),
            KnownCustom::Dylink0(mut parts) => {
                if let Some(Ok(wasmparser::Dylink0Subsection::MemInfo(memory))) = parts.next() {
                    self.library_size = Some(memory.memory_size.into());
                }
            }
            KnownCustom::Name(lists) => {
                for list in lists.map_while(Result::ok) {
                    match list {
                        Name::Global(names) => {
                            self.global_names
                                .extend(names.map_while(Result::ok).map(|each| (each.name, each.index)));
                        }
                        Name::Data(names) => {
                            self.segment_names
                                .extend(names.map_while(Result::ok).map(|each| (each.index, each.name)));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    fn set_memory(&mut self, memory: wasmparser::MemoryType) {
        const PAGE: u64 = 0x10000;
        (self.is_wide, self.memory_size) = (memory.memory64, memory.initial.saturating_mul(PAGE));
    }

    fn global(&self, name: &str) -> Option<u64> {
        *self.globals.get(*self.global_names.get(name)? as usize)?
    }
}

fn constant(expression: &ConstExpr) -> Option<u64> {
    pushed_constant(&expression.get_operators_reader().read().ok()?)
}

fn pushed_constant(operator: &Operator) -> Option<u64> {
    match *operator {
        Operator::I32Const { value } => Some(value.cast_unsigned().into()),
        Operator::I64Const { value } => Some(value.cast_unsigned()),
        _ => None,
    }
}

impl From<wasmparser::BinaryReaderError> for Cause {
    fn from(error: wasmparser::BinaryReaderError) -> Self {
        Self::Damaged(format!("{} at {:#x}", error.message(), error.offset()))
    }
}
