//! The instructions at which a function arrives at a line.

use memlens_isa::{Control, Destination};
use memlens_model::{Address, LineRow, LineTable};

use super::Analysed;

impl Analysed<'_, '_> {
    /// Where a line starts to run, each time that it does: a loop's line has its first entry and its way back.
    ///
    /// A statement that spans lines comes back to its first without a branch between, which is no new arrival.
    pub fn arrivals(&self, lines: &LineTable, is_file: &dyn Fn(&str) -> bool, line: u32) -> Vec<Address> {
        let is_wanted = |row: &LineRow| {
            row.line == line && lines.files.get(row.file as usize).is_some_and(|file| is_file(&file.path))
        };
        let all = self.flow.instructions();
        let destination = |control| match control {
            Control::Branch(_, to) | Control::Jump(Destination::Direct(to)) => Some(to),
            _ => None,
        };
        let is_straight = |from: Address, to: Address| {
            let mut between = all.iter().filter(|each| (from..to).contains(&each.address));
            between.all(|each| matches!(each.control, Control::Next | Control::Call(_)))
                && !all
                    .iter()
                    .filter_map(|each| destination(each.control))
                    .any(|target| from < target && target <= to)
        };
        let mut found = Vec::new();
        for range in &self.heading.ranges {
            let rows: Vec<_> = lines.rows_of(range).iter().filter(|row| row.line != 0).collect();
            let runs: Vec<_> = rows.chunk_by(|a, b| is_wanted(a) == is_wanted(b)).collect();
            let mut left = None;
            for (place, run) in runs.iter().enumerate().filter(|(_, run)| is_wanted(run[0])) {
                let Some(start) =
                    run.iter().find(|row| row.is_statement).map(|row| row.address.max(range.start))
                else {
                    continue;
                };
                let end = runs.get(place + 1).map_or(range.end, |next| next[0].address);
                // gcc enters a `while` by a jump to its test, which is of the same line.
                let only =
                    self.flow.instruction_at(start).map(|index| all[index]).filter(|only| only.end() == end);
                let is_test = |to: Address| {
                    to > start && runs.iter().any(|run| is_wanted(run[0]) && run[0].address == to)
                };
                let only_jumps = only.is_some_and(
                    |only| matches!(only.control, Control::Jump(Destination::Direct(to)) if is_test(to)),
                );
                if !only_jumps && !left.is_some_and(|left| is_straight(left, start)) {
                    found.push(start);
                }
                left = all
                    .iter()
                    .rfind(|each| (start..end).contains(&each.address))
                    .map(|last| last.address)
                    .or(Some(start));
            }
        }
        found
    }
}
