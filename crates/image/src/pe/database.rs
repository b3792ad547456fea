//! A PDB's streams: which build it belongs to, and where its types, modules and symbols are.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use memlens_model::{Binary, BinaryKind, Section, Target};
use object::pe;

use super::codeview::{Cursor, Place};
use super::msf::{MAGIC, Msf};
use super::{binary, target_of};
use crate::bytes::{c_string, text};
use crate::container::Format;
use crate::store::Buffer;
use crate::{Cause, Error, Image, Store};

const INFO: usize = 1;
const TYPES: usize = 2;
const DEBUG_INFO: usize = 3;
const IDS: usize = 4;

/// What ties a PDB to one link of one program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct BuildId {
    pub guid: [u8; 16],
    pub age: u32,
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (head, tail) = (u128::from_le_bytes(self.guid), u128::from_be_bytes(self.guid));
        let parts = [(head >> 32) as u16, (head >> 48) as u16, (tail >> 48) as u16];
        let [b, c, d] = parts.map(|part| format!("{part:04X}"));
        write!(f, "{{{:08X}-{b}-{c}-{d}-{:012X}}} age {}", head as u32, tail & ((1 << 48) - 1), self.age)
    }
}

/// The headers of a PDB.
pub(crate) struct Pdb<'s> {
    msf: Msf<'s>,
    pub(super) id: BuildId,
    pub(super) target: Target,
    header: Header,
}

/// The header of the stream that describes the linked program. The PDB that a compiler writes has none.
#[derive(Clone, Copy, Default)]
struct Header {
    age: u32,
    globals: Option<u16>,
    machine: u16,
    /// The sizes of its parts: modules, contributions, five that are not needed, and a list of streams.
    sizes: [u32; 7],
}

impl Header {
    const SIZE: usize = 64;

    fn read(mut bytes: Cursor) -> Option<Self> {
        let age = bytes.skip(8)?.u32()?;
        let globals = bytes.skip(8)?.u16();
        let [modules, shares, map, files, servers, _, streams, edits] = bytes.skip(2)?.words()?;
        let sizes = [modules, shares, map, files, servers, edits, streams];
        Some(Self { age, globals, machine: bytes.skip(2)?.u16()?, sizes })
    }

    fn parts(self, stream: &[u8]) -> Result<[Cursor<'_>; 7], Cause> {
        let mut rest = Cursor(stream.get(Self::SIZE..).unwrap_or_default());
        let parts = self.sizes.map(|size| rest.take(size as usize));
        if parts.iter().any(Option::is_none) {
            return Err(Cause::Damaged("its list of modules does not fit its stream".into()));
        }
        Ok(parts.map(Option::unwrap_or_default))
    }
}

impl<'s> Pdb<'s> {
    pub(crate) fn recognises(data: &[u8]) -> bool {
        data.starts_with(MAGIC)
    }

    pub(crate) fn parse(data: &'s [u8]) -> Result<Self, Cause> {
        let msf = Msf::parse(data)?;
        let mut info = Cursor(msf.head(INFO));
        let own = info.skip(8).and_then(|info| Some(BuildId { age: info.u32()?, guid: info.array()? }));
        let own = own.ok_or_else(|| Cause::Damaged("it has no GUID".into()))?;
        let header = Header::read(Cursor(msf.head(DEBUG_INFO))).unwrap_or_default();
        // Tools that add to a PDB raise its own age, and leave that of the link.
        let id = BuildId { age: if header.age == 0 { own.age } else { header.age }, ..own };
        Ok(Self { msf, id, target: target_of(pe::Machine(header.machine)), header })
    }

    /// The program's sections, at their relative addresses and without their bytes.
    pub(super) fn binary(&self) -> Result<Binary<'s>, Cause> {
        let stream = self.msf.stream(DEBUG_INFO, usize::MAX);
        let [.., streams] = self.header.parts(&stream)?;
        Ok(Binary::of_sections(BinaryKind::PositionIndependent, self.target, self.sections(streams)))
    }

    fn sections(&self, streams: Cursor) -> Vec<Section<'s>> {
        const REORDERING: usize = 4;
        const SECTION_HEADERS: usize = 5;
        let stream = |index: usize| { streams }.skip(2 * index)?.u16().filter(|number| *number != u16::MAX);
        // Where a tool has reordered the code after the link, no place in the PDB holds any more.
        let Some(number) = stream(SECTION_HEADERS).filter(|_| stream(REORDERING).is_none()) else {
            return Vec::new();
        };
        let bytes = self.msf.stream(number.into(), usize::MAX);
        let mut headers = Cursor(&bytes);
        let next = || {
            let name = [&headers.array::<8>()?[..], &[0]].concat();
            let [size, start, .., flags] = headers.words::<8>()?;
            let range = start.into()..u64::from(start) + u64::from(size);
            Some(binary::section(
                text(c_string(&name, 0)).into_owned().into(),
                range,
                pe::SectionFlags(flags),
            ))
        };
        std::iter::from_fn(next).collect()
    }
}

/// An open PDB. Its streams are put together when they are first asked for.
pub struct Database<'s> {
    store: &'s Store,
    msf: Msf<'s>,
    streams: Vec<OnceLock<&'s [u8]>>,
    globals: Option<u16>,
    contributions: Cursor<'s>,
    /// The relative address of each section.
    pub sections: Vec<u64>,
    /// The objects that were linked.
    pub modules: Vec<Module<'s>>,
}

