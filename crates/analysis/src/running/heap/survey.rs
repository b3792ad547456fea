//! The types of heap blocks, inferred from the pointers that reach them.
//!
//! A breadth-first walk from the variables and statics follows each pointer by its type. Each block keeps the
//! type that explains it best, and the first path to it, which is the shortest. A block that two
//! unrelated types explain equally well has none.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use memlens_model::{Block, RunAddress};

use crate::layout::Role;
use crate::running::{Holder, Moment, Object, Pointer, Ranges, Typed, Variable};
use crate::value::{HandleKind, is_character};

/// How many parts of objects one survey looks at, of which a quarter may be in one object, and how many frames.
const MAX_PARTS: usize = 400_000;
const MAX_FRAMES: usize = 100_000;

/// How many it looks at if the types are known, and it only finds the paths to the nearest blocks.
const MAX_PARTS_FOR_PATHS: usize = 8_000;
const PARTS_PER_PATH: usize = 16;

/// A longer path says less than a block's number does.
const MAX_PATH: usize = 48;

/// What a block is taken to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockType {
    /// The type of the object, or of each element.
    pub ty: Typed,
    /// How many bytes come first, such as the counts of an `Rc`.
    pub offset: u64,
    /// Whether it holds as many as fit.
    pub is_array: bool,
    /// Whether those are the bytes of a string.
    pub is_text: bool,
}

/// What a whole run tells of blocks: types that do not depend on the moment, and which pointers are older.
pub trait BlockTypes {
    /// The type of one of a moment's blocks.
    fn of(&self, moment: &Moment, block: &Block) -> Option<BlockType>;

    /// Whether some bytes have stayed as they are since before a block was allocated.
    fn predate(&self, bytes: Range<RunAddress>, block: &Block) -> bool;

    /// The block that was in the place of a recent one when own code last set the pointer in some bytes.
    fn former(&self, pointer: Range<RunAddress>, block: &Block) -> Option<Block>;
}

/// What the pointers say at one moment.
#[derive(Default)]
pub(in crate::running) struct Survey {
    /// With how well each explains its block.
    types: HashMap<usize, (Merit, BlockType)>,
    paths: HashMap<usize, (Typed, String)>,
    /// How many blocks were reached before each.
    order: HashMap<usize, usize>,
    /// For a vector's or a string's block, the longest handle that owns it: one that was moved from keeps an old length.
    owners: HashMap<usize, Pointer>,
    /// How many parts of objects it looked at.
    parts: usize,
    /// The variables that it started from and the bytes that it read, if a later moment may inherit it.
    grounds: Option<(Vec<Object>, Ranges)>,
}

impl Survey {
    /// Whether it would come out the same from the same variables, once some bytes have been written.
    pub(in crate::running) fn outlasts(&self, written: &[Range<RunAddress>]) -> bool {
        self.grounds.as_ref().is_some_and(|(_, read)| !written.iter().any(|bytes| read.meet(bytes)))
    }
}

/// Whether a handle vouches for a type, whether it is more than bytes, and its size.
type Merit = (bool, bool, u64);

