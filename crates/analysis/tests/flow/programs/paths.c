/* Each function's last store writes a 7 to a place that the tests know. */
struct point { char tag; int x; short y; };
struct node { int id; struct point path[5]; struct node *next; };
static struct node pool[7];
static __thread int own[4] __attribute__((tls_model("local-exec")));
void keep(void *);

void through_pointers(struct node *p, long i) { p->next->path[i].x = 7; }

void in_static(long i) { pool[3].path[i].y = 7; keep(pool); }

void in_local(long i) { struct node node; keep(&node); node.path[i].x = 7; keep(&node); }

void by_unsigned_index(struct point *p, unsigned i) { p[i + 1].x = 7; }

void in_thread(void) { own[2] = 7; keep(own); }

void walks(struct point *p, struct point *end) { for (; p != end; p++) *(volatile int *)&p->x = 7; }

void after_escape(int *p) { keep(&p); *p = 7; }

void after_call(int *p) { keep(0); *p = 7; }

void after_advance(int *p) { *p++ = 7; }

void after_indexed_store(int *p, int *q, long i) {
    int *volatile both[2];
    both[0] = p;
    both[i] = q;
    *both[0] = 7;
}
