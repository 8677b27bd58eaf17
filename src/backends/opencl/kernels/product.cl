// What the three matrix kernels share: finding the input's elements, so that a convolution needs no
// buffer of patches; adding up the slices of a split depth; and storing.
//
// A tile is GROUP_ROWS by GROUP_COLUMNS workers, each with ITEM_ROWS by ITEM_COLUMNS sums. A group
// has SLICES such sets of workers, which share out the depth. SPATIAL_AXES is 0 for a plain matrix,
// else 2 or 3. The input is read in packets of INPUT_WIDTH along the depth.
#include "sums.cl"

#define TILE_ROWS (GROUP_ROWS * ITEM_ROWS)
#define TILE_COLUMNS (GROUP_COLUMNS * ITEM_COLUMNS)

typedef PACKET(INPUT, INPUT_WIDTH) input_packet;

typedef struct tile {
    uint row;
    uint column;
    uint matrix;
    uint input_offset;
    uint weights_offset;
} tile;

INLINE tile find_tile(const ulna_gpu_product *p) {
    tile t;
    t.matrix = get_group_id(0);
    t.column = peel(&t.matrix, p->column_tiles) * TILE_COLUMNS;
    t.row = peel(&t.matrix, p->row_tiles) * TILE_ROWS;
    const int2 offsets = BATCHED ? walk(&p->matrices, t.matrix) : (int2)(0);
    t.input_offset = offsets.x;
    t.weights_offset = offsets.y;
    return t;
}

// An element's position is the sum of two of these: one for its row and one for its depth.
typedef struct position {
    uint offset;
    int z;
    int y;
    int x;
} position;

INLINE int window_start(const ulna_gpu_window_axis *axis, int output) {
    return TRANSPOSED ? output + axis->pad_before
                      : output * (int)axis->stride.value - axis->pad_before;
}

INLINE uint pixel_offset(const ulna_gpu_product *p, uint batch, int z, int y, int x) {
    const ulna_gpu_window *w = &p->window;
    const uint plane = SPATIAL_AXES == 3 ? batch * w->z.input + z : batch;
    return ((plane * w->y.input + y) * w->x.input + x) * p->row_stride;
}

// Rows past the end repeat the last, and are never stored.
INLINE position row_position(const ulna_gpu_product *p, const tile *t, uint row_in_tile) {
    uint row = min(t->row + row_in_tile, p->rows - 1);
    position at = {t->input_offset, 0, 0, 0};
    if (SPATIAL_AXES == 0) {
        at.offset += row * p->row_stride;
        return at;
    }
    const ulna_gpu_window *w = &p->window;
    at.x = window_start(&w->x, peel(&row, w->x.output));
    at.y = window_start(&w->y, peel(&row, w->y.output));
    at.z = SPATIAL_AXES == 3 ? window_start(&w->z, peel(&row, w->z.output)) : 0;
    at.offset +=
        TRANSPOSED ? pixel_offset(p, row, 0, 0, 0) : pixel_offset(p, row, at.z, at.y, at.x);
    return at;
}

// Past the end of the depth, `x` is outside every input.
INLINE position depth_position(const ulna_gpu_product *p, uint depth) {
    const bool is_past = depth >= p->depth;
    position at = {depth * p->depth_stride, 0, 0, 0};
    if (SPATIAL_AXES > 0) {
        const ulna_gpu_window *w = &p->window;
        const int direction = TRANSPOSED ? -1 : 1;
        at.offset = peel(&depth, p->inputs);
        at.x = direction * (int)peel(&depth, w->x.taps) * w->x.dilation;
        at.y =
            direction * (int)(SPATIAL_AXES == 3 ? peel(&depth, w->y.taps) : depth) * w->y.dilation;
        at.z = direction * (int)(SPATIAL_AXES == 3 ? depth : 0) * w->z.dilation;
        at.offset += TRANSPOSED ? 0 : pixel_offset(p, 0, at.z, at.y, at.x);
    }
    at.x = is_past ? INT_MIN / 2 : at.x;
    return at;
}

