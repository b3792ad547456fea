/* Sorts COUNT numbers in about 6 * COUNT * COUNT instructions, and calls no library meanwhile. */
static int values[COUNT];

int main(void)
{
    unsigned state = 1;
    for (int i = 0; i < COUNT; i++) {
        state = state * 1103515245u + 12345u;
        int value = state >> 8, j = i;
        for (; j > 0 && values[j - 1] > value; j--)
            values[j] = values[j - 1];
        values[j] = value;
    }
}
