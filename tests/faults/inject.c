#define _GNU_SOURCE
#include "faults/inject.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/memory.h"

/* Calls come from the same place if this many frames agree, those in this file included. */
#define PLACE_FRAMES 6
#define MAX_PLACES 4096
#define CHECKED_DESCRIPTORS 64

typedef struct place {
    void *frames[PLACE_FRAMES];
    int64_t first_call;
} place;

static bool remote, reallocations_spared;
static fault armed;
static int64_t failing_call;
static _Atomic int64_t calls, surveyed, mapped_bytes, blocks, threads;

static place places[MAX_PLACES];
static int place_count;

void inject(fault kind, int64_t call) {
    armed = kind;
    failing_call = call;
    calls = 0;
    if (kind == NO_FAULT || call != 0)
        return;
    surveyed = 0;
    for (int i = 0; i < place_count; i++)
        places[i].first_call = 0;
}

void pretend_folders_are_remote(bool pretending) {
    remote = pretending;
}

void spare_reallocations(bool sparing) {
    reallocations_spared = sparing;
}

static void note_place(int64_t call) {
    place here = {.first_call = call};
    backtrace(here.frames, PLACE_FRAMES);
    int known = 0;
    while (known < place_count && memcmp(places[known].frames, here.frames, sizeof here.frames) != 0)
        known++;
    if (known == MAX_PLACES)
        abort();
    if (known == place_count)
        places[place_count++] = here;
}

bool strikes(fault kind) {
    if (kind != armed)
        return false;
    int64_t call = ++calls;
    if (failing_call == 0)
        surveyed++;
    if (failing_call == 0 && kind == NO_MEMORY)
        note_place(call);
    return call == failing_call || ((kind == FULL_DISK || kind == NO_MALLOC) && has_struck());
}

bool has_struck(void) {
    return failing_call > 0 && calls >= failing_call;
}

int64_t surveyed_calls(void) {
    return surveyed;
}

bool is_first_from_its_place(int64_t call) {
    for (int i = 0; i < place_count; i++)
        if (places[i].first_call == call)
            return true;
    return false;
}

holdings holdings_now(void) {
    holdings now = {mapped_bytes, blocks, threads, 0};
    for (int descriptor = 0; descriptor < CHECKED_DESCRIPTORS; descriptor++)
        now.descriptors += fcntl(descriptor, F_GETFD) >= 0;
    return now;
}

static bool fails_with(fault kind, int reason) {
    if (!strikes(kind))
        return false;
    errno = reason;
    return true;
}

static bool change_fails(fault kind, int reason) {
    if (strikes(KILLED))
        raise(SIGKILL);
    return fails_with(kind, reason);
}

/* Halves `*bytes`, or interrupts the transfer, by turns. */
static bool is_interrupted(size_t *bytes) {
    if (armed != INTERRUPTED)
        return false;
    *bytes -= *bytes / 2;
    errno = EINTR;
    return ++calls % 2;
}

/* CMakeLists.txt has the linker wrap each name that follows this macro at the start of a line. */
#define WRAP(name, result, ...)                                                                                        \
    result __real_##name(__VA_ARGS__);                                                                                 \
    result __wrap_##name(__VA_ARGS__);                                                                                 \
    result __wrap_##name(__VA_ARGS__)

/* ---- Memory and threads ---- */

WRAP(lt_zone_array, void *, lt_zone *zone, int64_t count, size_t size) {
    return strikes(NO_MEMORY) ? NULL : __real_lt_zone_array(zone, count, size);
}

WRAP(lt_zone_copy, void *, lt_zone *zone, const void *data, size_t bytes) {
    return strikes(NO_MEMORY) ? NULL : __real_lt_zone_copy(zone, data, bytes);
}

WRAP(lt_zone_string, char *, lt_zone *zone, const char *text, size_t length) {
    return strikes(NO_MEMORY) ? NULL : __real_lt_zone_string(zone, text, length);
}

WRAP(lt_zone_grow, void *, lt_zone *zone, void *items, int count, int *capacity, size_t size) {
    return count >= *capacity && strikes(NO_MEMORY) ? NULL : __real_lt_zone_grow(zone, items, count, capacity, size);
}

static void *counted(void *block) {
    blocks += block != NULL;
    return block;
}

WRAP(malloc, void *, size_t bytes) {
    return fails_with(NO_MALLOC, ENOMEM) ? NULL : counted(__real_malloc(bytes));
}

WRAP(calloc, void *, size_t count, size_t size) {
    return fails_with(NO_MALLOC, ENOMEM) ? NULL : counted(__real_calloc(count, size));
}

WRAP(realloc, void *, void *block, size_t bytes) {
    if (!(block && reallocations_spared) && fails_with(NO_MALLOC, ENOMEM))
        return NULL;
    return block ? __real_realloc(block, bytes) : counted(__real_realloc(NULL, bytes));
}

