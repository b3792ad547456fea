/* Over 100,000 steps, with calls, a heap block and a static that all keep changing. */
#include <stdlib.h>

enum { COUNT = 160 };
static long swaps;

static void swap(int *a, int *b)
{
    int kept = *a;
    *a = *b;
    *b = kept;
    swaps++;
}

int main(void)
{
    int *numbers = malloc(COUNT * sizeof *numbers);
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i * 67 % COUNT;
    for (int i = 1; i < COUNT; i++)
        for (int j = i; j > 0 && numbers[j - 1] > numbers[j]; j--)
            swap(&numbers[j - 1], &numbers[j]);
    free(numbers);
    return 0;
}
