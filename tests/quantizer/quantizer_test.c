// The quantizer's C interface, and the two searches under it.
#include "support/test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/options.h"
#include "quantizer/histogram.h"
#include "quantizer/min_cut.h"
#include "ulna/builder.h"
#include "ulna/quantize.h"

enum {
    ROWS = 32,
    WIDTH = 64,
    VERTICES = 9
};

static char path[] = "/tmp/ulna-XXXXXX";

// ---- The interface ------------------------------------------------------------------------------

// Counts bytes, and fails one allocation.
typedef struct ledger {
    long allocations;
    long failing;
    size_t live_bytes;
    size_t peak_bytes;
} ledger;

static void *allocate(void *context, size_t bytes, size_t alignment) {
    ledger *counts = context;
    if (counts->allocations++ == counts->failing) {
        return NULL;
    }
    counts->live_bytes += bytes;
    counts->peak_bytes =
        counts->live_bytes > counts->peak_bytes ? counts->live_bytes : counts->peak_bytes;
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void release(void *context, void *block, size_t bytes) {
    ((ledger *)context)->live_bytes -= bytes;
    free(block);
}

static void fill(float *values, size_t count, uint64_t seed) {
    test_random random = {seed};
    for (size_t i = 0; i < count; i++) {
        values[i] = test_random_float(&random, -1, 1);
    }
}

static ulna_status read_sample(void *context, size_t index, ulna_sample_input *inputs,
                               ulna_error *error) {
    (void)error;
    fill(context, (size_t)ROWS * WIDTH, index);
    inputs[0].data = context;
    inputs[0].bytes = sizeof(float) * ROWS * WIDTH;
    return ULNA_OK;
}

static ulna_model *two_dense_layers(const ulna_options *options) {
    static float weights[WIDTH * WIDTH];
    fill(weights, (size_t)WIDTH * WIDTH, 1000);
    ulna_network *network;
    assert_ok(ulna_network_create(options, &network, &error));
    const ulna_type *f32 = ulna_network_type(network, ULNA_FLOAT32);
    const ulna_tensor *x = ulna_network_input(network, "x", f32, ULNA_DIMS(ROWS, WIDTH));
    const ulna_tensor *w =
        ulna_network_constant(network, f32, ULNA_DIMS(WIDTH, WIDTH), weights, sizeof weights);
    for (int layer = 0; layer < 2; layer++) {
        x = ULNA_LAYER(network, "fully_connected", ULNA_INPUTS(x, w),
                       ULNA_TEXT("activation", "relu"));
    }
    ulna_network_output(network, "y", x);
    ulna_model *model;
    assert_ok(ulna_network_finish(network, &model, &error));
    ulna_network_free(network);
    return model;
}

// Counts from the start of quantizing, and checks that nothing is left after it.
static ulna_status quantize(ledger *counts, size_t sample_count,
                            ulna_quantize_report **out_report) {
    const long failing = counts->failing;
    counts->failing = -1;
    ulna_options *options;
    assert_ok(ulna_options_create(&options, &error));
    assert_ok(ulna_options_set(options, "threads", "1", &error));
    assert_ok(
        ulna_options_set_allocator(options, &(ulna_allocator){allocate, release, counts}, &error));
    ulna_model *model = two_dense_layers(options);
    float values[ROWS * WIDTH];
    ulna_quantize_settings settings = ULNA_QUANTIZE_DEFAULTS;
    settings.sample_count = sample_count;
    settings.read_sample = read_sample;
    settings.context = values;
    counts->allocations = 0;
    counts->failing = failing;
    const ulna_status status =
        ulna_model_quantize(model, path, &settings, options, out_report, NULL);
    ulna_model_free(model);
    ulna_options_free(options);
    return status;
}

TEST(the_report_outlives_the_model) {
    ledger counts = {.failing = -1};
    ulna_quantize_report *report;
    assert_int_equal(quantize(&counts, 8, &report), ULNA_OK);
    assert_string_equal(report->outputs[0].name, "y");
    assert_true(report->outputs[0].error > 0 && report->outputs[0].error < 0.03);
    assert_int_equal(report->layer_count, 2);
    assert_string_equal(report->layers[1].precision, "int8");
    ulna_quantize_report_free(report);
    assert_int_equal(counts.live_bytes, 0);
}

TEST(memory_does_not_grow_with_the_samples) {
    ledger few = {.failing = -1};
    ledger many = {.failing = -1};
    assert_int_equal(quantize(&few, 256, NULL), ULNA_OK);
    assert_int_equal(quantize(&many, 2560, NULL), ULNA_OK);
    assert_true(many.peak_bytes < few.peak_bytes + few.peak_bytes / 10);
}

TEST(a_failed_allocation_is_an_error_that_leaks_nothing) {
    ledger whole = {.failing = -1};
    assert_int_equal(quantize(&whole, 2, NULL), ULNA_OK);
    long failures = 0;
    for (long index = 0; index < whole.allocations; index++) {
        ledger counts = {.failing = index};
        const ulna_status status = quantize(&counts, 2, NULL);
        assert_true(status == ULNA_OK || status == ULNA_OUT_OF_MEMORY);
        assert_int_equal(counts.live_bytes, 0);
        failures += status != ULNA_OK;
    }
    assert_true(failures > whole.allocations / 2);
}

// ---- The searches -------------------------------------------------------------------------------

static double cost_of(double costs[VERTICES][VERTICES], unsigned source_side) {
    double total = 0;
    for (int from = 0; from < VERTICES; from++) {
        for (int to = 0; to < VERTICES; to++) {
            total += source_side >> from & ~source_side >> to & 1 ? costs[from][to] : 0;
        }
    }
    return total;
}

TEST(no_cut_is_cheaper_than_the_one_that_is_found) {
    ulna_memory *memory;
    assert_ok(ulna_options_memory(NULL, NULL, &memory, &error));
    test_random random = {1};
    for (int trial = 0; trial < 50; trial++) {
        ulna_arena arena = {.memory = memory};
        ulna_cut_graph graph = {&arena, .vertex_count = VERTICES};
        double costs[VERTICES][VERTICES] = {{0}};
        for (int edge = 0; edge < 25; edge++) {
            const size_t from = (size_t)test_random_int(&random, 0, VERTICES - 1);
            const size_t to = (size_t)test_random_int(&random, 0, VERTICES - 1);
            const double cost = (double)test_random_int(&random, 0, 9);
            costs[from][to] += cost;
            assert_ok(ulna_cut_add_edge(&graph, from, to, cost, &error));
        }
        bool *is_with_source;
        assert_ok(ulna_cut_solve(&graph, &is_with_source, &error));
        unsigned found = 0;
        for (int vertex = 0; vertex < VERTICES; vertex++) {
            found |= (unsigned)is_with_source[vertex] << vertex;
        }
        assert_int_equal(found & 3, 1U << ULNA_CUT_SOURCE);
        assert_true(graph.cost == cost_of(costs, found));
        for (unsigned other = 1U << ULNA_CUT_SOURCE; other < 1U << VERTICES; other += 4) {
            assert_true(cost_of(costs, found) <= cost_of(costs, other));
        }
        ulna_arena_clear(&arena);
    }
    ulna_memory_release(memory);
}

// For an exponential distribution, the error of clipping at t is 2 e^-t, and that of rounding is
// (t / 255)^2 / 12. Their sum is least where t e^t = 12 * 255^2, at 11.2.
TEST(the_range_of_exponential_values_is_the_analytic_one) {
    static uint64_t counts[ULNA_HISTOGRAM_BINS];
    ulna_histogram histogram = {.counts = counts};
    enum {
        COUNT = 1 << 21
    };
    for (int i = 0; i < COUNT; i++) {
        ulna_histogram_add(&histogram, &(float){logf(((float)i + 0.5F) / COUNT)}, 1);
    }
    const ulna_range range = ulna_histogram_range(&histogram, (ulna_clipping){.weight = 1});
    assert_true(histogram.range.min < -15);
    assert_true(range.max == 0 && fabsf(range.min + 11.2F) < 0.5F);
}

// Every sample reaches -1. Their maxima are 3 and 5 in turn, which vary by a quarter of their mean.
TEST(headroom_goes_to_the_side_whose_extreme_varies) {
    static uint64_t counts[ULNA_HISTOGRAM_BINS];
    ulna_histogram histogram = {.counts = counts};
    for (int sample = 0; sample < 10; sample++) {
        ulna_histogram_add(&histogram, (float[]){-1, 0.5F, sample % 2 ? 5.0F : 3.0F}, 3);
    }
    const ulna_clipping clipping = {.weight = 64, .headroom = 2};
    ulna_range range = ulna_histogram_range(&histogram, clipping);
    assert_true(range.min == -1 && fabsf(range.max - 5 * expf(0.5F)) < 1e-5F);
    ulna_histogram_clamp(&histogram, (ulna_range){-4, 4});
    range = ulna_histogram_range(&histogram, clipping);
    assert_true(range.min == -1 && range.max == 4);
}

int main(void) {
    close(mkstemp(path));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_report_outlives_the_model),
        cmocka_unit_test(memory_does_not_grow_with_the_samples),
        cmocka_unit_test(a_failed_allocation_is_an_error_that_leaks_nothing),
        cmocka_unit_test(no_cut_is_cheaper_than_the_one_that_is_found),
        cmocka_unit_test(the_range_of_exponential_values_is_the_analytic_one),
        cmocka_unit_test(headroom_goes_to_the_side_whose_extreme_varies),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove(path);
    return failures;
}
