#include "base/environment.h"

#include <stdlib.h>

const char *lt_environment(const char *name, lt_path *room) {
    (void)room;
    return getenv(name);
}
