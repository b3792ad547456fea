//! Compiles Rust with rustc, which describes only the types that code uses.
//!
//! The crate is surveyed, and a copy of it gets probes that mention what it declares. No line moves, and
//! the copy's paths are mapped back to the user's. Without probes, the user's own files are compiled.

mod edits;
mod expressions;
mod hidden;
mod last_lets;
mod loose;
mod mirror;
mod paths;
mod snippet;
mod survey;
mod walker;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use memlens_model::Crate;

use super::own_files::{self, OwnFiles};
use super::tool::{self, Outcome, Tool};
use super::{Compiled, Error, Job, Probe, Product, Purpose, Source, is_word_character, target};
pub(super) use mirror::Mirror;
pub(super) use survey::{Keep, Survey};

/// syn recurses once for each level of nesting, so it gets a large stack and no text deeper than this.
const PARSER_STACK_BYTES: usize = 256 << 20;
const DEEPEST_NESTING: usize = 2000;

pub(super) fn compile(job: &Job) -> Result<Compiled, Error> {
    let mut tool = Tool::chosen(job.request.compiler.as_deref(), job.language.compiler_variable())?
        .unwrap_or_else(|| Tool::new("rustc"));
    if let Some(target) = job.request.target.as_deref().filter(|_| !job.has_flag("--target")) {
        tool.arguments.push(format!("--target={}", target::rust_triple(target)));
    }
    with_parser_stack(|| match &job.request.source {
        Source::File(path) => Build::new(job, &tool, tool::path_argument(path), job.text)?.run(),
        Source::Snippet(text) => super::first_success(snippet::readings(text), |text| {
            let path = job.folder.join(job.language.snippet_file_name());
            fs::write(&path, &text)?;
            Build::new(job, &tool, path, &text)?.run()
        }),
    })
}

pub(super) fn with_parser_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, work)?;
        parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Build<'a> {
    job: &'a Job<'a>,
    tool: &'a Tool,
    /// The crate's root, as the user spelled it.
    root: PathBuf,
    crate_name: String,
    survey: Survey,
    /// The edition, unless the user chose one.
    edition: Option<&'static str>,
    product: Product,
}

