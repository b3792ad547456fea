//! What the commands about types share: from what the user asked for to entries of the debug info.

use anyhow::bail;
use foldhash::HashMap;
use memlens_analysis::catalog::{self, Meaning, map_types};
use memlens_analysis::names::Pattern;
use memlens_analysis::ownership::{Owners, root_of};
use memlens_analysis::{Types, demangle};
use memlens_model::{Crate, DebugInfo, Language, Name, TypeEntry, TypeKind, TypeQuery};
use memlens_report::layout::{Builder, Detail, Named, TypeReport, UNDEFINED_TYPE};

use crate::commands::{Outcome, no_match};
use crate::compile::{self, Compiled};
use crate::complain;
use crate::input::Program;

/// Types and variables, in groups that each answer one NAME.
pub struct Selection {
    groups: Vec<(Named, Vec<TypeEntry>)>,
    alignments: HashMap<String, u64>,
    own_crates: Vec<Crate>,
}

impl Selection {
    pub fn of(named: Named, entries: Vec<TypeEntry>) -> Self {
        Self { groups: vec![(named, entries)], alignments: HashMap::default(), own_crates: Vec::new() }
    }

    /// Builds the reports in parallel. `choose` sees each type with a way to build its report.
    pub fn reports(
        &self,
        debug: &dyn DebugInfo,
        detail: Detail,
        choose: impl Fn(&Types<'_>, TypeEntry, &dyn Fn() -> TypeReport) -> Option<TypeReport> + Sync,
    ) -> Vec<TypeReport> {
        let entries = self.groups.iter().flat_map(|(_, entries)| entries);
        let owners = Owners::new(debug, entries.map(|entry| entry.language)).with_own(&self.own_crates);
        let mut groups = self.groups.iter().map(|(named, entries)| {
            let mut reports = map_types(debug, entries, |types, entry| {
                choose(types, entry, &|| Builder::new(types, entry.id, detail).build(*named, &owners))
            });
            reports.sort_by_cached_key(|report| report.owner);
            reports
        });
        let mut all = groups.next().unwrap_or_default();
        all.extend(groups.flatten());
        for report in &mut all {
            // The objects that rustc made just now have names that mean nothing to the user.
            report.member.take_if(|_| !self.own_crates.is_empty());
            if let Some(&align) = self.alignments.get(&report.name) {
                report.state_alignment(align);
            }
        }
        all
    }
}

/// Looks types up, and remembers whether a NAME had no match.
pub struct Search<'a> {
    program: &'a Program<'a>,
    debug: &'a dyn DebugInfo,
    pub outcome: Outcome,
}

impl<'a> Search<'a> {
    pub fn new(program: &'a Program<'a>, debug: &'a dyn DebugInfo) -> Self {
        Self { program, debug, outcome: Outcome::Fine }
    }

    /// What the names mean. With none: every type, or unless `all`, what a source itself declares.
    pub fn select(&mut self, names: &[String], all: bool) -> Selection {
        let groups = match &self.program.compiled {
            _ if !names.is_empty() => self.named(names),
            Some(compiled) if !all => self.declared_by(compiled),
            Some(_) => vec![(Named::Type, self.filtered(TypeQuery::Definitions, |_, _| true))],
            None => vec![(Named::Type, self.debug.types(TypeQuery::Definitions))],
        };
        Selection {
            groups,
            alignments: self.stated_alignments(),
            own_crates: self.program.own_crates().to_vec(),
        }
    }

    fn named(&mut self, names: &[String]) -> Vec<(Named, Vec<TypeEntry>)> {
        let patterns: Vec<Pattern> = names.iter().map(|name| pattern(name)).collect();
        let mut selection = Vec::new();
        for ((name, pattern), meaning) in
            names.iter().zip(&patterns).zip(catalog::find(self.debug, &patterns, compile::is_generated))
        {
            // What the compiler made of an expression is exact, but `node*` is likelier a glob than a pointer.
            let is_glob = pattern.is_glob()
                && !name.contains([' ', '<', '('])
                && !matches!(meaning, Meaning::Nothing(_));
            match (self.probed(name).filter(|_| !is_glob), meaning) {
                (Some(entry), _) => selection.push((Named::Type, vec![entry])),
                (_, Meaning::Types(entries)) => selection.push((Named::Type, entries)),
                (_, Meaning::Variables(entries)) => selection.push((Named::Variable, entries)),
                (_, Meaning::Nothing(all)) => {
                    let names = all.iter().map(String::as_str);
                    self.outcome = self
                        .only_declared(pattern)
                        .unwrap_or_else(|| no_match("type", pattern, &self.program.name, names));
                    if self.program.compiled.as_ref().is_some_and(|compiled| compiled.is_project)
                        && !name.contains("::")
                    {
                        complain(
                            "a type that nothing uses may need its path, as in `module::Name`, and -p for its package",
                        );
                    }
                }
            }
        }
        selection
    }

    /// The type that the compiler was asked to describe for an expression.
    fn probed(&self, expression: &str) -> Option<TypeEntry> {
        let (_, variable) =
            self.program.compiled.as_ref()?.probes.iter().find(|(probed, _)| probed == expression)?;
        let entry = *self.debug.types(TypeQuery::OfVariables(&[variable])).first()?;
        let TypeKind::Pointer { target, .. } = Types::new(self.debug).peel(entry.id).1.kind else {
            return None;
        };
        Some(TypeEntry { id: target, ..entry })
    }

