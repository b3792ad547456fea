//! Cargo's own flags, for an INPUT that is a project.

use std::path::PathBuf;

use crate::compile::Project;

const HEADING: &str = "Cargo projects";

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub struct CargoArgs {
    /// The project's Cargo.toml, in place of INPUT
    #[arg(long, value_name = "PATH", help_heading = HEADING)]
    pub manifest_path: Option<PathBuf>,
    /// Build this package of the workspace
    #[arg(short, long, value_name = "SPEC", help_heading = HEADING)]
    package: Vec<String>,
    /// Build every package
    #[arg(long, help_heading = HEADING)]
    workspace: bool,
    /// Build the library
    #[arg(long, help_heading = HEADING)]
    lib: bool,
    /// Build this program
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    bin: Vec<String>,
    /// Build every program
    #[arg(long, help_heading = HEADING)]
    bins: bool,
    /// Build every example
    #[arg(long, help_heading = HEADING)]
    examples: bool,
    /// Build this example
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    example: Vec<String>,
    /// Build this integration test
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    test: Vec<String>,
    /// Build with the release profile
    #[arg(short, long, conflicts_with = "profile", help_heading = HEADING)]
    release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    profile: Option<String>,
    /// Turn these features on
    #[arg(short = 'F', long, value_name = "FEATURES", help_heading = HEADING)]
    features: Vec<String>,
    /// Turn all features on
    #[arg(long, help_heading = HEADING)]
    all_features: bool,
    /// Turn the default features off
    #[arg(long, help_heading = HEADING)]
    no_default_features: bool,
    /// Leave Cargo.lock as it is
    #[arg(long, help_heading = HEADING)]
    locked: bool,
    /// Do not use the network
    #[arg(long, help_heading = HEADING)]
    offline: bool,
    /// Both --locked and --offline
    #[arg(long, help_heading = HEADING)]
    frozen: bool,
    /// Build with this many jobs at once
    #[arg(short, long, value_name = "N", allow_negative_numbers = true, help_heading = HEADING)]
    jobs: Option<String>,
    /// Accepted for habit's sake: Cargo always runs quietly
    #[arg(short, long, hide = true)]
    quiet: bool,
}

impl CargoArgs {
    pub fn project(&self, path: PathBuf, target: Option<String>) -> Project {
        let words = |switches: &[(&str, bool)], lists: &[(&str, &Vec<String>)]| {
            let switches = switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!("--{name}"));
            let values =
                lists.iter().flat_map(|(name, list)| list.iter().map(move |it| format!("--{name}={it}")));
            values.chain(switches).collect()
        };
        let selection = words(
            &[
                ("workspace", self.workspace),
                ("lib", self.lib),
                ("bins", self.bins),
                ("examples", self.examples),
            ],
            &[
                ("package", &self.package),
                ("bin", &self.bin),
                ("example", &self.example),
                ("test", &self.test),
            ],
        );
        let switches = [
            ("all-features", self.all_features),
            ("no-default-features", self.no_default_features),
            ("locked", self.locked),
            ("offline", self.offline),
            ("frozen", self.frozen),
        ];
        let usual = if self.release { "release" } else { "dev" };
        let profile = self.profile.as_deref().unwrap_or(usual).to_owned();
        let flags =
            words(&switches, &[("features", &self.features), ("jobs", &Vec::from_iter(self.jobs.clone()))]);
        Project { path, profile, selection, flags, target }
    }
}
