/* Threads with heaps and thread-locals of their own, in every state that glibc's allocator has.
 * Prints what it holds. With "crash" it then faults in a signal handler; otherwise it waits for input. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

struct job {
    int id;
    unsigned urgent : 1, tries : 3;
    struct job *next;
    char title[12];
};

_Thread_local int own_number = -1;
_Thread_local _Alignas(64) char own_name[5] = "none";
struct job *ring, *stale, *wild = (struct job *)0x123456789000;
const char *secret;
char *large;
void *aligned;
static pthread_barrier_t ready;

static void *report(const char *what, void *block)
{
    printf("%s %p\n", what, block);
    return block;
}

/* Seven blocks fill the thread's cache, the rest go to a fast bin, and the large one to the other bins. */
static void churn(void)
{
    void *small[10], *medium = malloc(2000);
    for (int i = 0; i < 10; i++)
        small[i] = malloc(40);
    for (int i = 0; i < 10; i++)
        free(report("freed", small[i]));
    free(report("freed", medium));
}

static void *work(void *number)
{
    struct job *mine = report("live", calloc(1, sizeof *mine));
    own_number = mine->id = (int)(long)number;
    errno = 100 + own_number;
    churn();
    pthread_barrier_wait(&ready);
    for (;;)
        pause();
    return mine;
}

static __attribute__((noinline)) void lose(void)
{
    report("lost", malloc(300));
}

static void on_signal(int number)
{
    *(volatile int *)8 = number;
}

static int compare(const void *left, const void *right)
{
    raise(SIGUSR1);
    return *(const int *)left - *(const int *)right;
}

static int wait_for_input(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    int poll = epoll_create1(0);
    epoll_ctl(poll, EPOLL_CTL_ADD, 0, &event);
    return epoll_wait(poll, &event, 1, -1);
}

int main(int argc, char **argv)
{
    int numbers[argc + 1];
    pthread_t thread;
    for (int i = 0; i <= argc; i++)
        numbers[i] = 7 - i;
    lose();
    secret = getenv("SECRET");
    ring = report("live", calloc(1, sizeof *ring));
    *ring = (struct job){1, 1, 5, report("live", calloc(1, sizeof *ring)), "first"};
    *ring->next = (struct job){2, 0, 2, ring, "second"};
    large = report("live", malloc(1 << 20));
    aligned = report("live", aligned_alloc(4096, 1 << 20));
    pthread_barrier_init(&ready, NULL, 3);
    for (long i = 1; i <= 2; i++)
        pthread_create(&thread, NULL, work, (void *)i);
    pthread_barrier_wait(&ready);
    stale = report("freed", malloc(sizeof *stale));
    churn();
    free(stale);
    printf("ready\n");
    fflush(stdout);
    signal(SIGUSR1, on_signal);
    if (argc > 1 && strcmp(argv[1], "crash") == 0)
        qsort(numbers, 2, sizeof *numbers, compare);
    printf("woken %d\n", wait_for_input());
    return 0;
}
