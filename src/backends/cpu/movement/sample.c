// Sampling a picture at points and over regions: each output pixel is a weighted sum of pixels.
#include "backends/cpu/kernels/sample.h"

#include <string.h>

#include "backends/cpu/jobs.h"
#include "backends/cpu/operators.h"

enum {
    MAX_PIXELS = 1 << 28,
    LIST_TAPS = 256
};

typedef struct sample_job {
    const ulna_kernels *kernels;
    const ulna_node *node;
    int64_t entry_bytes; // Of x.
    int64_t most_taps;   // Of a region's cell.
} sample_job;

static ulna_pixel_blend blend_at(const sample_job *job, int64_t entry, int64_t output_pixel) {
    const int64_t channels = ulna_tensor_dim(job->node->inputs[0], -1);
    return (ulna_pixel_blend){
        .outputs = 1,
        .channels = channels,
        .tap_stride = 1,
        .source = job->entry_bytes
                      ? (const char *)job->node->inputs[0]->data + entry * job->entry_bytes
                      : NULL,
        .target = (float *)job->node->outputs[0]->data + output_pixel * channels};
}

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
        ulna_pixel_blend blend = blend_at(job, point / entry_points, point);
        blend.outputs = count;
        blend.taps = taps->count;
        blend.tap_stride = ULNA_SAMPLE_POINTS;
        blend.pixels = (const int32_t *)taps->pixels;
        blend.weights = (const float *)taps->weights;
        job->kernels->sample->sum_pixels(&blend);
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

// Adds each position's share of a cell to `shares`, which are zero, and gives the range that has
// any.
static void share_out(const ulna_node *node, int64_t pixel, int axis, float *shares,
                      int64_t out_range[2]) {
    const int64_t size = node->inputs[0]->shape.dims[1 + axis];
    const ulna_cell_axis cell = ulna_region_cell(node, pixel, axis);
    out_range[0] = size;
    out_range[1] = 0;
    for (int sample = 0; sample < cell.count; sample++) {
        const ulna_taps taps = ulna_region_taps(&cell, sample, size);
        for (int i = 0; i < taps.count; i++) {
            shares[taps.positions[i]] += (float)(taps.weights[i] / cell.count);
            out_range[0] = ulna_min(out_range[0], taps.positions[i]);
            out_range[1] = ulna_max(out_range[1], taps.positions[i] + 1);
        }
    }
}

static ulna_pixel_blend blend_of_cell(const sample_job *job, int64_t pixel) {
    const int64_t cells = ulna_shape_product(&job->node->outputs[0]->shape, 1, 3);
    return blend_at(job, ulna_get_integer(job->node->inputs[2], pixel / cells), pixel);
}

// The items are the cells of all regions.
static void average_cells(const void *state, const ulna_share *share) {
    const sample_job *job = state;
    const int64_t *sizes = job->node->inputs[0]->shape.dims;
    int32_t *pixels = share->scratch;
    float *weights = (float *)(pixels + job->most_taps);
    float *line_shares = weights + job->most_taps;
    float *column_shares = line_shares + sizes[1];
    for (int64_t pixel = share->first; pixel < share->end; pixel++) {
        int64_t lines[2];
        int64_t columns[2];
        memset(line_shares, 0, (sizes[1] + sizes[2]) * sizeof(float));
        share_out(job->node, pixel, 0, line_shares, lines);
        share_out(job->node, pixel, 1, column_shares, columns);
        ulna_pixel_blend blend = blend_of_cell(job, pixel);
        for (int64_t y = lines[0]; y < lines[1]; y++) {
            for (int64_t x = columns[0]; line_shares[y] != 0 && x < columns[1]; x++) {
                if (column_shares[x] != 0) {
                    pixels[blend.taps] = (int32_t)(y * sizes[2] + x);
                    weights[blend.taps++] = line_shares[y] * column_shares[x];
                }
            }
        }
        blend.pixels = pixels;
        blend.weights = weights;
        job->kernels->sample->sum_pixels(&blend);
    }
}

