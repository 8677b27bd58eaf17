// The transpose at the heart of packing weights, from a row for each column to a strip of k-groups,
// and the sums of those rows.
#include "backends/cpu/kernels/strips.h"

#include "backends/cpu/kernels/generic/transpose_tile.h"
#include "backends/cpu/kernels/prefetch.h"

// Sixteen bytes, which every instruction set can shuffle freely.
typedef int32_t quads __attribute__((vector_size(16)));
typedef int16_t pairs __attribute__((vector_size(16)));

ULNA_INLINE quads zip_quads(quads a, quads b, int group_bytes, bool upper) {
    if (group_bytes == 4) {
        return upper ? __builtin_shufflevector(a, b, 2, 6, 3, 7)
                     : __builtin_shufflevector(a, b, 0, 4, 1, 5);
    }
    return (quads)(upper ? __builtin_shufflevector((pairs)a, (pairs)b, 4, 12, 5, 13, 6, 14, 7, 15)
                         : __builtin_shufflevector((pairs)a, (pairs)b, 0, 8, 1, 9, 2, 10, 3, 11));
}

// Sixteen bytes of each of four columns. Two rounds of zips leave them in order of k-group.
ULNA_INLINE void transpose(const char *source, ptrdiff_t column_stride_bytes, int group_bytes,
                           int32_t flip, char *target) {
    quads rows[4];
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        memcpy(&rows[i], source + i * column_stride_bytes, sizeof rows[i]);
        rows[i] ^= flip;
    }
    quads zipped[4];
    ULNA_UNROLL
    for (int i = 0; i < 4; i++) {
        zipped[i] = zip_quads(zip_quads(rows[0], rows[2], group_bytes, i / 2),
                              zip_quads(rows[1], rows[3], group_bytes, i / 2), group_bytes, i % 2);
    }
    ULNA_UNROLL
    for (int k = 0; k < 16 / group_bytes; k++) {
        memcpy(target + k * LANES * group_bytes, (const char *)zipped + k * 4 * group_bytes,
               4 * group_bytes);
    }
}

ULNA_INLINE void interleave_groups(ulna_weight_rows rows, int group_bytes, char *strip) {
    const uint64_t flip = rows.flip * UINT64_C(0x0101010101010101);
    const int64_t whole_bytes = rows.row_bytes & -16;
    const int whole_columns = group_bytes <= 4 ? rows.count & -4 : 0;
    if (rows.count < LANES) {
        memset(strip, 0, rows.row_bytes * LANES);
    }
    for (int64_t at = 0; at < whole_bytes; at += 16) {
        // The processor does not foresee reads from so many short rows. The next strip's follow.
        for (int line = 0; line < 16 * LANES; line += ULNA_LINE_BYTES) {
            ulna_prefetch((uintptr_t)rows.data + (rows.stride_bytes + at) * LANES + line);
        }
#ifdef ULNA_HAS_LOAD_APART
        if (group_bytes == 4 && rows.count == LANES) {
            transpose_tile(4, rows.data + at, rows.stride_bytes, (int32_t)flip, strip + at * LANES,
                           VECTOR_BYTES);
            continue;
        }
#endif
        for (int column = 0; column < whole_columns; column += 4) {
            transpose(rows.data + column * rows.stride_bytes + at, rows.stride_bytes, group_bytes,
                      (int32_t)flip, strip + at * LANES + column * group_bytes);
        }
    }
    for (int column = 0; column < rows.count; column++) {
        for (int64_t at = column < whole_columns ? whole_bytes : 0; at < rows.row_bytes;
             at += group_bytes) {
            uint64_t group = 0;
            memcpy(&group, rows.data + column * rows.stride_bytes + at, group_bytes);
            group ^= flip;
            memcpy(strip + at * LANES + column * group_bytes, &group, group_bytes);
        }
    }
}

static void interleave(const ulna_weight_rows *rows, int group_bytes, char *out_strip) {
    if (group_bytes == 4) {
        interleave_groups(*rows, 4, out_strip);
    } else if (group_bytes == 8) {
        interleave_groups(*rows, 8, out_strip);
    } else {
        interleave_groups(*rows, 2, out_strip);
    }
}

// The sum of the weights in each lane.
ULNA_INLINE vi32 sum_within_lanes(vi32 weights, int weight_bytes) {
    const vi16 halves = weight_bytes == 1 ? ((vi16)((vu16)weights << 8) >> 8) + ((vi16)weights >> 8)
                                          : (vi16)weights;
    return vi32_dot_int16((vi32){0}, halves, 1 + (vi16){0});
}

static void sum(const ulna_weight_rows *rows, int weight_bytes, int64_t *out_sums) {
    enum {
        PART_BYTES = 1 << 20 // Its sum fits int32.
    };
    const vi32 flip = vi32_repeat(&rows->flip, 1);
    const int last_bytes = (int)(rows->row_bytes % VECTOR_BYTES);
    const int64_t whole_bytes = rows->row_bytes - last_bytes;
    const vi32 last_flip = vi32_load_first(&flip, last_bytes);
    for (int column = 0; column < rows->count; column++) {
        const char *row = rows->data + column * rows->stride_bytes;
        vi32 sums = sum_within_lanes(vi32_load_first(row + whole_bytes, last_bytes) ^ last_flip,
                                     weight_bytes);
        int64_t total = 0;
        int64_t at = 0;
        do {
            for (const int64_t end = ulna_min(at + PART_BYTES, whole_bytes); at < end;
                 at += VECTOR_BYTES) {
                sums += sum_within_lanes(vi32_load(row + at) ^ flip, weight_bytes);
            }
            COMBINE_LANES(sums, vi32_add)
            total += sums[0];
            sums = (vi32){0};
        } while (at < whole_bytes);
        out_sums[column] = total;
    }
}

ULNA_FILL(strips) {
    static const ulna_strip_kernels strips = {interleave, sum};
    kernels->strips = &strips;
}
