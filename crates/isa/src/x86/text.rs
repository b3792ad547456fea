//! Intel and AT&T text.

use iced_x86::{
    Decoder, DecoderOptions, Formatter, FormatterOutput, FormatterTextKind, GasFormatter, MasmFormatter,
    MemorySizeOptions,
};
use memlens_model::Address;

use crate::{Machine, Syntax};

pub(crate) struct Printer {
    bitness: u32,
    formatter: Box<dyn Formatter>,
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
        Self { bitness: u32::from(machine.word) * 8, formatter }
    }

    pub fn write(&mut self, address: Address, bytes: &[u8], out: &mut String) {
        let instruction = Decoder::with_ip(self.bitness, bytes, address.0, DecoderOptions::NONE).decode();
        self.formatter.format(&instruction, &mut WithoutPtr(out));
    }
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
