#define _GNU_SOURCE
#include "support/host.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool make_temporary_folder(char *path, size_t size) {
    const char *parent = getenv("TMPDIR");
    snprintf(path, size, "%s/lowtide-test-XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(path) != NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

bool remove_folder(const char *path) {
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0;
}

int count_entries(const char *folder) {
    DIR *directory = opendir(folder);
    if (!directory)
        return -1;
    int count = -2;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}
