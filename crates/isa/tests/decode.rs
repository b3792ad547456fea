//! Single instructions, with the encodings that the assemblers give them.

use std::ops::Range;

use memlens_isa::{
    Code, Content, Control, Decoder, Destination, Machine, Operation, Printer, Program, Syntax,
};
use memlens_model::{Address, Arch, Endian, Target};

const START: Address = Address(0x1000);

#[derive(Clone, Copy, Debug)]
struct Set(Arch, u8, Content);

const X86_64: Set = Set(Arch::X86_64, 8, Content::Code);
const I386: Set = Set(Arch::I386, 4, Content::Code);
const AARCH64: Set = Set(Arch::Aarch64, 8, Content::Code);
const ARM: Set = Set(Arch::Arm, 4, Content::Code);
const THUMB: Set = Set(Arch::Arm, 4, Content::Thumb);
const RV32: Set = Set(Arch::RiscV, 4, Content::Code);
const RV64: Set = Set(Arch::RiscV, 8, Content::Code);
const ALL: [Set; 7] = [X86_64, I386, AARCH64, ARM, THUMB, RV32, RV64];

/// Some code at [`START`]. Every address outside it has the name `callee`.
struct Snippet {
    set: Set,
    bytes: Vec<u8>,
    callee: &'static str,
}

impl Program for Snippet {
    fn bytes_at(&self, address: Address) -> &[u8] {
        address.offset_from(START).and_then(|offset| self.bytes.get(offset as usize..)).unwrap_or_default()
    }

    fn name_at(&self, _: Address) -> Option<&[u8]> {
        Some(self.callee.as_bytes())
    }

    fn marks(&self, _: Range<Address>) -> Vec<(Address, Content)> {
        vec![(START, self.set.2)]
    }
}

impl Set {
    fn machine(self) -> &'static Machine {
        Machine::of(Target::new(self.0, self.1)).unwrap()
    }

    /// `units` are numbers in hex as objdump groups them, each stored with its low byte first.
    fn snippet(self, units: &str) -> Snippet {
        let bytes =
            |unit: &str| Endian::Little.bytes(u128::from_str_radix(unit, 16).unwrap(), unit.len() / 2);
        Snippet { set: self, bytes: units.split(' ').flat_map(bytes).collect(), callee: "" }
    }
}

impl Snippet {
    fn code(&self) -> Code {
        let mut code = Code::default();
        Decoder::new(self.set.machine()).decode(self, START..START.plus(self.bytes.len() as u64), &mut code);
        code
    }

    fn text(&self, syntax: Syntax) -> String {
        let (mut printer, mut text) =
            (Printer::new(self.set.machine(), Endian::Little, syntax), String::new());
        for instruction in self.code().instructions() {
            text += if text.is_empty() { "" } else { "; " };
            printer.write(
                instruction,
                &self.bytes_at(instruction.address)[..instruction.length.into()],
                &mut text,
            );
        }
        text
    }

