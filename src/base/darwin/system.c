#define _DARWIN_C_SOURCE
#include "base/system.h"

#include <TargetConditionals.h>
#include <mach/mach.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sysctl.h>
#include <unistd.h>
#if TARGET_OS_IPHONE
#include <os/proc.h>
#endif

#include "base/file.h"
#include "base/integers.h"

int64_t lt_available_memory(const char *root) {
    (void)root;
#if TARGET_OS_IPHONE /* iOS ends an app at a limit of its own, whatever is free; a non-app gets 0 here */
    int64_t allowed = (int64_t)os_proc_available_memory();
    if (allowed > 0)
        return allowed;
#endif
    vm_statistics64_data_t pages = {0};
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    mach_port_t host = mach_host_self();
    host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
    mach_port_deallocate(mach_task_self(), host);
    /* Pages that were read ahead are in both the free and the file-backed count. */
    int64_t unused = (int64_t)pages.free_count - pages.speculative_count;
    return (unused + pages.external_page_count + pages.purgeable_count) * sysconf(_SC_PAGESIZE);
}

int64_t lt_available_addresses(const char *root) {
    (void)root;
    return INT64_MAX;
}

int lt_available_cores(const char *root) {
    (void)root;
    return (int)lt_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

static int64_t system_number(const char *name) {
    int64_t number = 0; /* Apple's processors are little-endian, so a 32-bit answer fits too. */
    return sysctlbyname(name, &number, &(size_t){sizeof number}, NULL, 0) == 0 ? number : 0;
}

/* Performance level 0 is that of the fastest cores. */
int64_t lt_cache_per_thread(const char *root, int level) {
    (void)root;
    int64_t bytes = system_number(level == 2 ? "hw.perflevel0.l2cachesize" : "hw.perflevel0.l3cachesize");
    return bytes / lt_max(system_number(level == 2 ? "hw.perflevel0.cpusperl2" : "hw.perflevel0.cpusperl3"), 1);
}

lt_status lt_disk_of(const char *directory, lt_disk *disk, lt_error *error) {
    struct statfs status;
    if (statfs(directory, &status) != 0)
        return lt_system_failure(error, directory, "use the directory");
    disk->free_bytes = status.f_blocks ? (int64_t)status.f_bavail * status.f_bsize : INT64_MAX;
    disk->in_memory = strcmp(status.f_fstypename, "tmpfs") == 0;
    return LT_OK;
}
