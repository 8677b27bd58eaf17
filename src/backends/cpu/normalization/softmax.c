// Softmax of floats, and of quantized bytes by their table.
#include "backends/cpu/jobs.h"
#include "backends/cpu/kernels/normalization.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/normalization/doubles.h"
#include "backends/cpu/operators.h"

// Short rows are turned into columns, a block at a time, so that vectors run across them.
enum {
    SHORT_ROW = 40,
    MIN_TURNED_SLABS = 8,
    MAX_TURNED_SLAB = 512,
    TURNED_ELEMENTS = 4096
};

// About this many results of a table are rounded together.
enum {
    TABLE_BLOCK_ELEMENTS = 1024
};

// The items of every job here are outer positions.
typedef struct softmax_job {
    const ulna_cpu *cpu;
    const ulna_node *node;
    ulna_lanes lanes;
    ulna_softmax softmax;
    int64_t block_slabs;
    ulna_mapper from_floats; // Rounds units of a quantized output.
} softmax_job;

static ulna_softmax part_at(const softmax_job *job, int64_t offset, ulna_plane plane) {
    ulna_softmax part = job->softmax;
    part.plane = plane;
    part.plane.source = (const char *)job->node->inputs[0]->data + offset * sizeof(float);
    part.plane.target = (char *)job->node->outputs[0]->data + offset * sizeof(float);
    return part;
}

static void along_rows(const void *state, const ulna_share *share) {
    const softmax_job *job = state;
    const int64_t size = job->lanes.size;
    const ulna_softmax part =
        part_at(job, share->first * size,
                (ulna_plane){share->end - share->first, size, .stride_bytes = size * 4});
    job->cpu->kernels.normalization->softmax_rows(&part);
}

// A slab is all that lies at one outer position. Small ones are transposed a block at a time, so
// that their columns together fill vectors.
static void across_slabs(const void *state, const ulna_share *share) {
    const softmax_job *job = state;
    const int64_t slab = job->lanes.size * job->lanes.inner;
    for (int64_t outer = share->first; outer < share->end; outer += job->block_slabs) {
        const int64_t slabs = ulna_min(job->block_slabs, share->end - outer);
        const int64_t columns = slabs * job->lanes.inner;
        ulna_softmax part = part_at(
            job, outer * slab, (ulna_plane){job->lanes.size, columns, .stride_bytes = columns * 4});
        char *target = part.plane.target;
        ulna_move_transposed(&job->cpu->kernels, sizeof(float), part.plane.source, slabs, slab,
                             share->scratch);
        part.plane.source = part.plane.target = share->scratch;
        job->cpu->kernels.normalization->softmax_columns(&part);
        ulna_move_transposed(&job->cpu->kernels, sizeof(float), share->scratch, slab, slabs,
                             target);
    }
}

static void down_columns(const void *state, const ulna_share *share) {
    const softmax_job *job = state;
    const ulna_lanes lanes = job->lanes;
    for (int64_t outer = share->first; outer < share->end; outer++) {
        const ulna_softmax part =
            part_at(job, outer * lanes.size * lanes.inner + share->first_column,
                    (ulna_plane){lanes.size, share->columns, .stride_bytes = lanes.inner * 4});
        job->cpu->kernels.normalization->softmax_columns(&part);
    }
}

// Leaves one lane's results in units of the output's scale.
static void look_up_lane(const softmax_job *job, const uint8_t *x, float units_in_one,
                         float *out_units) {
    const uint32_t *table = job->node->packed;
    const int flip = job->node->inputs[0]->type.dtype == ULNA_INT8 ? 0x80 : 0;
    const int64_t stride = job->lanes.inner;
    const int64_t end = job->lanes.size * stride;
    int64_t largest = 0;
    for (int64_t i = 0; i < end; i += stride) {
        largest = ulna_max(largest, x[i] ^ flip);
    }
    int64_t sum = 0;
    for (int64_t i = 0; i < end; i += stride) {
        sum += table[largest - (x[i] ^ flip)];
    }
    const float factor = units_in_one / (float)sum;
    for (int64_t i = 0; i < end; i += stride) {
        out_units[i] = (float)(int32_t)table[largest - (x[i] ^ flip)] * factor;
    }
}

