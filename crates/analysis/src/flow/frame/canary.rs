//! The stack protector's canary: the first copy of the guard that is stored in the frame.

use memlens_isa::{Operator, Register};
use memlens_model::Address;

use super::{StackSpan, Touch};
use crate::flow::{Flow, Node, Surroundings, Value};

const COOKIE: &[u8] = b"security_cookie";

/// The copy of the guard that a function checks before it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Canary {
    /// Where it lies.
    pub span: StackSpan,
    /// Where it is copied from.
    pub guard: Guard,
    /// The instruction that stores it.
    pub instruction: usize,
}

/// Where the stack protector's secret is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// At an offset from [`Register::THREAD`] or [`Register::SYSTEM`]: `fs:0x28`, `sp_el0+1144`.
    Based(Register, i64),
    /// In `__stack_chk_guard` or `__security_cookie`. The address is that of the variable or of its GOT slot.
    Global(Address),
}

pub(super) fn find(flow: &Flow, data: &[Touch], surroundings: &dyn Surroundings) -> Option<Canary> {
    let mut stores = data.iter().filter(|touch| touch.span.size == flow.values.target.pointer_size.into());
    stores.find_map(|touch| {
        let guard = guard(flow, touch.access.stored?, surroundings)?;
        Some(Canary { span: touch.span, guard, instruction: touch.instruction })
    })
}

/// The guard that a value was loaded from.
fn guard(flow: &Flow, value: Value, surroundings: &dyn Surroundings) -> Option<Guard> {
    let values = &flow.values;
    let source = |value| match values.sole_node(value)? {
        Node::Load(load) => Some(values.resolved(load.address)),
        _ => None,
    };
    let is_named =
        |address, name: &[u8]| surroundings.name_at(address).is_some_and(|own| own.ends_with(name));
    // Windows' cookie is mixed with the address of the frame.
    if let Some(Node::Compute { operator: Operator::Xor, left, right }) = values.sole_node(value) {
        let cookie = [left, right].into_iter().find_map(|part| values.address(source(part)?))?;
        return is_named(cookie, COOKIE).then_some(Guard::Global(cookie));
    }
    let address = source(value)?;
    let base = match values.atom(address).map(|atom| values.node(atom)) {
        Some(Node::ThreadPointer) => Register::THREAD,
        Some(Node::SystemBase) => Register::SYSTEM,
        _ => {
            // Linux's guard is a variable of each processor, found from the system base.
            let is_per_cpu = values.terms(address).any(|(atom, _)| values.node(atom) == Node::SystemBase);
            let own = values.address(address).or(is_per_cpu.then(|| values.to_address(address.constant)));
            let global = own.or_else(|| values.address(source(address)?))?;
            let is_guard = is_named(global, b"stack_chk_guard") || is_named(global, COOKIE);
            return is_guard.then_some(Guard::Global(global));
        }
    };
    // Where no ABI fixes the offset, the call that reports a failed check vouches for it.
    let mut callees = flow.calls().iter().filter_map(|call| values.address(call.target));
    let is_guard = match flow.machine.guard_offset {
        Some(offset) => offset == address.constant,
        None => callees.any(|callee| is_named(callee, b"stack_chk_fail")),
    };
    is_guard.then_some(Guard::Based(base, address.constant))
}
