//! A listing as JSON.

use memlens_analysis::operands::Namer;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::remarks::Holder;
use super::{Call, Hex, Listing, Memory, Remarks};
use crate::explain::Teaching;
use crate::text::hex_bytes;

/// A listing with the remarks on each of its instructions.
pub(super) struct Function<'r> {
    listing: Listing<'r>,
    remarks: Vec<Remarks>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Function")]
pub(super) struct Keys<'l> {
    #[serde(flatten)]
    listing: &'l Listing<'l>,
    instructions: Vec<Instruction<'l>>,
}

#[derive(Serialize, JsonSchema)]
struct Instruction<'l> {
    address: Hex,
    bytes: String,
    text: &'l str,
    /// An index into the function's `files`.
    file: Option<u32>,
    line: Option<u32>,
    /// An index into the function's `inlined`.
    #[serde(skip_serializing_if = "Option::is_none")]
    inlined: Option<u32>,
    /// Its memory operands.
    memory: &'l [Memory],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    registers: &'l [Holder],
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'l Call>,
    /// Where it may jump, as indices into the function's `instructions`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    jumps: Vec<usize>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    relocations: &'l [String],
    /// The name of the part of the function that it starts, if that lies apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<&'static str>,
    #[serde(flatten)]
    teaching: Option<&'l Teaching>,
}

impl<'r> Function<'r> {
    pub fn new(listing: Listing<'r>, namer: &Namer) -> Self {
        let remarks = (0..listing.instructions.len())
            .map(|index| Remarks::new(namer, index, listing.teaching(index)))
            .collect();
        Self { listing, remarks }
    }

    fn instruction(&self, index: usize) -> Instruction<'_> {
        let (listing, remarks) = (&self.listing, &self.remarks[index]);
        let own = &listing.instructions[index];
        Instruction {
            address: own.address,
            bytes: hex_bytes(own.bytes),
            text: listing.text_of(own),
            file: own.file,
            line: own.line,
            inlined: own.inlined,
            memory: &remarks.memory,
            registers: &remarks.registers,
            call: own.call.as_deref(),
            jumps: listing.jumps_from(index),
            relocations: &remarks.relocations,
            part: own.part,
            teaching: listing.teaching(index),
        }
    }
}

impl Serialize for Function<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let instructions = (0..self.remarks.len()).map(|index| self.instruction(index)).collect();
        Keys { listing: &self.listing, instructions }.serialize(to)
    }
}
