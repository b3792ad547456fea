//! What a C++ class's member functions say about its ABI.

use memlens_model::{Class, TypeId, TypeKind, TypeReader, VirtualFunction, spell};

use super::entry::Entry;
use super::records::expression_constant;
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
        for function in entry.children().filter(|child| child.tag() == gimli::DW_TAG_subprogram) {
            let Some(name) = function.text(gimli::DW_AT_name) else { continue };
            let is_destructor = name.starts_with('~');
            // gcc gives destructors no slot, and clang gives them all slot 0.
            if let Some(slot) =
                expression_constant(&function, gimli::DW_AT_vtable_elem_location).filter(|_| !is_destructor)
            {
                let declared = self.signature(function.die().id());
                let spell = |ty: &TypeId| spell(self, self.without_aliases(*ty));
                let parameters: Vec<_> = declared.parameters.iter().map(spell).collect();
                let result =
                    Some(declared.result).filter(|ty| *ty != TypeId::VOID).map(|ty| spell(&ty) + " ");
                let signature = format!("{}{name}({})", result.unwrap_or_default(), parameters.join(", "));
                class.virtual_functions.push(VirtualFunction { signature, slot });
            }
            let copies =
                class_name.split('<').next() == Some(&name) && self.takes_own_class(&function, &class_name);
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
        class.passed_by_reference = class.passed_by_reference.or(copiers_deleted.filter(|deleted| *deleted));
        class
    }

    fn takes_own_class(&self, function: &Entry<'_, 's>, class_name: &str) -> bool {
        let [parameter] = self.signature(function.die().id()).parameters[..] else { return false };
        let TypeKind::Pointer { kind, target } = self.ty(self.without_aliases(parameter)).kind else {
            return false;
        };
        let target = self.type_entry(self.without_aliases(target)).and_then(|target| self.own_name(target));
        kind != memlens_model::PointerKind::Pointer && target.as_deref() == Some(class_name)
    }
}
