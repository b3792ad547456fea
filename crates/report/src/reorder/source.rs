//! Members as source to paste.

use memlens_analysis::layout::{Basis, Field, Layout, Tail};
use memlens_analysis::reorder::Advice;
use memlens_analysis::{Allowance, Types};
use memlens_model::{Language, TypeKind, declare};

use crate::layout::type_label;

/// How deep anonymous types are written out. C asks compilers for 63 levels.
const MAX_DEPTH: usize = 64;

const PACKED: &str = " __attribute__((packed))";

/// One declaration for each member, in the advised order.
pub fn members(types: &Types<'_>, layout: &Layout<'_>, advice: &Advice) -> String {
    let allowance = Allowance::new(types, layout.id);
    let line = |&(index, moved): &(usize, bool)| {
        let text = declaration(types, layout.language, &layout.fields[index], (0, &allowance));
        text + if moved { " // moved\n" } else { "\n" }
    };
    advice.order.iter().map(line).collect()
}

fn declaration(
    types: &Types<'_>,
    language: Language,
    field: &Field<'_>,
    (depth, allowance): (usize, &Allowance<'_, '_>),
) -> String {
    let name = field.name.as_deref().unwrap_or_default();
    if language == Language::Rust {
        let ty = type_label(&types.spell(field.ty), language).into_owned();
        let ty = if field.tail == Some(Tail::Slice) { format!("[{ty}]") } else { ty };
        return if memlens_analysis::names::tuple_index(name) == name {
            format!("{name}: {ty},")
        } else {
            format!("{ty},")
        };
    }
    let mut text = type_label(&declare(types.reader(), field.ty, name), language).into_owned();
    if text.contains("{...}") && depth < MAX_DEPTH {
        text = text.replacen("{...}", &body(types, language, field, (depth, allowance)), 1);
    }
    if let (Some((declarator, _)), Some(size)) = (text.rsplit_once("vector["), types.size(field.ty))
        && matches!(types.get(field.ty).kind, TypeKind::Array { vector: true, .. })
    {
        text = format!("{declarator} __attribute__((vector_size({size})))");
    }
    let is_packed = field.align.bytes == 1 && types.align(field.ty).bytes > 1;
    let requested = field.align.basis == Basis::Stated && field.align.bytes > types.align(field.ty).bytes;
    let keyword = if language == Language::C { "_Alignas" } else { "alignas" };
    let alignment = if requested { format!("{keyword}({}) ", field.align.bytes) } else { String::new() };
    let width = field.bit_size.filter(|_| field.is_bitfield).map(|width| format!(" : {width}"));
    format!("{alignment}{text}{}{};", width.unwrap_or_default(), if is_packed { PACKED } else { "" })
}

/// The braces of the anonymous record or enum that a member is made of.
fn body(
    types: &Types<'_>,
    language: Language,
    field: &Field<'_>,
    (depth, allowance): (usize, &Allowance<'_, '_>),
) -> String {
    let mut ty = types.innermost_element(field.ty);
    for _ in 0..MAX_DEPTH {
        let TypeKind::Pointer { target, .. } = types.peel(ty).1.kind else { break };
        ty = types.innermost_element(target);
    }
    let lines: Vec<String> = match types.layout(ty) {
        // Each level copies the lines of those inside it.
        Some(inner) if !allowance.spend(inner.part_count() * (depth + 1)) => return "{...}".into(),
        Some(inner) => inner
            .fields
            .iter()
            .map(|member| declaration(types, language, member, (depth + 1, allowance)))
            .collect(),
        None => {
            types.enumerators(ty).iter().map(|named| format!("{} = {},", named.name, named.value)).collect()
        }
    };
    let indented: String =
        lines.iter().flat_map(|text| text.lines()).map(|line| format!("    {line}\n")).collect();
    let is_packed = types.layout(ty).map_or(types.size(ty) < Some(4), |inner| inner.packed);
    format!("{{\n{indented}}}{}", if is_packed { PACKED } else { "" })
}
