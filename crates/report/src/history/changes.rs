//! What one step changed, in words, for the list of steps and for the page.

use memlens_analysis::running::{Holder, Moment, Object, SlotKind};
use memlens_analysis::value::quote;
use memlens_history::replay::{Allocation, Origin, RegisterChange, Step, Write};
use memlens_history::{Error, Run};
use memlens_isa::{Control, Operation, Syntax};
use memlens_model::{BlockSource, RegisterNumber, RunAddress};
use schemars::JsonSchema;
use serde::Serialize;

use super::raw_bytes;
use crate::show::{FLAGS, flags, hex, meaning, return_target, value_text};
use crate::text::{count, list};

const MAX_TEXT: usize = 48;

/// How many of the objects that one call of a library wrote are named.
const MAX_NAMED: usize = 4;

/// One thing that a step did.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Change {
    /// `register`, `memory`, `library`, `allocation`, `release` or `output`.
    pub kind: &'static str,
    /// The register, or the path of what was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<String>,
    pub text: String,
}

impl Change {
    fn said(kind: &'static str, text: String) -> Self {
        Self { kind, name: None, address: None, bytes: None, text }
    }
}

/// What is the same each time that an instruction runs.
pub(crate) struct Fixed {
    pub text: String,
    /// The registers that it sets, each with the name and the size of the part that it names.
    sets: Vec<(RegisterNumber, Option<(String, u32)>)>,
}

impl Fixed {
    pub fn new(run: &Run, pc: RunAddress) -> Self {
        describe(run, pc).unwrap_or(Self { text: "(unknown)".into(), sets: Vec::new() })
    }
}

/// One of the program's own instructions, as the steps are listed.
pub fn instruction_text(run: &Run, pc: RunAddress) -> String {
    Fixed::new(run, pc).text
}

fn describe(run: &Run, pc: RunAddress) -> Option<Fixed> {
    let file = run.file_at(pc)?;
    let (flow, machine) = (&file.inside(file.routine(pc)?)?.0.flow, run.program.machine);
    let index = flow.instruction_at(file.module.at_link_time(pc))?;
    let mut text =
        crate::asm::instruction_text(&file.functions.code, flow.instructions()[index], Syntax::Intel);
    let target = match flow.instructions()[index].control {
        Control::Call(memlens_isa::Destination::Direct(to))
        | Control::Jump(memlens_isa::Destination::Direct(to))
        | Control::Branch(_, to) => Some(to),
        _ => None,
    };
    if let Some((start, name)) =
        text.rfind("0x").zip(target.and_then(|to| file.code_name(file.module.at_run_time(to))))
    {
        text.replace_range(start.., &if name.1 == 0 { name.0 } else { format!("{}+{}", name.0, name.1) });
    }
    let written = flow
        .operations(index)
        .iter()
        .filter(|each| !matches!(each, Operation::Clobber(_)))
        .flat_map(|each| each.writes().iter());
    let is_named = |name: &String| text.split(|each: char| !each.is_alphanumeric()).any(|word| word == name);
    let part = |register| {
        [1, 2, 4]
            .into_iter()
            .map(|size| (machine.part_name(register, size), size))
            .find(|(name, _)| is_named(name) && !is_named(&machine.name(register)))
    };
    let mut sets: Vec<_> = written
        .filter_map(|register| Some((RegisterNumber(machine.dwarf_number(register)?), part(register))))
        .collect();
    sets.dedup();
    // Most instructions change the flags in passing; only a comparison is there to do so.
    let stores = flow.accesses(index).iter().any(|access| access.stored.is_some());
    if sets.is_empty() && !stores && flow.instructions()[index].sets_flags {
        sets.push((FLAGS, None));
    }
    Some(Fixed { text, sets })
}

