// The GEMM's inner loop on AArch64, which generic/gemm.h includes in place of its own.
//
// A multiply-add can take one lane of a register, so each row's input is loaded once for a block of
// four steps, and the weights stream past it a vector at a time. The multiply-adds are volatile
// assembly to keep that order: the tile fills the registers, and any load moved earlier spills.
#ifndef ULNA_KERNELS_NEON_GEMM_LOOP_H
#define ULNA_KERNELS_NEON_GEMM_LOOP_H

enum {
    BLOCK_STEPS = 4,
    // Float16 sums move into float32 after at most 128 products, so their error stays near 0.2%.
    HALF_RUN_BYTES = 256,
    WIDEST_VECTORS = 6
};

// A lane is part of the instruction, so it must be a constant even in an unoptimized build.
#define IN_LANE(lane, instruction)                                                                 \
    switch (lane) {                                                                                \
    case 0:                                                                                        \
        instruction(0);                                                                            \
        break;                                                                                     \
    case 1:                                                                                        \
        instruction(1);                                                                            \
        break;                                                                                     \
    case 2:                                                                                        \
        instruction(2);                                                                            \
        break;                                                                                     \
    default:                                                                                       \
        instruction(3);                                                                            \
    }
#define MULTIPLY_ADD(text, input_registers, lane)                                                  \
    __asm__ volatile(text : "+w"(sum) : "w"(weights), input_registers(input), "i"(lane))
#define FMLA(step) MULTIPLY_ADD("fmla %0.4s, %1.4s, %2.s[%3]", "w", step)
#define SDOT(step) MULTIPLY_ADD("sdot %0.4s, %1.16b, %2.4b[%3]", "w", step)
#define SMLAL(i) MULTIPLY_ADD("smlal %0.4s, %1.4h, %2.h[%3]", "x", (i) / 2 * 4 + (i) % 2)
#define SMLAL2(i) MULTIPLY_ADD("smlal2 %0.4s, %1.8h, %2.h[%3]", "x", (i) / 2 * 4 + (i) % 2 + 2)
#define FMLA_FIRST(step) MULTIPLY_ADD("fmla %0.8h, %1.8h, %2.h[%3]", "x", (step)*2)
#define FMLA_SECOND(step) MULTIPLY_ADD("fmla %0.8h, %1.8h, %2.h[%3]", "x", (step)*2 + 1)

// Whether the tile uses smmla, which multiplies two rows by two columns over two steps.
ULNA_INLINE bool works_in_pairs(ulna_gemm_kind kind) {
#ifdef __ARM_FEATURE_MATMUL_INT8
    return kind == ULNA_GEMM_BYTES;
#else
    (void)kind;
    return false;
#endif
}

// Each row has its sums and its input in registers. The rest are for weights on their way.
ULNA_INLINE int rows_that_fit(ulna_gemm_kind kind, int vectors) {
    return (REGISTERS - (has_words(kind) ? 5 : 2)) / (vectors + 1);
}

// Pairing the rows takes an instruction for each, which a wider tile shares among more products.
#ifdef __ARM_FEATURE_MATMUL_INT8
#define EACH_WIDE_TILE(each, name, kind)                                                           \
    each(name, kind, 1, 6) each(name, kind, 2, 6) each(name, kind, 3, 6) each(name, kind, 4, 6)
#endif

// A panel of one vector is slow, so the panel before shares with it. Float16 cannot split a pair.
ULNA_INLINE int tile_vectors(ulna_gemm_kind kind, int64_t vectors_left) {
    if (works_in_pairs(kind) &&
        (vectors_left == WIDEST_VECTORS || vectors_left > 2 * TILE_VECTORS)) {
        return WIDEST_VECTORS;
    }
    const bool shares = vectors_left == TILE_VECTORS + 1 && kind != ULNA_GEMM_NARROW;
    return shares ? 3 : (int)ulna_min(vectors_left, TILE_VECTORS);
}

// As `make arm-model` finds them for the out-of-order cores.
ULNA_INLINE float step_cycles(ulna_gemm_kind kind) {
    return has_words(kind) ? 2 : works_in_pairs(kind) ? 0.27F : 0.5F;
}

// Makes two rows into their first halves and their second halves, or back again.
ULNA_INLINE void swap_halves(vi32 first, vi32 second, vi32 *out_first, vi32 *out_second) {
    *out_first = (vi32)vzip1q_s64((int64x2_t)first, (int64x2_t)second);
    *out_second = (vi32)vzip2q_s64((int64x2_t)first, (int64x2_t)second);
    __asm__ volatile("" : "+w"(*out_first), "+w"(*out_second));
}

