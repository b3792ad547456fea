//! PE, COFF and PDB files. No program for Windows runs here, so clang and LLVM's tools are the reference.

mod archives;
mod code;
mod files;
mod types;

use crate::support::Scratch;

const PROCESSORS: [&str; 3] = ["x86_64", "i686", "aarch64"];

/// Makes `a.dll` and `a.pdb` from `a.o`, whatever it leaves undefined.
const LINK: &str = "lld-link-19 /debug /dll /noentry /nodefaultlib /force:unresolved a.o /out:a.dll";

const PROGRAM: &str = r#"
struct point { char tag; int x, y; };
struct point corners[4] = {{1}};
static char zeros[5000];
_Thread_local int before = 1, depth = 2;
void *__security_cookie;
int _tls_index, _tls_array, _fltused;
__declspec(dllimport) int puts(const char *);
int putchar(int);
__attribute__((noinline)) int six(int a, double b, int c, int d, int e, int f) { return a + (b > 1) + c + d + e + f; }
static inline __attribute__((always_inline)) int square(int n) {
    return n * n;
}
int work(int n) {
    static int calls;
    char text[9000];
    struct point local;
    local.y = n;
    corners[2].x = 7;
    zeros[n] = 1;
    depth = ++calls;
    text[3] = square(n);
    puts(text);
    return putchar(six(1, 2.0, 3, 4, 5, local.y));
}
#ifndef __aarch64__
void __fastcall __security_check_cookie(void *cookie) {}
#endif
#ifdef __i386__
void _chkstk(void) {}
#else
void __chkstk(void) {}
#endif
"#;

/// A folder with `a.o`, `a.dll` and `a.pdb` of a C program that imports from `c.dll`.
fn built(source: &str, processor: &str, flags: &str) -> Scratch {
    let scratch = Scratch::with("a.c", source);
    scratch.write("c.def", "LIBRARY c.dll\nEXPORTS\nputs\nputchar\n");
    let machine = match processor {
        "x86_64" => "i386:x86-64",
        "i686" => "i386",
        _ => "arm64",
    };
    scratch.sh(&format!(
        "clang-19 -g -w --target={processor}-pc-windows-msvc {flags} -c a.c -o a.o && \
         llvm-dlltool-19 -m {machine} -d c.def -l c.lib && {LINK} c.lib"
    ));
    scratch
}
