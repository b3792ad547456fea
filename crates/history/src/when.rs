//! The moment that a step's number, a line, a function or `end` stands for.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::str::FromStr;

use foldhash::HashMap;
use memlens_analysis::names::Pattern;
use memlens_analysis::running::{File, Routine, is_declared_by};
use memlens_model::{Address, RunAddress, Variable};

use crate::{Error, Run};

/// A moment, as people name it. Arrivals count from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum When {
    /// Before the last step, or at the fault.
    #[default]
    End,
    /// Before a step.
    Step(u64),
    /// An arrival at a line of a file, before the line runs.
    Line(String, u32, u64),
    /// A call of a function, once it has stored its arguments.
    Function(String, u64),
}

/// The moment that a [`When`] stands for.
#[derive(Clone, Copy, Debug)]
pub struct Resolved {
    /// Its number.
    pub moment: u64,
    /// The line that was taken for one that has no code.
    pub other_line: Option<u32>,
}

/// Why a [`When`] stands for no moment.
#[derive(Clone, Debug)]
pub enum Missed {
    /// The recording has only so many steps.
    Steps(u64),
    /// The recording starts only at this step.
    NotKept(u64),
    /// It was reached only so many times.
    Arrivals(u64),
    /// No code of the file ran, but some of these did.
    File(Vec<String>),
    /// No function of the name ran, but these did, whose names are like it.
    Function(Vec<String>),
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let counted = text.rsplit_once('#').and_then(|(place, count)| Some((place, count.parse().ok()?)));
        let (place, arrival) = counted.unwrap_or((text, 1));
        Ok(match place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))) {
            _ if arrival == 0 => return Err("arrivals are counted from 1"),
            _ if place.is_empty() => return Err("give a step, FILE:LINE, a function, or end"),
            _ if text == "end" => Self::End,
            _ if let Ok(step) = text.replace(',', "").parse() => Self::Step(step),
            Some((file, line)) => Self::Line(file.trim_start_matches("./").into(), line, arrival),
            None => Self::Function(place.into(), arrival),
        })
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::End => f.write_str("end"),
            Self::Step(step) => write!(f, "step {step}"),
            Self::Line(file, line, _) => write!(f, "{file}:{line}"),
            Self::Function(name, _) => f.write_str(name),
        }
    }
}

