//! What a query names: `guest.visits`, `head->next->value`, `*block`, `row[2]`, or an address.

mod casts;
mod members;
mod names;
mod scopes;
mod syntax;

use memlens_model::{Encoding, PointerKind, RunAddress, SourceLine, TypeKind};

use self::syntax::Term;
use super::{FrameId, Holder, Moment, Object, Storage, Typed};
use crate::names::Pattern;
use crate::value::HandleKind;

/// How many pointers and wrappers are looked through for a member.
const MAX_INDIRECTIONS: usize = 8;

/// What a query names.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The object: for an address, the innermost that holds it.
    pub object: Object,
    /// The address, if the query was one.
    pub address: Option<RunAddress>,
    /// The path and the length of a vector, a slice or a string, if the query indexes past that.
    pub past: Option<(String, u64)>,
    /// A variable that one of the query's names would mean further down.
    pub namesake: Option<Namesake>,
}

/// A variable that a frame's function declares after the frame's line.
#[derive(Clone, Debug)]
pub struct Namesake {
    /// Its name.
    pub name: String,
    /// The line that declares it.
    pub declared: SourceLine,
    /// A query for it, if there is one.
    pub query: Option<String>,
}

/// How much of a frame's function counts for what a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// What is declared by the frame's line.
    Line,
    /// Also the variables that it declares further down.
    Call,
}

/// Why a query names nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueryError {
    /// It makes no sense from this text on.
    Syntax(String),
    /// Nothing in scope has this name, though something has those.
    NoName(String, Vec<String>),
    /// This name may mean any of those.
    Ambiguous(String, Vec<String>),
    /// The object at this path has no such member, but has those.
    NoMember(String, String, Vec<String>),
    /// No type has this name.
    NoType(String),
    /// The object at this path is not what it is used as: a pointer, an array or a number.
    NotA(String, &'static str),
    /// The pointer at this path is null.
    Null(String),
    /// The value at this path is not known.
    Unknown(String),
}

/// What a part of a query comes to.
enum Value {
    Object(Object),
    /// An address, with the type that it is said to point at, and the path of what is there.
    Address(u64, Option<(Typed, String)>),
}

impl Moment<'_, '_> {
    /// What a query names, as seen from a frame's line.
    pub fn query(&self, text: &str, from: FrameId) -> Result<Answer, QueryError> {
        self.query_with(text, from, Outlook::Line)
    }

    /// What a query names, as seen from a frame.
    pub fn query_with(&self, text: &str, from: FrameId, outlook: Outlook) -> Result<Answer, QueryError> {
        let term = syntax::parse(text).map_err(|rest| QueryError::Syntax(rest.into()))?;
        let mut names = term.names().into_iter().filter(|_| outlook == Outlook::Line);
        let namesake = names.find_map(|name| self.namesake(name, from));
        Ok(match self.evaluate(&term, from, outlook)? {
            Value::Object(object) => {
                Answer { object, address: None, past: self.past_length(&term, from, outlook), namesake }
            }
            Value::Address(address, pointed) => {
                let (address, size) = (RunAddress(address), pointed.and_then(|(ty, _)| self.size_of(ty)));
                Answer {
                    object: self
                        .holders(address, size)
                        .pop()
                        .unwrap_or_else(|| Object::untyped(address.to_string(), address, 1)),
                    address: Some(address),
                    past: None,
                    namesake,
                }
            }
        })
    }

    fn namesake(&self, name: &str, from: FrameId) -> Option<Namesake> {
        let later = self.declared_later(name, from)?;
        let means_it = |name: &str| matches!(self.named(name, from, Outlook::Line), Ok(Value::Object(object)) if object == later.object);
        if means_it(name) {
            return None;
        }
        // A lambda's or an operator's name is no part of any query.
        let qualified = self.frame(from).function.as_ref().map(|function| format!("{function}::{name}"));
        let qualified =
            qualified.filter(|text| syntax::parse(text) == Ok(Term::Name(text)) && means_it(text));
        let query = qualified.or_else(|| Some(later.object.address()?.to_string()));
        Some(Namesake { name: name.into(), declared: later.declared.clone()?, query })
    }

