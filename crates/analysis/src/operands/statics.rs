//! The static at an address, with its type.
//!
//! The function's own unit defines or declares nearly all that the function uses. Only if it does not is
//! every unit read, once.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use memlens_model::{
    Address, Arch, BinaryKind, Compiler, DebugInfo, Name, Platform, Role, StaticPlace, StaticVariable,
    ThreadLinks, TypeId, UnitId,
};

use super::linear::Linear;
use super::locate::{Origin, Route};
use super::members::{Descent, Hit, Step, Want};
use super::{Fit, Namer};
use crate::flow::Node;
use crate::functions;
use crate::statics::{flag_name, from_symbol, match_unplaced, without_storage};

/// A constant below this, with something added, is likelier an offset from a pointer than an address.
pub(super) const LEAST_ADDRESS: u64 = 0x10000;

/// The types of a program's statics, read when they are needed and shared between threads.
pub struct Globals<'a> {
    debug: Option<&'a dyn DebugInfo>,
    pub(super) threads: ThreadLinks<'a>,
    all: OnceLock<Vec<Typed<'a>>>,
    unplaced: OnceLock<Vec<Typed<'a>>>,
    /// For each thread, those of the unit that it read last.
    latest: Vec<Mutex<Option<Arc<UnitStatics<'a>>>>>,
}

#[derive(Default)]
pub(super) struct UnitStatics<'a> {
    unit: Option<UnitId>,
    pub(super) defined: Vec<Typed<'a>>,
    pub(super) declared: HashMap<Name<'a>, TypeId>,
}

#[derive(Clone)]
pub(super) struct Typed<'a> {
    pub place: StaticPlace,
    pub name: Name<'a>,
    pub ty: TypeId,
}

