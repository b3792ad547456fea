/* Copies values of the environment in the ways that programs do. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char inlined[32], repeated[32], again[32], by_byte[32], by_library[32], innocent[32];
volatile int number = 31415, letter = 'Z';

int main(void)
{
    const char *token = getenv("TOK");
    char *to = repeated;
    long count = 20;
    __builtin_memcpy(inlined, token, 21);
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(token), "+c"(count) : : "memory");
    __builtin_memcpy(again, inlined, 21);
    volatile char *key = getenv("KEY");
    for (int i = 0; key[i]; i++)
        by_byte[i] = key[i];
    by_byte[0] = key[0];
    innocent[0] = letter;
    strcpy(by_library, getenv("PIN"));
    printf("%s %d %s\n", by_library, number, innocent);
}
