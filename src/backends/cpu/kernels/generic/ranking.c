// The largest elements of a row, and of columns that lie side by side.
#include "backends/cpu/kernels/ranking.h"

#include "backends/cpu/kernels/generic/vector64.h"

// ulna_rank_key, before the flip.
ULNA_INLINE vi32 keys_of_floats(int bytes, vi32 bits) {
    if (bytes == 8) {
        const vi64 size = (vi64)bits & INT64_MAX;
        const vi64 is_nan = size > INT64_C(0x7FF) << 52;
        const vi64 is_negative = ((vi64)bits < 0) & ~is_nan;
        return (vi32)(((size ^ is_negative) - is_negative) | (is_nan & INT64_MAX));
    }
    const vi32 size = bits & INT32_MAX;
    const vi32 is_nan = size > 0x7F800000;
    const vi32 is_negative = (bits >> 31) & ~is_nan;
    return ((size ^ is_negative) - is_negative) | (is_nan & INT32_MAX);
}

ULNA_INLINE vi32 load_keys(int bytes, const ulna_ranked_row *row, vi32 flip, int64_t index) {
    const vi32 bits = vi32_load(row->values + index * bytes);
    return (row->is_float ? keys_of_floats(bytes, bits) : bits) ^ flip;
}

ULNA_INLINE vi32 is_above(int bytes, vi32 a, vi32 b) {
    return bytes == 8 ? (vi32)((vi64)a > (vi64)b) : a > b;
}

ULNA_INLINE vi32 larger(int bytes, vi32 a, vi32 b) {
#ifdef HAS_INT64_MAX
    if (bytes == 8) {
        return vi64_max(a, b);
    }
#endif
    const vi32 wins = is_above(bytes, a, b);
    return (a & wins) | (b & ~wins);
}

// The row has at least two vectors, and the last two may overlap those before.
ULNA_INLINE int64_t largest_of_vectors(int bytes, const ulna_ranked_row *original) {
    const ulna_ranked_row row = *original;
    const int width = VECTOR_BYTES / bytes;
    const vi32 flip = vi32_repeat(&row.flip, bytes);
    vi32 even = load_keys(bytes, &row, flip, row.count - 2 * width);
    vi32 odd = load_keys(bytes, &row, flip, row.count - width);
    for (int64_t i = 0; i + 2 * width < row.count; i += 2 * width) {
        even = larger(bytes, even, load_keys(bytes, &row, flip, i));
        odd = larger(bytes, odd, load_keys(bytes, &row, flip, i + width));
    }
    vi32 all = larger(bytes, even, odd);
#define LARGER(a, b) larger(bytes, a, b)
    COMBINE_AT(all, LARGER, 8)
    COMBINE_AT(all, LARGER, 4)
    COMBINE_AT(all, LARGER, 2)
    return bytes == 8 ? ((vi64)all)[0] : ulna_max(all[0], all[1]);
}

static int64_t largest_key(const ulna_ranked_row *row) {
    if (row->count * row->bytes >= 2 * VECTOR_BYTES) {
        return row->bytes == 8 ? largest_of_vectors(8, row) : largest_of_vectors(4, row);
    }
    int64_t largest = INT64_MIN;
    for (int64_t i = 0; i < row->count; i++) {
        largest = ulna_max(largest, ulna_rank_key(row, i));
    }
    return largest;
}

ULNA_INLINE int64_t find_in_vectors(int bytes, const ulna_ranked_row *original, int64_t start,
                                    int64_t key) {
    const ulna_ranked_row row = *original;
    const int width = VECTOR_BYTES / bytes;
    const vi32 flip = vi32_repeat(&row.flip, bytes);
    const vi32 wanted = vi32_repeat(&key, bytes);
    for (; start + width <= row.count; start += width) {
        const vi32 hits = ~is_above(bytes, wanted, load_keys(bytes, &row, flip, start));
        if (vi32_any(hits)) {
            vi32 first = (LANE_NUMBERS & hits) | (LANES & ~hits);
#define SMALLER(a, b) (-larger(4, -(a), -(b)))
            COMBINE_LANES(first, SMALLER)
            return start + first[0] / (bytes / 4);
        }
    }
    while (start < row.count && ulna_rank_key(&row, start) < key) {
        start++;
    }
    return start;
}

