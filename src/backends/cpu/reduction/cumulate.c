// Running sums and products. Sums of 32 and 64 bits have a kernel. For the rest, a tile of rows is
// widened, scanned in place and narrowed.
#include <string.h>

#include "backends/cpu/jobs.h"
#include "backends/cpu/movement/move.h"
#include "backends/cpu/operators.h"
#include "backends/cpu/reduction/fold.h"

enum {
    MIN_VECTOR_COLUMNS = 32,
    MAX_TILE_COLUMNS = 256,
    TURNED_ROWS = 16,
    MAX_TURNED_BYTES = 256 << 10,
};

typedef struct cumulate_job {
    const ulna_node *node;
    ulna_lanes lanes;
    ulna_fold fold;
    bool has_kernel;
    uint64_t identity; // In the working type.
} cumulate_job;

// Scans two columns at once, so that one sum's latency hides the other's. An odd column is its own
// partner.
#define SCAN_COLUMNS(type, operation)                                                              \
    for (int64_t column = 0; column < columns; column += 2) {                                      \
        const int64_t partner = column + 1 < columns;                                              \
        type *at = (type *)start + column;                                                         \
        type first = at[0];                                                                        \
        type second = at[partner];                                                                 \
        for (int64_t row = 0; row < rows; row++) {                                                 \
            at += stride;                                                                          \
            first = first operation at[0];                                                         \
            second = second operation at[partner];                                                 \
            at[0] = first;                                                                         \
            at[partner] = second;                                                                  \
        }                                                                                          \
    }

// `start` is the row of totals so far. The rows to add follow it, `stride` elements apart.
static void scan(const ulna_fold *fold, char *start, int64_t rows, int64_t columns,
                 int64_t stride) {
    const bool adds = fold->combine.settings.kind == ULNA_BINARY_ADD;
    if (columns >= MIN_VECTOR_COLUMNS || fold->working == ULNA_FLOAT32) {
        const ptrdiff_t bytes = stride * fold->working_bytes;
        for (int64_t row = 0; row < rows; row++, start += bytes) {
            const ulna_map map = {
                1, columns, start + bytes, 0, {{.data = start}, {.data = start + bytes}}};
            fold->combine.kernel(&map, &fold->combine.settings);
        }
    } else if (fold->working == ULNA_FLOAT64 && adds) {
        SCAN_COLUMNS(double, +)
    } else if (fold->working == ULNA_FLOAT64) {
        SCAN_COLUMNS(double, *)
    } else if (adds) {
        SCAN_COLUMNS(uint64_t, +)
    } else {
        SCAN_COLUMNS(uint64_t, *)
    }
}

// The lanes of `columns` neighbours, from the element `first`.
static void cumulate_columns(const cumulate_job *job, int64_t first, int64_t columns) {
    _Alignas(64) char tile[ULNA_FOLD_TILE_BYTES + 2 * MAX_TILE_COLUMNS * 8];
    const ulna_cumulate_attrs *attrs = job->node->attrs;
    const ulna_fold *fold = &job->fold;
    const ulna_lanes lanes = job->lanes;
    const int input_bytes = fold->widening.source_bytes;
    const int output_bytes = ulna_element_bytes(job->node->outputs[0]);
    const ptrdiff_t row_bytes = columns * fold->working_bytes;
    const int64_t most_rows = ULNA_FOLD_TILE_BYTES / row_bytes;
    char *values = tile + MAX_TILE_COLUMNS * 8;
    char totals[MAX_TILE_COLUMNS * 8 + 8];
    for (int64_t i = 0; i < columns; i++) {
        memcpy(totals + i * fold->working_bytes, &job->identity, sizeof job->identity);
    }
    for (int64_t done = 0; done < lanes.size; done += most_rows) {
        const int64_t rows = ulna_min(most_rows, lanes.size - done);
        const int64_t index =
            first + (attrs->reverse ? lanes.size - done - rows : done) * lanes.inner;
        const char *source = (const char *)job->node->inputs[0]->data + index * input_bytes;
        ulna_pipeline_run(
            &fold->widening,
            &(ulna_map){
                rows, columns, values, row_bytes, {{source, lanes.inner * input_bytes, false}}});
        const int direction = attrs->reverse ? -1 : 1;
        char *start = attrs->reverse ? values + rows * row_bytes : values - row_bytes;
        memcpy(start, totals, row_bytes);
        scan(fold, start, rows, columns, direction * columns);
        memcpy(totals, start + direction * rows * row_bytes, row_bytes);
        const ulna_map results = {
            rows,
            columns,
            (char *)job->node->outputs[0]->data + index * output_bytes,
            lanes.inner * output_bytes,
            {{.data = attrs->exclusive ? values - direction * row_bytes : values}}};
        ulna_fold_finish(fold, 1, &results);
    }
}

