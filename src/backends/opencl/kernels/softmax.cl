// Softmax along each line. `factor` is beta.
#include "epilogue.cl"

#include "lines.cl"

// Beta is never negative in a quantized softmax, so there the largest input is the largest logit.
#define LOGIT(value) (PRECISE ? (value) : (value)*p.factor)
#define SHIFTED(value)                                                                             \
    dfloat_mul(dfloat_add(to_dfloat(LOGIT(value)), to_dfloat(-largest)),                           \
               to_dfloat(PRECISE ? p.factor : 1))

KERNEL(ulna_gpu_lines) {
    local dfloat partials[GROUP];
    line own = find_line(&p);
    float largest = -INFINITY;
    FOR_EACH_LANE(lane, own) {
        largest = fmax(largest, LOGIT(REAL_ELEMENT(lane)));
    }
    MERGE_LINE(float, largest, fmax, ((local float *)partials), own);
    dfloat total = 0;
    FOR_EACH_LANE(lane, own) {
        total = dfloat_add(total, dfloat_exp(SHIFTED(REAL_ELEMENT(lane))));
    }
    MERGE_LINE(dfloat, total, dfloat_add, partials, own);

    const epilogue ending = EPILOGUE;
    const dfloat log_total = dfloat_log(total);
    FOR_EACH_PACKET(k, own) {
        dfloat results[WIDTH];
        ULNA_UNROLL
        for (int lane = 0; lane < WIDTH; lane++) {
            const dfloat shifted = SHIFTED(REAL_ELEMENT(lane));
            results[lane] =
                IS_LOG ? dfloat_add(shifted, -log_total) : dfloat_div(dfloat_exp(shifted), total);
        }
        finish(&ending, element_of(&p, own, k), results);
    }
}
