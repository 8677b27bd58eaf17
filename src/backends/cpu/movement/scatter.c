// Scatters of slices and of single elements, which replace what is there or combine with it.
#include "backends/cpu/elementwise/chain.h"
#include "backends/cpu/movement/copy.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/movement/positions.h"
#include "backends/cpu/operators.h"

// A slice this long is worth a call of a vector kernel.
enum {
    MIN_VECTOR_SLICE = 16
};

typedef struct scatter_job {
    ulna_picks picks;
    ulna_scatter_kind kind;
    ulna_chain chain; // Combines a slice with its update; or has no stages.
} scatter_job;

// Some slices, or the same columns of each.
typedef struct slices {
    int64_t count;
    const int64_t *positions;
    const char *updates;
    ptrdiff_t update_stride_bytes;
    char *target;
    int64_t columns;
} slices;

// Gives each element the `formula` of its `old` value and its `update`.
#define EACH_UPDATE(type, formula)                                                                 \
    for (int64_t column = 0; column < part.columns; column++) {                                    \
        for (int64_t i = 0; i < part.count; i++) {                                                 \
            type *element = (type *)part.target + part.positions[i] + column;                      \
            const type old = *element;                                                             \
            type update;                                                                           \
            memcpy(&update, part.updates + i * part.update_stride_bytes + column * sizeof update,  \
                   sizeof update);                                                                 \
            *element = (type)(formula);                                                            \
            (void)old;                                                                             \
        }                                                                                          \
    }

// Integers wrap, so they are added and multiplied as `wrapping`, which is unsigned.
#define COMBINE(type, wrapping, keeps_nan)                                                         \
    if (kind == ULNA_SCATTER_ADD) {                                                                \
        EACH_UPDATE(wrapping, old + update)                                                        \
    } else if (kind == ULNA_SCATTER_SUB) {                                                         \
        EACH_UPDATE(wrapping, old - update)                                                        \
    } else if (kind == ULNA_SCATTER_MUL) {                                                         \
        EACH_UPDATE(wrapping, old *update)                                                         \
    } else if (kind == ULNA_SCATTER_MIN) {                                                         \
        EACH_UPDATE(type, (keeps_nan) ? update : update < old ? update : old)                      \
    } else {                                                                                       \
        EACH_UPDATE(type, (keeps_nan) ? update : update > old ? update : old)                      \
    }

static bool has_plain_loops(ulna_dtype dtype) {
    return dtype == ULNA_FLOAT32 || dtype == ULNA_FLOAT64 || dtype == ULNA_INT32 ||
           dtype == ULNA_INT64;
}

static void combine_elements(ulna_scatter_kind kind, ulna_dtype dtype, slices part) {
    if (dtype == ULNA_FLOAT32) {
        COMBINE(float, float, isnan(update))
    } else if (dtype == ULNA_FLOAT64) {
        COMBINE(double, double, isnan(update))
    } else if (dtype == ULNA_INT32) {
        COMBINE(int32_t, uint32_t, false)
    } else {
        COMBINE(int64_t, uint64_t, false)
    }
}

static void replace_slices(int bytes, slices part) {
    if (part.columns > 1) {
        for (int64_t i = 0; i < part.count; i++) {
            memcpy(part.target + part.positions[i] * bytes,
                   part.updates + i * part.update_stride_bytes, part.columns * bytes);
        }
    } else if (bytes == 8) {
        EACH_UPDATE(uint64_t, update)
    } else if (bytes == 4) {
        EACH_UPDATE(uint32_t, update)
    } else if (bytes == 2) {
        EACH_UPDATE(uint16_t, update)
    } else {
        EACH_UPDATE(uint8_t, update)
    }
}

// The updates start `offset` elements into their tensor.
static void combine_slices(const scatter_job *job, int64_t offset, slices part) {
    const int bytes = job->picks.element_bytes;
    for (int64_t i = 0; i < part.count; i++) {
        // The slices are anywhere, so the processor cannot predict them.
        const char *later = part.target + part.positions[ulna_min(i + 8, part.count - 1)] * bytes;
        __builtin_prefetch(later);
        __builtin_prefetch(later + ulna_min(part.columns * bytes - 1, ULNA_LINE_BYTES));
        char *slice = part.target + part.positions[i] * bytes;
        ulna_chain_run_row(&job->chain, slice, offset + i * job->picks.length, part.columns);
    }
}

