#define FIRST 6
#include "common.h"

static int count = 7;
enum { value = 8 };

void second(void) {
    int copy = value;
    SHOW(each) SHOW(count) SHOW(copy)
}
