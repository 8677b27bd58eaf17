// Fills the arrays that follow a filter's strips: for each column, where its sum starts, and what
// makes that sum an output.
#include "backends/cpu/product/pack.h"
#include "backends/cpu/product/weight_sums.h"

enum {
    MAX_LANES = ULNA_ALIGNMENT / sizeof(float)
};

// What a packed weight must gain to be the weight less its zero point.
static int32_t remaining_offset(const pack_job *job, int64_t channel) {
    return weight_offset(job, channel) -
           ulna_type_zero_point(&job->operands->weights->type, channel);
}

// The sum of a channel's weights less their zero point, from the `row` that its strip was made of.
static int64_t sum_column(const pack_job *job, int64_t channel, const char *row) {
    const int64_t bytes = row_bytes(job->filter);
    ulna_weight_sums sums = {0};
    if (weight_bytes(job->filter) == 1) {
        ulna_weight_sums_add(&sums, (const uint8_t *)row, bytes, 1, 0x80, 0x80);
    } else {
        for (int64_t i = 0; i < bytes / 2; i++) {
            sums.sum += ((const int16_t *)row)[i];
        }
    }
    return sums.sum + remaining_offset(job, channel) * ulna_operands_depth(job->operands);
}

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

void ulna_pack_arrays(const pack_job *job, const strip_source *source, const char *rows,
                      int64_t stride_bytes) {
    const ulna_operands *operands = job->operands;
    const bool needs_sums = job->keeps_zero_point && !operands->is_blank;
    int64_t channels[MAX_LANES];
    int64_t sums[MAX_LANES];
    for (int c = 0; c < source->columns; c++) {
        channels[c] = ulna_operands_channel(operands, source->first_channel + c);
        sums[c] = needs_sums ? sum_column(job, channels[c], rows + c * stride_bytes) : 0;
    }
    if (job->filter->needs_row_sums && !operands->is_blank) {
        int32_t *factors = (int32_t *)(source->set + job->filter->row_sum_factors_at);
        for (int c = 0; c < source->columns; c++) {
            factors[source->strip * job->cpu->kernels.lanes + c] =
                remaining_offset(job, channels[c]);
        }
    }
    (operands->input->type.quantization ? put_quantized : put_floats)(job, source, channels, sums);
}
