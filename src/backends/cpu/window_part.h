// The part of a window that is not padding.
#ifndef ULNA_BACKENDS_CPU_WINDOW_PART_H
#define ULNA_BACKENDS_CPU_WINDOW_PART_H

#include "base/arithmetic.h"
#include "ops/window.h"

// The taps of one window, along one axis, that are inside the input.
typedef struct ulna_window_part {
    int64_t first; // The input position of the first.
    int64_t taps;
    int64_t counted; // Towards an average's divisor.
} ulna_window_part;

// How many taps of the window at `start` lie before the position `limit`.
static inline int64_t ulna_taps_before(const ulna_window_axis *axis, int64_t start, int64_t limit) {
    const int64_t distance = ulna_max(limit - start, 0);
    return ulna_min(axis->dilation > 1 ? ulna_divide_up(distance, axis->dilation) : distance,
                    axis->taps);
}

static inline ulna_window_part ulna_cut_window(const ulna_window_axis *axis, int64_t output,
                                               bool count_padding) {
    const int64_t start = output * axis->stride - axis->pad_before;
    const int64_t skipped = ulna_taps_before(axis, start, 0);
    const int64_t taps = ulna_taps_before(axis, start, axis->input) - skipped;
    return (ulna_window_part){
        taps ? start + skipped * axis->dilation : 0, taps,
        count_padding ? ulna_taps_before(axis, start, axis->input + axis->pad_after) : taps};
}

// The first output of a line whose window passes the input's end.
static inline int64_t ulna_whole_windows_end(const ulna_window_axis *axis) {
    const int64_t room = axis->pad_before + axis->input - ulna_window_extent(axis);
    return room < 0 ? 0 : room / axis->stride + 1;
}

#endif
