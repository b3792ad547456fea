/* Each thing that a script can say about regions. A form feed starts the included file. */
SEARCH_DIR("parts") ENTRY(reset)
_boot = DEFINED(_boot) ? _boot : 4K; PROVIDE(_ram = ALIGN(4000, 8) | ~-1 % 7); _page = 1 << 11; _page += ring; # a page
MEMORY {
  BOOT (rx) : org = 0x08000000, len = _boot
  FLASH (rx) : ORIGIN = ORIGIN(BOOT) + LENGTH(BOOT), LENGTH = 1M - MIN(2, 3) * LOG2CEIL(9) / ABSOLUTE(1)
  RAM (!rx) : o = 20000000h, l = MAX(_ram, 010000) - (!DEFINED(_spare) && 1 >= 2 ? _spare : 0)
  INCLUDE "more.ld"
}
REGION_ALIAS("CODE", FLASH);
SECTIONS {
  .text 0x8000000 : AT(0) ALIGN(256) { *(.text*) . = ALIGN(4); } > BOOT :code = 0xff
  .data (NOLOAD) : { _start = .; KEEP(*(.data*)) } >RAM AT> BOOT
  OVERLAY : { .one { *(.one) } } > CODE
  ASSERT(SIZEOF(.bss) < 1M, "too large; {")
  /DISCARD/ : { *(.comment) }
}
FAST : ORIGIN = 0x10000000, LENGTH = 0x10K
