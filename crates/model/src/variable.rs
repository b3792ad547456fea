//! Variables that last as long as the program or a thread.

use crate::{Address, Language, Name, SourceLine, TypeId, UnitId};

/// Where a static is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StaticPlace {
    /// At an address. One that the linker discarded may still claim address 0.
    Address(Address),
    /// At an offset in each thread's copy of the thread-local block.
    ThreadLocal(u64),
}

/// A global, a static member, a function's static or a thread-local, as debug info describes it.
#[derive(Clone, Debug)]
pub struct StaticVariable<'a> {
    /// Its name, qualified by namespaces and classes inside `function`, if any. A literal has none.
    pub name: Option<Name<'a>>,
    /// The qualified name of the function that declares it.
    pub function: Option<Name<'a>>,
    /// Its type.
    pub ty: TypeId,
    /// Where it is stored.
    pub place: StaticPlace,
    /// If it is a member or an element of a static that the compiler has split, that one's type and its offset there.
    pub whole: Option<(TypeId, u64)>,
    /// If the compiler has narrowed it to a flag of one byte, its values when that is 0 and 1.
    pub narrowed: Option<[u64; 2]>,
    /// The unit of the only source that can name it, unless any can.
    pub private_to: Option<UnitId>,
    /// The line that declares it.
    pub declared: Option<SourceLine>,
    /// The language of its unit.
    pub language: Language,
}

/// A static that a unit declares, and whose place only its symbol tells.
#[derive(Clone, Debug)]
pub struct ExternalVariable<'a> {
    /// Its symbol.
    pub symbol: Name<'a>,
    /// Its type, as this unit knows it.
    pub ty: TypeId,
}
