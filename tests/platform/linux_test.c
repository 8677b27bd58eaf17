// Container limits and cache sizes, read from copies of /proc and /sys as real machines have them.
#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "platform/linux.h"

static const int64_t MEBIBYTE = 1 << 20;
static char root[32];

static int make_root(void **state) {
    (void)state;
    strcpy(root, "/tmp/ulna-root-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 16, FTW_DEPTH);
}

static void put(const char *folder, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s%s", root, folder);
    ulna_directory_create_private(path);
    snprintf(path, sizeof path, "%s%s/%s", root, folder, name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void expect_limits(int64_t cores, int64_t memory_bytes) {
    assert_int_equal(ulna_linux_cgroup_limit(root, ULNA_CGROUP_CORES), cores);
    assert_int_equal(ulna_linux_cgroup_limit(root, ULNA_CGROUP_MEMORY_BYTES), memory_bytes);
}

#define V2_MOUNT "29 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

TEST(without_control_groups_there_is_no_limit) {
    expect_limits(INT64_MAX, INT64_MAX);
    put("/proc/self", "cgroup", "0::/\n");
    put("/proc/self", "mountinfo", V2_MOUNT);
    put("/sys/fs/cgroup", "cpu.max", "max 100000\n");
    put("/sys/fs/cgroup", "memory.max", "max\n");
    expect_limits(INT64_MAX, INT64_MAX);
}

TEST(a_v2_container_with_its_own_namespace_has_its_limits_at_the_top) {
    put("/proc/self", "cgroup", "0::/\n");
    put("/proc/self", "mountinfo", "23 1 8:1 / / rw - ext4 /dev/sda1 rw\n" V2_MOUNT);
    put("/sys/fs/cgroup", "cpu.max", "150000 100000\n");
    put("/sys/fs/cgroup", "memory.max", "536870912\n");
    expect_limits(2, 512 * MEBIBYTE);
}

TEST(nested_v2_groups_give_the_tightest_of_each_limit) {
    put("/proc/self", "cgroup", "0::/kubepods/pod/app\n");
    put("/proc/self", "mountinfo", V2_MOUNT);
    put("/sys/fs/cgroup/kubepods", "cpu.max", "800000 100000\n");
    put("/sys/fs/cgroup/kubepods", "memory.max", "268435456\n");
    put("/sys/fs/cgroup/kubepods/pod", "cpu.max", "150000 50000\n");
    put("/sys/fs/cgroup/kubepods/pod/app", "cpu.max", "max 100000\n");
    put("/sys/fs/cgroup/kubepods/pod/app", "memory.max", "1073741824\n");
    put("/sys/fs/cgroup/kubepods/other", "cpu.max", "10000 100000\n");
    expect_limits(3, 256 * MEBIBYTE);
}

TEST(v1_groups_are_found_below_the_part_that_is_mounted) {
    put("/proc/self", "cgroup",
        "9:cpuset:/other\n5:memory:/docker/ab/job\n3:cpu,cpuacct:/docker/ab/job\n0::/\n");
    put("/proc/self", "mountinfo",
        "40 30 0:31 /other /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 30 0:32 /docker/ab /cg/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "42 30 0:33 /docker/ab /cg/my\\040memory ro - cgroup cgroup rw,memory\n");
    put("/cg/cpu,cpuacct", "cpu.cfs_quota_us", "400000\n");
    put("/cg/cpu,cpuacct", "cpu.cfs_period_us", "100000\n");
    put("/cg/cpu,cpuacct/job", "cpu.cfs_quota_us", "-1\n");
    put("/cg/my memory/job", "memory.limit_in_bytes", "1073741824\n");
    expect_limits(4, 1024 * MEBIBYTE);
    put("/cg/my memory/job", "memory.stat", "cache 0\nhierarchical_memory_limit 67108864\n");
    expect_limits(4, 64 * MEBIBYTE);
}

static void put_cache(int index, const char *level, const char *type, const char *size,
                      const char *sharers) {
    char folder[64];
    snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu5/cache/index%d", index);
    put(folder, "level", level);
    put(folder, "type", type);
    put(folder, "size", size);
    put(folder, "shared_cpu_map", sharers);
}

TEST(a_core_of_an_arm_cluster_has_its_share_of_the_second_cache) {
    assert_int_equal(ulna_linux_caches(root, 5).l2_bytes, 0);
    put_cache(0, "1\n", "Data\n", "32K\n", "20\n");
    put_cache(1, "1\n", "Instruction\n", "48K\n", "20\n");
    put_cache(2, "2\n", "Unified\n", "1024K\n", "00000000,000000f0\n");
    put_cache(3, "3\n", "Unified\n", "4096K\n", "ff\n");
    const ulna_caches caches = ulna_linux_caches(root, 5);
    assert_int_equal(caches.l1_bytes, 32 << 10);
    assert_int_equal(caches.l2_bytes, 256 << 10);
}

// In place of the C library's: a machine of 2,048 CPUs, which gives this process the last four.
int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset) {
    (void)pid;
    if (cpusetsize * 8 < 2048) {
        errno = EINVAL;
        return -1;
    }
    CPU_ZERO_S(cpusetsize, cpuset);
    for (int cpu = 2044; cpu < 2048; cpu++) {
        CPU_SET_S(cpu, cpusetsize, cpuset);
    }
    return 0;
}

// In place of the C library's: what the process reads of /proc and /sys is under the root.
FILE *fopen(const char *filename, const char *modes) {
    const bool is_moved =
        strstr(filename, "/proc/") == filename || strstr(filename, "/sys/") == filename;
    char path[ULNA_MAX_PATH];
    snprintf(path, sizeof path, "%s%s", is_moved ? root : "", filename);
    const int file = open(path, *modes == 'w' ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0600);
    return file < 0 ? NULL : fdopen(file, modes);
}

TEST(default_threads_and_memory_respect_a_container_on_over_1024_cpus) {
    put("/proc/self", "cgroup", "0::/\n");
    put("/proc/self", "mountinfo", V2_MOUNT);
    put("/sys/fs/cgroup", "cpu.max", "300000 100000\n");
    put("/sys/fs/cgroup", "memory.max", "33554432\n");
    ulna_memory *memory;
    ulna_pool pool = {0};
    assert_int_equal(ulna_options_memory(NULL, NULL, &memory, NULL), ULNA_OK);
    assert_int_equal(ulna_options_workers(NULL, memory, &pool.workers, NULL), ULNA_OK);
    assert_int_equal(ulna_pool_threads(&pool), 3);

    ulna_error failure;
    assert_null(ulna_memory_allocate(memory, 33, (size_t)MEBIBYTE, &failure));
    assert_non_null(strstr(failure.message, "memory limit of 33554432"));
    ulna_workers_release(pool.workers);
    ulna_memory_release(memory);
}

#define ROOT_TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROOT_TEST(without_control_groups_there_is_no_limit),
        ROOT_TEST(a_v2_container_with_its_own_namespace_has_its_limits_at_the_top),
        ROOT_TEST(nested_v2_groups_give_the_tightest_of_each_limit),
        ROOT_TEST(v1_groups_are_found_below_the_part_that_is_mounted),
        ROOT_TEST(a_core_of_an_arm_cluster_has_its_share_of_the_second_cache),
        ROOT_TEST(default_threads_and_memory_respect_a_container_on_over_1024_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
