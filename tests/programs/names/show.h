#include <stdio.h>

// Prints what an expression means on a line.
#define SHOW(what) printf("%s:%d|%s|%d\n", __FILE__, __LINE__, #what, (int)(what));
