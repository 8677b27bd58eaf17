// Memory for many objects that die together. One thread at a time.
#ifndef ULNA_BASE_ARENA_H
#define ULNA_BASE_ARENA_H

#include "base/memory.h"

// Start one as `(ulna_arena){.memory = memory}`. It does not retain `memory`.
typedef struct ulna_arena {
    ulna_memory *memory;
    struct ulna_arena_block *blocks;
    char *next;
    size_t left_bytes;
    size_t total_bytes;
    size_t absent_bytes; // The end of the last block, whose pages have not been asked for.
} ulna_arena;

// Room on the stack for an arena that mostly needs little, and then allocates nothing.
typedef struct ulna_arena_room {
    char bytes[2048];
} ulna_arena_room;

static inline ulna_arena ulna_arena_in(ulna_arena_room *room, ulna_memory *memory) {
    return (ulna_arena){.memory = memory, .next = room->bytes, .left_bytes = sizeof room->bytes};
}

// Frees everything; the arena can then be used again.
void ulna_arena_clear(ulna_arena *arena);

// Makes sure that the next `bytes` come from one block, starting one of `block_bytes`, which is no
// less, if need be. It is for the caller to fault such a block in, and to lower `absent_bytes`.
ulna_status ulna_arena_reserve(ulna_arena *arena, size_t bytes, size_t block_bytes,
                               ulna_error *error);

// Returns `count` zeroed items; or NULL, with ULNA_OUT_OF_MEMORY in `error`. Zero items are not
// NULL. Anything of a cache line or more starts on one.
void *ulna_arena_allocate(ulna_arena *arena, size_t count, size_t item_bytes, ulna_error *error);
// The same, but uninitialized.
void *ulna_arena_take(ulna_arena *arena, size_t count, size_t item_bytes, ulna_error *error);
void *ulna_arena_copy(ulna_arena *arena, const void *items, size_t count, size_t item_bytes,
                      ulna_error *error);
// Copies `length` bytes and adds a terminator.
char *ulna_arena_text(ulna_arena *arena, const char *text, size_t length, ulna_error *error);

// Returns `items`, or a larger copy of it, with room for one more than `count`. The array must
// have been grown from NULL by this function alone, which is how it knows the capacity.
void *ulna_arena_grow(ulna_arena *arena, void *items, size_t count, size_t item_bytes,
                      ulna_error *error);

// Points `pointer` at `count` zeroed items, or returns from the calling function.
#define ULNA_TRY_NEW(pointer, arena, count, error)                                                 \
    do {                                                                                           \
        (pointer) = ulna_arena_allocate(arena, count, sizeof *(pointer), error);                   \
        if (!(pointer)) {                                                                          \
            return ULNA_OUT_OF_MEMORY;                                                             \
        }                                                                                          \
    } while (0)

// Adds `item` to the array `items` and one to `count`, or returns from the calling function.
#define ULNA_TRY_APPEND(items, count, item, arena, error)                                          \
    do {                                                                                           \
        void *grown_ = ulna_arena_grow(arena, items, count, sizeof *(items), error);               \
        if (!grown_) {                                                                             \
            return ULNA_OUT_OF_MEMORY;                                                             \
        }                                                                                          \
        (items) = grown_;                                                                          \
        (items)[(count)++] = (item);                                                               \
    } while (0)

#endif
