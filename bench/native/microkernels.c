// Times the product microkernels alone, as shares of the processor's peak.
#include <stdio.h>
#include <stdlib.h>

#include "backends/cpu/kernels/depthwise.h"
#include "base/arithmetic.h"
#include "machine.h"

enum {
    MAX_ROWS = 384,
    OPERAND_BYTES = 16 << 20
};

typedef struct bench {
    ulna_kernels kernels;
    machine_limits limits;
    char *input;
    char *weights;
    char *output;
} bench;

typedef struct gemm_case {
    const ulna_gemm_kernel *kernel;
    ulna_gemm gemm;
    double operations;
} gemm_case;

typedef struct depthwise_case {
    const ulna_depthwise_kernel *kernel;
    ulna_depthwise line;
} depthwise_case;

static ulna_store store_for(const bench *all, bool is_float, int64_t columns) {
    return (ulna_store){.kind = is_float ? ULNA_STORE_CLAMPED : ULNA_STORE_QUANTIZED,
                        .target = all->output,
                        .stride_bytes = columns * (is_float ? 4 : 1),
                        .bias = all->weights,
                        .max = 6,
                        .scales = (const float *)all->weights,
                        .rounding = {0, INT8_MIN, INT8_MAX}};
}

static double run_gemm(const void *argument) {
    const gemm_case *one = argument;
    ulna_gemm_run(one->kernel, &one->gemm);
    return one->operations;
}

static void time_gemm(const bench *all, const ulna_gemm_kernel *kernel, const int64_t sizes[3]) {
    const ulna_operand_layout *layout = &kernel->layout;
    const int lanes = all->kernels.lanes;
    const int64_t k_groups = ulna_divide_up(sizes[2], layout->kr);
    const int64_t depth = k_groups * layout->kr;
    const ulna_block_layout blocks = {.format = ulna_weight_format_of(ULNA_INT4),
                                      .depth = depth,
                                      .block_size = 32,
                                      .has_half_scales = true,
                                      .header_bytes = lanes * 2,
                                      .block_bytes = lanes * 18};
    const bool has_blocks = layout->weights == ULNA_BLOCKS;
    ptrdiff_t offsets[MAX_ROWS];
    for (int row = 0; row < MAX_ROWS; row++) {
        offsets[row] = row * k_groups * layout->k_group_bytes;
    }
    const gemm_case one = {
        .kernel = kernel,
        .gemm = {.rows = sizes[0],
                 .columns = sizes[1],
                 .input = all->input,
                 .row_offsets = offsets,
                 .segment_offsets = offsets,
                 .segments = 1,
                 .k_groups = k_groups,
                 .weights = all->weights,
                 .strip_stride_bytes =
                     has_blocks ? ulna_divide_up(depth, blocks.block_size) * blocks.block_bytes
                                : depth * lanes * ulna_dtype_bits(layout->weights) / 8,
                 .blocks = has_blocks ? &blocks : NULL,
                 .scratch = all->output + OPERAND_BYTES / 2,
                 .store = store_for(all, layout->sums == ULNA_FLOAT32, sizes[1])},
        .operations = 2.0 * (double)(sizes[0] * sizes[1] * sizes[2]),
    };
    const double rate = best_rate(run_gemm, &one);
    const double peak = ulna_dtype_is_float(layout->input) ? all->limits.float_operations
                                                           : all->limits.integer_operations;
    printf(" %8.1f %3.0f%%", rate / 1e9, 100 * rate / peak);
}

static void time_gemms(const bench *all) {
    static const int64_t SIZES[][3] = {{96, 1024, 512}, {48, 2048, 1024}, {49, 320, 960},
                                       {196, 384, 64},  {48, 96, 16},     {48, 24, 144},
                                       {384, 16, 32},   {48, 40, 120},    {16, 256, 64},
                                       {4, 256, 64},    {1, 128, 640}};
    const ulna_kernels *kernels = &all->kernels;
    printf("%-22s", "GEMM, GOP/s");
    for (int k = 0; k < kernels->gemm_count; k++) {
        printf(" %9s%s", kernels->gemms[k]->name, kernels->gemms[k]->block_bits ? "int4" : "    ");
    }
    for (size_t i = 0; i < ULNA_COUNT_OF(SIZES); i++) {
        printf("\n%4" PRId64 " x %4" PRId64 " by %4" PRId64 "   ", SIZES[i][0], SIZES[i][1],
               SIZES[i][2]);
        for (int k = 0; k < kernels->gemm_count; k++) {
            time_gemm(all, kernels->gemms[k], SIZES[i]);
        }
    }
    printf("\n");
}

static double run_depthwise(const void *argument) {
    const depthwise_case *one = argument;
    const ulna_depthwise *line = &one->line;
    one->kernel->run(line);
    return 2.0 * (double)(line->pixels * line->channels * line->line_count * line->line_taps);
}

static void time_depthwise(const bench *all, int64_t taps, int64_t stride, int64_t pixels,
                           int64_t channels) {
    printf("%" PRId64 "x%" PRId64 "/%" PRId64 " %4" PRId64 " x %4" PRId64 "     ", taps, taps,
           stride, pixels, channels);
    const ulna_depthwise_kernel *const kernels[] = {all->kernels.depthwise, all->kernels.depthwise,
                                                    all->kernels.int8_depthwise};
    for (int k = 0; k < 3 && kernels[k]; k++) {
        const ulna_operand_layout *layout = &kernels[k]->layout;
        const int64_t pixel_bytes = channels * layout->k_group_bytes / layout->kr;
        const char *lines[8 + 1];
        for (int i = 0; i < 8; i++) {
            lines[i] = all->input + i % taps * pixels * stride * pixel_bytes;
        }
        const depthwise_case one = {
            kernels[k],
            {.pixels = pixels,
             .channels = channels,
             .lines = lines,
             .line_count = taps,
             .input_pixels = pixels * stride,
             .pixel_bytes = pixel_bytes,
             .line_taps = taps,
             .stride = stride,
             .dilation = 1,
             .pad_before = taps / 2,
             .weights = all->weights,
             .strip_stride_bytes = taps * ulna_divide_up(taps, layout->kr) * all->kernels.lanes * 4,
             .late_bias = k == 1 ? (const float *)all->weights : NULL,
             .store = store_for(all, k == 0, channels)}};
        const double rate = best_rate(run_depthwise, &one);
        printf(" %8.1f %3.0f%%", rate / 1e9, 100 * rate / all->limits.float_operations);
    }
    printf("\n");
}

int main(void) {
    bench all = {.input = make_operand(OPERAND_BYTES),
                 .weights = make_operand(OPERAND_BYTES),
                 .output = make_operand(OPERAND_BYTES)};
    all.limits = measure_machine(&all.kernels);
    time_gemms(&all);
    printf("\n%-22s %13s %13s %13s\n", "Depthwise line, GOP/s", "f32", "f32 to 8 bits", "8 bits");
    for (int64_t taps = 3; taps <= 5; taps += 2) {
        for (int64_t stride = 1; stride <= 2; stride++) {
            time_depthwise(&all, taps, stride, 56, 144);
            time_depthwise(&all, taps, stride, 14, 64);
        }
    }
    free(all.input);
    free(all.weights);
    free(all.output);
    return 0;
}
