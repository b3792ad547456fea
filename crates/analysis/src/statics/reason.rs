//! Why a static is in its section.

use memlens_model::{Language, Role, Section};

/// Why a static is in its section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// It can be written, and has an initial value.
    Initialised,
    /// It starts as zero, yet the file stores its bytes.
    StoredZeros,
    /// It is declared constant, but a part of it changes or is set at start.
    WrittenConstant,
    /// It starts as zero.
    Zeroed,
    /// It has only two values, so a flag that starts as zero is stored in its place.
    Narrowed,
    /// It starts as zero, and C++ may construct it at run time.
    Constructed,
    /// It is declared constant, but its value is computed at run time.
    ComputedConstant,
    /// It cannot be written.
    Constant,
    /// It is not declared constant, but is read-only all the same.
    NeverWritten,
    /// It is a string literal.
    Literal,
    /// It is constant, but holds addresses that the loader fills in.
    HoldsAddresses,
    /// Each thread has its own, with an initial value.
    ThreadInitialised,
    /// Each thread has its own, which starts as zero.
    ThreadZeroed,
    /// Each processor has its own.
    PerCpu,
    /// It is a tentative definition, which the linker merges with its namesakes.
    Common,
    /// A library defines it, and the loader copies it here.
    Copied,
    /// It lies among the code.
    WithCode,
    /// An attribute, the linker script or the toolchain named its section.
    Named,
}

/// What is known of a static, apart from its section.
pub(super) struct Facts {
    pub(super) language: Language,
    pub(super) is_literal: bool,
    /// Whether its type says that it is constant; unknown without a type.
    pub(super) is_const: Option<bool>,
    pub(super) is_record: bool,
    pub(super) is_zero: bool,
    /// Whether the file holds all its bytes. A PE file leaves out the end of its data.
    pub(super) is_stored: bool,
    pub(super) is_copied: bool,
    pub(super) is_narrowed: bool,
}

pub(super) fn reason(section: &Section, facts: &Facts) -> Reason {
    let is_const = facts.is_const == Some(true);
    let is_cpp = facts.language == Language::Cpp;
    match section.role {
        _ if facts.is_copied => Reason::Copied,
        _ if facts.is_narrowed => Reason::Narrowed,
        _ if facts.is_literal => Reason::Literal,
        Role::Data if is_const => Reason::WrittenConstant,
        Role::Data if facts.is_zero && !facts.is_stored => Reason::Zeroed,
        Role::Data if facts.is_zero => Reason::StoredZeros,
        Role::Zeroed if is_cpp && is_const => Reason::ComputedConstant,
        Role::Zeroed if is_cpp && facts.is_record => Reason::Constructed,
        Role::Constants if facts.is_const == Some(false) && facts.language != Language::Rust => {
            Reason::NeverWritten
        }
        role => Reason::usual(role),
    }
}

impl Reason {
    /// The reason that most statics have in sections of a role.
    pub fn usual(role: Role) -> Self {
        match role {
            Role::Data => Self::Initialised,
            Role::Zeroed => Self::Zeroed,
            Role::Constants => Self::Constant,
            Role::Strings => Self::Literal,
            Role::RelocatedConstants => Self::HoldsAddresses,
            Role::ThreadData => Self::ThreadInitialised,
            Role::ThreadZeroed => Self::ThreadZeroed,
            Role::PerCpu => Self::PerCpu,
            Role::Common => Self::Common,
            Role::Code => Self::WithCode,
            _ => Self::Named,
        }
    }
}