    fn past_length(&self, term: &Term, from: FrameId, outlook: Outlook) -> Option<(String, u64)> {
        let (array, index) = match term {
            Term::Member(record, _) => return self.past_length(record, from, outlook),
            Term::Index(array, index) => (array, index),
            _ => return None,
        };
        self.past_length(array, from, outlook).or_else(|| {
            let Value::Object(array) = self.evaluate(array, from, outlook).ok()? else { return None };
            let index = u64::try_from(self.integer(self.evaluate(index, from, outlook).ok()?).ok()?).ok()?;
            let referent = |object: &Object| self.follow(object).filter(|_| self.is_reference(object));
            let mut chain = std::iter::successors(Some(array.clone()), referent).take(MAX_INDIRECTIONS);
            let length = chain.find_map(|object| self.handle(&object)?.length)?;
            (index >= length).then_some((array.path, length))
        })
    }

    /// The objects that hold an address, from the outermost in, by their paths from variables.
    pub fn holders(&self, address: RunAddress, size: Option<u64>) -> Vec<Object> {
        let site = self.site(address);
        let root = if let Holder::Block(index) = site.holder {
            self.block_by_path(index).or(site.root)
        } else {
            site.root
        };
        let root = root.filter(|root| root.range().is_some_and(|range| range.contains(&address)));
        root.map(|root| self.narrow(root, address, size)).unwrap_or_default()
    }

    fn evaluate(&self, term: &Term, from: FrameId, outlook: Outlook) -> Result<Value, QueryError> {
        let value = |term| self.evaluate(term, from, outlook);
        Ok(match term {
            Term::Name(name) => match self.named(name, from, outlook)? {
                Value::Object(object) => Value::Object(self.referent(object)),
                address => address,
            },
            Term::Number(number) => Value::Address(*number, None),
            Term::Register(name) => Value::Address(self.register(name, from)?, None),
            Term::Block(number) => {
                let block = self.heap().and_then(|heap| self.block_object(heap.numbered(*number)?));
                Value::Object(block.ok_or_else(|| QueryError::NoName(format!("heap#{number}"), Vec::new()))?)
            }
            Term::Member(record, name) => {
                Value::Object(self.referent(self.member_named(value(record)?, name)?))
            }
            Term::Index(array, index) => {
                Value::Object(self.subscript(value(array)?, self.integer(value(index)?)?)?)
            }
            Term::Target(pointer) => Value::Object(self.target(value(pointer)?)?),
            Term::AddressOf(object) => match value(object)? {
                Value::Object(unbound) if self.is_cpp_reference(&unbound) => {
                    return Err(QueryError::Unknown(unbound.path));
                }
                Value::Object(Object { storage: Storage::Flag { address, .. }, .. }) => {
                    Value::Address(address.0, None)
                }
                Value::Object(Object { storage: Storage::Memory(address), ty, path, .. }) => {
                    Value::Address(address.0, ty.map(|ty| (ty, path)))
                }
                Value::Object(object) => return Err(QueryError::NotA(object.path, "in memory")),
                address => address,
            },
            Term::Cast(name, address) => {
                let ty = self.cast_type(name, from).ok_or_else(|| QueryError::NoType((*name).into()))?;
                let address = self.address_in(value(address)?)?.0;
                Value::Address(address, Some((ty, format!("*({name} *){address:#x}"))))
            }
            Term::Sum(left, right, is_minus) => {
                let ((address, ty), steps) = (self.address_in(value(left)?)?, self.integer(value(right)?)?);
                let bytes = steps.wrapping_mul(ty.and_then(|ty| self.size_of(ty)).unwrap_or(1) as i64);
                let address =
                    address.wrapping_add_signed(if *is_minus { bytes.wrapping_neg() } else { bytes });
                Value::Address(
                    address,
                    ty.map(|ty| (ty, format!("*({} *){address:#x}", self.program.spell(ty)))),
                )
            }
            Term::Repeat(first, count) => {
                Value::Object(self.repeat(value(first)?, self.integer(value(count)?)?.max(0) as u64)?)
            }
        })
    }

