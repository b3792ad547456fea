//! Ten times as much of one thing may cost twelve times the time and the memory. `grow` prepares the inputs.

use crate::measure::{Turns, compare};
use crate::{Table, is_wanted};

const GOAL: f64 = 12.0;
const TURNS: Turns = Turns { count: 3..9, seconds: 0.3, warms: false };

/// A heading, and a command in which `FILE` stands for the input.
type Column = (&'static str, &'static str);

const WHOLE: &[Column] = &[
    ("overview", "memlens FILE"),
    ("diff", "memlens diff FILE FILE.new --all"),
    ("JSON", "memlens diff FILE FILE.new --json"),
    ("page", "memlens diff FILE FILE.new -o page.html"),
    ("check", "memlens check FILE --config ../budgets.toml"),
    ("view", "memlens view FILE -o page.html --max-size 500M"),
];

const TYPES: &[Column] = &[
    ("layout", "memlens layout FILE --all"),
    ("JSON", "memlens layout FILE --all --json"),
    ("library", "census FILE types"),
    ("reorder", "memlens layout FILE --all --reorder"),
];

const STATICS: &[Column] = &[
    ("map", "memlens map FILE --all"),
    ("JSON", "memlens map FILE --all --json"),
    ("library", "census FILE statics"),
];

const CODE: &[Column] = &[
    ("frame", "memlens frame FILE --all"),
    ("JSON", "memlens frame FILE --all --json"),
    ("library", "census FILE frames"),
    ("asm", "memlens asm FILE --all"),
    ("JSON", "memlens asm FILE --all --json"),
    ("explain", "memlens asm FILE --all --explain"),
    ("uses", "memlens uses FILE item"),
    ("stack", "memlens stack FILE"),
    ("JSON", "memlens stack FILE --json"),
];

const RECORDING: &[Column] = &[
    ("run", "memlens run ./FILE -o again.mlrec"),
    ("show", "memlens show FILE.mlrec"),
    ("JSON", "memlens show FILE.mlrec --json"),
    ("view", "memlens view FILE.mlrec -o page.html"),
];

const HEAP: &[Column] = &[
    ("history", "memlens history FILE.mlrec items"),
    ("show --all", "memlens show FILE.mlrec --all"),
    ("core", "memlens show FILE.core --program FILE"),
    ("JSON", "memlens show FILE.core --program FILE --json"),
    ("view", "memlens view FILE.core --program FILE -o page.html"),
];

const STEPS: &[Column] = &[
    ("history", "memlens history FILE.mlrec values"),
    ("JSON", "memlens history FILE.mlrec values[500] --json"),
];

/// The dimensions that matter to some commands, parted by spaces.
const TABLES: &[(&str, &[Column])] = &[
    ("units types namesakes members enumerators", TYPES),
    ("units statics", STATICS),
    ("units members statics functions depth blocks blocks-O1 cases locals scopes sharers", CODE),
    (
        "units types namesakes members enumerators statics functions depth blocks blocks-O1 cases locals scopes sharers",
        WHOLE,
    ),
    ("heap steps", RECORDING),
    ("heap", HEAP),
    ("steps", STEPS),
];

/// Prints the tables, and returns the commands that miss the goal.
pub fn print() -> Vec<String> {
    let mut missed = Vec::new();
    for (dimensions, columns) in TABLES {
        let mut table =
            Table::new(["Ten times the"].into_iter().chain(columns.iter().map(|column| column.0)));
        for dimension in dimensions.split(' ').filter(|name| is_wanted(&format!("slope-{name}"))) {
            let mut cells = vec![format!("`slope-{dimension}`")];
            crate::within("slopes", || {
                cells.extend(columns.iter().map(|(_, command)| cell(dimension, command, &mut missed)));
            });
            table.print(&cells);
        }
    }
    missed
}

/// The larger input's time, and its time and memory as multiples of the smaller one's.
fn cell(dimension: &str, command: &str, missed: &mut Vec<String>) -> String {
    let [small, large] = [1, 10].map(|times| command.replace("FILE", &format!("{dimension}-{times}")));
    match compare([&small, &large], TURNS) {
        Ok([less, more]) => {
            let (time, memory) = (more.seconds / less.seconds, more.megabytes / less.megabytes);
            let holds = time <= GOAL && memory <= GOAL;
            missed.extend((!holds).then(|| format!("`{large}`")));
            format!(
                "{:.2} s: {time:.1}x, {memory:.1}x{}",
                more.seconds,
                if holds { "" } else { ", **missed**" }
            )
        }
        Err(error) => {
            missed.push(error);
            "failed".into()
        }
    }
}
