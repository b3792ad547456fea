/* Every way for other code to enter a program's own. Each way adds to `visits` once. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

volatile int visits;
static volatile sig_atomic_t rang;
static sigjmp_buf landing;
static ucontext_t home, away;
static char other_stack[1 << 16];

__attribute__((constructor)) static void before(void) { visits++; }
static void after(void) { printf("visits %d\n", ++visits); }
static int compare(const void *a, const void *b) { return visits++, *(const int *)a - *(const int *)b; }
static void on_signal(int number) { rang = number, visits++; }
static void on_fault(int number) { siglongjmp(landing, number); }
static void *worker(void *unused) { return visits++, unused; }
static void coroutine(void) { visits++, swapcontext(&away, &home); }

int main(void)
{
    atexit(after);
    int pair[2] = {2, 1};
    qsort(pair, 2, sizeof *pair, compare);

    signal(SIGRTMIN, on_signal);
    raise(SIGRTMIN);

    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 3000}, NULL);
    while (rang != SIGALRM) {}

    signal(SIGSEGV, on_fault);
    if (sigsetjmp(landing, 1) == 0)
        *(volatile int *)8 = 1;
    visits++;

    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);

    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack};
    makecontext(&away, coroutine, 0);
    swapcontext(&home, &away);
    return pair[0] + 6;
}
