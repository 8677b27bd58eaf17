// Sampling a picture at points: each output pixel is a weighted sum of pixels.
#include "backends/cpu/movement/sample.h"

#include <string.h>

#include "backends/cpu/channels_first.h"
#include "backends/cpu/operators.h"

enum {
    MAX_PIXELS = 1 << 28,
    SPARSE_PIXELS = 8 // For each point.
};

typedef struct sample_job {
    const ulna_node *node;
    const ulna_tensor *input; // The node's own, or else those with the channels first.
    const ulna_tensor *output;
    int64_t planes; // Of an entry: 1, or its channels.
    const ulna_kernels *kernels;
    int64_t entry_bytes; // Of the input.
} sample_job;

// The items are the points.
static void sample_points(const void *state, const ulna_share *share) {
    const sample_job *job = state;
    const int64_t *sizes = job->node->inputs[0]->shape.dims + 1;
    const ulna_tensor *points = job->node->inputs[1];
    const int axes = (int)ulna_tensor_dim(points, -1);
    const int64_t entry_points = ulna_shape_product(&points->shape, 1, points->shape.rank - 1);
    float coordinates[ULNA_SAMPLE_POINTS] = {0};
    ulna_point_taps *taps = share->scratch;
    for (int64_t point = share->first, count; point < share->end; point += count) {
        count = ulna_min(ulna_min(share->end - point, entry_points - point % entry_points),
                         ULNA_SAMPLE_POINTS);
        taps->count = job->entry_bytes > 0;
        taps->points = (int)count;
        for (int i = 0; i < ULNA_SAMPLE_POINTS; i++) {
            taps->pixels[0][i] = 0;
            taps->weights[0][i] = 1;
        }
        for (int axis = 0; axis < axes && taps->count > 0; axis++) {
            const char *first = (const char *)points->data + (point * axes + axis) * 4;
            for (int64_t i = 0; i < count; i++) {
                memcpy(&coordinates[i], first + i * axes * 4, 4);
            }
            job->kernels->sample->split_taps(job->node->attrs, coordinates, (int32_t)sizes[axis],
                                             taps);
        }
        const int64_t channels = ulna_tensor_dim(job->node->inputs[0], -1) / job->planes;
        ulna_pixel_blend blend = {.outputs = count,
                                  .channels = channels,
                                  .taps = taps->count,
                                  .tap_stride = ULNA_SAMPLE_POINTS,
                                  .pixels = (const int32_t *)taps->pixels,
                                  .weights = (const float *)taps->weights,
                                  .start = &(float){0}};
        const int64_t first_plane = point / entry_points * job->planes;
        const int64_t plane_bytes = job->entry_bytes / job->planes;
        for (int64_t plane = first_plane; plane < first_plane + job->planes; plane++) {
            blend.source =
                plane_bytes ? (const char *)job->input->data + plane * plane_bytes : NULL;
            blend.target = (float *)job->output->data +
                           (plane * entry_points + point % entry_points) * channels;
            job->kernels->sample->sum_pixels(&blend);
        }
    }
}

// The pixels that one point reads.
typedef struct double_taps {
    int count;
    int64_t pixels[ULNA_MAX_SAMPLE_TAPS];
    double weights[ULNA_MAX_SAMPLE_TAPS];
} double_taps;

// The usual point is inside a picture, and is interpolated linearly.
static inline bool find_usual_taps(const ulna_tensor *x, const double point[2],
                                   double_taps *out_taps) {
    const int64_t *sizes = x->shape.dims + 1;
    if (!(point[0] >= 0 && point[0] < (double)(sizes[0] - 1) && point[1] >= 0 &&
          point[1] < (double)(sizes[1] - 1))) {
        return false;
    }
    const int64_t line = (int64_t)point[0];
    const int64_t column = (int64_t)point[1];
    const double down = point[0] - (double)line;
    const double across = point[1] - (double)column;
    out_taps->count = 4;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        out_taps->pixels[i] = (line + i / 2) * sizes[1] + column + i % 2;
        out_taps->weights[i] = (i / 2 ? down : 1 - down) * (i % 2 ? across : 1 - across);
    }
    return down > 0 && across > 0;
}

static void find_any_taps(const ulna_node *node, int64_t point, double_taps *out_taps) {
    const ulna_shape *shape = &node->inputs[0]->shape;
    const int axes = shape->rank - 2;
    out_taps->count = 1;
    out_taps->pixels[0] = 0;
    out_taps->weights[0] = 1;
    for (int axis = 0; axis < axes; axis++) {
        const int64_t size = shape->dims[1 + axis];
        const ulna_taps taps = ulna_sample_taps(
            node->attrs, ulna_get_real(node->inputs[1], point * axes + axis), size);
        const int before = out_taps->count;
        // Going backwards, no tap is overwritten before it has been split.
        for (int i = before * taps.count - 1; i >= 0; i--) {
            out_taps->pixels[i] =
                out_taps->pixels[i / taps.count] * size + taps.positions[i % taps.count];
            out_taps->weights[i] = out_taps->weights[i / taps.count] * taps.weights[i % taps.count];
        }
        out_taps->count *= taps.count;
    }
}

