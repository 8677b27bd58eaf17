// Packs a float32 matrix that has a column for each channel. One strip takes only a part of a cache
// line from each of its rows, so all the strips take a block of rows, and then the next block.
#include "backends/cpu/product/pack.h"

enum {
    BLOCK_ROWS = 64,
    FILE_BLOCK_ROWS = 16, // Two such blocks stay in the second cache.
    STRIPS_AHEAD = 2,
};

// The next block, which is prefetched in order of address.
typedef struct cursor {
    const char *row;
    int64_t at_bytes;
    int64_t width_bytes;
    int64_t stride_bytes;
} cursor;

static void prefetch_along(cursor *source, uintptr_t target, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += ULNA_LINE_BYTES) {
        ulna_prefetch(target + done);
        ulna_prefetch((uintptr_t)source->row + source->at_bytes);
        source->at_bytes += ULNA_LINE_BYTES;
        if (source->at_bytes >= source->width_bytes) {
            source->row += source->stride_bytes;
            source->at_bytes = 0;
        }
    }
}

void ulna_pack_matrix(const pack_job *job, strip_source first, int64_t count) {
    const int lanes = job->cpu->kernels.lanes;
    const int64_t depth = job->operands->group_inputs;
    const int64_t columns = job->operands->group_outputs - first.first_channel;
    const int64_t vector_bytes = lanes * (int64_t)sizeof(float);
    const int64_t stride_bytes = job->operands->input_stride * (int64_t)sizeof(float);
    const int64_t strip_bytes = job->filter->strip_bytes;
    const int64_t block_rows = job->model ? FILE_BLOCK_ROWS : BLOCK_ROWS;
    for (int64_t row = 0; columns > 0 && row < depth; row += block_rows) {
        ulna_rows block = {
            .rows = ulna_min(block_rows, depth - row),
            .source = source_rows(job, &first) + row * stride_bytes,
            .source_stride_bytes = stride_bytes,
            .target = first.set + first.strip * strip_bytes + row * vector_bytes,
            .target_stride_bytes = vector_bytes,
        };
        // A matrix that a run has just computed is in the cache.
        const int64_t rows_ahead = job->model ? ulna_min(block.rows, depth - row - block.rows) : 0;
        cursor ahead = {block.source + block.rows * stride_bytes, 0, count * vector_bytes,
                        stride_bytes};
        for (int64_t r = 0; r < rows_ahead; r++) {
            map_page(ahead.row + r * stride_bytes);
        }
        strip_source strip = first;
        for (int64_t i = 0; i < count;
             i++, block.source += vector_bytes, block.target += strip_bytes) {
            prefetch_along(&ahead, (uintptr_t)block.target + STRIPS_AHEAD * strip_bytes,
                           rows_ahead * vector_bytes);
            block.columns = strip.columns = (int)ulna_clip(columns - i * lanes, 0, lanes);
            if (is_copied_from_matrix(job, &strip)) {
                job->convert(&block);
            }
        }
    }
}