    /// What a C++ reference refers to, under the reference's name, if that is known. Anything else is itself.
    fn referent(&self, object: Object) -> Object {
        let target = self.is_cpp_reference(&object).then(|| self.target(Value::Object(object.clone())));
        match target {
            Some(Ok(target)) => Object { path: object.path, ..target },
            _ => object,
        }
    }

    fn is_cpp_reference(&self, object: &Object) -> bool {
        matches!(self.kind(object), Some(TypeKind::Pointer { kind, .. }) if kind != PointerKind::Pointer)
    }

    fn repeat(&self, first: Value, count: u64) -> Result<Object, QueryError> {
        match first {
            Value::Object(Object {
                storage: Storage::Memory(address),
                ty: Some(ty),
                count: None,
                path,
                ..
            }) if !self.is_opaque(ty) => {
                Ok(self.object(format!("({path}@{count})"), ty, Some(count), address))
            }
            Value::Object(Object { storage: Storage::Memory(RunAddress(address)), .. })
            | Value::Address(address, _) => {
                Ok(Object::untyped(format!("{address:#x}@{count}"), RunAddress(address), count))
            }
            Value::Object(object) => Err(QueryError::NotA(object.path, "in memory")),
        }
    }

    fn kind(&self, object: &Object) -> Option<TypeKind> {
        object.ty.filter(|_| object.count.is_none()).map(|ty| self.program.types(ty).peel(ty.id).1.kind)
    }

    fn integer(&self, value: Value) -> Result<i64, QueryError> {
        let object = match value {
            Value::Address(number, _) => return Ok(number as i64),
            Value::Object(object) => object,
        };
        let unused =
            match self.kind(&object).filter(|_| object.bits.is_none() && (1..=8).contains(&object.size)) {
                Some(_) if object.ty.is_some_and(|ty| self.program.types(ty).is_signed(ty.id)) => {
                    64 - 8 * object.size
                }
                Some(
                    TypeKind::Scalar(Encoding::Unsigned | Encoding::UnsignedChar | Encoding::Bool)
                    | TypeKind::Enum { .. },
                ) => 0,
                _ => return Err(QueryError::NotA(object.path, "a whole number")),
            };
        self.bits_of(&object)
            .map(|bits| (bits as i64) << unused >> unused)
            .ok_or(QueryError::Unknown(object.path))
    }

    /// The address that a pointer, an array or a number stands for, with the type that is there.
    fn address_in(&self, value: Value) -> Result<(u64, Option<Typed>), QueryError> {
        match value {
            Value::Address(address, pointed) => Ok((address, pointed.map(|(ty, _)| ty))),
            Value::Object(object) if matches!(self.kind(&object), Some(TypeKind::Scalar(_))) => {
                Ok((self.integer(Value::Object(object))? as u64, None))
            }
            value => {
                let target = self.target(value)?;
                Ok((target.address().ok_or(QueryError::NotA(target.path, "in memory"))?.0, target.ty))
            }
        }
    }

    fn target(&self, pointer: Value) -> Result<Object, QueryError> {
        let pointer = match pointer {
            Value::Object(object) => object,
            Value::Address(address, Some((ty, path))) => {
                return Ok(self.object(path, ty, None, RunAddress(address)));
            }
            Value::Address(address, None) => {
                return Ok(self.at_pointer(Object::untyped(
                    format!("*{address:#x}"),
                    RunAddress(address),
                    0,
                )));
            }
        };
        match self.follow(&pointer) {
            Some(target) if target.address() == Some(RunAddress(0)) => Err(QueryError::Null(pointer.path)),
            Some(target) if target.count.is_none() && target.ty.is_some_and(|ty| self.is_opaque(ty)) => {
                Ok(self.at_pointer(target))
            }
            Some(target) => Ok(self.with_tail(target)),
            None if self.pointed_type(&pointer).is_some() => Err(QueryError::Unknown(pointer.path)),
            None => self.element(&pointer, 0).ok_or(QueryError::NotA(pointer.path, "a pointer")),
        }
    }

