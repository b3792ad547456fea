//! The public API: the questions of `layout`, `map` and `frame`, without a terminal.

mod answers;

use std::path::Path;
use std::sync::LazyLock;

use memlens_analysis::catalog::{self, Meaning};
use memlens_analysis::functions::{Functions, Listed, Relation};
use memlens_analysis::names::Pattern;
use memlens_image::{Image, Store};
use memlens_model::{DebugInfo, TypeEntry, TypeQuery};
use memlens_report::frame::Frames;
use memlens_report::layout::{Detail, Listing, Named, Order, Presentation, arrange};
use memlens_report::map::Map;
use memlens_report::text::list;
use memlens_report::{Output, Report};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use serde::Deserialize;

pub use self::answers::{Base, Field, Frame, Hole, Layout, Slot, Static, Variant};
use crate::functions::with_functions;
use crate::statics::with_statics;
use crate::types::Selection;
use crate::{compile, input};

/// The caller's own threads may have stacks too small for deeply nested types.
static POOL: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> =
    LazyLock::new(|| ThreadPoolBuilder::new().stack_size(memlens_model::STACK_SIZE).build());

/// Why a question has no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is missing, damaged or of an unknown format, or has no debug info. The text gives the cause.
    #[error("{0}")]
    Unreadable(String),
    /// Nothing has this name.
    #[error("nothing matches `{0}`")]
    NoMatch(String),
    /// One answer was asked for, and the name has several.
    #[error("`{name}` matches {}", list(matches, "and"))]
    Ambiguous {
        /// The name as it was asked.
        name: String,
        /// The full name of each match.
        matches: Vec<String>,
    },
}

/// An executable, library, object or archive with debug info.
///
/// Names match as on the command line: `node`, `struct node`, `Option<u32>` without paths, or a glob.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let (source, path) = (folder.path().join("app.c"), folder.path().join("app"));
/// # std::fs::write(&source, "struct node { char mark; long value; } pool[4];
/// #     int main(void) { char line[100] = {0}; return line[0]; }")?;
/// # assert!(std::process::Command::new("cc").arg("-g").arg(&source).arg("-o").arg(&path).status()?.success());
/// // struct node { char mark; long value; } pool[4];
/// let program = memlens::Program::open(&path)?;
///
/// let node = program.layout("node")?;
/// assert_eq!(node.field("value").unwrap().offset(), 8);
///
/// let pool = program.statics()?.into_iter().find(|each| each.name == "pool").unwrap();
/// assert_eq!(pool.size, 4 * node.size.unwrap());
///
/// let main = program.frame("main")?;
/// assert!(main.slots.iter().any(|slot| slot.name.as_deref() == Some("line") && slot.size == 100));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Program(Stored);

self_cell::self_cell!(
    struct Stored {
        owner: Store,
        #[not_covariant]
        dependent: Opened,
    }
);

struct Opened<'s> {
    program: input::Program<'s>,
    debug: Box<dyn DebugInfo + 's>,
}

/// The lists of the reports, of which each has one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    types: Vec<Layout>,
    variables: Vec<Static>,
    frames: Vec<Frame>,
}

