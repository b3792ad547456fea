//! The rules about types.

use std::ops::{Range, RangeInclusive};

use memlens_analysis::catalog::{self, Meaning, map_types};
use memlens_analysis::names::{Pattern, tuple_index};
use memlens_analysis::ownership::Owners;
use memlens_model::{DebugInfo, TypeEntry};
use memlens_report::check::Verdict;
use memlens_report::layout::{Body, Builder, Detail, Field, Named, TypeReport};
use toml::Spanned;

use super::{Judge, Measure};
use crate::compile;
use crate::config::{Fields, TypeRule};

const USUAL_CACHE_LINE: u64 = 64;

/// The reports of some types, with `depth` levels of their members opened.
pub(super) fn reports(
    debug: &dyn DebugInfo,
    entries: &[TypeEntry],
    depth: usize,
    owners: &Owners,
) -> Vec<TypeReport> {
    let detail = Detail { depth, inherited: true };
    map_types(debug, entries, |types, entry| {
        Some(Builder::new(types, entry.id, detail).build(Named::Type, owners))
    })
}

impl Judge<'_, '_> {
    pub(super) fn types(&mut self, debug: Option<&dyn DebugInfo>) -> anyhow::Result<()> {
        let (config, rules) = (self.config, &self.config.check.types);
        let Some(first) = rules.keys().next() else { return Ok(()) };
        let lacking = || {
            config
                .error(first.span(), &format!("{} has no debug info; compile it with -g", self.program.name))
        };
        let debug = debug.ok_or_else(lacking)?;
        let patterns: Vec<_> = rules.keys().map(|name| Pattern::new(name.get_ref())).collect();
        for ((name, rule), meaning) in
            rules.iter().zip(catalog::find(debug, &patterns, compile::is_generated))
        {
            let entries = match meaning {
                Meaning::Types(entries) => entries,
                Meaning::Variables(_) => return Err(config.no_match("type", name, [])),
                Meaning::Nothing(all) => {
                    return Err(config.no_match("type", name, all.iter().map(String::as_str)));
                }
            };
            let groups = rule.same_cache_line.iter().chain(&rule.separate_cache_lines);
            let paths = rule.offsets.keys().chain(groups.flat_map(Spanned::get_ref));
            let depth = paths.map(|path| path.get_ref().matches('.').count()).max().unwrap_or(0);
            let mut reports = reports(debug, &entries, depth, &Owners::default());
            reports.retain(|report| report.size.is_some());
            reports.dedup_by(|a, b| (&a.name, a.size, &a.body) == (&b.name, b.size, &b.body));
            let before = self.findings.len();
            reports.iter().try_for_each(|report| self.one_type(report, rule))?;
            if self.findings.len() == before {
                let why =
                    if reports.is_empty() { "is defined nowhere in the debug info" } else { "has no budget" };
                return Err(config.error(name.span(), &format!("`{}` {why}", name.get_ref())));
            }
        }
        Ok(())
    }

    fn one_type(&mut self, report: &TypeReport, rule: &TypeRule) -> anyhow::Result<()> {
        let (name, size) = (&report.name, report.size.unwrap_or(0));
        if let Some(limit) = &rule.size {
            self.exactly(
                measure(report, "type-size", format!("{name} takes"), size),
                limit.get_ref().0,
                limit.span(),
            );
        }
        if let Some(limit) = &rule.max_size {
            self.at_most(
                measure(report, "type-size", format!("{name} takes"), size),
                limit.get_ref().0,
                limit.span(),
            );
        }
        if let Some(limit) = &rule.max_padding {
            let padding =
                measure(report, "type-padding", format!("the padding of {name} takes"), padding(report));
            self.at_most(padding, limit.get_ref().0, limit.span());
        }
        for (path, offset) in &rule.offsets {
            let (words, field) =
                (format!("{name}.{} starts after", path.get_ref()), self.field(report, path)?);
            self.exactly(measure(report, "field-offset", words, field.bit_offset / 8), offset.0, path.span());
        }
        for (group, together) in [(&rule.same_cache_line, true), (&rule.separate_cache_lines, false)] {
            group.iter().try_for_each(|fields| self.cache_lines(report, fields, together))?;
        }
        Ok(())
    }

