/* The program in version_1.mlrec, which must never be made again: it stands for files that people keep.
 * gcc -g -static -nostdlib -fno-stack-protector version_1.c -o version_1 */

static long system_call(long number, long a, long b, long c)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

void *malloc(unsigned long size)
{
    long end = system_call(12, 0, 0, 0);
    system_call(12, end + size, 0, 0);
    return (void *)end;
}

void free(void *block) { system_call(12, (long)block, 0, 0); }

double half = 0.5;
char typed[8];

void _start(void)
{
    int *squares = malloc(4 * sizeof *squares);
    for (int i = 0; i < 4; i++)
        squares[i] = i * i;
    half *= squares[3];
    system_call(1, 1, (long)typed, system_call(0, 0, (long)typed, sizeof typed));
    free(squares);
    squares[2] = 0;
}
