// The GEMM microkernels, and the descriptor by which the loop nests know each.
//
// Weights are packed in strips, each one vector of output columns wide. A strip is a run of
// k-groups, and a k-group holds `kr` weights of each column: as many as one instruction multiplies.
// Since a tile may take any number of neighbouring strips, the packing does not depend on any
// shape.
#ifndef ULNA_KERNELS_GEMM_H
#define ULNA_KERNELS_GEMM_H

#include "backends/cpu/kernels/convert.h"
#include "backends/cpu/kernels/prefetch.h"
#include "backends/cpu/kernels/store.h"
#include "backends/cpu/kernels/table.h"
#include "base/arithmetic.h"
#include "graph/weight_format.h"

// A strip of block-quantized weights is a run of blocks. Each has a scale for every column; then a
// byte of zero point for every column, unless all are the middle code; and then vectors whose lanes
// each hold a column's next 32 bits of codes. Codes and zero points count from the format's lowest
// value. Byte b of a lane has codes b, b + 4 and so on, so that a shift and a mask give four in a
// row.
typedef struct ulna_block_layout {
    const ulna_weight_format *format; // NULL if the weights are not in blocks.
    int64_t depth;
    int64_t block_size;
    bool has_half_scales; // float16, not float32.
    bool has_zero_points;
    int64_t header_bytes; // Of the scales and zero points.
    int64_t block_bytes;
} ulna_block_layout;

// Row r of the input is `segments` runs of `k_groups` k-groups, at
// input + row_offsets[r] + segment_offsets[s]: the lines of a convolution's window, with no copy.
typedef struct ulna_gemm {
    int64_t rows;
    int64_t columns;
    const char *input;
    const ptrdiff_t *row_offsets;
    const ptrdiff_t *segment_offsets;
    int64_t segments;
    int64_t k_groups;
    const char *weights;
    ptrdiff_t strip_stride_bytes;
    const ulna_block_layout *blocks; // For block-quantized weights, which have one segment.
    char *scratch;                   // As much as the kernel's descriptor asks for.
    // For a kernel with `sum_rows`, if not NULL: each sum gains
    // row_sums[row] * row_sum_factors[column], which takes off the weights' zero points.
    const int32_t *row_sums;
    const int32_t *row_sum_factors;
    // For any other kernel: sums start from those in the target, which has whole vectors.
    bool accumulates;
    ulna_store store;
    // Hints. Unless the first is 0, the float32 target and addend are not likely to be in cache,
    // and are prefetched that many rows ahead. The second, unless it is empty, is prefetched along
    // the way in place of weights, which are.
    int64_t rows_ahead;
    ulna_prefetch_range ahead;
} ulna_gemm;

// Not a tensor's type: in an ulna_operand_layout, integers in blocks that each have a scale.
#define ULNA_BLOCKS ((ulna_dtype)0)

// How a GEMM or depthwise kernel wants its operands.
typedef struct ulna_operand_layout {
    // 8-bit integers keep their zero point, as do 16-bit ones that were so in the tensor. Those
    // that are widened lose it.
    ulna_dtype input;
    ulna_dtype weights;
    ulna_dtype sums;    // float32 or int32.
    int kr;             // Each segment is padded to a multiple of this many elements,
    int k_group_bytes;  // which take this much of an input row.
    int strip_multiple; // Strips come in sets of this many, and a GEMM starts at such a set.
    // By the tensor's type: what makes its rows into the kernel's input. NULL if nothing does.
    ulna_convert_kernel *const *pack_input;
    // NULL if the kernel reads plain strips: those of float32 if the sums are, and else of its
    // own weights. Otherwise it makes strip `index` of `out_strips` from such a one.
    void (*pack_weights)(const char *plain, int64_t segments, int64_t k_groups, int64_t index,
                         char *out_strips);
} ulna_operand_layout;

struct ulna_gemm_kernel {
    const char *name; // For people: "u8xi8".
    ulna_operand_layout layout;
    int mr; // A block of a multiple of these rows, and of these columns, wastes no tile.
    int nr;
    float cost; // Cycles for one k-group of one row and one strip. The cheapest kernel is chosen.
    // Its vectors hold k-groups of one column, and `cost` is for one of those. A strip is then its
    // columns one after another, and a GEMM cannot accumulate.
    bool runs_along_depth;
    // Its vectors hold half of a strip's k-group, and `cost` is for one of those.
    bool halves_strips;
    // Weights 2k and 2k + 1 of a segment must add up to no more than ULNA_MAX_PAIR in magnitude.
    bool needs_small_pairs;
    void (*run)(const ulna_gemm *gemm);
    void (*gemv)(const ulna_gemm *gemm); // Optional: quicker for a row or two of one segment.
    int scratch_bytes;                   // What `run` needs for each k-group of a row.
    // Optional: the sum of each input row's first `depth` elements in each segment. With this, int8
    // weights may have zero points, but a GEMM cannot accumulate.
    void (*sum_rows)(const ulna_gemm *gemm, int64_t depth, int32_t *out_sums);
    // For weights in blocks: the widths of code that it takes, ORed; and what makes `vectors`
    // vectors of lanes that have a tensor's codes in order into those of an ulna_block_layout.
    int block_bits;
    void (*pack_codes)(const ulna_weight_format *format, int64_t vectors, char *lanes);
};

// For one row and one segment of `float_gemm`. It leaves out the weights that meet a zero.
typedef struct ulna_sparse_gemv {
    // Whether they are all finite. Any other would have made a NaN of its zero.
    bool (*takes)(const char *strips, int64_t bytes);
    bool (*run)(const ulna_gemm *gemm); // False, with nothing done, unless enough inputs are zero.
} ulna_sparse_gemv;

// An estimate for one row. A lone strip or column leaves the multiplier waiting for loads.
static inline double ulna_gemm_row_cycles(const ulna_gemm_kernel *kernel, int lanes,
                                          int64_t columns, int64_t segments, int64_t k_groups) {
    const int64_t across = kernel->runs_along_depth
                               ? columns
                               : ulna_divide_up(columns, lanes >> kernel->halves_strips);
    const int64_t down = kernel->runs_along_depth ? ulna_divide_up(k_groups, lanes) : k_groups;
    return fmax((double)across, 1.4) * (double)(segments * down) * kernel->cost +
           (double)across * (kernel->runs_along_depth ? 3 : 2);
}

static inline void ulna_gemm_run(const ulna_gemm_kernel *kernel, const ulna_gemm *gemm) {
    (kernel->gemv && gemm->rows <= 2 && gemm->segments == 1 ? kernel->gemv : kernel->run)(gemm);
}

#endif
