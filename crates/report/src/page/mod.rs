//! The page of `memlens view`: one HTML file with the script and styles of `web/`, and blocks of data.
//!
//! A block is JSON, deflated and in base64, so no text of a program is ever markup, and the browser opens only
//! the blocks that it shows. The `contents` block says what the others hold. Each report has a `page` module
//! that puts it in the form that is drawn, with the labels and sentences of its text.

mod excerpt;
mod links;
mod list;
mod row;
mod run;
mod sentences;
mod written;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use libdeflater::{CompressionLvl, Compressor};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::excerpt::Excerpt;
pub use self::links::{Links, TypeName};
pub use self::list::List;
pub(crate) use self::row::{Row, RowKind};
pub use self::run::write_bundled;
pub(crate) use self::sentences::sentences;
pub use self::written::Written;
use crate::Input;
use crate::text::{count, grouped};

const TEMPLATE: &str = include_str!(concat!(env!("OUT_DIR"), "/page.html"));

/// What is set aside for the `contents` block.
const CONTENTS_SIZE: usize = 8 << 10;

/// A page that is being filled.
pub struct Page {
    contents: Contents,
    blocks: Vec<Block>,
    limit: usize,
}

/// What a page holds.
#[derive(Serialize, JsonSchema)]
pub struct Contents {
    /// What it was made from.
    pub input: Input,
    /// Its lists.
    pub parts: Vec<Part>,
    /// What a reader should know about the whole.
    pub notes: Vec<String>,
}

/// How much of one list a page holds.
#[derive(Serialize, JsonSchema)]
pub struct Part {
    /// What one item is, which also names the list's blocks and the flag that chooses items.
    pub noun: &'static str,
    /// How many items it holds.
    pub embedded: usize,
    /// How many were chosen.
    pub total: usize,
    /// The same in words. If items were left out, it says which were kept and how to choose others.
    pub sentence: String,
}

/// One element of data.
struct Block(String);

impl Block {
    fn new(name: &str, json: &[u8]) -> Self {
        let mut compressor = Compressor::new(CompressionLvl::default());
        let mut packed = vec![0; compressor.zlib_compress_bound(json.len())];
        let size = compressor.zlib_compress(json, &mut packed).expect("the bound is enough");
        let text = BASE64_STANDARD.encode(&packed[..size]);
        Self(format!("<script type=\"text/plain\" id=\"block/{name}\">{text}</script>\n"))
    }
}

fn to_json(data: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(data).expect("a page's data has only strings as keys")
}

impl Page {
    /// An empty page, whose lists may fill it up to `limit` bytes.
    pub fn new(input: Input, limit: usize) -> Self {
        Self { contents: Contents { input, parts: Vec::new(), notes: Vec::new() }, blocks: Vec::new(), limit }
    }

    /// How many more bytes fit.
    pub fn room(&self) -> usize {
        let blocks: usize = self.blocks.iter().map(|block| block.0.len()).sum();
        self.limit.saturating_sub(TEMPLATE.len() + CONTENTS_SIZE + blocks)
    }

    /// Adds a block, which the script gets from `load(name)`. The name is memlens's own, never a program's.
    pub fn add(&mut self, name: &str, data: &impl Serialize) {
        self.blocks.push(Block::new(name, &to_json(data)));
    }

    /// Adds a list that was offered `total` items. `kept` says which come first, as in `the largest`.
    pub fn add_list<E: Serialize>(&mut self, list: List<E>, total: usize, kept: &str) {
        let noun = list.noun;
        let (embedded, mut blocks) = list.finish();
        let all = count(total as u64, noun);
        let sentence = match embedded < total {
            true => format!(
                "{} of {all}, {kept}: --{noun} NAME chooses others, and --max-size makes room",
                grouped(embedded as u64)
            ),
            false => all,
        };
        self.contents.parts.push(Part { noun, embedded, total, sentence });
        self.blocks.append(&mut blocks);
    }

    /// Adds a sentence about the whole.
    pub fn note(&mut self, sentence: String) {
        self.contents.notes.push(sentence);
    }

    /// What it holds.
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// Writes the HTML.
    pub fn write(&self, sink: &mut impl Write) -> io::Result<()> {
        let contents = Block::new("contents", &to_json(&self.contents));
        write_blocks(std::iter::once(&contents).chain(&self.blocks).map(|block| block.0.as_str()), sink)
    }
}

fn write_blocks<'b>(blocks: impl Iterator<Item = &'b str>, sink: &mut impl Write) -> io::Result<()> {
    let (head, tail) = TEMPLATE.rsplit_once("{{blocks}}").expect("web/page.html has a place for blocks");
    std::iter::once(head).chain(blocks).chain([tail]).try_for_each(|text| sink.write_all(text.as_bytes()))
}
