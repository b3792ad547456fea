//! Where the data goes, which a module says in code: by a segment's expression, or with threads in its start function.
//!
//! The code is run with every global as zero, so that a library's addresses count from its base.

use std::collections::HashMap;

use wasmparser::{DataKind, Operator, OperatorsReader};

use super::{Parts, pushed_constant};

/// What the module does to its memory before it runs.
#[derive(Default)]
pub(super) struct Setup {
    /// By the index of the segment.
    pub(super) addresses: HashMap<u32, u64>,
    /// The end of what it fills with zeros.
    pub(super) cleared_end: Option<u64>,
}

impl Setup {
    pub(super) fn of(parts: &Parts) -> Self {
        let mut setup = Self::default();
        if let Some(code) = parts.start_body.as_ref().and_then(|body| body.get_operators_reader().ok()) {
            setup.run(code);
        }
        for (index, segment) in (0..).zip(&parts.segments) {
            if let DataKind::Active { memory_index: 0, offset_expr } = &segment.kind {
                let address = setup.run(offset_expr.get_operators_reader());
                setup.addresses.extend(address.map(|address| (index, address)));
            }
        }
        setup
    }

    /// Follows the few instructions that linkers write, and returns the value that is left.
    fn run(&mut self, code: OperatorsReader) -> Option<u64> {
        let mut stack: Vec<u64> = Vec::new();
        for operator in code.into_iter().map_while(Result::ok) {
            match (operator, &stack[..]) {
                (operator, _) if let Some(number) = pushed_constant(&operator) => stack.push(number),
                (Operator::GlobalGet { .. }, _) => stack.push(0),
                (Operator::I32Add | Operator::I64Add, &[.., a, b]) => {
                    stack.splice(stack.len() - 2.., [a.wrapping_add(b)]);
                }
                // A library keeps the address of its thread-locals in a local meanwhile.
                (Operator::LocalTee { .. }, &[.., top]) => stack.push(top),
                (Operator::GlobalSet { .. }, _) => drop(stack.pop()),
                (Operator::LocalGet { .. } | Operator::End, _) => {}
                (Operator::MemoryInit { data_index, .. }, &[.., to, 0, _]) => {
                    self.addresses.insert(data_index, to);
                }
                (Operator::MemoryFill { .. }, &[.., to, 0, size]) => self.cleared_end = to.checked_add(size),
                _ => stack.clear(),
            }
        }
        stack.pop()
    }
}
