//! The stack, the heap and the statics, moment after moment.
//!
//! Most steps change little, so a card is kept for as long as its grounds hold. So are the rows of each subject, since
//! a frame's card is drawn again at each line, and at each step if it has variables in registers.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use memlens_analysis::running::{FrameId, Grounds, Holder, Moment, Object, overlap};
use memlens_model::{BlockSource, RegisterNumber, RunAddress, ScopeId, SourceLine};
use serde::Serialize;

use super::since::Since;
use super::tables::{Table, Track};
use crate::show::{Card, Row, Subject, wording};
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

/// Of how many subjects the rows are kept.
const MAX_SUBJECTS: usize = 512;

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
    /// The moment that is being drawn.
    #[serde(skip)]
    now: usize,
    /// The arrows from the variables for which the heap was last drawn.
    #[serde(skip)]
    into_heap: Option<Vec<u64>>,
    #[serde(skip)]
    subjects: HashMap<Subject, Rows>,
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
    /// A thread, the place of a library's outermost frame, and how many frames are folded with it.
    Library(u32, usize, usize),
    /// A block, and whether it is freed.
    Block(usize, bool),
    Statics(u32),
}

#[derive(Default)]
struct Kept {
    /// The last moment that shows them.
    shown: usize,
    cards: Vec<u32>,
    bytes: Vec<Range<RunAddress>>,
    targets: Vec<u64>,
    grounds: Grounds,
}

/// The rows of one subject.
struct Rows {
    /// The bytes of each, and its place in the table.
    places: Vec<(Option<Range<RunAddress>>, u32)>,
    /// Where each arrow starts, and where it leads.
    arrows: Vec<(Option<RunAddress>, u64)>,
    grounds: Grounds,
}

impl Rows {
    fn new(moment: &Moment, subject: &Subject, table: &mut Table<Row>) -> Self {
        let (rows, grounds) = moment.with_grounds(|| subject.rows(moment));
        let start = |row: &Row| row.range().map(|bytes| bytes.start);
        let arrows = rows.iter().flat_map(|row| row.arrows.iter().map(move |arrow| (start(row), arrow.to)));
        Self {
            arrows: arrows.collect(),
            places: rows.into_iter().map(|row| (row.range(), table.number(row))).collect(),
            grounds,
        }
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
        (since, writes): Past,
        wanted: &dyn Fn(usize) -> bool,
    ) {
        let has_room = self.subjects.len() < MAX_SUBJECTS;
        let (mut stack, mut statics, mut targets) = Default::default();
        let (mut heap, mut is_heap_intact) = (Some(Vec::new()), since.keeps_heap());
        if !has_room || !since.keeps_all() {
            self.subjects.retain(|_, rows| has_room && since.keeps(&rows.grounds));
            self.kept.retain(|key, kept| {
                let holds = since.keeps(&kept.grounds);
                is_heap_intact &= holds || !matches!(key, Key::Block(..));
                holds
            });
        }
        self.now = number;
        if let Some(first) = moment.snapshot.threads.first() {
            for thread in 0..moment.snapshot.threads.len().min(MAX_THREADS) {
                self.add_thread(moment, thread, writes, (&mut stack, &mut targets));
            }
            if let Some(more @ 1..) = moment.snapshot.threads.len().checked_sub(MAX_THREADS) {
                stack.push(self.note(format!("{} more threads", grouped(more as u64))));
            }
            self.draw(Key::Statics(first.id), None, moment, (&mut statics, &mut targets), || {
                Card::of_statics(moment)
            });
            let is_same = is_heap_intact && self.into_heap.as_ref() == Some(&targets);
            heap = (!is_same).then(|| self.blocks(moment, targets.clone(), wanted));
            self.into_heap = Some(targets);
        }
        self.stack.set(number, self.panes.number(stack));
        self.kept.retain(|key, kept| kept.shown == number || heap.is_none() && matches!(key, Key::Block(..)));
        if let Some(heap) = heap {
            self.heap.set(number, self.panes.number(heap));
        }
        self.statics.set(number, self.panes.number(statics));
    }

    /// Whether the last moment draws any of some bytes.
    pub fn draws(&self, bytes: &Range<RunAddress>) -> bool {
        // All that is drawn is among the grounds, which are quicker to search.
        let near = self.kept.values().filter(|kept| kept.grounds.read.meet(bytes));
        near.flat_map(|kept| &kept.bytes).any(|own| overlap(own, bytes))
    }

    /// About how many bytes it takes in a page.
    pub fn size(&self) -> usize {
        self.rows.len() * 24 + (self.cards.len() + self.panes.len()) * 12
    }

    fn note(&mut self, note: String) -> u32 {
        self.intern(Card::said("note", String::new(), note), Vec::new(), None)
    }