// `columns` neighbours in each of `planes` outer positions.
static void sum_columns(const cumulate_job *job, ulna_lanes lanes, const char *source, char *target,
                        int64_t columns, int64_t planes) {
    const ulna_cumulate_attrs *attrs = job->node->attrs;
    const ulna_tensor *output = job->node->outputs[0];
    const int bytes = ulna_element_bytes(output);
    const int64_t offset = attrs->reverse ? (lanes.size - 1) * lanes.inner * bytes : 0;
    ulna_running_sums sums = {output->type.dtype,
                              lanes.size - attrs->exclusive,
                              columns,
                              source + offset,
                              target + offset,
                              (attrs->reverse ? -lanes.inner : lanes.inner) * bytes,
                              planes,
                              lanes.size * lanes.inner * bytes};
    if (attrs->exclusive) {
        for (int64_t plane = 0; plane < planes; plane++) {
            memset(sums.target + plane * sums.plane_bytes, 0, columns * bytes);
        }
        sums.target += sums.rows > 0 ? sums.stride_bytes : 0;
    }
    job->fold.kernels->running_sums(&sums);
}

// Each sum along a row waits for the one before, so a block of rows is turned into columns.
static void sum_turned_rows(const void *state, const ulna_share *share) {
    const cumulate_job *job = state;
    const int bytes = ulna_element_bytes(job->node->outputs[0]);
    const int64_t size = job->lanes.size;
    char *turned = share->scratch;
    char *sums = turned + TURNED_ROWS * size * bytes;
    for (int64_t row = share->first; row < share->end; row += TURNED_ROWS) {
        const int64_t rows = ulna_min(TURNED_ROWS, share->end - row);
        const int64_t offset = row * size * bytes;
        ulna_move_transposed(job->fold.kernels, bytes,
                             (const char *)job->node->inputs[0]->data + offset, rows, size, turned);
        sum_columns(job, (ulna_lanes){.outer = 1, .size = size, .inner = rows}, turned, sums, rows,
                    1);
        ulna_move_transposed(job->fold.kernels, bytes, sums, size, rows,
                             (char *)job->node->outputs[0]->data + offset);
    }
}

// The items are outer positions, and their columns the inner ones.
static void cumulate_lanes(const void *state, const ulna_share *share) {
    const cumulate_job *job = state;
    const bool has_kernel = job->has_kernel;
    const int bytes = job->fold.widening.source_bytes;
    const int64_t most_columns = has_kernel ? ULNA_RUNNING_SUM_COLUMNS : MAX_TILE_COLUMNS;
    const int64_t planes =
        has_kernel && share->columns <= most_columns ? share->end - share->first : 1;
    for (int64_t outer = share->first; outer < share->end; outer += planes) {
        const int64_t first = outer * job->lanes.size * job->lanes.inner + share->first_column;
        for (int64_t column = 0; column < share->columns; column += most_columns) {
            const int64_t columns = ulna_min(most_columns, share->columns - column);
            if (has_kernel) {
                const int64_t offset = (first + column) * bytes;
                sum_columns(job, job->lanes, (const char *)job->node->inputs[0]->data + offset,
                            (char *)job->node->outputs[0]->data + offset, columns, planes);
            } else {
                cumulate_columns(job, first + column, columns);
            }
        }
    }
}

static ulna_status add_cumulate(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const bool is_product = ((const ulna_cumulate_attrs *)node->attrs)->is_product;
    const ulna_tensor *x = node->inputs[0];
    const int axis = (int)ulna_get_index(node->inputs[1], 0);
    cumulate_job job = {node, .lanes = ulna_lanes_of(&x->shape, axis, axis)};
    const ulna_fold_spec spec = {&x->type, &node->outputs[0]->type,
                                 is_product ? ULNA_REDUCE_PRODUCT : ULNA_REDUCE_SUM,
                                 .is_running = true};
    ulna_fold_init(jobs->cpu, &spec, &job.fold);
    ulna_set_real(&(ulna_tensor){.type.dtype = job.fold.working, .data = &job.identity}, 0,
                  is_product);
    job.has_kernel = !is_product && job.fold.widening.source_bytes >= 4;
    const int64_t turned_bytes = TURNED_ROWS * job.lanes.size * (int64_t)sizeof(float);
    const bool turns = job.has_kernel && x->type.dtype == ULNA_FLOAT32 && job.lanes.inner == 1 &&
                       job.lanes.outer >= TURNED_ROWS / 2 && job.lanes.size >= TURNED_ROWS &&
                       turned_bytes <= MAX_TURNED_BYTES;
    return ulna_jobs_add(jobs,
                         &(ulna_job){.work = turns ? sum_turned_rows : cumulate_lanes,
                                     .scratch_bytes = turns ? 2 * turned_bytes : 0,
                                     ULNA_STATE(job),
                                     .items = job.lanes.outer,
                                     .columns = job.lanes.inner,
                                     .cycles = 1.5 * (double)ulna_shape_count(&x->shape)},
                         error);
}

ULNA_DEFINE_CPU_OPERATOR(cumulate, ulna_cpu_supports_numbers, NULL);
