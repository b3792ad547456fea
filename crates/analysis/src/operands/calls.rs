//! What a call goes to, and which registers carry its arguments.

use memlens_isa::{Control, Destination};
use memlens_model::{Address, Prototype, TypeId, TypeKind};

use super::convention::Argument;
use super::members::pointee;
use super::{Fit, Namer, received};
use crate::demangle;
use crate::flow::{Call, Node};
use crate::functions::{Named, Route};

/// What a call, or a jump that leaves the function, goes to.
#[derive(Clone, Debug)]
pub struct Callee {
    /// The function's name, demangled, if the call is to a known one.
    pub name: Option<String>,
    /// How far into that function it goes.
    pub offset: u64,
    /// Whether it goes there through the PLT or the GOT.
    pub route: Route,
    /// Where it goes, if that is in this file.
    pub address: Option<Address>,
    /// For a call through a pointer, the path of that.
    pub pointer: Option<String>,
    /// Whether it is a jump.
    pub is_tail: bool,
}

impl<'a> Namer<'_, 'a> {
    /// What an instruction calls, if it is a call or a jump that leaves the function.
    pub fn callee(&self, instruction: usize) -> Option<Callee> {
        let call = self.call_at(instruction)?;
        let is_direct = matches!(
            self.flow.instructions()[instruction].control,
            Control::Branch(..)
                | Control::Call(Destination::Direct(_))
                | Control::Jump(Destination::Direct(_))
        );
        let (address, named) = (self.called_address(instruction), self.called(instruction));
        let word = self.flow.machine().word.into();
        let pointer = (!is_direct && named.is_none())
            .then(|| self.spell(call.target, None, word, instruction))
            .flatten();
        Some(Callee {
            name: named
                .map(|named| self.defined_name(named).unwrap_or_else(|| demangle(named.symbol).into_owned())),
            offset: named.map_or(0, |named| named.offset),
            route: named.map_or(Route::Direct, |named| named.route),
            address: named.map_or(address, |named| named.defined.map(|start| start.plus(named.offset))),
            pointer,
            is_tail: call.is_tail,
        })
    }

    /// Of the aliases of a function in this unit, the one that it was defined by. Other units know it only by a symbol,
    /// and opening them is slow. So is asking about each C++ constructor, whose aliases read the same.
    fn defined_name(&self, named: Named) -> Option<String> {
        let functions = self.reader.functions;
        let start =
            named.defined.filter(|_| named.route == Route::Direct && !named.symbol.starts_with("_Z"))?;
        let callee = (functions.code.symbols_at(start).len() > 1).then(|| functions.at(start))??;
        let is_near = callee.code.start == start && callee.unit.is_some() && callee.unit == self.listed.unit;
        let heading = is_near.then(|| self.reader.heading(callee))?;
        // A function may be linked by another name than that in its source, as glibc's are by `__GI_` ones.
        let is_symbol = functions.code.symbols_at(start).iter().any(|symbol| symbol.name == heading.name);
        Some(demangle(&if is_symbol { heading.name } else { heading.symbol? }).into_owned())
    }

    /// The symbol that an instruction calls, if it is a known one.
    pub fn called(&self, instruction: usize) -> Option<Named<'_>> {
        let (call, values, code) = (self.call_at(instruction)?, self.flow.values(), self.code());
        let slot = || match values.sole_node(values.resolved(call.target))? {
            Node::Load(load) => {
                code.name(values.address(load.address)?).filter(|named| named.route == Route::Slot)
            }
            _ => None,
        };
        self.called_address(instruction).and_then(|address| code.name(address)).or_else(slot)
    }

    fn called_address(&self, instruction: usize) -> Option<Address> {
        let pointer = self.flow.values().address(self.call_at(instruction)?.target)?;
        Some(crate::abi::code_address(self.code().binary.target, pointer))
    }

    /// What the declaration of the function that an instruction calls says.
    pub fn callee_prototype(&self, instruction: usize) -> Option<Prototype<'a>> {
        let body = self.body()?;
        let end = self.flow.instructions()[instruction].end();
        if let Ok(found) = body.calls.binary_search_by_key(&end, |call| call.return_address) {
            return self.reader.callee_prototype(body.calls[found].callee);
        }
        let (functions, target) =
            (self.reader.functions, self.flow.values().address(self.call_at(instruction)?.target)?);
        let start = functions.code.name(target).filter(|named| named.offset == 0)?.defined?;
        // Opening another unit costs more than naming a whole function, and optimisers describe their calls.
        let callee =
            functions.at(start).filter(|callee| callee.unit == self.listed.unit || self.is_unoptimised)?;
        self.reader.heading(callee).prototype
    }

    /// The arguments of a call that are in registers, as far as the callee's debug info makes that certain.
    pub fn arguments(&self, instruction: usize) -> Vec<Argument<'a>> {
        let is_clone = || {
            let named = self.code().name(self.flow.values().address(self.call_at(instruction)?.target)?)?;
            Some(
                named.symbol.contains('.')
                    && named.symbol.rsplit('.').next()?.bytes().all(|byte| byte.is_ascii_digit()),
            )
        };
        if self.flow.machine().arguments.is_empty() && is_clone() != Some(true) {
            let start =
                self.called(instruction).filter(|named| named.offset == 0).and_then(|named| named.defined);
            let callee =
                start.and_then(|start| self.reader.functions.at(start).filter(|own| own.code.start == start));
            let callee = callee.and_then(|callee| self.reader.analyse(callee));
            return callee.map(|callee| received::arguments(self.reader, &callee)).unwrap_or_default();
        }
        let prototype = self.callee_prototype(instruction).filter(|_| is_clone() != Some(true));
        prototype
            .map(|prototype| self.in_registers(&prototype, self.flow.callee_machine(instruction)))
            .unwrap_or_default()
    }

    /// The function's own arguments that arrive in registers.
    pub fn own_arguments(&self) -> Vec<Argument<'a>> {
        match &self.function.heading.prototype {
            Some(_) if self.flow.machine().arguments.is_empty() => {
                received::arguments(self.reader, self.function)
            }
            Some(prototype) => self.in_registers(prototype, self.flow.machine()),
            None => Vec::new(),
        }
    }

    /// The type of what a call returns.
    pub fn result_type(&self, instruction: usize) -> Option<TypeId> {
        let (types, values) = (self.types()?, self.flow.values());
        self.callee_prototype(instruction).map(|prototype| prototype.result).or_else(|| {
            let Node::Load(load) = values.sole_node(self.call_at(instruction)?.target)? else { return None };
            let pointer = self.loaded(&load, instruction).filter(|route| route.hit.fit == Fit::Exact)?;
            let (function, kind) = types.unaliased(pointee(types, pointer.hit.ty)?);
            (kind == TypeKind::Function).then(|| types.reader().signature(function).result)
        })
    }

    /// Whether a call goes to a function of the same unit.
    pub(super) fn is_local_call(&self, instruction: usize) -> bool {
        let target = self.call_at(instruction).and_then(|call| self.flow.values().address(call.target));
        target
            .and_then(|target| self.reader.functions.at(target))
            .is_some_and(|callee| callee.unit == self.listed.unit)
    }

    pub(super) fn call_at(&self, instruction: usize) -> Option<Call> {
        let calls = self.flow.calls();
        Some(calls[calls.binary_search_by_key(&instruction, |call| call.instruction).ok()?])
    }
}
