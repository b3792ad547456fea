//! The table of one function's atoms and sums, each of which is listed once.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use foldhash::HashMap;
use memlens_isa::{Machine, Register};
use memlens_model::{Address, Target};
use smallvec::SmallVec;

use super::value::Kind;
use super::{Atom, Load, Node, StackAddress, StackBase, Value};

/// The multiples of a sum, by rising atom.
pub(super) type Terms = SmallVec<[(Atom, i64); 4]>;

/// Explains the [`Value`]s of one function.
pub struct Values {
    pub(super) machine: &'static Machine,
    pub(super) target: Target,
    listed: Vec<Listed>,
    /// By the hashes of their shapes, which take a fraction of the room. One whose hash is taken has the next.
    known: HashMap<u64, Atom>,
}

#[derive(PartialEq, Eq, Hash)]
enum Shape {
    Node(Node),
    Sum(Terms),
}

struct Listed {
    shape: Shape,
    resolved: Value,
    /// The base in the stack that is one of its terms.
    stack_base: Option<StackBase>,
}

impl Values {
    pub(super) fn new(machine: &'static Machine, target: Target) -> Self {
        Self { machine, target, listed: Vec::new(), known: HashMap::default() }
    }

    pub(super) fn clear(&mut self, expected: usize) {
        self.listed.clear();
        self.listed.reserve(expected / 2);
        self.known.clear();
        self.known.reserve(expected / 4);
    }

    /// What an atom is.
    pub fn node(&self, atom: Atom) -> Node {
        let (site, register) = (atom.site(), atom.register());
        match self.listed(atom) {
            Some(Listed { shape: Shape::Node(node), .. }) => *node,
            _ if atom == Atom::CFA => Node::Cfa,
            _ if atom.is(Kind::Join) => Node::Join { instruction: site, register },
            _ if atom.is(Kind::Returned) => Node::Returned { call: site, register },
            _ if !atom.is(Kind::Entry) => Node::Unknown { instruction: site },
            _ => match register {
                Register::IMAGE => Node::Image,
                Register::THREAD => Node::ThreadPointer,
                Register::SYSTEM => Node::SystemBase,
                _ => Node::Entry(register),
            },
        }
    }

