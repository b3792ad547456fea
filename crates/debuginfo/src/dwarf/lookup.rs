//! What is around a function's code, and what each such block, class and namespace declares by some name.

use memlens_model::{
    Around, Compiler, Declaration, Declared, Enclosure, Enclosures, MAX_NESTING, ScopeId, TypeId, TypeReader,
    UnitId,
};

use super::entry::{Die, Entry, is_record};
use super::session::Session;
use super::{files, scopes};

pub fn enclosures<'u, 's>(
    session: &'u Session<'_, 's>,
    function: Entry<'u, 's>,
    mut scope: ScopeId,
) -> Option<Enclosures> {
    let (entries, mut outwards) = (scopes::entries(session, function), Vec::new());
    let block = |entry: Entry<'u, 's>, scope, is_certain| Around {
        enclosure: Enclosure::Block(entry.die().id().0),
        scope,
        is_certain,
    };
    let inner_blocks =
        |function| scopes::entries(session, function).into_iter().skip(1).map(|(entry, _)| entry);
    let body = loop {
        let (entry, outer) = *entries.get(scope.0 as usize)?;
        let source = session.abstract_entry(entry);
        let outer = outer.filter(|_| entry.tag() != gimli::DW_TAG_inlined_subroutine);
        if outer.is_none() && source.die() != entry.die() {
            // A copy need not have every block of its function, nor say which those are that it has.
            let named = Vec::from_iter(
                entries.iter().filter_map(|(each, _)| each.reference(gimli::DW_AT_abstract_origin)),
            );
            let unnamed = inner_blocks(source).filter(|each| !named.contains(&each.die()));
            outwards.extend(unnamed.map(|each| block(each, Some(scope), false)));
        }
        outwards.extend((source.die() != entry.die()).then(|| block(source, Some(scope), true)));
        outwards.push(block(entry, Some(scope), true));
        match outer {
            Some(outer) => scope = outer,
            None => break entry,
        }
    };
    for outer in outer_scopes(session, body) {
        let enclosure = match outer.tag() {
            gimli::DW_TAG_namespace => Enclosure::Namespace(session.scope_name(outer).to_string()),
            // A local class or a lambda is filed under its function, whichever block has it.
            gimli::DW_TAG_subprogram => {
                let source = session.abstract_entry(outer);
                let blocks =
                    inner_blocks(source).filter(|each| each.tag() != gimli::DW_TAG_inlined_subroutine);
                outwards.extend(blocks.map(|each| block(each, None, false)));
                Enclosure::Block(source.die().id().0)
            }
            _ => Enclosure::Class(outer.die().id()),
        };
        outwards.push(Around { enclosure, scope: None, is_certain: true });
    }
    outwards.push(Around { enclosure: Enclosure::Namespace(String::new()), scope: None, is_certain: true });
    Some(Enclosures { unit: session.source_unit(body), outwards })
}

fn outer_scopes<'u, 's>(
    session: &'u Session<'_, 's>,
    entry: Entry<'u, 's>,
) -> impl Iterator<Item = Entry<'u, 's>> {
    // clang's type units do not say which function is around a class, and gcc's stubs of them say nothing.
    let outer = |entry: &Entry<'u, 's>| {
        session.origins(*entry).last()?.parent().or_else(|| session.scope_of(session.defining(*entry)))
    };
    std::iter::successors(outer(&entry), outer).take(MAX_NESTING)
}

pub fn declarations<'s>(
    session: &Session<'_, 's>,
    unit: UnitId,
    enclosure: &Enclosure,
    name: &str,
) -> Vec<Declaration<'s>> {
    let mut search = Search { session, enclosure, name, found: Vec::new() };
    match enclosure {
        Enclosure::Namespace(path) => {
            if let Some(root) = session.unit(unit.0 as usize).and_then(|unit| unit.root()) {
                // The context is what is left of the path.
                scopes::walk(session, root, path.as_str(), |child, rest| {
                    if rest.is_empty() {
                        search.visit(child);
                        return None;
                    }
                    let own = (child.tag() == gimli::DW_TAG_namespace).then(|| session.scope_label(child))?;
                    let rest = rest.strip_prefix(&*own)?;
                    rest.strip_prefix("::").or(rest.is_empty().then_some(rest))
                });
            }
        }
        Enclosure::Class(id) => {
            let stated = session.type_entry(session.without_aliases(*id));
            let defined = stated.and_then(|class| match class.flag(gimli::DW_AT_declaration) {
                true => session.type_entry(session.definition(class.die().id())?),
                false => Some(class),
            });
            defined.into_iter().for_each(|class| search.visit_children(class));
        }
        Enclosure::Block(id) => {
            session
                .entry(Die::from_id(TypeId(*id)).0)
                .into_iter()
                .for_each(|block| search.visit_children(block));
        }
    }
    search.found
}

