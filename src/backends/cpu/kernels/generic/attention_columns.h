// Attention for many queries, as in a prompt or an encoder. Queries, scores and sums are held
// transposed, with a query in each lane. Both products then broadcast single elements of the keys
// and values, which need no packing, and the softmax never has to sum across lanes.
#ifndef ULNA_KERNELS_GENERIC_ATTENTION_COLUMNS_H
#define ULNA_KERNELS_GENERIC_ATTENTION_COLUMNS_H

#include "backends/cpu/kernels/generic/attention_tiles.h"

// A product keeps up to TALL by VECTORS sums in registers.
enum {
    VECTORS = REGISTERS >= 32 ? 4 : 2,
    WIDTH = VECTORS * LANES,
    TALL = 6,
    SHORT = 4,
    PANELS = ULNA_ATTENTION_ROWS / WIDTH,
};

// Calls `function(vectors, ...)` with a constant count.
#define WITH_VECTORS(vectors, function, ...)                                                       \
    ((vectors) == 1                   ? function(1, __VA_ARGS__)                                   \
     : (vectors) == 2 || VECTORS == 2 ? function(2, __VA_ARGS__)                                   \
     : (vectors) == 3                 ? function(VECTORS - 1, __VA_ARGS__)                         \
                                      : function(VECTORS, __VA_ARGS__))

// Up to WIDTH queries. Its matrices have a column for each, and rows of WIDTH floats.
typedef struct panel {
    vf32 largest[VECTORS];
    vf32 totals[VECTORS];
    const ulna_attention_row *rows;
    int row_count;
    int vectors;
    ulna_key_range any; // The keys that any of the queries sees, and that all do.
    ulna_key_range all;
    float *queries;
    float *sums;
} panel;

#define EXCHANGE_AT(square, distance)                                                              \
    ULNA_UNROLL                                                                                    \
    for (int i = 0; i < LANES; i++) {                                                              \
        if ((distance) < LANES && !(i & (distance))) {                                             \
            const vf32 a = (square)[i];                                                            \
            const vf32 b = (square)[(i + (distance)) % LANES];                                     \
            (square)[i] = EXCHANGED_LOW(a, b, distance);                                           \
            (square)[(i + (distance)) % LANES] = EXCHANGED_HIGH(a, b, distance);                   \
        }                                                                                          \
    }

// Both sizes are rounded up to whole vectors. Strides count floats.
static void transpose(const float *source, int64_t source_stride, int64_t rows, int64_t columns,
                      float *target, int64_t target_stride) {
    for (int64_t row = 0; row < rows; row += LANES) {
        for (int64_t column = 0; column < columns; column += LANES) {
            vf32 square[LANES];
            ULNA_UNROLL
            for (int i = 0; i < LANES; i++) {
                square[i] = vf32_load(source + (row + i) * source_stride + column);
            }
            EXCHANGE_AT(square, 1)
            EXCHANGE_AT(square, 2)
            EXCHANGE_AT(square, 4)
            EXCHANGE_AT(square, 8)
            ULNA_UNROLL
            for (int i = 0; i < LANES; i++) {
                vf32_store(target + (column + i) * target_stride + row, square[i]);
            }
        }
    }
}

// target = target * decays + left * right, or just the product if `decays` is NULL.
typedef struct product {
    const char *left; // [rows, depth], of floats at any strides.
    int64_t row_stride_bytes;
    int64_t depth_stride_bytes;
    int64_t rows;
    int64_t depth;
    const float *right;
    const vf32 *decays;
    float *target;
} product;

// In a short tile, rows past the last repeat it. A tall one is always full.
ULNA_INLINE int64_t tile_row(int height, const product *job, int64_t first, int i) {
    return height == TALL ? i : ulna_min(i, job->rows - 1 - first);
}

