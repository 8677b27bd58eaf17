// The transpose at the heart of packing weights: from a row for each column to a strip of steps.
#include "backends/cpu/kernels/generic/families.h"

// Sixteen bytes, which every instruction set can shuffle freely.
typedef int32_t quads __attribute__((vector_size(16)));
typedef int16_t pairs __attribute__((vector_size(16)));

ULNA_INLINE quads zip(quads a, quads b, int step_bytes, bool upper) {
    if (step_bytes == 4) {
        return upper ? __builtin_shufflevector(a, b, 2, 6, 3, 7)
                     : __builtin_shufflevector(a, b, 0, 4, 1, 5);
    }
    return (quads)(upper ? __builtin_shufflevector((pairs)a, (pairs)b, 4, 12, 5, 13, 6, 14, 7, 15)
                         : __builtin_shufflevector((pairs)a, (pairs)b, 0, 8, 1, 9, 2, 10, 3, 11));
}

// Sixteen bytes of each of four columns. Two rounds of zips leave them in order of step.
ULNA_INLINE void transpose(const char *source, ptrdiff_t column_stride_bytes, int step_bytes,
                           char *target) {
    quads rows[4];
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        memcpy(&rows[i], source + i * column_stride_bytes, sizeof rows[i]);
    }
    quads zipped[4];
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        zipped[i] = zip(zip(rows[0], rows[2], step_bytes, i / 2),
                        zip(rows[1], rows[3], step_bytes, i / 2), step_bytes, i % 2);
    }
    ULNA_UNROLL
    for (int step = 0; step < 16 / step_bytes; step++) {
        memcpy(target + step * LANES * step_bytes, (const char *)zipped + step * 4 * step_bytes,
               4 * step_bytes);
    }
}

ULNA_INLINE void interleave_steps(const char *source, ptrdiff_t column_stride_bytes, int columns,
                                  int64_t steps, int step_bytes, char *strip) {
    const int block_steps = 16 / step_bytes;
    const int64_t whole_steps = steps - steps % block_steps;
    const int whole_columns = columns - columns % 4;
    if (columns < LANES) {
        memset(strip, 0, steps * LANES * step_bytes);
    }
    for (int64_t step = 0; step < whole_steps; step += block_steps) {
        for (int column = 0; column < whole_columns; column += 4) {
            transpose(source + column * column_stride_bytes + step * step_bytes,
                      column_stride_bytes, step_bytes,
                      strip + (step * LANES + column) * step_bytes);
        }
    }
    for (int column = 0; column < columns; column++) {
        for (int64_t step = column < whole_columns ? whole_steps : 0; step < steps; step++) {
            memcpy(strip + (step * LANES + column) * step_bytes,
                   source + column * column_stride_bytes + step * step_bytes, step_bytes);
        }
    }
}

static void interleave(const char *source, ptrdiff_t column_stride_bytes, int columns,
                       int64_t steps, int step_bytes, char *out_strip) {
    if (step_bytes == 4) {
        interleave_steps(source, column_stride_bytes, columns, steps, 4, out_strip);
    } else {
        interleave_steps(source, column_stride_bytes, columns, steps, 2, out_strip);
    }
}

ULNA_FILL(interleave) {
    kernels->product.interleave = interleave;
}
