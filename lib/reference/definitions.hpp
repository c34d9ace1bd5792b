#pragma once

#include "reference/multilinear.hpp"
#include "reference/smooth.hpp"

// Each op's meaning. The parameters are known to be valid.
namespace distop::reference {

Multilinear conv(const Problem& problem);
Multilinear avg_pool(const Problem& problem);
Multilinear max_pool(const Problem& problem);
Multilinear upsample(const Problem& problem);
Multilinear pad(const Problem& problem);
Multilinear halo_exchange(const Problem& problem);

Multilinear linear(const Problem& problem);
Multilinear matmul(const Problem& problem);
Multilinear add_or_mul(const Problem& problem);
Multilinear sum_or_mean(const Problem& problem);
Multilinear permute(const Problem& problem);
Multilinear concat(const Problem& problem);
Multilinear slice(const Problem& problem);
Multilinear repartition(const Problem& problem);
Multilinear collective(const Problem& problem);

Smooth activation(const Problem& problem);
Smooth loss(const Problem& problem);
Smooth extreme_or_logsumexp(const Problem& problem);
Smooth softmax(const Problem& problem);
Smooth normalization(const Problem& problem);

std::unique_ptr<Meaning> all_reduce_extreme(const Problem& problem);

inline int from_front(Index axis, int ndim) {
  return static_cast<int>(axis < 0 ? axis + ndim : axis);
}

// A box of `shape` that starts at `from` in the first input and at `to` in y.
Term copied(const Dims& shape, const Dims& to, const Dims& from);

struct Reduced {
  Dims gone;   // the dimensions that are reduced
  Dims shape;  // of the result
  Dims dims;   // the dimension of the input that each of the result's follows, or none
};
Reduced reduced_shape(const Params& params, const Dims& shape);

// For each array of a collective's input, those of its group.
std::vector<std::vector<Index>> groups_of_arrays(const Problem& problem);

}  // namespace distop::reference
