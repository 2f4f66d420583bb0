/* A job object is to Windows what a cgroup is to Linux. */
#include "base/system.h"

#include "base/file.h"
#include "base/integers.h"
#include "base/path.h"
#include "base/windows/wide.h"

#include <psapi.h>

#define WHOLE_CPU_RATE 10000

/* A job's limits are on committed memory. How much the job's other processes have committed is not known here. */
static int64_t memory_left_in_job(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {0};
    PROCESS_MEMORY_COUNTERS used = {0};
    if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL))
        return INT64_MAX;
    int64_t limit = INT64_MAX;
    if (job.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_PROCESS_MEMORY)
        limit = (int64_t)job.ProcessMemoryLimit;
    if (job.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_JOB_MEMORY)
        limit = lt_min(limit, (int64_t)job.JobMemoryLimit);
    GetProcessMemoryInfo(GetCurrentProcess(), &used, sizeof used);
    return lt_max(limit - (int64_t)used.PagefileUsage, 0);
}

int64_t lt_available_memory(const char *root) {
    (void)root;
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    GlobalMemoryStatusEx(&status);
    return lt_min(lt_min((int64_t)status.ullAvailPhys, (int64_t)status.ullAvailPageFile), memory_left_in_job());
}

static int64_t cores_of_job(int64_t cores) {
    const DWORD capped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION job = {0};
    bool known = QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &job, sizeof job, NULL);
    return known && (job.ControlFlags & capped) == capped ? lt_ceil_div(cores * job.CpuRate, WHOLE_CPU_RATE) : cores;
}

int64_t lt_available_addresses(const char *root) {
    (void)root;
    return INT64_MAX;
}

int lt_available_cores(const char *root) {
    (void)root;
    int64_t cores = cores_of_job(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
    DWORD_PTR allowed, all; /* empty where the process spans several groups of 64 cores */
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed)
        cores = lt_min(cores, __builtin_popcountll(allowed));
    return (int)lt_max(cores, 1);
}

/* Windows describes one group of 64 processors, with an entry for each core and each of its caches. */
int64_t lt_cache_per_thread(const char *root, int level) {
    (void)root;
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION entries[64 * 6];
    DWORD bytes = sizeof entries;
    if (!GetLogicalProcessorInformation(entries, &bytes))
        return 0;
    for (size_t i = 0; i < bytes / sizeof *entries; i++)
        if (entries[i].Relationship == RelationCache && entries[i].Cache.Level == level && entries[i].ProcessorMask & 1)
            return (int64_t)entries[i].Cache.Size / __builtin_popcountll(entries[i].ProcessorMask);
    return 0;
}

lt_status lt_disk_of(const char *directory, lt_disk *disk, lt_error *error) {
    lt_wide_path folder, volume;
    ULARGE_INTEGER free_bytes;
    lt_path inside = lt_as_folder(directory); /* the name of a share has to end in a separator */
    if (!lt_widen_path(inside.text, &folder) || !GetDiskFreeSpaceExW(folder.text, &free_bytes, NULL, NULL))
        return lt_system_failure(error, directory, "use the directory");
    disk->free_bytes = (int64_t)free_bytes.QuadPart;
    disk->in_memory = GetVolumePathNameW(folder.text, volume.text, LT_COUNT(volume.text)) &&
                      GetDriveTypeW(volume.text) == DRIVE_RAMDISK;
    return LT_OK;
}
