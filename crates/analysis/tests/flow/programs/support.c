/* What the other programs call, in a unit of its own so that nothing is inlined. */
unsigned long __stack_chk_guard;
void __stack_chk_fail(void) { for (;;); }
void __stack_chk_fail_local(void) { for (;;); }
void keep(void *p) {}
void die(int a, int b, int c, int d, int e, int f, int g) { for (;;); }
int note(int n) { return n; }
long ten(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) { return j; }
void *__aeabi_read_tp(void) { return 0; }
struct large { int part[5]; };
struct large make(void) { struct large made; made.part[0] = 1; return made; }
