//! Rust type names as people write them.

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

#[cfg(test)]
mod tests {
    #[test]
    fn paths_and_default_arguments_go() {
        for (name, short) in [
            ("u8", "u8"),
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
