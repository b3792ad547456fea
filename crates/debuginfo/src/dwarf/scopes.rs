//! The inside of a function: one walk over its entries for scopes, variables and calls.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use memlens_model::{Address, CallSite, Function, InlinedCall, Piece, Scope, ScopeId, SourceLine, Variable};

use super::entry::{Die, Entry, Step};
use super::files;
use super::session::Session;

/// How deep blocks and inlined calls may nest. In Rust each `let` opens a block.
const MAX_SCOPE_DEPTH: usize = 8192;

/// For each copy of an abstract function, by its scope, the scope that has each abstract variable or block.
type Described = HashMap<(ScopeId, Die), ScopeId>;

pub fn read<'u, 's>(session: &'u Session<'_, 's>, entry: Entry<'u, 's>) -> Function<'s> {
    read_with(session, entry, false)
}

/// The same, with the variables that inlined calls leave out. Those cost a walk for each call.
pub fn read_whole<'u, 's>(session: &'u Session<'_, 's>, entry: Entry<'u, 's>) -> Function<'s> {
    read_with(session, entry, true)
}

fn read_with<'u, 's>(session: &'u Session<'_, 's>, entry: Entry<'u, 's>, is_whole: bool) -> Function<'s> {
    let code = entry.ranges();
    let mut function = Function {
        frame_base: entry.pieces(gimli::DW_AT_frame_base, &code),
        scopes: vec![Scope { parent: None, ranges: code, inlined: None }],
        variables: Vec::new(),
        calls: Vec::new(),
    };
    let outermost = entry.has(gimli::DW_AT_abstract_origin).then_some(ScopeId::OUTERMOST);
    let (mut described, mut copies) = (Described::default(), Vec::from_iter(outermost.zip(Some(entry))));
    walk(session, entry, (ScopeId::OUTERMOST, outermost), |child, (scope, copy)| {
        let mut note = |holder| {
            if let Some(copy) = copy {
                described.extend(session.origins(child).skip(1).map(|origin| ((copy, origin.die()), holder)));
            }
        };
        match child.tag() {
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                note(scope);
                let mut read = variable(session, child, scope, &function.scopes[0].ranges);
                if child.has(gimli::DW_AT_start_scope)
                    && let Some(variable) = &mut read
                {
                    let code = child.own_scope(&function.scope(scope).ranges);
                    (variable.pieces, variable.own_scope) =
                        (within(&variable.pieces, &code), Some(code.into()));
                }
                function.variables.extend(read);
            }
            gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site => function.calls.extend(call_site(&child)),
            gimli::DW_TAG_GNU_formal_parameter_pack => return Some((scope, copy)),
            _ if is_scope(&child) => {
                let (own, inlined) = (ScopeId(function.scopes.len() as u32), inlined(&child));
                let inner_copy = if inlined.is_some() {
                    copies.extend(is_whole.then_some((own, child)));
                    is_whole.then_some(own)
                } else {
                    note(own);
                    copy
                };
                function.scopes.push(Scope { parent: Some(scope), ranges: child.ranges(), inlined });
                return Some((own, inner_copy));
            }
            _ => {}
        }
        None
    });
    for (copy, entry) in copies {
        add_omitted(session, (copy, session.abstract_entry(entry)), &described, &mut function);
    }
    function.calls.sort_by_key(|call| call.return_address);
    function
}

/// A copy of an abstract function need not list what it has optimised out, nor its statics.
fn add_omitted<'u, 's>(
    session: &'u Session<'_, 's>,
    (copy, source): (ScopeId, Entry<'u, 's>),
    described: &Described,
    function: &mut Function<'s>,
) {
    if source.has(gimli::DW_AT_abstract_origin) || source.has(gimli::DW_AT_frame_base) {
        return;
    }
    let holder = |entry: Entry<'u, 's>| described.get(&(copy, entry.die())).copied();
    walk(session, source, Some(copy), |child, scope| match child.tag() {
        gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter if holder(child).is_none() => {
            function.variables.extend(variable(session, child, scope?, &function.scopes[0].ranges));
            None
        }
        gimli::DW_TAG_GNU_formal_parameter_pack => Some(scope),
        // clang 19 gives a block no origin, so its variables must tell.
        gimli::DW_TAG_lexical_block => {
            let mut variables = child.children().filter(|each| each.tag() == gimli::DW_TAG_variable);
            Some(holder(child).or_else(|| variables.find_map(holder)))
        }
        _ => None,
    });
}

/// What some pieces say of some code.
fn within<'s>(pieces: &[Piece<'s>], code: &[Range<Address>]) -> Vec<Piece<'s>> {
    let cut = |piece: &Piece<'s>, part: &Range<Address>| {
        let own = piece.during.as_ref().unwrap_or(part);
        let during = own.start.max(part.start)..own.end.min(part.end);
        (!during.is_empty()).then(|| Piece { during: Some(during), ..piece.clone() })
    };
    pieces.iter().flat_map(|piece| code.iter().filter_map(move |part| cut(piece, part))).collect()
}

