#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layout/layout.hpp"

namespace distop {

// A layout as a scenario states it, before the tensor's shape is known.
struct LayoutRequest {
  std::string path;  // of the object that states it
  std::string key;   // "partition", "dims_mapping" or "placements"
  Mesh mesh;
  // The mesh axes that cut each dimension; or, for placements, the dimension that each mesh axis
  // cuts, which may count from the end.
  std::optional<std::vector<Dims>> axes_by_dim;
  std::vector<std::optional<Index>> dim_by_axis;
  Dims partial;
  Reduce reduce = Reduce::sum;
  Split split = Split::balanced;
  std::optional<std::vector<std::optional<std::vector<Index>>>> sizes;
  bool allow_empty = false;
};

// Refuses a request that does not fit `shape`. `name` is the tensor's, for messages.
Layout resolve(const LayoutRequest& request, const Dims& shape, const std::string& name);

}  // namespace distop
