// Chooses the kernels for an elementwise node, by its operator and types.
#include "backends/cpu/elementwise/lowering.h"

#include "backends/cpu/elementwise/spread.h"
#include "backends/cpu/elementwise/tables.h"
#include "ops/element.h"

// Rough costs, in cycles for each element: of any kernel on four bytes, and more for some.
static const double STAGE_CYCLES = 0.25;
static const double HEAVY_CYCLES = 1;
static const double SCALAR_CYCLES = 25;

static int bytes_of(ulna_dtype dtype) {
    return ulna_dtype_bits(dtype) / 8;
}

static void widen(const ulna_cpu *cpu, const ulna_node *node, ulna_dtype working,
                  ulna_lowering *lowering) {
    for (int i = 0; i < lowering->operand_count; i++) {
        ulna_pipeline_add_cast(&lowering->widenings[i], cpu, &node->inputs[i]->type,
                               ULNA_TYPE(working));
    }
}

void ulna_lowering_add_function(const ulna_cpu *cpu, ulna_unary_attrs attrs, ulna_dtype dtype,
                                ulna_pipeline *pipeline) {
    const ulna_dtype working = ulna_cpu_working_dtype(ULNA_TYPE(dtype));
    ulna_mapper mapper = {
        cpu->kernels.unary->floats[attrs.kind],
        {.kind = attrs.kind, .dtype = working, .alpha = attrs.alpha, .beta = attrs.beta}};
    if (working == ULNA_FLOAT64) {
        mapper.kernel = cpu->kernels.doubles->unary;
    } else if (working != ULNA_FLOAT32) {
        const bool rounds = attrs.kind >= ULNA_UNARY_CEIL && attrs.kind <= ULNA_UNARY_ROUND;
        const ulna_clamp bounds = {true, attrs.alpha, attrs.beta};
        mapper.kernel = cpu->kernels.integers->unary;
        mapper = rounds ? ulna_cpu_copier(cpu, bytes_of(working)) : mapper;
        if (attrs.kind == ULNA_UNARY_CLAMP) {
            const int64_t max = dtype == ULNA_UINT64 ? -1 : ulna_dtype_max(dtype);
            mapper.settings.low = ulna_clamp_integer(&bounds, dtype, ulna_dtype_min(dtype));
            mapper.settings.high = ulna_clamp_integer(&bounds, dtype, max);
        }
    }
    ulna_pipeline_add(pipeline, mapper, bytes_of(working));
}

static bool for_unary(const ulna_cpu *cpu, const ulna_node *node, ulna_lowering *lowering) {
    const ulna_unary_attrs *attrs = node->attrs;
    const ulna_type *type = &node->inputs[0]->type;
    const ulna_type *output = &node->outputs[0]->type;
    if (!ulna_cpu_is_number(type) || !ulna_cpu_is_number(output)) {
        return false;
    }
    const ulna_dtype working = ulna_cpu_working_dtype(type);
    const bool is_light = attrs->kind <= ULNA_UNARY_SQUARE || attrs->kind == ULNA_UNARY_NOT ||
                          (attrs->kind >= ULNA_UNARY_LINEAR && attrs->kind < ULNA_UNARY_ELU);
    lowering->cycles = is_light ? 0 : (working == ULNA_FLOAT64 ? 4 : 0.75) * HEAVY_CYCLES;
    widen(cpu, node, working, lowering);
    ulna_lowering_add_function(cpu, *attrs, type->quantization ? working : type->dtype,
                               &lowering->work);
    ulna_pipeline_add_cast(&lowering->work, cpu, ULNA_TYPE(working), output);
    return true;
}

