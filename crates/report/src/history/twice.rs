//! The report of `memlens run --twice`: which addresses the linker fixed, and which move from run to run.

use memlens_history::{Error, Run};
use memlens_model::{RunAddress, SourceLine};

use super::homes::homes;
use crate::show::area_name;
use crate::text::{Column, Style, Table, Text};

/// How many things of each region are compared.
const MAX_PER_REGION: usize = 4;

/// The addresses of the same things in two runs.
#[derive(Debug)]
pub struct Twice {
    addresses: Vec<Row>,
    notes: Vec<String>,
}

#[derive(Debug)]
struct Row {
    region: &'static str,
    name: String,
    /// The address in the program's file, if it has one.
    linked: Option<String>,
    first: String,
    second: String,
    moves: bool,
}

/// Something's region and name, with its addresses at run time and from the linker.
type Placed = (&'static str, String, RunAddress, Option<u64>);

/// What a run placed, and whether its program was moved from the linker's addresses.
fn placed(run: &Run) -> Result<(Vec<Placed>, bool), Error> {
    let state = run.recording.moment(run.recording.end())?;
    let end = run.view(&state);
    let homes = homes(run, &end, &run.census()?);
    let some = homes.chunk_by(|a, b| a.area == b.area).flat_map(|homes| homes.iter().take(MAX_PER_REGION));
    let own = some.map(|home| (area_name(home.area), home.name.clone(), home.address, home.linked));
    let libraries = end
        .snapshot
        .modules
        .iter()
        .skip(1)
        .map(|module| (SourceLine::file_name_of(&module.path), module.range.start));
    let library = libraries
        .filter(|(name, _)| name.starts_with("libc."))
        .map(|(name, start)| ("mapping", name.to_owned(), start, None));
    Ok((own.chain(library).collect(), end.snapshot.modules.first().is_some_and(|program| program.bias != 0)))
}

impl Twice {
    /// Compares two recordings of one program.
    pub fn new(first: &Run, second: &Run) -> Result<Self, Error> {
        let ((mut ones, position_independent), (mut others, _)) = (placed(first)?, placed(second)?);
        ones.sort_by_key(|(.., address, _)| *address);
        let row = |(region, name, first, linked): Placed| {
            let (.., second, _) =
                others.remove(others.iter().position(|other| (other.0, &other.1) == (region, &name))?);
            let linked = linked.map(|linked| format!("{linked:#x}"));
            Some(Row {
                region,
                name,
                linked,
                first: first.to_string(),
                second: second.to_string(),
                moves: first != second,
            })
        };
        let addresses: Vec<_> = ones.into_iter().filter_map(row).collect();
        let program = match position_independent {
            true => {
                "The program is position-independent: the linker fixed only the distances between its functions and statics, and the loader adds one base to them all."
            }
            false => {
                "The program is not position-independent: the linker fixed the addresses of its functions and statics."
            }
        };
        let rest = match addresses.iter().any(|row| row.moves) {
            true => "The stack, the heap, thread-locals and mappings are placed at run time, at random.",
            false => {
                "Nothing moved: address randomisation is off here (kernel.randomize_va_space, or a debugger's setting)."
            }
        };
        Ok(Self { addresses, notes: vec![program.into(), rest.into()] })
    }

    /// Writes it for people.
    pub fn write(&self, text: &mut Text) {
        let mut table = Table::new(&[
            Column::Left(8),
            Column::Left(36),
            Column::Right,
            Column::Right,
            Column::Right,
            Column::Left(0),
        ]);
        table.headings(&["", "", "linker", "first run", "second run"]);
        for row in &self.addresses {
            table
                .cell(Style::Title, row.region)
                .cell(Style::Plain, &row.name)
                .cell(Style::Note, row.linked.as_deref().unwrap_or_default());
            let verdict = match (row.moves, row.linked.as_ref() == Some(&row.first)) {
                (true, _) => "moves",
                (_, true) => "fixed by the linker",
                _ => "the same",
            };
            table
                .cell(Style::Note, &row.first)
                .cell(Style::Note, &row.second)
                .cell(if row.moves { Style::Plain } else { Style::Note }, verdict)
                .end_row();
        }
        table.write(text, 2);
        self.notes.iter().for_each(|note| _ = text.line(Style::Plain, note));
    }
}
