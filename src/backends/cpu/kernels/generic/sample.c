// Finds the taps of a vector of points at a time, and blends whole pixels.
#include "backends/cpu/kernels/sample.h"

#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/vector_math.h"

// After how many pixels a border that mirrors or wraps repeats; 0 for the others.
ULNA_INLINE int32_t period_of(ulna_pad_mode border, int32_t size) {
    if (border == ULNA_PAD_CONSTANT || border == ULNA_PAD_EDGE || size == 1) {
        return 0;
    }
    return border == ULNA_PAD_REFLECT     ? 2 * size - 2
           : border == ULNA_PAD_SYMMETRIC ? 2 * size
                                          : size;
}

// Moves far coordinates to near ones that read the same. An even distance keeps the way that halves
// round.
ULNA_INLINE vf32 bring_near(vf32 x, int32_t period, int32_t size) {
    if (period == 0) {
        return vf32_clamp_to_number(x + 0, vf32_splat(-4), vf32_splat((float)(2 * size + 4)));
    }
    for (int i = 0; i < LANES && vi32_any(~(vf32_abs(x) <= (float)(2 * period))); i++) {
        const double finite = fabsf(x[i]) < 0x1p52F ? x[i] : x[i] > 0 ? 0x1p52 : -0x1p52;
        x[i] = (float)fmod(finite, 2.0 * period);
    }
    return x;
}

ULNA_INLINE vi32 bring_inside(vi32 position, ulna_pad_mode border, int32_t period, int32_t size) {
    if (period == 0) {
        const vi32 is_beyond = position >= size;
        return (position & (position > 0) & ~is_beyond) | ((size - 1) & is_beyond);
    }
    for (vi32 shift;
         vi32_any(shift = (period & (position < 0)) - (period & (position >= period)));) {
        position += shift;
    }
    const vi32 is_mirrored = position >= size;
    const vi32 mirror = period - position - (border == ULNA_PAD_SYMMETRIC);
    return (position & ~is_mirrored) | (mirror & is_mirrored);
}

ULNA_INLINE vf32 weight_at(ulna_resize_mode mode, int tap, vf32 distance) {
    if (mode != ULNA_RESIZE_CUBIC) {
        return mode == ULNA_RESIZE_LINEAR ? 1 - distance : vf32_splat(1);
    }
    return tap == 1 || tap == 2 ? (1.25F * distance - 2.25F) * distance * distance + 1
                                : -0.75F * (distance - 1) * (distance - 2) * (distance - 2);
}

static void split_taps(const ulna_sample_attrs *attrs, const float *coordinates, int32_t size,
                       ulna_point_taps *taps) {
    const ulna_resize_mode mode = attrs->mode;
    const int count = mode == ULNA_RESIZE_CUBIC ? 4 : mode == ULNA_RESIZE_LINEAR ? 2 : 1;
    const int32_t period = period_of(attrs->border, size);
    const int before = taps->count;
    for (int point = 0; point < taps->points; point += LANES) {
        const vf32 x = bring_near(vf32_load(coordinates + point), period, size);
        const vf32 whole = count == 1 ? vf32_round(x) : vf32_floor(x);
        const vi32 first = __builtin_convertvector(whole, vi32) - (count == 4);
        // The first part takes the place of the tap that is split, so it is made last.
        for (int part = count - 1; part >= 0; part--) {
            const vi32 inside = bring_inside(first + part, attrs->border, period, size);
            vf32 weight = weight_at(mode, part, vf32_abs(x - whole - (float)(part - (count == 4))));
            if (attrs->border == ULNA_PAD_CONSTANT) {
                weight = vf32_keep_where(inside == first + part, weight);
            }
            for (int tap = 0; tap < before; tap++) {
                vi32_store(&taps->pixels[part * before + tap][point],
                           vi32_load(&taps->pixels[tap][point]) * size + inside);
                vf32_store(&taps->weights[part * before + tap][point],
                           vf32_load(&taps->weights[tap][point]) * weight);
            }
        }
    }
    taps->count *= count;
}

ULNA_INLINE void blend_vector(const ulna_pixel_blend *blend, bool is_max, int64_t output,
                              int64_t channel, int64_t count) {
    float *target = blend->target + output * blend->channels + channel;
    vf32 total = blend->start ? vf32_splat(*blend->start) : vf32_load_some(target, count);
    for (int64_t tap = 0, i = output; tap < blend->taps; tap++, i += blend->tap_stride) {
        const vf32 weight = vf32_splat(blend->weights[i]);
        const vf32 pixel = vf32_load_some(
            blend->source + (blend->pixels[i] * blend->channels + channel) * 4, count);
        total = is_max ? vf32_max(weight * pixel, total)
                       : vf32_fma(weight, vf32_keep_where(weight != 0, pixel), total);
    }
    vf32_store_some(target, total, count);
}

// Where a pixel has one channel, the lanes are of neighbouring outputs.
ULNA_INLINE void sum_four_outputs(const ulna_pixel_blend *blend, int64_t output) {
    typedef float four_floats __attribute__((vector_size(16)));
    typedef int32_t four_integers __attribute__((vector_size(16)));
    four_floats total = *blend->start + (four_floats){0};
    for (int64_t tap = 0, i = output; tap < blend->taps; tap++, i += blend->tap_stride) {
        four_floats weights;
        float values[4];
        memcpy(&weights, blend->weights + i, sizeof weights);
        ULNA_UNROLL
        for (int lane = 0; lane < 4; lane++) {
            memcpy(&values[lane], blend->source + (int64_t)blend->pixels[i + lane] * 4, 4);
        }
        const four_floats pixels = {values[0], values[1], values[2], values[3]};
        total += weights * (four_floats)((four_integers)pixels & (weights != 0));
    }
    memcpy(blend->target + output, &total, sizeof total);
}

static void sum_pixels(const ulna_pixel_blend *original) {
    const ulna_pixel_blend blend = *original;
    int64_t output = 0;
    for (; blend.channels == 1 && blend.start && output + 4 <= blend.outputs; output += 4) {
        sum_four_outputs(&blend, output);
    }
    for (; output < blend.outputs; output++) {
        EACH_VECTOR(blend.channels, blend_vector, &blend, false, output);
    }
}

static void raise_to_pixels(const ulna_pixel_blend *original) {
    const ulna_pixel_blend blend = *original;
    for (int64_t output = 0; output < blend.outputs; output++) {
        EACH_VECTOR(blend.channels, blend_vector, &blend, true, output);
    }
}

ULNA_FILL(sample) {
    static const ulna_sample_kernels sample = {split_taps, sum_pixels, raise_to_pixels};
    kernels->sample = &sample;
}
