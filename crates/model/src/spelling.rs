//! Types as source code writes them.

use std::fmt::Write;

use crate::{Encoding, Language, PointerKind, Qualifier, RecordKind, Type, TypeId, TypeKind, TypeReader};

/// How deep pointers, arrays and functions may nest without a typedef between them.
const MAX_DEPTH: u32 = 256;

/// How much one spelling may take: shared parts can double it at each level.
const MAX_LENGTH: usize = 1 << 20;

/// What a part counts for at least, in bytes.
const PART_LENGTH: usize = 64;

/// A type as its language writes it: `const char *`, `void (*)(int)`, `[u8; 4]`.
pub fn spell<'a>(reader: &(impl TypeReader<'a> + ?Sized), id: TypeId) -> String {
    declare(reader, id, "")
}

/// A C or C++ declaration of `name` with a type: `void (*name)(int)`.
pub fn declare<'a>(reader: &(impl TypeReader<'a> + ?Sized), id: TypeId, name: &str) -> String {
    let mut speller = Speller { reader, depth: 0, room: Some(MAX_LENGTH) };
    let text = speller.around(id, name.to_owned(), "");
    if speller.room.is_none() {
        reader.refuse(id, "a type's spelling nests more than 256 deep, or is longer than 1 MiB");
    }
    text
}

struct Speller<'r, R: ?Sized> {
    reader: &'r R,
    depth: u32,
    /// How many more bytes may be written; none once a part has been left out.
    room: Option<usize>,
}

impl<'a, R: TypeReader<'a> + ?Sized> Speller<'_, R> {
    fn spell(&mut self, id: TypeId) -> String {
        self.around(id, String::new(), "")
    }

    /// C spells a type inside out: `declarator` is what the outer types have written so far, and
    /// `qualifiers` are waiting for the type that they apply to.
    fn around(&mut self, id: TypeId, declarator: String, qualifiers: &str) -> String {
        self.room =
            self.room.and_then(|room| room.checked_sub(PART_LENGTH)).filter(|_| self.depth < MAX_DEPTH);
        if self.room.is_none() {
            return "...".into();
        }
        self.depth += 1;
        let text = self.part(id, declarator, qualifiers);
        self.depth -= 1;
        text
    }

    fn part(&mut self, id: TypeId, declarator: String, qualifiers: &str) -> String {
        let ty = self.reader.ty(id);
        if ty.producer.language == Language::Rust {
            return self.rust(id, ty);
        }
        match ty.kind {
            TypeKind::Qualified(qualifier, target) => {
                let word = qualifier_word(qualifier, ty.producer.language);
                let repeated = qualifiers.contains(word);
                self.around(target, declarator, &[qualifiers, if repeated { "" } else { word }].concat())
            }
            TypeKind::Pointer { kind, target } if !ty.named => {
                let sign = match kind {
                    PointerKind::Pointer => "*",
                    PointerKind::Reference => "&",
                    PointerKind::RvalueReference => "&&",
                };
                self.around(target, pointer(sign, qualifiers, &declarator), "")
            }
            TypeKind::MemberPointer { class, target } => {
                let sign = self.spell(class) + "::*";
                self.around(target, pointer(&sign, qualifiers, &declarator), "")
            }
            TypeKind::Array { element, count, vector } => {
                let mut declarator = grouped(declarator);
                let _ = match count {
                    Some(count) if vector => write!(declarator, "vector[{count}]"),
                    Some(count) => write!(declarator, "[{count}]"),
                    None => write!(declarator, "[]"),
                };
                self.around(element, declarator, qualifiers)
            }
            TypeKind::Function => {
                let signature = self.reader.signature(id);
                let mut parameters: Vec<String> =
                    signature.parameters.iter().map_while(|id| self.room.map(|_| self.spell(*id))).collect();
                match (signature.variadic, parameters.is_empty() && ty.producer.language == Language::C) {
                    (true, false) => parameters.push("...".into()),
                    (false, true) => parameters.push("void".into()),
                    _ => {}
                }
                self.around(
                    signature.result,
                    format!("{}({}){}", grouped(declarator), parameters.join(", "), signature.qualifiers),
                    "",
                )
            }
            _ => {
                let name = self.leaf(id, ty);
                self.room = self.room.map(|room| room.saturating_sub(name.len()));
                if qualifiers.is_empty() && declarator.is_empty() {
                    return name;
                }
                let gap = if declarator.is_empty() || declarator.starts_with('[') { "" } else { " " };
                [qualifiers, &name, gap, &declarator].concat()
            }
        }
    }

    fn leaf(&self, id: TypeId, ty: Type) -> String {
        let keyword = match ty.kind {
            TypeKind::Void => return "void".into(),
            TypeKind::Unknown => return "(unknown type)".into(),
            TypeKind::Record(kind) | TypeKind::Declared(Some(kind)) => Some(kind.keyword()),
            TypeKind::Enum { .. } | TypeKind::Declared(None) => Some("enum"),
            _ => None,
        };
        match (keyword, self.reader.name(id)) {
            (Some(keyword), Some(name)) if ty.producer.language == Language::C => {
                [keyword, " ", &name].concat()
            }
            (None, Some(name)) => {
                usual_scalar_name(&name, ty).map_or_else(|| name.into_owned(), str::to_owned)
            }
            (_, Some(name)) => name.into_owned(),
            (keyword, None) => format!("{} {{...}}", keyword.unwrap_or("type")),
        }
    }

    fn rust(&mut self, id: TypeId, ty: Type) -> String {
        match ty.kind {
            _ if ty.named => self.reader.name(id).unwrap_or_default().into_owned(),
            TypeKind::Array { element, count: Some(count), .. } => {
                format!("[{}; {count}]", self.spell(element))
            }
            TypeKind::Array { element, .. } => format!("[{}]", self.spell(element)),
            TypeKind::Pointer { target, .. } => format!("*const {}", self.spell(target)),
            TypeKind::Function => "fn".into(),
            _ => self.leaf(id, ty),
        }
    }
}

