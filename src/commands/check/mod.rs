//! `memlens check`.

mod code;
mod init;
mod types;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, bail};
use memlens_analysis::names::Pattern;
use memlens_analysis::regions::Region;
use memlens_image::Store;
use memlens_model::DebugInfo;
use memlens_report::Place;
use memlens_report::check::{Check, Finding, GitHub, Sarif, Verdict};
use memlens_report::text::{count, grouped};
use toml::Spanned;

use super::Outcome;
use crate::compile::{Purpose, Variables};
use crate::config::{Budget, Config, ConfigArgs, globs_first};
use crate::input::{InputArgs, Program};
use crate::linker_script::ScriptArgs;
use crate::terminal;

/// Does this build keep to the budgets in memlens.toml?
///
/// The exit status is 1 if a budget is exceeded, and 2 if a rule is wrong or cannot be decided.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  memlens check firmware.elf --init --linker-script firmware.ld
  memlens check firmware.elf
  memlens check firmware.elf --sarif > memlens.sarif")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// More C or C++ sources of the same program
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Write a new memlens.toml with this build's figures as its budgets
    #[arg(long, group = "form", conflicts_with = "json")]
    init: bool,
    /// Also list what passes
    #[arg(long, group = "form")]
    all: bool,
    /// Write SARIF, for code scanning
    #[arg(long, group = "form", conflicts_with = "json")]
    sarif: bool,
    /// Write annotations for GitHub Actions
    #[arg(long, group = "form", conflicts_with = "json")]
    github: bool,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    script: ScriptArgs,
}

/// Holds one program against the rules, and collects the verdicts.
struct Judge<'j, 's> {
    config: &'j Config,
    program: &'j Program<'s>,
    findings: Vec<Finding>,
}

/// A number of bytes that a rule is about.
struct Measure {
    rule: &'static str,
    subject: String,
    /// The start of a sentence that the bytes end: `the frame of main takes`.
    words: String,
    value: u64,
    /// Why it may be more than `value`.
    doubt: Option<String>,
    declared: Option<Place>,
}

impl Measure {
    fn new(rule: &'static str, subject: &str, words: String, value: u64) -> Self {
        Self { rule, subject: subject.to_owned(), words, value, doubt: None, declared: None }
    }
}

/// The budget of each function or region, by its index.
#[derive(Default)]
struct Budgets(BTreeMap<usize, Held>);

/// The rule that holds, of those that match.
struct Held {
    is_glob: bool,
    limit: u64,
    span: Range<usize>,
}

impl Budgets {
    /// A name outweighs a glob, and among equals the smallest budget holds.
    fn offer(&mut self, index: usize, key: &Spanned<String>, limit: u64) {
        let is_glob = Pattern::new(key.get_ref()).is_glob();
        if self.0.get(&index).is_none_or(|held| (is_glob, limit) < (held.is_glob, held.limit)) {
            self.0.insert(index, Held { is_glob, limit, span: key.span() });
        }
    }
}

pub fn run(mut args: Args, json: bool) -> anyhow::Result<Outcome> {
    args.input.add_sources(std::mem::take(&mut args.sources))?;
    let config = if args.init { Config::default() } else { load(&args.config)? };
    let store = Store::default();
    let program = args.input.open(&store, Purpose::Program(Variables::Global), &[])?;
    if args.init {
        return program.answer(|debug| init::write(&args, &program, debug).map(|()| Outcome::Fine));
    }
    let rules = &config.check;
    if args.script.scripts.is_empty() {
        args.script.scripts.extend(rules.linker_scripts.iter().map(|path| config.beside(path)));
    }
    args.script.folders.extend(rules.library_paths.iter().map(|path| config.beside(path)));
    program.answer(|debug| check(&args, &config, &program, debug, json))
}

fn load(args: &ConfigArgs) -> anyhow::Result<Config> {
    args.path().context("there is no memlens.toml here or above; `memlens check INPUT --init` writes one")?;
    args.load()
}

