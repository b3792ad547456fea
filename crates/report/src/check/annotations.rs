//! Verdicts in the forms that code hosts show beside the source.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::{Check, Finding};
use crate::text::{Style, printable};
use crate::{Output, Place, Report};

/// A check as SARIF 2.1.0, with paths from a folder.
pub struct Sarif<'c>(pub &'c Check, pub &'c Path);

/// A check as GitHub Actions' workflow commands, with paths from a folder.
pub struct GitHub<'c>(pub &'c Check, pub &'c Path);

/// A place's file without `..`, from `root` if it is in there.
fn path(place: &Place, root: &Path) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(&*place.file).components().filter(|part| *part != Component::CurDir) {
        if part != Component::ParentDir || path.file_name().is_none() || !path.pop() {
            path.push(part);
        }
    }
    path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into_owned()
}

/// Text with `%` and each byte that `is_special` written as `%XX`.
fn percent_encoded(text: &str, is_special: impl Fn(char) -> bool) -> String {
    let encode = |letter: char| match letter == '%' || is_special(letter) {
        true => letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
        false => letter.to_string(),
    };
    text.chars().map(encode).collect()
}

impl Report for Sarif<'_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        self.write_json(out)
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        let Self(check, root) = self;
        let location = |place: &Place| {
            let is_special = |letter: char| !letter.is_ascii_alphanumeric() && !"/-._~".contains(letter);
            let path = percent_encoded(&path(place, root), is_special);
            let uri = if path.starts_with('/') { format!("file://{path}") } else { path };
            json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line.max(1)}}})
        };
        let result = |finding: &Finding| {
            // Square brackets make a link, and braces a placeholder.
            let escapes = [("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")];
            let text = escapes
                .iter()
                .fold(printable(&finding.message).into_owned(), |text, (from, to)| text.replace(from, to));
            json!({
                "ruleId": finding.rule,
                "level": "error",
                "message": {"text": text},
                "locations": [location(finding.place())],
                "relatedLocations": [location(&finding.stated)],
            })
        };
        let rules: BTreeSet<_> = check.results.iter().map(|finding| finding.rule).collect();
        let rules: Vec<_> = rules.into_iter().map(|id| json!({"id": id})).collect();
        let driver = json!({"name": "memlens", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
        let results: Vec<_> = check.problems().map(result).collect();
        out.foreign_json(
            &json!({"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}),
        )
    }
}

impl Report for GitHub<'_> {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        let Self(check, root) = self;
        out.text(|text| {
            for finding in check.problems() {
                let file = percent_encoded(&path(finding.place(), root), |letter| "\r\n:,".contains(letter));
                let message = percent_encoded(&printable(&finding.message), |_| false);
                let (line, rule) = (finding.place().line, finding.rule);
                text.line(
                    Style::Plain,
                    &format!("::error file={file},line={line},title=memlens {rule}::{message}"),
                );
            }
            text.line(Style::Plain, &check.summary());
        })
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        self.0.write_json(out)
    }
}
