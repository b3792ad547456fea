//! Which language a source is in.

use std::path::Path;

use super::c::tokens;
use super::{Request, Source, is_among};

/// A language that memlens can have compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// C.
    C,
    /// C++.
    Cpp,
    /// Rust.
    Rust,
}

impl Language {
    /// The variable of the environment that names its compiler.
    pub(super) fn compiler_variable(self) -> &'static str {
        match self {
            Language::C => "CC",
            Language::Cpp => "CXX",
            Language::Rust => "RUSTC",
        }
    }

    pub(super) fn snippet_file_name(self) -> &'static str {
        match self {
            Language::C => "snippet.c",
            Language::Cpp => "snippet.cc",
            Language::Rust => "snippet.rs",
        }
    }
}

/// The language that a file's extension stands for, or `None` for what should be a binary.
/// A `.h` counts as C here, and is compiled as C++ if its text calls for that.
pub fn language_of(path: &Path) -> Option<Language> {
    match path.extension()?.to_str()? {
        "c" | "h" | "i" => Some(Language::C),
        "rs" => Some(Language::Rust),
        other => {
            is_among(other, "cc cpp cxx c++ cp C CPP hh hpp hxx h++ H ii ipp tcc").then_some(Language::Cpp)
        }
    }
}

/// The primitive types of a language, as type expressions that compile for any target.
pub fn scalar_names(language: Language) -> &'static [&'static str] {
    #[rustfmt::skip]
    const C: &[&str] = &[
        "bool", "char", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned int",
        "long", "unsigned long", "long long", "unsigned long long", "float", "double", "long double",
        "void *", "size_t", "ptrdiff_t", "wchar_t", "max_align_t", "const volatile int",
    ];
    const RUST: &[&str] = &[
        "bool", "char", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "i128", "u128", "isize",
        "usize", "f32", "f64", "()", "&u8", "&str", "&[u8]",
    ];
    if language == Language::Rust { RUST } else { C }
}

/// The languages to try, likeliest first.
pub(super) fn candidates(request: &Request, text: &str) -> Vec<Language> {
    use Language::{C, Cpp, Rust};
    if let Some(language) = request.language {
        return vec![language];
    }
    let compiler = request.compiler.as_deref().unwrap_or_default();
    let wants_cpp = compiler.contains("++") || request.flags.iter().any(|flag| is_cpp_standard(flag));
    let c_family =
        |tokens: &[&str]| if wants_cpp || looks_like_cpp(tokens) { vec![Cpp, C] } else { vec![C, Cpp] };
    match &request.source {
        Source::File(path) if path.extension().is_some_and(|extension| extension == "h") => {
            // A header that asks which language it is in was written for C.
            let tokens = if text.contains("__cplusplus") { Vec::new() } else { tokens::texts(text) };
            c_family(&tokens)
        }
        Source::File(path) => vec![language_of(path).unwrap_or(C)],
        Source::Snippet(_) if compiler.contains("rustc") => vec![Rust],
        Source::Snippet(_) => {
            let mut tokens = tokens::texts(text);
            if tokens.is_empty() {
                tokens
                    .extend(request.type_expressions.iter().flat_map(|expression| tokens::texts(expression)));
            }
            let mut languages = c_family(&tokens);
            if compiler.is_empty() {
                languages.insert(if looks_like_rust(&tokens) { 0 } else { languages.len() }, Rust);
            }
            languages
        }
    }
}

fn is_cpp_standard(flag: &str) -> bool {
    flag.starts_with("-std=") && flag.contains("++")
}

fn looks_like_cpp(tokens: &[&str]) -> bool {
    const SIGNS: &str = ":: class template namespace virtual using constexpr public private operator";
    tokens.iter().any(|token| {
        is_among(token, SIGNS)
            || (token.starts_with("#include") && token.contains('<') && !token.contains('.'))
    })
}

fn looks_like_rust(tokens: &[&str]) -> bool {
    const TYPES: &str = "i8 u8 i16 u16 i32 u32 i64 u64 i128 u128 isize usize f32 f64 str String Vec Option Result \
                         Box Rc Arc NonZero HashMap";
    let is_c = |token: &&str| {
        token.starts_with("#include") || is_among(token, "typedef template class int void unsigned")
    };
    let is_rust = |pair: &[&str]| match *pair {
        [keyword, next] if is_among(keyword, "let fn impl pub mod use trait dyn") => {
            tokens::is_identifier(next)
        }
        ["#", "[" | "!"] | ["println" | "vec", "!"] => true,
        [":", name] => is_among(name, "bool char & ["),
        _ => false,
    };
    !tokens.iter().any(is_c)
        && (tokens.iter().any(|token| is_among(token, TYPES)) || tokens.windows(2).any(is_rust))
}
