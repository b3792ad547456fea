//! Reading linker scripts from the places where the linker finds them.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use memlens_analysis::regions::{self, Region, Script, Sources, Symbols};

use crate::files::{MAX_SETTINGS_SIZE, read_text};
use crate::input::Program;

/// The options that the linker had, as far as they bear on regions.
#[derive(clap::Args, Clone, Debug)]
pub struct ScriptArgs {
    /// The linker script whose MEMORY regions are measured; one for each that the linker had
    #[arg(long = "linker-script", short = 'T', value_name = "FILE", help_heading = "Regions")]
    pub scripts: Vec<PathBuf>,
    /// A further folder in which to find what a script includes
    #[arg(long = "library-path", short = 'L', value_name = "FOLDER", help_heading = "Regions")]
    pub folders: Vec<PathBuf>,
    /// The value of a symbol that the linked file does not have
    #[arg(long, value_name = "NAME=VALUE", value_parser = definition, help_heading = "Regions")]
    defsym: Vec<(String, u64)>,
}

fn definition(text: &str) -> Result<(String, u64), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((
        name.trim().to_owned(),
        regions::number(value.trim()).ok_or("the value must be a number, such as 0x8000 or 32K")?,
    ))
}

impl ScriptArgs {
    /// The regions, filled with a program's sections. Without a script there are none.
    pub fn regions(&self, program: &Program) -> anyhow::Result<Vec<Region>> {
        if self.scripts.is_empty() {
            return Ok(Vec::new());
        }
        let binary = program.image.binary()?;
        ensure!(
            binary.kind.is_linked(),
            "{}: it is not linked, so its sections are in no region yet",
            program.name
        );
        let mut script = Script::default();
        for path in &self.scripts {
            let text = read_text(path, MAX_SETTINGS_SIZE).with_context(|| path.display().to_string())?;
            script.read(&path.to_string_lossy(), &text, self).map_err(anyhow::Error::msg)?;
        }
        let linked = program.image.symbol_values()?;
        let symbols = Symbols {
            given: self.defsym.iter().map(|(name, value)| (name.as_str(), *value)).collect(),
            linked: linked.iter().map(|(name, value)| (&**name, *value)).collect(),
        };
        regions::regions(&script, &symbols, &binary).map_err(anyhow::Error::msg)
    }
}

impl Sources for ScriptArgs {
    fn include(&self, name: &str, named: &[String]) -> Result<(String, String), String> {
        let given = self.folders.iter().map(PathBuf::as_path).chain(named.iter().map(Path::new));
        let beside = self.scripts.iter().filter_map(|script| script.parent());
        let mut paths =
            [Path::new("")].into_iter().chain(given).chain(beside).map(|folder| folder.join(name));
        let missing = || format!("it includes {name}, which was not found; name its folder with -L");
        let path = paths.find(|path| path.is_file()).ok_or_else(missing)?;
        let text =
            read_text(&path, MAX_SETTINGS_SIZE).map_err(|error| format!("{}: {error}", path.display()))?;
        Ok((path.to_string_lossy().into_owned(), text))
    }
}
