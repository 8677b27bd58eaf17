// Takes the types that stand for real numbers to and from float32, so that one kernel serves all.
#ifndef ULNA_BACKENDS_CPU_CAST_H
#define ULNA_BACKENDS_CPU_CAST_H

#include "backends/cpu/cpu.h"
#include "backends/cpu/kernels/map.h"

// A kernel with its settings.
typedef struct ulna_mapper {
    ulna_map_kernel *kernel;
    ulna_map_settings settings;
} ulna_mapper;

static inline int ulna_element_bytes(const ulna_tensor *tensor) {
    return ulna_dtype_bits(tensor->type.dtype) / 8;
}

// A float of 16 or 32 bits, or a quantized type of 8 or 16 bits with one scale.
bool ulna_cpu_is_real(const ulna_type *type);
// bool, or an integer type of whole bytes that has no quantization and fits in int64.
bool ulna_cpu_is_integral(const ulna_type *type);
// float32, float16 or bfloat16.
static inline bool ulna_cpu_is_float(const ulna_type *type) {
    return ulna_cpu_is_real(type) && !type->quantization;
}

// The answer of a layer's `supports`: unless `takes`, that no kernel has the node's types.
ulna_status ulna_cpu_takes_types(bool takes, const ulna_node *node, ulna_error *reason);

// The `supports` of a layer that takes the three float types alone.
ulna_status ulna_cpu_supports_floats(const ulna_cpu *cpu, const ulna_node *node,
                                     ulna_error *reason);

// Dequantizes and quantizes. For float32 the kernel is NULL. `clamp`, which may be NULL, bounds
// only a quantized type.
ulna_mapper ulna_cpu_widening(const ulna_cpu *cpu, const ulna_type *type);
ulna_mapper ulna_cpu_narrowing(const ulna_cpu *cpu, const ulna_type *type, const ulna_clamp *clamp);

// Returns the elements as float32: where they are if they are that already, else in `buffer`.
static inline const float *ulna_widen(const ulna_mapper *widening, const void *source,
                                      int64_t count, float *buffer) {
    if (!widening->kernel) {
        return source;
    }
    ulna_map_run(widening->kernel, &widening->settings, source, count, buffer);
    return buffer;
}

// Does nothing for float32.
static inline void ulna_narrow(const ulna_mapper *narrowing, const float *results, int64_t count,
                               void *out_target) {
    if (narrowing->kernel) {
        ulna_map_run(narrowing->kernel, &narrowing->settings, results, count, out_target);
    }
}

#endif