// The partner of an odd last row is a copy of it.
ULNA_INLINE void swap_sums(int rows, int vectors, tile_sums sums) {
    ULNA_UNROLL
    for (int r = 0; r < rows; r += 2) {
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            swap_halves(sums[r][v], sums[r + 1 < rows ? r + 1 : r][v], &sums[r][v],
                        &sums[r + 1][v]);
        }
    }
}

ULNA_INLINE vi32 add_lane(ulna_gemm_kind kind, vi32 sum, vi32 weights, vi32 input, int step) {
    if (kind == ULNA_GEMM_FLOAT) {
        IN_LANE(step, FMLA)
    }
#ifdef __ARM_FEATURE_DOTPROD
    if (kind == ULNA_GEMM_BYTES) {
        IN_LANE(step, SDOT)
    }
#endif
    return sum;
}

ULNA_INLINE vi32 add_pairs(vi32 sum, vi32 weights, vi32 input) {
#ifdef __ARM_FEATURE_MATMUL_INT8
    __asm__ volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(input), "w"(weights));
#else
    (void)weights;
    (void)input;
#endif
    return sum;
}

// For floats and bytes, where a block is four vectors of each strip.
ULNA_INLINE void add_block(ulna_gemm_kind kind, int rows, int vectors, const vi32 *inputs,
                           const char *const *strips, tile_sums sums) {
    vi32 next = vi32_load(strips[0]);
    ULNA_UNROLL
    for (int i = 0; i < BLOCK_STEPS * vectors; i++) {
        const int step = i / vectors;
        const int v = i % vectors;
        const vi32 weights = next;
        if (i + 1 < BLOCK_STEPS * vectors) {
            next = vi32_load(strips[(i + 1) % vectors] + (i + 1) / vectors * sizeof next);
        }
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            if (!works_in_pairs(kind)) {
                sums[r][v] = add_lane(kind, sums[r][v], weights, inputs[r], step);
            } else if (r % 2 == 0) {
                vi32 *sum = &sums[r + step % 2][v];
                *sum = add_pairs(*sum, weights, inputs[r + step / 2]);
            }
        }
    }
}

// Two steps of a strip, as the int16 that meet the first word of each step and the second.
ULNA_INLINE void load_words(ulna_gemm_kind kind, const char *weights, vi32 out_words[2]) {
    const vi16 words = (vi16)vi32_load(weights);
    if (kind == ULNA_GEMM_WORDS) {
        out_words[0] = (vi32)vshrq_n_s16(vshlq_n_s16(words, 8), 8);
        out_words[1] = (vi32)vshrq_n_s16(words, 8);
    } else {
        const vi16 more = (vi16)vi32_load(weights + sizeof words);
        out_words[0] = (vi32)vuzp1q_s16(words, more);
        out_words[1] = (vi32)vuzp2q_s16(words, more);
    }
}

ULNA_INLINE vi32 add_word(vi32 sum, vi32 weights, vi32 input, int word, bool is_second_step) {
    if (is_second_step) {
        IN_LANE(word, SMLAL2)
    } else {
        IN_LANE(word, SMLAL)
    }
    return sum;
}

ULNA_INLINE void add_word_block(ulna_gemm_kind kind, int rows, int vectors, const vi32 *inputs,
                                const char *const *strips, tile_sums sums) {
    vi32 next[2];
    load_words(kind, strips[0], next);
    ULNA_UNROLL
    for (int i = 0; i < 2 * vectors; i++) {
        const vi32 words[2] = {next[0], next[1]};
        if (i + 1 < 2 * vectors) {
            const ptrdiff_t offset = (i + 1) / vectors * 2 * weight_step_bytes(kind);
            load_words(kind, strips[(i + 1) % vectors] + offset, next);
        }
        ULNA_UNROLL
        for (int j = 0; j < 4 * rows; j++) {
            const int word = j / rows / 2;
            vi32 *sum = &sums[j % rows][i % vectors];
            *sum =
                add_word(*sum, words[word], inputs[j % rows], i / vectors * 2 + word, j / rows % 2);
        }
    }
}

