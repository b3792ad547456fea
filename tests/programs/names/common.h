#include "show.h"

static int each = FIRST;