    /// What a pointer without a type points at: the largest thing that starts there, or else a word.
    fn at_pointer(&self, target: Object) -> Object {
        let address = target.address().unwrap_or_default();
        let found =
            self.holders(address, Some(u64::MAX)).pop().filter(|found| found.address() == Some(address));
        Object {
            path: target.path,
            ..found.unwrap_or_else(|| Object::untyped(String::new(), address, self.word_size()))
        }
    }

    /// A flexible array runs to the end of its block.
    fn with_tail(&self, object: Object) -> Object {
        let block = self
            .heap()
            .zip(object.address())
            .and_then(|(heap, address)| Some(heap.blocks[heap.live_at(address)?].range()));
        let room = block.filter(|_| object.count.is_none() && object.ty.is_some_and(|ty| self.has_tail(ty)));
        Object {
            size: room
                .and_then(|block| block.end.offset_from(object.address()?))
                .unwrap_or(0)
                .max(object.size),
            ..object
        }
    }

    fn subscript(&self, array: Value, index: i64) -> Result<Object, QueryError> {
        let array = match array {
            Value::Object(object) if self.elements(&object).is_some() => object,
            pointer => {
                let is_reference = matches!(&pointer, Value::Object(object) if self.is_reference(object));
                let target = self.target(pointer)?;
                if is_reference
                    && (self.handle(&target).is_some()
                        || self.elements(&target).is_some()
                        || self.pointed_type(&target).is_some())
                {
                    return self.subscript(Value::Object(target), index);
                }
                Object { count: target.count.or(Some(1)), ..target }
            }
        };
        self.element(&array, index).ok_or(QueryError::NotA(array.path, "an array"))
    }

    /// Whether the source uses a pointer as if it were what it points at.
    fn is_reference(&self, object: &Object) -> bool {
        let is_rust = object.ty.is_some_and(|ty| self.program.language(ty) == memlens_model::Language::Rust);
        match (self.handle(object), self.kind(object)) {
            (Some(handle), _) => {
                is_rust && matches!(handle.kind, HandleKind::Pointer(_)) && handle.length.is_none()
            }
            (_, Some(TypeKind::Pointer { .. })) => is_rust || self.is_cpp_reference(object),
            _ => false,
        }
    }

    /// A member of a record, or of what a pointer, a smart pointer, an `Option` or a cell leads to.
    fn member_named(&self, record: Value, name: &str) -> Result<Object, QueryError> {
        let mut record = match record {
            Value::Object(object) => object,
            address => self.target(address)?,
        };
        let (path, mut names) = (record.path.clone(), Vec::new());
        for _ in 0..MAX_INDIRECTIONS {
            let members = self.members(&record);
            let is_pointer = self.pointed_type(&record).is_some()
                || self.handle(&record).is_some_and(|handle| handle.length.is_none());
            match self.visible_member(&members, name) {
                Some(found) if !is_pointer => return found,
                _ if is_pointer => record = self.target(Value::Object(record))?,
                _ => {
                    names = if names.is_empty() || members.len() > 1 {
                        members.iter().map(|member| member.name.clone()).collect()
                    } else {
                        names
                    };
                    let is_rust = record
                        .ty
                        .is_some_and(|ty| self.program.language(ty) == memlens_model::Language::Rust);
                    let is_inside =
                        |member: &super::object::Member| is_rust && ["0", "value"].contains(&&*member.name);
                    let Some(inner) = members.into_iter().find(is_inside) else { break };
                    record = Object { path: record.path, ..inner.object };
                }
            }
        }
        let near = Pattern::new(name).suggestions(names.iter().map(String::as_str));
        names.truncate(12);
        Err(QueryError::NoMember(path, name.into(), if near.is_empty() { names } else { near }))
    }
}
