// Attention for a few queries, as in decoding. Each tile of keys and values comes from memory once,
// and serves every query of the group from the first-level cache.
#ifndef ULNA_KERNELS_GENERIC_ATTENTION_ROWS_H
#define ULNA_KERNELS_GENERIC_ATTENTION_ROWS_H

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/generic/attention_tiles.h"
#include "backends/cpu/kernels/generic/streams.h"

// The sums of a band of queries stay in registers, for DOTS keys or for SUM_VECTORS of a value.
enum {
    BAND = REGISTERS >= 32 ? 4 : 3,
    DOTS = 4,
    SUM_VECTORS = 4,
};

// Calls `function(rows, dtype, ...)` with both constant.
#define WITH_DTYPE(dtype, function, rows, ...)                                                     \
    ((dtype) == ULNA_FLOAT16 ? function(rows, ULNA_FLOAT16, __VA_ARGS__)                           \
                             : function(rows, ULNA_FLOAT32, __VA_ARGS__))
#define WITH_BAND(rows, dtype, function, ...)                                                      \
    ((rows) == 1                ? WITH_DTYPE(dtype, function, 1, __VA_ARGS__)                      \
     : (rows) == 2              ? WITH_DTYPE(dtype, function, 2, __VA_ARGS__)                      \
     : (rows) == 3 || BAND == 3 ? WITH_DTYPE(dtype, function, 3, __VA_ARGS__)                      \
                                : WITH_DTYPE(dtype, function, BAND, __VA_ARGS__))

// Looks through a row's keys from one end for one that the mask leaves; -1 if there is none.
static int64_t find_visible(const ulna_attention_block *block, const ulna_attention_row *row,
                            bool from_end) {
    const ulna_key_range keys = row->keys;
    float mask[TILE];
    // Most rows have one at the very end, so the first look is short.
    for (int64_t done = 0, count; done < keys.end - keys.first; done += count) {
        count = ulna_min(done ? TILE : LANES, keys.end - keys.first - done);
        const int64_t first = from_end ? keys.end - done - count : keys.first + done;
        load_mask(block, row, first, count, mask);
        vi32 is_visible = {0};
        for (int32_t i = 0; i < count; i += LANES) {
            is_visible |=
                ~(vf32_load(mask + i) <= ULNA_HIDING_MASK) & (LANE_NUMBERS < (int32_t)count - i);
        }
        if (any_lane(is_visible)) {
            int64_t i = from_end ? count - 1 : 0;
            while (mask[i] <= ULNA_HIDING_MASK) {
                i += from_end ? -1 : 1;
            }
            return first + i;
        }
    }
    return -1;
}

static void trim(const ulna_attention_block *block, ulna_attention_row *row) {
    const int64_t first = find_visible(block, row, false);
    row->sees_any = first >= 0;
    if (row->sees_any) {
        row->keys.first = first;
        row->keys.end = find_visible(block, row, true) + 1;
    }
}

// Keys and values that will soon be read. Memory gives them faster side by side than in turn, so
// each of a tile's two passes asks for half of the next tile of both: a token for every two that it
// reads.
typedef struct tokens_ahead {
    ulna_attention_operand keys;
    ulna_attention_operand values;
} tokens_ahead;

static const tokens_ahead NOTHING_AHEAD = {{0}, {0}};

// One pass of a band of queries over some keys or values, of float32 or float16.
typedef struct pass {
    ulna_attention_operand operand; // From its first token on.
    int64_t count;
    tokens_ahead ahead;
    float *scores;  // A tile for each query: written from the keys, or the weights for the values.
    float *vectors; // For each query, padded: itself, or the sum of its values.
} pass;

ULNA_INLINE ulna_attention_operand from_token(ulna_attention_operand operand, int64_t token) {
    operand.data += token * operand.token_stride_bytes;
    return operand;
}