// The formulas of ops/elementwise.h, with a difference as a sum whose second scale is negative.
// Returns the kind that is left to compute.
static ulna_binary_kind set_quantized_scales(const ulna_node *node, ulna_map_settings *settings) {
    const ulna_binary_attrs *attrs = node->attrs;
    const ulna_type *output = &node->outputs[0]->type;
    const float a = ulna_type_scale(&node->inputs[0]->type, 0);
    const float b = ulna_type_scale(&node->inputs[1]->type, 0);
    const float scale = ulna_type_scale(output, 0);
    settings->rounding = ulna_rounding_for(output, &attrs->clamp);
    settings->zero_points[0] = ulna_type_zero_point(&node->inputs[0]->type, 0);
    settings->zero_points[1] = ulna_type_zero_point(&node->inputs[1]->type, 0);
    settings->output_scale = 1;
    if (attrs->kind == ULNA_BINARY_MUL) {
        settings->scales[0] = ulna_combined_scale(a, b, scale);
    } else if (attrs->kind == ULNA_BINARY_ADD || attrs->kind == ULNA_BINARY_SUB) {
        settings->scales[0] = ulna_combined_scale(a, 1, scale);
        settings->scales[1] =
            ulna_combined_scale(b, attrs->kind == ULNA_BINARY_SUB ? -1 : 1, scale);
    } else {
        settings->scales[0] = a;
        settings->scales[1] = b;
        settings->output_scale = scale;
    }
    return attrs->kind == ULNA_BINARY_SUB ? ULNA_BINARY_ADD : attrs->kind;
}

// Remainders and powers of float32 are worked in float64. The values are float32 before and after.
static void add_float_operation(const ulna_cpu *cpu, const ulna_node *node, ulna_binary_kind kind,
                                ulna_lowering *lowering) {
    const ulna_clamp clamp = ((const ulna_binary_attrs *)node->attrs)->clamp;
    const bool is_quantized = node->outputs[0]->type.quantization;
    const bool clamps = clamp.enabled && !is_quantized && kind < ULNA_BINARY_EQUAL;
    ulna_mapper mapper = ulna_cpu_binary_mapper(cpu, kind, ULNA_FLOAT32);
    // A quantized result needs the functions that are the same on every system.
    if (node->inputs[0]->type.quantization &&
        (kind == ULNA_BINARY_POW || kind == ULNA_BINARY_ATAN2)) {
        mapper = (ulna_mapper){NULL, {.kind = kind, .dtype = node->inputs[0]->type.dtype}};
    }
    if (mapper.kernel) {
        mapper.settings.min = clamps ? clamp.min : -INFINITY;
        mapper.settings.max = clamps ? clamp.max : INFINITY;
        ulna_pipeline_add(&lowering->work, mapper, kind >= ULNA_BINARY_EQUAL ? 1 : sizeof(float));
        return;
    }
    const ulna_type *floats = ULNA_TYPE(ULNA_FLOAT32);
    const ulna_type *doubles = ULNA_TYPE(ULNA_FLOAT64);
    mapper.kernel = cpu->kernels.doubles->binary;
    lowering->cycles = mapper.settings.dtype == ULNA_FLOAT32 ? 2 * HEAVY_CYCLES : 4 * SCALAR_CYCLES;
    ulna_pipeline_add_cast(&lowering->widenings[0], cpu, floats, doubles);
    ulna_pipeline_add_cast(&lowering->widenings[1], cpu, floats, doubles);
    ulna_pipeline_add(&lowering->work, mapper, sizeof(double));
    ulna_pipeline_add_cast(&lowering->work, cpu, doubles, floats);
    if (clamps) {
        ulna_lowering_add_function(cpu, (ulna_unary_attrs){ULNA_UNARY_CLAMP, clamp.min, clamp.max},
                                   ULNA_FLOAT32, &lowering->work);
    }
}

// A bound on the result of bytes, in units of the output's scale.
static double most_units(ulna_binary_kind kind, const ulna_map_settings *settings) {
    const double first = UINT8_MAX * fabs((double)settings->scales[0]);
    const double second = UINT8_MAX * fabs((double)settings->scales[1]);
    return kind == ULNA_BINARY_ADD   ? first + second
           : kind == ULNA_BINARY_MUL ? first * UINT8_MAX
                                     : first * (1 + second) / settings->output_scale;
}

