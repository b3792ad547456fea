/* The firmware, with all else that the sample configuration names. */
#include "firmware.c"

struct queue { char state; int lock; char items[40]; struct { int head; char gap[28]; int tail, count; } ends; } queue;

KEPT int printf(const char *format, ...) { return *format; }
KEPT void echo(void) { ticks++; }
KEPT void command_stop(void) { ticks = 0; }
KEPT void task_log(void) { ticks = printf("%d", queue.lock); }