// A transposed convolution has inputs only at multiples of the stride.
INLINE bool is_on_axis(const ulna_gpu_window_axis *axis, uint *coordinate) {
    const bool is_whole =
        !TRANSPOSED || (((int)*coordinate >= 0) & (peel(coordinate, axis->stride) == 0));
    return is_whole & (*coordinate < (uint)axis->input);
}

// Whether the element exists; if not, its index is 0.
INLINE bool locate(const ulna_gpu_product *p, position row, position depth, uint *out_index) {
    uint index = row.offset + depth.offset;
    bool is_inside = depth.x == 0;
    if (SPATIAL_AXES > 0) {
        uint x = row.x + depth.x;
        uint y = row.y + depth.y;
        uint z = row.z + depth.z;
        is_inside = is_on_axis(&p->window.x, &x) & is_on_axis(&p->window.y, &y) &
                    (SPATIAL_AXES < 3 || is_on_axis(&p->window.z, &z));
        index += TRANSPOSED ? pixel_offset(p, 0, z, y, x) : 0;
    }
    *out_index = is_inside ? index : 0;
    return is_inside;
}

// Likewise, the weights past either end repeat others: there the input is 0 or nothing is stored.
INLINE uint weights_index(const ulna_gpu_product *p, const tile *t, uint depth, uint column_in_tile,
                          uint count) {
    return t->weights_offset + min(depth, p->depth - 1) * p->padded_columns +
           min(t->column + column_in_tile, p->padded_columns - count);
}

// Leaves the totals with slice 0. The last barrier's readers must be done with `partials`, which
// has room for the sums of every other slice.
INLINE void add_slices(local sum *partials, sum *sums, int count) {
    const uint items = GROUP / SLICES;
    const uint slice = get_local_id(0) / items;
    local sum *mine = partials + get_local_id(0) % items;
    if (slice > 0) {
        ULNA_UNROLL
        for (int i = 0; i < count; i++) {
            mine[((slice - 1) * count + i) * items] = sums[i];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 0; other < (slice == 0 ? SLICES - 1 : 0); other++) {
        ULNA_UNROLL
        for (int i = 0; i < count; i++) {
            sums[i] = multiply_add(1, mine[(other * count + i) * items], sums[i]);
        }
    }
}

#define PARTIAL_SUMS (SLICES > 1 ? (SLICES - 1) * TILE_ROWS * TILE_COLUMNS : 1)
#define MAX_STORED_ROWS 4

// Stores `row_count` rows, `row_step` apart, of `count` neighbouring sums. In `sums` they are
// `sum_stride` apart.
INLINE void store_rows(const ulna_gpu_product *p, const chain *c, const tile *t, uint row_in_tile,
                       uint row_step, int row_count, uint column_in_tile, int count,
                       const sum *sums, int sum_stride) {
    const uint row = t->row + row_in_tile;
    ULNA_UNROLL
    for (int lane = 0; lane < count; lane += WIDTH) {
        const uint column = t->column + column_in_tile + lane;
        if (column >= p->columns) {
            break;
        }
        const uint start = t->matrix * p->output_matrix_stride + column;
        const uint channel = t->matrix * p->channel_matrix_stride + column;
        operands x[MAX_STORED_ROWS];
        ULNA_UNROLL
        for (int i = 0; i < row_count; i++) {
            const uint index = start + min(row + i * row_step, p->rows - 1) * p->output_row_stride;
            fetch_operands(c, index, channel, &x[i]);
        }
        ULNA_UNROLL
        for (int i = 0; i < row_count; i++) {
            if (row + i * row_step < p->rows) {
                finish_with(c, &x[i], start + (row + i * row_step) * p->output_row_stride,
                            sums + i * sum_stride + lane);
            }
        }
    }
}
