//! The machine that a program was built for.

/// A family of processors; the pointer size tells its 32-bit and 64-bit members apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// 32-bit x86.
    I386,
    /// 64-bit x86, also with 32-bit pointers.
    X86_64,
    /// 32-bit Arm, with Thumb.
    Arm,
    /// 64-bit Arm.
    Aarch64,
    /// RISC-V.
    RiscV,
    /// PowerPC.
    PowerPc,
    /// MIPS.
    Mips,
    /// WebAssembly.
    Wasm,
    /// A processor whose ABI memlens does not know.
    Other,
}

/// The order of a number's bytes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endian {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl Endian {
    /// The unsigned number that up to 16 bytes hold.
    pub fn number(self, bytes: &[u8]) -> u128 {
        let append = |number: u128, byte: &u8| number << 8 | u128::from(*byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, append),
            Self::Big => bytes.iter().fold(0, append),
        }
    }

    /// The low `size` bytes of a number, in memory order.
    pub fn bytes(self, number: u128, size: usize) -> Vec<u8> {
        let mut bytes = number.to_le_bytes()[..size.min(16)].to_vec();
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }
}

/// Whose conventions a program follows, where those for one processor differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Platform {
    /// Those of the processor's own ABI, as on Linux, on the BSDs and without an operating system.
    Standard,
    /// Apple's.
    Apple,
    /// Microsoft's.
    Windows,
}

/// What decides the ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The processor family.
    pub arch: Arch,
    /// The size of a pointer, in bytes.
    pub pointer_size: u8,
    /// The byte order.
    pub endian: Endian,
    /// The conventions.
    pub platform: Platform,
    /// On Arm and RISC-V, where a compiler's flag chooses it, the size of the widest float that is passed in a
    /// floating-point register. It is 0 if none is, and on other processors.
    pub float_argument_size: u8,
}

impl Target {
    /// A little-endian target with the standard conventions.
    pub const fn new(arch: Arch, pointer_size: u8) -> Self {
        Self {
            arch,
            pointer_size,
            endian: Endian::Little,
            platform: Platform::Standard,
            float_argument_size: 0,
        }
    }

    /// The name that people use for the processor.
    pub fn name(self) -> &'static str {
        match (self.arch, self.pointer_size) {
            (Arch::I386, _) => "i386",
            (Arch::X86_64, 4) => "x32",
            (Arch::X86_64, _) => "x86-64",
            (Arch::Arm, _) => "Arm",
            (Arch::Aarch64, _) => "AArch64",
            (Arch::RiscV, 4) => "RISC-V 32",
            (Arch::RiscV, _) => "RISC-V 64",
            (Arch::PowerPc, 4) => "PowerPC",
            (Arch::PowerPc, _) => "PowerPC 64",
            (Arch::Mips, 4) => "MIPS",
            (Arch::Mips, _) => "MIPS 64",
            (Arch::Wasm, 4) => "wasm32",
            (Arch::Wasm, _) => "wasm64",
            (Arch::Other, _) => "an unknown processor",
        }
    }
}
