// The microkernels that find the largest elements. NaN is larger than any number.
#ifndef ULNA_KERNELS_RANKING_H
#define ULNA_KERNELS_RANKING_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// A dense row of floats or integers, of 4 or 8 bytes.
typedef struct ulna_ranked_row {
    const char *values;
    int64_t count;
    int bytes;
    bool is_float;
    // XORed with each key: all ones puts the smallest first, and the bits from the sign up make the
    // integers unsigned.
    int64_t flip;
} ulna_ranked_row;

// A signed integer, of the element's size, that is larger for the element that comes first.
static inline int64_t ulna_rank_key(const ulna_ranked_row *row, int64_t index) {
    int32_t single;
    int64_t bits;
    if (row->bytes == 4) {
        memcpy(&single, row->values + index * 4, 4);
        bits = single;
    } else {
        memcpy(&bits, row->values + index * 8, 8);
    }
    if (row->is_float) {
        const int64_t largest = row->bytes == 4 ? INT32_MAX : INT64_MAX;
        const int64_t infinity = row->bytes == 4 ? 0x7F800000 : INT64_C(0x7FF) << 52;
        const int64_t size = bits & largest;
        const int64_t sign = bits >> 63;
        bits = size > infinity ? largest : (size ^ sign) - sign;
    }
    return bits ^ row->flip;
}

typedef struct ulna_ranked_item {
    int64_t key;
    int64_t position;
} ulna_ranked_item;

enum {
    ULNA_MAX_SHORT_ROW = 256,
    ULNA_ARGMAX_COLUMNS = 128,
    ULNA_ARGMAX_MAX_ROWS = 256
};

// Finds the row of each column's largest element, in rows of ULNA_ARGMAX_COLUMNS.
typedef struct ulna_argmax {
    const char *values;
    int rows;
    bool last_on_ties;
    bool is_float;
    uint32_t flip; // As for a maximum of bytes; for words, all ones to find the smallest.
    int columns;   // Those that are wanted. It does whole vectors.
} ulna_argmax;

// The positions are unsigned integers of the size of the values.
typedef void ulna_argmax_kernel(const ulna_argmax *argmax, void *out_positions);

typedef struct ulna_ranking_kernels {
    int64_t (*largest_key)(const ulna_ranked_row *row); // Of a row that is not empty.
    // The first position from `start` on whose key is at least `key`; else the count.
    int64_t (*find_key)(const ulna_ranked_row *row, int64_t start, int64_t key);
    // Deals the elements out to groups, but for a last few, and gives each group's largest key.
    // The groups are a multiple of the lanes, and no more than the elements.
    void (*group_keys)(const ulna_ranked_row *row, int64_t groups, ulna_ranked_item *out_largest);
    // Lists the elements whose key is at least `key`, and returns how many. There is room for all.
    int64_t (*collect)(const ulna_ranked_row *row, int64_t key, ulna_ranked_item *out_found);
    // The largest key first, and ties in order. The time grows with the square of the count.
    void (*sort_few)(const ulna_ranked_item *items, int count, ulna_ranked_item *out_sorted);
    // The positions of the first `count` elements of a short row of 4-byte elements, in order. The
    // time grows with the product of the counts.
    void (*pick_first)(const ulna_ranked_row *row, int64_t count, ulna_ranked_item *out_first);
    ulna_argmax_kernel *best_word; // Of float32 or int32.
    ulna_argmax_kernel *best_byte;
} ulna_ranking_kernels;

#endif