static int64_t slabs_in_block(ulna_lanes lanes) {
    return ulna_max(TABLE_BLOCK_ELEMENTS / (lanes.size * lanes.inner), 1);
}

static void by_table(const void *state, const ulna_share *share) {
    const softmax_job *job = state;
    const ulna_tensor *output = job->node->outputs[0];
    const float units_in_one = ulna_combined_scale(1, 1, ulna_type_scale(&output->type, 0));
    const int64_t slab = job->lanes.size * job->lanes.inner;
    const int64_t block = slabs_in_block(job->lanes);
    float *units = share->scratch;
    for (int64_t outer = share->first; outer < share->end; outer += block) {
        const int64_t count = ulna_min(block, share->end - outer) * slab;
        const uint8_t *x = (const uint8_t *)job->node->inputs[0]->data + outer * slab;
        for (int64_t start = 0; start < count; start += slab) {
            for (int64_t i = start; i < start + job->lanes.inner; i++) {
                look_up_lane(job, x + i, units_in_one, units + i);
            }
        }
        ulna_map_run(job->from_floats.kernel, &job->from_floats.settings, units, count,
                     (char *)output->data + outer * slab * ulna_element_bytes(output));
    }
}

static bool has_table(const ulna_node *node) {
    return ulna_type_is_q8(&node->inputs[0]->type) &&
           !((const ulna_softmax_attrs *)node->attrs)->is_log;
}

static ulna_status compile(const ulna_cpu *cpu, ulna_node *node,
                           const ulna_compile_context *context, uint32_t *out_consumed,
                           ulna_error *error) {
    (void)cpu;
    *out_consumed = 0;
    if (has_table(node)) {
        uint32_t *table;
        ULNA_TRY_NEW(table, context->arena, 256, error);
        ulna_softmax_table(node, table);
        node->packed = table;
    }
    return ULNA_OK;
}

static ulna_status add_softmax(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_softmax_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    if (ulna_is_half(x)) {
        return ulna_jobs_add_widened(jobs, node, ULNA_INPUT(0), add_softmax, error);
    }
    const ulna_lanes lanes = ulna_lanes_of(&x->shape, attrs->axis, attrs->axis);
    if (x->type.dtype != ULNA_FLOAT32 && !has_table(node)) {
        return ulna_jobs_add_double_lanes(jobs, node, lanes, error);
    }
    const int64_t slab = lanes.size * lanes.inner;
    softmax_job state = {jobs->cpu, node, lanes,
                         .softmax = {.beta = attrs->beta, .is_log = attrs->is_log}};
    ulna_job job = {.work = along_rows,
                    ULNA_STATE(state),
                    .items = lanes.outer,
                    .cycles = 1.5 * (double)ulna_shape_count(&x->shape)};
    if (has_table(node)) {
        state.from_floats = ulna_cpu_from_floats(jobs->cpu, &node->outputs[0]->type, NULL);
        state.from_floats.settings.output_scale = 1;
        job.work = by_table;
        job.cycles *= 3;
        job.scratch_bytes = slabs_in_block(lanes) * slab * 4;
    } else if (lanes.outer >= MIN_TURNED_SLABS && 2 * lanes.inner <= jobs->cpu->kernels.lanes &&
               slab < (lanes.inner > 1 ? MAX_TURNED_SLAB : SHORT_ROW)) {
        job.work = across_slabs;
        state.block_slabs =
            ulna_round_up(TURNED_ELEMENTS / (slab + SHORT_ROW / 2), jobs->cpu->kernels.lanes);
        job.scratch_bytes = state.block_slabs * slab * 4;
    } else if (lanes.inner > 1) {
        job.work = down_columns;
        job.columns = lanes.inner;
    }
    if (node->graph && !has_table(node)) {
        ulna_plan_allow_overwrite(jobs->context, x, node->outputs[0]);
    }
    return ulna_jobs_add(jobs, &job, error);
}

ULNA_DEFINE_CPU_OPERATOR(softmax, ulna_cpu_supports_numbers, compile);
