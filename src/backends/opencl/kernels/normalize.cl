// Layer, instance, RMS and L2 normalization of each line. `factor` is epsilon, and the epilogue
// applies the scale and the bias.
#include "epilogue.cl"

#include "lines.cl"

KERNEL(ulna_gpu_lines) {
    local dfloat partials[GROUP];
    line own = find_line(&p);
    dfloat centre = 0;
#if IS_CENTRED
    FOR_EACH_LANE(lane, own) {
        centre = dfloat_add(centre, to_dfloat(REAL_ELEMENT(lane)));
    }
    MERGE_LINE(dfloat, centre, dfloat_add, partials, own);
    centre = dfloat_div(centre, to_dfloat(p.length));
#endif
    dfloat squares = 0;
    FOR_EACH_LANE(lane, own) {
        const dfloat distance = dfloat_add(to_dfloat(REAL_ELEMENT(lane)), -centre);
        squares = dfloat_add(squares, dfloat_mul(distance, distance));
    }
    MERGE_LINE(dfloat, squares, dfloat_add, partials, own);
    const dfloat epsilon = to_dfloat(p.factor);
    const dfloat spread =
        dfloat_sqrt(!IS_L2 ? dfloat_add(dfloat_div(squares, to_dfloat(p.length)), epsilon)
                    : to_float(squares) < p.factor ? epsilon
                                                   : squares);
    const epilogue ending = EPILOGUE;
    FOR_EACH_PACKET(k, own) {
        dfloat results[WIDTH];
        ULNA_UNROLL
        for (int lane = 0; lane < WIDTH; lane++) {
            results[lane] = dfloat_div(dfloat_add(to_dfloat(REAL_ELEMENT(lane)), -centre), spread);
        }
        finish(&ending, element_of(&p, own, k), results);
    }
}