fn by_place(variables: Vec<StaticVariable<'_>>) -> Vec<Typed<'_>> {
    let typed = variables.into_iter().filter_map(|each| {
        let (place, name) = (each.place, without_storage(each.name?));
        Some(match each.narrowed {
            Some(_) => Typed { place, name: flag_name(&name).into(), ty: TypeId::UNKNOWN },
            None => Typed { place, name, ty: each.ty },
        })
    });
    let mut typed: Vec<_> = typed.collect();
    typed.sort_by_key(|each| each.place);
    typed
}

impl<'a> Globals<'a> {
    /// Starts with nothing read.
    pub fn new(debug: Option<&'a dyn DebugInfo>, threads: ThreadLinks<'a>) -> Self {
        Self {
            debug,
            threads,
            all: OnceLock::new(),
            unplaced: OnceLock::new(),
            latest: (0..=rayon::current_num_threads()).map(|_| Mutex::default()).collect(),
        }
    }

    /// The types that debug info gives to the statics at an address.
    pub(crate) fn types_at(&self, address: Address) -> impl Iterator<Item = TypeId> {
        let (all, place) = (self.all(), StaticPlace::Address(address));
        let rest = all[all.partition_point(|each| each.place < place)..].iter();
        rest.take_while(move |each| each.place == place).map(|each| each.ty)
    }

    pub(super) fn all(&self) -> &[Typed<'a>] {
        self.all.get_or_init(|| by_place(self.scan(|debug| debug.statics()).unwrap_or_default()))
    }

    /// The thread-locals whose symbols match what debug info describes without a place.
    pub(super) fn unplaced(&self, arch: Arch) -> &[Typed<'a>] {
        self.unplaced.get_or_init(|| {
            let symbols = &self.threads.symbols;
            let sized: Vec<_> =
                symbols.iter().map(|(bytes, name)| (name, bytes.end.saturating_sub(bytes.start))).collect();
            let matches = self.scan(|debug| match_unplaced(debug, arch, &sized)).unwrap_or_default();
            let typed = symbols.iter().zip(matches).filter_map(|((bytes, symbol), found)| {
                Some(Typed {
                    place: StaticPlace::ThreadLocal(bytes.start),
                    ty: found?.ty,
                    name: from_symbol(symbol).1,
                })
            });
            typed.collect()
        })
    }

    /// Reads every unit.
    fn scan<T: Send>(&self, read: impl FnOnce(&'a dyn DebugInfo) -> T + Send) -> Option<T> {
        self.debug.and_then(|debug| memlens_model::on_own_threads(|| read(debug)))
    }
}

impl<'a> Namer<'_, 'a> {
    pub(super) fn unit_statics(&self) -> &UnitStatics<'a> {
        self.statics.get_or_init(|| {
            let (Some(unit), Some(types)) = (self.listed.unit, self.types()) else { return Arc::default() };
            let slots = &self.globals.latest;
            let slot = &slots[rayon::current_thread_index().map_or(0, |index| (index + 1) % slots.len())];
            let mut latest = slot.lock().unwrap_or_else(PoisonError::into_inner);
            latest.take_if(|known| known.unit != Some(unit));
            Arc::clone(latest.get_or_insert_with(|| {
                let (defined, declared) = types.reader().unit_statics(unit);
                let declared = declared.into_iter().map(|each| (each.symbol, each.ty)).collect();
                Arc::new(UnitStatics { unit: Some(unit), defined: by_place(defined), declared })
            }))
        })
    }

    /// What a sum has beyond the base of the file, if it can be an address in the file.
    pub(super) fn link_address(&self, sum: &Linear) -> Option<Linear> {
        let (values, binary) = (self.flow.values(), self.code().binary);
        let base = |wanted: Node| sum.bases().find(|atom| values.node(*atom) == wanted);
        let rest =
            base(Node::Image).map_or_else(|| Some(sum.clone()), |image| sum.beyond(values, image.into()))?;
        let address = values.to_address(rest.constant);
        let role = self.code().memory.section_at(address).map(|(_, section)| section.role);
        if let Some(system) = base(Node::SystemBase) {
            let is_own = role == Some(Role::PerCpu) && (rest.terms.len() == 1 || address.0 >= LEAST_ADDRESS);
            return rest
                .beyond(values, system.into())
                .filter(|_| is_own || role.is_none() && !binary.kind.is_linked());
        }
        // Windows' loader rewrites the addresses in 32-bit code.
        let is_placed = !matches!(binary.kind, BinaryKind::PositionIndependent | BinaryKind::Library)
            || (binary.target.platform, binary.target.pointer_size) == (Platform::Windows, 4);
        let is_clear = address.0 >= LEAST_ADDRESS
            || sum.bases().next().is_none() && role != Some(Role::PerCpu) && address.0 != 0;
        (rest.terms.len() < sum.terms.len() || is_placed && is_clear)
            .then_some(rest)
            .filter(|_| base(Node::ThreadPointer).is_none())
    }

    /// The static that holds the byte at `origin`, and the way from there to `address`.
    pub(super) fn in_static(&self, origin: Address, address: &Linear, want: Want) -> Option<Route<'a>> {
        let code = self.code();
        let section = code.memory.section_at(origin).map(|(_, section)| section);
        if section
            .is_some_and(|section| matches!(section.role, Role::AddressTable | Role::Stubs | Role::Strings))
        {
            return None;
        }
        let named = code.name(origin).filter(|named| named.route == functions::Route::Direct);
        let symbol = named.and_then(|named| {
            code.symbols_at(named.defined?).iter().find(|symbol| symbol.name == named.symbol)
        });
        // An import has much room, in which a plain number may also fall.
        let is_stray = |named: functions::Named| {
            let mut relocations =
                self.function.heading.ranges.iter().flat_map(|range| code.relocations(range.clone()));
            named.defined.is_none()
                && named.offset > 0
                && !relocations.any(|each| each.symbol == named.symbol)
        };
        if section.is_none() && named.is_none_or(is_stray)
            || symbol.is_some_and(|symbol| symbol.kind == memlens_model::SymbolKind::Function)
        {
            return None;
        }
        let start = named.map(|named| Address(origin.0 - named.offset));
        // A class without virtual functions points its objects at the very end of its table.
        let is_table = |name: &str| name.starts_with("_ZTV") || name.starts_with("_ZTC");
        let ends_table =
            || code.name(Address(origin.0.wrapping_sub(1))).is_some_and(|before| is_table(before.symbol));
        if matches!(want, Want::Start(_))
            && named.is_some_and(|named| named.offset == 0 && named.symbol.starts_with("_ZT"))
            && ends_table()
        {
            return None;
        }
        let own = self.unit_statics();
        let declared = || {
            let (name, ty) = own.declared.get_key_value(named?.symbol)?;
            Some(Typed { place: StaticPlace::Address(start?), name: from_symbol(name).1, ty: *ty })
        };
        // gcc declares all that a unit uses, unless it optimises at link time.
        let is_gcc = self.compiler() == Some(Compiler::Gcc);
        let elsewhere = || {
            let is_elsewhere = symbol?.size > 0
                && !symbol?.name.starts_with(".L")
                && self.body().is_some()
                && (!is_gcc || own.declared.is_empty() && symbol?.global);
            is_elsewhere.then(|| self.typed_at(self.globals.all(), StaticPlace::Address(origin), start))?
        };
        let typed = self
            .typed_at(&own.defined, StaticPlace::Address(origin), start)
            .or_else(declared)
            .or_else(elsewhere);
        if let (Some(Typed { place: place @ StaticPlace::Address(start), name, ty }), Some(types)) =
            (typed, self.types())
        {
            let offset = Linear { constant: origin.0.wrapping_sub(start.0) as i64, ..address.clone() };
            let is_whole = offset == Linear::number(0)
                && (matches!(want, Want::Start(_)) || ty == TypeId::UNKNOWN && want.size() == 1);
            let hit = Descent::new(types)
                .within(ty, &offset, want, true)
                .or_else(|| is_whole.then(|| Hit::at(ty, Fit::Exact)))?;
            return Some(Route::new(Origin::of_static(name, Some(place)), ty, hit));
        }
        let is_private = |name: &str| {
            name.starts_with(".L") || name.contains("_MergedGlobals") || name.starts_with("anon.")
        };
        let named = named.filter(|named| {
            !is_private(named.symbol) && symbol.is_none_or(|symbol| symbol.size > 0 || symbol.global)
        })?;
        let is_whole = named.offset == 0
            && (matches!(want, Want::Start(_)) || symbol.is_none_or(|symbol| symbol.size == want.size()));
        let hit = match address.terms.is_empty() {
            true => Hit::at(TypeId::UNKNOWN, if is_whole { Fit::Exact } else { Fit::Part(named.offset) }),
            false => Hit::at(TypeId::UNKNOWN, Fit::Exact).after(Step::Index(Box::new(Linear {
                terms: [(None, 1)].into_iter().collect(),
                constant: named.offset as i64,
            }))),
        };
        let name = from_symbol(&Name::Owned(named.symbol.to_owned())).1;
        Some(Route::new(Origin::of_static(name, start.map(StaticPlace::Address)), TypeId::UNKNOWN, hit))
    }

    /// The static of a list that holds a place, or that starts where the place's symbol does.
    pub(super) fn typed_at(
        &self,
        list: &[Typed<'a>],
        place: StaticPlace,
        symbol: Option<Address>,
    ) -> Option<Typed<'a>> {
        let before = &list[..list.partition_point(|each| each.place <= place)];
        let last = before.last()?.place;
        let offset = match (last, place) {
            (StaticPlace::Address(start), StaticPlace::Address(address)) => address.0 - start.0,
            (StaticPlace::ThreadLocal(start), StaticPlace::ThreadLocal(offset)) => offset - start,
            _ => return None,
        };
        let rivals = || before.iter().rev().take_while(|each| each.place == last);
        let is_symbol = symbol.map(StaticPlace::Address) == Some(last) && rivals().count() == 1;
        // Statics that the linker discarded all claim address 0.
        let is_real = |each: &Typed| {
            last != StaticPlace::Address(Address(0))
                || self.code().symbols_at(Address(0)).iter().any(|symbol| symbol.name == each.name)
        };
        let size = |each: &Typed| self.types().and_then(|types| types.size(each.ty)).unwrap_or(0);
        let mut holders = rivals().filter(|each| is_real(each) && (offset < size(each) || is_symbol));
        // Discarded thread-locals claim offset 0, and nothing tells them from the one that is there.
        let first = holders.next()?;
        (last != StaticPlace::ThreadLocal(0) || holders.all(|other| other.name == first.name))
            .then(|| first.clone())
    }
}
