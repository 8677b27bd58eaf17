// Reads weights that stay compressed, eight columns at a time. Buffer 2 has words of RUN codes that
// are neighbours along the depth, as [depth / RUN, padded columns]. After them come the SCALES, as
// [blocks, padded columns]; with HAS_ZERO_POINTS, those likewise; and with HAS_CODE_BOOK, the value
// of each code.

#define RUN (32 / CODE_BITS)

typedef struct codes {
    uint8 words;
    float8 scales;
    float8 zero_points;
    tensor book;
} codes;

INLINE codes read_codes(const ulna_gpu_matvec *p, tensor words, uint depth, uint column) {
    const tensor scales = words + (size_t)p->scales_at * 4;
    const tensor zero_points = words + (size_t)p->zero_points_at * 4;
    const uint place = divide(depth, p->block) * p->padded_columns + column;
    const codes read = {
        AT(u32, 8, words, depth / RUN * p->padded_columns + column),
        EIGHT_FLOATS(SCALES, scales, place),
        HAS_ZERO_POINTS ? convert_float8(AT(i16, 8, zero_points, place)) : (float8)p->zero_point,
        words + (size_t)p->code_book_at * 4,
    };
    return read;
}

// The weights at place `k` of the run, before their scales. A code is put in the last bits of 2^23,
// since GPUs convert integers at a quarter of the rate or less.
INLINE float8 unscaled(const codes *from, int k) {
    const uint8 code = from->words >> (uint)(k * CODE_BITS) & (1U << CODE_BITS) - 1;
#if HAS_CODE_BOOK
    global const float *book = (global const float *)from->book;
    return (float8)(book[code.s0], book[code.s1], book[code.s2], book[code.s3], book[code.s4],
                    book[code.s5], book[code.s6], book[code.s7]) -
           from->zero_points;
#else
    return as_float8(code | as_uint(0x1p23F)) - (from->zero_points + 0x1p23F);
#endif
}