static int64_t find_key(const ulna_ranked_row *row, int64_t start, int64_t key) {
    return row->bytes == 8 ? find_in_vectors(8, row, start, key)
                           : find_in_vectors(4, row, start, key);
}

ULNA_INLINE void find_group_keys(int bytes, const ulna_ranked_row *original, int64_t groups,
                                 ulna_ranked_item *out_largest) {
    const ulna_ranked_row row = *original;
    const int width = VECTOR_BYTES / bytes;
    const vi32 flip = vi32_repeat(&row.flip, bytes);
    for (int64_t first = 0; first < groups; first += width) {
        vi32 best = load_keys(bytes, &row, flip, first);
        for (int64_t i = first + groups; i + width <= row.count; i += groups) {
            best = larger(bytes, best, load_keys(bytes, &row, flip, i));
        }
        for (int i = 0; i < width; i++) {
            out_largest[first + i] = (ulna_ranked_item){bytes == 8 ? ((vi64)best)[i] : best[i], 0};
        }
    }
}

static void group_keys(const ulna_ranked_row *row, int64_t groups, ulna_ranked_item *out_largest) {
    if (row->bytes == 8) {
        find_group_keys(8, row, groups, out_largest);
    } else {
        find_group_keys(4, row, groups, out_largest);
    }
}

// Which elements are wanted is hard to predict, so each is written, and kept only if it is.
ULNA_INLINE int64_t collect_from_vectors(int bytes, const ulna_ranked_row *original, int64_t key,
                                         ulna_ranked_item *out_found) {
    const ulna_ranked_row row = *original;
    const int width = VECTOR_BYTES / bytes;
    const vi32 flip = vi32_repeat(&row.flip, bytes);
    const vi32 wanted = vi32_repeat(&key, bytes);
    int64_t found = 0;
    int64_t start = 0;
    for (; start + width <= row.count; start += width) {
        const vi32 hits = ~is_above(bytes, wanted, load_keys(bytes, &row, flip, start));
        if (vi32_any(hits)) {
            int32_t lanes[LANES];
            vi32_store(lanes, hits);
            ULNA_UNROLL
            for (int i = 0; i < width; i++) {
                out_found[found].position = start + i;
                found -= lanes[i * bytes / 4];
            }
        }
    }
    for (; start < row.count; start++) {
        out_found[found].position = start;
        found += ulna_rank_key(&row, start) >= key;
    }
    for (int64_t i = 0; i < found; i++) {
        out_found[i].key = ulna_rank_key(&row, out_found[i].position);
    }
    return found;
}

static int64_t collect(const ulna_ranked_row *row, int64_t key, ulna_ranked_item *out_found) {
    return row->bytes == 8 ? collect_from_vectors(8, row, key, out_found)
                           : collect_from_vectors(4, row, key, out_found);
}

// An item's place is the number of those that come before it.
static void sort_few(const ulna_ranked_item *items, int count, ulna_ranked_item *out_sorted) {
    for (int first = 0; first < count; first += LANES_64) {
        int64_t lanes[LANES_64];
        for (int i = 0; i < LANES_64; i++) {
            lanes[i] = items[ulna_min(first + i, count - 1)].key;
        }
        const vi64 keys = vi64_load(lanes);
        const vi64 own = (vi64)((vu64)LANE_NUMBERS >> 33) + first;
        vi64 places = {0};
        for (int i = 0; i < count; i++) {
            places -= (keys < items[i].key) | ((keys == items[i].key) & (own > i));
        }
        vi32_store(lanes, (vi32)places);
        for (int i = 0; i < LANES_64 && first + i < count; i++) {
            out_sorted[lanes[i]] = items[first + i];
        }
    }
}

