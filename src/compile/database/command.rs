//! One command of a compilation database, cut down to what decides layouts and code.
//!
//! The database may have come with a download. So only known sorts of flag are kept, none of which runs a
//! program or writes a file, and a compiler that lies in the project is not started unasked.

use std::path::{Path, PathBuf};

use memlens_image::real_path;

use super::{Entry, response, shown};
use crate::compile::tool::Tool;
use crate::compile::{Language, Request, is_among, language_of};

/// Programs that stand before the compiler.
const LAUNCHERS: &str = "ccache sccache distcc icecc";

/// Flags whose value is a path, which follows at once or as the next word. The first add to a search path.
const SEARCHED: [&str; 5] = ["-I", "-F", "-isystem", "-iquote", "-idirafter"];
const WITH_PATH: [&str; 4] = ["-isysroot", "-imacros", "-include", "--sysroot"];

/// Long spellings, and the usual ones.
const LONG: [(&str, &str); 9] = [
    ("--std", "-std="),
    ("--stdlib", "-stdlib="),
    ("--target", "--target="),
    ("--include", "-include"),
    ("--imacros", "-imacros"),
    ("--include-directory", "-I"),
    ("--define-macro", "-D"),
    ("--undefine-macro", "-U"),
    ("--language", "-x"),
];

/// How the flags start that are kept after `-Xclang`, where any other `-f` might rewrite the source.
const KEPT_FOR_CLANG: &str = "-fno- -std= -fpack-struct= -fshort-enums -fwchar-type= -fsigned-wchar -fms- \
    -fnative-half -mms-bitfields -malign-double -mlong-double-";

const WITH_VALUE: [&str; 6] = ["-D", "-U", "-target", "-arch", "--param", "-x"];

/// How the other flags that are kept start.
const KEPT: &str =
    "-std= -stdlib= -O -f -m -ansi -undef -nostdinc -pthread -gdwarf --target= --specs= -specs=";

/// How those among them start that load or run code, write or need other files, or leave no object.
const DROPPED: &str = "-fplugin -fpass-plugin -fuse-ld -fmodule -fdump -fopt-info -fprofile -fcoverage \
    -ftest-coverage -fstack-usage -fcallgraph-info -ftime- -fsave- -fproc-stat -fcrash- -fdiagnostics -fcolor \
    -fdeps -flto -fthinlto -fsyntax-only -fcompare-debug -fdebug-prefix-map -ffile-prefix-map -fpch \
    -fno-pch -fno-validate-pch \
    -fdebug-compilation-dir -ffile-compilation-dir -femit-struct-debug -feliminate -fno-standalone-debug \
    -flimit-debug-info -fself-test -foptimization-record -mllvm -mmlir";

/// A flag, with its value if it takes one.
type Flag = (String, Option<String>);

pub(super) struct Invocation {
    compiler: PathBuf,
    flags: Vec<Flag>,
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
        let expanded = response::expand(words.collect(), folder)?;
        Ok(Self { compiler, flags: flags_of_all_stages(expanded, folder) })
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
        let chosen = Tool::chosen(request.compiler.as_deref(), variable);
        let is_chosen = !matches!(chosen, Ok(None));
        let is_clang = chosen.ok().flatten().is_none_or(|tool| tool.describe([]).contains("clang"));
        if keeps_machine {
            let installed = which::which(&self.compiler).ok().filter(|_| !is_chosen);
            let is_foreign =
                |path: &Path| project.is_some_and(|project| real_path(path).starts_with(project));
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
                (None, Some(prefix)) if !is_chosen && !prefix.is_empty() && !prefix.contains('-') => {
                    return Err(format!(
                        "it names `{name}`, which is not installed; choose another with --cc"
                    ));
                }
                (None, prefix) => {
                    let is_triple = |prefix: &&str| prefix.contains('-') || is_among(prefix, "avr msp430");
                    request.target = prefix.filter(is_triple).map(Into::into);
                }
            }
        }
        let macro_of = |definition: &str| definition.split('=').next().map(str::to_owned);
        let redefined: Vec<_> =
            request.flags.iter().filter_map(|it| macro_of(it.strip_prefix("-D")?)).collect();
        let is_machine = |flag: &str| flag.starts_with("-m") || flag.contains("-target") || flag == "-arch";
        let kept = self.flags.into_iter().filter(|(flag, value)| match &**flag {
            "-x" => false,
            "-Xclang" => is_clang,
            "-D" => value.as_deref().and_then(macro_of).is_none_or(|name| !redefined.contains(&name)),
            flag => keeps_machine || !is_machine(flag),
        });
        let words = |(flag, value): Flag| match value {
            Some(value) if flag.len() == 2 => vec![flag + &value],
            value => [flag].into_iter().chain(value).collect(),
        };
        // The first folder that has a header wins, and otherwise the last flag.
        let (folders, others): (Vec<_>, Vec<_>) = kept.partition(|(flag, _)| SEARCHED.contains(&&**flag));
        request.flags.splice(..0, others.into_iter().flat_map(words));
        request.flags.extend(folders.into_iter().flat_map(words));
        Ok(())
    }
}

/// The driver's own flags, then those that it passes to the preprocessor and to clang's front end.
fn flags_of_all_stages(words: Vec<String>, folder: &Path) -> Vec<Flag> {
    let (mut driver, mut preprocessor, mut front_end) = (Vec::new(), Vec::new(), Vec::new());
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let (name, value) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
        if let Some((_, usual)) = LONG.iter().find(|(long, _)| *long == name) {
            driver.extend(value.map(str::to_owned).or_else(|| words.next()).map(|it| format!("{usual}{it}")));
        } else if let Some(list) = word.strip_prefix("-Wp,") {
            preprocessor.extend(list.split(',').map(str::to_owned));
        } else if word == "-Xpreprocessor" {
            preprocessor.extend(words.next());
        } else if word == "-Xclang" {
            front_end.extend(words.next());
        } else {
            driver.push(word);
        }
    }
    let mut flags = shaping_flags(driver, folder);
    flags.extend(shaping_flags(preprocessor, folder).into_iter().filter(|(_, value)| value.is_some()));
    flags.extend(shaping_flags(front_end, folder).into_iter().filter_map(|(flag, value)| match value {
        // CMake passes a precompiled header's source as `-Xclang -include -Xclang FILE`.
        Some(_) => Some((flag, value)),
        None => starts_with_any(&flag, KEPT_FOR_CLANG).then(|| ("-Xclang".to_owned(), Some(flag))),
    }));
    flags
}

fn starts_with_any(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|it| word.starts_with(it))
}

fn shaping_flags(words: Vec<String>, folder: &Path) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let mut valued = |flags: &[&str]| {
            let (flag, rest) = flags.iter().find_map(|flag| Some((flag, word.strip_prefix(flag)?)))?;
            let joined = if flag.starts_with("--") { rest.trim_start_matches('=') } else { rest };
            Some((flag.to_string(), if joined.is_empty() { words.next()? } else { joined.to_owned() }))
        };
        if is_among(&word, "-include-pch -mllvm -Xlinker -Xassembler -o -MF -MT -MQ") {
            words.next();
        } else if let Some((flag, value)) = valued(&SEARCHED).or_else(|| valued(&WITH_PATH)) {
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
