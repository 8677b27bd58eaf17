// A gather from a table that a matmul has as its weights reads its rows back out of that filter's
// columns. As in the product, a denormal weight is then zero.
#include "backends/cpu/product/conv.h"
#include "backends/cpu/product/shared_filters.h"
#include "base/half.h"
#include "ops/indexing.h"
#include "ops/matmul.h"

typedef struct tied_table {
    const ulna_filter *filter;
    int lanes;
    int64_t depth;
    int64_t row_bytes;
    uint8_t flip; // Turns the filter's bytes into the table's.
    bool widens;  // The table has float32, and the filter 16-bit floats.
} tied_table;

typedef struct lookup_step {
    const tied_table *table;
    const ulna_node *node;
} lookup_step;

// Whether each lane of a strip has its column's weights as they are, but for their sign bit, or as
// shorter floats of the same values.
static bool keeps_weights(const ulna_cpu *cpu, const ulna_filter *filter,
                          const ulna_tensor *weights) {
    const ulna_operand_layout *layout = filter->layout;
    const ulna_dtype dtype = weights->type.dtype;
    if (ulna_filter_runs_along_depth(filter)) {
        return false;
    }
    if (filter->blocks.format) {
        return filter->blocks.block_size * filter->blocks.format->bits % 8 == 0;
    }
    if (layout->input == ULNA_FLOAT32) {
        return layout->weights == dtype || (dtype == ULNA_FLOAT32 && !cpu->allows_halves);
    }
    return !layout->pack_weights && layout->weights == ULNA_INT8 && ulna_dtype_bits(dtype) == 8;
}

// The last matmul whose columns are the table's rows, in a form that can be read back; else NULL.
static const ulna_node *find_matmul(const ulna_cpu *cpu, const ulna_node *gather) {
    const ulna_tensor *table = gather->inputs[0];
    for (const ulna_node *node = gather->graph->last; node != gather; node = node->previous) {
        const ulna_tensor *weights = node->op == &ulna_op_matmul ? node->inputs[1] : NULL;
        if (!weights || !weights->is_constant || !ulna_share_data(weights, table) ||
            weights->shape.rank != 2 || weights->shape.dims[0] != table->shape.dims[0] ||
            !((const ulna_matmul_attrs *)node->attrs)->transpose_b) {
            continue;
        }
        const ulna_operands operands = ulna_matmul_operands(node);
        if (ulna_operands_are_constant(&operands) &&
            ulna_filter_supports(&operands, NULL) == ULNA_OK) {
            const ulna_filter filter = ulna_filter_describe(cpu, &operands);
            return keeps_weights(cpu, &filter, weights) ? node : NULL;
        }
    }
    return NULL;
}

ulna_status ulna_tied_table_compile(const ulna_cpu *cpu, ulna_node *node,
                                    const ulna_compile_context *context, uint32_t *out_consumed,
                                    ulna_error *error) {
    const ulna_gather_attrs *attrs = node->attrs;
    const ulna_tensor *table = node->inputs[0];
    const bool picks_rows = attrs->axis == 0 && attrs->batch_dims == 0 && table->is_constant &&
                            ulna_tensor_bytes(table) >= ULNA_MIN_SHARED_BYTES;
    const ulna_node *matmul = picks_rows ? find_matmul(cpu, node) : NULL;
    const ulna_type *type = matmul ? &matmul->inputs[1]->type : NULL;
    if (!type || ulna_tensor_dim(matmul->inputs[1], 1) * ulna_dtype_bits(type->dtype) % 8) {
        return ULNA_OK;
    }
    tied_table *tied;
    ULNA_TRY_NEW(tied, context->arena, 1, error);
    ULNA_TRY(ulna_compile_shared_filter(cpu, matmul, context, &tied->filter, error));
    tied->lanes = cpu->kernels.lanes;
    tied->depth = ulna_tensor_dim(matmul->inputs[1], 1);
    tied->row_bytes = (int64_t)ulna_tensor_bytes(table) / table->shape.dims[0];
    tied->flip = type->dtype == ULNA_UINT8 ? 0x80 : 0;
    tied->widens = type->dtype == ULNA_FLOAT32 && tied->filter->layout->weights != ULNA_FLOAT32;
    node->packed = tied;
    *out_consumed = ULNA_INPUT(0);
    return ULNA_OK;
}

