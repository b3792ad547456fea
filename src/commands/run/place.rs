//! The places that a recording starts and stops at.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use memlens_analysis::functions::{Functions, Listed, Reader, Relation};
use memlens_analysis::names::Pattern;
use memlens_history::When;
use memlens_model::Address;

use crate::commands::did_you_mean;

/// A function or a line, and which arrival there is meant.
#[derive(Clone, Debug)]
pub struct Place {
    /// That of the function, or of the line's file.
    name: String,
    line: Option<u32>,
    /// From 1.
    pub arrival: u64,
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const NO_PLACE: &str = "give a function or FILE:LINE; --max-steps bounds the steps";
        match text.parse()? {
            When::Line(file, line, arrival) => Ok(Self { name: file, line: Some(line), arrival }),
            When::Function(name, arrival) if name.parse::<u64>().is_err() => {
                Ok(Self { name, line: None, arrival })
            }
            // A run's end is no place, so this can only be a function.
            When::End => Ok(Self { name: text.into(), line: None, arrival: 1 }),
            When::Step(_) | When::Function(..) => Err(NO_PLACE),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        if self.arrival == 1 { Ok(()) } else { write!(f, "#{}", self.arrival) }
    }
}

impl Place {
    /// The instructions of the `own` functions that count as an arrival there.
    pub fn find(&self, functions: &Functions, own: &[&Listed]) -> Result<Vec<Address>, String> {
        let Some(line) = self.line else { return self.find_function(functions, own) };
        let is_file = |path: &str| Path::new(path).ends_with(&self.name);
        let found = functions.collect(own, |reader: &Reader, function| {
            let lines = reader.lines(function)?;
            let ranges = reader.heading(function).ranges;
            // Analysing a function costs far more than a look at its rows.
            ranges.iter().flat_map(|range| lines.rows_of(range)).find(|row| row.line == line)?;
            Some(reader.analyse(function)?.arrivals(&lines, &is_file, line))
        });
        let found = found.concat();
        if found.is_empty() {
            Err(format!("the executable has no code of its own for {}:{line}", self.name))
        } else {
            Ok(found)
        }
    }

    fn find_function(&self, functions: &Functions, own: &[&Listed]) -> Result<Vec<Address>, String> {
        let pattern = Pattern::new(&self.name);
        let matches = functions.matching(&pattern);
        if matches.iter().any(|each| matches!(each.relation, Relation::Inlined(_))) {
            return Err(format!("{} was inlined; give one of its lines as FILE:LINE", self.name));
        }
        // Rust's `main` is called by a symbol of that very name, which is not the user's.
        let in_crate = functions.matching(&Pattern::new(&format!("*::{}", self.name)));
        for matches in [matches, in_crate] {
            let starts = matches.iter().map(|each| each.function.code.start);
            let found: Vec<_> =
                starts.filter(|start| own.iter().any(|own| own.code.start == *start)).collect();
            if !found.is_empty() {
                return Ok(found);
            }
        }
        let names = functions.collect(own, |reader: &Reader, function| Some(reader.heading(function).name));
        let advice = did_you_mean(&pattern, names.iter().map(|name| &**name));
        Err(format!("none of the executable's own functions matches `{}`{advice}", self.name))
    }
}
