// Counts allocations against a budget, and provides the default allocator.
#include "base/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    // A huge page comes as quickly as this much in small ones.
    MIN_HUGE_USE_BYTES = 768 << 10,
    MIN_PREFAULTED_BYTES = 16 << 10,
};

struct ulna_memory {
    ulna_allocator allocator;
    size_t budget_bytes;
    atomic_size_t used_bytes;
    atomic_int references;
};

// How much of a block is best had in huge pages, which may be more than the block. A smaller block
// gets none: in a virtual machine one may have to come from the host, and take milliseconds.
static size_t huge_part_bytes(size_t bytes) {
    if (bytes < HUGE_PAGE_BYTES) {
        return 0;
    }
    return (bytes + (HUGE_PAGE_BYTES - MIN_HUGE_USE_BYTES)) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
}

// One call for many small pages costs half as much as a fault for each.
static void prefault(char *start, size_t bytes) {
#ifdef MADV_POPULATE_WRITE
    if (bytes >= MIN_PREFAULTED_BYTES) {
        const size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
        madvise(start - lead, bytes + lead, MADV_POPULATE_WRITE);
    }
#else
    (void)start, (void)bytes;
#endif
}

// Page faults are most of the time that a load takes. Huge pages have the fewest, and also spare
// the TLB when weights stream.
static void *system_allocate(void *context, size_t bytes, size_t alignment) {
    (void)context;
    const size_t huge_bytes = huge_part_bytes(bytes);
    const size_t whole_bytes = bytes > huge_bytes ? bytes : huge_bytes;
    void *block;
    if (posix_memalign(&block, huge_bytes ? HUGE_PAGE_BYTES : alignment, whole_bytes) != 0) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    if (huge_bytes) {
        madvise(block, huge_bytes, MADV_HUGEPAGE);
    }
#endif
    prefault((char *)block + huge_bytes, whole_bytes - huge_bytes);
    return block;
}

static void system_free(void *context, void *block, size_t bytes) {
    (void)context;
    (void)bytes;
    free(block);
}

static size_t machine_memory_bytes(void) {
    const int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return (size_t)ulna_min(bytes, PTRDIFF_MAX);
}

ulna_status ulna_memory_create(const ulna_allocator *allocator, size_t budget_bytes,
                               ulna_memory **out_memory, ulna_error *error) {
    const ulna_allocator chosen =
        allocator ? *allocator : (ulna_allocator){system_allocate, system_free, NULL};
    ulna_memory *memory = chosen.allocate(chosen.context, sizeof *memory, ULNA_ALIGNMENT);
    if (!memory) {
        return ulna_fail(error, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    memory->allocator = chosen;
    memory->budget_bytes = budget_bytes ? budget_bytes : machine_memory_bytes();
    atomic_init(&memory->used_bytes, 0);
    atomic_init(&memory->references, 1);
    *out_memory = memory;
    return ULNA_OK;
}

ulna_memory *ulna_memory_retain(ulna_memory *memory) {
    atomic_fetch_add(&memory->references, 1);
    return memory;
}

void ulna_memory_release(ulna_memory *memory) {
    if (memory && atomic_fetch_sub(&memory->references, 1) == 1) {
        memory->allocator.free(memory->allocator.context, memory, sizeof *memory);
    }
}

static bool reserve(ulna_memory *memory, size_t bytes) {
    size_t used = atomic_load(&memory->used_bytes);
    do {
        if (bytes > memory->budget_bytes - used) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(&memory->used_bytes, &used, used + bytes));
    return true;
}

// A block's size is kept in the cache line before it.
void *ulna_memory_allocate(ulna_memory *memory, size_t count, size_t item_bytes,
                           ulna_error *error) {
    size_t bytes;
    if (ulna_multiply_overflows(count, item_bytes, &bytes) ||
        ulna_add_overflows(bytes, ULNA_ALIGNMENT, &bytes) || !reserve(memory, bytes)) {
        ulna_error_set(error, ULNA_OUT_OF_MEMORY,
                       "%.0f more bytes would pass the memory limit of %zu",
                       (double)count * (double)item_bytes, memory->budget_bytes);
        return NULL;
    }
    size_t *header = memory->allocator.allocate(memory->allocator.context, bytes, ULNA_ALIGNMENT);
    if (!header) {
        atomic_fetch_sub(&memory->used_bytes, bytes);
        ulna_error_set(error, ULNA_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
        return NULL;
    }
    *header = bytes;
    return (char *)header + ULNA_ALIGNMENT;
}

void ulna_memory_free(ulna_memory *memory, void *block) {
    if (block) {
        size_t *header = (size_t *)((char *)block - ULNA_ALIGNMENT);
        atomic_fetch_sub(&memory->used_bytes, *header);
        memory->allocator.free(memory->allocator.context, header, *header);
    }
}
