/* Prints what a recorder could disturb, and starts children in every way. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_spinlock_t lock;
static volatile int traps;

static int twice(int number) { return 2 * number; }
static void on_trap(int number) { traps += number == SIGTRAP; }
static void *spin(void *unused) { return pthread_spin_lock(&lock), unused; }

static int cores(void)
{
    cpu_set_t set;
    for (volatile int busy = 0; busy < 100; busy++) {}
    sched_getaffinity(0, sizeof set, &set);
    return CPU_COUNT(&set);
}

static int status_of(pid_t child)
{
    int status;
    waitpid(child, &status, 0);
    return status;
}

int main(int count, char **words)
{
    char line[64] = "";
    printf("%s %s %s", words[0], words[count - 1], fgets(line, sizeof line, stdin));
    printf("cores %d, first descriptor %d\n", cores(), open("/dev/null", O_RDONLY));
    printf("SIGPIPE %d, SIGINT %d\n", signal(SIGPIPE, SIG_DFL) == SIG_DFL, signal(SIGINT, SIG_DFL) == SIG_DFL);
    printf("trap flag %d\n", (int)(__builtin_ia32_readeflags_u64() & 0x100));

    unsigned char copy[4];
    volatile size_t size = sizeof copy;
    memcpy(copy, (void *)cores, size);
    printf("code %x %x\n", *(volatile unsigned char *)twice, copy[0]);

    signal(SIGTRAP, on_trap);
    __asm__ volatile("int3");
    raise(SIGTRAP);
    __asm__ volatile("int3");
    printf("traps %d\n", traps);

    fflush(stdout);
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(1), "D"(2), "S"("raw\n"), "d"(4) : "rcx", "r11", "memory");

    pid_t child = fork();
    if (child == 0)
        _exit(twice(cores()));
    printf("fork %d\n", status_of(child));
    if ((child = vfork()) == 0)
        _exit(twice(4));
    printf("vfork %d, system %d\n", status_of(child), system("exit 3"));

    pthread_t thread;
    pthread_spin_init(&lock, 0);
    pthread_spin_lock(&lock);
    pthread_create(&thread, NULL, spin, NULL);
    usleep(1000);
    pthread_spin_unlock(&lock);
    pthread_join(thread, NULL);

    fflush(stdout);
    execlp("sh", "sh", "-c", "nproc; exit 9", NULL);
}
