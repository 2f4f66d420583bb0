#define _POSIX_C_SOURCE 200809L
#include "fuzz/trial.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define QUICK_SECONDS 2e-4
#define QUICK_BYTES (4 * LT_MIB)

static char folder[400];

static void require(bool holds, const char *complaint) {
    if (holds)
        return;
    fprintf(stderr, "fuzz: %s\n", complaint);
    abort();
}

static void remove_folder(void) {
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; (entry = readdir(entries));)
        unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
    rmdir(folder);
}

const char *trial_folder(void) {
    if (*folder)
        return folder;
    const char *parent = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/lowtide-fuzz-XXXXXX", parent ? parent : "/tmp");
    require(mkdtemp(folder) && atexit(remove_folder) == 0, "cannot make a folder");
    return folder;
}

const char *trial_file(const char *name, const void *bytes, size_t count) {
    static char path[512];
    (void)snprintf(path, sizeof path, "%s/%s", trial_folder(), name);
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    require(write(file, bytes, count) == (ssize_t)count && ftruncate(file, (off_t)count) == 0, "cannot write a file");
    close(file);
    return path;
}

bool succeeded(const trial *t, lt_status status) {
    require(status == LT_OK || (t->error.status == status && t->error.message[0]), "a failure is not explained");
    return status == LT_OK;
}

bool is_quick(const lt_session *session) {
    const lt_summary *summary = lt_session_summary(session);
    return summary->estimated_seconds < QUICK_SECONDS && summary->planned_bytes < QUICK_BYTES;
}

int end_trial(const trial *t) {
    require(t->heap.live == 0, "memory is leaked");
    return 0;
}
