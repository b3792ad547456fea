//! The facts of a layout, in words.

use memlens_analysis::Types;
use memlens_analysis::layout::{
    BaseLayout, Field, FloatFormat, Form, Layout, Reason, Role, Subject, Suspect, Tail,
};
use memlens_model::{Language, TypeKind};

use super::rows::{member_label, type_label};
use crate::text::{count, grouped, hex_bytes, list};

/// What to do about a C++ class that no unit defines.
pub const UNDEFINED_TYPE: &str = "To see a class that is only declared, compile with -fstandalone-debug (clang) or -femit-class-debug-always (gcc).";

const PACKED: &str = "It is packed: some members lie where their types' alignment would not put them.";

/// How many variants a sentence names before it only counts them.
const MAX_NAMED: usize = 3;

pub fn gap(types: &Types<'_>, reason: &Reason<'_>) -> String {
    let subject = |subject: &Subject<'_>| match subject {
        Subject::Field(name) => member_label(name).into_owned(),
        Subject::Anonymous(kind) => format!("the {}", kind.keyword()),
        Subject::Base(ty) => format!("the base {}", type_label(&types.spell(*ty), Language::Cpp)),
        Subject::Tag => "the tag".into(),
    };
    match reason {
        Reason::Start { of, align: 1, .. } => subject(of) + " must start on a whole byte",
        Reason::Start { of, align, requested } => {
            subject(of)
                + " must start at a multiple of "
                + &grouped(*align)
                + if *requested { ", as requested" } else { "" }
        }
        Reason::Straddle { of, align: 1 } => subject(of) + " may not cross into the next byte",
        Reason::Straddle { of, align } => {
            format!("{} may not cross a multiple of {align} bytes", subject(of))
        }
        Reason::Unit(size) => format!("on Windows, bitfields of this type take a whole {size}-byte unit"),
        Reason::Displacement => "holds a hidden vtordisp field, or keeps two empty classes apart".into(),
        Reason::Size { align: 1, .. } => "a size is a whole number of bytes".into(),
        Reason::Size { of: None, align } => "the size must be a multiple of ".to_owned() + &grouped(*align),
        Reason::Size { of: Some(kind), align } => {
            format!("the inner {}'s size must be a multiple of {align}", kind.keyword())
        }
        Reason::Extended(of) => format!("not wasted: {} can grow into it", subject(of)),
        Reason::EmptyClass => "an empty object still needs an address of its own".into(),
        Reason::DistinctAddress => "two empty objects of one type need different addresses".into(),
        Reason::OtherVariant => "room that another variant needs".into(),
        Reason::Unexplained(suspect) => {
            let suspect = match suspect {
                Suspect::UnnamedBitfield => "an unnamed bitfield, which debug info omits",
                Suspect::UndefinedType => "the alignment of a type that is only declared",
                Suspect::Variable => "a variable that debug info omits",
            };
            format!("cause unknown: maybe {suspect}")
        }
    }
}

pub fn field<'d>(types: &Types<'d>, owner: &Layout<'d>, field: &Field<'d>) -> Option<String> {
    let note = match (field.role, field.tail) {
        (Role::Vptr, _) if field.name.as_deref() == Some("vbptr") => {
            "points at the offsets of the virtual bases"
        }
        (Role::Vptr, _) => "points into the class's vtable",
        (Role::Tag, _) => return None,
        _ if field.bit_size.is_none() && types.peel(field.ty).1.kind == TypeKind::Unknown => {
            "size unknown: its type is not read"
        }
        _ if field.bit_size.is_none() => "size unknown: its type is only declared",
        (_, Some(Tail::Flexible)) => "its elements follow the record, as many as were allocated",
        (_, Some(Tail::OneElement)) => "more elements may follow the record",
        (_, Some(Tail::Slice)) => "its length is kept in the pointer to the record",
        (_, Some(Tail::Unsized)) => "its size is known only through the pointer to the record",
        _ if owner.language == Language::Rust
            && field.bit_size == Some(16 * u64::from(types.target().pointer_size)) =>
        {
            match types.layout(field.ty)?.form(&types.spell(field.ty)) {
                Form::SlicePointer => "address and length",
                Form::DynPointer => "address and vtable",
                _ => return None,
            }
        }
        _ if field.is_overlaid => "empty, so it shares its place",
        _ => return None,
    };
    Some(note.into())
}

pub fn base(types: &Types<'_>, base: &BaseLayout) -> Option<String> {
    let Some((size, layout)) = base.size.zip(types.layout(base.ty)) else {
        return Some("only declared, so its contents are unknown".into());
    };
    Some(match base.offset {
        None => "offset unknown: debug info does not settle it".into(),
        _ if size == 0 && layout.size > 0 => "empty, so it takes no room".into(),
        _ if size == layout.size => return None,
        _ if layout.bases.iter().any(|base| base.is_virtual) => "without its virtual bases".into(),
        _ => format!("{} alone; here its tail padding can be reused", count(layout.size, "byte")),
    })
}

