//! Bytes that no compiler wrote must not make the pass panic or hang.

use std::ops::Range;

use memlens_analysis::flow::{Analyser, CfaRule, Constant, Node, Surroundings};
use memlens_isa::{Content, Program};
use memlens_model::{Address, Endian};

use crate::{Built, GCC};

/// Code with some bytes changed, in a file whose other answers are arbitrary.
struct Damaged {
    start: Address,
    bytes: Vec<u8>,
    marks: Vec<(Address, Content)>,
}

fn scramble(number: u64) -> u64 {
    (number ^ number >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31).wrapping_add(1)
}

impl Program for Damaged {
    fn bytes_at(&self, address: Address) -> &[u8] {
        address
            .offset_from(self.start)
            .and_then(|offset| self.bytes.get(offset as usize..))
            .unwrap_or_default()
    }

    fn name_at(&self, _: Address) -> Option<&[u8]> {
        None
    }

    fn marks(&self, _: Range<Address>) -> Vec<(Address, Content)> {
        self.marks.clone()
    }
}

impl Surroundings for Damaged {
    fn constant_at(&self, address: Address, size: u32) -> Option<Constant> {
        let stored =
            self.bytes_at(address).get(..size as usize).map(|bytes| Endian::Little.number(bytes) as u64);
        Some(Constant::Number(
            stored.unwrap_or([scramble(address.0), 1 << 63, u64::MAX][address.0 as usize % 3]),
        ))
    }

    fn cfa_rule(&self, address: Address) -> Option<CfaRule> {
        let number = scramble(address.0);
        Some(CfaRule {
            register: number as u16 % 40,
            offset: [number as i64, i64::MIN, 16][number as usize % 3],
        })
    }
}

#[test]
fn damaged_functions_are_analysed_to_the_end() {
    let mut random = std::iter::successors(Some(1), |&state| Some(scramble(state)));
    for compiler in GCC {
        let built = Built::new(compiler, "-O2", "frames");
        let linked = built.linked();
        let mut analyser = Analyser::new(linked.target).unwrap();
        for (round, (_, ranges)) in linked.functions.iter().cycle().take(1000).enumerate() {
            let (range, length) = (ranges[0].clone(), (ranges[0].end.0 - ranges[0].start.0) as usize);
            let mut bytes = linked.bytes_at(range.start)[..length].to_vec();
            for number in random.by_ref().take(1 + round % 7 * round % 50) {
                bytes[(number >> 8) as usize % length] = number as u8;
            }
            let damaged = Damaged { start: range.start, bytes, marks: linked.marks(range.clone()) };
            let flow = analyser.analyse(&ranges[..1], &damaged);
            assert_eq!(flow.instructions().last().map(|last| last.end()), Some(range.end));
            flow.frame(&damaged);
            for index in 0..flow.instructions().len() {
                for (atom, _) in flow.results(index).iter().flat_map(|&(_, value)| flow.values().terms(value))
                {
                    match flow.values().node(atom) {
                        Node::Load(load) => _ = flow.change_since(&load, index),
                        _ => _ = flow.induction(atom),
                    }
                }
            }
        }
        assert!(analyser.analyse(&[], &linked).frame(&linked).accessed.is_empty());
    }
}
