//! Whose code something is: the user's own, a dependency's, or the language's.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
use foldhash::HashMap;
use memlens_model::{Crate, DebugInfo, Language};

const STANDARD_FOLDERS: &[&str] = &[
    "/Windows Kits/",
    "/VC/Tools/MSVC/",
    "/vctools/",
    "/minkernel/",
    "/mingw-w64-crt/",
    "/include/c++/",
    "/lib/gcc",
    "/lib/clang/",
    "/lib/llvm",
    "/rustlib/",
    "<built-in>",
    "-none-eabi/include/",
    "-unknown-elf/include/",
];
const STANDARD_ROOTS: [&str; 3] = ["/rustc/", "/rust/deps/", "library/"];
const DEPENDENCY_FOLDERS: [&str; 4] = ["/registry/src/", "/git/checkouts/", "/vendor/", "/third_party/"];
/// Bare-metal toolchains ship their libraries with debug info, which names the folders that they were built in.
const RUNTIME_FOLDERS: [&str; 5] =
    ["/newlib/libc/", "/newlib/libm/", "/targ-include/", "/libgloss/", "/libgcc/"];
const STANDARD_NAMESPACES: [&str; 4] = ["std", "__gnu_cxx", "__gnu_debug", "__cxxabiv1"];

/// Whose code something is, in the order in which it interests the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// The program's own.
    Own,
    /// Another project's.
    Dependency,
    /// The standard library's, the system's or the compiler's.
    Standard,
}

/// Tells owners by where sources were kept. rustc names no file for a type, so there its crate decides.
#[derive(Debug, Default)]
pub struct Owners {
    crates: HashMap<String, Arc<str>>,
    /// The crates that are known to be the user's, with their root files.
    own: Vec<Crate>,
}

impl Owners {
    /// For things in these languages. Looking up the program's crates takes a scan, which only Rust needs.
    pub fn new(debug: &dyn DebugInfo, languages: impl IntoIterator<Item = Language>) -> Self {
        if !languages.into_iter().any(|language| language == Language::Rust) {
            return Self::default();
        }
        Self {
            crates: debug.crates().into_iter().map(|found| (found.name, found.file)).collect(),
            own: Vec::new(),
        }
    }

    /// Takes these crates for the user's own, wherever their functions were declared.
    pub fn with_own(self, own: &[Crate]) -> Self {
        Self { own: own.to_vec(), ..self }
    }

    /// The owner of something with a qualified name, declared in `file`.
    pub fn of(&self, name: &str, language: Language, file: Option<&str>) -> Owner {
        let root = root_of(name);
        match (language, file) {
            (Language::Rust, _) => match root {
                None | Some("core" | "alloc" | "std") => Owner::Standard,
                Some(root) if self.own.iter().any(|own| own.name == root) => Owner::Own,
                // A crate of types alone has no function that would tell.
                Some(_) => file.or_else(|| self.crate_file(name)).map_or(Owner::Dependency, Owner::of_file),
            },
            _ if root.is_some_and(|root| STANDARD_NAMESPACES.contains(&root)) => Owner::Standard,
            (_, file) => file.map_or(Owner::Standard, Owner::of_file),
        }
    }

    /// One source file of the crate that a Rust name is in.
    pub fn crate_file(&self, name: &str) -> Option<&str> {
        self.crates.get(root_of(name)?).map(|file| &**file)
    }

    /// The same for a type in a unit, which tells a library from the program of the same name.
    pub fn crate_file_in(&self, name: &str, unit: impl FnOnce() -> Option<String>) -> Option<&str> {
        let mut roots = self.own.iter().filter(|own| Some(&*own.name) == root_of(name)).map(|own| &*own.file);
        let Some(first) = roots.next() else { return self.crate_file(name) };
        // rustc names a unit `ROOT/@/NUMBER`.
        let unit = unit().unwrap_or_default();
        let root = unit.split_once("/@/").map(|(root, _)| root);
        roots.find(|file| root.is_some_and(|root| Path::new(file).ends_with(root))).or(Some(first))
    }
}

impl Owner {
    /// The owner of a source file.
    pub fn of_file(path: &str) -> Self {
        // A page of a run asks this at every step, so each list is sought in one pass.
        static FOLDERS: LazyLock<[AhoCorasick; 2]> = LazyLock::new(|| {
            [STANDARD_FOLDERS, &[&DEPENDENCY_FOLDERS[..], &RUNTIME_FOLDERS].concat()]
                .map(|folders| AhoCorasick::new(folders).expect("the lists are short"))
        });
        let [standard, dependency] = &*FOLDERS;
        let is_system_header = ["/usr/", "/opt/", "/nix/"].iter().any(|root| path.starts_with(root))
            && path.contains("/include/")
            && !path.contains("/src/");
        if is_system_header
            || STANDARD_ROOTS.iter().any(|root| path.starts_with(root))
            || standard.is_match(path)
        {
            Self::Standard
        } else if dependency.is_match(path) {
            Self::Dependency
        } else {
            Self::Own
        }
    }
}

/// The crate or outermost namespace of a qualified name.
pub fn root_of(name: &str) -> Option<&str> {
    let end = name.find(|letter: char| !letter.is_alphanumeric() && letter != '_')?;
    (end > 0 && name[end..].starts_with("::")).then(|| &name[..end])
}

/// Whether a path holds some text, or a part that matches it as a glob.
pub fn path_matches(wanted: &str, path: &str) -> bool {
    wildmatch::WildMatch::new(&format!("*{}*", wanted.trim_start_matches("./"))).matches(path)
}
