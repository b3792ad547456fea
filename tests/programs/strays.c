/* Each function but `innocent` makes one sort of stray write. The first argument names the function to run. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct guest {
    char name[12];
    int visits;
    char flag[4];
    char last;
};

struct message {
    int length;
    char text[1];
};

int scores[4], spare[12];
volatile int four = 4;

static void off_by_one(void)
{
    struct { int row[4]; int total; } sums = {{0}, 0};
    for (int i = 0; i <= four; i++)
        sums.row[i] = i + 1;
    printf("%d\n", sums.total);
}

static void indexed(void)
{
    scores[four] = 9;
}

static void terminator(void)
{
    struct guest guest = {"", 1, "", 0};
    char *into = guest.name;
    for (const char *from = "twelve chars"; *from;)
        *into++ = *from++;
    *into = '\0';
}

static void copied(void)
{
    struct guest guest = {"", 1, "", 0};
    const char *volatile name = "thirteen char";
    strcpy(guest.name, name);
}

static void past_block(void)
{
    char *text = malloc(four);
    text[four] = 0;
    free(text);
}

static void after_free(void)
{
    struct guest *guest = malloc(sizeof *guest);
    guest->visits = 1;
    free(guest);
    guest->last = 2;
}

static void leak(void)
{
    struct guest *guest = malloc(sizeof *guest);
    guest->visits = 1;
    guest = NULL;
}

static void fill(int *row, int count)
{
    for (int i = 0; i < count; i++)
        row[i] = i;
}

static void copy_bytes(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
}

static int compare(const void *left, const void *right)
{
    return *(const int *)right - *(const int *)left;
}

static void innocent(void)
{
    struct guest one = {"one", 1, "", 0}, two, many[3];
    struct { int first[4], second[4]; } pair;
    union { char small[2]; long large[4]; } either;
    int matrix[3][4], *flat = &matrix[0][0], *rows[] = {pair.first, pair.second};
    two = one;
    memset(&two, 0, sizeof two * four / 4);
    memcpy(&two, &one, offsetof(struct guest, flag) * four / 4);
    copy_bytes(&two, &one, sizeof one);
    copy_bytes(many, &one, sizeof one);
    copy_bytes(many + 1, many, 2 * sizeof one);
    for (int i = 0; i < 3; i++)
        many[i].name[0] = 0;
    for (int i = 0; i < 4; i++)
        one.flag[i] = 'x';
    (&one)[four - 4].last = 0;
    fill(pair.first, 4);
    fill(pair.second, 4);
    for (int r = 0; r < 2; r++)
        for (int i = 0; i < 4; i++)
            rows[r][i] = r;
    for (int i = 0; i < 12; i++)
        flat[i] = spare[i] = i;
    for (int i = 4; i > 0; i--)
        scores[i - 1] = i;
    for (int i = 0; i < 32; i++)
        ((char *)&either)[i] = 1;
    qsort(flat, 12, sizeof *flat, compare);
    strncpy(one.name, "longer than twelve" + four - 4, sizeof one.name);
    sscanf("elevenchars 7", "%s %d", two.name, &two.visits);
    struct message *message = malloc(sizeof *message + 20);
    for (int i = 0; i < 20; i++)
        message->text[i] = 'm';
    message = realloc(message, 4000);
    snprintf(message->text, 100, "%s and more", two.name);
    free(message);
    for (int i = 0; i < 3; i++)
        free(memset(malloc(24), i, 24));
}

int main(int argc, char **argv)
{
#define RUN(function) if (strcmp(argv[argc - 1], #function) == 0) function()
    RUN(off_by_one);
    RUN(indexed);
    RUN(terminator);
    RUN(copied);
    RUN(past_block);
    RUN(after_free);
    RUN(leak);
    RUN(innocent);
    return 0;
}
