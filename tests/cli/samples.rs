//! Runs every sample in the README, the docs and the help.
//!
//! A `console` block is run, and must print what it shows; a line of `…` stands for any lines. A block that names a
//! file after its language is written to that file, or, if the repository has the file, must be a part of it.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use rayon::prelude::*;
use regex::Regex;

use crate::manual::commands;
use crate::support::{Scratch, repository};

/// A folder in which one page's samples run in turn.
struct Reader {
    scratch: Scratch,
    /// What differs from run to run: addresses, the bytes of pointers, build IDs and compilers' versions.
    varying: Regex,
    /// For each page of memory in the samples, the one that it was in this run.
    pages: HashMap<String, String>,
}

impl Reader {
    fn new() -> Self {
        let scratch = Scratch::with("bin/xdg-open", "#!/bin/sh\ntest -s \"$1\"\n");
        fs::set_permissions(scratch.path("bin/xdg-open"), fs::Permissions::from_mode(0o755)).unwrap();
        symlink(env!("CARGO_BIN_EXE_memlens"), scratch.path("bin/memlens")).unwrap();
        symlink(env!("CARGO_BIN_EXE_cargo-memlens"), scratch.path("bin/cargo-memlens")).unwrap();
        scratch.sh(&format!("cp -r '{}'/* .", repository("tests/programs/samples").display()));
        let varying = r"0x[0-9a-f]{12}|([0-9a-f]{2} ){6}00 00|\{[0-9A-F-]{36}\}|\d+\.\d+\.\d+";
        Self { scratch, varying: Regex::new(varying).unwrap(), pages: HashMap::new() }
    }

