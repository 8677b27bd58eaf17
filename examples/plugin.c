// A back end as a plug-in. It takes float32 multiplication by a constant scalar, and leaves the
// rest to the back ends after it:
//
//     cc -shared -fPIC plugin.c -o libscaler.so
//     ulna info MODEL -b ./libscaler.so,cpu
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/backend.h>

// Where a real device would keep its copy of the weights.
typedef struct scaler_kernel {
    float factor;
    float min;
    float max;
} scaler_kernel;

static ulna_status fail(ulna_error *error, ulna_status status, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

static ulna_status supports(const ulna_host *host, void *state, const ulna_node *node,
                            ulna_error *reason) {
    (void)state;
    if (strcmp(host->node_operator(node), "mul") != 0) {
        return fail(reason, ULNA_UNSUPPORTED, "it only multiplies");
    }
    const ulna_tensor *factor = host->node_input(node, 1);
    if (host->tensor_dtype(factor) != ULNA_FLOAT32 || !host->tensor_is_constant(factor) ||
        host->tensor_count(factor) != 1) {
        return fail(reason, ULNA_UNSUPPORTED, "the factor is not one constant float32");
    }
    return ULNA_OK;
}

static ulna_status compile(const ulna_host *host, void *state, const ulna_node *node,
                           void **out_kernel, ulna_error *error) {
    (void)state;
    // An activation may have been folded into the node as a clamp.
    double is_clamped = 0;
    double min = 0;
    double max = 0;
    host->node_parameter(node, "clamp", 0, &is_clamped);
    host->node_parameter(node, "min", 0, &min);
    host->node_parameter(node, "max", 0, &max);

    scaler_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel) {
        return fail(error, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    kernel->min = is_clamped ? (float)min : -INFINITY;
    kernel->max = is_clamped ? (float)max : INFINITY;
    memcpy(&kernel->factor, host->tensor_data(host->node_input(node, 1)), sizeof kernel->factor);
    *out_kernel = kernel;
    return ULNA_OK;
}

static void release(void *state, void *kernel) {
    (void)state;
    free(kernel);
}

static ulna_status run(const ulna_host *host, void *state, void *compiled, const ulna_node *node,
                       ulna_error *error) {
    (void)state;
    (void)error;
    const scaler_kernel *kernel = compiled;
    const ulna_tensor *input = host->node_input(node, 0);
    const size_t count = host->tensor_count(input);
    const float *x = host->tensor_data(input);
    float *y = host->node_output_data(node, 0);
    for (size_t i = 0; i < count; i++) {
        const float product = x[i] * kernel->factor;
        y[i] = product < kernel->min ? kernel->min : product > kernel->max ? kernel->max : product;
    }
    return ULNA_OK;
}

const ulna_plugin ulna_plugin_definition = {
    .version = ULNA_PLUGIN_VERSION,
    .name = "scaler",
    .supports = supports,
    .compile = compile,
    .release = release,
    .run = run,
};
