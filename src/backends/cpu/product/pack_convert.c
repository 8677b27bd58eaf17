// Converts weights that their tensor does not hold as a kernel reads them.
#include "backends/cpu/product/pack.h"

// Rows of a wide matrix are too far apart for the processor to fetch them ahead unasked.
enum {
    PREFETCHED_ROWS = 16
};

// Whether the kernel takes the weights' real values.
static bool is_dequantized(const pack_job *job) {
    return has_float_strips(job->filter) && !job->operands->input->type.quantization;
}

static int32_t stored_weight(const ulna_tensor *weights, int64_t index) {
    switch (weights->type.dtype) {
    case ULNA_INT8:
        return ((const int8_t *)weights->data)[index];
    case ULNA_UINT8:
        return ((const uint8_t *)weights->data)[index];
    default:
        return (int32_t)ulna_get_integer(weights, index);
    }
}

// Converts `count` weights of one channel, `stride` apart, to the kernel's element type.
static void gather_run(const pack_job *job, int64_t channel, int64_t index, int64_t stride,
                       int64_t count, char *out_run) {
    const ulna_tensor *weights = job->operands->weights;
    const int bytes = weight_bytes(job->filter);
    if (weights->type.dtype == ULNA_FLOAT32) {
        const char *source = (const char *)weights->data + index * 4;
        for (int64_t i = 0; i < count; i++) {
            memcpy(out_run + i * 4, source + i * stride * 4, 4);
        }
    } else if (is_dequantized(job)) {
        for (int64_t i = 0; i < count; i++) {
            ((float *)out_run)[i] = (float)ulna_get_real(weights, index + i * stride);
        }
    } else {
        const int32_t offset = weight_offset(job, channel);
        for (int64_t i = 0; i < count; i++) {
            const int32_t weight = stored_weight(weights, index + i * stride) - offset;
            if (bytes == 1) {
                ((int8_t *)out_run)[i] = (int8_t)weight;
            } else if (bytes == 2) {
                ((int16_t *)out_run)[i] = (int16_t)weight;
            } else {
                ((float *)out_run)[i] = (float)weight;
            }
        }
    }
}

ulna_convert_kernel *ulna_pack_find_conversion(const pack_job *job) {
    const ulna_type *type = &job->operands->weights->type;
    if (type->quantization && (ulna_dtype_bits(type->dtype) != 8 || is_dequantized(job))) {
        return NULL;
    }
    const ulna_dtype plain =
        has_float_strips(job->filter) ? ULNA_FLOAT32 : job->filter->layout->weights;
    return job->cpu->kernels.convert->to[plain][type->dtype];
}

void ulna_pack_convert(const pack_job *job, int64_t channel, int64_t index, ulna_rows *rows) {
    const ulna_tensor *weights = job->operands->weights;
    rows->source = (const char *)weights->data + index * job->source_bytes;
    rows->flip = ulna_sign_flip(weights->type.dtype) ^ ulna_sign_flip(job->filter->layout->weights);
    rows->zero_point = ulna_unsigned_zero_point(weights, channel);
    job->convert(rows);
}

// Goes in order of address, since the conversions write past their end.
static void gather_row(const pack_job *job, int64_t channel, int64_t first_weight, char *out_row) {
    const ulna_filter *filter = job->filter;
    const ulna_operands *operands = job->operands;
    const int64_t run_bytes = operands->group_inputs * weight_bytes(filter);
    for (int64_t segment = 0; segment < filter->segments;
         segment++, out_row += segment_bytes(filter)) {
        int64_t index = first_weight + ulna_operands_tap(operands, segment * filter->segment_taps);
        const int64_t taps = operands->is_blank ? 0 : filter->segment_taps;
        for (int64_t tap = 0; tap < taps; tap++, index += operands->tap_strides[ULNA_WIDTH]) {
            char *run = out_row + tap * run_bytes;
            if (job->convert && operands->input_stride == 1 && operands->group_inputs > 4) {
                ulna_pack_convert(
                    job, channel, index,
                    &(ulna_rows){.rows = 1, .columns = operands->group_inputs, .target = run});
            } else {
                gather_run(job, channel, index, operands->input_stride, operands->group_inputs,
                           run);
            }
        }
        memset(out_row + taps * run_bytes, 0, segment_bytes(filter) - taps * run_bytes);
    }
}

// The index of the first weight of a strip's column.
static int64_t column_start(const pack_job *job, const strip_source *source, int column) {
    return source->first_weight +
           ulna_operands_column(job->operands, source->first_channel + column) -
           ulna_operands_column(job->operands, source->first_channel);
}

