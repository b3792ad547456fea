//! The model of a program that every memlens command queries.
//!
//! It knows no file format and no host. Readers fill it in with what a file states; whatever must
//! be derived from an ABI is left to the analyses.

mod address;
mod binary;
mod blocks;
mod code;
mod debug_info;
mod file_memory;
mod function;
mod limits;
mod lines;
mod location;
mod lookup;
mod memory;
mod pool;
mod process;
mod source;
mod spelling;
mod symbol;
mod target;
mod threads;
mod types;
mod unwind;
mod variable;

pub use address::{Address, FileOffset, RunAddress, hex_digit, join_ranges};
pub use binary::{Binary, BinaryKind, Contents, Permissions, Role, Section, SectionId, Segment};
pub use blocks::{Blocks, ByAddress};
pub use code::{Mark, Relocation, RelocationForm, Wanted};
pub use debug_info::{DebugInfo, Problem, TypeEntry, TypeQuery, TypeReader};
pub use file_memory::{FileMemory, Fixup, FixupValue};
pub use function::{
    CallSite, CodeReader, Convention, Function, FunctionEntry, FunctionId, InlinedCall, Parameter, Prototype,
    Scope, ScopeId, UnitId, Variable,
};
pub use limits::{MAX_NESTING, STACK_SIZE, TOO_DEEP};
pub use lines::{LineRow, LineSequence, LineTable, SourceFile};
pub use location::{Anchor, FrameState, Location, Piece, RegisterNumber, RunTimeLength};
pub use lookup::{Around, Declaration, Declared, Enclosure, Enclosures};
pub use memory::Memory;
pub use pool::on_own_threads;
pub use process::{
    Backing, Block, BlockEvent, BlockSource, Fault, Module, Process, Region, Registers, Snapshot, Thread,
};
pub use source::{Compiler, Crate, Language, Name, Producer, SourceLine};
pub use spelling::{declare, spell};
pub use symbol::{Symbol, SymbolKind};
pub use target::{Arch, Endian, Platform, Target};
pub use threads::{ThreadLinks, ThreadTarget};
pub use types::{
    Base, Class, Encoding, Enumerator, Member, PointerKind, Qualifier, Record, RecordKind, Signature, Type,
    TypeId, TypeKind, Variant, Variants, VirtualFunction,
};
pub use unwind::{CfaRule, LandingPad, Save, UnwindTables, Unwinding};
pub use variable::{ExternalVariable, StaticPlace, StaticVariable};
