// Float products with weights that stay compressed in memory. A single row decodes them in
// registers; several rows share a decoded copy of a few strips.
#include "backends/cpu/kernels/generic/store.h"
#include "base/arithmetic.h"

enum {
    ROW_STRIPS = 4
};

// Weight `index` of those in each lane, as a signed number.
ULNA_INLINE vf32 extract(vi32 word, int bits, int index) {
    return vf32_from_int((vi32)((vu32)word << (32 - bits * (index + 1))) >> (32 - bits));
}

ULNA_INLINE void decode_integers(const ulna_coding *coding, int bits, const char *strip,
                                 float *target) {
    for (int64_t first = 0; first < coding->depth; first += coding->block_depth) {
        const vf32 scale = vf32_load(strip);
        const vf32 zero = vf32_load(strip + sizeof(vf32));
        const char *words = strip + 2 * sizeof(vf32);
        const int64_t count = ulna_min(coding->block_depth, coding->depth - first);
        for (int64_t k = 0; k < count; k += 32 / bits, words += sizeof(vi32)) {
            const vi32 word = vi32_load(words) ^ (int32_t)coding->flip;
            ULNA_UNROLL
            for (int i = 0; i < 32 / bits; i++) {
                if (k + i < count) {
                    vf32_store(target + (first + k + i) * LANES,
                               (extract(word, bits, i) - zero) * scale);
                }
            }
        }
        strip += coding->block_bytes;
    }
}

static void decode(const ulna_coding *coding, const char *strip, float *out_strip) {
    if (coding->bits == 4) {
        decode_integers(coding, 4, strip, out_strip);
    } else if (coding->bits == 8) {
        decode_integers(coding, 8, strip, out_strip);
    } else {
        for (int64_t k = 0; k < coding->depth; k++) {
            vf32_store(out_strip + k * LANES, vf32_load_half(strip + k * LANES * 2));
        }
    }
}

// Adds the first `count` weights of one word of each strip.
ULNA_INLINE void add_word(const ulna_coding *coding, int bits, const float *input, int64_t count,
                          const char *words, ptrdiff_t stride_bytes, int strips, vf32 *sums,
                          vf32 *input_sum) {
    vi32 loaded[ROW_STRIPS];
    ULNA_UNROLL
    for (int s = 0; s < strips; s++) {
        loaded[s] = vi32_load(words + s * stride_bytes) ^ (int32_t)coding->flip;
    }
    ULNA_UNROLL
    for (int i = 0; i < 32 / bits; i++) {
        if (i < count) {
            const vf32 value = vf32_splat(input[i]);
            *input_sum += value;
            ULNA_UNROLL
            for (int s = 0; s < strips; s++) {
                sums[s] = vf32_fma(extract(loaded[s], bits, i), value, sums[s]);
            }
        }
    }
}

// A block's scale and zero point are applied to its sum, not to each weight.
ULNA_INLINE void add_integers(const ulna_coding *coding, int bits, const float *input,
                              const char *block, ptrdiff_t stride_bytes, int strips, vi32 *totals) {
    for (int64_t first = 0; first < coding->depth; first += coding->block_depth) {
        vf32 sums[ROW_STRIPS] = {0};
        vf32 input_sum = {0};
        const char *words = block + 2 * sizeof(vf32);
        const int64_t end = ulna_min(first + coding->block_depth, coding->depth);
        int64_t k = first;
        for (; k + 32 / bits <= end; k += 32 / bits, words += sizeof(vi32)) {
            add_word(coding, bits, input + k, 32, words, stride_bytes, strips, sums, &input_sum);
        }
        if (k < end) {
            add_word(coding, bits, input + k, end - k, words, stride_bytes, strips, sums,
                     &input_sum);
        }
        ULNA_UNROLL
        for (int s = 0; s < strips; s++) {
            const vf32 zero = vf32_load(block + s * stride_bytes + sizeof(vf32));
            totals[s] = (vi32)vf32_fma(sums[s] - zero * input_sum,
                                       vf32_load(block + s * stride_bytes), (vf32)totals[s]);
        }
        block += coding->block_bytes;
    }
}

ULNA_INLINE void multiply_strips(const ulna_coding *coding, const ulna_gemm *gemm, int64_t row,
                                 int64_t column, int strips) {
    const float *input = (const float *)(gemm->input + gemm->row_offsets[row]);
    const ptrdiff_t stride_bytes = gemm->strip_stride_bytes;
    const char *weights = gemm->weights + column / LANES * stride_bytes;
    vi32 sums[ROW_STRIPS];
    ULNA_UNROLL
    for (int s = 0; s < strips; s++) {
        sums[s] = vi32_load((const float *)gemm->store.bias + column + s * LANES);
    }
    if (coding->bits == 4) {
        add_integers(coding, 4, input, weights, stride_bytes, strips, sums);
    } else if (coding->bits == 8) {
        add_integers(coding, 8, input, weights, stride_bytes, strips, sums);
    } else {
        for (int64_t k = 0; k < coding->depth; k++, weights += LANES * 2) {
            ULNA_UNROLL
            for (int s = 0; s < strips; s++) {
                sums[s] = (vi32)vf32_fma(vf32_load_half(weights + s * stride_bytes),
                                         vf32_splat(input[k]), (vf32)sums[s]);
            }
        }
    }
    vi32 spilled[ROW_STRIPS];
    memcpy(spilled, sums, strips * sizeof *sums);
    store_ragged(&gemm->store, true, spilled, 1, strips, row, column, gemm->columns - column);
}

static void multiply_coded(const ulna_coding *coding, const ulna_gemm *gemm) {
    for (int64_t column = 0; column < gemm->columns;) {
        const bool is_wide = gemm->columns - column > (ROW_STRIPS - 1) * LANES;
        for (int64_t row = 0; row < gemm->rows; row++) {
            if (is_wide) {
                multiply_strips(coding, gemm, row, column, ROW_STRIPS);
            } else {
                multiply_strips(coding, gemm, row, column, 1);
            }
        }
        column += is_wide ? ROW_STRIPS * LANES : LANES;
    }
}

ULNA_FILL(coded) {
    kernels->product.decode = decode;
    kernels->product.multiply_coded = multiply_coded;
}