impl<'a> Run<'_, 'a> {
    /// The moment that a [`When`] stands for.
    pub fn resolve(&self, when: &When) -> Result<Result<Resolved, Missed>, Error> {
        let exactly = |moment| Resolved { moment, other_line: None };
        Ok(match when {
            When::End => Ok(exactly(self.recording.end())),
            When::Step(step) if *step > self.recording.steps() => Err(Missed::Steps(self.recording.steps())),
            When::Step(step) if *step < self.recording.first() => {
                Err(Missed::NotKept(self.recording.first()))
            }
            When::Step(step) => Ok(exactly(*step)),
            When::Line(file, line, arrival) => self.line(file, *line, *arrival)?,
            When::Function(name, arrival) => self.function(name, *arrival)?.map(exactly),
        })
    }

    /// The first moment at which a local variable of some name is in scope and declared.
    pub fn first_in_scope(&self, name: &str) -> Result<Option<u64>, Error> {
        let found = self.arrival(1, |file, routine| {
            let Some((function, body)) =
                file.inside(routine).map(|(function, _)| function).zip(file.body(routine))
            else {
                return Vec::new();
            };
            let namesakes: Vec<_> =
                body.variables.iter().filter(|variable| variable.name.as_deref() == Some(name)).collect();
            let has_it = |address: &Address| {
                let line = routine.line(*address);
                let is_declared = |variable: &&&Variable| {
                    is_declared_by(line.as_ref(), variable.declared.as_ref(), variable.parameter)
                };
                *address >= routine.after_prologue()
                    && namesakes.iter().filter(is_declared).any(|variable| {
                        body.scope(variable.scope).contains(*address) && variable.has_begun(*address)
                    })
            };
            function
                .flow
                .instructions()
                .iter()
                .map(|each| each.address)
                .filter(|_| !namesakes.is_empty())
                .filter(has_it)
                .collect()
        })?;
        Ok(found.ok())
    }

    /// The step of an arrival at any of the instructions that `choose` picks in the functions that ran.
    fn arrival(
        &self,
        count: u64,
        choose: impl Fn(&File<'a>, &Routine<'a>) -> Vec<Address>,
    ) -> Result<Result<u64, u64>, Error> {
        let chosen = RefCell::new(HashMap::default());
        self.recording.arrival(count, |pc| {
            let Some((file, routine)) = self.file_at(pc).and_then(|file| Some((file, file.routine(pc)?)))
            else {
                return false;
            };
            let mut chosen = chosen.borrow_mut();
            let own = chosen
                .entry(file.module.at_run_time(routine.listed.code.start))
                .or_insert_with(|| choose(file, routine));
            own.contains(&file.module.at_link_time(pc))
        })
    }

    fn line(&self, name: &str, line: u32, count: u64) -> Result<Result<Resolved, Missed>, Error> {
        let is_named = |path: &str| Path::new(path).ends_with(name);
        let (files, next) = (RefCell::new(BTreeSet::new()), RefCell::new(None::<u32>));
        let found = self.arrival(count, |file, routine| {
            let rows = routine.heading.ranges.iter().flat_map(|range| routine.rows(range));
            let paths = rows.filter(|row| row.line != 0).filter_map(|row| {
                Some((&routine.lines.as_ref()?.files.get(row.file as usize)?.path, row.line))
            });
            let mut paths: Vec<_> = paths.collect();
            paths.sort_unstable_by_key(|(path, line)| (path.as_ptr(), *line));
            let runs = paths.chunk_by(|a, b| a.0.as_ptr() == b.0.as_ptr());
            let lines: Vec<_> = runs
                .inspect(|run| _ = files.borrow_mut().insert(run[0].0.clone()))
                .filter(|run| is_named(run[0].0))
                .flatten()
                .map(|(_, line)| *line)
                .collect();
            let nearest = lines
                .iter()
                .copied()
                .filter(|each| *each >= line)
                .min()
                .filter(|_| lines.iter().any(|each| *each <= line));
            let best = nearest.into_iter().chain(*next.borrow()).min();
            next.replace(best);
            match file.inside(routine).filter(|_| nearest == Some(line)).zip(routine.lines.as_ref()) {
                Some(((function, _), lines)) => function.arrivals(lines, &is_named, line),
                None => Vec::new(),
            }
        })?;
        let (files, next) = (files.into_inner(), next.into_inner());
        Ok(match (found, next) {
            (Ok(moment), _) => Ok(Resolved { moment, other_line: None }),
            (Err(0), Some(next)) if next > line => {
                self.line(name, next, count)?.map(|found| Resolved { other_line: Some(next), ..found })
            }
            (Err(0), _) if !files.iter().any(|path| is_named(path)) => {
                Err(Missed::File(files.iter().map(|path| path.to_string()).collect()))
            }
            (Err(arrivals), _) => Err(Missed::Arrivals(arrivals)),
        })
    }

    fn function(&self, name: &str, count: u64) -> Result<Result<u64, Missed>, Error> {
        let (pattern, names) = (Pattern::new(name), RefCell::new(Vec::new()));
        let own = self.arrival(count, |_, routine| {
            names.borrow_mut().push(routine.heading.name.to_string());
            let is_named = pattern.rank(&routine.heading.name).is_some()
                || routine.heading.symbol.as_deref() == Some(name);
            is_named.then_some(routine.listed.code.start).into_iter().collect()
        })?;
        let found = match own {
            Ok(entry) => Ok(self.after_prologue(entry)?),
            Err(0) => self.arrival(count, |file, routine| {
                let scopes = file.body(routine).into_iter().flat_map(|body| &body.scopes);
                let is_named =
                    |callee| file.inlined_name(callee).is_some_and(|name| pattern.rank(&name).is_some());
                let inlined =
                    scopes.filter(|scope| scope.inlined.as_ref().is_some_and(|call| is_named(call.callee)));
                inlined
                    .filter_map(|scope| scope.ranges.iter().find(|range| !range.is_empty()))
                    .map(|range| range.start)
                    .collect()
            })?,
            missed => missed,
        };
        Ok(found.map_err(|arrivals| match arrivals {
            0 => Missed::Function(pattern.suggestions(names.borrow().iter().map(String::as_str))),
            _ => Missed::Arrivals(arrivals),
        }))
    }

    /// The first step of the body of the call that starts at a step. Optimised code has no prologue to speak of.
    fn after_prologue(&self, entry: u64) -> Result<u64, Error> {
        let first = self.recording.arrivals(entry, |_| true, |arrival| ControlFlow::Break(arrival.pc))?;
        let body = |pc: RunAddress| {
            self.instruction(pc).filter(|instruction| instruction.is_unoptimised)?;
            let file = self.file_at(pc)?;
            Some(file.module.at_run_time(file.routine(pc)?.after_prologue()))
        };
        let Some(body) = first.and_then(body) else { return Ok(entry) };
        Ok(self
            .recording
            .arrivals(entry, |pc| pc == body, |arrival| ControlFlow::Break(arrival.step))?
            .unwrap_or(entry))
    }
}
