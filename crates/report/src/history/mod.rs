//! The reports about more than one moment of a recording: `history`, `show --steps`, and the summary of `run`.

mod changes;
mod homes;
mod members;
mod steps;
mod strays;
mod summary;
mod teller;
mod twice;
mod writes;

pub use self::changes::instruction_text;
pub(crate) use self::changes::{Change, Fixed, changes};
pub use self::steps::Steps;
pub use self::strays::fatal_free;
pub(crate) use self::strays::{remark, second_free};
pub use self::summary::Summary;
pub use self::twice::Twice;
pub use self::writes::Writes;
use memlens_analysis::names::shorten_cpp;
use memlens_history::{Missed, Recording, Run, When};
use memlens_model::{RunAddress, SourceLine};

use crate::Place;
use crate::text::{count, grouped, hex_bytes, list, offer};

/// The function and the user's line of one of the program's own instructions.
fn origin(run: &Run, pc: RunAddress) -> (Option<String>, Option<Place>) {
    let file = run.file_at(pc);
    let function = file.and_then(|file| file.routine(pc)).map(|routine| routine.heading.name.to_string());
    (function, file.and_then(|file| file.own_line(pc)).map(Place::from))
}

/// The library's function that an instruction calls, as people write it, if it is known.
fn callee(run: &Run, pc: RunAddress) -> Option<String> {
    run.library_callee(pc).filter(|name| !name.is_empty()).map(|name| shorten_cpp(&name))
}

/// Bytes of no type, with a sign that they are in hex; or their number, if there are more than `limit`.
fn raw_bytes(bytes: &[u8], limit: usize) -> String {
    match bytes {
        [byte] => format!("{byte:#04x}"),
        _ if bytes.len() <= limit => format!("hex {}", hex_bytes(bytes)),
        _ => count(bytes.len() as u64, "byte"),
    }
}

/// A sentence on the steps that a recording lacks at its start, if it lacks any.
pub fn missing_start(recording: &Recording) -> Option<String> {
    let first = Some(recording.first()).filter(|first| *first > 0)?;
    Some(format!(
        "Only the last {} were kept: what happened before step {} is unknown, and arrivals count from there.",
        count(recording.steps() - first, "step"),
        grouped(first)
    ))
}

/// Why a WHEN stands for no moment of a recording.
pub fn missed(when: &When, missed: &Missed) -> String {
    match (missed, when) {
        (Missed::Steps(steps), _) => {
            format!("there is no {when}: the recording has {}", count(*steps, "step"))
        }
        (Missed::NotKept(first), _) => {
            format!("{when} was not kept: the recording starts at step {}", grouped(*first))
        }
        (Missed::Arrivals(0), _) => format!("no code of {when} runs in this recording"),
        (Missed::Arrivals(1), _) => format!("{when} is reached only once"),
        (Missed::Arrivals(times), _) => format!("{when} is reached only {} times", grouped(*times)),
        (Missed::File(files), _) => {
            let own = files.iter().filter(|path| {
                memlens_analysis::ownership::Owner::of_file(path) == memlens_analysis::ownership::Owner::Own
            });
            let names: Vec<_> = own.map(|path| SourceLine::file_name_of(path)).take(8).collect();
            let known = if names.is_empty() {
                String::new()
            } else {
                format!("; the code that does is from {}", list(&names, "and"))
            };
            format!("no code of {when} runs in this recording{known}")
        }
        (Missed::Function(near), _) => {
            format!("no function `{when}` of the program's own runs in this recording{}", offer(near))
        }
    }
}
