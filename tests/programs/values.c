/* One static of each kind of value. It needs no headers, so that it builds for any target. */
enum colour { RED, GREEN = 5, DARK = -2 };
enum flags { A = 1, B = 2, C = 4 };
struct point { short x, y; };
struct item { int id; struct point at; const char *label; struct item *next; };
struct bits { unsigned a : 3; int b : 5; enum colour c : 4; unsigned long long d : 41; _Bool e : 1; };
struct flex { int n; short v[]; };
union either { int i; float f; };
struct ops { int (*open)(void); int a, b, c, d, e, f; int (*put)(const char *); };

int puts(const char *);
int start(void) { static int calls = 3; return calls++; }

struct item pool[3] = {{1, {2, 3}, "one", &pool[1]}};
short *inner = &pool[2].at.y;
struct bits bits = {5, -3, GREEN, 1234567890123, 1};
struct flex flex = {3, {7, 8, 9}};
union either either = {.f = 1.5f};
const struct ops ops = {.open = start, .put = puts};
enum colour colour = DARK;
enum flags flags = A | C;
char letter = 'A', name[16] = "ab\n\x1b";
unsigned char bytes[4] = {1, 2, 3, 255};
double ratio = 0.1;
long double wide = -1.5L;
int sparse[100] = {1, [99] = 7};
void *small = (void *)8;
unsigned long number = (unsigned long)&ratio;
int original = 4;
extern int other __attribute__((alias("original")));