// Asks for the elements from `column` to `end` of one token, as far as it has them.
ULNA_INLINE void prefetch_token(const ulna_attention_operand *operand, ulna_dtype dtype,
                                int64_t token, int64_t column, int64_t end) {
    const uintptr_t start = (uintptr_t)operand->data + token * operand->token_stride_bytes;
    for (; column < ulna_min(end, operand->size); column += ULNA_LINE_BYTES / lane_bytes(dtype)) {
        ulna_prefetch(start + column * lane_bytes(dtype));
    }
}

ULNA_INLINE void add_products(int rows, ulna_dtype dtype, const char *const *keys,
                              const float *queries, int64_t query_stride, vf32 (*sums)[DOTS],
                              int64_t column, int64_t count) {
    ULNA_UNROLL
    for (int i = 0; i < DOTS; i++) {
        const vf32 key = (vf32)load_lanes(dtype, keys[i] + column * lane_bytes(dtype), count);
        ULNA_UNROLL
        for (int row = 0; row < rows; row++) {
            sums[row][i] =
                vf32_fma(key, vf32_load(queries + row * query_stride + column), sums[row][i]);
        }
    }
}

#define ADD_EXCHANGED(a, b, distance)                                                              \
    (EXCHANGED_LOW(a, b, distance) + EXCHANGED_HIGH(a, b, distance))

// Writes a multiple of DOTS scores.
ULNA_INLINE void multiply_band(int rows, ulna_dtype dtype, const pass *job) {
    const int64_t size = job->operand.size;
    for (int64_t key = 0; key < job->count; key += DOTS) {
        const char *keys[DOTS];
        vf32 sums[BAND][DOTS] = {0};
        ULNA_UNROLL
        for (int i = 0; i < DOTS; i++) {
            keys[i] = from_token(job->operand, ulna_min(key + i, job->count - 1)).data;
            prefetch_token(i % 2 ? &job->ahead.values : &job->ahead.keys, dtype, (key + i) / 2, 0,
                           INT64_MAX);
        }
        EACH_VECTOR(size, add_products, rows, dtype, keys, job->vectors,
                    ulna_attention_padded(size), sums);
        ULNA_UNROLL
        for (int64_t row = 0; row < rows; row++) {
            const vf32 low = ADD_EXCHANGED(sums[row][0], sums[row][1], 1);
            const vf32 high = ADD_EXCHANGED(sums[row][2], sums[row][3], 1);
            vf32 dots = ADD_EXCHANGED(low, high, 2);
            COMBINE_AT(dots, vf32_add, 4)
            COMBINE_AT(dots, vf32_add, 8)
            memcpy(job->scores + row * TILE + key, &dots, DOTS * sizeof(float));
        }
    }
}

static __attribute__((noinline)) void multiply_keys(int rows, const pass *original) {
    const pass job = *original;
    WITH_BAND(rows, job.operand.dtype, multiply_band, &job);
}

ULNA_INLINE void add_vectors(int rows, ulna_dtype dtype, const pass *job, int64_t column,
                             int vectors, int64_t count) {
    vf32 sums[BAND][SUM_VECTORS] = {0};
    for (int64_t key = 0; key < job->count; key++) {
        const char *value = from_token(job->operand, key).data + column * lane_bytes(dtype);
        if (key % 2 == 0) {
            prefetch_token(&job->ahead.keys, dtype, key / 2, column, column + vectors * LANES);
            prefetch_token(&job->ahead.values, dtype, key / 2, column, column + vectors * LANES);
        }
        ULNA_UNROLL
        for (int64_t i = 0; i < vectors; i++) {
            const vf32 part = (vf32)load_lanes(dtype, value + i * LANES * lane_bytes(dtype), count);
            ULNA_UNROLL
            for (int64_t row = 0; row < rows; row++) {
                sums[row][i] =
                    vf32_fma(part, vf32_splat(job->scores[row * TILE + key]), sums[row][i]);
            }
        }
    }
    ULNA_UNROLL
    for (int row = 0; row < rows; row++) {
        float *target = job->vectors + row * ulna_attention_padded(job->operand.size) + column;
        ULNA_UNROLL
        for (int64_t i = 0; i < vectors; i++) {
            vf32_store(target + i * LANES, vf32_load(target + i * LANES) + sums[row][i]);
        }
    }
}

