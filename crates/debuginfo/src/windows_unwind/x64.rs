//! The steps of an x86-64 prologue.
//!
//! Epilogues are not described. They have a fixed form, by which they are found and left without a rule.

use memlens_model::{Address, CfaRule, RegisterNumber};

use super::{Entry, Rules, Tables, until_next};

/// The flags for a handler of exceptions, and for one that cleans up.
const HANDLERS: u8 = 3 << 3;
const CHAINED: u8 = 4 << 3;
const MAX_CHAIN: usize = 32;
const STACK_POINTER: RegisterNumber = RegisterNumber(7);

/// What the prologue has done so far.
struct Frame {
    /// How far the stack pointer is below the CFA.
    depth: i64,
    /// The rule, once it has set a frame pointer.
    pointer: Option<CfaRule>,
    /// The code that pops what it has pushed.
    pops: Vec<u8>,
}

impl Frame {
    fn rule(&self) -> CfaRule {
        self.pointer.unwrap_or(CfaRule::Offset(STACK_POINTER, self.depth))
    }
}

fn after_steps(header: Address, count: u8) -> Address {
    header.plus(4 + 2 * u64::from(count).next_multiple_of(2))
}

impl Tables<'_> {
    pub(super) fn x64_is_chained(&self, entry: &Entry) -> bool {
        let flags = self.bytes(self.base.plus(entry.steps.into())).and_then(|mut steps| steps.u8());
        flags.is_some_and(|flags| flags & CHAINED != 0)
    }

    /// Where the address of an entry's handler is, if it has one.
    pub(super) fn x64_handler(&self, entry: &Entry) -> Option<Address> {
        let address = self.base.plus(entry.steps.into());
        let [flags, _, count, _] = self.bytes(address)?.array()?;
        (flags & HANDLERS != 0).then(|| after_steps(address, count))
    }

    pub(super) fn x64_rules(&self, entry: &Entry) -> Option<Rules> {
        let mut frame = Frame { depth: 8, pointer: None, pops: Vec::new() };
        let mut starts = self.run(entry, &mut frame, 0)?;
        let (body, _) = *starts.last()?;
        let code = self.bytes(body)?.0;
        let code = &code[..code.len().min(entry.code.end.offset_from(body).unwrap_or(0) as usize)];
        // Without pops, an epilogue is `add rsp, size` and the way out.
        let (lead, skipped) = match i8::try_from(frame.depth - 8) {
            _ if !frame.pops.is_empty() => (frame.pops.clone(), 0),
            Ok(size) => (vec![0x48, 0x83, 0xc4, size as u8], 4),
            Err(_) => {
                ([&[0x48, 0x81, 0xc4][..], &(frame.depth as u32).wrapping_sub(8).to_le_bytes()].concat(), 7)
            }
        };
        for at in memchr::memmem::find_iter(code, &lead) {
            // `ret`, or the start of a jump.
            if matches!(
                code.get(at + lead.len()),
                Some(0xc2 | 0xc3 | 0xe9 | 0xeb | 0xf2 | 0xf3 | 0xff | 0x48 | 0x49)
            ) {
                starts.push((body.plus((at + skipped) as u64), CfaRule::Unknown));
                starts.push((body.plus((at + lead.len() + 1) as u64), frame.rule()));
            }
        }
        Some(until_next(&starts, &entry.code))
    }

    /// Takes an entry's steps, after those of the entry that it goes on from. Returns where each rule starts.
    fn run(&self, entry: &Entry, frame: &mut Frame, chain: usize) -> Option<Vec<(Address, CfaRule)>> {
        let address = self.base.plus(entry.steps.into());
        let mut bytes = self.bytes(address).filter(|_| chain < MAX_CHAIN)?;
        let [flags, _, count, pointer] = bytes.array()?;
        if flags & CHAINED != 0 {
            self.run(&self.entry(after_steps(address, count))?, frame, chain + 1)?;
        }
        let (mut slots, mut steps) = (bytes.take(2 * usize::from(count))?, Vec::new());
        while let Some([end, operation]) = slots.array() {
            let (operation, detail) = (operation & 0xf, operation >> 4);
            let size = match operation {
                0 => 8,
                1 if detail == 0 => 8 * i64::from(slots.u16()?),
                1 => slots.u32()?.into(),
                2 => 8 * i64::from(detail) + 8,
                3 => 0,
                // Saves into the frame, and version 2's notes on epilogues.
                4 | 5 | 6 | 8 | 9 => {
                    slots.skip(if operation == 6 { 0 } else { 2 + 2 * usize::from(operation & 1) })?;
                    continue;
                }
                _ => return None,
            };
            steps.push((end, operation, detail, size));
        }
        let mut starts = vec![(entry.code.start, frame.rule())];
        for (end, operation, detail, size) in steps.into_iter().rev() {
            frame.depth += size;
            if operation == 0 {
                frame
                    .pops
                    .splice(0..0, (detail >= 8).then_some(0x41).into_iter().chain([0x58 + (detail & 7)]));
            } else if operation == 3 {
                let number = [0, 2, 1, 3, 7, 6, 4, 5].get(usize::from(pointer & 0xf)).copied();
                let register = RegisterNumber(number.unwrap_or((pointer & 0xf).into()));
                frame.pointer = Some(CfaRule::Offset(register, frame.depth - 16 * i64::from(pointer >> 4)));
            }
            starts.push((entry.code.start.plus(end.into()), frame.rule()));
        }
        Some(starts).filter(|starts| starts.is_sorted_by_key(|(start, _)| *start))
    }
}
