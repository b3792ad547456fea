//! What a value is for: an argument that arrives, an argument of a call, or the function's result.
//!
//! A register is followed from the instruction that sets it. It carries an argument if it reaches a call
//! whose declaration says so, or if nothing but that call can use it. It carries the result if it reaches
//! each return, and the function's own declaration says so.

use memlens_analysis::flow::Value;
use memlens_analysis::frame::Content;
use memlens_analysis::operands::{Subject, Usage};
use memlens_isa::{Control, Destination, Meaning, Register, Term};
use memlens_model::{Arch, Encoding, TypeId, TypeKind};

use super::terms::{bare, short};
use super::{Explainer, Lesson, Site};

/// How many instructions a register is followed for.
const MAX_STEPS: usize = 64;

const ORDINALS: [&str; 8] = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"];

impl Explainer<'_, '_> {
    /// A clause on what an instruction's value is for, from its semicolon on.
    pub(super) fn purpose(&self, site: &Site, meaning: &Meaning) -> Option<String> {
        let (to, from) = match meaning {
            Meaning::Copy { to, from } | Meaning::Widen { to, from, .. } => (Some(to), Some(from)),
            Meaning::Store { from, .. } | Meaning::Push(from) if let [from] = &from[..] => (None, Some(from)),
            Meaning::Load { to, .. } if let [to] = &to[..] => (Some(to), None),
            Meaning::Sum { to, .. }
            | Meaning::Compute { to, .. }
            | Meaning::Convert { to, .. }
            | Meaning::Select { to, .. } => (Some(to), None),
            _ => return None,
        };
        let index = site.index;
        let purpose = to
            .and_then(|to| self.argument(index, to, from).or_else(|| self.result(index, to)))
            .or_else(|| self.stack_argument(site))
            .or_else(|| self.parameter(index, from?))?;
        Some(format!("; {purpose}"))
    }

    fn parameter(&self, index: usize, from: &Term) -> Option<String> {
        let register =
            from.register().filter(|own| self.value(index, from) == Some(Value::at_entry(*own)))?;
        let arguments = (!self.is_clone()).then(|| self.namer.own_arguments())?;
        let parameter = arguments.into_iter().find(|each| each.register == register)?;
        self.teach(Lesson::Arguments(self.machine.convention));
        Some(format!("the {} argument arrived in {}", ORDINALS.get(parameter.position)?, bare(from)))
    }

    /// Whether the compiler may have changed the function's parameters and result.
    fn is_clone(&self) -> bool {
        self.namer.function().heading.symbol.as_ref().is_some_and(|symbol| symbol.contains('.'))
    }

    /// Whether an instruction may use a register, and whether it changes it.
    fn touches(&self, index: usize, register: Register) -> (bool, bool) {
        let operations = self.flow.operations(index);
        let is_named = |term: &Term| term.register() == Some(register);
        // Operations leave out the inputs of what they do not model.
        let is_input = match &self.meanings[index] {
            Some(Meaning::Compute { left, right, .. } | Meaning::Compare { left, right, .. }) => {
                is_named(left) || is_named(right)
            }
            Some(Meaning::Copy { from, .. } | Meaning::Convert { from, .. }) => is_named(from),
            Some(Meaning::Select { yes, no, .. }) => is_named(yes) || is_named(no),
            Some(Meaning::Store { from, .. }) => from.iter().any(is_named),
            Some(Meaning::Call(pointer) | Meaning::Jump(pointer)) => pointer.as_ref().is_some_and(is_named),
            Some(Meaning::Phrase(..) | Meaning::Divide { .. }) | None => !operations.is_empty(),
            _ => false,
        };
        (
            is_input || operations.iter().any(|operation| operation.reads().contains(register)),
            operations.iter().any(|operation| operation.writes().contains(register)),
        )
    }