impl Program {
    /// Opens a file, and whatever files hold its debug info.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let stored = Stored::try_new(Store::default(), |store| {
            let image = Image::open(store, path)?;
            let debug = memlens_debuginfo::open(&image)?;
            let program = input::Program { name: path.display().to_string(), image, compiled: None };
            anyhow::Ok(Opened { program, debug })
        });
        stored.map(Self).map_err(unreadable)
    }

    /// Opens the executable that is running.
    pub fn current() -> Result<Self, Error> {
        Self::open(std::env::current_exe().map_err(unreadable)?)
    }

    /// The layout of the one type that has this name.
    pub fn layout(&self, name: &str) -> Result<Layout, Error> {
        only(name, self.layouts(name)?, |layout| &layout.name)
    }

    /// The layouts of all the types that a name or glob matches best.
    pub fn layouts(&self, name: &str) -> Result<Vec<Layout>, Error> {
        self.layouts_of(|debug| {
            match catalog::find(debug, &[Pattern::new(name)], compile::is_generated).pop() {
                Some(Meaning::Types(entries)) => entries,
                _ => Vec::new(),
            }
        })
    }

    /// The layout of every struct, class, union and enum.
    pub fn all_layouts(&self) -> Result<Vec<Layout>, Error> {
        self.layouts_of(|debug| debug.types(TypeQuery::Definitions))
    }

    /// Every static variable, by section and address.
    pub fn statics(&self) -> Result<Vec<Static>, Error> {
        let lists = self.ask(|program, debug| {
            with_statics(program, Some(debug), |statics| {
                let variables: Vec<_> = statics.all().iter().filter(|each| !each.is_literal()).collect();
                read(&Map::own(program.describe(None), statics, &variables))
            })?
        })?;
        Ok(lists.variables)
    }

    /// The stack frame of the one function that has this name. A function that was always inlined has none.
    pub fn frame(&self, name: &str) -> Result<Frame, Error> {
        let frames = self.frames_of(|functions| {
            let found = functions.matching(&Pattern::new(name)).into_iter();
            found
                .filter(|each| !matches!(each.relation, Relation::Inlined(_)))
                .map(|each| each.function)
                .collect()
        });
        only(name, frames?, |frame| &frame.function)
    }

    /// The stack frame of every function, by address.
    pub fn frames(&self) -> Result<Vec<Frame>, Error> {
        self.frames_of(|functions| functions.all().iter().collect())
    }

    fn layouts_of(
        &self,
        choose: impl FnOnce(&dyn DebugInfo) -> Vec<TypeEntry> + Send,
    ) -> Result<Vec<Layout>, Error> {
        let lists = self.ask(|program, debug| {
            let selection = Selection::of(Named::Type, choose(debug));
            let types = selection.reports(debug, Detail::default(), |_, _, build| Some(build()));
            let (input, types) = (program.describe(None), arrange(types, Order::Name));
            read(&Listing {
                input,
                total: types.len(),
                types,
                presentation: Presentation::Full,
                cache_line: 64,
            })
        })?;
        Ok(lists.types)
    }

    fn frames_of(
        &self,
        choose: impl for<'f> FnOnce(&'f Functions) -> Vec<&'f Listed> + Send,
    ) -> Result<Vec<Frame>, Error> {
        let lists = self.ask(|program, debug| {
            with_functions(program, Some(debug), |functions| {
                let (input, chosen) = (program.describe(None), &choose(functions));
                read(&Frames { input, functions, chosen, notes: &[], depth: Some(0) })
            })?
        })?;
        Ok(lists.frames)
    }

    /// An answer from debug info with unreadable parts is an error, as it is for the command.
    fn ask(
        &self,
        question: impl FnOnce(&input::Program, &dyn DebugInfo) -> anyhow::Result<Lists> + Send,
    ) -> Result<Lists, Error> {
        let pool = POOL.as_ref().map_err(unreadable)?;
        self.0.with_dependent(|_, Opened { program, debug }| {
            let debug = &**debug;
            let lists = pool.install(|| question(program, debug)).map_err(unreadable)?;
            match debug.problems().first() {
                Some(problem) => {
                    Err(unreadable(format!("{}: {}: {}", program.name, problem.place, problem.cause)))
                }
                None => Ok(lists),
            }
        })
    }
}

fn read(report: &dyn Report) -> anyhow::Result<Lists> {
    let mut json = Vec::new();
    report.write_json(&mut Output::new(&mut json, false))?;
    Ok(serde_json::from_slice(&json)?)
}

fn only<T>(name: &str, mut found: Vec<T>, name_of: fn(&T) -> &String) -> Result<T, Error> {
    if found.len() > 1 {
        return Err(Error::Ambiguous {
            name: name.to_owned(),
            matches: found.iter().map(name_of).cloned().collect(),
        });
    }
    found.pop().ok_or_else(|| Error::NoMatch(name.to_owned()))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!("{cause:#}"))
}