// A pixel of no weight is not read.
static inline void blend_doubles(const double_taps *taps, int count, bool may_skip,
                                 const char *source, int64_t channels, double *out_sums) {
    for (int64_t c = 0; c < channels; c++) {
        double sum = 0;
#pragma GCC unroll 4
        for (int tap = 0; tap < count; tap++) {
            double value;
            memcpy(&value, source + (taps->pixels[tap] * channels + c) * 8, sizeof value);
            sum += may_skip && taps->weights[tap] == 0 ? 0 : taps->weights[tap] * value;
        }
        out_sums[c] = sum;
    }
}

static void sample_doubles(const void *state, const ulna_share *share) {
    const sample_job *job = state;
    const ulna_node *node = job->node;
    const ulna_tensor *x = node->inputs[0];
    const ulna_tensor *points = node->inputs[1];
    const int64_t channels = ulna_tensor_dim(x, -1);
    const int64_t entry_points = ulna_shape_product(&points->shape, 1, points->shape.rank - 1);
    const bool may_be_usual = x->shape.rank == 4 && points->type.dtype == ULNA_FLOAT64 &&
                              ((const ulna_sample_attrs *)node->attrs)->mode == ULNA_RESIZE_LINEAR;
    for (int64_t point = share->first; point < share->end; point++) {
        const char *source =
            job->entry_bytes
                ? (const char *)x->data + ulna_quotient(point, entry_points) * job->entry_bytes
                : ""; // An empty picture has no taps.
        double *sums = (double *)node->outputs[0]->data + point * channels;
        double coordinates[2] = {-1, -1};
        if (may_be_usual) {
            memcpy(coordinates, (const char *)points->data + point * sizeof coordinates,
                   sizeof coordinates);
        }
        double_taps usual;
        if (find_usual_taps(x, coordinates, &usual)) {
            blend_doubles(&usual, 4, false, source, channels, sums);
        } else {
            double_taps any;
            find_any_taps(node, point, &any);
            blend_doubles(&any, any.count, true, source, channels, sums);
        }
    }
}

ulna_status ulna_jobs_add_pixel_blends(ulna_jobs *jobs, const ulna_node *node, ulna_job job,
                                       double taps, ulna_error *error) {
    const ulna_shape *input = &node->inputs[0]->shape;
    const ulna_shape *output = &node->outputs[0]->shape;
    const int64_t pixels = ulna_shape_product(input, 1, input->rank - 1);
    if (pixels > MAX_PIXELS) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "a picture of %" PRId64 " pixels is too large to sample", pixels);
    }
    job.items = ulna_shape_product(output, 0, output->rank - 1);
    job.cycles = (double)job.items * taps * (3 + (double)ulna_tensor_dim(node->outputs[0], -1) / 8);
    return ulna_jobs_add(jobs, &job, error);
}

static ulna_status add_points(ulna_jobs *jobs, sample_job state, ulna_error *error) {
    const ulna_tensor *x = state.input;
    const bool has_doubles = x->type.dtype == ULNA_FLOAT64;
    state.kernels = &jobs->cpu->kernels;
    state.entry_bytes = ulna_shape_product(&x->shape, 1, x->shape.rank) * ulna_element_bytes(x);
    const ulna_job job = {.work = has_doubles ? sample_doubles : sample_points,
                          ULNA_STATE(state),
                          .scratch_bytes = sizeof(ulna_point_taps)};
    return ulna_jobs_add_pixel_blends(jobs, state.node, job, has_doubles ? 30 : 4, error);
}

static ulna_status add_sample(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const ulna_dtype dtype = node->inputs[0]->type.dtype;
    if (dtype != ULNA_FLOAT64 &&
        (dtype != ULNA_FLOAT32 || node->inputs[1]->type.dtype != ULNA_FLOAT32)) {
        return ulna_jobs_add_widened(jobs, node, UINT32_MAX, add_sample, error);
    }
    return add_points(jobs, (sample_job){node, node->inputs[0], node->outputs[0], .planes = 1},
                      error);
}

ULNA_DEFINE_CPU_OPERATOR(sample, ulna_cpu_supports_numbers, NULL);

static ulna_status add_planar_sample(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    ulna_planar_nodes nodes;
    ulna_match_planar(node, jobs->context, &nodes);
    jobs->last = nodes.last;
    const sample_job state = {.node = nodes.inner,
                              .input = node->inputs[0],
                              .output = nodes.last->outputs[0],
                              .planes = ulna_tensor_dim(node->inputs[0], 1)};
    return add_points(jobs, state, error);
}

// A few points cost less to read from each plane than the picture does to transpose.
ulna_status ulna_planar_sample_try(const ulna_cpu *cpu, const ulna_planar_nodes *nodes,
                                   const ulna_plan_context *context, ulna_step_spec *out_step,
                                   ulna_error *error) {
    const ulna_node *sample = nodes->inner;
    const bool pays = nodes->first != sample && sample->inputs[1]->type.dtype == ULNA_FLOAT32 &&
                      ulna_tensor_count(sample->inputs[0]) >
                          SPARSE_PIXELS * ulna_tensor_count(sample->outputs[0]);
    return pays ? ulna_jobs_plan(cpu, nodes->first, context, add_planar_sample, out_step, error)
                : ULNA_OK;
}
