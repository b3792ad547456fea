//! The stack, the heap and the statics, moment after moment.
//!
//! Most steps change little, so a card is kept for as long as its grounds hold. So are the rows of each object, since
//! a frame's card is drawn again at each line.

use std::ops::Range;

use foldhash::HashMap;
use memlens_analysis::running::{FrameId, Grounds, Holder, Moment, Object, Typed, overlap};
use memlens_model::{BlockSource, RegisterNumber, RunAddress, ScopeId, SourceLine};
use serde::Serialize;

use super::since::Since;
use super::tables::{Table, Track};
use crate::show::{Card, Row, Rows, rows_of, wording};
use crate::text::{count, grouped};

/// How many threads are drawn; of each, how many of its innermost and outermost frames; and how many blocks.
const MAX_THREADS: usize = 8;
const INNER_FRAMES: usize = 20;
const OUTER_FRAMES: usize = 6;
const MAX_BLOCKS: usize = 24;

/// Among how many of the newest blocks those are looked for that nothing points at.
const MAX_SEARCHED: usize = 1024;

/// How large a variable that is out of scope may be, and how many writes back it may have got its value.
const MAX_FILLED: usize = 64;

/// Of how many objects the rows are kept.
const MAX_OBJECTS: usize = 256;

/// A write: the moment that shows it, the moment of the step behind it, its address and its size.
pub(super) type Entry = (usize, usize, u64, u64);

/// What has changed since the moment before, and the writes up to now.
type Past<'p> = (&'p Since, &'p [Entry]);

#[derive(Default, Serialize)]
pub(super) struct Memory {
    rows: Table<Row>,
    cards: Table<Drawn>,
    /// Lists of cards, which the tracks choose from.
    panes: Table<Vec<u32>>,
    stack: Track,
    heap: Track,
    statics: Track,
    #[serde(skip)]
    kept: HashMap<Key, Kept>,
    #[serde(skip)]
    earlier: HashMap<Key, Kept>,
    #[serde(skip)]
    objects: Objects,
}

/// A card whose rows are places in the table of rows.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Drawn {
    #[serde(flatten)]
    card: Card<u32>,
    /// For a frame, the name of its file and its line, which tell whose names in the source it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<(String, u32)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// A thread, a frame's place from the outermost, its line and scope, and the registers that it counts from.
    Frame(u32, usize, Option<u32>, Option<ScopeId>, [Option<RunAddress>; 3]),
    /// A block, and whether it is freed.
    Block(usize, bool),
    Statics(u32),
}

#[derive(Default)]
struct Kept {
    cards: Vec<u32>,
    bytes: Vec<Range<RunAddress>>,
    targets: Vec<u64>,
    grounds: Grounds,
}

/// The rows of objects, by their bytes, types and paths.
#[derive(Default)]
struct Objects(HashMap<Identity, (Vec<Row>, Grounds)>);

type Identity = (Range<RunAddress>, Option<Typed>, String);

impl Objects {
    fn rows(&mut self, moment: &Moment, object: &Object, max_elements: usize) -> Vec<Row> {
        let make = || rows_of(moment, object, max_elements);
        let Some(bytes) = object.range() else { return make() };
        let known = self.0.entry((bytes, object.ty, object.path.clone()));
        let (rows, grounds) = known.or_insert_with(|| moment.with_grounds(make));
        moment.rest_on(grounds);
        rows.clone()
    }
}

/// Whether the call with a return address at `slot` is seen to have written all of an object.
fn has_filled(writes: &[Entry], slot: Option<RunAddress>, object: &Object) -> bool {
    let Some(bytes) = object.range().filter(|_| object.size <= MAX_FILLED as u64) else { return false };
    let latest = writes.iter().rev().take(MAX_FILLED);
    let own = latest.take_while(|(.., address, _)| Some(RunAddress(*address)) != slot);
    (bytes.start.0..bytes.end.0)
        .all(|byte| own.clone().any(|(.., address, size)| (*address..address + size).contains(&byte)))
}

