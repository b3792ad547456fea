/* A short run with one of each thing that a recording or a core holds. With an argument it ends in a crash. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct guest { char name[6]; int visits; double bill; } guest = {"", 1, 2.5};
struct node { int value; struct node *next; } *head;
_Thread_local int own = 3;

static void push(int value)
{
    struct node *fresh = malloc(sizeof *fresh);
    *fresh = (struct node){value, head};
    head = fresh;
}

static void on_signal(int number) { own = number; }

static void *work(void *page)
{
    own = 4;
    return memset(page, 1, 40);
}

static void finish(int *wild)
{
    if (!wild)
        *wild = 1;
    struct node *gone = head;
    head = head->next;
    free(gone);
    gone->value = 9;
}

int main(int count, char **words)
{
    char line[count + 7];
    pthread_t thread;
    void *page = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_create(&thread, 0, work, page);
    pthread_join(thread, 0);
    munmap(page, 8192);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    for (int i = 0; i < 9; i++)
        guest.name[i] = line[i % 8] = 'a' + i;
    for (int i = 1; i <= 3; i++)
        push(i * 10);
    head = realloc(head, 64);
    guest.bill *= write(1, line, 8);
    finish(words[1] ? 0 : &count);
}
