//! Every command in every form, on real programs. A cell ends with its time for each unit of work, so that a slow
//! corner stands out in its row or its column. `gather` prepares the inputs.

use crate::measure::{Turns, compare};
use crate::sizes::{code_megabytes, debug_megabytes, file_megabytes};
use crate::{Table, is_wanted};

const TURNS: Turns = Turns { count: 1..5, seconds: 0.3, warms: false };

/// A file, and what stands for `TYPE`, `FIELD` and `FUNCTION` in the commands.
struct Input {
    title: &'static str,
    file: &'static str,
    field: &'static str,
    function: &'static str,
}

const fn input(
    title: &'static str,
    file: &'static str,
    field: &'static str,
    function: &'static str,
) -> Input {
    Input { title, file, field, function }
}

const PROGRAMS: &[Input] = &[
    input("GSL, C", "gsl", "gsl_matrix.tda", "gsl_linalg_SV_decomp"),
    input("PETSc, C", "petsc", "_p_Mat.data", "MatMult"),
    input("ns-2, C++", "ns", "Packet.bits_", "Scheduler::schedule"),
    input("HotSpot, C++", "jvm", "JavaThread._thread_state", "Threads::create_vm"),
    input("pulldown-cmark, Rust", "pulldown-cmark", "FirstPass.text", "pulldown_cmark::main"),
    input("ripgrep, Rust", "rg", "HiArgs.threads", "rg::search"),
];

/// Here `field` is a query at the first call of `function`.
const RUNS: &[(Input, &str)] = &[
    (input("bzip2 at `-O2`, C", "bzip2", "s->numZ", "BZ2_compressBlock"), "-c text"),
    (input("An index of words, C++", "words", "place", "words.cc:25"), "text"),
    (input("ripgrep, Rust", "rg", "matched", "rg::search"), "-j1 freedom text"),
];

#[derive(Clone, Copy)]
enum Work {
    DebugInfo,
    Code,
    Recording,
    Core,
}

use Work::{Code, Core, DebugInfo, Recording};

const OF_PROGRAMS: &[(&str, &str, Work)] = &[
    ("overview", "memlens FILE", DebugInfo),
    ("overview-json", "memlens FILE --json", DebugInfo),
    ("layout", "memlens layout FILE --all", DebugInfo),
    ("layout-json", "memlens layout FILE --all --json", DebugInfo),
    ("layout-library", "census FILE types", DebugInfo),
    ("layout-one", "memlens layout FILE TYPE", DebugInfo),
    ("reorder", "memlens layout FILE --reorder", DebugInfo),
    ("reorder-json", "memlens layout FILE --reorder --json", DebugInfo),
    ("map", "memlens map FILE --all", DebugInfo),
    ("map-json", "memlens map FILE --all --json", DebugInfo),
    ("map-library", "census FILE statics", DebugInfo),
    ("frame-one", "memlens frame FILE FUNCTION", DebugInfo),
    ("asm-one", "memlens asm FILE FUNCTION", DebugInfo),
    ("diff", "memlens diff FILE FILE", DebugInfo),
    ("diff-json", "memlens diff FILE FILE --json", DebugInfo),
    ("diff-page", "memlens diff FILE FILE -o page.html", DebugInfo),
    ("check", "memlens check FILE --config ../budgets.toml", DebugInfo),
    ("check-json", "memlens check FILE --config ../budgets.toml --json", DebugInfo),
    ("frame", "memlens frame FILE --all", Code),
    ("frame-json", "memlens frame FILE --all --json", Code),
    ("frame-library", "census FILE frames", Code),
    ("asm", "memlens asm FILE --all", Code),
    ("asm-json", "memlens asm FILE --all --json", Code),
    ("explain", "memlens asm FILE --all --explain", Code),
    ("uses", "memlens uses FILE FIELD", Code),
    ("uses-json", "memlens uses FILE FIELD --json", Code),
    ("stack", "memlens stack FILE", Code),
    ("stack-json", "memlens stack FILE --json", Code),
    ("view", "memlens view FILE -o page.html", Code),
];

const OF_RUNS: &[(&str, &str, Work)] = &[
    ("run", "memlens run ./FILE -o again.mlrec -- ARGUMENTS", Recording),
    ("show", "memlens show FILE.mlrec", Recording),
    ("show-json", "memlens show FILE.mlrec --json", Recording),
    ("history", "memlens history FILE.mlrec FIELD --at FUNCTION", Recording),
    ("history-json", "memlens history FILE.mlrec FIELD --at FUNCTION --json", Recording),
    ("run-page", "memlens view FILE.mlrec -o page.html", Recording),
    ("core", "memlens show FILE.core --program FILE", Core),
    ("core-json", "memlens show FILE.core --program FILE --json", Core),
    ("core-page", "memlens view FILE.core --program FILE -o page.html", Core),
];

impl Work {
    fn unit(self) -> &'static str {
        match self {
            DebugInfo => "MB of debug info",
            Code => "MB of code",
            Recording => "MB of recording",
            Core => "MB of core",
        }
    }

    fn of(self, file: &str) -> f64 {
        let separate = format!("{file}.debug");
        match self {
            DebugInfo => debug_megabytes(if std::fs::exists(&separate).unwrap() { &separate } else { file }),
            Code => code_megabytes(file),
            Recording => file_megabytes(&format!("{file}.mlrec")),
            Core => file_megabytes(&format!("{file}.core")),
        }
    }
}

/// Prints the tables, and returns the commands that failed.
pub fn print() -> Vec<String> {
    let programs: Vec<_> = PROGRAMS.iter().map(|input| (input, "")).collect();
    let runs: Vec<_> = RUNS.iter().map(|(input, arguments)| (input, *arguments)).collect();
    let mut failed = Vec::new();
    for (inputs, rows) in [(programs, OF_PROGRAMS), (runs, OF_RUNS)] {
        for rows in rows.chunk_by(|one, next| one.2.unit() == next.2.unit()) {
            let wanted: Vec<_> = rows.iter().filter(|row| is_wanted(&format!("survey-{}", row.0))).collect();
            if let Some(&&(.., work)) = wanted.first() {
                crate::within("survey", || print_table(&inputs, &wanted, work, &mut failed));
            }
        }
    }
    failed
}

fn print_table(
    inputs: &[(&Input, &str)],
    rows: &[&(&str, &str, Work)],
    work: Work,
    failed: &mut Vec<String>,
) {
    let amounts: Vec<f64> = inputs.iter().map(|(input, _)| work.of(input.file)).collect();
    let titles =
        inputs.iter().zip(&amounts).map(|((input, _), amount)| format!("{}: {amount:.1}", input.title));
    let mut table = Table::new([format!("In bold, ms per {}", work.unit())].into_iter().chain(titles));
    for (name, command, _) in rows {
        let mut cells = vec![format!("`survey-{name}`")];
        for ((input, arguments), amount) in inputs.iter().zip(&amounts) {
            let command = command
                .replace("FILE", input.file)
                .replace("TYPE", input.field.split('.').next().unwrap())
                .replace("FIELD", input.field)
                .replace("FUNCTION", input.function)
                .replace("ARGUMENTS", arguments);
            cells.push(match compare([&command], TURNS) {
                Ok([cost]) => format!("{cost}, **{:.1}**", 1000.0 * cost.seconds / amount),
                Err(error) => {
                    failed.push(error);
                    "failed".into()
                }
            });
        }
        table.print(&cells);
    }
}
