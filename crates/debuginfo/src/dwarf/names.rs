//! Qualified names.

use std::rc::Rc;

use memlens_model::{Compiler, Encoding, Language, MAX_NESTING, Name, TypeKind, TypeReader, spell};

use super::entry::{Entry, is_record};
use super::session::Session;

/// The longest name that is put together: each level of template arguments can double it.
const MAX_NAME_LENGTH: usize = 1 << 20;

/// What stands for the arguments of a name that is refused.
const LEFT_OUT: &str = "<...>";

impl<'s> Session<'_, 's> {
    /// The scope that a declaration belongs to, which for a definition outside its class is that class.
    pub fn scope_of<'u>(&'u self, entry: Entry<'u, 's>) -> Option<Entry<'u, 's>> {
        let declaration = self.origins(entry).last()?;
        let scope = declaration.parent().or_else(|| self.entry(declaration.unit.slot.importer?))?;
        Some(self.defining(scope))
    }

    /// An entry's name without its scopes.
    pub fn own_name<'u>(&'u self, entry: Entry<'u, 's>) -> Option<Name<'s>> {
        let named = self.origins(entry).find(|origin| origin.has(gimli::DW_AT_name))?;
        let name = named.name()?;
        if !lacks_template_arguments(&named) {
            return Some(name);
        }
        let known = self.template_names.borrow().get(&named.die()).cloned();
        let whole = known.unwrap_or_else(|| {
            let whole = self.with_template_arguments(named, &name);
            self.template_names.borrow_mut().insert(named.die(), whole.clone());
            whole
        });
        Some(whole.map_or_else(|| [&name, LEFT_OUT].concat(), |whole| whole.to_string()).into())
    }

    fn with_template_arguments<'u>(&'u self, template: Entry<'u, 's>, name: &str) -> Option<Rc<str>> {
        let mut arguments = Vec::new();
        self.nested(&template, || self.template_arguments(template, &mut arguments))?;
        let arguments = arguments.join(", ");
        if arguments.len() > MAX_NAME_LENGTH {
            template.unit.refuse(template.offset, "a template's name is longer than 1 MiB");
            return None;
        }
        let gap = if arguments.ends_with('>') { " " } else { "" };
        (!arguments.contains(LEFT_OUT)).then(|| format!("{name}<{arguments}{gap}>").into())
    }

    /// An entry's name with its scopes. C's types have none.
    pub fn qualified_name<'u>(&'u self, entry: Entry<'u, 's>) -> Option<Name<'s>> {
        let name = self.own_name(entry)?;
        let is_variable = matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
        if entry.unit.producer.language == Language::C && !is_variable {
            return Some(name);
        }
        Some(match self.scope_of(entry) {
            Some(scope) => [&self.scope_name(scope), "::", &name].concat().into(),
            None => name,
        })
    }

    /// The qualified name of a namespace, record or function.
    pub fn scope_name<'u>(&'u self, scope: Entry<'u, 's>) -> Rc<str> {
        if let Some(name) = self.scope_names.borrow().get(&scope.die()) {
            return Rc::clone(name);
        }
        let own = self.scope_label(scope);
        let outer = self.scope_of(scope).and_then(|outer| self.nested(&scope, || self.scope_name(outer)));
        let name: Rc<str> =
            outer.map_or_else(|| Rc::from(&*own), |outer| [&outer, "::", &own].concat().into());
        self.scope_names.borrow_mut().insert(scope.die(), Rc::clone(&name));
        name
    }

    /// A scope's own name, or what stands in for it.
    pub fn scope_label<'u>(&'u self, scope: Entry<'u, 's>) -> Name<'s> {
        let anonymous =
            if scope.tag() == gimli::DW_TAG_namespace { "(anonymous namespace)" } else { "(anonymous)" };
        // A namespace that is opened again may leave its name to the part before.
        let parts = std::iter::successors(Some(scope), |part| self.follow(part, gimli::DW_AT_extension));
        parts.take(MAX_NESTING).find_map(|part| self.own_name(part)).unwrap_or(anonymous.into())
    }

    fn template_arguments<'u>(&'u self, template: Entry<'u, 's>, arguments: &mut Vec<String>) {
        for child in template.children() {
            match child.tag() {
                gimli::DW_TAG_template_type_parameter => arguments.push(spell(self, child.type_id())),
                gimli::DW_TAG_template_value_parameter => arguments.push(self.template_value(&child)),
                gimli::DW_TAG_GNU_template_template_param => {
                    arguments.extend(child.text(gimli::DW_AT_GNU_template_name).map(Name::into_owned));
                }
                gimli::DW_TAG_GNU_template_parameter_pack => {
                    self.nested(&child, || self.template_arguments(child, arguments));
                }
                _ => {}
            }
        }
    }

    /// A value as clang writes it in a full name.
    fn template_value(&self, parameter: &Entry<'_, 's>) -> String {
        let id = self.without_aliases(parameter.type_id());
        let Some(value) = parameter.constant(gimli::DW_AT_const_value) else { return "?".into() };
        let name = spell(self, id);
        match (self.ty(id).kind, name.as_str()) {
            (TypeKind::Scalar(Encoding::Bool), _) => (value != 0).to_string(),
            (_, "int") => value.to_string(),
            (_, "long") => format!("{value}L"),
            (_, "long long") => format!("{value}LL"),
            (_, "unsigned int") => format!("{value}U"),
            (_, "unsigned long") => format!("{value}UL"),
            (_, "unsigned long long") => format!("{value}ULL"),
            (_, "char") if (0x20..0x7f).contains(&value) => format!("'{}'", char::from(value as u8)),
            _ => format!("({name}){value}"),
        }
    }
}

/// Whether clang's `-gsimple-template-names` has left the arguments out of an entry's name.
#[inline]
pub fn lacks_template_arguments(entry: &Entry<'_, '_>) -> bool {
    let producer = entry.unit.producer;
    let is_parameter = |child: Entry<'_, '_>| {
        matches!(
            child.tag(),
            gimli::DW_TAG_template_type_parameter
                | gimli::DW_TAG_template_value_parameter
                | gimli::DW_TAG_GNU_template_template_param
                | gimli::DW_TAG_GNU_template_parameter_pack
        )
    };
    (producer.language, producer.compiler) == (Language::Cpp, Compiler::Clang)
        && (is_record(entry.tag()) || entry.tag() == gimli::DW_TAG_subprogram)
        && entry.has_children()
        && entry.bytes(gimli::DW_AT_name).is_some_and(|name| !name.ends_with(b">"))
        && entry.children().any(is_parameter)
}
