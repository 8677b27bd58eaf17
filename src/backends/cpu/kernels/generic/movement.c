// Byte shuffles, and transposes that store whole vectors.
#include "backends/cpu/kernels/movement.h"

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
// Within each 16 bytes, these alternate the elements of the lower halves or of the upper.
#define ZIP_8(lane, upper) (((lane) & ~3) + 2 * (upper) + (lane) % 2 + (lane) / 2 % 2 * LANES)
#define ZIP_4(lane, upper) (((lane) & ~3) + 2 * (upper) + (lane) % 4 / 2 + (lane) % 2 * LANES)
#define PAIR(index, count) (index), (index) + (count)
#define ZIP_2(lane, upper) PAIR(((lane) & ~3) * 2 + 4 * (upper) + (lane) % 4, 2 * LANES)
#define FIRST_BYTE(lane, upper) (((lane) & ~3) * 4 + 8 * (upper) + (lane) % 4 * 2)
#define ZIP_1(lane, upper)                                                                         \
    PAIR(FIRST_BYTE(lane, upper), 4 * LANES), PAIR(FIRST_BYTE(lane, upper) + 1, 4 * LANES)
#define ZIP(type, pattern)                                                                         \
    (vi32)(upper ? __builtin_shufflevector((type)a, (type)b, ULNA_EACH_LANE(pattern, 1))           \
                 : __builtin_shufflevector((type)a, (type)b, ULNA_EACH_LANE(pattern, 0)))

ULNA_INLINE vi32 zip(vi32 a, vi32 b, int bytes, bool upper) {
    if (bytes >= 4) {
        return bytes == 8 ? ZIP(vi32, ZIP_8) : ZIP(vi32, ZIP_4);
    }
    return bytes == 2 ? ZIP(vi16, ZIP_2) : ZIP(vi8, ZIP_1);
}

// A vector of columns by 16 bytes of rows. Each 16 bytes of the vectors is a square of its own.
ULNA_INLINE void transpose_tile(int bytes, const char *source, ptrdiff_t source_stride_bytes,
                                char *target, ptrdiff_t target_stride_bytes) {
    const int side = 16 / bytes;
    vi32 vectors[16];
    ULNA_UNROLL
    for (int i = 0; i < side; i++) {
        vectors[i] = vi32_load_apart(source + i * source_stride_bytes, side * source_stride_bytes);
    }
    ULNA_UNROLL
    for (int round = 0; round < __builtin_ctz(side); round++) {
        vi32 zipped[16];
        ULNA_UNROLL
        for (int i = 0; i < side; i++) {
            zipped[i] = zip(vectors[i / 2], vectors[i / 2 + side / 2], bytes, i % 2);
        }
        ULNA_UNROLL
        for (int i = 0; i < side; i++) {
            vectors[i] = zipped[i];
        }
    }
    ULNA_UNROLL
    for (int i = 0; i < side; i++) {
        vi32_store(target + i * target_stride_bytes, vectors[i]);
    }
}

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
                               across.source_stride_bytes,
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

// The last piece may overlap the one before.
ULNA_INLINE void copy_pieces(ulna_move_axis rows, int64_t bytes, int piece, const char *source,
                             char *target) {
    for (int64_t row = 0; row < rows.size; row++) {
        const char *from = source + row * rows.source_stride_bytes;
        char *to = target + row * rows.target_stride_bytes;
        memcpy(to, from, piece);
        for (int64_t at = piece; piece == VECTOR_BYTES && at < bytes - piece; at += piece) {
            memcpy(to + at, from + at, VECTOR_BYTES);
        }
        memcpy(to + bytes - piece, from + bytes - piece, piece);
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