// With its position below it, each key is like no other, and the next is the largest below the
// last.
static void pick_first(const ulna_ranked_row *original, int64_t count,
                       ulna_ranked_item *out_first) {
    const ulna_ranked_row row = *original;
    const vi32 flip = vi32_repeat(&row.flip, 4);
    vi64 keys[ULNA_MAX_SHORT_ROW / LANES_64];
    int vectors = 0;
    for (int64_t i = 0; i < row.count; i += LANES, vectors += 2) {
        // Lanes beyond the row have the least key, and later positions than any in it.
        const vi32 bits = (vi32)vf32_load_some(row.values + i * 4, row.count - i);
        const vi32 positions = LANE_NUMBERS + (int32_t)i;
        const vi32 is_inside = positions < (int32_t)row.count;
        const vi32 own = (row.is_float ? keys_of_floats(4, bits) : bits) ^ flip;
        vi64_store_joined(keys + vectors, INT32_MAX - positions,
                          (own & is_inside) | (INT32_MIN & ~is_inside));
    }
    // Differences from the last wrap, so that those of the keys below it are the largest.
    vu64 last = {0};
    for (int64_t k = 0; k < count; k++) {
        vi32 nearest = (vi32)((vu64)keys[0] - last);
        for (int v = 0; v < vectors; v += 2) {
            nearest =
                larger(8, nearest,
                       larger(8, (vi32)((vu64)keys[v] - last), (vi32)((vu64)keys[v + 1] - last)));
        }
#define LARGER_LONG(a, b) larger(8, a, b)
        COMBINE_AT(nearest, LARGER_LONG, 8)
        COMBINE_AT(nearest, LARGER_LONG, 4)
        COMBINE_AT(nearest, LARGER_LONG, 2)
        const vu64 key = (vu64)nearest + last;
        out_first[k].position = INT32_MAX - (int32_t)(key[0] & INT32_MAX);
        last = key ^ (uint64_t)INT64_MIN;
    }
}

// Signed integers in the order of the values.
ULNA_INLINE vi32 argmax_keys(const ulna_argmax *argmax, int bytes, int row, int offset) {
    const vi32 bits = vi32_load(argmax->values + row * ULNA_ARGMAX_COLUMNS * bytes + offset);
    return (bytes == 4 && argmax->is_float ? keys_of_floats(4, bits) : bits) ^
           (int32_t)argmax->flip;
}

ULNA_INLINE void run_argmax(const ulna_argmax *argmax, int bytes, char *positions) {
    const int stride = argmax->last_on_ties ? -1 : 1;
    const uint32_t ones = bytes == 1 ? 0x01010101 : 1;
    for (int offset = 0; offset < argmax->columns * bytes; offset += LANES * 4) {
        int row = argmax->last_on_ties ? argmax->rows - 1 : 0;
        vi32 best = argmax_keys(argmax, bytes, row, offset);
        vi32 position = vi32_splat((int32_t)(row * ones));
        for (int left = argmax->rows - 1; left > 0; left--) {
            row += stride;
            const vi32 keys = argmax_keys(argmax, bytes, row, offset);
            const vi32 wins = bytes == 1 ? (vi32)((vi8)keys > (vi8)best) : keys > best;
            best =
                bytes == 1 ? (vi32)vi8_max((vi8)keys, (vi8)best) : (keys & wins) | (best & ~wins);
            position = (wins & (int32_t)(row * ones)) | (position & ~wins);
        }
        vi32_store(positions + offset, position);
    }
}

static void best_word(const ulna_argmax *argmax, void *out_positions) {
    run_argmax(argmax, 4, out_positions);
}

static void best_byte(const ulna_argmax *argmax, void *out_positions) {
    run_argmax(argmax, 1, out_positions);
}

ULNA_FILL(ranking) {
    static const ulna_ranking_kernels ranking = {largest_key, find_key,   group_keys, collect,
                                                 sort_few,    pick_first, best_word,  best_byte};
    kernels->ranking = &ranking;
}
