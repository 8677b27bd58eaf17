// A planned convolution or matmul, whichever algorithm runs it: its filter, its window, and the
// nodes after it that it has taken in.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_PRODUCT_H
#define ULNA_BACKENDS_CPU_PRODUCT_PRODUCT_H

#include "backends/cpu/epilogue.h"
#include "backends/cpu/product/filter.h"

// The output is seen as a matrix, with a row for each pixel and a column for each channel.
typedef struct ulna_product {
    const ulna_cpu *cpu;
    ulna_operands operands;
    ulna_filter filter;
    ulna_window window;
    int64_t rows;
    int64_t columns;
    int input_bytes; // Of one element.
    int output_bytes;

    bool finishes;             // Sums go through scratch memory, to a finishing kernel.
    ulna_store store;          // Its kind and bounds, and any scales that are not the filter's.
    const ulna_tensor *addend; // A residual that the kernel adds; or NULL.
    ulna_epilogue epilogue;
    ulna_tensor *result; // What the last of the nodes writes.

    // In the step's scratch memory, for a filter that is packed on each run.
    int64_t packed_at;
    int64_t pack_scratch_at;
} ulna_product;

// Lays out scratch memory: returns the offset of `bytes` more.
static inline int64_t ulna_scratch_reserve(int64_t *total_bytes, int64_t bytes) {
    const int64_t offset = *total_bytes;
    // A spare line lets kernels touch whole vectors, and keeps threads out of each other's lines.
    *total_bytes += ulna_round_up(bytes, ULNA_ALIGNMENT) + ULNA_ALIGNMENT;
    return offset;
}

// Arrays that are an odd number of cache lines apart fall in different sets of the cache.
static inline int64_t ulna_odd_lines(int64_t bytes) {
    return (ulna_divide_up(bytes, ULNA_ALIGNMENT) | 1) * ULNA_ALIGNMENT;
}

// Starts a step's scratch memory with a part for each thread, and returns their size. Most steps
// get the same parts, so that a thread seldom writes over lines that are in another core's cache.
static inline int64_t ulna_scratch_for_threads(int threads, int64_t *thread_bytes) {
    enum {
        THREAD_SPACING_BYTES = 256 << 10
    };
    *thread_bytes =
        threads > 1 ? ulna_round_up(*thread_bytes, THREAD_SPACING_BYTES) : *thread_bytes;
    return threads * *thread_bytes;
}

// The window of a matmul: each of `batch` entries is one line of `rows` pixels.
static inline ulna_window ulna_window_of_rows(int64_t batch, int64_t rows) {
    ulna_window window = ulna_window_unit(batch);
    window.axes[ULNA_WIDTH].input = window.axes[ULNA_WIDTH].output = rows;
    return window;
}

// `filter` is the one that was packed when the model was compiled, or NULL.
ulna_product ulna_product_of(const ulna_cpu *cpu, const ulna_operands *operands,
                             const ulna_filter *filter, const ulna_window *window);

// Takes in the elementwise nodes after `node`. `takes_addend` says that the kernel stores each
// element once, so that it can add a residual in place.
ulna_status ulna_product_fuse(ulna_product *product, ulna_node *node, bool takes_addend,
                              const ulna_plan_context *context, ulna_error *error);
// Tells the planner how freely the step can write its result. `is_alone` says that nothing else
// in the step might still need the addend, once an element is stored.
void ulna_product_place(const ulna_product *product, bool is_alone,
                        const ulna_plan_context *context);

// For a filter with no data, these make room for it and pack it. The second returns the data.
void ulna_product_reserve_filter(ulna_product *product, int threads, int64_t *scratch_bytes);
const char *ulna_product_pack_filter(const ulna_product *product, const ulna_run_context *context);

// Part of the result, where it lies in its tensor.
ulna_block ulna_product_block(const ulna_product *product, int64_t first_row, int64_t rows,
                              int64_t first_column, int64_t columns);
// Where a kernel puts `block`, whose first column is `packed_column` in the arrays of `set`.
// Without a set there is no bias.
void ulna_product_store(const ulna_product *product, const ulna_block *block, const char *set,
                        int64_t packed_column, ulna_store *out_store);

// An estimate, for sharing out the work and choosing between algorithms.
double ulna_product_cycles(const ulna_product *product);

// Sets the step's kernel to "`algorithm` KERNEL ISA", and its scratch memory.
ulna_status ulna_product_finish_step(const ulna_product *product, const char *algorithm,
                                     int64_t scratch_bytes, const ulna_plan_context *context,
                                     ulna_step_spec *step, ulna_error *error);

#endif
