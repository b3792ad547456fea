//! Routes as the source would write them.

use std::fmt::Write;

use memlens_model::{Language, PointerKind, TypeId, TypeKind};

use super::locate::{Origin, Route};
use super::members::{Hit, Step};
use super::visibility::Visibility;
use super::{Field, Fit, Namer, Place};
use crate::names::{shorten, shorten_cpp, tuple_index};

/// How many of the members that overlap or follow are listed.
const MAX_OTHERS: usize = 16;

/// Few paths are longer.
const USUAL_LENGTH: usize = 48;

/// A name, with room for a path that goes on from it.
pub(super) fn roomy(name: &str) -> String {
    String::with_capacity(USUAL_LENGTH) + name
}

/// What a route starts at, as text.
#[derive(Clone)]
struct Start {
    text: String,
    /// How much of the text is a type's name; none of it for a path.
    type_length: usize,
    /// Whether the text is a pointer to what the route starts at.
    is_pointer: bool,
    /// Whether it is from a pointer that has changed since.
    is_former: bool,
}

impl<'a> Namer<'_, 'a> {
    /// What a route leads to, unless there is nothing to say of that.
    pub(super) fn place(&self, route: &Route<'a>, at: usize) -> Option<Place> {
        let start = self.start(route, at)?;
        let hit = &route.hit;
        let types = self.types();
        // A union or an enum that is moved whole goes by its own name.
        let size = |hit: &Hit| types.and_then(|types| types.size(hit.ty));
        let is_whole = hit.fit == Fit::OneOf(0)
            && hit.others.iter().all(|other| other.fit == Fit::Exact && size(other) == size(hit))
            && (start.type_length == 0 || !hit.steps.is_empty());
        let others = hit.others.iter().take(if is_whole { 0 } else { MAX_OTHERS });
        let mut place = Place {
            path: None,
            field: None,
            former: None,
            is_reference: self.is_reference(hit.ty),
            ty: hit.ty,
            fit: if is_whole { Fit::Exact } else { hit.fit },
            others: others.map(|other| self.continued(start.clone(), route, other, at)).collect(),
            storage: route.origin.storage(),
        };
        let (type_length, is_former) = (start.type_length, start.is_former);
        let text = self.continued(start, route, hit, at);
        match type_length {
            0 if is_former => place.former = Some(text),
            0 => place.path = Some(text),
            _ => place.field = Some(Field { text, type_length }),
        }
        Some(place)
    }

    /// What is stored where a route leads. For a reference that is the address of what it refers to.
    pub(super) fn value_path(&self, route: &Route<'a>, at: usize) -> Option<String> {
        let path = self.path(route, at)?;
        Some(if self.is_reference(route.hit.ty) { format!("&{path}") } else { path })
    }

    fn is_reference(&self, ty: TypeId) -> bool {
        let kind = self
            .types()
            .filter(|_| self.language() == Language::Cpp && ty != TypeId::UNKNOWN)
            .map(|types| types.unaliased(ty).1);
        matches!(kind, Some(TypeKind::Pointer { kind, .. }) if kind != PointerKind::Pointer)
    }

    /// The path of a route, if it has one.
    pub(super) fn path(&self, route: &Route<'a>, at: usize) -> Option<String> {
        let start = route.has_path().then(|| self.start(route, at))??;
        Some(self.continued(start, route, &route.hit, at))
    }

    fn start(&self, route: &Route<'a>, at: usize) -> Option<Start> {
        let named = |text| Some(Start { text, type_length: 0, is_pointer: false, is_former: false });
        match &route.origin {
            Origin::Variable { index, .. } => named(self.variable_name(*index, at)?),
            Origin::Static(own) => named(roomy(&own.name)),
            Origin::Pointee { pointer, .. } if route.has_path() => self.pointer_start(pointer, route, at),
            _ if route.hit.steps.iter().any(|step| matches!(step, Step::Member { .. }))
                || !route.hit.others.is_empty() =>
            {
                let text = self.type_name(route.start)?;
                Some(Start { type_length: text.len(), text, is_pointer: false, is_former: false })
            }
            Origin::Pointee { pointer, .. } => {
                let is_plain = pointer.hit.steps.is_empty() && !self.is_reference(pointer.hit.ty);
                match pointer.origin {
                    Origin::Variable { index, .. } | Origin::Former(index) if is_plain => {
                        let text = format!(
                            "(old {})",
                            self.body()?.variables[index]
                                .name
                                .as_ref()
                                .filter(|_| self.is_in_body(index, at)
                                    && self.visibility(index, at) == Visibility::Plain)?
                        );
                        Some(Start { text, type_length: 0, is_pointer: true, is_former: true })
                    }
                    _ if pointer.has_path() => self.pointer_start(
                        &Route { origin: Origin::Unnamed, ..Route::clone(pointer) },
                        route,
                        at,
                    ),
                    _ => self.pointer_start(pointer, route, at),
                }
            }
            Origin::Former(_) | Origin::Unnamed => None,
        }
    }

    fn pointer_start(&self, pointer: &Route<'a>, route: &Route<'a>, at: usize) -> Option<Start> {
        let mut start = self.start(pointer, at)?;
        let type_length = start.type_length;
        let hit = &pointer.hit;
        // Rust indexes a slice, and not the pointer in it.
        let is_slice = matches!(hit.steps.last(), Some(Step::Member { name, .. }) if name == "data_ptr")
            && self.is_rust()
            && (type_length == 0 || hit.steps.len() > 1);
        let slice = is_slice
            .then(|| Hit { steps: hit.steps[..hit.steps.len() - 1].to_vec(), ..Hit::at(hit.ty, hit.fit) });
        let text = std::mem::take(&mut start.text);
        start.text = self.continued(Start { text, ..start }, pointer, slice.as_ref().unwrap_or(hit), at);
        let is_reference = self.is_reference(pointer.hit.ty);
        if is_slice && !route.is_shifted {
            start.text.push_str("[0]");
        } else if is_reference && route.is_shifted {
            start.text = format!("(&{})", start.text);
        }
        Some(Start { is_pointer: route.is_shifted || !is_reference && !is_slice, ..start })
    }

    /// The text of a start, with the steps of a hit after it.
    fn continued(
        &self,
        Start { mut text, type_length, mut is_pointer, .. }: Start,
        route: &Route<'a>,
        hit: &Hit<'a>,
        at: usize,
    ) -> String {
        let is_rust = self.is_rust();
        let mut steps = self.shown_steps(hit).iter().peekable();
        let postfix = |text: &mut String| {
            if text.starts_with('*') {
                *text = format!("({text})");
            }
        };
        if route.is_shifted && !is_pointer {
            steps.next();
        }
        let mut is_shift = route.is_shifted && is_pointer;
        let mut qualifier = None;
        while let Some(step) = steps.next() {
            match step {
                Step::Base { ty, .. } if steps.peek().is_none() => {
                    postfix(&mut text);
                    _ = write!(
                        text,
                        "{}({})",
                        if is_pointer { "->" } else { "." },
                        self.type_name(*ty).unwrap_or_default()
                    );
                    is_pointer = false;
                }
                Step::Base { ty, is_hidden, .. } => qualifier = qualifier.or(is_hidden.then_some(*ty)),
                Step::Index(index) => {
                    if is_pointer && !is_shift && !is_rust && type_length == 0 {
                        text.insert(0, '*');
                    }
                    postfix(&mut text);
                    text.push('[');
                    self.write_index(index, at, &mut text);
                    text.push(']');
                    (is_pointer, is_shift) = (false, false);
                }
                Step::Variant(name) => {
                    postfix(&mut text);
                    _ = write!(text, ".({name})");
                    is_pointer = false;
                }
                Step::Member { name, .. } => {
                    postfix(&mut text);
                    text.push_str(if is_pointer && !is_rust { "->" } else { "." });
                    if let Some(base) = qualifier.take().and_then(|base| self.type_name(base)) {
                        _ = write!(text, "{base}::");
                    }
                    text.push_str(if is_rust { tuple_index(name) } else { name });
                    is_pointer = false;
                }
            }
        }
        match is_pointer {
            true if type_length == 0 => text.insert(0, '*'),
            true => text.push_str("[0]"),
            false => {}
        }
        text
    }

    /// The steps without those into a standard library's wrappers, which add nothing to what they wrap.
    fn shown_steps<'h>(&self, hit: &'h Hit<'a>) -> &'h [Step<'a>] {
        let (mut steps, Some(types)) = (&hit.steps[..], self.types()) else { return &hit.steps };
        let is_wrapper = |record: TypeId| {
            let (id, record) = types.peel(record);
            let is_library = |name: &str| {
                ["std::", "core::", "alloc::", "__gnu_cxx::"].iter().any(|start| name.starts_with(start))
            };
            record.producer.language != Language::C
                && record.size == types.size(hit.ty)
                && is_library(&types.spell(id))
        };
        while let [rest @ .., last] = steps {
            match last {
                Step::Member { record, .. }
                    if is_wrapper(*record)
                        && !self.is_reference(hit.ty)
                        && !matches!(rest.last(), Some(Step::Variant(_))) =>
                {
                    steps = rest
                }
                Step::Base { is_first: true, .. } => steps = rest,
                _ => break,
            }
        }
        steps
    }

    fn type_name(&self, ty: TypeId) -> Option<String> {
        let types = self.types()?;
        let names = types
            .synonyms(ty)
            .filter(|(_, each)| each.named && !matches!(each.kind, TypeKind::Qualified(..)));
        let (id, described) = names.last()?;
        let name = types.name(id)?;
        Some(match described.producer.language {
            Language::Rust => shorten(&name),
            Language::Cpp => shorten_cpp(&name),
            _ => name.into_owned(),
        })
    }

    pub(super) fn is_rust(&self) -> bool {
        self.language() == Language::Rust
    }

    /// The language of the function's source.
    pub fn language(&self) -> Language {
        self.function.heading.prototype.as_ref().map_or(Language::Other, |own| own.producer.language)
    }
}
