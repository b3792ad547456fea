//! Builds a Cargo project, with debug info, in a target folder of its own.
//!
//! Cargo decides what is stale. For the workspace's own crates it runs memlens in place of rustc, and
//! [`wrapper`] adds a probe for each type. Those probes take no bytes, so one build serves every command.
//! What needs more of them is left to [`replay`].

mod call;
mod environment;
mod replay;
pub mod wrapper;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use memlens_model::Crate;
use serde::Deserialize;

use self::call::Request;
pub use self::environment::Launch;
use super::own_files::OwnFiles;
use super::{Compiled, Error, Language, Probe, Product, Purpose, Variables, target};

/// What keeps memlens's build apart from the user's.
const FOLDER: &str = "memlens";

/// Each try at a type expression is a run of rustc, so a larger workspace has to be narrowed first.
const MAX_CRATES_PROBED: usize = 4;

/// A package or workspace, and what to build of it.
#[derive(Clone, Debug)]
pub struct Project {
    /// Its `Cargo.toml`, or a folder at or below that.
    pub path: PathBuf,
    /// The name of the profile.
    pub profile: String,
    /// Cargo's flags that choose packages and targets, such as `--bin=app`.
    pub selection: Vec<String>,
    /// Its other flags, such as `--features=std`.
    pub flags: Vec<String>,
    /// A target triple, or an architecture's short name.
    pub target: Option<String>,
}

/// What Cargo made of a project.
pub struct Build<'p> {
    project: &'p Project,
    folders: Folders,
    chosen: Vec<Artifact>,
    own_crates: Vec<Crate>,
    /// Whether the files must hold the code of each public function.
    wants_code: bool,
}

/// Where memlens's build goes.
#[derive(Clone, Debug)]
struct Folders {
    target: PathBuf,
    /// For the files on the way, where Cargo keeps those apart.
    build: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Metadata {
    target_directory: PathBuf,
    build_directory: Option<PathBuf>,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    default_run: Option<String>,
}

/// Cargo's message about a crate that it has built, or found fresh.
#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    manifest_path: PathBuf,
    target: Target,
    filenames: Vec<PathBuf>,
    executable: Option<PathBuf>,
    /// A build with more probes, which is read in place of Cargo's.
    #[serde(skip)]
    replayed: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
    src_path: String,
}

impl Project {
    /// Whether an INPUT stands for a project.
    pub fn is_named_by(path: &Path) -> bool {
        let has_manifest = |folder: &Path| folder.join("Cargo.toml").is_file();
        let is_inside = || std::env::current_dir().is_ok_and(|here| here.ancestors().any(has_manifest));
        path.ends_with("Cargo.toml") || has_manifest(path) || path == Path::new(".") && is_inside()
    }

