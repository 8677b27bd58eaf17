// Packs a strip of block-quantized weights, as ulna_block_layout describes it.
#include "backends/cpu/product/pack.h"
#include "base/half.h"

static void pack_header(const pack_job *job, const strip_source *source, int64_t first_index,
                        int64_t column_stride, char *out_header) {
    const ulna_type *type = &job->operands->weights->type;
    const ulna_block_layout *layout = &job->filter->blocks;
    const int lanes = job->cpu->kernels.lanes;
    memset(out_header, 0, layout->header_bytes);
    for (int c = 0; c < source->columns; c++) {
        const int64_t index = first_index + c * column_stride;
        const float scale = ulna_type_scale(type, index);
        if (layout->has_half_scales) {
            const uint16_t half = ulna_half_from_float(scale);
            memcpy(out_header + c * sizeof half, &half, sizeof half);
        } else {
            memcpy(out_header + c * sizeof scale, &scale, sizeof scale);
        }
        if (layout->has_zero_points) {
            out_header[layout->header_bytes - lanes + c] =
                (char)(ulna_type_zero_point(type, index) + ulna_weight_sign_bit(layout->format));
        }
    }
}

// Packs `count` codes of each column.
static void pack_codes(const pack_job *job, const strip_source *source, int64_t first_weight,
                       int64_t count, char *scratch, char *out_codes) {
    const ulna_operands *operands = job->operands;
    const void *codes = operands->weights->data;
    const ulna_weight_format *format = job->filter->blocks.format;
    const int bits = format->bits;
    const int64_t vectors = ulna_divide_up(count * bits, 32);
    const char *rows = (const char *)codes + first_weight * bits / 8;
    int64_t stride_bytes = operands->output_stride * bits / 8;
    if (operands->input_stride != 1 || count * bits % 32 || first_weight * bits % 8 ||
        operands->output_stride * bits % 8) {
        rows = memset(scratch, 0, source->columns * vectors * 4);
        stride_bytes = vectors * 4;
        for (int64_t k = 0; k < count; k++) {
            for (int c = 0; c < source->columns; c++) {
                const int64_t index =
                    first_weight + c * operands->output_stride + k * operands->input_stride;
                ((uint32_t *)scratch)[c * vectors + k * bits / 32] |=
                    ulna_weight_code(codes, bits, index) << k * bits % 32;
            }
        }
    }
    job->cpu->kernels.strips->interleave(
        &(ulna_weight_rows){rows, stride_bytes, source->columns, vectors * 4, 0}, 4, out_codes);
    job->filter->gemm->pack_codes(format, vectors, out_codes);
}

void ulna_pack_blocks(const pack_job *job, const strip_source *source, char *scratch,
                      char *out_strip) {
    const ulna_operands *operands = job->operands;
    const ulna_tensor *weights = operands->weights;
    const ulna_block_layout *layout = &job->filter->blocks;
    if (source->columns == 0) {
        memset(out_strip, 0, job->filter->strip_bytes);
        return;
    }
    // The scales of neighbouring columns, and of neighbouring blocks, are evenly spaced.
    const int64_t first = source->first_weight + operands->first_weight;
    int64_t index = ulna_scale_index(weights, first);
    const int64_t column_stride =
        ulna_scale_index(weights, first + operands->output_stride) - index;
    const int64_t block_stride =
        ulna_scale_index(weights, first + layout->block_size * operands->input_stride) - index;
    for (int64_t k = 0; k < layout->depth; k += layout->block_size) {
        pack_header(job, source, index, column_stride, out_strip);
        pack_codes(job, source, first + k * operands->input_stride,
                   ulna_min(layout->block_size, layout->depth - k), scratch,
                   out_strip + layout->header_bytes);
        index += block_stride;
        out_strip += layout->block_bytes;
    }
}
