// Byte shuffles, and transposes that store whole vectors.
#include "backends/cpu/kernels/movement.h"

#include "backends/cpu/kernels/generic/transpose_tile.h"
#include "backends/cpu/kernels/generic/vector64.h"

#ifdef ULNA_HAS_SHUFFLE_16
ULNA_INLINE void run_shuffles(const ulna_shuffles *shuffles, int terms, const char *source,
                              char *target) {
    const ulna_move_axis repeats = shuffles->repeats;
    for (int64_t i = 0; i < shuffles->count; i++) {
        bytes_16 picks[ULNA_SHUFFLE_TERMS];
        ptrdiff_t offsets[ULNA_SHUFFLE_TERMS];
        ULNA_UNROLL
        for (int term = 0; term < terms; term++) {
            memcpy(&picks[term], shuffles->each[i].picks[term], sizeof(bytes_16));
            offsets[term] = shuffles->each[i].offsets[term];
        }
        for (int64_t turn = 0; turn < repeats.size; turn++) {
            bytes_16 result = {0};
            ULNA_UNROLL
            for (int term = 0; term < terms; term++) {
                result |= shuffle_16(source + turn * repeats.source_stride_bytes + offsets[term],
                                     picks[term]);
            }
            memcpy(target + i * ULNA_SHUFFLE_BYTES + turn * repeats.target_stride_bytes, &result,
                   sizeof result);
        }
    }
}

static void shuffle(const ulna_shuffles *shuffles, const char *source, char *out_target) {
    if (shuffles->terms == 1) {
        run_shuffles(shuffles, 1, source, out_target);
    } else if (shuffles->terms == 2) {
        run_shuffles(shuffles, 2, source, out_target);
    } else if (shuffles->terms == 3) {
        run_shuffles(shuffles, 3, source, out_target);
    } else {
        run_shuffles(shuffles, 4, source, out_target);
    }
}
#endif

#ifdef ULNA_HAS_LOAD_APART
// Tiles at the far edges overlap those before them. They go down a cache line of the source before
// they go across, unless only the target's rows would compete for the cache's sets.
ULNA_INLINE void transpose_tiles(int bytes, const ulna_move *move, const char *source,
                                 char *target) {
    enum {
        ALIASED_BYTES = 1024
    };
    const ulna_move_axis down = move->rows;
    const ulna_move_axis across = move->columns;
    const int height = 16 / bytes;
    const int width = VECTOR_BYTES / bytes;
    const bool goes_across = down.target_stride_bytes % ALIASED_BYTES == 0 &&
                             across.source_stride_bytes % ALIASED_BYTES != 0;
    const int band = goes_across ? height : ULNA_LINE_BYTES / bytes;
    for (int64_t top = 0; top < down.size; top += band) {
        const int64_t bottom = ulna_min(top + band, down.size);
        for (int64_t next = 0; next < across.size; next += width) {
            const int64_t column = ulna_min(next, across.size - width);
            for (int64_t next_row = top; next_row < bottom; next_row += height) {
                const int64_t row = ulna_min(next_row, down.size - height);
                transpose_tile(bytes, source + row * bytes + column * across.source_stride_bytes,
                               across.source_stride_bytes, 0,
                               target + row * down.target_stride_bytes + column * bytes,
                               down.target_stride_bytes);
            }
        }
    }
}

static void transpose(const ulna_move *move, const char *source, char *out_target) {
    if (move->element_bytes == 8) {
        transpose_tiles(8, move, source, out_target);
    } else if (move->element_bytes == 4) {
        transpose_tiles(4, move, source, out_target);
    } else if (move->element_bytes == 2) {
        transpose_tiles(2, move, source, out_target);
    } else {
        transpose_tiles(1, move, source, out_target);
    }
}
#endif

// For AVX2, GCC would make two halves of a memcpy of one vector.
ULNA_INLINE void copy_piece(char *target, const char *source, int piece) {
    if (piece == VECTOR_BYTES) {
        vi32_store(target, vi32_load(source));
    } else {
        memcpy(target, source, piece);
    }
}

// The last piece may overlap the one before.
ULNA_INLINE void copy_pieces(ulna_move_axis rows, int64_t bytes, int piece, const char *source,
                             char *target) {
    for (int64_t row = 0; row < rows.size; row++) {
        const char *from = source + row * rows.source_stride_bytes;
        char *to = target + row * rows.target_stride_bytes;
        int64_t at = 0;
        for (; piece == VECTOR_BYTES && at < bytes - 2 * piece; at += 2 * piece) {
            copy_piece(to + at, from + at, piece);
            copy_piece(to + at + piece, from + at + piece, piece);
        }
        if (piece < VECTOR_BYTES || at < bytes - piece) {
            copy_piece(to + at, from + at, piece);
        }
        copy_piece(to + bytes - piece, from + bytes - piece, piece);
    }
}

static void copy(const ulna_move_axis *rows, int64_t bytes, const char *source, char *out_target) {
    if (bytes > VECTOR_BYTES) {
        copy_pieces(*rows, bytes, VECTOR_BYTES, source, out_target);
    } else {
        copy_pieces(*rows, bytes, VECTOR_BYTES / 2, source, out_target);
    }
}

// The last vector of a row is read from one element earlier, so as not to pass the row's end.
static void skip(const ulna_move *move, const char *source, char *out_target) {
    const ulna_move_axis rows = move->rows;
    const int64_t last = (move->columns.size - LANES) * 4;
    for (int64_t row = 0; row < rows.size; row++) {
        const char *from = source + row * rows.source_stride_bytes;
        char *to = out_target + row * rows.target_stride_bytes;
        for (int64_t at = 0; at < last; at += VECTOR_BYTES) {
            vi32_store(to + at, EVERY_OTHER(vi32_load(from + 2 * at),
                                            vi32_load(from + 2 * at + VECTOR_BYTES), 0));
        }
        from += 2 * last - 4;
        vi32_store(to + last, EVERY_OTHER(vi32_load(from), vi32_load(from + VECTOR_BYTES), 1));
    }
}

static void zip_columns(const ulna_move *move, const char *source, char *out_target) {
    const int64_t last = (move->rows.size - LANES) * 4;
    const char *other = source + move->columns.source_stride_bytes;
    for (int64_t next = 0; next < last + VECTOR_BYTES; next += VECTOR_BYTES) {
        const int64_t at = ulna_min(next, last);
        vi64_store_joined(out_target + 2 * at, vi32_load(source + at), vi32_load(other + at));
    }
}

ULNA_FILL(movement) {
    static const ulna_movement_kernels movement = {
#ifdef ULNA_HAS_SHUFFLE_16
        .shuffle = shuffle,
#endif
#ifdef ULNA_HAS_LOAD_APART
        .transpose = transpose,
#endif
        .copy = copy,
        .skip = skip,
        .zip = zip_columns,
    };
    kernels->movement = &movement;
}
