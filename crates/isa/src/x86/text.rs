//! Intel and AT&T text.

use arrayvec::ArrayString;
use iced_x86::{
    Decoder, DecoderOptions, Formatter, FormatterOutput, FormatterTextKind, GasFormatter, MasmFormatter,
    MemorySizeOptions, OpKind,
};
use memlens_model::{Address, hex_digit};

use crate::{Machine, Recent, Syntax};

/// Most instructions have the bytes of a recent one, so this many texts are kept.
const RECENT_TEXTS: usize = 4096;
const MAX_RECENT_LENGTH: usize = 36;

pub(crate) struct Printer {
    bitness: u32,
    formatter: Box<dyn Formatter>,
    /// By an instruction's bytes, with their count above them.
    recent: Box<Recent<ArrayString<MAX_RECENT_LENGTH>, RECENT_TEXTS>>,
}

impl Printer {
    pub fn new(machine: &Machine, syntax: Syntax) -> Self {
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Intel => Box::new(MasmFormatter::new()),
            Syntax::Att => Box::new(GasFormatter::new()),
        };
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_add_leading_zero_to_hex_numbers(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_space_after_operand_separator(true);
        options.set_rip_relative_addresses(true);
        options.set_memory_size_options(MemorySizeOptions::Always);
        options.set_masm_add_ds_prefix32(false);
        Self {
            bitness: u32::from(machine.word) * 8,
            formatter,
            recent: Box::new(Recent::new(ArrayString::new())),
        }
    }

    pub fn write(&mut self, address: Address, bytes: &[u8], out: &mut String) {
        // A plain branch is remembered by its opcode, and its text without the destination.
        let branch = self.plain_branch(address, bytes);
        let own = branch.map_or(bytes, |(opcode, _)| opcode);
        let key = (1..8)
            .contains(&own.len())
            .then(|| own.iter().fold(bytes.len() as u64, |key, byte| key << 8 | u64::from(*byte)))
            .map(|key| key | u64::from(branch.is_some()) << 63);
        if let Some(text) = key.and_then(|key| self.recent.get(key)) {
            out.push_str(text);
            return branch.into_iter().for_each(|(_, destination)| push_hex(destination, out));
        }
        let instruction = Decoder::with_ip(self.bitness, bytes, address.0, DecoderOptions::NONE).decode();
        let start = out.len();
        self.formatter.format(&instruction, &mut WithoutPtr(out));
        // A branch's text depends on its address, and one that counts from rip seldom comes again.
        let is_placed = matches!(
            instruction.op0_kind(),
            OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64
        ) || instruction.is_ip_rel_memory_operand();
        let end = branch.and_then(|_| out.rfind("0x")).map_or(out.len(), |number| number + 2);
        if let Some(key) = key.filter(|_| !is_placed || branch.is_some())
            && let Ok(new) = ArrayString::from(&out[start..end])
        {
            self.recent.insert(key, new);
        }
    }

    /// The opcode and the destination of a `call`, `jmp` or conditional jump without a prefix.
    fn plain_branch<'b>(&self, address: Address, bytes: &'b [u8]) -> Option<(&'b [u8], u64)> {
        let (opcode, distance) = match *bytes {
            [0x70..=0x7f | 0xeb, distance] => (1, distance.cast_signed().into()),
            [0xe8 | 0xe9, a, b, c, d] => (1, i32::from_le_bytes([a, b, c, d])),
            [0x0f, 0x80..=0x8f, a, b, c, d] => (2, i32::from_le_bytes([a, b, c, d])),
            _ => return None,
        };
        let destination = address.plus(bytes.len() as u64).0.wrapping_add_signed(distance.into());
        // iced writes a number of one digit without `0x`.
        Some((&bytes[..opcode], destination & u64::MAX >> (64 - self.bitness))).filter(|(_, to)| *to > 9)
    }
}

/// Runs for most branches of a listing, so it does without a formatter.
fn push_hex(number: u64, out: &mut String) {
    let digit = |place: u32| char::from(hex_digit(number >> (4 * place)));
    out.extend((0..=number.checked_ilog2().unwrap_or(0) / 4).rev().map(digit));
}

/// Turns `dword ptr [rax]` into `dword [rax]`.
struct WithoutPtr<'a>(&'a mut String);

impl FormatterOutput for WithoutPtr<'_> {
    fn write(&mut self, text: &str, _: FormatterTextKind) {
        if text == "ptr" {
            self.0.pop();
        } else {
            self.0.push_str(text);
        }
    }
}
