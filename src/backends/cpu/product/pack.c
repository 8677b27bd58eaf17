// Packs weights into strips.
//
// A strip is made from one row of weights for each of its columns, in the kernel's element type and
// with each segment padded to whole k-groups. Most files hold such rows already; others are
// gathered.
#include "backends/cpu/product/pack.h"

#include "graph/model.h"

enum {
    // A file is mapped in steps smaller than those of a page fault, and evicted in larger ones.
    FAULTED_BYTES = 16 << 10,
    EVICTED_BYTES = 1 << 20,
};

// For a depthwise kernel, a group's inputs take the place of the depth's taps. Folded pixels
// are phases that all have the same weights.
static ulna_operands as_packed(const ulna_filter *filter, const ulna_operands *operands) {
    ulna_operands packed = *operands;
    if (filter->depthwise && operands->group_inputs > 1) {
        packed.taps[ULNA_DEPTH] = operands->group_inputs;
        packed.tap_strides[ULNA_DEPTH] = operands->input_stride;
        packed.group_inputs = 1;
    }
    if (filter->fold > 1) {
        packed.phase_outputs = operands->groups * operands->group_outputs;
        packed.phase_stride = 0;
        *(filter->depthwise ? &packed.groups : &packed.group_outputs) *= filter->fold;
    }
    return packed;
}

// Interleaving makes int8 of uint8.
static bool has_kernel_type(const ulna_filter *filter, const ulna_operands *operands) {
    const ulna_dtype dtype = operands->weights->type.dtype;
    const bool is_byte =
        dtype == ULNA_INT8 || (dtype == ULNA_UINT8 && !ulna_filter_runs_along_depth(filter));
    return !operands->is_blank && !operands->phase_outputs &&
           (dtype == ULNA_FLOAT32 || (is_byte && weight_bytes(filter) == 1));
}

// Whether a channel's taps are `stride` apart in row-major order.
static bool has_tap_stride(const ulna_operands *operands, int64_t stride) {
    for (int axis = ULNA_MAX_SPATIAL - 1; axis >= 0; axis--) {
        if (operands->taps[axis] > 1 && operands->tap_strides[axis] != stride) {
            return false;
        }
        stride *= operands->taps[axis];
    }
    return true;
}

static source_order order_of(const ulna_filter *filter, const ulna_operands *operands) {
    const int64_t inputs = operands->group_inputs;
    const int64_t taps = ulna_operands_tap_count(operands);
    if (!has_kernel_type(filter, operands) || groups_lines(filter) ||
        taps * inputs * weight_bytes(filter) != row_bytes(filter)) {
        return SCATTERED;
    }
    if ((operands->input_stride == 1 || inputs == 1) && has_tap_stride(operands, inputs)) {
        return ROWS;
    }
    if (operands->weights->type.dtype != ULNA_FLOAT32 || ulna_filter_runs_along_depth(filter)) {
        return SCATTERED;
    }
    if (operands->input_stride == taps && has_tap_stride(operands, 1)) {
        return TAPS_LAST;
    }
    const bool is_matrix = taps == 1 && operands->groups == 1 && operands->output_stride == 1;
    return is_matrix && !filter->layout->pack_weights ? COLUMNS : SCATTERED;
}

// Rows, unless the file has them; and the plain strip, if the kernel has another form.
static int64_t rows_scratch_bytes(const ulna_cpu *cpu, const ulna_filter *filter,
                                  source_order order) {
    return order == ROWS && !filter->blocks.format ? 0 : cpu->kernels.lanes * row_bytes(filter);
}

int64_t ulna_filter_pack_scratch_bytes(const ulna_cpu *cpu, const ulna_filter *filter,
                                       const ulna_operands *operands) {
    const ulna_operands packed = as_packed(filter, operands);
    const int64_t bytes =
        rows_scratch_bytes(cpu, filter, order_of(filter, &packed)) +
        (filter->layout->pack_weights ? cpu->kernels.lanes * row_bytes(filter) : 0);
    return ulna_round_up(bytes, ULNA_ALIGNMENT) + ULNA_ALIGNMENT;
}