impl Memory {
    /// Draws a moment. Blocks that nothing points at are drawn if they are `wanted`.
    pub fn add(
        &mut self,
        number: usize,
        moment: &Moment,
        past @ (since, _): Past,
        wanted: &dyn Fn(usize) -> bool,
    ) {
        let has_room = self.objects.0.len() < MAX_OBJECTS;
        self.objects.0.retain(|_, (_, grounds)| has_room && since.keeps(grounds));
        self.earlier = std::mem::take(&mut self.kept);
        let (mut stack, mut statics, mut heap, mut targets) = Default::default();
        if let Some(first) = moment.snapshot.threads.first() {
            for thread in 0..moment.snapshot.threads.len().min(MAX_THREADS) {
                self.add_thread(moment, thread, past, (&mut stack, &mut targets));
            }
            if let Some(more @ 1..) = moment.snapshot.threads.len().checked_sub(MAX_THREADS) {
                stack.push(self.note(format!("{} more threads", grouped(more as u64))));
            }
            self.draw(Key::Statics(first.id), None, (moment, since), (&mut statics, &mut targets), |rows| {
                Card::of_statics(moment, rows)
            });
            heap = self.blocks(moment, since, targets, wanted);
        }
        self.stack.set(number, self.panes.number(stack));
        self.heap.set(number, self.panes.number(heap));
        self.statics.set(number, self.panes.number(statics));
    }

    /// Whether the last moment draws any of some bytes.
    pub fn draws(&self, bytes: &Range<RunAddress>) -> bool {
        self.kept.values().flat_map(|kept| &kept.bytes).any(|own| overlap(own, bytes))
    }

    /// About how many bytes it takes in a page.
    pub fn size(&self) -> usize {
        self.rows.len() * 24 + (self.cards.len() + self.panes.len()) * 12
    }

    fn note(&mut self, note: String) -> u32 {
        self.intern(Card::said("note", String::new(), note), None)
    }

    fn intern(&mut self, Card { kind, title, note, cfa, rows }: Card, line: Option<&SourceLine>) -> u32 {
        let rows = rows.into_iter().map(|row| self.rows.number(row)).collect();
        let line = line.map(|line| (SourceLine::file_name_of(&line.file).into(), line.line));
        self.cards.number(Drawn { card: Card { kind, title, note, cfa, rows }, line })
    }

    /// Adds to a pane the cards of a key, and to a list where their arrows lead.
    fn draw(
        &mut self,
        key: Key,
        line: Option<&SourceLine>,
        (moment, since): (&Moment, &Since),
        (pane, targets): Lists,
        make: impl FnOnce(Rows) -> Vec<Card>,
    ) {
        let kept = self.earlier.remove(&key).filter(|kept| since.keeps(&kept.grounds)).unwrap_or_else(|| {
            let (cards, grounds) =
                moment.with_grounds(|| make(&mut |object, max| self.objects.rows(moment, object, max)));
            let mut kept = Kept { grounds, ..Kept::default() };
            for card in cards {
                kept.bytes.extend(card.rows.iter().filter_map(Row::range));
                kept.targets.extend(card.rows.iter().flat_map(|row| &row.arrows).map(|arrow| arrow.to));
                kept.cards.push(self.intern(card, line));
            }
            // A write to a slot may give it a tenant.
            kept.grounds.read.extend(kept.bytes.iter().cloned());
            kept
        });
        pane.extend(&kept.cards);
        targets.extend(&kept.targets);
        self.kept.insert(key, kept);
    }

    /// Adds a thread's frames, the outermost first.
    fn add_thread(&mut self, moment: &Moment, thread: usize, (since, writes): Past, (pane, targets): Lists) {
        let (stack, id) = (moment.stack(thread), moment.snapshot.threads[thread].id);
        if moment.snapshot.threads.len() > 1 {
            pane.push(self.intern(Card::said("thread", format!("Thread {id}"), String::new()), None));
        }
        pane.extend(stack.cut.as_ref().map(|cut| self.note(wording::cut(cut))));
        let all: Vec<_> = (0..stack.frames.len()).rev().map(|frame| FrameId { thread, frame }).collect();
        let is_far = |frame: &FrameId| frame.frame >= INNER_FRAMES && frame.frame + OUTER_FRAMES < all.len();
        let is_folded = |frame: &FrameId| !is_far(frame) && !moment.is_own(*frame);
        for run in all.chunk_by(|a, b| is_far(a) && is_far(b) || is_folded(a) && is_folded(b)) {
            let (frame, call) = (moment.frame(run[0]), moment.activation(run[0]));
            if is_far(&run[0]) {
                pane.push(self.note(format!("{} not drawn", count(run.len() as u64, "frame"))));
            } else if is_folded(&run[0]) {
                let name = |id: &FrameId| {
                    let module = || {
                        Some(SourceLine::file_name_of(&moment.module_at(moment.activation(*id).place)?.path))
                    };
                    moment.frame(*id).function.as_deref().or_else(module).unwrap_or("?")
                };
                let mut names: Vec<_> = run.iter().map(name).collect();
                names.dedup();
                pane.push(self.intern(Card::said("library", "library".into(), names.join(" › ")), None));
            } else {
                let base = moment.program.machine.frame_pointers.first().and_then(|register| {
                    let number = moment.program.machine.dwarf_number(*register)?;
                    call.registers.address(RegisterNumber(number))
                });
                let line = frame.line.as_ref().map(|line| line.line);
                let key = Key::Frame(
                    id,
                    all.len() - run[0].frame,
                    line,
                    frame.scope,
                    [call.cfa, call.stack_pointer, base],
                );
                // A variable in a register changes with no write, and a prologue brings slots into use.
                let is_settled = moment.variables(run[0]).iter().all(|variable| variable.is_fixed)
                    && moment
                        .file_at(call.place)
                        .is_some_and(|file| !file.is_in_prologue(call.place.moved(-1)));
                if !is_settled {
                    self.earlier.remove(&key);
                }
                let is_filled = |object: &Object| has_filled(writes, call.return_slot, object);
                self.draw(key, frame.line.as_ref(), (moment, since), (pane, targets), |rows| {
                    vec![frame_card(moment, run[0], &is_filled, rows)]
                });
            }
        }
    }

