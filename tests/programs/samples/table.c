#include "table.h"

struct table table;