static void for_quantized_binary(const ulna_cpu *cpu, const ulna_node *node,
                                 ulna_lowering *lowering) {
    const ulna_tensor *output = node->outputs[0];
    const ulna_dtype dtype = node->inputs[0]->type.dtype;
    ulna_map_settings settings = {0};
    const ulna_binary_kind kind = set_quantized_scales(node, &settings);
    const int bytes = bytes_of(dtype);
    ulna_map_kernel *direct =
        cpu->kernels.binary->quantized[dtype == ULNA_INT16 ? 2 : dtype == ULNA_INT8][kind];
    if (direct &&
        (dtype == ULNA_INT16 || (ulna_type_is_q8(&node->inputs[0]->type) &&
                                 most_units(kind, &settings) < ULNA_MAX_UNITS)) &&
        ulna_element_bytes(output) == bytes && node->inputs[1]->type.dtype == dtype) {
        lowering->cycles = HEAVY_CYCLES / 2;
        ulna_pipeline_add(&lowering->work, (ulna_mapper){direct, settings}, bytes);
        return;
    }
    widen(cpu, node, ULNA_FLOAT32, lowering);
    for (int i = 0; i < 2; i++) {
        lowering->widenings[i].mappers[0].settings.scales[0] =
            kind == ULNA_BINARY_MUL ? 1 : settings.scales[i];
    }
    add_float_operation(cpu, node, kind, lowering);
    if (kind == ULNA_BINARY_MUL) {
        ulna_lowering_add_function(cpu,
                                   (ulna_unary_attrs){ULNA_UNARY_LINEAR, settings.scales[0], 0},
                                   ULNA_FLOAT32, &lowering->work);
    }
    ulna_pipeline_add(&lowering->work,
                      (ulna_mapper){cpu->kernels.cast->from_floats[output->type.dtype], settings},
                      ulna_element_bytes(output));
}

// The type in which plain integers, bool or float64 are combined.
static ulna_dtype working_dtype_for(ulna_binary_kind kind, const ulna_type *type) {
    const ulna_dtype least = ulna_cpu_working_dtype(type);
    if (ulna_binary_divides(kind)) {
        return bytes_of(least) == 8 ? least : least == ULNA_UINT32 ? ULNA_INT64 : ULNA_INT32;
    }
    const bool keeps_bools = kind >= ULNA_BINARY_EQUAL || kind == ULNA_BINARY_MIN ||
                             kind == ULNA_BINARY_MAX ||
                             (kind >= ULNA_BINARY_AND && kind <= ULNA_BINARY_XOR);
    const bool keeps_bytes = keeps_bools || (kind <= ULNA_BINARY_MUL && least != ULNA_BOOL);
    return bytes_of(least) == 1 && !keeps_bytes ? ULNA_INT32 : least;
}

static void for_plain_binary(const ulna_cpu *cpu, const ulna_node *node, ulna_lowering *lowering) {
    const ulna_binary_attrs *attrs = node->attrs;
    const ulna_type *type = &node->inputs[0]->type;
    const ulna_binary_kind kind = attrs->kind;
    const ulna_dtype working = working_dtype_for(kind, type);
    const bool squares = kind == ULNA_BINARY_SQUARED_DIFFERENCE && working != ULNA_FLOAT64;
    ulna_pipeline *work = &lowering->work;
    if (ulna_binary_divides(kind) || kind == ULNA_BINARY_POW || kind == ULNA_BINARY_ATAN2) {
        lowering->cycles =
            working == ULNA_FLOAT64 && kind > ULNA_BINARY_FLOOR_DIV ? SCALAR_CYCLES : HEAVY_CYCLES;
    }
    widen(cpu, node, working, lowering);
    ulna_pipeline_add(work, ulna_cpu_binary_mapper(cpu, squares ? ULNA_BINARY_SUB : kind, working),
                      kind >= ULNA_BINARY_EQUAL ? 1 : bytes_of(working));
    if (kind >= ULNA_BINARY_EQUAL) {
        return;
    }
    if (squares) {
        ulna_lowering_add_function(cpu, (ulna_unary_attrs){.kind = ULNA_UNARY_SQUARE}, working,
                                   work);
    }
    ulna_pipeline_add_cast(work, cpu, ULNA_TYPE(working), type);
    // The bounds apply to the result after it has wrapped.
    ulna_lowering_add_clamp(cpu, &attrs->clamp, type, work);
}

