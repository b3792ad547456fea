//! The report of `memlens uses`.

mod text;

use std::io;
use std::sync::Arc;

use memlens_analysis::functions::{Functions, Listed, Reader};
use memlens_analysis::operands::{Census, Globals, Namer, Owner, Sought, Usage};
use schemars::JsonSchema;
use serde::Serialize;

use crate::asm::{Describer, Hex, Memory, Origins, Sources, Syntax};
use crate::{Input, Output, Report};

/// Where to look for uses, and how to show them.
pub struct Search<'r, 'a> {
    /// The program's functions.
    pub functions: &'r Functions<'a>,
    /// Its statics.
    pub globals: &'r Globals<'a>,
    /// What to find.
    pub sought: &'r Sought,
    /// The ways of using it that are wanted.
    pub usages: &'r [Usage],
    /// How to write x86 instructions.
    pub syntax: Syntax,
    /// Where the text of source lines comes from.
    pub sources: &'r dyn Sources,
}

/// The instructions that use a member or a static.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Uses {
    input: Input,
    name: String,
    /// How many uses there are of each sort, with those that are not listed. A change in place is a read and a write.
    reads: u64,
    writes: u64,
    addresses: u64,
    /// How many accesses there are outside frames and constants.
    accesses: u64,
    /// How many of those have no known type, and so may be uses too.
    untyped: u64,
    /// How many go through a pointer to something that is no record, and so may be uses if its address is taken.
    through_plain_pointers: u64,
    /// How many functions share another's code, and so were not examined under their own types.
    folded: u64,
    functions: Vec<User>,
}

/// A function with uses.
#[derive(Debug, Serialize, JsonSchema)]
struct User {
    name: String,
    symbol: Option<String>,
    /// The member of an archive that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<Arc<str>>,
    uses: Vec<Use>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Use {
    address: Hex,
    text: String,
    file: Option<Arc<str>>,
    line: Option<u32>,
    /// The innermost inlined function that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    inlined: Option<String>,
    /// Then, the line of the outermost call.
    #[serde(skip_serializing_if = "Option::is_none")]
    called_at: Option<crate::Place>,
    /// The text of its line, unless the file is missing or has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(flatten)]
    memory: Memory,
    /// Whether it may mean another member that overlaps.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    doubtful: bool,
}

/// What was found in one function.
struct Finding {
    user: Option<User>,
    usages: Vec<Usage>,
    census: Census,
}

impl Uses {
    /// Reads every function. `name` is what the user called the thing that is sought.
    pub fn new(input: Input, name: String, search: &Search) -> Self {
        let all: Vec<_> = search.functions.all().iter().collect();
        let findings = search.functions.collect(&all, |reader, listed| search.in_function(reader, listed));
        let count = |wanted: &[Usage]| {
            findings.iter().flat_map(|each| &each.usages).filter(|usage| wanted.contains(usage)).count()
                as u64
        };
        let mut census = Census::default();
        findings.iter().for_each(|each| census += each.census);
        Self {
            input,
            name,
            reads: count(&[Usage::Read, Usage::ReadWrite]),
            writes: count(&[Usage::Write, Usage::ReadWrite]),
            addresses: count(&[Usage::Address]),
            accesses: census.accesses,
            untyped: census.untyped,
            through_plain_pointers: census.unowned,
            folded: match search.sought.owner {
                Owner::Records(_) => search.functions.folded() as u64,
                Owner::Statics(_) => 0,
            },
            functions: findings.into_iter().filter_map(|each| each.user).collect(),
        }
    }

    /// Whether no use is listed.
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }
}

impl<'a> Search<'_, 'a> {
    fn in_function(&self, reader: &Reader<'_, 'a>, listed: &Listed) -> Option<Finding> {
        let function = reader.analyse(listed)?;
        let namer = Namer::new(self.globals, reader, listed, &function).with_sources(&self.sources);
        let (mut found, census) = namer.uses(self.sought);
        let usages = found.iter().map(|each| each.operand.usage).collect();
        found.retain(|each| self.usages.contains(&each.operand.usage));
        if found.is_empty() {
            return Some(Finding { user: None, usages, census });
        }
        let mut origins = Origins::new(&namer, self.sources);
        let describer = Describer::new(&namer, self.syntax);
        let uses = found.into_iter().map(|each| {
            let index = each.instruction;
            let (place, call) = (origins.line(index), origins.call(index));
            let calls = || {
                std::iter::successors(call, |call| origins.inlined[*call as usize].inside)
                    .map(|call| &origins.inlined[call as usize])
            };
            let path = |file: u32| Arc::clone(&origins.files[file as usize].path);
            Use {
                address: describer.address(index),
                text: describer.text(index),
                file: place.map(|(file, _)| path(file)),
                line: place.map(|(_, line)| line),
                inlined: calls().next().map(|call| call.function.to_string()),
                called_at: calls()
                    .last()
                    .and_then(|call| Some(crate::Place { file: path(call.file?), line: call.line? })),
                source: place.and_then(|(file, line)| {
                    origins.files[file as usize].source.line(line).map(str::to_owned)
                }),
                memory: Memory::new(&namer, index, each.operand),
                doubtful: each.is_doubtful,
            }
        });
        let heading = &function.heading;
        let user = User {
            name: heading.name.to_string(),
            symbol: heading.symbol.as_ref().map(|symbol| symbol.to_string()),
            member: self.functions.code.member_at(listed.code.start),
            uses: uses.collect(),
        };
        Some(Finding { user: Some(user), usages, census })
    }
}

impl Report for Uses {
    fn write_text(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.text(|text| self.input.write_compilation(text))?;
        out.text_of_each(&self.functions, |text, user| user.write(text))?;
        out.text(|text| self.write_summary(text))
    }

    fn write_json(&self, out: &mut Output<'_>) -> io::Result<()> {
        out.json(self)
    }
}