ULNA_INLINE void add_band(int rows, ulna_dtype dtype, const pass *job) {
    const int64_t size = job->operand.size;
    for (int64_t column = 0, width; column < size; column += width) {
        width = size - column >= SUM_VECTORS * LANES ? SUM_VECTORS * LANES : LANES;
        if (width > LANES) {
            add_vectors(rows, dtype, job, column, SUM_VECTORS, LANES);
        } else {
            add_vectors(rows, dtype, job, column, 1, size - column);
        }
    }
}

static __attribute__((noinline)) void add_values(int rows, const pass *original) {
    const pass job = *original;
    WITH_BAND(rows, job.operand.dtype, add_band, &job);
}

static void mask_scores(const ulna_attention_block *block, const ulna_attention_row *row,
                        int64_t first, int64_t count, float *scores) {
    float masks[TILE];
    load_mask(block, row, first, count, masks);
    for (int64_t i = 0; i < count; i += LANES) {
        const vf32 mask = vf32_load(masks + i);
        const vf32 hidden = row->sees_any ? vf32_splat(-INFINITY) : mask;
        vf32_store(scores + i,
                   vf32_select(mask <= ULNA_HIDING_MASK, hidden, vf32_load(scores + i) + mask));
    }
}

// Takes a tile's scores into the row's running softmax, and scales the sums so far to match.
// Returns whether any score is minus infinity.
static bool weigh_keys(ulna_attention_row *row, float *scores, int64_t count, float *out_weights,
                       int64_t value_size, float *sums) {
    vf32 largest = vf32_splat(row->largest);
    vi32 is_hidden = {0};
    for (int32_t i = 0; i < count; i += LANES) {
        const vi32 is_key = LANE_NUMBERS < (int32_t)count - i;
        const vf32 score = vf32_select(is_key, vf32_load(scores + i), vf32_splat(-INFINITY));
        vf32_store(scores + i, score);
        is_hidden |= is_key & (score == -INFINITY);
        largest = vf32_max(score, largest);
    }
    COMBINE_LANES(largest, vf32_max)
    vf32 total = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        const vf32 weight = vf32_exp_of_negative(vf32_load(scores + i) - largest);
        vf32_store(out_weights + i, weight);
        total += weight;
    }
    if (largest[0] != row->largest) {
        const vf32 decay = vf32_exp_of_negative(row->largest - largest);
        for (int64_t i = 0; i < value_size; i += LANES) {
            vf32_store(sums + i, vf32_load(sums + i) * decay);
        }
        row->total *= decay[0];
        row->largest = largest[0];
    }
    row->total += vf32_sum_lanes(total);
    return any_lane(is_hidden);
}

// The keys from `first` to `end`. What is to be prefetched has no size once a pass has done that.
typedef struct key_tile {
    int64_t first;
    int64_t end;
    ulna_attention_operand keys;
    ulna_attention_operand values;
    tokens_ahead ahead[2]; // For each pass.
} key_tile;

// The passes read float16 where it lies; only bfloat16 goes through `buffer`.
static ulna_attention_operand tile_of(const ulna_attention_operand *operand, int64_t first,
                                      int64_t count, float *buffer) {
    if (operand->dtype != ULNA_BFLOAT16) {
        return from_token(*operand, first);
    }
    const float_rows rows = load_tile(operand, first, count, buffer);
    return (ulna_attention_operand){rows.data, ULNA_FLOAT32, operand->size, rows.stride_bytes};
}

// Adds each run of values between hidden ones, for one query.
static void add_visible(const pass *all, const float *scores) {
    for (int64_t start = 0, end; start < all->count; start = end + 1) {
        for (end = start; end < all->count && scores[end] != -INFINITY;) {
            end++;
        }
        if (end > start) {
            add_values(1, &(pass){from_token(all->operand, start), end - start, NOTHING_AHEAD,
                                  all->scores + start, all->vectors});
        }
    }
}