fn check(
    args: &Args,
    config: &Config,
    program: &Program,
    debug: Option<&dyn DebugInfo>,
    json: bool,
) -> anyhow::Result<Outcome> {
    let mut judge = Judge { config, program, findings: Vec::new() };
    judge.types(debug)?;
    judge.code(debug)?;
    judge.sections()?;
    judge.regions(&args.script)?;
    let mut results = judge.findings;
    results.sort_by_key(|finding| finding.stated.line);
    let Some(worst) = results.iter().map(|finding| finding.verdict).max() else {
        bail!("{}: it has no rules under [check], so nothing was checked", config.path.display());
    };
    let report = Check { input: program.describe(debug), results, lists_all: args.all };
    let root = std::env::current_dir()?;
    match (args.sarif, args.github) {
        (true, _) => terminal::show(&Sarif(&report, &root), true),
        (_, true) => terminal::show(&GitHub(&report, &root), false),
        _ => terminal::show(&report, json),
    }?;
    Ok(match worst {
        Verdict::Pass => Outcome::Fine,
        Verdict::Fail => Outcome::Finding,
        Verdict::Unknown => Outcome::Failed,
    })
}

impl Judge<'_, '_> {
    /// Holds a measure against the most that the rule at `span` allows.
    fn at_most(&mut self, measure: Measure, limit: u64, span: Range<usize>) {
        let (bytes, budget) = (count(measure.value, "byte"), grouped(limit));
        let (verdict, ending) = match (measure.value.checked_sub(limit), &measure.doubt) {
            (Some(over @ 1..), None) => {
                (Verdict::Fail, format!("{bytes}, {} over its budget of {budget}", grouped(over)))
            }
            (Some(1..), Some(doubt)) => {
                (Verdict::Fail, format!("{bytes} or more, over its budget of {budget}: {doubt}"))
            }
            (_, Some(doubt)) => (Verdict::Unknown, format!("{bytes} or more, with no bound: {doubt}")),
            (_, None) => (Verdict::Pass, format!("{bytes} of {budget}")),
        };
        self.add(measure, Some(limit), (verdict, &ending), span);
    }

    fn add(
        &mut self,
        measure: Measure,
        limit: Option<u64>,
        (verdict, ending): (Verdict, &str),
        span: Range<usize>,
    ) {
        let Measure { rule, subject, words, value, declared, .. } = measure;
        let (message, stated) = (format!("{words} {ending}"), self.config.place(span));
        self.findings.push(Finding {
            rule,
            subject,
            verdict,
            value: limit.map(|_| value),
            limit,
            message,
            declared,
            stated,
        });
    }

    /// A glob's budget is for all of its sections together.
    fn sections(&mut self) -> anyhow::Result<()> {
        let sections = self.program.image.binary()?.sections;
        for (key, limit) in &self.config.check.sections {
            let (name, pattern) = (key.get_ref(), Pattern::new(key.get_ref()));
            let is_meant = |own: &str| own == name || pattern.is_glob() && pattern.rank(own).is_some();
            let sizes = sections.iter().filter(|section| is_meant(&section.name)).map(|section| section.size);
            let names = sections.iter().map(|section| &*section.name);
            let size = sizes
                .reduce(u64::saturating_add)
                .ok_or_else(|| self.config.no_match("section", key, names))?;
            self.at_most(
                Measure::new("section-size", name, format!("section {name} takes"), size),
                limit.0,
                key.span(),
            );
        }
        Ok(())
    }

    fn regions(&mut self, script: &ScriptArgs) -> anyhow::Result<()> {
        let rules = globs_first(&self.config.check.regions);
        let Some((first, _)) = rules.first() else { return Ok(()) };
        if script.scripts.is_empty() {
            return Err(self
                .config
                .error(first.span(), "regions need --linker-script, or `linker_scripts` under [check]"));
        }
        let regions = script.regions(self.program)?;
        let mut budgets = Budgets::default();
        for (key, budget) in rules {
            let pattern = Pattern::new(key.get_ref());
            let is_meant = |region: &Region| {
                pattern.rank(&region.name).is_some() || region.aliases.contains(key.get_ref())
            };
            if !regions.iter().any(is_meant) {
                let names = regions.iter().flat_map(|region| region.aliases.iter().chain([&region.name]));
                return Err(self.config.no_match("region", key, names.map(String::as_str)));
            }
            for (index, region) in regions.iter().enumerate().filter(|(_, region)| is_meant(region)) {
                let limit = match *budget {
                    Budget::Bytes(bytes) => bytes,
                    Budget::Percent(percent) => (region.size as f64 * percent / 100.0) as u64,
                };
                budgets.offer(index, key, limit);
            }
        }
        for (index, Held { limit, span, .. }) in budgets.0 {
            let region = &regions[index];
            let measure = Measure::new(
                "region-use",
                &region.name,
                format!("region {} holds", region.name),
                region.used,
            );
            self.at_most(measure, limit.min(region.size), span);
        }
        Ok(())
    }
}