void ulna_lowering_add_clamp(const ulna_cpu *cpu, const ulna_clamp *clamp, const ulna_type *type,
                             ulna_pipeline *pipeline) {
    if (clamp->enabled) {
        const ulna_dtype working = ulna_cpu_working_dtype(type);
        ulna_pipeline_add_cast(pipeline, cpu, type, ULNA_TYPE(working));
        ulna_lowering_add_function(cpu,
                                   (ulna_unary_attrs){ULNA_UNARY_CLAMP, clamp->min, clamp->max},
                                   type->dtype, pipeline);
        ulna_pipeline_add_cast(pipeline, cpu, ULNA_TYPE(working), type);
    }
}

// The exponent, if it is one constant, small and whole enough for repeated multiplication; else 0.
static float whole_exponent(const ulna_node *node) {
    const ulna_binary_attrs *attrs = node->attrs;
    const ulna_tensor *second = node->inputs[1];
    if (attrs->kind != ULNA_BINARY_POW || attrs->clamp.enabled || !second->is_constant ||
        !second->data || !ulna_cpu_is_float(&second->type) ||
        ulna_shape_count(&second->shape) != 1) {
        return 0;
    }
    const double exponent = ulna_get_real(second, 0);
    return exponent >= 1 && exponent <= 8 && exponent == floor(exponent) ? (float)exponent : 0;
}

// Whether the kind only orders its operands, whose stored integers are in the order of their
// values.
static bool orders_stored_integers(const ulna_node *node) {
    const ulna_binary_attrs *attrs = node->attrs;
    const ulna_type *type = &node->inputs[0]->type;
    const bool picks = (attrs->kind == ULNA_BINARY_MIN || attrs->kind == ULNA_BINARY_MAX) &&
                       !attrs->clamp.enabled && ulna_type_equal(type, &node->outputs[0]->type);
    return (picks || attrs->kind >= ULNA_BINARY_EQUAL) && ulna_type_is_q8(type) &&
           ulna_type_equal(type, &node->inputs[1]->type) && ulna_type_scale(type, 0) > 0x1p-100F &&
           ulna_type_scale(type, 0) < 0x1p100F;
}

static bool for_binary(const ulna_cpu *cpu, const ulna_node *node, ulna_lowering *lowering) {
    const ulna_binary_kind kind = ((const ulna_binary_attrs *)node->attrs)->kind;
    const ulna_type *a = &node->inputs[0]->type;
    const ulna_type *output = &node->outputs[0]->type;
    lowering->operand_count = 2;
    if (!ulna_cpu_is_number(a) || !ulna_cpu_is_number(&node->inputs[1]->type) ||
        !ulna_cpu_is_number(output)) {
        return false;
    }
    if (!ulna_cpu_is_real(a)) {
        for_plain_binary(cpu, node, lowering);
    } else if (orders_stored_integers(node)) {
        ulna_pipeline_add(&lowering->work, ulna_cpu_binary_mapper(cpu, kind, a->dtype), 1);
    } else if (whole_exponent(node) > 0) {
        const ulna_mapper power = {cpu->kernels.unary->whole_power,
                                   {.alpha = whole_exponent(node)}};
        lowering->operand_count = 1;
        widen(cpu, node, ULNA_FLOAT32, lowering);
        ulna_pipeline_add(&lowering->work, power, sizeof(float));
        ulna_pipeline_add_cast(&lowering->work, cpu, ULNA_TYPE(ULNA_FLOAT32), output);
    } else if (output->quantization) {
        for_quantized_binary(cpu, node, lowering);
    } else {
        widen(cpu, node, ULNA_FLOAT32, lowering);
        add_float_operation(cpu, node, kind, lowering);
        if (kind < ULNA_BINARY_EQUAL) {
            ulna_pipeline_add_cast(&lowering->work, cpu, ULNA_TYPE(ULNA_FLOAT32), output);
        }
    }
    return true;
}