    /// Builds it. Types are read from all that was selected; any other purpose needs one program or library.
    pub fn build(&self, purpose: Purpose) -> Result<Build<'_>, Error> {
        let metadata = self.run(self.cargo("metadata").args(["--no-deps", "--format-version=1"]))?;
        let metadata: Metadata = serde_json::from_slice(&metadata)
            .map_err(|error| Error::Project(format!("cannot read what `cargo metadata` printed: {error}")))?;
        let folders = Folders {
            target: metadata.target_directory.join(FOLDER),
            build: metadata.build_directory.map(|folder| folder.join(FOLDER)),
        };
        let messages =
            self.run(self.building("build", &folders)?.arg("--message-format=json-render-diagnostics"))?;
        let lines = messages.split(|&byte| byte == b'\n');
        let (mut chosen, rest): (Vec<_>, Vec<_>) = lines
            .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
            .filter(|artifact| artifact.target.kind != ["custom-build"])
            .partition(|artifact| artifact.was_asked_for(&folders.target));
        // Of a type's copies the first is shown, and a library's is the original.
        chosen.sort_by(|a, b| (&a.executable, a.file()).cmp(&(&b.executable, b.file())));
        let is_own = |artifact: &&Artifact| chosen.iter().any(|own| own.package_id == artifact.package_id);
        let own_crates = chosen
            .iter()
            .chain(&rest)
            .filter(is_own)
            .map(|own| Crate { name: own.crate_name(), file: own.target.src_path.as_str().into() })
            .collect();
        if purpose != Purpose::Types {
            keep_one(&mut chosen, &metadata.packages)?;
        }
        if chosen.is_empty() {
            return Err(Error::Project(format!("`{}` built no program or library", self.describe())));
        }
        // rustc leaves the code of a library's small functions to their callers.
        let is_rlib = chosen[0].file().is_some_and(|file| file.extension().is_some_and(|it| it == "rlib"));
        let wants_code = is_rlib && purpose == Purpose::Program(Variables::Local);
        if wants_code {
            chosen[0].replay(&folders.target, &Request { expressions: Vec::new(), wants_code })?;
        }
        Ok(Build { project: self, folders, chosen, own_crates, wants_code })
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        // rustup and Cargo look for their settings from the current folder.
        let folder = if self.path.ends_with("Cargo.toml") { self.path.parent() } else { Some(&*self.path) };
        command.current_dir(Path::new(".").join(folder.unwrap_or(&self.path)));
        command.args([subcommand, "--quiet"]).stdin(Stdio::null());
        command
    }

    fn building(&self, subcommand: &str, folders: &Folders) -> Result<Command, Error> {
        let mut command = self.cargo(subcommand);
        command.args(&self.selection);
        // `--target-dir` does not move a `build.build-dir`. In that setting, a brace would start a template.
        if let Some(folder) =
            folders.build.as_ref().filter(|folder| !folder.to_string_lossy().contains(['{', '}']))
        {
            command.env("CARGO_BUILD_BUILD_DIR", folder);
        }
        command.args(["--profile", &self.profile]);
        command.arg("--target-dir").arg(&folders.target).args(&self.flags).args(self.target_flag());
        for setting in ["debug=2", "strip='none'"] {
            command.arg(format!("--config=profile.{}.{setting}", self.profile));
        }
        wrapper::install(&mut command, &folders.target)?;
        Ok(command)
    }

    fn target_flag(&self) -> Option<String> {
        self.target.as_deref().map(|target| format!("--target={}", target::rust_triple(target)))
    }

    /// Gives what a command printed.
    fn run(&self, command: &mut Command) -> Result<Vec<u8>, Error> {
        let output = crate::interrupt::output_of(command).map_err(|error| {
            Error::Project(format!("cannot run Cargo for {}: {error}", self.path.display()))
        })?;
        if !output.status.success() {
            let diagnostics = String::from_utf8_lossy(&output.stderr).into_owned();
            return Err(Error::Rejected { command: self.describe(), diagnostics });
        }
        Ok(output.stdout)
    }

    fn describe(&self) -> String {
        let profile = match &*self.profile {
            "dev" => None,
            "release" => Some("--release".to_owned()),
            other => Some(format!("--profile={other}")),
        };
        let flags =
            self.selection.iter().chain(&self.flags).cloned().chain(profile).chain(self.target_flag());
        flags.fold("cargo build".to_owned(), |line, flag| line + " " + &flag)
    }
}

/// Prefers programs to libraries, and among programs the one that `cargo run` would start.
fn keep_one(artifacts: &mut Vec<Artifact>, packages: &[Package]) -> Result<(), Error> {
    let mut prefer = |test: &dyn Fn(&Artifact) -> bool| {
        if artifacts.iter().any(test) {
            artifacts.retain(test);
        }
    };
    // Cargo builds a package's programs along with an integration test, which may start them.
    prefer(&Artifact::is_test);
    prefer(&|artifact| artifact.executable.is_some());
    prefer(&|artifact| {
        let package = packages.iter().find(|package| package.id == artifact.package_id);
        package.and_then(|package| package.default_run.as_ref()) == Some(&artifact.target.name)
    });
    if artifacts.len() < 2 {
        return Ok(());
    }
    let choice = |artifact: &Artifact| match artifact.executable {
        Some(_) => artifact.flag(),
        None => format!("--package={}", artifact.package_name()),
    };
    let choices: Vec<_> = artifacts.iter().map(choice).collect();
    Err(Error::Project(format!("this needs one program or library; choose with {}", choices.join(" or "))))
}

