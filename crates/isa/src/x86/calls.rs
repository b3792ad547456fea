//! Finding x86-64's calls without decoding the instructions around them.

use memlens_model::Address;

/// The opcodes that a 32-bit constant follows, as in `mov dword [rsp - 24], 5`, whose -24 reads as a call.
const WITH_CONSTANTS: [u8; 4] = [0x69, 0x81, 0xc7, 0xf7];

/// For each run of bytes in x86-64 code that reads as a call, the function or the GOT slot that it names.
/// One that is a part of other instructions all but never names the start of either.
pub fn apparent_calls(bytes: &[u8], start: Address) -> impl Iterator<Item = Address> {
    (1..bytes.len()).filter_map(move |end| {
        let is_call = match bytes[..end] {
            [.., far, near, last, 0xe8] => {
                !WITH_CONSTANTS.contains(&far) && !WITH_CONSTANTS.contains(&near) && last != 0x81
            }
            [.., 0xff, 0x15] => true,
            _ => false,
        };
        let distance = i32::from_le_bytes(*is_call.then(|| bytes[end..].first_chunk())??);
        Some(Address(start.0.wrapping_add(end as u64 + 4).wrapping_add_signed(distance.into())))
    })
}
