#pragma once

#include "reference/multilinear.hpp"
#include "reference/smooth.hpp"

// Each op's meaning. The parameters are known to be valid.
namespace distop::reference {

using Definition = Multilinear::Definition;

Definition conv(const Problem& problem);
Definition avg_pool(const Problem& problem);
Definition max_pool(const Problem& problem);
Definition upsample(const Problem& problem);
Definition pad(const Problem& problem);
Definition halo_exchange(const Problem& problem);

Definition linear(const Problem& problem);
Definition matmul(const Problem& problem);
Definition add_or_mul(const Problem& problem);
Definition sum_or_mean(const Problem& problem);
Definition permute(const Problem& problem);
Definition concat(const Problem& problem);
Definition slice(const Problem& problem);
Definition repartition(const Problem& problem);
Definition collective(const Problem& problem);

Smooth::Definition activation(const Problem& problem);
Smooth::Definition loss(const Problem& problem);
Smooth::Definition extreme_or_logsumexp(const Problem& problem);
Smooth::Definition softmax(const Problem& problem);
Smooth::Definition normalization(const Problem& problem);
Smooth::Definition all_reduce_extreme(const Problem& problem);

inline int from_front(Index axis, int ndim) {
  return static_cast<int>(axis < 0 ? axis + ndim : axis);
}

// A reduction's result shape: with the reduced dimensions as 1, and as the op gives it.
struct Reduced {
  Dims kept;
  Dims shape;
};
Reduced reduced_shape(const Params& params, const Dims& shape);

// The strides of `shape` aligned with the last of `ndim` dimensions, and 0 where it broadcasts.
Dims broadcast_strides(const Dims& shape, int ndim);

}  // namespace distop::reference