struct Search<'u, 'd, 's> {
    session: &'u Session<'d, 's>,
    enclosure: &'u Enclosure,
    name: &'u str,
    found: Vec<Declaration<'s>>,
}

impl<'u, 's> Search<'u, '_, 's> {
    fn visit_children(&mut self, holder: Entry<'u, 's>) {
        if holder.tag() == gimli::DW_TAG_enumeration_type {
            return self.visit_enumerators(holder);
        }
        scopes::walk(self.session, holder, (), |child, ()| {
            self.visit(child);
            (child.tag() == gimli::DW_TAG_GNU_formal_parameter_pack).then_some(())
        });
    }

    fn visit(&mut self, entry: Entry<'u, 's>) {
        match entry.tag() {
            gimli::DW_TAG_inheritance => self.add(entry, Declared::Base(entry.type_id())),
            gimli::DW_TAG_imported_module => {
                let target = self.imported(entry).filter(|target| target.tag() == gimli::DW_TAG_namespace);
                target.into_iter().for_each(|target| self.add(entry, Declared::Nominated(self.path(target))));
            }
            gimli::DW_TAG_imported_declaration => {
                let named = |target: &Entry<'u, 's>| {
                    self.is_named(if entry.has(gimli::DW_AT_name) { entry } else { *target })
                };
                if let Some(declared) =
                    self.imported(entry).filter(named).and_then(|target| self.meaning(target))
                {
                    self.add(entry, declared);
                }
            }
            // A definition outside its class or namespace, or a copy of one.
            _ if entry.has(gimli::DW_AT_specification) || entry.has(gimli::DW_AT_abstract_origin) => {}
            _ => {
                self.visit_transparent(entry);
                if self.is_named(entry)
                    && let Some(declared) = self.meaning(entry)
                {
                    self.add(entry, declared);
                }
            }
        }
    }

    /// Adds the names that an entry gives to what is around it.
    fn visit_transparent(&mut self, entry: Entry<'u, 's>) {
        let (session, is_anonymous) = (self.session, !entry.has(gimli::DW_AT_name));
        match entry.tag() {
            gimli::DW_TAG_namespace if is_anonymous && !entry.has(gimli::DW_AT_extension) => {
                self.add(entry, Declared::Nominated(self.path(entry)));
            }
            gimli::DW_TAG_namespace if entry.flag(gimli::DW_AT_export_symbols) => {
                self.add(entry, Declared::Inline(self.path(entry)));
            }
            gimli::DW_TAG_enumeration_type if !session.defining(entry).flag(gimli::DW_AT_enum_class) => {
                self.visit_enumerators(session.defining(entry));
            }
            gimli::DW_TAG_member if is_anonymous => {
                if let Some(inner) =
                    session.type_entry(entry.type_id()).filter(|inner| is_record(inner.tag()))
                {
                    session.nested(&entry, || self.visit_children(inner));
                }
            }
            _ => {}
        }
    }

    fn visit_enumerators(&mut self, enumeration: Entry<'u, 's>) {
        let mut enumerators = enumeration.children().filter(|each| each.tag() == gimli::DW_TAG_enumerator);
        if let Some(own) = enumerators.find(|each| self.is_named(*each)) {
            let path = match self.session.scope_of(enumeration) {
                _ if enumeration.has(gimli::DW_AT_name) => {
                    format!("{}::{}", self.path(enumeration), self.name)
                }
                Some(scope) => format!("{}::{}", self.path(scope), self.name),
                None => self.name.to_owned(),
            };
            let constant = own.constant_piece().map(|piece| piece.location);
            self.add(enumeration, Declared::Static { path, ty: enumeration.die().id(), constant });
        }
    }

    fn add(&mut self, entry: Entry<'u, 's>, declared: Declared<'s>) {
        let (compiler, is_in_block) =
            (entry.unit.producer.compiler, matches!(self.enclosure, Enclosure::Block(_)));
        // gcc 12 gives a `using` in a block the last line of the function.
        let has_line = !(compiler == Compiler::Gcc && is_in_block && entry.has(gimli::DW_AT_import));
        // clang 19 files a block's static under the function.
        let is_hoisted = compiler == Compiler::Clang && is_in_block && super::statics::is_static(&entry);
        let line = has_line.then(|| files::declared(self.session.origins(entry))).flatten();
        self.found.push(Declaration { declared, line, is_certain: !is_hoisted });
    }

    /// What an import leads to, maybe by way of others.
    fn imported(&self, import: Entry<'u, 's>) -> Option<Entry<'u, 's>> {
        let target = |entry: &Entry<'u, 's>| self.session.follow(entry, gimli::DW_AT_import);
        let last = std::iter::successors(target(&import), target).take(MAX_NESTING).last()?;
        Some(self.session.defining(last))
    }

    /// Whether an entry has the name, maybe with template arguments.
    fn is_named(&self, entry: Entry<'u, 's>) -> bool {
        let own = self
            .session
            .origins(self.session.defining(entry))
            .find_map(|origin| origin.bytes(gimli::DW_AT_name));
        matches!(own.and_then(|own| own.strip_prefix(self.name.as_bytes())), Some([] | [b'<', ..]))
    }

    fn path(&self, entry: Entry<'u, 's>) -> String {
        self.session.scope_name(entry).to_string()
    }

    fn meaning(&self, entry: Entry<'u, 's>) -> Option<Declared<'s>> {
        let (session, origins) = (self.session, self.session.origins(entry));
        let is_declaration = entry.flag(gimli::DW_AT_declaration);
        Some(match entry.tag() {
            gimli::DW_TAG_namespace => Declared::Namespace(self.path(entry)),
            gimli::DW_TAG_subprogram => Declared::Function(self.path(entry)),
            gimli::DW_TAG_member if !is_declaration => {
                let named = holder(entry).filter(|class| session.own_name(*class).is_some());
                match (named, self.enclosure) {
                    (Some(class), _) => Declared::Member(class.die().id()),
                    (None, Enclosure::Class(class)) => Declared::Member(*class),
                    _ => return None,
                }
            }
            gimli::DW_TAG_member
            | gimli::DW_TAG_variable
            | gimli::DW_TAG_formal_parameter
            | gimli::DW_TAG_enumerator => {
                let path =
                    match session.scope_of(entry).filter(|scope| scope.tag() == gimli::DW_TAG_subprogram) {
                        None => self.path(entry),
                        Some(function) if !entry.flag(gimli::DW_AT_external) || !is_declaration => {
                            return Some(Declared::Local(self.path(function)));
                        }
                        // `extern` in a block declares a variable of the nearest namespace.
                        Some(_) => match outer_scopes(session, entry)
                            .find(|scope| scope.tag() == gimli::DW_TAG_namespace)
                        {
                            Some(namespace) => format!("{}::{}", self.path(namespace), self.name),
                            None => self.name.to_owned(),
                        },
                    };
                let constant =
                    origins.clone().find_map(|origin| origin.constant_piece()).map(|piece| piece.location);
                Declared::Static { path, ty: session.variable_type(origins), constant }
            }
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_enumeration_type
            | gimli::DW_TAG_template_type_parameter => Declared::Type(entry.die().id()),
            tag if is_record(tag) => Declared::Type(entry.die().id()),
            _ => return None,
        })
    }
}

/// The record that has a member. The outline lacks records that declare nothing else.
fn holder<'u, 's>(member: Entry<'u, 's>) -> Option<Entry<'u, 's>> {
    let inner = |outer: &Entry<'u, 's>| {
        let child = outer.children().take_while(|child| child.offset <= member.offset).last()?;
        (child.offset != member.offset).then_some(child)
    };
    std::iter::successors(member.parent().or_else(|| member.unit.root()), inner).take(MAX_NESTING).last()
}
