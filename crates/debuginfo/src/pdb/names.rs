//! Names as their languages write them.
//!
//! For Microsoft's debuggers rustc spells every type as a C++ template: `ref$<slice2$<u8> >` for `&[u8]`.

use memlens_image::codeview::text;
use memlens_model::{Language, Name};

use super::MAX_DEPTH;

/// What the name of a Rust enum with data, or of a part of one, starts with.
pub const RUST_ENUM: &[u8] = b"enum2$<";

/// The qualified name of a type, a function or a static.
pub fn readable(name: &[u8], language: Language) -> Name<'_> {
    const ANONYMOUS: [&str; 2] = ["`anonymous namespace'", "`anonymous-namespace'"];
    let name = text(name);
    match language {
        Language::Rust if name.contains(['$', '<']) => {
            let mut rest = &*name;
            let spelled = rust(&mut rest, 0);
            if rest.is_empty() { spelled.into() } else { name }
        }
        _ if name.contains('`') => {
            ANONYMOUS.iter().fold(name, |name, own| name.replace(own, "(anonymous namespace)").into())
        }
        _ => name,
    }
}

/// What follows the last `::`, for a name without template arguments there.
pub fn last_part(name: &[u8]) -> &[u8] {
    memchr::memrchr(b':', name).map_or(name, |at| &name[at + 1..])
}

/// Whether a name only stands in for that of an anonymous type.
pub fn is_placeholder(name: &[u8]) -> bool {
    let last = last_part(name);
    name.is_empty()
        || last == b"__unnamed"
        || (last.starts_with(b"<unnamed-") || last.starts_with(b"<anonymous-"))
            && memchr::memchr(b'>', last) == Some(last.len() - 1)
}

/// Whether one of some words may be a name's own part, or the function's that a closure is in.
pub fn has_word(name: &[u8], words: &[&str]) -> bool {
    let is_letter =
        |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    words.iter().any(|word| {
        let starts = word.bytes().take(1).flat_map(|first| memchr::memchr_iter(first, name));
        starts.into_iter().any(|at| {
            name[at..].starts_with(word.as_bytes())
                && !is_letter(name[..at].last())
                && !is_letter(name.get(at + word.len()))
        })
    })
}

/// Spells one type or path from the front of `rest`, up to a comma or a closing bracket.
fn rust(rest: &mut &str, depth: usize) -> String {
    let mut spelled = String::new();
    loop {
        let (word, after) = rest.split_at(rest.find([':', '<', '>', ',', '(', ')']).unwrap_or(rest.len()));
        *rest = after;
        let word = word.trim();
        let mut list = |open| list(rest, open, depth);
        match list('<') {
            Some(arguments) => spelled += &template(word, &arguments),
            None => spelled += &plain(word),
        }
        // A pointer to a function reads `result (*)(parameters)`.
        while let Some(after) = rest.trim_start().strip_prefix("(*)") {
            *rest = after;
            let parameters = self::list(rest, '(', depth).unwrap_or_default().join(", ");
            let result = if spelled == "void" { String::new() } else { format!(" -> {spelled}") };
            spelled = format!("fn({parameters}){result}");
        }
        *rest = rest.trim_start();
        let Some(after) = rest.strip_prefix("::") else { return spelled };
        *rest = after;
        spelled += "::";
    }
}

/// The items between a pair of brackets, if `rest` starts with one.
fn list(rest: &mut &str, open: char, depth: usize) -> Option<Vec<String>> {
    *rest = rest.strip_prefix(open).filter(|_| depth < MAX_DEPTH)?;
    let mut items = vec![rust(rest, depth + 1)];
    while let Some(after) = rest.strip_prefix(',') {
        *rest = after;
        items.push(rust(rest, depth + 1));
    }
    *rest = rest.strip_prefix(['>', ')']).unwrap_or(rest);
    items.retain(|item| !item.is_empty());
    Some(items)
}

fn plain(word: &str) -> String {
    match word.split_once('$') {
        Some(("str", "")) => "str".into(),
        Some(("never", "")) => "!".into(),
        Some((sort, "")) => format!("{{{sort}}}"),
        Some((sort, number)) => format!("{{{sort}#{number}}}"),
        None => word.into(),
    }
}

fn template(word: &str, arguments: &[String]) -> String {
    match (word, arguments) {
        ("enum2$", [own]) => own.clone(),
        ("ref$", [target]) => format!("&{target}"),
        ("ref_mut$", [target]) => format!("&mut {target}"),
        ("ptr_const$", [target]) => format!("*const {target}"),
        ("ptr_mut$", [target]) => format!("*mut {target}"),
        ("slice2$", [element]) => format!("[{element}]"),
        ("array$", [element, count]) => format!("[{element}; {count}]"),
        ("assoc$", [name, ty]) => format!("{name}={ty}"),
        ("impl$", [ty, of]) => format!("<{ty} as {of}>"),
        ("tuple$", _) => format!("({})", arguments.join(", ")),
        ("dyn$", [only]) => format!("dyn {only}"),
        ("dyn$", _) => format!("(dyn {})", arguments.join(" + ")),
        _ => format!("{}<{}>", plain(word), arguments.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use memlens_model::Language;

    #[test]
    fn rust_names_are_spelled_as_in_dwarf() {
        for (stated, name) in [
            ("enum2$<core::option::Option<ref$<str$> > >::Some", "core::option::Option<&str>::Some"),
            ("ref_mut$<slice2$<array$<u8,2> > >", "&mut [[u8; 2]]"),
            ("dyn$<Fn<tuple$<u8,i8>,assoc$<Output,tuple$<> > > >", "dyn Fn<(u8, i8), Output=()>"),
            ("app::impl$0::go::closure_env$1<never$>", "app::{impl#0}::go::{closure_env#1}<!>"),
            ("Cell<ptr_mut$<u8> (*)(u8,void (*)())>", "Cell<fn(u8, fn()) -> *mut u8>"),
        ] {
            assert_eq!(super::readable(stated.as_bytes(), Language::Rust), name);
        }
    }
}
