#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/reduce.hpp"
#include "layout/cut.hpp"

namespace distop {

// Which rank holds which block of a tensor. Each mesh axis cuts a dimension, holds summands
// (`partial`), or holds replicas. Blocks may be empty, and inside an op they may overlap.
struct Layout {
  Mesh mesh;
  Dims shape;
  std::vector<Cut> cuts;  // one per dimension
  Dims partial;           // ascending
  Reduce reduce = Reduce::sum;
  Split split = Split::balanced;  // how a dimension is cut anew when an op changes its length

  const Span& span(int dim, const Dims& coordinates) const {
    return cuts[dim].spans[mesh.place(cuts[dim].axes, coordinates)];
  }
  // Where the block at a mesh position starts, and its shape in memory.
  Box block(Index position) const;
  // Whether that box is really what the block holds: no span repeats or wraps.
  bool is_plain(Index position) const;

  Index summands() const { return mesh.extent(partial); }
  Index summand_at(Index position) const {
    return partial.empty() ? 0 : mesh.place(partial, mesh.coordinates(position));
  }
  Dims replica_axes() const;
  Index replicas() const { return mesh.extent(replica_axes()); }
};

bool same_blocks(const Layout& a, const Layout& b);

Layout replicated(const Mesh& mesh, const Dims& shape);
// The same blocks with replicas in place of summands, which is how a gradient is held.
Layout completed(Layout layout);
// Each rank has a box of its own that means nothing to the others. It takes part in no move.
Layout rankwise_layout(const Mesh& mesh, const std::vector<Box>& boxes);

// Visits a block as runs that are consecutive both in the block and in the whole tensor, as
// row-major offsets. Only the elements in `within`, a range of offsets in the block, are visited.
void for_each_run(const Layout& layout, Index position, Range within,
                  const std::function<void(Index in_block, Index in_tensor, Index count)>& visit);

// Such as "mesh [2, 2]: dim 0 by axis 1, partial sum on axis 0".
std::string to_text(const Layout& layout);

}  // namespace distop