impl Artifact {
    /// Cargo leaves the libraries that are only needed by others in subfolders of the profile's folder.
    fn was_asked_for(&self, target_folder: &Path) -> bool {
        let within = self.file().and_then(|file| file.strip_prefix(target_folder).ok());
        self.executable.is_some()
            || within.is_some_and(|path| path.iter().all(|part| part != "deps" && part != "build"))
    }

    /// The most complete of its files.
    fn file(&self) -> Option<&Path> {
        let with =
            |wanted| self.filenames.iter().find(|file| file.extension().is_some_and(|it| it == wanted));
        let library = || ["so", "dylib", "dll", "wasm", "rlib", "a", "lib"].into_iter().find_map(with);
        self.executable.as_ref().or_else(library).map(PathBuf::as_path)
    }

    fn is_test(&self) -> bool {
        self.target.kind == ["test"] || self.target.kind == ["bench"]
    }

    fn crate_name(&self) -> String {
        self.target.name.replace('-', "_")
    }

    /// Compiles it again, and gives the expressions that it now describes.
    fn replay(&mut self, target_folder: &Path, request: &Request) -> Result<Vec<String>, Error> {
        let Some(file) = self.file() else { return Ok(Vec::new()) };
        let replayed = replay::replay((&self.crate_name(), file), target_folder, request)?;
        self.replayed = replayed.file.or(self.replayed.take());
        Ok(replayed.described)
    }

    /// The flag that selects it in its package.
    fn flag(&self) -> String {
        match self.target.kind.first().map(String::as_str) {
            Some(kind @ ("bin" | "example" | "test" | "bench")) => format!("--{kind}={}", self.target.name),
            _ => "--lib".to_owned(),
        }
    }

    /// An ID is `URL#NAME@VERSION`, or `URL#VERSION` where the URL ends in the name.
    fn package_name(&self) -> &str {
        let (url, fragment) = self.package_id.rsplit_once('#').unwrap_or((&self.package_id, ""));
        fragment.split_once('@').map_or_else(|| url.rsplit('/').next().unwrap_or(url), |(name, _)| name)
    }
}

impl Build<'_> {
    /// The names of the targets that were built.
    pub fn name(&self) -> String {
        let mut names: Vec<_> = self.chosen.iter().map(|artifact| &*artifact.target.name).collect();
        names.sort_unstable();
        names.dedup();
        if names.len() > 3 { "the workspace".to_owned() } else { names.join(" and ") }
    }

    /// Has each expression described by the first crate in which it is a type.
    pub fn describe_types(&mut self, expressions: &[String]) -> Result<(), Error> {
        if self.chosen.len() > MAX_CRATES_PROBED {
            return Ok(());
        }
        let mut request = Request { expressions: expressions.to_vec(), wants_code: self.wants_code };
        for artifact in &mut self.chosen {
            let described = artifact.replay(&self.folders.target, &request)?;
            request.expressions.retain(|expression| !described.contains(expression));
            if request.expressions.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Its files, in which each of `expressions` may have a probe.
    pub fn compiled(&self, expressions: &[String]) -> Compiled {
        let folders = self.chosen.iter().filter_map(|artifact| artifact.manifest_path.parent());
        let is_linked = self.chosen.iter().all(|artifact| artifact.executable.is_some());
        Compiled {
            outputs: self
                .chosen
                .iter()
                .filter_map(|it| it.replayed.as_deref().or(it.file()))
                .map(Path::to_owned)
                .collect(),
            product: if is_linked { Product::Linked } else { Product::Object },
            language: Language::Rust,
            description: self.project.describe(),
            warnings: String::new(),
            snippet: None,
            crates: self.own_crates.clone(),
            is_project: true,
            launch: Launch::of(&self.chosen[0], self.project, &self.folders),
            probes: expressions.iter().map(|it| (it.clone(), Probe::name_for(it))).collect(),
            alignments: Default::default(),
            own_files: OwnFiles::under(folders.map(Path::to_owned)),
            folders: Vec::new(),
        }
    }
}
