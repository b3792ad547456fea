//! The functions of a stripped Cortex-M image, found from its vector table.
//!
//! Each handler is a function, and so is each place outside a function to which it calls or jumps. A function
//! is first taken to run up to the next one, and then cut after the last instruction that it reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use memlens_isa::{Content, Control, Destination};
use memlens_model::{Address, Arch, BinaryKind, Mark, Symbol, SymbolKind, UnwindTables, Unwinding};

use super::arrays::Item;
use super::body::Key;
use super::targets::Evaluator;
use super::vectors::{MOST_VECTORS, SYSTEM_VECTORS, is_vectors, word_at};
use crate::flow::Reach;
use crate::functions::{CodeMap, Functions, Listed, Reader};

/// How many calls deep the search goes. What lies deeper is reported as code that cannot be read.
const MOST_ROUNDS: usize = 200;

struct NoTables;

impl UnwindTables for NoTables {
    fn ranges(&self) -> Vec<Range<Address>> {
        Vec::new()
    }

    fn describe(&self, _: &Range<Address>) -> Option<Unwinding> {
        None
    }
}

/// The functions that a Cortex-M's vectors lead to, each named by its address, if the file itself shows none.
pub fn find_functions<'a>(shown: &Functions<'a>) -> Option<Functions<'a>> {
    let code = &shown.code;
    if !shown.all().is_empty()
        || (code.binary.target.arch, code.binary.kind) != (Arch::Arm, BinaryKind::Executable)
    {
        return None;
    }
    // By each function's start, its end once it has been read.
    let mut ends: BTreeMap<_, _> = handlers(code)?.into_iter().map(|start| (start, None)).collect();
    let mut literals = BTreeSet::new();
    for _ in 0..MOST_ROUNDS {
        let functions = listed(code, &ends, &literals)?;
        let unread = |function: &&Listed| ends.get(&function.code.start) == Some(&None);
        let read = functions.collect(&Vec::from_iter(functions.all().iter().filter(unread)), explore);
        if read.is_empty() {
            break;
        }
        ends.extend(read.iter().map(|each| (each.code.start, Some(each.code.end))));
        literals.extend(read.iter().flat_map(|each| &each.literals));
        for start in read.into_iter().flat_map(|each| each.callees) {
            ends.entry(start).or_default();
            // A function that was taken to reach into this one is read again.
            if let Some((_, end)) = ends.range_mut(..start).next_back() {
                end.take_if(|end| *end > start);
            }
        }
    }
    listed(code, &ends, &literals)
}

fn handlers(code: &CodeMap) -> Option<Vec<Address>> {
    let sections = code.binary.sections.iter().filter(|section| section.file_size() > 0);
    let table = sections.min_by_key(|section| (!is_vectors(&section.name), section.address))?;
    let handler = |word: u64| {
        let (_, section) = code.memory.section_at(Address(word))?;
        (word & 1 == 1 && section.permissions.execute).then_some(Address(word - 1))
    };
    let word = |index| word_at(code, table.address, index);
    word(0).filter(|top| *top != 0 && top % 4 == 0).and(handler(word(1)?))?;
    let mut handlers = Vec::new();
    for index in 1..MOST_VECTORS.min(table.size / 4) {
        let word = word(index)?;
        let is_over =
            index >= SYSTEM_VECTORS && !is_vectors(&table.name) && word != 0 && handler(word).is_none();
        if is_over || handlers.contains(&table.address.plus(4 * index)) {
            break;
        }
        handlers.extend(handler(word));
    }
    Some(handlers)
}

fn listed<'a>(
    code: &CodeMap<'a>,
    ends: &BTreeMap<Address, Option<Address>>,
    literals: &BTreeSet<Address>,
) -> Option<Functions<'a>> {
    let symbol = |(&address, end): (&Address, &Option<Address>)| {
        let (id, section) = code.memory.section_at(address)?;
        let next =
            ends.range(address.plus(1)..).next().map_or(section.end(), |(next, _)| section.end().min(*next));
        Some(Symbol {
            name: address.to_string().into(),
            address,
            size: end.unwrap_or(next).offset_from(address)?,
            size_is_bound: false,
            section: id,
            kind: SymbolKind::Function,
            global: false,
            weak: false,
            hidden_version: false,
            file: None,
        })
    };
    let mut marks: BTreeMap<_, _> = literals.iter().map(|at| (at.plus(4), Mark::Thumb)).collect();
    marks.extend(literals.iter().map(|&at| (at, Mark::Data)).chain(ends.keys().map(|&at| (at, Mark::Thumb))));
    let symbols = ends.iter().filter_map(symbol).collect();
    let code = CodeMap::new((code.binary, code.memory), symbols, Vec::from_iter(marks), Vec::new())?;
    Some(Functions::new(code, &NoTables, None))
}

struct Explored {
    /// The code that a function reaches.
    code: Range<Address>,
    callees: Vec<Address>,
    /// The words among it that it loads. A call that one follows never returns.
    literals: Vec<Address>,
}

fn explore(reader: &Reader<'_, '_>, function: &Listed) -> Option<Explored> {
    let (functions, flow) = (reader.functions, reader.analyse_code(function)?.flow);
    let is_reached = |index: &usize| flow.reach(*index) == Reach::Entry;
    let (all, reached) = (flow.instructions(), (0..flow.instructions().len()).filter(is_reached));
    let last = reached.clone().rfind(|&index| all[index].content != Content::Data)?;
    let calls = flow.calls().iter().filter(|call| is_reached(&call.instruction));
    let items = calls.filter_map(|call| Evaluator::new(functions, &flow).functions(call.target)).flatten();
    let callees =
        items.filter(|&item| item != Item::Number(0)).filter_map(|item| Key::of(functions, item)?.address());
    // The data flow takes a call to what still lies within the function for a jump.
    let inner = reached.clone().filter_map(|index| match all[index].control {
        Control::Call(Destination::Direct(to)) if function.code.contains(&to) => Some(to),
        _ => None,
    });
    let loaded =
        reached.flat_map(|index| flow.accesses(index)).filter_map(|each| flow.values().address(each.address));
    let is_literal =
        |at: &Address| flow.instruction_at(*at).is_some_and(|index| all[index].content == Content::Data);
    Some(Explored {
        code: function.code.start..all[last].end(),
        callees: callees.chain(inner).collect(),
        literals: loaded.filter(|at| at.0 % 4 == 0).filter(is_literal).collect(),
    })
}
