// Copies, fills and transposes, with vectors of 16 bytes.
#include "backends/cpu/movement/move.h"

#include <string.h>

#include "backends/cpu/movement/shuffle.h"
#include "base/arithmetic.h"

// Sanitizers would take minutes to instrument every specialized copy.
#ifdef ULNA_PLAIN_KERNELS
#define INLINE static
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif

enum {
    VECTOR_BYTES = 16,
    LONG_RUN_BYTES = 256,
    LONG_RUN_VECTORS = 16,
    ROWS_FOR_A_SHUFFLE = 160 // Planning one takes as long as copying this many short runs.
};

typedef uint8_t bytes_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t pairs_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t quads_vector __attribute__((vector_size(VECTOR_BYTES)));

// Copies a run of at least one piece. The last piece may overlap the one before.
INLINE void copy_pieces(char *target, const char *source, int64_t bytes, int piece) {
    for (int64_t i = 0; piece >= VECTOR_BYTES && i < bytes - 2 * piece; i += piece) {
        memcpy(target + piece + i, source + piece + i, piece);
    }
    memcpy(target, source, piece);
    memcpy(target + bytes - piece, source + bytes - piece, piece);
}

// Runs `loop(copy)`, where `copy` moves `bytes` between `from` and `to`. A call of memcpy would
// cost more than a short run does.
#define BY_RUN_LENGTH(bytes, loop)                                                                 \
    if ((bytes) >= LONG_RUN_BYTES) {                                                               \
        loop(memcpy(to, from, bytes))                                                              \
    } else if ((bytes) >= 32) {                                                                    \
        loop(copy_pieces(to, from, bytes, 32))                                                     \
    } else if ((bytes) >= 16) {                                                                    \
        loop(copy_pieces(to, from, bytes, 16))                                                     \
    } else if ((bytes) >= 8) {                                                                     \
        loop(copy_pieces(to, from, bytes, 8))                                                      \
    } else if ((bytes) == 4) {                                                                     \
        loop(memcpy(to, from, 4))                                                                  \
    } else if ((bytes) > 4) {                                                                      \
        loop(copy_pieces(to, from, bytes, 4))                                                      \
    } else if ((bytes) >= 2) {                                                                     \
        loop(copy_pieces(to, from, bytes, 2))                                                      \
    } else {                                                                                       \
        loop(*to = *from)                                                                          \
    }

static void copy_runs(const ulna_move_axis *axis, int64_t bytes, const char *source, char *target) {
    const ulna_move_axis rows = *axis;
#define EACH_ROW(copy)                                                                             \
    for (int64_t row = 0; row < rows.size; row++) {                                                \
        const char *from = source + row * rows.source_stride_bytes;                                \
        char *to = target + row * rows.target_stride_bytes;                                        \
        copy;                                                                                      \
    }
    BY_RUN_LENGTH(bytes, EACH_ROW)
}

void ulna_gather_runs(const char *source, const int64_t *positions, int64_t count,
                      ptrdiff_t stride_bytes, int64_t run_bytes, char *out_target) {
#define EACH_POSITION(copy)                                                                        \
    for (int64_t i = 0; i < count; i++) {                                                          \
        const char *from = source + positions[i] * stride_bytes;                                   \
        char *to = out_target + i * run_bytes;                                                     \
        copy;                                                                                      \
    }
    BY_RUN_LENGTH(run_bytes, EACH_POSITION)
}

static void move_dense(const ulna_kernels *kernels, const ulna_move *move, const char *source,
                       char *target) {
    const int64_t run_bytes = move->columns.size * move->element_bytes;
    const bool is_tall =
        run_bytes < 8 && move->rows.size >= ROWS_FOR_A_SHUFFLE * move->columns.size;
    if (run_bytes >= 2 * kernels->lanes && run_bytes < LONG_RUN_VECTORS * 4 * kernels->lanes) {
        kernels->movement->copy(&move->rows, run_bytes, source, target);
    } else if (!is_tall || !ulna_move_by_shuffles(kernels, move, source, target)) {
        copy_runs(&move->rows, run_bytes, source, target);
    }
}

// By shuffles, or else element by element along the longer axis.
static void move_spaced(const ulna_kernels *kernels, const ulna_move *move, const char *source,
                        char *target) {
    if (ulna_move_by_shuffles(kernels, move, source, target)) {
        return;
    }
    const bool by_rows = move->columns.size >= ulna_min(move->rows.size, 16);
    const ulna_move_axis *outer = by_rows ? &move->rows : &move->columns;
    for (int64_t i = 0; i < outer->size; i++) {
        copy_runs(by_rows ? &move->columns : &move->rows, move->element_bytes,
                  source + i * outer->source_stride_bytes, target + i * outer->target_stride_bytes);
    }
}

