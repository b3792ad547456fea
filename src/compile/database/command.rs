//! One command of a compilation database, cut down to what decides layouts and code.
//!
//! The database may have come with a download. So only known sorts of flag are kept, none of which runs a
//! program or writes a file, and a compiler that lies in the project is not started unasked.

use std::path::{Path, PathBuf};

use super::{Entry, real, shown};
use crate::compile::tool::Tool;
use crate::compile::{Language, Request, is_among, language_of, read_text};

/// Programs that stand before the compiler.
const LAUNCHERS: &str = "ccache sccache distcc icecc";

/// Flags whose value is a path, which follows at once or as the next word.
const WITH_PATH: [&str; 9] =
    ["-I", "-F", "-isystem", "-iquote", "-idirafter", "-isysroot", "-imacros", "-include", "--sysroot"];

const WITH_VALUE: [&str; 6] = ["-D", "-U", "-target", "-arch", "--param", "-x"];

/// How the other flags that are kept start.
const KEPT: &str =
    "-std= -stdlib= -O -f -m -ansi -undef -nostdinc -pthread -gdwarf --target= --specs= -specs=";

/// How those among them start that load or run code, write or need other files, or leave no object.
const DROPPED: &str = "-fplugin -fpass-plugin -fuse-ld -fmodule -fdump -fopt-info -fprofile -fcoverage \
    -ftest-coverage -fstack-usage -fcallgraph-info -ftime- -fsave- -fproc-stat -fcrash- -fdiagnostics -fcolor \
    -fdeps -flto -fthinlto -fsyntax-only -fcompare-debug -fdebug-prefix-map -ffile-prefix-map -fpch \
    -fdebug-compilation-dir -ffile-compilation-dir -femit-struct-debug -feliminate -fno-standalone-debug \
    -flimit-debug-info -fself-test -foptimization-record -mllvm -mmlir";

pub(super) struct Invocation {
    compiler: PathBuf,
    /// Each with its value, if it takes one.
    flags: Vec<(String, Option<String>)>,
}

impl Invocation {
    /// Reads an entry whose relative paths start at `folder`.
    pub fn parse(entry: &Entry, folder: &Path) -> Result<Self, String> {
        let words = match (entry.arguments, entry.command) {
            (Some(list), _) => serde_json::from_str(list.get()).ok(),
            (None, Some(line)) => {
                serde_json::from_str(line.get()).ok().and_then(|it: String| shlex::split(&it))
            }
            (None, None) => None,
        };
        let no_command = || format!("the entry for {} has no command that can be read", entry.file);
        let words = words.ok_or_else(no_command)?.into_iter();
        let mut words = words.skip_while(|word| is_among(stem(word.as_ref()), LAUNCHERS));
        let compiler = PathBuf::from(words.next().ok_or_else(no_command)?);
        let compiler = if compiler.iter().count() > 1 { folder.join(compiler) } else { compiler };
        let mut expanded = Vec::new();
        for word in words {
            match word.strip_prefix('@').map(|file| read_text(&folder.join(file))) {
                // CMake lists a map of C++ modules that only a build writes.
                Some(Err(_)) if word.ends_with(".modmap") => {}
                Some(text) => expanded.extend(shlex::Shlex::new(&text.map_err(|it| it.to_string())?)),
                None => expanded.push(word),
            }
        }
        Ok(Self { compiler, flags: shaping_flags(expanded, folder) })
    }

    /// The language that it compiles a source as.
    pub fn language(&self, source: &Path) -> Option<Language> {
        match self.flags.iter().rfind(|(flag, _)| flag == "-x").and_then(|(_, value)| value.as_deref()) {
            Some("c") => Some(Language::C),
            Some("c++") => Some(Language::Cpp),
            _ if stem(&self.compiler).contains("++") => Some(Language::Cpp),
            _ => language_of(source),
        }
    }

