// The part of platform.h that is Linux's own: limits, caches, Arm's features, and paging.
#include "platform/linux.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "platform/arm.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 // Linux has it from 5.14, and older headers lack it.
#endif

enum {
    // The kernel refuses a mask with fewer bits than it has CPUs, and is built for at most 8,192.
    MAX_CPUS = 1 << 14,
    CGROUP_REREAD_SECONDS = 2,
    HUGE_PAGE_BYTES = 2 << 20,
    // A huge page comes as quickly as this much in small ones.
    MIN_HUGE_USE_BYTES = 768 << 10,
    MIN_PREFAULTED_BYTES = 16 << 10,
    // Reading a small model touches most of its file, which is then quicker to map all at once.
    MAX_PREFAULTED_FILE_BYTES = 1 << 20,
};

// A huge page's worth of small ones comes in well under this.
static const double SLOW_HUGE_PAGE_SECONDS = 0.0025;

const int ULNA_THREAD_LIMIT = INT_MAX;

#if UINTPTR_MAX > UINT32_MAX
#define LIB "lib64"
#else
#define LIB "lib"
#endif

// The usual loader, then the places where Android's vendors keep their drivers.
const char *const ULNA_OPENCL_LIBRARIES[] = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libGLES_mali.so",
    "/vendor/" LIB "/libOpenCL.so",
    "/system/vendor/" LIB "/libOpenCL.so",
    "/vendor/" LIB "/egl/libGLES_mali.so",
    "/system/vendor/" LIB "/egl/libGLES_mali.so",
    "/vendor/" LIB "/libPVROCL.so",
    "libmali.so",
    NULL,
};

double ulna_clock_coarse_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool ulna_path_of_user_caches(char out_path[ULNA_MAX_PATH]) {
    const char *named = getenv("XDG_CACHE_HOME");
    if (named && *named) {
        return snprintf(out_path, ULNA_MAX_PATH, "%s", named) < ULNA_MAX_PATH;
    }
    const char *home = getenv("HOME");
    return home && *home && snprintf(out_path, ULNA_MAX_PATH, "%s/.cache", home) < ULNA_MAX_PATH;
}

// ---- Limits

typedef struct affinity {
    cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
} affinity;

static affinity read_affinity(void) {
    affinity mask = {0};
    if (sched_getaffinity(0, sizeof mask, mask.sets) != 0) {
        CPU_SET_S(0, sizeof mask, mask.sets);
    }
    return mask;
}

// Reading one takes as long as loading a small model, but a container may be resized. Threads that
// race here store equally good values.
static int64_t recent_cgroup_limit(ulna_cgroup_resource resource) {
    static _Atomic int64_t limits[ULNA_CGROUP_RESOURCES];
    static _Atomic int64_t expiry_seconds[ULNA_CGROUP_RESOURCES];
    const int64_t now = (int64_t)ulna_clock_coarse_seconds();
    if (now >= expiry_seconds[resource]) {
        limits[resource] = ulna_linux_cgroup_limit("", resource);
        expiry_seconds[resource] = now + CGROUP_REREAD_SECONDS;
    }
    return limits[resource];
}

int ulna_usable_cores(void) {
    const affinity mask = read_affinity();
    const int cores = CPU_COUNT_S(sizeof mask, mask.sets);
    const int64_t quota = cores > 1 ? recent_cgroup_limit(ULNA_CGROUP_CORES) : cores;
    return quota < cores ? (int)quota : cores;
}

size_t ulna_usable_memory_bytes(void) {
    const int64_t machine = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const int64_t container = recent_cgroup_limit(ULNA_CGROUP_MEMORY_BYTES);
    const int64_t bytes = container < machine ? container : machine;
    return bytes < PTRDIFF_MAX ? (size_t)bytes : PTRDIFF_MAX;
}

// ---- Processor

#if defined(__aarch64__)
ulna_features ulna_processor_features(void) {
    const unsigned long first = getauxval(AT_HWCAP);
    const unsigned long second = getauxval(AT_HWCAP2);
    return ULNA_FEATURE_NEON | (first & HWCAP_ASIMDDP ? ULNA_FEATURE_DOTPROD : 0) |
           (first & HWCAP_ASIMDHP ? ULNA_FEATURE_FP16 : 0) |
           (second & HWCAP2_I8MM ? ULNA_FEATURE_I8MM : 0) |
           (second & HWCAP2_BF16 ? ULNA_FEATURE_BF16 : 0);
}

