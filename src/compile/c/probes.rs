//! Code that follows a C or C++ source, to make the compiler describe or keep what nothing uses.

use std::collections::BTreeSet;

use super::outline::{self, Kind, Piece, TYPE_KEYWORDS};
use super::tokens::{self, is_identifier};
use super::{Driver, headers};
use crate::compile::{Job, Language, Probe, Purpose, count_uses, is_among, words};

pub fn probes(job: &Job, driver: &Driver) -> Vec<Probe> {
    let mut probes = Vec::new();
    for expression in job.request.type_expressions.iter().collect::<BTreeSet<_>>() {
        probes.extend(type_probe(job, expression, Probe::name_for(expression)));
    }
    if job.request.purpose == Purpose::Types {
        probes.extend(alignment_probes(job));
        return probes;
    }
    let tokens = tokens::tokenize(job.text);
    let uses = count_uses(tokens.iter().map(|token| token.text));
    // What the source uses is left alone: taking its address would change how it is optimised.
    let pieces = outline::pieces(&tokens);
    for (piece, name) in pieces.iter().filter_map(|piece| Some((piece, piece.name()?))) {
        if uses[name] == 1 && is_dropped_if_unused(piece, job, driver) {
            probes.push(keep(piece, name, Probe::name(probes.len()), job.language));
        }
    }
    probes
}

/// The probes as source. Each has a file name of its own, so that errors say which one failed.
pub fn source(probes: &[Probe]) -> String {
    // The pragma silences the warnings that a user's `-Wall -Werror` would have about them.
    let quiet = "#pragma GCC diagnostic ignored \"-Wpedantic\"\n";
    probes.iter().map(|probe| format!("#line 1 \"{}\"\n{quiet}{}\n", probe.name, probe.code)).collect()
}

/// Asks the compiler for alignments that debug info may hide: it never states packing, nor that the target is
/// Windows, nor the unnamed bitfields that raise an alignment on Arm.
fn alignment_probes(job: &Job) -> Vec<Probe> {
    let request = job.request;
    let is_plain = request.target.is_none() && request.compiler.is_none() && request.flags.is_empty();
    if is_plain && !job.text.to_ascii_lowercase().contains("pack") {
        return Vec::new();
    }
    let tokens = tokens::tokenize(job.text);
    let records = outline::records(&tokens);
    let definitions = count_uses(records.iter().map(|record| record.name));
    let probe = |record: &outline::Record| {
        let name = format!("{}{}_", Probe::ALIGNMENT, record.name);
        let code = format!("typedef char {name}[__alignof__({} {})];", record.keyword, record.name);
        Probe { name, expression: None, code }
    };
    records.iter().filter(|record| record.is_global && definitions[record.name] == 1).map(probe).collect()
}

fn type_probe(job: &Job, expression: &str, name: String) -> Option<Probe> {
    let tokens = tokens::tokenize(expression);
    let texts = tokens::texts(expression);
    // `*node` and `node_*` are globs. The compiler decides about `node*`.
    let is_glob = texts.first() == Some(&"*") || expression.contains('?') || expression.contains("_*");
    let is_inert = |token: &&str| !token.starts_with(['#', ';', '{', '"', '\'', '\\']);
    let stays_in_place =
        texts.iter().all(is_inert) && !expression.contains('/') && tokens::is_balanced(&tokens);
    if texts.is_empty() || is_glob || !stays_in_place {
        return None;
    }
    // A name that the source has is the source's to declare.
    let needs_header = |word: &&str| {
        is_among(word, "std ::") || !job.text.contains(*word) || !words(job.text).any(|own| own == *word)
    };
    let includes = headers::includes_for(texts.iter().copied().filter(needs_header), job.language);
    if let [word] = texts[..]
        && includes.is_empty()
        && !is_among(word, TYPE_KEYWORDS)
    {
        return (job.language == Language::Cpp && is_identifier(word)).then(|| instantiate(word, name));
    }
    let code = format!(
        "{includes}__attribute__((used)) static __typeof__({expression}) *{name} = 0;\n{}",
        require_complete_type(expression, &name, job.language)
    );
    Some(Probe { name, expression: Some(expression.to_owned()), code })
}

/// A declaration that compiles only for a complete type, where `__typeof__` would also take a variable.
fn require_complete_type(expression: &str, name: &str, language: Language) -> String {
    let is_type = match language {
        Language::Cpp => format!("__is_class({expression})"),
        _ => format!("__builtin_types_compatible_p({expression}, int)"),
    };
    format!("extern char {name}SIZE[1 + sizeof({expression}) * 0 + {is_type}];")
}

/// Instantiates the template that a C++ alias may stand for. If the global scope has no such name, the
/// lookup falls through to a stand-in, so that a nested type's name does not cost a second compilation.
fn instantiate(alias: &str, name: String) -> Probe {
    let code = format!(
        "namespace {name} {{ extern char {alias}; }} using namespace {name};\n\
         extern char {name}SIZE[1 + sizeof(::{alias}) * 0];"
    );
    Probe { name, expression: None, code }
}

fn is_dropped_if_unused(piece: &Piece, job: &Job, driver: &Driver) -> bool {
    let is_function = piece.kind == Kind::Outer && !piece.has_specifier("template namespace extern operator");
    if !is_function && piece.kind != Kind::Variable {
        return false;
    }
    // gcc keeps unused statics until it optimises.
    let optimises = job.request.flags.iter().any(|flag| flag.starts_with("-O") && flag != "-O0");
    is_function && piece.has_specifier("inline __inline __inline__ constexpr")
        || (driver.is_clang || optimises) && piece.has_specifier("static")
}

/// Takes the address of a function or variable.
fn keep(piece: &Piece, kept: &str, name: String, language: Language) -> Probe {
    let code = if language == Language::C && !piece.has_specifier("static") {
        // C's `inline` defines the function only in a unit that also declares it `extern`.
        format!("extern __typeof__({kept}) {kept};")
    } else if piece.has_specifier("thread_local _Thread_local __thread") {
        format!("__attribute__((used)) static const volatile void *{name}(void) {{ return &{kept}; }}")
    } else {
        format!("__attribute__((used)) static __typeof__({kept}) *const {name} = &{kept};")
    };
    Probe { name, expression: None, code }
}