// Several updates may have one position, so the job is shared only by the slices' columns.
static void scatter_slices(const void *state, const ulna_share *share) {
    const scatter_job *job = state;
    const ulna_picks *picks = &job->picks;
    const ulna_tensor *output = picks->node->outputs[0];
    const int bytes = picks->element_bytes;
    int64_t buffer[ULNA_POSITION_BLOCK];
    for (int64_t first = 0; first < picks->count; first += ULNA_POSITION_BLOCK) {
        const int64_t count = ulna_min(ULNA_POSITION_BLOCK, picks->count - first);
        const int64_t offset = first * picks->length + share->first_column;
        const slices part = {count,
                             ulna_picks_positions(picks, first, count, buffer),
                             (const char *)picks->node->inputs[2]->data + offset * bytes,
                             picks->length * bytes,
                             (char *)output->data + share->first_column * bytes,
                             share->columns};
        if (job->kind == ULNA_SCATTER_UPDATE) {
            replace_slices(bytes, part);
        } else if (job->chain.stage_count == 0) {
            combine_elements(job->kind, output->type.dtype, part);
        } else {
            combine_slices(job, offset, part);
        }
    }
}

static ulna_status supports(const ulna_cpu *cpu, const ulna_node *node, ulna_error *reason) {
    const ulna_type *type = &node->outputs[0]->type;
    const bool combines = ((const ulna_scatter_attrs *)node->attrs)->kind != ULNA_SCATTER_UPDATE;
    const bool is_plain = ulna_cpu_is_number(type) && !type->quantization;
    ULNA_TRY(ulna_cpu_takes_types(
        ulna_element_bytes(node->inputs[1]) > 0 && (is_plain || !combines), node, reason));
    return ulna_cpu_supports_moving(cpu, node, reason);
}

static ulna_status add_scatter(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    static const ulna_binary_kind COMBINERS[] = {
        [ULNA_SCATTER_ADD] = ULNA_BINARY_ADD, [ULNA_SCATTER_SUB] = ULNA_BINARY_SUB,
        [ULNA_SCATTER_MUL] = ULNA_BINARY_MUL, [ULNA_SCATTER_MIN] = ULNA_BINARY_MIN,
        [ULNA_SCATTER_MAX] = ULNA_BINARY_MAX,
    };
    const ulna_scatter_attrs *attrs = node->attrs;
    ulna_tensor *updates = node->inputs[2];
    scatter_job job = {.kind = attrs->kind};
    ULNA_TRY(
        ulna_jobs_add_picks(jobs, node, (ulna_gather_attrs){attrs->axis, 0}, &job.picks, error));
    ULNA_TRY(ulna_jobs_add_inherit(jobs, node->inputs[0], node->outputs[0], error));
    if (attrs->kind != ULNA_SCATTER_UPDATE &&
        (job.picks.length >= MIN_VECTOR_SLICE || !has_plain_loops(updates->type.dtype))) {
        // To the chain, all the updates are one row, and each slice is some of its columns.
        ulna_tensor current = {.type = updates->type, .shape = updates->shape};
        ulna_tensor *operands[] = {&current, updates};
        const ulna_node combine = {&ulna_op_binary,
                                   &(ulna_binary_attrs){.kind = COMBINERS[attrs->kind]},
                                   2,
                                   1,
                                   operands,
                                   .outputs = operands};
        ULNA_TRY(ulna_chain_plan(jobs->cpu, &combine, &combine, &current, false, jobs->arena,
                                 &job.chain, error));
    }
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = scatter_slices,
                                     ULNA_STATE(job),
                                     .items = 1,
                                     .columns = job.picks.length,
                                     .cycles = (double)ulna_shape_count(&updates->shape) / 2},
                         error);
}

ULNA_DEFINE_CPU_OPERATOR(scatter, supports, NULL);
