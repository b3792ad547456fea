/* Code in which the obvious name of an operand is often the wrong one. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

struct link { struct link *next, *previous; };
struct point { char tag; int x; short y; };
struct node { int id; struct point at; struct node *next; struct point path[5]; struct link link; long weight; };
struct flags { unsigned ready : 1, level : 4, dirty : 1; int count; };
struct cell { int kind; union { long whole; double real; struct { int low, high; } halves; struct node *node; } as; };
struct packet { int length; short words[]; };

struct node pool[7];
int before[4], after[4];
__thread struct point here = {1, 2, 3};
__thread long hits[3];
volatile long sink;

APART void keep(void *p) { __asm__ volatile("" : : "r"(p) : "memory"); }

APART void advance(struct node *p) {
    while (p->next) {
        struct node *old = p;
        p = p->next;
        old->id += p->id;
        p->weight = old->weight + 1;
    }
}

APART void copy(char *to, const char *from) {
    while ((*to++ = *from++)) {}
}

APART void unlink_next(struct node *p) {
    struct node *gone = p->next;
    p->next = gone->next;
    keep(p);
    gone->id = -1;
    p->next->id = 2;
}

APART long owner(struct link *link) {
    ((struct node *)((char *)link - offsetof(struct node, link)))->id = 9;
    link->previous = link;
    return ((struct node *)((char *)link - offsetof(struct node, link)))->weight;
}

APART void indices(long i, int j) {
    pool[i].path[i].x = 1;
    pool[j + 1].path[i - 1].y = 2;
    after[i - 1] = before[j];
    before[j + 2] = 5;
}

APART void scopes(int n) {
    if (n > 0) {
        int first[8];
        keep(first);
        first[n] = 1;
        keep(first);
    }
    if (n > 1) {
        struct point second[3];
        keep(second);
        second[1].x = n;
        keep(second);
    }
}

static inline void move_to(struct point *p, int x) { p->x = x; p->y += 1; }

APART void inlined(struct node *p, struct node *q) {
    move_to(&q->at, p->id);
    move_to(&p->path[2], q->id);
}

APART void bits(struct flags *f, int level) {
    f->dirty = 1;
    keep(f);
    f->level = level;
    keep(f);
    if (f->ready) f->count++;
}

APART void cells(struct cell *c) {
    c[0].as.halves.high = 7;
    keep(c);
    if (c->kind) c->as.node->id = 3;
}

APART void merged(struct link *l, struct node *p) {
    l->next = l->previous = NULL;
    p->at.x = 0;
    p->at.y = 0;
}

APART int sum(const struct packet *packet, int n) {
    int total = 0, sizes[n];
    for (int i = 0; i < packet->length; i++) sizes[i] = packet->words[i];
    keep(sizes);
    for (int i = n - 1; i >= 0; i--) total += sizes[i];
    return total;
}

APART void threads(int i) {
    here.x = i;
    hits[i]++;
}

int main(void) {
    for (int i = 0; i < 6; i++) pool[i].next = &pool[i + 1];
    advance(pool);
    char text[16];
    copy(text, "some text");
    unlink_next(&pool[1]);
    sink = owner(&pool[3].link);
    indices(sink % 2 + 1, sink % 2);
    scopes(sink % 2 + 2);
    inlined(&pool[1], &pool[2]);
    struct flags flags = {1, 0, 0, 0};
    bits(&flags, sink);
    struct cell cell = {0};
    cells(&cell);
    merged(&pool[4].link, &pool[5]);
    struct packet *packet = calloc(1, sizeof *packet + 8);
    packet->length = 4;
    sink = sum(packet, packet->length);
    threads(sink + 1);
    return 0;
}
