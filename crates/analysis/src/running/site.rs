//! What holds an address.

use memlens_model::{Address, Backing, BlockSource, Role, RunAddress, Section, SourceLine};

use super::{Activation, File, FrameId, Moment, Object, SlotKind, Variable, span};
use crate::value::Aim;

/// With no more threads than this, asking each is quicker than unwinding them all to know which to ask.
const FEW_THREADS: usize = 8;

/// What is known of an address.
#[derive(Clone, Debug)]
pub struct Site {
    /// The sort of memory that it is in, unless nothing is mapped there.
    pub area: Option<Area>,
    /// What it belongs to.
    pub holder: Holder,
    /// The outermost object that holds it.
    pub root: Option<Object>,
}

/// The sorts of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    /// Code.
    Text,
    /// Constants.
    Rodata,
    /// Variables with initial values.
    Data,
    /// Variables that start as zero.
    Bss,
    /// An allocator's memory.
    Heap,
    /// Any other mapping.
    Mapping,
    /// Thread-locals.
    Tls,
    /// A thread's stack.
    Stack,
}

/// What an address belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A variable of a frame.
    Variable(FrameId),
    /// Some other part of a frame.
    Slot(FrameId, SlotKind),
    /// The part of a thread's stack that calls have returned from, or not yet reached.
    BelowStack(usize),
    /// The part of a thread's stack above its frames.
    AboveStack(usize),
    /// A section of a module, by their names.
    Section {
        /// The module's path.
        module: String,
        /// The section's name.
        section: String,
        /// For a thread-local, the thread's place in the snapshot.
        thread: Option<usize>,
    },
    /// A function.
    Code {
        /// Its name.
        function: String,
        /// How far into it the address is.
        offset: u64,
        /// The line of that instruction.
        line: Option<SourceLine>,
    },
    /// A block, by its place in the heap's list.
    Block(usize),
    /// The allocator's bytes this far past the end of a block.
    PastBlock(usize, u64),
    /// A variable of the environment, by its name.
    Environment(Option<String>),
    /// A mapping, of which no more is known.
    Region(Backing),
    /// Nothing.
    Unmapped,
}

impl Site {
    fn new(area: Area, holder: Holder, root: Option<Object>) -> Self {
        Self { area: Some(area), holder, root }
    }
}

fn area_of(section: &Section) -> Area {
    match section.role {
        Role::ThreadData | Role::ThreadZeroed => Area::Tls,
        Role::Zeroed | Role::Common => Area::Bss,
        Role::RelocatedConstants => Area::Rodata,
        _ if section.permissions.execute => Area::Text,
        _ if section.permissions.write => Area::Data,
        _ => Area::Rodata,
    }
}

impl Moment<'_, '_> {
    /// What holds an address.
    pub fn site(&self, address: RunAddress) -> Site {
        let mut site = self.site_without_block(address);
        if let Holder::Block(index) = site.holder {
            site.root = self.block_object(index);
        }
        site
    }

    /// The same, without the cost of finding a block's type.
    pub fn site_without_block(&self, address: RunAddress) -> Site {
        let site = self.find_site(address);
        self.note_named(span(address, 1));
        if let (Holder::Block(index) | Holder::PastBlock(index, _), Some(Some(heap))) =
            (&site.holder, self.heap.get())
        {
            self.note_named(span(heap.blocks[*index].address, heap.blocks[*index].size.max(1)));
        }
        site
    }

    /// The threads that may have frames or thread-locals in the mapping that holds an address.
    pub fn threads_near(&self, address: RunAddress) -> impl Iterator<Item = usize> {
        let (count, start) =
            (self.snapshot.threads.len(), self.region_at(address).map(|region| region.range.start));
        let homes = if count > FEW_THREADS { &self.homes.get_or_init(|| self.find_homes())[..] } else { &[] };
        let rest = &homes[homes.partition_point(|(home, _)| Some(*home) < start)..];
        let listed = rest.iter().take_while(move |(home, _)| Some(*home) == start).map(|(_, thread)| *thread);
        listed.chain(0..if count <= FEW_THREADS && start.is_some() { count } else { 0 })
    }

    fn find_homes(&self) -> Vec<(RunAddress, usize)> {
        let mut homes = Vec::new();
        for (index, thread) in self.snapshot.threads.iter().enumerate() {
            let calls = self.stack(index).activations.iter();
            let ends = calls.flat_map(|call| [call.stack_pointer, call.cfa.map(|cfa| cfa.moved(-1))]);
            for region in ends.chain([thread.thread_pointer]).filter_map(|address| self.region_at(address?)) {
                homes.extend(Some((region.range.start, index)).filter(|home| homes.last() != Some(home)));
            }
        }
        homes.sort_unstable();
        homes.dedup();
        homes
    }

