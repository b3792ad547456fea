/* Threads that change memory in many ways, through instructions, libraries and the kernel. */
#define _GNU_SOURCE
#include <immintrin.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, WORKERS = 3 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local char label[32];
static long double total;
static volatile int signals;

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
static void on_signal(int number) { signals += number; }

static void *work(void *seed)
{
    int *values = NULL;
    for (int count = 1; count <= 12; count++) {
        values = realloc(values, count * 40 * sizeof *values);
        values[count - 1] = (long)seed * 7919 * count % 101;
        qsort(values, count, sizeof *values, compare);
        snprintf(label, sizeof label, "%f", values[0] / 3.0);
        pthread_mutex_lock(&lock);
        total += strtod(label, NULL) * 1.5f;
        sched_yield();
        pthread_mutex_unlock(&lock);
    }
    raise(SIGUSR1);
    return values;
}

static int descend(int depth)
{
    volatile char wide[20 * PAGE];
    wide[0] = depth;
    return depth ? descend(depth - 1) + wide[0] : printf("%.3Lf\n", total) * 0;
}

__attribute__((target("avx"))) static void store_some(float *to)
{
    _mm256_maskstore_ps(to, _mm256_set_epi32(-1, 0, -1, 0, 0, 0, 0, -1), _mm256_set1_ps(2.5f));
}

static void odd_stores(void)
{
    char bytes[300], *to = bytes;
    long count = sizeof bytes;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(7) : "memory");
    to = bytes + 200, count = 20;
    __asm__ volatile("std; rep stosl; cld" : "+D"(to), "+c"(count) : "a"(9) : "memory");
    __asm__ volatile("bts %1, (%0)" : : "r"(bytes), "r"(2005L) : "memory", "cc");
    if (__builtin_cpu_supports("avx"))
        store_some((float *)bytes);
}

static void mappings(void)
{
    int open = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
    char *area = memset(mmap(NULL, 4 * PAGE, open, anonymous, -1, 0), 1, 4 * PAGE);
    madvise(area, PAGE, MADV_DONTNEED);
    mmap(area + PAGE, PAGE, open, anonymous | MAP_FIXED, -1, 0);
    area = mremap(area + 2 * PAGE, 2 * PAGE, 900 * PAGE, MREMAP_MAYMOVE);
    area[800 * PAGE] = 2;
    munmap(area, PAGE);

    char *end = memset(sbrk(3 * PAGE), 3, 3 * PAGE);
    brk(end);
    sbrk(3 * PAGE);

    FILE *file = tmpfile();
    fputs("in a file", file);
    fflush(file);
    char *text = mmap(NULL, PAGE, open, MAP_PRIVATE, fileno(file), 0);
    text[0] = 'I';

    int *shared = mmap(NULL, PAGE, open, MAP_SHARED | MAP_ANONYMOUS, -1, 0), ends[2];
    if (pipe(ends) != 0)
        abort();
    if (vfork() == 0)
        _exit(*shared = 5);
    wait(NULL);
    if (write(ends[1], text, 9) != read(ends[0], end, 100))
        abort();
}

int main(void)
{
    signal(SIGUSR1, on_signal);
    odd_stores();
    mappings();
    pthread_t threads[WORKERS];
    for (long each = 0; each < WORKERS; each++)
        pthread_create(&threads[each], NULL, work, (void *)(each + 1));
    for (int each = 0; each < WORKERS; each++) {
        void *values;
        pthread_join(threads[each], &values);
        free(values);
    }
    descend(4);
    return 0;
}
