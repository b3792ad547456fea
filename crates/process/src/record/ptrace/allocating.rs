//! Follows calls of allocators, from a breakpoint at each function to one where the call returns.
//!
//! Only the outermost call counts: `new` calls `malloc`, which may call `mmap`.

use super::thread::{Allocating, Thread};
use super::{Flow, Session};
use crate::allocators::Service;
use crate::format::{Family, span};
use crate::record::observe::allocators::Request;
use crate::record::observe::memory::Peek;

impl Session<'_> {
    /// Notes that a thread has arrived at an instruction, which may be in one of the watched functions.
    pub(super) fn watch(&mut self, thread: &mut Thread) -> Flow {
        if self.modules.stops.lookups.contains(&thread.pc()) {
            let name = self.view().string(thread.registers.rdi);
            self.capture.secrets.ask_for(&name);
        }
        self.watch_allocators(thread)
    }

    fn watch_allocators(&mut self, thread: &mut Thread) -> Flow {
        let (pc, stack) = (thread.pc(), thread.registers.rsp);
        if let Some(call) = thread.allocating.filter(|call| stack > call.stack) {
            let answer =
                self.heap.answer(&call.request, thread.registers.rax, |address| self.view().word(address));
            // Otherwise an exception has left the call.
            let has_returned = pc == call.return_address;
            let is_resize = matches!(call.request.service, Service::Resize(_) | Service::Reallocarray);
            let moved = answer
                .block
                .filter(|block| has_returned && is_resize && block.address != call.request.arguments[0]);
            let copied = moved.filter(|block| block.family != Family::Mapping);
            if thread.tells_allocator_apart() {
                thread.written.extend(copied.map(|block| span(block.address, block.filled)));
                self.compare_memory(thread)?;
            }
            thread.allocator_calls += u64::from(!thread.is_stepping);
            (thread.allocating, thread.long_runs) = (None, 0);
            if has_returned && call.counts {
                self.heap.apply(answer, call.request.by, self.is_recording.then_some(self.writer));
            }
        }
        if let Some(&(family, service)) =
            self.modules.stops.allocators.get(&pc).filter(|_| thread.allocating.is_none())
        {
            if thread.tells_allocator_apart() {
                self.compare_memory(thread)?;
            }
            let return_address = self.view().word(stack);
            let direct = self.modules.is_own(return_address);
            let counts = family != Family::Mapping || direct || !self.modules.are_in_one(pc, return_address);
            let request =
                Request { family, service, arguments: thread.arguments(), direct, by: thread.cause };
            thread.allocating = Some(Allocating { request, stack, return_address, counts });
        }
        Ok(())
    }
}
