/* A timer interrupts two busy threads anywhere. Counts what they, or the handler, find to be strange. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { TICKS = 1500 };

static atomic_int ticks, strange;
static int ends[2];
volatile long rounds;

static void on_tick(int number, siginfo_t *info, void *context)
{
    struct dl_find_object found;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    strange += _dl_find_object((void *)registers[REG_RIP], &found) != 0;
    strange += labs(registers[REG_RSP] - (long)&found) > 1 << 16;
    if (++ticks == TICKS)
        strange += write(ends[1], "x", 1) != 1;
    /* Arming it anew lets the program get on, however slow a signal is. */
    if (ticks < TICKS)
        ualarm(20 + ticks % 100, 0);
}

static long twice(long number) { return 2 * number; }
static long (*volatile indirect)(long) = twice;

static void round_of(long number)
{
    struct { long values[40]; } volatile first = { { number } }, second = first;
    char text[32], *copy;
    snprintf(text, sizeof text, "%ld", indirect(second.values[0]));
    strange += atol(copy = strdup(text)) != 2 * number;
    free(copy);
    long sum = 0;
    for (volatile int each = 0; each < 30; each++)
        sum += indirect(each);
    strange += sum != 870;
}

static void *wait_for_end(void *unused)
{
    for (long number = 0; number < 1000; number++)
        round_of(number);
    strange += read(ends[0], &unused, 1) != 1;
    return NULL;
}

int main(void)
{
    pthread_t other;
    strange += pipe(ends);
    sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART }, NULL);
    pthread_create(&other, NULL, wait_for_end, NULL);
    ualarm(100, 0);
    while (rounds < 2000 || (ticks < TICKS && rounds < 20000))
        round_of(++rounds);
    pthread_join(other, NULL);
    printf("%d strange\n", strange);
}
