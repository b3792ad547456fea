#define FIRST 1
#include "common.h"

int count = 2;
extern int copied;
void second(void), library(void);

int main(void) {
    SHOW(each) SHOW(count)
    copied = 3;
    int value = 4;
    {
        SHOW(value) SHOW(copied)
        int value = 5;
        SHOW(value)
    }
    second();
    library();
}
