//! The program around one function, as the data-flow pass asks for it.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::atomic::Ordering;

use memlens_isa::{Code, Content, Control, Decoder, Destination, Program};
use memlens_model::{
    Address, Arch, CfaRule, FixupValue, FrameState, Platform, RegisterNumber, RelocationForm, Unwinding,
};
use smallvec::SmallVec;

use super::{Functions, Listed, Route};
use crate::flow::{self, Constant, Surroundings};

/// Functions that never return are small, so larger ones are not decoded to find out.
const MAX_NO_RETURN_SIZE: u64 = 1024;

/// The handlers that call no funclet: MSVC's check of the canary, and MinGW's, which unwind to a landing pad first.
const PLAIN_HANDLERS: [&[u8]; 4] =
    [b"__GSHandlerCheck", b"__gxx_personality_seh0", b"__gcc_personality_seh0", b"rust_eh_personality"];

const UNASKED: u8 = 0;
const MAY_RETURN: u8 = 1;
const NEVER_RETURNS: u8 = 2;

/// The program, and the unwind tables of one function in it.
pub struct Around<'f, 'a> {
    functions: &'f Functions<'a>,
    parts: SmallVec<[Part; 2]>,
    has_funclets: OnceCell<bool>,
}

/// One range of a function, with what the tables say of it once that has been asked.
type Part = (Range<Address>, OnceCell<Option<Unwinding>>);

impl Functions<'_> {
    /// What the unwind tables' expression for a register, or else for the CFA, comes to before an instruction.
    pub fn unwind_rule(
        &self,
        at: Address,
        register: Option<RegisterNumber>,
        frame: &dyn FrameState,
    ) -> Option<u64> {
        self.unwind.evaluate(at, register, frame)
    }
}

impl<'f, 'a> Around<'f, 'a> {
    pub(super) fn new(functions: &'f Functions<'a>, ranges: &[Range<Address>]) -> Self {
        let parts = ranges.iter().map(|range| (range.clone(), OnceCell::new())).collect();
        Self { functions, parts, has_funclets: OnceCell::new() }
    }

    /// Whether the function has an exception handler that may call funclets.
    pub(crate) fn has_funclets(&self) -> bool {
        let has_handler = |(code, _): &Part| {
            self.functions.lists_handler(code.start) || self.functions.registers_handler(code)
        };
        *self.has_funclets.get_or_init(|| self.parts.first().is_some_and(has_handler))
    }

    /// What the unwind tables say of the part of the function that holds an address.
    pub fn unwinding(&self, address: Address) -> Option<&Unwinding> {
        let (range, known) = self.parts.iter().find(|(range, _)| range.contains(&address))?;
        known.get_or_init(|| self.functions.unwind.describe(range)).as_ref()
    }
}

impl Program for Around<'_, '_> {
    fn bytes_at(&self, address: Address) -> &[u8] {
        self.functions.code.bytes_at(address)
    }

    fn name_at(&self, address: Address) -> Option<&[u8]> {
        self.functions.code.name_at(address)
    }

    fn marks(&self, range: Range<Address>) -> Vec<(Address, Content)> {
        self.functions.code.marks(range)
    }

    fn function_end(&self, address: Address) -> Option<Address> {
        self.functions.at(address).map(|function| function.code.end)
    }

    fn unknown_fields(&self, range: Range<Address>) -> Vec<Address> {
        let relocations = self.functions.code.relocations(range).iter();
        relocations.filter(|each| each.form == RelocationForm::Unknown).map(|each| each.address).collect()
    }
}

impl Surroundings for Around<'_, '_> {
    fn constant_at(&self, address: Address, size: u32) -> Option<Constant> {
        let is_known = |_: &Constant| self.unknown_fields(address..address.plus(size.into())).is_empty();
        self.functions.code.constant(address, size).filter(is_known)
    }

    fn returns(&self, callee: Address) -> bool {
        let functions = self.functions;
        let through_stub = || functions.at(functions.code.name(callee)?.defined?);
        match functions.at(callee) {
            Some(function) => function.code.start != callee || functions.may_return(function),
            None => through_stub().is_none_or(|function| functions.may_return(function)),
        }
    }

    fn definition(&self, callee: Address) -> Address {
        let stub = self.functions.code.name(callee).filter(|named| named.route == Route::Stub);
        stub.and_then(|named| named.defined).unwrap_or(callee)
    }

    fn is_funclet(&self, address: Address) -> bool {
        let machine = self.functions.code.machine;
        let has_no_frame = |rule: flow::CfaRule| {
            machine.register_of_dwarf(rule.register) == Some(machine.stack_pointer)
                && rule.offset == machine.entry_depth()
        };
        // On i386 no table tells a funclet from other code that no edge reaches.
        self.has_funclets() && (machine.callee_may_pop || self.cfa_rule(address).is_some_and(has_no_frame))
    }

