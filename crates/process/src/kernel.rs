//! Structures that Linux writes into cores and also hands to a tracer.

use memlens_model::{Arch, RegisterNumber, RunAddress, Thread};

/// Keys of the auxiliary vector.
pub(crate) const AT_PHDR: u64 = 3;
pub(crate) const AT_ENTRY: u64 = 9;
pub(crate) const AT_RANDOM: u64 = 25;
pub(crate) const AT_EXECFN: u64 = 31;
pub(crate) const AT_SYSINFO_EHDR: u64 = 33;

/// What follows the path of a mapped file that has lost its name.
pub(crate) const DELETED: &str = " (deleted)";

/// Whether a mapping's path only stands for shared anonymous memory or huge pages.
pub(crate) fn is_anonymous(path: &str) -> bool {
    matches!(path.strip_suffix(DELETED), Some("/dev/zero" | "/anon_hugepage"))
}

/// Whether a mapping is a device's, which reading may set going.
pub(crate) fn is_device(path: &str) -> bool {
    path.starts_with("/dev/") && !path.starts_with("/dev/shm/")
}

/// Little-endian 64-bit words.
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> + Clone {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// One entry of an auxiliary vector.
pub(crate) fn auxiliary(vector: &[u8], key: u64) -> Option<RunAddress> {
    let mut entries = words(vector).step_by(2).zip(words(vector).skip(1).step_by(2));
    entries.find(|(each, _)| *each == key).map(|(_, value)| RunAddress(value))
}

/// Gives a thread the registers of a `user_regs_struct`.
pub(crate) fn set_general(thread: &mut Thread, arch: Arch, bytes: &[u8]) {
    /// The DWARF number of each word on x86-64. The program counter is 16, and `fs_base` 58.
    const X86_64: [Option<u16>; 22] = {
        let none = None;
        [
            Some(15),
            Some(14),
            Some(13),
            Some(12),
            Some(6),
            Some(3),
            Some(11),
            Some(10),
            Some(9),
            Some(8),
            Some(0),
            Some(2),
            Some(1),
            Some(4),
            Some(5),
            none,
            Some(16),
            none,
            Some(49),
            Some(7),
            none,
            Some(58),
        ]
    };
    for (index, value) in words(bytes).enumerate() {
        let number = if arch == Arch::X86_64 {
            X86_64.get(index).copied().flatten()
        } else {
            (index <= 32).then_some(index as u16)
        };
        match (arch, number) {
            (Arch::X86_64, Some(16)) | (Arch::Aarch64, Some(32)) => thread.pc = RunAddress(value),
            (Arch::X86_64, Some(58)) => thread.thread_pointer = Some(RunAddress(value)),
            (_, Some(number)) => thread.registers.set(RegisterNumber(number), value.into()),
            (_, None) => {}
        }
    }
}

/// Gives a thread the vector registers of a `user_fpregs_struct`.
pub(crate) fn set_vectors(thread: &mut Thread, arch: Arch, bytes: &[u8]) {
    let (offset, numbers) = if arch == Arch::X86_64 { (160, 17..33) } else { (0, 64..96) };
    for (number, value) in numbers.zip(bytes.get(offset..).unwrap_or_default().as_chunks().0) {
        thread.registers.set(RegisterNumber(number), u128::from_le_bytes(*value));
    }
}
