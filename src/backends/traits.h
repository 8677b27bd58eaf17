// What a model's choice of precisions needs to know of the processor that will run it.
#ifndef ULNA_BACKENDS_TRAITS_H
#define ULNA_BACKENDS_TRAITS_H

#include "backends/backend.h"

// The products of two uint8 with two int8 of no larger a sum always add up within int16.
enum {
    ULNA_MAX_PAIR = 128
};

// The quickest way to multiply int8.
typedef enum ulna_byte_products {
    ULNA_PRODUCTS_WIDENED,
    ULNA_PRODUCTS_PAIRED, // If neighbouring weights keep within ULNA_MAX_PAIR.
    ULNA_PRODUCTS_DOT,
} ulna_byte_products;

// That of the CPU back end, under these options.
ulna_byte_products ulna_cpu_byte_products(const ulna_options *options);

#endif
