// Unary, binary, select, convert and lookup, with as many of those as follow in one step.
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/elementwise/lowering.h"
#include "backends/cpu/elementwise/per_channel.h"
#include "backends/cpu/elementwise/tables.h"
#include "backends/cpu/jobs.h"
#include "backends/cpu/operators.h"
#include "backends/cpu/product/hand_over.h"

// Shorter rows cost more to write one by one into a concat than to copy there.
enum {
    MIN_STRIDED_ROW = 16
};

typedef struct chain_job {
    ulna_chain chain;
    const ulna_tensor *output;
    int element_bytes;
} chain_job;

// The items are the rows of all planes.
static void run_rows(const void *state, const ulna_share *share) {
    const chain_job *job = state;
    const ulna_chain *chain = &job->chain;
    const int64_t stride_bytes = job->output->row_stride_bytes;
    ulna_block block = {
        .stride_bytes = stride_bytes ? stride_bytes : chain->columns * job->element_bytes,
        .first_column = share->first_column,
        .columns = share->columns,
    };
    for (int64_t item = share->first; item < share->end; item += block.rows) {
        block.data = (char *)job->output->data + item * block.stride_bytes +
                     block.first_column * job->element_bytes;
        block.first_row = item % chain->rows;
        block.rows = ulna_min(chain->rows - block.first_row, share->end - item);
        ulna_chain_run(chain, item / chain->rows, &block);
    }
}

static ulna_status add_chain(ulna_jobs *jobs, const ulna_node *first, const ulna_node *last,
                             ulna_chain *out_chain, ulna_error *error) {
    const ulna_tensor *output = last->outputs[0];
    const int64_t count = ulna_shape_count(&output->shape);
    ULNA_TRY(ulna_chain_plan(jobs->cpu, first, last, NULL, output->row_stride_bytes != 0,
                             jobs->arena, out_chain, error));
    const chain_job state = {*out_chain, output, ulna_element_bytes(output)};
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = run_rows,
                                     ULNA_STATE(state),
                                     .items = count ? count / out_chain->columns : 0,
                                     .columns = out_chain->columns,
                                     .cycles = out_chain->cycles * (double)count},
                         error);
}

ulna_status ulna_jobs_add_chain(ulna_jobs *jobs, ulna_tensor *first, const ulna_link *links,
                                int count, ulna_tensor *target, ulna_error *error) {
    ulna_node nodes[ULNA_CHAIN_MAX_NODES];
    ulna_tensor results[ULNA_CHAIN_MAX_NODES];
    ulna_tensor *tensors[ULNA_CHAIN_MAX_NODES][3];
    for (int i = 0; i < count; i++) {
        const bool is_last = i == count - 1;
        results[i] = (ulna_tensor){.type = links[i].type, .shape = target->shape};
        tensors[i][0] = i > 0 ? &results[i - 1] : first;
        tensors[i][1] = links[i].second;
        tensors[i][2] = is_last ? target : &results[i];
        nodes[i] = (ulna_node){links[i].op,
                               (void *)links[i].attrs,
                               links[i].second ? 2 : 1,
                               1,
                               tensors[i],
                               &tensors[i][2],
                               .next = is_last ? NULL : &nodes[i + 1]};
    }
    ulna_chain chain;
    return add_chain(jobs, nodes, &nodes[count - 1], &chain, error);
}

ulna_status ulna_jobs_add_elementwise(ulna_jobs *jobs, const ulna_op *op, void *attrs,
                                      ulna_tensor *first, ulna_tensor *second, ulna_tensor *target,
                                      ulna_error *error) {
    if (op == &ulna_op_convert && ulna_casts_per_channel(first, &target->type)) {
        return ulna_jobs_add_per_channel_cast(jobs, first, target, error);
    }
    const ulna_link link = {op, attrs, second, target->type};
    return ulna_jobs_add_chain(jobs, first, &link, 1, target, error);
}

ulna_status ulna_jobs_add_cast(ulna_jobs *jobs, ulna_tensor *tensor, const ulna_type *type,
                               ulna_tensor **out_tensor, ulna_error *error) {
    *out_tensor = tensor;
    if (ulna_type_equal(&tensor->type, type)) {
        return ULNA_OK;
    }
    ULNA_TRY(ulna_jobs_temporary(jobs, type, &tensor->shape, out_tensor, error));
    return ulna_jobs_add_elementwise(jobs, &ulna_op_convert, NULL, tensor, NULL, *out_tensor,
                                     error);
}

static bool is_per_channel_cast(const ulna_node *node) {
    return node->op == &ulna_op_convert &&
           ulna_casts_per_channel(node->inputs[0], &node->outputs[0]->type);
}

bool ulna_cpu_casts_to_floats(const ulna_tensor *tensor) {
    const ulna_type *type = &tensor->type;
    const bool is_sums = type->dtype == ULNA_INT32 && ulna_type_is_per_tensor(type) &&
                         ulna_type_zero_point(type, 0) == 0;
    return is_sums || ulna_cpu_is_number(type) ||
           ulna_casts_per_channel(tensor, ULNA_TYPE(ULNA_FLOAT32));
}

static ulna_status supports(const ulna_cpu *cpu, const ulna_node *node, ulna_error *reason) {
    ulna_lowering lowering;
    return ulna_cpu_takes_types(
        is_per_channel_cast(node) || ulna_lowering_for(cpu, node, &lowering), node, reason);
}

static ulna_status compile(const ulna_cpu *cpu, ulna_node *node,
                           const ulna_compile_context *context, uint32_t *out_consumed,
                           ulna_error *error) {
    (void)cpu;
    *out_consumed = 0;
    return ulna_has_table(node) ? ulna_table_compile(node, context->arena, error) : ULNA_OK;
}

static void offer_overwrites(const ulna_chain *chain, const ulna_plan_context *context,
                             ulna_tensor *output) {
    for (int i = 0; i < chain->stage_count * ULNA_MAP_OPERANDS; i++) {
        const ulna_tensor *input =
            chain->stages[i / ULNA_MAP_OPERANDS].operands[i % ULNA_MAP_OPERANDS].tensor;
        if (input && ulna_element_bytes(input) == ulna_element_bytes(output) &&
            ulna_shape_count(&input->shape) == ulna_shape_count(&output->shape)) {
            ulna_plan_allow_overwrite(context, input, output);
        }
    }
}

static ulna_status add_elementwise(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    if (is_per_channel_cast(node)) {
        return ulna_jobs_add_per_channel_cast(jobs, node->inputs[0], node->outputs[0], error);
    }
    const ulna_fusion_pattern followers = {ULNA_FUSE_CHAIN, ULNA_CHAIN_MAX_NODES - 1,
                                           .accepts = ulna_chain_accepts, .state = jobs->cpu};
    ulna_node *last = ulna_fusion_match(jobs->context, node, &followers);
    jobs->last = last ? last : node;
    ulna_tensor *output = jobs->last->outputs[0];
    if (output->shape.rank > 0 && ulna_tensor_dim(output, -1) >= MIN_STRIDED_ROW &&
        ulna_chain_fits_rows(node, jobs->last)) {
        ulna_plan_write_into(jobs->context, output);
    }
    ulna_chain chain;
    ULNA_TRY(add_chain(jobs, node, jobs->last, &chain, error));
    if (!output->row_stride_bytes) {
        offer_overwrites(&chain, jobs->context, output);
    }
    return ulna_hand_chain_on(&chain, jobs->last, jobs->context, error);
}

ULNA_DEFINE_CPU_OPERATOR(elementwise, supports, compile);
