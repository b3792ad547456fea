//! Takes qualified names apart.

use memlens_model::Name;

use crate::demangle;

/// The parts between the `::` that are outside brackets.
fn parts(path: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(path);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        // An operator's brackets do not pair up.
        let is_operator = text.strip_prefix("operator").is_some_and(|sign| sign.starts_with(['<', '>']));
        let Some(at) = find_outside_brackets(text, "::", is_operator) else { return Some(text) };
        rest = Some(&text[at + 2..]);
        Some(&text[..at])
    })
}

fn find_outside_brackets(text: &str, wanted: &str, ignore_angles: bool) -> Option<usize> {
    let mut depth = 0_usize;
    let bytes = text.as_bytes();
    (0..bytes.len()).find(|&at| {
        match bytes[at] {
            b'<' | b'>' if ignore_angles => {}
            b'>' if bytes[..at].ends_with(b"-") => {}
            b'<' | b'(' | b'{' | b'[' => depth += 1,
            b'>' | b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            _ => return depth == 0 && bytes[at..].starts_with(wanted.as_bytes()),
        }
        false
    })
}

/// A part without its template arguments or parameters.
fn bare(part: &str) -> &str {
    part.find(['<', '(', '[']).filter(|&at| at > 0).map_or(part, |at| &part[..at])
}

/// The parts of a name, without their template arguments.
pub(crate) fn bare_parts(name: &str) -> Vec<&str> {
    parts(name).map(bare).collect()
}

/// The last part of a name, without its template arguments.
pub(crate) fn own(name: &str) -> &str {
    bare(if name.contains(':') { parts(name).last().unwrap_or_default() } else { name })
}

/// Whether a compiler made a name up for a constant. In COFF, rustc's have no mark that says so.
pub(super) fn is_private(name: &str) -> bool {
    let is_hash = |rest: &str| rest.len() >= 32 && rest.bytes().all(|b| b == b'.' || b.is_ascii_hexdigit());
    name.starts_with(".L")
        || ["anon.", "alloc_"].iter().any(|start| name.strip_prefix(start).is_some_and(is_hash))
}

/// The function that declares a static, and the static's name, as far as its symbol tells.
pub(crate) fn from_symbol<'a>(symbol: &Name<'a>) -> (Option<Name<'a>>, Name<'a>) {
    let name = match symbol {
        Name::Borrowed(symbol) => demangle(symbol),
        Name::Owned(symbol) => demangle(symbol).into_owned().into(),
    };
    let is_word =
        |text: &str| !text.is_empty() && text.bytes().all(|b| b == b'_' || b.is_ascii_alphanumeric());
    let split = if symbol.starts_with("_ZZ") {
        let own = parts(&name).last().unwrap_or_default();
        let function = name.strip_suffix(own).and_then(|rest| rest.strip_suffix("::"));
        function.map(|function| (without_parameters(function), own))
    } else if let Some((function, rest)) = name.strip_prefix('`').and_then(|rest| rest.rsplit_once("'::`")) {
        // Microsoft's names number the block: `run'::`2'::calls.
        rest.split_once("'::").map(|(_, own)| (function, own))
    } else {
        // clang calls a C function's static `function.name`.
        name.split_once('.').filter(|(function, own)| is_word(function) && is_word(own) && !is_private(&name))
    };
    match split {
        Some((function, own)) => (Some(function.to_owned().into()), own.to_owned().into()),
        None => (None, without_storage(name)),
    }
}

/// Rust's `thread_local!` keeps its value in a static of its own, inside the one that the user named.
pub(crate) fn without_storage(name: Name<'_>) -> Name<'_> {
    let is_storage = name.ends_with("::VAL") || name.ends_with("::__RUST_STD_INTERNAL_VAL");
    match is_storage.then(|| name.find("::{constant#").or(name.find("::{{constant}}"))).flatten() {
        Some(end) => name[..end].to_owned().into(),
        None => name,
    }
}

fn without_parameters(function: &str) -> &str {
    let last = parts(function).last().unwrap_or_default();
    &function[..function.len() - last.len() + last.find('(').unwrap_or(last.len())]
}

/// The namespaces and classes around a name, outermost first and without template arguments.
pub(super) fn scopes(name: &str) -> Vec<&str> {
    // What the compiler makes for a class belongs inside it.
    let (name, is_inside) =
        match find_outside_brackets(name, " for ", false).or(find_outside_brackets(name, " to ", false)) {
            Some(at) if !name.contains("operator") || name[..at].contains("thunk") => {
                let (what, subject) = name.split_at(at);
                let is_class = ["vtable", "typeinfo", "VTT"].iter().any(|word| what.contains(word));
                (subject[1..].split_once(' ').unwrap_or_default().1, is_class)
            }
            _ => (name, false),
        };
    let mut scopes: Vec<_> = parts(name).collect();
    if !is_inside {
        // Rust's generic arguments are a part of their own.
        while scopes.pop().is_some_and(|part| part.starts_with('<')) {}
    }
    // Rust's `<Type as Trait>` belongs with the type, or with the trait if the type is built in.
    if let Some(inner) = scopes.first().and_then(|first| first.strip_prefix('<')?.strip_suffix('>')) {
        let at = find_outside_brackets(inner, " as ", false).unwrap_or(inner.len());
        let prefixes = ["&", "*", "mut ", "const ", "dyn "];
        let own = prefixes.iter().fold(&inner[..at], |own, prefix| own.trim_start_matches(prefix));
        let is_path = own.starts_with(char::is_alphabetic) && parts(own).nth(1).is_some();
        scopes = parts(if is_path { own } else { inner.get(at + 4..).unwrap_or("core") }).collect();
    }
    let is_function = |part: &&str| bare(part) != *part && part.trim_end_matches(" const").ends_with(')');
    let scopes = scopes.into_iter().take_while(|part| !is_function(part));
    scopes.filter(|part| !part.starts_with(['<', '{'])).map(bare).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_scopes_that_a_person_would_file_it_under() {
        for (name, scope) in [
            ("count", ""),
            ("ns::Box<a::b>::count", "ns::Box"),
            ("ns::Box<int>::operator<<", "ns::Box"),
            ("vtable for ns::Shape", "ns::Shape"),
            ("guard variable for ns::x", "ns"),
            ("guard variable for ns::run<int>(int) const::x", "ns"),
            ("(anonymous namespace)::x", "(anonymous namespace)"),
            ("core::ptr::drop_in_place::<app::A>", "core::ptr"),
            ("<&mut app::A<fn() -> u8> as core::fmt::Debug>::fmt", "app::A"),
            ("<u8 as app::Show>::{vtable}", "app::Show"),
        ] {
            assert_eq!(scopes(name).join("::"), scope, "{name}");
        }
    }

    #[test]
    fn a_symbol_can_name_the_function_of_its_static() {
        for (symbol, function, name) in [
            ("_ZZN2ns3runEiE5calls", Some("ns::run"), "calls"),
            ("run.calls", Some("run"), "calls"),
            ("n.1", None, "n"),
        ] {
            assert_eq!(from_symbol(&symbol.into()), (function.map(Name::from), name.into()));
        }
    }
}
