// The operators that make lists whose length is data: range and nonzero.
#include <string.h>

#include "backends/cpu/jobs.h"
#include "backends/cpu/operators.h"
#include "backends/cpu/pipeline.h"
#include "ops/indexing.h"

enum {
    RANGE_BLOCK = 512,
    FLAG_BLOCK = 1024
};

// `wide` is the output as float32, float64 or int64.
typedef struct list_job {
    const ulna_node *node;
    ulna_tensor *wide;
    ulna_tensor *flags; // For nonzero: its input as bool.
    ulna_mapper add;    // For range: of int64.
} list_job;

// Runs the job on the output itself if that has the wide type, else on a temporary.
static ulna_status add_list(ulna_jobs *jobs, list_job *state, const ulna_job *job,
                            ulna_error *error) {
    ulna_tensor *output = state->node->outputs[0];
    const ulna_dtype dtype = ulna_dtype_is_float(output->type.dtype)
                                 ? ulna_cpu_working_dtype(&output->type)
                                 : ULNA_INT64;
    state->wide = output;
    if (output->type.dtype == dtype) {
        return ulna_jobs_add(jobs, job, error);
    }
    ULNA_TRY(ulna_jobs_temporary(jobs, ULNA_TYPE(dtype), &output->shape, &state->wide, error));
    ULNA_TRY(ulna_jobs_add(jobs, job, error));
    return ulna_jobs_add_elementwise(jobs, &ulna_op_convert, NULL, state->wide, NULL, output,
                                     error);
}

// After the first block, a kernel makes each from that.
static void count_integers(const list_job *job, const ulna_share *share) {
    const uint64_t increment = ulna_get_integer(job->node->inputs[2], 0);
    const uint64_t first = ulna_get_integer(job->node->inputs[0], 0) + share->first * increment;
    const int64_t count = share->end - share->first;
    uint64_t *values = (uint64_t *)job->wide->data + share->first;
    for (int64_t i = 0; i < ulna_min(count, RANGE_BLOCK); i++) {
        values[i] = first + i * increment;
    }
    for (int64_t i = RANGE_BLOCK; i < count; i += RANGE_BLOCK) {
        const uint64_t offset = i * increment;
        job->add.kernel(
            &(ulna_map){1,
                        ulna_min(count - i, RANGE_BLOCK),
                        (char *)(values + i),
                        0,
                        {{.data = (const char *)values}, {(const char *)&offset, 0, true}}},
            &job->add.settings);
    }
}

static void count_up(const void *state, const ulna_share *share) {
    const list_job *job = state;
    ulna_tensor *const *inputs = job->node->inputs;
    const int64_t end = share->end;
    if (job->wide->type.dtype == ULNA_INT64) {
        count_integers(job, share);
        return;
    }
    const double start = ulna_get_real(inputs[0], 0);
    const double increment = ulna_get_real(inputs[2], 0);
    const int bytes = ulna_element_bytes(job->wide);
    typedef double two_doubles __attribute__((vector_size(16)));
    typedef float two_floats __attribute__((vector_size(8)));
    two_doubles counts = {(double)share->first, (double)share->first + 1};
    char *target = job->wide->data;
    int64_t i = share->first;
    for (; bytes == 4 && i + 2 <= end; i += 2, counts += 2) {
        const two_floats pair = __builtin_convertvector(start + counts * increment, two_floats);
        memcpy(target + i * 4, &pair, sizeof pair);
    }
    for (; bytes == 8 && i + 2 <= end; i += 2, counts += 2) {
        const two_doubles pair = start + counts * increment;
        memcpy(target + i * 8, &pair, sizeof pair);
    }
    if (i < end) {
        ulna_set_real(job->wide, i, start + (double)i * increment);
    }
}

static ulna_status add_range(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    list_job state = {.node = node,
                      .add = ulna_cpu_binary_mapper(jobs->cpu, ULNA_BINARY_ADD, ULNA_INT64)};
    const int64_t count = node->outputs[0]->shape.dims[0];
    return add_list(
        jobs, &state,
        &(ulna_job){.work = count_up, ULNA_STATE(state), .items = count, .cycles = (double)count},
        error);
}

ULNA_DEFINE_CPU_OPERATOR(range, ulna_cpu_supports_numbers, NULL);

// Lists the flags that are set among `count`, which is at most FLAG_BLOCK, and returns how many.
static int list_flags(const uint8_t *flags, int count, uint16_t *out_offsets) {
    int found = 0;
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        uint64_t eight;
        memcpy(&eight, flags + i, sizeof eight);
        if (eight != 0) {
#pragma GCC unroll 8
            for (int j = i; j < i + 8; j++) {
                out_offsets[found] = (uint16_t)j;
                found += flags[j];
            }
        }
    }
    for (; i < count; i++) {
        out_offsets[found] = (uint16_t)i;
        found += flags[i];
    }
    return found;
}

static void list_coordinates(const void *state, const ulna_share *share) {
    (void)share;
    const list_job *job = state;
    const ulna_shape shape = job->flags->shape;
    const int last = shape.rank - 1;
    const int64_t count = ulna_shape_count(&shape);
    int64_t *next = job->wide->data;
    int64_t room = job->wide->shape.dims[0];
    int64_t row[ULNA_MAX_RANK] = {0}; // The coordinates of the row that starts at `row_start`.
    int64_t row_start = 0;
    uint16_t offsets[FLAG_BLOCK] = {0};
    for (int64_t first = 0; first < count; first += FLAG_BLOCK) {
        const int64_t found =
            ulna_min(room, list_flags((const uint8_t *)job->flags->data + first,
                                      (int)ulna_min(FLAG_BLOCK, count - first), offsets));
        room -= found;
        for (int64_t i = 0; i < found; i++, next += shape.rank) {
            const int64_t index = first + offsets[i];
            if (index - row_start >= shape.dims[last]) {
                int64_t rest = index / shape.dims[last];
                row_start = rest * shape.dims[last];
                for (int axis = last - 1; axis > 0; rest /= shape.dims[axis--]) {
                    row[axis] = rest % shape.dims[axis];
                }
                row[0] = rest;
            }
            next[0] = row[0];
            for (int axis = 1; axis < last; axis++) {
                next[axis] = row[axis];
            }
            next[last] = index - row_start;
        }
    }
}

static ulna_status add_nonzero(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    ulna_tensor *x = node->inputs[0];
    list_job state = {.node = node};
    ULNA_TRY(ulna_jobs_temporary(jobs, ULNA_TYPE(ULNA_BOOL), &x->shape, &state.flags, error));
    if (x->type.dtype == ULNA_BOOL) { // A caller's true may be any byte but 0.
        ULNA_TRY(ulna_jobs_view(jobs, x, ULNA_TYPE(ULNA_UINT8), &x->shape, &x, error));
    }
    ULNA_TRY(ulna_jobs_add_elementwise(jobs, &ulna_op_convert, NULL, x, NULL, state.flags, error));
    return add_list(jobs, &state,
                    &(ulna_job){.work = list_coordinates, ULNA_STATE(state), .items = 1}, error);
}

ULNA_DEFINE_CPU_OPERATOR(nonzero, ulna_cpu_supports_numbers, NULL);