    /// The direction and width of each access, then the real registers that are written.
    fn effects(&self) -> String {
        let (code, machine) = (self.code(), self.set.machine());
        let operations = code.operations(&code.instructions()[0]);
        let accesses = operations.iter().filter_map(|operation| match operation {
            Operation::Load { from, .. } => Some(format!("read{}", from.size)),
            Operation::Store { to, .. } => Some(format!("write{}", to.size)),
            _ => None,
        });
        let written =
            operations.iter().map(Operation::writes).reduce(|all, more| all | more).unwrap_or_default();
        let names =
            (written & (machine.general | machine.vector)).iter().map(|register| machine.name(register));
        accesses.chain(names).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn text_reads_as_assemblers_write_it() {
    for (set, units, text) in [
        (X86_64, "c7 45 ec 03 00 00 00", "mov dword [rbp-0x14], 3"),
        (X86_64, "48 8d 05 b3 0e 00 00", "lea rax, [rip+0xeb3]"),
        (X86_64, "64 48 8b 04 25 28 00 00 00", "mov rax, qword fs:[0x28]"),
        (X86_64, "e8 0b 00 00 00 06 c3", "call 0x1010; .byte 0x06; ret"),
        (I386, "a1 00 20 00 00", "mov eax, dword [0x2000]"),
        (AARCH64, "a9bf7bfd 94000004 36180040", "stp x29, x30, [sp, #-0x10]!; bl 0x1014; tbz w0, #3, 0x1010"),
        (ARM, "e92d4a10 0a000002", "push {r4, r9, r11, lr}; beq 0x1014"),
        (THUMB, "bf14 2301 2300 2302", "ite ne; movne r3, #1; moveq r3, #0; movs r3, #2"),
        (THUMB, "f3ef 8008 f3ef 8000", "mrs r0, msp; mrs r0, apsr"),
        (RV64, "1141 e406 c119 8082", "addi sp, sp, -0x10; sd ra, 8(sp); beqz a0, 0x100a; ret"),
        (RV64, "00001097 008080e7 008000ef", "auipc ra, 1; jalr ra, ra, 8; jal 0x1010"),
        (RV64, "20b56533", ".inst 0x20b56533"),
        (RV32, "2011", "jal 0x1004"),
    ] {
        assert_eq!(set.snippet(units).text(Syntax::Intel), text);
    }
    assert_eq!(X86_64.snippet("c7 45 ec 03 00 00 00").text(Syntax::Att), "movl $3, -0x14(%rbp)");
}

#[test]
fn accesses_have_a_direction_and_a_width_and_writes_are_complete() {
    for (set, units, effects) in [
        (X86_64, "83 07 01", "read4 write4"),            // add dword [rdi], 1
        (X86_64, "f0 48 0f b1 17", "read8 write8 rax"),  // lock cmpxchg [rdi], rdx
        (X86_64, "f3 48 ab", "write8 rcx rdi"),          // rep stosq
        (X86_64, "c5 fe 7f 07", "write32"),              // vmovdqu [rdi], ymm0
        (X86_64, "0f a2", "rax rcx rdx rbx"),            // cpuid
        (X86_64, "0f 1f 44 00 00", ""),                  // nop dword [rax+rax]
        (I386, "dd 1c 24", "write8"),                    // fstp qword [esp]
        (AARCH64, "a8c17bfd", "read8 read8 x29 x30 sp"), // ldp x29, x30, [sp], #16
        (AARCH64, "b8200041", "read4 write4 x1"),        // ldadd w0, w1, [x2]
        (AARCH64, "4cdfa000", "read32 x0 d0 d1"),        // ld1 {v0.16b, v1.16b}, [x0], #32
        (AARCH64, "1e780000", "x0"),                     // fcvtzs w0, d0
        (AARCH64, "f9800000", ""),                       // prfm pldl1keep, [x0]
        (ARM, "e0c020d8", "read4 read4 r0 r2 r3"),       // ldrd r2, r3, [r0], #8
        (ARM, "e0810392", "r0 r1"),                      // umull r0, r1, r2, r3
        (THUMB, "ed2d 8b04", "write8 write8 sp"),        // vpush {d8, d9}
        (THUMB, "f9b1 0002", "read2 r0"),                // ldrsh r0, [r1, #2]
        (RV64, "00b6252f", "read4 write4 a0"),           // amoadd.w a0, a1, (a2)
        (RV64, "6108", "read8 a0"),                      // ld a0, 0(a0)
        (RV32, "6108", "read4 fa0"),                     // flw fa0, 0(a0)
        (RV64, "60051513", "a0"),                        // clz a0, a0
    ] {
        assert_eq!(set.snippet(units).effects(), effects, "{units}");
    }
}

#[test]
fn unmarked_literals_and_tables_are_data() {
    let literal = "4800 4770 5678 1234";
    assert_eq!(THUMB.snippet(literal).text(Syntax::Intel), "ldr r0, [pc, #0]; bx lr; .word 0x12345678");
    let table = "e8df f000 0201 4770";
    assert_eq!(THUMB.snippet(table).text(Syntax::Intel), "tbb [pc, r0]; .byte 0x01, 0x02; bx lr");
}

#[test]
fn thunks_stand_for_what_they_do() {
    let control =
        |units, callee| Snippet { callee, ..X86_64.snippet(units) }.code().instructions()[0].control;
    let rax = X86_64.machine().results[0];
    assert_eq!(control("e9 00 10 00 00", "__x86_return_thunk"), Control::Return);
    assert_eq!(
        control("e8 00 10 00 00", "__x86_indirect_thunk_rax"),
        Control::Call(Destination::Indirect(rax))
    );
    assert_eq!(control("e8 00 10 00 00", "__fentry__"), Control::Next);
}

#[test]
fn linking_fills_in_each_kind_of_field() {
    for (set, units, target, text) in [
        (AARCH64, "90000000", 0x5678, "adrp x0, #0x5000"),
        (AARCH64, "91000000", 0x5678, "add x0, x0, #0x678"),
        (AARCH64, "f9400000", 0x5678, "ldr x0, [x0, #0x678]"),
        (AARCH64, "3dc00000", 0x5670, "ldr q0, [x0, #0x670]"),
        (AARCH64, "94000000", 0x800, "bl 0x800"),
        (AARCH64, "54000000", 0x800, "b.eq 0x800"),
        (AARCH64, "b4000000", 0x800, "cbz x0, 0x800"),
        (ARM, "ebfffffe", 0x5678, "bl 0x5678"),
        (ARM, "e3000004", 0x1234_5678, "movw r0, #0x567c"),
        (THUMB, "f7ff fffe", 0x45678, "bl 0x45678"),
        (THUMB, "f43f affe", 0x5678, "beq.w 0x5678"),
        (THUMB, "f2c0 0000", 0x1234_5678, "movt r0, #0x1234"),
        (RV64, "00000537", 0x5878, "lui a0, 6"),
        (RV64, "00b53023", 0x5878, "sd a1, -0x788(a0)"),
        (RV64, "00000097 000080e7", 0x5878, "auipc ra, 5; jalr ra, ra, -0x788"),
    ] {
        let mut snippet = set.snippet(units);
        set.machine().link(&mut snippet.bytes, set.2, START, Address(target)).unwrap();
        assert_eq!(snippet.text(Syntax::Intel), text);
    }
}

#[test]
fn dwarf_numbers_follow_the_abis() {
    let names = |set: Set, numbers: &[u16]| {
        let name = |&number| set.machine().name(set.machine().register_of_dwarf(number).unwrap());
        numbers.iter().map(name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        names(X86_64, &[0, 1, 2, 3, 4, 5, 6, 7, 15, 17, 67]),
        "rax rdx rcx rbx rsi rdi rbp rsp r15 xmm0 xmm16"
    );
    assert_eq!(names(I386, &[1, 4, 5, 21]), "ecx esp ebp xmm0");
    assert_eq!(names(AARCH64, &[29, 31, 72]), "x29 sp d8");
    assert_eq!(names(ARM, &[13, 65, 264, 272]), "sp s1 d8 d16");
    assert_eq!(names(RV64, &[2, 8, 10, 18, 42]), "sp s0 a0 s2 fa0");
    for machine in ALL.map(Set::machine) {
        for register in (machine.general | machine.vector).iter() {
            assert_eq!(machine.register_of_dwarf(machine.dwarf_number(register).unwrap()), Some(register));
        }
    }
    assert_eq!(
        [1, 2, 4].map(|size| X86_64.machine().part_name(X86_64.machine().arguments[0], size)),
        ["dil", "di", "edi"]
    );
}

#[test]
fn any_bytes_are_covered_exactly_once() {
    let noise = std::iter::successors(Some(1_u64), |state| {
        Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1))
    });
    let bytes: Vec<_> = noise.map(|state| (state >> 56) as u8).take(400_001).collect();
    for set in ALL {
        let snippet = Snippet { set, bytes: bytes.clone(), callee: "" };
        let end = snippet
            .code()
            .instructions()
            .iter()
            .try_fold(START, |at, next| (next.address == at).then(|| next.end()));
        assert_eq!(end, Some(START.plus(bytes.len() as u64)), "{set:?}");
        assert!(!Snippet { bytes: bytes[..20_001].to_vec(), ..snippet }.text(Syntax::Intel).contains("; ;"));
    }
}
