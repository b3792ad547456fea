//! The registers of the thread that acts, moment after moment.

use std::collections::BTreeMap;

use memlens_analysis::running::{Grounds, Moment};
use memlens_history::replay::Step;
use memlens_model::{Arch, RegisterNumber};
use serde::{Serialize, Serializer};

use super::since::Since;
use super::tables::{Table, Track};
use crate::show::{FLAGS, flags, meaning};

#[derive(Default, Serialize)]
pub(super) struct Registers {
    /// Each a value in hex, and what it likeliest means.
    readings: Table<(String, String)>,
    /// The program counter has no number.
    #[serde(rename = "registers", serialize_with = "serialize_used")]
    all: BTreeMap<Option<RegisterNumber>, Register>,
}

#[derive(Default, Serialize)]
struct Register {
    name: String,
    /// What instructions call it at other widths.
    parts: Vec<String>,
    /// Whether it is the stack pointer or a frame pointer, which are marked beside the stack.
    is_marker: bool,
    track: Track,
    #[serde(skip)]
    value: Option<u128>,
    /// Those of its meaning.
    #[serde(skip)]
    grounds: Grounds,
    #[serde(skip)]
    is_used: bool,
}

fn serialize_used<S: Serializer, K>(all: &BTreeMap<K, Register>, to: S) -> Result<S::Ok, S::Error> {
    let mut used: Vec<_> = all.values().filter(|register| register.is_used || register.is_marker).collect();
    used.sort_by_key(|register| !register.is_marker);
    to.collect_seq(used)
}

impl Registers {
    /// Adds a moment. A register is embedded only if it `is_used` at some moment.
    pub fn add(
        &mut self,
        number: usize,
        moment: &Moment,
        since: &Since,
        is_used: impl Fn(RegisterNumber) -> bool,
    ) {
        let Some(thread) = moment.snapshot.threads.first() else { return };
        let (machine, is_x86) = (moment.program.machine, moment.snapshot.target.arch == Arch::X86_64);
        let numbered = thread.registers.iter().map(|(register, value)| (Some(register), value));
        for (key, value) in numbered.chain([(None, thread.pc.0.into())]) {
            let register = self.all.entry(key).or_default();
            let own = key.and_then(|key| machine.register_of_dwarf(key.0));
            let (is_flags, is_vector) =
                (is_x86 && key == Some(FLAGS), own.is_some_and(|own| machine.vector.contains(own)));
            if key.is_some() && own.is_none() && !is_flags {
                continue;
            }
            register.is_used |= key.is_none_or(&is_used);
            if register.value.is_none() {
                register.name = match own {
                    Some(own) if is_vector => machine.part_name(own, 16),
                    Some(own) => machine.name(own),
                    None if is_flags => "flags".into(),
                    None => if is_x86 { "rip" } else { "pc" }.into(),
                };
                let sizes: &[u32] = if is_vector { &[16, 32, 64] } else { &[1, 2, 4] };
                register.parts =
                    sizes.iter().filter_map(|&size| Some(machine.part_name(own?, size))).collect();
                register.is_marker = own
                    .is_some_and(|own| own == machine.stack_pointer || machine.frame_pointers.contains(&own));
            }
            if register.value.replace(value) != Some(value) || !is_vector && !since.keeps(&register.grounds) {
                let meant;
                (meant, register.grounds) = moment.with_grounds(|| match is_flags {
                    true => flags(value),
                    false if is_vector => String::new(),
                    false => meaning(moment, value as u64),
                });
                register.track.set(number, self.readings.number((format!("{value:#x}"), meant)));
            }
        }
    }

    /// Adds the moment after the last step as that step left it, and not as the library's `exit` then did.
    pub fn add_last(&mut self, number: usize, step: &Step) {
        let changed = step.registers.iter().map(|change| (Some(change.register), change.after));
        for (key, value) in changed.chain([(None, step.next.0.into())]) {
            let register = self.all.entry(key).or_default();
            register.track.set(number, self.readings.number((format!("{value:#x}"), String::new())));
        }
    }

    /// About how many bytes it takes in a page.
    pub fn size(&self) -> usize {
        self.readings.len() * 12
    }
}