    fn intern(
        &mut self,
        Card { kind, title, note, cfa, .. }: Card,
        rows: Vec<u32>,
        line: Option<&SourceLine>,
    ) -> u32 {
        let line = line.map(|line| (SourceLine::file_name_of(&line.file).into(), line.line));
        self.cards.number(Drawn { card: Card { kind, title, note, cfa, rows }, line })
    }

    /// Adds a card with its rows to what is kept. A frame's go from its highest address down.
    fn fill(&mut self, moment: &Moment, mut card: Card, line: Option<&SourceLine>, kept: &mut Kept) {
        let (mut places, mut arrows) = (Vec::new(), Vec::new());
        for subject in card.rows.drain(..) {
            let known = self.subjects.entry(subject);
            let rows = known.or_insert_with_key(|subject| Rows::new(moment, subject, &mut self.rows));
            moment.rest_on(&rows.grounds);
            places.extend_from_slice(&rows.places);
            arrows.extend_from_slice(&rows.arrows);
        }
        if card.kind == "frame" {
            places.sort_by_key(|(bytes, _)| Reverse(bytes.as_ref().map(|bytes| bytes.start)));
            arrows.sort_by_key(|(start, _)| Reverse(*start));
        }
        kept.bytes.extend(places.iter().filter_map(|(bytes, _)| bytes.clone()));
        kept.targets.extend(arrows.iter().map(|(_, to)| to));
        kept.cards.push(self.intern(card, places.iter().map(|(_, row)| *row).collect(), line));
    }

    /// Adds to a pane the cards of a key, and to a list where their arrows lead.
    fn draw(
        &mut self,
        key: Key,
        line: Option<&SourceLine>,
        moment: &Moment,
        (pane, targets): Lists,
        make: impl FnOnce() -> Vec<Card>,
    ) {
        let mut show = |kept: &mut Kept, now| {
            kept.shown = now;
            pane.extend(&kept.cards);
            targets.extend(&kept.targets);
        };
        if let Some(kept) = self.kept.get_mut(&key) {
            return show(kept, self.now);
        }
        let mut kept = Kept::default();
        let fill = || {
            make().into_iter().for_each(|card| self.fill(moment, card, line, &mut kept));
            // A write to a slot may give it a tenant.
            kept.bytes.iter().for_each(|bytes| moment.note_read(bytes.clone()));
        };
        ((), kept.grounds) = moment.with_grounds(fill);
        show(&mut kept, self.now);
        self.kept.insert(key, kept);
    }

    /// Adds a thread's frames, the outermost first.
    fn add_thread(&mut self, moment: &Moment, thread: usize, writes: &[Entry], (pane, targets): Lists) {
        let (stack, id) = (moment.stack(thread), moment.snapshot.threads[thread].id);
        if moment.snapshot.threads.len() > 1 {
            pane.push(self.intern(
                Card::said("thread", format!("Thread {id}"), String::new()),
                Vec::new(),
                None,
            ));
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
                let key = Key::Library(id, all.len() - run[0].frame, run.len());
                if !run.iter().all(|frame| moment.is_inherited(*frame)) {
                    self.kept.remove(&key);
                }
                self.draw(key, None, moment, (pane, targets), || {
                    let mut names: Vec<_> = run.iter().map(name).collect();
                    names.dedup();
                    vec![Card::said("library", "library".into(), names.join(" › "))]
                });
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
                let is_settled = moment.is_inherited(run[0])
                    || moment.variables(run[0]).iter().all(|variable| variable.is_fixed)
                        && moment
                            .file_at(call.place)
                            .is_some_and(|file| !file.is_in_prologue(call.place.moved(-1)));
                if !is_settled {
                    self.kept.remove(&key);
                }
                let is_filled = |object: &Object| has_filled(writes, call.return_slot, object);
                self.draw(key, frame.line.as_ref(), moment, (pane, targets), || {
                    vec![frame_card(moment, run[0], &is_filled)]
                });
            }
        }
    }

    /// The blocks that are nearest to the variables, and then the newest, in the order of their numbers.
    fn blocks(&mut self, moment: &Moment, mut targets: Vec<u64>, wanted: &dyn Fn(usize) -> bool) -> Vec<u32> {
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
                self.draw(key, None, moment, (&mut cards, &mut targets), || {
                    Card::of_block(moment, index).into_iter().map(sort).collect()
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
fn frame_card(moment: &Moment, id: FrameId, is_filled: &dyn Fn(&Object) -> bool) -> Card {
    let mut card = Card::of_frame(moment, id, is_filled);
    let call = moment.activation(id);
    let is_static = |address: RunAddress| {
        let is_in_frame =
            call.stack_pointer.zip(call.cfa).is_some_and(|(low, high)| (low..high).contains(&address));
        !is_in_frame && matches!(moment.site_without_block(address).holder, Holder::Section { .. })
    };
    card.rows.retain(|subject| !subject.object.address().is_some_and(is_static));
    card
}

/// A pane's cards, and the addresses that arrows lead to.
type Lists<'l> = (&'l mut Vec<u32>, &'l mut Vec<u64>);