static bytes_vector repeat_element(const char *source, int bytes) {
    uint64_t pattern = 0;
    ulna_move_element(&pattern, source, bytes);
    for (int bits = 8 * bytes; bits < 64; bits *= 2) {
        pattern |= pattern << bits;
    }
    typedef uint64_t two_patterns __attribute__((vector_size(VECTOR_BYTES)));
    return (bytes_vector)(two_patterns){pattern, pattern};
}

// Each row repeats one element.
static void fill(const ulna_kernels *kernels, const ulna_move *move, const char *source,
                 char *target) {
    const ulna_move_axis rows = move->rows;
    const int64_t bytes = move->columns.size * move->element_bytes;
    bytes_vector pattern = repeat_element(source, move->element_bytes);
    if (bytes < VECTOR_BYTES && rows.source_stride_bytes == 0) {
        copy_runs(&rows, bytes, (const char *)&pattern, target);
        return;
    }
    if (bytes < VECTOR_BYTES || (bytes < ULNA_LINE_BYTES && rows.source_stride_bytes != 0)) {
        move_spaced(kernels, move, source, target);
        return;
    }
    for (int64_t row = 0; row < rows.size; row++) {
        char *line = target + row * rows.target_stride_bytes;
        if (rows.source_stride_bytes != 0) {
            pattern = repeat_element(source + row * rows.source_stride_bytes, move->element_bytes);
        }
        uint64_t first;
        memcpy(&first, &pattern, sizeof first);
        if (bytes >= LONG_RUN_BYTES && first == (first & 0xFF) * (UINT64_MAX / 0xFF)) {
            memset(line, pattern[0], bytes);
            continue;
        }
#pragma GCC unroll 4
        for (int64_t i = 0; i < bytes - VECTOR_BYTES; i += VECTOR_BYTES) {
            memcpy(line + i, &pattern, VECTOR_BYTES);
        }
        memcpy(line + bytes - VECTOR_BYTES, &pattern, VECTOR_BYTES);
    }
}

// Alternates the elements of the lower halves, or of the upper.
INLINE bytes_vector zip(bytes_vector a, bytes_vector b, int element_bytes, bool upper) {
    if (element_bytes == 4) {
        const quads_vector x = (quads_vector)a;
        const quads_vector y = (quads_vector)b;
        return (bytes_vector)(upper ? __builtin_shufflevector(x, y, 2, 6, 3, 7)
                                    : __builtin_shufflevector(x, y, 0, 4, 1, 5));
    }
    if (element_bytes == 2) {
        const pairs_vector x = (pairs_vector)a;
        const pairs_vector y = (pairs_vector)b;
        return (bytes_vector)(upper ? __builtin_shufflevector(x, y, 4, 12, 5, 13, 6, 14, 7, 15)
                                    : __builtin_shufflevector(x, y, 0, 8, 1, 9, 2, 10, 3, 11));
    }
    return upper ? __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14,
                                           30, 15, 31)
                 : __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7,
                                           23);
}

// Transposes a square, of which `count` vectors hold `side` rows, by rounds of perfect shuffles.
INLINE void interleave(bytes_vector *vectors, int count, int side, int element_bytes) {
    const int rounds = __builtin_ctz(side);
    UNROLL
    for (int round = 0; round < rounds; round++) {
        bytes_vector zipped[VECTOR_BYTES];
        UNROLL
        for (int i = 0; i < count; i++) {
            zipped[i] = zip(vectors[i / 2], vectors[i / 2 + count / 2], element_bytes, i % 2);
        }
        UNROLL
        for (int i = 0; i < count; i++) {
            vectors[i] = zipped[i];
        }
    }
}

// A tile has at most a vector of rows and a vector of columns. With `packs`, it has all the
// columns, and the target's rows are side by side.
typedef struct tile_shape {
    int element_bytes;
    int rows;
    int columns;
    bool packs;
} tile_shape;

// A square of half the side has two rows in each vector.
INLINE void transpose_half_tile(tile_shape tile, const char *source, ptrdiff_t source_stride_bytes,
                                char *target, ptrdiff_t target_stride_bytes) {
    typedef uint64_t halves_vector __attribute__((vector_size(VECTOR_BYTES)));
    bytes_vector vectors[VECTOR_BYTES / 4];
    UNROLL
    for (int i = 0; i < tile.columns; i += 2) {
        uint64_t halves[2];
        memcpy(&halves[0], source + i * source_stride_bytes, sizeof *halves);
        memcpy(&halves[1], source + (i + 1) * source_stride_bytes, sizeof *halves);
        vectors[i / 2] = (bytes_vector)(halves_vector){halves[0], halves[1]};
    }
    interleave(vectors, tile.columns / 2, tile.columns, tile.element_bytes);
    UNROLL
    for (int i = 0; i < tile.rows; i++) {
        const uint64_t half = ((halves_vector)vectors[i / 2])[i % 2];
        memcpy(target + i * target_stride_bytes, &half, sizeof half);
    }
}

