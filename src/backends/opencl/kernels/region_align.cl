// Pools the regions in buffer 2 of the batch entries in buffer 3, as ops/sample.h has it. A
// work-item makes one channel of one cell.
#include "epilogue.cl"

// The evenly spaced samples of one cell along one axis.
typedef struct cell_axis {
    dfloat first;
    dfloat step;
    int count;
} cell_axis;

INLINE cell_axis cell_along(const ulna_gpu_regions *p, tensor regions, uint corner, uint cell,
                            uint cells) {
    const float start = LOAD(PLACES, regions, corner) * p->scale;
    const float extent = LOAD(PLACES, regions, corner + 2) * p->scale - start;
    const float size = exact_divide(HALF_PIXEL ? extent : fmax(extent, 1), cells);
    cell_axis along;
    along.count = p->samples > 0 ? p->samples : (int)fmin(fmax(ceil(size), 0), p->max_samples);
    along.step = dfloat_div(to_dfloat(size), to_dfloat(max(along.count, 1)));
    along.first =
        dfloat_add(dfloat_add(to_dfloat(start), to_dfloat(-0.5F * HALF_PIXEL)),
                   dfloat_add(dfloat_mul(to_dfloat(cell), to_dfloat(size)), along.step * 0.5F));
    return along;
}

typedef struct taps {
    int positions[2];
    float weights[2];
} taps;

// Within a pixel of the picture a sample takes the edge, and beyond that there is none.
INLINE bool find_taps(const cell_axis *along, int sample, int size, taps *out_taps) {
    const float at = to_float(dfloat_add(along->first, dfloat_mul(to_dfloat(sample), along->step)));
    const float inside = fmax(fmin(at, size - 1), 0);
    const int first = inside;
    const taps found = {{first, min(first + 1, size - 1)}, {1 - (inside - first), inside - first}};
    *out_taps = found;
    return at >= -1 && at <= size && size > 0;
}

KERNEL(ulna_gpu_regions) {
    const uint item = get_global_id(0);
    if (item >= p.count) {
        return;
    }
    uint region = item;
    const uint channel = peel(&region, p.channels);
    const uint column = peel(&region, p.columns);
    const uint row = peel(&region, p.rows);
    const long entry = WIDEN(LOAD(INDEXES, BUFFER(3), region));
    if (entry < 0 || entry >= p.batch) {
        report_fault(BUFFER(5), p.layer, entry, p.batch);
        return;
    }
    const cell_axis across = cell_along(&p, BUFFER(2), 4 * region, column, p.columns.value);
    const cell_axis down = cell_along(&p, BUFFER(2), 4 * region + 1, row, p.rows.value);
    const int count = across.count * down.count;

    float result = IS_MAX && count > 0 ? -INFINITY : 0;
    for (int i = 0; i < count; i++) {
        taps y;
        taps x;
        if (!find_taps(&down, i / across.count, p.height, &y) ||
            !find_taps(&across, i % across.count, p.width, &x)) {
            result = IS_MAX ? fmax(result, 0) : result;
            continue;
        }
        ULNA_UNROLL
        for (int n = 0; n < 4; n++) {
            const uint pixel =
                (entry * p.height + y.positions[n / 2]) * p.width + x.positions[n % 2];
            const float term = y.weights[n / 2] * x.weights[n % 2] *
                               LOAD(INPUT, BUFFER(1), pixel * p.channels.value + channel);
            result = IS_MAX ? fmax(result, term) : result + term;
        }
    }
    const epilogue ending = EPILOGUE;
    finish_one(&ending, item, IS_MAX ? result : result / max(count, 1));
}
