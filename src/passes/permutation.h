// Arithmetic on the orders of axes that transposes stand for.
#ifndef ULNA_PASSES_PERMUTATION_H
#define ULNA_PASSES_PERMUTATION_H

#include "ops/movement.h"

// Its rank is always known.
typedef ulna_transpose_attrs ulna_permutation;

ulna_permutation ulna_permutation_identity(int rank);
// Exchanges `axis` with the next.
ulna_permutation ulna_permutation_swap(int rank, int axis);
ulna_permutation ulna_permutation_inverse(ulna_permutation order);
// One transpose that does `first` and then `second`.
ulna_permutation ulna_permutation_compose(ulna_permutation first, ulna_permutation second);
bool ulna_permutation_equal(ulna_permutation a, ulna_permutation b);
// False if transposing a tensor of this shape would move only axes of size 1.
bool ulna_permutation_moves_data(ulna_permutation order, const ulna_shape *shape);

// The input, if the tensor, which may be NULL, is made by a transpose of known rank.
ulna_tensor *ulna_match_transpose(const ulna_tensor *tensor, ulna_permutation *out_order);
// Transposes `x`, by way of its source if it is itself transposed. Builds no identity.
ulna_tensor *ulna_build_permuted(ulna_builder *builder, ulna_tensor *x, ulna_permutation order);

#endif