impl<'m> Moment<'m, '_> {
    /// Takes the types of blocks from elsewhere than this moment's pointers.
    pub fn set_block_types(&mut self, types: impl BlockTypes + 'm) {
        self.block_types = Some(Box::new(types));
    }

    /// The type that this moment's pointers give each block that they reach, leaving out each pointer that
    /// `is_stale` for the block at a place in the heap's list; and how many parts of objects that looked at.
    pub fn surveyed_types(
        &self,
        is_stale: &mut dyn FnMut(&Pointer, usize) -> bool,
    ) -> (HashMap<usize, BlockType>, usize) {
        let Survey { types, parts, .. } = self.take_survey(|| self.roots(), is_stale).unwrap_or_default();
        (types.into_iter().map(|(index, (_, found))| (index, found)).collect(), parts)
    }

    /// Where the types of blocks are known, leaves all but about so many of the nearest under their numbers. That
    /// shortens the walk that finds the paths to them.
    pub fn limit_paths(&mut self, blocks: usize) {
        self.max_paths = blocks;
    }

    /// What a block holds, if plain pointers to its start have these targets. Memory is not looked at.
    pub fn best_block_type(&self, targets: &[Typed], block: &Block) -> Option<BlockType> {
        let explain = |ty: Typed| {
            let ty = self.plain(ty);
            let size = self.size_of(ty).filter(|size| (1..=block.size).contains(size))?;
            let is_array = self.fills_as_array(ty, size, block.size)?;
            Some((self.merit(false, ty, size), BlockType { ty, offset: 0, is_array, is_text: false }))
        };
        targets
            .iter()
            .rev()
            .copied()
            .filter_map(explain)
            .max_by_key(|(merit, _)| *merit)
            .map(|(_, found)| found)
    }

    /// How many blocks are nearer to the variables than this one, if a typed pointer reaches it.
    pub fn nearness(&self, index: usize) -> Option<usize> {
        self.survey().order.get(&index).copied()
    }

    /// What a block holds, under its number.
    pub fn block_object(&self, index: usize) -> Option<Object> {
        let heap = self.heap()?;
        let (block, name) = (heap.blocks.get(index)?, heap.name(index));
        let found = match &self.block_types {
            Some(types) => types.of(self, block),
            None => self.survey().types.get(&index).map(|(_, found)| *found),
        };
        Some(match found {
            Some(found) => self.in_block_as(name, block, found),
            None => Object::untyped(name, block.address, block.size),
        })
    }

    /// What a block holds, under the shortest path that leads to it from a variable.
    pub fn block_by_path(&self, index: usize) -> Option<Object> {
        let (object, (ty, path)) = (self.block_object(index)?, self.survey().paths.get(&index)?);
        let is_same = object.ty.is_some_and(|own| {
            self.program.spell(own).trim_start_matches("const ")
                == self.program.spell(*ty).trim_start_matches("const ")
        });
        (is_same && !path.contains("heap#") && !path.contains("mapping#"))
            .then(|| Object { path: path.clone(), ..object })
    }

    /// The vector or the string that owns the block in which an object is, if the object goes beyond its length.
    pub fn owner_of_spare(&self, object: &Object) -> Option<&Pointer> {
        let range = object.range().filter(|_| object.ty.is_some())?;
        let index = self.heap()?.live_at(range.start)?;
        let owner = self.survey().owners.get(&index)?;
        let end = owner.target.range()?.end;
        let is_terminator =
            owner.target.is_text && range == (end..end.plus(1)) && self.bytes(object, 1) == [Some(0)];
        // A handle that was dropped may point at a block that now holds something else.
        let is_same = |block: Object| {
            let spell = |object: &Object| object.ty.map(|ty| self.program.spell(ty));
            block.count.is_some() && spell(&block) == spell(&owner.target)
        };
        let is_older =
            || Some(self.block_types.as_ref()?.predate(owner.holder.range()?, &self.heap()?.blocks[index]));
        let is_beyond = range.end > end && !is_terminator;
        (is_beyond && self.block_object(index).is_some_and(is_same) && is_older() != Some(true))
            .then_some(owner)
    }

    /// The freed block that a plain pointer was set to, if the address has been given out again since.
    pub fn former_target(&self, pointer: &Object) -> Option<Block> {
        let run = self.block_types.as_ref().filter(|_| self.pointed_type(pointer).is_some())?;
        let heap = self.heap()?;
        run.former(pointer.range()?, &heap.blocks[heap.live_at(RunAddress(self.bits_of(pointer)?))?])
    }

    /// Whether a pointer is a vector or a string that has the whole of a block for its elements.
    fn owns(&self, pointer: &Pointer, block: &Block) -> Option<bool> {
        let handle = pointer.handle.filter(|handle| handle.kind == HandleKind::Buffer)?;
        let room = block.size.checked_div(self.size_of(pointer.target.ty?)?)?;
        let beyond = room.checked_sub(handle.capacity?)?;
        Some(handle.data == block.address.0 && (beyond <= handle.is_text.into() || !self.heap()?.is_watched))
    }

    fn in_block_as(
        &self,
        path: String,
        block: &Block,
        BlockType { ty, offset, is_array, is_text }: BlockType,
    ) -> Object {
        let room = block.size.saturating_sub(offset);
        let count = room.checked_div(self.size_of(ty).unwrap_or(0)).filter(|_| is_array);
        let object = Object { is_text, ..self.object(path, ty, count, block.address.plus(offset)) };
        if self.has_tail(ty) { Object { size: room, ..object } } else { object }
    }

    pub(in crate::running) fn has_tail(&self, ty: Typed) -> bool {
        self.program
            .types(ty)
            .layout(ty.id)
            .is_some_and(|layout| layout.fields.last().is_some_and(|last| last.tail.is_some()))
    }

    fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| match self.max_paths {
            0 | usize::MAX => self.take_survey(|| self.roots(), &mut |_, _| false).unwrap_or_default(),
            _ => self.short_survey(),
        })
    }

    /// A survey of the nearest blocks, which is asked for at moment after moment.
    fn short_survey(&self) -> Survey {
        let mut roots = self.roots();
        roots.retain(|root| root.ty.is_some() && self.may_hold_pointers(root));
        let has_same_roots = |old: &Survey| old.grounds.as_ref().is_some_and(|(old, _)| *old == roots);
        if let Some(earlier) = self.earlier_survey.take().filter(has_same_roots) {
            earlier.grounds.iter().flat_map(|(_, read)| read.iter()).for_each(|bytes| self.note_read(bytes));
            return earlier;
        }
        let (survey, grounds) = self.with_grounds(|| self.take_survey(|| roots.clone(), &mut |_, _| false));
        Survey { grounds: Some((roots, grounds.read)), ..survey.unwrap_or_default() }
    }

    fn take_survey(
        &self,
        roots: impl FnOnce() -> Vec<Object>,
        is_stale: &mut dyn FnMut(&Pointer, usize) -> bool,
    ) -> Option<Survey> {
        let (parts, blocks) = match self.block_types {
            Some(_) => {
                (MAX_PARTS_FOR_PATHS.min(self.max_paths.saturating_mul(PARTS_PER_PATH)), self.max_paths)
            }
            None => (MAX_PARTS, usize::MAX),
        };
        let heap = self.heap().filter(|_| blocks > 0)?;
        let (mut survey, mut seen, mut budget) = (Survey::default(), HashSet::default(), parts);
        let mut ties = HashMap::default();
        let mut pending: VecDeque<_> = roots().into();
        while let Some(object) = pending.pop_front().filter(|_| budget > 0 && survey.order.len() < blocks) {
            let mut own = budget.min(parts / 4);
            budget -= own;
            for pointer in self.pointers(&object, &mut own) {
                let Some((address, ty)) = pointer.target.address().zip(pointer.target.ty) else { continue };
                let Some(index) = heap.live_at(address) else {
                    // A freed block in a core has only the dangling pointers to tell what it was.
                    let freed = heap.freed_at(address).filter(|_| !heap.is_watched);
                    let found =
                        freed.and_then(|index| Some((index, self.explain(&pointer, &heap.blocks[index])?)));
                    survey.types.extend(found);
                    continue;
                };
                if is_stale(&pointer, index) {
                    continue;
                }
                if let Some(&best) = survey.types.get(&index)
                    && self.is_rival(&pointer, &heap.blocks[index], best)
                {
                    ties.insert(index, best.0);
                }
                if self.owns(&pointer, &heap.blocks[index]) == Some(true)
                    && survey.owners.get(&index).is_none_or(|owner| owner.target.size < pointer.target.size)
                {
                    survey.owners.insert(index, pointer.clone());
                }
                let reached = survey.order.len();
                survey.order.entry(index).or_insert(reached);
                if self.is_opaque(ty) || !seen.insert((address, self.size_of(ty), pointer.handle.is_some())) {
                    continue;
                }
                let mut next = pointer.target.clone();
                if let Some((merit, found)) = self.explain(&pointer, &heap.blocks[index])
                    && survey.types.get(&index).is_none_or(|(best, _)| merit > *best)
                {
                    survey.types.insert(index, (merit, found));
                    survey.paths.insert(index, (found.ty, next.path.clone()));
                    // A vector's spare room holds nothing.
                    if pointer.handle.is_none_or(|handle| handle.length.is_none()) {
                        next = self.in_block_as(next.path, &heap.blocks[index], found);
                    }
                }
                if next.path.len() > MAX_PATH {
                    next.path = heap.name(index);
                }
                pending.push_back(next);
            }
            budget += own;
        }
        survey.types.retain(|index, (merit, _)| ties.get(index) != Some(merit));
        Some(Survey { parts: parts - budget, ..survey })
    }

    /// Whether a plain pointer explains a block as well as the best so far, by a type that is unrelated to it.
    fn is_rival(&self, pointer: &Pointer, block: &Block, (merit, best): (Merit, BlockType)) -> bool {
        if !matches!(merit, (false, true, _)) || pointer.target.ty == Some(best.ty) {
            return false;
        }
        let name = |ty: Typed| self.program.spell(ty.sibling(self.program.types(ty).peel(ty.id).0));
        let starts_with = |outer: Typed, inner: Typed| {
            let parts =
                self.narrow(self.object(String::new(), outer, None, block.address), block.address, None);
            parts.iter().filter_map(|part| part.ty).any(|ty| name(ty) == name(inner))
        };
        // A class and its base have the same members.
        let members = |ty| {
            let members = self.members(&self.object(String::new(), ty, None, block.address));
            members.into_iter().map(|member| (member.name, member.offset)).collect::<Vec<_>>()
        };
        self.explain(pointer, block).is_some_and(|(own, BlockType { ty, .. })| {
            own == merit
                && !starts_with(ty, best.ty)
                && !starts_with(best.ty, ty)
                && (members(ty).is_empty() || members(ty) != members(best.ty))
        })
    }

    /// The variables, from the outermost frame in, then the statics.
    fn roots(&self) -> Vec<Object> {
        let mut roots = Vec::new();
        for thread in 0..self.snapshot.threads.len() {
            let frames: Vec<_> = self.frames(thread).take(MAX_FRAMES).collect();
            for id in frames.into_iter().rev().filter(|id| self.is_own(*id)) {
                let line = self.frame(id).line.as_ref();
                // Until its declaration has run, a C variable holds what some earlier call left there.
                let is_declared = |variable: &&Variable| {
                    variable.is_parameter
                        || variable
                            .object
                            .ty
                            .is_some_and(|ty| self.program.language(ty) == memlens_model::Language::Rust)
                        || !variable.declared.as_ref().zip(line).is_some_and(|(declared, at)| {
                            declared.file == at.file && declared.line >= at.line
                        })
                };
                let is_entered = self
                    .file_at(self.activation(id).place)
                    .is_some_and(|file| !file.is_in_prologue(self.activation(id).place));
                roots.extend(
                    self.variables(id)
                        .iter()
                        .filter(is_declared)
                        .filter(|each| is_entered || !each.is_fixed)
                        .map(|each| each.object.clone()),
                );
            }
            match thread {
                0 => roots.extend(self.statics(thread).into_iter().map(|(_, object)| object)),
                _ => roots.extend(self.thread_locals(thread)),
            }
        }
        roots
    }

    /// What a pointer says of the block that it points into.
    fn explain(&self, pointer: &Pointer, block: &Block) -> Option<(Merit, BlockType)> {
        // A short string points into itself, and so into whatever block holds it.
        if pointer.holder.address().is_some_and(|own| block.range().contains(&own)) {
            return None;
        }
        let (address, stated) = (pointer.target.address()?, pointer.target.ty?);
        let (offset, kind) = (address.offset_from(block.address)?, pointer.handle.map(|handle| handle.kind));
        let is_owner = matches!(kind, Some(HandleKind::Buffer | HandleKind::Pointer(_)));
        let dynamic = self
            .dynamic_type(&pointer.target)
            .filter(|(_, start)| start.offset_from(block.address).is_some());
        let (ty, offset) = dynamic.map_or((stated, offset), |(ty, start)| (ty, start.0 - block.address.0));
        let ty = self.plain(ty);
        let size = self.size_of(ty).filter(|&size| size > 0)?;
        let room = block.size.checked_sub(offset).filter(|&room| room >= size)?;
        // `new[]` keeps the number of objects that it must destroy before them.
        let has_count =
            offset == self.word_size() && self.word(block.address) == Some(RunAddress(room / size));
        if offset != 0 && !(is_owner || has_count || dynamic.is_some()) {
            return None;
        }
        let is_array = match pointer.handle {
            Some(handle) => {
                handle.length.is_some()
                    || self.type_name(&pointer.holder).is_some_and(|name| name.contains("[]"))
            }
            _ if dynamic.is_some() && !has_count && room < 2 * size => false,
            _ => self.fills_as_array(ty, size, room)?,
        };
        Some((
            self.merit(is_owner, ty, size),
            BlockType { ty, offset, is_array, is_text: pointer.target.is_text },
        ))
    }

    /// Whether a plain pointer to a type of some size stands for as many of it as there is room for.
    fn fills_as_array(&self, ty: Typed, size: u64, room: u64) -> Option<bool> {
        // The nodes of the standard containers start with their links.
        let is_single = self.has_tail(ty) || self.program.types(ty).spell(ty.id).ends_with("_node_base");
        let fits =
            if self.heap()?.is_watched { room > size && room.is_multiple_of(size) } else { room / 2 >= size };
        Some(!is_single && fits)
    }

    fn merit(&self, is_owner: bool, ty: Typed, size: u64) -> Merit {
        (is_owner, size > 1 && !is_character(self.program.types(ty), ty.id), size)
    }

    /// The class that a C++ object's table of virtual functions belongs to, and where the whole object starts.
    fn dynamic_type(&self, object: &Object) -> Option<(Typed, RunAddress)> {
        let ty = object.ty.filter(|ty| self.program.language(*ty) == memlens_model::Language::Cpp)?;
        self.members(object).first().filter(|first| first.role == Role::Vptr)?;
        let table = self.word(object.address()?)?;
        let site = self
            .file_at(table)
            .map(|_| self.site_without_block(table))
            .filter(|site| matches!(site.holder, Holder::Section { .. }))?;
        let class = self.program.file_of(ty).type_named(class_of_table(&site.root?.path)?)?;
        let to_start = self.word(table.moved(-2 * self.word_size() as i64))?;
        Some((class, object.address()?.plus(to_start.0)))
    }
}

fn class_of_table(name: &str) -> Option<&str> {
    name.strip_prefix("vtable for ").or_else(|| name.strip_prefix("{vtable(")?.strip_suffix(")}"))
}
