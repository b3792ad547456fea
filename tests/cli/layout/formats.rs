//! Every way of storing debug info gives the layouts that a plain build gives.

use serde_json::Value;

use super::by_name;
use crate::support::Scratch;

const HEADER: &str = "
namespace net {
enum class Protocol : unsigned char { Tcp, Udp = 200 };
struct Address { unsigned host; unsigned short port; unsigned flags : 3; static int count; };
template <class T, int N> struct Ring { T items[N]; char head; };
typedef struct { char a; long b; } Pair;
struct Link { virtual int speed(); char up; };
struct Route : Link {
    struct Metric { char hops; long cost; };
    Protocol protocol;
    Ring<Address, 3> gateways;
    Ring<Ring<const char *, 2>, 1> names;
    Metric metric;
    Pair pair;
    union { int id; float weight; };
};
}";
const NAMES: [&str; 6] = [
    "net::Protocol",
    "net::Address",
    "net::Ring<net::Address, 3>",
    "net::Pair",
    "net::Route",
    "net::Route::Metric",
];

fn sources() -> Scratch {
    let scratch = Scratch::with("net.h", HEADER);
    scratch.write("a.cc", "#include \"net.h\"\nnet::Route first; int main() { return first.speed(); }");
    scratch
        .write("b.cc", "#include \"net.h\"\nnet::Route second; int net::Link::speed() { return second.id; }");
    scratch
}

/// The layouts, listed and found by name, without what may differ between builds.
fn layouts(scratch: &Scratch, file: &str) -> Vec<Value> {
    let (listed, named) = (
        scratch.json(&["layout", file, "--all", "--expand"]),
        scratch.json(&[&["layout", file, "--expand"], &NAMES[..]].concat()),
    );
    assert_eq!(named["total"], NAMES.len(), "{named}");
    assert_eq!(listed["total"], NAMES.len() + 3, "{:?}", by_name(&listed).keys());
    let essentials = |ty: &Value| {
        let mut ty = ty.clone();
        let file = ty["declared"]["file"].as_str().map(|path| path.rsplit('/').next().unwrap().to_owned());
        ty["declared"]["file"] = file.into();
        ty.as_object_mut().unwrap().retain(|key, _| !["origin", "notes"].contains(&key.as_str()));
        ty
    };
    [&listed, &named]
        .into_iter()
        .flat_map(|answer| NAMES.map(|name| essentials(by_name(answer)[name])))
        .collect()
}

#[track_caller]
fn assert_all_read_alike(compiler: &str, builds: &[&str]) {
    let build = |command: &str| {
        let scratch = sources();
        scratch
            .sh(&command.replace("CXX", compiler).replace("LINK", &format!("{compiler} a.cc b.cc -o out")));
        layouts(&scratch, "out")
    };
    let plain = build("LINK -g");
    for command in builds {
        for (got, want) in build(command).iter().zip(&plain) {
            assert_eq!(got, want, "{compiler}: {command}");
        }
    }
}

const COMMON: [&str; 13] = [
    "LINK -gdwarf-3",
    "LINK -gdwarf-4",
    "LINK -g -gdwarf64",
    "LINK -g -gz",
    "LINK -g && objcopy --compress-debug-sections=zlib-gnu out",
    "LINK -gdwarf-5 -fdebug-types-section",
    "LINK -gdwarf-4 -fdebug-types-section",
    "CXX -gdwarf-5 -gsplit-dwarf -c a.cc b.cc && CXX a.o b.o -o out",
    "CXX -gdwarf-4 -gsplit-dwarf -fdebug-types-section -c a.cc b.cc && CXX a.o b.o -o out",
    "CXX -gdwarf-4 -gsplit-dwarf -c a.cc b.cc && CXX a.o b.o -o out && dwp -e out && rm *.dwo",
    "CXX -g -fdebug-types-section -c a.cc b.cc && ld -r a.o b.o -o out",
    "LINK -g && objcopy --only-keep-debug out out.debug && strip out && objcopy --add-gnu-debuglink=out.debug out",
    "LINK -g && objcopy --only-keep-debug out",
];

#[test]
fn every_form_from_gcc() {
    let own = [
        "LINK -gdwarf-2",
        "LINK -g -flto -O1",
        "LINK -g -fno-merge-debug-strings",
        "LINK -g && dwz out",
        "LINK -gdwarf-4 && cp out other && dwz -m shared.debug out other",
        "LINK -g && cp out other && dwz -5 -m shared.debug out other",
        "CXX -g -fPIC -shared b.cc -o out",
    ];
    assert_all_read_alike("g++", &[&COMMON[..], &own].concat());
}

#[test]
fn every_form_from_clang() {
    let own = [
        "LINK -g -flto -fuse-ld=lld",
        "LINK -g -gsimple-template-names",
        "LINK -g -gsimple-template-names -fdebug-types-section",
        "CXX -g -gsplit-dwarf=single -c a.cc b.cc && CXX a.o b.o -o out",
        "CXX -g -gsplit-dwarf -fdebug-types-section -c a.cc b.cc && CXX a.o b.o -o out && llvm-dwp-19 -e out -o out.dwp && rm *.dwo",
    ];
    assert_all_read_alike("clang++-19", &[&COMMON[..], &own].concat());
}

#[test]
fn a_split_file_opens_without_its_program() {
    let scratch = sources();
    scratch.sh("clang++-19 -g -gsplit-dwarf -c a.cc b.cc && llvm-dwp-19 a.dwo b.dwo -o both.dwp");
    for file in ["b.dwo", "both.dwp"] {
        assert_eq!(scratch.json(&["layout", file, "Metric"])["types"][0]["size"], 16);
    }
}

#[test]
fn rust_debug_info_may_be_split_or_packed() {
    let scratch = Scratch::with(
        "a.rs",
        "enum Shape { Dot, Line(u16, u32) } fn main() { std::hint::black_box(Shape::Line(1, 2)); }",
    );
    let shape = |flags: &str| {
        scratch.sh(&format!("rm -f *.dwo *.dwp && rustc -g -A warnings {flags} a.rs"));
        scratch.json(&["layout", "a", "Shape"])["types"].clone()
    };
    let plain = shape("");
    assert_eq!(plain[0]["size"], 8);
    for flags in ["-C split-debuginfo=packed", "-C split-debuginfo=unpacked", "-C dwarf-version=5"] {
        assert_eq!(shape(flags), plain, "{flags}");
    }
}

#[test]
fn one_thread_and_many_print_the_same() {
    let scratch = sources();
    scratch.write("c.cc", "#include <map>\n#include <string>\nstd::map<std::string, int> table;");
    scratch.sh("g++ -g a.cc b.cc c.cc -o out");
    let listing = |threads| {
        scratch
            .command(&["layout", "out", "--all"])
            .env("RAYON_NUM_THREADS", threads)
            .output()
            .unwrap()
            .stdout
    };
    assert!(listing("1").len() > 10_000);
    assert_eq!(listing("1"), listing("7"));
}