    fn global_pointer(&self) -> Option<Address> {
        self.functions.code.global_pointer
    }

    fn cfa_rule(&self, address: Address) -> Option<flow::CfaRule> {
        let CfaRule::Offset(register, offset) = self.unwinding(address)?.cfa_at(address)? else {
            return None;
        };
        Some(flow::CfaRule { register: register.0, offset })
    }
}

impl Functions<'_> {
    /// Whether the unwind tables give the function at `start` a handler that may call funclets.
    fn lists_handler(&self, start: Address) -> bool {
        self.unwind.handler(start).is_some_and(|handler| {
            let name = match &handler {
                FixupValue::Address(address) => self.code.name_at(*address),
                FixupValue::Import(name, _) => Some(name.as_bytes()),
                _ => None,
            };
            name.is_none_or(|name| !PLAIN_HANDLERS.contains(&name))
        })
    }

    /// On i386, Windows has no unwind tables: a function with handlers stores a record's address at `fs:[0]`.
    fn registers_handler(&self, code: &Range<Address>) -> bool {
        let (target, bytes) = (self.code.binary.target, self.code.bytes_at(code.start));
        let bytes = bytes.get(..(code.end.0.saturating_sub(code.start.0)) as usize).unwrap_or(bytes);
        (target.platform, target.arch) == (Platform::Windows, Arch::I386)
            && memchr::memchr_iter(0x64, bytes).any(|at| match bytes[at + 1..] {
                [0xa3, 0, 0, 0, 0, ..] => true,
                [0x89, operands, 0, 0, 0, 0, ..] => operands & 0xc7 == 5,
                _ => false,
            })
    }

    fn may_return(&self, function: &Listed) -> bool {
        if function.returns.load(Ordering::Relaxed) == UNASKED {
            let may = function.size() > MAX_NO_RETURN_SIZE
                || self.seems_to_return(function)
                || self.has_way_out(function);
            function.returns.store(if may { MAY_RETURN } else { NEVER_RETURNS }, Ordering::Relaxed);
        }
        function.returns.load(Ordering::Relaxed) == MAY_RETURN
    }

    /// Whether x86 code has the bytes of an epilogue, which is far quicker to tell than what they are.
    fn seems_to_return(&self, function: &Listed) -> bool {
        let bytes =
            self.code.bytes_at(function.code.start).get(..function.size() as usize).unwrap_or_default();
        // `ret` at the end, or after `pop` or `leave`.
        let is_epilogue =
            |at: usize| at + 1 == bytes.len() || matches!(bytes[..at].last(), Some(0x58..=0x5f | 0xc9));
        // Linux has a jump to one routine in place of each `ret`.
        let is_thunk = |at: usize| {
            let distance = bytes[at + 1..].first_chunk().map(|distance| i32::from_le_bytes(*distance));
            let next = function.code.start.plus(at as u64 + 5);
            self.code
                .return_thunk
                .zip(distance)
                .is_some_and(|(thunk, distance)| next.0.wrapping_add_signed(distance.into()) == thunk.0)
        };
        matches!(self.code.binary.target.arch, Arch::X86_64 | Arch::I386)
            && (memchr::memchr_iter(0xc3, bytes).any(is_epilogue)
                || memchr::memchr_iter(0xe9, bytes).any(is_thunk))
    }

    /// Whether a function has a return or a jump to elsewhere, or runs on into the next one.
    fn has_way_out(&self, function: &Listed) -> bool {
        let ranges = || std::iter::once(&function.code).chain(&function.cold);
        let is_outside = |target| !ranges().any(|range| range.contains(&target));
        let has_literals = self.code.binary.target.arch == Arch::Arm;
        let mut decoder = Decoder::new(self.code.machine);
        ranges().any(|range| {
            let mut code = Code::default();
            decoder.decode(&self.code, range.clone(), &mut code);
            let mut instructions =
                code.instructions().iter().filter(|each| each.content != Content::Data || !has_literals);
            // Padding has no operations.
            let last = instructions
                .clone()
                .rfind(|each| each.control != Control::Next || !code.operations(each).is_empty());
            last.is_none_or(|last| {
                matches!(last.control, Control::Next | Control::Branch(..)) || last.predicate.is_some()
            }) || instructions.any(|instruction| match instruction.control {
                Control::Return | Control::Jump(Destination::Indirect(_)) => true,
                Control::Jump(Destination::Direct(target)) | Control::Branch(_, target) => is_outside(target),
                Control::Next | Control::Call(_) | Control::Stop => instruction.content == Content::Data,
            })
        })
    }
}
