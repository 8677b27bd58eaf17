// One seeded random case while it is built. A recipe draws types, shapes and attributes from it,
// and keeps real values near 1, so that one tolerance serves all and quantized results seldom
// saturate.
#ifndef ULNA_TESTS_HARNESS_TRIAL_H
#define ULNA_TESTS_HARNESS_TRIAL_H

#include "support/test.h"

#include "base/arithmetic.h"
#include "ops/checks.h"
#include "ops/element.h"

enum {
    TRIAL_MAX_INPUTS = 16,
    TRIAL_MAX_VARYING = 32
};

// Where values are drawn from. `low == high` means the type's usual spread.
typedef struct trial_range {
    double low;
    double high;
} trial_range;

// Bytes that make a recipe's choices while they last.
typedef struct trial_script {
    const uint8_t *bytes;
    size_t size;
} trial_script;

typedef struct trial {
    test_random random;
    trial_script script;
    ulna_builder builder;
    ulna_error error;
    bool is_dynamic;
    bool has_specials; // The inputs get trial_add_specials.
    double tolerance;  // For float results; see harness_tensors_match. A recipe may change it.
    // In a recipe's shapes, the size -2 - n stands for varying size n, which is at least
    // `least[n]`.
    int64_t least[TRIAL_MAX_VARYING];
    int varying_count;
    ulna_shape input_shapes[TRIAL_MAX_INPUTS];
    trial_range input_ranges[TRIAL_MAX_INPUTS];
    ulna_tensor *outputs[TRIAL_MAX_INPUTS];
    int output_count;
} trial;

typedef struct trial_recipe {
    const char *name;
    void (*build)(trial *t);
    int weight; // How many times the usual number of cases it gets.
} trial_recipe;

// Each list ends with a zeroed entry.
extern const trial_recipe elementwise_recipes[], movement_recipes[], layer_recipes[],
    sequence_recipes[], network_recipes[];

int64_t trial_int(trial *t, int64_t low, int64_t high);
float trial_float(trial *t, float low, float high);
bool trial_one_in(trial *t, int odds);
#define TRIAL_PICK(t, ...)                                                                         \
    ((const int64_t[]){                                                                            \
        __VA_ARGS__})[trial_int(t, 0, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t) - 1)]
// An axis, which is counted from the end half of the time.
int trial_signed_axis(trial *t, int axis, int rank);
ulna_clamp trial_clamp(trial *t);

// `kinds` are those of ops/checks.h.
ulna_type trial_type(trial *t, uint32_t kinds);
ulna_type trial_quantized_type(trial *t, ulna_dtype dtype);
// The same type, but usually with a new scale and zero point if it has them.
ulna_type trial_rescaled(trial *t, const ulna_type *type);
// Likewise, but now and then with a scale so fine that results overflow int32 before they saturate.
ulna_type trial_result_type(trial *t, const ulna_type *type);

// Has no empty axis.
ulna_shape trial_shape(trial *t, int min_rank, int max_rank);
// In a dynamic trial, perhaps a size that changes between runs and is never less than `size`.
int64_t trial_vary(trial *t, int64_t size);
// Does that to each axis that is not in the mask.
ulna_shape trial_vary_shape(trial *t, ulna_shape shape, uint32_t fixed_axes);
// Drops some leading axes, and makes some others 1.
ulna_shape trial_broadcastable(trial *t, const ulna_shape *whole);

void trial_fill(test_random *random, ulna_tensor *tensor, trial_range range);
// Turns some floats into zeros, infinities, NaN, and huge and tiny numbers.
void trial_add_specials(trial *t, ulna_tensor *tensor);
ulna_tensor *trial_input(trial *t, const ulna_type *type, ulna_shape shape);
ulna_tensor *trial_input_in(trial *t, const ulna_type *type, ulna_shape shape, trial_range range);
ulna_tensor *trial_constant(trial *t, const ulna_type *type, ulna_shape shape, trial_range range);
// Either of those two; an input if the shape varies.
ulna_tensor *trial_operand(trial *t, const ulna_type *type, ulna_shape shape, trial_range range);
// Constant weights for an input of `type`, for sums of `depth` terms. Those for a float input are
// quantized if `is_hybrid`.
ulna_tensor *trial_weights(trial *t, const ulna_type *type, bool is_hybrid, ulna_shape shape,
                           int channel_axis, int64_t depth);
ulna_tensor *trial_bias(trial *t, const ulna_tensor *x, const ulna_tensor *weights,
                        int64_t channels);

// Ends the test if the builder has failed, so that recipes can read any result.
void *trial_check(trial *t, void *built);
#define TRIAL_NODE(t, op, attrs, type, ...)                                                        \
    ((ulna_tensor *)trial_check(t, ULNA_BUILD(&(t)->builder, op, attrs, type, __VA_ARGS__)))
#define TRIAL_INTS(t, ...) ULNA_BUILD_INTS(&(t)->builder, __VA_ARGS__)
void trial_output(trial *t, ulna_tensor *tensor);
// Adds a node, and makes all of its results outputs.
void trial_finish(trial *t, const ulna_node_spec *spec);
#define TRIAL_FINISH(t, ...) trial_output(t, TRIAL_NODE(t, __VA_ARGS__))

#endif
