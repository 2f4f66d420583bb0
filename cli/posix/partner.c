#define _GNU_SOURCE
#include "../partner.h"

#ifdef __linux__
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define PARTNER "/lowtide-cuda"

void hand_over_to_partner(char **words) {
    char path[PATH_MAX + sizeof PARTNER] = "";
    char *name = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    if (!name || strcmp(name, PARTNER) == 0)
        return;
    memcpy(name, PARTNER, sizeof PARTNER);
    /* A partner that is a link to another name would otherwise hand over to itself without end. */
    char target;
    if (readlink(path, &target, 1) < 0)
        execv(path, words);
}
#else
void hand_over_to_partner(char **words) {
    (void)words;
}
#endif