impl<'a> Build<'a> {
    fn new(job: &'a Job, tool: &'a Tool, root: PathBuf, text: &str) -> Result<Build<'a>, Error> {
        let mut survey = Survey::of_crate(&root, text, Keep::for_job(job), &[])?;
        let crate_name = flag_value(job, "--crate-name").or(survey.crate_name.clone()).unwrap_or_else(|| {
            root.file_stem().unwrap_or_default().to_string_lossy().replace(|c| !is_word_character(c), "_")
        });
        survey.add_expressions(&job.request.type_expressions, &crate_name);
        last_lets::add_probes(&mut survey, job);
        let product = match job.request.purpose {
            Purpose::Types => Product::Object,
            _ if flag_value(job, "--crate-type")
                .is_some_and(|kind| kind.ends_with("lib") && !kind.ends_with("dylib")) =>
            {
                Product::Object
            }
            _ if survey.has_main || job.has_flag("--crate-type") || job.has_flag("--test") => Product::Linked,
            _ if survey.is_no_std => {
                Product::Unlinked { reason: "a no_std crate has no entry point".to_owned() }
            }
            _ => Product::LinkedWithEmptyMain,
        };
        // The 2021 edition takes nearly all that is written for the others.
        let edition = (!job.has_flag("--edition")).then_some("--edition=2021");
        Ok(Build { job, tool, root, crate_name, survey, edition, product })
    }

    fn run(mut self) -> Result<Compiled, Error> {
        let job = self.job;
        let (output, rule) = (job.folder.join("__memlens_output"), job.folder.join("__memlens.d"));
        loop {
            let main = (self.product == Product::LinkedWithEmptyMain).then_some("fn main() {}");
            // This would make the folder again if an interrupt had just deleted it.
            let mirror = crate::interrupt::undisturbed(|| {
                self.survey.mirror(&job.folder.join("__memlens_copy"), main)
            })?;
            let Outcome { succeeded, messages } = self.run_once(mirror.as_ref(), &output, &rule)?;
            let shown = job.without_folder(&edits::hide_insertions(&messages));
            if succeeded {
                let original =
                    |path: PathBuf| mirror.as_ref().and_then(|mirror| mirror.original(&path)).unwrap_or(path);
                let root = match job.snippet() {
                    Some(snippet) => snippet.file_name.into(),
                    None => std::path::absolute(&self.root)?,
                };
                return Ok(Compiled {
                    outputs: vec![output],
                    description: self.describe(),
                    product: self.product,
                    language: job.language,
                    warnings: shown,
                    snippet: job.snippet(),
                    crates: vec![Crate { name: self.crate_name, file: root.to_string_lossy().into() }],
                    is_project: false,
                    launch: None,
                    probes: Probe::expressions(self.survey.probes.iter().map(AsRef::as_ref)),
                    alignments: Default::default(),
                    own_files: OwnFiles::new(own_files::prerequisites(&rule).into_iter().map(original)),
                    folders: Vec::new(),
                });
            }
            if !self.adapt_to(&messages) {
                return Err(Error::Rejected { command: self.describe(), diagnostics: shown });
            }
        }
    }

    /// Changes what a failure suggests, and says whether there was anything left to change.
    fn adapt_to(&mut self, errors: &str) -> bool {
        const UNLINKABLE: [&str; 4] =
            ["error: linking with", "error: linker `", "#[panic_handler]` function required", "without std"];
        let wants_2024 = errors.lines().any(|line| line.starts_with("error") && line.contains("2024"));
        if self.survey.has_main && errors.contains("error[E0601]") {
            // Its `cfg` is false.
            self.survey.has_main = false;
            if self.links() {
                self.product = Product::LinkedWithEmptyMain;
            }
        } else if self.links() && UNLINKABLE.iter().any(|sign| errors.contains(sign)) {
            self.product = Product::Unlinked { reason: tool::link_failure(&self.job.without_folder(errors)) };
        } else if self.product == Product::LinkedWithEmptyMain
            && errors.contains("`main` is defined multiple")
        {
            // A macro or a `use` supplies it.
            self.product = Product::Linked;
        } else if self.edition == Some("--edition=2021") && wants_2024 {
            self.edition = Some("--edition=2024");
        } else if !self.survey.probes.is_empty() {
            Probe::drop_blamed(&mut self.survey.probes, errors);
        } else {
            return false;
        }
        true
    }

    fn links(&self) -> bool {
        matches!(self.product, Product::Linked | Product::LinkedWithEmptyMain)
    }

    fn run_once(&self, mirror: Option<&Mirror>, output: &Path, rule: &Path) -> Result<Outcome, Error> {
        let job = self.job;
        let mut command = self.tool.command();
        // rustc would otherwise shorten a line that probes made long, and they could not be cut out of it.
        command.args((!job.has_flag("--diagnostic-width")).then_some("--diagnostic-width=100000"));
        if job.snippet().is_some() {
            command.arg("-Aunused");
        }
        if job.request.purpose == Purpose::Types {
            // Every function that is not generic is compiled, and with it its future and its closures.
            command.arg("-Clink-dead-code");
        }
        if !job.has_flag("--crate-name") {
            command.arg(format!("--crate-name={}", self.crate_name));
        }
        let is_library = !self.links() && (!self.survey.has_main || self.survey.is_no_std);
        if is_library && !job.has_flag("--crate-type") {
            command.args(["--crate-type=lib", "-Adead_code"]);
        }
        command.args(self.edition).args(&job.request.flags).args(["-Cdebuginfo=2", "-Cstrip=none"]);
        command.arg(tool::flag_with_path(
            if self.links() { "--emit=link=" } else { "--emit=obj=" },
            output,
            "",
        ));
        command.arg(tool::flag_with_path("--emit=dep-info=", rule, "")).arg("--out-dir").arg(job.folder);

        let shown_folder =
            if job.snippet().is_some() { Path::new("") } else { self.root.parent().unwrap_or(&self.root) };
        let input = mirror.map_or(self.root.clone(), |mirror| mirror.copy_of(&self.survey.files[0].path));
        if input != self.root || job.snippet().is_some() {
            command.arg(remapping(&input, shown_folder));
        }
        self.tool.run(command.arg(input), output)
    }

    fn describe(&self) -> String {
        let flags = self.job.request.flags.iter().map(String::as_str);
        self.tool.describe(["-g"].into_iter().chain(self.edition).chain(flags))
    }
}

/// The flag that makes a root file, and all beside it, seem to lie in another folder.
pub(super) fn remapping(root: &Path, shown_folder: &Path) -> OsString {
    let mut to = OsString::from("=");
    to.push(shown_folder);
    tool::flag_with_path("--remap-path-prefix=", folder_of(root), to)
}

/// Whether a text is safe to parse. Brackets and runs of prefix operators both nest.
fn is_shallow(text: &str) -> bool {
    let (mut brackets, mut operators) = (0_usize, 0);
    text.bytes().all(|byte| {
        match byte {
            b'(' | b'[' | b'{' => brackets += 1,
            b')' | b']' | b'}' => brackets = brackets.saturating_sub(1),
            b'&' | b'*' | b'-' | b'!' | b'<' | b'|' | b'=' => operators += 1,
            b';' | b',' | b'/' => operators = 0,
            _ => {}
        }
        brackets + operators < DEEPEST_NESTING
    })
}

fn is_optimised(job: &Job) -> bool {
    job.request.flags.iter().any(|flag| flag == "-O" || flag.contains("opt-level=") && !flag.ends_with("=0"))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The value that the user gave a long option, after `=` or as the next word.
fn flag_value(job: &Job, option: &str) -> Option<String> {
    let mut flags = job.request.flags.iter();
    let rest = flags.find_map(|flag| flag.strip_prefix(option))?;
    rest.strip_prefix('=').map(str::to_owned).or_else(|| flags.next().cloned())
}