// A sample that meets no pixel counts as 0, and so does a cell that has no samples.
static void find_maximum(const sample_job *job, int64_t pixel) {
    const int64_t *sizes = job->node->inputs[0]->shape.dims;
    const ulna_cell_axis down = ulna_region_cell(job->node, pixel, 0);
    const ulna_cell_axis across = ulna_region_cell(job->node, pixel, 1);
    int32_t pixels[LIST_TAPS];
    float weights[LIST_TAPS];
    ulna_pixel_blend blend = blend_of_cell(job, pixel);
    blend.pixels = pixels;
    blend.weights = weights;
    for (int64_t c = 0; c < blend.channels; c++) {
        blend.target[c] = -INFINITY;
    }
    bool meets_nothing = down.count == 0 || across.count == 0;
    for (int sample = 0; sample < down.count * across.count; sample++) {
        const ulna_taps y = ulna_region_taps(&down, sample / across.count, sizes[1]);
        const ulna_taps x = ulna_region_taps(&across, sample % across.count, sizes[2]);
        meets_nothing |= y.count == 0 || x.count == 0;
        for (int i = 0; i < y.count; i++) {
            for (int j = 0; j < x.count; j++, blend.taps++) {
                pixels[blend.taps] = (int32_t)(y.positions[i] * sizes[2] + x.positions[j]);
                weights[blend.taps] = (float)(y.weights[i] * x.weights[j]);
            }
        }
        if (blend.taps + 4 > LIST_TAPS || sample + 1 == down.count * across.count) {
            job->kernels->sample->raise_to_pixels(&blend);
            blend.taps = 0;
        }
    }
    for (int64_t c = 0; meets_nothing && c < blend.channels; c++) {
        blend.target[c] = fmaxf(blend.target[c], 0);
    }
}

static void find_maxima(const void *state, const ulna_share *share) {
    for (int64_t pixel = share->first; pixel < share->end; pixel++) {
        find_maximum(state, pixel);
    }
}

static ulna_status check_entries(const void *state, ulna_error *error) {
    return ulna_region_check_entries(state, error);
}

// Adds a job for each pixel of the output, of about `taps` pixels.
static ulna_status add_pixels(ulna_jobs *jobs, sample_job state, ulna_job job, double taps,
                              ulna_error *error) {
    const ulna_tensor *x = state.node->inputs[0];
    const ulna_tensor *output = state.node->outputs[0];
    const int64_t pixels = ulna_shape_product(&x->shape, 1, x->shape.rank - 1);
    if (pixels > MAX_PIXELS) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "a picture of %" PRId64 " pixels is too large to sample", pixels);
    }
    state.kernels = &jobs->cpu->kernels;
    state.entry_bytes = pixels * ulna_tensor_dim(x, -1) * ulna_element_bytes(x);
    job.state = &state;
    job.state_bytes = sizeof state;
    job.items = ulna_shape_product(&output->shape, 0, output->shape.rank - 1);
    job.cycles = (double)job.items * taps * (3 + (double)ulna_tensor_dim(output, -1) / 8);
    return ulna_jobs_add(jobs, &job, error);
}

static ulna_status add_sample(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    const sample_job state = {.node = node};
    const ulna_dtype dtype = node->inputs[0]->type.dtype;
    if (dtype == ULNA_FLOAT64) {
        return add_pixels(jobs, state, (ulna_job){.work = sample_doubles}, 30, error);
    }
    if (dtype != ULNA_FLOAT32 || node->inputs[1]->type.dtype != ULNA_FLOAT32) {
        return ulna_jobs_add_widened(jobs, node, UINT32_MAX, add_sample, error);
    }
    const ulna_job job = {.work = sample_points, .scratch_bytes = sizeof(ulna_point_taps)};
    return add_pixels(jobs, state, job, 4, error);
}

static ulna_status add_region_align(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    if (ulna_is_half(node->inputs[0])) {
        return ulna_jobs_add_widened(jobs, node, ULNA_INPUT(0), add_region_align, error);
    }
    const ulna_region_attrs *attrs = node->attrs;
    const int64_t reach =
        2 * (int64_t)(attrs->samples > 0 ? attrs->samples : ULNA_MAX_REGION_SAMPLES);
    const int64_t *sizes = node->inputs[0]->shape.dims;
    const sample_job state = {.node = node,
                              .most_taps = ulna_min(reach, sizes[1]) * ulna_min(reach, sizes[2])};
    const ulna_job job = {.work = attrs->is_max ? find_maxima : average_cells,
                          .scratch_bytes = (2 * state.most_taps + sizes[1] + sizes[2]) * 4};
    ULNA_TRY(ulna_jobs_add(jobs, &(ulna_job){.check = check_entries, .state = node}, error));
    return add_pixels(jobs, state, job, 24, error);
}

ULNA_DEFINE_CPU_OPERATOR(sample, ulna_cpu_supports_numbers, NULL);
ULNA_DEFINE_CPU_OPERATOR(region_align, ulna_cpu_supports_floats, NULL);