/// One object of a linked program.
pub struct Module<'s> {
    /// Its path.
    pub name: &'s str,
    stream: usize,
    /// The sizes of its symbols, of lines in an obsolete form, and of its lines.
    sizes: [u32; 3],
}

impl<'s> Image<'s> {
    /// Its streams, if it is a PDB.
    pub fn database(&self) -> Result<Option<Database<'s>>, Error> {
        let Format::Pdb(file) = &*self.format else { return Ok(None) };
        Database::open(self.store(), file).map(Some).map_err(|cause| cause.of(self.path()))
    }
}

impl<'s> Database<'s> {
    fn open(store: &'s Store, file: &Pdb<'s>) -> Result<Self, Cause> {
        let mut database = Self {
            store,
            msf: file.msf.clone(),
            streams: vec![OnceLock::new(); file.msf.stream_count()],
            globals: file.header.globals,
            contributions: Cursor::default(),
            sections: Vec::new(),
            modules: Vec::new(),
        };
        let [mut modules, contributions, .., streams] = file.header.parts(database.stream(DEBUG_INFO))?;
        database.contributions = contributions;
        database.sections = file.sections(streams).iter().map(|section| section.address.0).collect();
        let mut is_taken = vec![false; database.streams.len()];
        let next = || {
            let (stream, sizes) = (usize::from(modules.skip(34)?.u16()?), modules.words()?);
            let name = str::from_utf8(modules.skip(16)?.text()?).unwrap_or_default();
            modules.text()?;
            modules.skip(modules.0.len() % 4)?;
            // Damage could have thousands of modules read one large stream.
            let is_own = is_taken.get_mut(stream).is_some_and(|taken| !std::mem::replace(taken, true));
            Some(Module { name, stream: if is_own { stream } else { usize::MAX }, sizes })
        };
        database.modules = std::iter::from_fn(next).take(u16::MAX.into()).collect();
        Ok(database)
    }

    fn stream(&self, number: usize) -> &'s [u8] {
        let read = || match self.msf.stream(number, usize::MAX) {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.store.keep(Buffer::Small(bytes)),
        };
        self.streams.get(number).map_or(&[], |stream| stream.get_or_init(read))
    }

    /// The stream of types, with its header.
    pub fn types(&self) -> &'s [u8] {
        self.stream(TYPES)
    }

    /// The stream of the IDs of functions and strings, with its header.
    pub fn ids(&self) -> &'s [u8] {
        self.stream(IDS)
    }

    /// The symbol records that belong to no module.
    pub fn globals(&self) -> &'s [u8] {
        self.globals.map_or(&[], |number| self.stream(number.into()))
    }

    /// The strings that the names of source files are kept in.
    pub fn strings(&self) -> &'s [u8] {
        let find = || {
            let mut info = Cursor(self.stream(INFO));
            let size = info.skip(28)?.u32()?;
            let (names, [count, _]) = (info.take(size as usize)?, info.words()?);
            // A hash table's two sets of bits come before its entries.
            for _ in 0..2 {
                let words = info.u32()? as usize;
                info.skip(words.checked_mul(4)?)?;
            }
            let mut entries = (0..count).map_while(|_| info.words());
            let [_, stream] = entries.find(|[name, _]| c_string(names.0, *name) == b"/names")?;
            self.stream(stream as usize).get(12..)
        };
        find().unwrap_or_default()
    }

    /// A module's symbol records, and the subsections with its lines.
    pub fn module(&self, index: usize) -> (&'s [u8], &'s [u8]) {
        let Some(module) = self.modules.get(index) else { return (&[], &[]) };
        let mut rest = Cursor(self.stream(module.stream));
        let [symbols, _, lines] = module.sizes.map(|size| rest.take(size as usize).unwrap_or_default().0);
        (symbols.get(4..).unwrap_or_default(), lines)
    }

    /// The size of the longest run of symbol records, a module's or the globals'.
    pub fn largest_symbols(&self) -> usize {
        self.modules.iter().map(|module| module.sizes[0] as usize).fold(self.globals().len(), usize::max)
    }

    /// A module's first symbol records, which cost nothing to get.
    pub fn module_head(&self, index: usize) -> &'s [u8] {
        self.modules.get(index).and_then(|module| self.msf.head(module.stream).get(4..)).unwrap_or_default()
    }

    /// Each module's shares of the sections: where one starts, its size, and the module.
    pub fn contributions(&self) -> impl Iterator<Item = (Place, u32, usize)> + use<'s> {
        const WITH_SECTION_NUMBERS: u32 = 0xeffe_0000 + 20_140_516;
        let mut rest = self.contributions;
        let size = if rest.u32() == Some(WITH_SECTION_NUMBERS) { 32 } else { 28 };
        std::iter::from_fn(move || {
            let [section, offset, size, _, module] = rest.take(size)?.words()?;
            Some((Place { section: section as u16, offset }, size, usize::from(module as u16)))
        })
    }

    /// The relative address of a place.
    pub fn address(&self, place: Place) -> Option<u64> {
        Some(self.sections.get(usize::from(place.section).checked_sub(1)?)? + u64::from(place.offset))
    }
}
