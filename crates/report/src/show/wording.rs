//! Sentences on addresses, faults and queries.

use memlens_analysis::running::{
    Answer, Cut, FrameId, Holder, Moment, Namesake, Object, QueryError, SlotKind, Storage, slack_after,
};
use memlens_model::{Backing, Block, BlockEvent, BlockSource, Fault, Language, RunAddress};

use crate::Place;
use crate::text::{count, grouped, list, offer};

/// The same as [`explain`], with a warning if the query's index is out of bounds or its name is declared again.
pub(crate) fn explain_answer(moment: &Moment, address: RunAddress, answer: &Answer) -> String {
    let past = (answer.past.iter())
        .map(|(path, length)| format!("past the length of {path}, which is {}", grouped(*length)));
    let place = explain(moment, address, &answer.object.stored());
    let is_flag = matches!(answer.object.storage, Storage::Flag { .. });
    let flag = is_flag.then(|| "the compiler keeps only a flag that chooses between its two values".into());
    Vec::from_iter(past.chain([place]).chain(flag).chain(answer.namesake.iter().map(namesake))).join("; ")
}

/// That a name means something else further down, and how to ask for that.
pub(super) fn namesake(Namesake { name, declared, query }: &Namesake) -> String {
    let advice = query.as_ref().map_or_else(String::new, |query| format!(": ask for {query}"));
    format!(
        "the function declares its own {name} later, at {}:{}{advice}",
        declared.file_name(),
        declared.line
    )
}

/// What an address is, from the inside out: `field next (+8) of a struct node, in a live heap block of 24 bytes`.
fn explain(moment: &Moment, address: RunAddress, asked: &Object) -> String {
    let start = asked.address().filter(|_| asked.range().is_some_and(|range| range.contains(&address)));
    let mut holders =
        moment.holders(start.unwrap_or(address), Some(asked.size).filter(|_| asked.ty.is_some()));
    if asked.bits.is_some() {
        // Bitfields share bytes, so an address does not tell which is meant.
        let around = moment.holders(address, None);
        let own = around.iter().enumerate().rev().find_map(|(depth, outer)| {
            let mut members = moment.members(outer).into_iter().map(|member| member.object);
            Some((depth, members.find(|each| each.bits == asked.bits && each.address() == start)?))
        });
        holders = own.map_or_else(Vec::new, |(depth, own)| [&around[..=depth], &[own]].concat());
    }
    let mut words = Vec::new();
    let inner = holders.pop();
    let within = inner.as_ref().and_then(|inner| address.offset_from(inner.address()?)).unwrap_or(0);
    match (&inner, holders.last()) {
        (Some(inner), _) if within > 0 && (!moment.members(inner).is_empty()) => {
            words.push(format!("padding (+{within}) of {}", a_type(moment, inner)));
        }
        (Some(inner), outer) => {
            let part = outer.map(|outer| part_of(moment, inner, outer));
            let byte = (within > 0).then(|| format!("byte {}", grouped(within)));
            words.extend(match (byte, part) {
                (Some(byte), Some(part)) => Some(format!("{byte} of {part}")),
                (byte, part) => byte.or(part),
            });
        }
        _ => {}
    }
    let is_whole = words.is_empty()
        && inner.as_ref().is_some_and(|inner| inner.size == asked.size || asked.ty.is_none());
    words.push(holder(moment, address, is_whole));
    words.join(", ")
}

fn part_of(moment: &Moment, inner: &Object, outer: &Object) -> String {
    let offset =
        inner.address().zip(outer.address()).and_then(|(inner, outer)| inner.offset_from(outer)).unwrap_or(0);
    match moment.elements(outer) {
        Some(_) => {
            format!("element {} of {}", grouped(offset / inner.size.max(1)), a_type(moment, outer))
        }
        None => {
            let name = inner.path.rsplit(['.', '>']).next().unwrap_or_default();
            format!("field {name} (+{offset}) of {}", a_type(moment, outer))
        }
    }
}

fn a_type(moment: &Moment, object: &Object) -> String {
    let name = moment.type_name(object).unwrap_or_default();
    let name = name.trim_start_matches("const ");
    let keyword = object
        .ty
        .filter(|ty| object.count.is_none() && moment.program.language(*ty) == Language::C)
        .and_then(|ty| {
            let layout = moment
                .program
                .types(ty)
                .layout(ty.id)
                .filter(|layout| *moment.program.types(ty).spell(layout.id) == *name)?;
            Some(layout.kind.keyword()).filter(|keyword| !name.starts_with(keyword))
        });
    with_article(&keyword.map_or_else(|| name.to_owned(), |keyword| format!("{keyword} {name}")))
}

/// A type's name after `a` or `an`.
pub(crate) fn with_article(name: &str) -> String {
    let has_vowel = name.to_lowercase().starts_with(['a', 'e', 'i', 'o']) || name.starts_with("uns");
    format!("{} {name}", if has_vowel { "an" } else { "a" })
}

