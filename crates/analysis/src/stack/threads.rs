//! The functions that a call starts as threads, or sets as signal handlers.

use super::arrays::Item;
use super::body::{Key, Scan};
use super::targets::Evaluator;
use crate::flow::Value;
use crate::functions::CodeMap;

/// The functions that start a thread or set a signal's handler, each with the argument that says which.
const STARTERS: [(&str, usize); 17] = [
    ("pthread_create", 2),
    ("thrd_create", 1),
    ("clone", 0),
    ("signal", 1),
    (SIGACTION, 1),
    ("xTaskCreate", 0),
    ("xTaskCreateStatic", 0),
    ("xTaskCreatePinnedToCore", 0),
    ("osThreadNew", 0),
    ("z_impl_k_thread_create", 3),
    ("_tx_thread_create", 2),
    ("_txe_thread_create", 2),
    ("chThdCreateStatic", 3),
    ("rt_thread_create", 1),
    ("rt_thread_init", 2),
    ("kthread_create_on_node", 0),
    ("kernel_thread", 0),
];

/// Its argument points at a struct that starts with the handler.
const SIGACTION: &str = "sigaction";

/// The name of a callee that is one of those, and its argument.
pub(super) fn starter(code: &CodeMap, callee: Key) -> Option<(&'static str, usize)> {
    let symbol = match callee {
        Key::Import(symbol) => symbol,
        _ => &code.symbols_at(callee.address()?).first()?.name,
    };
    STARTERS.into_iter().find(|(name, _)| *name == symbol)
}

impl<'f> Scan<'_, 'f, '_> {
    /// Notes the function that a call to something like `pthread_create` starts.
    pub fn note_thread(&mut self, call: usize, callee: Key) {
        let flow = self.flow;
        let Some((symbol, number)) = starter(&self.functions.code, callee) else { return };
        let on_stack = || {
            let place = flow.stack_pointer(call)?.plus(number as i64 * i64::from(flow.machine().word));
            let earlier = (flow.block_around(call).start..call).rev().flat_map(|index| flow.accesses(index));
            let is_there = |address| flow.values().stack_address(address) == Some(place);
            earlier.filter(|access| is_there(access.address)).find_map(|access| access.stored)
        };
        let argument = match flow.machine().arguments.get(number) {
            Some(&register) => flow.registers().before(call, register),
            None => on_stack(),
        };
        let items = match argument {
            Some(action) if symbol == SIGACTION => self.first_members(action),
            _ => argument
                .and_then(|value| Evaluator::new(self.functions, flow).functions(value))
                .unwrap_or_default(),
        };
        self.body
            .starts
            .extend(items.into_iter().filter_map(|item| Key::of(self.functions, item)?.address()));
    }

    /// The pointer with which a constant struct starts, or those that this function stores at a struct's start.
    fn first_members(&self, pointer: Value) -> Vec<Item<'f>> {
        let (flow, values, code) = (self.flow, self.flow.values(), &self.functions.code);
        let accesses = (0..flow.instructions().len()).flat_map(|index| flow.accesses(index));
        let there = accesses.filter(|access| values.resolved(access.address) == values.resolved(pointer));
        let stored = there
            .filter_map(|access| Evaluator::new(self.functions, flow).functions(access.stored?))
            .flatten();
        let constant =
            values.address(pointer).and_then(|at| Item::at(code, at, code.binary.target.pointer_size.into()));
        stored.chain(constant).filter(|&item| item != Item::Number(0)).collect()
    }
}
