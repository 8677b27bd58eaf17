// The matmul operator: a product with one tap, whose batch entries may each have their own weights.
#include "ops/matmul.h"
#include "backends/cpu/kernels/denormals.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/operators.h"
#include "backends/cpu/product/conv.h"
#include "backends/cpu/product/hand_over.h"
#include "backends/cpu/product/shared_filters.h"

typedef struct matmul_step {
    ulna_direct direct;
    bool transposes_input;
    int64_t transposed_at;
    // For a product that is one call of the kernel.
    ulna_rows staging;
    ulna_gemm gemm;
} matmul_step;

ulna_operands ulna_matmul_operands(const ulna_node *node) {
    const ulna_matmul_attrs *attrs = node->attrs;
    const ulna_tensor *b = node->inputs[1];
    const bool is_vector = b->shape.rank == 1;
    const bool depth_is_last = is_vector || attrs->transpose_b;
    const int64_t depth = ulna_tensor_dim(b, depth_is_last ? -1 : -2);
    const int64_t columns = is_vector ? 1 : ulna_tensor_dim(b, depth_is_last ? -2 : -1);
    return (ulna_operands){
        .input = node->inputs[0],
        .weights = b,
        .bias = node->inputs[2],
        .output = node->outputs[0],
        .hybrid = attrs->hybrid,
        .clamp = attrs->clamp,
        .sets = ulna_shape_product(&b->shape, 0, b->shape.rank - 2),
        .groups = 1,
        .group_inputs = depth,
        .group_outputs = columns,
        .taps = {1, 1, 1},
        .output_stride = depth_is_last ? depth : 1,
        .input_stride = depth_is_last ? 1 : columns,
    };
}

static ulna_status supports(const ulna_cpu *cpu, const ulna_node *node, ulna_error *reason) {
    (void)cpu;
    const ulna_tensor *b = node->inputs[1];
    const ulna_operands operands =
        b->is_constant
            ? ulna_matmul_operands(node)
            : (ulna_operands){.input = node->inputs[0],
                              .weights = b,
                              .bias = node->inputs[2],
                              .output = node->outputs[0],
                              .hybrid = ((const ulna_matmul_attrs *)node->attrs)->hybrid};
    return ulna_filter_supports(&operands, reason);
}

static ulna_status compile(const ulna_cpu *cpu, ulna_node *node,
                           const ulna_compile_context *context, uint32_t *out_consumed,
                           ulna_error *error) {
    if (!node->inputs[1]->is_constant || (node->inputs[2] && !node->inputs[2]->is_constant)) {
        return ULNA_OK;
    }
    const ulna_filter *filter;
    ULNA_TRY(ulna_compile_shared_filter(cpu, node, context, &filter, error));
    node->packed = (void *)filter;
    *out_consumed = ULNA_INPUT(1) | ULNA_INPUT(2);
    return ULNA_OK;
}

static const char *transpose_input(const ulna_product *product, char *target) {
    const ulna_tensor *a = product->operands.input;
    const int64_t rows = ulna_tensor_dim(a, -1);
    const int64_t depth = ulna_tensor_dim(a, -2);
    const int bytes = product->input_bytes;
    for (size_t at = 0; at < ulna_tensor_bytes(a); at += rows * depth * bytes) {
        ulna_move_transposed(&product->cpu->kernels, bytes, (const char *)a->data + at, depth, rows,
                             target + at);
    }
    return target;
}

static ulna_status run(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    const matmul_step *step = state;
    const ulna_product *product = &step->direct.product;
    const char *input =
        step->transposes_input
            ? transpose_input(product, (char *)context->scratch + step->transposed_at)
            : product->operands.input->data;
    const ulna_direct_run prepared = ulna_direct_prepare(&step->direct, input, context);
    ulna_direct_execute(&prepared, context->pool);
    return ULNA_OK;
}

// One small row, as in a model that streams audio, would spend a third of its time on finding
// blocks.
static bool is_one_call(const ulna_direct *direct) {
    const ulna_product *product = &direct->product;
    const ulna_filter *filter = &product->filter;
    return product->rows == 1 && direct->column_parts == 1 && filter->data &&
           !filter->blocks.format && !filter->needs_row_sums && !product->finishes;
}

