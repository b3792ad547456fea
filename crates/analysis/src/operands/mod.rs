//! Which variable each instruction touches.
//!
//! The flow pass gives each address as a constant plus multiples of unknowns, and debug info ties variables
//! to such values (`bindings`). `locate` collects every object that the address can count from: a variable in
//! the frame, a static (`statics`), or what a pointer points at (`pointers`). `members` goes down each one's
//! type to the member of the accessed width, and the best of these routes is written as a path (`spelling`).
//!
//! A path is given only if it leads to the operand at that very instruction. Once a variable on the way has
//! moved on, or a pointer on the way may have been overwritten, only the type's member is given.
//!
//! A [`Namer`] answers for one function. Instructions go by their index in the [`Flow`].

mod addresses;
mod bindings;
mod bits;
mod calls;
mod constants;
mod convention;
mod demand;
mod ends;
mod expressions;
mod integers;
mod linear;
mod lines;
mod locals;
mod locate;
mod members;
mod pointers;
mod received;
mod roles;
mod scopes;
mod sought;
mod source;
mod spelling;
mod statics;
mod threads;
mod uses;
mod visibility;
mod vptr;

use std::cell::{Cell, OnceCell, RefCell};

use memlens_isa::{Operation, Register, RegisterSet};
use memlens_model::{Arch, Compiler, Function, ScopeId, StaticPlace, TypeId};
use smallvec::SmallVec;

use self::bindings::Bindings;
pub use self::calls::Callee;
pub use self::convention::Argument;
pub use self::expressions::address_of;
use self::locate::Route;
use self::members::Want;
pub use self::roles::Role;
use self::scopes::Scopes;
pub use self::sought::{Owner, Sought, split_members};
pub use self::source::SourceLines;
pub use self::statics::Globals;
use self::statics::UnitStatics;
pub use self::uses::{Census, Use};
use crate::Types;
use crate::flow::{Access, Flow, FrameFacts, Node, Registers, Value};
use crate::frame::{Anchors, Content, Frame};
use crate::functions::{Analysed, CodeMap, Listed, Reader};
use crate::overlaps::Overlaps;

/// Names what the instructions of one function work on.
pub struct Namer<'r, 'a> {
    reader: &'r Reader<'r, 'a>,
    function: &'r Analysed<'r, 'a>,
    globals: &'r Globals<'a>,
    sources: Option<&'r dyn SourceLines>,
    listed: &'r Listed,
    flow: &'r Flow,
    facts: FrameFacts,
    scopes: Scopes,
    bindings: Bindings,
    /// Whether each variable has room of its own.
    is_unoptimised: bool,
    /// The frame, and the bytes of its slots that hold no variable.
    frame: OnceCell<(Frame, Overlaps<i64>)>,
    by_name: OnceCell<visibility::ByName>,
    /// For each scope, the body of the innermost function around it that is not a library's.
    shown_bodies: OnceCell<Vec<ScopeId>>,
    lines: OnceCell<Option<lines::Lines>>,
    /// The values at which loops that step through memory end.
    limits: OnceCell<Vec<Value>>,
    statics: OnceCell<std::sync::Arc<UnitStatics<'a>>>,
    /// The types that the function's pointers are seen to step over.
    stepped: OnceCell<Vec<TypeId>>,
    registers: RefCell<Registers<'r>>,
    /// How many more addresses the current question may look at.
    fuel: Cell<u32>,
    /// What the uses are being sought of.
    sought: Cell<Option<&'r Sought>>,
}

/// Memory that an instruction reads or writes, or whose address it takes.
#[derive(Clone, Debug)]
pub struct Operand {
    /// What is done with it.
    pub usage: Usage,
    /// How many bytes; 0 for an address, and where the instruction does not fix that.
    pub size: u32,
    /// Its address.
    pub address: Value,
    /// What it is.
    pub subject: Subject,
    /// The value that is written, if any. [`Namer::stored`] spells it.
    pub stored: Option<Value>,
}

