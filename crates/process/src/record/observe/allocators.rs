//! What calls of allocators come to, and the blocks that are out.

use foldhash::HashMap;

use crate::allocators::Service;
use crate::format::{Call, Family};
use crate::writer::{NewBlock, Writer};

/// A call of an allocator's function.
#[derive(Clone, Copy)]
pub struct Request {
    pub family: Family,
    pub service: Service,
    pub arguments: [u64; 6],
    /// Whether own code made it.
    pub direct: bool,
    pub by: Option<Call>,
}

/// What a [`Request`] came to.
#[derive(Default)]
pub struct Answer {
    released: Option<u64>,
    pub block: Option<NewBlock>,
}

/// The blocks that are out, each with a number that tells its age.
#[derive(Default)]
pub struct Heap {
    live: HashMap<u64, (u64, NewBlock)>,
    allocated: u64,
}

impl Heap {
    /// What a call did that has returned `result`. `word` reads the process's memory.
    pub fn answer(&self, request: &Request, result: u64, word: impl Fn(u64) -> u64) -> Answer {
        let Request { family, arguments, direct, .. } = *request;
        let [first, second, third, ..] = arguments;
        let block = |address, size, filled| {
            // `mmap` fails with -1.
            (address != 0 && address != u64::MAX).then_some(NewBlock {
                address,
                size,
                filled,
                family,
                direct,
            })
        };
        let resize = |size: u64| {
            let kept = self.live.get(&first).map_or(0, |(_, old)| old.size.min(size));
            let block = block(result, size, if family == Family::Mapping { size } else { kept });
            // glibc's `realloc` frees a block that is to have no bytes.
            Answer { released: (block.is_some() || result == 0 && size == 0).then_some(first), block }
        };
        let block = match request.service {
            Service::Allocate(size) => block(result, arguments[size], 0),
            Service::AllocateFilled(size) => block(result, arguments[size], arguments[size]),
            Service::Calloc => block(result, first.saturating_mul(second), first.saturating_mul(second)),
            Service::PosixMemalign => block(word(first), third, 0).filter(|_| result as u32 == 0),
            Service::Resize(size) => return resize(arguments[size]),
            Service::Reallocarray => return resize(second.saturating_mul(third)),
            Service::Release => return Answer { released: Some(first), block: None },
        };
        Answer { released: None, block }
    }

    /// Takes in an answer, and passes it on to the writer once there is one.
    pub fn apply(&mut self, answer: Answer, by: Option<Call>, mut writer: Option<&mut Writer>) {
        // A block that is given out again was freed in some way that is not watched.
        for address in answer.released.into_iter().chain(answer.block.map(|block| block.address)) {
            if let (Some(_), Some(writer)) = (self.live.remove(&address), &mut writer) {
                writer.release(address, by);
            }
        }
        if let Some(block) = answer.block {
            self.allocated += 1;
            self.live.insert(block.address, (self.allocated, block));
            writer.into_iter().for_each(|writer| writer.allocate(block, by));
        }
    }

    /// Gives a writer the blocks that are out when recording starts.
    pub fn report(&self, writer: &mut Writer) {
        let mut live: Vec<_> = self.live.values().collect();
        live.sort_unstable_by_key(|(age, _)| age);
        live.into_iter()
            .for_each(|(_, block)| writer.allocate(NewBlock { filled: block.size, ..*block }, None));
    }
}
