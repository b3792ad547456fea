//! What blocks, classes and namespaces declare, for looking a name up as the source does.

use crate::{Location, ScopeId, SourceLine, TypeId, UnitId};

/// Something that declares names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Enclosure {
    /// A namespace by its qualified name, which for the global one is empty.
    Namespace(String),
    /// A record or an enum.
    Class(TypeId),
    /// A function's body or a block, by its place in the debug info.
    Block(u64),
}

/// What is around some code in its source.
#[derive(Clone, Debug)]
pub struct Enclosures {
    /// The unit of that source.
    pub unit: UnitId,
    /// From the innermost on.
    pub outwards: Vec<Around>,
}

/// One of the [`Enclosures`].
#[derive(Clone, Debug)]
pub struct Around {
    /// Which.
    pub enclosure: Enclosure,
    /// The scope that has its variables, if it is a block of the code's own function.
    pub scope: Option<ScopeId>,
    /// False for a block that may only be beside the code.
    pub is_certain: bool,
}

/// One thing that an [`Enclosure`] declares.
#[derive(Clone, Debug)]
pub struct Declaration<'a> {
    /// What it is.
    pub declared: Declared<'a>,
    /// The line from which on it holds.
    pub line: Option<SourceLine>,
    /// False if it may belong to a block inside the enclosure.
    pub is_certain: bool,
}

/// What a name stands for, or a way to more names. A `using` declaration is what it names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Declared<'a> {
    /// A variable of a namespace, a static member or an enumerator.
    Static {
        /// Its qualified name.
        path: String,
        /// Its type.
        ty: TypeId,
        /// Its value, if that is stated.
        constant: Option<Location<'a>>,
    },
    /// A parameter or a variable of the function with this qualified name.
    Local(String),
    /// A member that each object of this class has.
    Member(TypeId),
    /// The function with this qualified name.
    Function(String),
    /// A type.
    Type(TypeId),
    /// The namespace with this qualified name.
    Namespace(String),
    /// A namespace that is anonymous, or that `using namespace` names.
    Nominated(String),
    /// An inline namespace.
    Inline(String),
    /// A base class.
    Base(TypeId),
}

impl Declared<'_> {
    /// The type that it is.
    pub fn ty(&self) -> Option<TypeId> {
        if let Self::Type(id) = self { Some(*id) } else { None }
    }
}
