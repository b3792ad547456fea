/* Stands in for the user's program. It needs no library, so it links for any system. */
#include <stddef.h>

struct node { char mark; long value; char end; } pool[4] = {{1}};
struct pair { struct node first; } both;
typedef struct { char verbose; struct { int depth; } limits; } Config;
Config config;

int parse(void) {
    static int calls;
    config.limits.depth = ++calls;
    return 0;
}

int main(void) {
    pool[1].value = 5;
    parse();
    return 0;
}
