// A matmul of two float32 inputs that packs neither. That is quicker unless one large matrix serves
// many rows. The second operand is read where it lies, or else copied a chunk at a time.
#include "backends/cpu/kernels/denormals.h"
#include "backends/cpu/kernels/unpacked_gemm.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/product/conv.h"
#include "ops/matmul.h"

enum {
    FEW_ROWS = 8,
    BLOCK_ROWS = 96,
    MIN_CHUNK_COLUMNS = 64,
    MAX_DEPTH = 1 << 16 // There is a table of that length.
};

// Transposing an element takes about this long.
static const double TRANSPOSING_CYCLES = 0.4;

typedef struct unpacked_step {
    ulna_direct direct;           // Only its product, its parts, and where its entries are.
    const ulna_gemm_kernel *dots; // If not NULL, it does the work of `kernel`.
    ulna_unpacked_kernel kernel;
    ulna_unpacked_gemm gemm; // What all its calls have in common.
    int64_t chunks;          // Of the columns.
    int64_t chunk_unit;
    int64_t copy_stride_bytes; // 0 if the second operand is read in place.
    ptrdiff_t row_offsets[BLOCK_ROWS];
} unpacked_step;

typedef struct unpacked_run {
    const unpacked_step *step;
    char *scratch;
} unpacked_run;

static int64_t entry_rows(const ulna_product *product) {
    return product->window.axes[ULNA_WIDTH].output;
}

// Dot products need both operands to be dense along the depth.
static bool uses_dots(const ulna_product *product, const ulna_matmul_geometry *sizes) {
    const ulna_kernels *kernels = &product->cpu->kernels;
    const int64_t rows = entry_rows(product);
    if (product->operands.input_stride != 1 || sizes->a_depth_stride != 1) {
        return false;
    }
    const double transposing_cycles =
        sizes->columns > 1 ? (double)(sizes->depth * sizes->columns) * TRANSPOSING_CYCLES : 0;
    return (double)ulna_round_up(rows, sizes->columns > 1 ? 1 : kernels->float_dots->mr) *
               ulna_gemm_row_cycles(kernels->float_dots, kernels->lanes, sizes->columns, 1,
                                    sizes->depth) <
           kernels->choose_unpacked_gemm(rows, sizes->columns, sizes->depth).cycles +
               transposing_cycles;
}

bool ulna_unpacked_matmul_pays(const ulna_product *product, const ulna_node *node) {
    const ulna_matmul_geometry sizes = ulna_matmul_geometry_of(node);
    const ulna_operands *operands = &product->operands;
    if (node->packed || operands->bias || operands->weights->type.dtype != ULNA_FLOAT32 ||
        sizes.depth == 0 || sizes.depth > MAX_DEPTH ||
        (sizes.a_depth_stride != 1 && entry_rows(product) != sizes.rows)) {
        return false;
    }
    const int64_t cached_bytes = product->cpu->l2_bytes / 4;
    // Packing a few columns makes dot products of them.
    const bool is_narrow = sizes.columns < product->cpu->kernels.lanes &&
                           product->filter.gemm->runs_along_depth && entry_rows(product) > FEW_ROWS;
    return uses_dots(product, &sizes) || entry_rows(product) <= FEW_ROWS ||
           (!is_narrow &&
            4 * sizes.depth * (operands->sets > 1 ? MIN_CHUNK_COLUMNS : sizes.columns) <=
                cached_bytes);
}

// Multiplies a block of one entry's rows, the first of which is at `left`.
static void multiply(const unpacked_run *task, const ulna_block *block, const char *left,
                     const char *right) {
    const unpacked_step *step = task->step;
    const ulna_product *product = &step->direct.product;
    ulna_store store;
    ulna_product_store(product, block, NULL, 0, &store);
    if (step->dots) {
        const int64_t depth = step->gemm.depth;
        step->dots->run(&(ulna_gemm){.rows = block->rows,
                                     .columns = block->columns,
                                     .input = left,
                                     .row_offsets = step->row_offsets,
                                     .segment_offsets = step->row_offsets,
                                     .segments = 1,
                                     .k_groups = depth,
                                     .weights = right,
                                     .strip_stride_bytes = 4 * depth * product->cpu->kernels.lanes,
                                     .store = store});
    } else {
        ulna_unpacked_gemm gemm = step->gemm;
        gemm.rows = block->rows;
        gemm.columns = block->columns;
        gemm.left = left;
        gemm.right = right;
        gemm.store = store;
        step->kernel.run(&gemm);
    }
    ulna_epilogue_apply(&product->epilogue, block);
}

// Computes some columns of the rows from `row` up to `end`.
static void multiply_chunk(const unpacked_run *task, int64_t row, int64_t end, int64_t column,
                           int64_t columns) {
    const unpacked_step *step = task->step;
    const ulna_direct *direct = &step->direct;
    const ulna_product *product = &direct->product;
    const ulna_operands *operands = &product->operands;
    const int64_t depth = operands->group_inputs;
    const int64_t rows = entry_rows(product);
    for (int64_t entry = row / rows; row < end; entry++) {
        const int64_t set = direct->entry_sets ? direct->entry_sets[entry] : 0;
        const char *left = (const char *)operands->input->data +
                           4 * depth * (direct->entry_rows ? direct->entry_rows[entry] : 0);
        const char *right = (const char *)operands->weights->data +
                            4 * (set * depth * product->columns + column * operands->output_stride);
        if (step->copy_stride_bytes) {
            const ulna_move copy = {4,
                                    {depth, 4 * operands->input_stride, step->copy_stride_bytes},
                                    {columns, 4 * operands->output_stride, 4}};
            ulna_move_run(&product->cpu->kernels, &copy, right, task->scratch);
            right = task->scratch;
        }
        for (const int64_t last = ulna_min((entry + 1) * rows, end); row < last;) {
            const ulna_block block =
                ulna_product_block(product, row, ulna_min(last - row, BLOCK_ROWS), column, columns);
            multiply(task, &block, left + (row - entry * rows) * step->row_offsets[1], right);
            row += block.rows;
        }
    }
}