    /// The call that always follows an instruction before any other transfer.
    fn next_call(&self, index: usize) -> Option<usize> {
        let mut later = (index + 1..self.flow.instructions().len()).take(MAX_STEPS);
        let next = later.find(|&each| self.flow.instructions()[each].control != Control::Next)?;
        let is_call = match self.flow.instructions()[next].control {
            Control::Call(_) => true,
            Control::Jump(_) => self.namer.called(next).is_some_and(|named| named.offset == 0),
            _ => false,
        };
        is_call.then_some(next)
    }

    fn call_name(&self, call: usize) -> String {
        self.callee_name(call).unwrap_or_else(|| {
            format!("the call at {}", self.address(self.flow.instructions()[call].address))
        })
    }

    fn argument(&self, index: usize, to: &Term, from: Option<&Term>) -> Option<String> {
        let (register, call) = (to.register()?, self.next_call(index)?);
        let machine = self.flow.callee_machine(call);
        let uses: Vec<_> = (index + 1..=call).map(|each| self.touches(each, register)).collect();
        if uses.iter().any(|(_, changes)| *changes) {
            return None;
        }
        let (name, callee, arguments) = (bare(to), self.call_name(call), self.namer.arguments(call));
        if let Some(argument) = arguments.iter().find(|argument| argument.register == register) {
            self.teach(Lesson::Arguments(machine.convention));
            let own = argument.name.as_ref().map(|name| format!(", {name},")).unwrap_or_default();
            return Some(format!(
                "{name} carries the {} argument{own} to {callee}",
                ORDINALS.get(argument.position)?
            ));
        }
        let prototype = self.namer.callee_prototype(call);
        let is_complete =
            prototype.as_ref().is_some_and(|own| !own.variadic && own.parameters.len() == arguments.len());
        let most = prototype.as_ref().and_then(|own| self.namer.most_general_arguments(own, machine));
        let is_spare =
            most.is_some_and(|most| machine.arguments.iter().skip(most).any(|own| *own == register));
        let is_scrub = self.holds_guard(index, to) && call > index + 1;
        let is_unknown =
            prototype.is_some_and(|own| own.convention.is_some_and(|own| Some(own) != machine.convention));
        if is_complete
            || is_spare
            || is_unknown
            || is_scrub
            || uses.iter().any(|(reads, _)| *reads)
            || self.outlives(call, register)
        {
            return None;
        }
        if let Some(&Term::Number { value: number @ 0..=8, .. }) = from
            && self.arch == Arch::X86_64
            && machine.home_space == 0
            && register == machine.results[0]
        {
            self.teach(Lesson::Variadic);
            let plural =
                if number == 1 { "register carries an argument" } else { "registers carry arguments" };
            return Some(format!("that tells {callee} that {number} vector {plural}"));
        }
        let place = |registers: &[Register]| ORDINALS.get(registers.iter().position(|own| *own == register)?);
        let carrier = match place(machine.arguments) {
            Some(ordinal) => format!("the {ordinal} argument register"),
            None if self.arch == Arch::Arm => {
                place(machine.float_arguments).map(|_| "an argument register".into())?
            }
            None => format!("the {} floating-point argument register", place(machine.float_arguments)?),
        };
        self.teach(Lesson::Arguments(machine.convention));
        Some(format!("{name}, {carrier}, carries it to {callee}"))
    }

    /// gcc keeps values in argument registers across a call, if it has seen that the callee leaves them alone.
    fn outlives(&self, call: usize, register: Register) -> bool {
        let is_result =
            self.machine.results[0] == register || self.machine.float_results.first() == Some(&register);
        let is_local = || self.namer.callee(call).is_some_and(|callee| callee.address.is_some());
        let later = (call + 1..self.flow.instructions().len()).take(MAX_STEPS);
        let later = later.take_while(|&each| {
            matches!(self.flow.instructions()[each].control, Control::Next | Control::Branch(..))
        });
        let first = later.map(|each| self.touches(each, register)).find(|&(reads, changes)| reads || changes);
        !is_result && first.is_some_and(|(reads, _)| reads) && is_local()
    }