static void read_plain(const tied_table *table, const uint8_t *strip, int lane, uint8_t *out_row) {
    const ulna_operand_layout *layout = table->filter->layout;
    const int64_t lane_bytes = layout->kr * ulna_dtype_bits(layout->weights) / 8;
    const uint8_t *source = strip + lane * lane_bytes;
    for (int64_t at = 0; at < table->row_bytes; source += table->lanes * lane_bytes) {
        for (int64_t i = 0; i < lane_bytes && at < table->row_bytes; i++) {
            out_row[at++] = source[i] ^ table->flip;
        }
    }
}

static void read_widened(const tied_table *table, const uint8_t *strip, int lane,
                         uint8_t *out_row) {
    const bool are_halves = table->filter->layout->weights == ULNA_FLOAT16;
    for (int64_t k = 0; k < table->depth; k++) {
        uint16_t bits;
        memcpy(&bits, strip + (k * table->lanes + lane) * sizeof bits, sizeof bits);
        const float value = are_halves ? ulna_float_from_half(bits) : ulna_float_from_bfloat(bits);
        memcpy(out_row + k * sizeof value, &value, sizeof value);
    }
}

static void read_blocks(const tied_table *table, const uint8_t *strip, int lane, uint8_t *out_row) {
    const ulna_block_layout *layout = &table->filter->blocks;
    const int bits = layout->format->bits;
    const uint32_t sign_bit = ulna_weight_sign_bit(layout->format);
    memset(out_row, 0, (size_t)table->row_bytes);
    for (int64_t k = 0; k < table->depth; strip += layout->block_bytes) {
        const int64_t end = ulna_min(k + layout->block_size, table->depth);
        for (const uint8_t *word = strip + layout->header_bytes + lane * 4; k < end;
             word += table->lanes * 4) {
            for (int i = 0; i < 32 / bits && k < end; i++, k++) {
                const uint32_t code = ulna_weight_code(word + i % 4, bits, i / 4) ^ sign_bit;
                out_row[k * bits / 8] |= (uint8_t)(code << k * bits % 8);
            }
        }
    }
}

static ulna_status run(void *state, const ulna_run_context *context, ulna_error *error) {
    (void)context;
    const lookup_step *step = state;
    const tied_table *table = step->table;
    const ulna_tensor *indexes = step->node->inputs[1];
    const int64_t rows = step->node->inputs[0]->shape.dims[0];
    uint8_t *target = step->node->outputs[0]->data;
    for (int64_t i = 0; i < ulna_shape_count(&indexes->shape); i++, target += table->row_bytes) {
        const int64_t index = ulna_get_index(indexes, i);
        if (index < -rows || index >= rows) {
            return ulna_fail(error, ULNA_RUN_FAILED,
                             "index %" PRId64 " is out of range for axis 0, of size %" PRId64,
                             index, rows);
        }
        const int64_t row = index < 0 ? index + rows : index;
        const char *strip = table->filter->data + row / table->lanes * table->filter->strip_bytes;
        (table->filter->blocks.format ? read_blocks
         : table->widens
             ? read_widened
             : read_plain)(table, (const uint8_t *)strip, (int)(row % table->lanes), target);
    }
    return ULNA_OK;
}

ulna_status ulna_tied_table_plan(const ulna_cpu *cpu, ulna_node *node,
                                 const ulna_plan_context *context, ulna_step_spec *out_step,
                                 ulna_error *error) {
    lookup_step *step;
    ULNA_TRY_NEW(step, context->arena, 1, error);
    *step = (lookup_step){node->packed, node};
    out_step->run = run;
    out_step->state = step;
    return ulna_cpu_name_step(cpu, context, "gather from filter", out_step, error);
}