impl RecordKind {
    /// The word that declares such a record.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Struct => "struct",
            Self::Class => "class",
            Self::Union => "union",
        }
    }
}

/// gcc's names for the integer types, and the ones that people and clang write.
const GCC_SCALAR_NAMES: [(&str, &str); 7] = [
    ("long long unsigned int", "unsigned long long"),
    ("long long int", "long long"),
    ("long unsigned int", "unsigned long"),
    ("long int", "long"),
    ("short unsigned int", "unsigned short"),
    ("short int", "short"),
    ("__int128 unsigned", "unsigned __int128"),
];

fn usual_scalar_name(name: &str, ty: Type) -> Option<&'static str> {
    match (ty.kind, ty.size) {
        // clang calls them all `complex`.
        (TypeKind::Scalar(Encoding::Complex), Some(8)) if name == "complex" => Some("complex float"),
        (TypeKind::Scalar(Encoding::Complex), Some(16)) if name == "complex" => Some("complex double"),
        _ => GCC_SCALAR_NAMES.iter().find(|(gcc, _)| *gcc == name).map(|(_, usual)| *usual),
    }
}

fn qualifier_word(qualifier: Qualifier, language: Language) -> &'static str {
    match qualifier {
        Qualifier::Const => "const ",
        Qualifier::Volatile => "volatile ",
        Qualifier::Restrict if language == Language::Cpp => "__restrict ",
        Qualifier::Restrict => "restrict ",
        Qualifier::Atomic => "_Atomic ",
    }
}

fn pointer(sign: &str, qualifiers: &str, declarator: &str) -> String {
    let tight = declarator.is_empty() || declarator.starts_with('[');
    [sign, if tight { qualifiers.trim_end() } else { qualifiers }, declarator].concat()
}

/// Subscripts and parameters bind tighter than the pointers written so far.
fn grouped(declarator: String) -> String {
    let first = declarator.split(['[', '(']).next().unwrap_or_default();
    if !first.contains(['*', '&']) { declarator } else { format!("({declarator})") }
}
