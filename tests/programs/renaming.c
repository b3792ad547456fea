/* Pointers whose meaning changes though nothing writes to them. */
#include <stdlib.h>

char *text;
int *stale;

static void borrow(int round)
{
    int own = round;
    stale = &own;
    text[0] = 'a' + round % 26;
}

int main(void)
{
    for (int round = 0; round < 200; round++) {
        text = calloc(8, 1);
        char *same = text;
        borrow(round);
        free(text);
    }
}
