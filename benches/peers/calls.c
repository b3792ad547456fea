/* A loop that spends its time in the C library. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    char text[200] = "";
    long total = 0;
    for (int i = 0; i < 20000; i++) {
        size_t size = 64 + i % 128;
        char *block = malloc(size);
        total += snprintf(text, sizeof text, "%d of %s: %x", i, "many", i * 7);
        memcpy(block, text, size);
        total += block[i % 8];
        free(block);
    }
    printf("%ld\n", total);
}
