//! The data-flow pass on real compilers' code.

mod frames;
mod linked;
mod noise;
mod notation;
mod paths;

use std::fs;
use std::process::Command;

use linked::Linked;
use memlens_analysis::flow::{Analyser, Flow};

const GCC: [&str; 9] = [
    "gcc -fPIE",
    "gcc -m32 -fPIE",
    "aarch64-linux-gnu-gcc",
    "arm-linux-gnueabihf-gcc",
    "arm-linux-gnueabihf-gcc -marm",
    "arm-none-eabi-gcc -mcpu=cortex-m4",
    "arm-none-eabi-gcc -mcpu=cortex-m0",
    "riscv64-linux-gnu-gcc",
    "riscv64-linux-gnu-gcc -fno-pie -march=rv32imac -mabi=ilp32",
];
const CLANG: [&str; 3] =
    ["clang-19", "clang-19 -m32 -fPIE", "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld-19"];

/// A program of `programs`, linked with `support.c`.
struct Built {
    command: String,
    bytes: Vec<u8>,
    /// What `-fstack-usage` reports.
    stack_usage: String,
}

impl Built {
    fn new(compiler: &str, flags: &str, program: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/flow/programs");
        let command = format!("{compiler} {flags}");
        let library = if compiler.contains("arm-") || flags.contains("save-restore") { "-lgcc" } else { "" };
        let script = format!(
            "{command} -g -w -fstack-usage -c \"$0/{program}.c\" && \
             {command} -w -nostdlib -static -Wl,-e,keep {program}.o \"$0/support.c\" {library} -o out"
        );
        let output =
            Command::new("sh").args(["-c", &script, programs]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        let stack_usage = fs::read_to_string(folder.path().join(format!("{program}.su"))).unwrap();
        Self { command, bytes: fs::read(folder.path().join("out")).unwrap(), stack_usage }
    }

    /// The program from each compiler, with each set of flags.
    fn each<'a>(flags: &'a [&str], program: &'a str) -> impl Iterator<Item = Self> + 'a {
        let compilers = GCC.into_iter().chain(CLANG);
        compilers.flat_map(move |compiler| flags.iter().map(move |flags| Self::new(compiler, flags, program)))
    }

    fn linked(&self) -> Linked<'_> {
        Linked::parse(&self.bytes)
    }
}

fn flow_of(linked: &Linked, function: &str) -> Flow {
    let (_, ranges) = linked.functions.iter().find(|(name, _)| *name == function).unwrap();
    Analyser::new(linked.target).unwrap().analyse(ranges, linked)
}
