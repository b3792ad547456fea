#include "show.h"

int copied = 9;

void library(void) {
    SHOW(copied)
}
