//! Type names as people write them.

/// What rustc spells out and people leave to the defaults.
const DEFAULT_ARGUMENTS: [&str; 2] = [", alloc::alloc::Global", ", std::hash::random::RandomState"];

/// A Rust type's name without module paths or default arguments: `Vec<String>`.
///
/// A closure or future keeps the name of its function, which is all the name that it has.
pub fn shorten(name: &str) -> String {
    let mut short = String::with_capacity(name.len().min(64));
    let bytes = name.as_bytes();
    let (mut copied, mut segment, mut kept) = (0, 0, 0);
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            // What follows a generic type is its method, not the rest of a module's path.
            b':' if name[..at].ends_with('>') && name[at..].starts_with("::") => {
                at += 2;
                (segment, kept) = (at, at);
                continue;
            }
            b':' if bytes.get(at + 1) == Some(&b':') => {
                let is_named = bytes.get(segment) != Some(&b'{');
                if bytes.get(at + 2) != Some(&b'{') {
                    short.push_str(&name[copied..kept.max(copied)]);
                    copied = at + 2;
                } else if !is_named {
                    short.push_str(&name[copied..segment.max(copied)]);
                    copied = at + 2;
                }
                at += 2;
                segment = at;
                continue;
            }
            b',' => {
                if let Some(default) =
                    DEFAULT_ARGUMENTS.iter().find(|default| name[at..].starts_with(*default))
                {
                    short.push_str(&name[copied..at]);
                    at += default.len();
                    (copied, segment, kept) = (at, at, at);
                    continue;
                }
                (segment, kept) = (at + 1, at + 1);
            }
            b'<' | b'>' | b' ' | b'(' | b')' | b'[' | b']' | b'&' | b'*' | b'=' => {
                (segment, kept) = (at + 1, at + 1)
            }
            _ => {}
        }
        at += 1;
    }
    short.push_str(&name[copied..]);
    short
}

/// The standard templates whose trailing arguments have defaults, by how their names start.
const CPP_TEMPLATES: [&str; 10] =
    ["vector", "map", "set", "multi", "unordered_", "list", "deque", "forward_list", "basic_", "unique_ptr"];
const CPP_DEFAULTS: [&str; 6] =
    ["allocator<", "char_traits<", "less<", "hash<", "equal_to<", "default_delete<"];

/// A C++ type's name without the standard library's inline namespaces or default arguments: `std::vector<int>`.
pub fn shorten_cpp(name: &str) -> String {
    let mut short = String::with_capacity(name.len().min(128));
    // For each open `<`: whether it has defaults, and where the run of default arguments so far starts.
    let mut open: Vec<(bool, Option<usize>)> = Vec::new();
    let mut rest = name;
    while let Some(at) = memchr::memchr3(b'<', b',', b'>', rest.as_bytes()) {
        let (word, sign) = (&rest[..at], rest.as_bytes()[at]);
        rest = &rest[at + 1..];
        let inline =
            ["std::__cxx11::", "std::__1::"].iter().find_map(|inline| word.trim_start().strip_prefix(inline));
        match inline {
            Some(inner) => short.extend([if word.starts_with(' ') { " std::" } else { "std::" }, inner]),
            None => short.push_str(if word == " " && sign == b'>' { "" } else { word }),
        }
        match (sign, open.last_mut()) {
            (b'<', _) => {
                let template =
                    short.rsplit([' ', '<', '(']).next().and_then(|word| word.strip_prefix("std::"));
                open.push((
                    template.is_some_and(|word| CPP_TEMPLATES.iter().any(|start| word.starts_with(start))),
                    None,
                ));
            }
            (b',', Some((true, defaults))) => {
                let argument = rest
                    .strip_prefix(" std::")
                    .and_then(|rest| CPP_DEFAULTS.iter().find_map(|start| rest.strip_prefix(start)));
                *defaults =
                    argument.filter(|rest| !rest.starts_with("void>")).and(defaults.or(Some(short.len())));
            }
            (b'>', Some(&mut (_, defaults))) => {
                open.pop();
                short.truncate(defaults.unwrap_or(short.len()));
                if let Some(before) = short.strip_suffix("std::basic_string<char").map(str::len) {
                    short.replace_range(before.., "std::string");
                    continue;
                }
            }
            _ => {}
        }
        short.push(char::from(sign));
    }
    short + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn standard_defaults_go() {
        let string = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
        for (name, short) in [
            (format!("std::vector<{string}, std::allocator<{string} > > *"), "std::vector<std::string> *"),
            ("std::set<int, std::less<int>, Pool<int> >".into(), "std::set<int, std::less<int>, Pool<int>>"),
            ("std::set<int, std::less<void>, std::allocator<int> >".into(), "std::set<int, std::less<void>>"),
            ("Mine<int, std::allocator<int> >".into(), "Mine<int, std::allocator<int>>"),
        ] {
            assert_eq!(super::shorten_cpp(&name), short);
        }
    }

    #[test]
    fn paths_and_default_arguments_go() {
        for (name, short) in [
            ("u8", "u8"),
            ("alloc::vec::Vec<a::B>::push<a::B>", "Vec<B>::push<B>"),
            ("alloc::vec::Vec<alloc::string::String, alloc::alloc::Global>", "Vec<String>"),
            ("&mut [core::option::Option<(u8, a::B)>; 3]", "&mut [Option<(u8, B)>; 3]"),
            ("(dyn core::ops::Fn<(), Output=a::B> + core::marker::Send)", "(dyn Fn<(), Output=B> + Send)"),
            ("app::serve::{async_fn_env#0}<app::T>", "serve::{async_fn_env#0}<T>"),
            ("app::{impl#0}::run::{async_fn#0}::{closure_env#1}", "run::{closure_env#1}"),
        ] {
            assert_eq!(super::shorten(name), short);
        }
    }
}
