// The depthwise inner loop on AArch64, which generic/depthwise.c includes in place of its own.
//
// There are registers for all that a tile sees of a line. It is loaded first, and then each tap
// goes to every sum in turn, so that an in-order core waits neither for a load nor for the sum
// before.
#ifndef ULNA_KERNELS_NEON_DEPTHWISE_LOOP_H
#define ULNA_KERNELS_NEON_DEPTHWISE_LOOP_H

typedef float loose_floats __attribute__((vector_size(16), aligned(1), may_alias));

// Volatile, as the multiply-adds are, to keep their order.
ULNA_INLINE vf32 load_in_order(const void *source) {
    return *(const volatile loose_floats *)source;
}

ULNA_INLINE void add_line(const char *line, ptrdiff_t offset, ptrdiff_t pixel_bytes,
                          int64_t missing_before, int64_t missing_after, const float *weights,
                          int pixels, int taps, int stride, tile_sums sums) {
    vf32 next = load_in_order(weights);
    vf32 inputs[2 * MAX_TILE_ROWS + MAX_KNOWN_TAPS];
    const int span = (pixels - 1) * stride + taps;
    ULNA_UNROLL
    for (int x = 0; x < span; x++, advance(&offset, pixel_bytes)) {
        const int from_end = span - 1 - x;
        const bool is_padding = (x < taps / 2 && x < missing_before) ||
                                (from_end < taps / 2 && from_end < missing_after);
        inputs[x] = __builtin_expect(is_padding, 0) ? (vf32){0} : load_in_order(line + offset);
    }
    ULNA_UNROLL
    for (int tap = 0; tap < taps; tap++) {
        const vf32 weight = next;
        if (tap + 1 < taps) {
            next = load_in_order(weights + (tap + 1) * LANES);
        }
        ULNA_UNROLL
        for (int p = 0; p < pixels; p++) {
            __asm__ volatile("fmla %0.4s, %1.4s, %2.4s"
                             : "+w"(sums[p][0])
                             : "w"(inputs[p * stride + tap]), "w"(weight));
        }
    }
}

#endif