// Goes along the columns, which are neighbours in most depthwise filters.
static void gather_line_groups(const pack_job *job, const strip_source *source, char *out_rows) {
    const ulna_operands operands = *job->operands;
    const ulna_tensor weights = *operands.weights;
    const int64_t width = operands.taps[ULNA_WIDTH];
    const int64_t stride_bytes = row_bytes(job->filter);
    const int lines = job->filter->layout->kr;
    const int columns = source->columns;
    const int32_t offset = weight_offset(job, source->first_channel);
    int64_t starts[MAX_LANES];
    for (int c = 0; c < columns; c++) {
        starts[c] = column_start(job, source, c) + operands.first_weight;
    }
    memset(out_rows, 0, columns * stride_bytes);
    for (int64_t y = 0; y < operands.taps[ULNA_HEIGHT]; y++) {
        for (int64_t x = 0; x < width; x++) {
            const int64_t tap =
                y * operands.tap_strides[ULNA_HEIGHT] + x * operands.tap_strides[ULNA_WIDTH];
            char *target = out_rows + (y & -lines) * width + (y & (lines - 1)) + x * lines;
            for (int c = 0; c < columns; c++) {
                target[c * stride_bytes] =
                    (char)(stored_weight(&weights, starts[c] + tap) - offset);
            }
        }
    }
}

// A matrix of bytes whose columns are neighbours is read along its rows, each of them once.
static void gather_byte_columns(const pack_job *job, const strip_source *source, char *out_rows) {
    const ulna_operands *operands = job->operands;
    const int64_t depth = operands->group_inputs;
    const int64_t input_stride = operands->input_stride;
    const int64_t stride_bytes = row_bytes(job->filter);
    const int columns = source->columns;
    const uint8_t flip = operands->weights->type.dtype == ULNA_UINT8 ? 0x80 : 0;
    const uint8_t *weights = (const uint8_t *)source_rows(job, source);
    for (int64_t k = 0; k < depth; k++) {
        __builtin_prefetch(weights + ulna_min(k + PREFETCHED_ROWS, depth - 1) * input_stride);
        for (int c = 0; c < columns; c++) {
            out_rows[c * stride_bytes + k] = (char)(weights[k * input_stride + c] ^ flip);
        }
    }
    for (int c = 0; c < columns; c++) {
        memset(out_rows + c * stride_bytes + depth, 0, stride_bytes - depth);
    }
}

// The weights that the next strip has in this column's place, if they lie together.
static void prefetch_next_row(const pack_job *job, int64_t first_weight) {
    const int64_t stride_bytes = job->operands->output_stride * job->source_bytes;
    const uintptr_t next = (uintptr_t)job->operands->weights->data +
                           first_weight * job->source_bytes +
                           job->cpu->kernels.lanes * stride_bytes;
    for (int64_t at = 0; at < ulna_min(stride_bytes, row_bytes(job->filter));
         at += ULNA_LINE_BYTES) {
        ulna_prefetch(next + at);
    }
}

// Moves a row's bytes to under the window of a folded pixel. Zeros end each segment, and take their
// place.
static void shift_segments(const pack_job *job, int64_t pixel, char *row) {
    const int64_t bytes = pixel * job->operands->width_stride * job->operands->group_inputs;
    memmove(row + bytes, row, row_bytes(job->filter) - bytes);
    memset(row, 0, bytes);
}

void ulna_pack_gather_rows(const pack_job *job, const strip_source *source, char *out_rows) {
    const ulna_operands *operands = job->operands;
    if (groups_lines(job->filter)) {
        gather_line_groups(job, source, out_rows);
        return;
    }
    if (job->convert && weight_bytes(job->filter) == 1 && operands->output_stride == 1 &&
        !operands->is_blank && !operands->phase_outputs && ulna_operands_tap_count(operands) == 1) {
        gather_byte_columns(job, source, out_rows);
        return;
    }
    for (int c = 0; c < source->columns; c++) {
        const int64_t column = source->first_channel + c;
        const int64_t start = column_start(job, source, c);
        prefetch_next_row(job, start);
        gather_row(job, ulna_operands_channel(operands, column), start,
                   out_rows + c * row_bytes(job->filter));
        if (job->filter->gemm && job->filter->fold > 1) {
            shift_segments(job, column / operands->phase_outputs,
                           out_rows + c * row_bytes(job->filter));
        }
    }
}
