//! What a program's unwind tables say of its frames. They are there without any debug info.

use std::ops::Range;

use crate::{Address, FixupValue, FrameState, Location, RegisterNumber};

/// A program's unwind tables, shared between threads.
pub trait UnwindTables: Send + Sync {
    /// The stretches of code that they describe, by their first addresses. Each is a function or a part of one.
    fn ranges(&self) -> Vec<Range<Address>>;

    /// What they say of the stretch that holds the start of `code`.
    fn describe(&self, code: &Range<Address>) -> Option<Unwinding>;

    /// What the expression for a register of the caller's, or else for the CFA, comes to before an instruction.
    fn evaluate(&self, _at: Address, _register: Option<RegisterNumber>, _: &dyn FrameState) -> Option<u64> {
        None
    }

    /// The routine that Windows asks what to do when an exception reaches the function at `start`, if it has one.
    fn handler(&self, _start: Address) -> Option<FixupValue<'_>> {
        None
    }
}

/// How to find the caller from within one stretch of code.
#[derive(Clone, Debug)]
pub struct Unwinding {
    /// The register, real or not, whose saved value is the return address.
    pub return_address: RegisterNumber,
    /// How to find the canonical frame address, by rising address.
    pub cfa: Vec<(Range<Address>, CfaRule)>,
    /// Whether the kernel makes this code's frames, to run signal handlers.
    pub is_signal: bool,
    /// What has become of the caller's registers, where that is stated.
    pub saves: Vec<Save>,
    /// Where exceptions and panics enter this code, by rising address of the calls.
    pub landing_pads: Vec<LandingPad>,
}

/// How to find the canonical frame address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CfaRule {
    /// It is a register plus an offset.
    Offset(RegisterNumber, i64),
    /// It is stored at a register plus an offset, as in a frame that gcc realigns.
    Stored(RegisterNumber, i64),
    /// In another way, which only [`UnwindTables::evaluate`] may know.
    Unknown,
}

/// What has become of a register of the caller's.
#[derive(Clone, Debug)]
pub struct Save {
    /// The register.
    pub register: RegisterNumber,
    /// The instructions before which it is there.
    pub during: Range<Address>,
    /// Where it is, unless it is lost. An expression's code is left to [`UnwindTables::evaluate`].
    pub location: Option<Location<'static>>,
}

/// Code that runs when a call is left by unwinding.
#[derive(Clone, Debug)]
pub struct LandingPad {
    /// The calls that lead there.
    pub calls: Range<Address>,
    /// Its first instruction.
    pub address: Address,
}

impl Unwinding {
    /// The rule that holds before the instruction at `address`.
    pub fn cfa_at(&self, address: Address) -> Option<CfaRule> {
        let (during, rule) = self.cfa.get(self.cfa.partition_point(|(during, _)| during.end <= address))?;
        during.contains(&address).then_some(*rule)
    }
}