ULNA_INLINE void load_inputs(ulna_gemm_kind kind, int rows, const char *const *inputs,
                             ptrdiff_t offset, vi32 *out_inputs) {
    ULNA_UNROLL
    for (int r = 0; r < rows; r++) {
        out_inputs[r] = vi32_load(inputs[r] + offset);
    }
    const int paired_rows = works_in_pairs(kind) ? rows : 0;
    ULNA_UNROLL
    for (int r = 0; r < paired_rows; r += 2) {
        swap_halves(out_inputs[r], out_inputs[r + 1 < rows ? r + 1 : r], &out_inputs[r],
                    &out_inputs[r + 1]);
    }
}

ULNA_INLINE void fetch_block(int rows, uintptr_t *fetch, ptrdiff_t fetch_bytes) {
    if (rows > 1) {
        ulna_fetch(*fetch);
        *fetch += BLOCK_STEPS * fetch_bytes;
    }
}

// Takes the whole blocks of every segment.
ULNA_INLINE void add_blocks(const ulna_gemm *gemm, ulna_gemm_kind kind, int rows, int vectors,
                            const char *const *inputs, const char *weights,
                            ptrdiff_t strip_stride_bytes, uintptr_t *fetch, ptrdiff_t fetch_bytes,
                            tile_sums sums) {
    for (int64_t segment = 0; segment < gemm->segments; segment++) {
        const char *strips[MAX_TILE_VECTORS];
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            strips[v] = weights + v * strip_stride_bytes;
        }
        ptrdiff_t offset = gemm->segment_offsets[segment];
        const ptrdiff_t end = offset + gemm->steps / BLOCK_STEPS * (ptrdiff_t)sizeof(vi32);
        do {
            vi32 loaded[MAX_TILE_ROWS];
            load_inputs(kind, rows, inputs, offset, loaded);
            fetch_block(rows, fetch, fetch_bytes);
            if (has_words(kind)) {
                add_word_block(kind, rows, vectors, loaded, strips, sums);
            } else {
                add_block(kind, rows, vectors, loaded, strips, sums);
            }
            ULNA_UNROLL
            for (int v = 0; v < vectors; v++) {
                strips[v] += BLOCK_STEPS * weight_step_bytes(kind);
                __asm__("" : "+r"(strips[v])); // As in `advance`.
            }
            advance(&offset, sizeof(vi32));
        } while (offset != end);
        weights += gemm->steps * weight_step_bytes(kind);
    }
}

ULNA_INLINE vi32 add_half(vi32 sum, vi32 weights, vi32 input, int element) {
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
    if (element % 2) {
        IN_LANE(element / 2, FMLA_SECOND)
    } else {
        IN_LANE(element / 2, FMLA_FIRST)
    }
#else
    (void)weights;
    (void)input;
    (void)element;
#endif
    return sum;
}

// A vector of float16, of weights or of sums, has the columns of a pair of strips.
ULNA_INLINE void add_half_steps(int rows, int pairs, int steps, const vi32 *inputs,
                                const char **strips, tile_sums halves) {
    vi32 next = vi32_load(strips[0]);
    ULNA_UNROLL
    for (int i = 0; i < 2 * steps * pairs; i++) {
        const vi32 weights = next;
        if (i + 1 < 2 * steps * pairs) {
            next = vi32_load(strips[(i + 1) % pairs] + (i + 1) / pairs * sizeof next);
        }
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            halves[r][i % pairs] = add_half(halves[r][i % pairs], weights, inputs[r], i / pairs);
        }
    }
    ULNA_UNROLL
    for (int p = 0; p < pairs; p++) {
        strips[p] += 2 * steps * sizeof next;
        __asm__("" : "+r"(strips[p])); // As in `advance`.
    }
}

ULNA_INLINE void add_half_run(int rows, int pairs, const char *const *inputs, ptrdiff_t offset,
                              ptrdiff_t end, const char **strips, uintptr_t *fetch,
                              ptrdiff_t fetch_bytes, tile_sums halves) {
    vi32 loaded[MAX_TILE_ROWS];
    for (; offset <= end - (ptrdiff_t)sizeof(vi32); advance(&offset, sizeof(vi32))) {
        load_inputs(ULNA_GEMM_NARROW, rows, inputs, offset, loaded);
        fetch_block(rows, fetch, fetch_bytes);
        add_half_steps(rows, pairs, BLOCK_STEPS, loaded, strips, halves);
    }
    for (; offset < end; offset += 4) {
        ULNA_UNROLL
        for (int r = 0; r < rows; r++) {
            loaded[r] = load_input(inputs[r] + offset);
        }
        add_half_steps(rows, pairs, 1, loaded, strips, halves);
    }
}

