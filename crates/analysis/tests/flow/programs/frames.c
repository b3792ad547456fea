/* One function for each way in which compilers shape a frame or a flow graph. */
void keep(void *);
void die(int, int, int, int, int, int, int) __attribute__((noreturn));
int note(int);
long ten(long, long, long, long, long, long, long, long, long, long);

int leaf(int n) { volatile int own = n; return own; }

void buffer(void) { char text[24]; keep(text); }

void huge(void) { char text[700000]; keep(text); }

void variable_length(int n) { char text[n]; keep(text); }

void over_aligned(void) { _Alignas(64) char line[64]; keep(line); }

long many_arguments(long n) { return ten(1, 2, 3, 4, 5, 6, 7, 8, 9, n + 1) + 1; }

int saves(int n) { int first = note(n), second = note(first); return note(n) + first + second; }

int gives_up(int n) {
    if (n < 0) die(1, 2, 3, 4, 5, 6, 7);
    while (note(n)) n++;
    return n;
}

int chooses(int n) {
    switch (n) {
    case 3: return note(10) + 1;
    case 4: return note(21) * 2;
    case 5: return note(32) - 3;
    case 6: return note(43) ^ 4;
    case 7: return note(54) | 5;
    case 8: return note(65) & 6;
    case 9: return note(76) << 7;
    case 11: return note(87) >> 1;
    }
    return 0;
}

int interprets(const unsigned char *code) {
    static void *const steps[] = {&&stop, &&add, &&call};
    int total = 0;
    goto *steps[*code++];
add:
    total += 3;
    goto *steps[*code++];
call:
    total = note(total);
    goto *steps[*code++];
stop:
    return total;
}

struct large { int part[5]; };
struct large make(void);
void gets_structs(void) { while (make().part[0]) note(0); }

int passes_on(int n) { return note(n + 1); }
