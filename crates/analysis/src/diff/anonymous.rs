//! Anonymous types, which are named and paired by what leads to them.
//!
//! A member's own anonymous type is a part of its record's shape. Any other gets a shape of its own:
//! `typeof(config.extra[0])` behind a member, `typeof(handle[0])` behind a typedef, `typeof(state)` for a
//! static, `typeof(divide())` and `typeof(open::options[0])` for a function's result and parameter, and
//! `{ RED, ... }` for an enum that nothing leads to. That of a local concerns no other code, and gets none.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use memlens_model::{FunctionId, MAX_NESTING, TypeId, TypeKind};

use super::shape::Shape;
use crate::ownership::Owners;
use crate::{Types, names};

/// An anonymous type behind a member.
#[derive(Clone, Debug)]
pub(super) struct Pointee {
    ty: TypeId,
    /// The member, with its subscripts.
    path: String,
    bit_offset: u64,
}

impl Pointee {
    pub fn of(types: &Types<'_>, member: TypeId, path: [&str; 2], bit_offset: u64) -> Option<Self> {
        let (ty, subscripts) = behind(types, member)?;
        Some(Self { ty, path: path.concat() + &subscripts, bit_offset })
    }
}

/// The anonymous record or enum that a type is or leads to without a typedef, and the subscripts that get there.
fn behind(types: &Types<'_>, mut id: TypeId) -> Option<(TypeId, String)> {
    let mut steps = 0;
    for _ in 0..MAX_NESTING {
        let ty = types.get(id);
        match ty.kind {
            TypeKind::Qualified(_, next) => id = next,
            TypeKind::Pointer { target: next, .. } | TypeKind::Array { element: next, .. } => {
                (id, steps) = (next, steps + 1);
            }
            TypeKind::Record(_) | TypeKind::Enum { .. } if !ty.named => {
                return Some((id, "[0]".repeat(steps)));
            }
            _ => break,
        }
    }
    None
}

/// The shape of a listed type, and those of the anonymous types that it leads to.
pub(super) fn of_type(types: &Types<'_>, id: TypeId, owners: &Owners) -> Vec<Shape> {
    let Some(name) = types.name(id) else { return Vec::from_iter(of_enum(types, id, owners)) };
    match (types.get(id).kind, types.peel(id).1.kind) {
        (TypeKind::Alias(target), TypeKind::Pointer { .. } | TypeKind::Array { .. }) => {
            of_holder(types, target, &name, owners)
        }
        _ => with_pointees(types, Shape::new(types, id, name.to_string(), owners), &name, owners),
    }
}

/// The shapes of the anonymous types that the type of a static or a typedef is or leads to.
pub(super) fn of_holder(types: &Types<'_>, ty: TypeId, holder: &str, owners: &Owners) -> Vec<Shape> {
    let Some((ty, subscripts)) = behind(types, ty) else { return Vec::new() };
    let expression = [holder, &subscripts].concat();
    with_pointees(types, reached(types, ty, &expression, holder, owners), &expression, owners)
}

/// The shapes of the anonymous types that a function's result and parameters are or lead to.
pub(super) fn of_function(types: &Types<'_>, id: FunctionId, owners: &Owners) -> Vec<Shape> {
    let reader = types.reader();
    // Each user of a template has an instance of its own, whose anonymous types are closures.
    let name = reader.function_name(id).filter(|name| !name.contains('<'));
    let Some((name, prototype)) = name.zip(reader.prototype(id)) else { return Vec::new() };
    let parameters = prototype
        .parameters
        .iter()
        .map(|each| (each.ty, format!("::{}", each.name.as_deref().unwrap_or("?"))));
    let shapes = |(position, (ty, step)): (usize, (TypeId, String))| {
        let (ty, subscripts) = behind(types, ty)?;
        let expression = [&*name, &step, &subscripts].concat();
        // A parameter that is renamed is still the one at its position.
        let aliases = vec![format!("{}@{position}", names::key(&name))];
        let first = reached(types, ty, &expression, &name, owners).map(|shape| Shape { aliases, ..shape });
        Some(with_pointees(types, first, &expression, owners))
    };
    let typed = std::iter::once((prototype.result, "()".to_owned())).chain(parameters);
    typed.enumerate().filter_map(shapes).flatten().collect()
}

