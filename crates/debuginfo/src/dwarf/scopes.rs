//! The inside of a function: one walk over its entries for scopes, variables and calls.

use std::ops::Range;

use foldhash::HashSet;
use memlens_model::{Address, CallSite, Function, InlinedCall, Scope, ScopeId, SourceLine, TypeId, Variable};

use super::entry::{Die, Entry, Step};
use super::files;
use super::functions::unpacked_children;
use super::session::Session;

/// How deep blocks and inlined calls may nest. In Rust each `let` opens a block.
const MAX_SCOPE_DEPTH: usize = 8192;

pub fn read<'u, 's>(session: &'u Session<'_, 's>, entry: Entry<'u, 's>) -> Function<'s> {
    let code = entry.ranges();
    let mut function = Function {
        frame_base: entry.pieces(gimli::DW_AT_frame_base, &code),
        scopes: vec![Scope { parent: None, ranges: code, inlined: None }],
        variables: Vec::new(),
        calls: Vec::new(),
    };
    let (mut described, is_copy) = (HashSet::default(), entry.has(gimli::DW_AT_abstract_origin));
    walk(entry, ScopeId::OUTERMOST, |child, scope| {
        match child.tag() {
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                if is_copy {
                    described.extend(session.origins(child).skip(1).map(|origin| origin.die()));
                }
                function.variables.extend(variable(session, child, scope, &function.scopes[0].ranges));
            }
            gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site => function.calls.extend(call_site(&child)),
            gimli::DW_TAG_GNU_formal_parameter_pack => return Some(scope),
            _ if is_scope(&child) => {
                function.scopes.push(Scope {
                    parent: Some(scope),
                    ranges: child.ranges(),
                    inlined: inlined(&child),
                });
                return Some(ScopeId(function.scopes.len() as u32 - 1));
            }
            _ => {}
        }
        None
    });
    // A copy of a function that is also inlined need not list what it has optimised out.
    if is_copy {
        let missing = unpacked_children(session.abstract_entry(entry)).filter(|child| {
            matches!(child.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
                && !described.contains(&child.die())
        });
        let code = &function.scopes[0].ranges;
        function
            .variables
            .extend(missing.filter_map(|child| variable(session, child, ScopeId::OUTERMOST, code)));
    }
    function.calls.sort_by_key(|call| call.return_address);
    function
}

/// Calls `visit` with the callee of each call that was inlined into a function.
pub fn each_inlined(function: Entry<'_, '_>, mut visit: impl FnMut(Die)) {
    walk(function, (), |child, ()| {
        if child.tag() == gimli::DW_TAG_inlined_subroutine {
            child.reference(gimli::DW_AT_abstract_origin).into_iter().for_each(&mut visit);
        }
        is_scope(&child).then_some(())
    });
}

/// Visits each child with its parent's context, and the children of those that get a context of their own.
fn walk<'u, 's, C: Copy>(
    root: Entry<'u, 's>,
    context: C,
    mut visit: impl FnMut(Entry<'u, 's>, C) -> Option<C>,
) {
    let mut contexts = if root.has_children() { vec![context] } else { Vec::new() };
    let mut offset = root.end;
    while let Some(&context) = contexts.last() {
        offset = match Step::at(root.unit, offset) {
            Step::Stop => return,
            Step::Close(next) => {
                contexts.pop();
                next
            }
            Step::Entry(entry) => match visit(entry, context).filter(|_| entry.has_children()) {
                Some(_) if contexts.len() >= MAX_SCOPE_DEPTH => {
                    return root.unit.refuse(offset, "blocks and inlined calls nest more than 8,192 deep");
                }
                Some(inner) => {
                    contexts.push(inner);
                    entry.end
                }
                None => entry.subtree_end(),
            },
        };
    }
}

fn is_scope(entry: &Entry<'_, '_>) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_lexical_block
            | gimli::DW_TAG_inlined_subroutine
            | gimli::DW_TAG_try_block
            | gimli::DW_TAG_catch_block
    )
}

fn inlined(scope: &Entry<'_, '_>) -> Option<InlinedCall> {
    if scope.tag() != gimli::DW_TAG_inlined_subroutine {
        return None;
    }
    let line = || {
        let file = files::named(scope, gimli::DW_AT_call_file)?;
        Some(SourceLine { file, line: scope.number(gimli::DW_AT_call_line).filter(|line| *line > 0)? as u32 })
    };
    Some(InlinedCall { callee: scope.reference(gimli::DW_AT_abstract_origin)?.function_id(), line: line() })
}

fn variable<'u, 's>(
    session: &'u Session<'_, 's>,
    entry: Entry<'u, 's>,
    scope: ScopeId,
    code: &[Range<Address>],
) -> Option<Variable<'s>> {
    // All the inlined copies of a variable differ only in their scopes and places.
    let is_bare =
        entry.has(gimli::DW_AT_location) && !entry.has(gimli::DW_AT_name) && !entry.has(gimli::DW_AT_type);
    let Some(origin) = entry.reference(gimli::DW_AT_abstract_origin).filter(|_| is_bare) else {
        return read_variable(session, entry, scope, code);
    };
    if let Some(copy) = session.inlined_variables.borrow().get(&origin) {
        return Some(Variable { scope, pieces: entry.pieces(gimli::DW_AT_location, code), ..copy.clone() });
    }
    let mut variable = read_variable(session, entry, scope, code)?;
    let pieces = std::mem::take(&mut variable.pieces);
    session.inlined_variables.borrow_mut().insert(origin, variable.clone());
    Some(Variable { pieces, ..variable })
}

fn read_variable<'u, 's>(
    session: &'u Session<'_, 's>,
    entry: Entry<'u, 's>,
    scope: ScopeId,
    code: &[Range<Address>],
) -> Option<Variable<'s>> {
    let origins: smallvec::SmallVec<[_; 3]> = session.origins(entry).collect();
    let origins = origins.iter().copied();
    // An `extern` declaration in a block.
    if origins.clone().any(|origin| origin.flag(gimli::DW_AT_external)) && !entry.has(gimli::DW_AT_location) {
        return None;
    }
    // A constant or a static is the same in every copy of a function, so its origin may place it.
    let pieces = origins.clone().find_map(|origin| match origin.has(gimli::DW_AT_location) {
        true => Some(origin.pieces(gimli::DW_AT_location, code)),
        false => origin.constant_piece().map(|piece| vec![piece]),
    });
    let typed = origins.clone().find(|origin| origin.has(gimli::DW_AT_type));
    Some(Variable {
        name: origins.clone().find_map(|origin| origin.name()),
        ty: typed.map_or(TypeId::UNKNOWN, |origin| origin.type_id()),
        scope,
        declared: files::declared(origins.clone()),
        parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
        artificial: origins.clone().any(|origin| origin.flag(gimli::DW_AT_artificial)),
        pieces: pieces.unwrap_or_default(),
    })
}

fn call_site(entry: &Entry<'_, '_>) -> Option<CallSite> {
    let (address, callee) = match entry.tag() {
        gimli::DW_TAG_call_site => (gimli::DW_AT_call_return_pc, gimli::DW_AT_call_origin),
        _ => (gimli::DW_AT_low_pc, gimli::DW_AT_abstract_origin),
    };
    Some(CallSite {
        callee: entry.reference(callee)?.function_id(),
        return_address: Address(entry.address(address)?),
    })
}
