//! `memlens.toml`: what a project wants checked, and what only its authors know.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Deserialize;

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
}

/// Which types `diff` compares, and which breaks are intended.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Diff {
    /// If not empty, only types with these names count.
    pub only: Vec<String>,
    /// If not empty, only types declared in these files count.
    pub files: Vec<String>,
    pub ignore: Vec<String>,
    pub accept: Vec<Accepted>,
}

/// One intended break. It names the result, so that a further change to the type is a break again.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    #[serde(rename = "type")]
    pub name: String,
    pub size: u64,
    #[serde(default)]
    pub members: Vec<String>,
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

    /// Reads it. With no file, everything has its default.
    pub fn load(&self) -> anyhow::Result<Config> {
        self.path().map_or_else(
            || Ok(Config::default()),
            |path| read(&path).with_context(|| path.display().to_string()),
        )
    }
}

fn read(path: &Path) -> anyhow::Result<Config> {
    Ok(toml::from_str(&String::from_utf8_lossy(&fs::read(path)?))?)
}