    /// The alignments that the compiler was asked for, by the names of their records.
    fn stated_alignments(&self) -> HashMap<String, u64> {
        let asked = self.program.compiled.iter().flat_map(|compiled| &compiled.alignments);
        let records: HashMap<&str, &String> =
            asked.map(|(record, typedef)| (typedef.as_str(), record)).collect();
        if records.is_empty() {
            return HashMap::default();
        }
        let typedefs = self.debug.types(TypeQuery::Named(&records.keys().copied().collect::<Vec<_>>()));
        let measure = |types: &Types<'_>, entry: TypeEntry| {
            Some((records.get(&*types.name(entry.id)?)?.to_string(), types.size(entry.id)?))
        };
        map_types(self.debug, &typedefs, measure).into_iter().collect()
    }

    /// Says so if a NAME is that of a type which no unit defines.
    fn only_declared(&self, pattern: &Pattern) -> Option<Outcome> {
        let declared = self.debug.types(TypeQuery::Declared(&[pattern.stem()?]));
        let fits = |types: &Types<'_>, entry: TypeEntry| {
            pattern.rank(&types.name(entry.id)?).and(Some((entry.language, types.get(entry.id).kind)))
        };
        let advice = match map_types(self.debug, &declared, fits).first()? {
            (Language::Cpp, TypeKind::Declared(Some(_))) => format!(". {UNDEFINED_TYPE}"),
            _ => String::new(),
        };
        complain(&format!(
            "{} only declares `{}`, and does not say what it holds{advice}",
            self.program.name,
            pattern.text()
        ));
        Some(Outcome::Finding)
    }

    /// How every type that a NAME means is spelled.
    pub fn full_names(&mut self, name: &String) -> Vec<String> {
        let spell = |types: &Types<'_>, entry: TypeEntry| {
            let (id, ty) = types.peel(entry.id);
            let is_record = ty.named && matches!(ty.kind, TypeKind::Record(_) | TypeKind::Enum { .. });
            Some(types.spell(if is_record { id } else { entry.id }).to_string())
        };
        self.named(std::slice::from_ref(name))
            .iter()
            .flat_map(|(_, entries)| map_types(self.debug, entries, spell))
            .collect()
    }

    /// The types that a source declares; for a snippet, or if there are none, those of its variables too.
    fn declared_by(&self, compiled: &Compiled) -> Vec<(Named, Vec<TypeEntry>)> {
        let is_own = |types: &Types<'_>, entry: TypeEntry| match types.declared(entry.id) {
            Some(line) => compiled.is_own_file(&line.file),
            None => types
                .name(entry.id)
                .is_some_and(|name| compiled.crates.iter().any(|own| root_of(&name) == Some(&own.name))),
        };
        // A typedef in a class, or of a record, only repeats what is shown anyway.
        let is_new_alias = |types: &Types<'_>, entry: TypeEntry| {
            matches!(types.get(entry.id).kind, TypeKind::Alias(_))
                && types.size(entry.id).is_some()
                && types.name(entry.id).is_some_and(|name| !name.contains("::"))
        };
        let mut own = self.filtered(TypeQuery::Definitions, is_own);
        own.extend(self.filtered(TypeQuery::Everything, |types, entry| {
            is_new_alias(types, entry) && is_own(types, entry)
        }));
        let is_shown = |types: &Types<'_>, entry: TypeEntry| {
            own.iter().any(|own| types.peel(own.id).0 == types.peel(entry.id).0)
        };
        let variables = (compiled.snippet.is_some() || own.is_empty()).then(|| {
            self.filtered(TypeQuery::OfAllVariables, |types, entry| {
                // g++ files the function that runs constructors under the user's lines.
                let is_start_up =
                    |name: Name<'_>| name.starts_with("__static_initialization_and_destruction");
                is_own(types, entry)
                    && !is_shown(types, entry)
                    && !types.name(entry.id).is_some_and(is_start_up)
            })
        });
        vec![(Named::Type, own), (Named::Variable, variables.unwrap_or_default())]
    }

    /// The entries that pass a test, without the ones that memlens generated.
    fn filtered(
        &self,
        query: TypeQuery<'_>,
        test: impl Fn(&Types<'_>, TypeEntry) -> bool + Sync,
    ) -> Vec<TypeEntry> {
        map_types(self.debug, &self.debug.types(query), |types, entry| {
            let is_generated = || types.name(entry.id).is_none_or(|name| compile::is_generated(&name));
            (test(types, entry) && !is_generated()).then_some(entry)
        })
    }
}

/// Refuses a binary whose debug info was made without types.
pub fn require_types(program: &Program<'_>, debug: &dyn DebugInfo) -> anyhow::Result<()> {
    if program.compiled.is_none()
        && debug.types(TypeQuery::Everything).is_empty()
        && debug.problems().is_empty()
    {
        bail!(
            "{}: its debug info has lines but no types; compile with -g (with Cargo, `debug = true`)",
            program.name
        );
    }
    Ok(())
}

/// A mangled name stands for its function, or for the class whose vtable or type info it is.
fn pattern(name: &str) -> Pattern {
    let readable = if name.starts_with('_') { demangle(name) } else { name.into() };
    Pattern::new(readable.split_once(" for ").map_or(&readable, |(_, class)| class))
}
