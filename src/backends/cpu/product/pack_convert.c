// Converts weights that their tensor does not hold as a kernel reads them.
#include "backends/cpu/product/pack.h"

// Rows of a wide matrix are too far apart for the processor to fetch them ahead unasked.
enum {
    PREFETCHED_ROWS = 16
};

// Whether the kernel takes the weights' real values.
static bool is_dequantized(const pack_job *job) {
    return ulna_gemm_is_float(job->filter->kind) && !job->operands->input->type.quantization;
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

ulna_stage_kind ulna_pack_find_stage(const pack_job *job) {
    const ulna_dtype dtype = job->operands->weights->type.dtype;
    if (dtype == ULNA_FLOAT32 || dtype == ULNA_FLOAT16) {
        return dtype == ULNA_FLOAT32 ? ULNA_STAGE_FLOATS : ULNA_STAGE_HALVES_TO_FLOATS;
    }
    if (ulna_dtype_bits(dtype) != 8 || is_dequantized(job)) {
        return ULNA_STAGE_KINDS;
    }
    const int bytes = weight_bytes(job->filter);
    return bytes == 1   ? ULNA_STAGE_BYTES
           : bytes == 2 ? ULNA_STAGE_BYTES_TO_WORDS
                        : ULNA_STAGE_BYTES_TO_FLOATS;
}

void ulna_pack_stage(const pack_job *job, int64_t channel, int64_t index, ulna_rows *rows) {
    const ulna_tensor *weights = job->operands->weights;
    rows->source = (const char *)weights->data + index * job->source_bytes;
    rows->flip = ulna_input_flip(weights) ^ (job->stage == ULNA_STAGE_BYTES ? 0x80 : 0);
    rows->zero_point = ulna_type_zero_point(&weights->type, channel) + ulna_input_flip(weights);
    job->cpu->kernels.product.stage[job->stage](rows);
}

// Goes in order of address, since the staging kernels write past their end.
static void gather_row(const pack_job *job, int64_t channel, int64_t first_weight, char *out_row) {
    const ulna_filter *filter = job->filter;
    const ulna_operands *operands = job->operands;
    const int64_t run_bytes = operands->group_inputs * weight_bytes(filter);
    const int64_t segment_bytes = segment_steps(filter) * step_bytes(filter);
    for (int64_t segment = 0; segment < filter->segments; segment++, out_row += segment_bytes) {
        int64_t index = first_weight + ulna_operands_tap(operands, segment * filter->segment_taps);
        const int64_t taps = operands->is_blank ? 0 : filter->segment_taps;
        for (int64_t tap = 0; tap < taps; tap++, index += operands->tap_strides[ULNA_WIDTH]) {
            char *run = out_row + tap * run_bytes;
            if (job->stage != ULNA_STAGE_KINDS && operands->input_stride == 1 &&
                operands->group_inputs > 4) {
                ulna_pack_stage(
                    job, channel, index,
                    &(ulna_rows){.rows = 1, .columns = operands->group_inputs, .target = run});
            } else {
                gather_run(job, channel, index, operands->input_stride, operands->group_inputs,
                           run);
            }
        }
        memset(out_row + taps * run_bytes, 0, segment_bytes - taps * run_bytes);
    }
}

static void gather_line_groups(const pack_job *job, int64_t channel, int64_t first_weight,
                               char *out_row) {
    const ulna_operands *operands = job->operands;
    const int64_t width = operands->taps[ULNA_WIDTH];
    memset(out_row, 0, row_bytes(job->filter));
    for (int64_t step = 0; step < job->filter->segments; step++) {
        const int64_t y = step / width * ULNA_DEPTHWISE_LINES;
        gather_run(job, channel,
                   first_weight + ulna_operands_tap(operands, y * width + step % width),
                   operands->tap_strides[ULNA_HEIGHT],
                   ulna_min(operands->taps[ULNA_HEIGHT] - y, ULNA_DEPTHWISE_LINES),
                   out_row + step * ULNA_DEPTHWISE_LINES);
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

void ulna_pack_gather_rows(const pack_job *job, const strip_source *source, char *out_rows) {
    const ulna_operands *operands = job->operands;
    if (job->stage == ULNA_STAGE_BYTES && operands->output_stride == 1 && !operands->is_blank &&
        ulna_operands_tap_count(operands) == 1) {
        gather_byte_columns(job, source, out_rows);
        return;
    }
    for (int c = 0; c < source->columns; c++) {
        (ulna_filter_groups_lines(job->filter) ? gather_line_groups : gather_row)(
            job, source->first_channel + c, source->first_weight + c * operands->output_stride,
            out_rows + c * row_bytes(job->filter));
    }
}

// Packs one block of compressed integers, of `count` weights in each column.
static void pack_block(const pack_job *job, const strip_source *source, int64_t first_weight,
                       int64_t count, char *scratch, char *block) {
    const ulna_operands *operands = job->operands;
    const ulna_tensor *weights = operands->weights;
    const ulna_coding *coding = &job->filter->coding;
    const int lanes = job->cpu->kernels.lanes;
    const int bits = coding->bits;
    memset(block, 0, 2 * lanes * sizeof(float));
    for (int c = 0; c < source->columns; c++) {
        const int64_t index = ulna_scale_index(weights, first_weight + c * operands->output_stride);
        ((float *)block)[c] = ulna_type_scale(&weights->type, index);
        ((float *)block)[lanes + c] = (float)(ulna_type_zero_point(&weights->type, index) -
                                              (coding->flip ? 1 << (bits - 1) : 0));
    }

    const int64_t words = ulna_divide_up(count * bits, 32);
    const char *rows = (const char *)weights->data + first_weight * bits / 8;
    int64_t stride_bytes = operands->output_stride * bits / 8;
    if (operands->input_stride != 1 || count * bits % 32 || first_weight * bits % 8 ||
        operands->output_stride * bits % 8) {
        rows = memset(scratch, 0, source->columns * words * 4);
        stride_bytes = words * 4;
        for (int64_t k = 0; k < count; k++) {
            for (int c = 0; c < source->columns; c++) {
                const uint32_t weight =
                    stored_weight(weights, first_weight + c * operands->output_stride +
                                               k * operands->input_stride);
                ((uint32_t *)scratch)[c * words + k * bits / 32] |= (weight & ((1U << bits) - 1))
                                                                    << k * bits % 32;
            }
        }
    }
    job->cpu->kernels.product.interleave(rows, stride_bytes, source->columns, words, 4,
                                         block + 2 * lanes * sizeof(float));
}

void ulna_pack_blocks(const pack_job *job, const strip_source *source, char *scratch,
                      char *out_strip) {
    const ulna_operands *operands = job->operands;
    const ulna_coding *coding = &job->filter->coding;
    for (int64_t k = 0; k < coding->depth;
         k += coding->block_depth, out_strip += coding->block_bytes) {
        pack_block(job, source,
                   source->first_weight + operands->first_weight + k * operands->input_stride,
                   ulna_min(coding->block_depth, coding->depth - k), scratch, out_strip);
    }
}