/// Why a future holds a variable.
pub fn kept(types: &Types<'_>, future: &Layout<'_>, field: &Field<'_>) -> Option<String> {
    let holds = |fields: &[Field<'_>]| {
        fields.iter().any(|held| (&held.name, held.bit_offset) == (&field.name, field.bit_offset))
    };
    if future.variants.first().is_some_and(|start| holds(&start.fields)) {
        let name = types.spell(future.id);
        let is_function = name.split('<').next().is_some_and(|path| path.ends_with("{async_fn_env#0}"));
        return Some(if is_function { "argument" } else { "captured" }.into());
    }
    if field.name.as_deref().is_some_and(|name| member_label(name).starts_with('.')) {
        let is_flag = &*types.spell(field.ty) == "bool";
        return Some(
            if is_flag { "a temporary, or says whether to drop a value" } else { "a temporary" }.into(),
        );
    }
    let awaits = future.variants.iter().filter(|state| state.is_waiting() && holds(&state.fields)).count();
    Some(if awaits == 1 { "kept across this await".into() } else { format!("kept across {awaits} awaits") })
}

pub fn record<'d>(types: &Types<'d>, layout: &Layout<'d>, form: Form) -> Vec<String> {
    let mut notes = Vec::new();
    match form {
        Form::Enum => notes.extend(tag(types, layout)),
        Form::Future if layout.variants.iter().any(|state| state.undescribed > 0) => {
            notes.push("Some states keep more than is shown: of variables that share a name, debug info has only the first.".into());
        }
        Form::SlicePointer => notes.push("A fat pointer: an address, and a number of elements.".into()),
        Form::DynPointer => {
            notes.push("A fat pointer: the value's address, and that of its type's vtable.".into())
        }
        Form::Closure if layout.fields.is_empty() => notes.push("It captures nothing.".into()),
        Form::Closure => notes.push("A closure holds what it captures, and no code.".into()),
        _ => {}
    }
    if layout.is_reordered() && matches!(form, Form::Plain | Form::Tuple) {
        notes.push("rustc has reordered the fields.".into());
    }
    // No flag makes a compiler describe an enum whose definition it has not seen.
    let lacks_class = |field: &Field<'_>| {
        field.bit_size.is_none()
            && types.peel(types.innermost_element(field.ty)).1.kind != TypeKind::Declared(None)
    };
    if layout.language == Language::Cpp
        && (layout.fields.iter().any(lacks_class) || layout.bases.iter().any(|base| base.size.is_none()))
    {
        notes.push(UNDEFINED_TYPE.into());
    }
    if layout.packed {
        notes.push(packing(types, layout));
    }
    if layout.bases.iter().any(|base| base.is_virtual) {
        notes.push("Virtual bases are placed by the ABI's rules for a complete object; in a derived class they move.".into());
    }
    notes
}

/// Debug info does not tell a packed record from one whose misplaced members are of packed types.
fn packing<'d>(types: &Types<'d>, layout: &Layout<'d>) -> String {
    let misplaced = || layout.fields.iter().filter(|field| field.align.bytes < types.align(field.ty).bytes);
    let is_record = |field: &Field<'_>| types.layout(types.innermost_element(field.ty)).is_some();
    match misplaced().next().and_then(|first| first.name.as_deref()) {
        Some(name) if layout.language != Language::Rust && misplaced().all(is_record) => {
            format!(
                "Either it or the type of {} is packed, or that member could not lie there.",
                member_label(name)
            )
        }
        _ => PACKED.into(),
    }
}

fn tag<'d>(types: &Types<'d>, layout: &Layout<'d>) -> Option<String> {
    let Some(tag) = layout.tag() else {
        let note = if layout.variants.is_empty() {
            "It has no variants, and so no values."
        } else {
            "No tag: at most one variant can exist."
        };
        return Some(note.into());
    };
    let niche = layout.niche()?;
    let tagged =
        layout.variants.iter().filter_map(|variant| Some((&variant.name, layout.tag_bytes(types, variant)?)));
    let values = match tagged.clone().count() {
        0..=MAX_NAMED => list(
            &tagged.map(|(name, bytes)| format!("{name} is {}", hex_bytes(&bytes))).collect::<Vec<_>>(),
            "and",
        ),
        many => format!("the other {many} variants are values"),
    };
    let holder = type_label(&types.spell(niche.ty), Language::Rust).into_owned();
    Some(if tag.bit_size == niche.bit_size && tag.bit_offset == 0 {
        format!("No separate tag: {values}, which {holder} never holds.")
    } else {
        let offset = grouped(tag.bit_offset / 8);
        format!("No separate tag: at offset {offset}, {values}, which a valid {holder} never holds there.")
    })
}

pub fn array(stride: Option<u64>, count: Option<u64>) -> Option<String> {
    let rule = format!("Element i starts at byte {} * i: there is nothing between elements.", stride?);
    Some(if count.is_some() { rule } else { rule + " Their number is chosen at run time." })
}

pub fn float(FloatFormat { exponent, significand }: FloatFormat, size: u64) -> Option<String> {
    let unused = size.checked_sub(u64::from(1 + exponent + significand) / 8)?;
    let rest =
        if unused > 0 { format!(", then {} of padding", count(unused, "byte")) } else { String::new() };
    Some(format!("1 sign bit, {exponent} bits of exponent and {significand} of significand{rest}."))
}