ULNA_INLINE void multiply_rows(int vectors, int height, const product *job, int64_t first) {
    const char *lefts[TALL];
    vf32 sums[TALL][VECTORS];
    const char *left = job->left + first * job->row_stride_bytes;
    float *target = job->target + first * WIDTH;
    __asm__("" : "+r"(left), "+r"(target)); // GCC would keep a pointer for each row on the stack.
    ULNA_UNROLL
    for (int i = 0; i < height; i++) {
        const int64_t row = tile_row(height, job, first, i);
        lefts[i] = left + row * job->row_stride_bytes;
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            sums[i][v] = job->decays ? vf32_load(target + row * WIDTH + v * LANES) * job->decays[v]
                                     : (vf32){0};
        }
    }
    const int64_t stride_bytes = job->depth_stride_bytes;
    const float *end = job->right + job->depth * WIDTH;
    int64_t offset_bytes = 0;
    for (const float *right = job->right; right < end; right += WIDTH) {
        vf32 factors[VECTORS];
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            factors[v] = vf32_load(right + v * LANES);
            vf32_keep(&factors[v]);
        }
        ULNA_UNROLL
        for (int i = 0; i < height; i++) {
            float element;
            memcpy(&element, lefts[i] + offset_bytes, sizeof element);
            ULNA_UNROLL
            for (int v = 0; v < vectors; v++) {
                sums[i][v] = vf32_fma(factors[v], vf32_splat(element), sums[i][v]);
            }
        }
        offset_bytes += stride_bytes;
    }
    ULNA_UNROLL
    for (int i = 0; i < height; i++) {
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            vf32_store(target + tile_row(height, job, first, i) * WIDTH + v * LANES, sums[i][v]);
        }
    }
}

ULNA_INLINE void multiply_vectors(int vectors, const product *job) {
    for (int64_t row = 0; row < job->rows;) {
        const int64_t left = job->rows - row;
        if (left < TALL || (left > TALL && left <= 2 * SHORT)) {
            multiply_rows(vectors, SHORT, job, row);
            row += SHORT;
        } else {
            multiply_rows(vectors, TALL, job, row);
            row += TALL;
        }
    }
}

static void multiply(int vectors, const product *original) {
    const product job = *original;
    WITH_VECTORS(vectors, multiply_vectors, &job);
}

// The scratch memory that the panels share.
typedef struct workspace {
    float *scores;
    float *masks;
    float *staging; // A row for each query, on its way to or from a transposed matrix.
} workspace;

ULNA_INLINE void mask_vector(float *scores, vf32 mask) {
    vf32_store(scores, vf32_select(mask <= ULNA_HIDING_MASK, mask, vf32_load(scores) + mask));
}

// A table of biases is large, and each query reads a short run of it.
static void prefetch_masks(const ulna_attention_block *block, const panel *self, int64_t first,
                           int64_t count) {
    for (int i = 0; i < self->row_count && self->rows[i].mask; i++) {
        const char *mask = self->rows[i].mask + first * block->mask_stride_bytes;
        for (int64_t at = 0; at < count * block->mask_stride_bytes; at += 64) {
            __builtin_prefetch(mask + at);
        }
    }
}

// Most tiles of most masks are all zeros, and a padding mask is the same for every query.
static void mask_panel(const ulna_attention_block *block, const panel *self, int64_t first,
                       int64_t count, const workspace *work) {
    int distinct = 1;
    for (int i = 1; i < self->row_count; i++) {
        distinct = self->rows[i].mask == self->rows[0].mask ? distinct : self->row_count;
    }
    vi32 is_set = {0};
    for (int i = 0; i < distinct; i++) {
        float *mask = work->staging + (int64_t)i * TILE;
        load_mask(block, &self->rows[i], first, count, mask);
        for (int32_t key = 0; key < count; key += LANES) {
            is_set |= (vf32_load(mask + key) != 0) & (LANE_NUMBERS < (int32_t)count - key);
        }
    }
    if (!any_lane(is_set)) {
        return;
    }
    if (distinct > 1) {
        memset(work->staging + (int64_t)distinct * TILE, 0,
               (size_t)(self->vectors * LANES - distinct) * TILE * sizeof(float));
        transpose(work->staging, TILE, distinct, count, work->masks, WIDTH);
    }
    for (int64_t key = 0; key < count; key++) {
        for (int64_t i = key * WIDTH; i < key * WIDTH + self->vectors * LANES; i += LANES) {
            mask_vector(work->scores + i,
                        distinct > 1 ? vf32_load(work->masks + i) : vf32_splat(work->staging[key]));
        }
    }
}