/// What holds an address. With `is_whole`, the address stands for all of that.
pub(crate) fn holder(moment: &Moment, address: RunAddress, is_whole: bool) -> String {
    let site = moment.site_without_block(address);
    let inside = if is_whole { "" } else { "in " };
    let name = site.root.as_ref().map(|root| root.path.as_str());
    let stack = |thread: usize| match moment.snapshot.threads.len() {
        1 => "the stack".to_owned(),
        _ => format!("the stack of thread {}", moment.snapshot.threads[thread].id),
    };
    match site.holder {
        Holder::Variable(id) => {
            let is_parameter =
                moment.variables(id).iter().any(|each| each.is_parameter && Some(&*each.object.path) == name);
            let sort = if is_parameter { "parameter" } else { "variable" };
            match is_whole {
                true => format!("a {sort} of {}", call(moment, id)),
                false => format!("in {sort} {} of {}", name.unwrap_or_default(), call(moment, id)),
            }
        }
        Holder::Slot(id, kind) => format!("{inside}{} of {}", slot(&kind), call(moment, id)),
        Holder::BelowStack(thread) => format!("in {}, below the frames that are live", stack(thread)),
        Holder::AboveStack(thread) => format!("in {}, above the frames that are known", stack(thread)),
        Holder::Section { module, section, thread } => {
            let static_name =
                name.filter(|_| !is_whole).map_or_else(String::new, |name| format!("in {name}, "));
            let copy = thread.map_or_else(String::new, |thread| {
                format!("thread {}'s copy of ", moment.snapshot.threads[thread].id)
            });
            format!("{static_name}in {copy}{section} of {}", moment.module_name(&module))
        }
        Holder::Code { function, offset, line } => {
            let line = line.map_or_else(String::new, |line| format!(", at {}", Place::from(line).short()));
            match offset {
                0 => format!("the first instruction of {function}{line}"),
                _ => format!("code, {} into {function}{line}", count(offset, "byte")),
            }
        }
        Holder::Block(index) => format!("{inside}{}", block(moment, index)),
        Holder::PastBlock(index, 0) => format!("just past the end of {}", block(moment, index)),
        Holder::PastBlock(index, distance) => {
            let next = moment.heap().and_then(|heap| {
                let own = &heap.blocks[index];
                let start = own.range().end.plus(slack_after(own.size));
                let next = heap.live_at(start).filter(|next| heap.blocks[*next].address == start)?;
                Some(format!(
                    "{} before {}, and ",
                    count(start.offset_from(address)?, "byte"),
                    heap.name(next)
                ))
            });
            format!(
                "{}{} past the end of {}",
                next.unwrap_or_default(),
                count(distance, "byte"),
                block(moment, index)
            )
        }
        Holder::Environment(Some(name)) => {
            format!("in the environment variable {name}, whose value is not shown")
        }
        Holder::Environment(None) => "in the environment, whose values are not shown".into(),
        Holder::Region(Backing::Anonymous) => "in an anonymous mapping".into(),
        Holder::Region(Backing::File { path, .. }) => format!("in a mapping of {path}"),
        Holder::Region(Backing::Heap) if moment.heap().is_none() => "in the heap".into(),
        Holder::Region(Backing::Heap) => "in the heap, outside every block".into(),
        Holder::Region(Backing::Stack) => "in the first thread's stack".into(),
        Holder::Region(Backing::Kernel(name)) => format!("in the kernel's {name}"),
        Holder::Unmapped if address.0 == 0 => "the null address".into(),
        Holder::Unmapped if address.0 < 4096 => format!("{} past the null address", count(address.0, "byte")),
        Holder::Unmapped => "not mapped".into(),
    }
}

fn slot(kind: &SlotKind) -> String {
    match kind {
        SlotKind::ReturnAddress | SlotKind::Saved(_) | SlotKind::Canary(_) => format!("the {}", kind.name()),
        SlotKind::Vacant(name) => format!("the place for {name}, which is not there now, in the frame"),
        SlotKind::Spare(register) => {
            format!("the place for the saved {register}, which is not there now, in the frame")
        }
        SlotKind::Temporary => "a temporary".into(),
        SlotKind::Outgoing => "the outgoing arguments".into(),
        SlotKind::Dynamic => "what alloca added to the frame".into(),
        SlotKind::Unused => "unused bytes in the frame".into(),
        SlotKind::Unknown => "bytes of no known use in the frame".into(),
    }
}

fn call(moment: &Moment, id: FrameId) -> String {
    let function = moment.frame(id).function.as_deref().unwrap_or("an unknown function");
    match moment.snapshot.threads.len() {
        1 => format!("{function} (frame {})", id.frame),
        _ => format!("{function} (frame {} of thread {})", id.frame, moment.snapshot.threads[id.thread].id),
    }
}

