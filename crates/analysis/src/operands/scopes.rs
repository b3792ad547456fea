//! Which scope each instruction is in.

use std::cell::OnceCell;
use std::ops::Range;

use memlens_model::{Function, ScopeId};

use crate::flow::Flow;

pub(super) struct Scopes {
    /// The innermost scope of each instruction.
    innermost: Vec<ScopeId>,
    each: Vec<Nesting>,
    extents: OnceCell<Vec<Range<usize>>>,
}

#[derive(Clone, Copy)]
struct Nesting {
    /// The last scope inside it. Those inside follow it without a gap.
    last: u32,
    /// The body of the function, inlined or not, that it is a part of.
    body: ScopeId,
    inlinings: u16,
}

impl Scopes {
    pub fn new(flow: &Flow, body: Option<&Function>) -> Self {
        let mut innermost = vec![ScopeId::OUTERMOST; flow.instructions().len()];
        let mut each = vec![Nesting { last: 0, body: ScopeId::OUTERMOST, inlinings: 0 }];
        let scopes = body.map_or(&[][..], |body| &body.scopes);
        for (id, scope) in (0..).zip(scopes).skip(1) {
            let outer = each[scope.parent.map_or(0, |parent| parent.0 as usize)];
            each.push(match scope.inlined {
                Some(_) => {
                    Nesting { last: id, body: ScopeId(id), inlinings: outer.inlinings.saturating_add(1) }
                }
                None => Nesting { last: id, ..outer },
            });
            for range in &scope.ranges {
                innermost[flow.instructions_in(range)].fill(ScopeId(id));
            }
        }
        for (id, scope) in scopes.iter().enumerate().rev() {
            if let Some(ScopeId(parent)) = scope.parent {
                each[parent as usize].last = each[parent as usize].last.max(each[id].last);
            }
        }
        Self { innermost, each, extents: OnceCell::new() }
    }

    pub fn at(&self, instruction: usize) -> ScopeId {
        self.innermost[instruction]
    }

    /// Whether an instruction is in a scope, or in one inside it.
    pub fn holds(&self, scope: ScopeId, instruction: usize) -> bool {
        let last = self.each[scope.0 as usize].last;
        self.innermost.get(instruction).is_some_and(|inner| (scope.0..=last).contains(&inner.0))
    }

    /// The instructions from the first that a scope holds to the last.
    pub fn extent(&self, body: &Function, scope: ScopeId) -> Range<usize> {
        let extents = self.extents.get_or_init(|| {
            let mut extents = vec![self.innermost.len()..0; self.each.len()];
            let widen = |extent: &mut Range<usize>, by: Range<usize>| {
                *extent = extent.start.min(by.start)..extent.end.max(by.end);
            };
            for (instruction, scope) in self.innermost.iter().enumerate() {
                widen(&mut extents[scope.0 as usize], instruction..instruction + 1);
            }
            for (id, scope) in body.scopes.iter().enumerate().rev() {
                let own = extents[id].clone();
                widen(&mut extents[scope.parent.map_or(0, |parent| parent.0 as usize)], own);
            }
            extents
        });
        extents[scope.0 as usize].clone()
    }

    /// The body of the function, inlined or not, that a scope is a part of.
    pub fn body_of(&self, scope: ScopeId) -> ScopeId {
        self.each[scope.0 as usize].body
    }

    /// How many inlined calls a scope is in.
    pub fn inlinings(&self, scope: ScopeId) -> u16 {
        self.each[scope.0 as usize].inlinings
    }
}
