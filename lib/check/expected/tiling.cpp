#include "check/expected/tiling.hpp"

namespace distop {
namespace {

using reference::Patch;

struct PricedTile {
  Dims tile;
  double cost = 0;  // for each element
};

// Halves whichever dimension leaves the least to read for each element of the result. Smaller tiles
// suit the caches, so it goes on below `size` while that adds little.
PricedTile tile_within(const Patch& region, const Evaluators& evaluators, Index size) {
  const auto priced = [&](const Dims& tile) {
    // A tile at the rim may read less than most do.
    Patch middle{region.array, {region.box.start, tile}};
    for (int d = 0; d < tile.size(); ++d)
      middle.box.start[d] += (region.box.shape[d] - tile[d]) / 2;
    constexpr double cost_of_a_tile = 4096;
    double cost = cost_of_a_tile + reference::cost_of_reading(tile, region.box.shape);
    for (const auto& evaluator : evaluators) cost += evaluator->cost(middle);
    return PricedTile{tile, cost / static_cast<double>(std::max<Index>(volume(tile), 1))};
  };
  PricedTile shape = priced(region.box.shape);
  while (volume(shape.tile) > std::max<Index>(size / 4, 1)) {
    PricedTile best{{}, HUGE_VAL};
    for (int d = 0; d < shape.tile.size(); ++d) {
      if (shape.tile[d] == 1) continue;
      Dims half = shape.tile;
      half[d] = ceil_div(half[d], 2);
      if (const PricedTile other = priced(half); other.cost < 0.99 * best.cost) best = other;
    }
    if (volume(shape.tile) <= size && best.cost > 1.05 * shape.cost) break;
    shape = best;
  }
  return shape;
}

Patch patch_of(const BlockMap& map, Index position) {
  return {map.array_of(position), map.block_of(position).box()};
}

// How long the busiest process takes if each judges its own blocks.
double time_by_blocks(const BlockMap& map, const World& world, const Evaluators& evaluators,
                      Index size) {
  const Mesh& mesh = map.layout().mesh;
  std::vector<Index> elements(world.size());
  Patch largest = patch_of(map, 0);
  for (Index position = 0; position < mesh.size(); ++position) {
    const Patch block = patch_of(map, position);
    elements[world.owner(mesh.rank_at(position))] += volume(block.box.shape);
    if (volume(block.box.shape) > volume(largest.box.shape)) largest = block;
  }
  return static_cast<double>(std::ranges::max(elements)) *
         tile_within(largest, evaluators, size).cost;
}

}  // namespace

void for_each_own_tile(Subject& subject, const BlockReader& held, const Evaluators& evaluators,
                       Index size,
                       const std::function<void(const Patch&, const reference::Team&)>& visit) {
  const World& world = subject.judges();
  const BlockMap& map = held.map();
  for (const auto& evaluator : evaluators) size = std::max(size, evaluator->tile_size());
  if (world.size() == 1 && volume(map.whole_shape()) <= size / 4) {
    for (Index array = 0; array < map.arrays(); ++array) {
      if (volume(map.box_of(array).shape) > 0) visit({array, map.box_of(array)}, {});
    }
    return;
  }
  if (!map.rankwise()) {
    const Box whole = whole_box(map.layout().shape);
    const PricedTile shape = tile_within({0, whole}, evaluators, size);
    // Tiles that ignore the blocks share the work evenly and cut no row, but they have to travel.
    constexpr double cost_of_travel = 1;
    const double time =
        static_cast<double>(volume(whole.shape)) / world.size() * (shape.cost + cost_of_travel);
    const bool has_own_boxes = held.has_one_copy() && !map.layout().has_pieces();
    if (!has_own_boxes || time < time_by_blocks(map, world, evaluators, size)) {
      const Tiles tiles(whole, shape.tile);
      const auto teams = static_cast<int>(std::min<Index>(tiles.size(), world.size()));
      const bool in_teams = teams > 0 && teams < world.size();
      const reference::Team team = in_teams ? subject.team(teams) : reference::Team{};
      for (Index n = in_teams ? world.process() % teams : world.process(); n < tiles.size();
           n += world.size())
        visit({0, tiles[n]}, team);
      return;
    }
  }
  const Mesh& mesh = map.layout().mesh;
  std::optional<std::pair<Dims, Dims>> known;  // a block's shape and its tiles'
  for (Index n = 0; n < mesh.size(); ++n) {
    const Index position = mesh.position_by_rank(n);
    if (!world.owns(mesh.rank_at(position))) continue;
    const Patch block = patch_of(map, position);
    if (!known || known->first != block.box.shape)
      known = {block.box.shape, tile_within(block, evaluators, size).tile};
    const Tiles tiles(block.box, known->second);
    for (Index t = 0; t < tiles.size(); ++t) visit({block.array, tiles[t]}, {});
  }
}

}  // namespace distop