// Interleaves the weights as they lie, and then moves whole k-groups into their order.
static void transpose_taps(const pack_job *job, const strip_source *source, char *scratch,
                           char *out_strip) {
    const ulna_operands *operands = job->operands;
    const int64_t taps = ulna_operands_tap_count(operands);
    const int64_t vector_bytes = job->cpu->kernels.lanes * sizeof(float);
    const ulna_weight_rows rows = {source_rows(job, source), operands->output_stride * 4,
                                   source->columns, taps * operands->group_inputs * 4, 0};
    job->cpu->kernels.strips->interleave(&rows, 4, scratch);
    for (int64_t tap = 0; tap < taps; tap++) {
        job->convert(&(ulna_rows){
            .rows = operands->group_inputs,
            .columns = job->cpu->kernels.lanes,
            .source = scratch + tap * vector_bytes,
            .source_stride_bytes = taps * vector_bytes,
            .target = out_strip + tap * operands->group_inputs * vector_bytes,
            .target_stride_bytes = vector_bytes,
        });
    }
}

// Weights whose columns are neighbours already, as a depthwise filter's and often a matmul's are,
// need no interleaving to become a strip of floats.
static bool copy_columns(const pack_job *job, const strip_source *source, char *out_strip) {
    const ulna_operands *operands = job->operands;
    const ulna_type *type = &operands->weights->type;
    const int lanes = job->cpu->kernels.lanes;
    bool can = job->convert && has_float_strips(job->filter) &&
               !ulna_filter_runs_along_depth(job->filter) && !operands->is_blank &&
               !operands->phase_outputs && operands->output_stride == 1 && source->columns == lanes;
    for (int c = 1; can && c < lanes; c++) {
        can = ulna_type_zero_point(type, source->first_channel + c) ==
              ulna_type_zero_point(type, source->first_channel);
    }
    // With one input channel, a line's taps take the place of the rows.
    const bool by_taps = operands->group_inputs == 1;
    const int64_t call_taps = by_taps ? operands->taps[ULNA_WIDTH] : 1;
    ulna_rows rows = {
        .rows = by_taps ? call_taps : operands->group_inputs,
        .columns = lanes,
        .source_stride_bytes =
            (by_taps ? operands->tap_strides[ULNA_WIDTH] : operands->input_stride) *
            job->source_bytes,
        .target_stride_bytes = lanes * 4,
    };
    for (int64_t tap = 0; can && tap < ulna_operands_tap_count(operands); tap += call_taps) {
        rows.target = out_strip + tap * operands->group_inputs * lanes * 4;
        ulna_pack_convert(job, source->first_channel,
                          source->first_weight + ulna_operands_tap(operands, tap), &rows);
    }
    return can;
}

// Strips are numbered through all the sets.
static strip_source source_of(const pack_job *job, int64_t index) {
    const ulna_filter *filter = job->filter;
    const ulna_operands *operands = job->operands;
    const int lanes = job->cpu->kernels.lanes;
    const int64_t strip = index % filter->set_strips;
    const int64_t group_columns =
        operands->group_outputs * (filter->depthwise ? operands->groups : 1);
    const int64_t first_column = strip % filter->group_strips * lanes;
    const int64_t first_channel = strip / filter->group_strips * group_columns + first_column;
    const int64_t set = index / filter->set_strips;
    return (strip_source){
        .set = job->data + set * filter->set_bytes,
        .strip = strip,
        .first_channel = first_channel,
        .columns = (int)ulna_clip(group_columns - first_column, 0, lanes),
        .first_weight = set * operands->group_inputs * operands->group_outputs +
                        ulna_operands_column(operands, first_channel),
    };
}

// Makes a strip of rows, and returns them.
static ulna_weight_rows pack_rows(const pack_job *job, const strip_source *source, char *scratch,
                                  char *out_strip) {
    const ulna_filter *filter = job->filter;
    const int64_t bytes = row_bytes(filter);
    ulna_weight_rows rows = {scratch, bytes, source->columns, bytes, 0};
    if (job->order == ROWS && source->columns > 0) {
        rows.data = source_rows(job, source);
        rows.stride_bytes = job->operands->output_stride * weight_bytes(filter);
        rows.flip = job->operands->weights->type.dtype == ULNA_UINT8 ? 0x80 : 0;
    } else {
        ulna_pack_gather_rows(job, source, scratch);
    }
    if (ulna_filter_runs_along_depth(filter)) {
        for (int c = 0; c < source->columns; c++) {
            memcpy(out_strip + c * bytes, rows.data + c * rows.stride_bytes, bytes);
        }
    } else {
        job->cpu->kernels.strips->interleave(&rows, lane_bytes(filter), out_strip);
    }
    return rows;
}

