//! The address space and the statics as the page draws them.

use foldhash::HashMap;
use memlens_analysis::names::shorten;
use memlens_analysis::ownership::Owner;
use memlens_analysis::statics::{Static, Statics};
use memlens_model::{Address, Language};
use serde::Serialize;

use super::sections::Memory;
use super::variable::Variable;
use super::{Hex, wording};
use crate::Place;
use crate::page::{Links, List, Page, TypeName};

/// How many statics are prepared before the room is looked at again.
const BATCH: usize = 8192;

/// The length at which a value is cut short.
const MAX_VALUE: usize = 200;

#[derive(Serialize)]
struct AddressSpace<'a> {
    /// What sort of file it is.
    title: &'static str,
    notes: Vec<&'static str>,
    #[serde(flatten)]
    memory: Memory<'a>,
    /// More of each section.
    uses: Vec<Use>,
}

#[derive(Serialize)]
struct Use {
    holds: &'static str,
    main: bool,
    /// The address that its statics' offsets count from, if they have addresses.
    base: Option<Hex>,
    /// The bytes of the statics that were chosen, whether or not they fit in the page.
    chosen: u64,
}

#[derive(Serialize)]
struct Entry {
    key: String,
    name: String,
    /// Its name without its path, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    brief: Option<String>,
    own: bool,
    section: u32,
    offset: u64,
    size: u64,
    cost: u64,
}

#[derive(Serialize)]
struct Sheet {
    #[serde(rename = "type")]
    ty: Option<TypeName>,
    place: String,
    origin: Option<String>,
    value: Option<String>,
    bytes: Option<String>,
    reason: &'static str,
    shares: Option<String>,
}

/// Adds the address space, and as many of some statics as fit in `room`. `kept` says how they are ordered.
pub fn embed(
    page: &mut Page,
    links: &mut Links,
    statics: &Statics,
    (chosen, kept): (&[&Static], &str),
    room: usize,
) {
    page.add("address-space", &address_space(statics, chosen));
    let (mut list, mut places) = (List::new("static", room), Vec::new());
    let mut seen = HashMap::<String, usize>::default();
    list.fill(chosen, BATCH, |batch| {
        let item = |(mut variable, each): (Variable<'_>, &&Static)| {
            variable.add_bytes(statics, each);
            let (mut entry, sheet) = describe(statics, each, variable, links);
            let number = seen.entry(entry.key.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *number > 1 {
                entry.key += &format!("~{number}");
            }
            if !statics.binary.section(each.extent.section).is_thread_local() {
                let start = each.extent.address;
                places.push((start..Address(start.0.saturating_add(entry.size)), entry.key.clone()));
            }
            (entry, sheet)
        };
        Variable::all(statics, batch, MAX_VALUE).into_iter().zip(batch).map(item).collect()
    });
    links.set_statics(places);
    page.add_list(list, chosen.len(), kept);
}

fn describe(statics: &Statics, each: &Static, variable: Variable<'_>, links: &Links) -> (Entry, Sheet) {
    let (name, extent) = (crate::text::cut(&variable.path(), MAX_VALUE), each.extent);
    let entry = Entry {
        key: name.clone(),
        brief: (each.language == Language::Rust && !each.is_literal()).then(|| shorten(&name)),
        name,
        own: each.declared.as_ref().is_none_or(|line| Owner::of_file(&line.file) == Owner::Own),
        section: extent.section.0,
        offset: extent.address.offset_from(statics.binary.section(extent.section).address).unwrap_or(0),
        size: extent.size,
        cost: extent.cost,
    };
    let literal = || each.is_literal().then(|| TypeName { text: "string literal".into(), link: None });
    let sheet = Sheet {
        ty: variable.ty.as_ref().map(|ty| links.name(ty, each.language)).or_else(literal),
        place: variable.place(),
        origin: variable.declared.as_ref().map(Place::short),
        value: variable.value.filter(|_| !each.is_literal()),
        bytes: variable.bytes,
        reason: wording::reason(variable.reason),
        shares: variable.shares.map(Into::into),
    };
    (entry, sheet)
}

fn address_space<'a>(statics: &'a Statics, chosen: &[&Static]) -> AddressSpace<'a> {
    let (binary, memory) = (statics.binary, Memory::new(statics));
    let describe = |(section, reported): (&memlens_model::Section, &super::sections::Section)| Use {
        holds: wording::contents(section.role),
        main: reported.is_main,
        base: (binary.kind.is_linked() && !section.is_thread_local()).then_some(Hex(section.address.0)),
        chosen: 0,
    };
    let mut uses: Vec<_> = binary.sections.iter().zip(&memory.sections).map(describe).collect();
    for each in chosen {
        let sum = &mut uses[each.extent.section.0 as usize].chosen;
        *sum = sum.saturating_add(each.extent.cost);
    }
    let notes = vec![memory.of_addresses, wording::NOT_IN_THE_FILE];
    AddressSpace { title: wording::kind(binary.kind).1, notes, memory, uses }
}
