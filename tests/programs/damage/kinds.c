/* One of each kind of type, static and variable of C. It needs no header and no library. */
enum colour { RED, GREEN = 5, DARK = -2 };
typedef float lanes __attribute__((vector_size(16)));

struct guest {
    char name[6];
    unsigned mode : 3, : 0;
    enum colour colour : 4;
    union { long count; struct { short x, y; }; };
    _Alignas(16) int grid[2][3];
    int (*visit)(struct guest *, ...);
    struct guest *next;
    short tail[];
} guest = {"one", 5, GREEN, {7}, .next = &guest};

struct __attribute__((packed)) wire { char tag; _Atomic int value; lanes lanes; long double wide; } wires[2];
const char *const names[] = {"first", "second"};

static inline __attribute__((always_inline)) int square(int n) { volatile int kept = n; return kept * n; }

int choose(struct guest *at, int n)
{
    static int calls;
    switch (n) {
    case 0: return at->mode = calls++;
    case 1: return at->grid[1][calls];
    case 2: { volatile struct wire local = {1}; return local.tag; }
    case 3: return at->visit(at, names[calls]);
    case 4: return square(at->next->y);
    default: return n > 9 ? choose(at->next, n - 1) + wires[1].tag : 0;
    }
}

int start(int n)
{
    volatile char line[n];
    line[0] = n;
    return choose(&guest, line[0]);
}