    fn stack_argument(&self, site: &Site) -> Option<String> {
        let mut written = site.operands.iter().filter(|operand| operand.usage == Usage::Write);
        written.find(|operand| matches!(operand.subject, Subject::Slot(Content::Outgoing)))?;
        let call = self.next_call(site.index)?;
        self.teach(Lesson::Arguments(self.flow.callee_machine(call).convention));
        Some(format!("the stack is where {} looks for arguments", self.call_name(call)))
    }

    /// The one register in which a function returns a value of a type.
    pub(super) fn result_register(&self, ty: TypeId) -> Option<Register> {
        let types = self.namer.types()?;
        let size = types.size(ty).filter(|size| *size > 0)?;
        match types.peel(ty).1.kind {
            // On Arm and RISC-V a compiler's flag decides where a floating-point result goes.
            TypeKind::Scalar(Encoding::Float) => {
                let is_fixed = size <= 8 && matches!(self.arch, Arch::X86_64 | Arch::Aarch64);
                self.machine.float_results.first().copied().filter(|_| is_fixed)
            }
            TypeKind::Scalar(Encoding::Complex | Encoding::Decimal | Encoding::Other) => None,
            TypeKind::Scalar(_) | TypeKind::Enum { .. } | TypeKind::Pointer { .. } => {
                (size <= self.machine.word.into()).then_some(self.machine.results[0])
            }
            _ => None,
        }
    }

    /// The register of the function's own result, and the size of that.
    fn own_result(&self) -> Option<(Register, u32)> {
        let ty = self.namer.function().heading.prototype.as_ref().filter(|_| !self.is_clone())?.result;
        Some((self.result_register(ty)?, self.namer.types()?.size(ty)? as u32))
    }

    fn result(&self, index: usize, to: &Term) -> Option<String> {
        let (register, size) = self.own_result()?;
        let is_whole = !self.is_x86() || to.size() >= Some(size);
        (to.register() == Some(register) && is_whole && self.is_returned(index, register)).then(|| {
            self.teach(Lesson::Result);
            format!("that is the result of {}", short(&self.namer.function().heading.name))
        })
    }

    /// Whether every path from an instruction that returns at all does so with a register unchanged.
    fn is_returned(&self, index: usize, register: Register) -> bool {
        let (mut paths, mut returns) = (vec![Some(index + 1)], false);
        for _ in 0..MAX_STEPS {
            let Some(next) = paths.pop() else { return returns };
            let Some((at, instruction)) = next.and_then(|at| Some((at, self.flow.instructions().get(at)?)))
            else {
                return false;
            };
            match instruction.control {
                _ if self.touches(at, register).1 => return false,
                Control::Return if instruction.predicate.is_none() => returns = true,
                Control::Next | Control::Return => paths.push(Some(at + 1)),
                Control::Jump(Destination::Direct(to)) => paths.push(self.flow.instruction_at(to)),
                Control::Branch(_, to) => paths.extend([Some(at + 1), self.flow.instruction_at(to)]),
                Control::Call(_) if self.fails_check(at) => {}
                _ => return false,
            }
        }
        false
    }

    pub(super) fn return_action(&self, arguments: u32) -> String {
        let how = match self.machine.link_register {
            Some(link) => format!("jumps to the return address in {}", self.machine.name(link)),
            None => "pops the return address and jumps there".into(),
        };
        let extra = if arguments > 0 {
            format!(", taking {arguments} bytes of arguments off the stack")
        } else {
            String::new()
        };
        let result = self.own_result().map(|(register, size)| {
            let size =
                if self.machine.vector.contains(register) || self.is_x86() { size } else { size.max(4) };
            format!("; the result is in {}", self.machine.part_name(register, size))
        });
        format!("returns to the caller: {how}{extra}{}", result.unwrap_or_default())
    }
}
