//! Which GOT slot a stub in the PLT jumps through.
//!
//! Every linker lays its stubs out in a way of its own, so each is followed like any other code, when it is
//! first called.

use std::ops::Range;
use std::sync::OnceLock;

use memlens_isa::Program;
use memlens_model::{Address, Arch, Binary, Role};

use super::CodeMap;
use crate::flow::{Analyser, Constant, Node, Reach, Surroundings};

/// More bytes than any stub has before its jump.
const STUB_SIZE: u64 = 24;

/// What the address of every stub is a multiple of. Mach-O's take six bytes on x86-64.
const ALIGNMENT: u64 = 2;

/// `bx pc`, with which a stub that Thumb code jumps to goes on as Arm code after four bytes.
const LEAVE_THUMB: [u8; 2] = [0x78, 0x47];

/// For each section of stubs, the slots that have been found.
pub(super) struct Stubs(Vec<(Range<Address>, Found)>);

type Found = Vec<OnceLock<Option<Address>>>;

impl Stubs {
    pub fn new(binary: &Binary) -> Self {
        let sections = binary.sections.iter().filter(|section| section.role == Role::Stubs);
        let unknown = |size: u64| vec![OnceLock::new(); size.div_ceil(ALIGNMENT) as usize];
        Self(sections.map(|section| (section.address..section.end(), unknown(section.file_size()))).collect())
    }

    pub fn slot(&self, code: &CodeMap, stub: Address) -> Option<Address> {
        let (section, found) = self.0.iter().find(|(section, _)| section.contains(&stub))?;
        let offset = stub.offset_from(section.start).filter(|offset| offset % ALIGNMENT == 0)?;
        *found.get((offset / ALIGNMENT) as usize)?.get_or_init(|| follow(code, stub))
    }
}

fn follow(code: &CodeMap, mut stub: Address) -> Option<Address> {
    if code.binary.target.arch == Arch::Arm && code.bytes_at(stub).starts_with(&LEAVE_THUMB) {
        stub = stub.plus(4);
    }
    let flow = Analyser::new(code.binary.target)?.analyse(&[stub..stub.plus(STUB_SIZE)], &Unnamed(code));
    let values = flow.values();
    let jump = flow.calls().iter().find(|call| flow.reach(call.instruction) == Reach::Entry)?;
    let Node::Load(load) = values.sole_node(jump.target)? else { return None };
    values.address(load.address).or_else(|| {
        // On i386 the caller has put the GOT's address in ebx.
        let section = |name| code.binary.sections.iter().find(|section| section.name == name);
        let table = section(".got.plt")
            .or_else(|| section(".got"))
            .filter(|_| code.binary.target.arch == Arch::I386)?;
        Some(table.address.plus(load.address.constant as u64))
    })
}

/// The program without its names, which are what is being looked for, and without what its GOT holds.
struct Unnamed<'c, 'a>(&'c CodeMap<'a>);

impl Program for Unnamed<'_, '_> {
    fn bytes_at(&self, address: Address) -> &[u8] {
        self.0.bytes_at(address)
    }

    fn name_at(&self, _: Address) -> Option<&[u8]> {
        None
    }
}

impl Surroundings for Unnamed<'_, '_> {
    fn constant_at(&self, address: Address, size: u32) -> Option<Constant> {
        let (_, section) = self.0.memory.section_at(address)?;
        self.0.constant(address, size).filter(|_| section.role == Role::Stubs)
    }
}