    fn exactly(&mut self, measure: Measure, due: u64, span: Range<usize>) {
        let bytes = memlens_report::text::count(measure.value, "byte");
        let (verdict, ending) = match measure.value == due {
            true => (Verdict::Pass, bytes),
            false => (Verdict::Fail, format!("{bytes}, not {}", memlens_report::text::grouped(due))),
        };
        self.add(measure, Some(due), (verdict, &ending), span);
    }

    /// Lines count from the start of the type.
    fn cache_lines(&mut self, report: &TypeReport, paths: &Fields, together: bool) -> anyhow::Result<()> {
        if paths.get_ref().len() < if together { 1 } else { 2 } {
            return Err(self.config.error(paths.span(), "this list has too few fields to compare"));
        }
        let line_bits = self.config.check.cache_line.map_or(USUAL_CACHE_LINE, u64::from).saturating_mul(8);
        let (mut spans, mut places, mut is_known) = (Vec::<RangeInclusive<u64>>::new(), Vec::new(), true);
        for path in paths.get_ref() {
            let field = self.field(report, path)?;
            is_known &= field.bit_size.is_some();
            let last_bit = field.bit_offset.saturating_add(field.bit_size.unwrap_or(0).saturating_sub(1));
            let (first, last) = (field.bit_offset / line_bits, last_bit / line_bits);
            let lines =
                if first == last { format!("line {first}") } else { format!("lines {first} to {last}") };
            places.push(format!("{} is on {lines}", path.get_ref()));
            spans.push(first..=last);
        }
        spans.sort_by_key(|span| *span.start());
        let (rule, wanted, holds) = match together {
            true => (
                "same-cache-line",
                "share one cache line",
                spans.iter().all(|span| span.end() == spans[0].start()),
            ),
            false => (
                "separate-cache-lines",
                "share no cache line",
                spans.windows(2).all(|pair| pair[0].end() < pair[1].start()),
            ),
        };
        let (verdict, mood) = match (holds, is_known) {
            (false, _) => (Verdict::Fail, "must "),
            (true, false) => (Verdict::Unknown, "of unknown size must "),
            (true, true) => (Verdict::Pass, ""),
        };
        let words = format!("fields of {} {mood}{wanted}:", report.name);
        self.add(measure(report, rule, words, 0), None, (verdict, &places.join(", ")), paths.span());
        Ok(())
    }

    /// The field at a path such as `header.length`.
    fn field<'r>(&self, report: &'r TypeReport, path: &Spanned<String>) -> anyhow::Result<&'r Field> {
        let (mut found, mut body) = (None, Some(&report.body));
        for step in path.get_ref().split('.') {
            let fields = body.map(visible_fields).unwrap_or_default();
            let name = |field: &&'r Field| field.name.as_deref().map(tuple_index);
            let lacking = || {
                self.config.no_match(
                    &format!("field of {}", report.name),
                    path,
                    fields.iter().filter_map(name),
                )
            };
            let field = *fields.iter().find(|field| name(field) == Some(step)).ok_or_else(lacking)?;
            (found, body) = (Some(field), field.body.as_deref());
        }
        Ok(found.expect("a split has at least one part"))
    }
}

/// Padding in whole bytes, so that a budget of none allows no spare bit.
pub(super) fn padding(report: &TypeReport) -> u64 {
    report.padding_bits.div_ceil(8)
}

fn measure(report: &TypeReport, rule: &'static str, words: String, value: u64) -> Measure {
    Measure { declared: report.declared.clone(), ..Measure::new(rule, &report.name, words, value) }
}

/// The fields that can be named directly: its own, then those of its anonymous members and its bases.
fn visible_fields(body: &Body) -> Vec<&Field> {
    let anonymous = body.fields.iter().filter(|field| field.name.is_none()).map(|field| &field.body);
    let inner = anonymous.chain(body.bases.iter().map(|base| &base.body)).flatten();
    body.fields.iter().chain(inner.flat_map(|body| visible_fields(body))).collect()
}
