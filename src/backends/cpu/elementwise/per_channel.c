// The scales and zero points become tensors that broadcast, and the conversion a chain.
#include "backends/cpu/elementwise/per_channel.h"

static bool has_many_scales(const ulna_type *type) {
    return type->quantization && !ulna_type_is_per_tensor(type);
}

static bool is_taken(const ulna_type *type, const ulna_shape *shape, bool is_source) {
    if (!has_many_scales(type)) {
        return ulna_cpu_is_number(type);
    }
    const ulna_quantization *quantization = type->quantization;
    const int bits = ulna_dtype_bits(type->dtype);
    bool is_exact = bits == 8 || bits == 16 || (type->dtype == ULNA_INT32 && is_source);
    for (int64_t i = 0; bits == 32 && i < quantization->count; i++) {
        is_exact &= quantization->zero_points[i] == 0;
    }
    if (quantization->block_size == 0) {
        return is_exact;
    }
    const int64_t size = shape->rank > quantization->axis ? shape->dims[quantization->axis] : 0;
    return is_exact && size > 0 && size % quantization->block_size == 0;
}

bool ulna_casts_per_channel(const ulna_tensor *source, const ulna_type *to) {
    return (has_many_scales(&source->type) || has_many_scales(to)) &&
           is_taken(&source->type, &source->shape, true) && is_taken(to, &source->shape, false);
}

// Both tensors are seen as [outer, blocks, a block, inner], with a channel as a block of one.
static ulna_status add_one_way(ulna_jobs *jobs, ulna_tensor *source, ulna_tensor *target,
                               ulna_error *error) {
    const bool dequantizes = has_many_scales(&source->type);
    const ulna_quantization *quantization = (dequantizes ? source : target)->type.quantization;
    const ulna_lanes lanes = ulna_lanes_of(&source->shape, quantization->axis, quantization->axis);
    const int64_t block = ulna_max(quantization->block_size, 1);
    const ulna_shape shape = ULNA_SHAPE(lanes.outer, lanes.size / block, block, lanes.inner);
    const ulna_type from = {source->type.dtype, dequantizes ? NULL : source->type.quantization};
    const ulna_type to = {target->type.dtype,
                          dequantizes ? target->type.quantization : &ulna_unit_quantization};
    ULNA_TRY(ulna_jobs_view(jobs, source, &from, &shape, &source, error));
    ULNA_TRY(ulna_jobs_view(jobs, target, &to, &shape, &target, error));

    const ulna_type floats = {ULNA_FLOAT32, NULL};
    ulna_tensor *operands;
    float *zero_points;
    ULNA_TRY_NEW(operands, jobs->arena, 2, error);
    ULNA_TRY_NEW(zero_points, jobs->arena, quantization->count, error);
    bool is_symmetric = true;
    for (int64_t i = 0; i < quantization->count; i++) {
        zero_points[i] = (float)quantization->zero_points[i];
        is_symmetric &= zero_points[i] == 0;
    }
    operands[0] = (ulna_tensor){.type = floats, .data = (void *)quantization->scales};
    operands[0].shape = quantization->block_size
                            ? ULNA_SHAPE(lanes.outer, shape.dims[1], 1, lanes.inner)
                            : ULNA_SHAPE(lanes.size, 1, 1);
    operands[1] = operands[0];
    operands[1].data = zero_points;

    const ulna_binary_attrs scaling = {.kind = dequantizes ? ULNA_BINARY_MUL : ULNA_BINARY_DIV};
    const ulna_binary_attrs shifting = {.kind = dequantizes ? ULNA_BINARY_SUB : ULNA_BINARY_ADD};
    const ulna_unary_attrs rounding = {.kind = ULNA_UNARY_ROUND};
    const ulna_link scale = {&ulna_op_binary, &scaling, &operands[0], floats};
    const ulna_link shift = {&ulna_op_binary, &shifting, &operands[1], floats};
    // For bytes, the four nodes together have a kernel.
    const bool rounds_first = !dequantizes && (!is_symmetric || ulna_dtype_bits(to.dtype) == 8);
    const struct {
        bool is_needed;
        ulna_link link;
    } parts[] = {
        {from.dtype != ULNA_FLOAT32, {&ulna_op_convert, .type = floats}},
        {dequantizes && !is_symmetric, shift},
        {true, scale},
        {rounds_first, {&ulna_op_unary, &rounding, .type = floats}},
        {rounds_first, shift},
        {to.dtype != ULNA_FLOAT32, {&ulna_op_convert, .type = to}},
    };
    ulna_link links[ULNA_COUNT_OF(parts)];
    int count = 0;
    for (size_t i = 0; i < ULNA_COUNT_OF(parts); i++) {
        links[count] = parts[i].link;
        count += parts[i].is_needed;
    }
    return ulna_jobs_add_chain(jobs, source, links, count, target, error);
}

ulna_status ulna_jobs_add_per_channel_cast(ulna_jobs *jobs, ulna_tensor *source,
                                           ulna_tensor *target, ulna_error *error) {
    if (has_many_scales(&source->type) && has_many_scales(&target->type)) {
        ULNA_TRY(ulna_jobs_add_cast(jobs, source, ULNA_TYPE(ULNA_FLOAT32), &source, error));
    }
    return add_one_way(jobs, source, target, error);
}
