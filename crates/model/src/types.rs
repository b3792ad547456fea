//! Types as debug info states them.
//!
//! A [`Type`] is shallow and refers to others by [`TypeId`], so reading one costs little. Names,
//! members and enumerators are read when they are asked for.

use crate::{Name, Producer, SourceLine};

/// Where a type is in the debug info. Copies of one type in several units have different ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub u64);

impl TypeId {
    /// `void`.
    pub const VOID: Self = Self(u64::MAX);
    /// A type that damaged or missing debug info hides.
    pub const UNKNOWN: Self = Self(u64::MAX - 1);
}

/// One type, without its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    /// What sort of type it is.
    pub kind: TypeKind,
    /// Whether it has a name of its own.
    pub named: bool,
    /// Its size in bytes, if stated.
    pub size: Option<u64>,
    /// Its alignment in bytes, if stated.
    pub align: Option<u64>,
    /// Whether it is a scalar that is stored in the other byte order than the target's.
    pub swapped: bool,
    /// The language and compiler of its unit.
    pub producer: Producer,
}

impl Type {
    /// A type of which nothing but its kind is known.
    pub fn bare(kind: TypeKind) -> Self {
        Self { kind, named: false, size: None, align: None, swapped: false, producer: Producer::default() }
    }
}

/// The sorts of type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    /// `void`.
    Void,
    /// A number, character or truth value.
    Scalar(Encoding),
    /// A pointer or reference.
    Pointer {
        /// Which of them.
        kind: PointerKind,
        /// What it points at.
        target: TypeId,
    },
    /// A C++ pointer to a member.
    MemberPointer {
        /// The class whose member it selects.
        class: TypeId,
        /// The member's type.
        target: TypeId,
    },
    /// One dimension of an array; further dimensions are its element.
    Array {
        /// The type of each element.
        element: TypeId,
        /// The number of elements, unless it is chosen at run time.
        count: Option<u64>,
        /// Whether it is a SIMD vector.
        vector: bool,
    },
    /// Another name for a type.
    Alias(TypeId),
    /// A type with a qualifier.
    Qualified(Qualifier, TypeId),
    /// A struct, class or union; in Rust also a tuple, a closure, a future or an enum with data.
    Record(RecordKind),
    /// An enum whose values are plain numbers.
    Enum {
        /// The integer type that holds it, if stated.
        underlying: Option<TypeId>,
    },
    /// A record or enum that this unit only declares. An enum has no [`RecordKind`].
    Declared(Option<RecordKind>),
    /// A function, which has a [`Signature`].
    Function,
    /// A type that could not be read, or that C, C++ and Rust have nothing like.
    Unknown,
}

/// How a scalar's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// False or true.
    Bool,
    /// A two's complement integer.
    Signed,
    /// An integer without a sign.
    Unsigned,
    /// A `char` with a sign.
    SignedChar,
    /// A `char` without one.
    UnsignedChar,
    /// A Unicode code unit or scalar value.
    Unicode,
    /// A binary floating-point number.
    Float,
    /// A decimal floating-point number.
    Decimal,
    /// A real and an imaginary part.
    Complex,
    /// The same, of integers that may or may not have a sign.
    ComplexInteger,
    /// C++'s `nullptr_t`.
    NullPointer,
    /// Any other.
    Other,
}

/// Pointers and references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerKind {
    /// `T *`, and every thin pointer of Rust.
    Pointer,
    /// `T &`.
    Reference,
    /// `T &&`.
    RvalueReference,
}

/// The qualifiers of C and C++.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qualifier {
    /// `const`.
    Const,
    /// `volatile`.
    Volatile,
    /// `restrict`.
    Restrict,
    /// `_Atomic`, the only one that can change a layout.
    Atomic,
}

/// The keyword that declared a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    /// `struct`.
    Struct,
    /// `class`.
    Class,
    /// `union`.
    Union,
}

/// The contents of a record. Members may overlap, and need not be in offset order.
#[derive(Clone, Debug, Default)]
pub struct Record<'a> {
    /// Direct base classes, in declaration order.
    pub bases: Vec<Base>,
    /// Data members, in declaration order.
    pub members: Vec<Member<'a>>,
    /// The variants of a Rust enum or future.
    pub variants: Option<Variants<'a>>,
    /// Whether it has a constructor, a destructor, an assignment or a member that is not public,
    /// which lets C++ reuse its tail padding.
    pub encapsulated: bool,
    /// Whether it has virtual functions.
    pub polymorphic: bool,
    /// Whether it follows Microsoft's ABI, which reuses no tail padding and finds virtual bases
    /// through a table of their own.
    pub microsoft: bool,
    /// Whether its last member's length is kept in the pointers to it, as for Rust's `[T]`.
    pub unsized_tail: bool,
}

/// What a C++ class's member functions say about its ABI.
#[derive(Clone, Debug, Default)]
pub struct Class {
    /// Whether it is passed and returned by its address, if that is stated or its own functions decide it.
    pub passed_by_reference: Option<bool>,
    /// The virtual functions that it declares.
    pub virtual_functions: Vec<VirtualFunction>,
}

/// A virtual function.
#[derive(Clone, Debug)]
pub struct VirtualFunction {
    /// Its name, with the types of its result and parameters, and its qualifiers.
    pub signature: String,
    /// Its place in the vtable, if stated. Only under Microsoft's ABI is a destructor's the true one.
    pub slot: Option<u64>,
}

/// A direct base class.
#[derive(Clone, Copy, Debug)]
pub struct Base {
    /// The base's type.
    pub ty: TypeId,
    /// Its offset in bytes; a virtual base has none that is fixed.
    pub offset: Option<u64>,
}

/// A data member.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    /// Its name, unless it is anonymous.
    pub name: Option<Name<'a>>,
    /// Its type.
    pub ty: TypeId,
    /// Its first bit from the start of the record, in memory order.
    pub bit_offset: u64,
    /// Its width, if it is a bitfield.
    pub bit_width: Option<u64>,
    /// Its alignment in bytes, if stated.
    pub align: Option<u64>,
    /// Whether it is the pointer to the table of virtual functions.
    pub vptr: bool,
}

/// The variants of a Rust enum or future.
#[derive(Clone, Debug, Default)]
pub struct Variants<'a> {
    /// The bytes that tell the variants apart; absent if only one can exist.
    pub tag: Option<Member<'a>>,
    /// The variants, in declaration order.
    pub variants: Vec<Variant<'a>>,
}

/// One variant.
#[derive(Clone, Debug)]
pub struct Variant<'a> {
    /// Its name, such as `Some` or `Suspend0`.
    pub name: Name<'a>,
    /// The tag that selects it; without one, any tag that no other variant has selects it.
    pub tag_value: Option<u128>,
    /// A record of the whole enum's size that holds the variant's fields.
    pub ty: TypeId,
    /// For a future's state, the line at which it waits.
    pub line: Option<SourceLine>,
}

/// A named value of an enum.
#[derive(Clone, Debug)]
pub struct Enumerator<'a> {
    /// Its name.
    pub name: Name<'a>,
    /// Its value.
    pub value: i128,
}

/// What a function takes and returns.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The type of its result.
    pub result: TypeId,
    /// The types of its parameters, without `this`.
    pub parameters: Vec<TypeId>,
    /// Whether it ends in `...`.
    pub variadic: bool,
    /// What follows the parameters of a member function, such as ` const &`.
    pub qualifiers: String,
}

impl Signature {
    /// That of a function without parameters.
    pub fn returning(result: TypeId) -> Self {
        Self { result, parameters: Vec::new(), variadic: false, qualifiers: String::new() }
    }
}
