//! Random C records on every target. memlens's answers go back to the compiler as static assertions,
//! and each bitfield is found by setting it alone in an object.

use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{assert_explained, assert_tiled, by_name, generate, positions};
use crate::support::Scratch;

const COMPILERS: [&str; 14] = [
    "gcc -g",
    "gcc -gdwarf-2",
    "gcc -m32 -gdwarf-4",
    "clang-19 -g",
    "clang-19 -gdwarf-3 --target=i386-linux-gnu",
    "clang-19 -g --target=powerpc-linux-gnu",
    "clang-19 -gdwarf-4 --target=powerpc64-linux-gnu",
    "clang-19 -g --target=mips-linux-gnu",
    "clang-19 -g --target=mips64el-linux-gnuabi64",
    "clang-19 -g --target=riscv32-unknown-elf",
    "aarch64-linux-gnu-gcc -g",
    "aarch64-linux-gnu-gcc -gdwarf-4 -mbig-endian",
    "riscv64-linux-gnu-gcc -g",
    "arm-none-eabi-gcc -g -mcpu=cortex-m4",
];
const SCALARS: [&str; 14] = [
    "char",
    "short",
    "int",
    "long",
    "long long",
    "float",
    "double",
    "long double",
    "_Bool",
    "pointer",
    "enum tiny",
    "_Complex float",
    "_Complex double",
    "lanes",
];
const MARK: &str = "the probes follow";
const PRELUDE: &str =
    "typedef void (*pointer)(void); enum tiny { ONE }; typedef int lanes __attribute__((vector_size(16)));\n";