    /// The blocks that are nearest to the variables, and then the newest, in the order of their numbers.
    fn blocks(
        &mut self,
        moment: &Moment,
        since: &Since,
        mut targets: Vec<u64>,
        wanted: &dyn Fn(usize) -> bool,
    ) -> Vec<u32> {
        let Some(heap) = moment.heap() else { return Vec::new() };
        let is_listed = |index: &usize| match heap.blocks[*index].is_freed {
            true => heap.blocks.len() <= MAX_BLOCKS && heap.freed().contains(index),
            false => true,
        };
        let mut others = (0..heap.blocks.len())
            .rev()
            .take(MAX_SEARCHED)
            .filter(is_listed)
            .take(4 * MAX_BLOCKS)
            .filter(|index| wanted(*index));
        let (mut drawn, mut followed) = (Vec::<(usize, Vec<u32>)>::new(), 0);
        while drawn.len() < MAX_BLOCKS {
            let target = targets.get(followed).copied().map(RunAddress);
            followed += usize::from(target.is_some());
            let index = match target {
                Some(to) => heap.live_at(to).or_else(|| heap.freed_at(to)),
                None if let Some(index) = others.next() => Some(index),
                None => break,
            };
            if let Some(index) = index.filter(|index| drawn.iter().all(|(known, _)| known != index)) {
                let (key, mut cards) = (Key::Block(index, heap.blocks[index].is_freed), Vec::new());
                let is_mapped =
                    heap.blocks[index].source == BlockSource::Mapping && !heap.blocks[index].is_freed;
                let sort = |card: Card| if is_mapped { Card { kind: "mapping", ..card } } else { card };
                self.draw(key, None, (moment, since), (&mut cards, &mut targets), |rows| {
                    Card::of_block(moment, index, rows).into_iter().map(sort).collect()
                });
                drawn.push((index, cards));
            }
        }
        drawn.sort_unstable();
        let rest =
            heap.live().len() - drawn.iter().filter(|(index, _)| !heap.blocks[*index].is_freed).count();
        let is_worth_saying = rest > 0 && (!drawn.is_empty() || !heap.is_watched);
        let note =
            is_worth_saying.then(|| self.note(format!("{} not drawn", count(rest as u64, "other block"))));
        drawn.into_iter().flat_map(|(_, cards)| cards).chain(note).collect()
    }
}

/// A frame without its function's statics, which are drawn where they lie.
fn frame_card(moment: &Moment, id: FrameId, is_filled: &dyn Fn(&Object) -> bool, rows: Rows) -> Card {
    let mut card = Card::of_frame(moment, id, is_filled, rows);
    let call = moment.activation(id);
    let is_static = |address: RunAddress| {
        let is_in_frame =
            call.stack_pointer.zip(call.cfa).is_some_and(|(low, high)| (low..high).contains(&address));
        !is_in_frame && matches!(moment.site_without_block(address).holder, Holder::Section { .. })
    };
    card.rows.retain(|row| !row.range().is_some_and(|bytes| is_static(bytes.start)));
    card
}

/// A pane's cards, and the addresses that arrows lead to.
type Lists<'l> = (&'l mut Vec<u32>, &'l mut Vec<u64>);
