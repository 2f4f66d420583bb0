#include "support/resident.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sanitizer.h"
#include "support/testing.h"

int64_t resident_bytes(void) {
#if defined(LT_ASAN) || defined(EMULATED)
    skip();
#endif
    /* Unlike statm, this file counts page by page. */
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    assert_non_null(file);
    int64_t kib = 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, "Anonymous:", 10) == 0)
            kib = strtoll(line + 10, NULL, 10);
    fclose(file);
    assert_true(kib > 0);
    return kib * 1024;
}
