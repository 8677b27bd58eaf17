// The microkernels that map each position of their operands to one result.
#ifndef ULNA_KERNELS_MAP_H
#define ULNA_KERNELS_MAP_H

#include "ops/elementwise.h"

enum {
    ULNA_MAP_OPERANDS = 3,
    ULNA_MIN_FOLDED_ROW = 32,
    ULNA_UNARY_KINDS = ULNA_UNARY_NOT + 1,
    ULNA_BINARY_KINDS = ULNA_BINARY_GREATER_EQUAL + 1,
    ULNA_DTYPE_LIMIT = ULNA_COMPLEX64 + 1,
};

typedef struct ulna_map_operand {
    const char *data;
    ptrdiff_t stride_bytes;
    bool is_uniform; // One element serves a whole row. Only for kernels of several operands.
} ulna_map_operand;

// The target may be an operand whose elements are as large, but may not otherwise overlap one.
typedef struct ulna_map {
    int64_t rows;
    int64_t columns;
    char *target;
    ptrdiff_t target_stride_bytes;
    ulna_map_operand operands[ULNA_MAP_OPERANDS];
} ulna_map;

// Each kernel reads only what it needs.
typedef struct ulna_map_settings {
    int kind; // An operator's, for a kernel that serves several.
    ulna_dtype dtype;
    ulna_dtype output_dtype;
    int64_t low; // Bounds on an integer.
    int64_t high;
    float alpha;
    float beta;
    float min;
    float max;
    float scales[2];
    int32_t zero_points[2];
    float output_scale;
    ulna_rounding rounding;
    const void *table;
} ulna_map_settings;

typedef void ulna_map_kernel(const ulna_map *map, const ulna_map_settings *settings);

// `differences` is for byte shuffles: within each half, every run of 16 entries is XORed with the
// run before it.
typedef struct ulna_byte_table {
    uint8_t entries[256];
    uint8_t differences[256];
} ulna_byte_table;

// Makes the differences from the entries.
static inline void ulna_byte_table_finish(ulna_byte_table *table) {
    for (int i = 0; i < 256; i++) {
        table->differences[i] = table->entries[i] ^ (i % 128 < 16 ? 0 : table->entries[i - 16]);
    }
}

// On float32, with `alpha` and `beta`.
typedef struct ulna_unary_kernels {
    ulna_map_kernel *floats[ULNA_UNARY_KINDS];
    ulna_map_kernel *whole_power; // To the power of `alpha`, which is whole and at least 1.
} ulna_unary_kernels;

typedef struct ulna_binary_kernels {
    // Arithmetic is clamped to `min` and `max`; comparisons give bool. Powers and remainders are
    // NULL, as they are worked in float64.
    ulna_map_kernel *floats[ULNA_BINARY_KINDS];
    // On two uint8, two int8 or two int16, to a type of that size. A sum has both `scales`, a
    // product the first, and PReLU both and `output_scale`. Most are NULL.
    ulna_map_kernel *quantized[3][ULNA_BINARY_KINDS];
} ulna_binary_kernels;

// On float64, by `kind`, with `alpha` and `beta` but no clamp. A power or a remainder is quicker if
// `dtype` says that the operands came from float32, and bit-exact if it is an integer type.
typedef struct ulna_double_kernels {
    ulna_map_kernel *unary;
    ulna_map_kernel *binary;
    // The sum, maximum or minimum of each row, which has at least ULNA_MIN_FOLDED_ROW elements.
    ulna_map_kernel *fold_rows;
} ulna_double_kernels;

// On integers of 8, 32 or 64 bits and on bool, by `kind` and `dtype`.
typedef struct ulna_integer_kernels {
    ulna_map_kernel *unary; // A clamp is to `low` and `high`.
    // Divisions need int32 or 64 bits, and shifts, powers and PReLU at least 32. There is no
    // squared difference.
    ulna_map_kernel *binary;
    ulna_map_kernel *select; // On any type of whole bytes.
} ulna_integer_kernels;

// These convert from `dtype` to `output_dtype`, by the rules of ulna_op_convert.
typedef struct ulna_cast_kernels {
    // By dtype, to and from float32. Integers lose the first zero point and gain the first scale;
    // on the way back they are quantized by `output_scale` and `rounding`, and a row may be
    // narrowed in place.
    ulna_map_kernel *to_floats[ULNA_DTYPE_LIMIT];
    ulna_map_kernel *from_floats[ULNA_DTYPE_LIMIT];
    ulna_map_kernel *integers; // One of the two has 32 bits, and the other has not.
    ulna_map_kernel *to_bools;
    // From float32 to int32, or from float64 to 64 bits, within the range of `output_dtype`.
    ulna_map_kernel *truncate;
    // From integers of 64 bits. Like to_floats from float64, it rounds so that a later conversion
    // to `output_dtype` does not round twice.
    ulna_map_kernel *to_doubles;
    // On three operands of float32: round(x / scale) + zero_point, to bytes from `min` to `max`.
    // NaN becomes `alpha`. The sum is rounded if `kind` is ULNA_UNARY_ROUND, and else truncated.
    ulna_map_kernel *quantize_by;
} ulna_cast_kernels;

// ulna_gate_sigmoid and ulna_gate_tanh, on one row.
typedef struct ulna_gate_kernels {
    ulna_map_kernel *sigmoid;
    ulna_map_kernel *tanh;
} ulna_gate_kernels;

// Runs a kernel of one operand on a dense run.
static inline void ulna_map_run(ulna_map_kernel *kernel, const ulna_map_settings *settings,
                                const void *source, int64_t count, void *out_target) {
    const ulna_map map = {1, count, out_target, 0, {{.data = source}}};
    kernel(&map, settings);
}

#endif
