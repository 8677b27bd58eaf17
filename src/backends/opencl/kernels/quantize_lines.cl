// Quantizes each line by its own range, as ulna_dynamic_range_of does, for a hybrid product. The
// results have their zero point taken off, and the lines' scales go to buffer 2.
#include "epilogue.cl"

#include "lines.cl"

KERNEL(ulna_gpu_lines) {
    local float2 partials[GROUP];
    line own = find_line(&p);
    float2 reach = 0; // Below zero, and above.
    FOR_EACH_PACKET(k, own) {
        reach = fmax(reach, (float2)(-REAL_ELEMENT(0), REAL_ELEMENT(0)));
    }
    MERGE_LINE(float2, reach, fmax, partials, own);
    const float step = exact_divide(reach.x + reach.y, 255);
    const float scale = step > 0 && isfinite(step) ? step : 1;
    const int zero_point = round_quantized(exact_divide(reach.x, scale), 0, 255, 0);
    if (own.is_first) {
        AT(f32, 1, BUFFER(2), own.number) = scale;
    }
    const epilogue ending = EPILOGUE;
    FOR_EACH_PACKET(k, own) {
        finish_one(&ending, element_of(&p, own, k),
                   round_quantized(exact_divide(REAL_ELEMENT(0), scale), -zero_point,
                                   255 - zero_point, 0));
    }
}
