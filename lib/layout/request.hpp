#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layout/layout.hpp"

namespace distop {

// A layout as a scenario states it, before the tensor's shape is known.
struct LayoutRequest {
  // A placement that cuts.
  struct Shard {
    Index axis;
    Index dim;  // it may count from the end
    std::optional<Index> split_factor;
  };

  std::string path;  // of the object that states it
  std::string key;   // "partition", "dims_mapping", "placements", "spec" or "mesh"
  Mesh mesh;
  // The mesh axes that cut each dimension, of which a spec may leave out the last; or else
  // `shards`.
  std::optional<std::vector<Dims>> axes_by_dim;
  std::vector<Shard> shards;  // in the order in which they cut
  Dims partial;
  Reduce reduce = Reduce::sum;
  Split plain_split;           // for a dimension that states none of its own
  std::optional<Split> split;  // every dimension's own
  std::optional<std::vector<std::optional<Split>>> split_by_dim;
  std::optional<std::vector<std::optional<std::vector<Index>>>> sizes;
  bool allow_empty = false;
  Words warnings;
};

// Refuses a request that does not fit `shape`. `name` is the tensor's, for messages.
Layout resolve(const LayoutRequest& request, const Dims& shape, const std::string& name);

}  // namespace distop