INLINE void transpose_tile(tile_shape tile, const char *source, ptrdiff_t source_stride_bytes,
                           char *target, ptrdiff_t target_stride_bytes) {
    if (tile.element_bytes * tile.columns == VECTOR_BYTES / 2) {
        transpose_half_tile(tile, source, source_stride_bytes, target, target_stride_bytes);
        return;
    }
    const int count = VECTOR_BYTES / tile.element_bytes;
    bytes_vector vectors[VECTOR_BYTES];
    UNROLL
    for (int i = 0; i < count; i++) {
        memcpy(&vectors[i], source + (i < tile.columns ? i : 0) * source_stride_bytes,
               VECTOR_BYTES);
    }
    interleave(vectors, count, count, tile.element_bytes);
    UNROLL
    for (int i = 0; i < tile.rows; i++) {
        memcpy(target + i * target_stride_bytes, &vectors[i], VECTOR_BYTES);
    }
}

// The source is dense along the rows, and the target along the columns. Tiles at the far edges
// overlap those before them.
//
// A tile with three columns writes one element into the next row, and one with three rows
// reads into the next column. So the last row or column is left out of those, and moved after.
INLINE void transpose_by(tile_shape tile, const ulna_move *move, const char *source, char *target) {
    const ulna_move_axis down = move->rows;
    const ulna_move_axis across = move->columns;
    const bool spares_row = tile.columns == 3;
    const bool spares_column = tile.rows == 3;
    const int64_t last_row = down.size - spares_row - tile.rows;
    const int64_t last_column = across.size - spares_column - tile.columns;
    for (int64_t next = 0; next < last_row + tile.rows; next += tile.rows) {
        const int64_t row = ulna_min(next, last_row);
        for (int64_t i = 0; i < (tile.packs ? 1 : last_column + tile.columns); i += tile.columns) {
            const int64_t column = tile.packs ? 0 : ulna_min(i, last_column);
            transpose_tile(tile,
                           source + row * tile.element_bytes + column * across.source_stride_bytes,
                           across.source_stride_bytes,
                           target + row * down.target_stride_bytes + column * tile.element_bytes,
                           down.target_stride_bytes);
        }
    }
    if (spares_row) {
        copy_runs(&across, tile.element_bytes, source + (down.size - 1) * tile.element_bytes,
                  target + (down.size - 1) * down.target_stride_bytes);
    } else if (spares_column) {
        copy_runs(&down, tile.element_bytes,
                  source + (across.size - 1) * across.source_stride_bytes,
                  target + (across.size - 1) * tile.element_bytes);
    }
}

static void transpose_block(const ulna_kernels *kernels, const ulna_move *move, const char *source,
                            char *target) {
    const int bytes = move->element_bytes;
    const int side = VECTOR_BYTES / bytes;
    const int64_t rows = move->rows.size;
    const int64_t columns = move->columns.size;
    const bool packs = rows > side && move->rows.target_stride_bytes == columns * bytes;
    const bool unpacks = columns > side && move->columns.source_stride_bytes == rows * bytes;
    const bool is_square = rows >= side && columns >= side;
#define TRANSPOSE_BY(...) transpose_by((tile_shape){__VA_ARGS__}, move, source, target)
    if (kernels->movement->transpose && rows >= side && columns * bytes >= 4 * kernels->lanes) {
        kernels->movement->transpose(move, source, target);
    } else if (bytes == 4 && is_square) {
        TRANSPOSE_BY(4, 4, 4, false);
    } else if (bytes == 2 && is_square) {
        TRANSPOSE_BY(2, 8, 8, false);
    } else if (bytes == 1 && is_square) {
        TRANSPOSE_BY(1, 16, 16, false);
    } else if (bytes == 4 && packs && columns == 3) {
        TRANSPOSE_BY(4, 4, 3, true);
    } else if (bytes == 4 && unpacks && rows == 3) {
        TRANSPOSE_BY(4, 3, 4, false);
    } else if (bytes == 2 && 2 * ulna_min(rows, columns) >= side) {
        TRANSPOSE_BY(2, 4, 4, false);
    } else if (bytes == 1 && 2 * ulna_min(rows, columns) >= side) {
        TRANSPOSE_BY(1, 8, 8, false);
    } else {
        move_spaced(kernels, move, source, target);
    }
}