    fn find_site(&self, address: RunAddress) -> Site {
        if self.snapshot.environment.as_ref().is_some_and(|block| block.contains(&address)) {
            return Site::new(Area::Stack, Holder::Environment(self.environment_name(address)), None);
        }
        let region = self.region_at(address);
        let threads = || self.threads_near(address);
        // A stack may lie in a static or in a heap block, and thread-locals lie at the top of one.
        let found = threads().find_map(|thread| self.in_frames(thread, address));
        let found = found.or_else(|| self.in_file(self.file_at(address)?, address));
        let found = found.or_else(|| threads().find_map(|thread| self.in_thread_block(thread, address)));
        let found = found.or_else(|| self.in_block(address));
        let found = found.or_else(|| threads().find_map(|thread| self.around_frames(thread, address)));
        found.unwrap_or_else(|| match region.map(|region| region.backing.clone()) {
            Some(Backing::Heap) => Site::new(Area::Heap, Holder::Region(Backing::Heap), None),
            Some(Backing::Stack) => Site::new(Area::Stack, Holder::Region(Backing::Stack), None),
            Some(backing) => Site::new(Area::Mapping, Holder::Region(backing), None),
            None => Site { area: None, holder: Holder::Unmapped, root: None },
        })
    }

    /// Whether an address is in the mapping that a thread's stack pointer is in, or has just left by overflowing.
    pub fn is_in_stack(&self, thread: usize, address: RunAddress) -> bool {
        let stack_pointer = self.snapshot.threads[thread].registers.address(self.stack_register());
        let region = self
            .region_at(address)
            .filter(|region| matches!(region.backing, Backing::Stack | Backing::Anonymous));
        region.zip(stack_pointer).is_some_and(|(region, own)| {
            region.range.contains(&own)
                || self.region_at(own).is_none()
                    && region.range.start.offset_from(own).is_some_and(|gap| gap < 1 << 20)
        })
    }

    fn in_frames(&self, thread: usize, address: RunAddress) -> Option<Site> {
        // Unwinding costs, and few addresses are in a stack. Only a signal's handler may run far from its callers.
        let is_plain = |backing| matches!(backing, &Backing::Stack | &Backing::Anonymous);
        let stack_pointer = self.snapshot.threads[thread].registers.address(self.stack_register())?;
        let region = self.region_at(address)?;
        if !is_plain(&region.backing) && !region.range.contains(&stack_pointer) {
            return None;
        }
        let stack = self.stack(thread);
        let ends = stack.signal_ends.iter().copied().chain([stack.activations.len()]);
        [0].into_iter().chain(stack.signal_ends.iter().copied()).zip(ends).find_map(|(start, end)| {
            let run = &stack.activations[start..end];
            let index =
                run.partition_point(|call| !call.is_signal && call.cfa.is_some_and(|cfa| cfa <= address));
            // Arguments lie in the caller's frame.
            let callee = index.checked_sub(1).map(|index| &run[index]);
            callee.into_iter().chain(run.get(index)).find_map(|call| self.in_call(thread, call, address))
        })
    }

    fn in_call(&self, thread: usize, call: &Activation, address: RunAddress) -> Option<Site> {
        let holds = |object: &Object| object.range().is_some_and(|range| range.contains(&address));
        let is_near = address.plus(self.program.machine.red_zone.into()) >= call.stack_pointer?;
        let in_variable = call.frames.clone().map(|frame| FrameId { thread, frame }).find_map(|id| {
            // A prologue has yet to make room for the variables, and a static is no part of a frame.
            let is_local = |variable: &&Variable| variable.is_fixed || is_near && Some(address) < call.cfa;
            let variable =
                self.variables(id).iter().filter(is_local).find(|variable| holds(&variable.object))?;
            Some(Site::new(Area::Stack, Holder::Variable(id), Some(variable.object.clone())))
        });
        in_variable.or_else(|| {
            let id =
                (is_near && address < call.cfa?).then_some(FrameId { thread, frame: call.frames.end - 1 })?;
            let slot = self.slots(id).iter().find(|slot| holds(&slot.object))?.clone();
            Some(Site::new(Area::Stack, Holder::Slot(id, slot.kind), Some(slot.object)))
        })
    }

    fn around_frames(&self, thread: usize, address: RunAddress) -> Option<Site> {
        let stack_pointer = self.snapshot.threads[thread].registers.address(self.stack_register())?;
        let holder =
            if address < stack_pointer { Holder::BelowStack(thread) } else { Holder::AboveStack(thread) };
        self.is_in_stack(thread, address).then(|| Site::new(Area::Stack, holder, None))
    }

    fn in_file(&self, file: &File, address: RunAddress) -> Option<Site> {
        let linked = file.module.at_link_time(address);
        let (id, section) = file.functions.code.memory.section_at(linked)?;
        if section.permissions.execute
            && let Some((function, offset)) = file.code_name(address)
        {
            let line = file.routine(address).and_then(|routine| routine.line(linked));
            return Some(Site::new(Area::Text, Holder::Code { function, offset, line }, None));
        }
        let found = file
            .statics()
            .paying_for(id, linked)
            .filter(|each| !each.is_literal() && !each.name.starts_with(".L"));
        let holder = Holder::Section {
            module: file.module.path.clone(),
            section: section.name.to_string(),
            thread: None,
        };
        Some(Site::new(area_of(section), holder, found.map(|each| self.stored_static(file, each, 0))))
    }