fn block(moment: &Moment, index: usize) -> String {
    let Some((heap, block)) = moment.heap().map(|heap| (heap, &heap.blocks[index])) else {
        return String::new();
    };
    let (noun, made, unmade) = match block.source {
        BlockSource::Allocator => ("heap block", "allocated", "freed"),
        BlockSource::Mapping => ("mapping", "mapped", "unmapped"),
    };
    let events = [(made, block.allocated), (unmade, block.freed)];
    let events: Vec<_> = events
        .iter()
        .filter_map(|(verb, event)| Some(format!("{verb} at {}", event_place(moment, (*event)?)?.short())))
        .collect();
    let events = if events.is_empty() { String::new() } else { format!(", {}", events.join(" and ")) };
    let state = if !block.is_freed {
        "live"
    } else if block.source == BlockSource::Mapping {
        "former"
    } else {
        "freed"
    };
    format!("a {state} {noun} of {} ({}){events}", count(block.size, "byte"), heap.name(index))
}

/// Says that the bytes of the block with a number have been given out again, and when it was freed if that is known.
pub fn gone_block(moment: &Moment, number: u64, block: Option<&Block>) -> String {
    let name = block.map_or_else(|| format!("heap#{number}"), Block::name);
    let freed = block.and_then(|block| block.freed);
    let place = freed.and_then(|call| event_place(moment, call));
    let step = freed.map(|call| format!(" in step {}", grouped(call.step)));
    let when =
        step.unwrap_or_default() + &place.map_or_else(String::new, |place| format!(" ({})", place.short()));
    let is_brief = freed.is_some() && block.is_some_and(|block| block.allocated == freed);
    let fate = if is_brief { "allocated and freed" } else { "freed" };
    format!("{name} was {fate}{when}, and its bytes have been given out again")
}

/// The user's line that allocated or freed a block.
pub(crate) fn event_place(moment: &Moment, event: BlockEvent) -> Option<Place> {
    moment.file_at(event.pc)?.own_line(event.pc).map(Place::from)
}

/// The name of one of Linux's signals.
pub fn signal_name(signal: u32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                         TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = signal.checked_sub(1).and_then(|index| NAMES.split(' ').nth(index as usize));
    name.map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
}

pub(crate) fn fault(moment: &Moment, Fault { signal, address }: Fault) -> String {
    let Some(address) = address else { return format!("Ended by {}.", signal_name(signal)) };
    let stack_pointer = moment.stack(0).activations.first().and_then(|call| call.stack_pointer);
    let is_barred = moment
        .region_at(address)
        .is_none_or(|region| region.permissions.is_some_and(|allowed| !allowed.read));
    let what = match stack_pointer {
        Some(own) if is_barred && own.0.abs_diff(address.0) < 1 << 16 => {
            "past the end of the stack, which has overflowed".into()
        }
        _ => holder(moment, address, false),
    };
    format!("Ended by {} on using {address}: {what}.", signal_name(signal))
}

pub(crate) fn cut(cut: &Cut) -> String {
    let cause = match cut {
        Cut::MissingFile(path) => format!("{path} cannot be read"),
        Cut::NoTable => "no unwind table describes this code".into(),
        Cut::NotCode(address) => {
            format!("the return address is {address}, which is not code, so it has been overwritten")
        }
        Cut::Unreadable => "the memory that leads to them is unknown".into(),
        Cut::TooDeep => "no more than about a million calls are followed".into(),
        Cut::Tangled => "the saved registers do not lead up the stack".into(),
    };
    format!("The callers are unknown: {cause}.")
}

/// Why a query names nothing. The functions `elsewhere` have a variable of the name that it lacks.
pub fn query_error(query: &str, error: &QueryError, elsewhere: &[String]) -> String {
    match error {
        QueryError::Syntax(rest) if rest.is_empty() => format!("`{query}` ends too soon"),
        QueryError::Syntax(rest) => {
            format!(
                "`{query}` is not understood from `{rest}` on; give an address, or a path such as a.b, p->next, *p or row[2]"
            )
        }
        QueryError::NoName(name, _) if !elsewhere.is_empty() => {
            format!(
                "`{name}` is not in scope at this moment; it is a variable of {}",
                list(&elsewhere[..elsewhere.len().min(5)], "and")
            )
        }
        QueryError::NoName(name, near) => {
            format!("nothing is called `{name}` at this moment{}", offer(near))
        }
        QueryError::Ambiguous(name, meanings) => {
            format!(
                "`{name}` may mean {}; ask for one by its whole name or its address",
                list(meanings, "or")
            )
        }
        QueryError::NoMember(path, name, near) => format!("{path} has no member `{name}`{}", offer(near)),
        QueryError::NoType(name) => format!("no type is called `{name}`"),
        QueryError::NotA(path, what) => format!("{query}: {path} is not {what}"),
        QueryError::Null(path) => format!("{query}: {path} is null"),
        QueryError::Unknown(path) => format!("{query}: the value of {path} is not known at this moment"),
    }
}