// Adds the float16 sums to float32 ones, and clears them.
ULNA_INLINE void widen_halves(int rows, int vectors, tile_sums halves, tile_sums totals,
                              tile_sums out_sums) {
    ULNA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const int r = i / vectors;
        const int v = i % vectors;
        const float16x8_t both = (float16x8_t)halves[r][v / 2];
        const vf32 part = v % 2 ? vcvt_high_f32_f16(both) : vcvt_f32_f16(vget_low_f16(both));
        out_sums[r][v] = (vi32)((vf32)totals[r][v] + part);
        if (v % 2 || v == vectors - 1) {
            halves[r][v / 2] = (vi32){0};
        }
    }
}

// The float32 sums wait in memory, which leaves the registers to the float16 ones.
ULNA_INLINE void add_half_segments(const ulna_gemm *gemm, int rows, int vectors,
                                   const char *const *inputs, const char *weights,
                                   ptrdiff_t strip_stride_bytes, uintptr_t *fetch,
                                   ptrdiff_t fetch_bytes, tile_sums sums) {
    const char *strips[MAX_TILE_VECTORS / 2];
    tile_sums totals;
    tile_sums halves;
    ULNA_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const int v = i % vectors;
        totals[i / vectors][v] = sums[i / vectors][v];
        halves[i / vectors][v / 2] = (vi32){0};
        strips[v / 2] = weights + v / 2 * 2 * strip_stride_bytes;
    }
    ptrdiff_t summed_bytes = 0;
    for (int64_t segment = 0; segment < gemm->segments; segment++) {
        const ptrdiff_t end = gemm->segment_offsets[segment] + gemm->steps * 4;
        for (ptrdiff_t at = gemm->segment_offsets[segment]; at < end; at += HALF_RUN_BYTES) {
            const ptrdiff_t bytes = ulna_min(end - at, HALF_RUN_BYTES);
            summed_bytes += bytes;
            if (summed_bytes > HALF_RUN_BYTES) {
                widen_halves(rows, vectors, halves, totals, totals);
                summed_bytes = bytes;
            }
            __asm__("" : "+m"(totals));
            add_half_run(rows, (vectors + 1) / 2, inputs, at, at + bytes, strips, fetch,
                         fetch_bytes, halves);
        }
    }
    widen_halves(rows, vectors, halves, totals, sums);
}

// The steps that fill no block come last, so that the sums leave their pairs only once.
ULNA_INLINE void add_segments(const ulna_gemm *gemm, ulna_gemm_kind kind, int rows, int vectors,
                              const char *const *inputs, const char *weights,
                              ptrdiff_t strip_stride_bytes, uintptr_t *fetch, ptrdiff_t fetch_bytes,
                              tile_sums sums) {
    if (kind == ULNA_GEMM_NARROW) {
        add_half_segments(gemm, rows, vectors, inputs, weights, strip_stride_bytes, fetch,
                          fetch_bytes, sums);
        return;
    }
    const int64_t done = gemm->steps / BLOCK_STEPS * BLOCK_STEPS;
    if (done) {
        swap_sums(works_in_pairs(kind) ? rows : 0, vectors, sums);
        add_blocks(gemm, kind, rows, vectors, inputs, weights, strip_stride_bytes, fetch,
                   fetch_bytes, sums);
        swap_sums(works_in_pairs(kind) ? rows + rows % 2 : 0, vectors, sums);
    }
    for (int64_t segment = 0; done < gemm->steps && segment < gemm->segments; segment++) {
        for (int64_t step = done; step < gemm->steps; step++) {
            add_step(kind, rows, vectors, inputs, gemm->segment_offsets[segment] + step * 4,
                     weights + step * weight_step_bytes(kind), strip_stride_bytes, sums);
        }
        weights += gemm->steps * weight_step_bytes(kind);
    }
}

#ifdef __ARM_FEATURE_MATMUL_INT8
// Within whole blocks, smmla wants each column's weights for two steps side by side.
#define ULNA_HAS_ARRANGE_BYTES
static void arrange_bytes(char *strip, int64_t segments, int64_t steps) {
    for (int64_t segment = 0; segment < segments; segment++) {
        for (int64_t step = 0; step < steps / BLOCK_STEPS * BLOCK_STEPS; step += 2) {
            char *pair = strip + (segment * steps + step) * sizeof(vi32);
            const vi32 first = vi32_load(pair);
            const vi32 second = vi32_load(pair + sizeof first);
            vi32_store(pair, vzip1q_s32(first, second));
            vi32_store(pair + sizeof first, vzip2q_s32(first, second));
        }
    }
}
#endif

#endif
