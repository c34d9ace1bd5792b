#pragma once

#include <optional>
#include <span>
#include <vector>

#include "layout/cut.hpp"

// The same blocks under other indices: dimensions flattened into one, one split into several, or
// one turned round. A rank keeps its elements, and keeps them in the same order.
namespace distop {

// The cut of one dimension that runs through these, the first being the outermost.
Cut flattened(std::span<const Cut> cuts, const Dims& extents);

// The reverse, if each mesh axis then cuts one of the dimensions; with `only`, that one.
std::optional<std::vector<Cut>> unflattened(const Mesh& mesh, const Cut& cut, const Dims& extents,
                                            std::optional<int> only = {});

// Each index moves on by `shift`, and goes on at 0 once it has reached the end.
Cut rolled(Cut cut, Index extent, Index shift);

}  // namespace distop