// The last chunk also takes the columns that do not make a unit.
static int64_t chunk_start(const unpacked_step *step, int64_t chunk) {
    const int64_t columns = step->direct.product.columns;
    return chunk == step->chunks
               ? columns
               : ulna_part_start(columns / step->chunk_unit, chunk, step->chunks) *
                     step->chunk_unit;
}

static void run_part(const void *job, int64_t index, int thread) {
    const unpacked_run *run = job;
    const unpacked_step *step = run->step;
    const ulna_direct *direct = &step->direct;
    const int64_t rows = direct->product.rows;
    const int64_t row_part = index / direct->column_parts;
    const int64_t part = index % direct->column_parts;
    const unpacked_run task = {step, run->scratch + thread * direct->thread_bytes};
    const uint32_t flushed = ulna_denormals_flush(true);
    for (int64_t chunk = ulna_part_start(step->chunks, part, direct->column_parts);
         chunk < ulna_part_start(step->chunks, part + 1, direct->column_parts); chunk++) {
        const int64_t column = chunk_start(step, chunk);
        multiply_chunk(&task, ulna_part_start(rows, row_part, direct->row_parts),
                       ulna_part_start(rows, row_part + 1, direct->row_parts), column,
                       chunk_start(step, chunk + 1) - column);
    }
    ulna_denormals_restore(flushed);
}

static ulna_status run(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    const unpacked_step *step = state;
    ulna_pool_run(context->pool, run_part, &(unpacked_run){step, context->scratch},
                  step->direct.row_parts * step->direct.column_parts);
    return ULNA_OK;
}

static void divide_work(unpacked_step *step, int threads) {
    ulna_direct *direct = &step->direct;
    const ulna_product *product = &direct->product;
    const ulna_operands *operands = &product->operands;
    const int64_t depth = operands->group_inputs;
    const double streaming_cycles = (double)ulna_tensor_bytes(operands->weights) / 16;
    const int64_t tasks =
        ulna_cpu_task_count(fmax(ulna_product_cycles(product), streaming_cycles), threads);
    direct->row_parts = ulna_min(
        tasks, ulna_max(product->window.batch, ulna_divide_up(product->rows, 2 * FEW_ROWS)));

    // A chunk that many rows read should stay near the core.
    const bool is_transposed = !step->dots && operands->output_stride != 1 && product->columns > 1;
    const bool is_reread = !step->dots && entry_rows(product) > FEW_ROWS;
    const int64_t cached_columns =
        ulna_max(2 * product->cpu->l1_bytes / (4 * depth), MIN_CHUNK_COLUMNS);
    step->chunk_unit = product->cpu->kernels.float_gemm->nr;
    const int64_t units = ulna_max(product->columns / step->chunk_unit, 1);
    direct->column_parts = ulna_min(ulna_divide_up(tasks, direct->row_parts), units);
    const int64_t cached_chunks =
        is_transposed || is_reread ? ulna_max(product->columns / cached_columns, 1) : 1;
    step->chunks = ulna_min(ulna_round_up(cached_chunks, direct->column_parts), units);
    const int64_t most_columns = (ulna_divide_up(units, step->chunks) + 1) * step->chunk_unit;
    if (is_transposed || (is_reread && cached_chunks > 1)) {
        step->copy_stride_bytes = ulna_odd_lines(4 * most_columns);
        direct->thread_bytes = depth * step->copy_stride_bytes;
    }
}

ulna_status ulna_unpacked_matmul_plan(const ulna_direct *direct, const ulna_node *node,
                                      const ulna_plan_context *context, ulna_step_spec *out_step,
                                      ulna_error *error) {
    const ulna_matmul_geometry sizes = ulna_matmul_geometry_of(node);
    const ulna_product *product = &direct->product;
    const ulna_kernels *kernels = &product->cpu->kernels;
    unpacked_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    step->direct = *direct;
    step->dots = uses_dots(product, &sizes) ? kernels->float_dots : NULL;
    divide_work(step, context->threads);
    step->kernel = kernels->choose_unpacked_gemm(ulna_min(entry_rows(product), BLOCK_ROWS),
                                                 product->columns / step->chunks, sizes.depth);
    for (int row = 0; row < BLOCK_ROWS; row++) {
        step->row_offsets[row] = 4 * row * sizes.a_row_stride;
    }
    ptrdiff_t *depth_offsets;
    ULNA_TRY_NEW(depth_offsets, context->arena, step->dots ? 0 : sizes.depth, error);
    for (int64_t k = 0; k < sizes.depth && !step->dots; k++) {
        depth_offsets[k] = k * (step->copy_stride_bytes ? step->copy_stride_bytes
                                                        : 4 * product->operands.input_stride);
    }
    step->gemm =
        (ulna_unpacked_gemm){.depth = sizes.depth,
                             .row_offsets = step->row_offsets,
                             .depth_stride_bytes = 4 * sizes.a_depth_stride,
                             .depth_offsets = depth_offsets,
                             .prefetches_results = ulna_is_uncached(product->cpu, product->result)};
    *out_step = (ulna_step_spec){
        .run = run,
        .state = step,
        .last = product->epilogue.last,
        .scratch_bytes = ulna_scratch_for_threads(context->threads, &step->direct.thread_bytes)};
    return ulna_cpu_name_step(product->cpu, context,
                              step->dots ? "unpacked gemm f32 dot" : "unpacked gemm f32", out_step,
                              error);
}
