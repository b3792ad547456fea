//! Values as the source would write them: what is stored, and the indices of arrays.

use std::fmt::Write;

use memlens_isa::Operator;
use memlens_model::{Encoding, Language, Memory, TypeId, TypeKind};

use super::bindings::{Tie, core};
use super::integers::Integer;
use super::linear::Linear;
use super::locate::{Origin, Route, is_aggregate};
use super::members::{Want, pointee};
use super::visibility::Visibility;
use super::{Fit, Namer, Operand, Subject};
use crate::demangle;
use crate::flow::{Atom, Node, Value};
use crate::value::{Decoder, Object, Places, Slot};

/// How many operators deep an expression is spelled, and how many addresses that may look at.
const MAX_DEPTH: u32 = 3;
const FUEL: u32 = 24;

/// A longer constant is cut short.
const MAX_LITERAL: usize = 40;

/// An expression, and whether it needs brackets inside another.
struct Expression {
    text: String,
    is_compound: bool,
    /// Its type, unless the code converts in a way that the text would need a cast for. An index does without:
    /// compilers widen one that cannot be negative in either way.
    ty: Option<Integer>,
}

impl Expression {
    fn simple(text: String, ty: Option<Integer>) -> Self {
        Self { text, is_compound: false, ty }
    }

    fn widened(self, kept: u32, is_signed: bool, size: u32) -> Self {
        Self { ty: self.ty.filter(|ty| ty.widens(kept, is_signed, size)), ..self }
    }

    fn bracketed(self) -> String {
        if self.is_compound { format!("({})", self.text) } else { self.text }
    }
}

