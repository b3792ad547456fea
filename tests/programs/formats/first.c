// With second.c: one of each thing that a container must place. It needs no header.
struct entry { char tag; long count; double ratio; unsigned mode : 3; short tail; };

struct entry table[4] = {{1}};
char three[3] = {1, 2, 3};
long after = 5;
int zeroed[100];
_Thread_local int per_thread = 3;
_Thread_local struct entry per_zero;
const char *greeting = "hello there";
struct entry *third = &table[2];

extern int other;
extern _Thread_local int far_thread;
int helper(int);
int puts(const char *);

int unused(int x) { return x + 9; }

static int twice(int x) {
    static int calls;
    calls++;
    return 2 * x;
}

int start(void) {
    struct entry local;
    local.count = 7;
    table[2].tail = 9;
    per_thread = 4;
    per_zero.tail = 2;
    far_thread = 1;
    other = 2;
    puts(greeting);
    return local.count + twice(three[1]) + helper(zeroed[after]) + third->tag;
}