// Hides from each query the keys outside its range.
static void bound_scores(const panel *self, int64_t first, int64_t count, float *scores) {
    int32_t firsts[WIDTH] = {0};
    int32_t ends[WIDTH] = {0};
    for (int i = 0; i < self->row_count; i++) {
        firsts[i] = (int32_t)ulna_clip(self->rows[i].keys.first - first, 0, count);
        ends[i] = (int32_t)ulna_clip(self->rows[i].keys.end - first, 0, count);
    }
    for (int lane = 0; lane < self->row_count; lane += LANES) {
        const vi32 low = vi32_load(firsts + lane);
        const vi32 high = vi32_load(ends + lane);
        for (int32_t key = 0; key < count; key++) {
            float *score = scores + (int64_t)key * WIDTH + lane;
            vf32_store(score, vf32_select((low <= key) & (high > key), vf32_load(score),
                                          vf32_splat(-INFINITY)));
        }
    }
}

// Turns scores into weights, and gives the factors by which the sums so far shrink.
ULNA_INLINE void weigh_panel(int vectors, panel *self, int64_t count, float *scores,
                             vf32 *out_decays) {
    vf32 largest[VECTORS];
    vf32 totals[VECTORS] = {0};
    memcpy(largest, self->largest, sizeof largest);
    for (int64_t key = 0; key < count; key++) {
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            largest[v] = vf32_max(vf32_load(scores + key * WIDTH + v * LANES), largest[v]);
        }
    }
    for (int64_t key = 0; key < count; key++) {
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            float *score = scores + key * WIDTH + v * LANES;
            const vf32 weight = vf32_exp_of_negative(vf32_load(score) - largest[v]);
            vf32_store(score, weight);
            totals[v] += weight;
        }
    }
    ULNA_UNROLL
    for (int v = 0; v < vectors; v++) {
        out_decays[v] = vf32_exp_of_negative(self->largest[v] - largest[v]);
        self->totals[v] = vf32_fma(self->totals[v], out_decays[v], totals[v]);
        self->largest[v] = largest[v];
    }
}

// `keys` and `values` hold the tile that starts at key `origin`.
static void attend_panel(const ulna_attention_block *block, panel *self, int64_t origin,
                         float_rows keys, float_rows values, const workspace *work) {
    const int64_t first = ulna_max(self->any.first, origin);
    const int64_t count = ulna_min(self->any.end, origin + TILE) - first;
    if (count <= 0) {
        return;
    }
    prefetch_masks(block, self, first, count);
    multiply(self->vectors,
             &(product){keys.data + (first - origin) * keys.stride_bytes, keys.stride_bytes, 4,
                        count, block->key.size, self->queries, NULL, work->scores});
    for (int64_t key = 0; block->softcap > 0 && key < count; key++) {
        cap_scores(block->softcap, self->row_count, work->scores + key * WIDTH);
    }
    if (self->rows[0].mask) {
        mask_panel(block, self, first, count, work);
    }
    if (first < self->all.first || first + count > self->all.end) {
        bound_scores(self, first, count, work->scores);
    }
    vf32 decays[VECTORS];
    WITH_VECTORS(self->vectors, weigh_panel, self, count, work->scores, decays);
    multiply(self->vectors, &(product){values.data + (first - origin) * values.stride_bytes, 4,
                                       values.stride_bytes, block->value.size, count, work->scores,
                                       decays, self->sums});
}