/// Calls `visit` with the callee of each call that was inlined into a function.
pub fn each_inlined<'u, 's>(
    session: &'u Session<'_, 's>,
    function: Entry<'u, 's>,
    mut visit: impl FnMut(Die),
) {
    walk(session, function, (), |child, ()| {
        if child.tag() == gimli::DW_TAG_inlined_subroutine {
            child.reference(gimli::DW_AT_abstract_origin).into_iter().for_each(&mut visit);
        }
        is_scope(&child).then_some(())
    });
}

/// The entry of each of a function's scopes, with the scope around it.
pub fn entries<'u, 's>(
    session: &'u Session<'_, 's>,
    function: Entry<'u, 's>,
) -> Vec<(Entry<'u, 's>, Option<ScopeId>)> {
    let mut scopes = vec![(function, None)];
    walk(session, function, ScopeId::OUTERMOST, |child, outer| {
        is_scope(&child).then(|| {
            scopes.push((child, Some(outer)));
            ScopeId(scopes.len() as u32 - 1)
        })
    });
    scopes
}

/// Visits each child with its parent's context, and the children of those that get a context of their own.
/// What an imported unit holds comes last.
pub fn walk<'u, 's, C: Copy>(
    session: &'u Session<'_, 's>,
    root: Entry<'u, 's>,
    context: C,
    mut visit: impl FnMut(Entry<'u, 's>, C) -> Option<C>,
) {
    let (mut next, mut imports, mut seen) = (Some((root, context)), Vec::new(), BTreeSet::new());
    while let Some((root, context)) = next {
        walk_in_unit(root, context, |child, context| {
            if child.tag() == gimli::DW_TAG_imported_unit {
                let imported = session.follow(&child, gimli::DW_AT_import);
                imports.extend(imported.filter(|root| seen.insert(root.unit.index)).zip(Some(context)));
            }
            visit(child, context)
        });
        next = imports.pop();
    }
}

fn walk_in_unit<'u, 's, C: Copy>(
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
    Some(Variable {
        name: origins.clone().find_map(|origin| origin.name()),
        ty: session.variable_type(origins.clone()),
        scope,
        own_scope: None,
        declared: files::declared(origins.clone()),
        column: origins
            .clone()
            .find_map(|origin| origin.number(gimli::DW_AT_decl_column)?.try_into().ok())
            .unwrap_or(0),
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
    let callee = entry.reference(callee)?;
    // An indirect call may name the variable or the member that points at its callee.
    if callee.unit == entry.unit.index && entry.unit.entry(callee.offset)?.tag() != gimli::DW_TAG_subprogram {
        return None;
    }
    Some(CallSite { callee: callee.function_id(), return_address: Address(entry.address(address)?) })
}
