//! Odd inputs that fuzzing and random damage found, each built here.

use super::{built, capped};

#[test]
fn a_program_whose_objects_are_lost_is_named() {
    let scratch = built(
        "clang-19 -g --target=arm64-apple-macos13 -c kinds.c && \
         ld64.lld-19 -arch arm64 -platform_version macos 13 13 -dylib -undefined dynamic_lookup kinds.o -o mapped && \
         rm kinds.o",
    );
    let (status, said) = capped(&scratch, &["layout", "mapped"]).unwrap();
    assert!(status == 2 && said.starts_with("memlens: mapped: ") && said.contains("kinds.o"), "{said}");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_recording_whose_program_has_damaged_debug_info_is_named() {
    let scratch = built(
        "gcc -g busy.c -o busy && objcopy --dump-section .debug_info=info busy && \
         printf '\\177' | dd of=info bs=1 seek=12 conv=notrunc && \
         objcopy --update-section .debug_info=info busy broken",
    );
    scratch.run(&["run", "./broken", "-o", "run.mlrec"]);
    let (status, said) = capped(&scratch, &["show", "run.mlrec"]).unwrap();
    assert!(status == 2 && said.starts_with("memlens: run.mlrec: ./broken: "), "{said}");
    let (status, said) = capped(&scratch, &["view", "run.mlrec", "--steps", "9"]).unwrap();
    assert!(status == 2 && said.contains("memlens: run.mlrec: "), "{said}");
}