// Reading the register traps to the kernel, so a thread does so only once in a tick of the clock.
uint32_t ulna_arm_core_id(void) {
    static _Thread_local double read_at_seconds = -1;
    static _Thread_local uint64_t id;
    const double now = ulna_clock_coarse_seconds();
    if (now != read_at_seconds) {
        read_at_seconds = now;
        if (getauxval(AT_HWCAP) & HWCAP_CPUID) {
            __asm__ volatile("mrs %0, midr_el1" : "=r"(id));
        }
    }
    return (uint32_t)id;
}
#elif defined(__arm__)
ulna_features ulna_processor_features(void) {
    const unsigned long has_neon = 1 << 12; // Each C library has its own name for it.
    return getauxval(AT_HWCAP) & has_neon ? ULNA_FEATURE_NEON : 0;
}
#elif !defined(__x86_64__)
ulna_features ulna_processor_features(void) {
    return 0;
}
#endif

static ulna_caches caches;

// The C library knows x86's caches without reading a file, and does not know Arm's.
static void find_caches(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    caches = (ulna_caches){sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
#endif
    if (caches.l1_bytes <= 0 || caches.l2_bytes <= 0) {
        // Where cores differ, the fast ones are numbered last.
        const affinity mask = read_affinity();
        int cpu = MAX_CPUS - 1;
        while (cpu > 0 && !CPU_ISSET_S(cpu, sizeof mask, mask.sets)) {
            cpu--;
        }
        caches = ulna_linux_caches("", cpu);
    }
}

ulna_caches ulna_processor_caches(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_caches);
    return caches;
}

// ---- Paging. Page faults are most of the time that a load takes.

static void advise(const void *start, size_t bytes, int advice) {
    const size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)start - lead, bytes + lead, advice);
}

void *ulna_pages_allocate(size_t bytes, size_t alignment) {
    void *block;
    if (bytes < HUGE_PAGE_BYTES / 2) {
        return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
    }
    const size_t huge_bytes =
        (bytes + HUGE_PAGE_BYTES - MIN_HUGE_USE_BYTES) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if (posix_memalign(&block, HUGE_PAGE_BYTES, bytes > huge_bytes ? bytes : huge_bytes) != 0) {
        return NULL;
    }
    advise(block, huge_bytes, MADV_HUGEPAGE);
    ulna_pages_prefault(block, MIN_PREFAULTED_BYTES); // Its header is about to be written.
    return block;
}

void ulna_pages_free(void *block, size_t bytes) {
    (void)bytes;
    free(block);
}

// Whether nothing has been touched at the start of the huge page that would hold `address`. Once
// something has, the rest of it has its memory, or else gets small pages.
static bool is_untouched(const char *address) {
    unsigned char state;
    return mincore((char *)address - (uintptr_t)address % HUGE_PAGE_BYTES, 1, &state) == 0 &&
           !(state & 1);
}

// A virtual machine may give its idle huge pages back to its host, and one of those then comes five
// times as slowly as small pages. After meeting one, this takes small pages for a while, which the
// kernel joins later.
void ulna_pages_prefault(void *start, size_t bytes) {
    static _Atomic double slow_until;
    for (size_t done = 0, part_bytes; bytes >= MIN_PREFAULTED_BYTES && done < bytes;
         done += part_bytes) {
        char *part = (char *)start + done;
        const size_t room = HUGE_PAGE_BYTES - (uintptr_t)part % HUGE_PAGE_BYTES;
        part_bytes = bytes - done < room ? bytes - done : room;
        const double began = ulna_clock_seconds();
        if (began < slow_until && is_untouched(part)) {
            advise(part, part_bytes, MADV_NOHUGEPAGE);
            advise(part, part_bytes, MADV_POPULATE_WRITE);
            advise(part, part_bytes, MADV_HUGEPAGE);
        } else {
            advise(part, part_bytes, MADV_POPULATE_WRITE);
            if (ulna_clock_seconds() - began > SLOW_HUGE_PAGE_SECONDS) {
                slow_until = began + 1;
            }
        }
    }
}

// The pages at its ends hold other blocks too.
void ulna_pages_discard(void *start, size_t bytes) {
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    const size_t lead = -(uintptr_t)start % page_bytes;
    if (bytes > lead) {
        madvise((char *)start + lead, (bytes - lead) / page_bytes * page_bytes, MADV_DONTNEED);
    }
}

ulna_failure ulna_file_map(ulna_file file, size_t size, const void **out_bytes) {
    const int flags = MAP_PRIVATE | (size <= MAX_PREFAULTED_FILE_BYTES ? MAP_POPULATE : 0);
    const void *bytes = mmap(NULL, size, PROT_READ, flags, (int)file, 0);
    if (bytes == MAP_FAILED) {
        return strerror(errno);
    }
    *out_bytes = bytes;
    return NULL;
}

void ulna_file_evict(const void *start, size_t size) {
    advise(start, size, MADV_DONTNEED);
}
