//! The variables that `cargo run` would give a program.
//!
//! They come from the manifest, build scripts, Cargo's settings and the toolchain, so Cargo itself is asked: it is
//! told to start the program through memlens, which only prints its own environment.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use super::{Artifact, Folders, Project};
use crate::compile::Error;

/// The argument that makes memlens print its environment, when Cargo is the caller.
pub(super) const ASK: &str = "--print-environment";

/// Names and their values.
type Variables = Vec<(OsString, OsString)>;

/// How Cargo would start a program that it has built.
#[derive(Debug)]
pub struct Launch {
    /// With only that program selected.
    project: Project,
    folders: Folders,
    executable: PathBuf,
    subcommand: &'static str,
}

impl Launch {
    pub(super) fn of(artifact: &Artifact, project: &Project, folders: &Folders) -> Option<Self> {
        // Without a package, Cargo chooses the features that it chose for the build.
        let names_packages = |flag: &String| flag == "--workspace" || flag.starts_with("--package");
        let package = project.selection.iter().any(names_packages).then_some(&artifact.package_id);
        let selection = package.map(|id| format!("--package={id}")).into_iter().chain([artifact.flag()]);
        Some(Self {
            project: Project { selection: selection.collect(), ..project.clone() },
            folders: folders.clone(),
            executable: artifact.executable.clone()?,
            subcommand: if artifact.is_test() { "test" } else { "run" },
        })
    }

    /// What Cargo adds to the environment, or changes in it.
    pub fn variables(&self) -> Result<Variables, Error> {
        let mut command = self.project.building(self.subcommand, &self.folders)?;
        // Cargo splits a runner at its spaces, of which this path has none. Only Linux runs programs.
        let runner = format!("/proc/{}/exe {ASK}", std::process::id());
        for triple in self.triples()? {
            let triple = triple.to_uppercase().replace(['-', '.'], "_");
            command.env(format!("CARGO_TARGET_{triple}_RUNNER"), &runner);
        }
        let printed = self.project.run(&mut command)?;
        let mut variables: Variables = serde_json::from_slice(&printed)
            .map_err(|error| Error::Project(format!("cannot learn the program's environment: {error}")))?;
        variables.retain(|(name, value)| {
            command.get_envs().all(|(own, _)| own != name) && env::var_os(name).as_ref() != Some(value)
        });
        Ok(variables)
    }

    /// The host, and the first folder of the program's path, which is its target if one was chosen in any way.
    fn triples(&self) -> Result<[String; 2], Error> {
        let version = self.project.run(&mut self.project.cargo("-vV"))?;
        let version = String::from_utf8_lossy(&version);
        let host = version.lines().find_map(|line| line.strip_prefix("host: "));
        let host = host.ok_or_else(|| Error::Project("`cargo -vV` names no host".into()))?;
        let first =
            self.executable.strip_prefix(&self.folders.target).ok().and_then(|path| path.iter().next());
        Ok([host, first.and_then(|first| first.to_str()).unwrap_or(host)].map(str::to_owned))
    }
}

/// The answer to [`ASK`].
pub(super) fn print() -> io::Result<()> {
    let variables: Variables = env::vars_os().collect();
    writeln!(io::stdout(), "{}", serde_json::to_string(&variables)?)
}
