#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/reduce.hpp"
#include "layout/block.hpp"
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
  // How a dimension with no splits of its own is cut anew when an op changes its length. It is
  // plain.
  Split split = {};

  const Span& span(int dim, const Dims& coordinates) const {
    return cuts[dim].spans[mesh.place(cuts[dim].axes, coordinates)];
  }
  // What the rank at a mesh position holds.
  Block held_at(Index position) const;
  Dims local_shape(Index position) const;
  // Whether any block is not one box.
  bool has_pieces() const { return std::ranges::any_of(cuts, &Cut::has_pieces); }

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
// Each rank has a block of its own that means nothing to the others. It takes part in no move.
Layout rankwise_layout(const Mesh& mesh, const std::function<Block(Index position)>& block_at);

// Such as "mesh {dp: 2, cp: 4}: dim 1 by axis cp (zigzag), partial sum on axis dp".
std::string to_text(const Layout& layout);
// As a signature has it: "[b, s/cp:zigzag]{dp}". With no `dim_names` it shows the lengths.
std::string signature_text(const Layout& layout, const Words& dim_names);

}  // namespace distop