impl Operand {
    fn of(access: &Access, size: u32, subject: Subject) -> Self {
        let usage = match (access.loaded, access.stored) {
            (Some(_), Some(_)) => Usage::ReadWrite,
            (_, Some(_)) => Usage::Write,
            _ => Usage::Read,
        };
        Self { usage, size, address: access.address, subject, stored: access.stored }
    }
}

/// What an instruction does with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// It reads it.
    Read,
    /// It writes it.
    Write,
    /// It changes it in place.
    ReadWrite,
    /// It takes its address.
    Address,
}

/// What some memory is.
#[derive(Clone, Debug)]
pub enum Subject {
    /// A variable, or a part of an object of a known type.
    Place(Place),
    /// A slot of the frame that holds no variable now.
    Slot(Content),
    /// The secret that the stack protector copies into each frame.
    Guard,
    /// A constant without a name, as a literal or in words: `"Good day"`, `1.5`, `jump table`.
    Constant(String),
    /// The GOT slot for a symbol, demangled, if that is known.
    Got(Option<String>),
    /// A function, by name.
    Code(String),
    /// Nothing is known.
    Unknown,
}

/// A variable, or a part of an object of a known type.
#[derive(Clone, Debug)]
pub struct Place {
    /// The way to it as the source would write it: `p->next->id`. An index that is not known reads `?`.
    pub path: Option<String>,
    /// Without a path, the way to it from a type: `node.id`.
    pub field: Option<Field>,
    /// Without either, the way to it from a pointer that has changed since: `*(old p)`.
    pub former: Option<String>,
    /// Whether it is a C++ reference itself, and not what that refers to.
    pub is_reference: bool,
    /// Its type, which is [`TypeId::UNKNOWN`] for a symbol without debug info.
    pub ty: TypeId,
    /// How the access lies on it.
    pub fit: Fit,
    /// The further members for [`Fit::Several`], or the candidates for [`Fit::OneOf`]. They are paths if
    /// there is a path, and otherwise fields.
    pub others: Vec<String>,
    /// The static that holds it.
    pub storage: Option<StaticPlace>,
}

/// The way to a member from its type.
#[derive(Clone, Debug)]
pub struct Field {
    /// Such as `node.at.x`.
    pub text: String,
    /// How much of the text is the type's name.
    pub type_length: usize,
}

/// How an access lies on a [`Place`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// It is just that.
    Exact,
    /// It is the bytes around that bitfield.
    Bits,
    /// It is a part of that, from this offset.
    Part(u64),
    /// It starts there, and goes on into padding or the unknown.
    Wider,
    /// It starts there, and goes on into further members.
    Several,
    /// It is so many elements, from that one on.
    Elements(u64),
    /// It is at this offset in that, where members overlap and nothing tells which is meant. For an address it
    /// may also be that itself, or the end of what lies before it.
    OneOf(u64),
}

/// A register that holds a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// The register.
    pub register: Register,
    /// How many bytes of it the variable takes.
    pub size: u32,
    /// The variable, or the member of it.
    pub path: String,
    /// Its type.
    pub ty: TypeId,
    /// Whether the instruction puts it there, and does not find it there.
    pub is_result: bool,
}

