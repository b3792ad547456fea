/* Keeps COUNT blocks alive and replaces each twice, through a wrapper as interpreters do. */
#include <stdlib.h>

static struct item { long key; struct item *next; } *items[COUNT];

static void *allocate(size_t size)
{
    return malloc(size);
}

int main(void)
{
    for (long i = 0; i < 3 * COUNT; i++) {
        struct item *fresh = allocate(sizeof *fresh);
        *fresh = (struct item){i, NULL};
        free(items[i % COUNT]);
        items[i % COUNT] = fresh;
    }
}
