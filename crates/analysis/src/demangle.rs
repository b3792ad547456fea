//! Symbols as source code writes them.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;
use memlens_model::Name;
use undname::Flags;

/// Back-references let a short symbol stand for an enormous name.
const MAX_LENGTH: usize = 1 << 14;

/// The reader of Microsoft's names has no limit of its own on how deep it recurses.
const MAX_MICROSOFT_LENGTH: usize = 1 << 11;

/// The qualified name that a C++ or Rust symbol encodes, without hashes, parameters or a compiler's suffix.
/// Any other symbol is only rid of the suffix.
pub fn demangle(symbol: &str) -> Name<'_> {
    let stem = without_suffix(symbol);
    let mut name = Bounded(String::new());
    let written = if let Some(own) = imported(stem) {
        Some(write!(name, "import pointer for {own}"))
    } else if is_rust_symbol(stem) {
        rustc_demangle::try_demangle(stem).ok().map(|path| write!(name, "{path:#}"))
    } else if stem.starts_with("_Z") {
        let options = DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(stem).ok().map(|tree| tree.structured_demangle(&mut name, &options))
    } else if stem.starts_with('?') && stem.len() <= MAX_MICROSOFT_LENGTH {
        funclet(stem).or_else(|| microsoft(stem)).map(|own| name.write_str(&own))
    } else {
        None
    };
    if written == Some(Ok(())) { name.0.into() } else { stem.into() }
}

/// For Windows, rustc gives each static of a library a pointer to it, which stands in for a DLL's import.
fn imported(symbol: &str) -> Option<Name<'_>> {
    symbol.strip_prefix("__imp_").filter(|own| !own.starts_with("__imp_")).map(demangle)
}

/// LLVM names a funclet as Microsoft's C++ would, but around a symbol of any language: `?dtor$9@?0?main@4HA`.
fn funclet(symbol: &str) -> Option<String> {
    let (own, parent) = symbol.strip_prefix('?')?.strip_suffix("@4HA")?.split_once("@?0?")?;
    let is_funclet = own.starts_with("dtor$") || own.starts_with("catch$");
    (is_funclet && !parent.starts_with('?')).then(|| format!("`{}'::`1'::{own}", demangle(parent)))
}

fn microsoft(symbol: &str) -> Option<String> {
    let mut flags = Flags::NO_TAG_SPECIFIER | Flags::NO_MS_KEYWORDS | Flags::NO_CALLING_CONVENTION;
    // The descriptor of a type has no name but that type.
    flags.set(Flags::NAME_ONLY, !symbol.starts_with("??_R0"));
    // undname 2.1 leaves a function type out of a name, but not a pointer to one: so it passes as the rarest pointer.
    let name = undname::demangle(&symbol.replace("$$A6", "S6"), flags).ok()?;
    Some(name.replace("(*const volatile)", "").replace("`anonymous namespace'", "(anonymous namespace)"))
}

/// Compilers number the symbols of statics and of cloned functions, differently in each build.
fn without_suffix(mut symbol: &str) -> &str {
    const WORDS: [&str; 7] = ["llvm", "lto_priv", "constprop", "isra", "part", "cold", "__uniq"];
    while let Some((stem, last)) = symbol.rsplit_once('.')
        && !stem.is_empty()
        && (WORDS.contains(&last) || last.bytes().all(|byte| byte.is_ascii_digit()))
    {
        symbol = stem;
    }
    symbol
}

/// Rust's older mangling is C++'s, with a hash as the last part.
pub(crate) fn is_rust_symbol(symbol: &str) -> bool {
    let hash = symbol.len().checked_sub("17h0123456789abcdefE".len()).and_then(|at| symbol.get(at..at + 3));
    symbol.starts_with("_RN") || symbol.starts_with("_RI") || symbol.starts_with("_ZN") && hash == Some("17h")
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_lose_their_mangling_and_suffixes() {
        for (symbol, name) in [
            ("calls.0", "calls"),
            ("parse.constprop.0.cold", "parse"),
            ("main.calls", "main.calls"),
            ("_ZN2ns3BoxIiE4openEi.isra.0", "ns::Box<int>::open"),
            ("_ZTV5Shape", "vtable for Shape"),
            ("_ZN3app5COUNT17h0123456789abcdefE.llvm.42", "app::COUNT"),
            ("_RNvCs1234_3app5COUNT", "app::COUNT"),
            ("?open@?$Box@UItem@@@ns@@QEAAXH@Z", "ns::Box<Item>::open"),
            ("??_7Shape@@6B@", "Shape::`vftable'"),
            ("??R?$function@$$A6AHH@Z@std@@QEBAHH@Z", "std::function<int (int)>::operator()"),
            ("??_R0?AUShape@@@8", "Shape `RTTI Type Descriptor'"),
            ("?dtor$2@?0??run@@YAXXZ@4HA", "`run'::`1'::dtor$2"),
            ("?catch$3@?0?main@4HA", "`main'::`1'::catch$3"),
            ("?dtor$9@?0?_ZN3app3run17h0123456789abcdefE@4HA", "`app::run'::`1'::dtor$9"),
            ("__imp__ZN3app5COUNT17h0123456789abcdefE", "import pointer for app::COUNT"),
            ("_Zebra", "_Zebra"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_name_that_back_references_make_enormous_stays_mangled() {
        // Each parameter is a pointer to a function that takes the one before thirty times.
        let parameters: String =
            (0..9).map(|last| format!("P6AX{}@Z", last.to_string().repeat(30))).collect();
        let symbol = format!("?x@?$Box@$$A6AXPEAH{parameters}@Z@@2HA");
        assert_eq!(demangle(&symbol), symbol);
        assert!(demangle("?x@?$Box@$$A6AXPEAHP6AX00@Z@Z@@2HA").starts_with("Box<void"));
    }
}
