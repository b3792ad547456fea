#include "include/config.h"

config configs[64];

long reload(server *running, cache_private *, net::route *) {
    config both[2] = {running->settings, configs[0]};
    return both[0].id + both[1].id;
}