/// What a step did, given the moment after it, with its blocks.
pub(crate) fn changes(
    run: &Run,
    (all, after): (&[Allocation], &Moment),
    step: &Step,
    fixed: &Fixed,
) -> Result<Vec<Change>, Error> {
    let stores = step.writes.iter().filter(|write| write.origin == Origin::Instruction);
    let is_call = run.instruction(step.pc).is_some_and(|each| matches!(each.control, Control::Call(_)));
    let in_library = run.file_at(step.next).and_then(|file| file.routine(step.next)).is_none()
        || !step.library_registers.is_empty();
    let mut changes: Vec<_> =
        stores.filter(|_| !(is_call && in_library)).map(|write| store(after, write, is_call)).collect();
    // A register that gets the value that it had is set all the same.
    let thread =
        after.snapshot.threads.iter().find(|thread| thread.id == step.thread).filter(|_| !in_library);
    let same = fixed
        .sets
        .iter()
        .filter(|(register, _)| step.registers.iter().all(|change| change.register != *register));
    let same = same.filter_map(|(register, _)| {
        thread?.registers.get(*register).map(|value| RegisterChange {
            register: *register,
            before: value,
            after: value,
        })
    });
    let own = step.registers.iter().copied().chain(same).filter(|_| !(is_call && in_library));
    let is_test = fixed.sets.iter().any(|(register, _)| *register == FLAGS);
    changes.extend(
        own.filter(|change| change.register != FLAGS || is_test)
            .filter_map(|change| register(after, change, fixed)),
    );
    if in_library {
        changes.extend(library(run, (all, after), step)?);
        let result =
            run.program.machine.results.first().and_then(|result| run.program.machine.dwarf_number(*result));
        let returned =
            step.library_registers.iter().filter(|change| is_call && Some(change.register.0) == result);
        changes.extend(returned.filter_map(|change| register(after, *change, fixed)));
    }
    Ok(changes)
}

fn register(
    moment: &Moment,
    RegisterChange { register, before, after }: RegisterChange,
    fixed: &Fixed,
) -> Option<Change> {
    let (machine, name) = (
        moment.program.machine,
        if register == FLAGS { "flags".into() } else { moment.register_name(register)? },
    );
    let own = machine.register_of_dwarf(register.0);
    let part = fixed.sets.iter().find(|(each, _)| *each == register).and_then(|(_, part)| part.as_ref());
    let meant = meaning(moment, after as u64);
    let text = match (part, own) {
        (_, None) => {
            format!("flags = {}", Some(flags(after)).filter(|set| !set.is_empty()).unwrap_or("none".into()))
        }
        (_, Some(own)) if own == machine.stack_pointer => {
            format!("{name} = {after:#x} ({:+})", after.wrapping_sub(before) as i64)
        }
        (_, Some(own)) if machine.vector.contains(own) => format!("{name} = {after:#x}"),
        (Some((part, size)), _) => {
            let unused = 128 - 8 * size;
            match after.cast_signed() << unused >> unused {
                low if low == after.cast_signed() => format!("{name} = {low} (as {part})"),
                low => format!("{name} = {after:#x} ({part} = {low})"),
            }
        }
        _ if after < 10 => format!("{name} = {after}"),
        _ if meant.is_empty() => format!("{name} = {after:#x}"),
        _ if meant.parse::<i64>().is_ok() => format!("{name} = {meant}"),
        _ => format!("{name} = {after:#x} → {}", meant.trim_start_matches('&')),
    };
    Some(Change { name: Some(name), ..Change::said("register", text) })
}

