#pragma once

#include <vector>

#include "plan/lower.hpp"

// A collective is an ordinary move within each group of ranks, once the members' tensors are seen
// as the blocks, the summands or the replicas of one tensor.
namespace distop {

struct Exchange {
  Layout from;
  Layout to;
};

// The ranks of each group, in row-major order; `over` names the grid axes within a group.
std::vector<std::vector<Index>> groups_of(const Mesh& grid, const Dims& over);

inline Mesh mesh_of(const std::vector<Index>& ranks) { return {{std::ssize(ranks)}, ranks}; }

// The shape of a rank's own tensor. Refuses the case if the rank holds none.
Dims local_shape(const Tensor& tensor, Index rank);
// The shape that all of `ranks` share, apart from the length along `free_axis`.
Dims common_shape(const Tensor& tensor, const std::vector<Index>& ranks, int free_axis = -1);

// The output lies on `grid`, with a block wherever an exchange ends.
Backward lower_exchanges(const StepContext& context, const Mesh& grid,
                         const std::vector<Exchange>& exchanges);

}  // namespace distop