fn reached(types: &Types<'_>, ty: TypeId, expression: &str, holder: &str, owners: &Owners) -> Option<Shape> {
    let shape = Shape::new(types, ty, holder.to_owned(), owners)?;
    let key = format!("typeof({}{})", shape.key, expression.strip_prefix(holder)?);
    Some(Shape { name: format!("typeof({expression})"), key, holder: Some(holder.to_owned()), ..shape })
}

fn with_pointees(types: &Types<'_>, first: Option<Shape>, expression: &str, owners: &Owners) -> Vec<Shape> {
    let mut pending = Vec::from_iter(first.map(|shape| (shape, expression.to_owned())));
    let (mut shapes, mut seen) = (Vec::new(), HashSet::default());
    while let Some((mut shape, expression)) = pending.pop() {
        for pointee in std::mem::take(&mut shape.pointees).into_iter().filter(|each| seen.insert(each.ty)) {
            let holder = shape.holder.as_ref().unwrap_or(&shape.name);
            let expression = format!("{expression}.{}", pointee.path);
            // A member that is renamed is still the one at its offset.
            let aliases = vec![format!("{}@{}", shape.key, pointee.bit_offset)];
            let inner = reached(types, pointee.ty, &expression, holder, owners);
            pending.extend(inner.map(|inner| (Shape { aliases, ..inner }, expression)));
        }
        shapes.push(shape);
    }
    shapes
}

/// It goes by its first enumerator; failing that, by any that is still in the same file.
fn of_enum(types: &Types<'_>, id: TypeId, owners: &Owners) -> Option<Shape> {
    let scope = types.reader().scope(id).map(|scope| scope + "::").unwrap_or_default();
    let first = types.enumerators(id).into_iter().next()?.name;
    let shape = Shape::new(types, id, [&scope, &*first].concat(), owners)?;
    let file = shape.file_name().unwrap_or_default();
    let place = names::key(scope.trim_end_matches(':'));
    Some(Shape {
        name: format!("{scope}{{ {first}, ... }}"),
        key: format!("{{{}}}", shape.key),
        holder: Some(shape.name.clone()),
        aliases: shape.values.iter().map(|(name, _)| format!("{{{file} {place} {name}}}")).collect(),
        ..shape
    })
}

/// What tells an anonymous type of a build by whichever way it is reached: its line and its contents.
pub(super) fn mark(types: &Types<'_>, id: TypeId) -> Option<u64> {
    let (id, ty) = types.peel(id);
    let line = (!ty.named).then(|| types.declared(id))??;
    let (place, hasher) = ((line.file_name(), line.line, ty.size), FixedState::default());
    Some(match types.layout(id) {
        Some(layout) => {
            let fields = layout.fields.iter().map(|each| (&each.name, each.bit_offset, types.spell(each.ty)));
            hasher.hash_one((place, Vec::from_iter(fields)))
        }
        None => {
            let values = types.enumerators(id).into_iter().map(|each| (each.name, each.value));
            hasher.hash_one((place, Vec::from_iter(values)))
        }
    })
}

/// Takes out the anonymous types that another pair covers. Returns each with the shape that covers it.
pub(super) fn take_repeated<'b>(pairs: &mut Vec<(&'b Shape, &'b Shape)>) -> Vec<(&'b Shape, &'b Shape)> {
    let mut order: Vec<_> = (0..pairs.len()).collect();
    order.sort_by_key(|&index| (pairs[index].1.holder.is_some(), pairs[index].1.key.starts_with('{')));
    let (mut before, mut after) = (HashSet::<u64>::default(), HashMap::default());
    let mut covers = vec![None; pairs.len()];
    for index in order {
        let (old, new) = pairs[index];
        if new.holder.is_some() && old.marks.first().is_some_and(|mark| before.contains(mark)) {
            covers[index] = new.marks.first().and_then(|mark| after.get(mark).copied());
        }
        if covers[index].is_none() {
            before.extend(&old.marks);
            after.extend(new.marks.iter().map(|mark| (mark, new)));
        }
    }
    let (mut covers, mut repeated) = (covers.into_iter(), Vec::new());
    pairs.retain(|&(_, new)| covers.next().flatten().map(|cover| repeated.push((new, cover))).is_none());
    repeated
}
