// A product's kernel may want its bytes in another form than their tensor has: with the other sign,
// or as float32. It then reads a converted copy. Where it is the only reader, these have the writer
// store that form instead.
#ifndef ULNA_BACKENDS_CPU_PRODUCT_HAND_OVER_H
#define ULNA_BACKENDS_CPU_PRODUCT_HAND_OVER_H

#include "backends/cpu/product/product.h"

// Within one step.
ulna_status ulna_hand_over(ulna_product *writer, ulna_filter *reader, ulna_arena *arena,
                           ulna_error *error);
// Likewise, from the `rounding` that makes an input of `dtype`.
void ulna_hand_over_rounding(ulna_rounding *rounding, ulna_dtype dtype, ulna_filter *reader);

// To any product that the next step starts with. `last` is the chain's last node.
ulna_status ulna_hand_product_on(ulna_product *writer, const ulna_plan_context *context,
                                 ulna_error *error);
ulna_status ulna_hand_chain_on(const struct ulna_chain *writer, const ulna_node *last,
                               const ulna_plan_context *context, ulna_error *error);

#endif
