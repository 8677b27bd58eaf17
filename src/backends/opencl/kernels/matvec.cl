// One row of buffer 1 times a matrix: the product that bounds a decoder's token. A work-item has
// eight columns, and the group shares out the depth. The weights are packed ones, or with CODE_BITS
// compressed.
//
// The layers before it may be part of it. It then multiplies PROLOGUE, an expression in the input's
// element `x`, its place `k` in the row and its `index`, and for a normalization the row's `centre`
// and `factor`. Every group works these out again, which costs less than a launch. Where the
// factor can be taken out of the sum, it MEASURES_LAST, and the weights are asked for at once.
#include "epilogue.cl"

#include "lanes.cl"
#if CODE_BITS
#include "codes.cl"

typedef codes weights_run;
#define READ_RUN(k, column) read_codes(&p, BUFFER(2), k, column)

INLINE float8 add_run(const weights_run *weights, const float *terms, float8 sums) {
    float8 unscaled_sums = 0;
    ULNA_UNROLL
    for (int i = 0; i < RUN; i++) {
        unscaled_sums = mad((float8)terms[i], unscaled(weights, i), unscaled_sums);
    }
    return mad(unscaled_sums, weights->scales, sums);
}
#else
#define RUN 1

typedef VECTOR(WEIGHTS, 8) weights_run;
#define READ_RUN(k, column) AT(WEIGHTS, 8, BUFFER(2), (k)*p.padded_columns + (column))

INLINE float8 add_run(const weights_run *weights, const float *terms, float8 sums) {
    return mad((float8)terms[0], PASTE(widen_, WEIGHTS)(*weights), sums);
}
#endif

typedef struct row {
    tensor input;
    uint start;
    float centre;
    float factor;
} row;

INLINE void measure(const ulna_gpu_matvec *p, local float *shared, row *own) {
    if (IS_CENTRED) {
        float total = 0;
        FOR_EACH(k, p->depth) {
            total += LOAD(INPUT, own->input, own->start + k);
        }
        own->centre = merge_lanes(total, false, GROUP, shared) / p->depth;
    }
    float squares = 0;
    UNROLL_BY(4)
    FOR_EACH(k, p->depth) {
        const float distance = LOAD(INPUT, own->input, own->start + k) - own->centre;
        squares = mad(distance, distance, squares);
    }
    own->factor = rsqrt(merge_lanes(squares, false, GROUP, shared) / p->depth + p->epsilon);
}

INLINE float term(const epilogue *c, const row *own, uint k) {
    const uint index = own->start + k;
    const float x = LOAD(INPUT, own->input, index);
    const float centre = own->centre;
    const float factor = own->factor;
    return PROLOGUE;
}

KERNEL(ulna_gpu_matvec) {
    local float8 partials[GROUP];
    const epilogue ending = EPILOGUE;
    const uint item = get_local_id(0);
    uint tile = get_group_id(0);
    const uint row_number = peel(&tile, p.rows);
    const uint column = min((tile * p.packets + item % p.packets) * 8, p.padded_columns - 8);
    row own = {BUFFER(1), row_number * p.depth, 0, 1};
    if (MEASURES_FIRST) {
        measure(&p, (local float *)partials, &own);
    }

    // Turns past the end repeat the last and are dropped, so that no read waits for a branch.
    float8 sums = 0;
    const uint turn = GROUP / p.packets * RUN;
    for (uint first = item / p.packets * RUN; first < p.depth; first += TURNS_AT_ONCE * turn) {
        weights_run weights[TURNS_AT_ONCE];
        float terms[TURNS_AT_ONCE * RUN];
        ULNA_UNROLL
        for (int n = 0; n < TURNS_AT_ONCE; n++) {
            weights[n] = READ_RUN(min(first + n * turn, p.depth - RUN), column);
        }
        ULNA_UNROLL
        for (int n = 0; n < TURNS_AT_ONCE * RUN; n++) {
            terms[n] = term(&ending, &own, min(first + n / RUN * turn, p.depth - RUN) + n % RUN);
        }
        ULNA_UNROLL
        for (int n = 0; n < TURNS_AT_ONCE; n++) {
            const float8 more = add_run(&weights[n], terms + n * RUN, sums);
            sums = first + n * turn < p.depth ? more : sums;
        }
    }
    if (MEASURES_LAST) {
        measure(&p, (local float *)partials, &own);
        sums *= own.factor;
    }
    if (MEASURES_FIRST || MEASURES_LAST) {
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    // Eight slices at a time are added up, with neighbouring work-items on neighbouring columns.
    partials[item] = sums;
    local float *totals = (local float *)partials;
    const uint columns = 8 * p.packets;
    for (uint count = 8 * GROUP; count > columns;) {
        const uint fewer = max(count / 8, columns);
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_EACH(i, fewer) {
            float total = totals[i];
            for (uint other = i + fewer; other < count; other += fewer) {
                total += totals[other];
            }
            totals[i] = total;
        }
        count = fewer;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_BY(1)
    FOR_EACH(i, columns) {
        const uint channel =
            INTERLEAVED ? ulna_gpu_interleave(tile * columns + i) : tile * columns + i;
        if (channel < p.columns) {
            const float total = totals[i];
            operands others;
            fetch_operands(&ending, row_number * p.columns + channel, channel, &others);
            finish_with(&ending, &others, row_number * p.columns + channel, &total);
        }
    }
}