static void start_panel(const ulna_attention_block *block, panel *self, float *staging) {
    const int64_t size = ulna_attention_padded(block->key.size);
    self->vectors = (int)ulna_divide_up(self->row_count, LANES);
    self->any = keys_of_any(self->rows, self->row_count);
    self->all = self->any;
    for (int i = 0; i < self->row_count; i++) {
        self->all.first = ulna_max(self->all.first, self->rows[i].keys.first);
        self->all.end = ulna_min(self->all.end, self->rows[i].keys.end);
        load_query(block, &self->rows[i], staging + i * size);
    }
    memset(staging + self->row_count * size, 0,
           (size_t)((self->vectors * LANES - self->row_count) * size) * sizeof(float));
    transpose(staging, size, self->row_count, block->key.size, self->queries, WIDTH);
    for (int v = 0; v < self->vectors; v++) {
        for (int64_t row = 0; row < ulna_attention_padded(block->value.size); row++) {
            vf32_store(self->sums + row * WIDTH + v * LANES, (vf32){0});
        }
    }
    for (int v = 0; v < VECTORS; v++) {
        self->largest[v] = vf32_splat(-FLT_MAX);
        self->totals[v] = (vf32){0};
    }
}

// Returns a bit for each row whose output is not finite.
static uint64_t finish_panel(const ulna_attention_block *block, const panel *self, float *staging) {
    const int64_t size = ulna_attention_padded(block->value.size);
    float factors[WIDTH];
    int32_t are_spoiled[WIDTH];
    for (int v = 0; v < self->vectors; v++) {
        vi32 is_spoiled = {0};
        for (int64_t i = 0; i < block->value.size; i++) {
            is_spoiled |= ~(vf32_abs(vf32_load(self->sums + i * WIDTH + v * LANES)) < INFINITY);
        }
        vi32_store(are_spoiled + v * LANES, is_spoiled);
        vf32_store(factors + v * LANES,
                   vf32_select(self->totals[v] == 0, (vf32){0}, 1 / self->totals[v]));
    }
    transpose(self->sums, WIDTH, block->value.size, self->row_count, staging, size);
    uint64_t spoiled = 0;
    for (int i = 0; i < self->row_count; i++) {
        store_floats(block->output_dtype, staging + i * size, factors[i], block->value.size,
                     self->rows[i].output);
        spoiled |= (uint64_t)(are_spoiled[i] != 0) << i;
    }
    return spoiled;
}

static uint64_t attend_columns(const ulna_attention_block *block) {
    const int64_t size = ulna_attention_padded(block->key.size);
    const int64_t value_size = ulna_attention_padded(block->value.size);
    float *scratch = block->scratch;
    float *keys = take_floats(&scratch, TILE * size);
    float *values = take_floats(&scratch, TILE * value_size);
    workspace work;
    work.scores = take_floats(&scratch, (int64_t)TILE * WIDTH);
    work.masks = take_floats(&scratch, (int64_t)TILE * WIDTH);
    work.staging = take_floats(&scratch, ulna_max(TILE, ulna_max(size, value_size)) * WIDTH);

    panel panels[PANELS];
    const int panel_count = (int)ulna_divide_up(block->row_count, WIDTH);
    for (int i = 0; i < panel_count; i++) {
        panels[i].rows = block->rows + (ptrdiff_t)i * WIDTH;
        panels[i].row_count = (int)ulna_min(WIDTH, block->row_count - i * WIDTH);
        panels[i].queries = take_floats(&scratch, size * WIDTH);
        panels[i].sums = take_floats(&scratch, value_size * WIDTH);
        start_panel(block, &panels[i], work.staging);
    }
    const ulna_key_range range = keys_of_any(block->rows, block->row_count);
    for (int64_t first = range.first; first < range.end; first += TILE) {
        const int64_t count = ulna_min(TILE, range.end - first);
        const float_rows key_tile = load_tile(&block->key, first, count, keys);
        const float_rows value_tile = load_tile(&block->value, first, count, values);
        for (int i = 0; i < panel_count; i++) {
            attend_panel(block, &panels[i], first, key_tile, value_tile, &work);
        }
    }
    uint64_t spoiled = 0;
    for (int i = 0; i < panel_count; i++) {
        spoiled |= finish_panel(block, &panels[i], work.staging) << i * WIDTH;
    }
    return spoiled;
}

#endif
