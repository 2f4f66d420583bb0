#include "base/path_lock.h"

#include <ctype.h>

#include "base/cpu.h"
#include "base/native_thread.h"
#include "base/path.h"

/* Long enough for a job that was killed a moment ago to be gone. */
#define TIMEOUT_SECONDS 0.5

/* FNV-1a, cut down to what can serve as the offset of a lock. */
uint64_t lt_name_key(const char *name) {
    bool ignores_case = lt_paths_equal("a", "A");
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        hash = (hash ^ (uint64_t)(ignores_case ? tolower(*at) : *at)) * UINT64_C(0x100000001b3);
    return LT_FOLDER_KEY + 1 + (hash >> 2);
}

void lt_back_off(void) {
    lt_sleep(1e-6 * (double)(500 + (int64_t)(lt_now() * 1e9) % 997));
}

lt_status lt_lock_path(const char *path, lt_path_lock *lock, lt_error *error) {
    lt_path target;
    *lock = (lt_path_lock){0};
    if (!lt_follow_links(path, &target))
        return lt_system_failure(error, path, "lock");
    lt_path folder = lt_folder_of(target.text);
    for (double deadline = lt_now() + TIMEOUT_SECONDS; lt_now() < deadline; lt_back_off()) {
        lt_lock_outcome outcome = lt_native_try_lock(folder.text, lt_name_key(lt_path_name(target.text)), lock);
        if (outcome != LT_LOCK_BUSY)
            return outcome == LT_LOCK_ACQUIRED ? LT_OK : lt_system_failure(error, path, "lock");
    }
    return lt_fail(error, LT_ERROR_SYSTEM, "%.700s: another job is using it; stop that job, or give another path",
                   path);
}
