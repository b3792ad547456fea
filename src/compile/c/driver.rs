//! Which C or C++ compiler to run, and whether it speaks gcc's flags or clang's.

use std::fs;
use std::path::Path;

use crate::compile::tool::Tool;
use crate::compile::{Error, Job, Language, target};

pub struct Driver {
    pub tool: Tool,
    pub is_clang: bool,
}

impl Driver {
    /// The user's compiler or the system's. For another target, the first of: that compiler if it can
    /// reach the target, a cross gcc, any clang.
    pub fn find(job: &Job) -> Result<Driver, Error> {
        let (system, gcc, clang) = match job.language {
            Language::Cpp => ("c++", "g++", "clang++"),
            _ => ("cc", "gcc", "clang"),
        };
        let installed = |name: &str| which::which(name).is_ok().then(|| Tool::new(name));
        let any_clang = || installed(clang).or_else(|| newest_versioned(clang));
        let tool = Tool::chosen(job.request.compiler.as_deref(), job.language.compiler_variable())?
            .or_else(|| installed(system).or_else(|| installed(gcc)).or_else(any_clang))
            .unwrap_or_else(|| Tool::new(system));
        let driver = Driver::new(tool);
        let Some(target) = &job.request.target else { return Ok(driver) };

        let triple = target::gnu_triple(target);
        if driver.is_clang {
            return Ok(driver.for_triple(triple));
        }
        let file_name = Path::new(&driver.tool.program).file_name().unwrap_or_default().to_string_lossy();
        if file_name.starts_with(triple) {
            return Ok(driver);
        }
        if let Some(flag) = target::host_gcc_flag(triple) {
            return Ok(driver.with(flag.to_owned()));
        }
        if job.request.compiler.is_some() {
            return Err(Error::WrongCompiler { compiler: driver.tool.program, target: target.clone() });
        }
        installed(&format!("{triple}-{gcc}"))
            .map(Driver::new)
            .or_else(|| Some(Driver::new(any_clang()?).for_triple(triple)))
            .ok_or_else(|| Error::Target(target.clone()))
    }

    /// Tells clang by its name, or by that of the file that `cc` links to. Asking it would cost a run.
    fn new(tool: Tool) -> Driver {
        let is_named_clang =
            |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("clang"));
        let resolved = which::which(&tool.program).ok().and_then(|path| fs::canonicalize(path).ok());
        let is_clang =
            [&tool.program].into_iter().chain(&tool.arguments).any(|word| is_named_clang(word.as_ref()))
                || resolved.is_some_and(|path| is_named_clang(&path));
        Driver { tool, is_clang }
    }

    /// clang, for a target. For Windows it would write CodeView, which states less than DWARF.
    fn for_triple(self, triple: &str) -> Self {
        let driver = self.with(format!("--target={triple}"));
        if triple.contains("windows-msvc") { driver.with("-gdwarf".to_owned()) } else { driver }
    }

    fn with(mut self, argument: String) -> Driver {
        self.tool.arguments.push(argument);
        self
    }
}

/// The newest program on the path that is named like `clang-19`.
fn newest_versioned(name: &str) -> Option<Tool> {
    let path = std::env::var_os("PATH")?;
    let entries =
        std::env::split_paths(&path).filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let version = |file: &str| file.strip_prefix(name)?.strip_prefix('-')?.parse::<u32>().ok();
    let newest = entries.filter_map(|entry| version(entry.file_name().to_str()?)).max()?;
    Some(Tool::new(format!("{name}-{newest}")))
}