// In bands of columns, so that the source's cache lines last until their rows have all been read.
static void transpose(const ulna_kernels *kernels, const ulna_move *move, const char *source,
                      char *target) {
    const int64_t width = move->rows.size < 16 ? 1024 : 64;
    ulna_move band = *move;
    for (int64_t column = 0; column < move->columns.size; column += band.columns.size) {
        const int64_t left = move->columns.size - column;
        band.columns.size = left < 2 * width ? left : width;
        transpose_block(kernels, &band, source + column * move->columns.source_stride_bytes,
                        target + column * move->element_bytes);
    }
}

// Alternates the elements of two runs, as a channel shuffle does.
INLINE void zip_runs(const ulna_kernels *kernels, const ulna_move *move, int element_bytes,
                     const char *source, char *target) {
    const int64_t last = move->rows.size * element_bytes - VECTOR_BYTES;
    const char *other = source + move->columns.source_stride_bytes;
    if (last < 0) {
        move_spaced(kernels, move, source, target);
        return;
    }
    for (int64_t next = 0; next < last + VECTOR_BYTES; next += VECTOR_BYTES) {
        const int64_t offset = ulna_min(next, last);
        bytes_vector a;
        bytes_vector b;
        memcpy(&a, source + offset, sizeof a);
        memcpy(&b, other + offset, sizeof b);
        const bytes_vector low = zip(a, b, element_bytes, false);
        const bytes_vector high = zip(a, b, element_bytes, true);
        memcpy(target + 2 * offset, &low, sizeof low);
        memcpy(target + 2 * offset + VECTOR_BYTES, &high, sizeof high);
    }
}

static void zip_quads(const ulna_kernels *kernels, const ulna_move *move, const char *source,
                      char *target) {
    if (move->rows.size > kernels->lanes) {
        kernels->movement->zip(move, source, target);
    } else {
        zip_runs(kernels, move, 4, source, target);
    }
}

static void zip_bytes(const ulna_kernels *kernels, const ulna_move *move, const char *source,
                      char *target) {
    zip_runs(kernels, move, 1, source, target);
}

static void skip_quads(const ulna_kernels *kernels, const ulna_move *move, const char *source,
                       char *target) {
    const ulna_move_axis rows = move->rows;
    const int64_t last = move->columns.size * 4 - VECTOR_BYTES;
    if (move->columns.size > kernels->lanes) {
        kernels->movement->skip(move, source, target);
        return;
    }
    if (last < 0) {
        move_spaced(kernels, move, source, target);
        return;
    }
    for (int64_t row = 0; row < rows.size; row++) {
        for (int64_t next = 0; next < last + VECTOR_BYTES; next += VECTOR_BYTES) {
            const int64_t offset = ulna_min(next, last);
            const char *from = source + row * rows.source_stride_bytes + 2 * offset;
            quads_vector a;
            quads_vector b; // It starts an element early, so as not to pass the row's end.
            memcpy(&a, from, sizeof a);
            memcpy(&b, from + VECTOR_BYTES - 4, sizeof b);
            const quads_vector picked = __builtin_shufflevector(a, b, 0, 2, 5, 7);
            memcpy(target + row * rows.target_stride_bytes + offset, &picked, sizeof picked);
        }
    }
}

ulna_move_kernel *ulna_move_kernel_for(const ulna_move *move) {
    const int bytes = move->element_bytes;
    if (move->columns.target_stride_bytes != bytes) {
        return move_spaced;
    }
    if (move->columns.source_stride_bytes == bytes) {
        return move_dense;
    }
    if (move->columns.source_stride_bytes == 0) {
        return fill;
    }
    if (bytes == 4 && move->columns.source_stride_bytes == 8) {
        return skip_quads;
    }
    if (move->rows.source_stride_bytes != bytes) {
        return move_spaced;
    }
    const bool zips = move->columns.size == 2 && move->rows.target_stride_bytes == 2 * bytes;
    return zips && bytes == 4 ? zip_quads : zips && bytes == 1 ? zip_bytes : transpose;
}

void ulna_move_transposed(const ulna_kernels *kernels, int element_bytes, const void *source,
                          int64_t rows, int64_t columns, void *out_target) {
    const ulna_move move = {element_bytes,
                            {columns, element_bytes, rows * element_bytes},
                            {rows, columns * element_bytes, element_bytes}};
    ulna_move_run(kernels, &move, source, out_target);
}
