// The microkernels that move elements in ways that need more than the least instruction set.
#ifndef ULNA_KERNELS_MOVEMENT_H
#define ULNA_KERNELS_MOVEMENT_H

#include <stddef.h>
#include <stdint.h>

typedef struct ulna_move_axis {
    int64_t size;
    ptrdiff_t source_stride_bytes;
    ptrdiff_t target_stride_bytes;
} ulna_move_axis;

// A plane of elements of 1, 2, 4 or 8 bytes, at any alignment. Source and target do not overlap.
typedef struct ulna_move {
    int element_bytes;
    ulna_move_axis rows;
    ulna_move_axis columns;
} ulna_move;

enum {
    ULNA_SHUFFLE_BYTES = 16,
    ULNA_SHUFFLE_TERMS = 4
};

// Makes 16 bytes from a few terms. Each term reads 16 bytes at its offset, and gives each byte of
// the result the one that it picks, or nothing for a pick of 0x80.
typedef struct ulna_shuffle {
    uint8_t picks[ULNA_SHUFFLE_TERMS][ULNA_SHUFFLE_BYTES];
    ptrdiff_t offsets[ULNA_SHUFFLE_TERMS];
} ulna_shuffle;

// Shuffles whose results lie side by side, and that are repeated along an axis.
typedef struct ulna_shuffles {
    const ulna_shuffle *each;
    int64_t count;
    int terms;
    ulna_move_axis repeats;
} ulna_shuffles;

// The first two are NULL where they would be no quicker than plain code.
typedef struct ulna_movement_kernels {
    void (*shuffle)(const ulna_shuffles *shuffles, const char *source, char *out_target);
    // The source is dense along at least 16 bytes of rows, and the target along at least a vector
    // of columns.
    void (*transpose)(const ulna_move *move, const char *source, char *out_target);
    // A run of `bytes` for each of the rows. They are at least half a vector long.
    void (*copy)(const ulna_move_axis *rows, int64_t bytes, const char *source, char *out_target);
    // These are for elements of 4 bytes, and runs longer than a vector. The first takes every other
    // element of each row. The second alternates those of two columns.
    void (*skip)(const ulna_move *move, const char *source, char *out_target);
    void (*zip)(const ulna_move *move, const char *source, char *out_target);
} ulna_movement_kernels;

#endif
