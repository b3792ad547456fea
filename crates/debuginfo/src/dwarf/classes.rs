//! What a C++ class's member functions say about its ABI.

use memlens_model::{Class, PointerKind, Qualifier, TypeId, TypeKind, TypeReader, VirtualFunction, spell};

use super::entry::Entry;
use super::records::is_virtual;
use super::session::Session;

impl<'s> Session<'_, 's> {
    pub fn read_class<'u>(&'u self, entry: Entry<'u, 's>) -> Class {
        let stated = entry.number(gimli::DW_AT_calling_convention);
        let mut class = Class {
            passed_by_reference: stated
                .map(|convention| convention == u64::from(gimli::DW_CC_pass_by_reference.0)),
            virtual_functions: Vec::new(),
        };
        let class_name = self.own_name(entry).unwrap_or_default();
        // Whether the class has constructors that copy or move it, and whether all of those are deleted.
        let mut copiers_deleted = None;
        let mut assigns_by_move = false;
        for function in entry.children().filter(|child| child.tag() == gimli::DW_TAG_subprogram) {
            let Some(name) = function.text(gimli::DW_AT_name) else { continue };
            let is_destructor = name.starts_with('~');
            let slot = function.expression_constant(gimli::DW_AT_vtable_elem_location);
            if is_virtual(&function) {
                let declared = self.signature(function.die().id());
                let spell = |ty: &TypeId| spell(self, self.without_aliases(*ty));
                let parameters: Vec<_> = declared.parameters.iter().map(spell).collect();
                let result =
                    Some(declared.result).filter(|ty| *ty != TypeId::VOID).map(|ty| spell(&ty) + " ");
                let signature = format!(
                    "{}{name}({}){}",
                    result.unwrap_or_default(),
                    parameters.join(", "),
                    declared.qualifiers
                );
                class.virtual_functions.push(VirtualFunction { signature, slot });
            }
            let reference = || self.reference_to_own_class(&function, &class_name);
            let copies = class_name.split('<').next() == Some(&name) && reference().is_some();
            assigns_by_move |= name == "operator="
                && !function.flag(gimli::DW_AT_artificial)
                && reference() == Some(PointerKind::RvalueReference);
            let deleted = function.flag(gimli::DW_AT_deleted);
            if copies {
                copiers_deleted = Some(deleted && copiers_deleted != Some(false));
            }
            let defaulted =
                function.number(gimli::DW_AT_defaulted) == Some(u64::from(gimli::DW_DEFAULTED_in_class.0));
            if (copies || is_destructor) && !deleted && !defaulted {
                class.passed_by_reference.get_or_insert(true);
            }
        }
        // A move assignment deletes the copy constructor that the class would otherwise be given.
        let is_pinned = copiers_deleted.unwrap_or(assigns_by_move);
        class.passed_by_reference = class.passed_by_reference.or(is_pinned.then_some(true));
        class
    }

    /// The sort of reference that is a function's only parameter, if that refers to the class.
    fn reference_to_own_class(&self, function: &Entry<'_, 's>, class_name: &str) -> Option<PointerKind> {
        let [parameter] = self.signature(function.die().id()).parameters[..] else { return None };
        let TypeKind::Pointer { kind, target } = self.ty(self.without_aliases(parameter)).kind else {
            return None;
        };
        let target = self.own_name(self.type_entry(self.without_aliases(target))?)?;
        (kind != PointerKind::Pointer && target == class_name).then_some(kind)
    }

    /// What is written after the parameters of a member function, given the type of its `this`.
    pub fn member_qualifiers(&self, function: &Entry<'_, 's>, this: TypeId) -> String {
        let TypeKind::Pointer { target, .. } = self.ty(self.without_aliases(this)).kind else {
            return String::new();
        };
        let qualified = |id| match self.ty(id).kind {
            TypeKind::Qualified(qualifier, target) => Some((qualifier, target)),
            _ => None,
        };
        let has = |wanted| {
            let chain = std::iter::successors(qualified(target), |(_, target)| qualified(*target));
            chain.take(2).any(|(qualifier, _)| qualifier == wanted)
        };
        let words = [
            (has(Qualifier::Const), " const"),
            (has(Qualifier::Volatile), " volatile"),
            (function.flag(gimli::DW_AT_reference), " &"),
            (function.flag(gimli::DW_AT_rvalue_reference), " &&"),
        ];
        words.into_iter().filter_map(|(applies, word)| applies.then_some(word)).collect()
    }
}