fn store(after: &Moment, write: &Write, is_call: bool) -> Change {
    let (address, size) = (write.whole.start, write.after.len() as u64);
    let word = after.word(address).filter(|_| size == 8);
    let object = match after.site_without_block(address).holder {
        Holder::Slot(_, SlotKind::Vacant(_)) => after.future_variable(address, size),
        Holder::Variable(id) if !after.is_own(id) => None,
        _ => after.holders(address, Some(size)).pop(),
    };
    let raw = || word.map_or_else(|| raw_bytes(&write.after, 16), |word| word.to_string());
    let (name, value) = match object {
        _ if is_call => {
            ("return address".into(), word.map(|word| return_target(after, word)).unwrap_or_default())
        }
        Some(object) if object.ty.is_some() && object.address() == Some(address) && object.size == size => {
            let value = value_text(after, &object, MAX_TEXT).0;
            (object.path, value)
        }
        Some(object) => match object
            .address()
            .and_then(|own| address.offset_from(own))
            .filter(|&offset| (offset > 0 || size < object.size) && !object.path.starts_with('('))
        {
            Some(offset) => (format!("{}+{offset}", object.path), raw()),
            None if object.path.starts_with('(') => (format!("[{address}]"), raw()),
            None => (object.path, raw()),
        },
        None => (format!("[{address}]"), raw()),
    };
    let bytes: Vec<_> = write.after.iter().take(64).copied().map(Some).collect();
    Change {
        kind: "memory",
        text: format!("{name} = {value}"),
        name: Some(name),
        address: Some(address.to_string()),
        bytes: Some(hex(&bytes)),
    }
}

/// What a library did to the program's own objects, to the heap and to the output.
fn library(run: &Run, (all, after): (&[Allocation], &Moment), step: &Step) -> Result<Vec<Change>, Error> {
    let (mut changes, mut objects) = (Vec::new(), Vec::<Object>::new());
    let now = step.number + 1;
    for write in step.writes.iter().filter(|write| write.origin == Origin::Library) {
        if objects.len() > MAX_NAMED
            || objects
                .iter()
                .any(|object| object.range().is_some_and(|range| range.contains(&write.whole.start)))
        {
            continue;
        }
        let is_own = match after.site_without_block(write.whole.start).holder {
            Holder::Variable(id) | Holder::Slot(id, SlotKind::Dynamic | SlotKind::Canary(_)) => {
                after.is_own(id)
            }
            Holder::Section { module, .. } => run.recording.is_own_module(&module),
            Holder::Block(index) => {
                all[index].direct || after.block_object(index).is_some_and(|object| object.ty.is_some())
            }
            _ => false,
        };
        objects.extend(is_own.then(|| after.site(write.whole.start).root).flatten().filter(|root| {
            root.ty.is_some()
                || !matches!(after.site_without_block(write.whole.start).holder, Holder::Section { .. })
        }));
    }
    let written = objects
        .iter()
        .take(MAX_NAMED)
        .map(|object| format!("{} = {}", object.path, value_text(after, object, MAX_TEXT).0));
    let written: Vec<_> = written.chain((objects.len() > MAX_NAMED).then(|| "more".into())).collect();
    let mut changed = step.blocks.clone();
    changed.sort_unstable();
    for &index in changed.iter().filter(|index| all[**index].died.is_none()).take(MAX_NAMED) {
        let verb = if all[index].block.source == BlockSource::Mapping { "mapped" } else { "allocated" };
        changes.push(Change::said(
            "allocation",
            format!("{verb} {} ({})", all[index].block.name(), count(all[index].block.size, "byte")),
        ));
    }
    let freed = changed.iter().map(|index| &all[*index]).filter(|each| each.born < now).take(MAX_NAMED);
    changes.extend(freed.map(|each| Change::said("release", format!("freed {}", each.block.name()))));
    changes.extend(
        (!written.is_empty()).then(|| Change::said("library", format!("wrote {}", list(&written, "and")))),
    );
    let output = run.recording.output()?;
    let printed: Vec<u8> = output[output.partition_point(|output| output.moment < now)..]
        .iter()
        .take_while(|output| output.moment == now)
        .flat_map(|output| &output.bytes)
        .copied()
        .take(4 * MAX_TEXT)
        .collect();
    if !printed.is_empty() {
        let mut text = "printed ".to_owned();
        quote(&mut text, &printed, MAX_TEXT);
        changes.push(Change::said("output", text));
    }
    Ok(changes)
}
