//! `memlens INPUT`.

use memlens_analysis::functions::Functions;
use memlens_image::Store;
use memlens_model::DebugInfo;
use memlens_report::layout::{Detail, Order, arrange};
use memlens_report::text::shell_words;
use memlens_report::{Overview, frame, map};

use super::Outcome;
use crate::compile::{Purpose, Variables, path_argument};
use crate::functions::{choose, with_functions};
use crate::input::{InputArgs, Program};
use crate::statics::{own_statics, with_statics};
use crate::terminal;
use crate::types::Search;

/// How many rows each ranking gets.
const TOP: usize = 5;

pub fn run(input: &InputArgs, json: bool) -> anyhow::Result<Outcome> {
    let store = Store::default();
    let program = input.open(&store, Purpose::Program(Variables::Global), &[])?;
    program.answer(|debug| show(input, &program, debug, json))
}

fn show(
    input: &InputArgs,
    program: &Program,
    debug: Option<&dyn DebugInfo>,
    json: bool,
) -> anyhow::Result<Outcome> {
    let types = debug.map(|debug| {
        let selection = Search::new(program, debug).select(&[], false);
        let reports = selection.reports(debug, Detail::default(), |_, _, build| {
            Some(build()).filter(|report| report.variable.is_none())
        });
        arrange(reports, Order::Size)
    });
    let largest = |functions: &Functions<'_>| {
        let own = choose(functions, program, &[], false).map(|choice| choice.functions);
        frame::Largest::new(functions, &own.unwrap_or_else(|| functions.all().iter().collect()), TOP)
    };
    // A debug file has no code, and not every processor's is decoded; `memlens frame` says so.
    let frames = with_functions(program, debug, largest).ok();
    let argument = match (&input.snippet, &input.path) {
        (Some(_), _) => "-e SNIPPET".into(),
        (_, path) => shell_words([path_argument(path.as_deref().unwrap_or(".".as_ref())).to_string_lossy()]),
    };
    with_statics(program, debug, |statics| {
        let own = program.compiled.as_ref().map(|compiled| own_statics(statics, compiled));
        let overview = Overview {
            input: program.describe(debug),
            memory: map::Brief::new(statics, own, TOP),
            type_count: types.as_ref().map(Vec::len),
            types: types.into_iter().flatten().take(TOP).collect(),
            frames,
            argument,
        };
        terminal::show(&overview, json)
    })??;
    Ok(Outcome::Fine)
}
