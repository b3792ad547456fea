//! Which of the stores to a bitfield's bytes are writes to it. An assignment to a neighbour stores its bits too.

use foldhash::HashMap;
use memlens_analysis::flow::Access;
use memlens_analysis::running::Object;
use memlens_isa::{Operand, Operation, Operator};
use memlens_model::{Endian, RunAddress};

use crate::Run;
use crate::replay::{Origin, Write};

impl Run<'_, '_> {
    /// Tells of each write to an object's bytes whether it only puts a bitfield's bits back as they were.
    pub(crate) fn neighbours_of(&self, object: &Object) -> impl FnMut(&Write) -> bool {
        let mut put_back = HashMap::default();
        move |write| {
            let by = write.by.filter(|_| object.bits.is_some() && write.origin == Origin::Instruction);
            let kept = by.and_then(|by| *put_back.entry(by.pc).or_insert_with(|| self.bits_put_back(by.pc)));
            kept.is_some_and(|kept| {
                own_bits(object, write.whole.start) & !u128::from(kept) == 0 && !changes(object, write)
            })
        }
    }

    /// The bits that a store puts back as they were just loaded, as one does that assigns to a bitfield.
    fn bits_put_back(&self, pc: RunAddress) -> Option<u64> {
        let file = self.file_at(pc)?;
        let flow = &file.inside(file.routine(pc)?)?.0.flow;
        let index = flow.instruction_at(file.module.at_link_time(pc))?;
        let store = flow.accesses(index).iter().find(|access| access.stored.is_some())?;
        let loads_it = |other: &usize| {
            let is_same = |access: &Access| flow.values().spelled_alike(access.address, store.address);
            flow.accesses(*other).iter().any(|access| access.loaded.is_some() && is_same(access))
        };
        let load = (flow.block_around(index).start..=index).rfind(loads_it)?;
        // For each register, the bits of it that are still those that were loaded.
        let mut kept = HashMap::default();
        for at in load..=index {
            for operation in flow.operations(at) {
                let of = |operand| {
                    if let Operand::Register(from) = operand { kept.get(&from).copied() } else { None }
                };
                let result = match *operation {
                    Operation::Store { from, .. } if at == index => return of(from),
                    Operation::Load { to, .. } if at == load => Some((to, Some(u64::MAX))),
                    Operation::Copy { to, from } => Some((to, of(from))),
                    Operation::Extend { to, from, .. } => Some((to, of(from.into()))),
                    Operation::Compute { to, operator, left, right, .. } => Some((
                        to,
                        match (operator, right) {
                            (Operator::And, Operand::Constant(mask)) => {
                                of(left).map(|bits| bits & mask as u64)
                            }
                            (Operator::Or | Operator::Xor, Operand::Constant(mask)) => {
                                of(left).map(|bits| bits & !mask as u64)
                            }
                            (Operator::Or, _) => of(left).xor(of(right)).filter(|bits| *bits != u64::MAX),
                            (Operator::ReplaceLow(size), _) if u32::from(size) >= store.size => of(right),
                            _ => None,
                        },
                    )),
                    _ => None,
                };
                kept.retain(|register, _| !operation.writes().contains(*register));
                kept.extend(result.and_then(|(to, bits)| Some((to, bits?))));
            }
        }
        None
    }
}

/// Whether a write changes any bit of an object.
#[inline]
pub fn changes(object: &Object, write: &Write) -> bool {
    let number = |bytes: &[u8]| Endian::Little.number(&bytes[..bytes.len().min(16)]);
    match object.bits {
        Some(_) => (number(&write.before) ^ number(&write.after)) & own_bits(object, write.address) != 0,
        None => write.before != write.after,
    }
}

/// Which bits of the number at an address are those of a bitfield.
fn own_bits(bitfield: &Object, address: RunAddress) -> u128 {
    let ((before, width), start) = bitfield.bits.zip(bitfield.address()).unwrap_or_default();
    let first = 8 * (i128::from(start.0) - i128::from(address.0)) + i128::from(before);
    let below = |bit: i128| !u128::MAX.unbounded_shl(bit.clamp(0, 128) as u32);
    below(first + i128::from(width)) & !below(first)
}
