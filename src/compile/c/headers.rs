//! The standard headers that a snippet or a type expression needs but does not include.
//!
//! Only those whose names are used are included: each one costs time, and few exist without a sysroot.

use crate::compile::{Language, is_among};

/// Headers, and the names that call for them.
const C: &[(&str, &str)] = &[
    ("stddef.h", "size_t ptrdiff_t wchar_t max_align_t offsetof NULL"),
    ("stdbool.h", "bool true false"),
    ("stdalign.h", "alignas alignof"),
    ("stdarg.h", "va_list"),
    ("limits.h", "CHAR_BIT INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN"),
    ("stdio.h", "printf fprintf snprintf sprintf puts putchar getchar scanf fgets fopen FILE"),
    ("stdlib.h", "malloc calloc realloc free aligned_alloc exit abort atoi qsort"),
    ("string.h", "memcpy memmove memset memcmp strlen strcpy strncpy strcat strcmp strdup"),
    ("alloca.h", "alloca"),
    ("assert.h", "assert"),
    ("sys/types.h", "ssize_t off_t pid_t"),
];

/// Headers, and the names in `std` that call for them.
const CPP: &[(&str, &str)] = &[
    ("cstddef", "byte size_t ptrdiff_t max_align_t nullptr_t"),
    ("functional", "function"),
    ("iostream", "cout cerr cin endl"),
    ("map", "multimap"),
    ("memory", "unique_ptr shared_ptr weak_ptr make_unique make_shared"),
    ("string", "wstring"),
    ("utility", "pair move swap"),
];

/// The names in `std` whose header has the same name.
const CPP_NAMESAKES: &str = "any array atomic bitset complex deque forward_list list map mutex optional queue \
                             set span stack string string_view thread tuple unordered_map unordered_set variant vector";

/// The `#include` lines for some tokens.
pub fn includes_for<'a>(tokens: impl Iterator<Item = &'a str>, language: Language) -> String {
    let mut headers = Vec::new();
    let mut before = ["", ""];
    for token in tokens {
        let header = header_of(token, language == Language::Cpp && before == ["std", "::"]);
        headers.extend(header.filter(|header| !headers.contains(header)));
        before = [before[1], token];
    }
    headers.iter().map(|header| format!("#include <{header}>\n")).collect()
}

/// Whether a text includes, or as a snippet would be given, a header that may hold inline functions.
pub fn may_define_functions(text: &str, language: Language) -> bool {
    let has_only_types =
        |line: &str| ["stddef.h", "stdint.h", "stdbool.h"].iter().any(|header| line.contains(header));
    let tokens = super::tokens::texts(text);
    let added = includes_for(tokens.iter().copied(), language);
    let typed = tokens.into_iter().filter(|token| super::outline::directive(token) == Some("include"));
    !typed.chain(added.lines()).all(has_only_types)
}

fn header_of(name: &str, in_std: bool) -> Option<&str> {
    let listed =
        |table: &[(&'static str, &str)]| Some(table.iter().find(|(_, names)| is_among(name, names))?.0);
    let is_fixed_width = name.trim_start_matches('u').starts_with("int") && name.ends_with("_t");
    match (in_std, is_fixed_width) {
        (false, true) => Some("stdint.h"),
        (true, true) => Some("cstdint"),
        (false, false) => listed(C),
        (true, false) => listed(CPP).or(is_among(name, CPP_NAMESAKES).then_some(name)),
    }
}
