//! `memlens.toml`: what a project wants checked, and what only its authors know.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use memlens_analysis::names::Pattern;
use memlens_analysis::regions::number;
use memlens_report::Place;
use memlens_report::text::printable;
use serde::Deserialize;
use toml::Spanned;

use crate::commands::did_you_mean;
use crate::files::{self, MAX_SETTINGS_SIZE};

const FILE_NAME: &str = "memlens.toml";

/// The option that names the file.
#[derive(clap::Args, Debug)]
pub struct ConfigArgs {
    /// The configuration [default: the nearest memlens.toml, from the current folder up]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// The whole file. An unknown key is an error, so that a misspelt rule never passes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub diff: Diff,
    pub stack: Stack,
    pub check: Check,
    #[serde(skip)]
    pub path: PathBuf,
    /// Where each of its lines ends.
    #[serde(skip)]
    line_ends: Vec<usize>,
}

/// A table whose keys are names or globs.
pub type ByName<T> = BTreeMap<Spanned<String>, T>;

/// What the code does not tell of its use of the stack.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stack {
    pub roots: Vec<Spanned<String>>,
    pub calls: ByName<Vec<Spanned<String>>>,
    pub recursion: ByName<NonZeroU64>,
    pub dynamic: ByName<Bytes>,
    pub depth: ByName<Bytes>,
    pub priority: ByName<i64>,
}

/// The budgets.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    pub cache_line: Option<NonZeroU64>,
    pub linker_scripts: Vec<PathBuf>,
    pub library_paths: Vec<PathBuf>,
    pub nested_stack: Option<Spanned<Bytes>>,
    pub types: ByName<TypeRule>,
    pub frames: ByName<Bytes>,
    pub stacks: ByName<Bytes>,
    pub sections: ByName<Bytes>,
    pub regions: ByName<Budget>,
}

/// Some fields of one type, by their paths.
pub type Fields = Spanned<Vec<Spanned<String>>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TypeRule {
    pub size: Option<Spanned<Bytes>>,
    pub max_size: Option<Spanned<Bytes>>,
    pub max_padding: Option<Spanned<Bytes>>,
    pub offsets: ByName<Bytes>,
    pub same_cache_line: Vec<Fields>,
    pub separate_cache_lines: Vec<Fields>,
}

/// A number of bytes: `4096` or `"4K"`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Bytes(pub u64);

/// Bytes, or a share of a region: `"90%"`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub enum Budget {
    Bytes(u64),
    Percent(f64),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number of bytes, such as 4096 or \"4K\"")]
enum Written {
    Number(u64),
    Text(String),
}

impl TryFrom<Written> for Bytes {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Number(bytes) => Ok(Self(bytes)),
            Written::Text(text) => number(&text)
                .filter(|_| text.ends_with(['K', 'M', 'k', 'm']))
                .map(Self)
                .ok_or_else(|| format!("`{text}` is not a number of bytes, such as 4096 or \"4K\"")),
        }
    }
}

impl TryFrom<Written> for Budget {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match &written {
            Written::Text(text) if let Some(digits) = text.strip_suffix('%') => {
                let percent = digits.trim().parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
                percent.map(Self::Percent).ok_or_else(|| format!("`{text}` is not a share from 0% to 100%"))
            }
            _ => Bytes::try_from(written).map(|bytes| Self::Bytes(bytes.0)),
        }
    }
}

/// A table's entries in the order in which they override each other: globs as in the file, then plain names.
pub fn globs_first<T>(table: &ByName<T>) -> Vec<(&Spanned<String>, &T)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_cached_key(|(name, _)| {
        (name.get_ref() != "*", !Pattern::new(name.get_ref()).is_glob(), name.span().start)
    });
    entries
}

impl Config {
    /// The line on which some of its text starts.
    pub fn place(&self, span: Range<usize>) -> Place {
        let line = self.line_ends.partition_point(|&end| end < span.start) as u32 + 1;
        Place { file: self.path.to_string_lossy().into(), line }
    }

    /// An error in one of its rules.
    pub fn error(&self, span: Range<usize>, message: &str) -> anyhow::Error {
        anyhow!("{}:{}: {message}", self.path.display(), self.place(span).line)
    }

    /// The error of a rule whose name matches none of `names`.
    pub fn no_match<'n>(
        &self,
        sort: &str,
        name: &Spanned<String>,
        names: impl IntoIterator<Item = &'n str>,
    ) -> anyhow::Error {
        let advice = did_you_mean(&Pattern::new(name.get_ref()), names);
        self.error(name.span(), &format!("no {sort} matches `{}`{advice}", printable(name.get_ref())))
    }

    /// A path that it states, which counts from its own folder.
    pub fn beside(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).join(path)
    }
}

/// Which types `diff` compares, and which breaks are intended.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Diff {
    /// If not empty, only types with these names count.
    pub only: Vec<Spanned<String>>,
    /// If not empty, only types declared in these files count.
    pub files: Vec<Spanned<String>>,
    pub ignore: Vec<Spanned<String>>,
    pub accept: Vec<Accepted>,
}

/// One intended break. It names the result, so that a further change to the type is a break again.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    #[serde(rename = "type")]
    pub name: Spanned<String>,
    pub size: u64,
    #[serde(default)]
    pub members: Vec<Spanned<String>>,
}

impl ConfigArgs {
    /// The file that was named, or else the nearest one.
    pub fn path(&self) -> Option<PathBuf> {
        let nearest = || {
            std::env::current_dir()
                .ok()?
                .ancestors()
                .map(|folder| folder.join(FILE_NAME))
                .find(|path| path.is_file())
        };
        self.config.clone().or_else(nearest)
    }

    /// Where a new file goes.
    pub fn new_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(FILE_NAME))
    }

    /// Reads it. With no file, everything has its default.
    pub fn load(&self) -> anyhow::Result<Config> {
        self.path().map_or_else(
            || Ok(Config::default()),
            |path| read(&path).with_context(|| path.display().to_string()),
        )
    }
}

fn read(path: &Path) -> anyhow::Result<Config> {
    let text = files::read_text(path, MAX_SETTINGS_SIZE)?;
    let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
    Ok(Config { path: path.to_owned(), line_ends, ..toml::from_str(&text)? })
}