static ulna_status run_one_call(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)error;
    const matmul_step *step = state;
    const ulna_product *product = &step->direct.product;
    ulna_gemm gemm = step->gemm;
    gemm.input = product->operands.input->data;
    if (step->direct.is_staged) {
        ulna_rows staging = step->staging;
        staging.source = gemm.input;
        gemm.input = staging.target = context->scratch;
        product->filter.pack_input(&staging);
    }
    const ulna_block result = ulna_product_block(product, 0, 1, 0, product->columns);
    ulna_product_store(product, &result, product->filter.data, 0, &gemm.store);
    const uint32_t flushed = ulna_denormals_flush(product->filter.layout->sums == ULNA_FLOAT32);
    ulna_filter_multiply(&product->filter, &gemm);
    ulna_denormals_restore(flushed);
    ulna_epilogue_apply(&product->epilogue, &result);
    return ULNA_OK;
}

static void plan_one_call(matmul_step *step) {
    const ulna_product *product = &step->direct.product;
    step->staging = (ulna_rows){.rows = 1,
                                .columns = product->operands.group_inputs,
                                .flip = product->filter.flip,
                                .zero_point = ulna_unsigned_zero_point(product->operands.input, 0)};
    step->gemm = ulna_filter_gemm(&product->filter, product->filter.data);
    step->gemm.rows = 1;
    step->gemm.columns = product->columns;
    step->gemm.row_offsets = step->direct.row_offsets;
    step->gemm.segment_offsets = step->direct.segment_offsets;
}

// Finds each batch entry's two matrices, through the broadcast.
static ulna_status map_entries(const ulna_matmul_geometry *geometry, ulna_arena *arena,
                               ulna_direct *direct, ulna_error *error) {
    const int64_t entries = ulna_shape_count(&geometry->batch);
    int64_t *rows;
    int64_t *sets;
    ULNA_TRY_NEW(rows, arena, entries, error);
    ULNA_TRY_NEW(sets, arena, entries, error);
    for (int64_t entry = 0; entry < entries && geometry->depth > 0; entry++) {
        int64_t rest = entry;
        for (int axis = geometry->batch.rank - 1; axis >= 0; axis--) {
            const int64_t index = rest % geometry->batch.dims[axis];
            rows[entry] += index * geometry->a_batch_strides[axis] / geometry->depth;
            sets[entry] +=
                index * geometry->b_batch_strides[axis] / geometry->depth / geometry->columns;
            rest /= geometry->batch.dims[axis];
        }
    }
    direct->entry_rows = rows;
    direct->entry_sets = sets;
    return ULNA_OK;
}

static ulna_status plan(const ulna_cpu *cpu, ulna_node *node, const ulna_plan_context *context,
                        ulna_step_spec *out_step, ulna_error *error) {
    const ulna_matmul_geometry geometry = ulna_matmul_geometry_of(node);
    const ulna_operands operands = ulna_matmul_operands(node);
    const int64_t entries = ulna_shape_count(&geometry.batch);
    const ulna_window window = operands.sets == 1 ? ulna_window_of_rows(1, entries * geometry.rows)
                                                  : ulna_window_of_rows(entries, geometry.rows);
    matmul_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    ulna_direct *direct = &step->direct;
    ulna_product *product = &direct->product;
    *product = ulna_product_of(cpu, &operands, node->packed, &window);
    ULNA_TRY(ulna_product_fuse(product, node, true, context, error));
    const bool is_unpacked = ulna_unpacked_matmul_pays(product, node);
    ulna_product_place(product, !is_unpacked, context);
    if (operands.sets > 1) {
        ULNA_TRY(map_entries(&geometry, context->arena, direct, error));
    }
    if (is_unpacked) {
        return ulna_unpacked_matmul_plan(direct, node, context, out_step, error);
    }
    ULNA_TRY(ulna_hand_product_on(product, context, error));
    direct->range_per_row = operands.hybrid == ULNA_HYBRID_ROWS;
    direct->range_pixels =
        direct->range_per_row ? 1 : ulna_max(ulna_direct_input_pixels(product), 1);
    ULNA_TRY(ulna_direct_plan(direct, context->arena, error));

    ulna_direct_share(direct, context->threads);
    int64_t scratch_bytes = ulna_direct_lay_out_step(direct, context->threads);
    step->transposes_input =
        geometry.rows > 1 && geometry.depth > 1 && geometry.a_depth_stride != 1;
    if (step->transposes_input) {
        step->transposed_at =
            ulna_scratch_reserve(&scratch_bytes, (int64_t)ulna_tensor_bytes(operands.input));
    }
    *out_step = (ulna_step_spec){.run = run, .state = step, .last = product->epilogue.last};
    if (is_one_call(direct)) {
        plan_one_call(step);
        out_step->run = run_one_call;
    }
    return ulna_product_finish_step(product, "gemm", scratch_bytes, context, out_step, error);
}

const ulna_cpu_operator ulna_cpu_matmul = {supports, compile, plan};
