//! Statics and thread-locals at their run-time addresses.

use memlens_model::RunAddress;

use super::{Absence, File, Moment, Object, Storage};
use crate::ownership::Owner;
use crate::statics::{Static, flag_name};

/// More libraries than any process loads.
const MAX_LINK_MAPS: usize = 10_000;

impl<'a> Moment<'_, 'a> {
    /// The statics and thread-locals that the program's own sources declare, by section and address.
    pub fn statics(&self, thread: usize) -> Vec<(&'a Static<'a>, Object)> {
        let Some(file) = self.main_file() else { return Vec::new() };
        let is_listed = |each: &&Static| is_own(each) && !(self.program.is_generated)(&each.path());
        let own = file.own_statics.get_or_init(|| file.statics().all().iter().filter(is_listed).collect());
        own.iter().map(|&each| (each, self.static_object(file, each, thread))).collect()
    }

    /// A thread's copies of the program's own thread-locals.
    pub fn thread_locals(&self, thread: usize) -> Vec<Object> {
        let Some(file) = self.main_file() else { return Vec::new() };
        let sections =
            file.functions.code.binary.each_section().filter(|(_, section)| section.is_thread_local());
        let own = sections.flat_map(|(id, _)| file.statics().in_section(id)).filter(|each| is_own(each));
        own.map(|each| self.static_object(file, each, thread)).collect()
    }

    /// A static, or one thread's copy of a thread-local.
    pub(super) fn static_object(&self, file: &File, each: &Static, thread: usize) -> Object {
        let stored = self.stored_static(file, each, thread);
        let Some(size) = size_before_narrowing(file, each) else { return stored };
        let values = (0..2).map_while(|flag| each.widened(flag, size, self.snapshot.target.endian)).collect();
        let storage =
            stored.address().map_or(stored.storage.clone(), |address| Storage::Flag { address, values });
        Object {
            path: each.path().into_owned(),
            ty: each.ty.and_then(|ty| file.typed(ty)),
            size,
            storage,
            ..stored
        }
    }

    /// What memory holds of it, which for one that is narrowed is a flag.
    pub(super) fn stored_static(&self, file: &File, each: &Static, thread: usize) -> Object {
        let binary = file.functions.code.binary;
        let storage =
            match binary.thread_block().filter(|_| binary.section(each.extent.section).is_thread_local()) {
                Some(start) => self.thread_block(file, thread).map_or_else(Storage::Absent, |block| {
                    Storage::Memory(block.plus(each.extent.address.0.wrapping_sub(start.0)))
                }),
                None => Storage::Memory(file.module.at_run_time(each.extent.address)),
            };
        let (path, ty) = match size_before_narrowing(file, each) {
            Some(_) => (flag_name(&each.path()), None),
            None => (each.path().into_owned(), each.ty.and_then(|ty| file.typed(ty))),
        };
        Object { path, ty, count: None, size: each.extent.size, bits: None, is_text: false, storage }
    }

    /// Where a thread has a module's thread-locals.
    pub(super) fn thread_block(&self, file: &File, thread: usize) -> Result<RunAddress, Absence> {
        let pointer = self
            .snapshot
            .threads
            .get(thread)
            .and_then(|thread| thread.thread_pointer)
            .filter(|pointer| pointer.0 != 0)
            .ok_or(Absence::Unknown)?;
        if self.snapshot.modules.first().is_none_or(|program| program.range != file.module.range) {
            return self.library_block(file, pointer).unwrap_or(Err(Absence::Unknown));
        }
        Ok(pointer.moved(file.functions.code.binary.thread_block_distance().ok_or(Absence::Unknown)?))
    }

    /// Asks glibc's tables, as its `libthread_db` does: the loader's list gives a library's number, and the
    /// thread's vector has a block for each number.
    fn library_block(&self, file: &File, pointer: RunAddress) -> Option<Result<RunAddress, Absence>> {
        let word = self.word_size();
        let offset_of =
            |field: &str| self.number(self.exported(&format!("_thread_db_link_map_{field}"))?.plus(8), 4);
        let first = self.word(self.exported("_r_debug")?.plus(word));
        let mut maps =
            std::iter::successors(first, |map| self.word(map.plus(3 * word)).filter(|next| next.0 != 0))
                .take(MAX_LINK_MAPS);
        let map = maps.find(|map| self.word(*map) == Some(RunAddress(file.module.bias)))?;
        let is_x86 = self.program.machine.link_register.is_none();
        // 0 and -1 say that the block is not among those next to the thread pointer.
        if let distance @ 1..0xffff_ffff = self.word(map.plus(offset_of("l_tls_offset")?))?.0 {
            return Some(Ok(pointer.moved(if is_x86 { -(distance as i64) } else { distance as i64 })));
        }
        let (number, vector) = (
            self.word(map.plus(offset_of("l_tls_modid")?))?.0,
            self.word(pointer.plus(if is_x86 { word } else { 0 }))?,
        );
        let length = self.word(vector.moved(-2 * word as i64))?.0;
        let block =
            (number <= length).then(|| self.word(vector.plus(number.wrapping_mul(2 * word)))).flatten();
        Some(block.filter(|block| self.region_at(*block).is_some()).ok_or(Absence::NotAllocated))
    }

    /// The address of a symbol of the C library or the loader.
    fn exported(&self, name: &str) -> Option<RunAddress> {
        let is_system =
            |path: &str| ["/libc.", "/libc-", "/ld-", "/libpthread"].iter().any(|start| path.contains(start));
        let files = self
            .snapshot
            .modules
            .iter()
            .filter(|module| is_system(&module.path))
            .filter_map(|module| self.program.file(module));
        files.into_iter().find_map(|file| file.symbol_named(name))
    }
}

fn size_before_narrowing(file: &File, each: &Static) -> Option<u64> {
    each.size_before_narrowing(file.reader.types()?)
}

fn is_own(each: &Static) -> bool {
    // rustc describes each table of virtual functions as a variable.
    !each.is_literal()
        && !each.name.ends_with("{vtable}")
        && each.declared.as_ref().is_some_and(|line| Owner::of_file(&line.file) == Owner::Own)
}
