/* Limits on memory and cores, and cache sizes, read from imitations of /proc and /sys. */
#include <stdio.h>

#include "base/hardware.h"
#include "base/integers.h"
#include "base/linux/cgroup.h"
#include "base/system.h"
#include "support/scratch_folder.h"

#define UNIFIED "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

static void version_2_limits_come_from_every_group_above(void **state) {
    scratch_folder *f = *state;
    put_file(f, "proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    5000 kB\n");
    put_file(f, "proc/self/cgroup", "0::/outer/inner\n");
    put_file(f, "proc/self/mountinfo", "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n" UNIFIED);
    put_file(f, "sys/fs/cgroup/outer/inner/memory.max", "max\n");
    put_file(f, "sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
    assert_int_equal(lt_available_memory(f->root), 5000 * LT_KIB);
    assert_int_equal(lt_cgroup_cores(f->root), INT64_MAX);

    put_file(f, "sys/fs/cgroup/outer/memory.max", "1000000\n");
    put_file(f, "sys/fs/cgroup/outer/memory.current", "700000\n");
    put_file(f, "sys/fs/cgroup/outer/memory.stat", "anon 400000\ninactive_file 200000\nactive_file 100000\n");
    put_file(f, "sys/fs/cgroup/outer/cpu.max", "250000 100000\n");
    assert_int_equal(lt_available_memory(f->root), 600000);
    assert_int_equal(lt_cgroup_cores(f->root), 3);

    put_file(f, "sys/fs/cgroup/outer/memory.high", "900000\n");
    put_file(f, "sys/fs/cgroup/cpu.max", "50000 100000\n");
    assert_int_equal(lt_available_memory(f->root), 500000);
    assert_int_equal(lt_available_cores(f->root), 1);

    put_file(f, "sys/fs/cgroup/outer/memory.high", "300000\n");
    assert_int_equal(lt_available_memory(f->root), 0);
}

static void a_container_sees_its_own_group_at_the_top(void **state) {
    scratch_folder *f = *state;
    put_file(f, "proc/self/cgroup", "0::/\n");
    put_file(f, "sys/fs/cgroup/memory.max", "1000000\n");
    put_file(f, "sys/fs/memory.max", "1\n");
    assert_int_equal(lt_cgroup_memory(f->root), INT64_MAX);
    put_file(f, "proc/self/mountinfo", UNIFIED);
    assert_int_equal(lt_cgroup_memory(f->root), 1000000);
}

static void version_1_groups_are_found_where_they_are_mounted(void **state) {
    scratch_folder *f = *state;
    put_file(f, "proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/x\n3:memory:/docker/x/job\n0::/\n");
    put_file(f, "proc/self/mountinfo",
             "31 30 0:27 / /groups/cpuset rw - cgroup cgroup rw,cpuset\n"
             "32 30 0:28 /docker/x /groups/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
             "33 30 0:29 /docker/x /dev/memcg rw master:9 - cgroup none rw,memory\n");
    put_file(f, "dev/memcg/memory.limit_in_bytes", "9223372036854771712\n");
    put_file(f, "groups/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put_file(f, "groups/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(lt_cgroup_memory(f->root), INT64_MAX);
    assert_int_equal(lt_cgroup_cores(f->root), INT64_MAX);

    put_file(f, "dev/memcg/job/memory.limit_in_bytes", "800000\n");
    put_file(f, "dev/memcg/job/memory.usage_in_bytes", "300000\n");
    put_file(f, "dev/memcg/job/memory.stat", "active_file 1\ntotal_inactive_file 20000\ntotal_active_file 30000\n");
    put_file(f, "groups/cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
    assert_int_equal(lt_cgroup_memory(f->root), 550000);
    assert_int_equal(lt_cgroup_cores(f->root), 4);

    put_file(f, "dev/memcg/memory.stat", "hierarchical_memory_limit 400000\nhierarchical_memsw_limit 1\n");
    put_file(f, "dev/memcg/memory.usage_in_bytes", "300000\n");
    assert_int_equal(lt_cgroup_memory(f->root), 100000);
}

/* As under Kubernetes, with an overlay of many layers. */
static void long_lists_and_long_lines_hide_nothing(void **state) {
    scratch_folder *f = *state;
    char text[8000];
    int length = 0;
    for (int id = 14; id > 1; id--)
        length += snprintf(text + length, sizeof text - (size_t)length, "%d:other%d:/%0200d\n", id, id, 1);
    snprintf(text + length, sizeof text - (size_t)length, "0::/%0200d/%0200d\n", 1, 2);
    put_file(f, "proc/self/cgroup", text);
    snprintf(text, sizeof text, "25 1 0:9 / / rw - overlay overlay lowerdir=%05000d\n" UNIFIED, 1);
    put_file(f, "proc/self/mountinfo", text);
    snprintf(text, sizeof text, "sys/fs/cgroup/%0200d/%0200d/memory.max", 1, 2);
    put_file(f, text, "123456\n");
    assert_int_equal(lt_cgroup_memory(f->root), 123456);
}

static void put_cache(scratch_folder *f, int index, const char *level, const char *size, const char *sharers) {
    const char *names[] = {"level", "size", "shared_cpu_map"}, *texts[] = {level, size, sharers};
    for (int i = 0; i < LT_COUNT(names); i++) {
        char path[100];
        (void)snprintf(path, sizeof path, "sys/devices/system/cpu/cpu0/cache/index%d/%s", index, names[i]);
        put_file(f, path, texts[i]);
    }
}

static void caches_are_divided_among_the_threads_that_share_them(void **state) {
    scratch_folder *f = *state;
    lt_hardware typical = lt_typical_hardware(LT_ISA_SCALAR, 4), found = typical;
    lt_detect_caches(f->root, &found);
    assert_true(lt_cache_bytes(&found) == lt_cache_bytes(&typical));

    put_cache(f, 0, "1\n", "48K\n", "00000001,00000001\n");
    put_cache(f, 1, "2\n", "2048K\n", "00000001,00000001\n");
    lt_detect_caches(f->root, &found);
    assert_true(lt_cache_bytes(&found) == 4 * LT_MIB);

    put_cache(f, 2, "3\n", "12288K\n", "00000fff,00000fff\n");
    lt_detect_caches(f->root, &found);
    assert_int_equal(found.private_cache_bytes, LT_MIB);
    assert_int_equal(found.shared_cache_bytes, 512 * LT_KIB);

    put_cache(f, 2, "3\n", "262144K\n", "3\n"); /* as a small virtual machine on a large server sees it */
    lt_detect_caches(f->root, &found);
    assert_int_equal(found.shared_cache_bytes, 2 * LT_MIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(version_2_limits_come_from_every_group_above),
        folder_test(caches_are_divided_among_the_threads_that_share_them),
        folder_test(a_container_sees_its_own_group_at_the_top),
        folder_test(version_1_groups_are_found_where_they_are_mounted),
        folder_test(long_lists_and_long_lines_hide_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
