/* Each sort of allocation, and writes that leave their bytes as they were. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int same, scanned;
char cleared[100], repeated[1000];

int main(int count, char **words)
{
    *(volatile int *)&same = 0;
    memset(cleared, 0, 49 + count);
    sscanf("0", "%d", &scanned);
    char *to = repeated;
    long size = sizeof repeated;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory");

    void *volatile block = malloc(11);
    block = realloc(block, 300000);
    free(block);
    block = calloc(3, 4);
    free(aligned_alloc(64, 128));
    if (posix_memalign((void **)&block, 32, 13) != 0 || malloc(-count) != NULL)
        return 1;
    block = strdup(words[0]);
    munmap(mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 8192);
}
