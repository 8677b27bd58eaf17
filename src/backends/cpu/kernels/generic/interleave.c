// The transpose at the heart of packing weights: from a row for each column to a strip of k-groups.
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/generic/families.h"

// Sixteen bytes, which every instruction set can shuffle freely.
typedef int32_t quads __attribute__((vector_size(16)));
typedef int16_t pairs __attribute__((vector_size(16)));

ULNA_INLINE quads zip(quads a, quads b, int group_bytes, bool upper) {
    if (group_bytes == 4) {
        return upper ? __builtin_shufflevector(a, b, 2, 6, 3, 7)
                     : __builtin_shufflevector(a, b, 0, 4, 1, 5);
    }
    return (quads)(upper ? __builtin_shufflevector((pairs)a, (pairs)b, 4, 12, 5, 13, 6, 14, 7, 15)
                         : __builtin_shufflevector((pairs)a, (pairs)b, 0, 8, 1, 9, 2, 10, 3, 11));
}

// Sixteen bytes of each of four columns. Two rounds of zips leave them in order of k-group.
ULNA_INLINE void transpose(const char *source, ptrdiff_t column_stride_bytes, int group_bytes,
                           char *target) {
    quads rows[4];
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        memcpy(&rows[i], source + i * column_stride_bytes, sizeof rows[i]);
    }
    quads zipped[4];
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        zipped[i] = zip(zip(rows[0], rows[2], group_bytes, i / 2),
                        zip(rows[1], rows[3], group_bytes, i / 2), group_bytes, i % 2);
    }
    ULNA_UNROLL
    for (int k = 0; k < 16 / group_bytes; k++) {
        memcpy(target + k * LANES * group_bytes, (const char *)zipped + k * 4 * group_bytes,
               4 * group_bytes);
    }
}

ULNA_INLINE void interleave_groups(const char *source, ptrdiff_t column_stride_bytes, int columns,
                                   int64_t k_groups, int group_bytes, char *strip) {
    const int block_groups = 16 / group_bytes;
    const int64_t whole_groups = k_groups - k_groups % block_groups;
    const int whole_columns = group_bytes <= 4 ? columns - columns % 4 : 0;
    if (columns < LANES) {
        memset(strip, 0, k_groups * LANES * group_bytes);
    }
    for (int64_t k = 0; k < whole_groups; k += block_groups) {
        // The processor does not foresee reads from so many short rows. The next strip's follow.
        for (int line = 0; line < 16 * LANES; line += ULNA_LINE_BYTES) {
            ulna_prefetch((uintptr_t)source + (column_stride_bytes + k * group_bytes) * LANES +
                          line);
        }
        for (int column = 0; column < whole_columns; column += 4) {
            transpose(source + column * column_stride_bytes + k * group_bytes, column_stride_bytes,
                      group_bytes, strip + (k * LANES + column) * group_bytes);
        }
    }
    for (int column = 0; column < columns; column++) {
        for (int64_t k = column < whole_columns ? whole_groups : 0; k < k_groups; k++) {
            memcpy(strip + (k * LANES + column) * group_bytes,
                   source + column * column_stride_bytes + k * group_bytes, group_bytes);
        }
    }
}

static void interleave(const char *source, ptrdiff_t column_stride_bytes, int columns,
                       int64_t k_groups, int group_bytes, char *out_strip) {
    if (group_bytes == 4) {
        interleave_groups(source, column_stride_bytes, columns, k_groups, 4, out_strip);
    } else if (group_bytes == 8) {
        interleave_groups(source, column_stride_bytes, columns, k_groups, 8, out_strip);
    } else {
        interleave_groups(source, column_stride_bytes, columns, k_groups, 2, out_strip);
    }
}

ULNA_FILL(interleave) {
    kernels->interleave = interleave;
}
