/* Does one of the things that ptrace(2) warns a tracer of. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sum, spins;

static void on_queued(int number, siginfo_t *info, void *context) { sum = sum * 10 + info->si_value.sival_int; }
static void on_signal(int number) {}
static void *spin(void *unused) { for (;;) spins++; }
static void *replace(void *unused) { usleep(20000); execlp("sh", "sh", "-c", "echo replaced; exit 3", NULL); return 0; }

/* Waits for a child's byte, which comes after a signal. */
static void wait_through(int number)
{
    int ends[2], poller = epoll_create1(0), parent = getpid();
    pipe(ends);
    struct epoll_event event = { EPOLLIN };
    epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event);
    if (fork() == 0) {
        char path[40], call[8] = "";
        sprintf(path, "/proc/%d/stat", parent);
        for (FILE *file; call[0] != 'S' && (file = fopen(path, "r")); fclose(file))
            fscanf(file, "%*d %*s %c", call);
        kill(parent, number);
        usleep(100000);
        _exit(write(ends[1], "", 1));
    }
    printf("%d\n", epoll_wait(poller, &event, 1, -1));
    wait(0);
}

int main(int count, char **words)
{
    pthread_t thread;
    if (!strcmp(words[1], "ignored")) {
        signal(SIGUSR1, SIG_IGN);
        signal(SIGUSR2, on_signal);
        wait_through(SIGWINCH);
        wait_through(SIGUSR1);
        wait_through(SIGUSR2);
    } else if (!strcmp(words[1], "queued")) {
        sigset_t all, old;
        sigfillset(&all);
        sigaction(SIGRTMAX, &(struct sigaction){ .sa_sigaction = on_queued, .sa_flags = SA_SIGINFO }, 0);
        sigprocmask(SIG_BLOCK, &all, &old);
        for (int value = 1; value < 5; value++)
            sigqueue(getpid(), SIGRTMAX, (union sigval){ value });
        sigprocmask(SIG_SETMASK, &old, 0);
        dprintf(1, "%ld\n", sum);
        raise(SIGRTMIN + 1);
    } else if (!strcmp(words[1], "named")) {
        prctl(PR_SET_NAME, "a name that is too long to keep");
    } else {
        int parent = getpid();
        pthread_create(&thread, 0, spin, 0);
        if (!strcmp(words[1], "exec")) {
            pthread_create(&thread, 0, replace, 0);
        } else if (fork() == 0) {
            usleep(parent % 50 * 1000);
            if (!strcmp(words[1], "stopped")) {
                kill(parent, SIGSTOP);
                usleep(50000);
                kill(parent, SIGCONT);
            }
            _exit(kill(parent, !strcmp(words[1], "killed") ? SIGKILL : SIGTERM));
        }
        spin(0);
    }
}