// For up to BAND rows that see the same range of keys.
static void attend_tile(const ulna_attention_block *block, ulna_attention_row *rows, int row_count,
                        key_tile *tile, float *queries, float *scores, float *sums) {
    const int64_t first = ulna_max(rows->keys.first, tile->first);
    const int64_t count = ulna_min(rows->keys.end, tile->end) - first;
    if (count <= 0) {
        return;
    }
    // The lanes after the last score are computed with, so they must not be denormal.
    for (int64_t i = 0; i < row_count; i++) {
        vf32_store(scores + i * TILE + (count - 1) / LANES * LANES, (vf32){0});
    }
    multiply_keys(row_count, &(pass){from_token(tile->keys, first - tile->first), count,
                                     tile->ahead[0], scores, queries});
    const int64_t value_size = ulna_attention_padded(block->value.size);
    float *weights = scores + (ptrdiff_t)BAND * TILE;
    bool hides = false;
    for (int64_t i = 0; i < row_count; i++) {
        cap_scores(block->softcap, count, scores + i * TILE);
        if (rows[i].mask) {
            mask_scores(block, &rows[i], first, count, scores + i * TILE);
        }
        hides |= weigh_keys(&rows[i], scores + i * TILE, count, weights + i * TILE,
                            block->value.size, sums + i * value_size);
    }
    pass values = {from_token(tile->values, first - tile->first), count, tile->ahead[1], weights,
                   sums};
    if (!hides) {
        add_values(row_count, &values);
    }
    for (int64_t i = 0; hides && i < row_count; i++) {
        values.scores = weights + i * TILE;
        values.vectors = sums + i * value_size;
        add_visible(&values, scores + i * TILE);
    }
    memset(tile->ahead, 0, sizeof tile->ahead);
}

static int band_at(const ulna_attention_row *rows, int left) {
    int count = 1;
    while (count < ulna_min(left, BAND) && rows[count].keys.first == rows->keys.first &&
           rows[count].keys.end == rows->keys.end) {
        count++;
    }
    return count;
}

static tokens_ahead ahead_from(const ulna_attention_block *block, int64_t token) {
    return token < block->end_key
               ? (tokens_ahead){from_token(block->key, token), from_token(block->value, token)}
               : NOTHING_AHEAD;
}

static void attend_rows(const ulna_attention_block *block) {
    const int rows = block->row_count;
    const int64_t size = ulna_attention_padded(block->key.size);
    const int64_t value_size = ulna_attention_padded(block->value.size);
    float *scratch = block->scratch;
    float *queries = take_floats(&scratch, rows * size);
    float *sums = take_floats(&scratch, rows * value_size);
    float *scores = take_floats(&scratch, (int64_t)2 * BAND * TILE);
    float *keys = take_floats(&scratch, TILE * size);
    float *values = scratch;
    memset(sums, 0, (size_t)(rows * value_size) * sizeof *sums);
    for (int i = 0; i < rows; i++) {
        load_query(block, &block->rows[i], queries + i * size);
        block->rows[i].largest = -FLT_MAX;
        block->rows[i].total = 0;
    }
    const ulna_key_range range = keys_of_any(block->rows, rows);
    for (int64_t first = range.first; first < range.end; first += TILE) {
        const int64_t count = ulna_min(TILE, range.end - first);
        key_tile tile = {
            first,
            first + count,
            tile_of(&block->key, first, count, keys),
            tile_of(&block->value, first, count, values),
            {ahead_from(block, first + TILE), ahead_from(block, first + TILE * 3 / 2)}};
        for (int i = 0, band; i < rows; i += band) {
            band = band_at(&block->rows[i], rows - i);
            attend_tile(block, &block->rows[i], band, &tile, queries + i * size, scores,
                        sums + i * value_size);
        }
    }
    for (int i = 0; i < rows; i++) {
        const ulna_attention_row *row = &block->rows[i];
        store_floats(block->output_dtype, sums + i * value_size,
                     row->total == 0 ? 0 : 1 / row->total, block->value.size, row->output);
    }
}

#endif
