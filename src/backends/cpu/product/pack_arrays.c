// Fills the arrays that follow a filter's strips: for each column, where its sum starts, and what
// makes that sum an output.
#include "backends/cpu/product/pack.h"

// Sums in int32 may wrap on the way, since their true total fits.
static void put_integer_biases(const ulna_filter *filter, char *set, int64_t first,
                               const int64_t *biases, int count) {
    if (filter->layout->sums == ULNA_FLOAT32) {
        // Both parts are exact in float32, so the whole sum is rounded only once.
        for (int c = 0; c < count; c++) {
            ((float *)(set + filter->bias_at))[first + c] = (float)(biases[c] & 0xFF);
            ((float *)(set + filter->late_bias_at))[first + c] = (float)(biases[c] & ~0xFF);
        }
    } else if (filter->part_groups) {
        for (int c = 0; c < count; c++) {
            ((double *)(set + filter->wide_bias_at))[first + c] = (double)biases[c];
        }
    } else {
        for (int c = 0; c < count; c++) {
            ((uint32_t *)(set + filter->bias_at))[first + c] = (uint32_t)biases[c];
        }
    }
}

static void put_quantized(const pack_job *job, const strip_source *source, const int64_t *channels,
                          const int64_t *sums) {
    const ulna_operands *operands = job->operands;
    const int64_t first = source->strip * job->cpu->kernels.lanes;
    const float input_scale = ulna_type_scale(&operands->input->type, 0);
    const float output_scale = ulna_type_scale(&operands->output->type, 0);
    const ulna_type *weights = &operands->weights->type;
    const int columns = source->columns;
    float *scales = (float *)(source->set + job->filter->scales_at) + first;
    for (int c = 0; c < columns; c++) {
        scales[c] =
            ulna_combined_scale(input_scale, ulna_type_scale(weights, channels[c]), output_scale);
    }
    int64_t biases[MAX_LANES];
    for (int c = 0; c < columns; c++) {
        biases[c] =
            ulna_integer_bias(operands->bias, channels[c]) - sums[c] * job->input_zero_point;
    }
    put_integer_biases(job->filter, source->set, first, biases, source->columns);
}

static void put_floats(const pack_job *job, const strip_source *source, const int64_t *channels,
                       const int64_t *sums) {
    const ulna_filter *filter = job->filter;
    const ulna_tensor *bias = job->operands->bias;
    const int64_t first = source->strip * job->cpu->kernels.lanes;
    float *biases = (float *)(source->set + filter->bias_at) + first;
    for (int c = 0; bias && c < source->columns; c++) {
        biases[c] = (float)ulna_get_real(bias, channels[c]);
    }
    for (int c = 0; filter->is_dynamic && c < source->columns; c++) {
        ((float *)(source->set + filter->scales_at))[first + c] =
            ulna_type_scale(&job->operands->weights->type, channels[c]);
        ((uint32_t *)(source->set + filter->column_sums_at))[first + c] = (uint32_t)sums[c];
    }
}

void ulna_pack_arrays(const pack_job *job, const strip_source *source,
                      const ulna_weight_rows *rows) {
    const ulna_operands *operands = job->operands;
    const ulna_filter *filter = job->filter;
    int64_t channels[MAX_LANES];
    for (int c = 0; c < source->columns; c++) {
        channels[c] = ulna_operands_channel(operands, source->first_channel + c);
    }
    int64_t sums[MAX_LANES] = {0}; // Of the weights less their zero point.
    if (job->keeps_zero_point && !operands->is_blank) {
        job->cpu->kernels.strips->sum(rows, weight_bytes(filter), sums);
    }
    if (filter->needs_row_sums && !operands->is_blank) {
        // What a packed weight must gain to be the weight less its zero point.
        int32_t *offsets = (int32_t *)(source->set + filter->row_sum_factors_at) +
                           source->strip * job->cpu->kernels.lanes;
        const int64_t depth = job->keeps_zero_point ? ulna_operands_depth(operands) : 0;
        for (int c = 0; c < source->columns; c++) {
            offsets[c] = weight_offset(job, channels[c]) -
                         ulna_type_zero_point(&operands->weights->type, channels[c]);
            sums[c] += offsets[c] * depth;
        }
    }
    (operands->input->type.quantization ? put_quantized : put_floats)(job, source, channels, sums);
}