    /// Runs a shell command, and returns whether it succeeded and all that it printed.
    fn shell(&self, line: &str) -> (bool, String) {
        let mut shell = self.scratch.program("sh");
        let path = format!("{}:{}", self.scratch.path("bin").display(), std::env::var("PATH").unwrap());
        shell.args(["-c", &format!("exec 2>&1; {line}")]).env("PATH", path);
        shell.env("PROGRAMS", repository("tests/programs")).env("LESSONS", repository("lessons"));
        let output = shell.output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    fn make_inputs_of(&self, line: &str) {
        let is_plain = |word: &&str| word.chars().all(|each| each.is_alphanumeric() || "._/-".contains(each));
        let words: Vec<_> = line.split_whitespace().filter(is_plain).collect();
        // `demo --source` writes a lesson's file itself.
        if !line.contains("--source") {
            let (made, said) = self.shell(&format!("make -rsf inputs.mk -- {}", words.join(" ")));
            assert!(made, "the inputs of `{line}`: {said}");
        }
    }

    /// Runs a sample. One that shows no output must succeed.
    fn run(&mut self, line: &str, shown: &str) -> Result<(), String> {
        let line = line.replace(" ~/", " home/");
        self.make_inputs_of(&line);
        let line = self.pages.iter().fold(line, |line, (shown, real)| line.replace(shown, real));
        let (succeeded, printed) = self.shell(&line);
        let shows_nothing = shown.lines().all(|each| each == "…");
        match (shows_nothing, succeeded) {
            (true, true) => Ok(()),
            (false, _) if self.matches(shown, &printed) => Ok(()),
            _ => Err(format!("$ {line}\n{printed}")),
        }
    }

    fn matches(&mut self, shown: &str, printed: &str) -> bool {
        let (shown, printed): (Vec<_>, Vec<_>) = (shown.lines().collect(), printed.lines().collect());
        let steady =
            |line| self.varying.replace_all(line, "_").split_whitespace().collect::<Vec<_>>().join(" ");
        let Some(pairs) = align(&shown, &printed, &|shown, printed| steady(shown) == steady(printed)) else {
            return false;
        };
        for (shown, printed) in pairs {
            let both = self.varying.find_iter(shown).zip(self.varying.find_iter(printed));
            let addresses =
                both.filter(|(shown, real)| shown.as_str().starts_with("0x") && shown.len() == real.len());
            self.pages.extend(
                addresses.map(|(shown, real)| (shown.as_str()[..11].into(), real.as_str()[..11].into())),
            );
        }
        true
    }

    /// Follows one fenced block, and returns what went wrong.
    fn follow(&mut self, heading: &str, body: &str) -> Vec<String> {
        match heading.split_once(' ').unwrap_or((heading, "")) {
            ("console", "") => {
                let body = format!("\n{body}");
                let samples =
                    body.split("\n$ ").skip(1).map(|each| each.split_once('\n').unwrap_or((each, "")));
                samples.filter_map(|(line, shown)| self.run(line, shown).err()).collect()
            }
            ("yaml", "") => {
                let steps = body.lines().filter_map(|line| line.split_once("run: ")).map(|(_, step)| step);
                let own = steps.filter(|step| step.starts_with("memlens "));
                // A finding is what such a job is for.
                own.filter_map(|step| self.run(&format!("{step} || test $? = 1"), "").err()).collect()
            }
            (_, "") => vec![format!("a block of `{heading}` is never run")],
            (_, name) if let Ok(whole) = fs::read_to_string(repository(name)) => Vec::from_iter(
                (!self.matches(body, &whole)).then(|| format!("{name} does not have:\n{body}")),
            ),
            (_, name) => {
                let earlier = fs::read_to_string(self.scratch.path(name)).unwrap_or_default();
                self.scratch.write(name, earlier + body);
                Vec::new()
            }
        }
    }
}

/// Pairs each shown line with a printed one, in order. Only a `…` skips any.
fn align<'t>(
    shown: &[&'t str],
    printed: &[&'t str],
    same: &impl Fn(&'t str, &'t str) -> bool,
) -> Option<Vec<(&'t str, &'t str)>> {
    match (shown, printed) {
        ([], []) => Some(Vec::new()),
        ([gap, rest @ ..], _) if gap.trim() == "…" => {
            (0..=printed.len()).find_map(|skipped| align(rest, &printed[skipped..], same))
        }
        ([line, rest @ ..], [real, later @ ..]) if same(line, real) => {
            Some([vec![(*line, *real)], align(rest, later, same)?].concat())
        }
        _ => None,
    }
}

fn faults_of_page(name: &str) -> Vec<String> {
    let page = fs::read_to_string(repository(name)).unwrap();
    let mut reader = Reader::new();
    let mut faults = Vec::new();
    for (index, part) in page.split("```").enumerate() {
        if index % 2 == 1 {
            let (heading, body) = part.split_once('\n').unwrap();
            faults.extend(reader.follow(heading, body));
        } else if let Some(line) =
            part.lines().find(|line| line.starts_with("    ") && line.contains("memlens "))
        {
            faults.push(format!("outside a console block: {line}"));
        }
    }
    faults.into_iter().map(|fault| format!("{name}: {fault}")).collect()
}

#[test]
fn the_docs_show_what_memlens_prints() {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let pages = docs.map(|name| format!("docs/{}", name.display())).filter(|name| name.ends_with(".md"));
    let pages: Vec<_> = pages.chain(["README.md".into()]).collect();
    assert!(pages.len() > 20);
    let faults: Vec<_> = pages.par_iter().flat_map(|name| faults_of_page(name)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Runs samples that show no output, with a waiting process for those that need an id.
fn assert_all_succeed<'s>(samples: impl Iterator<Item = &'s str>) {
    let mut waiting = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let id = Regex::new(r"(--pid|--thread) \d+").unwrap();
    let mut reader = Reader::new();
    let mut run = |sample| reader.run(&id.replace_all(sample, format!("$1 {}", waiting.id())), "").err();
    let outcomes: Vec<_> = samples.map(&mut run).collect();
    waiting.wait().unwrap();
    assert!(!outcomes.is_empty());
    let faults: String = outcomes.into_iter().flatten().collect();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn the_examples_in_the_help_work() {
    let scratch = Scratch::new();
    commands(&scratch).into_par_iter().chain([String::new()]).for_each(|command| {
        let help = scratch.text(&Vec::from_iter(command.split_terminator(' ').chain(["--help"])));
        assert_all_succeed(help.split_once("Examples:\n").unwrap().1.lines().map(str::trim));
    });
}

#[test]
fn the_counterparts_of_other_tools_commands_work() {
    let page = fs::read_to_string(repository("docs/from-other-tools.md")).unwrap();
    let quoted = page.split('`').skip(1).step_by(2);
    assert_all_succeed(
        quoted.filter(|text| text.starts_with("memlens ") || text.starts_with("cargo memlens ")),
    );
}
