//! The questions that a reader of debug info answers.

use std::ops::Range;

use crate::{
    Address, Class, CodeReader, Crate, Enumerator, FrameState, Function, FunctionId, Language, Name, Record,
    RunTimeLength, Signature, SourceLine, StaticVariable, Target, Type, TypeId, UnitId,
};

/// A program's debug info, shared between threads. Every answer is the same on one thread and on many.
///
/// Damage does not fail a question: it leaves things out or unknown, and is listed in
/// [`problems`](Self::problems).
pub trait DebugInfo: Send + Sync {
    /// The machine that the program was built for.
    fn target(&self) -> Target;

    /// The named types that a query selects, in file order, with identical copies merged.
    fn types(&self, query: TypeQuery<'_>) -> Vec<TypeEntry>;

    /// The variables with a fixed place, in file order.
    fn statics(&self) -> Vec<StaticVariable<'_>>;

    /// For each static whose type is anonymous, or leads to an anonymous one through pointers and arrays, that
    /// type and a hash that another build has only if the type is the same there.
    fn anonymous_statics(&self) -> Vec<(TypeId, u64)> {
        Vec::new()
    }

    /// The functions that other units can call, and whose result or parameters lead to an anonymous type.
    fn anonymous_signatures(&self) -> Vec<FunctionId> {
        Vec::new()
    }

    /// Those unqualified names of functions that are `wanted` and have a definition, with code or without, in file
    /// order. `None` if the format forgets a function that has lost its code.
    fn defined_functions(&self, _wanted: &(dyn Fn(&str) -> bool + Sync)) -> Option<Vec<Name<'_>>> {
        None
    }

    /// The Rust crates that have functions in the program, in file order.
    fn crates(&self) -> Vec<Crate>;

    /// The name and version of the compiler of the first unit that states them.
    fn compiler(&self) -> Option<String>;

    /// The code that each unit describes, in no particular order. Units may describe the same code.
    fn unit_ranges(&self) -> Vec<(Range<Address>, UnitId)>;

    /// The member of an archive that describes a type.
    fn member_of(&self, _id: TypeId) -> Option<&str> {
        None
    }

    /// A reader for one thread. It keeps the units that it has opened, so drop it to free them.
    fn reader(&self) -> Box<dyn TypeReader<'_> + '_>;

    /// What could not be read so far, sorted.
    fn problems(&self) -> Vec<Problem>;
}

/// Which types to list.
#[derive(Clone, Copy, Debug)]
pub enum TypeQuery<'q> {
    /// Every record and enum with a name. An anonymous one is listed as its typedef.
    Definitions,
    /// The definitions, and also the anonymous enums, and the typedefs that lead to an anonymous type
    /// through pointers and arrays.
    Layouts,
    /// The definitions with one of these names, in each unit that has them. Copies are not merged.
    Copies(&'q [&'q str]),
    /// The definitions, and also every typedef and scalar.
    Everything,
    /// Everything whose own name is one of these words, or starts with one that `<` follows,
    /// and the closures and futures of functions so named.
    Named(&'q [&'q str]),
    /// The records and enums with such a name that a unit declares without defining them.
    Declared(&'q [&'q str]),
    /// The types of the variables and parameters whose own name is one of these words.
    OfVariables(&'q [&'q str]),
    /// The types of all variables and parameters that a source declares.
    OfAllVariables,
}

/// A type that a [`TypeQuery`] selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeEntry {
    /// The first copy of the type. For a variable it is an alias that has the variable's name and line.
    pub id: TypeId,
    /// Entries with the same number are cheapest to read through one reader.
    pub unit: u32,
    /// The language of that unit.
    pub language: Language,
}

/// Reads types on demand, and functions through the same open units.
pub trait TypeReader<'a>: CodeReader<'a> {
    /// The type itself.
    fn ty(&self, id: TypeId) -> Type;

    /// Its name, qualified by the namespaces, classes and functions around it.
    fn name(&self, id: TypeId) -> Option<Name<'a>>;

    /// The qualified name of the namespace, class or function around it, if the format tells.
    fn scope(&self, _id: TypeId) -> Option<String> {
        None
    }

    /// The line that declares it.
    fn declared(&self, id: TypeId) -> Option<SourceLine>;

    /// The main source file of the unit that holds it.
    fn unit_name(&self, id: TypeId) -> Option<Name<'a>>;

    /// The contents of a record.
    fn record(&self, id: TypeId) -> Record<'a>;

    /// What a C++ class's member functions say.
    fn class(&self, id: TypeId) -> Class;

    /// The values of an enum.
    fn enumerators(&self, id: TypeId) -> Vec<Enumerator<'a>>;

    /// The signature of a function type.
    fn signature(&self, id: TypeId) -> Signature;

    /// The types that a generic record was instantiated with.
    fn type_arguments(&self, id: TypeId) -> Vec<TypeId>;

    /// How an array whose length is chosen at run time states that length.
    fn run_time_length(&self, array: TypeId) -> Option<RunTimeLength<'a>>;

    /// What the code of a [`Location::Expression`](crate::Location::Expression) comes to: an address, or a value.
    fn evaluate(&self, _unit: UnitId, _code: &[u8], _frame: &dyn FrameState) -> Option<u128> {
        None
    }

    /// Like [`function`](CodeReader::function), with the variables that inlined calls have lost altogether.
    fn whole_function(&self, id: FunctionId) -> Option<Function<'a>> {
        self.function(id)
    }

    /// Another unit's definition of a type that is only declared. The first call scans every unit.
    fn definition(&self, id: TypeId) -> Option<TypeId>;

    /// Lists a type among the [`problems`](DebugInfo::problems), as one that is past a limit.
    fn refuse(&self, id: TypeId, cause: &str);
}

/// A part of the debug info that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// The unit or file.
    pub place: String,
    /// What is wrong with it.
    pub cause: String,
}