static void pack_strip(const pack_job *job, const strip_source *source, char *scratch) {
    const ulna_filter *filter = job->filter;
    char *target = source->set + source->strip * filter->strip_bytes;
    char *plain = filter->layout->pack_weights
                      ? scratch + rows_scratch_bytes(job->cpu, filter, job->order)
                      : target;
    ulna_weight_rows rows = {0};
    if (filter->blocks.format) {
        ulna_pack_blocks(job, source, scratch, target);
    } else if (job->order == TAPS_LAST && source->columns > 0) {
        transpose_taps(job, source, scratch, plain);
    } else if (!is_copied_from_matrix(job, source) && !copy_columns(job, source, plain)) {
        rows = pack_rows(job, source, scratch, plain);
    }
    if (filter->layout->pack_weights) {
        filter->layout->pack_weights(plain, filter->segments, filter->k_groups, source->strip,
                                     source->set);
    }
    ulna_pack_arrays(job, source, &rows);
}

// The bytes of the weights that are in memory.
typedef struct window {
    int64_t start;
    int64_t end;
} window;

// Moves on to a strip and the next one.
static void slide_window(const pack_job *job, const strip_source *source, window *mapped) {
    const ulna_tensor *weights = job->operands->weights;
    const int bits = ulna_dtype_bits(weights->type.dtype);
    const int64_t start = source->first_weight * bits / 8;
    const int64_t strip_bytes = job->cpu->kernels.lanes * job->operands->output_stride * bits / 8;
    const int64_t end = ulna_min(start + 2 * strip_bytes, job->weights_bytes);
    if (mapped->end < start) {
        *mapped = (window){start, start};
    }
    for (; mapped->end < end; mapped->end += FAULTED_BYTES) {
        map_page((const char *)weights->data + mapped->end);
    }
    if (start - mapped->start >= EVICTED_BYTES) {
        ulna_model_evict(job->model, (const char *)weights->data + mapped->start,
                         (size_t)(start - mapped->start));
        mapped->start = start;
    }
}

static void pack_part(const void *argument, int64_t index, int thread) {
    const pack_job *job = argument;
    const int64_t strips = job->operands->sets * job->filter->set_strips;
    const int64_t first = ulna_part_start(strips, index, job->task_count);
    const int64_t end = ulna_part_start(strips, index + 1, job->task_count);
    for (int64_t strip = first; job->order == COLUMNS && strip < end;) {
        const strip_source source = source_of(job, strip);
        const int64_t count = ulna_min(end - strip, job->filter->set_strips - source.strip);
        ulna_pack_matrix(job, source, count);
        strip += count;
    }
    const bool reads_in_order =
        job->operands->output_stride >= ulna_operands_depth(job->operands) &&
        !job->operands->phase_outputs;
    window mapped = {0};
    for (int64_t strip = first; strip < end; strip++) {
        const strip_source source = source_of(job, strip);
        if (job->model && reads_in_order) {
            slide_window(job, &source, &mapped);
        }
        pack_strip(job, &source, job->scratch + thread * job->thread_bytes);
    }
}

void ulna_filter_pack(const ulna_cpu *cpu, const ulna_filter *filter, const ulna_operands *operands,
                      const ulna_model *model, ulna_pool *pool, char *scratch, char *out_data) {
    for (int64_t set = 0; set < operands->sets; set++) {
        memset(out_data + set * filter->set_bytes + filter->bias_at, 0,
               filter->set_bytes - filter->bias_at);
    }
    const double bytes = (double)operands->sets * (double)filter->set_bytes;
    const ulna_operands packed = as_packed(filter, operands);
    pack_job job = {
        .cpu = cpu,
        .filter = filter,
        .operands = &packed,
        .model = model,
        .weights_bytes = (int64_t)ulna_tensor_bytes(operands->weights),
        .scratch = scratch,
        .thread_bytes = ulna_filter_pack_scratch_bytes(cpu, filter, operands),
        .data = out_data,
        .order = order_of(filter, &packed),
        .source_bytes = ulna_dtype_bits(operands->weights->type.dtype) / 8,
        .task_count = ulna_cpu_task_count(bytes / 4, ulna_pool_threads(pool)),
    };
    job.convert = ulna_pack_find_conversion(&job);
    const ulna_type *input = &operands->input->type;
    if (ulna_filter_keeps_zero_point(filter, operands->input)) {
        job.keeps_zero_point = true;
        job.input_zero_point =
            ulna_filter_zero_point(filter, input->dtype, ulna_type_zero_point(input, 0));
    }
    ulna_pool_run(pool, pack_part, &job, job.task_count);
}
