/* Instructions and events that a copy of the code could get wrong. It prints what it sees of each. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096 };

static sigjmp_buf back;
static char large[100000], small[3000];
static __int128 pair __attribute__((used));

static void on_fault(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    printf("signal %d for %p at %llx, stack %llx, rax %llx, rcx %llx\n", number, info->si_addr, registers[REG_RIP],
           registers[REG_RSP], registers[REG_RAX], registers[REG_RCX]);
    siglongjmp(back, 1);
}

/* Linux zeroes the unused bytes of a signal's frame only if it meets a page fault there. With zeros in place,
   memory is the same either way. */
static __attribute__((noinline)) int cleared_stack(void)
{
    char room[4 * PAGE], *to = room;
    long count = sizeof room;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(0) : "memory");
    return 1;
}

#define FAULT(code, ...) \
    if (!sigsetjmp(back, 1) && cleared_stack()) \
        __asm__ volatile(code : : "a"(1L), "c"(2L), ##__VA_ARGS__ : "memory")

static void faults(char *guarded)
{
    FAULT("movq %%rcx, (%%rax)");
    FAULT("xorl %%ecx, %%ecx; divl %%ecx");
    FAULT("ud2");
    FAULT("call *%%rax");
    FAULT("call *(%%rax)");
    FAULT("pushq %2; ret", "r"(0x4141414141414141));
    FAULT("jmp *%2", "r"(0x0000800000000000));
    FAULT("movl $200, %%ecx; rep stosb", "D"(guarded + PAGE - 64));
}

static __attribute__((noinline)) long instructions(void)
{
    long sum;
    __asm__ volatile("movq $7, -8(%%rsp); movq $8, -128(%%rsp); stc; jmp 1f; 1: movq -8(%%rsp), %0; adcq -128(%%rsp), %0;"
                     "subq $128, %%rsp; pushq $1; pushq $2; popq (%%rsp); call 2f; jmp 3f; 2: ret $8; 3:"
                     "pushfq; popfq; enter $16, $0; leave; addq $128, %%rsp;"
                     "movl $3, %%ecx; 4: incq %0; loop 4b; jrcxz 5f; incq %0; 5:"
                     "xorl %%eax, %%eax; xorl %%edx, %%edx; movl $5, %%ebx; lock cmpxchg16b pair(%%rip);"
                     "xchgq %%rbx, pair(%%rip); movb %%bh, pair+1(%%rip); cmpl $5, pair(%%rip);"
                     "movq %0, %%mm1; paddb %%mm1, %%mm1; emms; fldpi; fstpt pair(%%rip)"
                     : "=&S"(sum) : : "rax", "rbx", "rcx", "rdx", "memory", "cc");
    return sum;
}

static void repeats(void)
{
    for (long size = 0; size <= (long)sizeof large; size = size * 300 + 1) {
        char *to = large;
        long count = size;
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(size + 1) : "memory");
    }
    char *to = small + 100, *from = large + 400;
    long count = 20;
    __asm__ volatile("std; rep movsl; cld" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    volatile size_t sizes[] = { sizeof small, sizeof large };
    memcpy(small, large + 7, sizes[0]);
    memset(large, 9, sizes[1]);
}

static void made_at_run_time(unsigned char *code)
{
    for (int value = 1; value <= 4; value++) {
        mprotect(code, PAGE, PROT_READ | PROT_WRITE);
        memcpy(code, (unsigned char[]){ 0xb8, value, 0, 0, 0, 0xc3 }, 6);
        mprotect(code, PAGE, PROT_READ | PROT_EXEC | (value > 2 ? PROT_WRITE : 0));
        printf("made %d\n", ((int (*)(void))code)());
    }
    code[1] = 5;
    printf("changed %d\n", ((int (*)(void))code)());
}

int main(void)
{
    struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };
    sigaction(SIGSEGV, &action, NULL), sigaction(SIGFPE, &action, NULL), sigaction(SIGILL, &action, NULL);
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + PAGE, PAGE, PROT_NONE);
    faults(pages);
    printf("%ld\n", instructions());
    repeats();
    made_at_run_time((unsigned char *)pages);
}
