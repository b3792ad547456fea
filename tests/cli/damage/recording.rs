//! Damage inside a recording, under sound checksums and compression. The fuzz targets use this file too.
//!
//! It follows docs/recording-format.md, and shares no code with the reader.

use fastrand::Rng;

/// The magic number and the version.
const LEAD: usize = 12;
const FILE: u32 = 2;
const PAGES: u32 = 3;
const CHUNK: u32 = 5;
const BLOCKS: u32 = 7;

#[derive(Clone)]
struct Record {
    kind: u32,
    head: Vec<u8>,
    body: Vec<u8>,
}

/// The recording with one of its parts given to `change`, or with a record lost, doubled or moved.
///
/// There is none if earlier damage keeps the chosen part from being unpacked.
pub fn changed(file: &[u8], dice: &mut Rng, change: impl FnOnce(&mut Vec<u8>, &mut Rng)) -> Option<Vec<u8>> {
    let (lead, mut records) = (file.get(..LEAD)?, records(file)?);
    let of_kind = |kind| (0..records.len()).filter(|at| records[*at].kind == kind).collect::<Vec<_>>();
    // Most of the format is in the chunks. The first file is the program.
    let at = match dice.u8(..8) {
        0..4 => dice.choice(of_kind(CHUNK)),
        4 => dice.choice(of_kind(PAGES)),
        5 | 6 => of_kind(FILE).first().copied(),
        _ => dice.choice(0..records.len()),
    }?;
    match dice.u8(..40) {
        0 => drop(records.remove(at)),
        1 => records.insert(dice.usize(..records.len()), records[at].clone()),
        2 => records[at..].rotate_left(1),
        _ => records[at].change(dice, change)?,
    }
    Some(lead.iter().copied().chain(records.iter().flat_map(Record::framed)).collect())
}

fn records(file: &[u8]) -> Option<Vec<Record>> {
    let (mut rest, mut records) = (&file[LEAD..], Vec::new());
    while let Some(frame) = rest.split_off(..24) {
        let field = |index: usize| u32::from_le_bytes(frame.as_chunks().0[index]);
        let mut take = |size: u32| Some(rest.split_off(..size as usize)?.to_vec());
        records.push(Record { kind: field(0), head: take(field(1))?, body: take(field(2))? });
    }
    Some(records)
}

impl Record {
    fn framed(&self) -> Vec<u8> {
        let Self { kind, head, body } = self;
        let fields =
            [*kind, head.len() as u32, body.len() as u32, crc32fast::hash(head), crc32fast::hash(body)];
        let fields = fields.map(u32::to_le_bytes).concat();
        [&fields, &crc32fast::hash(&fields).to_le_bytes()[..], head, body].concat()
    }

    fn change(&mut self, dice: &mut Rng, change: impl FnOnce(&mut Vec<u8>, &mut Rng)) -> Option<()> {
        match self.kind {
            _ if self.body.is_empty() || dice.u8(..8) == 0 => change(&mut self.head, dice),
            CHUNK => {
                let ((steps, mut sizes), cover): ((u32, Vec<(usize, usize)>), _) =
                    postcard::take_from_bytes(&self.head).ok()?;
                let column = dice.choice(0..sizes.len())?;
                let start = sizes[..column].iter().try_fold(0usize, |sum, size| sum.checked_add(size.0))?;
                let range = start..start.checked_add(sizes[column].0)?;
                let (packed, size) = repacked(self.body.get(range.clone())?, |plain| change(plain, dice))?;
                sizes[column] = (packed.len(), size);
                self.body.splice(range, packed);
                self.head = [&postcard::to_allocvec(&(steps, sizes)).ok()?, cover].concat();
            }
            BLOCKS => {
                let blocks: u64 = postcard::from_bytes(&self.head).ok()?;
                let (packed, size) = repacked(&self.body, |plain| change(plain, dice))?;
                (self.head, self.body) = (postcard::to_allocvec(&(blocks, size)).ok()?, packed);
            }
            FILE => {
                let (role, path): (u8, String) = postcard::from_bytes(&self.head).ok()?;
                let (packed, size) = repacked(&self.body, |plain| change(plain, dice))?;
                (self.head, self.body) = (postcard::to_allocvec(&(role, path, size)).ok()?, packed);
            }
            // Pages keep their size.
            PAGES => {
                let keeping_size = |plain: &mut Vec<u8>| {
                    let window = super::bytes::window(plain, 64, dice);
                    let mut part = plain[window.clone()].to_vec();
                    change(&mut part, dice);
                    plain[window].iter_mut().zip(part).for_each(|(old, new)| *old = new);
                };
                self.body = repacked(&self.body, keeping_size)?.0;
            }
            _ => change(&mut self.body, dice),
        }
        Some(())
    }
}

/// Changes what a zstd frame holds, and gives the new frame with the size of its contents.
fn repacked(packed: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Option<(Vec<u8>, usize)> {
    let mut plain = if packed.is_empty() { Vec::new() } else { zstd::decode_all(packed).ok()? };
    change(&mut plain);
    Some((if plain.is_empty() { Vec::new() } else { zstd::bulk::compress(&plain, 1).ok()? }, plain.len()))
}
