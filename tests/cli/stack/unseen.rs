//! Targets that the file does not show: in variables among code, without symbols, or outside it.

use super::{causes, root};
use crate::support::Scratch;

const HOOKS: &str = "
    int count;
    void small(void) { count++; }
    void (*hook)(void) = small, (*hooks[2])(void) = {small, small};
    void (*const fixed[2])(void) = {small, small};
    __attribute__((constructor)) void early(void) { count = 1; }
    void by_hook(void) { hook(); count++; }
    void by_hooks(int n) { hooks[n & 1](); count++; }
    void by_fixed(int n) { fixed[n & 1](); count++; }
    __attribute__((section(\".fast\"))) void in_ram(int n) { fixed[n & 1](); count++; }

    struct driver { void (*start)(void); };
    const struct driver own = {small}, *const drivers[2] = {0, &own};
    void by_rom(int n) { const struct driver *chosen = n ? (void *)0x100 : &own; chosen->start(); count++; }
    void by_optional(int n) { if (drivers[n & 1]) drivers[n & 1]->start(); count++; }";

fn linked(flags: &str, sections: &str) -> serde_json::Value {
    let scratch = Scratch::with("a.c", HOOKS);
    scratch.write("a.ld", format!("SECTIONS {{ . = 0x8000000; {sections} .bss : {{ *(.bss*) }} }}"));
    scratch.sh(&format!("arm-none-eabi-gcc -g {flags} -mcpu=cortex-m4 -nostdlib -e small -T a.ld a.c -o a"));
    scratch.json(&["stack", "a", "*"])
}

#[test]
fn variables_that_share_a_section_with_code_can_change() {
    for (sections, is_table_known) in [
        (".text : { *(.text*) *(.rodata*) *(.init_array) } .data : { *(.data*) *(.fast) }", true),
        (".text : { *(.text*) *(.rodata*) } .relocate 0x20000000 : { *(.data*) *(.fast) }", true),
        (".text : { *(.text*) *(.rodata*) *(.data*) *(.fast) }", false),
    ] {
        let report = linked("-O2", sections);
        for name in ["by_hook", "by_hooks"] {
            assert_eq!(causes(&report, name), ["unresolved"], "{name} in {sections}");
        }
        assert_eq!(root(&report, "by_fixed")["bounded"], is_table_known, "{sections}");
    }
    let report =
        linked("-O2", ".text : { *(.text*) *(.rodata*) } .relocate 0x20000000 : { *(.data*) *(.fast) }");
    assert!(causes(&report, "in_ram").is_empty());
}

#[test]
fn only_a_null_pointer_leads_nowhere() {
    for flags in ["-O1", "-O2", "-Os"] {
        let report = linked(flags, ".text : { *(.text*) *(.rodata*) *(.fast) } .data : { *(.data*) }");
        assert_eq!(causes(&report, "by_rom"), ["unresolved"], "{flags}");
        assert!(causes(&report, "by_optional").is_empty(), "{flags}");
    }
}

#[test]
fn a_vtable_without_a_symbol_is_not_overlooked() {
    let source = "
        struct Base { virtual void run() {} } plain;
        namespace { struct Deep : Base { void run() override { volatile char pad[4000]; pad[pad[0]] = 1; } } deep; }
        Base *any[] = {&plain, &deep};
        __attribute__((noinline)) int call(Base *base) { base->run(); return 1; }
        int main(int count, char **) { return call(any[count]); }";
    let scratch = Scratch::with("a.cc", source);
    scratch.sh("g++ -g -O2 a.cc -o whole && g++ -g -O2 a.cc -Wl,-x -o thin");
    assert!(root(&scratch.json(&["stack", "whole", "call"]), "call")["depth"].as_u64() > Some(4000));
    assert_eq!(causes(&scratch.json(&["stack", "thin", "call"]), "call"), ["unresolved"]);
}

#[test]
fn a_table_that_is_only_not_ruled_out_is_marked() {
    let source = "
        void small(void) {}
        void big(void) { volatile char pad[4000]; pad[pad[0]] = 1; }
        void (*const states[2])(void) = {small, small}, (*const other[2])(void) = {big, small};
        int unchecked(int n) { states[n](); return 1; }
        int checked(int n) { other[n & 1](); return 1; }";
    let scratch = Scratch::with("a.c", source);
    let path = |name| scratch.text(&["stack", "a.c", name, "--flags", "-O2"]);
    assert!(path("unchecked").contains("(maybe through other)"));
    assert!(path("checked").contains("(through other)"));
}
