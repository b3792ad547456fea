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
    #[serde(flatten)]
    names: Names,
    track: Track,
    #[serde(skip)]
    is_used: bool,
}

#[derive(Default, Serialize)]
struct Names {
    name: String,
    /// What instructions call it at other widths.
    parts: Vec<String>,
    /// Whether it is the stack pointer or a frame pointer, which are marked beside the stack.
    is_marker: bool,
}

/// Something that a moment is the first to show of a register.
pub(super) struct News(Option<RegisterNumber>, Fact);

enum Fact {
    Named(Names),
    Used,
    Reads(String, String),
}

/// Follows the registers from moment to moment. They are by their numbers, after the program counter.
#[derive(Default)]
pub(super) struct Watch(Vec<Watched>);

#[derive(Default)]
struct Watched {
    value: Option<u128>,
    /// Those of its meaning.
    grounds: Grounds,
    is_used: bool,
}

fn serialize_used<S: Serializer, K>(all: &BTreeMap<K, Register>, to: S) -> Result<S::Ok, S::Error> {
    let mut used: Vec<_> =
        all.values().filter(|register| register.is_used || register.names.is_marker).collect();
    used.sort_by_key(|register| !register.names.is_marker);
    to.collect_seq(used)
}

impl Watch {
    /// What is new at a moment. A register is embedded only if it `is_used` at some moment.
    pub fn news(
        &mut self,
        moment: &Moment,
        since: &Since,
        is_used: impl Fn(RegisterNumber) -> bool,
    ) -> Vec<News> {
        let mut news = Vec::new();
        let Some(thread) = moment.snapshot.threads.first() else { return news };
        let (machine, is_x86) = (moment.program.machine, moment.snapshot.target.arch == Arch::X86_64);
        let numbered = thread.registers.iter().map(|(register, value)| (Some(register), value));
        for (key, value) in numbered.chain([(None, thread.pc.0.into())]) {
            let own = key.and_then(|key| machine.register_of_dwarf(key.0));
            let (is_flags, is_vector) =
                (is_x86 && key == Some(FLAGS), own.is_some_and(|own| machine.vector.contains(own)));
            if key.is_some() && own.is_none() && !is_flags {
                continue;
            }
            let place = key.map_or(0, |key| usize::from(key.0) + 1);
            self.0.resize_with(self.0.len().max(place + 1), Watched::default);
            let register = &mut self.0[place];
            if !register.is_used && key.is_none_or(&is_used) {
                register.is_used = true;
                news.push(News(key, Fact::Used));
            }
            if register.value.is_none() {
                let name = match own {
                    Some(own) if is_vector => machine.part_name(own, 16),
                    Some(own) => machine.name(own),
                    None if is_flags => "flags".into(),
                    None => if is_x86 { "rip" } else { "pc" }.into(),
                };
                let sizes: &[u32] = if is_vector { &[16, 32, 64] } else { &[1, 2, 4] };
                let parts = sizes.iter().filter_map(|&size| Some(machine.part_name(own?, size))).collect();
                let is_marker = own
                    .is_some_and(|own| own == machine.stack_pointer || machine.frame_pointers.contains(&own));
                news.push(News(key, Fact::Named(Names { name, parts, is_marker })));
            }
            if register.value.replace(value) != Some(value) || !is_vector && !since.keeps(&register.grounds) {
                let meant;
                (meant, register.grounds) = moment.with_grounds(|| match is_flags {
                    true => flags(value),
                    false if is_vector => String::new(),
                    false => meaning(moment, value as u64),
                });
                news.push(News::reading(key, value, meant));
            }
        }
        news
    }
}

impl News {
    /// The moment after the last step as that step left it, and not as the library's `exit` then did.
    pub fn of_last(step: &Step) -> Vec<Self> {
        let changed = step.registers.iter().map(|change| (Some(change.register), change.after));
        let all = changed.chain([(None, step.next.0.into())]);
        all.map(|(key, value)| Self::reading(key, value, String::new())).collect()
    }

    fn reading(key: Option<RegisterNumber>, value: u128, meant: String) -> Self {
        Self(key, Fact::Reads(format!("{value:#x}"), meant))
    }
}

impl Registers {
    /// Adds a moment.
    pub fn add(&mut self, number: usize, news: Vec<News>) {
        for News(key, fact) in news {
            let register = self.all.entry(key).or_default();
            match fact {
                Fact::Named(names) => register.names = names,
                Fact::Used => register.is_used = true,
                Fact::Reads(value, meant) => register.track.set(number, self.readings.number((value, meant))),
            }
        }
    }

    /// About how many bytes it takes in a page.
    pub fn size(&self) -> usize {
        self.readings.len() * 12
    }
}