static bool for_select(const ulna_cpu *cpu, const ulna_node *node, ulna_lowering *lowering) {
    const ulna_tensor *output = node->outputs[0];
    lowering->operand_count = 3;
    ulna_pipeline_add(&lowering->work,
                      (ulna_mapper){cpu->kernels.integers->select, {.dtype = output->type.dtype}},
                      ulna_element_bytes(output));
    return ulna_element_bytes(output) > 0;
}

static bool for_convert(const ulna_cpu *cpu, const ulna_node *node, ulna_lowering *lowering) {
    const ulna_type *from = &node->inputs[0]->type;
    const ulna_tensor *output = node->outputs[0];
    const bool from_sums = from->dtype == ULNA_INT32 && ulna_type_is_per_tensor(from) &&
                           ulna_type_zero_point(from, 0) == 0;
    if (!(from_sums || ulna_cpu_is_number(from)) || !ulna_cpu_is_number(&output->type)) {
        return false;
    }
    ulna_pipeline_add_cast(&lowering->work, cpu, from, &output->type);
    if (lowering->work.length == 0) {
        ulna_pipeline_add(&lowering->work, ulna_cpu_copier(cpu, bytes_of(from->dtype)),
                          ulna_element_bytes(output));
    }
    return true;
}

static bool for_table(const ulna_cpu *cpu, const ulna_node *node, ulna_lowering *lowering) {
    lowering->cycles = HEAVY_CYCLES / 2;
    ulna_pipeline_add(&lowering->work, ulna_table_mapper(cpu, node),
                      ulna_element_bytes(node->outputs[0]));
    return true;
}

static double stage_cycles(const ulna_pipeline *pipeline) {
    double cycles = 0;
    for (int i = 0; i < pipeline->length; i++) {
        cycles += STAGE_CYCLES * pipeline->result_bytes[i] / 4;
    }
    return cycles;
}

bool ulna_lowering_for(const ulna_cpu *cpu, const ulna_node *node, ulna_lowering *out_lowering) {
    static const struct {
        const ulna_op *op;
        bool (*choose)(const ulna_cpu *cpu, const ulna_node *node, ulna_lowering *lowering);
    } CHOOSERS[] = {{&ulna_op_unary, for_unary},
                    {&ulna_op_binary, for_binary},
                    {&ulna_op_select, for_select},
                    {&ulna_op_convert, for_convert},
                    {&ulna_op_lookup, NULL}};
    for (size_t i = 0; i < ULNA_COUNT_OF(CHOOSERS); i++) {
        if (CHOOSERS[i].op != node->op) {
            continue;
        }
        *out_lowering = (ulna_lowering){.operand_count = 1};
        const bool is_lowered =
            ulna_has_table(node)
                ? for_table(cpu, node, out_lowering)
                : CHOOSERS[i].choose && CHOOSERS[i].choose(cpu, node, out_lowering);
        out_lowering->cycles += stage_cycles(&out_lowering->work) +
                                stage_cycles(&out_lowering->widenings[0]) +
                                stage_cycles(&out_lowering->widenings[1]);
        return is_lowered;
    }
    return false;
}
