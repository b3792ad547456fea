//! Where the program is at each moment: its instruction, what that does, and its line of source.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use memlens_analysis::running::{File, Moment, Routine};
use memlens_isa::Syntax;
use memlens_model::{Address, RunAddress, SourceFile, SourceLine};
use serde::Serialize;

use crate::asm::{Hex, Sources};
use crate::page::{Excerpt, sentences};

/// A file is embedded in stretches: so many lines, with a margin on each side.
const STRETCH: u32 = 160;
const MARGIN: u32 = 30;

#[derive(Default, Serialize)]
pub(super) struct Code {
    sites: Vec<Site>,
    excerpts: Vec<Excerpt>,
    /// For each moment, a place in `sites`, unless the program's own code has ended.
    at: Vec<Option<u32>>,
    /// For each moment, how many bytes deeper its frame is than the first moment's.
    depths: Vec<i64>,
    /// The main file's functions that are on the stack at some moment.
    #[serde(skip)]
    pub functions: BTreeSet<Address>,
    #[serde(skip)]
    known: HashMap<RunAddress, u32>,
    #[serde(skip)]
    stretches: HashMap<(Arc<str>, u32), usize>,
    #[serde(skip)]
    sentences: HashMap<RunAddress, Vec<Option<String>>>,
    #[serde(skip)]
    first_frame: Option<RunAddress>,
}

/// One instruction.
#[derive(Serialize)]
struct Site {
    function: Option<String>,
    /// As the linker gave them: its function's address if that is in the main file, and one of its own bytes.
    start: Option<Hex>,
    address: Option<Hex>,
    excerpt: Option<usize>,
    line: Option<u32>,
    says: Option<String>,
}

impl Code {
    /// Adds the innermost call of the program's own.
    pub fn add(&mut self, moment: &Moment, sources: &dyn Sources, syntax: Syntax) {
        let frames = || moment.snapshot.threads.first().into_iter().flat_map(|_| moment.frames(0));
        // Without debug info no frame is known to be the user's.
        let is_bare = moment.main_file().filter(|file| file.functions.debug.is_none());
        let own = frames().find(|id| {
            moment.is_own(*id)
                || is_bare.is_some_and(|file| file.module.range.contains(&moment.activation(*id).place))
        });
        let call = own.map(|id| moment.activation(id));
        let site = call.map(|call| match self.known.get(&call.place) {
            Some(known) => *known,
            None => {
                let site = self.describe(moment, call.place, sources, syntax);
                self.known.insert(call.place, self.sites.len() as u32);
                self.sites.push(site);
                self.sites.len() as u32 - 1
            }
        });
        let depth = call
            .and_then(|call| call.cfa)
            .map(|cfa| self.first_frame.get_or_insert(cfa).0.wrapping_sub(cfa.0));
        self.at.push(site);
        self.depths.push(depth.map_or(self.depths.last().copied().unwrap_or(0), u64::cast_signed));
    }

    fn describe(
        &mut self,
        moment: &Moment,
        place: RunAddress,
        sources: &dyn Sources,
        syntax: Syntax,
    ) -> Site {
        let file = moment.file_at(place);
        let routine = file.and_then(|file| file.routine(place));
        let line = file.and_then(|file| file.own_line(place));
        let is_main = moment.snapshot.modules.first().is_some_and(|main| main.range.contains(&place));
        let start = routine.map(|routine| routine.listed.code.start).filter(|_| is_main);
        self.functions.extend(start);
        Site {
            function: routine.map(|routine| crate::frame::wording::brief(&routine.heading.name)),
            start: start.map(|start| Hex(start.0)),
            address: file.map(|file| Hex(file.module.at_link_time(place).0)),
            excerpt: line.as_ref().map(|line| self.excerpt(line, sources)),
            line: line.map(|line| line.line),
            says: file.zip(routine).and_then(|(file, routine)| self.sentence(file, routine, place, syntax)),
        }
    }

    fn excerpt(&mut self, line: &SourceLine, sources: &dyn Sources) -> usize {
        let start = line.line / STRETCH * STRETCH;
        *self.stretches.entry((line.file.clone(), start)).or_insert_with(|| {
            let source = sources.get(&SourceFile { path: line.file.clone(), md5: None });
            let (first, last) = (start.saturating_sub(MARGIN).max(1), start.saturating_add(STRETCH + MARGIN));
            self.excerpts.push(Excerpt::new(line.file.clone(), &source, first, last));
            self.excerpts.len() - 1
        })
    }

    fn sentence<'a>(
        &mut self,
        file: &File<'a>,
        routine: &Routine<'a>,
        pc: RunAddress,
        syntax: Syntax,
    ) -> Option<String> {
        let flow = &file.inside(routine)?.0.flow;
        let start = file.module.at_run_time(routine.listed.code.start);
        let explain =
            || file.namer(routine).as_ref().map(|namer| sentences(namer, syntax)).unwrap_or_default();
        let all = self.sentences.entry(start).or_insert_with(explain);
        all.get_mut(flow.instruction_at(file.module.at_link_time(pc))?)?.take()
    }
}
