//! The heap's blocks.

use memlens_analysis::running::{Heap, Moment, Object, Reach};
use memlens_model::{BlockEvent, BlockSource};
use schemars::JsonSchema;
use serde::Serialize;

use super::value::Value;
use super::{Request, wording};
use crate::Place;
use crate::common::is_zero;

/// How many blocks have their contents decoded unless all are asked for: the rest have only a place and a size.
const MAX_LIVE: usize = 24;
const MAX_FREED: usize = 8;

/// With more live blocks than this, a recording is searched for leaks only if that is what is asked for.
const MAX_SEARCHED: usize = 20_000;

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct HeapReport {
    /// Null if the allocator is not known.
    pub heap: Option<Vec<BlockReport>>,
    pub heap_totals: Option<Totals>,
    /// The places at which the allocator's tables are damaged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heap_damage: Vec<String>,
    #[serde(skip)]
    pub skips_leaks: bool,
}

/// The heap in figures.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub(super) struct Totals {
    /// Whether sizes are those asked for, rather than those that the allocator gave.
    pub exact_sizes: bool,
    pub live: u64,
    pub live_bytes: u64,
    pub freed: u64,
    /// Of the live blocks, those that nothing points to; null if that is unknown.
    pub leaked: Option<u64>,
    #[serde(skip_serializing_if = "is_zero")]
    pub leaked_bytes: u64,
}

/// A block of the heap.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct BlockReport {
    pub name: String,
    pub address: String,
    pub size: u64,
    pub freed: bool,
    /// Whether `mmap` gave it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mapping: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaked: bool,
    /// Whether only libraries point to it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub library: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocated_at: Option<Event>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freed_at: Option<Event>,
    /// What it holds, as the pointers to it say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<Box<Value>>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Event {
    pub step: u64,
    #[serde(flatten)]
    pub place: Option<Place>,
}

impl HeapReport {
    pub fn new(moment: &Moment, request: &Request) -> Self {
        let Some(heap) = moment.heap() else {
            return Self { heap: None, heap_totals: None, heap_damage: Vec::new(), skips_leaks: false };
        };
        let is_wanted = request.all || request.is_for_json || request.parts.len() == 1;
        let skips_leaks = !is_wanted && heap.is_watched && heap.live().len() > MAX_SEARCHED;
        let reach = if skips_leaks { None } else { moment.reach(request.has_ended) };
        let is = |index: usize, wanted| {
            !heap.blocks[index].is_freed && reach.as_ref().is_some_and(|reach| reach[index] == wanted)
        };
        let bytes = |blocks: &[usize]| {
            blocks.iter().fold(0u64, |sum, &index| sum.saturating_add(heap.blocks[index].size))
        };
        let leaked: Vec<_> = heap.live().iter().copied().filter(|&index| is(index, Reach::Lost)).collect();
        let totals = Totals {
            exact_sizes: heap.is_watched,
            live: heap.live().len() as u64,
            live_bytes: bytes(heap.live()),
            freed: heap.blocks.last().map_or(0, |last| last.number) - heap.live().len() as u64,
            leaked: reach.as_ref().map(|_| leaked.len() as u64),
            leaked_bytes: bytes(&leaked),
        };
        let decoded = decoded(moment, heap, (&leaked, &|index| is(index, Reach::Library)), request.all);
        let mut listed =
            if request.is_for_json { [heap.live(), heap.freed()].concat() } else { decoded.clone() };
        listed.sort_unstable();
        let mut places = foldhash::HashMap::default();
        let mut event = |event: BlockEvent| Event {
            step: event.step,
            place: places.entry(event.pc).or_insert_with(|| wording::event_place(moment, event)).clone(),
        };
        let report = |index: usize| {
            let block = &heap.blocks[index];
            let contents = |object: Object| match block.is_freed {
                true => Value::raw(moment, &object, request.detail()),
                false => Value::named(moment, &object, request.detail()),
            };
            BlockReport {
                name: heap.name(index),
                address: block.address.to_string(),
                size: block.size,
                freed: block.is_freed,
                mapping: block.source == BlockSource::Mapping,
                leaked: is(index, Reach::Lost),
                library: is(index, Reach::Library),
                allocated_at: block.allocated.map(&mut event),
                freed_at: block.freed.map(&mut event),
                contents: decoded
                    .binary_search(&index)
                    .ok()
                    .and_then(|_| moment.block_object(index))
                    .map(contents)
                    .map(Box::new),
            }
        };
        Self {
            heap: Some(listed.into_iter().map(report).collect()),
            heap_totals: Some(totals),
            skips_leaks,
            heap_damage: heap.damage.iter().map(|address| address.to_string()).collect(),
        }
    }
}

/// The blocks of most interest, in order: some that leaked, those nearest to the variables, and the last freed.
fn decoded(
    moment: &Moment,
    heap: &Heap,
    (leaked, is_library): (&[usize], &dyn Fn(usize) -> bool),
    all: bool,
) -> Vec<usize> {
    let (mut live, mut freed) = (heap.live().to_vec(), heap.freed().to_vec());
    if !all {
        if live.len() > MAX_LIVE {
            let first_leaked = &leaked[..leaked.len().min(MAX_LIVE / 4)];
            let rank = |index: usize| {
                (
                    !first_leaked.contains(&index),
                    moment.nearness(index).unwrap_or(usize::MAX),
                    is_library(index),
                    index,
                )
            };
            let mut best = std::collections::BinaryHeap::new();
            for rank in live.into_iter().map(rank) {
                if best.len() < MAX_LIVE {
                    best.push(rank);
                } else if let Some(mut worst) = best.peek_mut().filter(|worst| rank < **worst) {
                    *worst = rank;
                }
            }
            live = best.into_iter().map(|(.., index)| index).collect();
        }
        // In a core, a freed block matters only if something still points to it.
        freed.retain(|&index| {
            heap.is_watched || moment.block_object(index).is_some_and(|object| object.ty.is_some())
        });
        freed
            .sort_by_cached_key(|&index| std::cmp::Reverse(heap.blocks[index].freed.map(|event| event.step)));
        freed.truncate(MAX_FREED);
    }
    live.append(&mut freed);
    live.sort_unstable();
    live
}