    fn in_thread_block(&self, thread: usize, address: RunAddress) -> Option<Site> {
        self.snapshot.threads[thread]
            .thread_pointer
            .and_then(|pointer| self.region_at(pointer))
            .filter(|region| region.range.contains(&address))?;
        let program = self.main_file();
        // Opening every library to place one address would cost too much.
        program.into_iter().chain(self.program.opened()).find_map(|file| {
            let binary = file.functions.code.binary;
            let linked: Address =
                binary.thread_block()?.plus(address.offset_from(self.thread_block(file, thread).ok()?)?);
            let (id, section) = binary
                .each_section()
                .find(|(_, section)| section.is_thread_local() && section.contains(linked))?;
            let holder = Holder::Section {
                module: file.module.path.clone(),
                section: section.name.to_string(),
                thread: Some(thread),
            };
            Some(Site::new(
                Area::Tls,
                holder,
                file.statics().paying_for(id, linked).map(|each| self.stored_static(file, each, thread)),
            ))
        })
    }

    fn in_block(&self, address: RunAddress) -> Option<Site> {
        let heap = self.heap()?;
        let area = |index: usize| {
            if heap.blocks[index].source == BlockSource::Mapping { Area::Mapping } else { Area::Heap }
        };
        let is_mapped = self.region_at(address).is_some();
        let past =
            heap.just_before(address).map(|(index, distance)| (index, Holder::PastBlock(index, distance)));
        let is_stack = || self.threads_near(address).any(|thread| self.is_in_stack(thread, address));
        let freed =
            || heap.freed_at(address).filter(|_| !is_stack()).map(|index| (index, Holder::Block(index)));
        let (index, holder) =
            heap.live_at(address).map(|index| (index, Holder::Block(index))).or(past).or_else(freed)?;
        Some(Site { area: is_mapped.then(|| area(index)), holder, root: None })
    }

    /// The innermost object at an address that a pointer to `size` bytes can mean, as `row[1]` or `guest+10`.
    pub fn path_to(&self, root: Object, address: RunAddress, size: Option<u64>) -> String {
        let inner = self.narrow(root, address, size.or(Some(u64::MAX))).pop();
        let inner = inner.map(|inner| (address.offset_from(inner.address().unwrap_or(address)), inner.path));
        match inner {
            Some((Some(offset @ 1..), path)) => format!("{path}+{offset}"),
            inner => inner.map(|(_, path)| path).unwrap_or_default(),
        }
    }

    /// What a pointer to `size` bytes points at, unless that has no name.
    pub fn aim_at(&self, address: RunAddress, size: Option<u64>) -> Option<Aim> {
        let Site { holder, root, area } = self.site(address);
        let named = root.map(|root| format!("&{}", self.path_to(root, address, size)));
        let is_freed = |index: usize| self.heap().is_some_and(|heap| heap.blocks[index].is_freed);
        Some(match holder {
            Holder::Block(index) if is_freed(index) => Aim::Closed(format!("{} (freed)", named?)),
            Holder::PastBlock(index, 0) => Aim::Closed(format!("the end of {}", self.heap()?.name(index))),
            Holder::Slot(_, SlotKind::Vacant(name)) => Aim::Live(format!("&{name} (out of scope)")),
            Holder::Slot(
                _,
                SlotKind::Temporary
                | SlotKind::Spare(_)
                | SlotKind::Outgoing
                | SlotKind::Unknown
                | SlotKind::Unused,
            ) => return None,
            Holder::Slot(id, _) => {
                let function = self.frame(id).function.as_deref().unwrap_or("a call");
                Aim::Live(format!("{function}'s {}", named?.replace(['&', '(', ')'], "")))
            }
            Holder::BelowStack(_) => Aim::Closed(format!("{address} (dead stack)")),
            Holder::Code { function, offset: 0, .. } => Aim::Closed(function),
            Holder::Code { function, offset, .. } => Aim::Closed(format!("{function}+{offset}")),
            Holder::Section { module, .. } if area == Some(Area::Text) && named.is_none() => Aim::Closed(
                format!("{}+{}", self.module_name(&module), self.module_at(address)?.at_link_time(address)),
            ),
            Holder::Environment(name) => {
                Aim::Closed(name.map_or("the environment".into(), |name| format!("${name}")))
            }
            // Rust points at address 1 or 8 where there is nothing to point at.
            Holder::Unmapped if address.0 < 0x1000 => Aim::Closed(address.to_string()),
            Holder::Unmapped => Aim::Closed(format!("{address} (unmapped)")),
            _ => Aim::Live(named?),
        })
    }
}
