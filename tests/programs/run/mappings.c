// Changes its mappings, its limits or who may look at it, as its argument says.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, DATA = PROT_READ | PROT_WRITE, CODE = PROT_READ | PROT_EXEC };

int finished;
char *view;

static void *work(void *done) {
    *(int *)done = 1;
    return malloc(1 << 20);
}

static void undumpable(void) {
    int done = 0, status;
    pthread_t thread;
    prctl(PR_SET_DUMPABLE, 0);
    pthread_create(&thread, 0, work, &done);
    pthread_join(thread, 0);
    if (fork() == 0) _exit(work(&done) ? 7 : 8);
    wait(&status);
    printf("thread %d, child %d\n", done, WEXITSTATUS(status));
}

// mov $value, %eax; ret
static char *emit(char *code, char value) { return memcpy(code, (char[]){0xb8, value, 0, 0, 0, 0xc3}, 6); }

static int call(char *code) { return ((int (*)(void))code)(); }

static char *function(char value) {
    char *code = emit(mmap(0, PAGE, DATA, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), value);
    mprotect(code, PAGE, CODE);
    return code;
}

static void replaced(void) {
    char *code = function(1), *other = function(2);
    printf("mremap %d", call(code));
    mremap(other, PAGE, PAGE, MREMAP_FIXED | MREMAP_MAYMOVE, code);
    printf(" %d\n", call(code));

    int segment = shmget(IPC_PRIVATE, PAGE, 0700);
    emit(shmat(segment, 0, 0), 3);
    shmctl(segment, IPC_RMID, 0);
    printf("shmat %d", call(code));
    shmat(segment, code, SHM_REMAP | SHM_EXEC | SHM_RDONLY);
    printf(" %d\n", call(code));

    int file = memfd_create("code", 0);
    ftruncate(file, PAGE);
    char *shared = emit(mmap(0, PAGE, DATA, MAP_SHARED, file, 0), 4);
    code = mmap(0, PAGE, CODE, MAP_PRIVATE, file, 0);
    printf("view %d", call(code));
    emit(shared, 5);
    printf(" %d", call(code));
    pwrite(file, "\6", 1, 1);
    printf(" %d\n", call(code));
}

static void private(void) {
    int file = fileno(tmpfile());
    pwrite(file, "-A", 2, PAGE);
    view = mmap(0, PAGE, PROT_READ, MAP_PRIVATE, file, PAGE);
    pwrite(file, "B", 1, PAGE + 1);
    pwrite(file, "C", 1, PAGE + 1);
    lseek(file, PAGE + 1, SEEK_SET);
    write(file, "D", 1);
    char *shared = mmap(0, PAGE, DATA, MAP_SHARED, file, PAGE);
    shared[1] = 'E';
    printf("%c\n", view[1]);
}

static void allocate(int failed, size_t size) { puts(!failed && malloc(size) ? "ok" : "refused"); }

int main(int count, char **arguments) {
    const char *part = arguments[count - 1];
    struct rlimit wide = {100 << 20, 100 << 20}, narrow = {2 << 20, 2 << 20};
    if (!strcmp(part, "undumpable")) undumpable();
    if (!strcmp(part, "replaced")) replaced();
    if (!strcmp(part, "private")) private();
    if (!strcmp(part, "setrlimit")) allocate(syscall(SYS_setrlimit, RLIMIT_AS, &wide), 1 << 20);
    if (!strcmp(part, "prlimit")) allocate(prlimit(getpid(), RLIMIT_AS, &wide, 0), 1 << 20);
    if (!strcmp(part, "data")) allocate(setrlimit(RLIMIT_DATA, &narrow), 1 << 20);
    if (!strcmp(part, "mlockall")) allocate(mlockall(MCL_CURRENT), 1);
    finished = 1;
}
