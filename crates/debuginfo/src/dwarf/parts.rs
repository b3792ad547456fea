//! The members and elements of a static that LLVM has split, each as a static of its own.

use memlens_model::{MAX_NESTING, RecordKind, StaticVariable, TypeId, TypeKind, TypeReader};

use super::session::Session;

impl<'s> Session<'_, 's> {
    /// What some bytes of a static are, if they are one whole member or element.
    pub fn part(&self, whole: StaticVariable<'s>, start: u64, size: u64) -> Option<StaticVariable<'s>> {
        let (mut path, mut ty, mut offset) = (whole.name.as_deref()?.to_owned(), whole.ty, start);
        for _ in 0..MAX_NESTING {
            if offset == 0 && self.stated_size(ty) == Some(size) {
                let (name, whole_of) = (Some(path.into()), Some((whole.ty, start)));
                return Some(StaticVariable { name, ty, whole: whole_of, ..whole });
            }
            let (step, inner, before) = self.step_inside(self.without_aliases(ty), offset)?;
            (path, ty, offset) = (path + &step, inner, offset - before);
        }
        None
    }

    /// How the way to what holds a byte of a type is written, its type, and where it starts.
    fn step_inside(&self, ty: TypeId, offset: u64) -> Option<(String, TypeId, u64)> {
        match self.ty(ty).kind {
            TypeKind::Array { element, .. } => {
                let stride = self.stated_size(element)?;
                let index = offset.checked_div(stride)?;
                Some((format!("[{index}]"), element, index * stride))
            }
            TypeKind::Record(RecordKind::Struct | RecordKind::Class) => {
                let record = self.record(ty);
                let bases = record.bases.iter().filter_map(|base| Some((None, base.ty, base.offset?)));
                let plain = record.members.iter().filter(|member| member.bit_width.is_none());
                let members = plain.map(|member| (member.name.as_deref(), member.ty, member.bit_offset / 8));
                let size = |&(_, ty, start): &(_, TypeId, u64)| {
                    self.stated_size(ty).filter(|size| offset.checked_sub(start).is_some_and(|at| at < *size))
                };
                // An empty base starts where another part does, and a member may lie in a base's tail.
                let holders = bases.chain(members).filter(|part| size(part).is_some());
                let (name, inner, start) = holders.max_by_key(|part| (part.2, size(part)))?;
                Some((name.map(|name| format!(".{name}")).unwrap_or_default(), inner, start))
            }
            _ => None,
        }
    }

    fn stated_size(&self, mut id: TypeId) -> Option<u64> {
        let mut elements = 1_u64;
        for _ in 0..MAX_NESTING {
            let ty = self.ty(self.without_aliases(id));
            match (ty.size, ty.kind) {
                (Some(size), _) => return elements.checked_mul(size),
                (_, TypeKind::Pointer { .. }) => {
                    return elements.checked_mul(self.dwarf.target.pointer_size.into());
                }
                (_, TypeKind::Array { element, count, vector: false }) => {
                    (id, elements) = (element, elements.checked_mul(count?)?);
                }
                _ => return None,
            }
        }
        None
    }
}
