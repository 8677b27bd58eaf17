// Winograd's 36 products for a few tiles, with the weights transformed in registers on the way.
//
// With so few rows, storing the transformed weights and loading them again would take longer than
// multiplying by them. The registers hold the sums of one line of points, for a group of tiles.
#include "backends/cpu/kernels/generic/store_tile.h"
#include "backends/cpu/kernels/winograd.h"

enum {
    TAPS = 3,
    SIDE = ULNA_WINOGRAD_INPUTS,
    TILES = ULNA_WINOGRAD_GROUP_TILES,
    LINE_FLOATS = SIDE * TILES * LANES,
    PIECE_CHANNELS = 4 * LANES
};

typedef vf32 line_sums[SIDE][TILES];

ULNA_INLINE void add_point(vf32 weights, const float *inputs, int x, line_sums sums) {
    ULNA_UNROLL
    for (int t = 0; t < TILES; t++) {
        sums[x][t] = vf32_fma(vf32_splat(inputs[(x * TILES + t) * LANES]), weights, sums[x][t]);
    }
}

// The taps are a polynomial, and this is its value at `point`; or one of them, at 0 and infinity.
ULNA_INLINE void add_channel(const char *taps, ptrdiff_t stride_bytes, bool is_outer, float point,
                             const float *inputs, line_sums sums) {
    vf32 line[TAPS];
    ULNA_UNROLL
    for (int x = 0; x < TAPS; x++) {
        const char *column = taps + x * stride_bytes;
        line[x] = vf32_load(column);
        if (!is_outer) {
            line[x] = vf32_fma(vf32_splat(point * point),
                               vf32_load(column + 2 * TAPS * stride_bytes), line[x]);
            line[x] = vf32_fma(vf32_splat(point), vf32_load(column + TAPS * stride_bytes), line[x]);
        }
    }
    add_point(line[0], inputs, 0, sums);
    add_point(line[2], inputs, 5, sums);
    const vf32 near = line[0] + line[2];
    const vf32 far = vf32_fma(vf32_splat(4), line[2], line[0]);
    add_point(near + line[1], inputs, 1, sums);
    add_point(near - line[1], inputs, 2, sums);
    const vf32 twice = line[1] + line[1];
    add_point(far + twice, inputs, 3, sums);
    add_point(far - twice, inputs, 4, sums);
}

ULNA_INLINE void move_sums(const ulna_winograd_fused *job, int64_t group, int y, bool loads,
                           line_sums sums) {
    ptrdiff_t at = y * SIDE * job->point_stride_bytes + group * TILES * job->tile_stride_bytes;
    ULNA_UNROLL
    for (int x = 0; x < SIDE; x++, advance(&at, job->point_stride_bytes)) {
        ULNA_UNROLL
        for (int t = 0; t < TILES; t++) {
            char *stored = job->sums + at + t * job->tile_stride_bytes;
            if (loads) {
                sums[x][t] = vf32_load(stored);
            } else {
                vf32_store(stored, sums[x][t]);
            }
        }
    }
}

// Line `y` of the points, for the piece of the channels at `first`. Each inner line prefetches two
// taps of the next piece, which may be in the next strip, and the outer ones the ninth.
ULNA_INLINE void add_piece(const ulna_winograd_fused *job, int64_t first, int64_t group, int y,
                           bool is_outer) {
    static const float POINTS[SIDE] = {0, 1, -1, 2, -2, 0};
    const ptrdiff_t stride_bytes = job->tap_stride_bytes;
    const int64_t end = ulna_min(first + PIECE_CHANNELS, job->channels);
    const char *taps =
        job->taps + first * sizeof(vf32) + (y == SIDE - 1 ? 2 * TAPS * stride_bytes : 0);
    uintptr_t ahead = (uintptr_t)job->taps +
                      (end < job->channels ? end * LANES * 4 : TAPS * TAPS * stride_bytes) +
                      (is_outer ? 0 : (2 * y - 1) * stride_bytes);
    line_sums sums = {0};
    if (first > 0) {
        move_sums(job, group, y, true, sums);
    }
    for (int64_t k = first; k < end; k += LANES) {
        const float *inputs =
            job->inputs + ((k / LANES * job->groups + group) * SIDE + y) * LINE_FLOATS;
        for (const float *last = inputs + ulna_min(end - k, LANES); inputs < last; inputs++) {
            ulna_prefetch(ahead);
            if (!is_outer) {
                ulna_prefetch(ahead + stride_bytes);
            }
            add_channel(taps, stride_bytes, is_outer, POINTS[y], inputs, sums);
            taps += sizeof(vf32);
            ahead += sizeof(vf32);
        }
    }
    move_sums(job, group, y, false, sums);
}

static void multiply(const ulna_winograd_fused *original) {
    const ulna_winograd_fused job = *original;
    for (int64_t first = 0; first < job.channels; first += PIECE_CHANNELS) {
        for (int64_t group = 0; group < job.groups; group++) {
            for (int y = 0; y < SIDE; y++) {
                if (y == 0 || y == SIDE - 1) {
                    add_piece(&job, first, group, y, true);
                } else {
                    add_piece(&job, first, group, y, false);
                }
            }
        }
    }
}

ULNA_FILL(winograd_fused) {
    kernels->fused_winograd = multiply;
}
