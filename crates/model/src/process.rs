//! A stopped process, as a moment of a recording, a core and a live process all give it.
//!
//! Only raw facts are here. Frames, variables and the types of heap blocks are for the analyses to derive.

use std::ops::Range;
use std::sync::Arc;

use crate::{Address, Blocks, Memory, Permissions, RegisterNumber, RunAddress, Target};

/// A process at one moment. Its [`Memory`] may lack what never changes in its modules' files.
pub trait Process: Memory {
    /// Everything about it but its bytes.
    fn snapshot(&self) -> &Snapshot;
}

/// The threads and the address space of a stopped process.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The machine that it runs on.
    pub target: Target,
    /// Its threads: first the one that faulted or is about to take a step, then the rest as they were started.
    pub threads: Vec<Thread>,
    /// What is mapped, by rising address.
    pub regions: Vec<Region>,
    /// The program, then its libraries.
    pub modules: Vec<Module>,
    /// The blocks so far, if allocations were watched.
    pub blocks: Option<Arc<Blocks>>,
    /// Where the environment's `NAME=value` strings lie. Views show only the names.
    pub environment: Option<Range<RunAddress>>,
    /// The signal that is about to end it, or did.
    pub fault: Option<Fault>,
}

/// One thread.
#[derive(Clone, Debug, Default)]
pub struct Thread {
    /// The system's number for it.
    pub id: u32,
    /// Its name, if known.
    pub name: Option<String>,
    /// The instruction that it runs next.
    pub pc: RunAddress,
    /// What its thread-locals are found from: `fs_base` on x86-64.
    pub thread_pointer: Option<RunAddress>,
    /// Its other registers.
    pub registers: Registers,
}

/// The registers that are known, each of up to 128 bits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers(Vec<(RegisterNumber, u128)>);

impl Registers {
    /// Where a register is in the list, which rises, or else where it belongs.
    fn place(&self, register: RegisterNumber) -> Result<usize, usize> {
        self.0.binary_search_by_key(&register, |(number, _)| *number)
    }

    /// What a register holds.
    pub fn get(&self, register: RegisterNumber) -> Option<u128> {
        self.place(register).ok().map(|place| self.0[place].1)
    }

    /// The address that a register holds.
    pub fn address(&self, register: RegisterNumber) -> Option<RunAddress> {
        self.get(register).map(|value| RunAddress(value as u64))
    }

    /// Gives a register a value.
    pub fn set(&mut self, register: RegisterNumber, value: u128) {
        match self.place(register) {
            Ok(place) => self.0[place].1 = value,
            Err(place) => self.0.insert(place, (register, value)),
        }
    }

    /// Makes a register unknown.
    pub fn forget(&mut self, register: RegisterNumber) {
        self.0.retain(|(number, _)| *number != register);
    }

    /// Each known register, by rising number.
    pub fn iter(&self) -> impl Iterator<Item = (RegisterNumber, u128)> {
        self.0.iter().copied()
    }
}

impl FromIterator<(RegisterNumber, u128)> for Registers {
    fn from_iter<I: IntoIterator<Item = (RegisterNumber, u128)>>(registers: I) -> Self {
        let mut all = Self::default();
        registers.into_iter().for_each(|(register, value)| match all.0.last() {
            Some((last, _)) if *last >= register => all.set(register, value),
            _ => all.0.push((register, value)),
        });
        all
    }
}

/// One mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its addresses.
    pub range: Range<RunAddress>,
    /// What it may be used for, if known.
    pub permissions: Option<Permissions>,
    /// Where its bytes come from.
    pub backing: Backing,
}

/// Where a [`Region`]'s bytes come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Nowhere: they start as zero.
    Anonymous,
    /// A file.
    File {
        /// Its path when it was mapped.
        path: String,
        /// Where in it the region starts.
        offset: u64,
    },
    /// The area that `brk` grows.
    Heap,
    /// The first thread's stack.
    Stack,
    /// Something that the kernel provides, by its name, such as `vdso`.
    Kernel(String),
}

/// A program or a library that is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// Its path when it was loaded.
    pub path: String,
    /// The ID of its build, if it has one and that is known.
    pub build_id: Option<Vec<u8>>,
    /// What the loader added to each of its addresses, wrapping around.
    pub bias: u64,
    /// From its first mapped byte to the end of its last segment.
    pub range: Range<RunAddress>,
}

impl Module {
    /// Where one of its addresses is in the process.
    pub fn at_run_time(&self, address: Address) -> RunAddress {
        RunAddress(address.0.wrapping_add(self.bias))
    }

    /// The linker's address for one of its places in the process.
    pub fn at_link_time(&self, address: RunAddress) -> Address {
        Address(address.0.wrapping_sub(self.bias))
    }
}

/// Memory that the program asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// What it is known by, from 1: its place among all of a run's blocks, or else by address.
    pub number: u64,
    /// Its first byte.
    pub address: RunAddress,
    /// How many bytes were asked for; where that was not watched, how many the allocator gave.
    pub size: u64,
    /// Who gave it out.
    pub source: BlockSource,
    /// The call that allocated it, if that was watched.
    pub allocated: Option<BlockEvent>,
    /// Whether it has been given back.
    pub is_freed: bool,
    /// The call that gave it back, if that was watched.
    pub freed: Option<BlockEvent>,
}

impl Block {
    /// Its addresses.
    pub fn range(&self) -> Range<RunAddress> {
        self.address..RunAddress(self.address.0.saturating_add(self.size))
    }

    /// What it is called.
    pub fn name(&self) -> String {
        let sort = if self.source == BlockSource::Mapping { "mapping" } else { "heap" };
        format!("{sort}#{}", self.number)
    }
}

/// Who gives out a [`Block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockSource {
    /// The allocator behind `malloc`, `new` and `Box`.
    Allocator,
    /// The kernel, through `mmap`.
    Mapping,
}

/// When and where a [`Block`] was allocated or freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockEvent {
    /// The step of the program's own code that led to it.
    pub step: u64,
    /// That step's instruction: usually a call.
    pub pc: RunAddress,
}

/// A signal that ends a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Its number on Linux.
    pub signal: u32,
    /// The address whose use raised it, if one did.
    pub address: Option<RunAddress>,
}
