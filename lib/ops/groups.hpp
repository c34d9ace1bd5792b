#pragma once

#include <vector>

#include "plan/lower.hpp"

// A collective is an ordinary move within each group of ranks, once the members' tensors are seen
// as the blocks, the summands or the replicas of one tensor.
namespace distop {

// Each lies on all members of a group, or on one rank with a mesh of no axes.
struct Exchange {
  Layout from;
  Layout to;
};

struct RankGroup {
  std::vector<Index> ranks;
  Index root = 0;  // a rank, which need not be one of those
};

// The ranks of each group, in row-major order; `over` names the grid axes within a group.
std::vector<std::vector<Index>> groups_of(const Mesh& grid, const Dims& over);

inline Mesh mesh_of(const std::vector<Index>& ranks) { return {{std::ssize(ranks)}, ranks}; }

// The shape of a rank's own tensor. Refuses the case if the rank holds none.
Dims local_shape(const Tensor& tensor, Index rank);
// The shape that all of `ranks` share, apart from the length along `free_axis`.
Dims common_shape(const Tensor& tensor, const std::vector<Index>& ranks, int free_axis = -1);

// The output lies on `grid`, with a block wherever an exchange ends. Of the groups whose tensors
// have the same shapes, only the first is asked for its exchange.
Backward lower_exchanges(const StepContext& context, const Mesh& grid,
                         const std::vector<RankGroup>& groups,
                         const std::function<Exchange(const RankGroup&)>& exchange_of);

}  // namespace distop
