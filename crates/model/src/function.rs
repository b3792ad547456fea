//! Functions as debug info describes them: their code, scopes, variables and calls.

use std::ops::Range;

use crate::{
    Address, Declaration, Enclosure, Enclosures, ExternalVariable, LineTable, Name, Piece, Producer,
    SourceLine, StaticVariable, TypeId,
};

/// A unit of debug info that describes code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(pub u32);

/// Where a function, or a declaration of one, is in the debug info.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u64);

/// Reads functions on demand. Code that the linker discarded is left out, unless it claims
/// address 0 in a program that has code there.
pub trait CodeReader<'a> {
    /// The functions with code in a unit, by their entries' addresses.
    fn functions(&self, unit: UnitId) -> &[FunctionEntry];

    /// A function's scopes, variables and calls.
    fn function(&self, id: FunctionId) -> Option<Function<'a>>;

    /// A function's name, qualified by the namespaces, classes and functions around it.
    fn function_name(&self, id: FunctionId) -> Option<Name<'a>>;

    /// What a function's declaration says.
    fn prototype(&self, id: FunctionId) -> Option<Prototype<'a>>;

    /// Each function that a unit inlines, with the function of the unit that it was inlined into.
    fn inlinings(&self, unit: UnitId) -> Vec<(FunctionId, FunctionId)>;

    /// The source lines of a unit's code.
    fn lines(&self, unit: UnitId) -> LineTable;

    /// The statics that a unit defines, and those of other units that it declares. Only gcc lists the latter.
    fn unit_statics(&self, unit: UnitId) -> (Vec<StaticVariable<'a>>, Vec<ExternalVariable<'a>>);

    /// A unit's main source file.
    fn unit_file(&self, unit: UnitId) -> Option<Name<'a>>;

    /// The units in which to look for [`declarations`](Self::declarations).
    fn declaring_units(&self) -> Vec<UnitId> {
        Vec::new()
    }

    /// What is around one of a function's scopes in its source, if the format tells.
    fn enclosures(&self, _id: FunctionId, _scope: ScopeId) -> Option<Enclosures> {
        None
    }

    /// What an enclosure declares by some name, as far as a unit knows, and its ways to more names.
    fn declarations(&self, _unit: UnitId, _enclosure: &Enclosure, _name: &str) -> Vec<Declaration<'a>> {
        Vec::new()
    }
}

/// Where a function's code is.
#[derive(Clone, Debug)]
pub struct FunctionEntry {
    /// The function.
    pub id: FunctionId,
    /// Its code: first the range that it is entered by, then parts such as gcc's `.cold`. Never empty.
    pub ranges: Vec<Range<Address>>,
}

/// What a function's declaration says.
#[derive(Clone, Debug)]
pub struct Prototype<'a> {
    /// Its mangled name, if it has one.
    pub symbol: Option<Name<'a>>,
    /// The line that declares it.
    pub declared: Option<SourceLine>,
    /// The language and compiler of its source.
    pub producer: Producer,
    /// The type of its result.
    pub result: TypeId,
    /// Its parameters as the source has them, with `this`. A compiler's clone of it may take others.
    pub parameters: Vec<Parameter<'a>>,
    /// Whether they end in `...`.
    pub variadic: bool,
    /// Whether it is said never to return.
    pub no_return: bool,
    /// Whether the compiler made it up.
    pub artificial: bool,
    /// How it is called, if that is stated to be unusual.
    pub convention: Option<Convention>,
}

/// A way to pass arguments and to share registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Convention {
    /// Microsoft's for x86-64.
    Microsoft,
    /// System V's for x86-64.
    SystemV,
    /// One whose registers are not known.
    Other,
}

/// A parameter of a [`Prototype`].
#[derive(Clone, Debug)]
pub struct Parameter<'a> {
    /// Its name, if it has one.
    pub name: Option<Name<'a>>,
    /// Its type.
    pub ty: TypeId,
}

/// The inside of a function.
#[derive(Clone, Debug)]
pub struct Function<'a> {
    /// What [`Anchor::FrameBase`](crate::Anchor::FrameBase) stands for: the value of a
    /// [`Register`](crate::Location::Register), or the address of other locations.
    pub frame_base: Vec<Piece<'a>>,
    /// The function's own scope, then those inside it, each after its parent.
    pub scopes: Vec<Scope>,
    /// Its parameters and variables, with those of inlined functions.
    pub variables: Vec<Variable<'a>>,
    /// The calls that the compiler describes, by address. Most do so only when they optimise.
    pub calls: Vec<CallSite>,
}

/// A scope's place in [`Function::scopes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeId(pub u32);

impl ScopeId {
    /// The function's own scope.
    pub const OUTERMOST: Self = Self(0);
}

/// A function's body, a block, or an inlined call.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The scope around it.
    pub parent: Option<ScopeId>,
    /// Its code, which an optimiser may have left none of.
    pub ranges: Vec<Range<Address>>,
    /// The call, if it is the body of an inlined function.
    pub inlined: Option<InlinedCall>,
}

/// A call that was replaced by the callee's body.
#[derive(Clone, Debug)]
pub struct InlinedCall {
    /// The function that was called.
    pub callee: FunctionId,
    /// The line of the call.
    pub line: Option<SourceLine>,
}

/// A parameter or a local variable.
#[derive(Clone, Debug)]
pub struct Variable<'a> {
    /// Its name, if it has one.
    pub name: Option<Name<'a>>,
    /// Its type.
    pub ty: TypeId,
    /// The scope that declares it.
    pub scope: ScopeId,
    /// The code in which its name means it, if that is only a part of its scope's.
    pub own_scope: Option<Box<[Range<Address>]>>,
    /// The line that declares it.
    pub declared: Option<SourceLine>,
    /// The column of its name there, in bytes from 1, or 0 if that is not known.
    pub column: u16,
    /// Whether it is a parameter of its function.
    pub parameter: bool,
    /// Whether the compiler made it up, as it does `this`.
    pub artificial: bool,
    /// Where it is; none if it was optimised out.
    pub pieces: Vec<Piece<'a>>,
}

/// A call of a known function.
#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    /// The address after the call's instruction.
    pub return_address: Address,
    /// The function that is called, which may be only declared.
    pub callee: FunctionId,
}

impl Variable<'_> {
    /// Whether its own scope has begun at an address of the scope that declares it.
    pub fn has_begun(&self, address: Address) -> bool {
        self.own_scope.as_ref().is_none_or(|code| code.iter().any(|range| range.contains(&address)))
    }
}

impl Scope {
    /// Whether an address is in its code.
    pub fn contains(&self, address: Address) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }
}

impl Function<'_> {
    /// One scope.
    pub fn scope(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.0 as usize]
    }

    /// A scope, then each one around it.
    pub fn outwards(&self, id: ScopeId) -> impl Iterator<Item = (ScopeId, &Scope)> {
        std::iter::successors(Some(id), |id| self.scope(*id).parent).map(|id| (id, self.scope(id)))
    }
}