impl<'r, 'a> Namer<'r, 'a> {
    /// Prepares to name what `function`, which is `listed`, works on.
    pub fn new(
        globals: &'r Globals<'a>,
        reader: &'r Reader<'r, 'a>,
        listed: &'r Listed,
        function: &'r Analysed<'r, 'a>,
    ) -> Self {
        let flow = &function.flow;
        let facts = flow.frame(&function.around);
        let bindings = function.body.as_ref().zip(reader.types()).map(|(body, types)| {
            let anchors = Anchors::new(function, &facts, reader.functions.code.binary.kind);
            Bindings::new(flow, body, types, &anchors, &facts)
        });
        Self {
            reader,
            function,
            globals,
            sources: None,
            listed,
            flow,
            scopes: Scopes::new(flow, function.body.as_ref()),
            bindings: bindings.unwrap_or_default(),
            is_unoptimised: function.body.as_ref().is_some_and(crate::frame::is_unoptimised),
            facts,
            frame: OnceCell::new(),
            by_name: OnceCell::new(),
            shown_bodies: OnceCell::new(),
            lines: OnceCell::new(),
            limits: OnceCell::new(),
            statics: OnceCell::new(),
            stepped: OnceCell::new(),
            registers: RefCell::new(flow.registers()),
            fuel: Cell::new(0),
            sought: Cell::new(None),
        }
    }

    /// Lets it read the source, where two things have one address and the code does not tell which is meant.
    #[must_use]
    pub fn with_sources(self, sources: &'r dyn SourceLines) -> Self {
        Self { sources: Some(sources), ..self }
    }