impl<'a> Namer<'_, 'a> {
    /// The value that an instruction writes to one of its operands: `3`, `n - 1`, `&guest`, `"text"`.
    pub fn stored(&self, instruction: usize, operand: &Operand) -> Option<String> {
        let value = operand.stored?;
        match &operand.subject {
            Subject::Place(place) if place.fit == Fit::Bits => None,
            // The flow pass follows one word of a vector.
            _ if operand.size > self.flow.machine().word.into() => None,
            Subject::Place(place) if place.fit == Fit::Exact => {
                self.spell(value, Some(place.ty), operand.size, instruction)
            }
            Subject::Place(_) => (value.as_number() == Some(0)).then(|| "0".into()),
            _ => self.spell(value, None, operand.size, instruction),
        }
    }

    /// The variable whose value an instruction reads back from a temporary.
    pub fn reloaded(&self, instruction: usize, operand: &Operand) -> Option<String> {
        let access =
            self.flow.accesses(instruction).iter().find(|access| access.address == operand.address)?;
        let Node::Load(load) = self.flow.values().sole_node(access.loaded?)? else { return None };
        self.fuel.set(FUEL);
        self.name_of(load.known?, operand.size, instruction)
    }

    /// The low `size` bytes of a value before an instruction, as a value of a type if one is given.
    pub fn spell(&self, value: Value, ty: Option<TypeId>, size: u32, instruction: usize) -> Option<String> {
        let values = self.flow.values();
        let typed = self.types().zip(ty.filter(|ty| *ty != TypeId::UNKNOWN));
        let target = typed.and_then(|(types, ty)| pointee(types, ty));
        self.fuel.set(FUEL);
        let Some(number) = value.as_number() else {
            let is_number = typed.is_some_and(|(types, ty)| {
                matches!(types.unaliased(ty).1, TypeKind::Scalar(encoding) if encoding != Encoding::Float)
            });
            let named = if is_number {
                self.expression(value, size, instruction, MAX_DEPTH).and_then(|it| it.ty.and(Some(it.text)))
            } else {
                self.name_of(value, size, instruction)
            };
            return named
                .or_else(|| self.spell_address(value, target, instruction).filter(|_| !is_number))
                .or_else(|| {
                    let resolved = values.resolved(value);
                    (resolved != value && resolved.as_number().is_some())
                        .then(|| self.spell(resolved, ty, size, instruction))?
                });
        };
        match typed {
            _ if target.is_some() && number == 0 => Some(match self.language() {
                Language::Cpp => "nullptr".into(),
                Language::Rust => "null".into(),
                _ => "NULL".into(),
            }),
            _ if target.is_some() => self
                .spell_address(value, target, instruction)
                .or_else(|| Some(values.to_address(number).to_string())),
            Some((types, ty)) if types.size(ty) == Some(size.into()) => {
                let target = types.target();
                let bytes = Immediate(target.endian.bytes(number as u128, size as usize));
                let text = Decoder { target, memory: &bytes, places: &bytes, limit: MAX_LITERAL }.value(
                    types,
                    ty,
                    0,
                    size.into(),
                );
                // A control character says no more than its number.
                let control = text.split_once(" '\\x").filter(|_| !is_aggregate(types, ty));
                Some(control.map_or(&*text, |(number, _)| number).to_owned())
            }
            _ => (-0x1000..0x10000).contains(&number).then(|| number.to_string()),
        }
    }

    fn spell_address(&self, value: Value, target: Option<TypeId>, instruction: usize) -> Option<String> {
        match self.pointed_at(value, target, instruction)? {
            Subject::Place(place) if place.fit == Fit::Exact => Some(address_of(&place.path?)),
            Subject::Constant(text) | Subject::Code(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn write_index(&self, index: &Linear, at: usize, out: &mut String) {
        if index.terms.is_empty() {
            return out.push_str(itoa::Buffer::new().format(index.constant));
        }
        let word = self.flow.machine().word.into();
        match self.sum(index, word, at, MAX_DEPTH - 1) {
            Some(expression) => out.push_str(&expression.text),
            None => out.push('?'),
        }
    }

    /// The variable or the memory that has a value in its low `size` bytes.
    fn name_of(&self, value: Value, size: u32, at: usize) -> Option<String> {
        let (route, distance) = self.near(value, size, at)?;
        (distance == 0).then(|| self.value_path(&route, at))?
    }

    /// The variable or the memory whose value differs from this one by a constant, and that constant.
    fn near(&self, value: Value, size: u32, at: usize) -> Option<(Route<'a>, i64)> {
        let (values, types, body) = (self.flow.values(), self.types()?, self.body()?);
        // A value is a variable's even when it has been widened as the variable's type is.
        let distance = |own: Value, value: Value, ty: TypeId| {
            let Integer { size: width, is_signed } = self.integer(ty)?;
            let ((own, _), (inner, signed)) = (self.narrowed_to(own, width), self.narrowed_to(value, width));
            let keeps_sign = width >= 4 || u64::from(size) <= width || signed.unwrap_or(false) == is_signed;
            inner.distance_from(own).filter(|_| keeps_sign)
        };
        let resolved = values.resolved(value);
        let atoms = values.terms(core(values, resolved)).filter(|(_, factor)| *factor == 1).take(1);
        let is_fixed =
            |atom: Atom| matches!(values.node(atom), Node::Cfa | Node::Image | Node::Aligned { .. });
        let bound = atoms
            .filter(|(atom, _)| !is_fixed(*atom))
            .flat_map(|(atom, _)| self.bindings.from(atom))
            .filter_map(|binding| {
                let scope = body.variables[binding.part.variable].scope;
                let in_scope = self.scopes.holds(scope, at);
                if binding.tie == Tie::Address
                    || !self.bindings.holds(binding, at)
                    || !in_scope && binding.tie == Tie::Stored
                    || !self.is_nameable(binding.part.variable, at)
                {
                    return None;
                }
                let route = self.part_route(&binding.part)?;
                let distance = resolved
                    .distance_from(binding.value)
                    .or_else(|| distance(binding.value, resolved, route.hit.ty))?;
                Some((
                    (
                        binding.tie == Tie::Stored,
                        distance != 0,
                        !in_scope,
                        (self.visibility(binding.part.variable, at), self.scopes.inlinings(scope)),
                    ),
                    route,
                    distance,
                ))
            });
        let bound = bound.min_by_key(|(demerit, ..)| *demerit);
        let loaded = || {
            let Node::Load(load) = values.node(values.atom(values.unextended(values.atom(value)?.into()))?)
            else {
                return None;
            };
            let route = self
                .loaded(&load, at)
                .filter(|route| matches!(route.hit.fit, Fit::Exact) && route.has_path());
            match route {
                Some(route) if self.is_unchanged(&load, at) => {
                    let is_cut = |ty| is_aggregate(types, ty) && load.size != size;
                    let atom = values.atom(values.unextended(values.atom(value)?.into()))?;
                    let distance =
                        distance(atom.into(), value, route.hit.ty).filter(|_| !is_cut(route.hit.ty))?;
                    Some((route, distance))
                }
                _ => self
                    .near(load.known?.plus(value.constant), size.min(load.size), at)
                    .filter(|_| values.atom(value).is_some_and(|atom| values.node(atom) == Node::Load(load))),
            }
        };
        match bound {
            Some(((false, false, false, (Visibility::Plain, _)), route, distance)) => Some((route, distance)),
            other => loaded().or(other.map(|(_, route, distance)| (route, distance))),
        }
    }

    fn expression(&self, value: Value, size: u32, at: usize, depth: u32) -> Option<Expression> {
        let (values, is_integer) = (self.flow.values(), |route: &Route| self.is_integer(route.hit.ty));
        if let Some((route, distance)) =
            self.near(value, size, at).filter(|(route, distance)| *distance == 0 || is_integer(route))
        {
            let ty = self.uncast(route.hit.ty, value, size);
            return Some(plus(Expression::simple(self.path(&route, at)?, ty), distance));
        }
        let (inner, signed) = self.narrowed_to(value, u64::from(size.min(4)));
        let kept = size.min(if inner == value { 8 } else { 4 });
        let sum = self.sum(&Linear::of(values, inner), kept, at, depth.checked_sub(1)?)?;
        Some(sum.widened(kept, signed == Some(true), size))
    }

    pub(super) fn is_integer(&self, ty: TypeId) -> bool {
        self.types().is_some_and(|types| match types.unaliased(ty).1 {
            TypeKind::Scalar(encoding) => encoding != Encoding::Float,
            kind => matches!(kind, TypeKind::Enum { .. }),
        })
    }

    fn sum(&self, sum: &Linear, size: u32, at: usize, depth: u32) -> Option<Expression> {
        let (mut text, mut ty) = (String::new(), Some(Integer::INT));
        let mut terms = sum.terms.clone();
        terms.sort_by_key(|(_, factor)| *factor < 0);
        if let [(Some(atom), 1)] = *terms {
            return self.term(Value::from(atom).plus(sum.constant), size, at, depth);
        }
        for (atom, factor) in terms {
            let term = self.term(atom?.into(), size, at, depth)?;
            ty = ty.zip(term.ty).map(|(all, own)| all.with(own));
            let term = term.bracketed();
            text.push_str(match (text.is_empty(), factor < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            });
            _ = if factor.unsigned_abs() == 1 {
                write!(text, "{term}")
            } else {
                write!(text, "{} * {term}", factor.unsigned_abs())
            };
        }
        Some(if text.is_empty() {
            Expression::simple(sum.constant.to_string(), ty)
        } else {
            plus(Expression { text, is_compound: true, ty }, sum.constant)
        })
    }

    /// One atom plus a constant.
    fn term(&self, value: Value, size: u32, at: usize, depth: u32) -> Option<Expression> {
        if let Some((route, distance)) = self.near(value, size, at) {
            let is_plain = self.is_integer(route.hit.ty) && !matches!(route.origin, Origin::Unnamed);
            let path = self.path(&route, at).filter(|_| is_plain)?;
            return Some(plus(Expression::simple(path, self.uncast(route.hit.ty, value, size)), distance));
        }
        let inner = match self.flow.values().node(self.flow.values().atom(value)?) {
            Node::Extend { value, size: kept, signed } if u32::from(kept) >= size.min(4) => self
                .expression(value, kept.into(), at, depth.checked_sub(1)? + 1)?
                .widened(kept.into(), signed, size),
            Node::Compute { operator, left, right } => {
                let sign = match operator {
                    Operator::Multiply => "*",
                    Operator::And => "&",
                    Operator::Or => "|",
                    Operator::Xor => "^",
                    Operator::ShiftLeft => "<<",
                    Operator::ShiftRight | Operator::ShiftRightSigned => ">>",
                    Operator::Divide | Operator::DivideSigned => "/",
                    _ => return None,
                };
                let is_signed = match operator {
                    Operator::ShiftRight | Operator::Divide => Some(false),
                    Operator::ShiftRightSigned | Operator::DivideSigned => Some(true),
                    _ => None,
                };
                let is_shift = matches!(sign, "<<" | ">>");
                let side = |side: Value, size| match side.as_number() {
                    Some(number) => {
                        let is_mask = number >= 10 && "&|^".contains(sign);
                        let text = if is_mask { format!("{number:#x}") } else { number.to_string() };
                        Some(Expression::simple(text, Some(Integer::INT)))
                    }
                    None => self.expression(side, size, at, depth),
                };
                // An operator with a sign looks at all the bytes of what it is given.
                let seen = if is_signed.is_some() { self.flow.machine().word.into() } else { size };
                let (left, right) =
                    (side(left, seen)?, side(right, if is_shift { size.min(4) } else { seen })?);
                let ty =
                    left.ty.zip(right.ty).map(|(left, right)| if is_shift { left } else { left.with(right) });
                if is_signed.is_some_and(|is_signed| !ty.is_some_and(|ty| ty.suits(is_signed))) {
                    return None;
                }
                let text = format!("{} {sign} {}", left.bracketed(), right.bracketed());
                let whole = Expression { text, is_compound: true, ty };
                if value.constant == 0 { whole } else { Expression::simple(whole.bracketed(), ty) }
            }
            Node::Returned { call, register } if self.flow.machine().results.first() == Some(&register) => {
                let ty = self.result_type(call).filter(|ty| self.is_integer(*ty))?;
                Expression::simple(
                    format!("{}(…)", demangle(self.called(call)?.symbol)),
                    self.uncast(ty, value, size),
                )
            }
            _ => return None,
        };
        Some(plus(inner, value.constant))
    }

    /// What an address points at, as a pointer to `target` if that is given.
    pub(super) fn pointed_at(
        &self,
        address: Value,
        target: Option<TypeId>,
        instruction: usize,
    ) -> Option<Subject> {
        let target = target
            .filter(|target| self.types().is_some_and(|types| types.unaliased(*target).1 != TypeKind::Void));
        let route = target.and_then(|_| self.find(address, Want::Start(target), instruction));
        let route = route.or_else(|| self.find(address, Want::Start(None), instruction));
        let route =
            route.filter(|route| !self.may_be_end((address, route), target, Some(instruction), instruction));
        let place = route.and_then(|route| {
            Some(self.or_end(
                self.place(&route, instruction)?,
                (address, &route),
                (target, Some(instruction)),
                instruction,
            ))
        });
        place.map(Subject::Place).or_else(|| self.constant_at(address, instruction))
    }
}

fn plus(expression: Expression, constant: i64) -> Expression {
    match constant {
        0 => expression,
        _ => {
            let ty = expression.ty;
            let is_sum = !expression.text.contains(['&', '|', '^', '<']) && !expression.text.contains(">>");
            let text = if is_sum { expression.text } else { expression.bracketed() };
            Expression {
                text: format!("{text} {} {}", if constant < 0 { '-' } else { '+' }, constant.unsigned_abs()),
                is_compound: true,
                ty,
            }
        }
    }
}

/// The address of what a path leads to.
pub fn address_of(path: &str) -> String {
    path.strip_prefix('*').map_or_else(|| ["&", path].concat(), str::to_owned)
}

/// A number that an instruction holds, as memory for the value decoder.
struct Immediate(Vec<u8>);

impl Memory for Immediate {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let bytes = self.0.get(address as usize..).and_then(|rest| rest.get(..buffer.len()));
        bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
    }
}

impl Places for Immediate {
    fn slot(&self, _: u64) -> Slot<'_> {
        Slot::Number
    }

    fn object_at(&self, _: u64) -> Option<Object<'_>> {
        None
    }

    fn label(&self, address: u64) -> String {
        format!("{address:#x}")
    }

    fn is_zero_filled(&self, _: u64, _: u64) -> bool {
        false
    }
}