WRAP(free, void, void *block) {
    blocks -= block != NULL;
    __real_free(block);
}

WRAP(mmap, void *, void *at, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    if (fails_with(NO_MEMORY, ENOMEM))
        return MAP_FAILED;
    void *memory = __real_mmap(at, bytes, protection, flags, descriptor, offset);
    mapped_bytes += memory == MAP_FAILED ? 0 : (int64_t)bytes;
    return memory;
}

WRAP(munmap, int, void *at, size_t bytes) {
    mapped_bytes -= (int64_t)bytes;
    return __real_munmap(at, bytes);
}

WRAP(mprotect, int, void *at, size_t bytes, int protection) {
    return protection != PROT_NONE && fails_with(NO_MEMORY, ENOMEM) ? -1 : __real_mprotect(at, bytes, protection);
}

WRAP(pthread_create, int, pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument) {
    int reason = strikes(NO_THREAD) ? EAGAIN : __real_pthread_create(thread, attributes, work, argument);
    threads += reason == 0;
    return reason;
}

WRAP(pthread_join, int, pthread_t thread, void **result) {
    threads--;
    return __real_pthread_join(thread, result);
}

/* ---- Files ---- */

/* These record the latest call, so that an fstat after a read, or a close after an fsync, can be told from others. */
static _Atomic int just_read = -1;
static atomic_bool just_synced;

#define MODE_AFTER(flags, mode)                                                                                        \
    do {                                                                                                               \
        va_list rest;                                                                                                  \
        va_start(rest, flags);                                                                                         \
        (mode) = (flags)&O_CREAT || ((flags)&O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;                       \
        va_end(rest);                                                                                                  \
    } while (0)

WRAP(open64, int, const char *path, int flags, ...) {
    mode_t mode;
    MODE_AFTER(flags, mode);
    just_read = -1;
    return fails_with(NO_DESCRIPTOR, EMFILE) ? -1 : __real_open64(path, flags, mode);
}

WRAP(openat64, int, int folder, const char *path, int flags, ...) {
    mode_t mode;
    MODE_AFTER(flags, mode);
    return fails_with(NO_DESCRIPTOR, EMFILE) ? -1 : __real_openat64(folder, path, flags, mode);
}

WRAP(pread64, ssize_t, int descriptor, void *data, size_t bytes, off64_t offset) {
    if (is_interrupted(&bytes) || fails_with(BAD_READ, EIO))
        return -1;
    just_read = descriptor;
    return strikes(SHRUNK_FILE) ? 0 : __real_pread64(descriptor, data, bytes, offset);
}

WRAP(fstat64, int, int descriptor, struct stat64 *status) {
    int result = __real_fstat64(descriptor, status);
    if (result == 0 && atomic_exchange(&just_read, -1) == descriptor && strikes(REWRITTEN_FILE))
        status->st_mtime++;
    return result;
}

WRAP(pwrite64, ssize_t, int descriptor, const void *data, size_t bytes, off64_t offset) {
    if (is_interrupted(&bytes) || change_fails(FULL_DISK, ENOSPC))
        return -1;
    return __real_pwrite64(descriptor, data, bytes, offset);
}

WRAP(fallocate64, int, int descriptor, int mode, off64_t offset, off64_t bytes) {
    return change_fails(FULL_DISK, ENOSPC) ? -1 : __real_fallocate64(descriptor, mode, offset, bytes);
}

/* Nothing here has to survive a loss of power, and waiting for the disk would take most of the time. */
WRAP(fsync, int, int descriptor) {
    struct stat64 status;
    if (__real_fstat64(descriptor, &status) == 0 && S_ISDIR(status.st_mode))
        return change_fails(BAD_FOLDER_SYNC, EIO) ? -1 : 0;
    just_synced = !change_fails(FULL_DISK, ENOSPC);
    return just_synced ? 0 : -1;
}

WRAP(sync_file_range, int, int descriptor, off64_t offset, off64_t bytes, unsigned flags) {
    (void)descriptor, (void)offset, (void)bytes, (void)flags;
    return 0;
}

WRAP(close, int, int descriptor) {
    int result = __real_close(descriptor);
    return atomic_exchange(&just_synced, false) && fails_with(BAD_CLOSE, EDQUOT) ? -1 : result;
}

WRAP(linkat, int, int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return change_fails(FULL_DISK, ENOSPC) ? -1 : __real_linkat(from_folder, from, to_folder, to, flags);
}

WRAP(rename, int, const char *from, const char *to) {
    return change_fails(BAD_RENAME, EIO) ? -1 : __real_rename(from, to);
}

WRAP(fstatfs64, int, int descriptor, struct statfs64 *status) {
    int result = __real_fstatfs64(descriptor, status);
    status->f_type = remote ? NFS_SUPER_MAGIC : status->f_type;
    return result;
}