#[derive(Clone, Debug)]
enum Member {
    Scalar(&'static str, Vec<u8>),
    Bitfield(&'static str, u32),
    Earlier(Index),
    Aligned(u32),
    Anonymous(&'static str, Vec<&'static str>),
}

#[derive(Debug)]
struct Record {
    keyword: &'static str,
    packed: bool,
    members: Vec<Member>,
}

fn record() -> impl Strategy<Value = Record> {
    let units =
        select(vec![("unsigned char", 8), ("unsigned short", 16), ("int", 32), ("unsigned long long", 64)]);
    let keyword = || select(vec!["struct", "struct", "struct", "union"]);
    let member = prop_oneof![
        10 => (select(&SCALARS[..]), vec(1..4u8, 0..3)).prop_map(|(ty, bounds)| Member::Scalar(ty, bounds)),
        5 => (units, 0..64u32).prop_map(|((ty, bits), width)| Member::Bitfield(ty, 1 + width % bits)),
        2 => any::<Index>().prop_map(Member::Earlier),
        1 => select(vec![16, 32]).prop_map(Member::Aligned),
        2 => (keyword(), vec(select(&SCALARS[..]), 1..4)).prop_map(|(keyword, types)| Member::Anonymous(keyword, types)),
    ];
    (keyword(), proptest::bool::weighted(0.15), vec(member, 1..8))
        .prop_map(|(keyword, packed, members)| Record { keyword, packed, members })
}

/// The source, and for each record whether packing leaves its alignment open to doubt. CodeView adds other
/// doubts: it states no alignment, and shows no vector and no anonymous struct as such.
fn source(records: &[Record], is_codeview: bool) -> (String, Vec<bool>) {
    let (mut source, mut doubtful) = (PRELUDE.to_owned(), Vec::<bool>::new());
    for (index, record) in records.iter().enumerate() {
        let (mut body, mut doubt) = (String::new(), record.packed);
        for (number, member) in record.members.iter().enumerate() {
            doubt |= is_codeview
                && match member {
                    Member::Anonymous(keyword, types) => *keyword == "struct" || types.contains(&"lanes"),
                    member => matches!(member, Member::Aligned(_) | Member::Scalar("lanes", _)),
                };
            body += &match member {
                Member::Scalar(ty, bounds) => format!(
                    "{ty} m{number}{};",
                    bounds.iter().map(|bound| format!("[{bound}]")).collect::<String>()
                ),
                Member::Bitfield(ty, width) => format!("{ty} bits{number} : {width};"),
                Member::Earlier(earlier) if index > 0 => {
                    let earlier = earlier.index(index.min(20));
                    doubt |= doubtful[earlier];
                    format!("r{earlier} m{number};")
                }
                Member::Earlier(_) => format!("char m{number};"),
                Member::Aligned(align) => format!("_Alignas({align}) int m{number};"),
                Member::Anonymous(keyword, types) => {
                    let members: String = types
                        .iter()
                        .enumerate()
                        .map(|(inner, ty)| format!("{ty} m{number}_{inner};"))
                        .collect();
                    format!("{keyword} {{ {members} }};")
                }
            };
        }
        let packing = if record.packed { "__attribute__((packed))" } else { "" };
        writeln!(source, "typedef {} {packing} {{ {body} }} r{index}; r{index} v{index};", record.keyword)
            .unwrap();
        doubtful.push(doubt);
    }
    (source, doubtful)
}

/// The bytes of the object `probe`, in which each of `count` records takes 16 KB. It is found by the text
/// before it, which works in every format.
fn probe_bytes(scratch: &Scratch, count: usize) -> Vec<u8> {
    let file = scratch.read("b.o");
    let start = file.windows(MARK.len()).position(|bytes| bytes == MARK.as_bytes()).unwrap();
    file[start + 64..][..16384 * count].to_vec()
}

#[test]
fn random_records_agree_with_every_compiler() {
    for (salt, compiler) in COMPILERS.iter().enumerate() {
        records_agree(compiler, "true", "a.o", salt);
    }
}

/// Holds random records against `compiler`, in the file `input` that `link` makes from `a.o`.
pub fn records_agree(compiler: &str, link: &str, input: &str, salt: usize) {
    let records = generate(vec(record(), 120), salt);
    let (mut source, doubtful) = source(&records, compiler.contains("-gcodeview"));
    let scratch = Scratch::with("a.c", &source);
    scratch.sh(&format!("{compiler} -w -c a.c -o a.o && {link}"));
    let answer = scratch.json(&["layout", input, "--all"]);
    let types = by_name(&answer);
    let (mut probes, mut values, mut bitfields) = (String::new(), String::new(), Vec::new());
    for (index, doubtful) in doubtful.into_iter().enumerate() {
        let name = format!("r{index}");
        let ty = types[name.as_str()];
        assert_tiled(ty);
        let mut claims = vec![format!("sizeof({name}) == {}", ty["size"])];
        if !doubtful {
            claims.push(format!("__builtin_offsetof(struct {{ char c; {name} r; }}, r) == {}", ty["align"]));
            assert_explained(ty);
        }
        let members = positions(&ty["fields"]);
        assert!(members.len() >= records[index].members.len(), "{ty}");
        for (member, (offset, size)) in members {
            if member.starts_with("bits") {
                let number = bitfields.len();
                write!(probes, "union {{ {name} r; char room[16384]; }} p{number};").unwrap();
                write!(values, ".p{number}.r.{member} = -1,").unwrap();
                bitfields.push((format!("{name}.{member}"), offset, size));
            } else {
                claims.push(format!("8 * __builtin_offsetof({name}, {member}) == {offset}"));
                claims.push(format!("8 * sizeof v{index}.{member} == {size}"));
            }
        }
        claims.iter().for_each(|claim| writeln!(source, "_Static_assert({claim}, \"\");").unwrap());
    }
    writeln!(source, "struct {{ char mark[64]; {probes} }} probe = {{ \"{MARK}\", {values} }};").unwrap();
    scratch.write("b.c", source);
    scratch.sh(&format!("{compiler} -g0 -w -c b.c -o b.o"));
    let is_big = answer["input"]["endian"] == "big";
    let bytes = probe_bytes(&scratch, bitfields.len());
    for (object, (name, offset, size)) in bytes.chunks(16384).zip(bitfields) {
        let (first, byte) = (0..).zip(object).find(|(_, byte)| **byte != 0).unwrap();
        let start = 8 * first + u64::from(if is_big { byte.leading_zeros() } else { byte.trailing_zeros() });
        let width: u64 =
            object[first as usize..].iter().take(9).map(|byte| u64::from(byte.count_ones())).sum();
        assert_eq!((offset, size), (start, width), "{compiler}: {name}");
    }
}
