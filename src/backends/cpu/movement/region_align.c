// Pooling of regions. The weight of a pixel in a cell is that of its line times that of its column,
// so each axis has a list of taps, which the cells of one row or column share.
#include "backends/cpu/movement/sample.h"
#include "backends/cpu/operators.h"

enum {
    KEPT_COLUMNS = 32, // Of a region's cells, whose lists a thread holds at once.
    BLEND_TAPS = 256
};

typedef struct axis_tap {
    int32_t position;
    float weight;
} axis_tap;

typedef struct tap_list {
    int64_t key; // The row or column, counted through all the regions; or -1.
    axis_tap *taps;
    int count;
    bool meets_nothing; // A sample is outside the picture, or there is none.
} tap_list;

typedef struct region_job {
    const ulna_sample_kernels *kernels;
    const ulna_node *node;
    int64_t most_taps; // Of a list.
    int64_t kept_columns;
} region_job;

// Neighbouring samples often read the same position, which an average need read only once.
static void add_share(tap_list *list, axis_tap tap) {
    for (int i = (int)ulna_max(list->count - 2, 0); i < list->count; i++) {
        if (list->taps[i].position == tap.position) {
            list->taps[i].weight += tap.weight;
            return;
        }
    }
    list->taps[list->count++] = tap;
}

static void fill_list(const ulna_node *node, int64_t pixel, int axis, int64_t key, tap_list *list) {
    if (list->key == key) {
        return;
    }
    const ulna_region_attrs *attrs = node->attrs;
    const ulna_cell_axis cell = ulna_region_cell(node, pixel, axis);
    *list = (tap_list){key, list->taps, 0, cell.count == 0};
    for (int sample = 0; sample < cell.count; sample++) {
        const ulna_taps taps =
            ulna_region_taps(&cell, sample, node->inputs[0]->shape.dims[1 + axis]);
        list->meets_nothing |= taps.count == 0;
        for (int i = 0; i < taps.count; i++) {
            const int32_t position = (int32_t)taps.positions[i];
            if (attrs->is_max) {
                list->taps[list->count++] = (axis_tap){position, (float)taps.weights[i]};
            } else {
                add_share(list, (axis_tap){position, (float)(taps.weights[i] / cell.count)});
            }
        }
    }
}

// `blend` has the picture and the target. A sample that meets no pixel counts as 0.
static void pool_cell(const region_job *job, const tap_list *lines, const tap_list *columns,
                      ulna_pixel_blend blend) {
    const bool is_max = ((const ulna_region_attrs *)job->node->attrs)->is_max;
    const int64_t width = job->node->inputs[0]->shape.dims[2];
    const float start = is_max && !lines->meets_nothing && !columns->meets_nothing ? -INFINITY : 0;
    void (*const add)(const ulna_pixel_blend *) =
        is_max ? job->kernels->raise_to_pixels : job->kernels->sum_pixels;
    int32_t pixels[BLEND_TAPS];
    float weights[BLEND_TAPS];
    blend.pixels = pixels;
    blend.weights = weights;
    blend.start = &start;
    for (const axis_tap *y = lines->taps; y < lines->taps + lines->count; y++) {
        for (const axis_tap *x = columns->taps; x < columns->taps + columns->count; x++) {
            if (blend.taps == BLEND_TAPS) {
                add(&blend);
                blend.taps = 0;
                blend.start = NULL;
            }
            pixels[blend.taps] = (int32_t)(y->position * width + x->position);
            weights[blend.taps++] = y->weight * x->weight;
        }
    }
    add(&blend);
}

// The items are the cells of all regions.
static void pool_cells(const void *state, const ulna_share *share) {
    const region_job *job = state;
    const ulna_node *node = job->node;
    const ulna_region_attrs *attrs = node->attrs;
    const ulna_tensor *x = node->inputs[0];
    const int64_t entry_bytes = 4 * ulna_shape_product(&x->shape, 1, 4);
    tap_list lines = {.key = -1, .taps = share->scratch};
    tap_list lists[KEPT_COLUMNS];
    for (int64_t i = 0; i < KEPT_COLUMNS; i++) {
        const int64_t place = ulna_min(1 + i, job->kept_columns);
        lists[i] = (tap_list){.key = -1, .taps = lines.taps + place * job->most_taps};
    }
    ulna_pixel_blend blend = {.outputs = 1, .channels = x->shape.dims[3], .tap_stride = 1};
    for (int64_t pixel = share->first; pixel < share->end;) {
        const int64_t row = pixel / attrs->width;
        const int64_t region = row / attrs->height;
        const int64_t offset = ulna_get_integer(node->inputs[2], region) * entry_bytes;
        blend.source = entry_bytes ? (const char *)x->data + offset : NULL;
        fill_list(node, pixel, 0, row, &lines);
        for (int64_t column = pixel % attrs->width; column < attrs->width && pixel < share->end;
             column++, pixel++) {
            tap_list *columns = &lists[column % KEPT_COLUMNS];
            fill_list(node, pixel, 1, region * attrs->width + column, columns);
            blend.target = (float *)node->outputs[0]->data + pixel * blend.channels;
            pool_cell(job, &lines, columns, blend);
        }
    }
}

static ulna_status check_entries(const void *state, ulna_error *error) {
    return ulna_region_check_entries(state, error);
}

static ulna_status add_region_align(ulna_jobs *jobs, ulna_node *node, ulna_error *error) {
    if (ulna_is_half(node->inputs[0])) {
        return ulna_jobs_add_widened(jobs, node, ULNA_INPUT(0), add_region_align, error);
    }
    const ulna_region_attrs *attrs = node->attrs;
    const region_job state = {
        jobs->cpu->kernels.sample, node,
        2 * (int64_t)(attrs->samples > 0 ? attrs->samples : ULNA_MAX_REGION_SAMPLES),
        ulna_min(attrs->width, KEPT_COLUMNS)};
    const ulna_job job = {.work = pool_cells,
                          ULNA_STATE(state),
                          .scratch_bytes = (1 + state.kept_columns) * state.most_taps *
                                           (int64_t)sizeof(axis_tap)};
    ULNA_TRY(ulna_jobs_add(jobs, &(ulna_job){.check = check_entries, .state = node}, error));
    return ulna_jobs_add_pixel_blends(jobs, node, job, 16, error);
}

ULNA_DEFINE_CPU_OPERATOR(region_align, ulna_cpu_supports_floats, NULL);