    /// The atoms of a value, each with its factor.
    pub fn terms(&self, value: Value) -> impl Iterator<Item = (Atom, i64)> + Clone + '_ {
        let sum = self.sum_of(value);
        let single = (sum.is_none() && value.terms != Atom::NONE).then_some((value.terms, 1));
        single.into_iter().chain(sum.unwrap_or_default().iter().copied())
    }

    /// The atom of a value that is one atom plus a constant.
    pub fn atom(&self, value: Value) -> Option<Atom> {
        (value.terms != Atom::NONE && self.sum_of(value).is_none()).then_some(value.terms)
    }

    /// What a value is, if it is one atom and nothing more.
    pub fn sole_node(&self, value: Value) -> Option<Node> {
        self.atom(value).filter(|_| value.constant == 0).map(|atom| self.node(atom))
    }

    /// The value before it was widened, or the value itself if it was not.
    pub fn unextended(&self, mut value: Value) -> Value {
        while let Some(Node::Extend { value: inner, .. }) = self.sole_node(value) {
            value = inner;
        }
        value
    }

    /// The same number, with each load whose content is [known](Load::known) replaced by that.
    pub fn resolved(&self, value: Value) -> Value {
        self.listed(value.terms).map_or(value, |listed| self.wrapped(listed.resolved.plus(value.constant)))
    }

    /// The link address that a value is: a pc-relative one, or a plain number, which is an address only in
    /// code that is not position-independent.
    pub fn address(&self, value: Value) -> Option<Address> {
        let value = self.resolved(value);
        [Atom::IMAGE, Atom::NONE].contains(&value.terms).then(|| self.to_address(value.constant))
    }

    /// A constant part as an address: without the sign that 32-bit constants are kept with.
    pub fn to_address(&self, constant: i64) -> Address {
        Address(if self.machine.word == 4 { u64::from(constant as u32) } else { constant as u64 })
    }

    /// The fixed place in the stack that a value is.
    pub fn stack_address(&self, value: Value) -> Option<StackAddress> {
        let value = self.resolved(value);
        self.stack_origin(value).filter(|_| self.sum_of(value).is_none())
    }

    /// The fixed place in the stack that a value is, once any multiples of other atoms are left out.
    pub fn stack_origin(&self, value: Value) -> Option<StackAddress> {
        let value = self.resolved(value);
        Some(StackAddress { base: self.stack_base(value.terms)?, offset: value.constant })
    }

    fn stack_base(&self, atom: Atom) -> Option<StackBase> {
        if atom == Atom::CFA { Some(StackBase::Cfa) } else { self.listed(atom)?.stack_base }
    }

    fn listed(&self, atom: Atom) -> Option<&Listed> {
        self.listed.get(atom.site()).filter(|_| atom.is(Kind::Listed))
    }

    fn sum_of(&self, value: Value) -> Option<&[(Atom, i64)]> {
        match &self.listed(value.terms)?.shape {
            Shape::Sum(terms) => Some(terms),
            Shape::Node(_) => None,
        }
    }

    /// Cuts the constant to the machine's word, keeping its sign.
    pub(super) fn wrapped(&self, value: Value) -> Value {
        if self.machine.word == 4 {
            Value { constant: (value.constant as i32).into(), ..value }
        } else {
            value
        }
    }

    /// The atom of a load, which is unlike any other.
    pub(super) fn load(&mut self, load: Load) -> Value {
        let atom = self.next_atom();
        let resolved = load.known.map_or(atom.into(), |known| self.resolved(known));
        self.listed.push(Listed { shape: Shape::Node(Node::Load(load)), resolved, stack_base: None });
        atom.into()
    }

    /// The atom of a function of other values.
    pub(super) fn intern(&mut self, node: Node) -> Value {
        let (atom, is_new) = self.list(Shape::Node(node));
        if is_new {
            if matches!(node, Node::Aligned { .. }) {
                self.listed[atom.site()].stack_base = Some(StackBase::Aligned(atom));
            } else if let Some(resolved) = self.resolve_node(node) {
                self.listed[atom.site()].resolved = resolved;
            }
        }
        atom.into()
    }

    /// The value of these terms, which are in order, and a constant.
    pub(super) fn sum(&mut self, terms: &Terms, constant: i64) -> Value {
        let terms = match **terms {
            [] => Atom::NONE,
            [(atom, 1)] => atom,
            _ => self.list_sum(terms),
        };
        self.wrapped(Value { terms, constant })
    }

    fn list_sum(&mut self, terms: &Terms) -> Atom {
        let (sum, is_new) = self.list(Shape::Sum(terms.clone()));
        if !is_new {
            return sum;
        }
        let mut bases =
            terms.iter().filter(|(_, factor)| *factor == 1).filter_map(|&(atom, _)| self.stack_base(atom));
        self.listed[sum.site()].stack_base = bases.next();
        if terms.iter().any(|&(atom, _)| self.resolved(atom.into()) != atom.into()) {
            let add =
                |total, &(atom, factor): &(Atom, i64)| self.add(total, self.resolved(atom.into()), factor);
            self.listed[sum.site()].resolved = terms.iter().fold(Value::number(0), add);
        }
        sum
    }

    fn resolve_node(&mut self, node: Node) -> Option<Value> {
        match node {
            Node::Extend { value, size, signed } => {
                let resolved = self.resolved(value);
                (resolved != value).then(|| self.extend(resolved, size, signed))
            }
            Node::Compute { operator, left, right } => {
                let resolved = (self.resolved(left), self.resolved(right));
                (resolved != (left, right)).then(|| self.apply(operator, resolved.0, resolved.1))
            }
            _ => None,
        }
    }

    /// The entry for a shape, and whether it is new.
    fn list(&mut self, shape: Shape) -> (Atom, bool) {
        let (atom, mut hash) = (self.next_atom(), self.known.hasher().hash_one(&shape));
        loop {
            match self.known.entry(hash) {
                Entry::Occupied(known) if self.listed[known.get().site()].shape == shape => {
                    return (*known.get(), false);
                }
                Entry::Occupied(_) => hash = hash.wrapping_add(1),
                Entry::Vacant(free) => {
                    self.listed.push(Listed { shape, resolved: atom.into(), stack_base: None });
                    return (*free.insert(atom), true);
                }
            }
        }
    }

    fn next_atom(&self) -> Atom {
        Atom::new(Kind::Listed, self.listed.len(), Register::IMAGE)
    }
}