    /// The function.
    pub fn function(&self) -> &'r Analysed<'r, 'a> {
        self.function
    }

    /// The program's types, if it has debug info.
    pub fn types(&self) -> Option<&'r Types<'a>> {
        self.reader.types()
    }

    /// The program's code, and what it refers to.
    pub fn code(&self) -> &'r CodeMap<'a> {
        &self.reader.functions.code
    }

    /// What the code tells of the function's frame.
    pub fn frame_facts(&self) -> &FrameFacts {
        &self.facts
    }

    /// The innermost scope that an instruction is in.
    pub fn scope(&self, instruction: usize) -> ScopeId {
        self.scopes.at(instruction)
    }

    /// The memory that an instruction reads or writes, in order, and then the address that it takes.
    pub fn operands(&self, instruction: usize) -> Vec<Operand> {
        let mut operands = Vec::new();
        self.each_operand(instruction, |operand| operands.push(operand));
        operands
    }

    /// Like [`operands`](Self::operands), without a list.
    pub fn each_operand(&self, instruction: usize, mut visit: impl FnMut(Operand)) {
        for access in self.flow.accesses(instruction) {
            visit(self.operand(instruction, access));
        }
        if let Some(taken) = self.address_taken(instruction) {
            visit(taken);
        }
    }

    /// The variables in the registers that an instruction reads, and then in those that it sets.
    /// A register that only forms the address of an access is left out.
    pub fn holders(&self, instruction: usize) -> SmallVec<[Holder; 2]> {
        let mut holders = SmallVec::<[Holder; 2]>::new();
        if self.bindings.all.is_empty() {
            return holders;
        }
        let inputs = self.flow.operations(instruction).iter().map(|operation| match *operation {
            Operation::Load { .. } => RegisterSet::EMPTY,
            Operation::Store { from: memlens_isa::Operand::Register(from), .. } => from.into(),
            Operation::Store { .. } => RegisterSet::EMPTY,
            _ => operation.reads(),
        });
        let inputs = inputs.fold(RegisterSet::EMPTY, |all, more| all | more);
        for register in inputs.iter() {
            if let Some(holder) = self.holder(register, instruction)
                && self.can_be(&holder, self.register_before(instruction, register))
            {
                holders.push(holder);
            }
        }
        // Where paths meet, the next instruction's variables may be those of another path.
        if self.flow.block_around(instruction).contains(&(instruction + 1)) {
            for (register, value) in self.flow.results(instruction) {
                let Some(holder) = self.holder(*register, instruction + 1) else { continue };
                if !holders.contains(&holder) && self.can_be(&holder, Some(*value)) {
                    holders.push(Holder { is_result: true, ..holder });
                }
            }
        }
        // gcc's ranges often reach over the code that keeps the frame, which moves no variable.
        if !holders.is_empty()
            && self.role(instruction).is_some_and(|role| !matches!(role, Role::Return | Role::Reserve(_)))
        {
            holders.clear();
        }
        holders
    }

    /// Whether to believe that a variable has a value. An address in the program is no integer's.
    fn can_be(&self, holder: &Holder, value: Option<Value>) -> bool {
        let values = self.flow.values();
        let is_address =
            value.and_then(|value| values.atom(value)).is_some_and(|atom| values.node(atom) == Node::Image);
        !(is_address && self.is_integer(holder.ty))
    }

    /// The variable that is in a register before an instruction.
    pub fn holder(&self, register: Register, instruction: usize) -> Option<Holder> {
        let part = self.bindings.occupant(self.body()?, &self.scopes, register, instruction)?;
        let route = self
            .part_route(part)
            .filter(|_| !self.is_half_address(register, instruction))
            .filter(|_| self.visibility(part.variable, instruction) <= visibility::Visibility::Hidden)?;
        let size = self.types()?.size(route.hit.ty).or(part.size)?.min(64) as u32;
        Some(Holder {
            register,
            size,
            path: self.value_path(&route, instruction)?,
            ty: route.hit.ty,
            is_result: false,
        })
    }

    /// gcc's ranges take RISC-V's `auipc` and the instruction after it for one.
    fn is_half_address(&self, register: Register, instruction: usize) -> bool {
        let is_auipc = |before: usize| match self.flow.operations(before) {
            [operation @ Operation::Address { to, .. }] => {
                *to == register && operation.reads() == RegisterSet::EMPTY
            }
            _ => false,
        };
        instruction.checked_sub(1).is_some_and(is_auipc)
            && self.types().is_some_and(|types| types.target().arch == Arch::RiscV)
    }

    /// What a register holds before an instruction.
    pub fn register_before(&self, instruction: usize, register: Register) -> Option<Value> {
        self.registers.borrow_mut().before(instruction, register)
    }

    fn body(&self) -> Option<&'r Function<'a>> {
        self.function.body.as_ref()
    }

    fn compiler(&self) -> Option<Compiler> {
        Some(self.function.heading.prototype.as_ref()?.producer.compiler)
    }

    fn operand(&self, instruction: usize, access: &Access) -> Operand {
        let size = access.bytes(self.flow.values()).unwrap_or(access.size);
        if self.is_adrift(instruction, access) {
            return Operand::of(access, size, Subject::Unknown);
        }
        let subject = self.convention(access).or_else(|| {
            let route = self.accessed(instruction, access, size.max(1).into())?;
            Some(Subject::Place(self.place(&route, instruction)?))
        });
        let subject =
            subject.or_else(|| self.slot(access.address)).or_else(|| self.constant_read(instruction, access));
        Operand::of(access, size, subject.unwrap_or(Subject::Unknown))
    }

    fn accessed(&self, instruction: usize, access: &Access, size: u64) -> Option<Route<'a>> {
        let route = self.find(access.address, Want::bytes(size), instruction)?;
        Some(if matches!(route.hit.fit, Fit::OneOf(_)) {
            self.narrowed(route, instruction, access)
        } else {
            route
        })
    }

    /// The slot that an address is in, when no variable there can be named.
    fn slot(&self, address: Value) -> Option<Subject> {
        let place = self.flow.values().stack_address(address)?;
        let (frame, nameless) = self.frame.get_or_init(|| {
            let frame = Frame::from_facts(self.reader, self.function, &self.facts);
            let nameless = frame.slots.iter().enumerate().filter(|(_, slot)| slot.stay().is_none());
            let nameless = nameless.map(|(index, slot)| (index, slot.bytes())).collect();
            (frame, nameless)
        });
        let offset =
            place.cfa_offset().unwrap_or_else(|| 0i64.saturating_sub_unsigned(self.flow.depth(place)));
        let slot = nameless.touching(offset..=offset).min().map(|index| &frame.slots[index]);
        Some(Subject::Slot(slot.map_or(Content::Unknown { address_taken: false }, |slot| slot.content)))
    }
}
