// A bump allocator over a list of blocks that grow with the arena.
#include "base/arena.h"

#include <string.h>

#include "base/arithmetic.h"

#ifndef __has_feature
#define __has_feature(name) 0
#endif

// AddressSanitizer sees only whole blocks, unless it is told of each item and has a gap after it.
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define GAP_BYTES 16
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#define GAP_BYTES 0
#endif

enum {
    MIN_BLOCK_BYTES = 4 << 10,
    MAX_BLOCK_BYTES = 64 << 10,
    SMALL_ALIGNMENT = 8,
    // A graph so large that it fills this many blocks goes on in huge pages, less their headers.
    MANY_BLOCKS = 64,
    HUGE_BLOCK_BYTES = (2 << 20) - 2 * ULNA_ALIGNMENT
};

// The block's room starts one cache line after this.
typedef struct ulna_arena_block {
    struct ulna_arena_block *next;
    size_t filled_blocks; // By small items, so far.
} ulna_arena_block;

void ulna_arena_clear(ulna_arena *arena) {
    while (arena->blocks) {
        ulna_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        ulna_memory_free(arena->memory, block);
    }
    *arena = (ulna_arena){.memory = arena->memory};
}

static char *add_block(ulna_arena *arena, size_t bytes, ulna_error *error) {
    ulna_arena_block *block = ulna_memory_allocate(arena->memory, bytes + ULNA_ALIGNMENT, 1, error);
    if (!block) {
        return NULL;
    }
    *block = (ulna_arena_block){arena->blocks, arena->blocks ? arena->blocks->filled_blocks : 0};
    arena->blocks = block;
    arena->total_bytes += bytes;
    return (char *)block + ULNA_ALIGNMENT;
}

static ulna_status start_block(ulna_arena *arena, size_t block_bytes, ulna_error *error) {
    char *room = add_block(arena, block_bytes, error);
    if (!room) {
        return ULNA_OUT_OF_MEMORY;
    }
    ASAN_POISON_MEMORY_REGION(room, block_bytes);
    arena->next = room;
    arena->left_bytes = block_bytes;
    arena->absent_bytes = 0;
    return ULNA_OK;
}

ulna_status ulna_arena_reserve(ulna_arena *arena, size_t bytes, size_t block_bytes,
                               ulna_error *error) {
    if (arena->next && -(uintptr_t)arena->next % ULNA_ALIGNMENT + bytes <= arena->left_bytes) {
        return ULNA_OK;
    }
    ULNA_TRY(start_block(arena, block_bytes, error));
    arena->absent_bytes = block_bytes;
    return ULNA_OK;
}

void *ulna_arena_take(ulna_arena *arena, size_t count, size_t item_bytes, ulna_error *error) {
    size_t bytes;
    if (ulna_multiply_overflows(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX) {
        ulna_error_set(error, ULNA_OUT_OF_MEMORY, "%zu items of %zu bytes do not fit in memory",
                       count, item_bytes);
        return NULL;
    }
    const size_t alignment = bytes >= ULNA_ALIGNMENT ? ULNA_ALIGNMENT : SMALL_ALIGNMENT;
    size_t padding = -(uintptr_t)arena->next & (alignment - 1);
    if (!arena->next || padding + bytes > arena->left_bytes) {
        const size_t block_bytes =
            (size_t)ulna_clip((int64_t)arena->total_bytes / 2, MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
        if (bytes > block_bytes / 4) {
            char *items = add_block(arena, bytes, error);
            ulna_memory_prefault(arena->memory, items, items ? bytes : 0);
            return items;
        }
        const bool is_huge = arena->blocks && arena->blocks->filled_blocks >= MANY_BLOCKS;
        if (start_block(arena, is_huge ? HUGE_BLOCK_BYTES : block_bytes, error) != ULNA_OK) {
            return NULL;
        }
        ulna_memory_prefault(arena->memory, arena->next, arena->left_bytes);
        arena->blocks->filled_blocks++;
        padding = 0;
    }
    char *start = arena->next + padding;
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    arena->left_bytes -= padding + bytes;
    const size_t gap = (size_t)ulna_min((int64_t)arena->left_bytes, GAP_BYTES);
    arena->left_bytes -= gap;
    arena->next = start + bytes + gap;
    return start;
}

void *ulna_arena_allocate(ulna_arena *arena, size_t count, size_t item_bytes, ulna_error *error) {
    char *items = ulna_arena_take(arena, count, item_bytes, error);
    return items ? memset(items, 0, count * item_bytes) : NULL;
}

void *ulna_arena_copy(ulna_arena *arena, const void *items, size_t count, size_t item_bytes,
                      ulna_error *error) {
    char *copy = ulna_arena_take(arena, count, item_bytes, error);
    return copy && count ? memcpy(copy, items, count * item_bytes) : copy;
}

char *ulna_arena_text(ulna_arena *arena, const char *text, size_t length, ulna_error *error) {
    char *copy = ulna_arena_allocate(arena, length + 1, 1, error);
    return copy && length ? memcpy(copy, text, length) : copy;
}

// Capacities are powers of two, so an array is full exactly when its count is one.
void *ulna_arena_grow(ulna_arena *arena, void *items, size_t count, size_t item_bytes,
                      ulna_error *error) {
    if (count & (count - 1)) {
        return items;
    }
    char *grown = ulna_arena_allocate(arena, count ? 2 * count : 1, item_bytes, error);
    return grown && count ? memcpy(grown, items, count * item_bytes) : grown;
}