    /// Puts it under what the user chose. `project` is the folder that it was found from, unless it was named.
    pub fn apply(self, request: &mut Request, project: Option<&Path>) -> Result<(), String> {
        let keeps_machine = request.target.is_none();
        let variable = request.language.unwrap_or(Language::C).compiler_variable();
        let is_chosen = !matches!(Tool::chosen(request.compiler.as_deref(), variable), Ok(None));
        if keeps_machine {
            let installed = which::which(&self.compiler).ok().filter(|_| !is_chosen);
            let is_foreign = |path: &Path| project.is_some_and(|project| real(path).starts_with(project));
            let name = self.compiler.display();
            match (installed, cross_prefix(stem(&self.compiler))) {
                (_, None) if !is_chosen => {
                    return Err(format!(
                        "it names `{name}`, which is not gcc or clang; choose one with --cc"
                    ));
                }
                (Some(path), _) if is_foreign(&path) => {
                    return Err(format!("it names `{name}`, which is part of the project; run it with --cc"));
                }
                (Some(_), _) => request.compiler = shlex::try_quote(&name.to_string()).ok().map(Into::into),
                (None, prefix) => request.target = prefix.filter(|it| it.contains('-')).map(Into::into),
            }
        }
        let macro_of = |definition: &str| definition.split('=').next().map(str::to_owned);
        let redefined: Vec<_> =
            request.flags.iter().filter_map(|it| macro_of(it.strip_prefix("-D")?)).collect();
        let is_machine = |flag: &str| flag.starts_with("-m") || flag.contains("-target") || flag == "-arch";
        let kept = self.flags.into_iter().filter(|(flag, value)| match &**flag {
            "-x" => false,
            "-D" => value.as_deref().and_then(macro_of).is_none_or(|name| !redefined.contains(&name)),
            flag => keeps_machine || !is_machine(flag),
        });
        let words = kept.flat_map(|(flag, value)| match value {
            Some(value) if flag.len() == 2 => vec![flag + &value],
            value => [flag].into_iter().chain(value).collect(),
        });
        request.flags.splice(..0, words);
        Ok(())
    }
}

fn shaping_flags(words: Vec<String>, folder: &Path) -> Vec<(String, Option<String>)> {
    let starts_with_any =
        |word: &str, list: &str| list.split_ascii_whitespace().any(|it| word.starts_with(it));
    let mut flags = Vec::new();
    // CMake passes a precompiled header's source as `-Xclang -include -Xclang FILE`.
    let mut words = words.into_iter().filter(|word| word != "-Xclang");
    while let Some(word) = words.next() {
        let mut valued = |flags: &[&str]| {
            let (flag, rest) = flags.iter().find_map(|flag| Some((flag, word.strip_prefix(flag)?)))?;
            let joined = if flag.starts_with("--") { rest.trim_start_matches('=') } else { rest };
            Some((flag.to_string(), if joined.is_empty() { words.next()? } else { joined.to_owned() }))
        };
        if is_among(&word, "-include-pch -mllvm -Xlinker -Xassembler -Xpreprocessor -o -MF -MT -MQ") {
            words.next();
        } else if let Some((flag, value)) = valued(&WITH_PATH) {
            // What `-include` does not find in the folder, it finds on the include path.
            let is_searched = is_among(&flag, "-include -imacros") && !folder.join(&value).exists();
            let path = if is_searched { value } else { shown(&folder.join(value)).display().to_string() };
            flags.push((flag, Some(path)));
        } else if let Some((flag, value)) = valued(&WITH_VALUE) {
            flags.extend((!value.starts_with(['@', '-'])).then_some((flag, Some(value))));
        } else if starts_with_any(&word, KEPT) && !starts_with_any(&word, DROPPED) {
            // A specs file can name programs, so only the compiler's own are used.
            let is_own_specs = |(_, file): (_, &str)| file.contains('/') || Path::new(file).exists();
            flags.extend((!word.split_once("-specs=").is_some_and(is_own_specs)).then_some((word, None)));
        }
    }
    flags
}

fn stem(program: &Path) -> &str {
    program.file_name().and_then(|name| name.to_str()).unwrap_or_default().trim_end_matches(".exe")
}

/// What stands before `gcc` in a name such as `arm-none-eabi-gcc-12`, if it is a compiler's name at all.
fn cross_prefix(name: &str) -> Option<&str> {
    let name = name.trim_end_matches("-posix").trim_end_matches("-win32");
    let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || "-.".contains(letter));
    let (prefix, last) = name.rsplit_once('-').unwrap_or(("", name));
    is_among(last, "cc c++ gcc g++ clang clang++").then_some(prefix)
}
